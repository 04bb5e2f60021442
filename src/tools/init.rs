//! Turns a good run into a profile that pins what it shows, so that later runs need no guess.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;
use toml_edit::DocumentMut;

use crate::analysis::{Analysis, DoubtKind, Measurement};
use crate::base::show;
use crate::base::units::seconds;
use crate::game::{
    Class, GameNames, HostCorrection, HostId, HostPattern, LinkCorrection, Reading, Role,
};
use crate::headers::Endpoint;
use crate::metrics::Direction;
use crate::metrics::budget::Budget;
use crate::profile::{Profile, ProfileFile};
use crate::rules::Severity;

/// In percent: enough for the difference between two runs of one build, and too little to hide a new feature.
pub(crate) const USUAL_HEADROOM: f64 = 20.0;
/// With more ports than this, the server opens one for each player or match, and they differ from night to night.
const MOST_PORTS: usize = 8;

/// A profile, and its text with comments.
pub(crate) struct PinnedRun {
    pub file: ProfileFile,
    pub text: String,
}

/// Keeps what the analysis's own profile says. `headroom` is in percent.
pub(crate) fn pin(analysis: &Analysis, headroom: f64) -> Result<PinnedRun> {
    ensure!(
        (0.0..=1000.0).contains(&headroom),
        "the headroom must be from 0 to 1,000 percent"
    );
    analysis.require_game()?;
    // Pinned, a wrong guess would pass for a fact every night.
    if let Some(doubt) = analysis
        .doubts(Severity::Error)
        .iter()
        .find(|it| it.kind != DoubtKind::Unchecked)
    {
        bail!("this run cannot stand for a good one. {}", doubt.message);
    }
    let profile = &analysis.study.profile;
    let mut named = profile.edited(|file| name_the_game(analysis, file))?;
    let mut study = analysis.study.with_profile(named.clone().into());
    let other_ports = study.game.ports_passed_over(&study.capture);
    if !named.file.game.is_empty() && !other_ports.is_empty() {
        named =
            named.edited(|file| settle_ports(other_ports, profile.file.game.is_empty(), file))?;
        study = study.with_profile(named.clone().into());
    }
    // The figures are those that the profile itself will be held to.
    let run = study.measure(analysis.asked, analysis.shown.clone());
    let margin = 1.0 + headroom / 100.0;
    let pinned = named.edited(|file| {
        expect_its_players(&run, margin, file);
        file.budget = budget(&run, profile, margin);
    })?;
    let original = profile
        .path
        .as_deref()
        .map(Profile::read_text)
        .transpose()?;
    let text = pinned
        .file
        .to_toml(original.as_deref().unwrap_or_default())?;
    Ok(PinnedRun {
        text: with_comments(&text, &run, headroom)?,
        file: pinned.file,
    })
}

fn name_the_game(run: &Measurement, file: &mut ProfileFile) {
    let (capture, game) = (run.capture(), run.game());
    let plays = || {
        run.game_links()
            .filter(|&it| game.classification(capture, it).is_play)
    };
    let sockets_of = |is_wanted: &dyn Fn(HostId) -> bool| -> BTreeSet<Endpoint> {
        let own = plays().filter(|&link| is_wanted(game.route(link).from));
        own.map(|link| capture.link(link).from).collect()
    };
    let is_server = |host: HostId| game.host(host).role == Role::Server;
    let mut sockets = sockets_of(&|host| game.host(host).role.is_hub());
    sockets.extend(sockets_of(&|host| game.host(host).role == Role::Peer));
    if file.game.is_empty() {
        let ports: BTreeSet<u16> = sockets.iter().filter_map(|it| it.port).collect();
        let programs: BTreeSet<&str> = plays().filter_map(|it| capture.program(it)).collect();
        let addresses: BTreeSet<Endpoint> = sockets.iter().map(|it| it.without_port()).collect();
        if ports.len() <= MOST_PORTS && !has_port_for_each(run, &sockets) {
            file.game.ports = ports.into_iter().collect();
        } else if !programs.is_empty() {
            file.game.processes = programs.into_iter().map(str::to_owned).collect();
        } else if addresses.iter().all(|it| !it.address.ip().is_loopback()) {
            file.game.addresses = addresses.into_iter().map(HostPattern).collect();
        }
    }
    let servers: Vec<HostId> = run.cast().filter(|&host| is_server(host)).collect();
    let serving = sockets_of(&is_server);
    match servers[..] {
        _ if !file.game.servers.is_empty() || file.game.ports.is_empty() => {}
        [_] => file.game.servers = serving.into_iter().map(HostPattern).collect(),
        _ => servers.iter().for_each(|&host| {
            HostCorrection::entry(&mut file.hosts, game.host(host).end).role = Some(Role::Server);
        }),
    }
    let about_players = Reading::FEWER_PLAYERS | Reading::MORE_PLAYERS;
    if game
        .runner_ups
        .iter()
        .any(|it| about_players.contains(it.reading))
    {
        let sockets = |(_, session): (_, &crate::game::Session)| {
            let own = session.links[0]
                .iter()
                .filter(|&&it| game.classification(capture, it).is_play);
            own.map(|&link| capture.link(link).from)
                .collect::<BTreeSet<_>>()
                .len() as u32
        };
        let mut counts: Vec<u32> = run.sessions().map(sockets).collect();
        file.game.sockets_per_player = crate::base::units::median(&mut counts).map(|it| it.max(1));
    }
}

/// What else goes between the server and its players counts, unless the user has said what the game is.
fn settle_ports(ports: BTreeSet<u16>, are_game: bool, file: &mut ProfileFile) {
    if are_game {
        return file.game.ports.extend(ports);
    }
    file.links
        .extend(ports.into_iter().map(|port| LinkCorrection {
            port: Some(port),
            address: None,
            peer: None,
            class: Class::Service,
        }));
}

/// Whether the system chose the ports, one for each player, so that they will be others next time.
fn has_port_for_each(run: &Measurement, sockets: &BTreeSet<Endpoint>) -> bool {
    let ports: BTreeSet<_> = sockets.iter().map(|it| it.port).collect();
    ports.len() > 1
        && ports.len() >= run.play().players as usize
        && sockets.iter().all(|&it| crate::game::is_ephemeral(it))
}

fn expect_its_players(run: &Measurement, margin: f64, file: &mut ProfileFile) {
    let headcount = run.attendance();
    let players = file.expect.players.unwrap_or(headcount.most_at_once());
    if players > 0 {
        let lasted = (seconds(headcount.time_with(players)) / margin).floor();
        file.expect.players = Some(players);
        file.expect.seconds = file.expect.seconds.or((lasted > 0.0).then_some(lasted));
    }
}

/// The busiest stretch of any such host, in kbit/s.
fn busiest(run: &Measurement, is_meant: fn(Role) -> bool, direction: Direction) -> Option<f64> {
    let game = run.game();
    let is_held = |host: &HostId| is_meant(game.host(*host).role);
    let hosts: Vec<HostId> = run.cast().filter(is_held).collect();
    let load = |&host: &HostId| run.sustained_kbit_s(&direction.judged_links_of(game, host));
    hosts
        .par_iter()
        .map(load)
        .reduce_with(f64::max)
        .filter(|&it| it > 0.0)
}

fn highest_mean(run: &Measurement, direction: Direction) -> Option<f64> {
    let game = run.game();
    let players = run.cast().filter(|&host| game.host(host).role.is_player());
    let mean = |host| run.rates.play.lasting_mean(direction.links_of(game, host));
    players.filter_map(mean).reduce(f64::max)
}

fn budget(run: &Measurement, profile: &Profile, margin: f64) -> Budget {
    // The default profile's budgets are only a guess. Any other is a limit that the user chose, and stays the most allowed.
    let chosen = match profile.base() {
        "default" | "competitive" => profile.file.budget,
        _ => profile.policy.budget,
    };
    let with_headroom = |measured: Option<f64>, most: Option<f64>| {
        Some(
            (measured? * margin)
                .ceil()
                .min(most.unwrap_or(f64::INFINITY)),
        )
    };
    let of = |is_meant, most: [Option<f64>; 2]| {
        Direction::BOTH.map(|way| with_headroom(busiest(run, is_meant, way), most[way as usize]))
    };
    let [player_up, player_down] = of(Role::is_player, chosen.client(run.play().players + 1));
    let [server_up, server_down] = of(Role::is_hub, chosen.server());
    let joins = || run.sessions().filter_map(|it| it.1.join.as_ref());
    let has_downloads = joins().any(|it| it.download.is_some());
    let largest_join = joins().map(|it| it.bytes as f64 / 1000.0).reduce(f64::max);
    let own = profile.file.budget;
    let [player_mean_up, player_mean_down] = Direction::BOTH
        .map(|way| with_headroom(highest_mean(run, way), own.player_mean()[way as usize]));
    Budget {
        player_mean_up,
        player_mean_down,
        player_up,
        player_down,
        server_up,
        server_down,
        reserve: None,
        max_join_kb: with_headroom(largest_join.filter(|_| has_downloads), own.max_join_kb)
            .or(own.max_join_kb),
        join_seconds: own
            .join_seconds
            .or(has_downloads.then_some(Budget::USUAL_JOIN_SECONDS)),
        ..own
    }
}

/// A comment that the user has written stays.
fn with_comments(text: &str, run: &Measurement, headroom: f64) -> Result<String> {
    let (window, headroom) = (
        run.study.profile.policy.sustained_seconds(),
        show::brief(headroom),
    );
    let held = |is_meant, way| {
        let kbit_s = show::brief(busiest(run, is_meant, way).unwrap_or(0.0));
        format!("the run held {kbit_s}")
    };
    let mean = |way| {
        let kbit_s = show::brief(highest_mean(run, way).unwrap_or(0.0));
        format!("over all of its play, the run held {kbit_s}")
    };
    let heads = [
        (
            "game",
            "What the game is. A night without it cannot pass.".to_owned(),
        ),
        (
            "expect",
            "With fewer players at once, or for less time, the verdict is inconclusive.".to_owned(),
        ),
        (
            "budget",
            format!(
                "kbit/s of game and voice over the busiest {} s, with {headroom}% of headroom.",
                show::brief(window)
            ),
        ),
    ];
    let lines = [
        ("game", "servers", "these sockets are one server".to_owned()),
        (
            "game",
            "sockets_per_player",
            "where players share an address".to_owned(),
        ),
        ("budget", "player_up", held(Role::is_player, Direction::Out)),
        (
            "budget",
            "player_down",
            held(Role::is_player, Direction::In),
        ),
        ("budget", "player_mean_up", mean(Direction::Out)),
        ("budget", "player_mean_down", mean(Direction::In)),
        ("budget", "server_up", held(Role::is_hub, Direction::Out)),
        ("budget", "server_down", held(Role::is_hub, Direction::In)),
        (
            "budget",
            "join_seconds",
            "budgets leave out a download at joining, for so long at most".to_owned(),
        ),
        (
            "budget",
            "max_join_kb",
            "the most that a player may be sent as it joins".to_owned(),
        ),
    ];
    let is_bare = |old: Option<&toml_edit::RawString>| {
        !old.and_then(|it| it.as_str())
            .is_some_and(|it| it.contains('#'))
    };
    let mut document: DocumentMut = text.parse()?;
    for (name, comment) in heads {
        let table = document.get_mut(name).and_then(|it| it.as_table_mut());
        if let Some(decor) = table
            .map(|it| it.decor_mut())
            .filter(|it| is_bare(it.prefix()))
        {
            decor.set_prefix(format!("\n# {comment}\n"));
        }
    }
    for (table, key, comment) in lines {
        let table = document
            .get_mut(table)
            .and_then(|it| it.as_table_like_mut());
        let value = table.and_then(|it| it.get_mut(key)?.as_value_mut());
        if let Some(decor) = value.map(|it| it.decor_mut()) {
            let is_ours = decor
                .suffix()
                .and_then(|it| it.as_str())
                .is_some_and(|it| it.contains("the run held"));
            if is_ours || is_bare(decor.suffix()) {
                decor.set_suffix(format!("  # {comment}"));
            }
        }
    }
    Ok(document.to_string())
}

/// Such as "the game on port 7777, 4 players for 48 s".
pub(crate) fn summary(file: &ProfileFile) -> String {
    let GameNames {
        ports,
        addresses,
        processes,
        ..
    } = &file.game;
    let ports = ports.iter().map(|port| format!("port {port}"));
    let names: Vec<String> = ports
        .chain(addresses.iter().map(HostPattern::to_string))
        .chain(processes.iter().cloned())
        .collect();
    let game = match names.is_empty() {
        true => "The game has no fixed port, so it stays a guess".to_owned(),
        false => format!("The game is {}", show::listed(&names)),
    };
    let players = show::counted(file.expect.players.unwrap_or(0), "player");
    format!("{game}, with {players} expected.")
}
