//! What payloads hold. These figures come from a sample.

pub mod byte_map;
pub mod compress;
mod counters;
pub mod repeats;
mod sample;
pub mod strings;

pub use sample::{PayloadSample, SampledPayload, Unreadable};
