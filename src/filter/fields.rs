//! The fields that a filter can name.

use super::{Haystack, Number};
use crate::headers::Transport;

/// A field that a filter can name.
pub struct FilterField {
    pub name: &'static str,
    pub meaning: &'static str,
    pub(super) on: On,
    pub(super) value: Value,
}

/// The packets that have a field.
#[derive(Clone, Copy)]
pub(super) enum On {
    Any,
    V4,
    V6,
    Transport(Transport),
}

/// Whether the sender's end counts, and whether the receiver's does.
pub(super) type Ends = [bool; 2];
const EITHER: Ends = [true, true];
const SOURCE: Ends = [true, false];
const DESTINATION: Ends = [false, true];

/// The kind of value that a field has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Value {
    Bytes(Haystack),
    Address(Ends),
    Port(Ends),
    Number(Number),
    WallClock,
    Host(Ends),
    Class,
    Protocol,
    Process,
    Message,
    Rule,
}

const UDP: On = On::Transport(Transport::UDP);
const TCP: On = On::Transport(Transport::TCP);
const PAYLOAD: Value = Value::Bytes(Haystack::Payload);

const fn field(name: &'static str, on: On, value: Value, meaning: &'static str) -> FilterField {
    FilterField {
        name,
        meaning,
        on,
        value,
    }
}

// A table reads best with one row to a line.
#[rustfmt::skip]
pub static FIELDS: &[FilterField] = &[
    field("ip", On::V4, PAYLOAD, "IPv4 packets"),
    field("ip.addr", On::V4, Value::Address(EITHER), "either address, or a network like 10.0.0.0/8"),
    field("ip.src", On::V4, Value::Address(SOURCE), "source address"),
    field("ip.dst", On::V4, Value::Address(DESTINATION), "destination address"),
    field("ip.len", On::V4, Value::Number(Number::IpLen), "IP bytes"),
    field("ipv6", On::V6, PAYLOAD, "IPv6 packets"),
    field("ipv6.addr", On::V6, Value::Address(EITHER), "either address, or a network"),
    field("ipv6.src", On::V6, Value::Address(SOURCE), "source address"),
    field("ipv6.dst", On::V6, Value::Address(DESTINATION), "destination address"),
    field("udp", UDP, PAYLOAD, "UDP packets"),
    field("udp.port", UDP, Value::Port(EITHER), "either port"),
    field("udp.srcport", UDP, Value::Port(SOURCE), "source port"),
    field("udp.dstport", UDP, Value::Port(DESTINATION), "destination port"),
    field("udp.length", UDP, Value::Number(Number::UdpLength), "payload bytes plus 8"),
    field("udp.payload", UDP, PAYLOAD, "packets with a payload, or the payload for `contains`"),
    field("tcp", TCP, PAYLOAD, "TCP packets"),
    field("tcp.port", TCP, Value::Port(EITHER), "either port"),
    field("tcp.srcport", TCP, Value::Port(SOURCE), "source port"),
    field("tcp.dstport", TCP, Value::Port(DESTINATION), "destination port"),
    field("tcp.len", TCP, Value::Number(Number::PayloadLen), "payload bytes"),
    field("tcp.payload", TCP, PAYLOAD, "packets with a payload, or the payload for `contains`"),
    field("icmp", On::Transport(Transport::ICMP), PAYLOAD, "ICMP packets"),
    field("icmpv6", On::Transport(Transport::ICMPV6), PAYLOAD, "ICMPv6 packets"),
    field("frame", On::Any, Value::Bytes(Haystack::Frame), "the whole frame, for `contains`"),
    field("frame.len", On::Any, Value::Number(Number::FrameLen), "frame bytes"),
    field("frame.number", On::Any, Value::Number(Number::FramePosition), "number in the file"),
    field("frame.time", On::Any, Value::WallClock, "the time of day, with or without its date"),
    field("frame.time_relative", On::Any, Value::Number(Number::Time), "seconds from the start"),
    field("host", On::Any, Value::Host(EITHER), "either host, by name or address"),
    field("host.src", On::Any, Value::Host(SOURCE), "sending host"),
    field("host.dst", On::Any, Value::Host(DESTINATION), "receiving host"),
    field("class", On::Any, Value::Class, "game, voice, service or other"),
    field("protocol", On::Any, Value::Protocol, "transport above UDP or TCP, such as enet"),
    field("process", On::Any, Value::Process, "the program, where the file names it"),
    field("message", On::Any, Value::Message, "message type or channel"),
    field("rule", On::Any, Value::Rule, "packets that a rule blames"),
    field("payload", On::Any, PAYLOAD, "packets with a payload, or the payload for `contains`"),
    field("payload.len", On::Any, Value::Number(Number::PayloadLen), "payload bytes"),
    field("lost", On::Any, Value::Number(Number::Lost), "datagrams missing just before this one"),
    field("resent", On::Any, Value::Number(Number::Resent), "resends"),
    field("reordered", On::Any, Value::Number(Number::Late), "packets that arrived late"),
    field("rtt", On::Any, Value::Number(Number::RoundTrip), "ms since the packet that this one acknowledges"),
    field("fragment", On::Any, Value::Number(Number::Fragment), "IP fragments"),
];
