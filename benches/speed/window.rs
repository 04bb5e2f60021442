//! Times the window's frames and its answers, without a display: all but the graphics card's part.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use wiregrove::base::units::TimeRange;
use wiregrove::gui::{App, Desktop, List, Selection, Start, ViewChange};

struct Window {
    ctx: egui::Context,
    app: App,
    started: Instant,
    /// When the app has asked for its next frame.
    due: Arc<Mutex<Option<Instant>>>,
}

impl Window {
    /// Milliseconds to lay out and tessellate.
    fn frame(&mut self) -> f64 {
        let screen_rect = Some(egui::Rect::from_min_size(
            egui::Pos2::ZERO,
            egui::vec2(1920.0, 1080.0),
        ));
        let input = egui::RawInput {
            screen_rect,
            time: Some(self.started.elapsed().as_secs_f64()),
            ..Default::default()
        };
        let started = Instant::now();
        let mut output = self.ctx.run_ui(input, |ui| {
            eframe::App::ui(&mut self.app, ui, &mut eframe::Frame::_new_kittest())
        });
        std::hint::black_box(
            self.ctx
                .tessellate(std::mem::take(&mut output.shapes), output.pixels_per_point),
        );
        output.drop_without_applying_deltas();
        started.elapsed().as_secs_f64() * 1000.0
    }

    /// Milliseconds until it holds. As on a display, a frame is drawn when the app asks, and at most 120 a second.
    fn until(&mut self, is_done: impl Fn(&App) -> bool) -> f64 {
        const FRAME: Duration = Duration::from_micros(8333);
        const LONGEST_REST: Duration = Duration::from_secs(1);
        let started = Instant::now();
        loop {
            let drawn = Instant::now();
            *self.due.lock().unwrap() = Some(drawn + LONGEST_REST);
            self.frame();
            if is_done(&self.app) {
                return started.elapsed().as_secs_f64() * 1000.0;
            }
            while drawn.elapsed() < FRAME || *self.due.lock().unwrap() > Some(Instant::now()) {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }

    fn settle(&mut self) {
        (0..8).for_each(|_| _ = self.until(|app| !app.is_busy()));
    }
}

/// `report_seconds` is what the command line takes for the same file.
pub(crate) fn run(file: &Path, report_seconds: f64) {
    let (ctx, due) = (egui::Context::default(), Arc::new(Mutex::new(None)));
    let asked = due.clone();
    ctx.set_request_repaint_callback(move |request| {
        let mut due = asked.lock().unwrap();
        *due = due
            .iter()
            .copied()
            .chain(Instant::now().checked_add(request.delay))
            .min();
    });
    let app = App::new(
        &ctx,
        Start {
            captures: vec![file.to_owned()],
            ..Start::default()
        },
        Desktop::default(),
    );
    let mut window = Window {
        ctx,
        app,
        started: Instant::now(),
        due,
    };
    println!(
        "Window, at 1920 x 1080\n  first frame {:.0} ms",
        window.frame()
    );
    println!(
        "  first part shown after {:.0} ms",
        window.until(|app| app.analysis().is_some())
    );
    window.until(|app| {
        app.analysis()
            .is_some_and(|analysis| !analysis.capture().is_partial())
    });
    let seconds = window.started.elapsed().as_secs_f64();
    println!(
        "  all shown after {seconds:.2} s, {:.2} x the report",
        seconds / report_seconds
    );
    window.settle();
    let duration = window
        .app
        .analysis()
        .map_or(0, |analysis| analysis.capture().duration);

    let mut frames = Vec::new();
    for (selection, list) in [
        (Selection::Nothing, List::Packets),
        (Selection::Host(wiregrove::game::HostId(3)), List::Links),
    ] {
        window.app.act(ViewChange::Select(selection));
        window.app.act(ViewChange::ShowList(list));
        for factor in [0.9, 1.0 / 0.9] {
            for _ in 0..160 {
                window
                    .app
                    .act(ViewChange::Zoom(factor, Some(duration / 40)));
                frames.push(window.frame());
                std::thread::sleep(Duration::from_millis(8));
            }
        }
    }
    frames.sort_by(f64::total_cmp);
    let [median, slow] = [50, 95].map(|percent| frames[frames.len() * percent / 100]);
    println!(
        "  frames while zooming from the whole capture to single packets: median {median:.1} ms, 95% under {slow:.1} ms"
    );

    window.app.act(ViewChange::Select(Selection::Nothing));
    window.app.act(ViewChange::ShowList(List::Packets));
    for (name, tenths) in [("a tenth", 1), ("half", 5), ("nine tenths", 9)] {
        window.settle();
        let range = TimeRange::new(duration / 20, duration / 20 + duration / 10 * tenths);
        window.app.act(ViewChange::Frame(Some(range)));
        println!(
            "  rates for {name} of it after {:.0} ms",
            window.until(|app| app.rates().is_some_and(|it| it.range == range))
        );
    }
    window.app.act(ViewChange::Frame(None));
    for filter in [
        "udp.port == 7777 && frame.len > 100",
        "ip.src == 10.0.0.0/8 && !(payload.len in {1..20})",
    ] {
        window.settle();
        window.app.act(ViewChange::SetFilter(filter.to_owned()));
        let is_applied = |app: &App| {
            app.rates()
                .and_then(|it| it.shown.as_ref())
                .is_some_and(|shown| shown.filter == filter)
        };
        println!("  `{filter}` after {:.0} ms", window.until(is_applied));
    }
}
