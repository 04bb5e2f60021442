//! The window, driven by its accessible names.

use egui::{Key, Modifiers, Role, pos2};
use egui_kittest::Harness;
use egui_kittest::kittest::Queryable;
use wiregrove::base::show;
use wiregrove::base::units::{SECOND, TimeRange};
use wiregrove::gui::{
    Action, App, Desktop, Opening, Selection, Settings, Start, Tab, ViewChange, ViewState,
};

use crate::support::*;

pub(crate) struct Window(pub Harness<'static, App>);

impl Window {
    pub(crate) fn new(start: Start, settings_file: Option<std::path::PathBuf>) -> Self {
        let desktop = Desktop {
            settings_file,
            ..Desktop::default()
        };
        Self::on_desktop(start, desktop)
    }

    pub(crate) fn on_desktop(start: Start, desktop: Desktop) -> Self {
        let mut window = Self(
            Harness::builder()
                .with_size([1440.0, 900.0])
                .build_eframe(|creation| App::new(&creation.egui_ctx, start, desktop)),
        );
        window.settle();
        window
    }

    pub(crate) fn on(path: impl Into<std::path::PathBuf>) -> Self {
        Self::new(
            Start {
                captures: vec![path.into()],
                ..Start::default()
            },
            None,
        )
    }

    pub(crate) fn on_sample() -> Self {
        Self::new(
            Start {
                sample: true,
                ..Start::default()
            },
            None,
        )
    }

    /// Draws until several frames in a row start no job.
    pub(crate) fn settle(&mut self) -> &mut Self {
        let (mut calm, mut jobs) = (0, 0);
        while calm < 4 {
            self.0.step();
            calm = if std::mem::replace(&mut jobs, self.0.state().jobs_started()) == jobs {
                calm + 1
            } else {
                0
            };
            while self.0.state().is_busy() {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        }
        self
    }

    pub(crate) fn click(&mut self, label: &str) -> &mut Self {
        self.find(label).scroll_to_me();
        self.settle().find(label).click();
        self.settle()
    }

    pub(crate) fn find<'a>(&'a self, label: &'a str) -> egui_kittest::Node<'a> {
        self.0
            .query_all_by_label(label)
            .last()
            .unwrap_or_else(|| self.0.get_all_by_label_contains(label).next().unwrap())
    }

    pub(crate) fn press(&mut self, modifiers: Modifiers, key: Key) -> &mut Self {
        self.0.key_press_modifiers(modifiers, key);
        self.settle()
    }

    pub(crate) fn write(&mut self, text: &str) -> &mut Self {
        self.0.event(egui::Event::Text(text.to_owned()));
        self.settle()
    }

    pub(crate) fn enter(&mut self, text: &str) -> &mut Self {
        self.press(Modifiers::COMMAND, Key::A)
            .write(text)
            .press(Modifiers::NONE, Key::Enter)
    }

    pub(crate) fn act(&mut self, action: impl Into<Action>) -> &mut Self {
        self.0.state().act(action);
        self.settle()
    }

    pub(crate) fn shows(&self, text: &str) -> bool {
        self.0.query_all_by_label_contains(text).next().is_some()
    }

    pub(crate) fn texts(&self) -> Vec<String> {
        use egui_kittest::kittest::NodeT;
        let nodes = self.0.query_all_by(|_| true);
        nodes
            .filter_map(|node| {
                node.accesskit_node()
                    .label()
                    .or(node.accesskit_node().value())
            })
            .collect()
    }

    pub(crate) fn state(&self) -> &ViewState {
        self.0.state().state().unwrap()
    }

    pub(crate) fn analysis(&self) -> &wiregrove::analysis::Analysis {
        self.0.state().analysis().unwrap()
    }

    pub(crate) fn key(&mut self, key: Key) -> &mut Self {
        self.press(Modifiers::NONE, key)
    }

    /// Through the palette.
    pub(crate) fn command(&mut self, name: &str) -> &mut Self {
        self.press(Modifiers::COMMAND | Modifiers::SHIFT, Key::P)
            .enter(name)
    }

    pub(crate) fn packet_number(&self) -> u32 {
        self.analysis()
            .capture()
            .number(self.state().packet.unwrap())
            .unwrap()
    }
}

#[test]
fn an_empty_window_offers_the_sample_and_then_rests() {
    let mut window = Window::new(Start::default(), None);
    assert!(
        window.click("Open the sample").shows("FAIL · Host upload")
            && window.shows("Node Player 4")
    );
    window.0.remove_cursor();
    window.0.run_steps(12);
    assert_eq!(window.0.run(), 1, "an idle window asks for no frame");
}

#[test]
fn the_window_agrees_with_the_json() {
    let (mut window, report) = (
        Window::on(recording("enet_loss_delay.pcap")),
        json_of(&recorded("enet_loss_delay.pcap")),
    );
    for host in list(&report["hosts"]) {
        let figures = [("out", "kbit_s"), ("in", "kbit_s")]
            .map(|(way, key)| show::decimal(host["game"][way][key].as_f64()));
        assert!(window.shows(&format!(
            "{} | {}",
            host["name"].as_str().unwrap(),
            figures.join(" | ")
        )));
    }
    let lossy = link(&report, ".12", ".1");
    let figures = ["kbit_s", "pkt_s", "tick_hz"]
        .map(|key| show::decimal(lossy[key].as_f64()))
        .join(" | ");
    assert!(
        window
            .click("Links")
            .shows(&format!("Player 2 | Server | game | enet | {figures} | "))
            && window.shows(&format!(" | {} | ", lossy["lost"]))
    );
}

#[test]
fn a_warning_leads_to_its_link_its_time_its_bytes_and_its_fix() {
    let mut window = Window::on_sample();
    window.click("Stall: Host to Player 4");
    assert_eq!(
        window.state().selection.name(window.analysis()).unwrap(),
        "Host to Player 4"
    );
    assert!(window.state().view.len() < 5 * SECOND && window.state().view.contains(74 * SECOND));
    assert!(
        window
            .click("UDP: 3074 to 3074")
            .click("Source port: 3074")
            .shows("Bytes 0c02")
    );

    window
        .click("High packet rate: Host to 4 players")
        .click("Show packets");
    assert!(window.shows("High packet rate  ×") && window.shows("saves 34.7 kbit/s"));
    assert!(window.shows("The same cause gives tiny payloads and uncoalesced sends."));
    assert!(window.click("Try the fix").shows("Saves 34.7 kbit/s"));
}

#[test]
fn dragging_a_range_makes_every_figure_that_of_the_range() {
    let mut window = Window::on_sample();
    let strip = window.0.get_by_label("Whole capture").rect();
    let [from, to] = [0.2, 0.4].map(|share| {
        pos2(
            strip.lerp_inside(egui::vec2(share, 0.0)).x,
            strip.center().y,
        )
    });
    window.0.hover_at(from);
    window.0.drag_at(from);
    window.settle().0.hover_at(to);
    window.settle().0.drop_at(to);
    let range = window.settle().analysis().range;
    assert!((range.start - 18 * SECOND).abs() < SECOND && (range.end - 36 * SECOND).abs() < SECOND);
    assert!(window.shows("PASS in range") && !window.shows("Over budget"));
    assert!(
        window
            .press(Modifiers::NONE, Key::Escape)
            .shows("Over budget")
    );
}

#[test]
fn the_filter_completes_explains_and_applies() {
    let mut window = Window::on_sample();
    window
        .press(Modifiers::COMMAND, Key::K)
        .enter("udp.prot == 123");
    assert!(window.shows("Did you mean “udp.port”?") && window.state().filter.is_empty());
    window
        .press(Modifiers::COMMAND, Key::A)
        .write("udp.dst")
        .press(Modifiers::NONE, Key::Tab)
        .write("== 123")
        .press(Modifiers::NONE, Key::Enter);
    assert_eq!(
        (
            &window.state().filter[..],
            window.analysis().scope().packet_count()
        ),
        ("udp.dstport == 123", 3)
    );
    assert_eq!(
        window
            .click("Clear the filter")
            .analysis()
            .scope()
            .packet_count(),
        window.analysis().capture().packet_count
    );
}

#[test]
fn packets_are_reached_by_number_by_search_and_by_key() {
    let mut window = Window::on_sample();
    assert_eq!(
        window
            .press(Modifiers::COMMAND, Key::G)
            .enter("20000")
            .packet_number(),
        20_000
    );
    assert!(
        window
            .press(Modifiers::NONE, Key::ArrowDown)
            .shows("20001 | ")
    );
    assert_eq!(
        u64::from(window.press(Modifiers::NONE, Key::End).packet_number()),
        window.analysis().capture().frames
    );
    assert!(
        window
            .press(Modifiers::COMMAND, Key::F)
            .click("Text")
            .enter("ssdp:alive")
            .shows("Match 1 of 3")
    );
    assert!(window.press(Modifiers::NONE, Key::F3).shows("Match 2 of 3"));
}

#[test]
fn a_bad_file_leaves_the_open_capture_in_place() {
    let (desk, mut window) = (Desk::with_match(), Window::on_sample());
    desk.put("notes.txt", "hello");
    assert!(
        window
            .click("File")
            .click("Open…")
            .enter(&desk.path("notes.txt").display().to_string())
            .shows("not a capture")
    );
    assert_eq!(
        window.click("OK").analysis().capture().name,
        "skirmish.pcapng"
    );
    window
        .press(Modifiers::COMMAND, Key::O)
        .enter(&format!("\"{}\"", desk.path("match.pcapng").display()));
    assert!(window.shows("PASS · no findings"));
}

#[test]
fn a_dropped_capture_opens_and_a_dropped_profile_applies() {
    #[derive(Debug)]
    struct Dropped(std::path::PathBuf);
    impl egui::DroppedFile for Dropped {
        fn path(&self) -> &std::path::Path {
            &self.0
        }
        fn bytes(&self) -> Result<Vec<u8>, String> {
            Err("only the path is used".to_owned())
        }
    }
    let (desk, mut window) = (Desk::with_match(), Window::new(Start::default(), None));
    desk.put("tight.toml", "[budget]\nserver_up = 9");
    for (name, verdict) in [("match.pcapng", "PASS"), ("tight.toml", "FAIL")] {
        window
            .0
            .input_mut()
            .dropped_files
            .push(std::sync::Arc::new(Dropped(desk.path(name))));
        assert!(window.settle().shows(verdict));
    }
}

#[test]
fn names_ranges_and_the_theme_come_back() {
    let desk = Desk::with_match();
    let open = || {
        Window::new(
            Start {
                captures: vec![desk.path("match.pcapng")],
                ..Start::default()
            },
            Some(desk.path("new/settings.json")),
        )
    };
    let mut window = open();
    window.command("Player 2").click("Rename…").enter("Dev kit");
    window
        .press(Modifiers::COMMAND, Key::T)
        .enter("10 to 0:20")
        .click("Name…")
        .enter("Battle")
        .click("View")
        .click("Light theme");
    let mut again = open();
    assert!(again.shows("Node Dev kit") && desk.text("new/settings.json").contains("\"light\""));
    assert_eq!(
        again.click("Range Battle").analysis().range,
        TimeRange::new(10 * SECOND, 20 * SECOND)
    );
    assert!(again.click("Ranges").shows("Battle | 0:10.0 to 0:20.0"));
}

#[test]
fn version_1_settings_open_whole_and_newer_ones_are_left_alone() {
    let (desk, stored) = (
        Desk::new(),
        std::fs::read_to_string(in_project("tests/stored/settings-v1.json")).unwrap(),
    );
    desk.put("settings.json", &stored);
    let mut parsed: serde_json::Value = serde_json::from_str(
        &serde_json::to_string(&Settings::load(&desk.path("settings.json")).unwrap()).unwrap(),
    )
    .unwrap();
    let old: serde_json::Value = serde_json::from_str(&stored).unwrap();
    for (key, value) in old
        .as_object()
        .unwrap()
        .iter()
        .filter(|(key, _)| !["version", "layout"].contains(&&key[..]))
    {
        assert_eq!(&parsed[key], value);
    }
    let (columns, split) = (parsed["layout"]["columns"].take(), |name: &str| {
        old["layout"][name].as_f64().unwrap()
    });
    assert_eq!(
        (
            &columns[0]["slots"][0]["pane"],
            &columns[2]["slots"][0]["pane"]
        ),
        (&"topology".into(), &"warnings".into())
    );
    assert_near(&columns[0]["share"], split("left"), 0.01);
    assert_near(
        &columns[1]["share"],
        (1.0 - split("left")) * split("centre"),
        0.01,
    );
    assert_near(
        &columns[1]["slots"][1]["share"],
        (1.0 - split("graph")) * split("timeline"),
        0.01,
    );
    assert_near(&columns[2]["slots"][0]["share"], split("warnings"), 0.01);
    let open = || {
        Window::new(
            Start {
                sample: true,
                ..Start::default()
            },
            Some(desk.path("settings.json")),
        )
    };
    assert!(open().shows("Node Dev kit"));
    let newer = stored.replace("\"version\": 1", "\"version\": 4");
    desk.put("settings.json", &newer);
    open().click("OK").click("View").click("Light");
    assert_eq!(desk.text("settings.json"), newer);
}

#[test]
fn one_click_corrects_a_class_and_hosts_merge() {
    let desk = Desk::with_match();
    let mut window = Window::on(desk.path("match.pcapng"));
    assert_eq!(
        window
            .click("Lane Server to Player 2")
            .click("service")
            .analysis()
            .game_links()
            .count(),
        2
    );
    assert_eq!(window.click("game").analysis().game_links().count(), 4);
    window
        .command("Player 2")
        .click("Merge")
        .click("Count as Player 1");
    assert_eq!(
        (
            window.analysis().game().hosts.len(),
            window.state().selection
        ),
        (2, Selection::Nothing)
    );
}

#[test]
fn findings_follow_the_profile_and_the_saved_one_agrees() {
    let desk = Desk::with_match();
    let mut window = Window::on(desk.path("match.pcapng"));
    window.press(Modifiers::COMMAND, Key::P).click("Server up");
    window
        .0
        .get_by_role_and_label(Role::SpinButton, "Server up, amount")
        .set_value_accesskit(20.0);
    assert!(window.settle().shows("FAIL · Server upload"));
    window
        .click("Save as…")
        .enter(&desk.path("ours.toml").display().to_string());
    assert_eq!(
        desk.run("report match.pcapng --profile ours.toml").status,
        1
    );
}

#[test]
fn one_button_makes_the_profile_that_init_makes_and_uses_it() {
    let desk = Desk::with_match();
    let mut window = Window::on(desk.path("match.pcapng"));
    window
        .click("Make a profile…")
        .enter(&desk.path("ours.toml").display().to_string());
    assert_eq!(desk.text("ours.toml"), desk.run("init match.pcapng").out);
    assert_eq!(window.settle().analysis().study.profile.name, "ours.toml");
    assert!(window.shows("PASS") && !window.shows("Make a profile…"));
}

#[test]
fn exports_hold_what_is_shown() {
    let desk = Desk::with_match();
    let (mut window, path) = (Window::on(desk.path("match.pcapng")), |name: &str| {
        desk.path(name).display().to_string()
    });
    window
        .click("File")
        .click("Export the report")
        .click("JSON…")
        .enter(&path("report.json"));
    assert_eq!(
        desk.text("report.json"),
        desk.run("report match.pcapng --format json").out
    );
    window
        .act(ViewChange::SetFilter("ip.src == 10.0.0.11".to_owned()))
        .click("File")
        .click("Export the shown packets…")
        .enter(&path("part.pcapng"));
    let (part, whole) = (json(&desk.get("part.pcapng"), ""), Match::clean(1).json());
    assert_eq!(
        (list(&part["links"]).len(), &part["links"][0]["ip_bytes"]),
        (1, &link(&whole, ".11", ".1")["ip_bytes"])
    );
    window
        .0
        .get_by_label_contains("1 | 0:00.0000")
        .click_secondary();
    window
        .settle()
        .click("Export the table as CSV…")
        .enter(&path("packets.csv"));
    assert_eq!(
        desk.text("packets.csv").lines().count() as u64,
        1 + part["capture"]["packets"].as_u64().unwrap()
    );
}

#[test]
fn the_tutorial_ends_on_a_match_that_passes() {
    let mut window = Window::new(Start::default(), None);
    window.click("Help").click("Tutorial");
    let mut visited = Vec::new();
    for _ in 0..26 {
        visited.push((window.state().tab, window.shows("Tile ")));
        if window.shows("Show the relay") {
            assert!(window.click("Show the relay").shows("Port for the players"));
            window.click("Cancel");
            visited.push((Tab::Traffic, true));
        }
        let buttons = ["Next", "Do it for me", "Open the fixed match"];
        buttons
            .into_iter()
            .find(|button| window.0.query_by_label(button).is_some())
            .map(|button| window.click(button));
    }
    assert!(window.shows("PASS · no findings") && window.shows("Game bandwidth changed by -"));
    for place in [
        (Tab::Players, false),
        (Tab::Messages, true),
        (Tab::Traffic, true),
    ] {
        assert!(visited.contains(&place), "{place:?}");
    }
    assert!(!window.click("Finish").shows("Tutorial, step"));
}

#[test]
fn every_view_says_something_on_any_capture() {
    let desk = Desk::new();
    desk.put("empty.pcapng", Match::new(1).pcap());
    desk.put(
        "lone.pcapng",
        Match::new(1).udp(0.0, player(1), server(), b"hi").pcap(),
    );
    let mut window = Window::new(Start::default(), None);
    for file in [
        desk.path("empty.pcapng"),
        desk.path("lone.pcapng"),
        recording("openarena_voice_at_client1.pcap").into(),
    ] {
        window.act(Action::Open(Opening::Files(vec![file])));
        let mut texts: Vec<(&str, Vec<String>)> = Vec::new();
        for (tab, name) in Tab::ALL.into_iter().chain(Tab::TOOLS).rev() {
            if Tab::TOOLS.contains(&(tab, name)) {
                window.click("Tools");
            }
            let label = if tab == Tab::Projection {
                "Projection to"
            } else {
                name
            };
            assert!(
                window.click(label).state().tab == tab
                    && !window.shows("Working")
                    && !window.shows("fault in wiregrove")
            );
            texts.push((name, window.texts()));
        }
        for (name, own) in &texts {
            let is_everywhere = |text| texts.iter().all(|(_, other)| other.contains(text));
            assert!(!own.iter().all(is_everywhere), "{name} is blank");
        }
        for list in ["Links", "All hosts", "Ranges", "Packets"] {
            assert!(!window.click(list).shows("Working"));
        }
    }
    window.find("Play").click();
    window.0.run_steps(5);
    assert!(window.state().playhead > Some(0) && window.shows("Pause"));
}

#[test]
fn a_doubt_shows_in_the_verdict_and_says_what_to_do() {
    let desk = Desk::with_match();
    let mut window = Window::on(desk.path("match.pcapng"));
    window.act(ViewChange::SetFilter("udp.port == 1".to_owned()));
    assert!(
        window.shows("INCONCLUSIVE filtered · no game traffic")
            && window.shows("loosen the filter")
    );
}

#[test]
fn unsaved_edits_are_asked_about_and_reload_reads_the_profile() {
    let desk = Desk::with_match();
    desk.put("ours.toml", "[budget]\nplayer_up = 500\n");
    let mut window = Window::on(desk.path("match.pcapng"));
    let budget = |window: &Window| window.analysis().study.profile.policy.budget;
    window
        .act(Action::UseProfile(desk.path("ours.toml")))
        .act(Action::edit_profile(|file| {
            file.budget.server_up = Some(20.0)
        }));
    desk.put("ours.toml", "[budget]\nplayer_up = 400\n");
    window.press(Modifiers::COMMAND, Key::R);
    assert_eq!(
        (budget(&window).player_up, budget(&window).server_up),
        (Some(400.0), Some(20.0))
    );

    assert!(
        window
            .press(Modifiers::COMMAND, Key::Q)
            .shows("Save the profile first?")
    );
    assert_eq!(budget(window.click("Cancel")).server_up, Some(20.0));
    window
        .act(Action::UseProfile("competitive".into()))
        .click("Save");
    assert!(
        desk.text("ours.toml").contains("server_up = 20")
            && window.analysis().study.profile.name == "competitive"
    );

    window
        .act(Action::edit_profile(|file| {
            file.budget.server_up = Some(20.0)
        }))
        .act(Action::UseProfile("default".into()));
    assert_eq!(budget(window.click("Discard")).server_up, None);
}

#[test]
fn two_windows_keep_each_others_corrections_and_colour_rules() {
    let desk = Desk::with_match();
    let path = desk.path("settings.json");
    let open = || {
        Window::new(
            Start {
                captures: vec![desk.path("match.pcapng")],
                ..Start::default()
            },
            Some(path.clone()),
        )
    };
    let (mut first, mut second) = (open(), open());
    first.command("Player 1").click("Rename…").enter("Ours");
    second.command("Player 2").click("Rename…").enter("Theirs");
    assert!(open().shows("Node Ours") && open().shows("Node Theirs"));

    let base = Settings::load(&path).unwrap();
    for filter in ["udp", "tcp"] {
        let mut settings = base.clone();
        settings.colour_rules =
            serde_json::from_value(serde_json::json!([{ "filter": filter, "colour": [1, 2, 3] }]))
                .unwrap();
        settings.save(&path, &base).unwrap();
    }
    let rules = Settings::load(&path).unwrap().colour_rules;
    assert_eq!(
        rules
            .iter()
            .map(|rule| &rule.filter[..])
            .collect::<Vec<_>>(),
        ["udp", "tcp"]
    );
}

#[test]
fn a_rewritten_capture_is_neither_shown_nor_exported() {
    let desk = Desk::with_match();
    let mut window = Window::on(desk.path("match.pcapng"));
    desk.put(
        "match.pcapng",
        Match::clean(2).plays(player(3), server(), 0.0..9.0).pcap(),
    );
    assert!(
        window
            .act(ViewChange::SelectPacket(wiregrove::capture::PacketId(5)))
            .settle()
            .shows("The file has changed")
            && window.shows("rewritten or cut since")
    );
    window
        .click("File")
        .click("Export the shown packets…")
        .enter(&desk.path("part.pcapng").display().to_string());
    assert!(!desk.path("part.pcapng").exists());
    assert!(window.click("OK").click("Reload").shows("Node Player 3"));
}

#[test]
fn the_window_shows_everything_and_exports_what_a_report_would() {
    let desk = Desk::new();
    desk.put("match.pcapng", crate::safety::browsing().pcap());
    let mut window = Window::on(desk.path("match.pcapng"));
    assert!(window.shows("SECRETTOKEN") && window.shows("my-clinic"));
    for (name, is_private) in [("public", false), ("private", true)] {
        let path = |ending: &str| desk.path(&format!("{name}.{ending}")).display().to_string();
        window
            .act(ViewChange::ExportPrivate(is_private))
            .click("File")
            .click("Export the report")
            .click("JSON…")
            .enter(&path("json"));
        window.find("Player 1 | ").click_secondary();
        window
            .settle()
            .click("Export the table as CSV…")
            .enter(&path("csv"));
        let holds =
            |ending: &str, word: &str| desk.text(&format!("{name}.{ending}")).contains(word);
        assert_eq!(
            [
                holds("json", "SECRETTOKEN"),
                holds("json", "my-clinic"),
                holds("csv", "my-clinic")
            ],
            [is_private; 3]
        );
    }
}

#[test]
fn pictures_hold_nothing_private_unless_asked() {
    let desk = Desk::new();
    desk.put("match.pcapng", crate::safety::browsing().pcap());
    let mut window = Window::on(desk.path("match.pcapng"));
    let whole = egui::Rect::from_min_max(pos2(0.0, 0.0), pos2(1440.0, 900.0));
    let mut pictures = 0;
    let mut check = |window: &mut Window, words: &[&str], stand_in: &str| {
        for is_private in [false, true] {
            pictures += 1;
            let name = format!("{pictures}.svg");
            window
                .act(ViewChange::ExportPrivate(is_private))
                .act(Action::SaveImage(whole))
                .enter(desk.path(&name).to_str().unwrap());
            let svg = desk.text(&name);
            for word in words {
                assert_eq!(svg.contains(word), is_private, "{word} in {name}");
            }
            assert!(is_private || svg.contains(stand_in), "{name}");
        }
    };
    check(&mut window, &["my-clinic", "SECRET"], "203.0.113.21");
    window
        .command("Player 1 to Server")
        .click("Messages")
        .click("Byte map");
    window.act(ViewChange::Fill(Some(wiregrove::gui::Pane::Graph)));
    check(&mut window, &["SECRET"], " characters)");
}

#[test]
fn a_protocol_is_declared_named_and_saved_without_leaving_the_window() {
    let desk = Desk::new();
    desk.put(
        "match.pcapng",
        crate::declared::five_and_eleven_bits().pcap(),
    );
    let mut window = Window::on(desk.path("match.pcapng"));
    window
        .click("Messages")
        .click("Byte map")
        .click("Declare the protocol…");
    assert!(window.shows("400 of 400 packets of this link parse to their end."));
    window.click("Size of message field 2").enter("10");
    assert!(window.shows("The first that does not is packet"));
    window.click("Size of message field 2").enter("11");
    window.click("Name of type 2").enter("chat");
    window
        .click("Save to a profile…")
        .enter(desk.path("ours.toml").to_str().unwrap());
    window.click("Types");
    assert!(window.shows("chat"));
    assert!(
        desk.text("ours.toml")
            .contains(r#"  { name = "kind", bits = 5, role = "type", names = { 2 = "chat" } },"#)
    );
    let saved = desk
        .run("messages match.pcapng --profile ours.toml --format json")
        .json();
    assert_eq!(saved["messages"][0]["name"], "chat");
}

fn with_ragdolls(desk: &Desk) -> Window {
    desk.put("match.pcapng", crate::review::with_ragdolls().pcap());
    desk.put("ours.toml", crate::review::TYPED);
    let mut window = Window::on(desk.path("match.pcapng"));
    window.act(Action::UseProfile(desk.path("ours.toml")));
    window
}

#[test]
fn keys_lead_to_an_incident_and_explain_it_by_the_time_of_day() {
    let desk = Desk::new();
    let mut window = with_ragdolls(&desk);
    window.press(Modifiers::NONE, Key::I);
    assert_eq!(
        window.state().selection.name(window.analysis()).unwrap(),
        "Server to Player 2"
    );
    assert!(
        window
            .press(Modifiers::NONE, Key::X)
            .shows("Server | Player 2 | ragdoll | 0.0")
    );
    window
        .press(Modifiers::NONE, Key::Escape)
        .press(Modifiers::NONE, Key::T)
        .press(Modifiers::COMMAND, Key::T)
        .enter("00:00:10Z to 00:00:20Z");
    assert!((window.analysis().range.start - 10 * SECOND).abs() < SECOND / 10);
    let wall = window.analysis().capture().wall_clock().unwrap();
    assert!(window.shows(&wall.time(window.analysis().range.start, 1)));
}

#[test]
fn a_phase_becomes_a_named_range_and_two_are_compared() {
    let mut window = Window::on_sample();
    let range = window.click("Phase busy").analysis().range;
    assert_eq!(range, TimeRange::new(42 * SECOND, 68 * SECOND));
    assert!(window.shows("Range busy"));
    assert!(
        window
            .click("Compare")
            .click("Two phases")
            .shows("to players | snapshot")
    );
}

#[test]
fn a_folder_opens_as_a_trend_and_two_ends_are_joined() {
    let desk = Desk::new();
    crate::review::put_nights(&desk);
    crate::review::put_both_ends(&desk);
    let mut window = Window::on(desk.path("nights"));
    assert!(window.shows("14.json stepped out"));

    window
        .act(Action::Open(Opening::Files(vec![
            desk.path("server.pcapng"),
        ])))
        .click("Compare")
        .click("The other end");
    window
        .click("Choose the other end's capture…")
        .enter(desk.path("player.pcapng").to_str().unwrap());
    assert!(window.shows("60 of 1,200 packets were lost"));
}

#[test]
fn a_message_opens_into_its_fields_a_plot_a_map_and_a_packets_values() {
    let desk = Desk::new();
    desk.put(
        "match.pcapng",
        crate::fields::arena::Fixes::default().play(1).pcap(),
    );
    let mut window = Window::on(desk.path("match.pcapng"));
    window.act(ViewChange::SelectPacket(wiregrove::capture::PacketId(4)));
    assert!(
        window.shows("ships[0].model: fighter_blue"),
        "{:?}",
        window.texts()
    );
    window
        .click("Messages")
        .click("Fields")
        .click("Tile snapshot")
        .click("Tile health");
    assert_eq!(
        window.state().fields.path.as_deref(),
        Some("ships[].health")
    );
    assert!(window.shows("Field over time"));
    assert!(window.click("Map").shows("Map of entities"));
}
