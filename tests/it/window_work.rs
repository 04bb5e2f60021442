//! Working in the window: room, undo, pictures and the keyboard.

use egui::{Key, Modifiers, Rect, vec2};
use egui_kittest::kittest::Queryable;
use wiregrove::gui::{Action, Opening, Pane, Selection, Settings, Start, Tab, ViewChange};

use crate::support::*;
use crate::window::Window;

impl Window {
    fn pane(&self, name: &str) -> Rect {
        self.find(&format!("Header of {name}")).rect()
    }

    fn drag(&mut self, from: egui::Pos2, by: egui::Vec2) -> &mut Self {
        self.0.hover_at(from);
        self.0.drag_at(from);
        self.settle().0.hover_at(from + by);
        self.settle().0.drop_at(from + by);
        self.settle()
    }

    fn undo(&mut self) -> &mut Self {
        self.press(Modifiers::COMMAND, Key::Z)
    }

    /// Tabs on until this widget has the focus, and presses it.
    fn tab_to(&mut self, label: &str) -> &mut Self {
        for _ in 0..40 {
            if self
                .key(Key::Tab)
                .0
                .query_all_by_label(label)
                .any(|node| node.is_focused())
            {
                return self.key(Key::Enter);
            }
        }
        panic!("Tab does not reach {label}");
    }
}

#[test]
fn a_pane_fills_the_window_and_comes_back_and_folds_away() {
    let mut window = Window::on_sample();
    let before = window.pane("Timeline");
    window.key(Key::F6).key(Key::Z);
    assert!(window.pane("Timeline").width() > 1400.0 && !window.shows("Header of Warnings"));
    assert_eq!(window.key(Key::Escape).pane("Timeline"), before);
    assert!(!window.key(Key::C).shows("Packet timeline"));
    assert!(window.click("Unfold Timeline").shows("Packet timeline"));
    window.click("Fold Topology").click("Fold Hosts");
    assert!(
        window.pane("Timeline").width() > before.width() + 200.0,
        "a column of folded panes gives up its width"
    );
}

#[test]
fn a_splitter_pushes_its_neighbours_and_layouts_are_remembered() {
    let desk = Desk::new();
    let open = || {
        Window::new(
            Start {
                sample: true,
                ..Start::default()
            },
            Some(desk.path("settings.json")),
        )
    };
    let mut window = open();
    let (handle, tables) = (
        window.pane("Timeline").center_top() - vec2(0.0, 3.0),
        window.pane("Tables").top(),
    );
    let pushed = window.drag(handle, vec2(0.0, 220.0)).pane("Tables").top();
    assert!(pushed > tables + 60.0);
    window
        .command("Remember this layout")
        .enter("Mine")
        .command("Packets layout");
    let mut again = open();
    assert!(again.shows("Unfold Warnings"));
    assert!((again.command("Mine layout").pane("Tables").top() - pushed).abs() <= 1.0);
}

#[test]
fn settings_of_versions_2_and_3_open_whole() {
    for name in ["settings-v2.json", "settings-v3.json"] {
        let path = in_project("tests/stored").join(name);
        let stored: serde_json::Value =
            serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let loaded = serde_json::to_value(Settings::load(&path).unwrap()).unwrap();
        for (key, value) in stored
            .as_object()
            .unwrap()
            .iter()
            .filter(|it| it.0 != "version")
        {
            assert_eq!(&loaded[key], value, "{key} of {name}");
        }
        assert_eq!(loaded["profiles"]["match.pcapng"], "competitive");
    }
}

#[test]
fn a_capture_with_little_to_tell_leaves_its_room_to_the_graph() {
    let desk = Desk::new();
    desk.put(
        "duel.pcapng",
        Match::new(1).plays(player(1), server(), 0.0..20.0).pcap(),
    );
    assert!(Window::on(desk.path("duel.pcapng")).pane("Graph").width() > 0.7 * 1440.0);
}

#[test]
fn a_wrong_merge_is_marked_listed_and_taken_back() {
    let desk = Desk::with_match();
    let mut window = Window::on(desk.path("match.pcapng"));
    let hosts = |window: &Window| window.analysis().game().hosts.len();
    window.command("Merge Player 2 into Player 1");
    assert!(hosts(&window) == 2 && window.shows("1 correction"));
    assert_eq!(hosts(window.click("Undo the merge")), 3);
    assert_eq!(hosts(window.press(Modifiers::COMMAND, Key::Y)), 2);
    assert!(
        window
            .click("1 correction")
            .shows("10.0.0.12 counts as 10.0.0.11")
    );
    assert_eq!(hosts(window.click("Back to the guess")), 3);
    assert!(!window.shows("1 correction"));
}

#[test]
fn every_kind_of_edit_is_undone_in_turn() {
    let desk = Desk::with_match();
    let mut window = Window::on(desk.path("match.pcapng"));
    window.act(Action::edit_profile(|file| {
        file.budget.server_up = Some(20.0)
    }));
    window
        .key(Key::N)
        .command("Ignore over-budget for Server")
        .enter("known");
    window
        .press(Modifiers::COMMAND, Key::T)
        .enter("10 to 20")
        .command("Name the range")
        .enter("Battle");
    window
        .command("Server to Player 2")
        .click("voice")
        .click("Links");
    assert!(window.shows("voice (set)"));
    assert!(!window.undo().shows("voice (set)") && window.shows("Range Battle"));
    assert!(!window.undo().shows("Range Battle") && window.shows("PASS in range"));
    assert!(window.undo().state().range.is_none() && window.shows("PASS"));
    assert!(window.undo().shows("FAIL · Server upload"));
    assert!(
        window.undo().shows("PASS · no findings") && !window.analysis().study.profile.is_edited()
    );
    assert!(window.undo().shows("There is nothing to undo"));
}

#[test]
fn it_opens_on_the_failing_download_and_exports_that_graph_as_svg_and_for_print() {
    let desk = Desk::with_match();
    desk.put(
        "tight.toml",
        "[[hosts]]\naddress = \"10.0.0.12\"\nname = \"<b>&\"\ndown = 20\n",
    );
    let mut window = Window::on(desk.path("match.pcapng"));
    window.act(Action::UseProfile(desk.path("tight.toml")));
    for name in ["graph.svg", "graph.png"] {
        window
            .command("Save the pane as an image")
            .enter(desk.path(name).to_str().unwrap());
    }
    let svg = desk.text("graph.svg");
    let document = roxmltree::Document::parse(&svg).unwrap();
    let texts: Vec<&str> = document
        .descendants()
        .filter_map(|node| node.text())
        .collect();
    assert!(
        texts.contains(&"kbit/s of <b>&") && texts.contains(&"in budget 20"),
        "{texts:?}"
    );
    assert_eq!(desk.get("graph.png")[16..20], 3000_u32.to_be_bytes());
    assert!(window.key(Key::P).shows("<b>& download"));
}

#[test]
fn the_keyboard_steps_through_warnings_and_hosts_and_exports_a_plan() {
    let (desk, mut window) = (Desk::new(), Window::on_sample());
    let open_rule = |window: &Window| window.state().warning.unwrap().0.name();
    assert_eq!(
        open_rule(window.key(Key::N).key(Key::N).key(Key::N)),
        "packet-loss"
    );
    assert_eq!(
        open_rule(window.press(Modifiers::SHIFT, Key::N)),
        "over-budget"
    );
    window
        .key(Key::Escape)
        .press(Modifiers::SHIFT, Key::F6)
        .key(Key::ArrowDown)
        .key(Key::ArrowDown);
    assert_eq!(
        (
            window.state().pane(),
            window.state().selection.name(window.analysis())
        ),
        (Pane::Hosts, Some("Player 1".to_owned()))
    );
    assert_eq!(window.key(Key::Num4).state().tab, Tab::Plan);
    window
        .tab_to("Export the plan…")
        .enter(desk.path("plan.md").to_str().unwrap());
    assert!(
        desk.text("plan.md").contains("PASS")
            && desk.text("plan.md").contains("Send snapshot at most")
    );
}

#[test]
fn tables_sort_copy_and_open_their_menus_by_key() {
    let desk = Desk::with_match();
    let mut window = Window::on(desk.path("match.pcapng"));
    window
        .press(Modifiers::ALT, Key::Num1)
        .tab_to("Payload")
        .key(Key::Escape)
        .key(Key::Home)
        .key(Key::ArrowDown);
    let capture = window.analysis().capture();
    assert_eq!(
        capture.packet(window.state().packet.unwrap()).payload_len(),
        249
    );
    assert!(window.key(Key::Enter).shows("Copy the row"));
    assert!(
        window
            .key(Key::Enter)
            .state()
            .filter
            .starts_with("frame.number >=")
    );

    window
        .act(ViewChange::SetFilter(String::new()))
        .key(Key::Num4)
        .click("Peak kbit/s")
        .click("Menu of Table");
    window.find("Copy the table").click();
    window.0.step();
    let copied =
        window
            .0
            .output()
            .platform_output
            .commands
            .iter()
            .find_map(|command| match command {
                egui::OutputCommand::CopyText(text) => Some(text.clone()),
                _ => None,
            });
    assert!(copied.unwrap().starts_with("From\tTo\tMean kbit/s"));
}

#[test]
fn at_1280_by_720_the_budget_column_stays_and_an_open_warning_hides_no_more_than_half() {
    let mut window = Window::on_sample();
    window.0.set_size(vec2(1280.0, 720.0));
    window.settle().key(Key::N);
    for header in ["Peak", "Budget", "RTT", "Loss"] {
        assert!(window.find(header).rect().right() < 1280.0, "{header}");
    }
    assert!(window.shows("302 out") && window.shows("78 in"));
    assert!(
        window.find("Stall: Host to Player 4").rect().bottom() < window.pane("Inspector").top()
    );
    assert!(!window.texts().iter().any(|text| text.contains('`')));
}

#[test]
fn the_tutorial_can_be_finished_with_enter_alone() {
    let mut window = Window::new(Start::default(), None);
    window.command("Tutorial");
    for _ in 0..18 {
        assert!(window.shows("Tutorial, step"));
        window.key(Key::Enter);
    }
    assert!(
        !window.shows("Tutorial, step")
            && window.analysis().capture().name == "skirmish-fixed.pcapng"
    );
    assert_eq!(
        window
            .act(Action::Open(Opening::Sample(0)))
            .state()
            .selection,
        Selection::Nothing
    );
}
