//! What all other modules build on: units, ids, bytes and bits, and how figures print.

pub(crate) mod bits;
pub(crate) mod bytes;
pub(crate) mod ids;
pub(crate) mod merge;
pub mod progress;
pub mod show;
pub(crate) mod side;
pub mod units;
pub(crate) mod wall;
