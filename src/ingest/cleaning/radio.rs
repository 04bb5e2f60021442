//! A Wi-Fi radio sends a frame again until it is acknowledged, and a monitor hears each try.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::headers::RadioFrame;

/// For each pair of stations, the sequence numbers of its latest frames.
#[derive(Default)]
pub(crate) struct Retries(HashMap<[u8; 12], VecDeque<u16>>);

impl Retries {
    /// Whether the radio sent this frame again, and we have the first copy.
    pub(crate) fn is_retry(&mut self, radio: &RadioFrame) -> bool {
        /// The largest block of frames that is acknowledged together, before 802.11ax.
        const REMEMBERED: usize = 64;
        let latest = self.0.entry(radio.stations).or_default();
        if radio.is_retry && latest.contains(&radio.sequence) {
            return true;
        }
        latest.truncate(REMEMBERED - 1);
        latest.push_front(radio.sequence);
        false
    }
}
