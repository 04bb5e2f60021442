//! Streams of messages that each state their length. Most games on TCP are framed so.

use super::cutting::StreamDirection;
use super::joining::JoinedSample;
use super::lines::Lines;
use super::reader::{ByStream, StreamPiece, StreamReader};
use crate::base::bytes::Field;
use crate::base::side::Side;
use crate::messages::engines::leading::ByLeadingNumber;
use crate::messages::engines::minecraft::Minecraft;
use crate::messages::engines::plain::Unframed;
use crate::messages::engines::web::Web;
use crate::messages::engines::{AfterHeader, choice};
use crate::messages::{Engine, Ledger, MessageParts, MessageReader, ReassemblyBuffer, Unit};
use crate::transports::declared::{
    Carrier, FieldSize, Length, MessageHeader, MessageRun, RunField, RunRole, layouts,
};
use crate::transports::declared_decoders::{DeclaredEngine, split_run};
use crate::transports::{Description, Flow, FlowPacket};

pub(super) const NAME: &str = "length-prefixed";
/// A longer segment may end within a message.
const LEAST_FULL_SEGMENT: usize = 1200;

/// The reader of streams whose framing is declared or inferred.
pub(crate) struct FramedStreams {
    /// `None` where it is not known, and each piece counts as a message.
    run: Option<MessageRun>,
    /// What a profile could declare for it, if it is inferred.
    inferred: Option<MessageRun>,
    /// Of the profile's protocol, where the reader is not its own.
    declared_name: Option<String>,
    /// Where each message is a line of JSON.
    lines: Option<Lines>,
    directions: ByStream<StreamDirection>,
    reader: MessageReader,
}

/// The usual ways to write a length. The widest come first, since the low bytes of a wide one can pass for a narrow one.
fn prefixes() -> impl Iterator<Item = MessageRun> {
    let fixed = [4, 2].into_iter().flat_map(|width| {
        [true, false].map(|is_big_endian| FieldSize::Bytes {
            width,
            is_big_endian,
        })
    });
    let forms = fixed
        .flat_map(|size| [(size, false), (size, true)])
        .chain([(FieldSize::Varint, false)]);
    forms.map(|(size, includes_header)| {
        let length = Length {
            includes_header,
            includes_later_fields: !includes_header,
            is_always_present: true,
            ..Length::default()
        };
        MessageRun {
            fields: vec![RunField::new("size", size, RunRole::Length(length))],
            ..MessageRun::default()
        }
    })
}

/// The header of the message at the start of `bytes`.
fn head(prefix: &MessageRun, bytes: &[u8]) -> Option<MessageHeader> {
    prefix
        .head(bytes, 0, ReassemblyBuffer::MOST_BYTES * 8, |_, _, _| {})
        .ok()
}

/// The bodies of the sample's messages, if at least that share of it is framed so.
fn units_in<'a>(
    run: &MessageRun,
    sample: &'a JoinedSample,
    least_share: f64,
) -> Option<Vec<Unit<'a>>> {
    let whole = sample.whole_runs(|bytes| {
        head(run, bytes)
            .filter(|it| it.body < it.end)
            .map(|it| it.end / 8)
    });
    let mut units = Vec::new();
    for &(side, bytes) in whole.hold(least_share).then_some(&whole.runs)? {
        let bodies = run
            .heads(bytes, 0, bytes.len())
            .flatten()
            .map(|it| &bytes[it.body / 8..it.end / 8]);
        units.extend(bodies.map(|bytes| Unit {
            side,
            channel: 0,
            bytes,
            len: bytes.len(),
        }));
    }
    Some(units)
}

/// The reader of a run whose type was inferred with its length.
struct InferredTypes(MessageRun);

impl Engine for InferredTypes {
    fn layer(&self) -> Option<&'static str> {
        None
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        split_run(&self.0, 0, unit, parts)
    }
}

impl FramedStreams {
    fn new(run: Option<MessageRun>, inferred: Option<MessageRun>, engine: Box<dyn Engine>) -> Self {
        Self {
            run,
            inferred,
            declared_name: None,
            lines: None,
            directions: ByStream::default(),
            reader: MessageReader::new(engine),
        }
    }

    /// With a length alone, the messages are still told apart by what they hold.
    pub(crate) fn declared(flow: &Flow, engine: DeclaredEngine) -> Self {
        let (run, name) = (
            engine.declaration.messages.clone(),
            engine.declaration.name.clone(),
        );
        let untyped = run.clone().filter(|it| it.type_field().is_none());
        let inner = untyped.and_then(|run| {
            let sample = JoinedSample::of(flow);
            let inner = choice::any_engine(&units_in(&run, &sample, 0.0)?, flow.vocabulary)?;
            let header_len = move |bytes: &[u8]| Some(head(&run, bytes)?.body / 8);
            Some(Box::new(AfterHeader { header_len, inner }) as Box<dyn Engine>)
        });
        Self {
            declared_name: inner.is_some().then_some(name),
            ..Self::new(run, None, inner.unwrap_or(Box::new(engine)))
        }
    }

    /// As the profile declares them inside the carrier, or else as they can be recognised.
    pub(crate) fn inside(flow: &Flow, carrier: Carrier) -> Option<Self> {
        DeclaredEngine::of(flow, Some(carrier))
            .map(|engine| Self::declared(flow, engine))
            .or_else(|| Self::recognise(flow))
    }

    /// Takes each piece for a message, as it often is where those describe themselves.
    pub(crate) fn by_pieces(flow: &Flow) -> Self {
        let units: Vec<Unit> = flow
            .packets
            .iter()
            .map(|it| Unit {
                side: it.side,
                channel: 0,
                bytes: it.payload,
                len: it.len,
            })
            .collect();
        Self::new(
            None,
            None,
            choice::any_engine(&units, flow.vocabulary).unwrap_or_else(|| Box::new(Unframed)),
        )
    }

    /// The flow's packets are stretches of its streams.
    pub(crate) fn recognise(flow: &Flow) -> Option<Self> {
        let in_lines = || {
            Some(Self {
                lines: Some(Lines::recognise(flow)?),
                ..Self::new(None, None, Box::new(Web::of_json()))
            })
        };
        Self::by_prefix(flow).or_else(in_lines).or_else(|| {
            let short = flow
                .packets
                .iter()
                .filter(|it| it.len < LEAST_FULL_SEGMENT && it.is_whole());
            let payloads: Vec<&[u8]> = short.map(|it| it.payload).collect();
            let found = layouts::find(&payloads, true)
                .filter(|it| it.has_types() && it.run.has_whole_bytes())?;
            let engine = InferredTypes(found.run.clone().with_type_named("inferred type"));
            Some(Self::new(
                Some(found.run.clone()),
                Some(found.run),
                Box::new(engine),
            ))
        })
    }

    fn by_prefix(flow: &Flow) -> Option<Self> {
        /// The sample has gaps, and a login may be framed otherwise.
        const LEAST_SHARE: f64 = 0.6;
        let sample = JoinedSample::of(flow);
        let try_out = |prefix: MessageRun| {
            let units = units_in(&prefix, &sample, LEAST_SHARE)?;
            let engine = choice::any_engine(&units, flow.vocabulary);
            // Where all have one size, a constant could pass for their length.
            (engine.is_some() || units.iter().any(|it| it.len != units[0].len))
                .then_some((prefix, units, engine))
        };
        let (prefix, units, engine) = prefixes().find_map(try_out)?;
        let mut inferred = prefix.clone();
        let inner: Box<dyn Engine> = match engine {
            Some(engine) => engine,
            None if prefix.fields[0].size == FieldSize::Varint && Minecraft::is_marked(&units) => {
                Box::new(Minecraft::default())
            }
            None => {
                let leading = ByLeadingNumber::find(&units);
                let size = |width: usize| FieldSize::Bytes {
                    width,
                    is_big_endian: width > 1 && leading.width > 1,
                };
                let counter = RunField {
                    role: None,
                    ..RunField::new("number", size(leading.offset), RunRole::Type)
                };
                inferred
                    .fields
                    .extend((leading.offset > 0).then_some(counter));
                inferred
                    .fields
                    .push(RunField::new("kind", size(leading.width), RunRole::Type));
                Box::new(leading)
            }
        };
        let run = prefix.clone();
        let header_len = move |bytes: &[u8]| Some(head(&prefix, bytes)?.body / 8);
        Some(Self::new(
            Some(run),
            Some(inferred),
            Box::new(AfterHeader { header_len, inner }),
        ))
    }
}

impl StreamReader for FramedStreams {
    fn describe(&self) -> Description {
        let mut layers = self
            .inferred
            .iter()
            .map(|_| NAME.into())
            .chain(self.declared_name.clone().map(Into::into))
            .chain(self.lines.iter().map(|_| super::lines::NAME.into()))
            .chain(self.reader.layer());
        let outer = layers
            .next()
            .map_or_else(Description::unknown, Description::of);
        Description {
            framing: self.inferred.clone().map(Box::new),
            ..outer.carrying(layers)
        }
    }

    fn start(&mut self, stream: u64, side: Side) {
        if let Some(run) = &self.run {
            *self.directions.of(stream, side) = StreamDirection::at_start(run);
        }
    }

    fn feed(&mut self, piece: StreamPiece, ledger: &mut Ledger) {
        match &self.run {
            Some(run) => self.directions.of(piece.stream, piece.side).feed(
                run,
                piece,
                &mut self.reader,
                ledger,
            ),
            None if let Some(lines) = &mut self.lines => {
                lines.feed(piece, &mut self.reader, ledger)
            }
            None if piece.is_cut() || piece.bytes.is_empty() => {}
            None => {
                let mut alone = ReassemblyBuffer::default();
                alone.push(piece.bytes, piece.origin);
                self.reader
                    .streamed(piece.side, &mut alone, piece.bytes.len(), true, ledger);
            }
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        let mut fields = Vec::new();
        if let Some(run) = self
            .run
            .as_ref()
            .filter(|it| it.heads(seen.payload, 0, seen.len).all(|head| head.is_ok()))
        {
            run.describe(seen.payload, 0, seen.len, &mut fields);
        }
        fields
    }
}
