//! The window on a capture that is being made.

use std::io::Write;

use egui::{Key, Modifiers};
use wiregrove::base::units::SECOND;
use wiregrove::gui::{Action, Desktop, Selection, Settings, Start, ViewChange};
use wiregrove::live::LiveSource;

use crate::live::as_pcap;
use crate::support::*;
use crate::window::Window;

fn start(desk: &Desk) -> Window {
    let desktop = Desktop {
        settings_file: Some(desk.path("settings.json")),
        recordings: Some(desk.path("recordings")),
        has_file_dialogs: false,
    };
    Window::on_desktop(Start::default(), desktop)
}

fn until(window: &mut Window, holds: impl Fn(&Window) -> bool) {
    eventually(|| holds(window.settle()));
}

fn reaches(seconds: i64) -> impl Fn(&Window) -> bool {
    move |window| {
        window
            .0
            .state()
            .analysis()
            .is_some_and(|it| it.capture().duration >= seconds * SECOND)
    }
}

/// A pcap in three pieces: up to 50 s, up to 150 s, and up to 200 s. Player 1 leaves in the first.
fn pieces() -> [Vec<u8>; 3] {
    let mut game = Match::new(1);
    game.plays(player(1), server(), 0.0..40.0)
        .plays(player(2), server(), 2.0..200.0);
    let frames = game.sorted();
    let file = as_pcap(&frames);
    let [first, second] = [50, 150].map(|end| {
        as_pcap(&frames[..frames.partition_point(|(time, _)| *time < end * SECOND)]).len()
    });
    [
        file[..first].to_vec(),
        file[first..second].to_vec(),
        file[second..].to_vec(),
    ]
}

#[test]
fn a_pipe_is_followed_paused_marked_and_saved() {
    let (desk, pieces, (reader, mut pipe)) = (Desk::new(), pieces(), std::io::pipe().unwrap());
    let mut window = start(&desk);
    assert!(
        window
            .act(Action::Watch(LiveSource::Pipe(Box::new(reader))))
            .shows("Waiting for the first packet")
    );
    pipe.write_all(&pieces[0]).unwrap();
    until(&mut window, reaches(49));
    window
        .click("Node Player 2")
        .press(Modifiers::NONE, Key::R)
        .press(Modifiers::NONE, Key::M)
        .enter("lag here");

    pipe.write_all(&pieces[1]).unwrap();
    until(&mut window, reaches(149));
    assert!(window.state().view.start > 80 * SECOND && !window.shows("Node Player 1"));
    assert!(
        matches!(window.state().selection, Selection::Host(host) if window.analysis().game().name(host) == "Player 2")
    );
    window.press(Modifiers::NONE, Key::R).enter("battle");
    assert!(
        window
            .press(Modifiers::COMMAND, Key::M)
            .shows("Meter Player 2")
    );
    window.press(Modifiers::COMMAND, Key::M);

    // Panning holds the view, and reaches back to the start, while the capture goes on.
    window.act(ViewChange::Pan(-0.2));
    pipe.write_all(&pieces[2]).unwrap();
    until(&mut window, |window| window.shows("3:20"));
    assert!(
        window.shows("Marker lag here") && window.shows("Node Player 1") && !reaches(151)(&window)
    );
    until(window.press(Modifiers::NONE, Key::L), reaches(199));

    assert!(
        window
            .press(Modifiers::COMMAND, Key::Q)
            .shows("Save the capture?")
    );
    window
        .click("Cancel")
        .click("Stop")
        .click("Save…")
        .enter(&desk.path("playtest.pcapng").display().to_string());
    assert_eq!(
        json_of(window.analysis())["hosts"],
        json(&pieces.concat(), "")["hosts"]
    );
    assert!(
        window.shows("Marker lag here")
            && window.shows("Range battle")
            && !window.shows("not saved")
    );
    // Wine deletes no file that is open. The pipe's reader holds the recording, and the saved file is a second name of it.
    drop(pipe);
    window.act(Action::Close);
    eventually(|| desk.path("recordings").read_dir().unwrap().count() == 0);
    assert_eq!(
        Settings::load(&desk.path("settings.json"))
            .unwrap()
            .captures
            .len(),
        1
    );

    std::fs::copy(desk.path("playtest.pcapng"), desk.path("copy.pcapng")).unwrap();
    let report = desk.run("report copy.pcapng --format json").json();
    assert!(report["markers"][0]["name"] == "lag here" && report["ranges"][0]["name"] == "battle");
    assert!(report["markers"][0]["at_s"].as_f64() > Some(49.0) && report["verdict"] == "pass");
    assert!(
        desk.run("report copy.pcapng --full")
            .out
            .contains("lag here")
    );
    let elsewhere = Window::on(desk.path("copy.pcapng"));
    assert!(elsewhere.shows("Marker lag here") && elsewhere.shows("Range battle"));
}

#[test]
fn keys_typed_right_after_m_name_the_marker() {
    let desk = Desk::with_match();
    // Each of these letters is also a command.
    let typed = |letter: char| {
        let key = Key::from_name(&letter.to_string()).unwrap_or(Key::Enter);
        let event = |pressed| egui::Event::Key {
            key,
            physical_key: None,
            pressed,
            repeat: false,
            modifiers: Modifiers::NONE,
        };
        let text = (letter != '\n').then(|| egui::Event::Text(letter.to_string()));
        [Some(event(true)), text, Some(event(false))]
            .into_iter()
            .flatten()
    };
    for letters_a_frame in [1, 2, 10] {
        let mut window = Window::on(desk.path("match.pcapng"));
        for letters in b"mcramp\n".chunks(letters_a_frame) {
            let events = letters.iter().flat_map(|&letter| typed(letter.into()));
            window.0.input_mut().events.extend(events);
            window.0.step();
        }
        assert!(window.settle().shows("Marker cramp"), "{letters_a_frame}");
    }
}

#[test]
fn a_file_that_grows_is_followed_unasked() {
    let (desk, pieces) = (Desk::new(), pieces());
    desk.put("growing.pcap", &pieces[0]);
    let mut window = Window::on(desk.path("growing.pcap"));
    std::fs::File::options()
        .append(true)
        .open(desk.path("growing.pcap"))
        .unwrap()
        .write_all(&pieces[1])
        .unwrap();
    until(&mut window, reaches(149));
    assert!(window.shows("Following the file as it grows"));
    until(window.click("Stop following"), |window| {
        !window.analysis().capture().is_live()
    });
    assert!(!window.shows("Save the capture") && window.shows("Node Player 1"));
}

#[test]
fn a_capture_that_a_crash_left_is_offered_at_the_next_start() {
    let (desk, pieces, (reader, mut pipe)) = (Desk::new(), pieces(), std::io::pipe().unwrap());
    let mut crashing = start(&desk);
    crashing.act(Action::Watch(LiveSource::Pipe(Box::new(reader))));
    pipe.write_all(&pieces[0]).unwrap();
    until(&mut crashing, reaches(49));
    assert!(
        !start(&desk).shows("A capture was not saved"),
        "it belongs to a window that still runs"
    );
    drop(crashing);
    // A program that another test is starting holds our lock for a moment.
    eventually(|| start(&desk).shows("A capture was not saved"));
    let mut window = start(&desk);
    assert!(window.click("Open it").shows("It is not saved yet") && reaches(49)(&window));
}

#[test]
fn a_plan_is_made_while_the_capture_goes_on() {
    let (desk, (reader, mut pipe)) = (Desk::new(), std::io::pipe().unwrap());
    let mut window = start(&desk);
    window.act(Action::Watch(LiveSource::Pipe(Box::new(reader))));
    pipe.write_all(&as_pcap(
        &crate::fields::arena::Fixes::default().play(1).sorted(),
    ))
    .unwrap();
    until(&mut window, reaches(14));
    until(window.click("Plan"), |window| {
        !window.state().question.steps.is_empty()
    });
    assert!(window.analysis().capture().is_live());
    until(&mut window, |window| window.shows("Saves "));
}

#[test]
fn a_relay_is_started_from_the_first_screen_and_each_change_is_a_marker() {
    let (desk, server, player) = (
        Desk::new(),
        crate::relay::Echo::start(false),
        crate::relay::socket(),
    );
    let mut window = start(&desk);
    window.click("Relay…").enter("ws://127.0.0.1:9");
    assert!(window.shows("forwards only UDP"));
    window
        .click("Server")
        .press(Modifiers::COMMAND, Key::A)
        .write(&server.address.to_string());
    window
        .click("Port for the players")
        .press(Modifiers::COMMAND, Key::A)
        .enter("0");
    let waiting = window
        .texts()
        .into_iter()
        .find(|it| it.starts_with("Waiting for a player"))
        .unwrap();
    let address = waiting
        .split([' ', ','])
        .find(|it| it.starts_with("127."))
        .unwrap()
        .to_owned();
    let plays_until = |window: &mut Window, text: &str| {
        until(window, |it| {
            player.send_to(&[7; 50], &address).is_ok() && it.shows(text)
        })
    };
    plays_until(&mut window, "Player 1");
    window
        .click("Network")
        .click("xbox-minimum")
        .click("Cut for 3 s");
    window.click("Stop");
    until(&mut window, |it| it.shows("The capture has ended"));
    let mut names = Vec::new();
    eventually(|| {
        names = window
            .settle()
            .0
            .state()
            .analysis()
            .map(|it| it.capture().markers())
            .unwrap_or_default();
        names.len() >= 2
    });
    assert_eq!(
        [&names[0].name, &names[1].name],
        ["Xbox-minimum", "An outage"]
    );
}
