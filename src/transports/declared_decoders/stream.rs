//! Declared messages on TCP, where they run on across segments.

use std::collections::VecDeque;

use crate::base::bytes::Field;
use crate::headers::Tcp;
use crate::messages::engines::MessagePart;
use crate::messages::{InOrder, Ledger, MessageKind, PayloadRange, ReassemblyBuffer};
use crate::transports::declared::{FramingError, MessageHeader, MessageRun};
use crate::transports::streams::tcp_stream;
use crate::transports::{Decoder, Description, FlowPacket, Observations, Purpose};

/// A place is taken for the start of a message once the messages from there have ended with a segment so often,
const SURE_SEGMENT_ENDS: usize = 2;
/// or once so many in a row have a type that the declaration knows.
const SURE_KNOWN_TYPES: usize = 8;
/// Bounds on the search for such a place: the segments that are held, the bytes that are tried in the first of them,
/// and the messages that are followed from each.
const MOST_SEGMENTS: usize = 16;
const MOST_BYTES_TRIED: usize = 1500;
const MOST_FOLLOWED: usize = 1000;

/// The decoder of a TCP protocol that a profile declares.
pub(super) struct DeclaredStream {
    name: String,
    run: MessageRun,
    order: [InOrder; 2],
    halves: [StreamDirection; 2],
}

/// One direction of the stream.
#[derive(Default)]
struct StreamDirection {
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
    fn feed(
        &mut self,
        run: &MessageRun,
        bytes: &[u8],
        origin: PayloadRange,
        follows: bool,
        ledger: &mut Ledger,
    ) {
        let is_cut = bytes.len() < origin.len as usize;
        if !follows || is_cut {
            *self = Self::default();
        }
        if is_cut {
            return;
        }
        self.stream.push(bytes, origin);
        if self.next_message.is_none() {
            self.segments.push_back(bytes.len());
            self.find_step(run);
        }
        self.read_messages(run, ledger);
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

    fn read_messages(&mut self, run: &MessageRun, ledger: &mut Ledger) {
        let Some(ahead) = &mut self.next_message else {
            return;
        };
        let passed = self.stream.bytes().len().min(*ahead);
        self.stream.charge(MessageKind::UPKEEP, passed, ledger);
        *ahead -= passed;
        loop {
            match head_at(run, self.stream.bytes(), 0) {
                Ok(head) if head.end / 8 <= self.stream.bytes().len() => {
                    let part = MessagePart {
                        kind: run.kind(&head, &mut ledger.kinds),
                        start: 0,
                        body: head.body / 8,
                        end: head.end / 8,
                        has_more: false,
                    };
                    self.stream.charge_parts(&[part], part.end, true, ledger);
                }
                Ok(_) | Err(FramingError::Cut) => return,
                Err(_) => return *self = Self::default(),
            }
        }
    }
}

impl DeclaredStream {
    pub(super) fn new(name: &str, run: &MessageRun) -> Self {
        Self {
            name: name.to_owned(),
            run: run.clone(),
            order: Default::default(),
            halves: Default::default(),
        }
    }
}

impl Decoder for DeclaredStream {
    fn describe(&self) -> Description {
        Description {
            purpose: Purpose::Declared,
            reads_messages: true,
            ..Description::of(self.name.clone())
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let (order, half) = (&mut self.order[seen.side], &mut self.halves[seen.side]);
        if seen.tcp.flags & Tcp::SYN != 0 {
            *order = InOrder::default();
            *half = StreamDirection {
                next_message: Some(self.run.offset),
                ..StreamDirection::default()
            };
        }
        tcp_stream::feed(
            order,
            seen,
            &mut out.ledger,
            |bytes, origin, follows, ledger| half.feed(&self.run, bytes, origin, follows, ledger),
        );
    }

    /// A segment is shown apart from its stream, so only one that holds whole messages has fields.
    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        let mut fields = Vec::new();
        if (self.run.heads(seen.payload, 0, seen.len)).all(|head| head.is_ok()) {
            self.run.describe(seen.payload, 0, seen.len, &mut fields);
        }
        fields
    }
}
