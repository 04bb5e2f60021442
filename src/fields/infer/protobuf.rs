//! A schema for Protobuf that has none. What a field holds is decided once, from all its samples.

use std::collections::BTreeMap;

use super::floats::sane_sizes;
use crate::base::bytes::{ByteReader, le};
use crate::base::units::share;
use crate::fields::readers::protobuf::{EIGHT_BYTES, FOUR_BYTES, VARINT, wire_field};
use crate::messages::schemas::{ProtoField, ProtoMessage, ProtoValue, Scalar};

/// A few packed floats parse as a message by chance, and a few messages may be damaged.
const LEAST_PARSED: f64 = 0.95;
/// Higher numbers take a third byte, so games avoid them.
const HIGHEST_NUMBER: u64 = 2047;
const MOST_FIELDS: usize = 128;
const DEEPEST: usize = 8;
const MOST_SAMPLES: usize = 1024;

#[derive(Default)]
struct Samples<'a> {
    wire_type: u64,
    contents: Vec<&'a [u8]>,
    is_repeated: bool,
}

/// Adds the type of these messages to the schema, and returns its position.
pub(in crate::fields) fn message(
    messages: &[&[u8]],
    schema: &mut Vec<ProtoMessage>,
    depth: usize,
) -> Option<usize> {
    let (mut fields, mut failed) = (BTreeMap::<u64, Samples>::new(), 0);
    for bytes in messages {
        let (mut reader, mut last) = (ByteReader::new(bytes, 0), 0);
        while !reader.rest().is_empty() {
            // Every library writes fields in the order of their numbers.
            let sent =
                wire_field(&mut reader).filter(|it| (last..=HIGHEST_NUMBER).contains(&it.number));
            let Some(sent) = sent.filter(|it| {
                fields
                    .get(&it.number)
                    .is_none_or(|known| known.wire_type == it.wire_type)
            }) else {
                failed += 1;
                break;
            };
            let samples = fields.entry(sent.number).or_default();
            samples.wire_type = sent.wire_type;
            samples.is_repeated |= std::mem::replace(&mut last, sent.number) == sent.number;
            samples
                .contents
                .extend((samples.contents.len() < MOST_SAMPLES).then(|| &bytes[sent.contents]));
        }
        if 1.0 - share(failed, messages.len()) < LEAST_PARSED {
            return None;
        }
    }
    if fields.is_empty() || fields.len() > MOST_FIELDS || depth > DEEPEST {
        return None;
    }
    let fields = fields
        .into_iter()
        .map(|(number, samples)| field(number, &samples, schema, depth))
        .collect();
    schema.push(ProtoMessage { fields });
    Some(schema.len() - 1)
}

fn field(
    number: u64,
    samples: &Samples,
    schema: &mut Vec<ProtoMessage>,
    depth: usize,
) -> ProtoField {
    let (all, mut is_repeated) = (&samples.contents, samples.is_repeated);
    let are_floats = |width: usize| {
        let bits = all
            .iter()
            .flat_map(|it| it.chunks(width))
            .filter_map(|it| le(it, 0, width));
        all.iter().all(|it| it.len() % width == 0) && sane_sizes(bits, width).is_some()
    };
    let is_text =
        |bytes: &&[u8]| std::str::from_utf8(bytes).is_ok_and(|it| !it.contains(char::is_control));
    let value = ProtoValue::Scalar(match samples.wire_type {
        VARINT => Scalar::Varint,
        FOUR_BYTES if are_floats(4) => Scalar::F32,
        FOUR_BYTES => Scalar::U32,
        EIGHT_BYTES if are_floats(8) => Scalar::F64,
        EIGHT_BYTES => Scalar::U64,
        _ if all.iter().all(is_text) => Scalar::Text,
        _ => match message(all, schema, depth + 1) {
            Some(inner) => {
                return ProtoField {
                    number,
                    name: number.to_string(),
                    value: ProtoValue::Message(inner),
                    is_repeated,
                    omits_zero: false,
                };
            }
            None if !is_repeated && are_floats(4) => {
                is_repeated = true;
                Scalar::F32
            }
            None => Scalar::Bytes,
        },
    });
    ProtoField {
        number,
        name: number.to_string(),
        value,
        is_repeated,
        omits_zero: !is_repeated,
    }
}
