//! What a fix would save, whether it did, and how the game would scale.

pub mod byte_map;
pub(crate) mod compare;
pub(crate) mod init;
pub(crate) mod join;
pub(crate) mod projection;
pub mod protocol;
pub mod share;
pub mod traffic_model;
pub(crate) mod trend;
pub mod whatif;
pub(crate) mod worksheet;

use anyhow::{Result, ensure};

/// In a worksheet, a projection or generated traffic.
pub const MAX_PLAYERS: u32 = 10_000;

pub fn check_players(players: u32) -> Result<()> {
    ensure!(
        (1..=MAX_PLAYERS).contains(&players),
        "the number of players must be from 1 to 10,000"
    );
    Ok(())
}

/// `None` where there was nothing before.
pub fn change_percent(before: f64, after: f64) -> Option<f64> {
    Some(100.0 * (after / before - 1.0)).filter(|change| change.is_finite())
}
