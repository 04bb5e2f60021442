//! Pictures of the window. They need a graphics adapter, so `cargo test` leaves them out:
//! `TZ=UTC cargo test --test snapshots` checks them, and with `UPDATE_SNAPSHOTS=1` it redraws them. The docs show the same files.

use egui_kittest::kittest::Queryable;
use egui_kittest::{Harness, Node, SnapshotOptions};
use wiregrove::gui::{App, Desktop, Start};

fn settle(harness: &mut Harness<App>) {
    for _ in 0..12 {
        harness.step();
        while harness.state().is_busy() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }
}

fn picture(name: &str, recording: Option<&str>, size: [f32; 2], clicks: &[&str]) {
    let captures = recording
        .map(|name| format!("{}/tests/recordings/{name}.gz", env!("CARGO_MANIFEST_DIR")).into())
        .into_iter()
        .collect();
    let start = Start {
        captures,
        sample: recording.is_none(),
        ..Start::default()
    };
    let builder = Harness::builder()
        .with_size(size)
        .with_render_cursor(false)
        .wgpu();
    let mut harness =
        builder.build_eframe(|creation| App::new(&creation.egui_ctx, start, Desktop::default()));
    for label in clicks {
        for act in [|node: Node| node.scroll_to_me(), |node: Node| node.click()] {
            settle(&mut harness);
            act(harness
                .query_all_by_label(label)
                .last()
                .unwrap_or_else(|| harness.get_all_by_label_contains(label).next().unwrap()));
        }
    }
    settle(&mut harness);
    harness.remove_cursor();
    settle(&mut harness);
    // Software rasterisers differ a little from processor to processor.
    harness.snapshot_options(
        name,
        &SnapshotOptions::new()
            .output_path("docs/images")
            .threshold(3.0)
            .max_failed_pixels(40),
    );
}

#[test]
fn window() {
    picture("window", None, [1440.0, 900.0], &[]);
}

#[test]
fn players_in_light() {
    picture(
        "players",
        Some("enet_loss_delay.pcap"),
        [1280.0, 720.0],
        &["View", "Light", "Players"],
    );
}

#[test]
fn what_if() {
    picture("what-if", None, [1280.0, 720.0], &["To do: "]);
}

#[test]
fn byte_map() {
    picture(
        "byte-map",
        Some("openarena_clean.pcapng"),
        [1280.0, 720.0],
        &["Messages", "Byte map"],
    );
}

#[test]
fn model() {
    picture(
        "model",
        Some("openarena_clean.pcapng"),
        [1280.0, 720.0],
        &["Tools", "Traffic model"],
    );
}

#[test]
fn fields() {
    picture(
        "fields",
        Some("websocket_before.pcap"),
        [1280.0, 720.0],
        &["Messages", "Fields"],
    );
}
