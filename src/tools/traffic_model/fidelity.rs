//! How close generated traffic comes to the real links.

use super::buckets::Buckets;
use super::fit::ModelledLinks;
use super::{Model, SendPattern, TrafficSource};
use crate::analysis::Analysis;
use crate::base::units::{Nanos, SECOND, kbit};
use crate::metrics::distribution::{Distribution, rounded_gap};
use crate::tools::change_percent;

pub(crate) const TRIAL_SECONDS: Nanos = 1500;
const MAX_PACKETS: usize = 2_000_000;
const MAX_SECONDS: Nanos = 20_000;

/// What is compared of one direction.
pub struct TrafficStats {
    /// Of each whole second from a link's first packet, link after link.
    pub kbit_s: Vec<f64>,
    pub sizes: Distribution,
    /// In microseconds.
    pub gaps: Distribution,
}

impl TrafficStats {
    /// Each link is its packets' times, payload lengths and IP lengths.
    fn of(links: &[Vec<(Nanos, u32, u32)>]) -> Self {
        let mut kbit_s = Vec::new();
        for link in links.iter().filter(|link| !link.is_empty()) {
            let mut bytes = vec![
                0.0;
                ((link[link.len() - 1].0 - link[0].0) / SECOND).min(MAX_SECONDS)
                    as usize
            ];
            for &(time, _, ip_len) in link {
                bytes
                    .get_mut(((time - link[0].0) / SECOND) as usize)
                    .into_iter()
                    .for_each(|second| *second += f64::from(ip_len));
            }
            kbit_s.extend(bytes.into_iter().map(kbit));
        }
        Self {
            kbit_s,
            sizes: links
                .iter()
                .flatten()
                .map(|packet| packet.1.into())
                .collect(),
            gaps: links
                .iter()
                .flat_map(|link| link.windows(2))
                .map(|pair| rounded_gap(pair[1].0 - pair[0].0))
                .collect(),
        }
    }

    fn generated(source: &TrafficSource, sender: usize, seed: u64, header: u32) -> Self {
        let packets = source
            .packets(sender, 0, seed, TRIAL_SECONDS * SECOND)
            .take(MAX_PACKETS);
        Self::of(&[packets
            .map(|(time, payload)| (time, payload, payload + header))
            .collect()])
    }

    pub fn mean(&self) -> f64 {
        self.kbit_s.iter().sum::<f64>() / self.kbit_s.len() as f64
    }

    pub fn deviation(&self) -> f64 {
        let mean = self.mean();
        (self
            .kbit_s
            .iter()
            .map(|rate| (rate - mean).powi(2))
            .sum::<f64>()
            / self.kbit_s.len() as f64)
            .sqrt()
    }

    pub fn errors_against(&self, real: &Self) -> Errors {
        Errors {
            mean_percent: change_percent(real.mean(), self.mean()),
            deviation_percent: change_percent(real.deviation(), self.deviation()),
            size_distance: real.sizes.distance(&self.sizes),
        }
    }
}

/// How far generated traffic is from the real one.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Errors {
    pub mean_percent: Option<f64>,
    pub deviation_percent: Option<f64>,
    /// Kolmogorov-Smirnov, on payload size.
    pub size_distance: f64,
}

/// One direction: real, from the model, and from independent draws of the real sizes and gaps.
pub struct FidelityCheck {
    pub sender: usize,
    pub real: TrafficStats,
    pub modelled: TrafficStats,
    pub independent: TrafficStats,
}

/// A real link's times, payload lengths and IP lengths.
pub(super) fn real_packets(
    analysis: &Analysis,
    link: crate::capture::LinkId,
) -> Vec<(Nanos, u32, u32)> {
    let packets = analysis
        .rates
        .packets(analysis.capture(), link)
        .iter()
        .take(MAX_PACKETS);
    packets
        .map(|packet| (packet.time, packet.payload_len(), packet.ip_len()))
        .collect()
}

pub(crate) fn try_model(
    analysis: &Analysis,
    selection: &ModelledLinks,
    model: &Model,
    seed: u64,
) -> Vec<FidelityCheck> {
    let source = TrafficSource::from(model);
    let trial = |sender: usize| {
        source.patterns[sender].as_ref()?;
        let real = TrafficStats::of(
            &selection
                .links(sender)
                .into_iter()
                .map(|link| real_packets(analysis, link))
                .collect::<Vec<_>>(),
        );
        let mut independent = source.clone();
        independent.patterns[sender] = Some(SendPattern::Independent {
            sizes: Buckets::exact(&real.sizes)?,
            gaps: Buckets::exact(&real.gaps)?,
        });
        let header = source.header_bytes(sender);
        let [modelled, independent] = [&source, &independent]
            .map(|source| TrafficStats::generated(source, sender, seed, header));
        Some(FidelityCheck {
            sender,
            real,
            modelled,
            independent,
        })
    };
    (0..2).filter_map(trial).collect()
}
