//! Whether two runs' means can be held against each other. Idling lowers a mean, and says nothing about a build.

use crate::report::schema::JsonReport;

/// One run is emptier than another if its play fills this much less of its time.
const UNLIKE_FILL: f64 = 1.15;
/// Two runs of one script are about as long.
const UNLIKE_LENGTH: f64 = 1.1;
/// Past this, the busy parts of two runs are not the same part of a script.
const UNLIKE_BUSY_TIME: f64 = 1.5;
/// With less play, its ups and downs are chance.
const SHORTEST_SECONDS: f64 = 10.0;

/// How two runs differ in the time that they spend busy.
#[derive(Clone, Copy, Debug)]
pub(super) struct Unlikeness {
    /// The time for which both were busy, and each one's mean over so much of its busiest play, in kbit/s.
    pub seconds: f64,
    pub busy_kbit_s: [f64; 2],
    pub is_busy_time_alike: bool,
    pub is_length_alike: bool,
    pub is_baseline_emptier: bool,
}

/// One run's rates in play, the highest first.
struct Levels {
    kbit_s: Vec<f64>,
    /// The time that each stands for.
    step: f64,
}

impl Levels {
    /// `kbit_s` is the mean of its play.
    fn of(run: &JsonReport, kbit_s: f64) -> Option<Self> {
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
        // The curve has the highest rate of each step, which lies above its mean.
        let scale = kbit_s * levels.len() as f64 / levels.iter().sum::<f64>();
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

/// `None` where they are busy for a like share of their time. Each run comes with its mean.
pub(super) fn unlikeness(runs: [(&JsonReport, f64); 2]) -> Option<Unlikeness> {
    let [before, after] = runs.map(|(run, kbit_s)| Levels::of(run, kbit_s));
    let both = [before?, after?];
    let ratio = |[a, b]: [f64; 2]| a.max(b) / a.min(b);
    let busy = both.each_ref().map(Levels::busy_seconds);
    let fills = both.each_ref().map(|it| it.busy_seconds() / it.seconds());
    let seconds = busy[0].min(busy[1]);
    (ratio(fills) > UNLIKE_FILL).then(|| Unlikeness {
        seconds,
        busy_kbit_s: both.each_ref().map(|it| it.mean_of_busiest(seconds)),
        is_busy_time_alike: ratio(busy) <= UNLIKE_BUSY_TIME,
        is_length_alike: ratio(both.each_ref().map(Levels::seconds)) <= UNLIKE_LENGTH,
        is_baseline_emptier: fills[0] < fills[1],
    })
}
