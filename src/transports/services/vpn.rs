//! WireGuard, OpenVPN and IPsec: as steady as the game that may run inside them.

use super::named::named;
use crate::base::bytes::{be, be16, be32, le, le32};
use crate::base::side::Side;
use crate::transports::{Decoder, Flow, FlowPacket, Protocol};

const OPENVPN_PORT: u16 = 1194;

pub(crate) const PROTOCOL: Protocol = Protocol::new(&[], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    if is_wireguard(flow) {
        named("wireguard")
    } else if is_openvpn(flow) {
        named("openvpn")
    } else if is_ipsec(flow) {
        named("ipsec")
    } else {
        None
    }
}

fn is_wireguard(flow: &Flow) -> bool {
    const DATA: u32 = 4;
    const KEEP_ALIVE_LEN: usize = 32;
    // Some providers use the three reserved bytes after the type.
    let kind = |seen: &FlowPacket| seen.payload.first().copied().map(u32::from);
    let is_data = |seen: &FlowPacket| kind(seen) == Some(DATA) && seen.len >= KEEP_ALIVE_LEN;
    let is_handshake = |seen: &FlowPacket| {
        matches!(
            (le32(seen.payload, 0), seen.len),
            (Some(1), 148) | (Some(2), 92) | (Some(3), 64)
        )
    };
    if !flow.agrees(1.0, |seen| is_data(seen) || is_handshake(seen)) {
        return false;
    }
    // Data is padded to 16 bytes, unless that would pass the tunnel's MTU.
    let longest = flow
        .packets
        .iter()
        .map(|seen| seen.len)
        .max()
        .filter(|&len| len > 1000);
    let is_padded = flow.agrees(0.9, |seen| {
        is_handshake(seen) || seen.len.is_multiple_of(16) || Some(seen.len) == longest
    });
    let is_plain = flow.agrees(1.0, |seen| {
        le32(seen.payload, 0).is_some_and(|word| word <= DATA)
    });
    // The receiver's index changes only with the keys, every two minutes.
    let keeps_index = Side::BOTH.into_iter().all(|side| {
        let mut indices: Vec<_> = flow
            .side(side)
            .filter(|seen| is_data(seen))
            .map(|seen| le32(seen.payload, 4))
            .collect();
        let packets = indices.len();
        indices.dedup();
        indices.len() <= (packets / 3).max(2)
    });
    is_padded
        && keeps_index
        && (is_plain
            || flow.is_numbered(32, |seen| le(seen.payload, 8, 4).filter(|_| is_data(seen))))
}

/// The top five bits of an OpenVPN packet's first byte.
mod opcode {
    pub(super) const CONTROL: u8 = 4;
    pub(super) const ACK: u8 = 5;
    pub(super) const DATA_V1: u8 = 6;
    pub(super) const CLIENT_RESET: u8 = 7;
    pub(super) const SERVER_RESET: u8 = 8;
    pub(super) const DATA_V2: u8 = 9;
    pub(super) const CLIENT_RESET_V3: u8 = 10;
}

fn is_openvpn(flow: &Flow) -> bool {
    use opcode::*;
    let opcode = |seen: &FlowPacket| seen.payload.first().map(|first| first >> 3);
    let is_any = |seen: &FlowPacket, opcodes: &[u8]| {
        opcode(seen).is_some_and(|opcode| opcodes.contains(&opcode))
    };
    if !flow.agrees(1.0, |seen| matches!(opcode(seen), Some(3..=11))) {
        return false;
    }
    // Each end's control packets carry its own session id.
    let session = |seen: &FlowPacket| {
        be(seen.payload, 1, 8).filter(|_| {
            is_any(
                seen,
                &[CONTROL, ACK, CLIENT_RESET, SERVER_RESET, CLIENT_RESET_V3],
            )
        })
    };
    let sessions = Side::BOTH.map(|side| flow.constant(side, session));
    let has = |opcodes: &[u8]| flow.packets.iter().any(|seen| is_any(seen, opcodes));
    let shakes_hands = has(&[CONTROL])
        && has(&[ACK])
        && sessions[0].is_some()
        && sessions[1].is_some()
        && sessions[0] != sessions[1];
    // From mid-session: a peer id, then a counter.
    let peers = Side::BOTH.map(|side| flow.constant(side, |seen| be(seen.payload, 0, 4)));
    let is_counted = flow.agrees(0.9, |seen| is_any(seen, &[DATA_V2]))
        && peers[0] == peers[1]
        && flow.is_numbered(32, |seen| be(seen.payload, 4, 4));
    shakes_hands
        || is_counted
        || flow.has_port(OPENVPN_PORT..=OPENVPN_PORT) && has(&[DATA_V1, DATA_V2])
}

/// On TCP, each packet follows its length.
pub(crate) fn is_openvpn_stream(flow: &Flow) -> bool {
    let opcode = |seen: &FlowPacket| {
        let is_framed = be16(seen.payload, 0).is_some_and(|len| usize::from(len) + 2 == seen.len);
        seen.payload
            .get(2)
            .map(|first| first >> 3)
            .filter(|_| is_framed)
    };
    let first_of = |side: Side| flow.side(side).find(|seen| seen.len > 0).and_then(opcode);
    let resets = matches!(
        first_of(Side::First),
        Some(opcode::CLIENT_RESET | opcode::CLIENT_RESET_V3)
    ) && first_of(Side::Second) == Some(opcode::SERVER_RESET);
    resets
        || flow.has_port(OPENVPN_PORT..=OPENVPN_PORT)
            && flow.agrees(0.2, |seen| matches!(opcode(seen), Some(3..=11)))
}

/// ESP's header, an id and a counter, is also many a game's. So the port must agree.
fn is_ipsec(flow: &Flow) -> bool {
    let is_ike_at = |seen: &FlowPacket, at: usize| {
        be32(seen.payload, at + 24).is_some_and(|len| len as usize + at == seen.len)
    };
    let has_ike = flow
        .packets
        .iter()
        .any(|seen| is_ike_at(seen, 0) || seen.payload.starts_with(&[0; 4]) && is_ike_at(seen, 4));
    (flow.has_port(4500..=4500) || flow.has_port(500..=500))
        && (has_ike || flow.is_numbered(32, |seen| be(seen.payload, 4, 4)))
}
