//! What one run shows, for each player and direction. docs/relay.md defines each measure.

use serde::Serialize;

use super::pace::Pace;
use super::waits::{self, Wait};
use crate::analysis::Analysis;
use crate::base::units::{MILLISECOND, Nanos, SECOND, TimeRange, kbit, median, seconds};
use crate::capture::{Capture, RelayedSocket};
use crate::formats::{Fate, Way};
use crate::metrics::series::Line;
use crate::relay::Dropped;
use crate::transports::Marks;

/// The relay takes play for steady after so long, so that is there to compare with.
const BASELINE: Nanos = 2 * SECOND;
/// The busiest stretch is this long. A shorter one is a single burst of resends.
const PEAK: Nanos = 3 * SECOND;
/// A delivery that takes this much longer than the set delay is felt.
const FELT_WAIT: Nanos = 250 * MILLISECOND;
/// A rate within this share of its baseline is back to normal.
const USUAL_SWING: f64 = 0.25;
/// Play has begun once the whole game's rate is this near its usual one.
const NEAR_USUAL: f64 = 0.1;
/// A direction with less of a player's bytes may treble with a few acknowledgements, and harm nobody.
const LEAST_SHARE: f64 = 0.15;

/// What only the running relay knew. Times are since 1970.
pub struct RelayFacts {
    pub steady_play: Option<Nanos>,
    /// `None` for a network that was the same throughout.
    pub steps: Option<TimeRange>,
    pub playtest_end: Nanos,
    pub dropped: Option<Vec<Dropped>>,
}

/// How one direction of one player reacted. Rates are of what was offered to the relay.
#[derive(Clone, Serialize)]
pub struct LinkReaction {
    pub player: u32,
    pub direction: Way,
    pub baseline_kbit_s: f64,
    pub peak_kbit_s: f64,
    /// In the second half of the fault.
    pub settled_kbit_s: f64,
    pub longest_queue_s: f64,
    pub longest_wait_s: Option<f64>,
    /// About how late reliable messages came, where their pace shows that they also waited inside their sender.
    pub behind_s: Option<f64>,
    /// `None` where the fault did not end, or the link did not recover.
    pub recovery_s: Option<f64>,
    /// It carries enough of its player's bytes for its rate to matter.
    #[serde(skip)]
    pub is_major: bool,
    #[serde(skip)]
    pace: Option<Pace>,
}

impl LinkReaction {
    pub fn amplification(&self) -> f64 {
        self.peak_kbit_s / self.baseline_kbit_s
    }
}

/// One socket of a player, for as long as it got through both ways.
#[derive(Clone, Copy)]
pub(super) struct Stay {
    pub player: u32,
    /// The last moment at which both directions were still delivered. `None` if one never was.
    pub last_contact: Option<Nanos>,
    pub last_sent: Nanos,
    /// It shook hands again in play.
    pub has_rejoined: bool,
}

/// What one run shows. Times are on its capture's clock.
#[derive(Clone)]
pub struct Reaction {
    pub links: Vec<LinkReaction>,
    pub(super) stays: Vec<Stay>,
    /// From steady play until the last player was gone.
    pub(super) play: TimeRange,
    pub(super) playtest_end: Nanos,
    pub(super) was_steady: bool,
    /// Of all players together, in play.
    pub(super) usual_kbit_s: f64,
    /// From the server's first answer.
    pub(super) time_to_play: Nanos,
    pub(super) steps: Option<TimeRange>,
    /// All that was offered, in kbit/s, over the seconds since play became steady.
    pub(super) curve: Line,
}

/// The datagrams of one link as they were offered, with the bytes before each.
struct Offers<'a> {
    fates: Vec<&'a Fate>,
    bytes_before: Vec<u64>,
}

impl<'a> Offers<'a> {
    fn new(fates: impl Iterator<Item = &'a Fate>) -> Self {
        let mut fates: Vec<&Fate> = fates.filter(|it| !it.is_copy()).collect();
        fates.sort_by_key(|it| it.offered);
        let sums = fates.iter().scan(0, |sum, it| {
            *sum += u64::from(it.ip_len);
            Some(*sum)
        });
        Self {
            bytes_before: [0].into_iter().chain(sums).collect(),
            fates,
        }
    }

    fn kbit_s(&self, range: TimeRange) -> f64 {
        let before = |time: Nanos| {
            self.bytes_before[self.fates.partition_point(|it| it.offered < time)] as f64
        };
        kbit((before(range.end) - before(range.start)).max(0.0)) / seconds(range.len().max(1))
    }

    /// Each stretch of this length in the range, a tenth of a second apart, by its start.
    fn sliding(&self, range: TimeRange, length: Nanos) -> impl Iterator<Item = (Nanos, f64)> {
        (range.start..=range.end - length)
            .step_by((SECOND / 10) as usize)
            .map(move |at| (at, self.kbit_s(TimeRange::new(at, at + length))))
    }

    fn last_delivery(&self) -> Option<Nanos> {
        self.fates.iter().filter_map(|it| it.delivered()).max()
    }

    /// When it was last in trouble, or `None` if it still was when `after` ended.
    fn recovery(
        &self,
        after: TimeRange,
        waits: Option<&[Wait]>,
        before: TimeRange,
    ) -> Option<Nanos> {
        let passages = || {
            self.fates
                .iter()
                .filter_map(|it| Some((it.delivered()?, it.outcome.ok()?)))
        };
        let queue_end = passages()
            .filter(|it| Nanos::from(it.1.queued) * 1000 > FELT_WAIT)
            .map(|it| it.0)
            .max();
        let mut delays: Vec<u32> = passages()
            .filter(|it| it.0 >= after.start)
            .map(|it| it.1.held - it.1.queued.min(it.1.held))
            .collect();
        let delay = Nanos::from(median(&mut delays)?) * 1000;
        // A game that sends in bursts has a wide range of usual seconds.
        let (least, most) = self
            .sliding(before, SECOND.min(before.len()).max(1))
            .fold((f64::INFINITY, 0.0), |(least, most), it| {
                (it.1.min(least), it.1.max(most))
            });
        let usual = (1.0 - USUAL_SWING) * least..=(1.0 + USUAL_SWING) * most;
        let end = match waits.filter(|it| !it.is_empty()) {
            Some(waits) => waits
                .iter()
                .map(|it| it.range(after.end))
                .filter(|it| it.len() > delay + FELT_WAIT)
                .map(|it| it.end)
                .max(),
            None => Some(
                self.sliding(after, SECOND)
                    .find(|it| usual.contains(&it.1))?
                    .0,
            ),
        };
        Some(end.max(queue_end).unwrap_or(0).max(after.start))
            .filter(|&it| it + FELT_WAIT < after.end)
    }
}

impl Reaction {
    /// `None` if nothing went both ways. `clean` gives the baseline of a network that was bad from the start.
    pub fn measure(analysis: &Analysis, facts: &RelayFacts, clean: Option<&Self>) -> Option<Self> {
        let (capture, epoch) = (analysis.capture(), analysis.capture().epoch?);
        let connections = capture
            .relay
            .sockets
            .chunk_by(|a, b| a.socket.connection == b.socket.connection);
        let connections: Vec<_> = connections
            .map(|own| {
                (
                    own,
                    Way::BOTH
                        .map(|way| Offers::new(own.iter().flat_map(|it| &it.fates[way as usize]))),
                )
            })
            .collect();
        let last_contact = |[up, down]: &[Offers; 2]| up.last_delivery().min(down.last_delivery());
        let first_answer = connections
            .iter()
            .filter_map(|it| Some(it.1[Way::Down as usize].fates.first()?.offered))
            .min()?;
        let end = connections
            .iter()
            .filter_map(|it| last_contact(&it.1))
            .max()?;
        // A playtest that settles late, or never, is still to have most of its time in play.
        let latest = first_answer + (end - first_answer) / 2;
        let all = Offers::new(capture.relay.fates());
        // A lobby and a download come first, so the rate of the later part is that of play.
        let mut later: Vec<u64> = all
            .sliding(
                TimeRange::new(first_answer + (end - first_answer) / 3, end),
                BASELINE,
            )
            .map(|it| it.1.to_bits())
            .collect();
        let usual_kbit_s = median(&mut later).map_or(0.0, f64::from_bits);
        let steady = facts
            .steady_play
            .map(|it| it - epoch)
            .filter(|_| clean.is_some())
            .or_else(|| {
                let mut stretches = all.sliding(TimeRange::new(first_answer, end), BASELINE);
                let is_usual = |at: Nanos, kbit_s: f64| {
                    (kbit_s - usual_kbit_s).abs() <= NEAR_USUAL * usual_kbit_s && at <= latest
                };
                Some(stretches.find(|it| is_usual(it.0, it.1))?.0 + BASELINE)
            });
        let start = steady.unwrap_or(first_answer.midpoint(latest));
        let mut reaction = Self {
            links: Vec::new(),
            stays: Vec::new(),
            play: TimeRange::new(start, end.max(start)),
            playtest_end: facts.playtest_end - epoch,
            was_steady: steady.is_some(),
            usual_kbit_s,
            time_to_play: start - first_answer,
            steps: facts
                .steps
                .map(|it| TimeRange::new(it.start - epoch, it.end - epoch)),
            curve: Line::new(),
        };
        for (sockets, offers) in &connections {
            let stay = Stay {
                player: sockets[0].socket.player,
                last_contact: last_contact(offers),
                last_sent: offers[Way::Up as usize]
                    .fates
                    .last()
                    .map_or(0, |it| it.offered),
                has_rejoined: has_rejoined(capture, sockets, start),
            };
            reaction.stays.push(stay);
            let waits = facts
                .dropped
                .as_ref()
                .and_then(|it| waits::of(capture, sockets, it));
            let mut both = Way::BOTH.map(|way| {
                reaction.of_link(
                    stay,
                    way,
                    offers,
                    waits.as_ref().map(|it| &it[way as usize][..]),
                    clean,
                )
            });
            let whole: f64 = both.iter().flatten().map(|it| it.baseline_kbit_s).sum();
            both.iter_mut().flatten().for_each(|it| {
                it.is_major = whole > 0.0 && it.baseline_kbit_s >= LEAST_SHARE * whole
            });
            reaction.links.extend(both.into_iter().flatten());
        }
        let shown = TimeRange::new((start - BASELINE).max(first_answer), end);
        let point = |(at, kbit_s): (Nanos, f64)| [seconds(at + SECOND - start), kbit_s];
        /// A chart has room for about so many.
        const MOST_POINTS: Nanos = 400;
        reaction.curve = all
            .sliding(shown, SECOND)
            .step_by((shown.len() / (SECOND / 10) / MOST_POINTS + 1).max(1) as usize)
            .map(point)
            .collect();
        Some(reaction)
    }

    fn of_link(
        &self,
        stay: Stay,
        way: Way,
        both: &[Offers; 2],
        waits: Option<&[Wait]>,
        clean: Option<&Self>,
    ) -> Option<LinkReaction> {
        let (offers, answers) = (&both[way as usize], &both[1 - way as usize]);
        let (first, last) = (offers.fates.first()?.offered, offers.fates.last()?.offered);
        // One that has lost contact may go on sending, and its messages wait until it gives up.
        let end = match self.steps.zip(stay.last_contact) {
            Some((steps, contact)) if contact > steps.end + FELT_WAIT => contact,
            None => stay.last_contact?,
            _ => last,
        };
        let play =
            Some(TimeRange::new(self.play.start.max(first), end)).filter(|it| it.start < it.end)?;
        let fault = self.steps.map_or(play, |it| it.intersection(play));
        let before = self.steps.map_or(play, |it| {
            TimeRange::new((it.start - BASELINE).max(first), it.start)
        });
        let baseline = match (self.steps, clean) {
            (Some(_), _) => offers.kbit_s(before),
            (None, Some(clean)) => clean.like(stay.player, way)?.baseline_kbit_s,
            (None, None) => offers.kbit_s(play),
        };
        let watched = TimeRange::new(
            fault.start,
            fault.end.max(fault.start).saturating_add(PEAK).min(end),
        );
        let after = self.steps.map(|it| TimeRange::new(it.end, end));
        let pace = waits.map(|it| Pace::new(it, first));
        let waits: Option<Vec<Wait>> = waits.map(|all| {
            all.iter()
                .filter(|it| play.contains(it.offered))
                .copied()
                .collect()
        });
        let queued = offers
            .fates
            .iter()
            .filter(|it| it.offered >= play.start)
            .filter_map(|it| Some(it.outcome.ok()?.queued))
            .max();
        let longest_wait_s = waits
            .as_ref()
            .map(|all| seconds(all.iter().map(|it| it.range(end).len()).max().unwrap_or(0)));
        let behind = pace.as_ref().and_then(|own| {
            let links = clean?.links.iter().filter(|it| it.direction == way);
            let usual = own.like(links.filter_map(|it| it.pace.as_ref()))?;
            own.behind(usual, &answers.fates, self.steps)
        });
        Some(LinkReaction {
            player: stay.player,
            direction: way,
            baseline_kbit_s: baseline,
            peak_kbit_s: offers
                .sliding(watched, PEAK.min(watched.len()).max(1))
                .map(|it| it.1)
                .fold(0.0, f64::max),
            settled_kbit_s: if fault.start < fault.end {
                offers.kbit_s(TimeRange::new(fault.start.midpoint(fault.end), fault.end))
            } else {
                baseline
            },
            longest_queue_s: f64::from(queued.unwrap_or(0)) / 1e6,
            longest_wait_s,
            behind_s: behind
                .filter(|it| Some(seconds(it - FELT_WAIT)) > longest_wait_s)
                .map(seconds),
            recovery_s: after.and_then(|after| {
                Some(seconds(
                    offers.recovery(after, waits.as_deref(), before)? - after.start,
                ))
            }),
            is_major: false,
            pace,
        })
    }

    /// That player's link, or else the first in that direction.
    fn like(&self, player: u32, way: Way) -> Option<&LinkReaction> {
        self.links
            .iter()
            .filter(|it| it.direction == way)
            .min_by_key(|it| it.player != player)
    }

    pub(super) fn busiest_kbit_s(&self) -> f64 {
        self.links
            .iter()
            .map(|it| it.baseline_kbit_s)
            .fold(0.0, f64::max)
    }
}

fn has_rejoined(capture: &Capture, sockets: &[RelayedSocket], play_start: Nanos) -> bool {
    let sent = sockets
        .iter()
        .filter_map(|it| it.links[Way::Up as usize])
        .flat_map(|link| capture.packets_of(link).iter());
    let mut in_play =
        sent.skip_while(|it| !it.carries_data() || it.marks().contains(Marks::HANDSHAKE));
    in_play.any(|it| {
        it.time > play_start && it.marks() & (Marks::HANDSHAKE | Marks::RESEND) == Marks::HANDSHAKE
    })
}
