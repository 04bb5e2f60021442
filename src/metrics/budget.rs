//! Budgets: who may send how much, NetGrove's worksheet, and what consoles had in 2007.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Direction;
use crate::base::units::TimeRange;
use crate::game::Headcount;
use crate::game::{Game, HostId, Role};

/// The bandwidth that players and servers may use, in kbit/s of IP bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    pub player_up: Option<f64>,
    pub player_down: Option<f64>,
    pub server_up: Option<f64>,
    pub server_down: Option<f64>,
    /// For a player's mean over its play, so that a game cannot grow unseen beneath its busiest moment.
    pub player_mean_up: Option<f64>,
    pub player_mean_down: Option<f64>,
    /// If set, each client gets its share of what is left of the server's link after this.
    pub reserve: Option<f64>,
    /// For the share, the host included. By default, as many as the capture shows at once.
    pub players: Option<u32>,
    /// The longest download at joining that budgets leave out.
    pub join_seconds: Option<f64>,
    /// A join that takes longer, or more kilobytes, is an error.
    pub max_join_seconds: Option<f64>,
    pub max_join_kb: Option<f64>,
}

impl Budget {
    /// Long enough for a level, and too short to hide a match.
    pub const USUAL_JOIN_SECONDS: f64 = 15.0;

    pub fn or(self, base: Self) -> Self {
        // A budget for players replaces the base's worksheet.
        let states_players = self.player_up.is_some() || self.player_down.is_some();
        Self {
            player_up: self.player_up.or(base.player_up),
            player_down: self.player_down.or(base.player_down),
            server_up: self.server_up.or(base.server_up),
            server_down: self.server_down.or(base.server_down),
            player_mean_up: self.player_mean_up.or(base.player_mean_up),
            player_mean_down: self.player_mean_down.or(base.player_mean_down),
            reserve: self.reserve.or(base.reserve.filter(|_| !states_players)),
            players: self.players.or(base.players),
            join_seconds: self.join_seconds.or(base.join_seconds),
            max_join_seconds: self.max_join_seconds.or(base.max_join_seconds),
            max_join_kb: self.max_join_kb.or(base.max_join_kb),
        }
    }

    pub fn limits_joins(&self) -> bool {
        self.max_join_seconds.or(self.max_join_kb).is_some()
    }

    pub fn player(&self) -> [Option<f64>; 2] {
        [self.player_up, self.player_down]
    }

    pub fn player_mean(&self) -> [Option<f64>; 2] {
        [self.player_mean_up, self.player_mean_down]
    }

    pub fn server(&self) -> [Option<f64>; 2] {
        [self.server_up, self.server_down]
    }

    /// For a client among so many players.
    pub fn client(&self, players: u32) -> [Option<f64>; 2] {
        let share = |link: Option<f64>| Some(per_client(link?, self.reserve?, players));
        [
            share(self.server_down).or(self.player_up),
            share(self.server_up).or(self.player_down),
        ]
    }

    /// The budgets of the game's hosts, by [`Direction`].
    pub fn allot(&self, game: &Game) -> Vec<[Option<f64>; 2]> {
        let clients = most_partners_at_once(game);
        let mut players = vec![2; game.cast_len()];
        for route in game
            .game_links()
            .filter(|&link| game.joins_cast(link))
            .map(|link| game.route(link))
            .filter(|route| game.host(route.from).role.is_hub())
        {
            if let Some(players) = players.get_mut(route.to.index()) {
                *players = clients.get(&route.from).unwrap_or(&1) + 1;
            }
        }
        let allot = |id: HostId| {
            let host = game.host(id);
            let by_role = match host.role {
                Role::Client => self.client(self.players.unwrap_or(players[id.index()])),
                Role::Peer => self.player(),
                _ => self.server(),
            };
            let own = || game.corrections.about(host.end);
            [
                own().find_map(|it| it.up).or(by_role[0]),
                own().find_map(|it| it.down).or(by_role[1]),
            ]
        };
        game.cast().map(allot).collect()
    }
}

/// For each host that sends game traffic, the most players that it played with at one time.
pub(crate) fn most_partners_at_once(game: &Game) -> HashMap<HostId, u32> {
    let mut partners: HashMap<HostId, Vec<(HostId, TimeRange)>> = HashMap::default();
    for link in game.game_links().filter(|&link| game.joins_cast(link)) {
        let route = game.route(link);
        if game.host(route.to).role.is_player() {
            let plays = game.plays(link).iter().map(|&play| (route.to, play));
            partners.entry(route.from).or_default().extend(plays);
        }
    }
    let most = |(host, plays)| (host, Headcount::of(plays).most_at_once().max(1));
    partners.into_iter().map(most).collect()
}

/// NetGrove's worksheet. The host is one of the players.
pub(crate) fn per_client(link: f64, reserve: f64, players: u32) -> f64 {
    (link - reserve).max(0.0) / f64::from(players.max(2) - 1)
}

/// How many connections of this rate a channel holds.
pub(crate) fn connections(channel_kbit_s: f64, each_kbit_s: f64) -> u64 {
    (channel_kbit_s / each_kbit_s + 1e-9).floor() as u64
}

/// The worksheet backwards, the host included.
pub(crate) fn most_players(link: f64, reserve: f64, per_client: f64) -> u64 {
    connections((link - reserve).max(0.0), per_client).saturating_add(1)
}

/// The percentage of Xbox LIVE consoles in 2007 with this bandwidth or less: up, then down, in kbit/s.
const POPULATION_2007: [(f64, [f64; 2]); 15] = [
    (0.1, [24.0, 20.0]),
    (0.5, [44.0, 40.0]),
    (1.0, [64.0, 64.0]),
    (2.0, [80.0, 72.0]),
    (3.0, [88.0, 80.0]),
    (5.0, [120.0, 104.0]),
    (10.0, [176.0, 144.0]),
    (20.0, [224.0, 176.0]),
    (30.0, [256.0, 200.0]),
    (40.0, [280.0, 248.0]),
    (50.0, [352.0, 336.0]),
    (60.0, [528.0, 480.0]),
    (70.0, [920.0, 904.0]),
    (80.0, [2224.0, 1760.0]),
    (90.0, [5544.0, 5184.0]),
];

/// The share of that population with more than this bandwidth. `None` past the table's end, where it is under a tenth.
pub(crate) fn population_above(kbit_s: f64, direction: Direction) -> Option<f64> {
    let rows = POPULATION_2007.map(|(percent, rates)| (rates[direction as usize], percent));
    let above = rows.iter().position(|&(rate, _)| rate >= kbit_s)?;
    let (low, high) = (
        above.checked_sub(1).map_or((0.0, 0.0), |below| rows[below]),
        rows[above],
    );
    Some(1.0 - (low.1 + (high.1 - low.1) * (kbit_s - low.0) / (high.0 - low.0)) / 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reproduces_both_worksheet_rows() {
        let row = |link| {
            [2, 4, 8, 12, 16, 20, 24, 28, 32, 64]
                .map(|players| format!("{:.2}", per_client(link, 30.0, players)))
                .join(" ")
        };
        assert_eq!(
            row(175.0),
            "145.00 48.33 20.71 13.18 9.67 7.63 6.30 5.37 4.68 2.30"
        );
        assert_eq!(
            row(226.0),
            "196.00 65.33 28.00 17.82 13.07 10.32 8.52 7.26 6.32 3.11"
        );
    }

    #[test]
    fn reproduces_the_capacity_example() {
        assert_eq!(connections(10_000.0, 784.0 * 5.0 / 1000.0), 2551);
        assert_eq!(most_players(226.0, 30.0, 28.0), 8);
    }

    #[test]
    fn reads_the_population_table() {
        assert_eq!(population_above(224.0, Direction::Out), Some(0.8));
        assert_eq!(population_above(188.0, Direction::In), Some(0.75));
        assert_eq!(population_above(6000.0, Direction::Out), None);
    }
}
