//! Packets that left together, as a tick's or a file's do.

use crate::base::units::{MILLISECOND, Nanos, TimeRange};
use crate::capture::{Packet, Packets};
use crate::game::rhythm::BURST_GAP;

/// No burst is longer, and a flood is looked for in steps of this length.
pub(super) const STEP: Nanos = 250 * MILLISECOND;
/// More than a tick sends at once.
pub(super) const LARGEST_TICK: u64 = 16_000;

/// Packets that left together.
#[derive(Clone, Copy)]
pub(super) struct Burst {
    pub range: TimeRange,
    pub bytes: u64,
    pub pieces: u32,
    /// It ends in a whole piece, or is too large for a tick.
    pub is_file: bool,
}

/// `piece` is the least IP length of a whole piece.
pub(super) fn bursts(
    packets: Packets<'_>,
    piece: u32,
) -> impl Iterator<Item = Burst> + Clone + use<'_> {
    let mut data = packets.iter().filter(|it| it.payload_len() > 0).peekable();
    std::iter::from_fn(move || {
        let start = data.peek()?.time;
        let mut burst = Burst {
            range: TimeRange::new(start, start),
            bytes: 0,
            pieces: 0,
            is_file: false,
        };
        let belongs = |packet: &Packet, range: TimeRange| {
            packet.time - range.end <= BURST_GAP && packet.time - start < STEP
        };
        while let Some(packet) = data.next_if(|it| belongs(it, burst.range)) {
            burst.range.end = packet.time;
            burst.bytes += u64::from(packet.ip_len());
            burst.pieces += u32::from(packet.ip_len() >= piece);
            burst.is_file = packet.ip_len() >= piece || burst.bytes > LARGEST_TICK;
        }
        Some(burst)
    })
}
