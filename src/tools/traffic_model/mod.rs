//! Traffic without players: models fitted to captures. Writes files, and sends nothing.

mod buckets;
pub mod by_players;
pub mod fidelity;
pub mod fit;
pub mod generate;
mod model;
pub mod ns2;
pub mod page;
pub mod router;
mod stream;

pub use model::{Model, built_in_names};
pub use stream::{SendPattern, TrafficSource};

/// The two directions of a model, in the order of its arrays.
pub const SENDERS: [&str; 2] = ["server", "client"];
