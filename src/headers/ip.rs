//! IPv4, IPv6, UDP and TCP headers, however early the capture cut them off.

use etherparse::{
    Ipv4HeaderSlice, Ipv6ExtensionSlice, Ipv6ExtensionsSlice, Ipv6HeaderSlice, TcpHeaderSlice,
    TcpOptionElement, UdpHeaderSlice,
};

use super::{Address, Datagram, Endpoint, IpFragment, Tcp, Trace, Transport};
use crate::base::bytes::{be16, be32, within};

/// Linux's BIG TCP makes the largest packets whose header states no length.
const MAX_UNSTATED_LEN: usize = 1 << 19;

#[inline(always)]
pub(super) fn read(
    frame: &[u8],
    ip_at: usize,
    wire_len: usize,
    trace: &mut impl Trace,
) -> Option<Datagram> {
    let bytes = frame.get(ip_at..)?;
    // Segmentation offload leaves the length field at zero.
    let len_on_wire = wire_len.saturating_sub(ip_at).min(MAX_UNSTATED_LEN);
    let mut datagram = match bytes.first()? >> 4 {
        4 => {
            trace("IPv4", ip_at);
            version_4(bytes, ip_at, len_on_wire)?
        }
        6 => {
            trace("IPv6", ip_at);
            version_6(bytes, ip_at, len_on_wire)?
        }
        _ => return None,
    };
    let end = ip_at + datagram.ip_len;
    if datagram.transport_at > end {
        return None;
    }
    if datagram.fragment != IpFragment::Later {
        read_transport(
            within(frame, datagram.transport_at..end),
            &mut datagram,
            trace,
        );
        datagram.payload_at = datagram.payload_at.min(end);
    }
    Some(datagram)
}

#[inline]
fn portless(
    from: Address,
    to: Address,
    transport: u8,
    ip_at: usize,
    header_len: usize,
) -> Datagram {
    Datagram {
        from: Endpoint {
            address: from,
            port: None,
        },
        to: Endpoint {
            address: to,
            port: None,
        },
        transport: Transport(transport),
        ip_at,
        transport_at: ip_at + header_len,
        payload_at: ip_at + header_len,
        ip_len: 0,
        ip_id: 0,
        hop_limit: 0,
        fragment: IpFragment::Whole,
        tcp: Tcp::default(),
        max_segment: 0,
        was_tunnelled: false,
    }
}

#[inline]
fn fragment(offset: u16, has_more: bool) -> IpFragment {
    match (offset, has_more) {
        (0, false) => IpFragment::Whole,
        (0, true) => IpFragment::First(0),
        _ => IpFragment::Later,
    }
}

#[inline(always)]
fn version_4(bytes: &[u8], ip_at: usize, len_on_wire: usize) -> Option<Datagram> {
    let header = Ipv4HeaderSlice::from_slice(bytes).ok()?;
    let from = Address::v4(header.source());
    let to = Address::v4(header.destination());
    Some(Datagram {
        ip_len: if header.total_len() == 0 {
            len_on_wire
        } else {
            header.total_len().into()
        },
        ip_id: header.identification(),
        hop_limit: header.ttl(),
        fragment: fragment(header.fragments_offset().value(), header.more_fragments()),
        ..portless(from, to, header.protocol().0, ip_at, header.slice().len())
    })
}

#[inline(always)]
fn version_6(bytes: &[u8], ip_at: usize, len_on_wire: usize) -> Option<Datagram> {
    const NO_NEXT_HEADER: u8 = 59;
    let header = Ipv6HeaderSlice::from_slice(bytes).ok()?;
    let from = Address::v6(header.source());
    let to = Address::v6(header.destination());
    let (extensions, transport, _, _) =
        Ipv6ExtensionsSlice::from_slice_lax(header.next_header(), &bytes[40..]);
    let mut datagram = portless(from, to, transport.0, ip_at, 40 + extensions.slice().len());
    datagram.hop_limit = header.hop_limit();
    datagram.ip_len = match header.payload_length() {
        0 if transport.0 != NO_NEXT_HEADER => len_on_wire,
        len => 40 + usize::from(len),
    };
    for extension in extensions {
        if let Ipv6ExtensionSlice::Fragment(piece) = extension {
            datagram.fragment = fragment(piece.fragment_offset().value(), piece.more_fragments());
            datagram.ip_id = (piece.identification() ^ piece.identification() >> 16) as u16;
        }
    }
    Some(datagram)
}

#[inline(always)]
fn read_transport(bytes: &[u8], datagram: &mut Datagram, trace: &mut impl Trace) {
    match datagram.transport {
        Transport::UDP => {
            datagram.payload_at += 8;
            let Ok(header) = UdpHeaderSlice::from_slice(bytes) else {
                return;
            };
            trace("UDP", datagram.transport_at);
            (datagram.from.port, datagram.to.port) =
                (Some(header.source_port()), Some(header.destination_port()));
            if let IpFragment::First(payload_len) = &mut datagram.fragment {
                *payload_len = header.length().saturating_sub(8);
            }
        }
        // By offset, because etherparse gives nothing of a header that is cut inside its options.
        Transport::TCP => {
            datagram.payload_at += bytes
                .get(12)
                .map_or(20, |words| usize::from(words >> 4).max(5) * 4);
            let Some(to_port) = be16(bytes, 2) else {
                return;
            };
            trace("TCP", datagram.transport_at);
            (datagram.from.port, datagram.to.port) = (be16(bytes, 0), Some(to_port));
            datagram.tcp = Tcp {
                sequence: be32(bytes, 4).unwrap_or(0),
                acknowledged: be32(bytes, 8).unwrap_or(0),
                flags: bytes.get(13).copied().unwrap_or(0),
            };
            if datagram.tcp.flags & Tcp::SYN != 0 {
                datagram.max_segment = max_segment(bytes).unwrap_or(0);
            }
        }
        _ => {}
    }
}

#[cold]
fn max_segment(header: &[u8]) -> Option<u16> {
    TcpHeaderSlice::from_slice(header)
        .ok()?
        .options_iterator()
        .map_while(Result::ok)
        .find_map(|option| match option {
            TcpOptionElement::MaximumSegmentSize(size) => Some(size),
            _ => None,
        })
}
