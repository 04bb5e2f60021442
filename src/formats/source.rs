//! Where a capture comes from, and reading the frames of all its parts.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::sniff::{HEAD_BYTES, head_of, refusal, starts_capture};
use super::unpack::{ExpectedContent, MayGoOn, OpenedSource, SourceOpener};
use super::{
    CaptureMetadata, FORMATS, Input, Output, ReadError, ReadStop, RecordingParts, Store, Take,
    input, pcapng,
};
use crate::base::progress::{Cancelled, Progress};
use crate::base::show;

/// Where a capture, or one part of it, comes from.
#[derive(Clone, Debug)]
pub enum CaptureSource {
    Path(PathBuf),
    StandardInput,
    Memory { name: String, bytes: Arc<[u8]> },
    Unpacked(Unpacked),
}

/// A source that has been opened, to see what it is. A pipe cannot be opened twice.
#[derive(Clone)]
pub struct Unpacked {
    name: String,
    location: String,
    opened: OpenedSource,
}

impl std::fmt::Debug for Unpacked {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Unpacked {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_capture(&self) -> bool {
        starts_capture(&head_of(Ok(self.stream())))
    }

    pub fn stream(&self) -> impl io::Read + '_ {
        positioned_io::Cursor::new(&*self.opened.bytes as &dyn positioned_io::ReadAt)
    }
}

impl From<Unpacked> for CaptureSource {
    fn from(unpacked: Unpacked) -> Self {
        Self::Unpacked(unpacked)
    }
}

/// Opens and unpacks a source that may hold something other than a capture.
pub fn unpacked(source: &CaptureSource) -> Result<Unpacked, ReadError> {
    source.unpack(
        &mut SourceOpener::new(ExpectedContent::Anything, 1),
        &|| Ok(()),
    )
}

impl CaptureSource {
    /// A command-line argument, where `-` is standard input.
    pub fn from_argument(path: &Path) -> Self {
        if path == Path::new("-") {
            Self::StandardInput
        } else {
            Self::Path(path.to_owned())
        }
    }

    pub fn memory(name: &str, bytes: impl Into<Arc<[u8]>>) -> Self {
        Self::Memory {
            name: name.to_owned(),
            bytes: bytes.into(),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Path(path) => {
                let name = path.file_name().unwrap_or(path.as_os_str());
                show::inert(&name.to_string_lossy())
            }
            Self::StandardInput => "standard input".to_owned(),
            Self::Memory { name, .. } | Self::Unpacked(Unpacked { name, .. }) => name.clone(),
        }
    }

    fn unpack(&self, opener: &mut SourceOpener, check: MayGoOn) -> Result<Unpacked, ReadError> {
        let opened = self.open(opener, check);
        Ok(Unpacked {
            name: self.name(),
            location: self.location(),
            opened: opened.map_err(|stop| stop.about(self.location()))?,
        })
    }

    fn open(&self, opener: &mut SourceOpener, check: MayGoOn) -> Result<OpenedSource, ReadStop> {
        let packed = match self {
            Self::Unpacked(unpacked) => return Ok(unpacked.opened.clone()),
            Self::Path(path) => opener.open_path(path, check)?,
            Self::StandardInput => opener.spool(io::stdin().lock(), check)?,
            Self::Memory { bytes, .. } => {
                OpenedSource::whole(Arc::new(bytes.to_vec()), bytes.len() as u64)
            }
        };
        opener.unwrap_archives(packed, check)
    }

    fn location(&self) -> String {
        match self {
            Self::Path(path) => show::inert(&path.to_string_lossy()),
            other => other.name(),
        }
    }
}

/// The sources of one capture, opened and unpacked, so that they can be read more than once.
pub struct Files {
    parts: Vec<Unpacked>,
    /// Only the start was asked for, and there is more.
    pub is_partial: bool,
}

impl Files {
    /// With `first_bytes`, only so much is taken, once unpacked.
    pub fn open(
        sources: &[CaptureSource],
        first_bytes: Option<u64>,
        progress: &Progress,
    ) -> Result<Self, ReadError> {
        let mut opener = SourceOpener::new(ExpectedContent::Capture, sources.len());
        let mut files = Self {
            parts: Vec::new(),
            is_partial: false,
        };
        opener.bytes_wanted = first_bytes.unwrap_or(u64::MAX);
        for source in sources {
            let mut part = source.unpack(&mut opener, &|| progress.check())?;
            files.is_partial = part.opened.len >= opener.bytes_wanted;
            part.opened.len = part.opened.len.min(opener.bytes_wanted);
            opener.bytes_wanted -= part.opened.len;
            files.parts.push(part);
            if files.is_partial {
                break;
            }
        }
        Ok(files)
    }

    pub fn bytes(&self) -> u64 {
        self.parts.iter().map(|part| part.opened.len).sum()
    }

    /// Hands all frames to `take`, in file order. `report` is told the share that is done.
    pub fn read(
        &self,
        report: &dyn Fn(f64) -> Result<(), Cancelled>,
        take: Take,
    ) -> Result<(Arc<Store>, CaptureMetadata), ReadError> {
        let mut output = Output::new(take);
        for (position, part) in self.parts.iter().enumerate() {
            let report = |share: f64| report((position as f64 + share) / self.parts.len() as f64);
            let is_last = position + 1 == self.parts.len();
            read_part(part, &report, &mut output)
                .and_then(|()| if is_last { output.flush() } else { Ok(()) })
                .map_err(|stop| stop.about(part.location.clone()))?;
        }
        if let Some(last) = output.facts.files.last_mut().filter(|_| self.is_partial) {
            last.is_cut_short = false;
            output.facts.salvaged = false;
        }
        Ok((output.store, output.facts))
    }
}

/// Reads a recording, which grows by whole blocks. It has `len` bytes so far. Each time that all is read, `growth`
/// waits for more.
pub fn follow(
    recording: Arc<RecordingParts>,
    len: u64,
    growth: input::WaitForGrowth,
    take: Take,
) -> Result<CaptureMetadata, ReadError> {
    let opened = OpenedSource::whole(recording, len);
    let mut input = Input::new(opened.bytes.clone(), len, &|_| Ok(()));
    input.growth = Some(growth);
    let mut output = Output::new(take);
    output
        .begin_file(pcapng::FORMAT.name, String::new(), &opened, &input)
        .and_then(|()| (pcapng::FORMAT.read)(&mut input, &mut output))
        .map_err(|stop| stop.about("the recording".to_owned()))?;
    Ok(output.facts)
}

fn read_part(
    part: &Unpacked,
    report: &dyn Fn(f64) -> Result<(), Cancelled>,
    output: &mut Output,
) -> Result<(), ReadStop> {
    let opened = &part.opened;
    // A capture tool that has just started, or just begun the next part, has written nothing yet.
    if opened.len == 0 {
        return Ok(());
    }
    let mut input = Input::new(opened.bytes.clone(), opened.len, report);
    let head = input.up_to(0, HEAD_BYTES)?;
    let format = FORMATS
        .iter()
        .find(|format| (format.recognise)(head))
        .ok_or_else(|| refusal(head))?;
    output.begin_file(format.name, part.name.clone(), opened, &input)?;
    let is_cut_short = match (format.read)(&mut input, output) {
        Err(ReadStop::CutShort) => true,
        other => other.map(|()| opened.is_cut_short)?,
    };
    if let Some(file) = output.facts.files.last_mut() {
        file.is_cut_short = is_cut_short;
        file.corruption = opened.corruption.clone();
    }
    Ok(())
}
