//! The bytes of a TCP connection in order, for the protocols on top of it.

use super::reader::StreamPiece;
use crate::headers::Tcp;
use crate::messages::{InOrder, Ledger, MessageKind};
use crate::transports::FlowPacket;

/// Hands a segment's new bytes on in the stream's order, and charges those that were sent before.
pub(crate) fn feed(
    order: &mut InOrder,
    seen: &FlowPacket,
    ledger: &mut Ledger,
    mut feed: impl FnMut(StreamPiece, &mut Ledger),
) {
    let origin = ledger.claim(0..seen.len);
    let position = seen
        .tcp
        .sequence
        .wrapping_add((seen.tcp.flags & Tcp::SYN != 0).into());
    let old = order.push(
        position,
        seen.len as u32,
        seen.payload,
        origin,
        |bytes, origin, follows| {
            feed(
                StreamPiece {
                    stream: 0,
                    side: seen.side,
                    bytes,
                    origin,
                    follows,
                },
                ledger,
            )
        },
    );
    if let Some(old) = old {
        ledger.charge_earlier(MessageKind::RESENT, old);
    }
}
