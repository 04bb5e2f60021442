//! What a rule gets to look at.

use std::cell::OnceCell;

use super::load::Overload;
use super::{Fault, Outcome};
use crate::capture::{Capture, LinkId, Packet, Packets};
use crate::fixes::{Levers, Replay};
use crate::game::{Host, HostId, Route};
use crate::headers::Transport;
use crate::metrics::{Direction, Health, Rates, Scope};
use crate::payloads::{Sample, Unreadable};
use crate::units::{TimeRange, kbit};

pub struct LinkCase<'a> {
    pub scope: Scope<'a>,
    pub rates: &'a Rates,
    pub id: LinkId,
    /// Every packet in the range, and those of them that were sent during play.
    pub packets: Packets<'a>,
    pub play: Packets<'a>,
    pub health: &'a Health,
    /// The other direction.
    pub answers: Packets<'a>,
    pub answers_health: &'a Health,
    pub sample: OnceCell<Result<Sample, Unreadable>>,
}

impl<'a> LinkCase<'a> {
    pub fn capture(&self) -> &'a Capture {
        self.scope.capture
    }

    pub fn route(&self) -> &Route {
        self.scope.game.route(self.id)
    }

    pub fn is_udp(&self) -> bool {
        self.capture().link(self.id).transport == Transport::UDP
    }

    pub fn play_span(&self) -> TimeRange {
        self.play.span().unwrap_or_default()
    }

    /// Whether it is neither a bare TCP acknowledgement, nor all voice, nor a later fragment.
    #[inline]
    pub fn is_datagram(packet: Packet) -> bool {
        packet.starts_datagram() & (packet.payload_len() > packet.delivery().voice_len.into())
    }

    /// Those of play.
    pub fn datagrams(&self) -> impl Iterator<Item = Packet> + Clone + use<'a> {
        self.play.iter().filter(|&packet| Self::is_datagram(packet))
    }

    /// Whether it carries more than the other direction. A fault of the whole conversation is reported here.
    pub fn is_main_direction(&self) -> bool {
        let weight = |link: LinkId| (self.rates.link(link).payload_bytes, link);
        self.capture().reverse(self.id).is_none_or(|reverse| weight(self.id) > weight(reverse))
    }

    /// Runs a check on payload contents, or says why it cannot.
    pub fn with_sample(&self, check: impl FnOnce(&Sample) -> Option<Fault>) -> Outcome {
        match self.sample() {
            Ok(sample) => Ok(check(sample)),
            Err(Unreadable::TooFew) => Ok(None),
            Err(unreadable) => Err(unreadable.reason()),
        }
    }

    pub fn sample(&self) -> &Result<Sample, Unreadable> {
        self.sample.get_or_init(|| Sample::take(self.capture(), self.scope.game, self.id, self.play))
    }

    /// Adds the fix, and what replaying the link through it saves.
    pub fn fixed_by(&self, mut fault: Fault, levers: Levers) -> Fault {
        let sample = levers.needs_payloads().then(|| self.sample().as_ref().ok()).flatten();
        let saving = Replay { packets: self.packets, play: self.route().play, sample }.saving(&levers);
        fault.fix = Some(levers);
        fault.saving(saving)
    }

    /// What so many bytes add to the link's mean.
    pub fn kbit_s_of(&self, bytes: f64) -> f64 {
        kbit(self.rates.link(self.id).per_second(bytes))
    }
}

pub struct HostCase<'a> {
    pub scope: Scope<'a>,
    pub rates: &'a Rates,
    pub id: HostId,
    /// Its links with packets in the range, by [`Direction`].
    pub links: &'a [Vec<LinkId>; 2],
    pub budget: [Option<f64>; 2],
    /// What counts as staying above a budget.
    pub sustained_seconds: f64,
    pub overloads: [OnceCell<Option<Overload>>; 2],
}

impl HostCase<'_> {
    pub fn host(&self) -> &Host {
        self.scope.game.host(self.id)
    }

    pub fn links_where(&self, direction: Direction, is_wanted: impl Fn(LinkId, &Route) -> bool) -> Vec<LinkId> {
        let links = self.links[direction as usize].iter().copied();
        links.filter(|&link| is_wanted(link, self.scope.game.route(link))).collect()
    }

    /// The part of the range in which it played.
    pub fn play(&self) -> Option<TimeRange> {
        let plays = self.links.iter().flatten().map(|&link| self.scope.game.route(link).play);
        let play = plays.filter(|play| !play.is_empty()).reduce(TimeRange::union)?.intersection(self.scope.range);
        (!play.is_empty()).then_some(play)
    }

    /// `None` where it has no budget or never passes it.
    pub fn overload(&self, direction: Direction) -> Option<&Overload> {
        self.overloads[direction as usize].get_or_init(|| Overload::measure(self, direction)).as_ref()
    }

    /// What so many bytes add to the host's mean.
    pub fn kbit_s_of(&self, bytes: u64) -> f64 {
        kbit(self.rates.host(self.id, Direction::Out).per_second(bytes as f64))
    }
}
