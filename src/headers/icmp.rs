//! The ICMP error that says that nobody listens on a port.

use etherparse::icmpv4::DestUnreachableHeader;
use etherparse::icmpv6::DestUnreachableCode;
use etherparse::{Icmpv4Type, Icmpv6Type, LaxNetSlice, LaxSlicedPacket, TransportSlice};

use super::{Endpoint, Transport};
use crate::base::bytes::be16;

/// If the IP packet is such an error: the sender, the receiver and the transport of the packet that it quotes.
pub fn unreachable_port(ip: &[u8]) -> Option<(Endpoint, Endpoint, Transport)> {
    let quote = match LaxSlicedPacket::from_ip(ip).ok()?.transport? {
        TransportSlice::Icmpv4(it)
            if it.icmp_type()
                == Icmpv4Type::DestinationUnreachable(DestUnreachableHeader::Port) =>
        {
            it.payload()
        }
        TransportSlice::Icmpv6(it)
            if it.icmp_type() == Icmpv6Type::DestinationUnreachable(DestUnreachableCode::Port) =>
        {
            it.payload()
        }
        _ => return None,
    };
    let net = LaxSlicedPacket::from_ip(quote).ok()?.net?;
    let (from, to): (std::net::IpAddr, std::net::IpAddr) = match &net {
        LaxNetSlice::Ipv4(it) => (
            it.header().source_addr().into(),
            it.header().destination_addr().into(),
        ),
        LaxNetSlice::Ipv6(it) => (
            it.header().source_addr().into(),
            it.header().destination_addr().into(),
        ),
        _ => return None,
    };
    let inner = net.ip_payload_ref()?;
    let end = |address: std::net::IpAddr, at| {
        Some(Endpoint {
            address: address.into(),
            port: Some(be16(inner.payload, at)?),
        })
    };
    Some((end(from, 0)?, end(to, 2)?, Transport(inner.ip_number.0)))
}
