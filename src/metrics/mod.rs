//! The figures. Each is computed here and nowhere else.

pub(crate) mod budget;
pub(crate) mod distribution;
mod health;
pub mod lag;
pub mod messages;
mod peaks;
mod play;
mod rates;
mod scope;
mod sends;
pub mod series;
mod tick;
mod traffic;
mod window;

pub use health::{Health, HealthTable};
pub use play::{LinkPlay, Play, PlayRates, Total};
pub use rates::Rates;
pub use scope::{PacketSet, Scope};
pub use sends::sends;
pub use tick::Tick;
pub use traffic::{Direction, Layer, Traffic};
pub use window::{Excess, SlidingSum};
