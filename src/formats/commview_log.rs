//! The CommView text log of 2001: one packet a line, in hex between two `#`.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{FileFormat, Input, LinkType, MAX_RECORD_BYTES, Output, ReadStop, Record};
use crate::base::units::{DAY, MILLISECOND, Nanos, SECOND};

pub(super) const FORMAT: FileFormat = FileFormat {
    name: "commview-log",
    recognise,
    read,
};

/// Direction (1), minute (4), hour (4), millisecond (4), second (4), and two digits of unknown meaning.
const HEADER_DIGITS: usize = 19;
const ETHERNET_HEADER_LEN: usize = 14;

/// Returns the time of day, and fills in the frame.
fn parse(line: &[u8], frame: &mut Vec<u8>) -> Option<Nanos> {
    let digits = line.trim_ascii().strip_prefix(b"#")?.strip_suffix(b"#")?;
    let (header, frame_digits) = digits.split_at_checked(HEADER_DIGITS)?;
    let word = |at: usize, below: Nanos| {
        let value = u16::from_str_radix(std::str::from_utf8(&header[at..at + 4]).ok()?, 16).ok()?;
        Some(Nanos::from(value)).filter(|&value| value < below)
    };
    let seconds = word(5, 24)? * 3600 + word(1, 60)? * 60 + word(13, 61)?;
    frame.resize(frame_digits.len() / 2, 0);
    const_hex::decode_to_slice(frame_digits, frame).ok()?;
    (frame.len() >= ETHERNET_HEADER_LEN).then_some(seconds * SECOND + word(9, 1000)? * MILLISECOND)
}

fn text(bytes: impl Read) -> impl BufRead {
    BufReader::with_capacity(
        1 << 16,
        DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes),
    )
}

fn recognise(head: &[u8]) -> bool {
    text(head)
        .split(b'\n')
        .map_while(Result::ok)
        .any(|line| parse(&line, &mut Vec::new()).is_some())
}

fn read(input: &mut Input, output: &mut Output) -> Result<(), ReadStop> {
    output.facts.lacks_zone = true;
    let mut lines = text(input.stream());
    let (mut line, mut frame, mut read) = (Vec::new(), Vec::new(), 0);
    let mut previous = None;
    loop {
        line.clear();
        let mut bounded = lines.by_ref().take(MAX_RECORD_BYTES as u64);
        if bounded.read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        read += line.len() as u64;
        input.report(read)?;
        match parse(&line, &mut frame) {
            Some(time_of_day) => {
                // The log has no date, so each line falls on the day that puts it nearest to the one before.
                let near = previous.unwrap_or(DAY + time_of_day);
                let time = near + (time_of_day - near + DAY / 2).rem_euclid(DAY) - DAY / 2;
                previous = Some(super::clamped_time(time.into()));
                output.decoded_frame(Record::whole(previous, LinkType::ETHERNET), &frame)?;
            }
            // Zeros and other binary garbage are no comment.
            None if line.contains(&0) => output.lose(read - line.len() as u64, line.len() as u64),
            None if !looks_like_packet(&line) => {}
            None if !line.ends_with(b"\n") => return Err(ReadStop::CutShort),
            None => {
                output.lose(read - line.len() as u64, line.len() as u64);
                output.decoded_frame(Record::whole(previous, LinkType::UNKNOWN), &[])?;
            }
        }
    }
}

/// Tells a spoilt packet line, which is counted, from a preamble or comment.
fn looks_like_packet(line: &[u8]) -> bool {
    line.starts_with(b"#")
        && line[1..]
            .iter()
            .take(HEADER_DIGITS)
            .all(u8::is_ascii_hexdigit)
        && line.len() > 1
}
