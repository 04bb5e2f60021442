//! Declared runs of messages, on datagrams and on streams.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::Value;
use wiregrove::base::progress::Progress;
use wiregrove::headers::Tcp;
use wiregrove::profile::{Profile, protocols_to_toml};
use wiregrove::tools::protocol::{BitSelection, DeclarationTrial, Draft};

use crate::support::*;

const PROTOCOL: &str = "[[protocols]]\nname = 'ours'\nports = [7777]\nbyte_order = 'little'\n";
const NAMES: &str = "names = { 1 = 'move', 2 = 'chat', 3 = 'ping' }";

/// By name, how many messages were written and their bytes.
type Truth = BTreeMap<String, (u64, u64)>;

fn message(random: &mut Rng, head: fn(u8, usize) -> Vec<u8>, truth: &mut Truth) -> Vec<u8> {
    let kind = random.u8(1..=3);
    let body = noise(
        random,
        [10..30, 100..300, 4..5][usize::from(kind - 1)].clone(),
    );
    let message = [head(kind, body.len()), body].concat();
    let sums = truth
        .entry(["move", "chat", "ping"][usize::from(kind - 1)].to_owned())
        .or_default();
    *sums = (sums.0 + 1, sums.1 + message.len() as u64);
    message
}

/// The server sends a 16-bit number and then one to three messages.
pub(crate) fn bundled(head: fn(u8, usize) -> Vec<u8>) -> (Match, Truth) {
    let (mut game, mut truth) = (Match::new(3), Truth::new());
    game.stream(server(), player(1), 20.0, 0.0..20.0, |tick, random| {
        let messages: Vec<_> = (0..random.u8(1..=3))
            .flat_map(|_| message(random, head, &mut truth))
            .collect();
        [&(tick as u16).to_le_bytes()[..], &messages].concat()
    });
    (game, truth)
}

#[cfg(feature = "gui")]
pub(crate) fn five_and_eleven_bits() -> Match {
    bundled(low_first).0
}

pub(crate) fn low_first(kind: u8, len: usize) -> Vec<u8> {
    (u16::from(kind) | (len as u16) << 5).to_le_bytes().into()
}

fn found(report: &Value) -> Truth {
    let link = link(report, "10.0.0.1", "10.0.0.11");
    let rows = list(&link["message_types"]);
    let number = |row: &Value, key: &str| row[key].as_u64().unwrap();
    assert!(
        rows.iter()
            .map(|row| number(row, "bytes"))
            .sum::<u64>()
            .abs_diff(number(link, "ip_bytes"))
            <= rows.len() as u64
    );
    (rows.iter().map(|row| {
        (
            row["name"].as_str().unwrap().to_owned(),
            (number(row, "count"), number(row, "bytes")),
        )
    }))
    .filter(|(name, _)| !name.starts_with('('))
    .collect()
}

type Layout = (String, fn(u8, usize) -> Vec<u8>);

fn layouts() -> Vec<Layout> {
    let kind = |size: &str| format!("{{ name = 'kind', {size}, role = 'type', {NAMES} }}");
    let size = |size: &str| format!("{{ name = 'size', {size}, role = 'length' }}");
    vec![
        (
            format!(
                "bit_order = 'low-first'\nfields = [{}, {}]\nsizes = {{ 3 = 4 }}",
                kind("bits = 5"),
                size("bits = 11")
            ),
            low_first,
        ),
        (
            format!(
                "bit_order = 'high-first'\nfields = [{}, {}]",
                kind("bits = 3"),
                size("bits = 13")
            ),
            |kind, len| (u16::from(kind) << 13 | len as u16).to_be_bytes().into(),
        ),
        (
            format!(
                "fields = [{}, {}]",
                size("width = 2, byte_order = 'big', includes_header = true"),
                kind("width = 1")
            ),
            |kind, len| [&(len as u16 + 3).to_be_bytes()[..], &[kind]].concat(),
        ),
        (
            format!(
                "fields = [{}, {}]\nsizes = {{ 3 = 4 }}",
                kind("width = 2"),
                size("varint = true")
            ),
            |kind, len| match len {
                4 => vec![kind, 0],
                ..128 => vec![kind, 0, len as u8],
                _ => vec![kind, 0, len as u8 | 0x80, (len >> 7) as u8],
            },
        ),
    ]
}

#[test]
fn each_layout_counts_what_was_written_and_is_saved_as_it_was() {
    for (layout, head) in layouts() {
        let (game, truth) = bundled(head);
        let profile = format!("{PROTOCOL}[protocols.messages]\noffset = 2\n{layout}");
        assert_eq!(found(&json(&game.pcap(), &profile)), truth, "{layout}");
        let declared = Profile::parse("ours", &profile)
            .unwrap()
            .decoder_settings
            .declarations;
        let again = Profile::parse("ours", &protocols_to_toml(&declared)).unwrap();
        assert_eq!(
            found(&json(
                &game.pcap(),
                &protocols_to_toml(&again.decoder_settings.declarations)
            )),
            truth
        );
    }
}

#[test]
fn messages_need_not_end_with_a_byte() {
    // Type 1 with 3 bits, type 2 with 9 bits, and 4 bits to fill the last byte: 4 bits of type, then 4 of length.
    let bits: u32 = 1 | 3 << 4 | 0b101 << 8 | 2 << 11 | 9 << 15 | 0x1ff << 19;
    let mut game = Match::new(1);
    game.stream(server(), player(1), 20.0, 0.0..20.0, |_, _| {
        bits.to_le_bytes().into()
    });
    let profile = format!(
        "{PROTOCOL}[protocols.messages]\nbit_order = 'low-first'\nfields = [{{ name = 'kind', bits = 4, role = 'type', {NAMES} }}, {{ name = 'size', bits = 4, role = 'length', unit = 'bits' }}]"
    );
    let expected = [
        ("move".to_owned(), (400, 400 * 11 / 8)),
        ("chat".to_owned(), (400, 400 * 17 / 8)),
    ];
    assert_eq!(found(&json(&game.pcap(), &profile)), expected.into());
}

/// The stream is cut anywhere, and some segments are sent twice or swapped. Its first `missed` segments are not captured.
fn streamed(head: fn(u8, usize) -> Vec<u8>, missed: usize) -> (Match, Truth) {
    let (mut game, mut truth) = (Match::new(5), Truth::new());
    let messages: Vec<u8> = (0..2000)
        .flat_map(|_| message(&mut game.random, head, &mut truth))
        .collect();
    let (stream, ends) = ([b"HELLO", &messages[..]].concat(), [server(), player(1)]);
    if missed == 0 {
        game.tcp(0.0, ends, [99, 0], Tcp::SYN, &[]);
    }
    let (mut at, mut position) = (0, 0);
    while at < stream.len() {
        let end = stream.len().min(at + game.random.usize(1..600));
        let time = 0.05 * (position + 1) as f64 + if position % 17 == 3 { 0.06 } else { 0.0 };
        for copy in 0..usize::from(position >= missed) + usize::from(position % 23 == 22) {
            game.tcp(
                time + 0.2 * copy as f64,
                ends,
                [100 + at as u32, 1],
                Tcp::ACK,
                &stream[at..end],
            );
        }
        (at, position) = (end, position + 1);
    }
    (game, truth)
}

#[test]
fn a_stream_ignores_its_segments_and_is_found_in_its_middle() {
    for (layout, head) in layouts() {
        let profile =
            format!("{PROTOCOL}transport = 'tcp'\n[protocols.messages]\noffset = 5\n{layout}");
        let (game, truth) = streamed(head, 0);
        assert_eq!(found(&json(&game.pcap(), &profile)), truth, "{layout}");
        let late = found(&json(&streamed(head, 5).0.pcap(), &profile));
        assert!(late.keys().eq(truth.keys()), "{late:?}");
        // Five segments hold fewer than 3,000 bytes, and one more message may be cut.
        let bytes = |all: &Truth| all.values().map(|sums| sums.1).sum::<u64>();
        assert!(
            (1..3400).contains(&(bytes(&truth) - bytes(&late))),
            "{layout}"
        );
    }
}

#[test]
fn filters_reach_the_fields_of_messages() {
    let mut game = Match::new(1);
    game.stream(server(), player(1), 20.0, 0.0..20.0, |tick, _| {
        let second = if tick % 4 == 0 {
            [low_first(2, 40), vec![7; 40]].concat()
        } else {
            Vec::new()
        };
        [vec![0, 0], low_first(1, 8), vec![1; 8], second].concat()
    });
    let desk = Desk::new();
    desk.put("match.pcapng", game.pcap());
    desk.put(
        "ours.toml",
        format!(
            "{PROTOCOL}[protocols.messages]\noffset = 2\n{}",
            layouts()[0].0
        ),
    );
    for (filter, packets) in [
        ("ours.kind==chat", 100),
        ("ours.kind==1", 400),
        ("ours.size>8", 100),
    ] {
        let report = desk
            .run(&format!(
                "report match.pcapng --profile ours.toml --format json --filter {filter}"
            ))
            .json();
        assert_eq!(report["links"][0]["packets"], packets, "{filter}");
    }
}

#[test]
fn a_field_can_belong_to_one_end_and_to_some_packets() {
    let mut game = Match::new(1);
    // Every third packet is of another kind and has no number. The number 50 is lost.
    game.stream(
        server(),
        player(1),
        30.0,
        0.0..20.0,
        |tick, random| match tick - tick / 3 {
            _ if tick % 3 == 2 => vec![9, random.u8(..), random.u8(..)],
            50 => Vec::new(),
            number => [&[1][..], &(number as u16).to_le_bytes()].concat(),
        },
    );
    game.stream(player(1), server(), 30.0, 0.01..20.0, |_, random| {
        [vec![1], noise(random, 8..9)].concat()
    });
    let field = "{ name = 'n', offset = 1, width = 2, role = 'sequence', sender = 'server', when = { offset = 0, values = [1] } }";
    let report = json(&game.pcap(), &format!("{PROTOCOL}fields = [{field}]"));
    assert_eq!(link(&report, "10.0.0.1", "10.0.0.11")["lost"], 1);
    assert_eq!(link(&report, "10.0.0.11", "10.0.0.1")["lost"], Value::Null);
}

#[test]
fn a_mistake_in_the_messages_gets_its_line() {
    for (lines, cause) in [
        (
            "fields = [{ name = 'a', bits = 3 }]",
            "line 6: with fields in bits, set `bit_order`",
        ),
        (
            "fields = [\n{ name = 'a', bits = 3, width = 1 }]",
            "line 7: give the field one of",
        ),
        (
            "fields = [{ name = 'a', width = 1 }]\nsizes = { 1 = 2 }",
            "line 7: sizes need a field",
        ),
        ("fields = [{ name = 'a', bits = 65 }]", "1 to 64 bits"),
    ] {
        let error = Profile::parse("ours", &format!("{PROTOCOL}[protocols.messages]\n{lines}"))
            .unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_draft_finds_the_layout_of_real_messages_and_none_in_noise() {
    let (mut game, truth) = bundled(low_first);
    game.udp(
        10.01,
        server(),
        player(1),
        &[&[0, 0][..], &low_first(1, 500), &[1; 9]].concat(),
    );
    let analysis = analyse(&game.pcap(), "");
    let link = analysis.links().next().unwrap();
    let draft = Draft::of(&analysis, link, &Progress::default())
        .unwrap()
        .declaration;
    let trial = DeclarationTrial::of(analysis.capture(), link, &draft, &Progress::default())
        .unwrap()
        .unwrap();
    assert_eq!((trial.link.parsed, trial.link.packets), (400, 401));
    let (first, why) = trial.link.first_misfit.unwrap();
    assert_eq!(
        (analysis.capture().number(first), &*why),
        (Some(202), "at message 1, a message runs past the end")
    );
    assert_eq!(u64::from(trial.types[&2].count), truth["chat"].0);

    let noise = analyse(&Match::clean(1).pcap(), "");
    assert!(noise.links().all(|link| {
        Draft::of(&noise, link, &Progress::default())
            .unwrap()
            .declaration
            .messages
            .is_none()
    }));
}

#[test]
fn selected_bits_become_fields_that_follow_each_other() {
    let (game, truth) = bundled(low_first);
    let analysis = analyse(&game.pcap(), "");
    let mut draft = Draft::of(
        &analysis,
        analysis.links().next().unwrap(),
        &Progress::default(),
    )
    .unwrap()
    .declaration;
    let found_run = draft.messages.take().unwrap();
    let bits = |bits| BitSelection {
        bits,
        ..BitSelection::between(2, 3, false)
    };
    bits(0..5).add_to_messages(&mut draft, None).unwrap();
    assert!(
        bits(4..16)
            .add_to_messages(&mut draft, Some(16..21))
            .is_err()
    );
    bits(5..16)
        .add_to_messages(&mut draft, Some(16..21))
        .unwrap();
    for (made, known) in draft
        .messages
        .as_mut()
        .unwrap()
        .fields
        .iter_mut()
        .zip(found_run.fields)
    {
        made.role = known.role;
    }
    assert_eq!(
        found(&json(&game.pcap(), &protocols_to_toml(&[draft])))["field 1"],
        truth["move"]
    );
}

#[test]
fn any_declaration_survives_any_bytes() {
    let mut random = Rng::with_seed(17);
    for round in 0..60 {
        let is_stream = round % 2 == 1;
        let sizes: &[&str] = if is_stream {
            &["width = 1", "width = 8", "varint = true", "bits = 16"]
        } else {
            &[
                "width = 1",
                "width = 8",
                "varint = true",
                "bits = 1",
                "bits = 7",
                "bits = 64",
            ]
        };
        let mut fields = [
            format!(
                "{{ name = 'kind', {}, role = 'type', names = {{ 0 = 'a', 1 = 'b' }} }}",
                random.choice(sizes).unwrap()
            ),
            format!(
                "{{ name = 'size', {}, role = 'length', includes_header = {} }}",
                random.choice(sizes).unwrap(),
                random.bool()
            ),
        ];
        random.shuffle(&mut fields);
        let profile = format!(
            "{PROTOCOL}transport = '{}'\n[protocols.messages]\noffset = {}\nbit_order = 'high-first'\nfields = [{}]\nsizes = {{ 1 = {} }}",
            if is_stream { "tcp" } else { "udp" },
            random.u8(..9),
            fields.join(", "),
            random.choice([0, 3, i64::MAX]).unwrap()
        );
        let mut game = Match::new(round);
        let mut bytes = || {
            (0..random.usize(1..60))
                .map(|_| random.choice([0, 0, 1, 2, 0x80, 0xff]).unwrap())
                .collect::<Vec<u8>>()
        };
        if is_stream {
            game.connection(
                [player(1), server()],
                (1..200).map(|tick| (f64::from(tick) / 20.0, 1, bytes())),
            );
        } else {
            game.stream(server(), player(1), 20.0, 0.0..10.0, |_, _| bytes());
        }
        let snap_len = if round % 3 == 0 { 70 } else { usize::MAX };
        let report = json(
            &pcapng(
                wiregrove::formats::LinkType::ETHERNET,
                &game.sorted(),
                snap_len,
            ),
            &profile,
        );
        if link(&report, "10.0.0.1", "10.0.0.11")["message_types"][0].is_object() {
            found(&report);
        }
    }
}

#[test]
fn one_byte_messages_are_counted_exactly_in_a_range() {
    let mut game = Match::new(1);
    game.stream(server(), player(1), 10.0, 0.0..20.0, |_, _| {
        [1, 2, 2, 3].repeat(300)
    });
    let desk = Desk::new();
    desk.put("tiny.pcapng", game.pcap());
    let fields = format!("fields = [{{ name = 'kind', width = 1, role = 'type', {NAMES} }}]");
    let sizes = "sizes = { 1 = 0, 2 = 0, 3 = 0 }";
    desk.put(
        "ours.toml",
        format!("{PROTOCOL}[protocols.messages]\n{fields}\n{sizes}"),
    );
    let words = "messages tiny.pcapng --profile ours.toml --from 4.95 --to 9.95 --format json";
    let report = desk.run(words).json();
    let chat = &report["messages"][0];
    assert_eq!(chat["name"], "chat");
    assert_eq!([&chat["count"], &chat["bytes"]], [50 * 600; 2]);
}
