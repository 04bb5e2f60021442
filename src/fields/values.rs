//! Every value of one link, with nothing left out: for filters and the inspector.

use std::collections::BTreeMap;
use std::ops::Range;

use super::message_fields::{find_format, joins, state_trees};
use super::pattern::FieldPattern;
use super::source::{self, Sent};
use super::tree::{Key, Node, Tree, ValueType};
use crate::base::units::{SECOND, TimeRange};
use crate::capture::{Capture, LinkId, Packet, PacketId};
use crate::messages::LogLimits;

const AXES: [&str; 4] = ["x", "y", "z", "w"];

/// Visits the wanted ones among a range's messages, with whether their fields are inferred.
fn visit(
    capture: &Capture,
    link: LinkId,
    range: TimeRange,
    is_wanted: impl Fn(&Sent) -> bool,
    mut visit: impl FnMut(&Sent, &Tree, bool),
) {
    let messages = source::messages(
        capture,
        &[link],
        LogLimits::everything_in(range),
        usize::MAX,
    );
    let joins = joins(&messages);
    let mut by_type: BTreeMap<&str, Vec<&Sent>> = BTreeMap::new();
    for (message, tree) in messages.iter().zip(state_trees(&messages, &joins)) {
        match tree {
            Some(tree) if is_wanted(message) => visit(message, &tree, false),
            Some(_) => {}
            None => by_type.entry(&message.name).or_default().push(message),
        }
    }
    for of_type in by_type
        .values()
        .filter(|it| it.iter().any(|it| is_wanted(it)))
    {
        if let Some(found) = find_format(of_type, &capture.decoder_settings.schemas, true) {
            for message in of_type.iter().filter(|it| is_wanted(it)) {
                found
                    .format
                    .read(&message.whole)
                    .inspect(|tree| visit(message, tree, found.is_inferred));
            }
        }
    }
}

/// Visits each node but the first, with the positions of those that hold it and its own.
fn walk(tree: &Tree, mut visit: impl FnMut(&[usize], &Node)) {
    let mut path: Vec<usize> = Vec::new();
    for (at, node) in tree.nodes.iter().enumerate().skip(1) {
        path.retain(|&outer| tree.nodes[outer].after as usize > at);
        path.push(at);
        visit(&path, node);
    }
}

/// A value, as a filter tests it.
pub enum FieldValue<'a> {
    Number(f64),
    Text(&'a [u8]),
    Other,
}

/// In order, the packets that start a message in which such a field passes the test.
pub fn packets_where(
    capture: &Capture,
    link: LinkId,
    pattern: &FieldPattern,
    test: impl Fn(FieldValue) -> bool,
) -> Vec<PacketId> {
    let mut packets = Vec::new();
    visit(
        capture,
        link,
        TimeRange::ALL,
        |_| true,
        |message, tree, _| {
            let (mut names, mut lens, mut passes) = (Vec::new(), Vec::new(), false);
            walk(tree, |path, node| {
                lens.truncate(path.len() - 1);
                names.truncate(lens.last().copied().unwrap_or(0));
                let (at, name) = (
                    path[path.len() - 1],
                    tree.key_name(path[path.len() - 1]).to_lowercase(),
                );
                // Paths have no name for an entity's place in a list, or for its id.
                let is_entity = node.kind.is_container()
                    && matches!(tree.keys[at], Key::Id(_) | Key::Item(_))
                    || node.kind.is_container()
                        && name.parse::<u64>().is_ok()
                        && !matches!(tree.keys[at], Key::Name(_));
                names.extend((!is_entity).then_some(name));
                lens.push(names.len());
                if !is_entity && pattern.ends(&names) {
                    let other = || {
                        node.text(tree.text)
                            .map_or(FieldValue::Other, FieldValue::Text)
                    };
                    passes |= node
                        .numbers(tree.text)
                        .any(|it| test(FieldValue::Number(it)))
                        || node.kind.components() == 0 && test(other());
                } else if matches!(node.kind, ValueType::Vector { .. }) {
                    for (axis, number) in AXES.iter().zip(node.numbers(tree.text)) {
                        names.push((*axis).to_owned());
                        passes |= pattern.ends(&names) && test(FieldValue::Number(number));
                        names.pop();
                    }
                }
            });
            packets.extend(passes.then_some(message.whole.packet));
        },
    );
    packets.sort_unstable();
    packets
}

/// One value in a packet. It is private.
pub struct PacketValue {
    pub path: String,
    pub value: String,
    /// In the payload. Empty where the message is compressed.
    pub bytes: Range<usize>,
}

/// A message that a packet holds, or a part of one.
pub struct PacketMessage {
    pub name: String,
    pub is_inferred: bool,
    pub values: Vec<PacketValue>,
}

/// The stretch of a message's text that lies in the packet, and where it starts in the payload.
fn piece_in(capture: &Capture, message: &Sent, packet: PacketId) -> Option<(Range<usize>, usize)> {
    let whole = &message.whole;
    if capture.ledger(message.link).is_none_or(|it| !it.has_units) {
        let end = (whole.first_bit / 8 + whole.wire_len) as usize;
        return (whole.packet == packet)
            .then(|| (0..whole.text.len(), end.saturating_sub(whole.text.len())));
    }
    let spans = capture
        .spans(message.link)
        .between(whole.packet, packet)
        .iter();
    // Several kinds may have one name, and their spans then go by the first.
    let kinds = &capture.ledger(message.link)?.kinds;
    let mut pieces = spans
        .filter(|it| kinds.name(it.kind) == &*message.name)
        .skip_while(|it| it.packet == whole.packet && it.bits.start < whole.first_bit);
    let (mut at, mut wire_left) = (whole.body, whole.wire_len as usize);
    loop {
        let span = pieces.next().filter(|_| wire_left > 0)?;
        let len = (span.bits.end - span.body_bit) as usize / 8;
        if span.packet == packet {
            return Some((at..at + len, span.body_bit as usize / 8));
        }
        (at, wire_left) = (at + len, wire_left.saturating_sub(span.bits.len() / 8));
    }
}

/// It reads the packet's conversation up to there, so it takes a moment.
pub fn packet_messages(capture: &Capture, packet: Packet) -> Vec<PacketMessage> {
    /// Enough of its neighbours to infer a layout from.
    const AROUND: i64 = 8 * SECOND;
    let range = TimeRange::new(packet.time - AROUND, packet.time + AROUND);
    let is_near = |it: &Sent| it.whole.packet <= packet.id && it.whole.time >= packet.time;
    let mut all = Vec::new();
    visit(
        capture,
        packet.link,
        range,
        is_near,
        |message, tree, is_inferred| {
            let Some((piece, payload_at)) = piece_in(capture, message, packet.id) else {
                return;
            };
            let (mut values, is_compressed) = (Vec::new(), message.whole.is_compressed);
            walk(tree, |path, node| {
                let [start, end] = [node.start, node.end].map(|it| {
                    (it as usize).clamp(piece.start, piece.end) - piece.start + payload_at
                });
                if !node.kind.is_container() && (start < end || is_compressed) {
                    let step = |&at: &usize| match tree.keys[at] {
                        Key::Item(place) => format!("[{place}]"),
                        _ => format!(".{}", tree.key_name(at)),
                    };
                    let path = path
                        .iter()
                        .map(step)
                        .collect::<String>()
                        .trim_start_matches('.')
                        .to_owned();
                    values.push(PacketValue {
                        path,
                        value: node.shown(tree.text),
                        bytes: if is_compressed { 0..0 } else { start..end },
                    });
                }
            });
            all.push((
                message.whole.packet,
                message.whole.first_bit,
                PacketMessage {
                    name: message.name.to_string(),
                    is_inferred,
                    values,
                },
            ));
        },
    );
    all.sort_by_key(|it| (it.0, it.1));
    all.into_iter().map(|it| it.2).collect()
}
