//! What fixes would save, and which to choose.

mod kind;
mod search;
mod step;
mod trial;
pub mod whatif;

pub use kind::FixKind;
pub use search::{PlanConstraints, PlanSummary, USUAL_MAX_DELAY_MS, outline, plan};
pub use step::{LinkSelection, PlanStep, StepResult};
