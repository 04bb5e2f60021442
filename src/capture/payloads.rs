//! Reads payloads and frames back from the file.

use std::ops::Range;

use super::LinkKey;
use super::{Capture, Conversation, OffloadPieces, Packet, in_order};
use crate::base::bytes::within;
use crate::formats::{ByteRanges, LinkType};
use crate::headers::{self, HeaderLayer, Tcp};
use crate::transports::{Body, FlowPacket};

/// A frame as the file holds it.
pub struct StoredFrame {
    pub link_type: LinkType,
    pub wire_len: u32,
    pub bytes: Vec<u8>,
    /// Where the packet's payload lies in `bytes`, or would.
    pub payload: Range<usize>,
}

impl Capture {
    fn offset(&self, packet: Packet) -> u64 {
        self.places.get(packet.id).unwrap_or_default().offset
    }

    /// As much of each payload as the file holds.
    pub fn payloads(&self, packets: &[Packet]) -> ByteRanges {
        self.store.gather(packets.iter().map(|packet| {
            (
                self.offset(*packet),
                self.framing(*packet).stored_payload(packet),
            )
        }))
    }

    /// For an ICMP error that says that a port is closed, the link of the packet that drew it.
    pub fn unreachable_link(&self, packet: Packet) -> Option<LinkKey> {
        let icmp = self.link(packet.link).transport;
        let frame = icmp.is_icmp().then(|| self.frame(packet))??;
        let framing = self.framing(packet);
        let at = (framing.payload_at as usize).checked_sub(packet.header_len() as usize)?;
        let (from, to, transport) = crate::headers::unreachable_port(frame.bytes.get(at..)?)?;
        Some(LinkKey {
            from,
            to,
            transport,
        })
    }

    /// A packet as its conversation's decoder takes it, but for its TCP header.
    pub fn seen<'a>(&self, packet: Packet, payload: &'a [u8]) -> FlowPacket<'a> {
        let side = self.link(packet.link).side;
        FlowPacket {
            side,
            time: packet.time,
            payload,
            len: self.datagram_len(packet) as usize,
            tcp: Tcp::default(),
        }
    }

    /// A packet's payload as the application wrote it, and where the transport's header ends.
    pub fn body<'a>(&self, packet: Packet, payload: &'a [u8]) -> Body<'a> {
        let seen = self.seen(packet, payload);
        let mut body = self
            .decoder(packet.link)
            .map_or(Body::after(0, &seen), |decoder| decoder.body(&seen));
        if let Some(ledger) = self.ledger(packet.link).filter(|it| !it.text.is_empty()) {
            ledger.text.lay_over(packet.id, body.payload.to_mut());
        }
        body
    }

    /// Reads a whole conversation again, in time order, as its decoder first saw it.
    pub fn revisit(&self, conversation: &Conversation, visit: impl FnMut(Packet, &FlowPacket)) {
        self.revisit_start(conversation, usize::MAX, visit);
    }

    /// The same for one direction.
    pub fn revisit_link(&self, link: super::LinkId, visit: impl FnMut(Packet, &FlowPacket)) {
        self.revisit(
            &Conversation {
                rtp_streams: Box::default(),
                first: link,
                answer: None,
                reading: None,
            },
            visit,
        );
    }

    /// As [`Self::revisit`], for at most so many packets of each direction.
    pub(super) fn revisit_start(
        &self,
        conversation: &Conversation,
        most: usize,
        visit: impl FnMut(Packet, &FlowPacket),
    ) {
        let both = conversation.links().map(|link| self.packets_of(link));
        self.revisit_stretches(
            both.map(|packets| packets.slice(0..packets.len().min(most))),
            visit,
        );
    }

    /// The same for any stretches of links. Many links together are read far quicker than one by one, since their packets lie side by side.
    pub fn revisit_stretches<'a>(
        &self,
        stretches: impl Iterator<Item = super::Packets<'a>>,
        mut visit: impl FnMut(Packet, &FlowPacket),
    ) {
        let mut offset_of = self.places.walk();
        let has_tcp_header = |packet: Packet| {
            packet.is_tcp() && !packet.pieces().contains(OffloadPieces::LATER_SEGMENT)
        };
        let mut with_headers = |packet: &Packet| {
            let framing = self.framing(*packet);
            let header_len = if has_tcp_header(*packet) {
                packet.header_len()
            } else {
                0
            };
            let missing = framing
                .cut_at
                .map_or(0, |cut_at| framing.payload_at.saturating_sub(cut_at));
            (
                offset_of(packet.id) - u64::from(header_len),
                header_len.saturating_sub(missing) + framing.stored_payload(packet),
            )
        };
        let mut merged = in_order(stretches);
        let mut next_segment = Tcp::default();
        while let packets @ [_, ..] = merged.next_block() {
            let stored = self.store.gather(packets.iter().map(&mut with_headers));
            for (position, &packet) in packets.iter().enumerate() {
                let mut seen = self.seen(packet, stored.get(position));
                if has_tcp_header(packet) {
                    let datagram = headers::decode(
                        LinkType::RAW_IP,
                        seen.payload,
                        packet.ip_len() as usize,
                        true,
                    );
                    seen.tcp = datagram.map(|datagram| datagram.tcp).unwrap_or_default();
                    seen.payload = seen
                        .payload
                        .get(packet.header_len() as usize..)
                        .unwrap_or_default();
                } else if packet.is_tcp() {
                    seen.tcp = next_segment;
                }
                if packet.is_segment() {
                    seen.tcp.flags &= !Tcp::FIN;
                    next_segment = Tcp {
                        sequence: seen.tcp.sequence.wrapping_add(packet.payload_len()),
                        ..seen.tcp
                    };
                }
                visit(packet, &seen);
            }
        }
    }

    /// The least that the file holds of a payload that it cut off.
    pub fn shortest_cut_payload(&self) -> Option<u32> {
        self.framings
            .iter()
            .filter_map(|framing| Some(framing.cut_at?.saturating_sub(framing.payload_at)))
            .min()
    }

    /// Whether the file holds all of the packet's payload.
    #[inline]
    pub fn is_whole(&self, packet: Packet) -> bool {
        self.framing(packet).stored_payload(&packet) == packet.payload_len()
    }

    /// For an offload segment, the whole super-frame. `None` if the file has shrunk since it was read.
    pub fn frame(&self, packet: Packet) -> Option<StoredFrame> {
        let (first, later_len) = if packet.is_segment() {
            self.super_frame(packet)
        } else {
            (packet, 0)
        };
        let framing = self.framing(first);
        let wire_len = self.frame_len(first).saturating_add(later_len);
        let start = self.offset(first).checked_sub(framing.payload_at.into())?;
        let mut bytes = vec![0; framing.cut_at.unwrap_or(wire_len) as usize];
        let payload_at = (self.offset(packet) - start) as usize;
        let payload = payload_at..payload_at + packet.payload_len() as usize;
        self.store.read(start, &mut bytes).then_some(StoredFrame {
            link_type: framing.link_type,
            wire_len,
            bytes,
            payload,
        })
    }

    /// A filter that passes one packet of each frame, in a run of packets. A super-frame's segments share theirs.
    pub fn once_for_each_frame(&self) -> impl FnMut(&Packet) -> bool {
        let mut last_number = None;
        move |packet| {
            let number = self.number(packet.id);
            last_number.replace(number) != Some(number)
                || !packet.pieces().contains(OffloadPieces::LATER_SEGMENT)
        }
    }

    /// The first segment of this one's super-frame, and the payload bytes of all the others.
    fn super_frame(&self, segment: Packet) -> (Packet, u32) {
        let is_later = |packet: &Packet| packet.pieces().contains(OffloadPieces::LATER_SEGMENT);
        let packets = self.packets_of(segment.link);
        let position = packets.position_of(segment.id);
        let first = position
            - packets
                .slice(0..position + 1)
                .iter()
                .rev()
                .take_while(is_later)
                .count();
        let later = packets
            .slice(first + 1..packets.len())
            .iter()
            .take_while(is_later);
        (packets.at(first), later.map(Packet::payload_len).sum())
    }

    /// Every header of a packet, its game transport included.
    pub fn layers(&self, packet: Packet, frame: &StoredFrame) -> Vec<HeaderLayer> {
        let mut layers = headers::describe(
            frame.link_type,
            &frame.bytes,
            frame.wire_len as usize,
            self.as_captured,
        );
        let decoder = self
            .decoder(packet.link)
            .filter(|_| packet.starts_datagram());
        if let Some((name, decoder)) = self.protocol(packet.link).zip(decoder) {
            let payload = within(&frame.bytes, frame.payload.clone());
            let fields: Vec<_> = decoder
                .fields(&self.seen(packet, payload))
                .into_iter()
                .map(|field| field.shifted(frame.payload.start))
                .collect();
            if let Some(first) = fields.first() {
                let summary = format!("{}: {}", first.name, first.value);
                layers.push(HeaderLayer {
                    name: name.to_owned(),
                    summary,
                    bytes: frame.payload.clone(),
                    fields,
                });
            }
        }
        layers
    }
}
