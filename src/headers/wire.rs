//! Builds valid Ethernet frames, and writes them to a capture.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};

use etherparse::{IpHeaders, IpNumber, Ipv4Header, PacketBuilder, PacketBuilderStep};

use crate::base::units::{Nanos, SECOND};
use crate::formats::LinkType;
use crate::formats::write::Writer;
use crate::headers::Tcp;

/// Generated captures start at the beginning of 2020, so that the same seed gives the same file.
pub const EPOCH: Nanos = 1_577_836_800 * SECOND;

/// A writer that wraps generated payloads in frames.
pub struct Wire<W: Write> {
    writer: Writer<W>,
    frame: Vec<u8>,
    pub packets: u64,
}

fn mac(ip: IpAddr) -> [u8; 6] {
    let [.., a, b, c, d] = v6(ip);
    if ip.is_multicast() {
        [1, 0, 0x5e, b & 0x7f, c, d]
    } else {
        [2, 0, a, b, c, d]
    }
}

fn v6(ip: IpAddr) -> [u8; 16] {
    match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
        IpAddr::V6(ip) => ip.octets(),
    }
}

fn ip(from: IpAddr, to: IpAddr, id: u16) -> PacketBuilderStep<IpHeaders> {
    let ethernet = PacketBuilder::ethernet2(mac(from), mac(to));
    match (from, to) {
        (IpAddr::V4(from), IpAddr::V4(to)) => {
            let header = Ipv4Header {
                identification: id,
                time_to_live: 64,
                protocol: IpNumber::UDP,
                source: from.octets(),
                destination: to.octets(),
                ..Default::default()
            };
            ethernet.ip(IpHeaders::Ipv4(header, Default::default()))
        }
        _ => ethernet.ipv6(v6(from), v6(to), 64),
    }
}

pub fn udp_frame(
    frame: &mut Vec<u8>,
    id: u16,
    from: SocketAddr,
    to: SocketAddr,
    payload: &[u8],
) -> io::Result<()> {
    ip(from.ip(), to.ip(), id)
        .udp(from.port(), to.port())
        .write(frame, payload)
        .map_err(io::Error::other)
}

/// `options_len` is a multiple of 4, up to 40.
pub fn tcp_frame(
    frame: &mut Vec<u8>,
    id: u16,
    [from, to]: [SocketAddr; 2],
    tcp: Tcp,
    options_len: usize,
    payload: &[u8],
) -> io::Result<()> {
    const NO_OPERATION: u8 = 1;
    let mut header = etherparse::TcpHeader::new(from.port(), to.port(), tcp.sequence, u16::MAX);
    header.acknowledgment_number = tcp.acknowledged;
    [header.syn, header.ack, header.psh, header.fin, header.rst] =
        [Tcp::SYN, Tcp::ACK, Tcp::PSH, Tcp::FIN, Tcp::RST].map(|flag| tcp.flags & flag != 0);
    header
        .set_options_raw(&[NO_OPERATION; 40][..options_len])
        .map_err(io::Error::other)?;
    ip(from.ip(), to.ip(), id)
        .tcp_header(header)
        .write(frame, payload)
        .map_err(io::Error::other)
}

impl<W: Write> Wire<W> {
    pub fn new(writer: Writer<W>) -> Self {
        Self {
            writer,
            frame: Vec::new(),
            packets: 0,
        }
    }

    /// `build` gets an empty frame and an IP id.
    pub fn send(
        &mut self,
        time: Nanos,
        build: impl FnOnce(&mut Vec<u8>, u16) -> io::Result<()>,
    ) -> io::Result<()> {
        self.frame.clear();
        self.packets += 1;
        build(&mut self.frame, (self.packets % 65_535) as u16 + 1)?;
        self.writer.frame(
            EPOCH + time,
            LinkType::ETHERNET,
            &self.frame,
            self.frame.len() as u32,
        )
    }

    pub fn udp(
        &mut self,
        time: Nanos,
        from: SocketAddr,
        to: SocketAddr,
        payload: &[u8],
    ) -> io::Result<()> {
        self.send(time, |frame, id| udp_frame(frame, id, from, to, payload))
    }
}
