//! Who played when, and what the game sent while they did.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Direction, Rates, Scope};
use crate::base::units::{Nanos, SECOND, TimeRange, kbit, seconds};
use crate::capture::LinkId;
use crate::game::Class;

/// A link that is silent for longer is not playing meanwhile.
const LONGEST_SILENCE: Nanos = 10 * SECOND;
/// One player leaves as the next joins. They were there at one time only if for this long.
const SHORTEST_OVERLAP: Nanos = 2 * SECOND;

/// The figures of play, which hold whenever its players came and went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Play {
    /// The most at one time.
    pub players: u32,
    /// In which anybody played.
    pub seconds: f64,
    /// All game and voice links together, with that many players.
    pub kbit_s: f64,
    pub pkt_s: f64,
    /// The mean player's.
    pub player_out_kbit_s: f64,
    pub player_in_kbit_s: f64,
}

/// How many were playing, stretch by stretch.
#[derive(Clone, Default)]
pub struct Attendance(Vec<(TimeRange, u32)>);

impl Attendance {
    /// `stays` of one player must not overlap.
    pub fn of(stays: impl Iterator<Item = TimeRange>) -> Self {
        let mut changes: Vec<(Nanos, i32)> = stays
            .flat_map(|stay| [(stay.start, 1), (stay.end.max(stay.start + 1), -1)])
            .collect();
        changes.sort_unstable();
        let mut stretches = Vec::new();
        let mut present = 0;
        for pair in changes.windows(2) {
            present += pair[0].1;
            if present > 0 && pair[1].0 > pair[0].0 {
                stretches.push((TimeRange::new(pair[0].0, pair[1].0), present as u32));
            }
        }
        Self(stretches)
    }

    pub fn most_at_once(&self) -> u32 {
        let needed = SHORTEST_OVERLAP.min(self.time_until_fewer_than(1) / 4);
        let mut fullest_first = self.0.clone();
        fullest_first.sort_by_key(|&(_, players)| std::cmp::Reverse(players));
        let mut time = 0;
        for (stretch, players) in fullest_first {
            time += stretch.len();
            if time >= needed {
                return players;
            }
        }
        0
    }

    /// The time of play up to the last moment that had so many players. Late joiners cost none, but early leavers do.
    pub fn time_until_fewer_than(&self, players: u32) -> Nanos {
        let end = self
            .0
            .iter()
            .rposition(|&(_, present)| present >= players)
            .map_or(0, |last| last + 1);
        self.0[..end].iter().map(|(stretch, _)| stretch.len()).sum()
    }
}

/// What one link sent during its play, and when it was sending.
struct LinkPlay {
    link: LinkId,
    packets: u64,
    bytes: u64,
    stints: Vec<TimeRange>,
}

impl LinkPlay {
    fn measure(scope: Scope, link: LinkId) -> Self {
        let mut play = Self {
            link,
            packets: 0,
            bytes: 0,
            stints: Vec::new(),
        };
        let packets = scope
            .capture
            .packets_of(link)
            .within(scope.game.route(link).play.intersection(scope.range));
        for packet in packets.iter() {
            match play.stints.last_mut() {
                Some(stint) if packet.time - stint.end <= LONGEST_SILENCE => {
                    stint.end = packet.time
                }
                _ => play.stints.push(TimeRange::new(packet.time, packet.time)),
            }
            if scope.shows(packet.id) {
                play.packets += 1;
                play.bytes += u64::from(packet.ip_len());
            }
        }
        play
    }
}

/// In order, with those that overlap made one.
fn joined(mut ranges: Vec<TimeRange>) -> Vec<TimeRange> {
    ranges.sort_unstable_by_key(|range| range.start);
    let mut joined: Vec<TimeRange> = Vec::new();
    for range in ranges {
        match joined.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => joined.push(range),
        }
    }
    joined
}

/// A server keeps sending to a bot that has crashed, and bots to a server that has. So both ends must be heard.
fn presence([out, into]: [Vec<TimeRange>; 2]) -> Vec<TimeRange> {
    if out.is_empty() || into.is_empty() {
        return joined([out, into].concat());
    }
    let both = Attendance::of(joined(out).into_iter().chain(joined(into)));
    both.0
        .into_iter()
        .filter(|&(_, directions)| directions == 2)
        .map(|(stretch, _)| stretch)
        .collect()
}

impl Play {
    pub fn measure(scope: Scope, rates: &Rates) -> (Self, Attendance) {
        let game = scope.game;
        let in_scope = game
            .judged_links
            .par_iter()
            .filter(|&&link| rates.link(link).packets > 0);
        let links: Vec<LinkPlay> = in_scope
            .map(|&link| LinkPlay::measure(scope, link))
            .collect();

        let mut stints: Vec<[Vec<TimeRange>; 2]> = vec![Default::default(); game.cast_len()];
        let mut player_bytes = [0; 2];
        for (link, direction) in links
            .iter()
            .flat_map(|link| Direction::BOTH.map(|direction| (link, direction)))
        {
            let route = game.route(link.link);
            let host = direction.host_of(route);
            if game.host(host).role.is_player() {
                player_bytes[direction as usize] += link.bytes;
                if route.class == Class::Game && game.joins_cast(link.link) {
                    stints[host.index()][direction as usize].extend(&link.stints);
                }
            }
        }
        let player_time: f64 = stints
            .iter()
            .flat_map(|both| joined(both.concat()))
            .map(|stint| seconds(stint.len()))
            .sum();
        let attendance = Attendance::of(stints.into_iter().flat_map(presence));
        let players = attendance.most_at_once();
        let for_each_player = |amount: u64| amount as f64 / player_time.max(1.0);
        let play = Self {
            players,
            seconds: seconds(attendance.time_until_fewer_than(1)),
            kbit_s: kbit(for_each_player(links.iter().map(|link| link.bytes).sum()))
                * f64::from(players),
            pkt_s: for_each_player(links.iter().map(|link| link.packets).sum())
                * f64::from(players),
            player_out_kbit_s: kbit(for_each_player(player_bytes[0])),
            player_in_kbit_s: kbit(for_each_player(player_bytes[1])),
        };
        (play, attendance)
    }
}
