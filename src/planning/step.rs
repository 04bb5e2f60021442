//! One fix on some links: a step of a plan.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::analysis::{Analysis, Heading};
use crate::capture::LinkId;
use crate::fixes::Levers;
use crate::fixes::messages::MessageLever;
use crate::game::Class;
use crate::rules::{Group, Subject};
use crate::units::show::{self, brief};

#[derive(Clone, Debug, PartialEq)]
pub enum Fix {
    Packets(Levers),
    Message(String, MessageLever),
}

/// Which game links a step applies to.
#[derive(Clone, Debug, PartialEq)]
pub enum Reach {
    All,
    Direction(Heading),
    /// In order.
    Links(Vec<LinkId>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub fix: Fix,
    pub reach: Reach,
}

#[derive(Clone, serde::Serialize)]
pub struct StepAnswer {
    pub fix: String,
    /// After the steps before it.
    pub saving_kbit_s: f64,
    /// On its links, with the steps before it.
    pub max_added_delay_ms: f64,
}

impl Step {
    /// The fix of a warning, on its links alone, so that it saves what the warning states.
    pub fn fixing(analysis: &Analysis, group: &Group) -> Vec<Self> {
        let findings = || {
            group
                .members
                .iter()
                .map(|&at| &analysis.judgement.findings[at])
        };
        let mut links: Vec<LinkId> = findings()
            .filter_map(|it| {
                if let Subject::Link(link) = it.subject {
                    Some(link)
                } else {
                    None
                }
            })
            .collect();
        links.sort_unstable();
        let unchanged: BTreeSet<&String> = findings()
            .flat_map(|finding| &finding.fault.unchanged)
            .collect();
        let on_change = unchanged
            .into_iter()
            .map(|name| Fix::Message(name.clone(), MessageLever::OnChange));
        let fixes = findings()
            .find_map(|finding| finding.fault.fix)
            .map(Fix::Packets)
            .into_iter()
            .chain(on_change);
        fixes
            .map(|fix| Self {
                fix,
                reach: Reach::Links(links.clone()),
            })
            .collect()
    }

    pub fn check(&self) -> Result<()> {
        match self.fix {
            Fix::Packets(levers) => levers.check()?,
            Fix::Message(_, MessageLever::AtMost(hz)) => ensure!(
                (0.01..=1000.0).contains(&hz),
                "a message's rate must be from 0.01 to 1,000 Hz"
            ),
            Fix::Message(..) => {}
        }
        Ok(())
    }

    pub fn applies(&self, analysis: &Analysis, link: LinkId) -> bool {
        analysis.game().route(link).class == Class::Game
            && match &self.reach {
                Reach::All => true,
                Reach::Direction(direction) => analysis.direction_of(link) == *direction,
                Reach::Links(links) => links.binary_search(&link).is_ok(),
            }
    }

    /// "Send snapshot at most 14 times a second, to players".
    pub fn words(&self, analysis: &Analysis) -> String {
        let what = match &self.fix {
            Fix::Packets(levers) => lever_words(levers),
            Fix::Message(name, MessageLever::AtMost(hz)) => format!(
                "send {} at most {} times a second",
                show::inert(name),
                if *hz < 1.0 {
                    ((hz * 100.0).round() / 100.0).to_string()
                } else {
                    brief(*hz)
                }
            ),
            Fix::Message(name, MessageLever::OnChange) => {
                format!("send {} only when it changes", show::inert(name))
            }
            Fix::Message(name, MessageLever::Never) => {
                format!("stop sending {}", show::inert(name))
            }
        };
        let what = show::capitalised(&what);
        match &self.reach {
            Reach::All => what,
            Reach::Direction(direction) => format!("{what}, {direction}"),
            Reach::Links(links) => {
                let direction = links
                    .first()
                    .map_or(Heading::ToPlayers, |&link| analysis.direction_of(link));
                let all = analysis
                    .game_links()
                    .filter(|&link| analysis.direction_of(link) == direction)
                    .count();
                let part = if links.len() < all {
                    format!(" ({} of {all} links)", links.len())
                } else {
                    String::new()
                };
                format!("{what}, {direction}{part}")
            }
        }
    }

    /// What the saving takes for granted about the game.
    pub fn assumption(&self) -> Option<&'static str> {
        match self.fix {
            Fix::Packets(Levers {
                keep_newest: true, ..
            })
            | Fix::Message(_, MessageLever::AtMost(_)) => Some(
                "Sending less often assumes that each message replaces the one before, as state does and events do not.",
            ),
            Fix::Packets(Levers {
                drop_repeats: true, ..
            })
            | Fix::Message(_, MessageLever::OnChange) => Some(
                "Sending only what changed needs reliable delivery, or a repeat until it is acknowledged.",
            ),
            _ => None,
        }
    }
}

fn lever_words(levers: &Levers) -> String {
    let parts = [
        levers
            .drop_repeats
            .then(|| "drop repeated payloads".to_owned()),
        levers
            .compression
            .map(|method| format!("compress with {method}")),
        levers.send_hz.map(|hz| match levers.keep_newest {
            true => format!("send only the newest state, {} times a second", brief(hz)),
            false => format!("gather messages into {} sends a second", brief(hz)),
        }),
        match (levers.quorum, levers.coalesce_ms) {
            (Some(quorum), Some(ms)) => Some(format!(
                "put {quorum} messages in a packet, waiting up to {} ms",
                brief(ms)
            )),
            (Some(quorum), None) => Some(format!("put {quorum} messages in a packet")),
            (None, Some(ms)) => Some(format!(
                "hold messages up to {} ms to share a packet",
                brief(ms)
            )),
            (None, None) => None,
        },
    ];
    parts
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" and ")
}
