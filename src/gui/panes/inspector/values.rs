//! The values of a packet's messages, as more layers under its headers.

use crate::base::bytes::{Field, within};
use crate::base::show;
use crate::capture::{Capture, PacketId};
use crate::fields::packet_messages;
use crate::headers::HeaderLayer;

/// Of one type in one packet. A compressed packet can hold far more than anybody reads.
const MOST_VALUES: usize = 1000;
/// Longer values show their bytes when they are clicked.
const MOST_BYTES_SHOWN: usize = 8;

/// One for each type of message. Their bytes count from the start of the frame.
pub(super) fn layers(capture: &Capture, id: PacketId) -> Vec<HeaderLayer> {
    let (packet, mut layers) = (capture.packet(id), Vec::<HeaderLayer>::new());
    let Some(frame) = capture.frame(packet).filter(|_| packet.carries_data()) else {
        return layers;
    };
    for message in packet_messages(capture, packet) {
        let position = layers
            .iter()
            .position(|it| it.name == message.name)
            .unwrap_or(layers.len());
        if position == layers.len() {
            layers.push(HeaderLayer {
                name: message.name,
                summary: String::new(),
                bytes: frame.payload.clone(),
                fields: Vec::new(),
            });
        }
        let layer = &mut layers[position];
        for value in message
            .values
            .into_iter()
            .take(MOST_VALUES - layer.fields.len())
        {
            let mut field = Field {
                name: value.path,
                value: value.value,
                bytes: value.bytes,
            }
            .shifted(frame.payload.start);
            let bytes = within(&frame.bytes, field.bytes.clone());
            if (1..=MOST_BYTES_SHOWN).contains(&bytes.len())
                && (bytes.len() == 1 || !bytes.iter().all(u8::is_ascii_graphic))
            {
                field.value += &format!(
                    "{SEPARATOR}{}",
                    bytes
                        .iter()
                        .map(|it| format!("{it:02x}"))
                        .collect::<Vec<_>>()
                        .join(" ")
                );
            }
            layer.fields.push(field);
        }
        layer.summary = show::counted(layer.fields.len(), "value")
            + if message.is_inferred {
                ", inferred"
            } else {
                ""
            };
        layer.bytes = layer
            .fields
            .first()
            .zip(layer.fields.last())
            .map_or(0..0, |(first, last)| first.bytes.start..last.bytes.end);
    }
    layers.retain(|it| !it.fields.is_empty());
    layers
}

/// Between a value and its bytes.
pub(super) const SEPARATOR: char = '\t';

/// The filter for a field's value, wherever in a list it lies.
pub(super) fn filter(field: &Field) -> Option<String> {
    let (name, value) = (
        field.name.rsplit(['.', ']']).next()?,
        field.value.split(SEPARATOR).next()?,
    );
    let value = if value.parse::<f64>().is_ok() || value.parse::<bool>().is_ok() {
        value.to_owned()
    } else {
        crate::filter::quoted(value)
    };
    let is_word = !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || it == '_');
    is_word.then(|| format!("{}{name} == {value}", crate::filter::FIELD_PREFIX))
}
