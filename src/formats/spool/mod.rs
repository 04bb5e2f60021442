//! Takes a capture in pieces of any size, and keeps it as a pcapng that is sound at every moment.

mod sections;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use super::pcap::{self, PcapLayout, word};
use super::sniff::{HEAD_BYTES, head_of, is_packed, refusal, starts_capture};
use super::write::Writer;
use super::{
    MAX_RECORD_BYTES, PartWriter, ReadStop, RecordingParts, SocketOwner, damage, pcapng, unpack,
};
use crate::base::show;
use crate::base::units::{DAY, Nanos};
use sections::{FrameObserver, Sections};

/// At 18 bytes a packet, a live capture of this many takes 3.6 GB of memory.
const MOST_PACKETS: u64 = 200_000_000;
/// Twice the longest frame that BIG TCP makes. A longer record is garbage, and must not be waited for.
const LONGEST_FRAME: usize = 1 << 20;
/// Of garbage, so much is kept while more is waited for: sound records may start in it.
const GARBAGE_KEPT: usize = 1 << 17;

const DAMAGE: &str =
    "the stream is damaged. Check that nothing else writes to it, such as a terminal from `ssh -t`";

/// Whether the file is one whose packets can be read before its end is there.
pub fn is_followable(path: &Path) -> bool {
    let head = head_of(File::open(path));
    head.is_empty() || (pcap::FORMAT.recognise)(&head) || (pcapng::FORMAT.recognise)(&head)
}

enum StreamFormat {
    Starting,
    Pcap(PcapLayout, Box<Writer<Vec<u8>>>),
    Pcapng {
        is_little_endian: bool,
    },
    /// It waits in a temporary file, to be unpacked when it ends.
    Archive(File),
    /// A format that only its end explains. It is kept as it comes.
    Opaque,
}

/// What the bytes at the head of a stream are.
enum Next {
    /// A header or a record of this length, which has been taken.
    Taken(usize),
    /// Its end has not come.
    Unfinished,
    Garbage,
}

/// A writer that turns a stream of pcap or pcapng into a recording on disk.
pub struct Spool {
    sections: Sections,
    stream: StreamFormat,
    /// The start of a record whose end has not come.
    pending: Vec<u8>,
    /// `pending` starts with garbage.
    is_lost: bool,
    pub most_packets: u64,
}

fn cannot_write(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "the disk is full".to_owned(),
        _ => format!("the capture cannot be written to disk ({error})"),
    }
}

fn in_words(stop: ReadStop) -> String {
    match stop {
        ReadStop::Refused(cause) => cause,
        _ => DAMAGE.to_owned(),
    }
}

impl Spool {
    pub fn new(files: PartWriter) -> Self {
        Self {
            sections: Sections::new(files),
            stream: StreamFormat::Starting,
            pending: Vec::new(),
            is_lost: false,
            most_packets: MOST_PACKETS,
        }
    }

    pub fn parts(&self) -> Arc<RecordingParts> {
        self.sections.files.parts.clone()
    }

    /// How much of the recording can be read as pcapng.
    pub fn followable_len(&self) -> u64 {
        if self.waits_for_end() {
            0
        } else {
            self.sections.files.len
        }
    }

    /// Whether the stream is of a kind whose packets are not counted as they come.
    pub fn waits_for_end(&self) -> bool {
        matches!(self.stream, StreamFormat::Archive(_) | StreamFormat::Opaque)
    }

    pub fn has_half_a_record(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn packets(&self) -> u64 {
        self.sections.packets
    }

    /// That of the last packet, since 1970.
    pub fn last_time(&self) -> Option<Nanos> {
        self.sections.last_time
    }

    /// Why packets are missing, if any are.
    pub fn gap(&self) -> Option<&str> {
        self.sections.gap.as_deref()
    }

    /// Says that packets are missing. The first reason stands.
    pub fn note_gap(&mut self, reason: &str) {
        self.sections.gap.get_or_insert_with(|| reason.to_owned());
    }

    /// For a file that is followed: if wiregrove is recording that too, it says for now that it is unfinished.
    pub fn expect_unfinished(&mut self) {
        self.sections.expects_unfinished = true;
    }

    /// The TLS secrets that came in the stream since the last call. None of them is on disk.
    pub fn take_key_log(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.sections.key_log)
    }

    /// After an error, the recording holds all that came before, and no more should be given.
    pub fn take(&mut self, piece: &[u8]) -> Result<(), String> {
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend_from_slice(piece);
        let outcome = self.take_records(&pending);
        self.sections.flush().map_err(cannot_write)?;
        pending.drain(..outcome?);
        self.pending = pending;
        Ok(())
    }

    /// Returns how many of the bytes are done with.
    fn take_records(&mut self, bytes: &[u8]) -> Result<usize, String> {
        let mut at = 0;
        loop {
            if self.is_lost {
                let Some(skipped) = self.next_sound_record(&bytes[at..]) else {
                    return Ok(at.max(bytes.len().saturating_sub(GARBAGE_KEPT)));
                };
                (at, self.is_lost) = (at + skipped, false);
            }
            match self.take_next(&bytes[at..])? {
                Next::Taken(len) => at += len,
                Next::Unfinished => return Ok(at),
                Next::Garbage => {
                    self.note_gap(DAMAGE);
                    self.is_lost = true;
                }
            }
            if self.sections.packets_taken() >= self.most_packets {
                let limit = show::counted(self.most_packets, "packet");
                return Err(format!("the capture reached the limit of {limit}"));
            }
        }
    }

    fn next_sound_record(&self, garbage: &[u8]) -> Option<usize> {
        damage::next_sound_record_in(garbage, &|head| match self.stream {
            StreamFormat::Pcap(layout, _) => layout.plausible(head),
            StreamFormat::Pcapng { is_little_endian } => {
                pcapng::plausible_in(is_little_endian, head)
            }
            _ => None,
        })
    }

    /// What follows is another file, as the next part of a ring buffer is. Half a record is dropped, and gives `false`.
    pub fn end_stream(&mut self) -> Result<bool, String> {
        let pending = std::mem::take(&mut self.pending);
        let is_unknown = matches!(self.stream, StreamFormat::Starting)
            && !pending.is_empty()
            && !(pcap::FORMAT.recognise)(&pending);
        if is_unknown {
            self.stream = self.other_stream(&pending)?;
            self.take(&pending)?;
        }
        self.is_lost = false;
        match std::mem::replace(&mut self.stream, StreamFormat::Starting) {
            StreamFormat::Opaque => self.stream = StreamFormat::Opaque,
            StreamFormat::Archive(file) => return self.unpack(file),
            _ => return Ok(pending.is_empty()),
        }
        Ok(true)
    }

    fn unpack(&mut self, archive: File) -> Result<bool, String> {
        let opened = unpack::open_file(archive).map_err(in_words)?;
        let mut stream = positioned_io::Cursor::new(&*opened.bytes as &dyn positioned_io::ReadAt);
        let mut piece = vec![0; HEAD_BYTES];
        while let len @ 1.. = stream.read(&mut piece).map_err(cannot_write)? {
            if is_packed(&piece) && stream.position() == len as u64 {
                return Err("it is packed too many times over".to_owned());
            }
            self.take(&piece[..len])?;
        }
        if opened.corruption.is_some() {
            self.note_gap("the archive is damaged");
        }
        Ok(self.end_stream()? && !opened.is_cut_short)
    }

    /// Writes into the recording whether it is complete. If that fails, it goes on saying that it is unfinished.
    pub fn finish(&mut self) {
        self.sections.finish().ok();
    }

    /// For a tool that tells its drops in words, where pcapng has a statistics block.
    pub fn note_drops(&mut self, packets: u64) -> Result<(), String> {
        if self.packets() == 0 || !matches!(self.stream, StreamFormat::Pcap(..)) {
            return Ok(());
        }
        let block = super::drop_count(packets);
        let taken = self.sections.take(&block);
        taken.and(self.sections.flush()).map_err(cannot_write)
    }

    pub fn observe(&mut self, observer: FrameObserver) {
        self.sections.observer = Some(observer);
    }

    /// For sockets of packets that were recorded.
    pub fn note_owners(&mut self, owners: Vec<SocketOwner>) -> Result<(), String> {
        self.sections.note_owners(owners);
        self.sections.flush().map_err(cannot_write)
    }

    /// Neither pcap nor pcapng. Such a stream can follow no other in one file.
    fn other_stream(&self, head: &[u8]) -> Result<StreamFormat, String> {
        if self.sections.files.len > 0 {
            Err(DAMAGE.to_owned())
        } else if is_packed(head) {
            let file = tempfile::tempfile().map_err(unpack::in_temporary);
            Ok(StreamFormat::Archive(file.map_err(in_words)?))
        } else if !starts_capture(head) {
            Err(in_words(refusal(head)))
        } else if self.sections.files.is_ring() {
            Err("a ring takes only pcap and pcapng".to_owned())
        } else {
            Ok(StreamFormat::Opaque)
        }
    }

    fn take_next(&mut self, bytes: &[u8]) -> Result<Next, String> {
        let next = match &mut self.stream {
            _ if bytes.is_empty() => Ok(Next::Unfinished),
            StreamFormat::Starting => return self.start_stream(bytes),
            // A loop around the tool, or `cat`, gives one file after another.
            StreamFormat::Pcap(..) if (pcap::FORMAT.recognise)(bytes) => {
                return self.start_stream(bytes);
            }
            StreamFormat::Pcap(layout, writer) => {
                take_record(bytes, *layout, writer, &mut self.sections)
            }
            StreamFormat::Pcapng { is_little_endian } => {
                take_block(bytes, is_little_endian, &mut self.sections)
            }
            StreamFormat::Archive(file) => file.write_all(bytes).map(|()| Next::Taken(bytes.len())),
            StreamFormat::Opaque => {
                let appended = self.sections.files.append(bytes);
                appended.map(|()| Next::Taken(bytes.len()))
            }
        };
        next.map_err(cannot_write)
    }

    fn start_stream(&mut self, bytes: &[u8]) -> Result<Next, String> {
        if (pcap::FORMAT.recognise)(bytes) {
            let Some(header) = bytes.first_chunk() else {
                return Ok(Next::Unfinished);
            };
            let mut writer = Writer::pcapng(Vec::new()).map_err(cannot_write)?;
            hand_on(&mut writer, &mut self.sections).map_err(cannot_write)?;
            self.stream = StreamFormat::Pcap(PcapLayout::of(header), Box::new(writer));
            return Ok(Next::Taken(header.len()));
        }
        self.stream = if (pcapng::FORMAT.recognise)(bytes) {
            StreamFormat::Pcapng {
                is_little_endian: true,
            }
        } else if bytes.len() >= HEAD_BYTES {
            self.other_stream(bytes)?
        } else {
            return Ok(Next::Unfinished);
        };
        Ok(Next::Taken(0))
    }
}

/// Moves the blocks that were written to `sections`.
fn hand_on(writer: &mut Writer<Vec<u8>>, sections: &mut Sections) -> io::Result<()> {
    if let Some(written) = writer.file_mut() {
        let mut at = 0;
        while let Next::Taken(len) = take_block(&written[at..], &mut true, sections)? {
            at += len;
        }
        written.clear();
    }
    Ok(())
}

fn take_record(
    bytes: &[u8],
    layout: PcapLayout,
    writer: &mut Writer<Vec<u8>>,
    sections: &mut Sections,
) -> io::Result<Next> {
    let words = [0, 4, 8, 12].map(|at| word(bytes, at, layout.is_little_endian));
    let [Some(seconds), Some(fraction), Some(stored), Some(wire_len)] = words else {
        return Ok(Next::Unfinished);
    };
    let time = layout.time(seconds, fraction);
    // Real tools break a limit now and then, but garbage seldom has the right day.
    let is_only_odd = stored as usize <= LONGEST_FRAME
        && stored | wire_len != 0
        && (sections.last_time).is_none_or(|last| (time - last).abs() < DAY);
    if layout.plausible(bytes).is_none() && !is_only_odd {
        return Ok(Next::Garbage);
    }
    let len = layout.header_len + stored as usize;
    let Some(frame) = bytes.get(layout.header_len..len) else {
        return Ok(Next::Unfinished);
    };
    writer.frame(time, layout.link_type, frame, wire_len.max(stored))?;
    hand_on(writer, sections)?;
    Ok(Next::Taken(len))
}

fn take_block(
    bytes: &[u8],
    is_little_endian: &mut bool,
    sections: &mut Sections,
) -> io::Result<Next> {
    if bytes.len() < pcapng::SHORTEST_BLOCK as usize {
        return Ok(Next::Unfinished);
    }
    let is_header = bytes.starts_with(&pcapng::SECTION);
    let order = if is_header {
        pcapng::is_little_endian(bytes)
    } else {
        *is_little_endian
    };
    let len = word(bytes, 4, order).unwrap_or(0) as usize;
    let (shortest, longest) = match word(bytes, 0, order) {
        _ if is_header => (pcapng::EMPTY_SECTION.len(), MAX_RECORD_BYTES),
        Some(pcapng::SECRETS | pcapng::NAMES) => (0, MAX_RECORD_BYTES),
        _ => (0, 2 * LONGEST_FRAME),
    };
    let shortest = shortest.max(pcapng::SHORTEST_BLOCK as usize);
    if !(shortest..=longest).contains(&len) || !len.is_multiple_of(4) {
        return Ok(Next::Garbage);
    }
    let Some(block) = bytes.get(..len) else {
        return Ok(Next::Unfinished);
    };
    if word(block, len - 4, order) != Some(len as u32) {
        return Ok(Next::Garbage);
    }
    *is_little_endian = order;
    sections.take(block)?;
    Ok(Next::Taken(len))
}
