//! `whatif`.

use super::ExitStatus;
use super::common::ScopeArgs;
use super::common::find_message;
use super::gate::FailOnArgs;
use super::output::{OutputArgs, with_progress_bar};
use super::project::GrowthArg;
use crate::analysis::Analysis;
use crate::fixes::messages::MessageLever;
use crate::fixes::queue::Bottleneck;
use crate::fixes::{Fix, SAFE_PAYLOAD};
use crate::payloads::method::Method;
use crate::planning::PlanStep;
use crate::planning::whatif::{self, WhatIf};
use crate::rules::RuleId;
use crate::tools::projection::{self, PlayerRates};
use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum CompressionArg {
    /// For each link, the best of lz4, code-table and delta
    Best,
    /// Each packet alone
    Lz4,
    /// Each packet alone
    Deflate,
    /// Deflate with its window kept across messages, as permessage-deflate does
    Stream,
    /// LZ4 with a dictionary trained on other packets
    Dictionary,
    /// A Huffman code trained on other packets
    CodeTable,
    /// Against the previous packet
    Delta,
    /// Against a reference snapshot
    Snapshot,
}

/// The arguments of `whatif`.
#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Examples:
  wiregrove whatif match.pcapng --coalesce-ms 10 --compress delta
  wiregrove whatif match.pcapng --fix uncoalesced-sends
  wiregrove whatif match.pcapng --link 64 --buffer 16000"
)]
pub(super) struct WhatIfArgs {
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// Try the fix that this rule's warnings state a saving for. Can be repeated
    #[arg(long, value_name = "RULE")]
    fix: Vec<String>,
    /// Send one type of message at most this often. Can be repeated, as can the next two
    #[arg(long, value_name = "MESSAGE=HZ", value_parser = message_rate)]
    message_hz: Vec<(String, f64)>,
    /// Send one type of message only when it changes
    #[arg(long, value_name = "MESSAGE")]
    on_change: Vec<String>,
    /// Do not send one type of message at all
    #[arg(long, value_name = "MESSAGE")]
    drop_message: Vec<String>,
    /// Hold each message up to this long, to share a packet
    #[arg(long, value_name = "MS")]
    coalesce_ms: Option<f64>,
    /// Send once this many messages wait
    #[arg(long, value_name = "N")]
    quorum: Option<u32>,
    /// The largest payload that aggregation builds
    #[arg(long, value_name = "BYTES", default_value_t = SAFE_PAYLOAD)]
    max_payload: u32,
    /// Send at most this often, keeping every payload
    #[arg(long, value_name = "HZ")]
    send_hz: Option<f64>,
    /// At the lower rate, send only the newest state
    #[arg(long, requires = "send_hz")]
    keep_newest: bool,
    /// Drop payloads that repeat one from the last second
    #[arg(long)]
    drop_repeats: bool,
    /// Compress the payloads
    #[arg(long, value_name = "METHOD")]
    compress: Option<CompressionArg>,
    /// For `--compress snapshot`, the packets from one reference to the next
    #[arg(long, value_name = "N", default_value_t = 10, requires = "compress")]
    snapshot_every: u32,
    /// Put each player's uplink and downlink through a queue of this rate
    #[arg(long, value_name = "KBIT")]
    link: Option<f64>,
    /// The same for the server
    #[arg(long, value_name = "KBIT")]
    server_link: Option<f64>,
    /// Each queue's buffer. Without it, nothing is dropped
    #[arg(long, value_name = "BYTES")]
    buffer: Option<u64>,
    /// Project the result to this many players. For a server's queue at other counts, see `model load`
    #[arg(long, value_name = "N", conflicts_with = "server_link")]
    players: Option<u32>,
    /// How traffic grows with players. By default what the capture shows, or else both
    #[arg(long, requires = "players")]
    growth: Option<GrowthArg>,
    /// How many played in the match, for a capture at one of its players
    #[arg(long, value_name = "N", requires = "players")]
    match_players: Option<u32>,
    #[command(flatten)]
    gate: FailOnArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    fields: super::field_levers::FieldLeverArgs,
}

fn message_rate(text: &str) -> Result<(String, f64), &'static str> {
    let parsed = text
        .rsplit_once('=')
        .and_then(|(name, hz)| Some((name.to_owned(), hz.parse().ok()?)));
    parsed.ok_or("write a message and a rate, like snapshot=10")
}

impl WhatIfArgs {
    /// The warnings' fixes, and then the levers on messages and on fields.
    fn steps(&self, analysis: &Analysis) -> Result<Vec<PlanStep>> {
        let mut steps = Vec::new();
        for id in &self.fix {
            let id: RuleId = id.parse().map_err(anyhow::Error::msg)?;
            let groups = || {
                analysis
                    .judgement
                    .groups
                    .iter()
                    .filter(|it| it.rule.id == id)
            };
            ensure!(groups().count() > 0, "{id} does not fire on this capture");
            let own: Vec<PlanStep> = groups()
                .flat_map(|it| PlanStep::fixing(analysis, it))
                .collect();
            ensure!(!own.is_empty(), "{id} has no fix that can be replayed");
            steps.extend(own);
        }
        let never = self.drop_message.iter().map(|it| (it, MessageLever::Never));
        let on_change = self.on_change.iter().map(|it| (it, MessageLever::OnChange));
        let rates = self.message_hz.iter();
        let slower = rates.map(|(name, hz)| (name, MessageLever::AtMost(*hz)));
        for (name, lever) in never.chain(on_change).chain(slower) {
            let links = analysis.game_links();
            let known: Vec<String> = links.flat_map(|it| analysis.message_names(it)).collect();
            let name = &find_message(name, known)?;
            steps.push(PlanStep::everywhere(Fix::on_message(name, lever)));
        }
        steps.extend(self.fields.steps(analysis)?);
        Ok(steps)
    }

    fn question(&self) -> Result<WhatIf> {
        let compression = self.compress.map(|method| match method {
            CompressionArg::Best => Method::Best,
            CompressionArg::Lz4 => Method::Lz4,
            CompressionArg::Deflate => Method::Deflate,
            CompressionArg::Stream => Method::Stream,
            CompressionArg::Dictionary => Method::Dictionary,
            CompressionArg::CodeTable => Method::CodeTable,
            CompressionArg::Delta => Method::Delta,
            CompressionArg::Snapshot => Method::Snapshot(self.snapshot_every),
        });
        ensure!(
            self.buffer.is_none() || self.link.or(self.server_link).is_some(),
            "--buffer needs --link or --server-link"
        );
        let [player_link, server_link] = [self.link, self.server_link].map(|rate| {
            rate.map(|kbit_s| Bottleneck {
                kbit_s,
                buffer_bytes: self.buffer,
            })
        });
        let question = WhatIf {
            levers: Fix {
                drop_repeats: self.drop_repeats,
                compression,
                send_hz: self.send_hz,
                keep_newest: self.keep_newest,
                coalesce_ms: self.coalesce_ms,
                quorum: self.quorum,
                max_payload: self.max_payload,
                ..Fix::NONE
            },
            steps: Vec::new(),
            player_link,
            server_link,
        };
        question.check()?;
        Ok(question)
    }

    pub(super) fn run(self) -> Result<ExitStatus> {
        let mut question = self.question()?;
        let fail_on = self.gate.terms(&self.scope).least_failing();
        let analysis = self.scope.analyse(&self.captures)?;
        let has_game = analysis.require_game().is_ok();
        if has_game {
            question.steps = self.steps(&analysis)?;
        }
        let answer = with_progress_bar(|progress| whatif::ask(&analysis, &question, progress))?;

        let mut budget = analysis.study.profile.policy.budget;
        // A larger match must fit the slow link too.
        if let Some((link, players)) = self.link.zip(self.players) {
            let own = budget.client(budget.players.unwrap_or(players.saturating_add(1)));
            [budget.player_up, budget.player_down] =
                own.map(|it| Some(it.map_or(link, |it| it.min(link))));
            budget.reserve = None;
        }
        let project = |players: u32| {
            let plan = projection::ProjectionOptions {
                growth: self.growth.map(Into::into),
                match_players: self.match_players,
                players: Some(players),
                ..Default::default()
            };
            // A replay has no messages to show the growth.
            let mut rates = PlayerRates::of(&answer.replayed)?;
            let real = PlayerRates::of(&analysis)?;
            rates.observed = rates.observed.or(real.observed_in_messages());
            projection::project(&[rates], plan, budget)
        };
        let projection = self.players.filter(|_| has_game).map(project).transpose()?;
        let page = match &projection {
            Some(projection) => {
                crate::tools::whatif::projected_page(&analysis, &answer, fail_on, projection)
            }
            None => crate::tools::whatif::page(&analysis, &answer, fail_on, None),
        };
        let data = crate::tools::whatif::json(&analysis, &answer, fail_on, projection.as_ref());
        self.output
            .deliver(&analysis.capture().name, &page, &data)?;
        let verdict = crate::tools::whatif::verdict(&answer, fail_on, projection.as_ref());
        Ok(self.gate.status(verdict))
    }
}
