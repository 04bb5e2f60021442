//! `record` and `watch --interface`. A script stands in for the capture tool, so that nothing is captured.

use super::*;

fn with_tool(name: &str, script: &str) -> Desk {
    let desk = Desk::new();
    desk.put("match.pcap", as_pcap(&Match::clean(1).sorted()));
    desk.put("script", format!("#!/bin/sh\nPATH=/usr/bin:/bin\necho $$ > pid\nprintf '%s\\n' \"$@\" > arguments\n{script}\n"));
    // Another program makes it, since a file that this one has just written may be too busy to run.
    assert!(
        std::process::Command::new("install")
            .arg(desk.path("script"))
            .arg(desk.path(name))
            .status()
            .unwrap()
            .success()
    );
    desk
}

fn run(desk: &Desk, words: &str, more: &[&str]) -> Outcome {
    Outcome::of(desk.command(words).args(more).env("PATH", desk.path("")))
}

#[test]
fn record_runs_the_command_inside_the_capture_and_keeps_the_last_packets() {
    let desk = with_tool(
        "tcpdump",
        "trap 'tail -c +25 match.pcap; echo 12 packets dropped by kernel >&2; exit 0' TERM\n\
             sleep 0.3; touch started; head -c 24 match.pcap; while :; do sleep 0.05; done",
    );
    let more = [
        "--capture-filter",
        "udp port 7777; id",
        "--",
        "/bin/sh",
        "-c",
        "test -e started && echo playing",
    ];
    let outcome = run(
        &desk,
        "record --interface test0 -w tonight.pcapng --format json",
        &more,
    );
    assert_eq!(
        (outcome.status, &outcome.json()["capture"]["packets"]),
        (0, &Match::clean(1).frames.len().into())
    );
    assert_eq!(
        outcome.out,
        desk.run("report tonight.pcapng --format json").out
    );
    assert!(outcome.out.contains("dropped 12 packets") && outcome.err.contains("playing"));
    assert!(
        desk.text("arguments").contains("\n-p\n")
            && desk.text("arguments").ends_with("--\nudp port 7777; id\n")
    );

    run(
        &desk,
        "record --interface test0 -w failed.pcapng -- /bin/sh -c",
        &["exit 5"],
    )
    .assert_refused("kept in failed.pcapng");
    assert!(analyse(&desk.get("failed.pcapng"), "").capture().frames > 0);
}

#[test]
fn a_tool_that_ends_is_explained_and_is_no_pass() {
    let refused = with_tool(
        "dumpcap",
        "echo \"dumpcap: You don't have permission to capture on that device\" >&2; exit 1",
    );
    run(&refused, "watch --interface test0 -w x.pcapng", &[])
        .assert_refused("lacks the right to capture");
    assert!(!refused.path("x.pcapng").exists());
    for (words, cause) in [
        ("tcpdump: pcap_loop: The interface went down", "unplugged"),
        ("", "ended by itself"),
    ] {
        let desk = with_tool(
            "tcpdump",
            &format!("cat match.pcap; echo {words} >&2; exit 1"),
        );
        let outcome = run(&desk, "watch --interface test0", &[]);
        assert!(
            outcome.status == 2 && outcome.err.contains(cause) && outcome.out.contains("2,3"),
            "{}",
            outcome.err
        );
    }
}

#[test]
fn killing_us_ends_the_tool() {
    let desk = with_tool(
        "dumpcap",
        "trap 'touch ended; exit' TERM; touch started; while :; do sleep 0.05; done",
    );
    let mut child = desk
        .command("watch --interface test0 -w x.pcapng")
        .env("PATH", desk.path(""))
        .spawn()
        .unwrap();
    eventually(|| desk.path("started").exists());
    child.kill().and_then(|()| child.wait()).unwrap();
    eventually(|| desk.path("ended").exists());
}

/// It hands on a whole match at once, and then waits to be ended.
const PLAYING_TOOL: &str =
    "trap 'exit 0' TERM; cat match.pcap; touch captured; while :; do sleep 0.05; done";

fn signal(name: &str, pid: u32) -> bool {
    let script = format!("kill -{name} {pid} 2> /dev/null");
    let status = std::process::Command::new("/bin/sh")
        .args(["-c", &script])
        .status();
    status.unwrap().success()
}

/// A process that has ended may still wait for a parent to hear of it.
fn is_running(pid: &str) -> bool {
    let state = std::process::Command::new("ps")
        .args(["-o", "stat=", "-p", pid.trim()])
        .output();
    state.map_or_else(
        |_| std::fs::read(format!("/proc/{}/cmdline", pid.trim())).is_ok_and(|it| !it.is_empty()),
        |state| !matches!(state.stdout.trim_ascii(), [] | [b'Z', ..]),
    )
}

fn start(desk: &Desk, words: &str, more: &[&str]) -> Child {
    std::fs::create_dir(desk.path("tmp")).unwrap();
    let mut command = desk.command(words);
    command
        .args(more)
        .env("PATH", desk.path(""))
        .env("TMPDIR", desk.path("tmp"));
    command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

/// Where the tests themselves run under `nohup`, the program rightly outlives a hangup.
fn ending_signals() -> Vec<&'static str> {
    let shell = std::process::Command::new("/bin/sh")
        .args(["-c", "kill -HUP $$"])
        .status();
    let hangup = (!shell.unwrap().success()).then_some("HUP");
    ["INT", "TERM"].into_iter().chain(hangup).collect()
}

#[test]
fn any_signal_ends_watch_with_a_report_and_nothing_left_behind() {
    for name in ending_signals() {
        let desk = with_tool("dumpcap", PLAYING_TOOL);
        let mut child = start(&desk, "watch --interface test0 -o report.json", &[]);
        eventually(|| desk.path("captured").exists());
        assert!(signal(name, child.id()));
        // A closing terminal and `timeout` both send theirs twice.
        if name != "INT" {
            signal(name, child.id());
        }
        assert_eq!(child.wait().unwrap().code(), Some(0), "{name}");
        assert_eq!(
            saved(&desk, "report.json")["capture"]["packets"],
            Match::clean(1).frames.len()
        );
        assert_eq!(desk.path("tmp").read_dir().unwrap().count(), 0);
        assert!(!is_running(&desk.text("pid")));
    }
}

#[test]
fn any_signal_ends_record_with_a_report_that_is_no_pass_and_no_bot_left() {
    // One bot's parent is gone at once, and the other will not be asked.
    let playtest = "PATH=/usr/bin:/bin; (sleep 100 & echo $! > orphan); (trap '' TERM; exec sleep 100) & echo $! > stubborn; \
                    touch playing; wait";
    std::thread::scope(|scope| {
        for name in ending_signals() {
            scope.spawn(move || {
                let desk = with_tool("dumpcap", PLAYING_TOOL);
                let words =
                    "record --interface test0 -w tonight.pcapng -o report.json -- /bin/sh -c";
                let mut child = start(&desk, words, &[playtest]);
                eventually(|| desk.path("playing").exists() && desk.path("captured").exists());
                assert!(is_running(&desk.text("orphan")) && signal(name, child.id()));
                assert_eq!(child.wait().unwrap().code(), Some(2), "{name}");
                assert_incomplete(
                    &saved(&desk, "report.json"),
                    "stopped before the playtest ended",
                );
                assert_eq!(desk.run("report tonight.pcapng").status, 3);
                assert!(!is_running(&desk.text("orphan")) && !is_running(&desk.text("stubborn")));
            });
        }
    });
}

#[test]
fn a_capture_under_nohup_outlives_its_terminal() {
    let desk = with_tool("dumpcap", PLAYING_TOOL);
    let script = "trap '' HUP; exec \"$0\" record --interface test0 -w x.pcapng -- /bin/sh -c \
                  'kill -HUP $PPID; /bin/sleep 0.3'";
    let mut command = std::process::Command::new("/bin/sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_wiregrove")]);
    let outcome = Outcome::of(
        command
            .current_dir(desk.path(""))
            .env("PATH", desk.path("")),
    );
    assert_eq!(outcome.status, 0, "{}", outcome.err);
}

#[test]
fn ctrl_c_while_the_tool_starts_does_not_start_the_command() {
    let slow = "trap 'exit 0' TERM; touch starting; sleep 0.3; cat match.pcap; while :; do sleep 0.05; done";
    let desk = with_tool(
        "dumpcap",
        &slow.replace("sleep 0.3", "while [ ! -e go ]; do sleep 0.02; done"),
    );
    let words = "record --interface test0 -w x.pcapng -- /bin/sh -c";
    let mut child = start(&desk, words, &["echo > played"]);
    eventually(|| desk.path("starting").exists());
    assert!(signal("INT", child.id()));
    assert_eq!(child.wait().unwrap().code(), Some(2));
    assert!(!desk.path("played").exists() && !desk.path("x.pcapng").exists());
}

#[test]
fn mistakes_are_refused_before_the_tool_starts() {
    let desk = with_tool("dumpcap", PLAYING_TOOL);
    desk.put("typo.toml", "[budget]\nplayer_dwon = 5");
    desk.put("old.json", Match::clean(1).pcap());
    std::fs::create_dir(desk.path("folder.json")).unwrap();
    for (flags, cause) in [
        ("--filter udp.prot==7777", "udp.port"),
        ("--filter class==gmae", "gmae"),
        ("--profile typo.toml", "player_dwon"),
        ("--from 20 --to 10", "--to must be after"),
        ("-o missing/report.json", "no folder"),
        ("-o folder.json", "it is a folder"),
        ("-o old.json", "never overwrites"),
    ] {
        for words in [
            format!("watch --interface test0 {flags}"),
            format!("record --interface test0 -w x.pcapng {flags} -- /bin/true"),
        ] {
            run(&desk, &words, &[]).assert_refused(cause);
            assert!(!desk.path("pid").exists() && !desk.path("x.pcapng").exists());
        }
    }
}

#[test]
fn a_dead_tool_or_heavy_drops_pass_in_no_format() {
    let desk = with_tool("tcpdump", "cat match.pcap; exit 1");
    for ending in ["json", "xml", "csv", "txt", "md", "html"] {
        let words = format!("watch --interface test0 -w {ending}.pcapng -o night.{ending}");
        assert_eq!(run(&desk, &words, &[]).status, 2);
        assert!(
            desk.text(&format!("night.{ending}"))
                .contains("The recording is incomplete: tcpdump ended by itself")
        );
    }
    assert_incomplete(&saved(&desk, "night.json"), "ended by itself");
    assert_eq!(
        desk.text("night.json"),
        desk.run("report json.pcapng --format json").out
    );
    assert!(!desk.text("arguments").contains("immediate"));
    let junit = desk.text("night.xml");
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let error = junit
        .descendants()
        .find(|it| it.has_tag_name("error"))
        .unwrap();
    assert!(
        error.attribute("type") == Some("incomplete")
            && error.text().unwrap().contains("by itself")
    );
    let mut timed = junit
        .descendants()
        .filter(|it| it.tag_name().name().starts_with("test"));
    assert!(timed.all(|it| it.has_attribute("time")));
    assert!(
        desk.run("trend night.json night.json")
            .out
            .contains("the capture is incomplete")
    );

    let desk = with_tool(
        "tcpdump",
        &PLAYING_TOOL.replace("exit 0", "echo 100 packets dropped by kernel >&2; exit 0"),
    );
    let outcome = run(
        &desk,
        "record --interface test0 -w x.pcapng --format json -- /bin/true",
        &[],
    );
    // 100 of 2,490.
    assert_incomplete(&outcome.json(), "dropped 4");
    assert!(outcome.status == 3 && !outcome.out.contains("-B"));
}

#[test]
fn a_limit_on_file_size_cuts_the_capture_off_with_a_report() {
    // In two writes, so that the first one fits.
    let halves = "head -c 60000 match.pcap; sleep 0.3; tail -c +60001 match.pcap";
    let desk = with_tool("dumpcap", &PLAYING_TOOL.replace("cat match.pcap", halves));
    let script = "ulimit -f 200; exec \"$0\" watch --interface test0 -w x.pcapng -o report.json";
    let mut command = std::process::Command::new("/bin/sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_wiregrove")]);
    let outcome = Outcome::of(
        command
            .current_dir(desk.path(""))
            .env("PATH", desk.path("")),
    );
    assert_eq!(outcome.status, 2, "{}", outcome.err);
    assert_incomplete(&saved(&desk, "report.json"), "cannot be written");
}
