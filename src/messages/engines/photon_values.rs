//! Photon's two ways of writing typed values, token by token.

use crate::base::bytes::ByteReader;

/// The version of Photon's binary protocol.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PhotonSerialization {
    V16,
    V18,
}

/// Real values nest a few deep.
const DEEPEST: usize = 8;

/// The type that all items have. With `None`, each starts with its own.
pub(crate) type ItemType = Option<u8>;

/// A value, or the start of one that holds others.
#[derive(Clone, Copy)]
pub(crate) enum PhotonValue<'a> {
    Null,
    Bool(bool),
    Number(i64),
    /// With its width in bytes.
    Float(f64, usize),
    /// One of PUN's vectors or rotations, which ends with so many floats.
    Floats(usize),
    Text(&'a [u8]),
    Bytes,
    List(u64, ItemType),
    /// With its number of entries, and the types of its keys and values.
    Table(u64, [ItemType; 2]),
}

fn custom<'a>(code: u8, len: u64, reader: &mut ByteReader<'a>) -> Option<PhotonValue<'a>> {
    reader.take(len)?;
    Some(match (code, len) {
        (b'W', 8) | (b'V', 12) | (b'Q', 16) => PhotonValue::Floats(len as usize / 4),
        _ => PhotonValue::Bytes,
    })
}

fn item_type(reader: &mut ByteReader) -> Option<ItemType> {
    Some(Some(reader.byte()?).filter(|it| !matches!(it, 0 | b'*')))
}

fn token_16<'a>(kind: u8, reader: &mut ByteReader<'a>) -> Option<PhotonValue<'a>> {
    Some(match kind {
        b'*' | 0 => PhotonValue::Null,
        b'o' => PhotonValue::Bool(reader.byte()? > 0),
        b'b' => PhotonValue::Number(reader.byte()?.into()),
        b'k' => PhotonValue::Number((reader.be(2)? as i16).into()),
        b'i' => PhotonValue::Number((reader.be(4)? as i32).into()),
        b'l' => PhotonValue::Number(reader.be(8)? as i64),
        b'f' => PhotonValue::Float(f32::from_bits(reader.be(4)? as u32).into(), 4),
        b'd' => PhotonValue::Float(f64::from_bits(reader.be(8)?), 8),
        b's' => PhotonValue::Text(reader.be(2).and_then(|len| reader.take(len))?),
        b'x' => custom(0, reader.be(4)?, reader)?,
        b'c' => custom(reader.byte()?, reader.be(2)?, reader)?,
        b'z' => PhotonValue::List(reader.be(2)?, None),
        b'y' => PhotonValue::List(reader.be(2)?, Some(reader.byte()?)),
        b'a' => PhotonValue::List(reader.be(2)?, Some(b's')),
        b'n' => PhotonValue::List(reader.be(4)?, Some(b'i')),
        b'h' => PhotonValue::Table(reader.be(2)?, [None; 2]),
        b'D' => {
            let types = [item_type(reader)?, item_type(reader)?];
            PhotonValue::Table(reader.be(2)?, types)
        }
        _ => return None,
    })
}

fn token_18<'a>(kind: u8, reader: &mut ByteReader<'a>) -> Option<PhotonValue<'a>> {
    const ARRAY_OF: u8 = 0x40;
    const CUSTOM: u8 = 0x80;
    Some(match kind {
        8 => PhotonValue::Null,
        2 => PhotonValue::Bool(reader.byte()? > 0),
        27 | 28 => PhotonValue::Bool(kind == 28),
        3 | 11 | 15 => PhotonValue::Number(reader.byte()?.into()),
        12 | 16 => PhotonValue::Number(-i64::from(reader.byte()?)),
        13 | 17 => PhotonValue::Number(reader.le(2)? as i64),
        14 | 18 => PhotonValue::Number(-(reader.le(2)? as i64)),
        4 => PhotonValue::Number((reader.le(2)? as i16).into()),
        9 | 10 => PhotonValue::Number(crate::base::bytes::unzigzag(reader.varint()?)),
        // Zeros have a type for each width, and no bytes.
        29..=34 => PhotonValue::Number(0),
        5 => PhotonValue::Float(f32::from_bits(reader.le(4)? as u32).into(), 4),
        6 => PhotonValue::Float(f64::from_bits(reader.le(8)?), 8),
        7 => PhotonValue::Text(reader.varint().and_then(|len| reader.take(len))?),
        19 => custom(reader.byte()?, reader.varint()?, reader)?,
        CUSTOM.. => custom(kind - CUSTOM, reader.varint()?, reader)?,
        // Booleans are packed eight to a byte.
        0x42 => custom(0, reader.varint()?.div_ceil(8), reader)?,
        0x43 => custom(0, reader.varint()?, reader)?,
        0x44..=0x4a | 0x55 => PhotonValue::List(reader.varint()?, Some(kind - ARRAY_OF)),
        23 | ARRAY_OF => PhotonValue::List(reader.varint()?, None),
        21 => PhotonValue::Table(reader.varint()?, [None; 2]),
        20 => {
            let types = [item_type(reader)?, item_type(reader)?];
            PhotonValue::Table(reader.varint()?, types)
        }
        _ => return None,
    })
}

impl PhotonSerialization {
    /// The number of a message's parameters.
    pub(crate) fn parameters(self, reader: &mut ByteReader) -> Option<u64> {
        reader.be(if self == Self::V16 { 2 } else { 1 })
    }

    /// No container has more items than bytes are left, which bounds the work on damaged ones.
    pub(crate) fn token<'a>(
        self,
        kind: ItemType,
        reader: &mut ByteReader<'a>,
    ) -> Option<PhotonValue<'a>> {
        let kind = kind.or_else(|| reader.byte())?;
        let token = if self == Self::V16 {
            token_16(kind, reader)
        } else {
            token_18(kind, reader)
        }?;
        match token {
            PhotonValue::List(count, _) | PhotonValue::Table(count, _)
                if count > reader.rest().len() as u64 =>
            {
                None
            }
            _ => Some(token),
        }
    }

    /// Passes over one value, and returns its first token.
    pub(crate) fn skip<'a>(
        self,
        kind: ItemType,
        reader: &mut ByteReader<'a>,
        depth: usize,
    ) -> Option<PhotonValue<'a>> {
        let token = self.token(kind, reader).filter(|_| depth <= DEEPEST)?;
        let (count, types) = match &token {
            PhotonValue::List(count, kind) => (*count, std::slice::from_ref(kind)),
            PhotonValue::Table(count, types) => (*count, &types[..]),
            _ => return Some(token),
        };
        for _ in 0..count {
            let start = reader.at;
            for &kind in types {
                self.skip(kind, reader, depth + 1)?;
            }
            if reader.at == start {
                break;
            }
        }
        Some(token)
    }
}
