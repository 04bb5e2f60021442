//! What the mean player gets and sends, and what a server's part of that costs.

use std::collections::BTreeMap;

use super::Measurement;
use crate::base::units::{TimeRange, kbit, mean_seconds, merge_ranges};
use crate::capture::LinkId;
use crate::game::HostId;
use crate::metrics::{Direction, Total};

const HOURS_A_MONTH: f64 = 730.0;

/// The assumptions behind a bill.
#[derive(Clone, Copy)]
pub struct Hosting {
    pub concurrent: f64,
    pub price_per_gb: f64,
}

impl Default for Hosting {
    /// A modest success, at the large clouds' list price.
    fn default() -> Self {
        Self {
            concurrent: 1000.0,
            price_per_gb: 0.09,
        }
    }
}

impl Hosting {
    pub fn gb_an_hour(kbit_s: f64) -> f64 {
        kbit_s * 125.0 * 3600.0 / 1e9
    }

    /// For sending each player so much.
    pub fn monthly_bill(self, kbit_s: f64) -> f64 {
        Self::gb_an_hour(kbit_s) * HOURS_A_MONTH * self.concurrent * self.price_per_gb
    }
}

/// The game between one player and the server, or one peer, during play.
pub struct PairMeans {
    pub is_peer_to_peer: bool,
    /// All of it stays on one machine.
    pub is_local: bool,
    pub down: Total,
    pub up: Total,
    pub down_payload_kbit_s: f64,
}

impl Measurement {
    pub fn pair_means(&self) -> PairMeans {
        let game = self.game();
        let is_hub = |host: HostId| game.host(host).role.is_hub();
        let hubs = |link: LinkId| [game.route(link).from, game.route(link).to].map(is_hub);
        let links: Vec<LinkId> = self
            .game_links()
            .filter(|&it| game.joins_cast(it) && hubs(it) != [true; 2])
            .collect();
        let is_peer_to_peer = links.iter().all(|&it| hubs(it) == [false; 2]);
        let mean = |hub_sees: Direction| {
            let is_wanted =
                |link: &LinkId| is_peer_to_peer || is_hub(hub_sees.host_of(game.route(*link)));
            mean_of_pairs(self, links.iter().copied().filter(is_wanted).collect())
        };
        let (down, down_payload_kbit_s) = mean(Direction::Out);
        PairMeans {
            is_peer_to_peer,
            is_local: links
                .iter()
                .all(|&it| self.capture().link(it).key().is_local()),
            down,
            up: mean(Direction::In).0,
            down_payload_kbit_s,
        }
    }
}

/// What the mean pair of hosts sends over these links during play, and the payload's part of it in kbit/s.
fn mean_of_pairs(analysis: &Measurement, links: Vec<LinkId>) -> (Total, f64) {
    let game = analysis.game();
    let mut pairs: BTreeMap<[HostId; 2], Vec<TimeRange>> = BTreeMap::new();
    let (mut packets, mut bytes, mut payload) = (0.0, 0.0, 0.0);
    for link in links {
        let (route, play) = (game.route(link), analysis.rates.link_play(link));
        pairs
            .entry([route.from, route.to])
            .or_default()
            .extend(&play.stretches);
        packets += play.packets as f64;
        bytes += play.ip_bytes as f64;
        payload += play.payload_bytes as f64;
    }
    let stretches: Vec<TimeRange> = pairs
        .into_values()
        .flat_map(|own| merge_ranges(own, 0))
        .collect();
    let seconds = mean_seconds(&stretches);
    let mean = Total {
        kbit_s: kbit(bytes) / seconds,
        pkt_s: packets / seconds,
    };
    (mean, kbit(payload) / seconds)
}
