//! TCP: holes, resends and acknowledgements, and whatever is known to run on top.

use std::borrow::Cow;
use std::collections::VecDeque;

use super::tracking::{Unacknowledged, distance};
use super::{Decoder, Flow, Log, Marks, Purpose, Seen, service, websocket};
use crate::decode::Tcp;
use crate::units::bytes::Field;
use crate::units::{MILLISECOND, Nanos};

/// A hole that fills sooner than this was reordered; a later filling is a resend of what was lost.
const REORDERING_TIME: Nanos = 3 * MILLISECOND;
/// A jump past this is a new connection on the same ports.
const MAX_WINDOW: i64 = 1 << 24;
const MAX_HOLES: usize = 32;

struct Hole {
    start: u32,
    end: u32,
    time: Nanos,
    packet: u32,
}

#[derive(Default)]
struct Sender {
    next: Option<u32>,
    holes: VecDeque<Hole>,
    waiting: Unacknowledged,
    /// A running mean, to count the segments in a hole.
    usual_len: i64,
}

struct Connection {
    senders: [Sender; 2],
    on_top: Option<Box<dyn Decoder>>,
}

pub fn decoder(flow: &Flow, declared: Option<Box<dyn Decoder>>) -> Box<dyn Decoder> {
    let on_top = declared.or_else(|| websocket::recognise(flow)).or_else(|| service::recognise_tcp(flow));
    Box::new(Connection { senders: Default::default(), on_top })
}

fn ahead(from: u32, to: u32) -> i64 {
    distance(from.into(), to.into(), 32)
}

impl Sender {
    /// Returns whether the segment brings new bytes.
    fn segment(&mut self, seen: &Seen, len: u32, log: &mut Log) -> bool {
        let (start, end) = (seen.tcp.sequence, seen.tcp.sequence.wrapping_add(len));
        let is_new_connection = seen.tcp.flags & Tcp::SYN != 0 && self.next != Some(end);
        let gap = self.next.filter(|_| !is_new_connection).map_or(0, |next| ahead(next, start));
        if (-MAX_WINDOW..0).contains(&gap) {
            self.old_segment(seen, gap + i64::from(len), log);
            return false;
        }
        if len > 1 {
            self.usual_len = if self.usual_len == 0 { len.into() } else { (self.usual_len * 7 + i64::from(len)) / 8 };
        }
        if (1..MAX_WINDOW).contains(&gap) {
            let usual_len = self.usual_len.max(1);
            log.lost(((gap + usual_len / 2) / usual_len).max(1) as u64);
            if self.holes.len() == MAX_HOLES {
                self.holes.pop_front();
            }
            self.holes.push_back(Hole {
                start: start.wrapping_sub(gap as u32),
                end: start,
                time: seen.time,
                packet: log.packet,
            });
        }
        self.next = Some(end);
        self.waiting.sent(end.into(), seen.time);
        log.mark(Marks::RELIABLE);
        true
    }

    /// `beyond` is how far the segment reaches past all that was sent before.
    fn old_segment(&mut self, seen: &Seen, beyond: i64, log: &mut Log) {
        let start = seen.tcp.sequence;
        match self.holes.iter().find(|hole| ahead(hole.start, start) >= 0 && ahead(start, hole.end) > 0) {
            Some(hole) if seen.time - hole.time < REORDERING_TIME => {
                log.found.push(hole.packet);
                return log.mark(Marks::LATE);
            }
            // A keep-alive repeats the last byte.
            None if seen.len <= 1 && beyond == 0 => return log.mark(Marks::UPKEEP),
            _ => log.mark(Marks::RESEND),
        }
        self.waiting.forget();
        self.next = self.next.map(|next| next.wrapping_add(beyond.max(0) as u32));
    }
}

impl Decoder for Connection {
    fn name(&self) -> Option<&str> {
        self.on_top.as_ref()?.name()
    }

    fn purpose(&self) -> Purpose {
        self.on_top.as_ref().map_or(Purpose::Unknown, |top| top.purpose())
    }

    fn track(&mut self, seen: &Seen, log: &mut Log) {
        let len = seen.len as u32 + u32::from(seen.tcp.flags & (Tcp::SYN | Tcp::FIN) != 0);
        let is_new = len > 0 && seen.tcp.flags & Tcp::RST == 0 && self.senders[seen.side].segment(seen, len, log);
        if seen.tcp.flags & Tcp::ACK != 0 {
            log.round_trip(self.senders[1 - seen.side].waiting.acknowledged(seen.tcp.acknowledged.into(), seen.time));
        }
        match &mut self.on_top {
            _ if seen.len == 0 => log.mark(Marks::UPKEEP),
            Some(top) if is_new => top.track(seen, log),
            _ => {}
        }
    }

    fn numbers_upkeep(&self) -> bool {
        false
    }

    fn fields(&self, seen: &Seen) -> Vec<Field> {
        self.on_top.as_ref().filter(|_| seen.len > 0).map(|top| top.fields(seen)).unwrap_or_default()
    }

    fn needs_payloads(&self) -> bool {
        self.on_top.as_ref().is_some_and(|top| top.needs_payloads())
    }

    fn plain<'a>(&self, seen: &Seen<'a>) -> Cow<'a, [u8]> {
        self.on_top.as_ref().map_or(Cow::Borrowed(seen.payload), |top| top.plain(seen))
    }

    fn is_encrypted(&self) -> bool {
        self.on_top.as_ref().is_some_and(|top| top.is_encrypted())
    }

    fn message_name(&self, message: u8) -> Option<String> {
        self.on_top.as_ref()?.message_name(message)
    }

    fn splits_voice(&self) -> bool {
        self.on_top.as_ref().is_some_and(|top| top.splits_voice())
    }
}
