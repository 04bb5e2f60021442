//! One fix on some links: a step of a plan.

use crate::analysis::{Analysis, Heading};
use crate::base::show;
use crate::capture::LinkId;
use crate::fixes::Fix;
use crate::game::Class;
use crate::rules::FindingGroup;

/// Which game links a step applies to.
#[derive(Clone, Debug, PartialEq)]
pub enum LinkSelection {
    All,
    Direction(Heading),
    /// In order.
    Links(Vec<LinkId>),
}

/// A fix, with the links that it applies to.
#[derive(Clone, Debug, PartialEq)]
pub struct PlanStep {
    pub fix: Fix,
    pub reach: LinkSelection,
}

/// What one step of a plan saves, and the delay that it adds.
#[derive(Clone, serde::Serialize)]
pub struct StepResult {
    pub fix: String,
    pub kind: super::FixKind,
    /// The type of message that it is about, and the fields of that.
    pub message: Option<String>,
    pub fields: Vec<String>,
    /// The engine's setting or call that does it.
    pub how: Option<&'static str>,
    /// What it gives up, beside delay.
    pub error: Option<String>,
    /// After the steps before it.
    pub saving_kbit_s: f64,
    /// On its links, with the steps before it.
    pub max_added_delay_ms: f64,
}

impl PlanStep {
    pub fn everywhere(fix: Fix) -> Self {
        let reach = LinkSelection::All;
        Self { fix, reach }
    }

    /// The fixes of a warning, each on the links that it was proposed for, so that they save what the warning states.
    /// Each type of message gets a step of its own.
    pub fn fixing(analysis: &Analysis, group: &FindingGroup) -> Vec<Self> {
        let mut proposals: Vec<(Fix, Vec<LinkId>)> = Vec::new();
        for finding in group
            .members
            .iter()
            .map(|&at| &analysis.judgement.findings[at])
        {
            let (Some(fix), Some(link)) = (&finding.fault.fix, finding.subject.link()) else {
                continue;
            };
            let types = fix.messages.iter().map(|it| Fix::on_message(&it.0, it.1));
            let types = types.chain(
                fix.fields
                    .chunk_by(|a, b| a.message == b.message)
                    .map(Fix::on_fields),
            );
            for part in
                types.chain((fix.messages.is_empty() && fix.fields.is_empty()).then(|| fix.clone()))
            {
                match proposals.iter_mut().find(|(known, _)| *known == part) {
                    Some((_, links)) => links.push(link),
                    None => proposals.push((part, vec![link])),
                }
            }
        }
        proposals.sort_by_cached_key(|(fix, _)| fix.words());
        let step = |(fix, mut links): (Fix, Vec<LinkId>)| {
            links.sort_unstable();
            let reach = LinkSelection::Links(links);
            Self { fix, reach }
        };
        proposals.into_iter().map(step).collect()
    }

    pub fn applies(&self, analysis: &Analysis, link: LinkId) -> bool {
        analysis.game().route(link).class == Class::Game
            && match &self.reach {
                LinkSelection::All => true,
                LinkSelection::Direction(direction) => analysis.heading_of(link) == *direction,
                LinkSelection::Links(links) => links.binary_search(&link).is_ok(),
            }
    }

    /// "Send snapshot at most 14 times a second, to players".
    pub fn words(&self, analysis: &Analysis) -> String {
        let what = show::capitalised(&self.fix.words());
        let links = match &self.reach {
            LinkSelection::All => return what,
            LinkSelection::Direction(direction) => return format!("{what}, {direction}"),
            LinkSelection::Links(links) => links,
        };
        let whom = links
            .first()
            .map_or(Heading::ToPlayers, |&link| analysis.heading_of(link));
        let goes_along = |&link: &LinkId| analysis.heading_of(link) == whom;
        let all = analysis.game_links().filter(goes_along).count();
        match links.len() {
            some if some < all => format!("{what}, {whom} ({some} of {all} links)"),
            _ => format!("{what}, {whom}"),
        }
    }
}
