//! What all other modules build on: units, ids, bytes and bits, and how figures print.

pub mod bits;
pub mod bytes;
pub mod ids;
pub mod merge;
pub mod progress;
pub mod show;
pub mod side;
pub mod units;
pub mod wall;
