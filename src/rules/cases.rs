//! What a rule gets to look at.

use std::cell::OnceCell;

use super::load::Overload;
use super::{Fault, Outcome};
use crate::capture::{Capture, LinkId, Packet, Packets};
use crate::fixes::{Levers, Replay};
use crate::game::{Host, HostId, Route};
use crate::headers::Transport;
use crate::metrics::messages::{self, MessageRow};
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
    pub messages: OnceCell<Vec<MessageRow>>,
    pub message_budgets: &'a std::collections::BTreeMap<String, f64>,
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

    /// What an inferred header shows must not decide a finding that is about something else.
    pub fn is_inferred(&self) -> bool {
        self.capture().is_inferred(self.id)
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
        self.capture()
            .reverse(self.id)
            .is_none_or(|reverse| weight(self.id) > weight(reverse))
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
        self.sample
            .get_or_init(|| Sample::take(self.capture(), self.scope.game, self.id, self.play))
    }

    /// Its types of message, the costliest first. This may read the link again.
    pub fn read_messages(&self) -> &[MessageRow] {
        self.messages.get_or_init(|| {
            let mut rows = if self.capture().ledger(self.id).is_some() {
                messages::rows(self.scope, self.rates, self.id)
            } else {
                Vec::new()
            };
            rows.retain(|row| row.is_message);
            rows
        })
    }

    /// The same, unless that would take long.
    pub fn messages(&self) -> Result<&[MessageRow], &'static str> {
        if !messages::is_at_hand(self.scope, self.rates, self.id) {
            return Err("in a large capture, messages are checked only over whole links");
        }
        Ok(self.read_messages())
    }

    /// The packets of play that start a message of this type, as far as that is known without reading again.
    pub fn packets_with(&self, name: &str) -> impl Iterator<Item = crate::capture::PacketId> {
        let capture = self.capture();
        let spans = capture.spans(self.id);
        let starts = capture
            .ledger(self.id)
            .map(|it| spans.starting(&it.kinds, name));
        let mut starts = starts.into_iter().flatten().peekable();
        let holds = move |&id: &crate::capture::PacketId| {
            while starts.next_if(|span| span.packet < id).is_some() {}
            starts.peek().is_some_and(|span| span.packet == id)
        };
        self.play
            .ids()
            .take(if spans.is_empty() { 0 } else { usize::MAX })
            .filter(holds)
    }

    /// A sentence that names the costliest types of which the test holds, or nothing where they are not known.
    pub fn messages_at_fault(&self, is_at_fault: impl Fn(&Sample) -> bool) -> String {
        const MOST_TRIED: usize = 4;
        const SAMPLED: usize = 240;
        let is_at_fault = |row: &&MessageRow| {
            Sample::of_message(self.capture(), self.id, self.play, SAMPLED, &row.name)
                .is_ok_and(|sample| is_at_fault(&sample))
        };
        let names: Vec<&str> = self
            .read_messages()
            .iter()
            .take(MOST_TRIED)
            .filter(is_at_fault)
            .map(|row| row.name.as_str())
            .collect();
        if names.is_empty() {
            String::new()
        } else {
            format!(" See {}.", names.join(", "))
        }
    }

    /// Adds the fix, and what replaying the link through it saves.
    pub fn fixed_by(&self, mut fault: Fault, levers: Levers) -> Fault {
        let sample = levers
            .needs_payloads()
            .then(|| self.sample().as_ref().ok())
            .flatten();
        let saving = Replay {
            packets: self.packets,
            play: self.route().play,
            sample,
        }
        .saving(&levers);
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

    pub fn links_where(
        &self,
        direction: Direction,
        is_wanted: impl Fn(LinkId, &Route) -> bool,
    ) -> Vec<LinkId> {
        let links = self.links[direction as usize].iter().copied();
        links
            .filter(|&link| is_wanted(link, self.scope.game.route(link)))
            .collect()
    }

    /// The part of the range in which it played.
    pub fn play(&self) -> Option<TimeRange> {
        let plays = self
            .links
            .iter()
            .flatten()
            .map(|&link| self.scope.game.route(link).play);
        let play = plays
            .filter(|play| !play.is_empty())
            .reduce(TimeRange::union)?
            .intersection(self.scope.range);
        (!play.is_empty()).then_some(play)
    }

    /// `None` where it has no budget or never passes it.
    pub fn overload(&self, direction: Direction) -> Option<&Overload> {
        self.overloads[direction as usize]
            .get_or_init(|| Overload::measure(self, direction))
            .as_ref()
    }

    /// What so many bytes add to the host's mean.
    pub fn kbit_s_of(&self, bytes: u64) -> f64 {
        kbit(
            self.rates
                .host(self.id, Direction::Out)
                .per_second(bytes as f64),
        )
    }
}
