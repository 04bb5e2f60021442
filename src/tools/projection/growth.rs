//! What one capture shows of how a player's download grows with the size of its match.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::analysis::{Heading, Measurement};
use crate::base::units::{MILLISECOND, Nanos, SECOND, TimeRange, kbit, seconds};
use crate::capture::LinkId;
use crate::game::{BURST_GAP, Headcount, HostId, Session};

/// A growth that a capture shows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObservedGrowth {
    /// Players came or went, and the others' downloads followed this line: a constant, and a part for each player.
    Headcount([f64; 2]),
    /// Most of what a player gets is one message a tick for each player, perhaps each in its own packet.
    Messages { packets_grow: bool },
}

/// The sessions of one match.
pub(super) struct Match<'a> {
    sessions: Vec<&'a Session>,
    pub headcount: Headcount,
}

/// A box runs a match on each of its ports, unless each has only one player or the user says that they are one server.
pub(super) fn matches(analysis: &Measurement) -> Vec<Match<'_>> {
    let (capture, game) = (analysis.capture(), analysis.game());
    let split = |by_port: bool| {
        let mut matches: BTreeMap<(Option<HostId>, Option<u16>), Vec<&Session>> = BTreeMap::new();
        for (_, session) in analysis.sessions() {
            let plays = session.links[1]
                .iter()
                .filter(|&&it| game.classification(capture, it).is_play);
            let port = plays.filter_map(|&link| capture.link(link).from.port).min();
            let key = (
                session.server,
                port.filter(|_| by_port && session.server.is_some()),
            );
            matches.entry(key).or_default().push(session);
        }
        let of = |sessions| Match::new(sessions, analysis.range);
        matches.into_values().map(of).collect::<Vec<_>>()
    };
    let by_port = split(game.corrections.game.servers.is_empty());
    match by_port.iter().any(|it| it.headcount.most_at_once() > 1) {
        true => by_port,
        false => split(false),
    }
}

impl<'a> Match<'a> {
    fn new(sessions: Vec<&'a Session>, range: TimeRange) -> Self {
        let plays = sessions.iter().flat_map(|session| {
            let own = session.plays.iter().map(|play| play.intersection(range));
            own.filter(|it| !it.is_empty())
                .map(|play| (session.player, play))
        });
        Self {
            headcount: Headcount::of(plays),
            sessions,
        }
    }
}

/// How many played in the mean player's match.
pub(super) fn mean_size(matches: &[Match]) -> f64 {
    let stretches = matches.iter().flat_map(|it| it.headcount.stretches());
    let squares = stretches.map(|&(time, players)| time.len() as f64 * f64::from(players).powi(2));
    let player_time: f64 = matches.iter().map(|it| it.headcount.player_time()).sum();
    (squares.sum::<f64>() / player_time).max(1.0)
}

pub(super) fn observe(analysis: &Measurement, matches: &[Match]) -> Option<ObservedGrowth> {
    by_headcount(&samples(analysis, matches)).or_else(|| by_messages(analysis, matches))
}

/// The size of a match, and the kbit/s that one of its players got meanwhile.
fn samples(analysis: &Measurement, matches: &[Match]) -> Vec<(f64, f64)> {
    /// Enough of each to show a line, however large the capture.
    const MOST: usize = 16;
    /// A server takes a tick or two to tell the others of a newcomer.
    const SETTLING: Nanos = 100 * MILLISECOND;
    const PIECE: Nanos = 2 * SECOND;
    let mut samples = Vec::new();
    for one in matches.iter().take(MOST) {
        for &(stretch, players) in one.headcount.stretches().iter().take(MOST * MOST) {
            let (start, end) = (stretch.start + SETTLING, stretch.end - SETTLING / 2);
            let count = ((end - start) / PIECE).clamp(1, MOST as Nanos);
            let plays = |it: &&&Session| it.plays.iter().any(|play| play.contains(start));
            for session in one.sessions.iter().filter(plays).take(2) {
                for piece in 0..count {
                    let [from, to] =
                        [piece, piece + 1].map(|it| start + (end - start) * it / count);
                    let kbit_s = rate(analysis, &session.links[1], TimeRange::new(from, to));
                    samples.extend(kbit_s.map(|kbit_s| (players.into(), kbit_s)));
                }
            }
        }
    }
    samples
}

/// Over whole ticks, since a short stretch holds only a few.
fn rate(analysis: &Measurement, links: &[LinkId], range: TimeRange) -> Option<f64> {
    const FEWEST_TICKS: usize = 3;
    let scope = analysis.scope();
    let mut sends: Vec<(Nanos, u64)> = Vec::new();
    let mut last_time = Nanos::MIN / 2;
    for (time, ip_len) in scope.loads(scope.stretches(links, |_| [range])) {
        if time - std::mem::replace(&mut last_time, time) > BURST_GAP {
            sends.push((time, 0));
        }
        sends.last_mut()?.1 += u64::from(ip_len);
    }
    // The range may cut through the first and the last.
    let [_, whole @ .., (end, _)] = &sends[..] else {
        return None;
    };
    let bytes: u64 = whole.iter().map(|it| it.1).sum();
    (whole.len() >= FEWEST_TICKS).then(|| kbit(bytes as f64) / seconds(end - whole[0].0))
}

/// Least squares. Rates do not fall as players join, so a falling line is taken as level.
pub(super) fn line(points: &[(f64, f64)]) -> [f64; 2] {
    let mean =
        |value: fn(&(f64, f64)) -> f64| points.iter().map(value).sum::<f64>() / points.len() as f64;
    let (x, y) = (mean(|point| point.0), mean(|point| point.1));
    let slope = (points.iter().map(|it| (it.0 - x) * (it.1 - y)).sum::<f64>()
        / points.iter().map(|it| (it.0 - x).powi(2)).sum::<f64>())
    .max(0.0);
    [y - slope * x, slope]
}

/// A line counts only if the samples stray from it by far less than linear and quadratic growth differ over their
/// sizes. Otherwise a fight could pass for a newcomer.
fn by_headcount(samples: &[(f64, f64)]) -> Option<ObservedGrowth> {
    const MOST_STRAYING: f64 = 0.15;
    let sizes = || samples.iter().map(|it| it.0);
    let (least, most) = (sizes().reduce(f64::min)?, sizes().reduce(f64::max)?);
    let [constant, each] = line(samples);
    let full = constant + each * most;
    let allowed = MOST_STRAYING * full * (most - least) / most;
    let mut by_size: BTreeMap<u32, [usize; 2]> = BTreeMap::new();
    for &(size, kbit_s) in samples {
        let strays = (kbit_s - constant - each * size).abs() > allowed;
        by_size.entry(size as u32).or_default()[usize::from(strays)] += 1;
    }
    let fits = by_size.values().all(|[near, far]| far * 4 <= *near);
    // Two sizes always lie on a line, so each needs several samples.
    let is_shown = by_size.len() > 2 || by_size.values().all(|[near, _]| *near >= 3);
    // A player may be told of all but itself, and no growth is steeper than that.
    let is_plausible = constant >= -1.2 * each;
    (by_size.len() > 1 && fits && is_shown && is_plausible)
        .then_some(ObservedGrowth::Headcount([constant, each]))
}

fn by_messages(analysis: &Measurement, matches: &[Match]) -> Option<ObservedGrowth> {
    /// With fewer players, any game has as many messages in a tick by chance.
    const FEWEST_PLAYERS: f64 = 2.9;
    const TOLERANCE: f64 = 0.05;
    let size = Some(mean_size(matches)).filter(|&it| it >= FEWEST_PLAYERS)?;
    let to_players = analysis
        .game_links()
        .filter(|&it| analysis.heading_of(it) == Heading::ToPlayers);
    let link = to_players.max_by_key(|&link| analysis.rates.link_play(link).ip_bytes)?;
    let play = analysis.rates.link_play(link);
    let times = analysis.scope().loads(
        analysis
            .scope()
            .stretches(&[link], |_| play.stretches.clone()),
    );
    let mut last = Nanos::MIN / 2;
    let ticks = times
        .filter(|&(time, _)| time - std::mem::replace(&mut last, time) > BURST_GAP)
        .count() as f64;
    let is_for_each = |count: f64| {
        [size, size - 1.0]
            .iter()
            .any(|each| (count / ticks / each - 1.0).abs() <= TOLERANCE)
    };
    let rows = analysis.play_message_rows(link);
    let growing = rows
        .iter()
        .filter(|row| row.is_message && is_for_each(row.tally.count.into()));
    let bytes: f64 = growing.map(|row| row.tally.bytes()).sum();
    (bytes * 2.0 > play.payload_bytes as f64).then_some(ObservedGrowth::Messages {
        packets_grow: play.packets as f64 >= ticks * (size - 1.0) * (1.0 - TOLERANCE),
    })
}
