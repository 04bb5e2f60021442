//! Whether two runs' means can be held against each other. Idling lowers a mean, and says nothing about a build.

use crate::base::units::kbit;
use crate::game::Class;
use crate::report::schema::JsonReport;

/// One run is emptier than another if its play fills this much less of its time.
const UNLIKE_FILL: f64 = 1.15;
/// Two runs of one script are about as long.
const UNLIKE_LENGTH: f64 = 1.1;
/// Past this, the busy parts of two runs are not the same part of a script.
const UNLIKE_BUSY_TIME: f64 = 1.5;
/// With less play, its ups and downs are chance.
const SHORTEST_SECONDS: f64 = 10.0;

/// How two runs differ in their length, and in the time that they spend busy.
#[derive(Clone, Copy, Debug)]
pub(super) struct Unlikeness {
    /// The time for which both were busy, and each one's mean over so much of its busiest play, in kbit/s.
    pub seconds: f64,
    pub busy_kbit_s: [f64; 2],
    /// Each one's median second, and its busiest few.
    pub usual_kbit_s: [f64; 2],
    pub top_kbit_s: [f64; 2],
    pub is_busy_time_alike: bool,
    pub is_length_alike: bool,
    pub is_fill_alike: bool,
    pub is_baseline_emptier: bool,
}

/// One run's rates in play, the highest first.
struct Levels {
    kbit_s: Vec<f64>,
    /// The time that each stands for.
    step: f64,
}

impl Levels {
    fn of(run: &JsonReport, play_seconds: f64) -> Option<Self> {
        /// A point of the curve is the rate over the second before it.
        const WINDOW: f64 = 1.0;
        let curve = &run.game_kbit_s_over_time;
        let step = curve.get(1)?[0] - curve[0][0];
        let is_joining = |time: f64| {
            let mut sessions = run
                .sessions
                .iter()
                .flatten()
                .filter(|it| it.join_bytes.is_some());
            sessions.any(|it| {
                time >= it.start_s && time < it.play_s.unwrap_or(it.end_s) + WINDOW + step
            })
        };
        let in_play = curve
            .iter()
            .filter(|[time, rate]| *rate > 0.0 && !is_joining(*time));
        let mut levels: Vec<f64> = in_play.map(|[_, rate]| *rate).collect();
        levels.sort_by(|a, b| b.total_cmp(a));
        // The lowest are of idling that is no play, which no mean holds.
        levels.truncate((play_seconds / step).ceil() as usize);
        // The curve has the highest rate of each step, which lies above its mean.
        let game_links = run.links.iter().filter(|it| it.class == Class::Game);
        let bytes: u64 = game_links.map(|it| it.traffic.ip_bytes).sum();
        let scale = kbit(bytes as f64) / (step * curve.iter().map(|[_, rate]| rate).sum::<f64>());
        levels.iter_mut().for_each(|it| *it *= scale);
        Some(Self {
            kbit_s: levels,
            step,
        })
        .filter(|it| it.seconds() >= SHORTEST_SECONDS)
    }

    fn seconds(&self) -> f64 {
        self.kbit_s.len() as f64 * self.step
    }

    /// How long its bytes would take at the rate at which the mean byte was sent. Idling adds next to nothing to this.
    fn busy_seconds(&self) -> f64 {
        let sum: f64 = self.kbit_s.iter().sum();
        self.step * sum * sum / self.kbit_s.iter().map(|it| it * it).sum::<f64>()
    }

    fn mean_of_busiest(&self, seconds: f64) -> f64 {
        let count = ((seconds / self.step) as usize).clamp(1, self.kbit_s.len());
        self.kbit_s[..count].iter().sum::<f64>() / count as f64
    }
}

/// `None` where they are about as long, and busy for a like share of it. Each run comes with its seconds of play.
pub(super) fn unlikeness(runs: [(&JsonReport, f64); 2]) -> Option<Unlikeness> {
    let [before, after] = runs.map(|(run, seconds)| Levels::of(run, seconds));
    let both = [before?, after?];
    let of_both = |figure: &dyn Fn(&Levels) -> f64| both.each_ref().map(figure);
    let ratio = |[a, b]: [f64; 2]| a.max(b) / a.min(b);
    let busy = of_both(&Levels::busy_seconds);
    let fills = of_both(&|it| it.busy_seconds() / it.seconds());
    let seconds = busy[0].min(busy[1]);
    let unlikeness = Unlikeness {
        seconds,
        busy_kbit_s: of_both(&|it| it.mean_of_busiest(seconds)),
        usual_kbit_s: of_both(&|it| it.kbit_s[it.kbit_s.len() / 2]),
        top_kbit_s: of_both(&|it| it.mean_of_busiest(SHORTEST_SECONDS / 2.0)),
        is_busy_time_alike: ratio(busy) <= UNLIKE_BUSY_TIME,
        is_length_alike: ratio(of_both(&Levels::seconds)) <= UNLIKE_LENGTH,
        is_fill_alike: ratio(fills) <= UNLIKE_FILL,
        is_baseline_emptier: fills[0] < fills[1],
    };
    Some(unlikeness).filter(|it| !it.is_length_alike || !it.is_fill_alike)
}
