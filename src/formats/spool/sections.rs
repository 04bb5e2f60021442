//! Writes pcapng blocks to a recording's files. It keeps secrets out of them, and heads each with a remark that says
//! whether the recording is complete.

use std::collections::VecDeque;
use std::io;

use crate::base::units::{Nanos, SECOND};
use crate::formats::pcapng::{self, PcapngBlock, Section};
use crate::formats::{LinkType, PartWriter, Remark, SocketOwner};

/// The remark is replaced where it stands, so it is filled up to this length.
const REMARK_BYTES: usize = 240;
/// A ring is kept and deleted by parts, so "the minute around an incident" may be longer by this at each end.
const PART_TIME: Nanos = 15 * SECOND;
/// So that a stream whose times jump about does not make a file of each packet.
const FEWEST_IN_A_PART: u64 = 16;

/// The pcapng sections of a recording, as they are written.
pub(super) struct Sections {
    pub files: PartWriter,
    section: Section,
    /// The section's header and interfaces, which a new part starts with.
    header: Vec<u8>,
    interfaces: Vec<u8>,
    /// Blocks that wait to be written, and how many of them are packets.
    waiting: Vec<u8>,
    waiting_packets: u64,
    /// The time of the newest part's first packet, and how many it has.
    part: Option<(Nanos, u64)>,
    has_remark: bool,
    pub packets: u64,
    pub last_time: Option<Nanos>,
    /// The lines of the key logs that were left out.
    pub key_log: Vec<u8>,
    /// The first reason why packets are missing.
    pub gap: Option<String>,
    /// The feed is a file that another wiregrove may still be recording.
    pub expects_unfinished: bool,
    pub observer: Option<FrameObserver>,
    /// The newest owners of sockets, which each part of a ring repeats.
    owners: VecDeque<SocketOwner>,
}

/// Is shown each frame as it is recorded.
pub(super) type FrameObserver = Box<dyn FnMut(LinkType, &[u8]) + Send>;

fn padded(remark: &Remark) -> String {
    let mut text = remark.comment();
    text.truncate(text.floor_char_boundary(REMARK_BYTES));
    let padding = " ".repeat(REMARK_BYTES - text.len());
    text + &padding
}

impl Sections {
    pub(super) fn new(files: PartWriter) -> Self {
        Self {
            files,
            section: Section::default(),
            header: Vec::new(),
            interfaces: Vec::new(),
            waiting: Vec::new(),
            waiting_packets: 0,
            part: None,
            has_remark: false,
            packets: 0,
            last_time: None,
            key_log: Vec::new(),
            gap: None,
            expects_unfinished: false,
            observer: None,
            owners: VecDeque::new(),
        }
    }

    /// With those that are still to be written.
    pub(super) fn packets_taken(&self) -> u64 {
        self.packets + self.waiting_packets
    }

    pub(super) fn take(&mut self, block: &[u8]) -> io::Result<()> {
        // The stream's own header was damaged, and without one the recording would be no capture.
        if self.header.is_empty() && !block.starts_with(&pcapng::SECTION) {
            self.take(&pcapng::EMPTY_SECTION)?;
        }
        match self.section.read(block) {
            PcapngBlock::Header => {
                self.header = pcapng::with_comments(block, &[], |comment| {
                    !self.expects_unfinished || Remark::parse(comment) != Some(Remark::Unfinished)
                });
                self.interfaces.clear();
                self.write_header();
                return Ok(());
            }
            PcapngBlock::Interface => self.interfaces.extend_from_slice(block),
            PcapngBlock::Secrets(key_log) => {
                if self.key_log.len() < pcapng::MAX_KEY_LOG_BYTES {
                    self.key_log.extend([key_log, b"\n"].concat());
                }
                return Ok(());
            }
            PcapngBlock::Packet(time, frame) => {
                if let Some((observer, (link_type, frame))) = self.observer.as_mut().zip(frame) {
                    observer(link_type, frame);
                }
                self.last_time = time.or(self.last_time);
                self.make_room(self.last_time.unwrap_or(0))?;
                self.waiting_packets += 1;
            }
            PcapngBlock::Other => {}
        }
        self.waiting.extend_from_slice(block);
        Ok(())
    }

    pub(super) fn note_owners(&mut self, owners: Vec<SocketOwner>) {
        /// More than the sockets that a machine of bots has open at once.
        const MOST_REPEATED: usize = 4096;
        self.waiting.extend(self.section.owners_block(&owners));
        self.owners.extend(owners);
        self.owners
            .drain(..self.owners.len().saturating_sub(MOST_REPEATED));
    }

    fn write_header(&mut self) {
        let is_first = self.files.is_part_empty() && self.waiting.is_empty();
        let remark = is_first.then(|| padded(&Remark::Unfinished));
        self.has_remark |= is_first;
        let header = pcapng::with_comments(&self.header, remark.as_slice(), |_| true);
        self.waiting.extend(header);
    }

    /// Goes on to a ring's next part, if a packet of this time belongs there.
    fn make_room(&mut self, time: Nanos) -> io::Result<()> {
        let (start, packets) = self.part.get_or_insert((time, 0));
        *packets += 1;
        let is_due = (time - *start).abs() >= PART_TIME && *packets > FEWEST_IN_A_PART;
        if !is_due || !self.files.is_ring() {
            return Ok(());
        }
        self.flush()?;
        let remark = self.final_remark();
        self.files
            .begin_part(|old| old.overwrite(pcapng::FIRST_COMMENT_AT, remark.as_bytes()))?;
        self.part = Some((time, 1));
        self.write_header();
        self.waiting.extend_from_slice(&self.interfaces);
        if !self.owners.is_empty() {
            let owners = self.owners.make_contiguous();
            self.waiting.extend(self.section.owners_block(owners));
        }
        Ok(())
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        let packets = std::mem::take(&mut self.waiting_packets);
        let outcome = self.files.append(&self.waiting);
        self.waiting.clear();
        outcome.map(|()| self.packets += packets)
    }

    fn final_remark(&self) -> String {
        padded(
            &self
                .gap
                .clone()
                .map_or(Remark::Complete, Remark::Incomplete),
        )
    }

    pub(super) fn finish(&mut self) -> io::Result<()> {
        if !self.has_remark || self.files.is_part_empty() {
            return Ok(());
        }
        let remark = self.final_remark();
        self.files
            .overwrite(pcapng::FIRST_COMMENT_AT, remark.as_bytes())
    }
}
