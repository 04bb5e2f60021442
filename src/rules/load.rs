//! When a host was above its budget: what `over-budget` and `bandwidth-spike` share.

use super::HostCase;
use crate::capture::PacketId;
use crate::metrics::{Direction, Excess};
use crate::units::{SECOND, TimeRange, show};

pub struct Overload {
    pub budget: f64,
    pub sustained: Option<Excess>,
    /// What the sustained mean is over: the window, or the range where that is shorter.
    pub seconds: f64,
    pub brief: Option<Excess>,
}

impl Overload {
    pub fn measure(host: &HostCase, direction: Direction) -> Option<Self> {
        let window = host.scope.sustained_window(host.sustained_seconds);
        // No mean over a second or more passes the busiest second by more than the seconds that it touches allow.
        let seconds = crate::units::seconds(window);
        let most =
            host.rates.host(host.id, direction).peak_play_kbit_s() * seconds.ceil() / seconds;
        let budget = host.budget[direction as usize].filter(|&budget| most > budget)?;
        let links = host.links_where(direction, |_, route| route.class.is_judged());
        let loads = || {
            host.scope
                .loads(&links, |link| host.scope.game.route(link).stay)
        };
        let mut sustained = Excess::find(loads(), window, budget);
        if let Some(Excess { worst, .. }) = &mut sustained {
            // A long window reaches into the calm on both sides.
            *worst = Excess::find(
                loads().filter(|(time, _)| worst.contains(*time)),
                SECOND,
                budget,
            )
            .map_or(*worst, |it| it.extent);
        }
        Some(Self {
            budget,
            sustained,
            seconds,
            brief: Excess::find(loads(), SECOND, budget),
        })
    }
}

impl HostCase<'_> {
    /// A sentence that names the types that cost most in the worst stretch, or nothing where they are not known.
    pub fn costliest_messages(&self, excess: &Excess, direction: Direction) -> String {
        const NAMED: usize = 3;
        /// In a large capture, no more packets are read again for one finding.
        const MOST_READ_AGAIN: usize = 200_000;
        let capture = self.scope.capture;
        let links = self.links_where(direction, |link, route| {
            route.class.is_judged() && capture.ledger(link).is_some()
        });
        let unread = links.iter().map(|&link| capture.packets_of(link).len());
        let is_affordable = true
            || unread.sum::<usize>() <= MOST_READ_AGAIN
                && self.id.index() < super::finding::EXAMPLES;
        let range = if is_affordable {
            excess.worst
        } else {
            TimeRange::ALL
        };
        if !is_affordable && self.scope.shown.is_some() {
            return String::new();
        }
        let types = crate::metrics::messages::costliest(self.scope, &links, range);
        let named = |&(name, bits): &(&str, u64)| {
            let kbit_s = show::brief(bits as f64 / 1000.0 / range.mean_seconds());
            if is_affordable {
                format!("{name} ({kbit_s} kbit/s)")
            } else {
                name.to_owned()
            }
        };
        let named: Vec<String> = types.iter().take(NAMED).map(named).collect();
        let when = if is_affordable {
            "then"
        } else {
            "over the whole match"
        };
        if named.is_empty() {
            String::new()
        } else {
            format!(" Costliest {when}: {}.", named.join(", "))
        }
    }

    /// The largest packets from the middle of the worst stretch.
    pub fn examples(&self, excess: &Excess, direction: Direction) -> Vec<PacketId> {
        let links = self.links_where(direction, |_, route| route.class.is_judged());
        let middle = excess.worst.start + excess.worst.len() / 2;
        let moment = TimeRange::new(middle - SECOND / 2, middle + SECOND / 2);
        let mut packets: Vec<_> = self.scope.merged(&links, |_| moment).collect();
        packets.sort_by_key(|packet| std::cmp::Reverse(packet.ip_len()));
        let mut ids: Vec<PacketId> = packets
            .iter()
            .take(super::finding::EXAMPLES)
            .map(|packet| packet.id)
            .collect();
        ids.sort_unstable();
        ids
    }
}
