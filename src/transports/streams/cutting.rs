//! Cuts one direction of a stream into the messages of a run, and finds their starts again after a hole.

use std::collections::VecDeque;

use super::reader::StreamPiece;
use crate::base::side::Side;
use crate::messages::{Ledger, MessageKind, MessageReader, ReassemblyBuffer};
use crate::transports::declared::{FramingError, MessageHeader, MessageRun};

/// A place is taken for the start of a message once the messages from there have ended with a segment so often,
const SURE_SEGMENT_ENDS: usize = 2;
/// or once so many in a row have a type that the declaration knows.
const SURE_KNOWN_TYPES: usize = 8;
/// Bounds on the search for such a place: the segments that are held, the bytes that are tried in the first of them,
/// and the messages that are followed from each.
const MOST_SEGMENTS: usize = 16;
const MOST_BYTES_TRIED: usize = 1500;
const MOST_FOLLOWED: usize = 1000;

/// One direction of the stream.
#[derive(Default)]
pub(super) struct StreamDirection {
    stream: ReassemblyBuffer,
    /// Bytes still to pass over before the next message. `None` in a capture that starts late, and after a hole.
    next_message: Option<usize>,
    /// While that is unknown, the lengths of the segments in `stream`.
    segments: VecDeque<usize>,
}

fn head_at(run: &MessageRun, bytes: &[u8], at: usize) -> Result<MessageHeader, FramingError> {
    run.head(
        bytes,
        at * 8,
        (at + ReassemblyBuffer::MOST_BYTES) * 8,
        |_, _, _| {},
    )
}

fn is_known(run: &MessageRun, head: &MessageHeader) -> bool {
    let typed = run.type_field().zip(head.type_value);
    typed.is_some_and(|(field, value)| {
        field.names.contains_key(&value) || run.sizes.contains_key(&value)
    })
}

impl StreamDirection {
    /// At its first byte.
    pub(super) fn at_start(run: &MessageRun) -> Self {
        Self {
            next_message: Some(run.offset),
            ..Self::default()
        }
    }

    pub(super) fn feed(
        &mut self,
        run: &MessageRun,
        piece: StreamPiece,
        reader: &mut MessageReader,
        ledger: &mut Ledger,
    ) {
        if !piece.follows || piece.is_cut() {
            *self = Self::default();
        }
        if piece.is_cut() {
            return;
        }
        self.stream.push(piece.bytes, piece.origin);
        if self.next_message.is_none() {
            self.segments.push_back(piece.bytes.len());
            self.find_step(run);
        }
        self.read_messages(run, piece.side, reader, ledger);
    }

    fn find_step(&mut self, run: &MessageRun) {
        if self.segments.len() > MOST_SEGMENTS {
            let oldest = self.segments.pop_front().unwrap_or(0);
            self.stream.take(oldest, |_| {});
        }
        let ends: Vec<usize> = (self.segments.iter())
            .scan(0, |end, len| {
                *end += len;
                Some(*end)
            })
            .collect();
        // Every byte is tried only against known types: among so many, some end with a segment by chance.
        let by_types = |&start: &usize| {
            self.heads_from(run, start)
                .take(SURE_KNOWN_TYPES)
                .take_while(|head| is_known(run, head))
                .count()
                == SURE_KNOWN_TYPES
        };
        let by_ends = |&start: &usize| {
            let heads = self.heads_from(run, start).take(MOST_FOLLOWED);
            // A run of zeros would pass for empty messages, which end everywhere.
            let on_ends =
                heads.filter(|head| head.end > head.body && ends.contains(&(head.end / 8)));
            on_ends.count() >= SURE_SEGMENT_ENDS
        };
        let start = (std::iter::once(0).chain(ends.iter().copied()).find(by_ends))
            .or_else(|| (0..ends[0].min(MOST_BYTES_TRIED)).find(by_types));
        if let Some(start) = start {
            self.stream.take(start, |_| {});
            self.segments.clear();
            self.next_message = Some(0);
        }
    }

    fn heads_from(&self, run: &MessageRun, start: usize) -> impl Iterator<Item = MessageHeader> {
        let bytes = self.stream.bytes();
        run.heads(bytes, start, bytes.len()).map_while(Result::ok)
    }

    fn read_messages(
        &mut self,
        run: &MessageRun,
        side: Side,
        reader: &mut MessageReader,
        ledger: &mut Ledger,
    ) {
        let Some(ahead) = &mut self.next_message else {
            return;
        };
        let passed = self.stream.bytes().len().min(*ahead);
        self.stream.charge(MessageKind::UPKEEP, passed, ledger);
        *ahead -= passed;
        loop {
            match head_at(run, self.stream.bytes(), 0) {
                Ok(head) if head.end / 8 <= self.stream.bytes().len() => {
                    reader.streamed(side, &mut self.stream, head.end / 8, true, ledger);
                }
                Ok(_) | Err(FramingError::Cut) => return,
                Err(_) => return *self = Self::default(),
            }
        }
    }
}
