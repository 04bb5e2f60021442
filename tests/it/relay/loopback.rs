//! Real datagrams through the relay, held to what the players and the server themselves saw.

use serde_json::Value;
use wiregrove::base::units::{MILLISECOND, SECOND};
use wiregrove::live::{LiveSource, Recording};
use wiregrove::relay::{
    Change, MOST_CONNECTIONS, Relay, RelayControl, RelayRequest, Schedule, Setting,
};

use super::*;
use crate::support::*;

struct Rig {
    desk: Desk,
    server: Echo,
    control: RelayControl,
    recording: Recording,
}

impl Rig {
    fn new(schedule: Schedule) -> Self {
        let (desk, server) = (Desk::new(), Echo::start(false));
        let relay = Relay::open(RelayRequest {
            server: server.address,
            listen: "0".parse().unwrap(),
            schedule,
            keeps_dropped: false,
            sockets_per_player: 1,
        })
        .unwrap();
        let control = relay.control();
        Self {
            recording: Recording::start(LiveSource::Relay(relay), &desk.path("match.pcapng"), None)
                .unwrap(),
            desk,
            server,
            control,
        }
    }

    /// Sends until an answer comes.
    fn ask(&self, player: &UdpSocket, payload: &[u8]) {
        let mut buffer = [0; 2048];
        eventually(|| {
            player.send_to(payload, self.control.address).is_ok()
                && player
                    .recv(&mut buffer)
                    .is_ok_and(|len| buffer[..len] == *payload)
        });
    }

    fn report(&self) -> Value {
        self.recording.stop();
        self.recording.wait_for_end(None);
        json(&self.desk.get("match.pcapng"), "")
    }
}

fn counted<'a>(report: &'a Value, player: u32, direction: &str) -> &'a Value {
    list(&report["relay"]["links"])
        .iter()
        .find(|it| it["player"] == player && it["direction"] == direction)
        .unwrap()
}

#[test]
fn counts_loss_and_delay_are_exact_for_payloads_of_noise() {
    let rig =
        Rig::new(Schedule::parse("rtt_ms = 60\n[[players]]\nplayer = 2\nloss = 20\n").unwrap());
    let (players, mut random) = ([socket(), socket()], fastrand::Rng::with_seed(1));
    players[0].send_to(&[0; 99], rig.control.address).unwrap();
    eventually(|| rig.control.players().len() == 1);
    for _ in 0..100 {
        for player in &players {
            player
                .send_to(&noise(&mut random, 50..90), rig.control.address)
                .unwrap();
        }
        std::thread::sleep(Duration::from_millis(15));
    }
    eventually(|| rig.control.now() - rig.control.last_heard().unwrap() > 500 * MILLISECOND);
    let (report, heard) = (rig.report(), rig.server.heard());
    for (number, player) in (1..).zip(&players) {
        let (up, down) = (
            counted(&report, number, "up"),
            counted(&report, number, "down"),
        );
        let from: std::net::SocketAddr = up["from"].as_str().unwrap().parse().unwrap();
        let arrived = heard.iter().filter(|it| it.0.port() == from.port()).count();
        let (sent, answered) = (
            if number == 1 { 101 } else { 100 },
            std::iter::from_fn(|| player.recv(&mut [0; 200]).ok()).count(),
        );
        assert_eq!(
            [&up["offered"], &up["delivered"], &up["dropped"]],
            [sent, arrived, sent - arrived]
        );
        assert_eq!(
            [&down["offered"], &down["delivered"], &down["dropped"]],
            [arrived, answered, arrived - answered]
        );
        assert_eq!(
            (answered == sent, up["delay_ms"].as_f64() >= Some(30.0)),
            (number == 1, true)
        );
        let is_answer = |it: &&Value| {
            up["from"]
                == format!(
                    "{}:{}",
                    it["to"]["address"].as_str().unwrap(),
                    it["to"]["port"]
                )
        };
        assert_eq!(
            list(&report["links"]).iter().find(is_answer).unwrap()["lost_later"],
            arrived - answered
        );
    }
    let roles: Vec<&Value> = list(&report["hosts"])
        .iter()
        .map(|it| &it["role"])
        .collect();
    assert_eq!(roles, ["server", "client", "client"]);
    assert!(report["hosts"][1]["network_rtt_ms"][0].as_f64() >= Some(60.0));
    assert_eq!(findings(&report, "packet-loss").len(), 2);
    // Wine lets a socket bind to any loopback address, but sends from 127.0.0.1.
    if cfg!(target_os = "linux") {
        assert_ne!(
            heard[0].0.ip(),
            heard.iter().find(|it| it.0 != heard[0].0).unwrap().0.ip()
        );
    }
}

#[test]
fn a_new_port_and_a_cut_reach_one_player_and_leave_markers() {
    let (rig, players) = (Rig::new(Schedule::default()), [socket(), socket()]);
    players.iter().for_each(|it| rig.ask(it, b"before"));
    let before = rig.control.players();
    rig.control.change(
        Change {
            player: Some(2),
            new_port: true,
            ..Change::default()
        },
        None,
    );
    players.iter().for_each(|it| rig.ask(it, b"after"));
    let after = rig.control.players();
    assert!(
        after[0] == before[0]
            && after[1].address.port() != before[1].address.port()
            && after[1].address.ip() == before[1].address.ip()
    );
    rig.control.change(
        Change {
            player: Some(1),
            ..Change::of(&[(Setting::Outage, 1.0)])
        },
        Some(600 * SECOND),
    );
    players[0].send_to(b"cut", rig.control.address).unwrap();
    rig.ask(&players[1], b"still here");
    let report = rig.report();
    assert_eq!(
        [
            &counted(&report, 1, "up")["dropped_by"]["outage"],
            &counted(&report, 2, "up")["dropped"]
        ],
        [1, 0]
    );
    assert_eq!(list(&report["hosts"]).len(), 3);
    let markers: Vec<&Value> = list(&report["markers"])
        .iter()
        .map(|it| &it["name"])
        .collect();
    assert_eq!(
        markers,
        ["A new port for player 2", "An outage for player 1"]
    );
}

#[test]
fn one_players_flood_or_exit_does_not_disturb_another_and_strangers_are_not_passed_on() {
    let rig = Rig::new(
        Schedule::parse("[[players]]\nplayer = 2\nlink = 8\n[[players]]\nplayer = 3\nrtt_ms = 100")
            .unwrap(),
    );
    let (steady, flooder, leaver) = (socket(), socket(), socket());
    rig.ask(&steady, b"first");
    rig.ask(&flooder, b"second");
    leaver
        .send_to(b"gone before the answer", rig.control.address)
        .unwrap();
    drop(leaver);
    socket()
        .send_to(b"not the server", rig.control.players()[0].address)
        .unwrap();
    for round in 0..20 {
        (0..40).for_each(|_| drop(flooder.send_to(&[0; 1000], rig.control.address)));
        rig.ask(&steady, &[round]);
    }
    let report = rig.report();
    assert!(counted(&report, 2, "up")["dropped_by"]["queue"].as_u64() > Some(500));
    assert_eq!(counted(&report, 1, "up")["dropped"], 0);
    assert!(
        counted(&report, 1, "down")["offered"].as_u64()
            <= counted(&report, 1, "up")["delivered"].as_u64()
    );
}

#[test]
fn players_are_bounded_and_a_run_that_turned_some_away_cannot_pass() {
    let (rig, first) = (Rig::new(Schedule::default()), socket());
    rig.ask(&first, b"in time");
    eventually(|| {
        (0..16).for_each(|_| drop(socket().send_to(b"one more", rig.control.address)));
        rig.recording.status().gap.is_some()
    });
    rig.ask(&first, b"still served");
    assert!(rig.control.players().len() <= MOST_CONNECTIONS);
    assert!(
        list(&rig.report()["doubts"])
            .iter()
            .any(|it| it["kind"] == "incomplete")
    );
}

#[test]
fn a_command_gets_the_port_and_the_exit_status_is_the_verdicts() {
    let (desk, server) = (Desk::new(), Echo::start(false));
    let relay = |more: &str| {
        with_bot(
            &desk,
            &format!(
                "relay --to {} --listen 0 --format json {more}",
                server.address
            ),
        )
    };
    let passed = Outcome::of(&mut relay("--network xbox-average -w match.pcapng"));
    assert_eq!(
        (passed.status, &counted(&passed.json(), 1, "up")["offered"]),
        (0, &30.into()),
        "{}",
        passed.out
    );
    assert_eq!(
        desk.run("report match.pcapng --format json").json()["relay"],
        passed.json()["relay"]
    );
    assert_eq!(Outcome::of(&mut relay("--player-up 0.5")).status, 1);
    Outcome::of(&mut relay("-w match.pcapng")).assert_refused("never overwrites");
    Outcome::of(relay("-w failed.pcapng").env("BOT_FAILS", "1"))
        .assert_refused("is kept in failed.pcapng");
    assert_eq!(
        Outcome::of(&mut relay("--outage 1 --start-after 500")).status,
        3
    );
}

#[test]
fn nothing_through_is_inconclusive_and_names_the_causes() {
    let (desk, silent) = (Desk::new(), socket());
    let words = format!(
        "relay --to {} --listen 0 --format json",
        silent.local_addr().unwrap()
    );
    for (outcome, cause) in [
        (
            desk.run(&format!("{words} --idle-exit 0.2")),
            "Steam's relays, WebRTC",
        ),
        (
            Outcome::of(&mut with_bot(&desk, &words)),
            "The server answered nothing",
        ),
        (
            Outcome::of(&mut with_bot(&desk, &format!("{words} --loss 100"))),
            "so bad",
        ),
    ] {
        assert!(
            outcome.status == 3
                && outcome.json()["doubts"][0]["message"]
                    .as_str()
                    .unwrap()
                    .contains(cause),
            "{}",
            outcome.out
        );
    }
}

#[test]
fn mistakes_are_refused_before_anything_runs() {
    let (desk, taken) = (Desk::new(), socket());
    let taken = taken.local_addr().unwrap();
    for (words, cause) in [
        (
            "relay --to ws://127.0.0.1:9 --listen 0".to_owned(),
            "only UDP",
        ),
        (
            "relay --to 0.0.0.0:9 --listen 0".to_owned(),
            "no single server",
        ),
        (
            "relay --to 127.0.0.1:9 --listen 5-9".to_owned(),
            "to itself",
        ),
        (
            format!("relay --to 127.0.0.1:9 --listen {}", taken.port()),
            "another program",
        ),
        (
            "relay --to 127.0.0.1:9 --listen 0 --loss 200".to_owned(),
            "--loss",
        ),
        (
            "relay --to 127.0.0.1:9 --listen 0 --filter udp.prot==1".to_owned(),
            "in the filter",
        ),
        (
            "rehearse --to 127.0.0.1:9 --listen 0 --networks outtage -- x".to_owned(),
            "outage",
        ),
    ] {
        desk.run(&words).assert_refused(cause);
    }
}

#[cfg(unix)]
#[test]
fn a_request_to_terminate_ends_the_playtest_and_gives_no_pass() {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;
    let (desk, server) = (Desk::new(), Echo::start(false));
    for command in ["relay", "rehearse"] {
        let heard = server.heard().len();
        let mut running = with_bot(
            &desk,
            &format!(
                "{command} --to {} --listen 0 -o {command}.json",
                server.address
            ),
        )
        .env("BOT_TICKS", "9000")
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
        eventually(|| server.heard().len() > heard + 10);
        std::process::Command::new("kill")
            .arg(running.id().to_string())
            .status()
            .unwrap();
        // The pipe ends only when the bot, which shares it, has ended too.
        assert!(
            BufReader::new(running.stderr.take().unwrap())
                .lines()
                .last()
                .unwrap()
                .unwrap()
                .contains("was stopped")
        );
        assert_eq!(running.wait().unwrap().code(), Some(2));
        assert!(
            desk.text(&format!("{command}.json"))
                .contains(r#""verdict": "inconclusive""#)
        );
    }
}

#[test]
fn a_rehearsal_tells_who_survives_a_change_of_port() {
    for is_loyal in [false, true] {
        let (desk, server) = (Desk::new(), Echo::start(is_loyal));
        let words = format!(
            "rehearse --to {} --listen 0 --networks port-change -w runs -o out.xml",
            server.address
        );
        let outcome = Outcome::of(with_bot(&desk, &words).env("BOT_TICKS", "140"));
        let text = desk.text("out.xml");
        let xml = roxmltree::Document::parse(&text).unwrap();
        let failures: Vec<_> = xml
            .descendants()
            .filter(|it| it.has_tag_name("failure"))
            .filter_map(|it| it.attribute("message"))
            .collect();
        assert_eq!(
            failures,
            ["Player 1 was disconnected."][..usize::from(is_loyal)],
            "{text}"
        );
        assert!((outcome.status == 1) == is_loyal && desk.path("runs/port-change.pcapng").exists());
        Outcome::of(&mut with_bot(&desk, &words)).assert_refused("never overwrites");
    }
}
