//! Profiles as people write and save them.

use wiregrove::profile::Profile;
use wiregrove::rules::Severity;

use crate::support::*;

const TIGHT: &str = "version = 1\nextends = \"competitive\"\n\n# Agreed with Zoë.\n[budget]\nserver_up = 30 # kbit/s\n";

#[test]
fn a_profile_reads_as_windows_saves_it() {
    let desk = Desk::with_match();
    let crlf = TIGHT.replace('\n', "\r\n");
    let utf16: Vec<u8> = [0xfeff]
        .into_iter()
        .chain(crlf.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    let expected = desk
        .run("report match.pcapng --profile competitive --server-up 30 --format json")
        .json();
    for saved in [TIGHT.into(), format!("\u{feff}{crlf}").into_bytes(), utf16] {
        desk.put("ours.toml", saved);
        let outcome = desk.run("report match.pcapng --profile ours.toml --format json");
        assert_eq!(
            (outcome.status, &outcome.json()["findings"]),
            (1, &expected["findings"])
        );
    }
}

#[test]
fn a_mistake_gets_its_line_and_cause() {
    let protocol =
        "[[protocols]]\nname = 'ours'\nports = [1]\n[[protocols.fields]]\nname = 'n'\noffset = 0\n";
    let mistakes = [
        (
            "[budget]\n\nserver_upp = 1",
            "line 3: unknown key `server_upp`. Did you mean `server_up`?",
        ),
        (
            "[rules.high-paket-rate]\nmax_pkt_s = 1",
            "line 1: there is no rule `high-paket-rate`. Did you mean `high-packet-rate`?",
        ),
        (
            "[rules.stall]\nmin_mss = 1",
            "line 2: unknown key `min_mss` for stall. Did you mean `min_ms`?",
        ),
        (
            "[rules.stall]\nseverity = 'warn'",
            "Did you mean `warning`?",
        ),
        ("extends = 'xbox-minimun'", "Did you mean `xbox-minimum`?"),
        ("extends = “default”", "line 1: these are curly quotes"),
        (
            "[budget]\nplayer_up = -5",
            "line 2: a budget must be above 0",
        ),
        (
            "[budget]\nplayer_up = nan",
            "line 2: a budget must be above 0",
        ),
        (
            "version = 2\nnovelty = 1",
            "line 1: the profile has version 2",
        ),
        (
            "[[ignore]]\nrule = 'stall'\nhost = 'Server'",
            "needs `reason`",
        ),
        (
            "[[hosts]]\naddress = '10.0.0'",
            "line 2: `10.0.0` is not an address",
        ),
        (
            &format!("{protocol}width = 9"),
            "line 7: the width is in bytes",
        ),
        (&format!("{protocol}width = 2"), "line 7: set `byte_order`"),
        (
            &format!("{protocol}width = 1\nmask = 0x1ff"),
            "line 8: the mask",
        ),
    ];
    for (text, expected) in mistakes {
        let message = Profile::parse("ours.toml", text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn thresholds_severities_and_ignores_take_effect() {
    let profile = "[rules.high-packet-rate]\nmax_pkt_s = 10\nseverity = 'error'\n[[ignore]]\nrule = 'high-packet-rate'\nhost = 'Player 2'\nreason = 'a bot'";
    let report = json(&Match::clean(1).pcap(), profile);
    assert_eq!(
        (
            report["verdict"].as_str(),
            findings(&report, "high-packet-rate").len()
        ),
        (Some("fail"), 2)
    );
    assert_eq!(
        (
            list(&report["ignored"]).len(),
            report["ignored"][0]["reason"].as_str()
        ),
        (2, Some("a bot"))
    );
}

#[test]
fn built_in_profiles_have_their_stated_budgets() {
    let mut game = Match::clean(1);
    game.udp(9.01, server(), player(1), &[1; 1385]);
    let under = |name: &str| json(&game.pcap(), &format!("extends = '{name}'"));
    let budgets = |name: &str| {
        [".1", ".11"].map(|address| {
            ["out", "in"].map(|way| host(&under(name), address)[way]["budget_kbit_s"].as_f64())
        })
    };
    assert_eq!(
        budgets("default"),
        [[None, None], [Some(700.0), Some(1000.0)]]
    );
    assert_eq!(budgets("xbox-minimum"), [[Some(192.0); 2]; 2]);
    assert_eq!(
        budgets("xbox-live-2009"),
        [[Some(226.0), Some(176.0)], [Some(73.0), Some(98.0)]]
    );
    assert_eq!(
        [
            &under("default")["verdict"],
            &under("xbox-minimum")["verdict"]
        ],
        ["pass", "fail"]
    );
}

#[test]
fn saving_keeps_comments_and_line_endings() {
    let desk = Desk::new();
    desk.put("ours.toml", TIGHT.replace('\n', "\r\n"));
    let edited = Profile::load(&desk.path("ours.toml"))
        .unwrap()
        .edited(|file| {
            file.budget.server_up = Some(64.0);
            file.set_severity(wiregrove::rules::RuleId::Stall, Some(Severity::Error));
        });
    let edited = edited.unwrap();
    assert_eq!(
        edited.save(&desk.path("ours.toml")).unwrap().policy,
        edited.policy
    );
    assert!(
        desk.text("ours.toml")
            .contains("# Agreed with Zoë.\r\n[budget]\r\nserver_up = 64 # kbit/s\r\n")
    );
}

#[test]
fn a_version_1_profile_opens_whole_and_survives_saving() {
    let (profile, desk) = (
        Profile::load(&in_project("tests/stored/profile-v1.toml")).unwrap(),
        Desk::new(),
    );
    assert_eq!(
        (
            profile.policy.budget.server_up,
            profile
                .policy
                .threshold(wiregrove::rules::RuleId::HighPacketRate, "max_pkt_s")
        ),
        (Some(512.0), 30.0)
    );
    let counts = [
        profile.policy.ignores.len(),
        profile.corrections.hosts.len(),
        profile.corrections.links.len(),
        profile.file.ranges.len(),
        profile.decoder_settings.declarations[0].fields.len(),
    ];
    assert_eq!(counts, [1, 2, 2, 1, 4]);
    let mut unsaved = profile.clone();
    unsaved.path = None;
    let elsewhere = unsaved.save(&desk.path("copy.toml")).unwrap();
    assert_eq!(
        (
            elsewhere.policy,
            elsewhere.corrections,
            elsewhere.decoder_settings.declarations
        ),
        (
            profile.policy,
            profile.corrections,
            profile.decoder_settings.declarations
        )
    );
}
