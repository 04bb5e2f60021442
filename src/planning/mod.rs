//! What fixes would save, and which to choose.

mod search;
mod step;
mod trial;
pub mod whatif;

pub use search::{Outline, USUAL_MAX_DELAY_MS, Wanted, outline, plan};
pub use step::{Reach, Step, StepAnswer};
