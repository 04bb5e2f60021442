//! When a host was above its budget: what `over-budget` and `bandwidth-spike` share.

use super::cases::{HostCase, Overload};
use crate::base::show;
use crate::base::units::{SECOND, TimeRange, kbit, seconds};
use crate::capture::{PacketId, TOLERATED_LOSS};
use crate::metrics::{Direction, Excess};

impl Overload {
    fn measure(host: &HostCase, direction: Direction) -> Option<Self> {
        let window = host.scope.sustained_window(host.sustained_seconds);
        // No mean over a second or more passes the busiest second by more than the seconds that it touches allow.
        let seconds = seconds(window);
        let most =
            host.rates.host(host.id, direction).peak_play_kbit_s() * seconds.ceil() / seconds;
        let budget = host.budget[direction as usize].filter(|&budget| most > budget)?;
        let links = host.links_where(direction, |_, route| route.class.is_judged());
        let loads = || host.scope.loads(host.scope.budgeted(&links));
        let mut sustained = Excess::find(loads(), window, budget);
        if let Some(Excess { worst, .. }) = &mut sustained {
            // A long window reaches into the calm on both sides.
            let inside = loads().filter(|(time, _)| worst.contains(*time));
            *worst = Excess::find(inside, SECOND, budget).map_or(*worst, |it| it.extent);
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
    /// `None` where it has no budget or never passes it.
    pub(super) fn overload(&self, direction: Direction) -> Option<&Overload> {
        self.overloads[direction as usize]
            .get_or_init(|| Overload::measure(self, direction))
            .as_ref()
    }

    /// Whether it would be over budget with its share of the packets that the capture lacks. A tool drops packets when
    /// they come thickest, so all of them are put into its busiest window.
    pub(super) fn could_be_over_budget(&self, direction: Direction) -> bool {
        let missing = self.scope.capture.missing_share();
        let traffic = self.rates.game(self.id, direction);
        // Where more is missing, the whole capture is in doubt.
        let is_slight = missing > 0.0 && missing <= TOLERATED_LOSS;
        let budget = self.budget[direction as usize].filter(|_| is_slight);
        let Some((budget, traffic)) = budget.zip(traffic) else {
            return false;
        };
        let window = self.scope.sustained_window(self.sustained_seconds);
        let room = budget - kbit(traffic.ip_bytes as f64 * missing) / seconds(window);
        let links = self.links_where(direction, |_, route| route.class.is_judged());
        let loads = self.scope.loads(self.scope.budgeted(&links));
        Excess::find(loads, window, room).is_some()
    }

    /// Whether it has one player's budget, though it may carry the traffic of several.
    pub(super) fn may_be_several(&self, direction: Direction) -> bool {
        let mut own = self.scope.game.corrections.about(self.host().end);
        self.host().may_carry_several
            && own.all(|it| [it.up, it.down][direction as usize].is_none())
    }

    /// A sentence that names the types that cost most in the worst stretch, or nothing where they are not known.
    pub(super) fn costliest_messages(&self, excess: &Excess, direction: Direction) -> String {
        const NAMED: usize = 3;
        /// A message that costs under a hundredth of the costliest has no part in the excess.
        const SLIGHT: u64 = 100;
        let links = self.links_where(direction, |_, route| route.class.is_judged());
        let types = crate::metrics::messages::costliest(self.scope, &links, |link| {
            self.scope.game.budgeted(link, excess.worst).collect()
        });
        if types.is_empty() {
            return String::new();
        }
        let named = |&(name, bits): &(&str, u64)| {
            let kbit_s = show::brief(bits as f64 / 1000.0 / excess.worst.mean_seconds());
            format!("{name} ({kbit_s} kbit/s)")
        };
        let named: Vec<String> = types
            .iter()
            .filter(|it| it.1 * SLIGHT >= types[0].1)
            .take(NAMED)
            .map(named)
            .collect();
        format!(" Costliest then: {}.", named.join(", "))
    }

    /// The largest packets from the middle of the worst stretch.
    pub(super) fn examples(&self, excess: &Excess, direction: Direction) -> Vec<PacketId> {
        let links = self.links_where(direction, |_, route| route.class.is_judged());
        let middle = excess.worst.start + excess.worst.len() / 2;
        let moment = TimeRange::new(middle - SECOND / 2, middle + SECOND / 2);
        let mut packets: Vec<_> = self
            .scope
            .merged(
                self.scope
                    .stretches(&links, |link| self.scope.game.budgeted(link, moment)),
            )
            .collect();
        packets.sort_by_key(|packet| std::cmp::Reverse(packet.ip_len()));
        packets.truncate(super::finding::EXAMPLES);
        let mut ids: Vec<PacketId> = packets.iter().map(|packet| packet.id).collect();
        ids.sort_unstable();
        ids
    }
}
