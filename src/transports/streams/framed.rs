//! A TCP stream of messages that each follow their length. Most games on TCP are framed so.

use super::tcp_stream;
use crate::base::bytes::{ByteReader, Field, within};
use crate::base::side::Side;
use crate::headers::Tcp;
use crate::messages::engines::{
    self, AfterHeader, minecraft::Minecraft, mirror::Mirror, plain::ByFirstByte, web::Web,
};
use crate::messages::{
    Engine, InOrder, Ledger, MessageReader, PayloadRange, ReassemblyBuffer, Unit,
};
use crate::transports::{Decoder, Description, Flow, FlowPacket, Observations, Protocol, Purpose};

const NAME: &str = "length-prefixed";
pub(crate) const PROTOCOL: Protocol = Protocol::new(&[NAME, "minecraft"], recognise);

/// How a length is written.
#[derive(Clone, Copy, PartialEq)]
enum Prefix {
    Varint,
    Bytes {
        width: usize,
        is_big_endian: bool,
        counts_itself: bool,
    },
}

impl Prefix {
    /// The widest first, since the low bytes of a wide length can pass for a narrow one.
    fn all() -> impl Iterator<Item = Self> {
        let forms = [4, 2]
            .into_iter()
            .flat_map(|width| [(width, true), (width, false)]);
        let fixed = forms.flat_map(|(width, is_big_endian)| {
            [false, true].map(|counts_itself| Self::Bytes {
                width,
                is_big_endian,
                counts_itself,
            })
        });
        fixed.chain([Self::Varint])
    }

    /// Where the first message's body starts and ends. `None` where the bytes end within the length.
    fn message(self, bytes: &[u8]) -> Option<(usize, usize)> {
        let mut reader = ByteReader::new(bytes, 0);
        let (len, counts_itself) = match self {
            Self::Varint => (reader.varint()?, false),
            Self::Bytes {
                width,
                is_big_endian: true,
                counts_itself,
            } => (reader.be(width)?, counts_itself),
            Self::Bytes {
                width,
                counts_itself,
                ..
            } => (reader.le(width)?, counts_itself),
        };
        let len = len.min(ReassemblyBuffer::MOST_BYTES as u64) as usize;
        Some((reader.at, if counts_itself { len } else { reader.at + len }))
    }

    /// The places of the messages' bodies, if they fill the segment exactly.
    fn bodies(self, segment: &[u8]) -> Option<Vec<std::ops::Range<usize>>> {
        let (mut at, mut bodies) = (0, Vec::new());
        while at < segment.len() {
            let (body, end) = self
                .message(&segment[at..])
                .filter(|(body, end)| body < end)?;
            bodies.push(at + body..at + end);
            at += end;
        }
        (at == segment.len()).then_some(bodies)
    }
}

/// One direction of the stream.
#[derive(Default)]
struct FramedDirection {
    stream: ReassemblyBuffer,
    /// Whether `stream` starts with a length.
    is_in_step: bool,
}

struct Framed {
    prefix: Prefix,
    order: [InOrder; 2],
    halves: [FramedDirection; 2],
    reader: MessageReader,
}

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    /// A full segment may end within a message. Of the others, so many must be whole messages.
    const LEAST_SHARE: f64 = 0.8;
    const LEAST_FULL_SEGMENT: usize = 1200;
    let short: Vec<FlowPacket> = flow
        .packets
        .iter()
        .filter(|it| (1..LEAST_FULL_SEGMENT).contains(&it.len))
        .copied()
        .collect();
    let sample = Flow {
        packets: &short,
        ..*flow
    };
    let units_by = |prefix: Prefix| {
        let whole = short.iter().filter(|it| it.is_whole());
        let units = whole.flat_map(|seen| {
            let bodies = prefix.bodies(seen.payload).unwrap_or_default().into_iter();
            bodies.map(|body| Unit {
                side: seen.side,
                channel: 0,
                len: body.len(),
                bytes: &seen.payload[body],
            })
        });
        units.collect::<Vec<_>>()
    };
    // Where all have one size, a constant could pass for their length.
    let varies = |units: &Vec<Unit>| units.iter().any(|it| it.len != units[0].len);
    let fitting = Prefix::all().filter(|it| {
        sample.agrees(LEAST_SHARE, |seen| {
            seen.is_whole() && it.bodies(seen.payload).is_some()
        })
    });
    let (prefix, units) = fitting
        .map(|it| (it, units_by(it)))
        .find(|it| varies(&it.1) || Mirror::is_marked(&it.1))?;
    let is_json = |it: &&Unit| matches!(it.bytes, [b'{', .., b'}'] | [b'[', .., b']']);
    let inner: Box<dyn Engine> =
        if Mirror::is_marked(&units) && engines::fits(&mut Mirror::bare(flow.vocabulary), &units) {
            Box::new(Mirror::bare(flow.vocabulary))
        } else if prefix == Prefix::Varint && Minecraft::is_marked(&units) {
            Box::new(Minecraft)
        } else if units.iter().filter(is_json).count() * 2 > units.len() {
            Box::new(Web::recognise(&[], &units))
        } else {
            Box::new(ByFirstByte)
        };
    let header_len = move |bytes: &[u8]| Some(prefix.message(bytes)?.0);
    Some(Box::new(Framed {
        prefix,
        order: Default::default(),
        halves: Default::default(),
        reader: MessageReader::new(Box::new(AfterHeader { header_len, inner })),
    }))
}

impl FramedDirection {
    fn feed(&mut self, prefix: Prefix, bytes: &[u8], origin: PayloadRange, follows: bool) {
        let is_whole = bytes.len() == origin.len as usize;
        if !follows || !is_whole {
            *self = Self::default();
        }
        self.is_in_step |= is_whole && !bytes.is_empty() && prefix.bodies(bytes).is_some();
        if self.is_in_step {
            self.stream.push(bytes, origin);
        }
    }

    fn read(
        &mut self,
        prefix: Prefix,
        side: Side,
        reader: &mut MessageReader,
        ledger: &mut Ledger,
    ) {
        while let Some((body, end)) = prefix.message(self.stream.bytes()) {
            if end <= body || end >= ReassemblyBuffer::MOST_BYTES {
                *self = Self::default();
            } else if end <= self.stream.bytes().len() {
                reader.streamed(side, &mut self.stream, end, true, ledger);
            } else {
                return;
            }
        }
    }
}

impl Decoder for Framed {
    fn describe(&self) -> Description {
        Description {
            purpose: Purpose::Unknown,
            reads_messages: true,
            ..Description::of(NAME).carrying(self.reader.layer())
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let (order, half) = (&mut self.order[seen.side], &mut self.halves[seen.side]);
        if seen.tcp.flags & Tcp::SYN != 0 {
            (*order, *half) = Default::default();
        }
        tcp_stream::feed(
            order,
            seen,
            &mut out.ledger,
            |bytes, origin, follows, ledger| {
                half.feed(self.prefix, bytes, origin, follows);
                half.read(self.prefix, seen.side, &mut self.reader, ledger);
            },
        );
    }

    /// A segment is shown apart from its stream, so only one that holds whole messages has fields.
    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        let (bodies, mut at) = (self.prefix.bodies(within(seen.payload, 0..seen.len)), 0);
        let field = |body: std::ops::Range<usize>| {
            let start = std::mem::replace(&mut at, body.end);
            Field::new(
                "Length",
                start,
                body.start - start,
                format!("{} bytes", body.len()),
            )
        };
        bodies.unwrap_or_default().into_iter().map(field).collect()
    }
}
