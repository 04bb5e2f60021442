//! What payloads hold. These figures come from a sample.

pub mod byte_map;
pub(crate) mod compress;
pub(crate) mod continuity;
mod counters;
pub(crate) mod method;
pub(crate) mod repeats;
mod sample;
pub(crate) mod strings;

pub use sample::{PayloadSample, SampledPayload, Unreadable};
