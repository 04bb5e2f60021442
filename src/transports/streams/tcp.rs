//! TCP: holes, resends and acknowledgements, and whatever is known to run on top.

use std::collections::VecDeque;

use crate::base::bytes::Field;
use crate::base::units::{MILLISECOND, Nanos};
use crate::headers::Tcp;
use crate::transports::tracking::{Unacknowledged, distance};
use crate::transports::{Body, Decoder, Description, FlowPacket, Marks, Observations};

/// A hole that fills sooner than this was reordered; a later filling is a resend of what was lost.
const REORDERING_TIME: Nanos = 3 * MILLISECOND;
/// A jump past this is a new connection on the same ports.
const MAX_WINDOW: i64 = 1 << 24;
const MAX_HOLES: usize = 32;

struct Hole {
    start: u32,
    end: u32,
    time: Nanos,
}

#[derive(Default)]
struct TcpSender {
    next: Option<u32>,
    /// What its peer acknowledged last.
    awaited: Option<u32>,
    holes: VecDeque<Hole>,
    waiting: Unacknowledged,
}

struct Connection {
    senders: [TcpSender; 2],
    on_top: Option<Box<dyn Decoder>>,
    /// What the protocol on top is given besides new data: resent bytes, and the SYN.
    reads_messages: bool,
}

pub(crate) fn decoder(on_top: Option<Box<dyn Decoder>>) -> Box<dyn Decoder> {
    let top = on_top
        .as_ref()
        .map_or_else(Description::unknown, |top| top.describe());
    Box::new(Connection {
        senders: Default::default(),
        on_top,
        reads_messages: top.reads_messages,
    })
}

fn ahead(from: u32, to: u32) -> i64 {
    distance(from.into(), to.into(), 32)
}

impl Hole {
    /// Shrinks it by a segment at either of its ends, so that another copy of that segment counts no further loss.
    fn take(&mut self, start: u32, end: u32) {
        if start == self.start {
            self.start = end;
        } else if ahead(self.end, end) >= 0 {
            self.end = start;
        }
    }
}

impl TcpSender {
    fn segment(&mut self, seen: &FlowPacket, len: u32, out: &mut Observations) {
        let (start, end) = (seen.tcp.sequence, seen.tcp.sequence.wrapping_add(len));
        let is_new_connection = seen.tcp.flags & Tcp::SYN != 0 && self.next != Some(end);
        let gap = self
            .next
            .filter(|_| !is_new_connection)
            .map_or(0, |next| ahead(next, start));
        if (-MAX_WINDOW..0).contains(&gap) {
            return self.old_segment(seen, gap + i64::from(len), out);
        }
        // A hole alone proves no loss: the capture tool may have missed what the receiver got.
        if (1..MAX_WINDOW).contains(&gap) {
            if self.holes.len() == MAX_HOLES {
                self.holes.pop_front();
            }
            self.holes.push_back(Hole {
                start: start.wrapping_sub(gap as u32),
                end: start,
                time: seen.time,
            });
        }
        self.next = Some(end);
        self.waiting.sent(end.into(), seen.time);
        out.reliable(start.into(), None, false);
        out.mark(Marks::RELIABLE);
    }

    /// `beyond` is how far the segment reaches past all that was sent before.
    fn old_segment(&mut self, seen: &FlowPacket, beyond: i64, out: &mut Observations) {
        let start = seen.tcp.sequence;
        match self
            .holes
            .iter_mut()
            .find(|hole| ahead(hole.start, start) >= 0 && ahead(start, hole.end) > 0)
        {
            Some(hole) if seen.time - hole.time < REORDERING_TIME => return out.mark(Marks::LATE),
            // The sender had to send it again, and its first copy never came by here.
            Some(hole) => {
                hole.take(start, start.wrapping_add(seen.len as u32));
                out.fills_gap(hole.time);
                out.lost(1);
                out.mark(Marks::RESEND);
            }
            // A keep-alive repeats the last byte.
            None if seen.len <= 1 && beyond == 0 => return out.mark(Marks::UPKEEP),
            _ => {
                // Small segments are joined for a resend, which may then start in the middle of one.
                let is_acknowledged = self.awaited.is_some_and(|it| ahead(start, it) > 0);
                let holder = out
                    .own_resends()
                    .and_then(|it| it.last_key(|key| ahead(key as u32, start) >= 0));
                if let Some(key) = holder.or(is_acknowledged.then_some(start.into())) {
                    out.reliable(key, None, true);
                }
                out.mark(Marks::RESEND)
            }
        }
        self.waiting.forget();
        self.next = self
            .next
            .map(|next| next.wrapping_add(beyond.max(0) as u32));
    }
}

impl Decoder for Connection {
    fn describe(&self) -> Description {
        let top = self
            .on_top
            .as_ref()
            .map_or_else(Description::unknown, |top| top.describe());
        Description {
            may_change: matches!(top.name.as_deref(), None | Some("http")),
            counts_loss: [true; 2],
            numbers_upkeep: false,
            ..top
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let len = seen.len as u32 + u32::from(seen.tcp.flags & (Tcp::SYN | Tcp::FIN) != 0);
        if len > 0 && seen.tcp.flags & Tcp::RST == 0 {
            self.senders[seen.side].segment(seen, len, out);
        }
        if seen.tcp.flags & Tcp::ACK != 0 {
            let peer = &mut self.senders[!seen.side];
            out.round_trip(
                peer.waiting
                    .acknowledged(seen.tcp.acknowledged.into(), seen.time),
            );
            let awaited = seen.tcp.acknowledged;
            // A bare acknowledgement that repeats the last one answers a segment beyond a hole.
            let is_repeat = peer.awaited.replace(awaited) == Some(awaited) && len == 0;
            out.acknowledge(|sent, now| match is_repeat {
                true => sent.missed(awaited.into(), now),
                false => sent.acknowledged_bytes(|start| ahead(start as u32, awaited) > 0, now),
            });
            while peer
                .holes
                .pop_front_if(|hole| ahead(hole.end, seen.tcp.acknowledged) >= 0)
                .is_some()
            {}
        }
        match &mut self.on_top {
            // Only the SYN says that a stream is seen from its start.
            Some(top) if seen.len == 0 && seen.tcp.flags & Tcp::SYN != 0 && self.reads_messages => {
                out.mark(Marks::UPKEEP);
                top.track(seen, out)
            }
            _ if seen.len == 0 => out.mark(Marks::UPKEEP),
            Some(top) if self.reads_messages || out.delivery.marks.contains(Marks::RELIABLE) => {
                top.track(seen, out)
            }
            _ => {}
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        self.on_top
            .as_ref()
            .filter(|_| seen.len > 0)
            .map(|top| top.fields(seen))
            .unwrap_or_default()
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        self.on_top
            .as_ref()
            .map_or(Body::after(0, seen), |top| top.body(seen))
    }
}
