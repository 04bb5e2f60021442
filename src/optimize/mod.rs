//! What a fix would save, whether it did, and how the game would scale.

pub mod bytes;
pub mod compare;
pub mod projection;
pub mod whatif;
pub mod worksheet;

/// `None` where there was nothing before.
pub fn change_percent(before: f64, after: f64) -> Option<f64> {
    Some(100.0 * (after / before - 1.0)).filter(|change| change.is_finite())
}
