//! Minecraft's Java edition with compression on: the length before compression, or 0 for none, and then a type.

use crate::messages::MessageKind;
use std::io::Read;

use super::{Engine, MessageParts, Unit};
use crate::base::bytes::ByteReader;

/// The reader of Minecraft's packets. Their types change with each version, so they stay numbers.
#[derive(Default)]
pub(crate) struct Minecraft {
    has_begun: bool,
    /// From the handshake until the server turns compression on, packets have no such length.
    is_logging_in: bool,
}

impl Minecraft {
    /// Most packets are too small to be compressed, and so start with a zero and a small type.
    pub(crate) fn is_marked(units: &[Unit]) -> bool {
        let mut types: Vec<u8> = units
            .iter()
            .filter_map(|it| Some(*it.bytes.strip_prefix(&[0])?.first()?))
            .collect();
        let plain = types.len();
        types.sort_unstable();
        types.dedup();
        plain * 2 > units.len() && types.len() * 2 <= plain
    }
}

impl Engine for Minecraft {
    fn layer(&self) -> Option<&'static str> {
        Some("minecraft")
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        const SET_COMPRESSION: u8 = 3;
        // A handshake is a version, a host's name, a port, and 2 for a login.
        let is_handshake = || {
            let mut reader = ByteReader::new(unit.bytes.strip_prefix(&[0])?, 0);
            let name_len = reader.varint().and_then(|_| reader.varint())?;
            Some(matches!(
                reader.take(name_len).map(|_| reader.rest())?,
                [_, _, 2]
            ))
        };
        self.is_logging_in |=
            !std::mem::replace(&mut self.has_begun, true) && is_handshake() == Some(true);
        if self.is_logging_in {
            self.is_logging_in = unit.bytes.first() != Some(&SET_COMPRESSION);
            return parts.all(MessageKind::UPKEEP, 0);
        }
        let mut reader = ByteReader::new(unit.bytes, 0);
        let id = if reader.varint()? == 0 {
            reader.varint()?
        } else {
            let mut start = [0; 2];
            flate2::bufread::ZlibDecoder::new(&unit.bytes[reader.at..])
                .read_exact(&mut start)
                .ok()?;
            ByteReader::new(&start, 0).varint()?
        };
        let kind = parts.kinds.get(id, || format!("type {id}"));
        parts.all(kind, reader.at)
    }
}
