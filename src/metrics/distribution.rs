//! How payload sizes and gaps are spread.

use std::collections::BTreeMap;

use super::Scope;
use crate::base::units::{MICROSECOND, Nanos};
use crate::capture::LinkId;

/// How often each value occurs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Distribution {
    /// In order of value.
    pub counts: Vec<(u64, u64)>,
    pub total: u64,
}

impl FromIterator<u64> for Distribution {
    fn from_iter<I: IntoIterator<Item = u64>>(values: I) -> Self {
        let mut counts: foldhash::HashMap<u64, u64> = Default::default();
        values
            .into_iter()
            .for_each(|value| *counts.entry(value).or_default() += 1);
        let mut counts: Vec<(u64, u64)> = counts.into_iter().collect();
        counts.sort_unstable();
        Self {
            total: counts.iter().map(|(_, count)| count).sum(),
            counts,
        }
    }
}

impl Distribution {
    /// Each value with the share of all that are at most as large.
    pub fn cumulative(&self) -> impl Iterator<Item = (u64, f64)> {
        self.counts.iter().scan(0, |sum, &(value, count)| {
            *sum += count;
            Some((value, *sum as f64 / self.total as f64))
        })
    }

    pub fn quantile(&self, fraction: f64) -> Option<u64> {
        self.cumulative()
            .find(|&(_, share)| share >= fraction)
            .map(|(value, _)| value)
    }

    /// The share of all in each bin of this width, by the bin's start.
    pub fn histogram(&self, width: u64) -> Vec<(u64, f64)> {
        let bins = self.counts.chunk_by(|a, b| a.0 / width == b.0 / width);
        bins.map(|bin| {
            (
                bin[0].0 / width * width,
                bin.iter().map(|it| it.1).sum::<u64>() as f64 / self.total as f64,
            )
        })
        .collect()
    }

    /// The Kolmogorov-Smirnov distance: the widest gap between the two cumulative curves.
    pub fn distance(&self, other: &Self) -> f64 {
        let mut steps: BTreeMap<u64, f64> = BTreeMap::new();
        for (distribution, sign) in [(self, 1.0), (other, -1.0)] {
            for &(value, count) in &distribution.counts {
                *steps.entry(value).or_default() += sign * count as f64 / distribution.total as f64;
            }
        }
        steps
            .values()
            .fold((0.0_f64, 0.0_f64), |(gap, widest), step| {
                (gap + step, widest.max((gap + step).abs()))
            })
            .1
    }
}

/// A gap in microseconds, to three or four digits, which keeps the distinct values few.
pub(crate) fn rounded_gap(gap: Nanos) -> u64 {
    let micros = (gap / MICROSECOND) as u64;
    let grain = 10_u64.pow(micros.max(1).ilog10().saturating_sub(2));
    (micros + grain / 2) / grain * grain
}

/// The distributions of packet sizes and of the gaps between packets.
pub(crate) struct TrafficShape {
    pub sizes: Distribution,
    /// In microseconds, between the packets of one link.
    pub gaps: Distribution,
    /// Of the IP bytes.
    pub header_share: f64,
}

impl TrafficShape {
    pub(crate) fn measure(scope: Scope, links: &[LinkId]) -> Self {
        let capture = scope.capture;
        let shown = |&link: &LinkId| {
            capture
                .packets_of(link)
                .within(scope.range)
                .iter()
                .filter(|packet| scope.shows(packet.id))
        };
        let (mut headers, mut bytes) = (0, 0);
        let sizes = (links.iter().flat_map(shown))
            .inspect(|packet| {
                (headers, bytes) = (
                    headers + u64::from(packet.header_len()),
                    bytes + u64::from(packet.ip_len()),
                )
            })
            .map(|packet| packet.payload_len().into())
            .collect();
        let gaps = links.iter().map(shown).flat_map(|packets| {
            packets
                .clone()
                .zip(packets.skip(1))
                .map(|(a, b)| rounded_gap(b.time - a.time))
        });
        Self {
            sizes,
            gaps: gaps.collect(),
            header_share: headers as f64 / bytes as f64,
        }
    }
}
