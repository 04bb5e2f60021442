//! Traffic without players: models fitted to captures. Writes files, and sends nothing.

mod buckets;
pub(crate) mod by_players;
pub(crate) mod fidelity;
pub(crate) mod fit;
pub(crate) mod generate;
mod model;
pub(crate) mod ns2;
pub mod page;
pub(crate) mod router;
mod stream;

pub use model::{Model, built_in_names};
pub use stream::{SendPattern, TrafficSource};

/// The two directions of a model, in the order of its arrays.
pub const SENDERS: [&str; 2] = ["server", "client"];
