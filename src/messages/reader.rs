//! Takes the units of a message transport, whole or in fragments, to the engine on top.

use std::collections::VecDeque;

use super::engines::MessagePart;
use super::{
    Engine, Ledger, MessageKind, MessageParts, PayloadRange, ReassemblyBuffer, Span, Unit,
    WholeMessage,
};
use crate::base::bytes::within;
use crate::base::side::Side;
use std::borrow::Cow;

/// A unit, or a fragment of one, in a packet's payload.
#[derive(Clone, Copy, Default)]
pub struct UnitPiece {
    /// Where the transport's header for this piece starts, where it ends, and where the piece does.
    pub header_at: usize,
    pub at: usize,
    pub end: usize,
    pub channel: u8,
    pub is_reliable: bool,
    pub is_resend: bool,
}

impl UnitPiece {
    pub fn unit<'a>(&self, side: Side, payload: &'a [u8]) -> Unit<'a> {
        Unit {
            side,
            channel: self.channel,
            bytes: within(payload, self.at..self.end),
            len: self.end - self.at,
        }
    }
}

/// Which piece of a fragmented unit a packet holds.
#[derive(Clone, Copy)]
pub struct UnitFragment {
    /// The same for all fragments of a unit.
    pub group: u64,
    /// Only its order matters.
    pub index: u32,
    /// Of the unit's fragments. The largest that any of them states stands.
    pub count: u32,
}

struct Pending {
    key: (Side, u8, u64),
    count: u32,
    pieces: Vec<(u32, Vec<u8>, PayloadRange)>,
    resent: Vec<PayloadRange>,
}

/// What joins a transport's fragments into units, and has an engine split them into messages.
pub struct MessageReader {
    engine: Box<dyn Engine>,
    parts: Vec<MessagePart>,
    pending: VecDeque<Pending>,
    /// The latest units that were joined, each with its largest message, for fragments that come again.
    joined: VecDeque<((Side, u8, u64), MessageKind)>,
}

/// Units that are joined at once, and that are remembered after.
const REMEMBERED: usize = 16;

impl MessageReader {
    pub fn new(engine: Box<dyn Engine>) -> Self {
        Self {
            engine,
            parts: Vec::new(),
            pending: VecDeque::new(),
            joined: VecDeque::new(),
        }
    }

    pub fn layer(&self) -> Option<Cow<'static, str>> {
        let declared = self.engine.declared_name().map(|it| it.to_owned().into());
        declared.or(self.engine.layer().map(Cow::from))
    }

    /// Whether the fragments of this unit are being joined, or were lately.
    pub fn knows(&self, side: Side, channel: u8, group: u64) -> bool {
        let key = (side, channel, group);
        self.pending.iter().any(|pending| pending.key == key)
            || self.joined.iter().any(|joined| joined.0 == key)
    }

    /// `wire_len` is less than the unit's if that was compressed.
    #[inline]
    fn split(&mut self, unit: &Unit, wire_len: usize, ledger: &mut Ledger) {
        self.parts.clear();
        MessageParts::fill(&mut self.parts, &mut ledger.kinds, &mut *self.engine, unit);
        ledger.has_units = true;
        let Some(log) = &mut ledger.log else {
            return;
        };
        log.begin_unit();
        for part in self
            .parts
            .iter()
            .filter(|it| it.end <= unit.bytes.len() && !it.has_more)
        {
            let message = WholeMessage {
                kind: part.kind,
                encoding: part.encoding,
                object: part.object,
                body: part.body - part.start,
                is_compressed: wire_len < unit.len,
                ..WholeMessage::default()
            };
            log.offer(unit.side, message, &unit.bytes[part.start..part.end]);
        }
    }

    pub fn whole(&mut self, side: Side, payload: &[u8], piece: UnitPiece, ledger: &mut Ledger) {
        let unit = piece.unit(side, payload);
        self.split(&unit, unit.len, ledger);
        for part in &self.parts {
            let is_all = part.end - part.start == unit.len;
            let start = if is_all {
                piece.header_at
            } else {
                piece.at + part.start
            };
            let bits = start as u32 * 8..(piece.at + part.end) as u32 * 8;
            let is_unchanged = !piece.is_resend
                && part.end <= unit.bytes.len()
                && ledger.repeats(part.kind, &unit.bytes[part.body..part.end]);
            let message_bits = if piece.is_resend {
                0
            } else {
                bits.len() as u32
            };
            ledger.message(Span {
                kind: part.kind,
                bits,
                body_bit: (piece.at + part.body) as u32 * 8,
                message_bits,
                is_reliable: piece.is_reliable,
                is_unchanged,
                ..Span::default()
            });
        }
    }

    pub fn fragment(
        &mut self,
        side: Side,
        payload: &[u8],
        piece: UnitPiece,
        fragment: UnitFragment,
        ledger: &mut Ledger,
    ) {
        let claimed = ledger.claim(piece.header_at..piece.end);
        let header_len = (piece.at - piece.header_at) as u32;
        let origin = PayloadRange {
            at: claimed.at + header_len,
            len: claimed.len - header_len,
            header_len,
            ..claimed
        };
        let key = (side, piece.channel, fragment.group);
        if let Some(&(_, kind)) = self.joined.iter().find(|joined| joined.0 == key) {
            return ledger.charge_earlier(kind, origin);
        }
        let position = self
            .pending
            .iter()
            .position(|pending| pending.key == key)
            .unwrap_or_else(|| {
                self.pending.truncate(REMEMBERED - 1);
                self.pending.push_front(Pending {
                    key,
                    count: 0,
                    pieces: Vec::new(),
                    resent: Vec::new(),
                });
                0
            });
        let pending = &mut self.pending[position];
        pending.count = pending.count.max(fragment.count);
        match pending
            .pieces
            .binary_search_by_key(&fragment.index, |piece| piece.0)
        {
            Ok(_) => pending.resent.push(origin),
            Err(_) if pending.pieces.len() * origin.len as usize > ReassemblyBuffer::MOST_BYTES => {
            }
            Err(place) => pending.pieces.insert(
                place,
                (
                    fragment.index,
                    within(payload, piece.at..piece.end).to_vec(),
                    origin,
                ),
            ),
        }
        if pending.pieces.len() as u32 >= pending.count
            && let Some(pending) = self.pending.remove(position)
        {
            self.join(pending, piece.is_reliable, ledger);
        }
    }

    fn join(&mut self, pending: Pending, is_reliable: bool, ledger: &mut Ledger) {
        let mut joined = ReassemblyBuffer::default();
        let mut stored = None;
        for (_, mut bytes, origin) in pending.pieces {
            if bytes.len() < origin.len as usize {
                stored.get_or_insert(joined.bytes().len() + bytes.len());
                bytes.resize(origin.len as usize, 0);
            }
            joined.push(&bytes, origin);
        }
        let (side, channel, _) = pending.key;
        let len = joined.bytes().len();
        self.split(
            &Unit {
                side,
                channel,
                bytes: &joined.bytes()[..stored.unwrap_or(len)],
                len,
            },
            len,
            ledger,
        );
        joined.charge_parts(&self.parts, len, is_reliable, ledger);
        let largest = self
            .parts
            .iter()
            .max_by_key(|part| part.end - part.start)
            .map_or(MessageKind::UNKNOWN, |part| part.kind);
        pending
            .resent
            .into_iter()
            .for_each(|origin| ledger.charge_earlier(largest, origin));
        self.joined.truncate(REMEMBERED - 1);
        self.joined.push_front((pending.key, largest));
    }

    /// The first `len` bytes of a stream, which are one unit.
    pub fn streamed(
        &mut self,
        side: Side,
        stream: &mut ReassemblyBuffer,
        len: usize,
        is_reliable: bool,
        ledger: &mut Ledger,
    ) {
        self.split(
            &Unit {
                side,
                channel: 0,
                bytes: &stream.bytes()[..len],
                len,
            },
            len,
            ledger,
        );
        stream.charge_parts(&self.parts, len, is_reliable, ledger);
    }

    /// The same for a unit that was masked or compressed on the wire. Its messages share the bytes by their plain sizes.
    pub fn disguised(
        &mut self,
        unit: &Unit,
        stream: &mut ReassemblyBuffer,
        len: usize,
        ledger: &mut Ledger,
    ) {
        self.split(unit, len, ledger);
        let header_len = len.saturating_sub(unit.len);
        let scaled = |at: usize| header_len + at * (len - header_len) / unit.len.max(1);
        for part in &mut self.parts {
            let start = if part.start == 0 {
                0
            } else {
                scaled(part.start)
            };
            *part = MessagePart {
                start,
                body: scaled(part.body),
                end: scaled(part.end),
                ..*part
            };
        }
        stream.charge_parts(&self.parts, len, true, ledger);
    }
}
