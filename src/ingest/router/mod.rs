//! The second stage: decodes and cleans each frame, finds its link, and hands it to its conversation's follower.

mod outcome;
mod segments;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::cleaning::delayed::{AwaitedPacket, DelayedCopies};
use super::cleaning::duplicates::{CopyCounts, RecentPackets};
use super::cleaning::fragments::FragmentTracker;
use super::cleaning::offload::{LEAST_SEGMENT, Sizes};
use super::cleaning::radio::Retries;
use super::cleaning::translation::{self, NatCopies};
use super::cleaning::{PacketIdentity, PassHints};
use super::follower::{RoutedBatch, RoutedPacket};
use super::link_table::LinkTable;
use crate::base::bytes::within;
use crate::base::side::Side;
use crate::base::units::Nanos;
use crate::capture::{
    FrameLocation, FrameLocations, Framing, LinkId, LinkKey, OffloadPieces, PacketId, SlotCache,
};
use crate::formats::{Batch, CapturedFrame, LinkType};
use crate::headers::{self, Address, Datagram, Endpoint, IpFragment, SkipReason, Transport};

/// An account of all frames, for the notes.
#[derive(Clone, Default)]
pub(super) struct FrameCounts {
    pub cut: u64,
    pub longest_cut: usize,
    pub cut_before_ports: u64,
    pub tunnelled: u64,
    pub radio_retries: u64,
    pub duplicates: u64,
    pub delayed: u64,
    pub translated: u64,
    pub fragmented: u64,
    pub later_fragments: u64,
    pub super_frames: u64,
    pub longest_gap: Nanos,
    pub skipped: BTreeMap<SkipReason, u64>,
}

impl FrameCounts {
    pub(super) fn lacks_later_fragments(&self) -> bool {
        self.fragmented > 0 && self.later_fragments == 0
    }

    /// Those that could be the game's, but whose addresses or ports are damaged or cut off.
    fn unreadable(&self) -> u64 {
        self.cut_before_ports + self.skipped.get(&SkipReason::Malformed).unwrap_or(&0)
    }
}

#[derive(Clone, Copy)]
struct LinkState {
    /// Among those of its follower.
    conversation: u32,
    side: Side,
    /// The follower of its conversation.
    follower: u8,
    /// The least segment size of its TCP handshake, or 0.
    max_segment: u16,
    tally: CopyCounts,
    awaited: AwaitedPacket,
    /// It has turned out to be a NAT's copy of another.
    is_translated: bool,
}

/// The stage that cleans frames and sorts their packets by link.
pub(super) struct Router<'a> {
    as_captured: bool,
    hints: &'a PassHints,
    census: FrameCounts,
    epoch: Option<Nanos>,
    /// Of the last frame and the last packet, from the epoch.
    duration: Nanos,
    last_time: Nanos,
    keys: LinkTable,
    links: Vec<LinkState>,
    conversations: u32,
    framings: Vec<Framing>,
    framing_ids: HashMap<Framing, u32>,
    known_framings: SlotCache,
    places: FrameLocations,
    datagram_lens: Vec<(PacketId, u16)>,
    retries: Retries,
    recent: RecentPackets,
    delayed: DelayedCopies,
    nat_copies: NatCopies,
    fragments: FragmentTracker,
    /// UDP links with packets above the usual MTU, and machines whose TCP shows that their network carries those.
    oversized: HashSet<LinkId>,
    jumbo_senders: HashSet<Address>,
    /// For a live capture, which has no hindsight: each UDP link's sizes so far, and its datagrams' length by them.
    live_sizes: HashMap<LinkKey, (Sizes, Option<u32>)>,
    has_too_many_segments: bool,
    parcels: Vec<RoutedBatch>,
}

#[cold]
fn add_framing(
    framings: &mut Vec<Framing>,
    ids: &mut HashMap<Framing, u32>,
    framing: Framing,
) -> u32 {
    *ids.entry(framing).or_insert_with(|| {
        framings.push(framing);
        framings.len() as u32 - 1
    })
}

impl<'a> Router<'a> {
    pub(super) fn new(as_captured: bool, hints: &'a PassHints, followers: usize) -> Self {
        Self {
            as_captured,
            hints,
            census: FrameCounts::default(),
            epoch: hints.clock.map(|it| it.0),
            duration: 0,
            last_time: 0,
            keys: LinkTable::default(),
            links: Vec::new(),
            conversations: 0,
            framings: Vec::new(),
            framing_ids: HashMap::default(),
            known_framings: SlotCache::default(),
            places: FrameLocations::default(),
            datagram_lens: Vec::new(),
            retries: Retries::default(),
            recent: RecentPackets::default(),
            delayed: DelayedCopies::new(hints.has_delayed_copies),
            nat_copies: NatCopies::default(),
            fragments: FragmentTracker::default(),
            oversized: HashSet::default(),
            jumbo_senders: HashSet::default(),
            live_sizes: HashMap::default(),
            has_too_many_segments: false,
            parcels: (0..followers).map(|_| RoutedBatch::default()).collect(),
        }
    }

    /// A parcel for each follower.
    pub(super) fn take(&mut self, batch: &Batch) -> Vec<RoutedBatch> {
        for frame in &batch.frames {
            if self.epoch.is_none() && frame.is_timed {
                self.epoch = Some(frame.time);
            }
            self.duration = self.duration.max(frame.time - self.epoch.unwrap_or(0));
            if frame.link_type == LinkType::ETHERNET || self.as_captured {
                self.route(frame, batch.bytes(frame));
            } else {
                self.route_other(frame, batch.bytes(frame));
            }
        }
        // A copy goes on, and the rows stay. Each row that another core has read would stall its next write.
        let copy = |parcel: &mut RoutedBatch| {
            let packets = parcel.packets.clone();
            parcel.packets.clear();
            RoutedBatch {
                buffers: batch.buffers.clone(),
                opened: std::mem::take(&mut parcel.opened),
                packets,
            }
        };
        self.parcels.iter_mut().map(copy).collect()
    }

    /// A frame that may be Wi-Fi's.
    fn route_other(&mut self, frame: &CapturedFrame, bytes: &[u8]) {
        match headers::radio_frame(frame.link_type, bytes) {
            Some(radio) if self.retries.is_retry(&radio) => self.census.radio_retries += 1,
            // Each subframe is laid out as an Ethernet frame is.
            Some(radio) if radio.is_aggregate => {
                for part in radio.subframes(bytes) {
                    let subframe = CapturedFrame {
                        link_type: LinkType::ETHERNET,
                        wire_len: part.len() as u32,
                        offset: frame.offset + part.start as u64,
                        at: frame.at + part.start as u32,
                        ..*frame
                    };
                    self.route(&subframe, within(bytes, part));
                }
            }
            _ => self.route(frame, bytes),
        }
    }

    fn route(&mut self, frame: &CapturedFrame, bytes: &[u8]) {
        match headers::decode_plain(frame.link_type, bytes, frame.wire_len as usize) {
            Some(datagram) => self.route_datagram(frame, bytes, datagram),
            None => self.route_odd(frame, bytes),
        }
    }

    #[inline(never)]
    fn route_odd(&mut self, frame: &CapturedFrame, bytes: &[u8]) {
        match headers::decode(
            frame.link_type,
            bytes,
            frame.wire_len as usize,
            self.as_captured,
        ) {
            Ok(datagram) => self.route_datagram(frame, bytes, datagram),
            Err(skip) => *self.census.skipped.entry(skip).or_default() += 1,
        }
    }

    #[inline(always)]
    fn route_datagram(&mut self, frame: &CapturedFrame, bytes: &[u8], datagram: Datagram) {
        self.census.tunnelled += u64::from(datagram.was_tunnelled);
        if bytes.len() < datagram.ip_at + datagram.ip_len {
            let has_ports = matches!(datagram.transport, Transport::UDP | Transport::TCP)
                && datagram.fragment != IpFragment::Later;
            self.census.cut += 1;
            self.census.cut_before_ports += u64::from(has_ports && datagram.from.port.is_none());
            self.census.longest_cut = self.census.longest_cut.max(bytes.len());
        }

        let time = self.duration;
        let mut key = LinkKey::of(&datagram);
        if datagram.fragment != IpFragment::Whole && !self.as_captured {
            key = self.place_fragment(key, datagram.fragment, datagram.ip_id, frame.number);
        }
        let link = match self.keys.find_quickly(key) {
            Some(link) => Some(link),
            None => self.find_or_open_link(key.from, key.to, key.transport),
        };
        let Some(link) = link else { return };
        if !self.as_captured {
            if self.links[link.index()].is_translated {
                return self.census.translated += 1;
            }
            let identity = PacketIdentity::of(frame, bytes, &datagram);
            let LinkState { tally, awaited, .. } = &mut self.links[link.index()];
            if self.recent.is_copy(tally, time, identity, || {
                self.hints
                    .repeats
                    .get(&self.keys.values[link.index()])
                    .copied()
            }) {
                return self.census.duplicates += 1;
            }
            let has_id = tally.trusts_id(identity.ip_id);
            if self.delayed.is_copy(link, awaited, time, identity, has_id) {
                tally.originals -= 1;
                return self.census.delayed += 1;
            }
            if tally.originals <= translation::OPENING {
                self.nat_copies
                    .note(link, time, identity.content(), &self.keys.values);
            }
        }
        self.census.longest_gap = self.census.longest_gap.max(time - self.last_time);
        self.last_time = time;
        self.hand_on(frame, bytes.len(), &datagram, link);
    }

    #[inline(always)]
    fn hand_on(
        &mut self,
        frame: &CapturedFrame,
        stored_len: usize,
        datagram: &Datagram,
        link: LinkId,
    ) {
        // Some converters state the stored length as the wire length.
        let wire_len = (frame.wire_len as usize).max(datagram.ip_at + datagram.ip_len);
        let mut framing = Framing {
            link_type: frame.link_type,
            payload_at: datagram.payload_at as u32,
            overhead: (wire_len - datagram.ip_len) as u32,
            cut_at: (stored_len < wire_len).then_some(stored_len as u32),
        };
        let payload_len = datagram.payload_len() as u32;
        let state = self.links[link.index()];
        let mut header_len = (datagram.payload_at - datagram.ip_at).min(u16::MAX.into()) as u16;
        let (pieces, datagram_len) = match datagram.fragment {
            IpFragment::Whole => (OffloadPieces::empty(), payload_len),
            IpFragment::First(len) => {
                self.datagram_lens
                    .push((PacketId::new(self.places.len()), len));
                self.census.fragmented += u64::from(!self.as_captured);
                (OffloadPieces::FIRST_FRAGMENT, payload_len.max(len.into()))
            }
            IpFragment::Later => {
                self.census.later_fragments += 1;
                (OffloadPieces::LATER_FRAGMENT, payload_len)
            }
        };
        let mut ip_len = datagram.ip_len as u32;
        if self.hints.lacks_later_fragments && !pieces.is_empty() {
            // The first states the whole length, so it stands for the others, each of which had an IP header.
            let (rest, ip_header) = (
                datagram_len - payload_len,
                datagram.transport_at - datagram.ip_at,
            );
            let headers =
                rest.div_ceil((datagram.ip_len - ip_header).max(1) as u32) * ip_header as u32;
            let headers = headers.min((u16::MAX - header_len).into());
            (ip_len, header_len) = (ip_len + rest + headers, header_len + headers as u16);
            framing.cut_at = Some(stored_len as u32);
        }
        let place = FrameLocation {
            number: frame.number,
            offset: frame.offset + datagram.payload_at as u64,
        };
        let (framing, id) = (self.framing_id(framing), self.places.push(place));
        self.parcels[usize::from(state.follower)]
            .packets
            .push(RoutedPacket {
                time: self.duration,
                id,
                conversation: state.conversation,
                side: state.side,
                ip_len,
                header_len,
                datagram_len,
                framing,
                pieces,
                tcp: datagram.tcp,
                buffer: frame.buffer,
                payload_at: frame.at + datagram.payload_at.min(stored_len) as u32,
                stored_payload: (stored_len.saturating_sub(datagram.payload_at) as u32)
                    .min(payload_len),
            });
        if !self.as_captured && pieces.is_empty() {
            if datagram.max_segment > 0 {
                self.note_handshake(link, datagram.max_segment);
            } else if !self.hints.batch_lens.is_empty()
                && let Some(&len) = self.hints.batch_lens.get(&frame.number)
            {
                self.split_last(place, len, state.follower);
            } else if datagram.ip_len as u32 > LEAST_SEGMENT
                && let Some(segment_len) =
                    self.segment_len(link, datagram.ip_len as u32, header_len.into())
            {
                self.split_last(place, segment_len, state.follower);
            }
        }
    }

    #[cold]
    fn place_fragment(
        &mut self,
        key: LinkKey,
        fragment: IpFragment,
        ip_id: u16,
        number: u32,
    ) -> LinkKey {
        if fragment != IpFragment::Later {
            self.fragments.first(key, ip_id, self.duration);
            return key;
        }
        match self.hints.early_fragments.get(&number) {
            Some(&key) => key,
            None => self.fragments.later(key, ip_id, self.duration, number),
        }
    }

    fn reverse(&self, link: LinkId) -> Option<LinkId> {
        self.keys
            .find(self.keys.values[link.index()].reversed())
            .filter(|&reverse| reverse != link)
    }

    /// `None` for a link that is a NAT's copy of another.
    #[cold]
    fn find_or_open_link(
        &mut self,
        from: Endpoint,
        to: Endpoint,
        transport: Transport,
    ) -> Option<LinkId> {
        let key = LinkKey {
            from,
            to,
            transport,
        };
        let link = self.keys.find(key).or_else(|| self.open_link(key))?;
        self.keys.remember(link);
        Some(link)
    }

    fn open_link(&mut self, key: LinkKey) -> Option<LinkId> {
        if self.hints.translated.contains(&key) {
            self.census.translated += 1;
            return None;
        }
        let link = self.keys.add(key);
        let state = match self.reverse(link) {
            Some(first) => LinkState {
                side: Side::Second,
                awaited: AwaitedPacket::default(),
                tally: CopyCounts::default(),
                ..self.links[first.index()]
            },
            None => {
                let follower = self.conversations as usize % self.parcels.len();
                self.parcels[follower].opened.push(key);
                self.conversations += 1;
                // Each follower counts its own conversations.
                let conversation = (self.conversations - 1) / self.parcels.len() as u32;
                LinkState {
                    awaited: AwaitedPacket::default(),
                    conversation,
                    side: Side::First,
                    follower: follower as u8,
                    max_segment: 0,
                    is_translated: false,
                    tally: CopyCounts::default(),
                }
            }
        };
        self.links.push(state);
        Some(link)
    }

    /// Past the last id they wrap, and the load is refused.
    #[inline(always)]
    fn framing_id(&mut self, framing: Framing) -> u16 {
        let (framings, ids) = (&mut self.framings, &mut self.framing_ids);
        self.known_framings.get(framing.key(), |key| {
            add_framing(framings, ids, Framing::from_key(key))
        }) as u16
    }
}
