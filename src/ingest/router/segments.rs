//! Cuts offload super-frames into the packets that went on the wire.

use super::Router;
use crate::capture::{FrameLocation, Framing, LinkId, LinkKey, OffloadPieces};
use crate::formats::{Batch, MAX_PACKETS};
use crate::headers::ETHERNET_MTU;
use crate::headers::{self, IpFragment, Tcp, Transport};
use crate::ingest::cleaning::offload::{self, LEAST_SEGMENT};
use crate::ingest::follower::RoutedPacket;

impl Router<'_> {
    /// A live capture has no second pass, so it learns the length of offloaded datagrams from each batch beforehand.
    pub(crate) fn learn_sizes(&mut self, batch: &Batch) {
        let long = batch.frames.iter().filter(|it| it.wire_len > LEAST_SEGMENT);
        for frame in long {
            let wire_len = frame.wire_len as usize;
            if let Ok(datagram) =
                headers::decode(frame.link_type, batch.bytes(frame), wire_len, false)
                && datagram.transport == Transport::UDP
                && datagram.fragment == IpFragment::Whole
            {
                let (sizes, len) = self.live_sizes.entry(LinkKey::of(&datagram)).or_default();
                if sizes.note(datagram.ip_len as u32, datagram.payload_len() as u32) {
                    *len = Some(sizes.datagram_len());
                }
            }
        }
    }

    #[cold]
    pub(super) fn note_handshake(&mut self, link: LinkId, max_segment: u16) {
        if u32::from(max_segment) > ETHERNET_MTU {
            self.jumbo_senders
                .insert(self.keys.values[link.index()].from.address);
        }
        for link in [Some(link), self.reverse(link)].into_iter().flatten() {
            let least = &mut self.links[link.index()].max_segment;
            *least = if *least == 0 {
                max_segment
            } else {
                max_segment.min(*least)
            };
        }
    }

    /// The payload length of its segments, if the packet is an offload super-frame.
    #[inline]
    pub(super) fn segment_len(
        &mut self,
        link: LinkId,
        ip_len: u32,
        header_len: u32,
    ) -> Option<u32> {
        let announced = Some(self.links[link.index()].max_segment).filter(|&len| len > 0);
        if announced.is_none() && ip_len <= ETHERNET_MTU {
            return None;
        }
        let key = self.keys.values[link.index()];
        let mtu = offload::mtu(key, announced);
        match key.transport {
            _ if ip_len <= mtu => None,
            Transport::TCP => Some(mtu.saturating_sub(header_len).max(LEAST_SEGMENT / 2)),
            Transport::UDP => {
                let learnt = || {
                    let is_ordinary = !self.jumbo_senders.contains(&key.from.address);
                    self.live_sizes.get(&key)?.1.filter(|_| is_ordinary)
                };
                let known = self.hints.datagram_lens.get(&key).copied();
                let known = known.or_else(learnt);
                if known.is_none() {
                    self.oversized.insert(link);
                }
                known
            }
            _ => None,
        }
    }

    /// Replaces the packet that was just handed on with its segments.
    #[cold]
    pub(super) fn split_last(&mut self, place: FrameLocation, segment_len: u32, follower: u8) {
        /// A super-frame stands for a few hundred segments at most, but a damaged file may claim that of every frame.
        const MOST_FOR_EACH_FRAME: usize = 48;
        const MOST_BESIDES: usize = 100_000;
        let most = (self.recent.originals() as usize * MOST_FOR_EACH_FRAME + MOST_BESIDES)
            .min(MAX_PACKETS as usize);
        self.has_too_many_segments |= self.places.len() > most;
        if self.has_too_many_segments {
            return;
        }
        let Some(whole) = self.parcels[usize::from(follower)].packets.pop() else {
            return;
        };
        let framing = self.framings[usize::from(whole.framing)];
        self.census.super_frames += 1;
        let payload_len = whole.datagram_len;
        for skipped in (0..payload_len.max(1)).step_by(segment_len as usize) {
            let len = (payload_len - skipped).min(segment_len);
            let mut tcp = Tcp {
                sequence: whole.tcp.sequence.wrapping_add(skipped),
                ..whole.tcp
            };
            if skipped + len < payload_len {
                tcp.flags &= !(Tcp::FIN | Tcp::PSH);
            }
            let cut_at = framing.cut_at.map(|cut_at| cut_at.saturating_sub(skipped));
            let segment = RoutedPacket {
                id: if skipped == 0 {
                    whole.id
                } else {
                    self.places.push(FrameLocation {
                        offset: place.offset + u64::from(skipped),
                        ..place
                    })
                },
                ip_len: u32::from(whole.header_len) + len,
                datagram_len: len,
                framing: self.framing_id(Framing { cut_at, ..framing }),
                pieces: if skipped == 0 {
                    OffloadPieces::FIRST_SEGMENT
                } else {
                    OffloadPieces::LATER_SEGMENT
                },
                tcp,
                payload_at: whole.payload_at + skipped.min(whole.stored_payload),
                stored_payload: whole.stored_payload.saturating_sub(skipped).min(len),
                ..whole
            };
            self.parcels[usize::from(follower)].packets.push(segment);
        }
    }
}
