//! One model for several numbers of players, and the traffic of any number in between.

use anyhow::{Result, ensure};

use super::model::{AtCount, MAX_PAYLOAD, Model, SenderModel, VERSION};
use super::{SendPattern, TrafficSource};
use crate::base::show;

/// Each takes up to 64 KB of the file.
const MOST_COUNTS: usize = 12;

/// Each model comes with the players of its capture, and that capture's name.
pub(crate) fn combine(mut fitted: Vec<(u32, String, Model)>) -> Result<Model> {
    ensure!(
        (2..=MOST_COUNTS).contains(&fitted.len()),
        "--by-players takes 2 to {MOST_COUNTS} captures, each with another number of players"
    );
    fitted.sort_by_key(|(players, ..)| *players);
    // Two peers look like a client and its server, so the largest match says which it is.
    let (most, last_name, largest) = fitted.remove(fitted.len() - 1);
    let counts: Vec<(u32, &String)> = fitted
        .iter()
        .map(|(players, name, _)| (*players, name))
        .chain([(most, &last_name)])
        .collect();
    for pair in counts.windows(2) {
        ensure!(
            pair[0].0 != pair[1].0,
            "{} and {} both have {}. Give one capture for each number",
            pair[0].1,
            pair[1].1,
            show::counted(pair[0].0, "player")
        );
    }
    for (_, name, model) in &fitted {
        ensure!(
            model.transport == largest.transport,
            "{name} and {last_name} use different transports, so they are not one game"
        );
    }
    let description = format!(
        "Fitted to matches of {} players.",
        show::listed(
            &counts
                .iter()
                .map(|(players, _)| players.to_string())
                .collect::<Vec<_>>()
        )
    );
    let fewer = fitted.into_iter().map(|(players, _, model)| AtCount {
        players,
        server: model.server,
        client: model.client,
    });
    Ok(Model {
        version: VERSION,
        description,
        players: Some(most),
        fewer_players: fewer.collect(),
        ..largest
    })
}

impl Model {
    /// The numbers of players that it was fitted to, if it depends on them.
    pub fn player_counts(&self) -> Option<std::ops::RangeInclusive<u32>> {
        Some(self.fewer_players.first()?.players..=self.players?)
    }

    /// Between two numbers, the nearer one's habits are scaled to the rates on the line between them. Outside, the
    /// nearest number's traffic stands.
    pub fn for_players(&self, players: u32) -> TrafficSource {
        let source = |streams: [&Option<SenderModel>; 2]| TrafficSource {
            patterns: streams.map(|stream| stream.clone().map(SendPattern::Levels)),
            ..TrafficSource::from(self)
        };
        let mut known: Vec<(u32, TrafficSource)> = self
            .fewer_players
            .iter()
            .map(|at| (at.players, source([&at.server, &at.client])))
            .collect();
        known.push((self.players.unwrap_or(players), TrafficSource::from(self)));
        let above = known
            .partition_point(|(count, _)| *count < players)
            .min(known.len() - 1);
        if above == 0 || known[above].0 <= players {
            return known.swap_remove(above).1;
        }
        let [(low_count, low), (high_count, high)] = [&known[above - 1], &known[above]];
        let place = f64::from(players - low_count) / f64::from(high_count - low_count);
        let nearer = if place < 0.5 { low } else { high };
        let mut scaled = nearer.clone();
        for (sender, pattern) in scaled.patterns.iter_mut().enumerate() {
            let (Some(SendPattern::Levels(stream)), own) = (pattern, nearer.rates(sender)) else {
                continue;
            };
            let (low, high) = (low.rates(sender), high.rates(sender));
            let wanted = (
                low.0 + place * (high.0 - low.0),
                low.1 + place * (high.1 - low.1),
            );
            let payload = |(kbit_s, pkt_s): (f64, f64)| {
                (kbit_s * 125.0 / pkt_s - f64::from(nearer.header_bytes(sender))).max(1.0)
            };
            if own.1 > 0.0 {
                stream.scale(wanted.1 / own.1, payload(wanted) / payload(own));
            }
        }
        scaled
    }
}

impl SenderModel {
    fn scale(&mut self, rate: f64, size: f64) {
        /// As the model's own limit.
        const MOST_BURSTS: f64 = 10_000.0;
        for level in &mut self.levels {
            level.bursts_per_s = (level.bursts_per_s * rate).min(MOST_BURSTS);
            level.packets_per_s = level.packets_per_s.map(|packets| packets * rate);
            level.gap_us = level.gap_us.scaled(1.0 / rate, u32::MAX);
            level.payload_bytes = level.payload_bytes.scaled(size, MAX_PAYLOAD);
        }
    }
}
