//! Capture files: each format hands out frames, and what else its file knows.

mod batch;
mod commview_log;
mod damage;
mod disk;
mod fates;
mod input;
mod ncf;
mod ncfx;
mod netmon;
mod output;
mod parts;
mod pcap;
mod pcapng;
mod remarks;
mod ring;
mod sniff;
mod source;
mod spool;
mod store;
mod unpack;
mod watch;
pub mod write;

use std::io;
use std::net::IpAddr;

use crate::base::progress::Cancelled;
use crate::base::units::{END_OF_TIME, MICROSECOND, Nanos};
pub use batch::{Batch, Buffer, CapturedFrame};
pub use fates::{DropCause, Fate, FateBatch, Passage, RelaySocket, Way};
use input::Input;
use output::Output;
pub use output::Take;
pub use parts::{PartWriter, RecordingPart, RecordingParts};
pub use pcapng::comments_block;
pub(crate) use pcapng::drop_count;
pub use remarks::{Remark, SocketOwner};
pub use ring::{NextPart, RingFinder, first_time};
pub use sniff::{is_capture, may_be_capture};
pub use source::{CaptureSource, Files, Unpacked, follow, unpacked};
pub use spool::{Spool, is_followable};
pub use store::{ByteRanges, Store};

pub const MAX_RECORD_BYTES: usize = 16 << 20;
pub const MAX_UNPACKED_BYTES: u64 = 64 << 30;
pub const MAX_PACKETS: u32 = 500_000_000;
/// The largest snap length of tcpdump and dumpcap. Only offload makes longer frames, and seldom.
const USUAL_LONGEST_FRAME: u32 = 262_144;

/// Formats without a magic number come last.
static FORMATS: &[FileFormat] = &[
    pcapng::FORMAT,
    pcap::FORMAT,
    netmon::FORMAT,
    commview_log::FORMAT,
    ncfx::FORMAT,
    ncf::FORMAT,
];

struct FileFormat {
    name: &'static str,
    /// Judges by the first bytes of the file.
    recognise: fn(&[u8]) -> bool,
    read: fn(&mut Input, &mut Output) -> Result<(), ReadStop>,
}

/// A link-layer header type, as numbered by tcpdump.org.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LinkType(pub u16);

impl LinkType {
    pub const ETHERNET: Self = Self(1);
    pub const TOKEN_RING: Self = Self(6);
    pub const RAW_IP: Self = Self(101);
    pub const WIFI: Self = Self(105);
    /// A medium with no number of its own, or a frame that its file marks as corrupt.
    pub const UNKNOWN: Self = Self(u16::MAX);
}

/// What a file says about one frame.
#[derive(Clone, Copy)]
pub struct Record {
    /// Since 1970, if the file has a time for it.
    pub time: Option<Nanos>,
    pub link_type: LinkType,
    pub interface: u32,
    pub wire_len: u32,
}

impl Record {
    /// Of a format that knows one interface, and stores frames whole.
    fn whole(time: Option<Nanos>, link_type: LinkType) -> Self {
        Self {
            time,
            link_type,
            interface: 0,
            wire_len: 0,
        }
    }
}

/// What the files know beside their frames.
#[derive(Clone, Default)]
pub struct CaptureMetadata {
    pub format: &'static str,
    pub frames: u64,
    /// Records that are no frames, such as events and notes.
    pub other_records: u64,
    pub dropped_by_tool: u64,
    pub host_names: Vec<(IpAddr, String)>,
    pub socket_owners: Vec<SocketOwner>,
    /// Only in what the relay recorded.
    pub fates: Vec<std::sync::Arc<FateBatch>>,
    /// By frame number, in order.
    pub comments: Vec<(u32, String)>,
    /// In the order given, without those that are empty.
    pub files: Vec<FileMetadata>,
    pub salvaged: bool,
    /// Some times are those of a clock on some wall, with no zone.
    pub lacks_zone: bool,
    /// The TLS secrets that the files hold, as the lines of a key log.
    pub key_log: Vec<u8>,
}

impl CaptureMetadata {
    /// Whether wiregrove recorded it, and so chose the capture tool's options.
    pub fn is_our_recording(&self) -> bool {
        self.files.iter().any(|file| !file.remarks.is_empty())
    }
}

/// How reading one file went.
#[derive(Clone, Default)]
pub struct FileMetadata {
    pub name: String,
    /// Once unpacked, as are the other sizes and offsets.
    pub len: u64,
    /// The number of its first frame.
    pub first_number: u32,
    pub lost_bytes: u64,
    pub first_damage: Option<u64>,
    /// The part of `lost_bytes` after the last sound record.
    pub lost_tail: u64,
    /// It ends inside a record.
    pub is_cut_short: bool,
    /// Why its compressed stream cannot be trusted.
    pub corruption: Option<String>,
    /// What wiregrove wrote into it.
    pub remarks: Vec<Remark>,
}

/// Why a capture cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {file}: {cause}")]
    Unreadable { file: String, cause: String },
    #[error("{0}")]
    Refused(String),
    /// Two files that are no parts of one capture.
    #[error("{0}")]
    TwoViews(String),
    #[error(
        "{0} was rewritten or cut while it was open, so its packets can no longer be read. Open it again"
    )]
    Changed(String),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

/// Why a reader stopped before the end of its file.
#[derive(Debug)]
enum ReadStop {
    /// The file ends inside a record. Earlier frames are good.
    CutShort,
    /// A record makes no sense.
    Damaged,
    Refused(String),
    Cancelled,
}

impl ReadStop {
    fn about(self, file: String) -> ReadError {
        let cause = match self {
            Self::Cancelled => return Cancelled.into(),
            Self::Refused(cause) => cause,
            Self::CutShort | Self::Damaged => "its header is damaged".to_owned(),
        };
        ReadError::Unreadable { file, cause }
    }
}

impl From<io::Error> for ReadStop {
    fn from(error: io::Error) -> Self {
        Self::Refused(match error.kind() {
            io::ErrorKind::NotFound => "there is no such file".to_owned(),
            _ => error.to_string(),
        })
    }
}

impl From<Cancelled> for ReadStop {
    fn from(_: Cancelled) -> Self {
        Self::Cancelled
    }
}

pub(crate) fn clamped_time(nanos: i128) -> Nanos {
    nanos.clamp(0, END_OF_TIME.into()) as Nanos
}

/// A wall-clock time with no zone, taken as UTC so that results do not depend on the reader's machine.
fn wall_clock(
    year: u16,
    [month, day, hour, minute, second]: [u8; 5],
    micros: u32,
) -> Option<Nanos> {
    let [month, day, hour, minute, second] =
        [month, day, hour, minute, second.min(59)].map(|part| part as i8);
    let civil =
        jiff::civil::DateTime::new(year as i16, month, day, hour, minute, second, 0).ok()?;
    let since_1970 = civil.duration_since(jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0));
    Some(clamped_time(
        since_1970.as_nanos() + i128::from(micros) * i128::from(MICROSECOND),
    ))
}
