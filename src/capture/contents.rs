//! The one way to make a [`Capture`], whether from files, from a live feed or from a replay.

use std::sync::Arc;

use super::row::PackedRow;
use super::{
    Capture, Conversation, FrameLocations, Framing, Link, PacketId, PacketTraits, SharedParts,
    Track, TraitsTable, track,
};
use crate::base::show;
use crate::base::units::Nanos;
use crate::formats::{CaptureMetadata, MAX_PACKETS, ReadError, Store};
use crate::transports::DecoderSettings;
use crate::transports::encrypted::Keys;

/// Where a capture's packets come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CaptureOrigin {
    Files,
    /// A first look at large files.
    StartOfFiles,
    /// The newest part of a capture that still grows.
    Live {
        packets_before: u32,
    },
}

/// How packets are to be read.
#[derive(Clone, Default)]
pub struct LoadOptions {
    /// No cleaning and no tunnels: Wireshark's numbers.
    pub as_captured: bool,
    pub decoder_settings: DecoderSettings,
    pub keys: Keys,
    /// For a first look at a large file.
    pub first_bytes: Option<u64>,
}

/// What a pass over packets yields. Each field is the capture's of the same name.
#[derive(Default)]
pub(crate) struct CaptureContents {
    pub epoch: Option<Nanos>,
    pub start: Nanos,
    pub duration: Nanos,
    pub duplicates: u64,
    pub unreadable_frames: u64,
    pub has_segments: bool,
    pub packet_count: usize,
    pub links: Vec<Link>,
    pub conversations: Vec<Conversation>,
    pub tracks: Vec<Track>,
    pub traits: Vec<PacketTraits>,
    pub framings: Vec<Framing>,
    pub datagram_lens: Vec<(PacketId, u16)>,
    pub places: FrameLocations,
    pub store: Arc<Store>,
}

impl Capture {
    /// Refuses contents that have outgrown the few bits in which a packet's row points at them.
    pub(crate) fn new(
        origin: CaptureOrigin,
        contents: CaptureContents,
        facts: &CaptureMetadata,
        options: &LoadOptions,
    ) -> Result<Self, ReadError> {
        if contents.packets_in_all(origin) > MAX_PACKETS as usize {
            let limit = show::count(MAX_PACKETS);
            return Err(ReadError::Refused(format!("the limit is {limit} packets")));
        }
        check_layouts(&contents.traits, &contents.framings)?;
        let mut keys = options.keys.clone();
        if !facts.key_log.is_empty() {
            keys.add(&String::from_utf8_lossy(&facts.key_log));
        }
        let comments = facts.comments.iter();
        let host_names = facts.host_names.iter();
        let shared = SharedParts::of(&facts.files)?;
        Ok(Self {
            origin,
            name: String::new(),
            format: if facts.format.is_empty() {
                "empty"
            } else {
                facts.format
            },
            lacks_zone: facts.lacks_zone,
            files: facts.files.clone(),
            frames: facts.frames,
            dropped_by_tool: facts.dropped_by_tool,
            comments: comments
                .map(|(number, text)| (*number, show::inert(text)))
                .collect(),
            host_names: host_names
                .map(|(ip, name)| ((*ip).into(), name.clone()))
                .collect(),
            processes: super::processes::table(&facts.socket_owners, &contents.links),
            relay: super::RelayLog::new(
                &facts.fates,
                &contents.links,
                contents.epoch,
                contents.start,
            ),
            as_captured: options.as_captured,
            decoder_settings: options.decoder_settings.clone(),
            keys,
            epoch: contents.epoch,
            start: contents.start,
            duration: contents.duration,
            duplicates: contents.duplicates,
            unreadable_frames: contents.unreadable_frames,
            has_segments: contents.has_segments,
            packet_count: contents.packet_count,
            links: contents.links,
            conversations: contents.conversations,
            tracks: contents.tracks,
            traits: contents.traits,
            framings: contents.framings,
            datagram_lens: contents.datagram_lens,
            places: contents.places,
            store: contents.store,
            seats: shared.as_ref().map(SharedParts::seats).unwrap_or_default(),
            shared,
            notes: Default::default(),
            failure: Default::default(),
            naming: Default::default(),
            type_names: Default::default(),
            link_of_packet: Default::default(),
        })
    }

    /// With no packets yet, to check what the user has typed before a recording starts.
    pub fn starting_now(decoder_settings: &DecoderSettings) -> Self {
        let contents = CaptureContents {
            epoch: Some(jiff::Timestamp::now().as_nanosecond() as Nanos),
            ..CaptureContents::default()
        };
        let options = LoadOptions {
            decoder_settings: decoder_settings.clone(),
            ..LoadOptions::default()
        };
        Self::new(
            CaptureOrigin::Files,
            contents,
            &CaptureMetadata::default(),
            &options,
        )
        .expect("no packets are within every limit")
    }

    /// The same links with other packets on them, as a replay leaves them. Their payloads are not to be read.
    pub fn with_tracks(
        &self,
        mut tracks: Vec<Track>,
        table: &TraitsTable,
    ) -> Result<Self, ReadError> {
        let contents = CaptureContents {
            epoch: self.epoch,
            start: self.start,
            duration: self.duration,
            has_segments: self.has_segments,
            packet_count: track::renumber(&mut tracks),
            tracks,
            traits: table.all(),
            links: self.links.clone(),
            conversations: self.conversations.clone(),
            framings: self.framings.clone(),
            ..CaptureContents::default()
        };
        let mut replayed = Self::new(
            self.origin,
            contents,
            &CaptureMetadata::default(),
            &LoadOptions::default(),
        )?;
        replayed.name.clone_from(&self.name);
        Ok(replayed)
    }

    /// After some conversations were read again, and so have new traits.
    pub(crate) fn take_traits(&mut self, table: &TraitsTable) -> Result<(), ReadError> {
        self.traits = table.all();
        check_layouts(&self.traits, &self.framings)
    }
}

impl CaptureContents {
    fn packets_in_all(&self, origin: CaptureOrigin) -> usize {
        match origin {
            CaptureOrigin::Live { packets_before } => self.packet_count + packets_before as usize,
            _ => self.packet_count,
        }
    }
}

fn check_layouts(traits: &[PacketTraits], framings: &[Framing]) -> Result<(), ReadError> {
    if traits.len() > PackedRow::MAX_TRAITS || framings.len() > usize::from(u16::MAX) {
        let cause = "the capture has too many different frame layouts, so it is probably damaged";
        return Err(ReadError::Refused(cause.to_owned()));
    }
    Ok(())
}
