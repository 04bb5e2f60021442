//! A frame with stand-ins for its addresses. It becomes plain Ethernet, since other link headers and tunnels hold more.

use std::net::IpAddr;

use etherparse::checksum::Sum16BitWords;
use etherparse::{IpNumber, Ipv6Header};

use super::addresses::StandIns;
use crate::base::bytes::{array, be16};
use crate::capture::StoredFrame;
use crate::formats::LinkType;
use crate::headers::{self, Datagram, IpFragment, Transport};
use crate::transports::services::names;

const ETHERNET_HEADER: usize = 14;
const ICMP_HEADER: usize = 8;
const STUN_COOKIE: [u8; 4] = [0x21, 0x12, 0xa4, 0x42];

/// With its length on the wire. `None` for a frame that holds no IP packet.
pub(super) fn rewritten(frame: &StoredFrame, stand_ins: &mut StandIns) -> Option<(Vec<u8>, u32)> {
    let datagram = headers::decode(
        frame.link_type,
        &frame.bytes,
        frame.wire_len as usize,
        false,
    )
    .ok()?;
    let mut ip = frame.bytes.get(datagram.ip_at..)?.to_vec();
    let (transport_at, payload_at) = (
        datagram.transport_at - datagram.ip_at,
        datagram.payload_at - datagram.ip_at,
    );
    let ends = replace_in_header(&mut ip, stand_ins)?;
    if datagram.fragment != IpFragment::Later {
        if datagram.transport.is_icmp() {
            ip.get_mut(transport_at..)
                .and_then(|message| replace_in_icmp(message, datagram.transport, stand_ins));
        } else if let Some(payload) = ip.get_mut(payload_at..) {
            replace_in_stun(payload, stand_ins);
            blank_in_http(payload);
            if let Some(name) = names::tls_server_name(payload) {
                payload[name].fill(b' ');
            }
        }
        set_checksum(&mut ip, transport_at, &datagram, &ends);
    }
    let is_ethernet = frame.link_type == LinkType::ETHERNET
        && !datagram.was_tunnelled
        && datagram.ip_at >= ETHERNET_HEADER;
    let macs = [0, 6].map(|at| {
        stand_ins.mac(
            array(&frame.bytes, at)
                .filter(|_| is_ethernet)
                .unwrap_or_default(),
        )
    });
    let ether_type: u16 = if datagram.from.address.is_v4() {
        0x0800
    } else {
        0x86dd
    };
    let wire_len = (frame.wire_len as usize + ETHERNET_HEADER).saturating_sub(datagram.ip_at);
    Some((
        [macs.as_flattened(), &ether_type.to_be_bytes(), &ip].concat(),
        wire_len as u32,
    ))
}

/// `bytes` are 4 or 16.
fn replace(bytes: &mut [u8], stand_ins: &mut StandIns) -> Option<()> {
    let real = <[u8; 4]>::try_from(&*bytes)
        .map(IpAddr::from)
        .or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    match stand_ins.ip(real.ok()?) {
        IpAddr::V4(ip) => bytes.copy_from_slice(&ip.octets()),
        IpAddr::V6(ip) => bytes.copy_from_slice(&ip.octets()),
    }
    Some(())
}

/// Returns the two new addresses, end to end.
fn replace_in_header(ip: &mut [u8], stand_ins: &mut StandIns) -> Option<Vec<u8>> {
    let (at, len) = match ip.first()? {
        0x45..=0x4f => (12, 4),
        0x60..=0x6f => (8, 16),
        _ => return None,
    };
    let ends = ip.get_mut(at..at + 2 * len)?;
    ends.chunks_mut(len)
        .try_for_each(|it| replace(it, stand_ins))?;
    let ends = ends.to_vec();
    if len == 4 {
        const NO_OPERATION: u8 = 1;
        let header_len = usize::from(ip[0] & 15) * 4;
        let header = ip.get_mut(..header_len)?;
        header[10..12].fill(0);
        // An option may record the route.
        header[20..].fill(NO_OPERATION);
        let sum = Sum16BitWords::new().add_slice(header).ones_complement();
        ip[10..12].copy_from_slice(&sum.to_ne_bytes());
    } else {
        blank_extension_headers(ip);
    }
    Some(ends)
}

/// IPv6 options and routing headers may hold a home address or a route. Zeros are padding in the one, and no route in the other.
fn blank_extension_headers(ip: &mut [u8]) -> Option<()> {
    let (mut kind, mut rest) = (IpNumber(ip[6]), ip.get_mut(Ipv6Header::LEN..)?);
    while [
        IpNumber::IPV6_HEADER_HOP_BY_HOP,
        IpNumber::IPV6_ROUTE_HEADER,
        IpNumber::IPV6_DESTINATION_OPTIONS,
    ]
    .contains(&kind)
    {
        let len = (usize::from(*rest.get(1)?) + 1) * 8;
        let (header, after) = rest.split_at_mut(len.min(rest.len()));
        header[2..].fill(0);
        (kind, rest) = (IpNumber(header[0]), after);
    }
    Some(())
}

/// An error keeps the headers of the packet that drew it, and a ping its number. The rest may name a neighbour or a router.
fn replace_in_icmp(
    message: &mut [u8],
    transport: Transport,
    stand_ins: &mut StandIns,
) -> Option<()> {
    const TYPE_CODE_AND_CHECKSUM: usize = 4;
    /// Ports, and then a length or a sequence number, but not the checksum.
    const QUOTED_OF_TRANSPORT: usize = 6;
    let kept = match (transport, *message.first()?) {
        (Transport::ICMP, 0 | 8) | (Transport::ICMPV6, 128 | 129) => ICMP_HEADER,
        (Transport::ICMP, 3 | 4 | 11 | 12) | (Transport::ICMPV6, 1..=4) => {
            let quote = message.get_mut(ICMP_HEADER..)?;
            ICMP_HEADER
                + match replace_in_header(quote, stand_ins).map(|_| quote[0]) {
                    Some(first @ ..0x60) => usize::from(first & 15) * 4 + QUOTED_OF_TRANSPORT,
                    Some(_) => Ipv6Header::LEN + QUOTED_OF_TRANSPORT,
                    None => 0,
                }
        }
        _ => TYPE_CODE_AND_CHECKSUM,
    };
    message.get_mut(kept..)?.fill(0);
    Some(())
}

/// STUN and TURN tell each end its public address, which no header in the capture need have.
fn replace_in_stun(message: &mut [u8], stand_ins: &mut StandIns) -> Option<()> {
    const HEADER: usize = 20;
    const FINGERPRINT: u16 = 0x8028;
    const PLAIN: [u16; 4] = [0x0001, 0x8023, 0x802b, 0x802c];
    const MASKED: [u16; 4] = [0x0012, 0x0016, 0x0020, 0x8020];
    // The cookie and the transaction's id.
    let mask: [u8; 16] = array(message, 4).filter(|it: &[u8; 16]| it.starts_with(&STUN_COOKIE))?;
    let mut at = HEADER;
    loop {
        let (kind, len) = (be16(message, at)?, usize::from(be16(message, at + 2)?));
        if kind == FINGERPRINT && len == 4 {
            let mut crc = flate2::Crc::new();
            crc.update(&message[..at]);
            let sum = crc.sum() ^ u32::from_be_bytes(*b"STUN");
            message
                .get_mut(at + 4..at + 8)?
                .copy_from_slice(&sum.to_be_bytes());
        }
        let value = message.get_mut(at + 4..at + 4 + len)?;
        if let Some(address) = value
            .get_mut(4..)
            .filter(|_| PLAIN.contains(&kind) || MASKED.contains(&kind))
        {
            let flip = |address: &mut [u8]| {
                address
                    .iter_mut()
                    .zip(mask)
                    .filter(|_| MASKED.contains(&kind))
                    .for_each(|(byte, mask)| *byte ^= mask)
            };
            flip(address);
            replace(address, stand_ins);
            flip(address);
        }
        at += 4 + len.next_multiple_of(4);
    }
}

/// The request that opens a WebSocket names its server, and behind a proxy its player. Its length must stay.
fn blank_in_http(request: &mut [u8]) {
    const NAMES: [&[u8]; 7] = [
        b"host",
        b"origin",
        b"referer",
        b"cookie",
        b"forwarded",
        b"x-forwarded-for",
        b"x-real-ip",
    ];
    if !request.starts_with(b"GET /") {
        return;
    }
    for line in request.split_mut(|it| b"\r\n".contains(it)) {
        let (name, value) = line.split_at_mut(memchr::memchr(b':', line).map_or(0, |it| it + 1));
        if name
            .split_last()
            .is_some_and(|(_, name)| NAMES.iter().any(|it| it.eq_ignore_ascii_case(name)))
        {
            value.fill(b' ');
        }
    }
}

/// The old one is a sum over the real addresses. Where the packet is not all there, it becomes 0.
fn set_checksum(
    ip: &mut [u8],
    transport_at: usize,
    datagram: &Datagram,
    ends: &[u8],
) -> Option<()> {
    let at = transport_at
        + match datagram.transport {
            Transport::UDP => 6,
            Transport::TCP => 16,
            Transport::ICMP | Transport::ICMPV6 => 2,
            _ => return None,
        };
    ip.get_mut(at..at + 2)?.fill(0);
    let covered = ip
        .get(transport_at..datagram.ip_len)
        .filter(|_| datagram.fragment == IpFragment::Whole)?;
    let pseudo_header = match datagram.transport {
        Transport::ICMP => Vec::new(),
        Transport(number) => [ends, &[0, number], &(covered.len() as u32).to_be_bytes()].concat(),
    };
    let sum = Sum16BitWords::new()
        .add_slice(&pseudo_header)
        .add_slice(covered);
    let sum = sum.to_ones_complement_with_no_zero();
    ip[at..at + 2].copy_from_slice(&sum.to_ne_bytes());
    Some(())
}
