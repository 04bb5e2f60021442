//! How many modelled players one router's link carries.

use std::collections::BTreeMap;

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::Source;
use super::stream::merged;
use crate::metrics::budget::connections;
use crate::optimize::{MAX_PLAYERS, check_players};
use crate::progress::{Cancelled, Progress};
use crate::fixes::queue::{Bottleneck, Queue};
use crate::units::{SECOND, kbit, millis, seconds};

/// Long enough for a round of the Counter-strike model.
pub const TRIAL: crate::units::Nanos = 100 * SECOND;
pub const USUAL_BUFFER: u64 = 64_000;
/// A link carries its players while both stay within these.
pub const MAX_LOSS_PERCENT: f64 = 1.0;
pub const MAX_MEAN_DELAY_MS: f64 = 50.0;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Load {
    pub players: u32,
    pub offered_kbit_s: f64,
    pub mean_delay_ms: f64,
    pub max_delay_ms: f64,
    pub loss_percent: f64,
}

impl Load {
    pub fn is_carried(&self) -> bool {
        self.loss_percent <= MAX_LOSS_PERCENT && self.mean_delay_ms <= MAX_MEAN_DELAY_MS
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Capacity {
    pub link_kbit_s: f64,
    pub buffer_bytes: Option<u64>,
    /// The link divided by one player's mean.
    pub players_by_mean: u64,
    pub most_players: u32,
    pub loads: Vec<Load>,
}

/// Puts the busier direction of more and more players through one queue. `up_to` ends the table.
pub fn capacity(
    source: &Source,
    link: Bottleneck,
    up_to: Option<u32>,
    seed: u64,
    progress: &Progress,
) -> Result<Capacity> {
    link.check()?;
    up_to.map(check_players).transpose()?;
    let sender = usize::from(source.rates(1).0 > source.rates(0).0);
    let players_by_mean = connections(link.kbit_s, source.rates(sender).0);
    let load = |players: u32| -> Result<(u32, Load), Cancelled> {
        progress.check()?;
        let (mut queue, mut bytes, header) = (Queue::new(link), 0, source.header_bytes(sender));
        for (time, _, payload) in
            merged((0..players).map(|player| source.packets(sender, player, seed, TRIAL)).collect())
        {
            queue.offer(time, payload + header);
            bytes += u64::from(payload + header);
        }
        let (mean_delay_ms, max_delay_ms) = (millis(queue.mean_delay()), millis(queue.longest_delay));
        let offered_kbit_s = kbit(bytes as f64) / seconds(TRIAL);
        Ok((
            players,
            Load { players, offered_kbit_s, mean_delay_ms, max_delay_ms, loss_percent: 100.0 * queue.drop_share() },
        ))
    };
    let last = up_to.unwrap_or((players_by_mean.saturating_mul(5) / 4 + 2).min(MAX_PLAYERS.into()) as u32);
    let steps: std::collections::BTreeSet<u32> = (1..=12).map(|step| (last * step).div_ceil(12)).collect();
    let mut loads: BTreeMap<u32, Load> = steps.into_par_iter().map(load).collect::<Result<_, _>>()?;

    let mut too_many = loads.values().find(|load| !load.is_carried()).map_or(last + 1, |load| load.players);
    let mut most = loads.range(..too_many).next_back().map(|(_, load)| *load);
    let players = |load: Option<Load>| load.map_or(0, |load| load.players);
    while too_many - players(most) > 1 {
        match load(players(most).midpoint(too_many))?.1 {
            tried if tried.is_carried() => most = Some(tried),
            tried => too_many = tried.players,
        }
    }
    loads.extend(most.map(|load| (load.players, load)));
    Ok(Capacity {
        link_kbit_s: link.kbit_s,
        buffer_bytes: link.buffer_bytes,
        players_by_mean,
        most_players: players(most),
        loads: loads.into_values().collect(),
    })
}
