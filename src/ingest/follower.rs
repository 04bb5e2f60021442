//! The third stage: recognises each conversation's transport from its opening, follows it through every packet
//! while the payload is still in the cache, and stores the packet.

use std::collections::VecDeque;
use std::net::IpAddr;

use crate::base::side::Side;
use crate::base::units::{Nanos, SECOND};
use crate::capture::{
    LinkKey, OPENING_PACKETS, OffloadPieces, Packet, PacketId, PacketTraits, Track, TraitsTable,
};
use crate::formats::Buffer;
use crate::headers::Tcp;
use crate::messages::LogLimits;
use crate::transports;
use crate::transports::ConversationLog;
use crate::transports::RtpFinder;
use crate::transports::services::names;
use crate::transports::{Decoder, DecoderSettings, Delivery, Flow, FlowPacket, Observations};

/// A conversation that takes longer to send its opening packets is judged at the end, so that a million queries hold
/// no payloads.
const OPENING_TIME: Nanos = 5 * SECOND;
/// As many as a query and its answer take, with retries.
const FEW_PACKETS: usize = 16;
/// A conversation that is silent for this long has probably ended, and gives back its spare room.
const IDLE_TIME: Nanos = 5 * SECOND;

/// A packet on its way from the router.
#[derive(Clone, Copy)]
pub(super) struct RoutedPacket {
    pub time: Nanos,
    pub id: PacketId,
    /// Among those of its follower.
    pub conversation: u32,
    pub ip_len: u32,
    pub datagram_len: u32,
    pub tcp: Tcp,
    /// Where as much of the payload as the file holds lies among the parcel's buffers.
    pub buffer: u32,
    pub payload_at: u32,
    pub stored_payload: u32,
    pub header_len: u16,
    pub framing: u16,
    pub side: Side,
    pub pieces: OffloadPieces,
}

impl RoutedPacket {
    #[inline(always)]
    fn packet(&self) -> Packet {
        let traits = PacketTraits {
            framing: self.framing,
            header_len: self.header_len,
            pieces: self.pieces,
            tcp_flags: self.tcp.flags,
            ..PacketTraits::NONE
        };
        Packet {
            time: self.time,
            id: self.id,
            ip_len: self.ip_len,
            traits,
            ..Packet::default()
        }
    }

    #[inline(always)]
    fn seen<'a>(&self, buffer: &'a [u8]) -> FlowPacket<'a> {
        let payload = &buffer[self.payload_at as usize..][..self.stored_payload as usize];
        FlowPacket {
            side: self.side,
            time: self.time,
            payload,
            len: self.datagram_len as usize,
            tcp: self.tcp,
        }
    }
}

/// What the router hands to the follower at one time.
#[derive(Default)]
pub(super) struct RoutedBatch {
    pub buffers: Vec<Buffer>,
    /// The first link of each conversation that begins in it.
    pub opened: Vec<LinkKey>,
    pub packets: Vec<RoutedPacket>,
}

/// A conversation's first packets, held until there are enough to judge.
struct HeldOpening {
    key: LinkKey,
    packets: Vec<RoutedPacket>,
    payloads: Vec<u8>,
}

/// One conversation's transport and packets.
#[derive(Default)]
pub(super) struct ConversationState {
    pub decoder: Option<Box<dyn Decoder>>,
    /// There is one wherever there is a decoder.
    pub observations: Option<Box<Observations>>,
    pub tracks: [Track; 2],
    pub rtp: RtpFinder,
    opening: Option<Box<HeldOpening>>,
    /// Whether its opening was long enough to be judged.
    pub was_judged: bool,
}

impl ConversationState {
    pub(super) fn judged(&mut self, decoder: Option<Box<dyn Decoder>>, is_live: bool) {
        self.observations = decoder.as_ref().map(|decoder| {
            Box::new(Observations::new(
                &**decoder,
                is_live.then_some(LogLimits::LIVE),
            ))
        });
        self.decoder = decoder;
        self.was_judged = true;
    }

    #[inline(always)]
    pub(super) fn follow(&mut self, packet: Packet, seen: &FlowPacket, table: &mut TraitsTable) {
        let mut delivery = Delivery::default();
        if !packet.is_tcp() {
            self.rtp.take(seen);
        }
        if let Some(decoder) = &mut self.decoder
            && let Some(out) = &mut self.observations
            && packet.starts_datagram()
        {
            out.follow(&mut **decoder, packet.id, seen);
            delivery = out.delivery;
            while let Some(id) = out.found.pop() {
                self.tracks[seen.side].amend(PacketId(id), table, |traits| {
                    traits.lost = traits.lost.saturating_sub(1)
                });
            }
            if !out.amendments.is_empty() {
                for it in out.amendments.drain(..) {
                    self.tracks[it.side].amend(PacketId(it.packet), table, |traits| {
                        traits.marks.set(it.marks, it.is_set)
                    });
                }
            }
        }
        self.tracks[seen.side].push(&packet.with_delivery(delivery), table);
    }

    /// Stores the packets that were held, with whatever decoder there is by now.
    fn release(&mut self, table: &mut TraitsTable) {
        let Some(opening) = self.opening.take() else {
            return;
        };
        for routed in &opening.packets {
            self.follow(routed.packet(), &routed.seen(&opening.payloads), table);
        }
    }

    pub(super) fn log(&self) -> ConversationLog {
        self.observations
            .as_ref()
            .map(|it| it.log.clone())
            .unwrap_or_default()
    }

    pub(super) fn is_opening(&self) -> bool {
        self.opening.is_some()
    }

    pub(super) fn finish(&mut self, table: &mut TraitsTable) {
        self.release(table);
        forget_false_loss(self.decoder.as_deref(), &mut self.tracks, table);
        self.tracks.iter_mut().for_each(Track::trim);
        self.observations
            .iter_mut()
            .for_each(|it| it.ledger.finish_spans());
    }

    /// A copy of its packets from `first` on, held ones too, with ids that count from there.
    pub(super) fn tracks_from(&self, first: PacketId, table: &mut TraitsTable) -> [Track; 2] {
        let mut tracks = self.tracks.each_ref().map(|track| track.tail(first));
        let held = self.opening.iter().flat_map(|opening| &opening.packets);
        for routed in held.filter(|routed| routed.id >= first) {
            let id = PacketId(routed.id.0 - first.0);
            tracks[routed.side].push(
                &Packet {
                    id,
                    ..routed.packet()
                },
                table,
            );
        }
        forget_false_loss(self.decoder.as_deref(), &mut tracks, table);
        tracks
    }
}

fn forget_false_loss(
    decoder: Option<&dyn Decoder>,
    tracks: &mut [Track; 2],
    table: &mut TraitsTable,
) {
    let gaps_are_loss = decoder.map_or([true; 2], |it| it.describe().gaps_are_loss);
    for (track, _) in tracks.iter_mut().zip(gaps_are_loss).filter(|it| !it.1) {
        track.forget_loss(table);
    }
}

/// The packets' positions, with each conversation's together and in order. Its state then stays in the cache, and the
/// processor can predict its branches.
fn by_conversation(packets: &[RoutedPacket]) -> Vec<u32> {
    /// About as many as a follower has at once on a busy server. Conversations that share one are merely mixed.
    const GROUPS: usize = 128;
    let mut starts = [0_u32; GROUPS];
    packets
        .iter()
        .for_each(|routed| starts[routed.conversation as usize % GROUPS] += 1);
    let mut total = 0;
    for start in &mut starts {
        total += std::mem::replace(start, total);
    }
    let mut positions = vec![0; packets.len()];
    for (routed, position) in packets.iter().zip(0..) {
        let next = &mut starts[routed.conversation as usize % GROUPS];
        positions[*next as usize] = position;
        *next += 1;
    }
    positions
}

/// The stage that runs each conversation's decoder and packs its packets into tracks.
pub(super) struct Follower<'a> {
    decoder_settings: &'a DecoderSettings,
    pub table: TraitsTable,
    pub conversations: Vec<ConversationState>,
    /// Host names from requests, each with the packet by which it was read.
    pub names: Vec<(PacketId, IpAddr, String)>,
    is_live: bool,
    /// Conversations that may still be opening, with their start, oldest first.
    openings: VecDeque<(Nanos, u32)>,
    /// Those that were judged, and have not been idle since.
    lively: Vec<u32>,
    tidied_at: Nanos,
}

impl<'a> Follower<'a> {
    pub(super) fn new(
        decoder_settings: &'a DecoderSettings,
        is_live: bool,
        table: TraitsTable,
    ) -> Self {
        Self {
            decoder_settings,
            table,
            conversations: Vec::new(),
            names: Vec::new(),
            is_live,
            openings: VecDeque::new(),
            lively: Vec::new(),
            tidied_at: 0,
        }
    }

    pub(super) fn take(&mut self, parcel: &RoutedBatch) {
        for &key in &parcel.opened {
            let opening = key.from.port.map(|_| {
                Box::new(HeldOpening {
                    key,
                    packets: Vec::new(),
                    payloads: Vec::new(),
                })
            });
            self.conversations.push(ConversationState {
                opening,
                ..ConversationState::default()
            });
        }
        let buffers: Vec<&[u8]> = parcel.buffers.iter().map(|buffer| &buffer[..]).collect();
        // Another core wrote the payloads. Asking for each cache line of all at once fetches them side by side.
        const CACHE_LINE: usize = 64;
        let mut touched = 0;
        for routed in &parcel.packets {
            let payload = routed.seen(buffers[routed.buffer as usize]).payload;
            touched ^= payload
                .iter()
                .step_by(CACHE_LINE)
                .fold(*payload.last().unwrap_or(&0), |all, byte| all ^ byte);
        }
        std::hint::black_box(touched);
        for position in by_conversation(&parcel.packets) {
            let routed = &parcel.packets[position as usize];
            let seen = routed.seen(buffers[routed.buffer as usize]);
            let followed = &mut self.conversations[routed.conversation as usize];
            if followed.opening.is_some() {
                self.hold(routed, &seen);
            } else {
                followed.follow(routed.packet(), &seen, &mut self.table);
            }
        }
        if let Some(last) = parcel.packets.last() {
            self.tidy(last.time);
        }
    }

    #[cold]
    fn hold(&mut self, routed: &RoutedPacket, seen: &FlowPacket) {
        let followed = &mut self.conversations[routed.conversation as usize];
        let Some(opening) = &mut followed.opening else {
            return;
        };
        if opening.packets.is_empty() {
            self.openings.push_back((routed.time, routed.conversation));
        }
        // Most conversations end within a few packets. One that goes on gets its room at once.
        if opening.packets.len() == FEW_PACKETS {
            opening.packets.reserve_exact(OPENING_PACKETS - FEW_PACKETS);
            let bytes = opening.payloads.len() / FEW_PACKETS * OPENING_PACKETS;
            opening.payloads.reserve(bytes);
        }
        opening.packets.push(RoutedPacket {
            payload_at: opening.payloads.len() as u32,
            ..*routed
        });
        opening.payloads.extend_from_slice(seen.payload);
        let is_in_time = routed.time - opening.packets[0].time <= OPENING_TIME;
        if is_in_time && opening.packets.len() < OPENING_PACKETS {
            return;
        }
        if is_in_time {
            let datagrams = opening
                .packets
                .iter()
                .filter(|routed| routed.packet().starts_datagram());
            let packets: Vec<FlowPacket> = datagrams
                .map(|routed| routed.seen(&opening.payloads))
                .collect();
            let flow = Flow {
                rtp_streams: &[],
                ends: [opening.key.from, opening.key.to],
                transport: opening.key.transport,
                packets: &packets,
                vocabulary: &self.decoder_settings.vocabulary,
                declarations: &self.decoder_settings.declarations,
                depth: 0,
            };
            self.names.extend(
                names::of_server(&flow)
                    .map(|(address, name)| (opening.packets[0].id, address, name)),
            );
            let decoder = transports::recognise(&flow);
            followed.judged(decoder, self.is_live);
            self.lively.push(routed.conversation);
        }
        followed.release(&mut self.table);
    }

    /// Frees memory sooner than the end would. It changes no result.
    fn tidy(&mut self, now: Nanos) {
        while let Some((_, conversation)) = self
            .openings
            .pop_front_if(|(start, _)| now - *start > OPENING_TIME)
        {
            let followed = &mut self.conversations[conversation as usize];
            if followed.opening.is_some() {
                followed.release(&mut self.table);
                followed.tracks.iter_mut().for_each(Track::trim);
            }
        }
        if now - self.tidied_at > IDLE_TIME {
            self.tidied_at = now;
            self.lively.retain(|&conversation| {
                let tracks = &mut self.conversations[conversation as usize].tracks;
                let is_idle = tracks
                    .iter()
                    .all(|track| track.last_time() < Some(now - IDLE_TIME));
                if is_idle {
                    tracks.iter_mut().for_each(Track::trim);
                }
                !is_idle
            });
        }
    }
}
