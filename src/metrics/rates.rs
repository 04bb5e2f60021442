//! Counts, means and peaks of every link and host.

use std::borrow::Cow;

use foldhash::HashMap;
use rayon::prelude::*;

use super::peaks;
use super::{Direction, LinkPlay, PlayRates, Scope, Traffic};
use crate::base::units::TimeRange;
use crate::capture::{Capture, LinkId, Packets};
use crate::game::HostId;

/// Each is by [`Direction`].
#[derive(Clone)]
struct HostRates {
    all: [Traffic; 2],
    /// Only game and voice without the joins, if it has any.
    game: Option<[Traffic; 2]>,
}

/// The traffic of every link and host in a scope.
#[derive(Clone, Default)]
pub struct Rates {
    links: Vec<Traffic>,
    /// Each host's link in each direction, if that is all there is to it. Most bystanders are such.
    lone_links: Vec<[Option<LinkId>; 2]>,
    /// The other hosts.
    hosts: HashMap<HostId, HostRates>,
    pub play: PlayRates,
}

impl Rates {
    /// `whole` are the rates of the whole capture, which hold for whatever lies wholly in the range.
    pub fn measure(scope: Scope, whole: Option<&Self>) -> Self {
        let covers = |span: TimeRange| scope.range.intersection(span) == span;
        let measure_link = |link: LinkId| match whole.map(|whole| *whole.link(link)) {
            Some(traffic) if covers(traffic.span) => traffic,
            _ => link_traffic(scope, link),
        };
        let links: Vec<Traffic> = (0..scope.capture.links.len())
            .into_par_iter()
            .map(LinkId::new)
            .map(measure_link)
            .collect();
        let mut rates = Self {
            play: PlayRates::measure(scope, &links),
            links,
            lone_links: vec![[None; 2]; scope.game.hosts.len()],
            hosts: HashMap::default(),
        };

        let is_lone = |links: &[LinkId]| {
            links.len() <= 1
                && links
                    .iter()
                    .all(|&link| !scope.game.route(link).class.is_judged())
        };
        let mut others = Vec::new();
        for host in HostId::first(scope.game.hosts.len()) {
            let links = Direction::BOTH.map(|direction| direction.links_of(scope.game, host));
            if links.into_iter().all(is_lone) {
                rates.lone_links[host.index()] = links.map(|links| links.first().copied());
            } else {
                others.push(host);
            }
        }
        let measure_host = |host: HostId| match whole.and_then(|whole| whole.hosts.get(&host)) {
            Some(known) if covers(known.all[0].span) => (host, known.clone()),
            _ => (host, rates.host_rates(scope, host)),
        };
        // One server can take as long as all its players, so each host is a job of its own.
        let hosts: Vec<_> = others
            .into_par_iter()
            .with_max_len(1)
            .map(measure_host)
            .collect();
        rates.hosts.extend(hosts);
        rates
    }

    fn host_rates(&self, scope: Scope, host: HostId) -> HostRates {
        let one_way = |direction: Direction| {
            let links = direction
                .links_of(scope.game, host)
                .iter()
                .copied()
                .filter(|&link| self.link(link).packets > 0);
            self.together(scope, &links.collect::<Vec<_>>())
        };
        let ((all_out, game_out), (all_in, game_in)) =
            rayon::join(|| one_way(Direction::Out), || one_way(Direction::In));
        let game = ([game_out, game_in]
            .iter()
            .any(|it| it.ip_bytes + it.join_bytes > 0))
        .then(|| Traffic::sharing_voice([game_out, game_in]));
        HostRates {
            all: Traffic::of_one_host([all_out, all_in]),
            game,
        }
    }

    /// All of the links' traffic, and the part that is game and voice.
    fn together(&self, scope: Scope, links: &[LinkId]) -> (Traffic, Traffic) {
        let Scope { capture, game, .. } = scope;
        let judged: Vec<LinkId> = links
            .iter()
            .copied()
            .filter(|&link| game.route(link).class.is_judged())
            .collect();
        let sum = |links: &[LinkId]| {
            links.iter().fold(Traffic::none(capture), |sum, &link| {
                sum.plus(self.link(link))
            })
        };
        let (mut all, mut of_game) = (sum(links), sum(&judged));

        for &link in &judged {
            for &join in game.joins(link) {
                of_game = of_game.minus(&Traffic::count(scope, link, join));
            }
        }
        all.peak = match *links {
            [only] => self.link(only).peak,
            _ => peaks::of_stretches(scope, scope.whole(links)),
        };
        let left_out = || {
            scope
                .left_out_of_budgets(links)
                .into_iter()
                .filter_map(Packets::span)
        };
        // Leaving out packets can only lower a second. So the peak stands if none of them is in its own.
        of_game.peak =
            if of_game.packets == all.packets || left_out().all(|it| !all.peak.overlaps(it)) {
                all.peak
            } else {
                peaks::of_stretches(scope, scope.budgeted(&judged))
            };
        all.peak_play_bytes = of_game.peak.bytes;
        of_game.peak_play_bytes = of_game.peak.bytes;

        // A query on the game's socket, long before the match, must not thin the mean of play.
        let playing = judged
            .iter()
            .filter(|&&link| game.classification(capture, link).is_play);
        of_game.span = playing
            .flat_map(|&link| game.budgeted(link, self.link(link).span))
            .reduce(TimeRange::union)
            .unwrap_or(of_game.span);
        (all, of_game)
    }

    pub fn link(&self, link: LinkId) -> &Traffic {
        &self.links[link.index()]
    }

    /// A link outside the game has no join, so all of it counts.
    pub fn link_play(&self, link: LinkId) -> Cow<'_, LinkPlay> {
        let whole = || Cow::Owned(LinkPlay::whole(self.link(link)));
        self.play.links.get(&link).map_or_else(whole, Cow::Borrowed)
    }

    /// All of a link's packets from the first to the last that is shown. A filter must not make holes
    /// that look like loss or stalls.
    pub fn packets<'a>(&self, capture: &'a Capture, link: LinkId) -> Packets<'a> {
        capture.packets_of(link).within(self.link(link).span)
    }

    /// Whether a filter hides over a twentieth of the link's packets between the first and the last that it shows.
    pub fn is_thinned(&self, capture: &Capture, link: LinkId) -> bool {
        self.link(link).packets * 20 < self.packets(capture, link).len() as u64 * 19
    }

    pub fn host(&self, host: HostId, direction: Direction) -> Traffic {
        if let Some(rates) = self.hosts.get(&host) {
            return rates.all[direction as usize];
        }
        let links = self.lone_links[host.index()].map(|link| link.map(|link| *self.link(link)));
        let none = links
            .into_iter()
            .flatten()
            .next()
            .unwrap_or_default()
            .emptied();
        Traffic::of_one_host(links.map(|traffic| traffic.unwrap_or(none)))[direction as usize]
    }

    /// `None` for a host with no game or voice in scope.
    pub fn game(&self, host: HostId, direction: Direction) -> Option<Traffic> {
        Some(self.hosts.get(&host)?.game?[direction as usize])
    }

    pub fn is_active(&self, host: HostId) -> bool {
        Direction::BOTH
            .into_iter()
            .any(|direction| self.host(host, direction).packets > 0)
    }
}

fn link_traffic(scope: Scope, link: LinkId) -> Traffic {
    let mut traffic = Traffic::count(scope, link, scope.range);
    if traffic.packets > 0 {
        traffic.peak = peaks::of_link(scope, scope.capture.packets_of(link).within(scope.range));
    }
    traffic
}
