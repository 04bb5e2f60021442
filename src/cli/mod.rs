//! The command line.

mod budget;
mod bytes;
mod common;
mod compare;
mod explain;
mod field_levers;
mod fields;
mod gate;
mod help;
mod infer;
mod init;
mod interrupt;
mod join;
mod live;
mod messages;
mod model;
mod output;
mod phases;
mod plan;
mod project;
mod report;
mod trend;
mod whatif;
mod window;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::base::show;
use crate::rules::RuleId;
use crate::sample::SAMPLES;

const EXAMPLES: &str = "\
Examples:
  wiregrove match.pcapng                           open the window
  wiregrove report match.pcapng --server-up 512    the verdict, with a budget for the server
  wiregrove init match.pcapng -o wiregrove.toml    a profile that holds later runs to this one
  wiregrove compare old.json match.pcapng --max-increase 5
  wiregrove help plan                              the flags of one command

Exit status: 0 pass, 1 fail, 3 inconclusive, 2 the job could not be done.";

/// Analyses packet captures of multiplayer games: who talks to whom, at what rate, within what budget, and what is wasted
#[derive(Parser)]
#[command(name = "wiregrove", version, after_help = EXAMPLES, args_conflicts_with_subcommands = true, max_term_width = 110)]
struct Arguments {
    #[command(flatten)]
    window: window::WindowArgs,
    #[command(subcommand)]
    command: Option<Subcommands>,
    /// Say on standard error why each flow was recognised and classed as it was
    #[arg(long, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Subcommands {
    /// Print the verdict, each host's rates and the warnings
    Report(report::ReportArgs),
    /// Turn a good run into a profile: its game, its players, and budgets with headroom
    Init(init::InitArgs),
    /// List the fixes that get the game within budget with the least delay
    Plan(plan::PlanArgs),
    /// Show what changed at one moment, against the seconds before
    Explain(explain::ExplainArgs),
    /// List a match's phases, or compare two of them by message
    Phases(phases::PhasesArgs),
    /// Chart many nights' reports, and tell their steps from their creep
    Trend(trend::TrendArgs),
    /// Pair the packets of captures from both ends, for exact loss and delay
    Join(join::JoinArgs),
    /// Follow a capture as it is made, from a pipe, a growing file or an interface
    Watch(live::WatchArgs),
    /// Capture while a command runs, then print the report
    Record(live::RecordArgs),
    /// Record with no driver, between players and a server, on a bad network if asked
    Relay(Box<live::RelayArgs>),
    /// Run a playtest on a ladder of bad networks, and say how the game reacted
    Rehearse(live::RehearseArgs),
    /// List the interfaces that can be captured on, with their activity
    Interfaces(live::InterfacesArgs),
    #[command(name = crate::live::GUARD_COMMAND, hide = true)]
    Guard {
        program: OsString,
        arguments: Vec<OsString>,
    },
    /// List the rules, or explain one
    Rules { rule: Option<String> },
    /// NetGrove's worksheet: each client's share of the host's link
    Budget(budget::BudgetArgs),
    /// Replay a capture through a fix or a slow link
    Whatif(whatif::WhatIfArgs),
    /// Show what each payload offset does, and the costliest strings
    Bytes(bytes::BytesArgs),
    /// Show what each type of message costs
    Messages(messages::MessagesArgs),
    /// Show what each field of a message costs, and how often it changes
    Fields(fields::FieldsArgs),
    /// Print the header inferred for an unknown protocol, ready to paste into a profile
    Infer(infer::InferArgs),
    /// Compare two runs, each a capture or a saved JSON report
    Compare(compare::CompareArgs),
    /// Project bandwidth and cost to other player counts
    Project(project::ProjectArgs),
    /// Fit traffic models, and generate captures from them
    #[command(subcommand)]
    Model(model::ModelCommand),
    /// Write a built-in sample capture
    Sample {
        #[arg(value_parser = SAMPLES.map(|(name, _)| name))]
        name: String,
        /// The pcapng file to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages, for a package
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

type ExitStatus = u8;

pub fn main() -> ExitCode {
    interrupt::install();
    // Windows shells leave `*.pcapng` for the program to expand.
    let words = with_command_first(with_netgrove_spelling(wild::args_os().collect()));
    let matches = help::grouped_by_job(Arguments::command()).get_matches_from(words);
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if arguments.verbose {
        log_reasons();
    }
    match check_output(&matches).and_then(|()| run(arguments)) {
        Ok(status) => ExitCode::from(status),
        Err(error) => {
            let message: Vec<String> = format!("{error:#}").lines().map(show::inert).collect();
            let style = anstyle::AnsiColor::Red.on_default().bold();
            writeln!(
                anstream::stderr(),
                "{style}error:{style:#} {}",
                message.join("\n")
            )
            .ok();
            ExitCode::from(2)
        }
    }
}

/// Only our own events: the window's libraries have many.
fn log_reasons() {
    use tracing_subscriber::prelude::*;
    let ours =
        tracing_subscriber::filter::Targets::new().with_target("wiregrove", tracing::Level::DEBUG);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let lines = lines.without_time().with_level(false).with_target(false);
    tracing_subscriber::registry().with(lines).with(ours).init();
}

/// Refuses a bad `-o` before the work is done. Every other path that a command takes is an input, so a new flag is
/// protected unasked.
fn check_output(mut matches: &ArgMatches) -> Result<()> {
    let mut command = "";
    while let Some(inner) = matches.subcommand() {
        (command, matches) = inner;
    }
    let paths = |id: &str| {
        matches
            .try_get_many::<PathBuf>(id)
            .ok()
            .flatten()
            .into_iter()
            .flatten()
    };
    let endings: &[&str] = match command {
        "report" | "watch" | "record" | "relay" | "rehearse" => {
            &["txt", "json", "html", "htm", "csv", "xml", "md"]
        }
        "fit" => &["json"],
        "infer" | "init" => &["toml", "txt", "json"],
        "generate" | "sample" => &["pcapng", "pcap", "cap"],
        _ => &["txt", "json", "html", "htm", "md"],
    };
    let states_format = command != "watch"
        && matches
            .try_get_raw("format")
            .is_ok_and(|format| format.is_some());
    for output in paths("output").filter(|output| {
        !states_format && command != "export" && !crate::formats::may_be_capture(output)
    }) {
        crate::files::check_ending(output, endings)?;
    }
    let mut inputs: Vec<PathBuf> = Vec::new();
    for input in matches
        .ids()
        .filter(|id| *id != "output")
        .flat_map(|id| paths(id.as_str()))
    {
        inputs.push(input.clone());
        inputs.extend(crate::tools::traffic_model::ns2::files_of(input));
    }
    paths("output").try_for_each(|output| {
        let written = [output.clone()].into_iter().chain(
            output
                .is_dir()
                .then(|| crate::tools::traffic_model::ns2::files_of(output))
                .into_iter()
                .flatten(),
        );
        written.into_iter().try_for_each(|file| {
            crate::files::protect_inputs(&file, inputs.iter().map(PathBuf::as_path))
        })
    })
}

/// `-report OUT CAPTURE` is `report -o OUT CAPTURE`.
fn with_netgrove_spelling(mut arguments: Vec<OsString>) -> Vec<OsString> {
    if arguments
        .get(1)
        .is_some_and(|first| first.eq_ignore_ascii_case("-report"))
    {
        arguments.splice(1..2, ["report", "-o"].map(OsString::from));
    }
    arguments
}

fn run(arguments: Arguments) -> Result<ExitStatus> {
    let Some(command) = arguments.command else {
        return arguments.window.open().map(|()| 0);
    };
    match command {
        Subcommands::Report(report) => return report.run(),
        Subcommands::Plan(plan) => return plan.run(),
        Subcommands::Explain(explain) => explain.run()?,
        Subcommands::Phases(phases) => phases.run()?,
        Subcommands::Init(init) => init.run()?,
        Subcommands::Trend(trend) => return trend.run(),
        Subcommands::Join(join) => join.run()?,
        Subcommands::Watch(watch) => return watch.run(),
        Subcommands::Record(record) => return record.run(),
        Subcommands::Relay(relay) => return relay.run(),
        Subcommands::Rehearse(rehearse) => return rehearse.run(),
        Subcommands::Interfaces(interfaces) => interfaces.run()?,
        Subcommands::Guard { program, arguments } => {
            let guardian = crate::live::Guardian::default();
            interrupt::wind_down_with(guardian.stopper());
            return Ok(u8::from(!guardian.run(&program, &arguments)?));
        }
        Subcommands::Compare(compare) => return compare.run(),
        Subcommands::Rules { rule: None } => output::print_page(&crate::page::rules::list())?,
        Subcommands::Rules { rule: Some(id) } => output::print_page(&crate::page::rules::explain(
            id.parse::<RuleId>().map_err(anyhow::Error::msg)?.rule(),
        ))?,
        Subcommands::Budget(budget) => budget.run()?,
        Subcommands::Whatif(whatif) => return whatif.run(),
        Subcommands::Bytes(bytes) => bytes.run()?,
        Subcommands::Messages(messages) => messages.run()?,
        Subcommands::Fields(fields) => fields.run()?,
        Subcommands::Infer(infer) => infer.run()?,
        Subcommands::Project(project) => project.run()?,
        Subcommands::Model(command) => command.run()?,
        Subcommands::Sample { name, output } => {
            for (_, sample) in SAMPLES.iter().filter(|(known, _)| *known == name) {
                crate::files::write_bytes(&output, &sample.pcapng()?)?;
            }
        }
        Subcommands::ManPages { folder } => clap_mangen::generate_to(Arguments::command(), folder)?,
        Subcommands::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "wiregrove", &mut script);
            output::deliver(None, |out, _| Ok(out.write_all(&script)?))?;
        }
    }
    Ok(0)
}

/// A flag before the command would be the window's, and make the command a file's name.
fn with_command_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    if let [_, flag, word, ..] = &mut arguments[..]
        && flag == "--verbose"
        && !word.as_encoded_bytes().starts_with(b"-")
    {
        std::mem::swap(flag, word);
    }
    arguments
}
