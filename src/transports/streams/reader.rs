//! What every reader of a stream does, whether the stream is TCP's, the text of TLS, or one of QUIC's.

use std::collections::VecDeque;

use crate::base::bytes::Field;
use crate::base::side::Side;
use crate::messages::{Ledger, PayloadRange};
use crate::transports::{Body, Description, FlowPacket, Observations};

/// The next bytes of one direction of a stream.
#[derive(Clone, Copy)]
pub(crate) struct StreamPiece<'a> {
    /// 0, unless the connection has several.
    pub stream: u64,
    pub side: Side,
    /// As much as the capture holds of the origin.
    pub bytes: &'a [u8],
    pub origin: PayloadRange,
    /// False after a hole.
    pub follows: bool,
}

impl StreamPiece<'_> {
    pub(super) fn is_cut(&self) -> bool {
        self.bytes.len() < self.origin.len as usize
    }
}

/// Reads the messages of a connection's streams, from bytes that are in order.
pub(crate) trait StreamReader: Send + Sync {
    /// With its own layers only.
    fn describe(&self) -> Description;

    /// The next piece will be the first of its stream.
    fn start(&mut self, _stream: u64, _side: Side) {}

    fn feed(&mut self, piece: StreamPiece, ledger: &mut Ledger);

    /// Marks the packet whose pieces were just fed, if it was upkeep or a goodbye.
    fn mark(&mut self, _seen: &FlowPacket, _out: &mut Observations) {}

    /// A segment is shown apart from its stream, so only one that starts with a message has fields.
    fn fields(&self, _seen: &FlowPacket) -> Vec<Field> {
        Vec::new()
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        Body::after(0, seen)
    }
}

/// A state for each direction of the streams that were used last.
#[derive(Default)]
pub(super) struct ByStream<T>(VecDeque<(u64, [T; 2])>);

impl<T: Default> ByStream<T> {
    #[inline]
    pub(super) fn of(&mut self, stream: u64, side: Side) -> &mut T {
        /// Some games open a stream for each message.
        const MOST: usize = 64;
        if self.0.front().is_none_or(|it| it.0 != stream) {
            let known = self
                .0
                .iter()
                .position(|it| it.0 == stream)
                .and_then(|at| self.0.remove(at));
            self.0.truncate(MOST - 1);
            self.0
                .push_front(known.unwrap_or_else(|| (stream, Default::default())));
        }
        &mut self.0[0].1[side]
    }
}
