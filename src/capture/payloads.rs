//! Reads payloads and frames back from the file.

use std::ops::Range;

use super::packet::Framing;
use super::{Capture, Packet, PacketId, Pieces};
use crate::formats::{LinkType, Store};
use crate::headers::{self, Layer};
use crate::transports::Seen;

/// The stored payloads of some packets, in the order asked for.
#[derive(Default)]
pub struct Payloads {
    bytes: Vec<u8>,
    ranges: Vec<Range<usize>>,
    /// Offset in the store, length and position, kept to save allocations.
    wanted: Vec<(u64, u32, u32)>,
}

impl Payloads {
    /// Reading across a gap up to this long is cheaper than another system call.
    const MAX_SKIPPED: u64 = 2048;

    /// `packets` yields `None` in place of a payload that is not needed.
    pub(super) fn read<'a>(
        &mut self,
        store: &Store,
        framings: &[Framing],
        packets: impl Iterator<Item = Option<&'a Packet>>,
    ) {
        self.ranges.clear();
        self.wanted.clear();
        for (packet, position) in packets.zip(0..) {
            self.ranges.push(0..0);
            if let Some(packet) = packet {
                let len = framings[usize::from(packet.framing)].stored_payload(packet);
                self.wanted.extend((len > 0).then_some((packet.offset(), len as u32, position)));
            }
        }
        if !self.wanted.is_sorted() {
            self.wanted.sort_unstable();
        }
        let mut filled = 0;
        for run in self.wanted.chunk_by(|a, b| b.0 <= a.0 + u64::from(a.1) + Self::MAX_SKIPPED) {
            let start = run[0].0;
            let len = run.iter().map(|&(offset, len, _)| offset + u64::from(len) - start).max().unwrap_or(0) as usize;
            if self.bytes.len() < filled + len {
                self.bytes.resize(filled + len, 0);
            }
            if store.read(start, &mut self.bytes[filled..filled + len]) {
                for &(offset, len, position) in run {
                    let at = filled + (offset - start) as usize;
                    self.ranges[position as usize] = at..at + len as usize;
                }
                filled += len;
            }
        }
    }

    #[inline]
    pub fn get(&self, position: usize) -> &[u8] {
        &self.bytes[self.ranges[position].clone()]
    }
}

/// A frame as the file holds it.
pub struct StoredFrame {
    pub link_type: LinkType,
    pub wire_len: u32,
    pub bytes: Vec<u8>,
    /// Where the packet's payload lies in `bytes`, or would.
    pub payload: Range<usize>,
}

impl Capture {
    pub fn payloads(&self, ids: &[PacketId]) -> Payloads {
        let mut payloads = Payloads::default();
        payloads.read(&self.store, &self.framings, ids.iter().map(|&id| Some(self.packet(id))));
        payloads
    }

    /// A packet as its conversation's decoder takes it.
    pub fn seen<'a>(&self, packet: &Packet, payload: &'a [u8]) -> Seen<'a> {
        let side = self.link(packet.link).side.into();
        Seen { side, time: packet.time, payload, len: self.datagram_len(packet) as usize, tcp: headers::Tcp::default() }
    }

    /// Whether the file holds all of the packet's payload.
    #[inline]
    pub fn is_whole(&self, packet: &Packet) -> bool {
        self.framing(packet).stored_payload(packet) == packet.payload_len() as usize
    }

    /// For an offload segment, the whole super-frame. `None` if the file has shrunk since it was read.
    pub fn frame(&self, id: PacketId) -> Option<StoredFrame> {
        let is_later = |packet: &&Packet| packet.pieces.contains(Pieces::LATER_SEGMENT);
        let first_id = id as usize - self.packets[..=id as usize].iter().rev().take_while(is_later).count();
        let (first, packet) = (&self.packets[first_id], self.packet(id));
        let later_len: u32 = self.packets[first_id + 1..].iter().take_while(is_later).map(Packet::payload_len).sum();
        let framing = self.framing(first);
        let wire_len = self.frame_len(first).saturating_add(later_len);
        let start = first.offset() - u64::from(framing.payload_at);
        let mut bytes = vec![0; framing.cut_at.unwrap_or(wire_len) as usize];
        let payload_at = (packet.offset() - start) as usize;
        let payload = payload_at..payload_at + packet.payload_len() as usize;
        self.store.read(start, &mut bytes).then_some(StoredFrame {
            link_type: framing.link_type,
            wire_len,
            bytes,
            payload,
        })
    }

    /// Every header of a packet, its game transport included.
    pub fn layers(&self, id: PacketId, frame: &StoredFrame) -> Vec<Layer> {
        let mut layers = headers::describe(frame.link_type, &frame.bytes, frame.wire_len as usize, self.as_captured);
        let packet = self.packet(id);
        let decoder = self.decoder(packet.link).filter(|_| packet.starts_datagram());
        if let Some((name, decoder)) = decoder.and_then(|decoder| Some((decoder.name()?, decoder))) {
            let payload = crate::units::bytes::within(&frame.bytes, frame.payload.clone());
            let fields: Vec<_> = decoder
                .fields(&self.seen(packet, payload))
                .into_iter()
                .map(|field| field.shifted(frame.payload.start))
                .collect();
            if let Some(first) = fields.first() {
                let summary = format!("{}: {}", first.name, first.value);
                layers.push(Layer { name: name.to_owned(), summary, bytes: frame.payload.clone(), fields });
            }
        }
        layers
    }
}
