//! permessage-deflate, whose messages refer to the 32 KiB before them.

use flate2::{Decompress, FlushDecompress, Status};

use crate::messages::ReassemblyBuffer;

const WINDOW: usize = 32 << 10;

/// One direction's window.
pub(super) struct Inflater {
    window: Box<Decompress>,
    /// Where the stream's start was missed, the window is filled with one byte here and with another there. Whatever
    /// then differs came from the missed part.
    twin: Option<Box<Decompress>>,
    /// How many bytes in a row have not differed.
    agreed: usize,
    text: Vec<u8>,
    twins_text: Vec<u8>,
}

/// Returns whether the data was sound.
fn inflate(window: &mut Decompress, data: &[u8], text: &mut Vec<u8>) -> bool {
    /// Most messages shrink far less than this, and so take one turn of the loop.
    const USUAL_GROWTH: usize = 64;
    text.clear();
    let start = window.total_in();
    loop {
        text.reserve((data.len() * USUAL_GROWTH).min(ReassemblyBuffer::MOST_BYTES));
        let status = window.decompress_vec(
            &data[(window.total_in() - start) as usize..],
            text,
            FlushDecompress::Sync,
        );
        let has_more = text.len() == text.capacity() && text.len() < ReassemblyBuffer::MOST_BYTES;
        match status {
            Ok(Status::Ok) if has_more => {}
            // A sender may end the stream with each message.
            Ok(Status::StreamEnd) => {
                window.reset(false);
                return true;
            }
            status => return status.is_ok(),
        }
    }
}

fn window_of(byte: u8) -> Box<Decompress> {
    let len = WINDOW as u16;
    let stored_block = [
        &[0][..],
        &len.to_le_bytes(),
        &(!len).to_le_bytes(),
        &[byte; WINDOW],
    ]
    .concat();
    let mut window = Box::new(Decompress::new(false));
    window
        .decompress_vec(
            &stored_block,
            &mut Vec::with_capacity(2 * WINDOW),
            FlushDecompress::Sync,
        )
        .ok();
    window
}

impl Inflater {
    pub(super) fn new(is_from_start: bool) -> Self {
        Self {
            window: if is_from_start {
                Box::new(Decompress::new(false))
            } else {
                window_of(0)
            },
            twin: (!is_from_start).then(|| window_of(u8::MAX)),
            agreed: 0,
            text: Vec::new(),
            twins_text: Vec::new(),
        }
    }

    /// The message's length, and as much of its start as is known.
    pub(super) fn message(&mut self, data: &mut Vec<u8>) -> (usize, &[u8]) {
        data.extend([0, 0, 0xff, 0xff]);
        if !inflate(&mut self.window, data, &mut self.text) {
            *self = Self::new(false);
        }
        let mut known = self.text.len();
        if let Some(twin) = self.twin.as_mut().filter(|_| known > 0) {
            inflate(twin, data, &mut self.twins_text);
            known = std::iter::zip(&self.text, &self.twins_text)
                .take_while(|(a, b)| a == b)
                .count();
            self.agreed = if known == self.text.len() {
                self.agreed + known
            } else {
                0
            };
            self.twin.take_if(|_| self.agreed >= WINDOW);
        }
        (self.text.len(), &self.text[..known])
    }
}
