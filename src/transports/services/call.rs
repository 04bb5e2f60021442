//! Calls that do not use plain RTP: Zoom, Telegram and TeamSpeak.

use super::named::named;
use crate::base::bytes::be;
use crate::base::side::Side;
use crate::transports::{Decoder, Flow, FlowPacket, Protocol};

pub(crate) const PROTOCOL: Protocol = Protocol::new(&[], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    if is_zoom(flow) {
        named("zoom")
    } else if is_telegram(flow) {
        named("telegram")
    } else if flow
        .packets
        .iter()
        .any(|seen| seen.payload.starts_with(b"TS3INIT1"))
    {
        named("teamspeak")
    } else {
        None
    }
}

/// Media is of type 5: a counter, the server's id for the stream, and a byte that tells the direction.
fn is_zoom(flow: &Flow) -> bool {
    const MEDIA: u8 = 5;
    let is_media = |seen: &FlowPacket| seen.payload.first() == Some(&MEDIA);
    let starts_with = |start: [u8; 3]| {
        flow.packets
            .iter()
            .any(|seen| seen.payload.starts_with(&start))
    };
    let shakes_hands =
        (2..=3).any(|version| starts_with([1, 0, version]) && starts_with([2, 0, version]));
    let directions = Side::BOTH.map(|side| {
        flow.constant(side, |seen| {
            be(seen.payload, 7, 1).filter(|_| is_media(seen))
        })
    });
    let has_header = matches!(directions, [Some(0), Some(4)] | [Some(4), Some(0)])
        && flow.is_numbered(16, |seen| be(seen.payload, 1, 2).filter(|_| is_media(seen)));
    let has_types = flow
        .packets
        .iter()
        .all(|seen| matches!(seen.payload.first(), Some(1..=7)));
    has_types
        && (has_header
            || flow.has_port(8801..=8810) && (shakes_hands || flow.agrees(0.5, is_media)))
}

/// Every packet to or from a reflector starts with the call's 16-byte tag, and a ping goes on with twelve 0xff.
fn is_telegram(flow: &Flow) -> bool {
    const TAG: usize = 16;
    let Some(ping) = flow
        .packets
        .iter()
        .find(|seen| seen.payload.get(TAG..TAG + 12) == Some(&[0xff; 12]))
    else {
        return false;
    };
    let tag = &ping.payload[..TAG];
    // A tag is random, unlike the header and padding of a game's own packet.
    let is_random = tag
        .iter()
        .filter(|&&byte| byte == 0 || byte == 0xff)
        .count()
        <= 3;
    is_random
        && flow
            .packets
            .iter()
            .all(|seen| seen.payload.starts_with(&tag[..12]))
}
