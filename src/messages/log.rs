//! Whole messages as the game wrote them: joined, unmasked and inflated. Their fields are read from these.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::{MessageKind, Span};
use crate::base::ids::PacketId;
use crate::base::side::Side;
use crate::base::units::{Nanos, SECOND, TimeRange};

/// How a message's body is written, where its engine tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Unknown,
    /// Its join, its whole state or a patch. Each is read by what came before.
    Colyseus,
    Godot3Call,
    Godot3Set,
    Godot4Call,
    Godot4Spawn,
    Godot4Sync,
    Godot4Delta,
    Photon,
    MirrorTransform,
    MirrorState,
    NgoTransform,
}

/// One message, in the clear.
#[derive(Clone, Default)]
pub struct WholeMessage {
    pub time: Nanos,
    /// Where its first span starts.
    pub packet: PacketId,
    pub first_bit: u32,
    pub kind: MessageKind,
    pub encoding: Encoding,
    /// The object that its header names, or 0.
    pub object: u32,
    /// With its header, which ends at `body`.
    pub text: Arc<[u8]>,
    pub body: usize,
    /// What it counts for on the wire.
    pub wire_len: u32,
    pub is_compressed: bool,
    /// Messages of one run follow each other, with none of their kind left out between.
    pub run: u32,
}

impl WholeMessage {
    fn memory(&self) -> usize {
        self.text.len() + size_of::<Self>()
    }
}

/// Which messages a [`MessageLog`] keeps.
#[derive(Clone, Copy)]
pub struct LogLimits {
    pub range: TimeRange,
    /// For each side.
    pub bytes: usize,
    /// Past those bytes, the costliest kinds are thinned to runs of this length. With `None`, the oldest messages go.
    pub run: Option<Nanos>,
}

impl LogLimits {
    /// A live capture cannot be read again, so each conversation keeps its newest messages.
    pub const LIVE: Self = Self {
        range: TimeRange::ALL,
        bytes: 64 << 10,
        run: None,
    };

    pub fn everything_in(range: TimeRange) -> Self {
        Self {
            range,
            bytes: usize::MAX,
            run: None,
        }
    }

    /// The number of the stretch of time that may become a run.
    pub fn window(self, time: Nanos) -> u32 {
        (time / self.run.unwrap_or(SECOND)) as u32
    }
}

/// Whether a window is among one in `2^halvings`. Each set lies within the one before, and none starts with the first
/// window, in which all is new.
pub fn is_kept_window(window: u32, halvings: u32) -> bool {
    const EVERY_OTHER_BIT: u32 = 0x5555_5555;
    (window ^ EVERY_OTHER_BIT).trailing_zeros() >= halvings
}

#[derive(Clone, Default)]
struct KindLog {
    messages: VecDeque<WholeMessage>,
    bytes: usize,
    halvings: u32,
    /// No more is taken up to the end of this window.
    full_until: Option<u32>,
}

impl KindLog {
    fn shrink(&mut self, limits: LogLimits) {
        let (Some(first), Some(last)) = (self.messages.front(), self.messages.back()) else {
            return;
        };
        let is_stateful = first.encoding == Encoding::Colyseus;
        let dropped = if limits.run.is_none() {
            self.messages.pop_front()
        } else if is_stateful || first.run == last.run {
            self.full_until = Some(if is_stateful { u32::MAX } else { last.run });
            self.messages.pop_back()
        } else {
            self.halvings += 1;
            self.messages
                .retain(|it| is_kept_window(it.run, self.halvings));
            self.bytes = self.messages.iter().map(WholeMessage::memory).sum();
            None
        };
        self.bytes -= dropped.map_or(0, |it| it.memory());
    }
}

/// A bounded sample of one conversation's messages. Rare kinds stay whole, while costly ones are thinned.
#[derive(Clone)]
pub struct MessageLog {
    limits: LogLimits,
    /// Of the packet that is being read.
    pub(super) time: Nanos,
    /// Those of the last unit, until their spans tell their places.
    unplaced: VecDeque<WholeMessage>,
    kinds: [BTreeMap<MessageKind, KindLog>; 2],
    bytes: [usize; 2],
}

impl MessageLog {
    pub fn new(limits: LogLimits) -> Box<Self> {
        Box::new(Self {
            limits,
            time: 0,
            unplaced: VecDeque::new(),
            kinds: Default::default(),
            bytes: [0; 2],
        })
    }

    pub(super) fn begin_unit(&mut self) {
        self.unplaced.clear();
    }

    /// `message` needs no time, no place and no text.
    pub(super) fn offer(&mut self, side: Side, message: WholeMessage, text: &[u8]) {
        let (time, run) = (self.time, self.limits.window(self.time));
        let is_in_range = match message.encoding {
            Encoding::Colyseus => time <= self.limits.range.end,
            _ => message.kind.is_message() && self.limits.range.contains(time),
        };
        let has_room =
            |log: &KindLog| is_kept_window(run, log.halvings) && log.full_until < Some(run);
        if is_in_range
            && text.len() <= self.limits.bytes
            && self.kinds[side].get(&message.kind).is_none_or(has_room)
        {
            self.unplaced.push_back(WholeMessage {
                time,
                run,
                text: text.into(),
                ..message
            });
        }
    }

    #[inline(never)]
    pub(super) fn place(&mut self, side: Side, span: &Span) {
        let Some(mut message) = self
            .unplaced
            .pop_front_if(|it| span.message_bits > 0 && it.kind == span.kind)
        else {
            return;
        };
        (message.packet, message.first_bit, message.wire_len) =
            (span.packet, span.bits.start, span.message_bits / 8);
        let log = self.kinds[side].entry(span.kind).or_default();
        log.bytes += message.memory();
        self.bytes[side] += message.memory();
        log.messages.push_back(message);
        while self.bytes[side] > self.limits.bytes
            && let Some(largest) = self.kinds[side].values_mut().max_by_key(|it| it.bytes)
        {
            self.bytes[side] -= largest.bytes;
            largest.shrink(self.limits);
            self.bytes[side] += largest.bytes;
        }
    }

    /// In the order in which they were sent.
    pub fn messages(&self, side: Side) -> Vec<WholeMessage> {
        let of_kind = |log: &KindLog| {
            let has_gaps = log.halvings > 0 || log.full_until.is_some_and(|it| it < u32::MAX);
            let numbered = |it: &WholeMessage| WholeMessage {
                run: if has_gaps { it.run + 1 } else { 0 },
                ..it.clone()
            };
            log.messages.iter().map(numbered).collect::<Vec<_>>()
        };
        let mut all: Vec<WholeMessage> = self.kinds[side].values().flat_map(of_kind).collect();
        all.sort_by_key(|it| (it.time, it.packet, it.first_bit));
        all
    }

    /// That of the packets from `first` on, with ids that count from there.
    pub(super) fn tail(&self, first: PacketId) -> Box<Self> {
        let mut tail = Box::new(self.clone());
        for log in tail.kinds.iter_mut().flat_map(BTreeMap::values_mut) {
            log.messages.retain(|it| it.packet >= first);
            log.messages
                .iter_mut()
                .for_each(|it| it.packet.0 -= first.0);
        }
        tail
    }
}
