//! Streams in which each message is a line of JSON.

use super::reader::{ByStream, StreamPiece};
use crate::messages::{Ledger, MessageKind, MessageReader, ReassemblyBuffer};
use crate::transports::Flow;

pub(super) const NAME: &str = "json-lines";
/// Some games end a message with a zero.
const ENDS: [u8; 2] = [b'\n', 0];

/// The unfinished line of each direction.
#[derive(Default)]
pub(super) struct Lines(ByStream<ReassemblyBuffer>);

fn starts_json(bytes: &[u8]) -> bool {
    matches!(bytes, [b'{', b'"' | b' ', ..] | [b'[', _, ..])
}

impl Lines {
    pub(super) fn recognise(flow: &Flow) -> Option<Self> {
        /// A long message takes several segments.
        const LEAST_WHOLE: f64 = 0.4;
        let is_lines = |bytes: &[u8]| {
            starts_json(bytes)
                && matches!(bytes, [.., b'}' | b']' | b'\r', end] if ENDS.contains(end))
        };
        flow.agrees(LEAST_WHOLE, |seen| is_lines(seen.payload))
            .then(Self::default)
    }

    pub(super) fn feed(
        &mut self,
        piece: StreamPiece,
        reader: &mut MessageReader,
        ledger: &mut Ledger,
    ) {
        let line = self.0.of(piece.stream, piece.side);
        if !piece.follows || piece.is_cut() || line.bytes().len() > ReassemblyBuffer::MOST_BYTES {
            line.clear();
        }
        if piece.is_cut() {
            return;
        }
        let mut searched = line.bytes().len();
        line.push(piece.bytes, piece.origin);
        while let Some(end) = memchr::memchr2(ENDS[0], ENDS[1], &line.bytes()[searched..]) {
            let len = std::mem::take(&mut searched) + end + 1;
            match starts_json(&line.bytes()[..len]) {
                true => reader.streamed(piece.side, line, len, true, ledger),
                false => line.charge(MessageKind::UNKNOWN, len, ledger),
            }
        }
    }
}
