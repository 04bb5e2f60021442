//! Frames on their way from a reader, with the buffers that hold their bytes.

use std::sync::Arc;

use super::{LinkType, Store};
use crate::base::units::Nanos;

/// Bytes that were read from a file, which its frames point into.
pub type Buffer = Arc<Vec<u8>>;

/// One captured frame: its time, its lengths, and where its bytes are.
#[derive(Clone, Copy)]
pub struct CapturedFrame {
    /// Since 1970. A frame without a time of its own has that of the one before it, or 0.
    pub time: Nanos,
    /// Where the [`Store`] has its bytes.
    pub offset: u64,
    /// From 1, as Wireshark counts.
    pub number: u32,
    pub wire_len: u32,
    pub stored_len: u32,
    /// Where its bytes start in its buffer.
    pub at: u32,
    pub buffer: u32,
    pub link_type: LinkType,
    /// Only tells interfaces apart, so it may wrap.
    pub interface: u8,
    pub is_timed: bool,
}

/// A run of frames, with the buffers that hold their bytes.
#[derive(Default)]
pub struct Batch {
    pub frames: Vec<CapturedFrame>,
    pub buffers: Vec<Buffer>,
    /// Holds these frames and all before them.
    pub store: Arc<Store>,
}

impl Batch {
    #[inline]
    pub fn bytes(&self, frame: &CapturedFrame) -> &[u8] {
        &self.buffers[frame.buffer as usize][frame.at as usize..][..frame.stored_len as usize]
    }

    pub fn append(&mut self, other: Self) {
        let first_buffer = self.buffers.len() as u32;
        self.frames
            .extend(other.frames.iter().map(|frame| CapturedFrame {
                buffer: first_buffer + frame.buffer,
                ..*frame
            }));
        self.buffers.extend(other.buffers);
        self.store = other.store;
    }

    /// Some of its frames, with only the buffers that they need.
    pub fn part(&self, frames: &[CapturedFrame]) -> Self {
        let mut part = Self {
            store: self.store.clone(),
            ..Self::default()
        };
        let mut new_buffers = vec![None; self.buffers.len()];
        for frame in frames {
            let buffer = *new_buffers[frame.buffer as usize].get_or_insert_with(|| {
                part.buffers
                    .push(self.buffers[frame.buffer as usize].clone());
                part.buffers.len() as u32 - 1
            });
            part.frames.push(CapturedFrame { buffer, ..*frame });
        }
        part
    }
}
