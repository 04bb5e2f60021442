//! A link's tick, loss, reordering, resends and round trip.

use rayon::prelude::*;

use super::{Rates, Scope, Tick};
use crate::base::side::Side;
use crate::base::units::{TimeRange, median, quantile};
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
    /// Each with whether it rests on an inferred header.
    round_trips_ms: foldhash::HashMap<HostId, (f64, bool)>,
}

/// One socket's game links share a loop, so its quickest tick may explain a slower one.
fn share_ticks(scope: Scope, rates: &Rates, links: &mut [(LinkId, Health)]) {
    let Scope { capture, game, .. } = scope;
    let is_game = |link: LinkId| game.route(link).class == Class::Game;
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
            conversation.description().is_some() || game.route(conversation.first).class.is_judged()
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
            there.forget_unseen_loss(&back);
            back.forget_unseen_loss(&there);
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
            let Some(whole) = healths.of(link).and_then(|there| there.whole_rtt_ms(back)) else {
                continue;
            };
            let players = [game.route(link).from, game.route(link).to]
                .into_iter()
                .filter(|&host| game.host(host).role.is_player());
            let trip = (whole, is_inferred(&healths, link));
            healths
                .round_trips_ms
                .extend(players.map(|host| (host, trip)));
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
        self.round_trips_ms.get(&player).map(|trip| trip.0)
    }

    pub fn is_round_trip_inferred(&self, player: HostId) -> bool {
        self.round_trips_ms.get(&player).is_some_and(|trip| trip.1)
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
    /// Those whose loss would have shown.
    pub datagrams: u64,
    /// Datagrams with data that would be resent if lost.
    pub reliable: u64,
    pub rtt_ms: Option<f64>,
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
                .then(|| Tick::measure(packets.within(route.play)))
                .flatten(),
            ..Self::default()
        };
        let Some(decoder) = capture.description(link) else {
            return health;
        };
        let (mut lost, mut late, mut resent, mut lost_later) = (0, 0, 0, 0);
        let numbers_upkeep = decoder.numbers_upkeep;
        for packet in packets.iter() {
            let delivery = packet.delivery();
            lost += u64::from(delivery.lost);
            late += u64::from(delivery.marks.contains(Marks::LATE));
            resent += u64::from(delivery.marks.contains(Marks::RESEND));
            lost_later += u64::from(delivery.marks.contains(Marks::LOST_LATER));
            health.reliable += u64::from(delivery.marks.contains(Marks::RELIABLE));
            health.datagrams += u64::from(packet.would_be_missed(numbers_upkeep));
        }
        if capture.counts_loss(link) {
            health.lost = Some(lost);
            health.reordered = Some(late);
        }
        // A transport that sends nothing again has no resends to count.
        let is_whole = || packets.probes(64).all(|packet| capture.is_whole(packet));
        health.resent = (health.reliable + resent > 0 && (health.lost.is_some() || is_whole()))
            .then_some(resent);
        health.lost_later = decoder.counts_later_loss.then_some(lost_later);
        let mut trips: Vec<u32> = answers
            .iter()
            .map(|packet| packet.delivery().round_trip_micros)
            .filter(|&micros| micros > 0)
            .collect();
        let in_millis = |micros: u32| f64::from(micros) / 1000.0;
        let guess = decoder.inferred.as_deref();
        let is_timed = guess.as_ref().is_none_or(|header| {
            health.lost.is_some() && is_acknowledged(header, capture.link(link))
        });
        health.is_inferred = guess.is_some() && health.lost.is_some();
        if capture.epoch.is_some() && is_timed {
            (health.rtt_ms, health.quick_rtt_ms) = (
                median(&mut trips).map(in_millis),
                quantile(&mut trips, 0.05).map(in_millis),
            );
            health.rtt_samples = trips.len();
        }
        health
    }

    /// A sender on the capturing machine cannot have lost anything yet, and what it loses later leaves no gap here.
    /// It shows by acknowledging at once what takes its peer much longer.
    fn forget_unseen_loss(&mut self, answers: &Self) {
        const AT_ONCE_MS: f64 = 0.3;
        const ELSEWHERE_MS: f64 = 1.0;
        let is_here = answers.quick_rtt_ms.is_some_and(|ms| ms < AT_ONCE_MS)
            && self.quick_rtt_ms.is_some_and(|ms| ms > ELSEWHERE_MS);
        if is_here && self.lost == Some(0) {
            self.lost = None;
            self.reordered = None;
        }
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

    /// Of the sends of data that is resent if lost. It hints at loss past the capture point.
    pub fn resend_share(&self) -> Option<f64> {
        self.resent
            .filter(|&resent| self.reliable >= resent.max(1))
            .map(|resent| resent as f64 / (self.reliable + resent) as f64)
    }

    /// Of all such datagrams that were sent.
    pub fn loss_share(&self) -> Option<f64> {
        self.lost
            .map(|lost| lost as f64 / (lost + self.datagrams).max(1) as f64)
    }
}
