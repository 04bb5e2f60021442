//! Integers at an offset. Each is `None` where the bytes end too early.

use std::ops::Range;

#[inline]
pub(crate) fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

#[inline]
pub(crate) fn le16(bytes: &[u8], at: usize) -> Option<u16> {
    array(bytes, at).map(u16::from_le_bytes)
}

#[inline]
pub(crate) fn be16(bytes: &[u8], at: usize) -> Option<u16> {
    array(bytes, at).map(u16::from_be_bytes)
}

#[inline]
pub(crate) fn le32(bytes: &[u8], at: usize) -> Option<u32> {
    array(bytes, at).map(u32::from_le_bytes)
}

#[inline]
pub(crate) fn be32(bytes: &[u8], at: usize) -> Option<u32> {
    array(bytes, at).map(u32::from_be_bytes)
}

#[inline]
pub(crate) fn le64(bytes: &[u8], at: usize) -> Option<u64> {
    array(bytes, at).map(u64::from_le_bytes)
}

/// An unsigned integer of up to eight bytes, least significant first.
#[inline]
pub(crate) fn le(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    let digits = bytes.get(at..)?.get(..width)?.iter();
    Some(digits.rfold(0, |sum, &byte| sum << 8 | u64::from(byte)))
}

/// An unsigned integer of up to eight bytes, most significant first.
#[inline]
pub(crate) fn be(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    let digits = bytes.get(at..)?.get(..width)?.iter();
    Some(digits.fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
}

/// A signed number from the form in which 0, 1, 2, 3 stand for 0, -1, 1, -2.
pub(crate) fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

/// As much of `range` as `bytes` holds.
#[inline]
pub(crate) fn within(bytes: &[u8], range: Range<usize>) -> &[u8] {
    bytes
        .get(range.start..range.end.min(bytes.len()))
        .unwrap_or_default()
}

/// A named value in a packet, and the bytes that hold it.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub value: String,
    pub bytes: Range<usize>,
}

impl Field {
    pub fn new(name: &str, at: usize, width: usize, value: impl ToString) -> Self {
        Self {
            name: name.to_owned(),
            value: value.to_string(),
            bytes: at..at + width,
        }
    }

    /// A big-endian number, if the packet holds it.
    pub fn be(name: &str, bytes: &[u8], at: usize, width: usize) -> Option<Self> {
        Some(Self::new(name, at, width, be(bytes, at, width)?))
    }

    /// A little-endian number, if the packet holds it.
    pub fn le(name: &str, bytes: &[u8], at: usize, width: usize) -> Option<Self> {
        Some(Self::new(name, at, width, le(bytes, at, width)?))
    }

    pub fn shifted(self, by: usize) -> Self {
        Self {
            bytes: self.bytes.start + by..self.bytes.end + by,
            ..self
        }
    }
}

/// A cursor over bytes, for one field after another. Each read is `None` where the bytes end too early.
#[derive(Clone, Copy)]
pub(crate) struct ByteReader<'a> {
    bytes: &'a [u8],
    pub at: usize,
}

impl<'a> ByteReader<'a> {
    pub(crate) fn new(bytes: &'a [u8], at: usize) -> Self {
        Self { bytes, at }
    }

    pub(crate) fn take(&mut self, len: impl TryInto<usize>) -> Option<&'a [u8]> {
        let taken = self.bytes.get(self.at..)?.get(..len.try_into().ok()?)?;
        self.at += taken.len();
        Some(taken)
    }

    pub(crate) fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.at..).unwrap_or_default()
    }

    pub(crate) fn byte(&mut self) -> Option<u8> {
        Some(self.take(1)?[0])
    }

    pub(crate) fn le(&mut self, width: usize) -> Option<u64> {
        le(self.take(width)?, 0, width)
    }

    pub(crate) fn be(&mut self, width: usize) -> Option<u64> {
        be(self.take(width)?, 0, width)
    }

    /// LEB128: seven bits to a byte, the lowest first, while the top bit is set.
    pub(crate) fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    /// Up to a zero byte, which is passed over.
    pub(crate) fn until_zero(&mut self) -> Option<&'a [u8]> {
        let text = self.take(memchr::memchr(0, self.bytes.get(self.at..)?)?)?;
        self.at += 1;
        Some(text)
    }
}
