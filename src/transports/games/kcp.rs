//! KCP: segments with a 24-byte header, all of them reliable.

use crate::base::bytes::{Field, le32};
use crate::base::side::Side;
use crate::base::units::{MILLISECOND, Nanos, TimeRange};
use crate::messages::engines::choice;
use crate::messages::{Engine, MessageKind, MessageReader, UnitFragment, UnitPiece};
use crate::transports::declared::Carrier;
use crate::transports::declared_decoders::declared_or;
use crate::transports::tracking::{Arrival, Counter, Packing, Unacknowledged, distance};
use crate::transports::{
    Body, Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol,
};

pub(super) const HEADER_LEN: usize = 24;
const PUSH: u8 = 81;
const ACK: u8 = 82;
const WINDOW_SIZE: u8 = 84;

/// The decoder of KCP, bare or inside kcp2k.
pub(super) struct Kcp {
    pub reader: MessageReader,
    /// Whether a whole message is the wrapper's own, and none of the game's.
    is_upkeep: fn(&[u8]) -> bool,
    is_whole: [bool; 2],
    counters: [Counter; 2],
    newest_sent_at: [u32; 2],
    waiting: [Unacknowledged; 2],
    /// Datagrams with new segments, and those segments: what turns a gap in segments into datagrams.
    packing: [Packing; 2],
    /// From each side's first new segment to its last, and whether any was skipped.
    spans: [Option<TimeRange>; 2],
    has_gaps: [bool; 2],
}

struct Segment {
    at: usize,
    end: usize,
    conversation: u32,
    command: u8,
    /// How many more its message has.
    fragments_left: u8,
    sent_at: u32,
    number: u32,
    /// Its sender has all of the peer's segments below this.
    awaited: u32,
}

fn segments<'a>(seen: &'a FlowPacket) -> impl Iterator<Item = Segment> + 'a {
    let (bytes, mut end) = (seen.payload, 0);
    std::iter::from_fn(move || {
        let at = end;
        end = (at + HEADER_LEN)
            .checked_add(le32(bytes, at + 20)? as usize)
            .filter(|&end| end <= seen.len)?;
        let command =
            Some(bytes[at + 4]).filter(|command| (PUSH..=WINDOW_SIZE).contains(command))?;
        Some(Segment {
            at,
            end,
            command,
            fragments_left: bytes[at + 5],
            conversation: le32(bytes, at)?,
            sent_at: le32(bytes, at + 8)?,
            number: le32(bytes, at + 12)?,
            awaited: le32(bytes, at + 16)?,
        })
    })
}

/// Whether the payload is KCP segments to its end.
pub(super) fn is_kcp(seen: &FlowPacket) -> bool {
    segments(seen)
        .last()
        .is_some_and(|last| last.end == seen.len || !seen.is_whole())
}

impl Kcp {
    pub(super) fn new(flow: &Flow, engine: Box<dyn Engine>, is_upkeep: fn(&[u8]) -> bool) -> Self {
        let is_whole = Side::BOTH.map(|side| flow.side(side).all(FlowPacket::is_whole));
        Self {
            reader: MessageReader::new(declared_or(flow, Carrier::Kcp, || engine)),
            is_upkeep,
            is_whole,
            counters: Default::default(),
            newest_sent_at: [0; 2],
            waiting: Default::default(),
            packing: Default::default(),
            spans: [None; 2],
            has_gaps: [false; 2],
        }
    }

    /// A slow sender resends a lost segment before it has a newer one, so that no gap shows.
    fn would_show_gaps(&self, side: Side) -> bool {
        /// KCP's shortest timeout is 30 ms, and its usual interval as much again.
        const SOONEST_RESEND: Nanos = 60 * MILLISECOND;
        let datagrams = self.packing[side].datagrams() as Nanos;
        let is_quick = |span: TimeRange| span.len() < datagrams * SOONEST_RESEND;
        self.has_gaps[side] || self.spans[side].is_some_and(is_quick)
    }

    /// Returns whether it is the game's.
    fn carry(
        &mut self,
        seen: &FlowPacket,
        segment: &Segment,
        is_resend: bool,
        out: &mut Observations,
    ) -> bool {
        let piece = UnitPiece {
            header_at: segment.at,
            at: segment.at + HEADER_LEN,
            end: segment.end,
            channel: 0,
            is_reliable: true,
            is_resend,
        };
        let left = u32::from(segment.fragments_left);
        let group = segment.number.wrapping_add(left).into();
        if left > 0 || self.reader.knows(seen.side, 0, group) {
            self.reader.fragment(
                seen.side,
                seen.payload,
                piece,
                UnitFragment {
                    group,
                    index: u32::MAX - left,
                    count: left + 1,
                },
                &mut out.ledger,
            );
        } else if (self.is_upkeep)(piece.unit(seen.side, seen.payload).bytes) {
            out.ledger
                .charge(MessageKind::UPKEEP, segment.at..segment.end);
            return false;
        } else {
            self.reader
                .whole(seen.side, seen.payload, piece, &mut out.ledger);
        }
        true
    }
}

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["kcp"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let conversation = flow
        .packets
        .iter()
        .rev()
        .find_map(|seen| segments(seen).next())?
        .conversation;
    let parses = |seen: &FlowPacket| {
        segments(seen).last().is_some_and(|last| {
            last.conversation == conversation && (last.end == seen.len || !seen.is_whole())
        })
    };
    let is_whole = Side::BOTH.map(|side| flow.side(side).all(FlowPacket::is_whole));
    // Games send their own pings on the same socket. A whole segment is evidence enough to allow for them.
    flow.agrees(if is_whole == [true; 2] { 0.3 } else { 0.8 }, parses)
        .then(|| Box::new(Kcp::new(flow, engine(flow), |_| false)) as _)
}

fn engine(flow: &Flow) -> Box<dyn Engine> {
    let mut units = Vec::new();
    for seen in flow.packets {
        let with_data =
            segments(seen).filter(|it| it.end > it.at + HEADER_LEN && it.fragments_left == 0);
        units.extend(with_data.map(|it| {
            UnitPiece {
                at: it.at + HEADER_LEN,
                end: it.end,
                ..UnitPiece::default()
            }
            .unit(seen.side, seen.payload)
        }));
    }
    choice::best_engine(&units, flow.vocabulary)
}

impl Decoder for Kcp {
    fn describe(&self) -> Description {
        Description {
            counts_loss: Side::BOTH.map(|side| self.is_whole[side] && self.would_show_gaps(side)),
            reads_messages: true,
            numbers_upkeep: false,
            ..Description::of("kcp").carrying(self.reader.layer())
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let (mut pushes, mut new, mut skipped, mut awaited) = (0, 0, 0, None);
        for segment in segments(seen) {
            let (number, stamp) = (u64::from(segment.number), Some(segment.sent_at.into()));
            awaited = Some(segment.awaited.into());
            // An acknowledgement echoes the send time, which tells a resend from its original.
            let key = u64::from(segment.sent_at) << 32 | u64::from(segment.number);
            match segment.command {
                PUSH => {
                    self.waiting[seen.side].sent(key, seen.time);
                    let arrival = self.counters[seen.side].arrive(number, 32, out);
                    arrival.log_reliable(number, stamp, out);
                    out.size_reliable(segment.end - segment.at - HEADER_LEN);
                    pushes +=
                        u32::from(self.carry(seen, &segment, arrival == Arrival::Repeat, out));
                    match arrival {
                        Arrival::New(gap) => {
                            new += 1;
                            skipped += gap;
                            self.newest_sent_at[seen.side] = segment.sent_at;
                            out.mark(Marks::RELIABLE);
                        }
                        // A resend is stamped anew, so one stamped before the newest segment only came late.
                        Arrival::Late(gap)
                            if distance(
                                segment.sent_at.into(),
                                self.newest_sent_at[seen.side].into(),
                                32,
                            ) > 0 =>
                        {
                            out.came_late(Some(gap.packet));
                        }
                        Arrival::Late(_) | Arrival::Repeat => out.mark(Marks::RESEND),
                    }
                }
                ACK => {
                    out.round_trip(self.waiting[!seen.side].acknowledged(key, seen.time));
                    out.acknowledge(|sent, now| sent.acknowledged(number, stamp, now));
                    out.ledger
                        .charge(MessageKind::ACKS, segment.at..segment.end);
                }
                _ => out
                    .ledger
                    .charge(MessageKind::UPKEEP, segment.at..segment.end),
            }
        }
        if let Some(awaited) = awaited {
            out.acknowledge(|sent, now| {
                sent.acknowledged_while(|it| distance(it, awaited, 32) > 0, now)
            });
        }
        self.packing[seen.side].track(new, skipped, out);
        self.has_gaps[seen.side] |= skipped > 0;
        if new > 0 {
            let start = self.spans[seen.side].map_or(seen.time, |it| it.start);
            self.spans[seen.side] = Some(TimeRange::new(start, seen.time));
        }
        if segments(seen).next().is_none() {
            out.ledger.claim(0..seen.len);
        }
        if pushes == 0 && segments(seen).next().is_some() {
            out.mark(Marks::UPKEEP);
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        let field = |Segment {
                         at,
                         command,
                         number,
                         ..
                     }| {
            let name = ["Push", "Ack", "Window probe", "Window size"][usize::from(command - PUSH)];
            Field::new(name, at, HEADER_LEN, format!("no. {number}"))
        };
        segments(seen).map(field).collect()
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        let header_len = segments(seen)
            .find(|segment| segment.command == PUSH)
            .map_or(seen.len, |first| first.at + HEADER_LEN);
        Body::after(header_len, seen)
    }
}
