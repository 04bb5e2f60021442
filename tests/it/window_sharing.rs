//! The window's profiles, its shared files, and the ways from one view to the next.

use egui::{Key, Modifiers};
use wiregrove::base::units::{SECOND, TimeRange};
use wiregrove::gui::{Action, Opening, Start, Tab, ViewChange};

use crate::support::*;
use crate::window::Window;

fn remembering(desk: &Desk, capture: std::path::PathBuf) -> Window {
    let start = Start {
        captures: vec![capture],
        ..Start::default()
    };
    Window::new(start, Some(desk.path("settings.json")))
}

/// It is of the sample's battle, with a step in the plan and a warning open.
fn assert_shows_the_battle(window: &Window) {
    let state = window.state();
    assert_eq!(state.range, Some(TimeRange::new(50 * SECOND, 58 * SECOND)));
    assert_eq!(
        (state.tab, state.filter.as_str(), state.question.steps.len()),
        (Tab::Players, "udp.port == 3074", 1)
    );
    assert_eq!(state.selection.name(window.analysis()).unwrap(), "Host");
    assert!(state.open_warning(window.analysis()).is_some());
    assert!(
        window.shows("FAIL filtered · Host upload") && window.shows("Node Dev kit"),
        "{:?}",
        window.texts()
    );
}

#[test]
fn a_shared_file_opens_as_it_stood_and_changes_no_setting() {
    let (desk, mut sender) = (Desk::new(), Window::on_sample());
    sender.command("Rename Player 2").enter("Dev kit");
    sender.act(ViewChange::Frame(Some(TimeRange::new(
        50 * SECOND,
        58 * SECOND,
    ))));
    sender
        .act(ViewChange::Seek(Some(55 * SECOND)))
        .key(Key::M)
        .enter("boss");
    sender.command("Try the fix for High packet rate: Host");
    sender
        .act(ViewChange::SetFilter("udp.port == 3074".to_owned()))
        .command("Over budget: Host")
        .click("Players");
    assert_shows_the_battle(&sender);
    sender
        .click("File")
        .click("Share…")
        .click("Replace addresses")
        .click("Save…")
        .enter(desk.path("shared.pcapng").to_str().unwrap());
    assert!(
        sender.shows("Wrote ") && !sender.shows("Before you pass it on"),
        "{:?}",
        sender.texts()
    );

    desk.put("wiregrove.toml", "[budget]\nserver_up = 9999");
    let colleague = remembering(&desk, desk.path("shared.pcapng"));
    assert_shows_the_battle(&colleague);
    assert!(colleague.shows("boss"));
    let settings: serde_json::Value = serde_json::from_str(&desk.text("settings.json")).unwrap();
    assert!(
        settings["profile"].is_null() && settings["captures"] == serde_json::json!({}),
        "{settings}"
    );
}

#[test]
fn a_shared_file_of_version_1_opens_whole() {
    assert_shows_the_battle(&Window::on(in_project("tests/stored/shared-v1.pcapng.gz")));
}

#[test]
fn a_capture_takes_the_profile_beside_it_and_never_the_last_games() {
    let (desk, elsewhere) = (Desk::with_match(), Desk::with_match());
    desk.put("wiregrove.toml", "[budget]\nserver_up = 9");
    let mut window = remembering(&desk, desk.path("match.pcapng"));
    assert!(window.shows("FAIL"));
    window.act(Action::Open(Opening::Files(vec![
        elsewhere.path("match.pcapng"),
    ])));
    assert!(window.shows("PASS") && window.analysis().study.profile.name == "default");
    assert!(window.click("Use wiregrove.toml again").shows("FAIL"));
    assert!(
        remembering(&desk, elsewhere.path("match.pcapng")).shows("FAIL"),
        "the choice is remembered"
    );
}

#[test]
fn a_messages_menu_leads_to_a_step_that_can_be_undone() {
    let mut window = Window::on_sample();
    window
        .click("Messages")
        .find("to players | score")
        .click_secondary();
    window
        .settle()
        .click("What if it were sent")
        .click("Not at all");
    assert!(window.shows("Stop sending score") && window.state().tab == Tab::Plan);
    assert!(
        window
            .press(Modifiers::COMMAND, Key::Z)
            .state()
            .question
            .steps
            .is_empty()
    );
    assert!(
        window
            .command("declare")
            .shows("packets of this link parse")
    );
}

#[test]
fn the_graph_turns_to_a_players_lag_and_shows_sizes_and_gaps() {
    let mut window = Window::on(recording("enet_loss_delay.pcap"));
    let is_chosen = |window: &Window, way: &str| {
        use egui_kittest::kittest::NodeT;
        window.find(way).accesskit_node().toggled() == Some(egui::accesskit::Toggled::True)
    };
    assert!(is_chosen(window.click("Figure").click("Round trip"), "out"));
    assert!(is_chosen(window.command("Player 3"), "in"));
    assert!(
        window
            .click("Figure")
            .click("Sizes")
            .shows("Payload size, cumulative")
    );
    assert!(
        window
            .click("Figure")
            .click("Gaps")
            .shows("the median gap is")
    );
}

#[test]
fn a_merge_leaves_the_others_their_names_and_colours() {
    let mut window = Window::on(recording("enet_loss_delay.pcap"));
    let players = |window: &Window| {
        Vec::from_iter(
            window
                .analysis()
                .game()
                .hosts
                .iter()
                .map(|it| (it.end, it.name(), it.hue)),
        )
    };
    let mut before = players(&window);
    before.retain(|it| it.1 != "Player 1");
    let mut after = players(window.command("Merge Player 1 into Player 3"));
    after.sort_by_key(|it| it.0);
    assert_eq!(after, before);
}

#[test]
fn compare_takes_the_later_capture_for_after() {
    let desk = Desk::new();
    // IP packets of 200 bytes, and an hour later of 100.
    for (name, start, size) in [("monday.pcapng", 0.0, 172), ("tuesday.pcapng", 3600.0, 72)] {
        let mut game = Match::new(1);
        for (from, to, wait) in [(player(1), server(), 0.0), (server(), player(1), 0.01)] {
            game.stream(from, to, 20.0, start + wait..start + 20.0, |_, random| {
                noise(random, size..size + 1)
            });
        }
        desk.put(name, game.pcap());
    }
    for [open, other] in [
        ["monday.pcapng", "tuesday.pcapng"],
        ["tuesday.pcapng", "monday.pcapng"],
    ] {
        let mut window = Window::on(desk.path(open));
        window
            .click("Compare")
            .act(Action::CompareWith(Opening::Files(vec![desk.path(other)])));
        assert!(
            window.shows("Game bandwidth changed by -50.0%"),
            "{:?}",
            window.texts()
        );
    }
}
