//! A run of messages, each of which starts with the same fields.

use std::collections::BTreeMap;

use super::{FieldCondition, TypeField, ValueNames, holds, text};
use crate::base::bits::BitReader;
use crate::base::bytes::Field;
use crate::messages::{MessageKind, MessageKinds};

/// The layout of the messages that follow each other in a datagram or a stream.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MessageRun {
    /// Bytes before the first message: of each datagram, or once at the start of a stream.
    pub offset: usize,
    pub bit_order: BitOrder,
    pub fields: Vec<RunField>,
    /// By type, the bytes after the fields.
    pub sizes: BTreeMap<u64, u64>,
    /// The datagrams that hold messages, if not all do.
    pub when: Option<FieldCondition>,
}

/// Which bit of a byte is read first.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BitOrder {
    #[default]
    LowFirst,
    HighFirst,
}

/// One field of a message's header.
#[derive(Clone, Debug, PartialEq)]
pub struct RunField {
    pub name: String,
    pub size: FieldSize,
    pub role: Option<RunRole>,
    pub names: ValueNames,
}

/// How long a field of a message's header is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FieldSize {
    Bits(usize),
    Bytes {
        width: usize,
        is_big_endian: bool,
    },
    /// LEB128.
    Varint,
}

/// What a field of a message's header means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunRole {
    Type,
    Length(Length),
}

/// How a length field counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Length {
    pub is_in_bits: bool,
    pub includes_header: bool,
    /// It counts from the end of its own field.
    pub includes_later_fields: bool,
    /// Whether the field is on the wire even for a type that has a size.
    pub is_always_present: bool,
}

/// What a message's fields say. Places are in bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MessageHeader {
    pub type_value: Option<u64>,
    pub start: usize,
    pub body: usize,
    pub end: usize,
}

/// Why no message can be read at some place.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum FramingError {
    #[error("the bytes end within a message's fields")]
    Cut,
    #[error("a varint is longer than 64 bits")]
    EndlessVarint,
    #[error("type {0} has no size")]
    NoSize(u64),
    #[error("a length is shorter than the fields that it includes")]
    TooShort,
    #[error("a message runs past the end")]
    TooLong,
}

impl RunField {
    pub fn new(name: &str, size: FieldSize, role: RunRole) -> Self {
        Self {
            name: name.to_owned(),
            size,
            role: Some(role),
            names: ValueNames::new(),
        }
    }
}

impl FieldSize {
    /// For a varint, the fewest.
    pub fn bits(self) -> usize {
        match self {
            Self::Bits(bits) => bits,
            Self::Bytes { width, .. } => width * 8,
            Self::Varint => 8,
        }
    }

    #[inline]
    fn read(self, bits: &mut BitReader, order: BitOrder) -> Result<u64, FramingError> {
        let mut take = |count: usize| {
            match order {
                BitOrder::LowFirst => bits.low_first(count),
                BitOrder::HighFirst => bits.high_first(count),
            }
            .ok_or(FramingError::Cut)
        };
        match self {
            Self::Bits(count) => take(count),
            Self::Bytes {
                width,
                is_big_endian,
            } => {
                let value = take(width * 8)?;
                Ok(if is_big_endian == (order == BitOrder::HighFirst) {
                    value
                } else {
                    value.swap_bytes() >> (64 - width * 8)
                })
            }
            Self::Varint => {
                let mut value = 0;
                for shift in (0..u64::BITS).step_by(7) {
                    let byte = take(8)?;
                    value |= (byte & 0x7f) << shift;
                    if byte < 0x80 {
                        return Ok(value);
                    }
                }
                Err(FramingError::EndlessVarint)
            }
        }
    }
}

impl MessageRun {
    pub fn type_field(&self) -> Option<TypeField<'_>> {
        let field = self
            .fields
            .iter()
            .find(|field| field.role == Some(RunRole::Type))?;
        Some(TypeField {
            name: &field.name,
            names: &field.names,
        })
    }

    pub fn has_length(&self) -> bool {
        self.fields
            .iter()
            .any(|field| matches!(field.role, Some(RunRole::Length(_))))
    }

    /// Whether it can tell where a message ends.
    pub fn frames(&self) -> bool {
        self.has_length() || !self.sizes.is_empty()
    }

    /// Whether each message starts on a byte, whichever of its fields it has.
    pub fn has_whole_bytes(&self) -> bool {
        let is_odd = |field: &RunField| match field.role {
            Some(RunRole::Length(length)) => {
                length.is_in_bits
                    || !length.is_always_present
                        && !self.sizes.is_empty()
                        && !field.size.bits().is_multiple_of(8)
            }
            _ => false,
        };
        self.fields
            .iter()
            .map(|it| it.size.bits())
            .sum::<usize>()
            .is_multiple_of(8)
            && !self.fields.iter().any(is_odd)
    }

    /// Unnamed types are shown under their field's name.
    pub(crate) fn with_type_named(mut self, name: &str) -> Self {
        for field in self
            .fields
            .iter_mut()
            .filter(|it| it.role == Some(RunRole::Type))
        {
            field.name = name.to_owned();
        }
        self
    }

    pub fn applies_to(&self, payload: &[u8]) -> bool {
        holds(self.when.as_ref(), payload)
    }

    #[inline]
    pub(crate) fn kind(&self, head: &MessageHeader, kinds: &mut MessageKinds) -> MessageKind {
        match self.type_field().zip(head.type_value) {
            Some((field, value)) => field.kind(value, kinds),
            None => kinds.named("message"),
        }
    }

    /// Reads the message at bit `start`, which must end by bit `limit`. `each` gets every field's position in
    /// `fields`, its value and its bits.
    #[inline]
    pub(crate) fn head(
        &self,
        bytes: &[u8],
        start: usize,
        limit: usize,
        mut each: impl FnMut(usize, u64, std::ops::Range<usize>),
    ) -> Result<MessageHeader, FramingError> {
        let mut bits = BitReader::new(bytes);
        bits.end = bits.end.min(limit);
        bits.at = start;
        let (mut type_value, mut size, mut length) = (None, None, None);
        for (position, field) in self.fields.iter().enumerate() {
            if let Some(RunRole::Length(length)) = field.role
                && size.is_some()
                && !length.is_always_present
            {
                continue;
            }
            let from = bits.at;
            let value = field.size.read(&mut bits, self.bit_order)?;
            each(position, value, from..bits.at);
            match field.role {
                Some(RunRole::Type) => (type_value, size) = (Some(value), self.sizes.get(&value)),
                Some(RunRole::Length(how)) => {
                    let counted_from = match how {
                        Length {
                            includes_header: true,
                            ..
                        } => Some(start),
                        _ => how.includes_later_fields.then_some(bits.at),
                    };
                    length = Some((value, how, counted_from))
                }
                None => {}
            }
        }
        let body = bits.at;
        let (from, len) = match (size, length, type_value) {
            (Some(bytes), ..) => (body, bytes.saturating_mul(8)),
            (None, Some((value, how, counted_from)), _) => (
                counted_from.unwrap_or(body),
                value.saturating_mul(if how.is_in_bits { 1 } else { 8 }),
            ),
            (None, None, Some(value)) if !self.sizes.is_empty() => {
                return Err(FramingError::NoSize(value));
            }
            // With no length and no sizes, a message takes all that is left.
            _ => (body, (limit - body) as u64),
        };
        match (from as u64).saturating_add(len) {
            end if end > limit as u64 => Err(FramingError::TooLong),
            end if end < body as u64 => Err(FramingError::TooShort),
            end => Ok(MessageHeader {
                type_value,
                start,
                body,
                end: end as usize,
            }),
        }
    }

    /// The messages from byte `from` up to byte `len`, of which `bytes` is what the capture holds. A misfit ends them.
    #[inline]
    pub fn heads(
        &self,
        bytes: &[u8],
        from: usize,
        len: usize,
    ) -> impl Iterator<Item = Result<MessageHeader, FramingError>> {
        let (mut next, limit) = (Some(from * 8), len * 8);
        std::iter::from_fn(move || {
            // Less than a byte at the end only fills the last byte up.
            let start = next.take().filter(|start| start + 8 <= limit)?;
            let head = self.head(bytes, start, limit, |_, _, _| {});
            next = head.ok().map(|head| head.end);
            Some(head)
        })
    }

    /// Gives `each` the fields of the messages from byte `from`: their position in `fields`, value and bits.
    pub fn visit_fields(
        &self,
        bytes: &[u8],
        from: usize,
        len: usize,
        mut each: impl FnMut(usize, u64, std::ops::Range<usize>),
    ) {
        for head in self.heads(bytes, from, len).flatten() {
            self.head(bytes, head.start, head.end, &mut each).ok();
        }
    }

    pub(crate) fn describe(&self, bytes: &[u8], from: usize, len: usize, into: &mut Vec<Field>) {
        self.visit_fields(bytes, from, len, |position, value, bits| {
            let field = &self.fields[position];
            into.push(Field {
                name: field.name.clone(),
                value: text(&field.names, value),
                bytes: bits.start / 8..bits.end.div_ceil(8),
            })
        });
    }
}
