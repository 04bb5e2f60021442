//! A link's packets, grouped by when they left their sender.

use crate::base::units::Nanos;
use crate::capture::Packets;
use crate::game::BURST_GAP;
use crate::transports::Marks;

/// Packets that left together.
#[derive(Clone, Copy)]
pub struct Send {
    pub time: Nanos,
    pub packets: u32,
    pub bytes: u32,
}

/// A link's new data, grouped into sends.
pub fn sends(packets: Packets) -> impl Iterator<Item = Send> + Clone {
    /// TCP paces the segments of one long message, which are at least this long.
    const FULL_SEGMENT: u32 = 1200;
    let mut position = 0;
    std::iter::from_fn(move || {
        let mut send = Send {
            time: 0,
            packets: 0,
            bytes: 0,
        };
        let mut ends_at = Nanos::MAX;
        while position < packets.len() {
            let packet = packets.at(position);
            if packet.carries_data() & !packet.marks().contains(Marks::RESEND) {
                if packet.time > ends_at {
                    break;
                }
                send.time = if send.packets == 0 {
                    packet.time
                } else {
                    send.time
                };
                send.packets += 1;
                send.bytes = send.bytes.saturating_add(packet.payload_len());
                let is_full_segment = packet.is_tcp() & (packet.payload_len() >= FULL_SEGMENT);
                ends_at = packet.time
                    + if is_full_segment {
                        3 * BURST_GAP
                    } else {
                        BURST_GAP
                    };
            }
            position += 1;
        }
        (send.packets > 0).then_some(send)
    })
}
