//! One link's packets through any number of steps.

use std::cell::RefCell;

use super::FixKind;
use super::{PlanStep, StepResult};
use crate::analysis::Analysis;
use crate::base::units::{MICROSECOND, Nanos, TimeRange, from_seconds, millis};
use crate::capture::{LinkId, Packets};
use crate::fields::Depth;
use crate::fixes::messages::{self, Cadence};
use crate::fixes::{Fix, Replay, ReplayedPacket};
use crate::metrics::Scope;

/// The replay of one link, with the delay that steps add to it.
pub(super) struct LinkTrial<'a> {
    analysis: &'a Analysis,
    pub link: LinkId,
    pub replay: Replay<'a>,
    cadences: RefCell<foldhash::HashMap<String, Option<Cadence>>>,
}

/// A link's mean and delay after some steps.
#[derive(Clone, Copy, Default)]
pub(super) struct TrialResult {
    /// Its part of the game's total.
    pub kbit_s: f64,
    /// The longest wait for a batch, and how much older a message that is sent less often can be.
    pub delay: Nanos,
}

impl<'a> LinkTrial<'a> {
    pub(super) fn new(
        analysis: &'a Analysis,
        link: LinkId,
        range: TimeRange,
        depth: Depth,
    ) -> Self {
        let packets = analysis.rates.packets(analysis.capture(), link);
        Self {
            analysis,
            link,
            replay: Replay::new(
                Scope {
                    depth,
                    ..analysis.scope()
                },
                &analysis.rates,
                link,
                packets.within(range),
            ),
            cadences: RefCell::default(),
        }
    }

    pub(super) fn cadence(&self, name: &str) -> Option<Cadence> {
        let (capture, mut known) = (self.analysis.capture(), self.cadences.borrow_mut());
        let measure = || messages::cadence(capture, self.link, self.replay.packets, name);
        *known.entry(name.to_owned()).or_insert_with(measure)
    }

    fn takes(&self, step: &PlanStep) -> bool {
        step.applies(self.analysis, self.link)
    }

    /// All that the steps ask of this link.
    pub(super) fn fix(&self, steps: &[PlanStep]) -> Fix {
        let own = steps.iter().filter(|step| self.takes(step));
        own.fold(Fix::NONE, |fix, step| fix.and(&step.fix))
    }

    /// Hands over each packet as the steps leave it, with the packets that its position refers to.
    pub(super) fn run(
        &self,
        steps: &[PlanStep],
        mut send: impl FnMut(Packets, ReplayedPacket),
    ) -> TrialResult {
        let (fix, mut bytes, mut longest_wait) = (self.fix(steps), 0, 0);
        self.replay.run(&fix, |packets, sent| {
            bytes += u64::from(sent.ip_len()) * u64::from(self.replay.is_play(&sent));
            longest_wait = longest_wait.max(sent.time - sent.ready);
            send(packets, sent);
        });
        let ageing =
            |(name, hz): (&str, f64)| Some(from_seconds(1.0 / hz) - self.cadence(name)?.gap);
        let ageing = fix.message_rates().filter_map(ageing).fold(0, Nanos::max);
        // Keeping only the newest hardly holds a packet back, but the state at the other end grows older all the same.
        let skipped = match (fix.send_hz, self.analysis.health(self.link).tick) {
            (Some(hz), Some(tick)) if fix.keep_newest => from_seconds(1.0 / hz - 1.0 / tick.hz),
            _ => 0,
        };
        TrialResult {
            kbit_s: self.replay.kbit_s(bytes) * self.analysis.rates.play.time_share(self.link),
            delay: (longest_wait.max(skipped) + ageing) / MICROSECOND * MICROSECOND,
        }
    }

    /// The mean of one type of message over the link's play, after the steps.
    pub(super) fn message_kbit_s(&self, steps: &[PlanStep], name: &str) -> f64 {
        let rows = crate::metrics::messages::named(
            self.analysis.capture(),
            self.link,
            &self.replay.tallies(&self.fix(steps)),
        );
        self.replay.kbit_s(
            rows.iter()
                .filter(|it| it.name.eq_ignore_ascii_case(name))
                .map(|it| it.tally.bits / 8)
                .sum(),
        )
    }

    pub(super) fn outcome(&self, steps: &[PlanStep]) -> TrialResult {
        self.run(steps, |_, _| {})
    }

    /// For each step, what it saves after those before it, and the delay by then. A step for other links has neither.
    pub(super) fn tell(&self, steps: &[PlanStep], last: TrialResult) -> Vec<TrialResult> {
        let mut before = None;
        let mut tell = |count: usize| {
            if !self.takes(&steps[count - 1]) {
                return TrialResult::default();
            }
            let after = match steps[count..].iter().any(|step| self.takes(step)) {
                true => self.outcome(&steps[..count]),
                false => last,
            };
            let previous = before.replace(after.kbit_s);
            let kbit_s = previous.unwrap_or_else(|| self.outcome(&[]).kbit_s) - after.kbit_s;
            TrialResult { kbit_s, ..after }
        };
        (1..=steps.len()).map(&mut tell).collect()
    }
}

fn how(analysis: &Analysis, step: &PlanStep) -> Option<&'static str> {
    let links = analysis
        .game_links()
        .filter(|&link| step.applies(analysis, link));
    let layers = analysis
        .capture()
        .protocols(links.max_by_key(|&link| analysis.rates.link(link).ip_bytes)?);
    // WebSocket has a setting for one codec only.
    let is_other_codec = step.fix.compression.is_some_and(|it| {
        layers.contains(&"websocket") != (it == crate::payloads::method::Method::Stream)
    });
    FixKind::of(&step.fix)
        .how(&layers)
        .filter(|_| !is_other_codec)
}

/// `links` has what [`LinkTrial::tell`] gave for each link.
pub(super) fn step_answers<'a>(
    analysis: &Analysis,
    steps: &[PlanStep],
    links: impl Iterator<Item = &'a Vec<TrialResult>> + Clone,
) -> Vec<StepResult> {
    let answer = |(at, step): (usize, &PlanStep)| StepResult {
        fix: step.words(analysis),
        kind: FixKind::of(&step.fix),
        message: step
            .fix
            .messages
            .first()
            .map(|it| it.0.clone())
            .or_else(|| step.fix.fields.first()?.message.clone()),
        fields: step
            .fix
            .fields
            .iter()
            .flat_map(|it| it.paths.clone())
            .collect(),
        how: how(analysis, step),
        error: step.fix.error(),
        saving_kbit_s: links.clone().map(|told| told[at].kbit_s).sum(),
        max_added_delay_ms: millis(links.clone().map(|told| told[at].delay).max().unwrap_or(0)),
    };
    steps.iter().enumerate().map(answer).collect()
}
