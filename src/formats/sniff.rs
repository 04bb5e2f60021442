//! Tells from a file's first bytes whether it is a capture, and else what it is.

use std::io;
use std::path::Path;

use super::{FORMATS, ReadStop};

/// How much of a file's start decides its format.
pub(super) const HEAD_BYTES: usize = 1 << 17;

pub(super) const GZIP: &[u8] = &[0x1f, 0x8b];
pub(super) const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
pub(super) const LZ4: &[u8] = &[0x04, 0x22, 0x4d, 0x18];

pub(super) fn is_packed(head: &[u8]) -> bool {
    [GZIP, ZSTD, LZ4]
        .iter()
        .any(|magic| head.starts_with(magic))
        || is_skippable(head)
}

/// zstd and LZ4 share these frames, in which tools such as pzstd keep notes of their own.
pub(super) fn is_skippable(head: &[u8]) -> bool {
    matches!(head, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

/// Names a format that we know but do not read, and the way out.
pub(super) fn refusal(head: &[u8]) -> ReadStop {
    const EDITCAP: &str = "Convert it with Wireshark's `editcap -F pcapng IN OUT.pcapng`";
    // An ETL file has no magic number. Its first event, after the 72-byte buffer header, is a system trace header.
    let is_etl = matches!(head.get(72..76), Some([2, 0, 1 | 2, 0xc0]));
    ReadStop::Refused(match head {
        _ if head.starts_with(b"snoop\0\0\0") => format!("it is a Solaris snoop capture. {EDITCAP}"),
        _ if head.starts_with(b"TRSNIFF data") || head.starts_with(b"XCP\0") => {
            format!("it is a Sniffer capture. {EDITCAP}")
        }
        _ if head.starts_with(b"PK\x03\x04") => "it is a zip archive. Unpack the capture first".to_owned(),
        _ if is_etl => {
            "it is a Windows ETL trace. Convert it with `pktmon etl2pcap IN.etl` or `etl2pcapng IN.etl OUT.pcapng`"
                .to_owned()
        }
        _ => "it is not a capture in a format that wiregrove reads (pcap, pcapng, CommView, Network Monitor). \
              For a Windows .etl trace, convert it with `pktmon etl2pcap` or etl2pcapng"
            .to_owned(),
    })
}

pub(super) fn head_of(file: io::Result<impl io::Read>) -> Vec<u8> {
    let mut head = Vec::new();
    file.and_then(|file| io::Read::read_to_end(&mut file.take(HEAD_BYTES as u64), &mut head))
        .ok();
    head
}

pub(super) fn starts_capture(head: &[u8]) -> bool {
    is_packed(head) || FORMATS.iter().any(|format| (format.recognise)(head))
}

/// Whether the file holds a capture that we read, packed or not.
pub fn is_capture(path: &Path) -> bool {
    starts_capture(&head_of(std::fs::File::open(path)))
}

/// Whether the file may hold a capture, in any tool's format or archive. Such a file is never overwritten.
/// All else that wiregrove writes is text or PNG, so any other binary file counts.
pub fn may_be_capture(path: &Path) -> bool {
    const HARMLESS: [&[u8]; 3] = [b"\x89PNG", b"\xff\xfe", b"\xfe\xff"];
    let head = head_of(std::fs::File::open(path));
    starts_capture(&head)
        || head.contains(&0) && !HARMLESS.iter().any(|start| head.starts_with(start))
}
