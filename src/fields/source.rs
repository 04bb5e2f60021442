//! A link's whole messages, each with the name of its type.

use std::sync::Arc;

use crate::base::units::share;
use crate::capture::{Capture, LinkId, Packet};
use crate::messages::{LogLimits, MessageKind, WholeMessage, behave_like_types, is_kept_window};

/// Where no type is known, a datagram is one message of this name. Its first byte follows if that behaves like a type.
const DATAGRAM: &str = "datagram";

/// One message of one link.
#[derive(Clone)]
pub struct Sent {
    pub link: LinkId,
    pub name: Arc<str>,
    pub whole: WholeMessage,
}

/// The row of the table of messages that holds the bytes of this type.
pub fn row_of(name: &str) -> &str {
    match name.strip_prefix(DATAGRAM) {
        Some(rest) if rest.is_empty() || rest.trim_start().parse::<u8>().is_ok() => {
            MessageKind::UNKNOWN_NAME
        }
        _ => name,
    }
}

/// For some links of one conversation. A decoder reads no more than `most_packets` of each direction.
pub(super) fn messages(
    capture: &Capture,
    links: &[LinkId],
    limits: LogLimits,
    most_packets: usize,
) -> Vec<Sent> {
    let Some(&first) = links.first().filter(|&&it| {
        capture.has_payloads() && !capture.is_shut(it) && capture.misfit(it).is_none()
    }) else {
        return Vec::new();
    };
    let ledger = capture.ledger(first);
    let log = ledger
        .filter(|it| it.has_units)
        .map(|_| capture.message_log(first, limits, most_packets));
    let names: Vec<Arc<str>> = ledger
        .iter()
        .flat_map(|it| it.kinds.all_names())
        .map(Arc::from)
        .collect();
    let mut all = Vec::new();
    for &link in links {
        let wholes = match &log {
            Some(log) => log
                .as_ref()
                .map_or_else(Vec::new, |it| it.messages(capture.link(link).side)),
            None => in_datagrams(capture, link, limits),
        };
        if ledger.is_none() {
            all.extend(by_first_byte(link, wholes));
            continue;
        }
        let named = |whole: WholeMessage| {
            Some(Sent {
                link,
                name: names.get(whole.kind.index())?.clone(),
                whole,
            })
        };
        all.extend(wholes.into_iter().filter_map(named));
    }
    all
}

fn by_first_byte(link: LinkId, wholes: Vec<WholeMessage>) -> impl Iterator<Item = Sent> {
    /// More values are as likely those of a small counter.
    const MOST_TYPES: usize = 12;
    /// The commonest type has this share of the messages, which no value of a counter has.
    const LEAST_COMMONEST: f64 = 0.3;
    let mut counts = [0; 256];
    wholes
        .iter()
        .for_each(|it| counts[usize::from(it.text[0])] += 1);
    let used: Vec<u64> = counts.into_iter().filter(|&it| it > 0).collect();
    let commonest = used
        .iter()
        .max()
        .map_or(0.0, |&it| share(it as usize, wholes.len()));
    let is_text = counts[usize::from(b'{')] + counts[usize::from(b'[')] > wholes.len() as u64 / 2;
    let has_types = !is_text
        && commonest >= LEAST_COMMONEST
        && used.len() <= MOST_TYPES
        && behave_like_types(used);
    let names: Vec<Arc<str>> = (0..=u8::MAX)
        .map(|first| {
            if has_types {
                format!("{DATAGRAM} {first}").into()
            } else {
                DATAGRAM.into()
            }
        })
        .collect();
    wholes.into_iter().map(move |whole| Sent {
        link,
        name: names[usize::from(whole.text[0])].clone(),
        whole,
    })
}

/// Messages that lie in the clear in one datagram each, so that only the runs that are kept need be read.
fn in_datagrams(capture: &Capture, link: LinkId, limits: LogLimits) -> Vec<WholeMessage> {
    let packets = capture.packets_of(link).within(limits.range);
    let is_untyped = capture.ledger(link).is_none();
    if packets.is_empty() || packets.at(0).is_tcp() && is_untyped {
        return Vec::new();
    }
    let windows = packets
        .span()
        .map_or(1, |it| limits.window(it.end) - limits.window(it.start) + 1);
    let halvings = (packets.ip_bytes() as usize)
        .div_ceil(limits.bytes)
        .next_power_of_two()
        .ilog2()
        .min(windows.ilog2());
    let mut bytes_left = limits.bytes.saturating_mul(2);
    let has_room = |packet: &Packet| {
        bytes_left
            .checked_sub(packet.ip_len() as usize)
            .inspect(|&left| bytes_left = left)
            .is_some()
    };
    let kept = packets
        .iter()
        .filter(|it| is_kept_window(limits.window(it.time), halvings));
    let chosen: Vec<Packet> = kept
        .filter(|&it| it.carries_data() && !it.is_fragment() && capture.is_whole(it))
        .take_while(has_room)
        .collect();
    let description = capture.description(link);
    let inferred = description.and_then(|it| it.inferred.as_deref());
    let has_run = inferred
        .or(capture.declaration(link))
        .is_some_and(|it| it.messages.is_some());
    let (payloads, mut all) = (capture.payloads(&chosen), Vec::new());
    for (position, &packet) in chosen.iter().enumerate() {
        let body = capture.body(packet, payloads.get(position));
        let message = WholeMessage {
            time: packet.time,
            packet: packet.id,
            run: if halvings > 0 {
                limits.window(packet.time) + 1
            } else {
                0
            },
            ..WholeMessage::default()
        };
        // An inferred header's fields may lie anywhere, so all is read.
        let header_len = |known: usize| {
            if inferred.is_some() && !has_run {
                0
            } else {
                known
            }
        };
        if is_untyped {
            let whole = WholeMessage {
                text: body.payload[..].into(),
                body: header_len(body.at),
                wire_len: packet.payload_len(),
                ..message
            };
            all.extend((whole.body < whole.text.len()).then_some(whole));
            continue;
        }
        for span in capture.spans(link).of_packet(packet.id) {
            let is_in_bytes = (span.bits.start | span.bits.end | span.body_bit) % 8 == 0;
            let start = if has_run {
                span.bits.start as usize / 8
            } else {
                0
            };
            let text = body
                .payload
                .get(start..span.bits.end as usize / 8)
                .filter(|_| is_in_bytes && span.kind.is_message());
            all.extend(text.map(|text| WholeMessage {
                first_bit: span.bits.start,
                kind: span.kind,
                text: text.into(),
                body: header_len(span.body_bit as usize / 8 - start),
                wire_len: span.bits.len() as u32 / 8,
                ..message.clone()
            }));
        }
    }
    all
}
