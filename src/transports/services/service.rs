//! What else runs on a developer's machine: DNS, the web, file sharing, remote desktops and message brokers.

use super::named::named;
use super::names::is_dns;
use super::vpn;
use crate::base::bytes::{be16, be32};
use crate::base::side::Side;
use crate::transports::{Decoder, Flow, FlowPacket, Protocol};

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["webtransport"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    if flow.ends.iter().any(is_dns)
        && flow
            .packets
            .iter()
            .all(|seen| simple_dns::Packet::parse(seen.payload).is_ok() || !seen.is_whole())
    {
        return named("dns");
    }
    if flow
        .packets
        .iter()
        .take(4)
        .filter(|seen| is_quic_handshake(seen))
        .count()
        >= 2
    {
        return Some(crate::transports::encrypted::quic_without_keys());
    }
    // From mid-connection, only two fixed bits show.
    if flow.has_port(443..=443)
        && flow.agrees(1.0, |seen| {
            seen.payload.first().is_some_and(|first| first & 0x40 != 0)
        })
    {
        return named("quic");
    }
    if is_coap(flow) {
        return named("coap");
    }
    let first = flow.packets.first()?;
    if first.len == RDP_SYN_LEN
        && first.payload.starts_with(&[0xff; 4])
        && first.payload.get(7).is_some_and(|flags| flags & 1 == 1)
    {
        return named("rdp");
    }
    let opening = DATAGRAM_OPENINGS.iter().find(|(start, _)| {
        flow.packets
            .iter()
            .filter(|seen| seen.payload.starts_with(start))
            .count()
            * 3
            >= flow.packets.len()
    });
    if let Some((_, name)) = opening {
        return named(name);
    }
    if flow.agrees(0.9, is_utp)
        && Side::BOTH.into_iter().all(|side| {
            flow.constant(side, |seen| be16(seen.payload, 2).map(u64::from))
                .is_some()
        })
    {
        return named("bittorrent");
    }
    if flow.packets.iter().filter(|seen| is_teredo(seen)).count() * 2 > flow.packets.len() {
        return named("teredo");
    }
    None
}

/// The opening of RDP over UDP is padded to this length.
const RDP_SYN_LEN: usize = 1232;

/// How a third or more of a flow's datagrams start.
const DATAGRAM_OPENINGS: &[(&[u8], &str)] = &[
    (b"d1:ad2:id20:", "bittorrent"),
    (b"d1:rd2:id20:", "bittorrent"),
    (b"RTPS", "dds"),
    (b"SIP/2.0 ", "sip"),
];

/// How one end or the other opens a stream.
const STREAM_OPENINGS: &[(&[u8], &str)] = &[
    (b"\x13BitTorrent", "bittorrent"),
    (b"SSH-2.0", "ssh"),
    (b"RFB 00", "vnc"),
    (b"\x17\x24\x0a", "teamviewer"),
    (b"REDQ", "spice"),
    (b"l\0\x0b\0\0\0", "x11"),
    (b"AMQP", "amqp"),
    (b"INFO {", "nats"),
    (b"RTSP/1.0 ", "rtsp"),
    (b"SIP/2.0 ", "sip"),
];

/// Each protocol with a test for a segment that starts one of its messages, wherever the capture began.
type StartsMessage = fn(&FlowPacket) -> bool;
const STREAM_MESSAGES: &[(StartsMessage, &str)] = &[
    (
        |seen| {
            matches!(
                seen.payload,
                [0, _, _, _, 0xfd..=0xff, b'S', b'M', b'B', ..]
            )
        },
        "smb",
    ),
    (
        |seen| {
            seen.payload.starts_with(b"*")
                && seen.payload.windows(3).take(4).any(|it| it == b"\r\n$")
        },
        "redis",
    ),
    (
        |seen| {
            [b"PUB ", b"MSG "]
                .iter()
                .any(|verb| seen.payload.starts_with(*verb))
                && seen.payload.ends_with(b"\r\n")
        },
        "nats",
    ),
    (is_mqtt_publish, "mqtt"),
    (is_amqp_frame, "amqp"),
];

pub(crate) const TCP_PROTOCOL: Protocol = Protocol::new(&[], recognise_tcp);

fn recognise_tcp(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let with_data = || flow.packets.iter().filter(|seen| !seen.payload.is_empty());
    let is_http_answer = |seen: &FlowPacket| {
        matches!(
            seen.payload.strip_prefix(b"HTTP/1."),
            Some([_, b' ', b'2'..=b'4', ..])
        )
    };
    let opening = Side::BOTH
        .into_iter()
        .find_map(|side| opened_as(with_data().find(|seen| seen.side == side)?));
    let by_messages = || {
        let is_common = |starts: &StartsMessage| {
            let count = with_data().filter(|seen| starts(seen)).count();
            count >= 3 && count * 4 >= with_data().count()
        };
        STREAM_MESSAGES
            .iter()
            .find(|(starts, _)| is_common(starts))
            .map(|(_, name)| *name)
    };
    if let Some(name) = opening.or_else(by_messages) {
        named(name)
    } else if with_data()
        .filter(|seen| matches!(seen.payload, [20..=23, 3, 1..=3, ..]))
        .count()
        >= 2
    {
        named("tls")
    } else if vpn::is_openvpn_stream(flow) {
        named("openvpn")
    } else if with_data().any(is_http_answer) {
        named("http")
    } else {
        None
    }
}

fn opened_as(first: &FlowPacket) -> Option<&'static str> {
    let holds = |word: &[u8]| {
        first
            .payload
            .windows(word.len())
            .take(5)
            .any(|it| it == word)
    };
    match first.payload {
        // A TPKT that holds an X.224 connection request.
        [3, 0, _, _, _, 0xe0, ..] if be16(first.payload, 2).map(usize::from) == Some(first.len) => {
            Some("rdp")
        }
        [0x10, ..] if holds(b"\0\x04MQTT") || holds(b"\0\x06MQIsdp") => Some("mqtt"),
        [0xff, 0, 0, 0, 0, 0, 0, 0, _, 0x7f, ..] => Some("zeromq"),
        payload => STREAM_OPENINGS
            .iter()
            .find(|(start, _)| payload.starts_with(start))
            .map(|(_, name)| *name),
    }
}

/// Its type, a length of one or two bytes that fits, and a readable topic.
fn is_mqtt_publish(seen: &FlowPacket) -> bool {
    let (len, at) = match *seen.payload {
        [0x30..=0x3d, len @ ..0x80, ..] => (usize::from(len), 2),
        [0x30..=0x3d, low, high @ ..0x80, ..] => {
            (usize::from(low & 0x7f) | usize::from(high) << 7, 3)
        }
        _ => return false,
    };
    let topic_len = be16(seen.payload, at).map_or(0, usize::from);
    let topic = crate::base::bytes::within(seen.payload, at + 2..at + 2 + topic_len);
    at + len <= seen.len
        && (3..len).contains(&topic_len)
        && !topic.is_empty()
        && topic.iter().all(|byte| (b' '..=b'~').contains(byte))
}

fn is_amqp_frame(seen: &FlowPacket) -> bool {
    const FRAME_END: u8 = 0xce;
    matches!(seen.payload, [1..=3 | 8, ..])
        && be32(seen.payload, 3)
            .is_some_and(|len| seen.payload.get(7 + len as usize) == Some(&FRAME_END))
}

/// Requests and responses with valid codes, where the response echoes the request's message id or token.
fn is_coap(flow: &Flow) -> bool {
    let is_message = |seen: &FlowPacket| matches!(seen.payload, [first @ 0x40..0x80, 0..=7 | 0x41..=0x5f | 0x80..=0xa5, _, _, ..] if first & 0x0f <= 8);
    let is_request = |seen: &&FlowPacket| matches!(seen.payload, [0x40..0x60, 1..=7, ..]);
    let is_answered = |request: &&FlowPacket| {
        flow.side(!request.side).any(|answer| {
            matches!(answer.payload, [0x60..0x70, ..])
                && answer.payload.get(2..4) == request.payload.get(2..4)
        })
    };
    flow.agrees(1.0, is_message)
        && (flow.has_port(5683..=5683)
            || flow
                .packets
                .iter()
                .filter(is_request)
                .filter(is_answered)
                .count()
                >= 3)
}

/// The bit after the first is said to be fixed, but Quinn clears it in half of its packets (RFC 9287).
fn is_quic_handshake(seen: &FlowPacket) -> bool {
    seen.payload.first().is_some_and(|first| first >> 7 == 1)
        && matches!(be32(seen.payload, 1), Some(1 | 0x6b33_43cf))
}

/// BitTorrent's UDP transport: version 1, and acknowledgements that are a bare 20-byte header.
fn is_utp(seen: &FlowPacket) -> bool {
    match seen.payload {
        [0x21, 0, ..] => seen.len == 20,
        [0x21, 1, ..] | [0x11 | 0x31 | 0x41, 0, ..] => seen.len >= 20,
        [0x01, 0, ..] => {
            seen.len > 20
                && be32(seen.payload, 12).is_some_and(|window| (1 << 10..1 << 25).contains(&window))
        }
        _ => false,
    }
}

/// IPv6 to or from 2001::/32, after the optional authentication and origin headers.
fn is_teredo(seen: &FlowPacket) -> bool {
    let mut at = 0;
    if let [0, 1, id_len, value_len, ..] = *seen.payload {
        at = 13 + usize::from(id_len) + usize::from(value_len);
    }
    if be16(seen.payload, at) == Some(0) {
        at += 8;
    }
    let is_ipv6 = seen.payload.get(at).is_some_and(|first| first >> 4 == 6)
        && be16(seen.payload, at + 4).is_some_and(|len| at + 40 + usize::from(len) <= seen.len);
    is_ipv6
        && (at > 0
            || [8, 24]
                .iter()
                .any(|&address| be32(seen.payload, address) == Some(0x2001_0000)))
}
