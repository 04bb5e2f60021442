//! Protocols that are only named: DNS, the web, file sharing and Teredo.

use super::{Decoder, Flow, Log, Purpose, Seen};
use crate::units::bytes::{Field, be16, be32};

struct Named {
    name: &'static str,
    purpose: Purpose,
}

fn named(name: &'static str, purpose: Purpose) -> Option<Box<dyn Decoder>> {
    Some(Box::new(Named { name, purpose }))
}

pub const DNS_PORTS: [u16; 3] = [53, 5353, 5355];

pub fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let is_dns_port = flow.ends.iter().any(|end| end.port.is_some_and(|port| DNS_PORTS.contains(&port)));
    if is_dns_port
        && flow.packets.iter().all(|seen| simple_dns::Packet::parse(seen.payload).is_ok() || !seen.is_whole())
    {
        return named("dns", Purpose::Service);
    }
    if flow.packets.iter().take(4).filter(|seen| is_quic_handshake(seen)).count() >= 2 {
        return named("quic", Purpose::Unknown);
    }
    if flow.agrees(0.9, is_utp)
        && (0..2).all(|side| flow.constant(side, |seen| be16(seen.payload, 2).map(u64::from)).is_some())
    {
        return named("bittorrent", Purpose::Service);
    }
    if flow.packets.iter().filter(|seen| is_teredo(seen)).count() * 2 > flow.packets.len() {
        return named("teredo", Purpose::Unknown);
    }
    None
}

pub fn recognise_tcp(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let mut payloads = flow.packets.iter().map(|seen| seen.payload).filter(|payload| !payload.is_empty());
    let first = payloads.clone().next()?;
    let starts_with =
        |payload: &[u8], starts: &[&str]| starts.iter().any(|start| payload.starts_with(start.as_bytes()));
    if payloads.clone().filter(|payload| matches!(payload, [20..=23, 3, 1..=3, ..])).count() >= 2 {
        named("tls", Purpose::Unknown)
    } else if starts_with(first, &["\x13BitTorrent"]) {
        named("bittorrent", Purpose::Service)
    } else if starts_with(first, &["SSH-2.0"]) {
        named("ssh", Purpose::Service)
    } else if payloads.any(|payload| starts_with(payload, &["HTTP/1.1 2", "HTTP/1.0 2", "HTTP/1.1 3", "HTTP/1.1 4"])) {
        named("http", Purpose::Service)
    } else {
        None
    }
}

fn is_quic_handshake(seen: &Seen) -> bool {
    seen.payload.first().is_some_and(|first| first >> 6 == 3) && matches!(be32(seen.payload, 1), Some(1 | 0x6b33_43cf))
}

/// BitTorrent's UDP transport: version 1, and acknowledgements that are a bare 20-byte header.
fn is_utp(seen: &Seen) -> bool {
    match seen.payload {
        [0x21, 0, ..] => seen.len == 20,
        [0x21, 1, ..] | [0x11 | 0x31 | 0x41, 0, ..] => seen.len >= 20,
        [0x01, 0, ..] => {
            seen.len > 20 && be32(seen.payload, 12).is_some_and(|window| (1 << 10..1 << 25).contains(&window))
        }
        _ => false,
    }
}

/// IPv6 to or from 2001::/32, after the optional authentication and origin headers.
fn is_teredo(seen: &Seen) -> bool {
    let mut at = 0;
    if let [0, 1, id_len, value_len, ..] = *seen.payload {
        at = 13 + usize::from(id_len) + usize::from(value_len);
    }
    if be16(seen.payload, at) == Some(0) {
        at += 8;
    }
    let is_ipv6 = seen.payload.get(at).is_some_and(|first| first >> 4 == 6)
        && be16(seen.payload, at + 4).is_some_and(|len| at + 40 + usize::from(len) <= seen.len);
    is_ipv6 && (at > 0 || [8, 24].iter().any(|&address| be32(seen.payload, address) == Some(0x2001_0000)))
}

impl Decoder for Named {
    fn name(&self) -> Option<&str> {
        Some(self.name)
    }

    fn purpose(&self) -> Purpose {
        self.purpose
    }

    fn track(&mut self, _: &Seen, _: &mut Log) {}

    fn counts_loss(&self, _: usize) -> bool {
        false
    }

    fn fields(&self, _: &Seen) -> Vec<Field> {
        Vec::new()
    }

    fn needs_payloads(&self) -> bool {
        false
    }

    fn is_encrypted(&self) -> bool {
        matches!(self.name, "tls" | "quic" | "ssh")
    }
}
