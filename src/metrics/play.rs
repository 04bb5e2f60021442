//! What the game sent in play. Every total is these bytes over one stretch of time.

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Direction, Scope, Traffic};
use crate::base::units::{
    SECOND, TimeRange, kbit, mean_seconds, merge_ranges, ranges_between, seconds,
};
use crate::capture::LinkId;
use crate::game::{Headcount, Session};

/// Bytes and packets over one stretch of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Total {
    pub kbit_s: f64,
    pub pkt_s: f64,
}

/// What one link sent in its play.
#[derive(Clone, Default)]
pub struct LinkPlay {
    /// In order.
    pub stretches: Vec<TimeRange>,
    pub packets: u64,
    pub ip_bytes: u64,
    pub payload_bytes: u64,
}

impl LinkPlay {
    /// What its own means divide by.
    pub fn seconds(&self) -> f64 {
        mean_seconds(&self.stretches)
    }

    pub fn mean(&self) -> Total {
        Total {
            kbit_s: kbit(self.ip_bytes as f64) / self.seconds(),
            pkt_s: self.packets as f64 / self.seconds(),
        }
    }

    pub(super) fn whole(traffic: &Traffic) -> Self {
        Self {
            stretches: vec![traffic.span],
            packets: traffic.packets,
            ip_bytes: traffic.ip_bytes,
            payload_bytes: traffic.payload_bytes,
        }
    }

    /// Most of a link is play, so the rest is counted and taken off.
    fn of(scope: Scope, link: LinkId, traffic: &Traffic) -> Self {
        let plays = scope
            .game
            .plays(link)
            .iter()
            .map(|play| play.intersection(traffic.span));
        let mut play = Self {
            stretches: plays.filter(|it| !it.is_empty()).collect(),
            ..Self::whole(traffic)
        };
        for range in ranges_between(traffic.span, &play.stretches) {
            let rest = Traffic::count(scope, link, range);
            play.packets -= rest.packets;
            play.ip_bytes -= rest.ip_bytes;
            play.payload_bytes -= rest.payload_bytes;
        }
        play
    }
}

/// The play of every game and voice link in a scope.
#[derive(Clone, Default)]
pub struct PlayRates {
    pub(super) links: HashMap<LinkId, LinkPlay>,
    /// In which any of them played. NaN in a capture without times.
    pub seconds: f64,
}

impl PlayRates {
    /// A scope with next to no play, such as a range over a join, is taken as it is.
    pub(super) fn measure(scope: Scope, traffic: &[Traffic]) -> Self {
        let in_scope = scope
            .game
            .judged_links
            .par_iter()
            .filter(|link| traffic[link.index()].packets > 0);
        let mut links: Vec<(LinkId, LinkPlay)> = in_scope
            .map(|&link| (link, LinkPlay::of(scope, link, &traffic[link.index()])))
            .collect();
        let stretches = |links: &[(LinkId, LinkPlay)]| {
            merge_ranges(
                links.iter().flat_map(|it| it.1.stretches.iter().copied()),
                0,
            )
        };
        if stretches(&links).iter().map(|it| it.len()).sum::<i64>() < SECOND / 4 {
            links
                .iter_mut()
                .for_each(|(link, play)| *play = LinkPlay::whole(&traffic[link.index()]));
        }
        Self {
            seconds: scope
                .capture
                .epoch
                .map_or(f64::NAN, |_| mean_seconds(&stretches(&links))),
            links: links.into_iter().collect(),
        }
    }

    /// What so many packets and IP bytes of play add to the game's total.
    pub fn total_of(&self, packets: u64, ip_bytes: u64) -> Total {
        Total {
            kbit_s: kbit(ip_bytes as f64) / self.seconds,
            pkt_s: packets as f64 / self.seconds,
        }
    }

    /// The game's one total.
    pub fn total(&self) -> Total {
        let sum = |figure: fn(&LinkPlay) -> u64| self.links.values().map(figure).sum();
        self.total_of(sum(|it| it.packets), sum(|it| it.ip_bytes))
    }

    /// The part of the game's time in which the link played. Its own means count for so much of the total.
    pub fn time_share(&self, link: LinkId) -> f64 {
        self.links
            .get(&link)
            .map_or(1.0, |it| it.seconds() / self.seconds)
    }

    /// The mean of some links over their play, in kbit/s. `None` if that is under half of the game's, and so may be
    /// all fight.
    pub fn lasting_mean(&self, links: &[LinkId]) -> Option<f64> {
        let plays = || links.iter().filter_map(|link| self.links.get(link));
        let stretches = merge_ranges(plays().flat_map(|it| it.stretches.iter().copied()), 0);
        let (bytes, seconds) = (
            plays().map(|it| it.ip_bytes).sum::<u64>(),
            mean_seconds(&stretches),
        );
        (bytes > 0 && 2.0 * seconds >= self.seconds).then(|| kbit(bytes as f64) / seconds)
    }

    /// The sessions with packets in scope, each with its position among the game's.
    pub fn sessions<'a>(
        &self,
        scope: Scope<'a>,
    ) -> impl Iterator<Item = (usize, &'a Session)> + Clone {
        let is_shown = move |session: &Session| {
            !session.span.intersection(scope.range).is_empty()
                && session
                    .all_links()
                    .any(|link| self.links.contains_key(&link))
        };
        scope
            .game
            .sessions
            .iter()
            .enumerate()
            .filter(move |it| is_shown(it.1))
    }

    pub fn headcount(&self, scope: Scope) -> Headcount {
        let of_session = |(_, session): (usize, &Session)| {
            let plays = session
                .plays
                .iter()
                .map(|play| (session.player, play.intersection(scope.range)));
            plays.collect::<Vec<_>>()
        };
        Headcount::of(self.sessions(scope).flat_map(of_session))
    }
}

/// The figures of play, as reports state them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Play {
    /// The most at one time.
    pub players: u32,
    /// In which anybody played, and the sum of each player's time.
    pub seconds: f64,
    #[serde(default)]
    pub player_seconds: f64,
    /// All game and voice links together.
    pub kbit_s: f64,
    pub pkt_s: f64,
    /// The mean player's.
    pub player_out_kbit_s: f64,
    pub player_in_kbit_s: f64,
}

impl Play {
    pub fn measure(scope: Scope, rates: &PlayRates) -> Self {
        let (game, headcount) = (scope.game, rates.headcount(scope));
        let player_seconds = headcount.player_time() / SECOND as f64;
        let [player_out_kbit_s, player_in_kbit_s] = Direction::BOTH.map(|direction| {
            let own = rates.links.iter().filter(|(link, _)| {
                game.host(direction.host_of(game.route(**link)))
                    .role
                    .is_player()
            });
            let bytes: u64 = own.map(|(_, play)| play.ip_bytes).sum();
            kbit(bytes as f64)
                / if player_seconds > 0.0 {
                    player_seconds.max(1.0)
                } else {
                    rates.seconds.max(1.0)
                }
        });
        // A report must read back, and NaN is written as null.
        let total = Some(rates.total())
            .filter(|it| it.kbit_s.is_finite())
            .unwrap_or_default();
        Self {
            players: headcount.most_at_once(),
            seconds: seconds(headcount.time_with(1)),
            player_seconds,
            kbit_s: total.kbit_s,
            pkt_s: total.pkt_s,
            player_out_kbit_s,
            player_in_kbit_s,
        }
    }

    /// The total, had all its players been there throughout. Two runs are held against each other by this, since who
    /// joins late or leaves early is chance.
    pub fn kbit_s_with_all(&self) -> f64 {
        match self.player_seconds > 0.0 {
            true => self.kbit_s * self.seconds * f64::from(self.players) / self.player_seconds,
            false => self.kbit_s,
        }
    }
}
