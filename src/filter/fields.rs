//! The fields that a filter can name.

use super::{Haystack, Number};
use crate::headers::{Tcp, Transport};

/// A field that a filter can name.
pub struct FilterField {
    pub name: &'static str,
    pub meaning: &'static str,
    pub(super) on: FieldScope,
    pub(super) value: ValueKind,
}

/// The packets that have a field.
#[derive(Clone, Copy)]
pub(super) enum FieldScope {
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
pub(super) enum ValueKind {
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
    Session,
}

const UDP: FieldScope = FieldScope::Transport(Transport::UDP);
const TCP: FieldScope = FieldScope::Transport(Transport::TCP);
const PAYLOAD: ValueKind = ValueKind::Bytes(Haystack::Payload);

const fn field(
    name: &'static str,
    on: FieldScope,
    value: ValueKind,
    meaning: &'static str,
) -> FilterField {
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
    field("ip", FieldScope::V4, PAYLOAD, "IPv4 packets"),
    field("ip.addr", FieldScope::V4, ValueKind::Address(EITHER), "either address, or a network like 10.0.0.0/8"),
    field("ip.src", FieldScope::V4, ValueKind::Address(SOURCE), "source address"),
    field("ip.dst", FieldScope::V4, ValueKind::Address(DESTINATION), "destination address"),
    field("ip.len", FieldScope::V4, ValueKind::Number(Number::IpLen), "IP bytes"),
    field("ipv6", FieldScope::V6, PAYLOAD, "IPv6 packets"),
    field("ipv6.addr", FieldScope::V6, ValueKind::Address(EITHER), "either address, or a network"),
    field("ipv6.src", FieldScope::V6, ValueKind::Address(SOURCE), "source address"),
    field("ipv6.dst", FieldScope::V6, ValueKind::Address(DESTINATION), "destination address"),
    field("udp", UDP, PAYLOAD, "UDP packets"),
    field("udp.port", UDP, ValueKind::Port(EITHER), "either port"),
    field("udp.srcport", UDP, ValueKind::Port(SOURCE), "source port"),
    field("udp.dstport", UDP, ValueKind::Port(DESTINATION), "destination port"),
    field("udp.length", UDP, ValueKind::Number(Number::UdpLength), "payload bytes plus 8"),
    field("udp.payload", UDP, PAYLOAD, "packets with a payload, or the payload for `contains`"),
    field("tcp", TCP, PAYLOAD, "TCP packets"),
    field("tcp.port", TCP, ValueKind::Port(EITHER), "either port"),
    field("tcp.srcport", TCP, ValueKind::Port(SOURCE), "source port"),
    field("tcp.dstport", TCP, ValueKind::Port(DESTINATION), "destination port"),
    field("tcp.len", TCP, ValueKind::Number(Number::PayloadLen), "payload bytes"),
    field("tcp.flags", TCP, ValueKind::Number(Number::TcpFlags), "all flags as a number, such as 0x12"),
    field("tcp.flags.syn", TCP, ValueKind::Number(Number::TcpFlag(Tcp::SYN)), "1 where it opens a connection"),
    field("tcp.flags.ack", TCP, ValueKind::Number(Number::TcpFlag(Tcp::ACK)), "1 where it acknowledges"),
    field("tcp.flags.push", TCP, ValueKind::Number(Number::TcpFlag(Tcp::PSH)), "1 where it ends a write"),
    field("tcp.flags.fin", TCP, ValueKind::Number(Number::TcpFlag(Tcp::FIN)), "1 where it closes a connection"),
    field("tcp.flags.reset", TCP, ValueKind::Number(Number::TcpFlag(Tcp::RST)), "1 where it resets a connection"),
    field("tcp.payload", TCP, PAYLOAD, "packets with a payload, or the payload for `contains`"),
    field("icmp", FieldScope::Transport(Transport::ICMP), PAYLOAD, "ICMP packets"),
    field("icmpv6", FieldScope::Transport(Transport::ICMPV6), PAYLOAD, "ICMPv6 packets"),
    field("frame", FieldScope::Any, ValueKind::Bytes(Haystack::Frame), "the whole frame, for `contains`"),
    field("frame.len", FieldScope::Any, ValueKind::Number(Number::FrameLen), "frame bytes"),
    field("frame.number", FieldScope::Any, ValueKind::Number(Number::FramePosition), "number in the file"),
    field("frame.time", FieldScope::Any, ValueKind::WallClock, "the time of day, with or without its date"),
    field("frame.time_relative", FieldScope::Any, ValueKind::Number(Number::Time), "seconds from the start"),
    field("host", FieldScope::Any, ValueKind::Host(EITHER), "either host, by name or address"),
    field("host.src", FieldScope::Any, ValueKind::Host(SOURCE), "sending host"),
    field("host.dst", FieldScope::Any, ValueKind::Host(DESTINATION), "receiving host"),
    field("session", FieldScope::Any, ValueKind::Session, "a session, by its number in the Players table"),
    field("class", FieldScope::Any, ValueKind::Class, "game, voice, service or other"),
    field("protocol", FieldScope::Any, ValueKind::Protocol, "transport above UDP or TCP, such as enet"),
    field("process", FieldScope::Any, ValueKind::Process, "the program, where the file names it"),
    field("message", FieldScope::Any, ValueKind::Message, "message type or channel"),
    field("rule", FieldScope::Any, ValueKind::Rule, "packets that a rule blames"),
    field("payload", FieldScope::Any, PAYLOAD, "packets with a payload, or the payload for `contains`"),
    field("payload.len", FieldScope::Any, ValueKind::Number(Number::PayloadLen), "payload bytes"),
    field("lost", FieldScope::Any, ValueKind::Number(Number::Lost), "datagrams missing just before this one"),
    field("resent", FieldScope::Any, ValueKind::Number(Number::Resent), "resends"),
    field("reordered", FieldScope::Any, ValueKind::Number(Number::Late), "packets that arrived late"),
    field("rtt", FieldScope::Any, ValueKind::Number(Number::RoundTrip), "ms since the packet that this one acknowledges"),
    field("fragment", FieldScope::Any, ValueKind::Number(Number::Fragment), "IP fragments"),
];
