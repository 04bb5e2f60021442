//! The packet table while it is filled, in file order.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hasher};

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::interner::Interner;
use super::packet::{Framing, Identity};
use super::{LinkId, LinkKey, Packet, Pieces};
use crate::formats::{Frame, LinkType, Record};
use crate::headers::{self, Datagram, Fragment, RadioFrame, Skip, Tcp, Transport};
use crate::units::Nanos;
use crate::units::bytes::within;

/// The reading thread's account of all frames, with IP or without.
#[derive(Default)]
pub struct Census {
    pub clock: super::strays::Clock,
    last_time: Option<Nanos>,
    pub untimed: u64,
    pub out_of_order: u64,
    pub cut: u64,
    pub longest_cut: usize,
    pub cut_before_ports: u64,
    pub tunnelled: u64,
    pub radio_retries: u64,
    /// For each pair of Wi-Fi stations, the sequence numbers of its latest frames.
    radio_sequences: HashMap<[u8; 12], std::collections::VecDeque<u16>>,
    pub skipped: BTreeMap<Skip, u64>,
}

/// A packet on its way from the reading thread to the one that fills the table.
pub struct Row {
    packet: Packet,
    key: LinkKey,
    framing: Framing,
    /// A fragmented datagram's length, or a TCP handshake's largest segment.
    stated_len: u16,
}

impl Census {
    #[inline]
    pub fn read(&mut self, frame: &Frame, as_captured: bool, rows: &mut Vec<Row>) {
        match frame.record.time {
            Some(time) => {
                self.clock.note(frame.number, time);
                self.out_of_order += u64::from(self.last_time.replace(time).is_some_and(|last| time < last));
            }
            None => self.untimed += 1,
        }
        let radio = (frame.record.link_type != LinkType::ETHERNET && !as_captured)
            .then(|| headers::radio_frame(frame.record.link_type, frame.bytes));
        match radio.flatten() {
            Some(radio) if self.is_radio_retry(&radio) => self.radio_retries += 1,
            Some(radio) if radio.is_aggregate => {
                // Each subframe is laid out as an Ethernet frame is.
                for part in radio.subframes(frame.bytes) {
                    let record = Record { link_type: LinkType::ETHERNET, wire_len: part.len() as u32, ..frame.record };
                    let subframe = Frame {
                        record,
                        offset: frame.offset + part.start as u64,
                        bytes: within(frame.bytes, part),
                        ..*frame
                    };
                    rows.extend(self.decode(&subframe, as_captured));
                }
            }
            _ => rows.extend(self.decode(frame, as_captured)),
        }
    }

    /// Whether the radio sent this frame again, and we have the first copy.
    fn is_radio_retry(&mut self, radio: &RadioFrame) -> bool {
        /// The largest block of frames that is acknowledged together, before 802.11ax.
        const REMEMBERED: usize = 64;
        let latest = self.radio_sequences.entry(radio.stations).or_default();
        if radio.is_retry && latest.contains(&radio.sequence) {
            return true;
        }
        latest.truncate(REMEMBERED - 1);
        latest.push_front(radio.sequence);
        false
    }

    #[inline]
    fn decode(&mut self, frame: &Frame, as_captured: bool) -> Option<Row> {
        let datagram =
            match headers::decode(frame.record.link_type, frame.bytes, frame.record.wire_len as usize, as_captured) {
                Ok(datagram) => datagram,
                Err(skip) => {
                    *self.skipped.entry(skip).or_default() += 1;
                    return None;
                }
            };
        self.tunnelled += u64::from(datagram.was_tunnelled);
        if frame.bytes.len() < datagram.ip_at + datagram.ip_len {
            self.cut += 1;
            let has_ports =
                matches!(datagram.transport, Transport::UDP | Transport::TCP) && datagram.fragment != Fragment::Later;
            self.cut_before_ports += u64::from(has_ports && datagram.from.port.is_none());
            self.longest_cut = self.longest_cut.max(frame.bytes.len());
        }
        Some(row(frame, &datagram, self.last_time.unwrap_or(0)))
    }
}

#[inline]
fn row(frame: &Frame, datagram: &Datagram, time: Nanos) -> Row {
    let mut packet = Packet::default();
    (packet.time, packet.number, packet.tcp_flags) = (time, frame.number, datagram.tcp.flags);
    packet.set_lengths(datagram.ip_len, datagram.payload_at - datagram.ip_at);
    let payload_at = datagram.ip_at + packet.header_len() as usize;
    packet.set_offset(frame.offset + payload_at as u64);
    packet.set_identity(identity(frame, datagram));
    let stated_len;
    (packet.pieces, stated_len) = match datagram.fragment {
        Fragment::Whole => (Pieces::empty(), datagram.max_segment),
        Fragment::First(len) => (Pieces::FIRST_FRAGMENT, len),
        Fragment::Later => (Pieces::LATER_FRAGMENT, 0),
    };
    // Some converters state the stored length as the wire length.
    let wire_len = (frame.record.wire_len as usize).max(datagram.ip_at + datagram.ip_len);
    let framing = Framing {
        link_type: frame.record.link_type,
        payload_at: payload_at as u32,
        overhead: (wire_len - datagram.ip_len) as u32,
        cut_at: (frame.bytes.len() < wire_len).then_some(frame.bytes.len() as u32),
    };
    Row {
        packet,
        key: LinkKey { from: datagram.from, to: datagram.to, transport: datagram.transport },
        framing,
        stated_len,
    }
}

#[inline]
fn identity(frame: &Frame, datagram: &Datagram) -> Identity {
    /// With an IP id to go by, the start of the payload is enough.
    const BYTES_BESIDE_ID: usize = 16;
    let hash = |seed: u64, bytes: &[u8]| {
        let mut hasher = const { FixedState::with_seed(0) }.build_hasher();
        hasher.write_u64(seed);
        hasher.write(bytes);
        hasher.finish()
    };
    let content = if datagram.transport == Transport::TCP && datagram.fragment != Fragment::Later {
        Identity::tcp_content(datagram.tcp)
    } else {
        let len =
            if datagram.ip_id == 0 { datagram.payload_len() } else { datagram.payload_len().min(BYTES_BESIDE_ID) };
        // Full fragments of one datagram may differ in nothing but their offset.
        let place = match datagram.fragment {
            Fragment::Later if datagram.from.address.is_v4() => {
                hash(0, within(frame.bytes, datagram.ip_at + 6..datagram.ip_at + 8))
            }
            Fragment::Later => hash(0, within(frame.bytes, datagram.transport_at - 8..datagram.transport_at)),
            _ => 0,
        };
        hash(place, within(frame.bytes, datagram.payload_at..datagram.payload_at + len))
    };
    let place = u64::from(frame.record.interface) << 8 | u64::from(datagram.hop_limit);
    Identity { content, ip_id: datagram.ip_id, vantage: hash(place, &frame.bytes[..datagram.ip_at]) as u8 }
}

#[derive(Default)]
pub struct Table {
    pub packets: Vec<Packet>,
    pub links: Interner<LinkKey>,
    pub framings: Interner<Framing>,
    pub datagram_lens: Vec<(u32, u16)>,
    /// The largest segment that each link's sender is willing to receive.
    pub max_segments: HashMap<LinkId, u16>,
    pub has_fragments: bool,
    /// The longest IP length of each link that may have super-frames, which saves a search for super-frames.
    pub longest_tcp: Vec<u32>,
    last_framing: Option<(Framing, u16)>,
}

impl Table {
    pub const MAX_FRAMINGS: usize = 1 << 16;

    #[inline]
    pub fn push(&mut self, &Row { mut packet, ref key, framing, stated_len }: &Row) {
        packet.link = self.links.id(key);
        packet.framing = self.framing_id(framing);
        self.has_fragments |= !packet.pieces.is_empty();
        if packet.pieces.contains(Pieces::FIRST_FRAGMENT) {
            self.datagram_lens.push((packet.number, stated_len));
        } else if key.transport == Transport::TCP || packet.ip_len() > super::offload::ETHERNET_MTU {
            self.longest_tcp.resize(self.longest_tcp.len().max(packet.link as usize + 1), 0);
            let longest = &mut self.longest_tcp[packet.link as usize];
            *longest = packet.ip_len().max(*longest);
            if packet.tcp_flags & Tcp::SYN != 0 && stated_len > 0 {
                self.max_segments.insert(packet.link, stated_len);
            }
        }
        self.packets.push(packet);
    }

    /// Past [`Self::MAX_FRAMINGS`] the ids wrap, and the load is refused.
    #[inline]
    pub fn framing_id(&mut self, framing: Framing) -> u16 {
        match self.last_framing {
            Some((last, id)) if last == framing => id,
            _ => self.last_framing.insert((framing, self.framings.id(&framing) as u16)).1,
        }
    }

    pub fn reverse(&self, link: LinkId) -> Option<LinkId> {
        self.links.find(&self.links.values[link as usize].reversed()).filter(|&reverse| reverse != link)
    }
}
