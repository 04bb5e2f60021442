//! A write that took several TCP segments takes fewer once it is shorter.

use super::{Fix, ReplayedPacket};
use crate::capture::{Packet, Packets};
use crate::game::BURST_GAP;

/// Fills each segment that was full from those that followed it.
pub(super) struct Segments {
    /// The payload of a full one. `None` where there is nothing to do.
    full: Option<u32>,
    /// One that was full, and now has room.
    open: Option<ReplayedPacket>,
}

impl Segments {
    pub(super) fn of(packets: Packets, fix: &Fix) -> Self {
        /// No usual path has smaller segments.
        const LEAST_FULL: u32 = 1000;
        let shrinks = fix.needs_payloads() || !fix.fields.is_empty() || !fix.messages.is_empty();
        let is_tcp = shrinks && packets.iter().next().is_some_and(Packet::is_tcp);
        let longest = is_tcp
            .then(|| packets.iter().map(Packet::payload_len).max())
            .flatten();
        Self {
            full: longest.filter(|&it| it >= LEAST_FULL),
            open: None,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.full.is_none()
    }

    #[inline]
    pub(super) fn take(
        &mut self,
        mut sent: ReplayedPacket,
        old_payload: u32,
        mut send: impl FnMut(ReplayedPacket),
    ) {
        let Some(full) = self.full else {
            return send(sent);
        };
        if let Some(mut earlier) = self.open.take() {
            if sent.payload > 0 && sent.time - earlier.time <= BURST_GAP {
                let moved = sent.payload.min(full - earlier.payload);
                (earlier.payload, sent.payload) = (earlier.payload + moved, sent.payload - moved);
                if sent.payload == 0 {
                    return self.take(earlier, old_payload, send);
                }
            }
            send(earlier);
        }
        match old_payload == full && sent.payload < full {
            true => self.open = Some(sent),
            false => send(sent),
        }
    }

    pub(super) fn finish(self, send: impl FnMut(ReplayedPacket)) {
        self.open.into_iter().for_each(send);
    }
}
