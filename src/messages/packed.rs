//! MessagePack and CBOR, token by token. They are JSON's kinds of value with other bytes.

use ciborium_ll::{Decoder, Header, simple};

use crate::base::bytes::ByteReader;

/// Real values nest a few deep.
pub(crate) const DEEPEST: usize = 16;

/// A binary encoding that describes itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Packing {
    MessagePack,
    Cbor,
}

/// A value, or the start of one that holds others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Token<'a> {
    /// With the number of its pairs or items. `None` where they run up to an `End`.
    Map(Option<u64>),
    List(Option<u64>),
    End,
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Integer(i64),
    Float(f64),
    Bool(bool),
    Null,
}

fn message_pack<'a>(reader: &mut ByteReader<'a>) -> Option<Token<'a>> {
    let first = reader.byte()?;
    let mut counted = |width: usize, more: u64| {
        let len = reader.be(width)?;
        reader.take(len + more)
    };
    Some(match first {
        0x00..=0x7f | 0xe0..=0xff => Token::Integer((first as i8).into()),
        0x80..=0x8f => Token::Map(Some((first & 0x0f).into())),
        0x90..=0x9f => Token::List(Some((first & 0x0f).into())),
        0xa0..=0xbf => Token::Text(reader.take(first & 0x1f)?),
        0xc0 => Token::Null,
        0xc1 => return None,
        0xc2 | 0xc3 => Token::Bool(first == 0xc3),
        0xc4..=0xc6 => Token::Bytes(counted(1 << (first - 0xc4), 0)?),
        0xc7..=0xc9 => Token::Bytes(counted(1 << (first - 0xc7), 1)?),
        0xca => Token::Float(f32::from_bits(reader.be(4)? as u32).into()),
        0xcb => Token::Float(f64::from_bits(reader.be(8)?)),
        0xcc..=0xcf => Token::Integer(reader.be(1 << (first & 3))? as i64),
        0xd0..=0xd3 => {
            let unused = 64 - (8 << (first & 3));
            Token::Integer((reader.be(1 << (first & 3))? << unused) as i64 >> unused)
        }
        0xd4..=0xd8 => Token::Bytes(reader.take(1 + (1_u64 << (first - 0xd4)))?),
        0xd9..=0xdb => Token::Text(counted(1 << (first - 0xd9), 0)?),
        0xdc | 0xdd => Token::List(Some(reader.be(2 << (first - 0xdc))?)),
        0xde | 0xdf => Token::Map(Some(reader.be(2 << (first - 0xde))?)),
    })
}

fn cbor<'a>(reader: &mut ByteReader<'a>) -> Option<Token<'a>> {
    loop {
        let mut decoder = Decoder::from(reader.rest());
        let header = decoder.pull().ok()?;
        reader.at += decoder.offset();
        return Some(match header {
            Header::Tag(_) => continue,
            Header::Positive(number) => Token::Integer(number as i64),
            Header::Negative(number) => Token::Integer(!number as i64),
            Header::Float(number) => Token::Float(number),
            Header::Simple(value @ (simple::FALSE | simple::TRUE)) => {
                Token::Bool(value == simple::TRUE)
            }
            Header::Simple(_) => Token::Null,
            Header::Break => Token::End,
            Header::Text(Some(len)) => Token::Text(reader.take(len as u64)?),
            Header::Bytes(Some(len)) => Token::Bytes(reader.take(len as u64)?),
            // A string in pieces.
            Header::Text(None) | Header::Bytes(None) => Token::List(None),
            Header::Array(len) => Token::List(len.map(|it| it as u64)),
            Header::Map(len) => Token::Map(len.map(|it| it as u64)),
        });
    }
}

impl Packing {
    #[inline]
    pub(crate) fn token<'a>(self, reader: &mut ByteReader<'a>) -> Option<Token<'a>> {
        match self {
            Self::MessagePack => message_pack(reader),
            Self::Cbor => cbor(reader),
        }
    }

    /// Reads one whole value, and returns its first token. `visit` gets each token with its depth, and whether it is a key.
    pub(crate) fn walk<'a>(
        self,
        reader: &mut ByteReader<'a>,
        visit: &mut impl FnMut(Token<'a>, usize, bool),
    ) -> Option<Token<'a>> {
        self.walk_at(reader, 0, false, visit)
    }

    fn walk_at<'a>(
        self,
        reader: &mut ByteReader<'a>,
        depth: usize,
        is_key: bool,
        visit: &mut impl FnMut(Token<'a>, usize, bool),
    ) -> Option<Token<'a>> {
        let token = self.token(reader).filter(|_| depth <= DEEPEST)?;
        visit(token, depth, is_key);
        let (items, has_keys) = match token {
            Token::Map(pairs) => (pairs.map(|it| it.saturating_mul(2)), true),
            Token::List(items) => (items, false),
            _ => (Some(0), false),
        };
        for at in 0..items.unwrap_or(u64::MAX) {
            if self.walk_at(reader, depth + 1, has_keys && at % 2 == 0, visit)? == Token::End {
                return items.is_none().then_some(token);
            }
        }
        Some(token)
    }

    /// Passes over one value, and returns its first token.
    pub(crate) fn skip<'a>(self, reader: &mut ByteReader<'a>) -> Option<Token<'a>> {
        self.walk(reader, &mut |_, _, _| {})
    }

    /// Whether the bytes are exactly one map or list.
    pub(crate) fn fills(self, bytes: &[u8]) -> bool {
        let mut reader = ByteReader::new(bytes, 0);
        matches!(self.skip(&mut reader), Some(Token::Map(_) | Token::List(_)))
            && reader.at == bytes.len()
            && bytes.len() > 2
    }
}
