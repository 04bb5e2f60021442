//! A capture in memory: packets in time order, links and conversations.

mod duplicates;
mod fragments;
mod index;
mod interner;
mod load;
mod notes;
mod offload;
mod packet;
mod parts;
mod payloads;
mod strays;
mod table;
mod translation;
mod transports;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::formats::{Error, FileFacts, Store};
use crate::headers::{Address, Endpoint, Transport};
use crate::transports::Decoder;
use crate::transports::declared::Declaration;
use crate::units::{Nanos, TimeRange};
pub use index::{LinkIndex, Packets};
pub use load::{LoadOptions, load};
pub use notes::{Note, NoteKind};
use packet::Framing;
pub use packet::{LinkId, Packet, PacketId, Pieces};
pub use payloads::{Payloads, StoredFrame};

pub type ConversationId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkKey {
    pub from: Endpoint,
    pub to: Endpoint,
    pub transport: Transport,
}

/// In three words where the derived one takes nine, because every packet pays for it.
impl std::hash::Hash for LinkKey {
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        let port = |end: Endpoint| u64::from(end.port.unwrap_or(0));
        hasher.write_u128(self.from.address.bits());
        hasher.write_u128(self.to.address.bits());
        hasher.write_u64(port(self.from) << 24 | port(self.to) << 8 | u64::from(self.transport.0));
    }
}

impl LinkKey {
    fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }
}

/// One direction of one conversation.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub from: Endpoint,
    pub to: Endpoint,
    pub transport: Transport,
    pub conversation: ConversationId,
    /// 0 if this direction spoke first, else 1.
    pub side: u8,
}

#[derive(Clone)]
pub struct Conversation {
    /// The direction that spoke first, and its answer.
    pub first: LinkId,
    pub answer: Option<LinkId>,
    pub decoder: Option<Arc<dyn Decoder>>,
}

impl Conversation {
    pub fn links(&self) -> impl Iterator<Item = LinkId> + Clone + use<> {
        [Some(self.first), self.answer].into_iter().flatten()
    }
}

#[derive(Default)]
pub struct Capture {
    pub name: String,
    pub format: &'static str,
    pub as_captured: bool,
    pub files: Vec<FileFacts>,
    /// Frames in the file, whether or not they hold IP.
    pub frames: u64,
    pub duplicates: u64,
    pub dropped_by_tool: u64,
    /// The earliest frame's time since 1970. `None` if the file has no times.
    pub epoch: Option<Nanos>,
    pub duration: Nanos,
    pub packets: Vec<Packet>,
    /// In order of their first packet, as are the conversations.
    pub links: Vec<Link>,
    pub conversations: Vec<Conversation>,
    pub index: LinkIndex,
    pub notes: Vec<Note>,
    pub host_names: BTreeMap<Address, String>,
    /// What the decoders were chosen with. Other declarations need another load.
    pub declarations: Vec<Declaration>,
    processes: BTreeMap<ConversationId, String>,
    comments: Vec<(u32, String)>,
    /// The payload length of each fragmented datagram, by the number of its first fragment.
    datagram_lens: Vec<(u32, u16)>,
    framings: Vec<Framing>,
    store: Store,
}

impl Capture {
    pub fn span(&self) -> TimeRange {
        TimeRange::new(0, self.duration)
    }

    /// Payloads stay in the file, so whatever read them must ask this before it is believed.
    pub fn check_unchanged(&self) -> Result<(), Error> {
        if self.store.has_changed() { Err(Error::Changed(self.name.clone())) } else { Ok(()) }
    }

    pub fn link(&self, link: LinkId) -> &Link {
        &self.links[link as usize]
    }

    pub fn packet(&self, packet: PacketId) -> &Packet {
        &self.packets[packet as usize]
    }

    pub fn conversation_of(&self, link: LinkId) -> &Conversation {
        &self.conversations[self.link(link).conversation as usize]
    }

    /// The same links with other packets on them, as a replay leaves them. Their payloads are not to be read.
    pub fn with_packets(&self, mut packets: Vec<Packet>) -> Self {
        use rayon::slice::ParallelSliceMut;
        packets.par_sort_unstable_by_key(|packet| (packet.time, packet.number));
        Self {
            name: self.name.clone(),
            epoch: self.epoch,
            duration: packets.last().map_or(0, |last| last.time).max(self.duration),
            index: LinkIndex::new(&packets, self.links.len(), 0..packets.len() as PacketId),
            packets,
            links: self.links.clone(),
            conversations: self.conversations.clone(),
            framings: self.framings.clone(),
            ..Self::default()
        }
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
        self.conversation_of(link).links().find(|&other| other != link)
    }

    pub fn decoder(&self, link: LinkId) -> Option<&dyn Decoder> {
        self.conversation_of(link).decoder.as_deref()
    }

    pub fn protocol(&self, link: LinkId) -> Option<&str> {
        self.decoder(link)?.name()
    }

    /// The protocol, or else what IP carries. Tables show it, and filters match it.
    pub fn protocol_name(&self, link: LinkId) -> String {
        self.protocol(link).map_or_else(|| self.link(link).transport.to_string(), str::to_owned)
    }

    pub fn process(&self, link: LinkId) -> Option<&str> {
        self.processes.get(&self.link(link).conversation).map(String::as_str)
    }

    pub fn knows_processes(&self) -> bool {
        !self.processes.is_empty()
    }

    pub fn is_declared(&self, link: LinkId) -> bool {
        self.decoder(link).is_some_and(|decoder| decoder.purpose() == crate::transports::Purpose::Declared)
    }

    pub fn packets_of(&self, link: LinkId) -> Packets<'_> {
        self.index.packets(&self.packets, link)
    }

    /// The positions of the packets in a range.
    pub fn ids_in(&self, range: TimeRange) -> std::ops::Range<usize> {
        let start = self.packets.partition_point(|packet| packet.time < range.start);
        start..self.packets.partition_point(|packet| packet.time <= range.end).max(start)
    }

    /// The packet with this number in the file, or else the next that has IP.
    pub fn find_number(&self, number: u32) -> Option<PacketId> {
        let later = self.packets.iter().zip(0..).filter(|(packet, _)| packet.number >= number);
        later.min_by_key(|(packet, _)| packet.number).map(|(_, id)| id)
    }

    /// The payload length that the sender passed to its socket: for a first fragment, that of all fragments.
    #[inline]
    pub fn datagram_len(&self, packet: &Packet) -> u32 {
        datagram_len(&self.datagram_lens, packet)
    }

    #[inline]
    pub fn frame_len(&self, packet: &Packet) -> u32 {
        packet.ip_len().saturating_add(self.framing(packet).overhead)
    }

    pub fn comment(&self, packet: &Packet) -> Option<&str> {
        let found = self.comments.binary_search_by_key(&packet.number, |(number, _)| *number);
        found.ok().map(|at| self.comments[at].1.as_str())
    }

    #[inline]
    fn framing(&self, packet: &Packet) -> &Framing {
        &self.framings[usize::from(packet.framing)]
    }
}

#[inline]
fn datagram_len(datagram_lens: &[(u32, u16)], packet: &Packet) -> u32 {
    if !packet.pieces.contains(Pieces::FIRST_FRAGMENT) {
        return packet.payload_len();
    }
    let found = datagram_lens.binary_search_by_key(&packet.number, |&(number, _)| number);
    found.map_or(0, |at| datagram_lens[at].1.into()).max(packet.payload_len())
}
