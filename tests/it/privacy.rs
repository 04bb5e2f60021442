//! Tokens and players' names, planted wherever a self-describing format has room for a word.

use std::net::SocketAddr;

use fastrand::Rng;
use serde_json::Value;
use wiregrove::report::ReportFormat;

use crate::support::*;

const GAME: &str = "[game]\nports = [7777]";
const ROUNDS: usize = 60;
const NAMES: [&str; 5] = ["alice_smith", "bob", "carol99", "Dmitri", "fire_lord"];
/// No output may hold even a part of a name.
const PARTS_OF_NAMES: [&str; 6] = ["alice", "smith", "bob", "carol", "Dmitri", "lord"];

#[derive(Clone, Copy, PartialEq, Debug)]
enum Stack {
    Json,
    SocketIo,
    SignalR,
    MessagePack,
    Colyseus,
    Godot3,
    Godot4Rpc,
    Godot4Spawn,
    Godot4Sync,
    Photon,
}

/// A stack, a message with `%` where the private word goes, and a type that must still show.
const POSITIONS: [(Stack, &str, &str); 33] = [
    (Stack::Json, r#"{"t":"%","type":"input","x":1}"#, "input"),
    (Stack::Json, r#"{"e":"%","op":"input","x":1}"#, "input"),
    (Stack::Json, r#"{"type":"move:%","x":1}"#, "move:*"),
    (Stack::Json, r#"{"e":"%","x":1}"#, "*"),
    (Stack::Json, r#"["%","move",1]"#, "move"),
    (Stack::Json, r#"["%",1,2]"#, "*"),
    (Stack::Json, r#"["move","%"]"#, "move"),
    (Stack::Json, r#"{"%":3}"#, "other JSON"),
    (Stack::Json, r#"{"type":"score","%":3}"#, "score"),
    (Stack::Json, r#"{"type":"score","by":{"%":3}}"#, "score"),
    (Stack::Json, r#"{"type":"score","hp_%":3}"#, "score"),
    (Stack::Json, r#"{"type":"all","all":{"%":{"x":1}}}"#, "all"),
    (Stack::SocketIo, r#"42["move:%",{"x":1}]"#, "move:*"),
    (Stack::SocketIo, r#"42["%",{"x":1}]"#, "*"),
    (Stack::SocketIo, r#"42["%/move",{"x":1}]"#, "*/move"),
    (Stack::SocketIo, r#"42/%,7["move",{"%":1}]"#, "move"),
    (
        Stack::SignalR,
        r#"{"type":1,"target":"%","arguments":[1]}"#,
        "*",
    ),
    (
        Stack::SignalR,
        r#"{"type":1,"target":"Move_%","arguments":[]}"#,
        "Move_*",
    ),
    (
        Stack::SignalR,
        r#"{"type":1,"target":"Hit","arguments":[{"%":1}]}"#,
        "Hit",
    ),
    (Stack::MessagePack, r#"["%","move",1]"#, "move"),
    (Stack::MessagePack, r#"["move_%",1]"#, "move_*"),
    (Stack::MessagePack, r#"{"t":"%","type":"input"}"#, "input"),
    (Stack::MessagePack, r#"{"type":"%","x":1}"#, "*"),
    (Stack::Colyseus, "%", "*"),
    (Stack::Colyseus, "move.%", "move.*"),
    (Stack::Godot3, "World/% fire", "RPC World/*:fire"),
    (Stack::Godot3, "World move_%", "RPC World:move_*"),
    (
        Stack::Godot4Rpc,
        "World/Players/%",
        "RPC World/Players/*:method 0",
    ),
    (Stack::Godot4Rpc, "Arena/%/Gun", "RPC Arena/*/Gun:method 0"),
    (Stack::Godot4Spawn, "%", "sync *"),
    (Stack::Godot4Spawn, "Ship_%", "spawn Ship_*"),
    (Stack::Godot4Sync, "Game/%/Sync", "sync Game/*/Sync"),
    (Stack::Photon, "Move_%", "RPC Move_*"),
];

/// One of each kind of secret.
fn tokens(random: &mut Rng) -> Vec<String> {
    let mut of = |letters: &str, len: usize| -> String {
        let letter = |_| random.choice(letters.chars().collect::<Vec<_>>()).unwrap();
        (0..len).map(letter).collect()
    };
    let (hex, lower) = ("0123456789abcdef", "abcdefghijklmnopqrstuvwxyz");
    let base64 = format!("{lower}{}0123456789", lower.to_uppercase());
    vec![
        of(hex, 32),
        of(&base64, 20),
        format!(
            "eyJ{}.{}.{}",
            of(&base64, 12),
            of(&base64, 12),
            of(&base64, 12)
        ),
        [8, 4, 4, 4, 12].map(|len| of(hex, len)).join("-"),
        format!("{}@example.org", of(lower, 7)),
        format!("7656119{}x", of("0123456789", 10)),
        of(lower, 22),
        of(&base64, 9),
    ]
}

fn pack(value: &Value) -> Vec<u8> {
    let text = |text: &str| match text.len() as u8 {
        len @ ..32 => [&[0xa0 | len], text.as_bytes()].concat(),
        len => [&[0xd9, len], text.as_bytes()].concat(),
    };
    let (head, body): (u8, Vec<Vec<u8>>) = match value {
        Value::String(word) => return text(word),
        Value::Array(items) => (0x90, items.iter().map(pack).collect()),
        Value::Object(map) => {
            let member = |(key, value): (&String, _)| [text(key), pack(value)].concat();
            (0x80, map.iter().map(member).collect())
        }
        _ => return vec![1],
    };
    [vec![head | body.len() as u8], body.concat()].concat()
}

fn word(value: usize) -> [u8; 4] {
    (value as u32).to_le_bytes()
}

/// The units that send one message. `node` numbers its text, which the first of them may have to announce.
fn units(stack: Stack, text: &str, node: usize, is_new: bool) -> Vec<Vec<u8>> {
    let id = word(node + 1);
    let path = [&[1], &[b'a'; 32][..], &[0], &id, text.as_bytes(), &[0]].concat();
    let sync = |id: &[u8]| [&[6, 0, 0], id, &word(2), &[1, 2]].concat();
    let (announcement, message) = match stack {
        Stack::Json | Stack::SocketIo => return vec![text.into()],
        Stack::SignalR => return vec![format!("{text}\x1e").into()],
        Stack::MessagePack => return vec![pack(&serde_json::from_str(text).unwrap())],
        Stack::Colyseus => return vec![[vec![13], pack(&text.into()), vec![1]].concat()],
        Stack::Photon => {
            let head = [0xf3, 4, 200, 1, 245, 21, 1, 3, 3, 7, text.len() as u8];
            return vec![[&head, text.as_bytes()].concat()];
        }
        Stack::Godot3 => {
            let (path, method) = text.split_once(' ').unwrap();
            let command = |code: u8, text: &str| {
                [
                    &word(1)[..],
                    &word(0),
                    &[code],
                    &id,
                    text.as_bytes(),
                    &[0, 0],
                ]
                .concat()
            };
            (command(2, path), command(0, method))
        }
        Stack::Godot4Rpc => (path, vec![0x80, id[0], 0]),
        Stack::Godot4Sync => (path, sync(&word((node + 1) | 1 << 31))),
        Stack::Godot4Spawn => {
            let head = [word(1), id, word(1), word(text.len() + 1), id].concat();
            (
                [&[4, 0], &head[..], text.as_bytes(), &[0]].concat(),
                sync(&id),
            )
        }
    };
    let announcement = is_new.then_some(announcement);
    announcement.into_iter().chain([message]).collect()
}

/// A connection on which the server sends each text in turn, from `start` seconds on.
fn connect(game: &mut Match, stack: Stack, client: SocketAddr, start: f64, texts: &[String]) {
    let sent = (0..ROUNDS).flat_map(|round| {
        let node = round % texts.len();
        units(stack, &texts[node], node, round < texts.len())
    });
    let timed = sent
        .zip(0_u32..)
        .map(|(unit, at)| (start + f64::from(at) / 10.0, at, unit));
    let request = match stack {
        Stack::Json | Stack::SignalR | Stack::MessagePack => "/",
        Stack::SocketIo => "/?EIO=4",
        Stack::Colyseus => "/?sessionId=1",
        _ => {
            for (time, at, unit) in timed {
                game.udp(time, server(), client, &datagram(stack, at + 1, &unit));
                game.udp(
                    time + 0.02,
                    client,
                    server(),
                    &acknowledgement(stack, at + 1),
                );
            }
            return;
        }
    };
    let request = format!("GET {request} HTTP/1.1\r\nSec-WebSocket-Key: a\r\n\r\n");
    let answer = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n";
    let mut messages = vec![
        (start - 0.2, 0, request.into()),
        (start - 0.1, 1, answer.into()),
    ];
    let is_binary = matches!(stack, Stack::MessagePack | Stack::Colyseus);
    for (time, _, unit) in timed {
        let head = match unit.len() {
            len @ ..126 => vec![0x81 + u8::from(is_binary), len as u8],
            len => vec![0x81, 126, 0, len as u8],
        };
        messages.push((time, 1, [head, unit].concat()));
        messages.push((time + 0.02, 0, vec![0x8a, 0x80, 0, 0, 0, 0]));
    }
    game.connection([client, server()], messages);
}

fn photon_datagram(number: u32, code: u8, body: &[u8]) -> Vec<u8> {
    let [time, len, number] = [number * 100, 12 + body.len() as u32, number].map(u32::to_be_bytes);
    [
        &[0, 1, 0, 1],
        &time[..],
        &[9, 8, 7, 6, code, 0, 1, 0],
        &len,
        &number,
        body,
    ]
    .concat()
}

/// One reliable command of Photon's or ENet's.
fn datagram(stack: Stack, number: u32, unit: &[u8]) -> Vec<u8> {
    if stack == Stack::Photon {
        return photon_datagram(number, 6, unit);
    }
    let [number, len] = [number as u16, unit.len() as u16].map(u16::to_be_bytes);
    [&[0, 0, 0x86, 1], &number[..], &len, unit].concat()
}

fn acknowledgement(stack: Stack, number: u32) -> Vec<u8> {
    if stack == Stack::Photon {
        return photon_datagram(
            number,
            1,
            &[number, number * 100].map(u32::to_be_bytes).concat(),
        );
    }
    let number = (number as u16).to_be_bytes();
    [[0, 0], [1, 1], number, number, number].concat()
}

/// Each player is sent the message with each of their own words.
fn planted(stack: Stack, message: &str, words_by_player: &[Vec<String>]) -> Match {
    let mut game = Match::new(1);
    for (words, number) in words_by_player.iter().zip(1..) {
        let texts: Vec<String> = words.iter().map(|it| message.replace('%', it)).collect();
        connect(&mut game, stack, player(number), 1.0, &texts);
    }
    game
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}

/// The names of the types, and then of the keys, each in order.
fn names(game: &Match, profile: &str) -> [Vec<String>; 2] {
    names_in(&analyse(&game.pcap(), profile))
}

fn names_in(analysis: &wiregrove::analysis::Analysis) -> [Vec<String>; 2] {
    let links: Vec<_> = analysis.links().collect();
    let types = analysis.message_types(&links);
    let keys = analysis.json_keys(&links, &types);
    let types = types
        .into_iter()
        .filter(|it| it.is_message)
        .map(|it| it.name);
    let mut both: [Vec<String>; 2] = [types.collect(), keys.into_iter().map(|it| it.key).collect()];
    for names in &mut both {
        names.sort();
        names.dedup();
    }
    both
}

#[track_caller]
fn assert_hides(output: &str, tokens: &[String], context: &str) {
    // Godot's paths lose the digits at their end, so a token's start is looked for.
    let starts = tokens.iter().map(|token| &token[..7]);
    for private in starts.chain(PARTS_OF_NAMES) {
        assert!(!output.contains(private), "{private} shows: {context}");
    }
}

#[test]
fn no_report_shows_a_word_that_was_planted_in_any_position() {
    let mut random = Rng::with_seed(25);
    for (stack, message, true_type) in POSITIONS {
        let (mut tokens, names) = (tokens(&mut random), owned(&NAMES));
        // Godot has no punctuation in a method's name.
        tokens.retain(|it| stack != Stack::Godot3 || it.chars().all(char::is_alphanumeric));
        let each_their_own = |words: &[String]| words.iter().map(|it| vec![it.clone()]).collect();
        let casts: [Vec<Vec<String>>; 5] = [
            vec![names.clone()],
            vec![names.clone(); 2],
            each_their_own(&names),
            vec![tokens.clone()],
            each_their_own(&tokens[..2]),
        ];
        for cast in casts {
            let analysis = analyse(&planted(stack, message, &cast).pcap(), GAME);
            let [types, keys] = names_in(&analysis);
            let context = format!("{stack:?} {message} with {cast:?} gives {types:?} {keys:?}");
            assert_hides(&format!("{types:?} {keys:?}"), &tokens, &context);
            for format in ReportFormat::ALL {
                assert_hides(&written(&analysis, format), &tokens, &context);
            }
            let report = written(&analysis, ReportFormat::Json);
            assert!(report.contains(&format!("\"{true_type}\"")), "{context}");
        }
    }
}

#[test]
fn a_secret_is_hidden_where_nothing_can_be_compared_with_it() {
    for token in tokens(&mut Rng::with_seed(1)) {
        for (message, expected) in [
            (r#"{"t":"%","type":"input"}"#, "input"),
            (r#"["%","move"]"#, "move"),
            (r#"{"type":"login:%"}"#, "login:*"),
        ] {
            let game = planted(Stack::Json, message, &[vec![token.clone()]]);
            assert_eq!(names(&game, "")[0], [expected], "{token}");
        }
    }
}

#[test]
fn a_name_after_a_colon_needs_no_like_and_input_events_are_no_ids() {
    let words = owned(&["chat:marguerite", "room:QXZP:state", "keydown", "keyup"]);
    let game = planted(Stack::Json, r#"{"type":"%"}"#, &[words]);
    assert_eq!(
        names(&game, "")[0],
        ["chat:*", "keydown", "keyup", "room:*:state"]
    );
}

#[test]
fn no_command_shows_a_planted_word() {
    let (desk, tokens) = (Desk::new(), tokens(&mut Rng::with_seed(2)));
    let words = [owned(&NAMES), tokens.clone()].concat();
    let message = r#"42["move:%",{"by":{"%":1}}]"#;
    desk.put(
        "a.pcapng",
        planted(Stack::SocketIo, message, &[words.clone(), words]).pcap(),
    );
    for command in [
        "report a.pcapng --server-up 1",
        "messages a.pcapng",
        "messages a.pcapng --from 2 --to 5",
        "plan a.pcapng --server-up 1",
        "explain a.pcapng --at 4",
        "phases a.pcapng",
        "bytes a.pcapng",
        "whatif a.pcapng --send-hz 5",
        "compare a.pcapng a.pcapng",
        "watch a.pcapng --idle-exit 0.2",
    ] {
        for format in ["text", "json"] {
            let outcome = desk.run(&format!("{command} --format {format}"));
            assert!(outcome.status != 2, "{command}: {}", outcome.err);
            assert!(!command.starts_with("messages") || outcome.out.contains("move:*"));
            assert_hides(&(outcome.out + &outcome.err), &tokens, command);
        }
    }
}

/// Types that no list of words has, each with a shape of its own, and two ordinary ones that share theirs.
const TYPES: [&str; 4] = [
    r#"{"type":"yodel","volume":1,"pitch":2,"timbre":3}"#,
    r#"{"type":"grapple","target":"a"}"#,
    r#"{"type":"ping"}"#,
    r#"{"type":"pong"}"#,
];

#[test]
fn a_word_of_one_player_among_several_is_hidden_and_a_lone_players_types_are_named() {
    let types_with = |second: SocketAddr, start: f64, texts: &[&str]| {
        let mut game = Match::new(1);
        connect(&mut game, Stack::Json, player(1), 1.0, &owned(&TYPES));
        connect(&mut game, Stack::Json, second, start, &owned(texts));
        names(&game, "")[0].join(" ")
    };
    let same_machine = SocketAddr::new(player(1).ip(), 50_999);
    assert_eq!(
        types_with(player(2), 1.0, &TYPES),
        "grapple ping pong yodel"
    );
    assert_eq!(
        types_with(player(2), 1.0, &TYPES[1..]),
        "* grapple ping pong"
    );
    // A second bot, a reconnect, and a socket for chat.
    assert_eq!(
        types_with(same_machine, 1.0, &TYPES[1..]),
        "* grapple ping pong"
    );
    assert_eq!(
        types_with(same_machine, 9.0, &TYPES[1..]),
        "grapple ping pong yodel"
    );
    assert_eq!(
        types_with(same_machine, 1.0, &[r#"["chat",1]"#]),
        "chat grapple ping pong yodel"
    );
}

#[test]
fn fields_keep_their_keys_and_a_table_loses_them() {
    let texts = [
        TYPES[0],
        r#"{"type":"score","round":1,"alice":3,"bob":5,"17":[],"IM":"","TR":""}"#,
    ];
    let game = planted(Stack::Json, "%", &[owned(&texts)]);
    assert_eq!(
        names(&game, "")[1],
        [
            "*", "IM", "TR", "pitch", "round", "timbre", "type", "volume"
        ]
    );
}

#[test]
fn a_type_under_an_unusual_key_is_found_behind_a_players_name() {
    let texts = ["alice", "bob"].map(|name| {
        [r#""Q":"move","x":1"#, r#""Q":"chat","text":"a""#]
            .map(|rest| format!(r#"{{"e":"{name}",{rest}}}"#))
    });
    let game = planted(Stack::Json, "%", &[texts.concat()]);
    assert_eq!(names(&game, "")[0], ["chat", "move"]);
}

#[test]
fn the_profiles_own_names_are_never_ids() {
    let game = planted(
        Stack::Json,
        r#"["%",1]"#,
        &[owned(&["meow", "purr", "zq7x9", "bob"])],
    );
    assert_eq!(names(&game, "")[0], ["*"]);
    let profile = "[names]\nkeep = ['purr']\n[message_budgets]\nMeow = 5\nzq7x9 = 5";
    assert_eq!(names(&game, profile)[0], ["*", "meow", "purr", "zq7x9"]);
}

#[test]
fn a_large_capture_has_the_same_names() {
    let message = r#"{"type":"move:%","x":1,"y":2,"z":3,"%_hp":4}"#;
    let mut game = planted(Stack::Json, message, &[owned(&["alice"]), owned(&["bob"])]);
    let small = names(&game, "");
    assert_eq!(small[0], ["move:*"]);
    assert_eq!(small[1], ["*_hp", "type", "x", "y", "z"]);
    // 67 MB of frames without IP.
    game.frames
        .extend((0..1100).map(|_| (1, vec![0xee; 61_000])));
    assert_eq!(names(&game, ""), small);
}
