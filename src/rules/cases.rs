//! What a rule gets to look at.

use std::cell::OnceCell;

use super::{BlindSpot, CheckResult, Fault};
use crate::base::show;
use crate::base::units::{TimeRange, kbit};
use crate::capture::{Capture, LinkId, Packet, PacketId, Packets};
use crate::fixes::{Fix, Replay};
use crate::game::Session;
use crate::game::{Host, HostId, Route};
use crate::headers::Transport;
use crate::messages::MessageKinds;
use crate::metrics::Excess;
use crate::metrics::budget::Budget;
use crate::metrics::messages::{self, MessageRow};
use crate::metrics::{Direction, Health, Rates, Scope};
use crate::payloads::{PayloadSample, Unreadable};
use crate::transports::Marks;

/// All that a rule may look at on one link.
pub(super) struct LinkCase<'a> {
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
    pub replay: Replay<'a>,
    /// Set when what-if runs the rules on messages again.
    pub replayed: Option<&'a ReplayedLink>,
    pub messages: OnceCell<Vec<MessageRow>>,
    pub message_samples: OnceCell<Vec<(String, PayloadSample)>>,
    pub message_budgets: &'a std::collections::BTreeMap<String, f64>,
}

impl<'a> LinkCase<'a> {
    pub(super) fn capture(&self) -> &'a Capture {
        self.scope.capture
    }

    pub(super) fn route(&self) -> &Route {
        self.scope.game.route(self.id)
    }

    pub(super) fn is_udp(&self) -> bool {
        self.capture().link(self.id).transport == Transport::UDP
    }

    /// What an inferred header shows must not decide a finding that is about something else.
    pub(super) fn is_inferred(&self) -> bool {
        self.capture().is_inferred(self.id)
    }

    pub(super) fn play_span(&self) -> TimeRange {
        self.play.span().unwrap_or_default()
    }

    pub(super) fn answers_in_play(&self) -> Packets<'a> {
        self.answers.within(self.route().play)
    }

    /// A sentence on the longest that its reliable messages waited for a resend in that time, or nothing.
    pub(super) fn wait_words(&self, range: TimeRange) -> String {
        let waits = self.capture().waits(self.id).unwrap_or_default().iter();
        let longest = waits
            .filter(|it| it.start <= range.end && it.end >= range.start)
            .map(|it| it.len())
            .max();
        longest.map_or(String::new(), |it| {
            format!(
                " Reliable messages waited up to {} behind a lost one.",
                show::duration(it)
            )
        })
    }

    /// Whether it is QUIC whose acknowledgements cannot be told from small messages.
    pub(super) fn hides_acks(&self) -> bool {
        self.is_quic() && self.capture().ledger(self.id).is_none()
    }

    pub(super) fn is_quic(&self) -> bool {
        self.capture()
            .description(self.id)
            .is_some_and(|it| it.layers.iter().any(|it| it == "quic"))
    }

    /// The test for the packets that the game chose to send: no bare acknowledgement of TCP or QUIC, not all voice,
    /// and no later fragment.
    pub(super) fn is_datagram(&self) -> impl Fn(Packet) -> bool + Copy + use<> {
        /// With the longest connection id and two ranges.
        const LONGEST_QUIC_ACK: u32 = 55;
        let least = if self.hides_acks() {
            LONGEST_QUIC_ACK
        } else {
            0
        };
        let not_its_own = if self.is_quic() {
            Marks::UPKEEP
        } else {
            Marks::empty()
        };
        move |packet| {
            packet.starts_datagram()
                & (packet.payload_len() > least.max(packet.delivery().voice_len.into()))
                & !packet.marks().intersects(not_its_own)
        }
    }

    /// Those of play.
    pub(super) fn datagrams(&self) -> impl Iterator<Item = Packet> + Clone + use<'a> {
        let is_datagram = self.is_datagram();
        self.play.iter().filter(move |&packet| is_datagram(packet))
    }

    /// Whether it carries more than the other direction. A fault of the whole conversation is reported here.
    pub(super) fn is_main_direction(&self) -> bool {
        let weight = |link: LinkId| (self.rates.link(link).payload_bytes, link);
        self.capture()
            .reverse(self.id)
            .is_none_or(|reverse| weight(self.id) > weight(reverse))
    }

    /// Runs a check on payload contents, or says why it cannot.
    pub(super) fn with_sample(
        &self,
        check: impl FnOnce(&PayloadSample) -> Option<Fault>,
    ) -> CheckResult {
        match self.replay.sample() {
            Ok(sample) => Ok(check(sample)),
            Err(Unreadable::TooFew) => Ok(None),
            Err(unreadable) => Err(BlindSpot::Payloads(*unreadable)),
        }
    }

    /// Its types of message in play, the costliest first.
    pub(super) fn messages(&self) -> impl Iterator<Item = &MessageRow> {
        let (scope, link) = (self.scope, self.id);
        let measure = || {
            messages::named(
                scope.capture,
                link,
                &messages::tallies_within(scope, link, &self.rates.link_play(link).stretches),
            )
        };
        let rows = match self.replayed {
            Some(replayed) => &replayed.messages,
            None => self.messages.get_or_init(measure),
        };
        rows.iter().filter(|row| row.is_message)
    }

    /// The payload bytes of its play that could be a message of any type.
    pub(super) fn unread_bytes(&self) -> f64 {
        let rows = messages::rows_of(self.scope, self.id, &self.rates.link_play(self.id));
        let kinds = self.capture().ledger(self.id).map(|it| &it.kinds);
        let is_unread = |row: &&MessageRow| match kinds {
            Some(kinds) => kinds.is_catch_all(&row.name),
            None => MessageKinds::default().is_catch_all(&row.name),
        };
        rows.iter()
            .filter(is_unread)
            .map(|row| row.tally.bytes())
            .sum()
    }

    /// The packets of play that start a message of this type. Spans are unpacked only as far as they are taken.
    pub(super) fn packets_with(&self, name: &str) -> impl Iterator<Item = PacketId> {
        let spans = messages::spans_of(self.capture(), self.id, self.play);
        let ledger = self.capture().ledger(self.id);
        let starts = ledger
            .into_iter()
            .flat_map(move |it| spans.starting(&it.kinds, name));
        let (ids, mut last) = (starts.map(|span| span.packet), None);
        ids.filter(move |&id| last.replace(id) != Some(id))
    }

    /// Samples of the costliest types. The limits keep their cost alike for any number of players and hours.
    fn sample_messages(&self) -> Vec<(String, PayloadSample)> {
        const MOST_LINKS: usize = 128;
        const MOST_TYPES: usize = 4;
        const MESSAGES_A_TYPE: usize = 240;
        /// The links share so many packets to search, each from the middle of its play.
        const PACKETS_IN_ALL: usize = 500_000;
        let links = &self.scope.game.judged_links;
        let links = &links[..links.len().min(MOST_LINKS)];
        if !links.contains(&self.id) {
            return Vec::new();
        }
        let margin = self.play.len().saturating_sub(PACKETS_IN_ALL / links.len()) / 2;
        let middle = self.play.slice(margin..self.play.len() - margin);
        let sample = |row: &MessageRow| {
            let sample = PayloadSample::of_message(
                self.capture(),
                self.id,
                middle,
                MESSAGES_A_TYPE,
                &row.name,
            );
            Some((row.name.clone(), sample.ok()?))
        };
        self.messages()
            .take(MOST_TYPES)
            .filter_map(sample)
            .collect()
    }

    /// A sentence that names the costliest types of which the test holds, or nothing where they are not known.
    pub(super) fn messages_at_fault(&self, is_at_fault: impl Fn(&PayloadSample) -> bool) -> String {
        let samples = self.message_samples.get_or_init(|| self.sample_messages());
        let at_fault = samples.iter().filter(|(_, sample)| is_at_fault(sample));
        let names: Vec<&str> = at_fault.map(|(name, _)| name.as_str()).collect();
        if names.is_empty() {
            return String::new();
        }
        format!(" See {}.", names.join(", "))
    }

    /// Adds the fix, and what replaying the link through it saves.
    pub(super) fn fixed_by(&self, mut fault: Fault, fix: Fix) -> Fault {
        let saving = match self.replayed {
            Some(replayed) => self.replay.saving(&replayed.fix, &fix),
            None => self.replay.saving(&Fix::NONE, &fix),
        };
        fault.fix = Some(fix);
        fault.saving(saving)
    }

    /// An amount as a mean over its play.
    pub(super) fn per_second(&self, amount: f64) -> f64 {
        self.capture().epoch.map_or(f64::NAN, |_| {
            amount / self.rates.link_play(self.id).seconds()
        })
    }

    /// What so many bytes of play add to the link's mean.
    pub(super) fn kbit_s_of(&self, bytes: f64) -> f64 {
        kbit(self.per_second(bytes))
    }
}

/// All that a rule may look at on one host.
pub(super) struct HostCase<'a> {
    pub scope: Scope<'a>,
    pub rates: &'a Rates,
    pub id: HostId,
    /// Its links with packets in the range, by [`Direction`].
    pub links: &'a [Vec<LinkId>; 2],
    pub budget: [Option<f64>; 2],
    /// For its mean over play.
    pub mean_budget: [Option<f64>; 2],
    /// What counts as staying above a budget.
    pub sustained_seconds: f64,
    pub overloads: [OnceCell<Option<Overload>>; 2],
}

impl HostCase<'_> {
    pub(super) fn host(&self) -> &Host {
        self.scope.game.host(self.id)
    }

    pub(super) fn links_where(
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
    pub(super) fn play(&self) -> Option<TimeRange> {
        let links = self.links.iter().flatten();
        let plays = links.map(|&link| self.scope.game.route(link).play);
        let play = plays
            .filter(|play| !play.is_empty())
            .reduce(TimeRange::union)?
            .intersection(self.scope.range);
        (!play.is_empty()).then_some(play)
    }

    /// What so many bytes add to the host's mean.
    pub(super) fn kbit_s_of(&self, bytes: u64) -> f64 {
        let traffic = self.rates.host(self.id, Direction::Out);
        kbit(traffic.per_second(bytes as f64))
    }
}

/// What a replay leaves of one link, as the rules on messages see it.
pub struct ReplayedLink {
    pub link: LinkId,
    /// All that was applied to it.
    pub fix: Fix,
    /// The costliest first.
    pub messages: Vec<MessageRow>,
    pub kbit_s: f64,
}

/// The times at which a host was above its budget in one direction.
pub(super) struct Overload {
    pub budget: f64,
    pub sustained: Option<Excess>,
    /// What the sustained mean is over: the window, or the range where that is shorter.
    pub seconds: f64,
    pub brief: Option<Excess>,
}

/// All that a rule may look at in one session.
pub(super) struct SessionCase<'a> {
    pub scope: Scope<'a>,
    pub session: &'a Session,
    pub budget: &'a Budget,
}
