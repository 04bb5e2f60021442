//! A decoder for the protocols that are only named.

use crate::base::bytes::Field;
use crate::transports::{Decoder, Description, FlowPacket, Observations, Purpose};

pub(crate) const NAMES: &[(&str, Purpose)] = &[
    ("tls", Purpose::Unknown),
    ("quic", Purpose::Unknown),
    ("teredo", Purpose::Unknown),
    ("wireguard", Purpose::Vpn),
    ("openvpn", Purpose::Vpn),
    ("ipsec", Purpose::Vpn),
    ("zoom", Purpose::Call),
    ("telegram", Purpose::Call),
    ("teamspeak", Purpose::Call),
    ("sip", Purpose::Service),
    ("rtsp", Purpose::Service),
    ("dns", Purpose::Service),
    ("http", Purpose::Service),
    ("ssh", Purpose::Service),
    ("smb", Purpose::Service),
    ("bittorrent", Purpose::Service),
    ("vnc", Purpose::Service),
    ("rdp", Purpose::Service),
    ("teamviewer", Purpose::Service),
    ("spice", Purpose::Service),
    ("x11", Purpose::Service),
    ("mqtt", Purpose::Service),
    ("amqp", Purpose::Service),
    ("nats", Purpose::Service),
    ("redis", Purpose::Service),
    ("zeromq", Purpose::Service),
    ("coap", Purpose::Service),
    ("dds", Purpose::Service),
];

struct Named(&'static (&'static str, Purpose));

/// `name` is one of [`NAMES`].
pub(crate) fn named(name: &str) -> Option<Box<dyn Decoder>> {
    let entry = NAMES.iter().find(|(known, _)| *known == name);
    debug_assert!(entry.is_some(), "{name} is not listed");
    Some(Box::new(Named(entry?)))
}

impl Decoder for Named {
    fn describe(&self) -> Description {
        let (name, purpose) = *self.0;
        Description {
            purpose,
            counts_loss: [false; 2],
            needs_payloads: false,
            is_encrypted: matches!(name, "tls" | "quic" | "ssh") || purpose == Purpose::Vpn,
            ..Description::of(name)
        }
    }

    fn track(&mut self, _: &FlowPacket, _: &mut Observations) {}

    fn fields(&self, _: &FlowPacket) -> Vec<Field> {
        Vec::new()
    }
}
