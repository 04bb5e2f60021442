//! Nothing is lost, and nothing leaks.

use wiregrove::profile::Profile;

use crate::game::dns_answer;
use crate::support::*;

#[test]
fn saving_a_profile_keeps_what_was_edited_on_disk_meanwhile() {
    let desk = Desk::new();
    let first = "[budget]\nserver_up = 100\n[[hosts]]\naddress = '10.0.0.1'\nname = 'Host'\n";
    desk.put("ours.toml", first);
    let edited = Profile::load(&desk.path("ours.toml"))
        .unwrap()
        .edited(|file| {
            file.budget.server_up = Some(64.0);
            file.hosts[0].up = Some(50.0);
        });
    let edited = edited.unwrap();
    let added = "down = 9\n# Ours.\n[[protocols]]\nname = 'ours'\nports = [7777]\nfields = []\n";
    desk.put("ours.toml", format!("{first}{added}"));
    let saved = edited.save(&desk.path("ours.toml")).unwrap();
    let host = &saved.file.hosts[0];
    assert_eq!(
        (saved.policy.budget.server_up, host.up, host.down),
        (Some(64.0), Some(50.0), Some(9.0))
    );
    assert!(
        saved.decoder_settings.declarations.len() == 1
            && desk.text("ours.toml").contains("# Ours.")
            && !saved.is_edited()
    );

    desk.put("ours.toml", "[budget\nhalf typed");
    assert!(edited.save(&desk.path("ours.toml")).is_err());
    assert_eq!(desk.text("ours.toml"), "[budget\nhalf typed");
}

#[test]
fn an_output_never_replaces_an_input_or_a_capture_of_another_kind() {
    let desk = Desk::with_match();
    desk.put("ours.toml", "version = 1");
    desk.run("report match.pcapng -o base.json");
    desk.run("model fit match.pcapng -o model.json");
    desk.run("model export openarena -o buckets");
    desk.put("model.pcap", desk.get("model.json"));
    std::fs::hard_link(desk.path("ours.toml"), desk.path("link.txt")).unwrap();
    desk.put("old.txt", b"snoop\0\0\0\0\0\0\x02");
    desk.put("packed.txt", b"\xfd7zXZ\0\0\x04");
    for (words, file) in [
        (
            "report match.pcapng --profile ours.toml -o link.txt",
            "ours.toml",
        ),
        ("compare base.json match.pcapng -o ./base.json", "base.json"),
        (
            "model load model.json --link 100 -o model.json",
            "model.json",
        ),
        ("model generate model.pcap -o model.pcap", "model.pcap"),
        (
            "model export buckets/trace.txt -o buckets",
            "buckets/trace.txt",
        ),
        ("report match.pcapng -o old.txt", "old.txt"),
        ("report match.pcapng -o packed.txt", "packed.txt"),
    ] {
        let before = desk.get(file);
        desk.run(words).assert_refused("never overwrites");
        assert_eq!(desk.get(file), before);
    }
}

#[test]
#[cfg(unix)]
fn an_output_keeps_its_permissions_and_standard_output_is_appended_to() {
    use std::os::unix::fs::PermissionsExt;
    let desk = Desk::with_match();
    desk.put("report.txt", "old\n");
    std::fs::set_permissions(
        desk.path("report.txt"),
        std::fs::Permissions::from_mode(0o600),
    )
    .unwrap();
    desk.run("report match.pcapng -o report.txt");
    assert_eq!(
        desk.path("report.txt")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );

    desk.put("log", "earlier\n");
    let log = std::fs::File::options()
        .append(true)
        .open(desk.path("log"))
        .unwrap();
    desk.command("report match.pcapng -o /dev/stdout")
        .stdout(log)
        .status()
        .unwrap();
    assert!(desk.text("log").starts_with("earlier\nPASS"));
}

#[test]
#[cfg(unix)]
fn an_interrupt_leaves_no_draft() {
    let desk = Desk::new();
    let files = || std::fs::read_dir(desk.path("")).unwrap().count();
    let mut child = desk
        .command("model generate openarena --players 100 --seconds 20000 -o big.pcap")
        .spawn()
        .unwrap();
    while files() == 0 && child.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    std::process::Command::new("sh")
        .args(["-c", &format!("kill -INT {}", child.id())])
        .status()
        .unwrap();
    assert_eq!((child.wait().unwrap().code(), files()), (Some(130), 0));
}

#[test]
fn an_export_leaves_no_files_of_another_model() {
    let desk = Desk::new();
    desk.run("model export openarena -o model");
    desk.put("trace.txt", "132, 0.05\n140, 0.05\n");
    assert!(desk.path("model/client/size.bkt").exists());
    assert_eq!(desk.run("model export trace.txt -o model").status, 0);
    assert!(
        !desk.path("model/client").exists() && desk.text("model/size.bkt").starts_with("132, ")
    );
}

#[test]
fn a_capture_that_is_rewritten_or_cut_is_noticed_and_one_that_grows_is_fine() {
    let (desk, file) = (Desk::new(), Match::clean(1).pcap());
    let longer = Match::clean(2).plays(player(3), server(), 0.0..9.0).pcap();
    for (contents, is_noticed) in [
        (Vec::new(), true),
        (longer, true),
        ([&file[..], &[0; 99]].concat(), false),
    ] {
        desk.put("match.pcapng", &file);
        let analysis = open(
            &[wiregrove::formats::CaptureSource::Path(
                desk.path("match.pcapng"),
            )],
            "",
        )
        .unwrap();
        desk.put("match.pcapng", contents);
        let again = analysis.study.analyse(None, "", &Default::default());
        assert_eq!(
            again.is_err_and(|error| error.to_string().contains("rewritten or cut")),
            is_noticed
        );
    }
}

/// A match whose players send a token, on a machine that also looks up three sites and downloads from one.
pub(crate) fn browsing() -> Match {
    let mut game = Match::new(1);
    game.stream(player(1), server(), 15.0, 0.0..40.0, |tick, _| {
        format!("{{\"login\":\"SECRETTOKEN\",\"frame\":{tick},\"move\":\"forward and left\"}}")
            .into()
    });
    game.stream(server(), player(1), 15.0, 0.03..40.0, |_, random| {
        noise(random, 150..250)
    });
    for (name, last) in [
        ("my-clinic.example", 21),
        ("title.playfabapi.com", 22),
        ("patches.example", 23),
    ] {
        game.udp(
            1.0,
            at("10.0.0.53:53"),
            at("10.0.0.11:5000"),
            &dns_answer(name, [203, 0, 113, last]),
        );
        let packets = if last == 23 { 300 } else { 2 };
        let site = std::net::SocketAddr::from(([203, 0, 113, last], 443));
        game.connection(
            [at("10.0.0.11:61000"), site],
            (0..packets).map(|at| (2.0 + f64::from(at) / 10.0, 1, vec![0; 1400])),
        );
    }
    game
}

#[test]
fn reports_hold_nothing_private_unless_asked() {
    let desk = Desk::new();
    desk.put("match.pcapng", browsing().pcap());
    desk.run("report match.pcapng --include-private -o private.json");
    let reports = ["text", "json", "csv", "html", "junit"]
        .map(|format| format!("report match.pcapng --format {format}"));
    for words in reports
        .iter()
        .map(String::as_str)
        .chain(["bytes match.pcapng", "bytes match.pcapng --format json"])
    {
        let public = desk.run(words).out;
        assert!(
            !public.contains("SECRETTOKEN") && !public.contains("my-clinic"),
            "{words}"
        );
        assert!(
            desk.run(&format!("{words} --include-private"))
                .out
                .contains("SECRETTOKEN"),
            "{words}"
        );
    }
    let report = desk.run("report match.pcapng --format json").json();
    assert_eq!(
        [".21", ".22", ".23"].map(|address| host(&report, address)["name"].clone()),
        ["203.0.113.21", "title.playfabapi.com", "patches.example"]
    );
    assert!(desk.text("private.json").contains("my-clinic"));

    desk.put(
        "clean.pcapng",
        Match::new(1).plays(player(1), server(), 0.0..40.0).pcap(),
    );
    let comparison = desk.run("compare private.json clean.pcapng").out;
    assert!(comparison.contains("text-payloads") && !comparison.contains("SECRETTOKEN"));
}

#[test]
fn relay_headers_nested_without_end_are_no_trouble() {
    const LEVELS: u16 = 15_000;
    let header = |level: u16| [[0x40, 0], (4 * level).to_be_bytes()].concat();
    let nested: Vec<u8> = (0..LEVELS).rev().flat_map(header).collect();
    let mut game = Match::new(1);
    game.stream(player(1), server(), 10.0, 0.0..6.0, |_, _| nested.clone());
    assert_eq!(game.json()["capture"]["packets"], 60);
}
