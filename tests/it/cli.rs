//! The program as a process.

use std::process::Stdio;

use crate::support::*;

#[test]
fn the_exit_status_follows_the_findings() {
    let desk = Desk::with_match();
    desk.put("fussy.toml", "[rules.high-packet-rate]\nmax_pkt_s = 5");
    let cases = [
        ("", 0),
        ("--server-up 20", 1),
        ("--server-up 20 --fail-on never", 0),
        ("--profile fussy.toml", 0),
        ("--profile fussy.toml --fail-on warning", 1),
    ];
    for (flags, status) in cases {
        assert_eq!(
            desk.run(&format!("report match.pcapng {flags}")).status,
            status,
            "{flags}"
        );
    }
}

#[test]
fn netgroves_spelling_and_standard_input_give_the_same_report() {
    let desk = Desk::with_match();
    desk.run("-report Results.txt match.pcapng");
    assert_eq!(
        desk.text("Results.txt"),
        desk.run("report match.pcapng").out
    );
    let piped = desk
        .command("report -")
        .stdin(std::fs::File::open(desk.path("match.pcapng")).unwrap())
        .output()
        .unwrap();
    let table = |text: &str| text[text.find("\nHost").unwrap()..].to_owned();
    assert_eq!(
        table(&String::from_utf8(piped.stdout).unwrap()),
        table(&desk.text("Results.txt"))
    );
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let desk = Desk::with_match();
    let etl = [&[0; 72][..], &[2, 0, 2, 0xc0], &[0; 99]].concat();
    for (contents, cause) in [
        (&b"Dear diary"[..], "not a capture"),
        (b"snoop\0\0\0....", "editcap"),
        (b"TRSNIFF data    ", "Sniffer"),
        (&etl, "it is a Windows ETL"),
        (b"\x1f\x8bjunk", "does not unpack"),
    ] {
        desk.put("odd.pcap", contents);
        desk.run("report odd.pcap").assert_refused(cause);
    }
    let cases = [
        ("report gone.pcap", "no such file"),
        ("report .", "folder"),
        ("report match.pcapng --from 9 --to 3", "--to must be after"),
        (
            "report match.pcapng --game 70000",
            "no port, address or program",
        ),
        (
            "report match.pcapng --profile competitve",
            "Did you mean `competitive`?",
        ),
        ("report match.pcapng -o nowhere/report.txt", "no folder"),
        ("rules stal", "Did you mean `stall`?"),
        ("reprot match.pcapng", "Did you mean `report`?"),
    ];
    cases
        .into_iter()
        .for_each(|(words, cause)| desk.run(words).assert_refused(cause));
}

#[test]
#[cfg(any(target_os = "linux", not(feature = "gui")))]
fn with_no_display_it_points_to_the_report() {
    Desk::with_match()
        .run("match.pcapng")
        .assert_refused("wiregrove report");
}

#[test]
fn a_capture_is_never_overwritten() {
    let desk = Desk::with_match();
    for words in [
        "report match.pcapng -o match.pcapng",
        "-report match.pcapng match.pcapng",
        "model generate openarena -o match.pcapng",
        "sample skirmish-fixed -o match.pcapng",
    ] {
        desk.run(words).assert_refused("never overwrites");
    }
    assert_eq!(desk.get("match.pcapng"), Match::clean(1).pcap());
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let desk = Desk::with_match();
    for words in [
        "report match.pcapng --format csv",
        "report match.pcapng --format json",
        "rules",
        "completions bash",
        "model generate openarena -o -",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = desk
            .command(words)
            .stdout(writer)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert_eq!(
            (
                output.status.code(),
                &String::from_utf8(output.stderr).unwrap()[..]
            ),
            (Some(0), ""),
            "{words}"
        );
    }
}

#[test]
fn colour_follows_the_conventions() {
    let desk = Desk::with_match();
    let is_coloured = |variables: &[&str]| {
        desk.command("report match.pcapng")
            .envs(variables.iter().map(|name| (name, "1")))
            .output()
            .unwrap()
            .stdout
            .contains(&0x1b)
    };
    assert_eq!(
        [
            is_coloured(&[]),
            is_coloured(&["CLICOLOR_FORCE"]),
            is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"])
        ],
        [false, true, false]
    );
}

#[test]
fn help_version_and_the_worksheet_print() {
    let desk = Desk::new();
    assert!(
        desk.run("--help").out.contains("Examples:")
            && desk
                .run("completions powershell")
                .out
                .contains("--max-increase")
    );
    assert_eq!(
        desk.run("--version").out.trim(),
        concat!("wiregrove ", env!("CARGO_PKG_VERSION"))
    );
    assert_eq!(
        desk.run("budget --link 226 --reserve 30 --players 8 --format json")
            .json()["per_client_kbit_s"],
        28.0
    );
    desk.run("budget --link 226 --reserve 30 --players 1")
        .assert_refused("from 2");
}

/// Elsewhere there is always a display, and the window would open.
#[cfg(target_os = "linux")]
#[test]
fn a_lone_dash_is_standard_input_and_no_misspelt_command() {
    Desk::new().run("-").assert_refused("window");
}

#[test]
fn verbose_says_why_a_flow_was_read_and_classed_as_it_was() {
    let (desk, capture) = (Desk::new(), recording("enet_loss_delay.pcap"));
    let told = desk.run_with("report --verbose", &[&capture]);
    let quiet = desk.run_with("report", &[&capture]);
    assert!(told.out == quiet.out && quiet.err.is_empty());
    assert!(
        told.err.contains("48 packets fit enet") && told.err.contains("game"),
        "{}",
        told.err
    );
}
