//! `wiregrove model`.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use clap::{Args, Subcommand};

use super::common::{Needs, ScopeArgs};
use super::output::{OutputArgs, deliver, tell, with_progress_bar};
use crate::analysis::Analysis;
use crate::base::show;
use crate::fixes::queue::Bottleneck;
use crate::formats;
use crate::tools::traffic_model::fit::{ModelledLinks, fit};
use crate::tools::traffic_model::generate::{self, GenerateOptions};
use crate::tools::traffic_model::ns2::{self, Ns2Trace};
use crate::tools::traffic_model::{Model, TrafficSource, by_players, fidelity, router};

/// The subcommands of `model`.
#[derive(Subcommand)]
#[command(after_help = "\
MODEL is a file, or one of counter-strike, openarena and teeworlds.

Examples:
  wiregrove model fit match.pcapng -o game.json
  wiregrove model generate game.json --seconds 600 --players 32 --seed 1 -o load.pcap
  wiregrove model load counter-strike --link 1544 --buffer 32000")]
pub(super) enum ModelCommand {
    /// Learn a model from a capture's game links
    Fit {
        #[arg(required = true, value_name = "CAPTURE")]
        captures: Vec<PathBuf>,
        /// The model file to write
        #[arg(short, long, value_name = "MODEL")]
        output: PathBuf,
        /// Each capture is a match with another number of players, and not a part of one
        #[arg(long)]
        by_players: bool,
        #[command(flatten)]
        links: LinkArgs,
    },
    /// Fit a model, and state its errors beside those of independent draws
    Check {
        #[arg(required = true, value_name = "CAPTURE")]
        captures: Vec<PathBuf>,
        #[arg(long, value_name = "K", default_value_t = 1)]
        seed: u64,
        #[command(flatten)]
        output: OutputArgs,
        #[command(flatten)]
        links: LinkArgs,
    },
    /// Write a capture of one server and its players, or of a mesh of peers
    #[command(allow_negative_numbers = true)]
    Generate {
        /// A model, a folder of ns-2 bucket files, or an ns-2 trace
        model: PathBuf,
        #[arg(long, value_name = "S", default_value_t = 60.0)]
        seconds: f64,
        #[arg(long, value_name = "N", default_value_t = 1)]
        players: u32,
        /// The same seed gives the same file
        #[arg(long, value_name = "K", default_value_t = 1)]
        seed: u64,
        /// The file to write: pcapng if its name ends so, or else pcap
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Write the size buckets, time buckets and trace that the 2001 ns-2 generator reads
    Export {
        #[arg(value_name = "MODEL|CAPTURE")]
        input: PathBuf,
        /// The folder to write them in
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        #[command(flatten)]
        links: LinkArgs,
    },
    /// Put more and more players through one router's queue
    #[command(allow_negative_numbers = true)]
    Load {
        model: PathBuf,
        /// The queue's rate
        #[arg(long, value_name = "KBIT")]
        link: f64,
        #[arg(long, value_name = "BYTES", default_value_t = router::USUAL_BUFFER)]
        buffer: u64,
        /// Where the table ends. By default, a little past what the link can hold
        #[arg(long, value_name = "N")]
        players: Option<u32>,
        #[arg(long, value_name = "K", default_value_t = 1)]
        seed: u64,
        #[command(flatten)]
        output: OutputArgs,
    },
}

/// The flags that choose the links to model.
#[derive(Args)]
pub(super) struct LinkArgs {
    /// Only this player's links, by name or address
    #[arg(long, value_name = "HOST")]
    player: Option<String>,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl LinkArgs {
    fn select(&self, captures: &[PathBuf]) -> Result<(Analysis, ModelledLinks)> {
        let analysis = self.scope.needing(Needs::Health(&[])).analyse(captures)?;
        analysis.require_game()?;
        let find = |name: &String| {
            analysis.game().host_called(name).ok_or_else(|| {
                let names: Vec<String> = analysis
                    .cast()
                    .take(20)
                    .map(|host| analysis.game().name(host))
                    .collect();
                anyhow!(
                    "there is no host `{name}`. {}",
                    show::suggestion(name, &names.iter().map(String::as_str).collect::<Vec<_>>())
                )
            })
        };
        let selection = ModelledLinks::new(&analysis, self.player.as_ref().map(find).transpose()?)?;
        Ok((analysis, selection))
    }
}

/// Without `players`, a model by players gives the traffic of its largest match.
fn source(path: &Path, players: Option<u32>) -> Result<TrafficSource> {
    if ns2::is_ns2(path) {
        return ns2::import(path);
    }
    let model = Model::find(path)?;
    if let Some((counts, players)) = model
        .player_counts()
        .zip(players)
        .filter(|(counts, players)| !counts.contains(players))
    {
        let nearest = players.clamp(*counts.start(), *counts.end());
        tell(&format!(
            "The model knows matches of {} to {} players, so each link has the traffic of {nearest}.",
            counts.start(),
            counts.end()
        ));
    }
    Ok(players.map_or_else(
        || TrafficSource::from(&model),
        |players| model.for_players(players),
    ))
}

fn fit_by_players(captures: &[PathBuf], links: &LinkArgs) -> Result<Model> {
    let fit_one = |capture: &PathBuf| {
        let (analysis, selection) = links.select(std::slice::from_ref(capture))?;
        let players = analysis.play().players;
        Ok((
            players,
            analysis.capture().name.clone(),
            fit(&analysis, &selection)?,
        ))
    };
    by_players::combine(captures.iter().map(fit_one).collect::<Result<_>>()?)
}

fn write_capture(source: &TrafficSource, request: GenerateOptions, output: &Path) -> Result<()> {
    request.check(source)?;
    let mut written = None;
    deliver(Some(output), |out, _| {
        let writer = formats::write::Writer::for_path(output, out)?;
        let packets =
            with_progress_bar(|progress| generate::write(source, request, writer, progress))?;
        written = Some(packets);
        Ok(())
    })?;
    written.inspect(|&packets| tell(&format!("Wrote {}.", show::counted(packets, "packet"))));
    Ok(())
}

impl ModelCommand {
    pub(super) fn run(self) -> Result<()> {
        match self {
            Self::Fit {
                captures,
                output,
                by_players,
                links,
            } => {
                let model = match by_players {
                    true => fit_by_players(&captures, &links)?,
                    false => links
                        .select(&captures)
                        .and_then(|(analysis, selection)| fit(&analysis, &selection))?,
                };
                deliver(Some(&output), |out, _| {
                    Ok(out.write_all(model.to_json()?.as_bytes())?)
                })?;
                tell(&model.description);
            }
            Self::Check {
                captures,
                seed,
                output,
                links,
            } => {
                let (analysis, selection) = links.select(&captures)?;
                let trials =
                    fidelity::try_model(&analysis, &selection, &fit(&analysis, &selection)?, seed);
                output.deliver(
                    &analysis.capture().name,
                    &crate::tools::traffic_model::page::fidelity(&trials),
                    &crate::tools::traffic_model::page::fidelity_json(&trials),
                )?;
            }
            Self::Generate {
                model,
                seconds,
                players,
                seed,
                output,
            } => {
                let request = GenerateOptions {
                    seconds,
                    players,
                    seed,
                };
                write_capture(&source(&model, Some(players))?, request, &output)?;
            }
            Self::Export {
                input,
                output,
                links,
            } => {
                let recording = if input == Path::new("-") || formats::is_capture(&input) {
                    let (analysis, selection) = links.select(&[input])?;
                    Ns2Trace::of_capture(&analysis, &selection)
                } else {
                    Ns2Trace::of_model(&source(&input, None)?, 1)
                };
                recording.export(&output)?;
            }
            Self::Load {
                model,
                link,
                buffer,
                players,
                seed,
                output,
            } => {
                let source = source(&model, None)?;
                let link = Bottleneck {
                    kbit_s: link,
                    buffer_bytes: Some(buffer),
                };
                let capacity = with_progress_bar(|progress| {
                    router::capacity(&source, link, players, seed, progress)
                })?;
                output.deliver(
                    "Router load",
                    &crate::tools::traffic_model::page::capacity(&capacity),
                    &capacity,
                )?;
            }
        }
        Ok(())
    }
}
