//! When a host was above its budget: what `over-budget` and `bandwidth-spike` share.

use super::HostCase;
use crate::metrics::{Direction, SlidingSum};
use crate::model::PacketId;
use crate::units::{Nanos, SECOND, TimeRange, from_seconds, kbit, seconds};

pub struct Overload {
    pub budget: f64,
    pub sustained: Option<Excess>,
    pub brief: Option<Excess>,
}

/// The stretches in which a sliding mean was above the budget.
pub struct Excess {
    pub highest_kbit_s: f64,
    pub stretches: usize,
    /// The stretch that holds the highest value.
    pub worst: TimeRange,
}

impl Overload {
    pub fn measure(host: &HostCase, direction: Direction) -> Option<Self> {
        let peak = host.rates.host(host.id, direction).peak_play_kbit_s();
        let budget = host.budget[direction as usize].filter(|&budget| peak > budget)?;
        let links = host.links_where(direction, |_, route| route.class.is_judged());
        let packets = host.scope.merged(&links, |link| host.scope.game.route(link).play);
        let excess = |window: Nanos| excess(host, &packets, window, budget);
        Some(Self { budget, sustained: excess(from_seconds(host.sustained_seconds)), brief: excess(SECOND) })
    }
}

fn excess(host: &HostCase, packets: &[PacketId], window: Nanos, budget: f64) -> Option<Excess> {
    let mut sum = SlidingSum::new(window);
    let mut stretches: Vec<(TimeRange, f64)> = Vec::new();
    for packet in packets.iter().map(|&id| host.scope.capture.packet(id)) {
        let kbit_s = kbit(sum.add(packet.time, packet.ip_len().into()) as f64) / seconds(window);
        if kbit_s > budget {
            let start = sum.oldest().unwrap_or(packet.time);
            match stretches.last_mut() {
                Some((range, highest)) if start <= range.end => (range.end, *highest) = (packet.time, highest.max(kbit_s)),
                _ => stretches.push((TimeRange::new(start, packet.time), kbit_s)),
            }
        }
    }
    let &(worst, highest_kbit_s) = stretches.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(Excess { highest_kbit_s, stretches: stretches.len(), worst })
}

impl Excess {
    /// The largest packets from the middle of the worst stretch.
    pub fn examples(&self, host: &HostCase, direction: Direction) -> Vec<PacketId> {
        let links = host.links_where(direction, |_, route| route.class.is_judged());
        let middle = self.worst.start + self.worst.len() / 2;
        let moment = TimeRange::new(middle - SECOND / 2, middle + SECOND / 2);
        let mut packets = host.scope.merged(&links, |_| moment);
        packets.sort_by_key(|&id| std::cmp::Reverse(host.scope.capture.packet(id).ip_len()));
        packets.truncate(5);
        packets.sort_unstable();
        packets
    }
}
