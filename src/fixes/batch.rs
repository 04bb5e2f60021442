//! Holds messages back so that they share a packet.

use super::{Fix, ReplayedPacket};
use crate::base::units::{END_OF_TIME, Nanos, from_millis, from_seconds};
use crate::game::BURST_GAP;

enum Flush {
    Never,
    /// So long after the first message, or at so many messages.
    After {
        timeout: Nanos,
        quorum: u32,
    },
    /// Once a period.
    Paced {
        period: Nanos,
        keep_newest: bool,
    },
}

/// A send buffer that merges messages into packets.
pub(super) struct Batcher {
    flush: Flush,
    max_payload: u32,
    /// The packet that is being filled, and those before it that are full and wait for the same moment.
    open: Option<ReplayedPacket>,
    full: Vec<ReplayedPacket>,
    messages: u32,
    due: Nanos,
    last_arrival: Nanos,
    /// The positions of the real packets that a newer one replaced.
    pub superseded: Vec<std::ops::Range<u32>>,
}

impl Batcher {
    fn new(flush: Flush, fix: &Fix) -> Self {
        Self {
            flush,
            max_payload: fix.max_payload,
            open: None,
            full: Vec::new(),
            messages: 0,
            due: -END_OF_TIME,
            last_arrival: 0,
            superseded: Vec::new(),
        }
    }

    pub(super) fn at_rate(fix: &Fix) -> Self {
        let paced = |hz: f64| Flush::Paced {
            period: from_seconds(1.0 / hz),
            keep_newest: fix.keep_newest,
        };
        Self::new(fix.send_hz.map_or(Flush::Never, paced), fix)
    }

    pub(super) fn aggregating(fix: &Fix) -> Self {
        let flush = match (fix.coalesce_ms, fix.quorum) {
            (None, None) => Flush::Never,
            (timeout, quorum) => Flush::After {
                timeout: timeout.map_or(END_OF_TIME - 1, from_millis),
                quorum: quorum.unwrap_or(u32::MAX),
            },
        };
        Self::new(flush, fix)
    }

    #[inline(always)]
    pub(super) fn take(&mut self, message: ReplayedPacket, send: &mut impl FnMut(ReplayedPacket)) {
        if matches!(self.flush, Flush::Never) {
            return send(message);
        }
        if message.time >= self.due {
            self.release(self.due, send);
        }
        if !message.is_message {
            return send(message);
        }
        let fits = self
            .open
            .as_ref()
            .is_some_and(|held| held.payload + message.payload <= self.max_payload);
        match self.flush {
            Flush::After { timeout, .. } if !fits => {
                self.release(message.time, send);
                self.due = message.time + timeout;
            }
            // Stays on the beat, so that the rate is the one asked for. After a pause there is nothing to wait for.
            Flush::Paced { period, .. } if self.open.is_none() && message.time >= self.due => {
                self.due = if message.time < self.due + period {
                    self.due + period
                } else {
                    message.time + BURST_GAP.min(period)
                };
            }
            Flush::Paced {
                keep_newest: true, ..
            } if message.time - self.last_arrival > BURST_GAP => {
                let oldest = self.full.first().copied().or(self.open);
                self.superseded
                    .extend(oldest.map(|it| it.first..message.first));
                self.open = None;
                self.full.clear();
            }
            _ => {}
        }
        self.last_arrival = message.time;
        self.messages += 1;
        match &mut self.open {
            Some(open) if fits => open.payload += message.payload,
            Some(open) => self.full.push(std::mem::replace(open, message)),
            None => self.open = Some(message),
        }
        if matches!(self.flush, Flush::After { quorum, .. } if self.messages >= quorum) {
            self.release(message.time, send);
        }
    }

    pub(super) fn finish(&mut self, send: &mut impl FnMut(ReplayedPacket)) {
        // A quorum that never fills has no deadline.
        let deadline = Some(self.due).filter(|&due| due < END_OF_TIME / 2);
        self.release(deadline.unwrap_or(self.last_arrival), send);
    }

    #[inline(always)]
    fn release(&mut self, time: Nanos, send: &mut impl FnMut(ReplayedPacket)) {
        self.messages = 0;
        if !self.full.is_empty() {
            self.full
                .drain(..)
                .for_each(|full| send(ReplayedPacket { time, ..full }));
        }
        if let Some(open) = self.open.take() {
            send(ReplayedPacket { time, ..open });
        }
    }
}
