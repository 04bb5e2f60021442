//! The game at other player counts, and what it costs to serve.

mod growth;
pub(crate) mod page;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::Serialize;

use self::growth::{ObservedGrowth, line};
use crate::analysis::{Doubt, DoubtKind, Hosting, Measurement, PairMeans, Total};
use crate::capture::LinkId;
use crate::game::HostId;
use crate::metrics::Direction;
use crate::metrics::budget::{Budget, most_partners_at_once};

/// The mean player of one capture, and its busiest hosts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct PlayerRates {
    /// The clients of the largest match, or all peers.
    pub players: u32,
    /// How many played in the mean player's match. `None` where the capture shows one player and not its fellows.
    pub match_size: Option<f64>,
    /// The most that one server had at once, over all its matches.
    pub players_of_server: u32,
    pub observed: Option<ObservedGrowth>,
    pub is_peer_to_peer: bool,
    /// What one player gets from the server or from one peer, and sends to it.
    pub down: Total,
    pub up: Total,
    /// The part of `down` that is payload.
    pub down_payload_kbit_s: f64,
    /// The most game and voice that any such host kept up for as long as `over-budget` asks, in kbit/s: up, then down.
    pub busiest_server: [f64; 2],
    pub busiest_player: [f64; 2],
}

impl PlayerRates {
    /// The means are of play alone, since a level download says nothing about a match.
    pub fn of(analysis: &Measurement) -> Result<Self> {
        analysis.require_game()?;
        let game = analysis.game();
        let PairMeans {
            is_peer_to_peer,
            is_local,
            down,
            up,
            down_payload_kbit_s,
        } = analysis.pair_means();
        let partners = most_partners_at_once(game).into_values().max().unwrap_or(1);
        let matches = growth::matches(analysis);
        let largest = matches.iter().map(|it| it.headcount.most_at_once()).max();
        let players = if is_peer_to_peer {
            partners + 1
        } else {
            largest.unwrap_or(1).max(1)
        };
        // On loopback every player is in the capture.
        let sees_all = players > 1 || is_local;
        Ok(Self {
            players,
            match_size: sees_all.then(|| growth::mean_size(&matches)),
            players_of_server: partners,
            observed: growth::observe(analysis, &matches).filter(|_| !is_peer_to_peer),
            is_peer_to_peer,
            down,
            up,
            down_payload_kbit_s,
            busiest_server: Direction::BOTH.map(|direction| busiest(analysis, direction, true)),
            busiest_player: Direction::BOTH.map(|direction| busiest(analysis, direction, false)),
        })
    }

    pub fn observed_in_messages(&self) -> Option<ObservedGrowth> {
        self.observed
            .filter(|it| matches!(it, ObservedGrowth::Messages { .. }))
    }

    /// A constant, and a part for each player that a snapshot describes.
    fn quadratic_download(&self) -> Result<[f64; 2]> {
        let unknown = "the capture shows one player, and not how many were in its match. Say so with `--match-players N`";
        // A peer's packets describe one player, and a server's all of them.
        let described = if self.is_peer_to_peer {
            1.0
        } else {
            self.match_size.context(unknown)?
        };
        let growing = match self.observed {
            Some(ObservedGrowth::Messages { packets_grow: true }) => self.down.kbit_s,
            _ => self.down_payload_kbit_s,
        };
        Ok([self.down.kbit_s - growing, growing / described])
    }

    /// What a player sends a hub and gets from it at the busiest. In a mesh, what goes to and comes from one peer.
    pub fn busiest_pair(&self) -> [f64; 2] {
        let partners = if self.is_peer_to_peer {
            self.players - 1
        } else {
            1
        };
        self.busiest_player
            .map(|kbit_s| kbit_s / f64::from(partners.max(1)))
    }

    /// A hub's busiest upload and download, for each of its players.
    pub fn busiest_hub_share(&self) -> [f64; 2] {
        let [up, down] = self.busiest_pair();
        if self.is_peer_to_peer {
            [down, up]
        } else {
            self.busiest_server
                .map(|kbit_s| kbit_s / f64::from(self.players_of_server))
        }
    }
}

fn busiest(analysis: &Measurement, direction: Direction, of_hubs: bool) -> f64 {
    let game = analysis.game();
    let mut by_host: BTreeMap<HostId, Vec<LinkId>> = BTreeMap::new();
    for link in analysis.judged_links() {
        let host = direction.host_of(game.route(link));
        if game.host(host).role.is_in_game() && game.host(host).role.is_hub() == of_hubs {
            by_host.entry(host).or_default().push(link);
        }
    }
    by_host
        .par_iter()
        .map(|(_, links)| analysis.sustained_kbit_s(links))
        .reduce(|| 0.0, f64::max)
}

/// How traffic grows with the number of players.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GrowthModel {
    /// Each player's link stays as measured, so a server's traffic grows as n.
    Linear,
    /// Snapshots describe every player, so it grows as n squared.
    Quadratic,
    /// A line through several player counts, of several captures or of one.
    Fitted,
}

/// The assumptions of a projection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ProjectionOptions {
    /// `None` takes what the capture shows, or else both.
    pub growth: Option<GrowthModel>,
    /// How many played in the first capture's match, where it does not show them all.
    pub match_players: Option<u32>,
    /// A count to add to the usual ones, and to price.
    pub players: Option<u32>,
    pub concurrent: f64,
    pub price_per_gb: f64,
}

impl Default for ProjectionOptions {
    fn default() -> Self {
        Self {
            growth: None,
            match_players: None,
            players: None,
            concurrent: Hosting::default().concurrent,
            price_per_gb: Hosting::default().price_per_gb,
        }
    }
}

/// The rates at one player count, in kbit/s.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ProjectedRow {
    pub players: u32,
    pub server_up: f64,
    pub server_down: f64,
    pub client_up: f64,
    pub client_down: f64,
    /// `None` where the profile has no budget to hold it against.
    pub client_server_fits: Option<bool>,
    pub peer_each_way: f64,
    pub peer_to_peer_fits: Option<bool>,
}

/// The game at other player counts, and its bill.
#[derive(Clone, Debug, Serialize)]
pub struct Projection {
    pub growth: GrowthModel,
    pub measured: Vec<PlayerRates>,
    /// A player's download, then upload, in kbit/s: a constant and a part for each player in the match.
    pub per_player: [[f64; 2]; 2],
    pub rows: Vec<ProjectedRow>,
    /// At the count that was asked for, or else measured.
    pub chosen: ProjectedRow,
    pub gb_per_player_hour: f64,
    pub concurrent: f64,
    pub price_per_gb: f64,
    pub monthly_bill: f64,
    /// Nothing shows the growth, and linear is only the least that it can be.
    pub is_open: bool,
    /// Then the same for quadratic growth, if the size of the match is known.
    pub if_quadratic: Option<Box<Self>>,
}

pub(crate) fn project(
    measured: &[PlayerRates],
    plan: ProjectionOptions,
    budget: Budget,
) -> Result<Projection> {
    plan.players.map(super::check_players).transpose()?;
    ensure!(
        (1.0..=1e9).contains(&plan.concurrent),
        "concurrent players must be from 1 to 1,000,000,000"
    );
    ensure!(
        (0.0..=1e6).contains(&plan.price_per_gb),
        "the price must be from 0 to 1,000,000 a GB"
    );
    plan.match_players.map(super::check_players).transpose()?;
    let mut measured = measured.to_vec();
    let first = measured
        .first_mut()
        .context("a projection needs a capture")?;
    if let Some(players) = plan.match_players {
        (first.players, first.match_size, first.observed) = (players, Some(players.into()), None);
    }
    let (first, is_fitted) = (*first, measured.len() > 1);
    ensure!(
        !is_fitted || measured.iter().any(|it| it.players != first.players),
        "all captures have {} players, so they show no growth",
        first.players
    );
    let fit = |rate: fn(&PlayerRates) -> f64| {
        let points = measured.iter().map(|it| (it.players.into(), rate(it)));
        line(&points.collect::<Vec<_>>())
    };
    let level_up = [first.up.kbit_s, 0.0];
    let (growth, per_player) = match (plan.growth, first.observed) {
        _ if is_fitted => (
            GrowthModel::Fitted,
            [fit(|it| it.down.kbit_s), fit(|it| it.up.kbit_s)],
        ),
        (None, Some(ObservedGrowth::Headcount(down))) => (GrowthModel::Fitted, [down, level_up]),
        (Some(GrowthModel::Quadratic), _) | (None, Some(_)) => (
            GrowthModel::Quadratic,
            [first.quadratic_download()?, level_up],
        ),
        _ => (GrowthModel::Linear, [[first.down.kbit_s, 0.0], level_up]),
    };
    let is_open = plan.growth.is_none() && growth == GrowthModel::Linear && !first.is_peer_to_peer;
    let if_quadratic = (is_open && first.match_size.is_some()).then(|| {
        let growth = Some(GrowthModel::Quadratic);
        project(&measured, ProjectionOptions { growth, ..plan }, budget).map(Box::new)
    });

    let row = |players| row(players, first, per_player, budget);
    let counts = [2, 4, 8, 16, 32, 64, 128]
        .into_iter()
        .chain(measured.iter().map(|it| it.players))
        .chain(plan.players);
    let chosen = row(plan.players.unwrap_or(first.players));
    let hosting = Hosting {
        concurrent: plan.concurrent,
        price_per_gb: plan.price_per_gb,
    };
    Ok(Projection {
        growth,
        is_open,
        if_quadratic: if_quadratic.transpose()?,
        measured: measured.clone(),
        per_player,
        rows: counts
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .map(row)
            .collect(),
        chosen,
        gb_per_player_hour: Hosting::gb_an_hour(chosen.client_down),
        concurrent: plan.concurrent,
        price_per_gb: plan.price_per_gb,
        monthly_bill: hosting.monthly_bill(chosen.client_down),
    })
}

/// The game at one player count. `per_player` is as in [`Projection`].
fn row(
    players: u32,
    first: PlayerRates,
    per_player: [[f64; 2]; 2],
    budget: Budget,
) -> ProjectedRow {
    let count = f64::from(players);
    let [down, up] = per_player.map(|[constant, each]| (constant + each * count).max(0.0));
    let fits = |pairs: &[(f64, Option<f64>)]| {
        pairs
            .iter()
            .filter_map(|&(rate, budget)| Some(rate <= budget?))
            .reduce(|a, b| a && b)
    };
    let [client_up, client_down] = budget.client(budget.players.unwrap_or(players + 1));
    let peer = up * (count - 1.0);
    // Budgets are held against the busiest stretch, which grows as the mean does.
    let [down_growth, up_growth] = per_player.map(|[constant, each]| {
        let measured = constant + each * f64::from(first.players);
        if measured > 0.0 {
            (constant + each * count).max(0.0) / measured
        } else {
            1.0
        }
    });
    let ([pair_up, pair_down], [hub_up, hub_down]) =
        (first.busiest_pair(), first.busiest_hub_share());
    let busiest_peer = if first.is_peer_to_peer {
        [pair_up, pair_down]
    } else {
        [pair_up; 2]
    };
    let busiest_peer = busiest_peer.map(|kbit_s| kbit_s * up_growth * (count - 1.0));
    ProjectedRow {
        players,
        server_up: down * count,
        server_down: up * count,
        client_up: up,
        client_down: down,
        client_server_fits: fits(&[
            (hub_up * down_growth * count, budget.server_up),
            (hub_down * up_growth * count, budget.server_down),
            (pair_up * up_growth, client_up),
            (pair_down * down_growth, client_down),
        ]),
        peer_each_way: peer,
        peer_to_peer_fits: fits(&[
            (busiest_peer[0], budget.player_up),
            (busiest_peer[1], budget.player_down),
        ]),
    }
}

impl Projection {
    /// At the chosen count, in the capture's own architecture.
    pub fn fits(&self) -> bool {
        let fits = if self.measured[0].is_peer_to_peer {
            self.chosen.peer_to_peer_fits
        } else {
            self.chosen.client_server_fits
        };
        fits != Some(false)
    }

    /// Where the growth is open, and decides whether it fits.
    pub fn doubt(&self) -> Option<Doubt> {
        let is_more = self.chosen.players > self.measured[0].players;
        let could_break = self
            .if_quadratic
            .as_ref()
            .map_or(is_more, |it| it.fits() != self.fits());
        let message = match self.if_quadratic {
            Some(_) => {
                "The verdict turns on whether each player's download grows with the players. Say so: `--growth linear` or `--growth quadratic`."
            }
            None => {
                "The capture shows one player, and not how many were in its match. Say so with `--match-players N`."
            }
        };
        let is_moot = self.if_quadratic.is_none() && !self.fits();
        (self.is_open && could_break && !is_moot).then(|| Doubt::new(DoubtKind::Ambiguous, message))
    }

    /// All game links at the chosen count, in the capture's own architecture.
    pub fn total(&self) -> Total {
        let (measured, players) = (self.measured[0], f64::from(self.chosen.players));
        match measured.is_peer_to_peer {
            true => Total {
                kbit_s: self.chosen.peer_each_way * players,
                pkt_s: measured.up.pkt_s * players * (players - 1.0),
            },
            false => Total {
                kbit_s: self.chosen.server_up + self.chosen.server_down,
                pkt_s: (measured.down.pkt_s + measured.up.pkt_s) * players,
            },
        }
    }
}
