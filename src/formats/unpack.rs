//! Turns any source into plain bytes that can be read at any offset.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use positioned_io::ReadAt;

use super::disk::{DiskFile, Region, SharedBytes, read_as_much};
use super::sniff::{GZIP, HEAD_BYTES, LZ4, ZSTD, is_skippable, refusal, starts_capture};
use super::watch::Watch;
use super::{MAX_UNPACKED_BYTES, ReadStop};
use crate::base::progress::Cancelled;

const MAX_WRAPPERS: usize = 3;

/// What a source is expected to hold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ExpectedContent {
    /// Whatever does not start as one is refused before it fills the disk.
    Capture,
    Anything,
}

/// A source's plain bytes, readable at any offset.
#[derive(Clone)]
pub(super) struct OpenedSource {
    pub bytes: SharedBytes,
    pub len: u64,
    /// The compressed stream broke off.
    pub is_cut_short: bool,
    /// What else was wrong with the compressed stream.
    pub corruption: Option<String>,
    /// For a file that is read in place.
    pub watch: Option<Watch>,
}

impl OpenedSource {
    pub(super) fn whole(bytes: SharedBytes, len: u64) -> Self {
        Self {
            bytes,
            len,
            is_cut_short: false,
            corruption: None,
            watch: None,
        }
    }
}

/// A check, now and then, on whether the job was cancelled.
pub(super) type MayGoOn<'a> = &'a dyn Fn() -> Result<(), Cancelled>;

/// Between frames. No other frame starts with the same byte.
fn skip_skippable_frames(packed: &mut impl BufRead) -> io::Result<()> {
    while let [0x50..=0x5f, ..] = packed.fill_buf()? {
        let mut header = [0; 8];
        packed.read_exact(&mut header)?;
        if !is_skippable(&header) {
            return Err(io::Error::other("garbage follows a frame"));
        }
        let len = crate::base::bytes::le32(&header, 4).unwrap_or(0);
        io::copy(&mut packed.by_ref().take(len.into()), &mut io::sink())?;
    }
    Ok(())
}

pub(super) fn too_large() -> ReadStop {
    ReadStop::Refused(format!(
        "it unpacks to more than the limit of {} GiB",
        MAX_UNPACKED_BYTES >> 30
    ))
}

pub(super) fn in_temporary(error: io::Error) -> ReadStop {
    let folder = tempfile::env::temp_dir();
    ReadStop::Refused(format!(
        "the temporary folder {} cannot be written ({error}). Set TMPDIR, or TMP on Windows, to one with room",
        folder.display()
    ))
}

/// Unpacks a file of our own, which has no name.
pub(super) fn open_file(file: File) -> Result<OpenedSource, ReadStop> {
    let len = file.metadata()?.len();
    let opened = OpenedSource::whole(Arc::new(DiskFile::Open(file)), len);
    SourceOpener::new(ExpectedContent::Capture, 1).unwrap_archives(opened, &|| Ok(()))
}

/// What opens and unpacks the sources of one capture.
pub(super) struct SourceOpener {
    wanted: ExpectedContent,
    holds_files_open: bool,
    /// Unpacking stops after so many.
    pub bytes_wanted: u64,
    /// The temporary file, once one is needed, and its length.
    scratch: Option<Arc<File>>,
    scratch_len: u64,
}

impl SourceOpener {
    pub(super) fn new(wanted: ExpectedContent, sources: usize) -> Self {
        /// Well under the 256 open files that macOS allows a process.
        const MOST_HELD_OPEN: usize = 100;
        Self {
            wanted,
            holds_files_open: sources <= MOST_HELD_OPEN,
            bytes_wanted: u64::MAX,
            scratch: None,
            scratch_len: 0,
        }
    }

    /// A plain file is read in place, and a named pipe is copied.
    pub(super) fn open_path(
        &mut self,
        path: &Path,
        check: MayGoOn,
    ) -> Result<OpenedSource, ReadStop> {
        if path.is_dir() {
            return Err(ReadStop::Refused("it is a folder".to_owned()));
        }
        let file = File::open(path)?;
        if !file.metadata()?.is_file() {
            return self.spool(file, check);
        }
        let file = Arc::new(match self.holds_files_open {
            true => DiskFile::Open(file),
            false => DiskFile::OpenedForEachRead(path.to_owned()),
        });
        let watch = Watch::new(file.clone())?;
        let mut opened = OpenedSource::whole(file, watch.len());
        opened.watch = Some(watch);
        Ok(opened)
    }

    pub(super) fn unwrap_archives(
        &mut self,
        mut opened: OpenedSource,
        check: MayGoOn,
    ) -> Result<OpenedSource, ReadStop> {
        let mut spool = |stream: &mut dyn Read| self.spool(stream, check);
        for _ in 0..MAX_WRAPPERS {
            let mut packed =
                BufReader::new(positioned_io::Cursor::new(&*opened.bytes as &dyn ReadAt));
            let mut magic = [0; 4];
            read_as_much(&*opened.bytes, 0, &mut magic)?;
            if is_skippable(&magic) {
                skip_skippable_frames(&mut packed).ok();
                packed.fill_buf()?.read_exact(&mut magic).ok();
            }
            let inner = match &magic {
                magic if magic.starts_with(GZIP) => {
                    spool(&mut flate2::bufread::MultiGzDecoder::new(packed))?
                }
                magic if magic == ZSTD => spool(&mut ZstdFrames {
                    packed,
                    decoder: Default::default(),
                })?,
                magic if magic == LZ4 => {
                    spool(&mut Lz4Frames(lz4_flex::frame::FrameDecoder::new(packed)))?
                }
                _ => break,
            };
            let is_cut_short = inner.is_cut_short || opened.is_cut_short;
            opened = OpenedSource {
                is_cut_short,
                corruption: opened.corruption.or(inner.corruption),
                ..inner
            };
        }
        Ok(opened)
    }

    /// Copies a stream to a temporary file, once its start shows that it is worth the disk.
    pub(super) fn spool(
        &mut self,
        mut stream: impl Read,
        check: MayGoOn,
    ) -> Result<OpenedSource, ReadStop> {
        let file = match self.scratch.clone() {
            Some(file) => file,
            None => Arc::new(tempfile::tempfile().map_err(in_temporary)?),
        };
        self.scratch = Some(file.clone());
        let start = self.scratch_len;
        let region = |file, len| OpenedSource::whole(Arc::new(Region { file, start, len }), len);
        let mut chunk = Vec::new();
        let mut len = 0;
        loop {
            check()?;
            chunk.clear();
            let outcome = stream
                .by_ref()
                .take(HEAD_BYTES as u64)
                .read_to_end(&mut chunk);
            if len == 0
                && self.wanted == ExpectedContent::Capture
                && !starts_capture(&chunk)
                && !matches!(outcome, Ok(0))
            {
                return Err(match outcome {
                    Err(error) => ReadStop::Refused(format!("it does not unpack ({error})")),
                    Ok(_) => refusal(&chunk),
                });
            }
            // On Windows, reading an earlier source has moved the file's position.
            (&*file)
                .seek(SeekFrom::Start(start + len))
                .and_then(|_| (&*file).write_all(&chunk))
                .map_err(in_temporary)?;
            len += chunk.len() as u64;
            self.scratch_len = start + len;
            match outcome {
                _ if len > MAX_UNPACKED_BYTES => return Err(too_large()),
                Ok(HEAD_BYTES) if len < self.bytes_wanted => {}
                Ok(_) => return Ok(region(file, len)),
                Err(error) => {
                    let is_cut_short = error.kind() == io::ErrorKind::UnexpectedEof;
                    let corruption = (!is_cut_short).then(|| error.to_string());
                    return Ok(OpenedSource {
                        is_cut_short,
                        corruption,
                        ..region(file, len)
                    });
                }
            }
        }
    }
}

/// Reads on through every frame of a zstd file; the crate's own reader stops after the first.
struct ZstdFrames<R> {
    packed: R,
    decoder: ruzstd::decoding::FrameDecoder,
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        use ruzstd::decoding::BlockDecodingStrategy::UptoBlocks;
        while self.decoder.can_collect() == 0 {
            if !self.decoder.is_finished() {
                if let Err(error) = self.decoder.decode_blocks(&mut self.packed, UptoBlocks(1)) {
                    let is_cut = self.packed.fill_buf()?.is_empty();
                    return Err(if is_cut {
                        io::ErrorKind::UnexpectedEof.into()
                    } else {
                        io::Error::other(error)
                    });
                }
                continue;
            }
            let stated = self.decoder.get_checksum_from_data();
            if stated.is_some() && stated != self.decoder.get_calculated_checksum() {
                return Err(io::Error::other("its checksum is wrong"));
            }
            skip_skippable_frames(&mut self.packed)?;
            if self.packed.fill_buf()?.is_empty() {
                return Ok(0);
            }
            self.decoder
                .reset(&mut self.packed)
                .map_err(io::Error::other)?;
        }
        self.decoder.read(buffer)
    }
}

/// Reads on through every frame of an LZ4 file; the crate's reader reports an end after each.
struct Lz4Frames<R: Read>(lz4_flex::frame::FrameDecoder<R>);

impl<R: BufRead> Read for Lz4Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.0.read(buffer)?;
            if read == 0 {
                skip_skippable_frames(self.0.get_mut())?;
            }
            if read > 0 || self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(read);
            }
        }
    }
}
