//! Finds where the datagrams of an offload super-frame end. The file does not record that, but only the right length
//! opens a packet.

use super::Keys;
use super::quic::Quic;
use super::quic_application::Application;
use super::quic_packets::LONG_HEADER;
use crate::transports::{Decoder, FlowPacket, Observations};

/// A short header, a number, one frame and a tag. And the most that Ethernet carries.
const DATAGRAM_LENS: std::ops::RangeInclusive<usize> = 21..=1472;
/// Searches that may fail, beside one for each that did not. The rest of such a connection is shut for another reason.
const FIRST_SEARCHES: usize = 32;

/// Follows one connection through its frames as they were captured.
pub struct BatchSplitter {
    quic: Quic,
    last_len: usize,
    searches_left: usize,
}

impl BatchSplitter {
    pub fn new(keys: &Keys) -> Self {
        Self {
            quic: Quic::new(keys.clone(), Application::new()),
            last_len: 0,
            searches_left: FIRST_SEARCHES,
        }
    }

    /// The length of each of the frame's datagrams but the last, if it holds several and the keys show that.
    pub fn take(&mut self, frame: &FlowPacket) -> Option<usize> {
        let len = self.datagram_len(frame);
        for payload in frame.payload.chunks(len.unwrap_or(frame.len).max(1)) {
            self.quic.track(
                &FlowPacket {
                    payload,
                    len: payload.len(),
                    ..*frame
                },
                &mut Observations::default(),
            );
        }
        len
    }

    fn datagram_len(&mut self, frame: &FlowPacket) -> Option<usize> {
        let (side, bytes) = (frame.side, frame.payload);
        if bytes.first()? & LONG_HEADER != 0 || self.quic.opens(side, bytes)? {
            return None;
        }
        self.searches_left = self.searches_left.checked_sub(1)?;
        let mut lens = std::iter::once(self.last_len)
            .chain(DATAGRAM_LENS.rev())
            .filter(|&len| len < bytes.len());
        self.last_len = lens.find(|&len| {
            self.quic.may_be_next(side, &bytes[len..])
                && self.quic.opens(side, &bytes[..len]) == Some(true)
        })?;
        self.searches_left += 2;
        Some(self.last_len)
    }
}
