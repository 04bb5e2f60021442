//! How far a long job has come, and the way to stop it.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

/// The error of a job that was told to stop.
#[derive(Debug, thiserror::Error)]
#[error("cancelled")]
pub struct Cancelled;

/// How far a job has come, and whether it should stop.
#[derive(Default)]
pub struct Progress {
    permille: AtomicU32,
    cancelled: AtomicBool,
}

impl Progress {
    /// Records the share done, and tells the job whether to go on.
    pub fn reach(&self, fraction: f64) -> Result<(), Cancelled> {
        self.permille.fetch_max((fraction * 1000.0) as u32, Relaxed);
        self.check()
    }

    pub fn check(&self) -> Result<(), Cancelled> {
        if self.cancelled.load(Relaxed) {
            Err(Cancelled)
        } else {
            Ok(())
        }
    }

    pub fn fraction(&self) -> f32 {
        self.permille.load(Relaxed) as f32 / 1000.0
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }
}
