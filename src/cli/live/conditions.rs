//! The flags that say where a relay stands, and how bad its network is.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;

use crate::base::units::from_seconds;
use crate::formats::Way;
use crate::relay::{self, Change, Listen, RelayRequest, Schedule, Setting, Step};

#[derive(Args)]
pub(super) struct PlaceArgs {
    /// The game's server
    #[arg(long, value_name = "HOST:PORT")]
    to: String,
    /// Where the players are to connect, on loopback unless an address is given. In a range like 7778-7785, each port is one player
    #[arg(long, value_name = "[ADDRESS:]PORT")]
    listen: Listen,
    /// Another number gives other luck
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl PlaceArgs {
    pub(super) fn request(
        &self,
        schedule: Schedule,
        scope: &crate::cli::common::ScopeArgs,
    ) -> Result<RelayRequest> {
        Ok(RelayRequest {
            server: relay::server_address(&self.to)?,
            listen: self.listen.clone(),
            schedule: Schedule {
                seed: self.seed.unwrap_or(schedule.seed),
                ..schedule
            },
            keeps_dropped: false,
            sockets_per_player: scope.profile()?.file.game.sockets_per_player.unwrap_or(1),
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Conditions, for each player and direction")]
pub(super) struct ConditionArgs {
    /// A preset, or a TOML schedule. The other flags lie over it
    #[arg(long, value_name = "NAME|FILE")]
    network: Option<PathBuf>,
    /// Half of it goes each way
    #[arg(long, value_name = "MS")]
    rtt_ms: Option<f64>,
    /// Hold each datagram up to so much less or more
    #[arg(long, value_name = "MS")]
    jitter_ms: Option<f64>,
    #[arg(long, value_name = "PERCENT", value_parser = crate::cli::common::percent, help = "Lose this share at random")]
    loss: Option<f64>,
    /// Lose so many in a row, on average
    #[arg(long, value_name = "DATAGRAMS", requires = "loss")]
    burst: Option<f64>,
    #[arg(long, value_name = "PERCENT", value_parser = crate::cli::common::percent, help = "Deliver this share twice")]
    duplicate: Option<f64>,
    #[arg(long, value_name = "PERCENT", value_parser = crate::cli::common::percent, help = "Deliver this share after the next datagram")]
    reorder: Option<f64>,
    /// A cap, in IP bytes
    #[arg(long, value_name = "KBIT")]
    link: Option<f64>,
    /// How much may wait for the cap [default: 16000]
    #[arg(long, value_name = "BYTES")]
    buffer: Option<f64>,
    /// Drop IP packets that are longer
    #[arg(long, value_name = "BYTES")]
    mtu: Option<f64>,
    /// Cut the line for so long, once play is steady
    #[arg(long, value_name = "SECONDS", value_parser = super::watch::duration)]
    outage: Option<std::time::Duration>,
    /// Change the port that the server sees, once play is steady
    #[arg(long)]
    new_port: bool,
    /// Take play for steady so long after the server's first answer
    #[arg(long, value_name = "SECONDS", value_parser = super::watch::duration)]
    start_after: Option<std::time::Duration>,
    /// The flags above are only for this player, counted from 1
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    player: Option<u32>,
    /// The flags above are only for this direction
    #[arg(long)]
    direction: Option<Way>,
}

impl ConditionArgs {
    pub(super) fn schedule(&self) -> Result<Schedule> {
        use Setting::*;
        /// A week.
        const LONGEST_SECONDS: f64 = 604_800.0;
        let nanos =
            |time: std::time::Duration| from_seconds(time.as_secs_f64().min(LONGEST_SECONDS));
        let mut schedule = self
            .network
            .as_deref()
            .map(|it| Schedule::find(it, &[]))
            .transpose()?
            .unwrap_or_default();
        // A preset is one of the flags, and a schedule names its own players.
        for change in schedule
            .start
            .iter_mut()
            .filter(|_| self.network.as_ref().is_some_and(|it| !it.is_file()))
        {
            if let Some((preset, way)) = change
                .preset
                .take_if(|_| self.direction.is_some())
                .zip(self.direction)
            {
                let conditions = preset.conditions(way);
                change.settings = [RttMs, JitterMs, Loss, Link]
                    .map(|it| (Some(way), it, conditions[it]))
                    .into();
            }
            change.player = self.player;
        }
        let given = [
            (RttMs, self.rtt_ms),
            (JitterMs, self.jitter_ms),
            (Loss, self.loss),
            (Burst, self.burst),
            (Duplicate, self.duplicate),
            (Reorder, self.reorder),
            (Link, self.link),
            (Buffer, self.buffer),
            (Mtu, self.mtu),
        ];
        let change = |settings| Change {
            player: self.player,
            settings,
            ..Change::default()
        };
        let checked = |(setting, value): (Setting, Option<f64>)| {
            let value = setting
                .check(value?)
                .map_err(|advice| anyhow!("for --{}, {advice}", setting.key().replace('_', "-")));
            Some(value.map(|it| (self.direction, setting, it)))
        };
        schedule.start.push(change(
            given
                .into_iter()
                .filter_map(checked)
                .collect::<Result<_>>()?,
        ));
        schedule.steps.extend(self.outage.map(|it| Step {
            at: 0,
            length: Some(nanos(it)),
            change: change(vec![(self.direction, Outage, 1.0)]),
        }));
        schedule.steps.extend(self.new_port.then(|| Step {
            at: 0,
            length: None,
            change: Change {
                new_port: true,
                ..change(Vec::new())
            },
        }));
        schedule.start_after = self.start_after.map(nanos).or(schedule.start_after);
        Ok(schedule)
    }
}
