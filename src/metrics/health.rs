//! A link's tick, loss, reordering, resends and round trip.

use rayon::prelude::*;

use super::lag::{self, PathTiming};
use super::{Rates, Scope, Tick};
use crate::base::side::Side;
use crate::base::units::{Nanos, TimeRange, median, quantile};
use crate::capture::{Capture, Conversation, Link, LinkId, Packets};
use crate::game::Class;
use crate::game::{HostId, Route};
use crate::transports::Marks;
use crate::transports::declared::{Declaration, FieldRole, Sender};

/// The health of every link that has a transport or a tick, and each player's round trip.
#[derive(Default)]
pub struct HealthTable {
    /// In order of the links.
    links: Vec<(LinkId, Health)>,
    round_trips: foldhash::HashMap<HostId, RoundTrip>,
}

/// A player's whole round trip, which is the same at any capture point.
#[derive(Clone, Copy)]
struct RoundTrip {
    median_ms: f64,
    network_ms: Option<[f64; 2]>,
    is_inferred: bool,
}

/// A sender on the capturing machine cannot have lost anything yet, and what it loses later leaves no gap here. A machine
/// shows that it is here by acknowledging at once what takes one of its peers much longer.
fn forget_unseen_loss(capture: &Capture, links: &mut [(LinkId, Health)]) {
    const AT_ONCE_MS: f64 = 0.5;
    const ELSEWHERE_MS: f64 = 1.0;
    let health_of =
        |link: LinkId| Some(&links[links.binary_search_by_key(&link, |it| it.0).ok()?].1);
    let answers = |link: LinkId| health_of(capture.reverse(link)?);
    let is_prompt = |&(link, _): &&(LinkId, Health)| {
        answers(*link)
            .and_then(|it| it.path)
            .is_some_and(|it| it.most_ms < AT_ONCE_MS)
    };
    let has_far_peer =
        |(_, health): &&(LinkId, Health)| health.path.is_some_and(|it| it.least_ms > ELSEWHERE_MS);
    let sender = |(link, _): &(LinkId, Health)| capture.link(*link).from.address;
    let prompt: foldhash::HashSet<_> = links.iter().filter(is_prompt).map(sender).collect();
    let here: foldhash::HashSet<_> = links
        .iter()
        .filter(has_far_peer)
        .map(sender)
        .filter(|it| prompt.contains(it))
        .collect();
    let is_here = |it: &(LinkId, Health)| {
        // One that answers only on its tick may be here as well, if all the lost packets passed by.
        let may_be_here = answers(it.0)
            .and_then(|it| it.path)
            .is_none_or(|it| it.least_ms == 0.0);
        let seems_here = it.1.lost == Some(0)
            && (is_prompt(&it) && it.1.path.is_some_and(|it| it.most_ms > ELSEWHERE_MS)
                || may_be_here && it.1.unanswered > 0);
        // On loopback, both ends have one address.
        seems_here || here.contains(&sender(it)) && !capture.link(it.0).key().is_local()
    };
    let are_here: Vec<bool> = links.iter().map(is_here).collect();
    for ((link, health), _) in links.iter_mut().zip(are_here).filter(|it| it.1) {
        // Other gaps are packets that the sender's own machine dropped.
        if health.lost == Some(0)
            || capture
                .description(*link)
                .is_some_and(|it| it.discards_numbered)
        {
            (health.lost, health.reordered) = (None, None);
        }
    }
}

/// One socket's game links share a loop, so its quickest tick may explain a slower one.
fn share_ticks(scope: Scope, rates: &Rates, links: &mut [(LinkId, Health)]) {
    let Scope { capture, game, .. } = scope;
    let is_game = |link: LinkId| game.route(link).class == Class::Game;
    const QUEUE_MS: f64 = 500.0;
    // Behind a full queue, a transport sends whenever its window opens, which may be on any frame.
    let is_held = |health: &Health| {
        health
            .path
            .is_some_and(|it| it.slowest_ms > it.usual_ms() + QUEUE_MS)
    };
    let mut free: foldhash::HashMap<_, Vec<Tick>> = Default::default();
    if links.iter().any(|it| is_held(&it.1)) {
        for (link, health) in links.iter().filter(|it| is_game(it.0) && !is_held(&it.1)) {
            free.entry(capture.link(*link).from)
                .or_default()
                .extend(health.tick);
        }
    }
    for (link, health) in links.iter_mut().filter(|it| is_held(&it.1)) {
        let others = free
            .get(&capture.link(*link).from)
            .map_or(&[][..], Vec::as_slice);
        if let (Some(own), [first, _, ..]) = (&mut health.tick, others)
            && others
                .iter()
                .all(|it| (it.hz / first.hz - 1.0).abs() < 0.02)
            && own.hz > 1.5 * first.hz
        {
            (own.packets_per_tick, own.hz) = (own.packets_per_tick * own.hz / first.hz, first.hz);
        }
    }
    let mut quickest: foldhash::HashMap<_, f64> = Default::default();
    for (link, health) in links.iter().filter(|it| is_game(it.0)) {
        let hz = quickest.entry(capture.link(*link).from).or_default();
        *hz = hz.max(health.tick.map_or(0.0, |tick| tick.hz));
    }
    for (link, health) in links.iter_mut().filter(|it| is_game(it.0)) {
        let packets = rates.packets(capture, *link).within(game.route(*link).play);
        health.tick = health
            .tick
            .map(|tick| tick.or_skipping(packets, quickest[&capture.link(*link).from]));
    }
}

impl HealthTable {
    pub fn measure(scope: Scope, rates: &Rates) -> Self {
        let Scope { capture, game, .. } = scope;
        let is_telling = |conversation: &&Conversation| {
            conversation.description().is_some()
                || capture.is_relayed()
                || game.route(conversation.first).class.is_judged()
        };
        let measure = |conversation: &Conversation| {
            let packets = Self::packets(scope, rates, conversation)?;
            let links = [Some(conversation.first), conversation.answer];
            let measure = |side: Side| {
                links[side]
                    .map(|link| {
                        Health::measure(
                            capture,
                            link,
                            game.route(link),
                            packets[side],
                            packets[!side],
                        )
                    })
                    .unwrap_or_default()
            };
            let (mut there, mut back) =
                rayon::join(|| measure(Side::First), || measure(Side::Second));
            if !capture.is_told_by_relay(conversation.first) {
                (there.loss_by_resends, back.loss_by_resends) = (
                    there.unexplained_share(&back),
                    back.unexplained_share(&there),
                );
            }
            Some(conversation.links().zip([there, back]))
        };
        let mut links: Vec<_> = capture
            .conversations
            .par_iter()
            .filter(is_telling)
            .filter_map(measure)
            .flatten_iter()
            .collect();
        links.sort_unstable_by_key(|(link, _)| *link);
        if !capture.is_relayed() {
            forget_unseen_loss(capture, &mut links);
        }
        share_ticks(scope, rates, &mut links);
        let mut healths = Self {
            links,
            ..Self::default()
        };

        // Each player's busiest conversation comes last, and stands. A known header outranks an inferred one.
        let mut game_links: Vec<LinkId> = game
            .game_links()
            .filter(|&link| rates.link(link).packets > 0)
            .collect();
        let is_inferred = |healths: &Self, link: LinkId| {
            capture
                .conversation_of(link)
                .links()
                .any(|link| healths.of(link).is_some_and(|health| health.is_inferred))
        };
        game_links
            .sort_by_cached_key(|&link| (!is_inferred(&healths, link), rates.link(link).packets));
        let none = Health::default();
        for link in game_links {
            let back = capture
                .reverse(link)
                .and_then(|back| healths.of(back))
                .unwrap_or(&none);
            let there = healths.of(link).unwrap_or(&none);
            let Some(median_ms) = there.whole_rtt_ms(back) else {
                continue;
            };
            let players = [game.route(link).from, game.route(link).to]
                .into_iter()
                .filter(|&host| game.host(host).role.is_player());
            let trip = RoundTrip {
                median_ms,
                network_ms: there.network_rtt_ms(back, capture.link(link).key().is_local()),
                is_inferred: is_inferred(&healths, link),
            };
            // A guess may have found only the half of the way that ends at the capturing machine.
            if trip.network_ms.is_some() || !trip.is_inferred {
                healths.round_trips.extend(players.map(|host| (host, trip)));
            }
        }
        healths
    }

    /// What each side's health is of, or `None` if the scope holds nothing of the conversation.
    pub fn packets<'a>(
        scope: Scope<'a>,
        rates: &Rates,
        conversation: &Conversation,
    ) -> Option<[Packets<'a>; 2]> {
        let shown = conversation
            .links()
            .map(|link| rates.link(link).span)
            .reduce(TimeRange::union)
            .filter(|span| !span.is_empty())?;
        // A filter may hide one direction, whose acknowledgements still time the other.
        let in_scope = |link: LinkId| {
            let span = if rates.link(link).packets > 0 {
                rates.link(link).span
            } else {
                shown
            };
            scope.capture.packets_of(link).within(span)
        };
        Some([
            in_scope(conversation.first),
            conversation.answer.map(in_scope).unwrap_or_default(),
        ])
    }

    pub fn of(&self, link: LinkId) -> Option<&Health> {
        self.links
            .binary_search_by_key(&link, |(link, _)| *link)
            .ok()
            .map(|at| &self.links[at].1)
    }

    pub fn round_trip_ms(&self, player: HostId) -> Option<f64> {
        self.round_trips.get(&player).map(|trip| trip.median_ms)
    }

    /// The least and the most that the path alone takes, at its best.
    pub fn network_rtt_ms(&self, player: HostId) -> Option<[f64; 2]> {
        self.round_trips.get(&player)?.network_ms
    }

    pub fn is_round_trip_inferred(&self, player: HostId) -> bool {
        self.round_trips
            .get(&player)
            .is_some_and(|trip| trip.is_inferred)
    }
}

/// Whether the header has an acknowledgement in the packets that answer the link.
fn is_acknowledged(header: &Declaration, link: &Link) -> bool {
    let answering = header
        .server_side([link.to; 2], link.transport)
        .map_or(Sender::Client, |_| Sender::Server);
    header
        .fields
        .iter()
        .any(|field| field.role == Some(FieldRole::Ack) && field.is_sent_by(answering))
}

/// One link's tick, loss, reordering, resends and round trip.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    pub tick: Option<Tick>,
    /// `None` where the transport's headers cannot be read.
    pub lost: Option<u64>,
    pub reordered: Option<u64>,
    pub resent: Option<u64>,
    /// Those of which an earlier copy had arrived. `None` where the acknowledgements are not followed.
    pub needless_resends: Option<u64>,
    /// Datagrams whose reliable data had to be sent again: see [`Health::signs_of_resending`].
    pub unanswered: u64,
    /// Those whose reliable data did not have to be.
    pub answered: u64,
    /// The share that is lost past the capture point, where only the resends show it.
    pub loss_by_resends: Option<f64>,
    /// The longest that a reliable message, and all behind it, waited for a resend.
    pub longest_wait: Option<Nanos>,
    /// Those whose loss would have shown.
    pub datagrams: u64,
    /// Datagrams with data that would be resent if lost.
    pub reliable: u64,
    /// The median in play.
    pub rtt_ms: Option<f64>,
    pub path: Option<PathTiming>,
    /// One round trip in twenty is quicker than this: the path, with little waiting for the peer's next tick.
    pub quick_rtt_ms: Option<f64>,
    pub rtt_samples: usize,
    /// Past the capture point, by the receiver's own account.
    pub lost_later: Option<u64>,
    /// Its loss or its round trip rests on a header that was inferred, not known or declared.
    pub is_inferred: bool,
}

impl Health {
    /// `answers` are the packets of the other direction, which carry the acknowledgements.
    fn measure(
        capture: &Capture,
        link: LinkId,
        route: &Route,
        packets: Packets,
        answers: Packets,
    ) -> Self {
        let is_ticking = route.class.is_judged() && capture.epoch.is_some();
        let mut health = Self {
            tick: is_ticking
                .then(|| Tick::measure(packets.within(route.play), capture.is_encrypted(link)))
                .flatten(),
            ..Self::default()
        };
        let (decoder, is_exact) = (capture.description(link), capture.is_told_by_relay(link));
        if decoder.is_none() && !is_exact {
            return health;
        }
        health.count_deliveries(capture, link, packets);
        let guess = decoder
            .and_then(|it| it.inferred.as_deref())
            .filter(|_| !is_exact);
        let is_timed = guess.as_ref().is_none_or(|header| {
            health.lost.is_some() && is_acknowledged(header, capture.link(link))
        });
        health.is_inferred = guess.is_some() && health.lost.is_some();
        if capture.epoch.is_some() && is_timed {
            health.time(answers, route.play);
        }
        // The relay's round trips hold no wait for a tick.
        if let Some(path) = health.path.as_mut().filter(|_| is_exact) {
            path.take_as_exact();
        }
        health
    }

    fn count_deliveries(&mut self, capture: &Capture, link: LinkId, packets: Packets) {
        let (mut lost, mut late, mut resent, mut needless, mut lost_later) = (0, 0, 0, 0, 0);
        let (numbers_upkeep, signs) = (
            capture.numbers_upkeep(link),
            Self::signs_of_resending(capture, link),
        );
        for packet in packets.iter() {
            let delivery = packet.delivery();
            lost += u64::from(delivery.lost);
            late += u64::from(delivery.marks.contains(Marks::LATE));
            resent += u64::from(delivery.marks.contains(Marks::RESEND));
            needless += u64::from(delivery.marks.is_needless_resend());
            let is_lost = Self::was_send_lost(delivery.marks, signs);
            self.unanswered += u64::from(is_lost == Some(true));
            self.answered += u64::from(is_lost == Some(false));
            lost_later += u64::from(delivery.marks.contains(Marks::LOST_LATER));
            self.reliable += u64::from(delivery.marks.contains(Marks::RELIABLE));
            self.datagrams += u64::from(packet.would_be_missed(numbers_upkeep));
        }
        if capture.counts_loss(link) {
            self.lost = Some(lost);
            self.reordered = Some(late);
        }
        // A transport that sends nothing again has no resends to count.
        let is_whole = || packets.probes(64).all(|packet| capture.is_whole(packet));
        self.resent =
            (self.reliable + resent > 0 && (self.lost.is_some() || is_whole())).then_some(resent);
        self.lost_later = capture.counts_later_loss(link).then_some(lost_later);
        let waits = capture.waits(link).filter(|_| self.resent.is_some());
        let span = packets.span().unwrap_or_default();
        self.needless_resends = waits.map(|_| needless);
        self.longest_wait = waits.map(|all| {
            all.iter()
                .filter(|it| span.contains(it.end))
                .map(|it| it.len())
                .max()
                .unwrap_or(0)
        });
    }

    /// Whether, over the whole capture, the link's resends show more of its loss than its numbers do.
    pub(super) fn is_loss_in_resends(capture: &Capture, link: LinkId) -> bool {
        let [own, answers] = [Some(link), capture.reverse(link)].map(|link| {
            let mut health = Self::default();
            if let Some(link) = link {
                health.count_deliveries(capture, link, capture.packets_of(link));
            }
            health
        });
        !capture.is_told_by_relay(link) && own.unexplained_share(&answers) > own.counted_loss()
    }

    /// `None` for a packet that stands for no reliable send. `signs` are the link's [`Self::signs_of_resending`].
    pub fn was_send_lost(marks: Marks, signs: Marks) -> Option<bool> {
        marks
            .intersects(signs | Marks::RELIABLE | Marks::NEEDED)
            .then_some(marks.intersects(signs))
    }

    /// The unanswered sends that the loss of the answers cannot explain, even by bad luck.
    pub fn unexplained_sends(&self, answers: &Self) -> f64 {
        let explained = self.explained_sends(answers);
        self.unanswered as f64 - explained - 3.0 * explained.sqrt()
    }

    /// A lost acknowledgement leaves a send unanswered too.
    fn explained_sends(&self, answers: &Self) -> f64 {
        answers.counted_loss().unwrap_or(0.0) * (self.reliable + self.unanswered) as f64
    }

    fn unexplained_share(&self, answers: &Self) -> Option<f64> {
        /// Fewer can be a receiver that was slow for a moment.
        const FEWEST_SENDS: f64 = 5.0;
        let explained = self.explained_sends(answers);
        (self.lost_later.is_none() && self.unexplained_sends(answers) >= FEWEST_SENDS).then(|| {
            (self.unanswered as f64 - explained)
                / ((self.answered + self.unanswered) as f64 - explained)
        })
    }

    /// The marks that each stand for one reliable send which was lost, and which no gap in a counter shows.
    pub fn signs_of_resending(capture: &Capture, link: LinkId) -> Marks {
        match capture.counts_loss(link) {
            true => Marks::UNANSWERED,
            false => Marks::UNANSWERED | Marks::FILLS_GAP,
        }
    }

    /// A join fills queues that play does not, so it counts only where play has too few round trips.
    fn time(&mut self, answers: Packets, play: TimeRange) {
        const FEWEST_IN_PLAY: usize = 5;
        let micros = |packets| lag::timing(packets).map(|it| it.delivery().round_trip_micros);
        let in_millis = |micros: u32| f64::from(micros) / 1000.0;
        let in_play = answers.within(play);
        let mut trips: Vec<u32> = micros(in_play).collect();
        let first = in_play
            .span()
            .map_or(0, |it| answers.count_before(it.start));
        let outside = micros(answers.slice(0..first))
            .chain(micros(answers.slice(first + in_play.len()..answers.len())));
        let slowest = trips.iter().copied().max().unwrap_or(0);
        let Some(quickest) = trips.iter().copied().chain(outside.clone()).min() else {
            return;
        };
        if trips.len() < FEWEST_IN_PLAY {
            trips.extend(outside);
        }
        self.path = Some(PathTiming::new(
            answers,
            in_play,
            in_millis(quickest),
            in_millis(slowest),
        ));
        self.rtt_ms = median(&mut trips).map(in_millis);
        self.quick_rtt_ms = quantile(&mut trips, 0.05).map(in_millis);
        self.rtt_samples = trips.len();
    }

    /// The way to the receiver and back, plus the way to the sender and back, so it is the same at any capture point.
    /// The nearer end is taken at its quickest, so that only one wait for a tick is counted.
    fn whole_rtt_ms(&self, answers: &Self) -> Option<f64> {
        let (far, near) = if self.rtt_ms >= answers.rtt_ms {
            (self, answers)
        } else {
            (answers, self)
        };
        /// A lone half that is shorter is the way to the capturing machine itself.
        const SHORTEST_LONE_HALF_MS: f64 = 0.3;
        match near.quick_rtt_ms {
            Some(near) => Some(far.rtt_ms? + near),
            None => far.rtt_ms.filter(|&ms| ms >= SHORTEST_LONE_HALF_MS),
        }
    }

    /// A lone half may be the way to the capturing machine itself, unless it is proven to be longer.
    fn network_rtt_ms(&self, answers: &Self, is_loopback: bool) -> Option<[f64; 2]> {
        match (self.path, answers.path) {
            (Some(a), Some(b)) => Some([a.least_ms + b.least_ms, a.most_ms + b.most_ms]),
            (a, b) => a
                .or(b)
                .filter(|it| it.least_ms > 0.0 || is_loopback)
                .map(|it| [it.least_ms, it.most_ms]),
        }
    }

    /// Greater for the direction whose graph shows a player's lag, be that steady or a spell.
    pub fn lag_weight(&self) -> Option<f64> {
        /// One slow acknowledgement must not outweigh a long path.
        const WEIGHT_OF_SLOWEST: f64 = 0.25;
        let slowest = self.path.map_or(0.0, |it| it.slowest_ms - it.wait_ms);
        Some(self.rtt_ms?.max(WEIGHT_OF_SLOWEST * slowest))
    }

    /// Of the sends of data that is resent if lost.
    pub fn resend_share(&self) -> Option<f64> {
        self.resent
            .filter(|&resent| self.reliable >= resent.max(1))
            .map(|resent| resent as f64 / (self.reliable + resent) as f64)
    }

    /// Over the whole way, as far as numbers, acknowledgements and resends show it.
    pub fn loss_share(&self) -> Option<f64> {
        let counted = self.counted_loss();
        let with_later = |later: f64| later + (1.0 - later) * counted.unwrap_or(0.0);
        self.loss_by_resends.map(with_later).or(counted)
    }

    /// Of all numbered datagrams that were sent, before the capture point and, where the receiver tells, after it.
    pub fn counted_loss(&self) -> Option<f64> {
        let (before, after) = (self.lost.unwrap_or(0), self.lost_later.unwrap_or(0));
        let share = (before + after) as f64 / (before + self.datagrams).max(1) as f64;
        self.lost.or(self.lost_later).map(|_| share)
    }
}
