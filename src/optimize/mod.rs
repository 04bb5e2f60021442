//! What a fix would save, whether it did, and how the game would scale.

pub mod bytes;
pub mod compare;
pub mod projection;
pub mod run;
pub mod whatif;
pub mod worksheet;

use anyhow::{Result, ensure};

use crate::game::HostId;
use crate::units::{SECOND, TimeRange};

/// In a worksheet, a projection or generated traffic.
pub const MAX_PLAYERS: u32 = 10_000;

pub fn check_players(players: u32) -> Result<()> {
    ensure!((1..=MAX_PLAYERS).contains(&players), "the number of players must be from 1 to 10,000");
    Ok(())
}

/// `None` where there was nothing before.
pub fn change_percent(before: f64, after: f64) -> Option<f64> {
    Some(100.0 * (after / before - 1.0)).filter(|change| change.is_finite())
}

/// What each link's mean counts for. A player who reconnects from a new port has links one after another, which are
/// averaged by their lengths where others are added. `links` are their two hosts and their spans.
fn stint_weights(links: &[([HostId; 2], TimeRange)]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..links.len()).collect();
    order.sort_by_key(|&at| (links[at].0, links[at].1.start));
    let mut weights = vec![1.0; links.len()];
    for pair in order.chunk_by(|&a, &b| links[a].0 == links[b].0) {
        let mut chains: Vec<Vec<usize>> = Vec::new();
        for &at in pair {
            let has_ended = |chain: &&mut Vec<usize>| {
                chain
                    .last()
                    .is_some_and(|&last| links[last].1.end < links[at].1.start + SECOND.min(links[at].1.len() / 4))
            };
            match chains.iter_mut().find(has_ended) {
                Some(chain) => chain.push(at),
                None => chains.push(vec![at]),
            }
        }
        for chain in chains {
            let seconds: f64 = chain.iter().map(|&at| links[at].1.mean_seconds()).sum();
            chain.into_iter().for_each(|at| weights[at] = links[at].1.mean_seconds() / seconds);
        }
    }
    weights
}
