//! What bounded the speed of a download.

use super::bursts::{Burst, bursts};
use super::legs::JoinBound;
use crate::base::units::{
    MICROSECOND, MILLISECOND, Nanos, TimeRange, kbit, median, seconds, share,
};
use crate::capture::Packets;
use crate::game::rhythm::BURST_GAP;
use crate::transports::Marks;

/// `piece` is the least IP length of a whole piece.
pub(super) fn of(sent: Packets, answers: Packets, piece: u32, range: TimeRange) -> JoinBound {
    /// From this share of loss on, a sender spends more time waiting to resend than sending.
    const HEAVY_LOSS: f64 = 0.03;
    /// A wait for an acknowledgement may include a tick at each end.
    const TICKS: Nanos = 40 * MILLISECOND;
    let lost = sent
        .iter()
        .filter(|it| it.marks().contains(Marks::RESEND) || it.delivery().lost > 0);
    let loss = share(lost.count(), sent.len());
    let bursts: Vec<Burst> = bursts(sent, piece).filter(|it| it.pieces > 0).collect();
    let middle = |figure: &dyn Fn(&[Burst]) -> Nanos| {
        median(&mut bursts.windows(2).map(figure).collect::<Vec<_>>()).unwrap_or(0)
    };
    let gap = middle(&|pair| pair[1].range.start - pair[0].range.start);
    let packets = middle(&|pair| pair[0].pieces.into()) as u32;
    let is_waiting = gap > 2 * middle(&|pair| pair[0].range.len()).max(BURST_GAP);
    let trips = answers.iter().map(|it| it.delivery().round_trip_micros);
    let round_trip = median(&mut trips.filter(|&it| it > 0).collect::<Vec<_>>())
        .map(|it| Nanos::from(it) * MICROSECOND);
    match round_trip {
        _ if loss >= HEAVY_LOSS => JoinBound::Loss { share: loss },
        Some(trip) if is_waiting && gap > 2 * trip + TICKS => JoinBound::Pacing { packets, gap },
        Some(trip) if is_waiting && gap * 4 >= trip * 3 => JoinBound::Window {
            packets,
            round_trip: gap,
        },
        // Single packets at even gaps are how a slow line delivers them.
        None if is_waiting && packets > 1 => JoinBound::Window {
            packets,
            round_trip: gap,
        },
        _ => JoinBound::Line {
            kbit_s: kbit(sent.ip_bytes() as f64) / seconds(range.len().max(MILLISECOND)),
        },
    }
}
