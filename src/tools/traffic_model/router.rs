//! How many modelled players one router's link carries.

use std::collections::BTreeMap;

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::TrafficSource;
use super::stream::merged;
use crate::base::progress::{Cancelled, Progress};
use crate::base::units::{Nanos, SECOND, kbit, millis, seconds};
use crate::fixes::queue::{Bottleneck, Queue};
use crate::metrics::budget::connections;
use crate::tools::{MAX_PLAYERS, check_players};

/// Long enough for a round of the Counter-strike model.
pub(crate) const TRIAL: crate::base::units::Nanos = 100 * SECOND;
pub(crate) const USUAL_BUFFER: u64 = 64_000;
/// A link carries its players while both stay within these.
pub(crate) const MAX_LOSS_PERCENT: f64 = 1.0;
pub(crate) const MAX_MEAN_DELAY_MS: f64 = 50.0;

/// The delay and loss at a router with one number of players.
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

/// How many players a link carries.
#[derive(Clone, Debug, Serialize)]
pub struct Capacity {
    pub link_kbit_s: f64,
    pub buffer_bytes: Option<u64>,
    /// The link divided by one player's mean.
    pub players_by_mean: u64,
    pub most_players: u32,
    pub loads: Vec<Load>,
}

/// So many players are generated. Further ones are the same again, each a little later.
const POOL: u32 = 256;
/// Of a trial with more packets than this, so many stretches are queued, evenly spread.
const MOST_PACKETS: f64 = 1e6;
const STRETCHES: Nanos = 10;

/// One player's times and IP lengths.
type Sends = Vec<(Nanos, u32)>;

fn stretch_len(pool: &[Sends], players: u32) -> Nanos {
    let packets =
        pool.iter().map(Vec::len).sum::<usize>() as f64 / pool.len() as f64 * f64::from(players);
    ((TRIAL / STRETCHES) as f64 * (MOST_PACKETS / packets).min(1.0)) as Nanos
}

/// What all players send in one stretch, in order and timed from its start.
fn sends_in(pool: &[Sends], players: u32, start: Nanos, len: Nanos) -> Sends {
    let mut sends = Sends::new();
    for player in 0..players {
        let shift = if player < POOL {
            0
        } else {
            fastrand::Rng::with_seed(player.into()).i64(0..SECOND)
        };
        let own = &pool[(player % POOL) as usize];
        let later = &own[own.partition_point(|send| send.0 < start + shift)..];
        sends.extend(
            later
                .iter()
                .map(|&(time, bytes)| (time - start - shift, bytes))
                .take_while(|send| send.0 < len),
        );
    }
    sends.sort_unstable_by_key(|send| send.0);
    sends
}

/// Puts the busier direction of more and more players through one queue. `up_to` ends the table.
pub(crate) fn capacity(
    source: &TrafficSource,
    link: Bottleneck,
    up_to: Option<u32>,
    seed: u64,
    progress: &Progress,
) -> Result<Capacity> {
    link.check()?;
    up_to.map(check_players).transpose()?;
    let sender = usize::from(source.rates(1).0 > source.rates(0).0);
    let players_by_mean = connections(link.kbit_s, source.rates(sender).0);
    let last =
        up_to.unwrap_or((players_by_mean.saturating_mul(5) / 4 + 2).min(MAX_PLAYERS.into()) as u32);
    let generate = |player: u32| {
        merged(vec![source.packets(sender, player, seed, TRIAL)])
            .map(|(time, _, payload)| (time, payload + source.header_bytes(sender)))
            .collect()
    };
    let pool: Vec<Sends> = (0..last.min(POOL)).into_par_iter().map(generate).collect();
    let load = |players: u32| -> Result<(u32, Load), Cancelled> {
        progress.check()?;
        let (mut queue, mut bytes) = (Queue::new(link), 0);
        let stretch = stretch_len(&pool, players);
        for part in 0..STRETCHES {
            for (time, len) in sends_in(&pool, players, part * TRIAL / STRETCHES, stretch) {
                queue.offer(part * stretch + time, len);
                bytes += u64::from(len);
            }
        }
        let (mean_delay_ms, max_delay_ms) =
            (millis(queue.mean_delay()), millis(queue.longest_delay));
        let offered_kbit_s = kbit(bytes as f64) / seconds(stretch * STRETCHES);
        Ok((
            players,
            Load {
                players,
                offered_kbit_s,
                mean_delay_ms,
                max_delay_ms,
                loss_percent: 100.0 * queue.drop_share(),
            },
        ))
    };
    let steps: std::collections::BTreeSet<u32> =
        (1..=12).map(|step| (last * step).div_ceil(12)).collect();
    let mut loads: BTreeMap<u32, Load> =
        steps.into_par_iter().map(load).collect::<Result<_, _>>()?;

    let mut too_many = loads
        .values()
        .find(|load| !load.is_carried())
        .map_or(last + 1, |load| load.players);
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
