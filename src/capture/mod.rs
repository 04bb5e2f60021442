//! A capture in memory: links, conversations, and each link's packets side by side.

mod contents;
mod decoded;
mod decoding;
mod link;
mod locations;
mod merged;
mod misfits;
mod naming;
mod note;
mod packet;
mod packets;
mod payloads;
mod processes;
mod relayed;
mod remarks;
mod row;
mod seats;
mod shared;
mod slot_cache;
mod track;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use crate::base::units::{Nanos, TimeRange};
use crate::base::wall::WallClock;
use crate::formats::{FileMetadata, ReadError, Store, Way};
use crate::headers::Address;
use crate::transports::encrypted::{DecryptionFailure, Keys};
use crate::transports::{Decoder, DecoderSettings, Description, Purpose};
pub(crate) use contents::CaptureContents;
pub use contents::{CaptureOrigin, LoadOptions};
pub use decoded::DeclarationMisfit;
pub(crate) use decoded::{DecodedConversation, RecognitionSample};
pub(crate) use decoding::OPENING_PACKETS;
pub use link::{Conversation, Link, LinkKey};
pub(crate) use locations::{FrameLocation, FrameLocations};
pub use merged::{MergedPackets, in_order};
pub use note::{Note, NoteKind};
pub use packet::{ConnectionEvent, OffloadPieces, Packet};
pub(crate) use packet::{Framing, PacketTraits};
pub use packets::Packets;
pub use payloads::StoredFrame;
pub use processes::Process;
pub use relayed::{RelayLog, RelayedSocket};
pub use remarks::Marker;
pub use seats::{Seat, Seats, Title};
pub use shared::{SharedParts, SharedSeat};
pub(crate) use slot_cache::SlotCache;
pub use track::{Track, TraitsTable};

pub use crate::base::ids::{ConversationId, LinkId, PacketId};

/// Of a file's bytes or a capture's packets, the share that may be missing before its whole verdict is in doubt.
pub const TOLERATED_LOSS: f64 = 0.01;

/// All packets of a recording, by link, with what their transports made of them.
pub struct Capture {
    pub origin: CaptureOrigin,
    pub name: String,
    pub format: &'static str,
    pub lacks_zone: bool,
    pub as_captured: bool,
    pub files: Vec<FileMetadata>,
    /// Frames in the file, whether or not they hold IP.
    pub frames: u64,
    pub duplicates: u64,
    pub dropped_by_tool: u64,
    /// Those that could be the game's, but whose addresses or ports are damaged or cut off.
    pub unreadable_frames: u64,
    /// The earliest frame's time since 1970. `None` if the file has no times.
    pub epoch: Option<Nanos>,
    /// The time of the last frame.
    pub duration: Nanos,
    /// 0, unless it is the newest part of a live capture, or a part that was shared.
    pub start: Nanos,
    /// The numbers that its hosts were given while it was watched, or before it was shared.
    pub seats: Seats,
    pub shared: Option<SharedParts>,
    pub packet_count: usize,
    /// Whether any packet was cut from an offload super-frame.
    pub has_segments: bool,
    /// In order of their first packet, as are the conversations.
    pub links: Vec<Link>,
    pub conversations: Vec<Conversation>,

    pub notes: Vec<Note>,
    pub host_names: BTreeMap<Address, String>,
    /// What the decoders were chosen with. Other settings need another load.
    pub decoder_settings: DecoderSettings,
    /// The user's, and those in the files.
    pub keys: Keys,
    /// The encrypted conversations that the keys did not wholly open.
    pub failure: BTreeMap<ConversationId, DecryptionFailure>,
    pub relay: RelayLog,
    processes: processes::ProcessTable,
    /// By frame number, in order.
    comments: Vec<(u32, String)>,
    /// The payload length of each fragmented datagram, by its first fragment.
    datagram_lens: Vec<(PacketId, u16)>,
    /// By link.
    pub(crate) tracks: Vec<Track>,
    traits: Vec<PacketTraits>,
    framings: Vec<Framing>,
    pub(crate) places: FrameLocations,
    store: Arc<Store>,
    naming: naming::NameDecisions,
    type_names: OnceLock<Vec<String>>,
    /// By packet. Only a list of all packets needs it, so reports never make it.
    link_of_packet: OnceLock<Vec<LinkId>>,
}

impl Capture {
    pub fn is_live(&self) -> bool {
        matches!(self.origin, CaptureOrigin::Live { .. })
    }

    pub fn is_partial(&self) -> bool {
        self.origin == CaptureOrigin::StartOfFiles
    }

    /// Those that a live capture had before this part of it.
    pub fn packets_before(&self) -> u32 {
        match self.origin {
            CaptureOrigin::Live { packets_before } => packets_before,
            _ => 0,
        }
    }

    /// The share of the packets that the tool dropped, that damage took, or that cannot be read.
    pub fn missing_share(&self) -> f64 {
        let bytes =
            |figure: fn(&FileMetadata) -> u64| self.files.iter().map(figure).sum::<u64>() as f64;
        let dropped = self.dropped_by_tool as f64;
        (dropped + self.unreadable_frames as f64) / (dropped + self.frames as f64).max(1.0)
            + bytes(|it| it.lost_bytes) / bytes(|it| it.len).max(1.0)
    }

    pub fn span(&self) -> TimeRange {
        TimeRange::new(self.start, self.duration)
    }

    /// In this machine's time zone. `None` if the file has no times.
    pub fn wall_clock(&self) -> Option<WallClock> {
        Some(WallClock::new(
            self.epoch?,
            (!self.lacks_zone).then(jiff::tz::TimeZone::system),
        ))
    }

    /// Payloads stay in the file, so whatever read them must ask this before it is believed.
    pub fn check_unchanged(&self) -> Result<(), ReadError> {
        if self.store.has_changed() {
            Err(ReadError::Changed(self.name.clone()))
        } else {
            Ok(())
        }
    }

    pub fn link(&self, link: LinkId) -> &Link {
        &self.links[link.index()]
    }

    /// The first call costs a pass over all packets.
    pub fn packet(&self, id: PacketId) -> Packet {
        let packets = self.packets_of(self.index_packets()[id.index()]);
        packets.at(packets.position_of(id))
    }

    pub fn index_packets(&self) -> &[LinkId] {
        self.link_of_packet
            .get_or_init(|| MergedPackets::new(self.all_links(), |packet| packet.link).collect())
    }

    pub fn all_links(&self) -> impl Iterator<Item = Packets<'_>> {
        LinkId::first(self.links.len()).map(|link| self.packets_of(link))
    }

    /// The number of its frame in the file. `None` for a packet that was replayed.
    pub fn number(&self, id: PacketId) -> Option<u32> {
        Some(self.places.get(id)?.number)
    }

    pub fn conversation_of(&self, link: LinkId) -> &Conversation {
        &self.conversations[self.link(link).conversation.index()]
    }

    /// From its first packet to its last, in either direction.
    pub fn span_of(&self, conversation: &Conversation) -> TimeRange {
        conversation
            .links()
            .filter_map(|link| self.packets_of(link).span())
            .reduce(TimeRange::union)
            .unwrap_or_default()
    }

    pub fn reverse(&self, link: LinkId) -> Option<LinkId> {
        self.conversation_of(link)
            .links()
            .find(|&other| other != link)
    }

    /// `None` where no transport was recognised or inferred.
    pub fn description(&self, link: LinkId) -> Option<&Description> {
        self.conversation_of(link).description()
    }

    fn decoder(&self, link: LinkId) -> Option<&dyn Decoder> {
        Some(&*self.conversation_of(link).reading.as_ref()?.decoder)
    }

    pub fn protocol(&self, link: LinkId) -> Option<&str> {
        self.description(link)?.name.as_deref()
    }

    pub fn is_encrypted(&self, link: LinkId) -> bool {
        self.description(link).is_some_and(|it| it.is_encrypted)
    }

    /// Whether it is encrypted, and the keys have not opened it.
    pub fn is_shut(&self, link: LinkId) -> bool {
        self.is_encrypted(link) && self.ledger(link).is_none_or(|it| it.text.is_empty())
    }

    /// Whether its transport shows how many of its datagrams went missing.
    pub fn counts_loss(&self, link: LinkId) -> bool {
        let side = self.link(link).side;
        self.is_told_by_relay(link)
            || self
                .description(link)
                .is_some_and(|it| it.counts_loss[side])
    }

    /// Whether it is known which of its packets were lost past the capture point.
    pub fn counts_later_loss(&self, link: LinkId) -> bool {
        match self.relay.of(link) {
            Some((_, Way::Down)) => true,
            _ if self.is_told_by_relay(link) => false,
            _ => self
                .description(link)
                .is_some_and(|it| it.counts_later_loss[self.link(link).side]),
        }
    }

    /// Whether the loss of a bare acknowledgement shows too.
    pub fn numbers_upkeep(&self, link: LinkId) -> bool {
        self.is_told_by_relay(link) || self.description(link).is_some_and(|it| it.numbers_upkeep)
    }

    /// The times for which the link's reliable messages waited for a resend, or `None` where those are not followed.
    pub fn waits(&self, link: LinkId) -> Option<&[crate::base::units::TimeRange]> {
        let (log, side) = (
            &self.conversation_of(link).reading.as_ref()?.log,
            self.link(link).side,
        );
        log.judges_resends[side].then_some(&log.waits[side])
    }

    /// The protocol, or else what IP carries. Tables show it, and filters match it.
    pub fn protocol_name(&self, link: LinkId) -> String {
        self.protocol(link)
            .map_or_else(|| self.link(link).transport.to_string(), str::to_owned)
    }

    /// Every protocol that was read on the link, outermost first.
    pub fn protocols(&self, link: LinkId) -> Vec<&str> {
        let layers = self.description(link).into_iter().flat_map(|it| &it.layers);
        layers.map(|layer| &**layer).collect()
    }

    /// Those that send and receive on the link, where the files name them.
    pub fn processes(&self, link: LinkId) -> [Option<&Process>; 2] {
        let link = self.link(link);
        let ends = self.processes.get(&link.conversation);
        [link.side, !link.side].map(|side| ends?[side].as_deref())
    }

    /// The program that sends on the link, or else the one that receives.
    pub fn program(&self, link: LinkId) -> Option<&str> {
        let [from, to] = self.processes(link);
        Some(&from.or(to)?.program)
    }

    pub fn has_fragments(&self) -> bool {
        self.traits
            .iter()
            .any(|traits| traits.pieces.contains(OffloadPieces::FIRST_FRAGMENT))
    }

    pub fn knows_processes(&self) -> bool {
        !self.processes.is_empty()
    }

    /// Whether it is read by a header that was inferred, not known or declared.
    pub fn is_inferred(&self, link: LinkId) -> bool {
        self.description(link).is_some_and(|it| it.is_guess)
    }

    pub fn is_declared(&self, link: LinkId) -> bool {
        self.description(link)
            .is_some_and(|it| it.purpose == Purpose::Declared)
    }

    #[inline]
    pub fn packets_of(&self, link: LinkId) -> Packets<'_> {
        self.tracks[link.index()].packets(link, &self.traits)
    }

    /// How many packets come before `time`.
    fn count_before(&self, time: Nanos) -> usize {
        if time <= self.start || time > self.duration {
            return if time <= self.start {
                0
            } else {
                self.packet_count
            };
        }
        let (mut low, mut high) = (0, self.packet_count);
        while low < high {
            let middle = low.midpoint(high);
            if self.packet(PacketId::new(middle)).time < time {
                low = middle + 1
            } else {
                high = middle
            }
        }
        low
    }

    /// The ids of the packets in a range.
    pub fn ids_in(&self, range: TimeRange) -> std::ops::Range<usize> {
        let start = self.count_before(range.start);
        start..self.count_before(range.end + 1).max(start)
    }

    /// The packet with this number in the file, or else the next that has IP.
    pub fn find_number(&self, number: u32) -> Option<PacketId> {
        let later = self
            .places
            .numbers()
            .zip(PacketId::counting())
            .filter(|&(own, _)| own >= number);
        later.min().map(|(_, id)| id)
    }

    /// The payload length that the sender passed to its socket: for a first fragment, that of all fragments.
    #[inline]
    pub fn datagram_len(&self, packet: Packet) -> u32 {
        if !packet.pieces().contains(OffloadPieces::FIRST_FRAGMENT) {
            return packet.payload_len();
        }
        let found = self
            .datagram_lens
            .binary_search_by_key(&packet.id, |&(id, _)| id);
        found
            .map_or(0, |at| self.datagram_lens[at].1.into())
            .max(packet.payload_len())
    }

    #[inline]
    pub fn frame_len(&self, packet: Packet) -> u32 {
        packet
            .ip_len()
            .saturating_add(self.framing(packet).overhead)
    }

    pub fn comment(&self, packet: Packet) -> Option<&str> {
        let found = self
            .comments
            .binary_search_by_key(&self.number(packet.id)?, |(number, _)| *number);
        found.ok().map(|at| self.comments[at].1.as_str())
    }

    #[inline]
    fn framing(&self, packet: Packet) -> &Framing {
        &self.framings[usize::from(packet.traits.framing)]
    }
}
