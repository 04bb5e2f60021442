//! Bytes or bits of a packet that the user has picked, and the field that they make.

use std::ops::Range;

use super::unused_name;
use crate::base::bytes::{be, le};
use crate::transports::declared::{
    BitOrder, Declaration, DeclaredField, FieldSize, MessageRun, RunField, full_mask,
};

/// The bytes and bits that are selected in a payload.
#[derive(Clone, Debug, PartialEq)]
pub struct BitSelection {
    /// Of the payload. Eight at most.
    pub bytes: Range<usize>,
    pub is_big_endian: bool,
    /// Of the number that the bytes make, from its least significant.
    pub bits: Range<usize>,
}

impl BitSelection {
    pub const MOST_BYTES: usize = 8;

    /// The whole bytes from `anchor` toward `other`.
    pub fn between(anchor: usize, other: usize, is_big_endian: bool) -> Self {
        let other = other.clamp(
            anchor.saturating_sub(Self::MOST_BYTES - 1),
            anchor + Self::MOST_BYTES - 1,
        );
        let bytes = anchor.min(other)..anchor.max(other) + 1;
        Self {
            bits: 0..bytes.len() * 8,
            bytes,
            is_big_endian,
        }
    }

    /// The same, counted from byte `start`.
    pub fn from_byte(&self, start: usize) -> Self {
        Self {
            bytes: self.bytes.start - start..self.bytes.end - start,
            ..self.clone()
        }
    }

    /// The number that all the bytes make.
    pub fn whole(&self, payload: &[u8]) -> Option<u64> {
        let read = if self.is_big_endian { be } else { le };
        read(payload, self.bytes.start, self.bytes.len())
    }

    pub fn value(&self, payload: &[u8]) -> Option<u64> {
        Some((self.whole(payload)? & self.mask()) >> self.bits.start)
    }

    fn mask(&self) -> u64 {
        full_mask(8) >> (64 - self.bits.len()) << self.bits.start
    }

    pub fn add_to_header(&self, declaration: &mut Declaration) {
        declaration.fields.push(DeclaredField {
            name: field_name("field", declaration),
            offset: self.bytes.start,
            width: self.bytes.len(),
            is_big_endian: self.is_big_endian,
            mask: self.mask(),
            role: None,
            names: Default::default(),
            sender: None,
            when: None,
        });
        declaration.fields.sort_by_key(|field| field.offset);
    }

    /// `taken` are the bits of the payload that hold the fields of the message in which the selection lies. It is
    /// `None` for the first field, which says where messages start. Bits that are left out get a field of their own.
    pub fn add_to_messages(
        &self,
        declaration: &mut Declaration,
        taken: Option<Range<usize>>,
    ) -> Result<(), &'static str> {
        let bit_order = if self.is_big_endian {
            BitOrder::HighFirst
        } else {
            BitOrder::LowFirst
        };
        let is_stream = declaration.is_on_stream();
        let mut run = declaration.messages.clone().unwrap_or(MessageRun {
            offset: if is_stream { 0 } else { self.bytes.start },
            bit_order,
            ..MessageRun::default()
        });
        let is_whole = self.bits.len() == self.bytes.len() * 8;
        if !run
            .fields
            .iter()
            .any(|field| matches!(field.size, FieldSize::Bits(_)))
        {
            run.bit_order = bit_order;
        }
        if !is_whole && self.bytes.len() > 1 && run.bit_order != bit_order {
            return Err(
                "Bits across bytes follow the messages' bit order: little-endian for low first, big-endian for high first.",
            );
        }
        let start = self.bytes.start * 8
            + match run.bit_order {
                BitOrder::LowFirst => self.bits.start,
                BitOrder::HighFirst => self.bytes.len() * 8 - self.bits.end,
            };
        let free = taken.map_or(if is_stream { 0 } else { run.offset * 8 }, |taken| {
            taken.end
        });
        let Some(mut gap) = start.checked_sub(free) else {
            return Err(
                "Each field of a message follows the one before. Select bits after the last, or remove it.",
            );
        };
        let mut sizes = Vec::new();
        while gap > 0 {
            let bits = gap.min(u64::BITS as usize);
            sizes.push(("skipped", FieldSize::Bits(bits)));
            gap -= bits;
        }
        sizes.push((
            "field",
            if is_whole {
                FieldSize::Bytes {
                    width: self.bytes.len(),
                    is_big_endian: self.is_big_endian,
                }
            } else {
                FieldSize::Bits(self.bits.len())
            },
        ));
        for (name, size) in sizes {
            run.fields.push(RunField {
                name: field_name(name, declaration),
                size,
                role: None,
                names: Default::default(),
            });
            declaration.messages = Some(run.clone());
        }
        Ok(())
    }
}

fn field_name(wanted: &str, declaration: &Declaration) -> String {
    let in_messages = declaration.messages.iter().flat_map(|run| &run.fields);
    let in_header = declaration.fields.iter().map(|field| &field.name);
    unused_name(
        wanted,
        in_header.chain(in_messages.map(|field| &field.name)),
    )
}
