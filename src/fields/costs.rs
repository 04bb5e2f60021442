//! What a small number, a short key or a mask costs in each encoding. The bytes are only counted and compressed, never sent.

use super::readers::Format;
use crate::messages::Encoding;

/// The encodings, as far as their costs differ.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Costs {
    Json,
    /// MessagePack, CBOR and Photon: a byte of type before each value.
    Tagged,
    Protobuf,
    Godot3,
    Godot4,
    /// A struct, or an engine's own packing.
    Bare,
}

impl Costs {
    pub(super) fn of(format: &Format) -> Self {
        match (format, format.encoding()) {
            (Format::Json, _) => Self::Json,
            (Format::Packed(..), _) | (_, Encoding::Photon) => Self::Tagged,
            (Format::Protobuf { .. }, _) => Self::Protobuf,
            (_, Encoding::Godot3Call | Encoding::Godot3Set) => Self::Godot3,
            (
                _,
                Encoding::Godot4Call
                | Encoding::Godot4Spawn
                | Encoding::Godot4Sync
                | Encoding::Godot4Delta,
            ) => Self::Godot4,
            _ => Self::Bare,
        }
    }

    /// Whole numbers in place of one value, where each needs up to `width` bytes. Godot 4 has short forms only outside containers.
    pub(super) fn write_numbers(
        self,
        numbers: &[i64],
        width: usize,
        is_outermost: bool,
        out: &mut Vec<u8>,
    ) {
        let needed = |number: i64| {
            (65 - if number < 0 {
                number.leading_ones()
            } else {
                number.leading_zeros()
            }) as usize
        };
        let packed = width * numbers.len();
        let len = match (self, numbers) {
            (Self::Json, _) => {
                return numbers
                    .iter()
                    .for_each(|it| out.extend(it.to_string().bytes()));
            }
            (Self::Tagged, [-32..=127]) => 1,
            (Self::Tagged, [_]) => 1 + width.next_power_of_two(),
            (Self::Tagged, _) => 2 + packed,
            (Self::Protobuf, _) => numbers.iter().map(|&it| needed(it).div_ceil(7)).sum(),
            (Self::Godot4, [number]) if is_outermost => {
                1 + needed(*number).div_ceil(8).next_power_of_two()
            }
            // A vector goes into one int while it fits, and else into an array of bytes.
            (Self::Godot4, _) if is_outermost && packed <= 8 => 1 + packed.next_power_of_two(),
            (Self::Godot3 | Self::Godot4, _) => {
                packed.next_multiple_of(4) + if packed <= 8 { 4 } else { 8 }
            }
            (Self::Bare, _) => packed,
        };
        let end = out.len() + len;
        numbers
            .iter()
            .for_each(|it| out.extend(&it.to_le_bytes()[..width.min(8)]));
        out.resize(end, 0);
    }

    /// The bytes that a key of so many letters loses when it has one.
    pub(super) fn saved_on_key(self, letters: usize) -> usize {
        match self {
            Self::Godot3 | Self::Godot4 => letters.next_multiple_of(4).saturating_sub(4),
            _ => letters.saturating_sub(1),
        }
    }
}

/// The shortest text of a number that is rounded to a step.
pub(super) fn write_rounded(number: f64, step: f64, out: &mut Vec<u8>) {
    use std::io::Write;
    let steps = (number / step).round();
    // Dividing by 100 gives the nearest float to a number of hundredths, which multiplying by 0.01 does not.
    let per_unit = Some((1.0 / step).round()).filter(|it| (it * step - 1.0).abs() < 1e-9);
    write!(
        out,
        "{}",
        per_unit.map_or(steps * step, |it| steps / it) + 0.0
    )
    .ok();
}
