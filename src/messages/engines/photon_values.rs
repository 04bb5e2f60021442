//! Photon's two ways of writing typed values, as far as is needed to pass over one or to read a small one.

use crate::base::bytes::ByteReader;

/// The version of Photon's binary protocol.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PhotonSerialization {
    V16,
    V18,
}

/// Real values nest a few deep.
const DEEPEST: usize = 8;

/// A parameter of a Photon message, as far as naming needs it.
#[derive(Clone, Copy)]
pub(super) enum PhotonValue<'a> {
    Number(u64),
    Text(&'a [u8]),
    /// With its entries, and where they start.
    Table(u64, ByteReader<'a>),
    Other,
}

impl PhotonSerialization {
    /// The number of a message's parameters.
    pub(super) fn parameters(self, reader: &mut ByteReader) -> Option<u64> {
        reader.be(if self == Self::V16 { 2 } else { 1 })
    }

    pub(super) fn typed<'a>(
        self,
        reader: &mut ByteReader<'a>,
        depth: usize,
    ) -> Option<PhotonValue<'a>> {
        let kind = reader.byte()?;
        self.value(kind, reader, depth)
    }

    fn value<'a>(
        self,
        kind: u8,
        reader: &mut ByteReader<'a>,
        depth: usize,
    ) -> Option<PhotonValue<'a>> {
        if depth > DEEPEST {
            return None;
        }
        if self == Self::V16 {
            self.value_16(kind, reader, depth + 1)
        } else {
            self.value_18(kind, reader, depth + 1)
        }
    }

    /// So many values of one kind, or each with its own.
    fn pass<'a>(
        self,
        count: u64,
        kind: Option<u8>,
        reader: &mut ByteReader<'a>,
        depth: usize,
    ) -> Option<PhotonValue<'a>> {
        for _ in 0..count {
            let start = reader.at;
            match kind {
                Some(kind) => self.value(kind, reader, depth)?,
                None => self.typed(reader, depth)?,
            };
            if reader.at == start {
                break;
            }
        }
        Some(PhotonValue::Other)
    }

    fn table<'a>(
        self,
        entries: u64,
        reader: &mut ByteReader<'a>,
        depth: usize,
    ) -> Option<PhotonValue<'a>> {
        let start = *reader;
        self.pass(entries.checked_mul(2)?, None, reader, depth)?;
        Some(PhotonValue::Table(entries, start))
    }

    fn value_16<'a>(
        self,
        kind: u8,
        reader: &mut ByteReader<'a>,
        depth: usize,
    ) -> Option<PhotonValue<'a>> {
        let len = match kind {
            b'b' | b'o' => return reader.be(1).map(PhotonValue::Number),
            b'k' => return reader.be(2).map(PhotonValue::Number),
            b'i' => return reader.be(4).map(PhotonValue::Number),
            b's' => {
                return reader
                    .be(2)
                    .and_then(|len| reader.take(len))
                    .map(PhotonValue::Text);
            }
            b'h' => return self.table(reader.be(2)?, reader, depth),
            b'z' => return self.pass(reader.be(2)?, None, reader, depth),
            b'y' => return self.pass(reader.be(2)?, Some(reader.byte()?), reader, depth),
            b'*' | 0 => 0,
            b'f' => 4,
            b'l' | b'd' => 8,
            b'x' => reader.be(4)?,
            b'n' => reader.be(4)? * 4,
            b'c' => reader.byte().and_then(|_| reader.be(2))?,
            _ => return None,
        };
        reader.take(len).map(|_| PhotonValue::Other)
    }

    fn value_18<'a>(
        self,
        kind: u8,
        reader: &mut ByteReader<'a>,
        depth: usize,
    ) -> Option<PhotonValue<'a>> {
        const ARRAY_OF: u8 = 0x40;
        let len = match kind {
            2 | 3 | 11 | 12 | 15 | 16 => return reader.le(1).map(PhotonValue::Number),
            4 | 13 | 14 | 17 | 18 => return reader.le(2).map(PhotonValue::Number),
            9 | 10 => {
                return reader
                    .varint()
                    .map(|zigzag| PhotonValue::Number(zigzag / 2));
            }
            27..=34 => return Some(PhotonValue::Number(0)),
            7 => {
                return reader
                    .varint()
                    .and_then(|len| reader.take(len))
                    .map(PhotonValue::Text);
            }
            21 => return self.table(reader.varint()?, reader, depth),
            23 => return self.pass(reader.varint()?, None, reader, depth),
            8 => 0,
            5 => 4,
            6 => 8,
            19 => reader.byte().and_then(|_| reader.varint())?,
            0x80.. => reader.varint()?,
            // Booleans are packed eight to a byte.
            0x42 => reader.varint()?.div_ceil(8),
            0x43 => reader.varint()?,
            0x44..=0x4a | 0x55 => {
                return self.pass(reader.varint()?, Some(kind - ARRAY_OF), reader, depth);
            }
            _ => return None,
        };
        reader.take(len).map(|_| PhotonValue::Other)
    }
}
