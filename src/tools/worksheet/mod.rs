//! NetGrove's budget worksheet, beside what a capture measured.

pub(crate) mod page;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::MAX_PLAYERS;
use super::projection::PlayerRates;
use crate::analysis::Measurement;
use crate::metrics::Direction;
use crate::metrics::budget::{most_players, per_client, population_above};

/// The uplink, reserve and players that a worksheet starts from. Rates are in kbit/s.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Inputs {
    pub link: f64,
    pub reserve: f64,
    /// The host included.
    pub players: u32,
}

/// A host's uplink, shared out among its clients.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Worksheet {
    pub link_kbit_s: f64,
    pub reserve_kbit_s: f64,
    pub players: u32,
    pub per_client_kbit_s: f64,
    /// Of the consoles of 2007, those with a faster uplink. `None` where that is under a tenth.
    pub population_share: Option<f64>,
    pub by_players: Vec<(u32, f64)>,
    pub measured: Option<WorksheetFit>,
}

/// How a measured game fits the worksheet.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct WorksheetFit {
    /// What the host sends to the mean client.
    pub per_client_kbit_s: f64,
    /// The most that it kept up to any client, with voice: what the verdict holds against a client's share.
    pub busiest_kbit_s: f64,
    pub most_players: u64,
    /// For the worksheet's players, with the reserve.
    pub host_up_kbit_s: f64,
    pub host_down_kbit_s: f64,
    /// Of the consoles of 2007, those that could host that.
    pub population_share: Option<f64>,
}

impl Worksheet {
    pub(crate) fn new(
        Inputs {
            link,
            reserve,
            players,
        }: Inputs,
        analysis: Option<&Measurement>,
    ) -> Result<Self> {
        ensure!(
            link > 0.0 && link <= 1e9,
            "the link must be above 0 and at most 1,000,000,000 kbit/s"
        );
        ensure!(
            (0.0..link).contains(&reserve),
            "the reserve must be 0 or more, and less than the link"
        );
        ensure!(
            (2..=MAX_PLAYERS).contains(&players),
            "there must be from 2 to 10,000 players, the host included"
        );
        let fit = |measured: PlayerRates| {
            let [up, down] = measured
                .busiest_hub_share()
                .map(|kbit_s| kbit_s * f64::from(players - 1) + reserve);
            let busiest_kbit_s = measured.busiest_pair()[Direction::In as usize];
            WorksheetFit {
                per_client_kbit_s: measured.down.kbit_s,
                busiest_kbit_s,
                most_players: most_players(link, reserve, busiest_kbit_s),
                host_up_kbit_s: up,
                host_down_kbit_s: down,
                population_share: population_above(up, Direction::Out)
                    .zip(population_above(down, Direction::In))
                    .map(|(a, b)| a.min(b)),
            }
        };
        Ok(Self {
            link_kbit_s: link,
            reserve_kbit_s: reserve,
            players,
            per_client_kbit_s: per_client(link, reserve, players),
            population_share: population_above(link, Direction::Out),
            by_players: [2, 4, 8, 12, 16, 20, 24, 28, 32, 64]
                .map(|players| (players, per_client(link, reserve, players)))
                .into(),
            measured: analysis.map(PlayerRates::of).transpose()?.map(fit),
        })
    }
}
