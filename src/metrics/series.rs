//! Figures over time, at about one point a pixel, with peaks kept.

use super::{Health, Layer, Scope, SlidingSum, Tick};
use crate::base::units::{Nanos, TimeRange, kbit, seconds};
use crate::capture::{LinkId, MergedPackets, Packet};
use crate::transports::Marks;

/// A packet that is lost past the capture point is also one of those seen, so its loss is summed apart from the gaps.
const LOST_LATER: u64 = 1 << 32;

/// The quantity that a graph shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Measure {
    #[default]
    Bandwidth,
    PacketRate,
    PayloadSize,
    RoundTrip,
    Loss,
    Tick,
}

impl Measure {
    pub const ALL: [Self; 6] = [
        Self::Bandwidth,
        Self::PacketRate,
        Self::PayloadSize,
        Self::RoundTrip,
        Self::Loss,
        Self::Tick,
    ];

    pub fn name(self) -> &'static str {
        [
            "Bandwidth",
            "Packet rate",
            "Payload size",
            "Round trip",
            "Loss",
            "Tick",
        ][self as usize]
    }

    pub fn unit(self) -> &'static str {
        ["kbit/s", "pkt/s", "bytes", "ms", "%", "Hz"][self as usize]
    }

    /// Whether the figures of several links add up.
    pub fn is_rate(self) -> bool {
        matches!(self, Self::Bandwidth | Self::PacketRate)
    }

    /// NaN for a mean of nothing.
    fn of(self, window: &SlidingSum, width: Nanos) -> f64 {
        let (sum, count) = (window.sum as f64, window.count() as f64);
        match self {
            Self::Bandwidth => kbit(sum) / seconds(width),
            Self::PacketRate | Self::Tick => count / seconds(width),
            Self::PayloadSize => sum / count,
            Self::RoundTrip => sum / count / 1000.0,
            Self::Loss => {
                let (before, after) = (
                    (window.sum % LOST_LATER) as f64,
                    (window.sum / LOST_LATER) as f64,
                );
                100.0 * (before + after) / (before + count)
            }
        }
    }
}

/// How events over time become the points of a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SeriesSpec {
    pub view: TimeRange,
    pub columns: usize,
    /// Each point is over this much time before it.
    pub window: Nanos,
    pub measure: Measure,
    /// Takes all lines at the moment of their sum's peak, so that a stack of them is a load that really occurred.
    pub is_stacked: bool,
}

/// Points of seconds and value: the highest in each column.
pub type Line = Vec<[f64; 2]>;

impl SeriesSpec {
    pub fn bandwidth(view: TimeRange, columns: usize) -> Self {
        Self {
            view,
            columns,
            window: crate::base::units::SECOND,
            measure: Measure::Bandwidth,
            is_stacked: false,
        }
    }

    /// `events` are a time, a line and an amount, in time order, from one window before the view on.
    pub fn draw(
        &self,
        lines: usize,
        events: impl Iterator<Item = (Nanos, usize, u64)>,
    ) -> Vec<Line> {
        let step = (self.view.len() / self.columns.max(1) as Nanos).max(1);
        let mut windows = vec![SlidingSum::new(self.window); lines];
        let mut drawn = vec![Line::new(); lines];
        let (mut events, mut latest) = (events.peekable(), vec![f64::NAN; lines]);
        // Columns sit on multiples of the step, so that panning does not make the line shimmer.
        let first = self.view.start.div_euclid(step);
        for column in first..=self.view.end.div_euclid(step) + 1 {
            let end = column * step;
            let (mut peaks, mut highest_total) = (vec![f64::NAN; lines], 0.0);
            let mut read_all = |windows: &mut [SlidingSum], peaks: &mut [f64], time: Nanos| {
                windows.iter_mut().for_each(|window| window.move_to(time));
                let values = windows
                    .iter()
                    .map(|window| self.measure.of(window, self.window));
                let total: f64 = values.clone().sum();
                if !self.is_stacked || total >= highest_total {
                    highest_total = total;
                    peaks.iter_mut().zip(values).for_each(|(peak, value)| {
                        *peak = if self.is_stacked {
                            value
                        } else {
                            peak.max(value)
                        }
                    });
                }
            };
            while let Some((time, line, amount)) = events.next_if(|event| event.0 <= end) {
                windows[line].add(time, amount);
                latest[line] = self.measure.of(&windows[line], self.window);
                if time > end - step && self.is_stacked {
                    read_all(&mut windows, &mut peaks, time);
                } else if time > end - step {
                    peaks[line] = peaks[line].max(latest[line]);
                }
            }
            if self.measure.is_rate() {
                read_all(&mut windows, &mut peaks, end);
            } else {
                // The mean of a window that is running empty would swing wildly, so the last one stands.
                for ((window, peak), &latest) in windows.iter_mut().zip(&mut peaks).zip(&latest) {
                    window.move_to(end);
                    *peak = if window.count() > 0 {
                        peak.max(latest)
                    } else {
                        *peak
                    };
                }
            }
            drawn
                .iter_mut()
                .zip(peaks)
                .for_each(|(line, peak)| line.push([seconds(end), peak]));
        }
        drawn
    }

    /// Draws the capture's packets. `line_of` has the line of each link, or none.
    pub fn of_links(
        &self,
        scope: Scope,
        layer: Layer,
        lines: usize,
        line_of: &[Option<u8>],
    ) -> Vec<Line> {
        if self.measure == Measure::Tick {
            return (0..lines as u8)
                .map(|line| self.tick(scope, line_of, line))
                .collect();
        }
        let capture = scope.capture;
        let step = self.view.len() / self.columns.max(1) as Nanos;
        let reach = TimeRange::new(self.view.start - step - self.window, self.view.end + step);
        let is_drawn = |&link: &LinkId| {
            let drawn_link = if self.measure == Measure::RoundTrip {
                capture.reverse(link)
            } else {
                Some(link)
            };
            drawn_link.is_some_and(|link| line_of[link.index()].is_some())
        };
        let links = LinkId::first(line_of.len())
            .filter(is_drawn)
            .map(|link| capture.packets_of(link).within(reach));
        let in_resends: foldhash::HashSet<LinkId> = LinkId::first(line_of.len())
            .filter(|link| self.measure == Measure::Loss && is_drawn(link))
            .filter(|&link| Health::is_loss_in_resends(capture, link))
            .collect();
        let event = |packet: Packet| {
            let line = |link: LinkId| line_of[link.index()].filter(|_| scope.shows(packet.id));
            let (line, amount) = match self.measure {
                Measure::Bandwidth | Measure::PacketRate | Measure::Tick => {
                    (line(packet.link)?, layer.bytes(capture, packet).into())
                }
                Measure::PayloadSize => (
                    line(packet.link).filter(|_| packet.carries_data())?,
                    packet.payload_len().into(),
                ),
                // The sample sits on the acknowledgement.
                Measure::RoundTrip => match packet.delivery().round_trip_micros {
                    0 => return None,
                    micros => (line(capture.reverse(packet.link)?)?, micros.into()),
                },
                Measure::Loss if in_resends.contains(&packet.link) => {
                    let signs = Health::signs_of_resending(capture, packet.link);
                    let is_lost = Health::was_send_lost(packet.marks(), signs)?;
                    (line(packet.link)?, LOST_LATER * u64::from(is_lost))
                }
                Measure::Loss => {
                    let line = line(packet.link)?;
                    let is_counted = capture.counts_loss(packet.link)
                        && packet.would_be_missed(capture.numbers_upkeep(packet.link));
                    let is_lost_later = capture.counts_later_loss(packet.link)
                        && packet.marks().contains(Marks::LOST_LATER);
                    (
                        is_counted.then_some(line)?,
                        u64::from(packet.delivery().lost) + LOST_LATER * u64::from(is_lost_later),
                    )
                }
            };
            Some((packet.time, line, amount))
        };
        self.draw(
            lines,
            MergedPackets::new(links, event)
                .flatten()
                .map(|(time, line, amount)| (time, line.into(), amount)),
        )
    }

    /// That of the line's busiest link.
    fn tick(&self, scope: Scope, line_of: &[Option<u8>], line: u8) -> Line {
        /// A shorter time holds too few ticks to find their beat.
        const SHORTEST_WINDOW: Nanos = 3 * crate::base::units::SECOND;
        const MOST_POINTS: Nanos = 200;
        let links = LinkId::first(line_of.len()).filter(|link| line_of[link.index()] == Some(line));
        let Some(link) = links.max_by_key(|&it| scope.capture.packets_of(it).len()) else {
            return Line::new();
        };
        let busiest = scope
            .capture
            .packets_of(link)
            .within(scope.game.route(link).play);
        let window = self
            .window
            .max(SHORTEST_WINDOW)
            .max(self.view.len() / MOST_POINTS);
        let reach = TimeRange::new(
            (self.view.start.div_euclid(window) - 1) * window,
            self.view.end + 2 * window,
        );
        let point = |(range, tick): (TimeRange, Option<Tick>)| {
            [
                seconds(range.start + window / 2),
                tick.map_or(f64::NAN, |it| it.hz),
            ]
        };
        Tick::over_time(busiest, reach, window, scope.capture.is_encrypted(link))
            .into_iter()
            .map(point)
            .collect()
    }
}
