//! From a frame's bytes to its addresses, ports and lengths.

mod address;
mod describe;
mod ether_type;
mod icmp;
mod ip;
mod link;
mod tunnel;
mod wifi;
pub mod wire;

pub use address::{Address, Endpoint, Transport, parse_network};
pub use describe::{HeaderLayer, describe};
pub use wifi::{RadioFrame, radio_frame};

use crate::formats::LinkType;
pub use icmp::unreachable_port;

/// The longest IP packet that an ordinary network carries whole.
pub const ETHERNET_MTU: u32 = 1500;

/// Why a frame has no IP packet for us.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SkipReason {
    /// ARP, spanning tree, Wi-Fi beacons and the like.
    NotIp,
    UnknownLink(LinkType),
    EncryptedWifi,
    Malformed,
}

/// Which piece of its datagram an IP packet is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IpFragment {
    #[default]
    Whole,
    /// With the payload length of the whole datagram, where UDP states it.
    First(u16),
    Later,
}

/// The fields of a TCP header that following a stream needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tcp {
    pub sequence: u32,
    pub acknowledged: u32,
    pub flags: u8,
}

impl Tcp {
    pub const FIN: u8 = 0x01;
    pub const SYN: u8 = 0x02;
    pub const RST: u8 = 0x04;
    pub const PSH: u8 = 0x08;
    pub const ACK: u8 = 0x10;
}

/// One IP packet. Offsets are from the start of its frame, and lengths come from its headers.
#[derive(Clone, Copy, Debug)]
pub struct Datagram {
    pub from: Endpoint,
    pub to: Endpoint,
    pub transport: Transport,
    pub ip_at: usize,
    pub transport_at: usize,
    pub payload_at: usize,
    pub ip_len: usize,
    pub ip_id: u16,
    pub hop_limit: u8,
    pub fragment: IpFragment,
    pub tcp: Tcp,
    /// What a TCP handshake announces as the largest segment, or 0.
    pub max_segment: u16,
    pub was_tunnelled: bool,
}

impl Datagram {
    pub fn payload_len(&self) -> usize {
        self.ip_at + self.ip_len - self.payload_at
    }
}

/// Told the name and offset of each header on the way in. The bulk load passes one that does nothing.
trait Trace: FnMut(&'static str, usize) {}
impl<F: FnMut(&'static str, usize)> Trace for F {}

/// With `as_captured`, stops at the outermost IP header.
pub fn decode(
    link_type: LinkType,
    frame: &[u8],
    wire_len: usize,
    as_captured: bool,
) -> Result<Datagram, SkipReason> {
    walk(link_type, frame, wire_len, as_captured, &mut |_, _| {})
}

/// The same as [`decode`] for a frame that is neither odd nor a tunnel, and `None` for others.
/// With one way through it, the compiler keeps the datagram in registers.
#[inline(always)]
pub fn decode_plain(link_type: LinkType, frame: &[u8], wire_len: usize) -> Option<Datagram> {
    let network = link::find_ip(link_type, frame, 0, &mut |_, _| {}).ok()?;
    let datagram = ip::read(frame, network.ip_at, wire_len, &mut |_, _| {})?;
    let is_odd = datagram.fragment != IpFragment::Whole
        || datagram.from.address.is_placeholder()
        || datagram.to.address.is_placeholder();
    (!is_odd && tunnel::find(&datagram, frame).is_none()).then_some(datagram)
}

#[inline]
fn walk(
    link_type: LinkType,
    frame: &[u8],
    wire_len: usize,
    as_captured: bool,
    trace: &mut impl Trace,
) -> Result<Datagram, SkipReason> {
    let mut network = link::find_ip(link_type, frame, 0, trace)?;
    let mut datagram =
        ip::read(frame, network.ip_at, wire_len, trace).ok_or(SkipReason::Malformed)?;
    if as_captured {
        return Ok(datagram);
    }
    if tunnel::find(&datagram, frame).is_some() {
        (network, datagram) = open_tunnels(network, datagram, frame, wire_len, trace);
    }
    if let Some(at) = network.ethernet_at {
        datagram.to.address = datagram.to.address.or_mac(frame, at);
        datagram.from.address = datagram.from.address.or_mac(frame, at + 6);
    }
    Ok(datagram)
}

#[cold]
fn open_tunnels(
    mut network: link::Network,
    mut datagram: Datagram,
    frame: &[u8],
    wire_len: usize,
    trace: &mut impl Trace,
) -> (link::Network, Datagram) {
    const MAX_TUNNELS: usize = 4;
    for _ in 0..MAX_TUNNELS {
        let Some((name, inner_link, at)) = tunnel::find(&datagram, frame) else {
            break;
        };
        trace(name, datagram.payload_at);
        // What is no tunnel after all, or carries something else, counts as the outer flow.
        let Ok(inner_network) = link::find_ip(inner_link, frame, at, trace) else {
            break;
        };
        let Some(inner) = ip::read(frame, inner_network.ip_at, wire_len, trace) else {
            break;
        };
        (network, datagram) = (inner_network, inner);
        datagram.was_tunnelled = true;
    }
    (network, datagram)
}
