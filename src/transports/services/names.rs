//! Host names that the capture itself gives away. Nothing is ever looked up.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use simple_dns::rdata::RData;

use crate::base::bytes::be16;
use crate::headers::{Endpoint, Transport};
use crate::transports::Flow;

/// DNS, mDNS and LLMNR.
const DNS_PORTS: [u16; 3] = [53, 5353, 5355];

pub fn is_dns(end: &Endpoint) -> bool {
    end.port.is_some_and(|port| DNS_PORTS.contains(&port))
}

/// The addresses in a DNS answer, under the name that was asked for rather than the alias that it led to.
pub fn in_dns(payload: &[u8]) -> Vec<(IpAddr, String)> {
    let Ok(packet) = simple_dns::Packet::parse(payload) else {
        return Vec::new();
    };
    let asked = packet.questions.first().map(|question| &question.qname);
    let named = |answer: &simple_dns::ResourceRecord| {
        let address = match &answer.rdata {
            RData::A(record) => Ipv4Addr::from(record.address).into(),
            RData::AAAA(record) => Ipv6Addr::from(record.address).into(),
            _ => return None,
        };
        Some((address, asked.unwrap_or(&answer.name).to_string()))
    };
    packet.answers.iter().filter_map(named).collect()
}

/// The server that a TCP client asks for in its TLS hello or HTTP request, with its address.
pub fn of_server(flow: &Flow) -> Option<(IpAddr, String)> {
    if flow.transport != Transport::TCP {
        return None;
    }
    let first = flow.packets.iter().find(|seen| seen.len > 0)?;
    // A hello with post-quantum keys takes two segments.
    let segments = flow
        .side(first.side)
        .filter(|seen| seen.len > 0)
        .take(if first.is_whole() { 2 } else { 1 });
    let stream: Vec<u8> = segments.flat_map(|seen| seen.payload).copied().collect();
    let name = tls_server_name(&stream)
        .map(|it| &stream[it])
        .or_else(|| http_host(&stream))?;
    let name = std::str::from_utf8(name).ok()?.trim();
    (!name.is_empty() && name.parse::<IpAddr>().is_err())
        .then(|| (flow.ends[!first.side].address.ip(), name.to_owned()))
}

/// Where a hello has it. By hand, because TLS parsers want the whole hello and captures often hold only its start.
pub fn tls_server_name(stream: &[u8]) -> Option<Range<usize>> {
    const SERVER_NAME: u16 = 0;
    let [22, 3, _, _, _, 1, ..] = stream else {
        return None;
    };
    let mut at = 43;
    at += 1 + usize::from(*stream.get(at)?);
    at += 2 + usize::from(be16(stream, at)?);
    at += 1 + usize::from(*stream.get(at)?) + 2;
    while be16(stream, at)? != SERVER_NAME {
        at += 4 + usize::from(be16(stream, at + 2)?);
    }
    Some(at + 9..at + 9 + usize::from(be16(stream, at + 7)?)).filter(|it| it.end <= stream.len())
}

fn http_host(stream: &[u8]) -> Option<&[u8]> {
    let value = &stream[memchr::memmem::find(stream, b"\r\nHost: ")? + 8..];
    Some(&value[..memchr::memchr2(b'\r', b':', value)?]).filter(|host| !host.starts_with(b"["))
}
