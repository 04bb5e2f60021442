//! Minecraft's Java edition with compression on: the length before compression, or 0 for none, and then a type.

use std::io::Read;

use super::{Engine, MessageParts, Unit};
use crate::base::bytes::ByteReader;

/// The reader of Minecraft's packets. Their types change with each version, so they stay numbers.
pub(crate) struct Minecraft;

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
