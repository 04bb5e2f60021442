//! The view as a shared file carries it. Hosts and links go by their addresses, since ids differ from file to file.

use serde::{Deserialize, Serialize};

use super::{CompareMode, FieldsFocus, List, Selection, Tab, ViewChange, ViewState};
use crate::analysis::{Analysis, Heading};
use crate::base::units::{Nanos, TimeRange};
use crate::capture::LinkId;
use crate::fixes::Fix;
use crate::fixes::queue::Bottleneck;
use crate::game::HostId;
use crate::metrics::Direction;
use crate::planning::whatif::WhatIf;
use crate::planning::{LinkSelection, PlanStep};
use crate::rules::Subject;

/// Times are in nanoseconds on the original's clock.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SharedView {
    view: Option<[Nanos; 2]>,
    range: Option<[Nanos; 2]>,
    playhead: Option<Nanos>,
    filter: String,
    tab: Tab,
    list: List,
    against: CompareMode,
    fields: FieldsFocus,
    /// The graph's, by its name.
    pub figure: String,
    selection: Option<String>,
    /// The rule of the open warning, which is about the selection, and whether about a host's download.
    warning: Option<(String, bool)>,
    /// `None` where none has been made.
    plan: Option<SharedPlan>,
}

#[derive(Serialize, Deserialize)]
struct SharedPlan {
    steps: Vec<SharedStep>,
    levers: Fix,
    player_link: Option<Bottleneck>,
    server_link: Option<Bottleneck>,
}

/// With neither a direction nor links, it is for all.
#[derive(Serialize, Deserialize)]
struct SharedStep {
    fix: Fix,
    direction: Option<Heading>,
    links: Option<Vec<String>>,
}

fn link_name(analysis: &Analysis, link: LinkId) -> String {
    let link = analysis.capture().link(link);
    format!("{} {} to {}", link.transport, link.from, link.to)
}

fn name(analysis: &Analysis, selection: Selection) -> Option<String> {
    match selection {
        Selection::Nothing => None,
        Selection::Host(host) => Some(analysis.game().host(host).end.to_string()),
        Selection::Link(link) => Some(link_name(analysis, link)),
    }
}

impl SharedView {
    pub(crate) fn of(state: &ViewState, analysis: &Analysis, figure: &str) -> Self {
        let step = |it: &PlanStep| SharedStep {
            fix: it.fix.clone(),
            direction: if let LinkSelection::Direction(heading) = it.reach {
                Some(heading)
            } else {
                None
            },
            links: if let LinkSelection::Links(links) = &it.reach {
                Some(
                    links
                        .iter()
                        .map(|&link| link_name(analysis, link))
                        .collect(),
                )
            } else {
                None
            },
        };
        let question = &state.question;
        Self {
            view: Some([state.view.start, state.view.end]),
            range: state.range.map(|it| [it.start, it.end]),
            playhead: state.playhead,
            filter: state.filter.clone(),
            tab: state.tab,
            list: state.list,
            against: state.against,
            fields: state.fields.clone(),
            figure: figure.to_owned(),
            selection: name(analysis, state.selection),
            warning: state.warning.map(|(rule, subject)| {
                (
                    rule.to_string(),
                    matches!(subject, Subject::Host(_, Some(Direction::In))),
                )
            }),
            plan: (!state.wants_plan).then(|| SharedPlan {
                steps: question.steps.iter().map(step).collect(),
                levers: question.levers.clone(),
                player_link: question.player_link,
                server_link: question.server_link,
            }),
        }
    }

    /// What names nothing in the capture, or is out of bounds, is left out.
    pub(crate) fn restore(self, state: &mut ViewState, analysis: &Analysis) {
        let (capture, span) = (analysis.capture(), analysis.capture().span());
        let links = || LinkId::first(capture.links.len());
        let within = |times: [Nanos; 2]| {
            let [start, end] = times.map(|it| it.clamp(span.start, span.end));
            TimeRange::new(start, end.max(start))
        };
        let hosts = HostId::first(analysis.game().hosts.len()).map(Selection::Host);
        let mut all = hosts.chain(links().map(Selection::Link));
        let selection = all
            .find(|&it| name(analysis, it) == self.selection)
            .unwrap_or_default();
        let changes = [
            ViewChange::Select(selection),
            ViewChange::SetRange(self.range.map(within)),
            ViewChange::SetFilter(crate::base::show::inert(&self.filter)),
        ];
        let view = self.view.map(|it| ViewChange::SetView(within(it)));
        changes
            .into_iter()
            .chain(view)
            .for_each(|it| state.apply(it, analysis));
        state.playhead = self.playhead.filter(|&it| span.contains(it));
        (state.tab, state.list, state.against, state.fields) =
            (self.tab, self.list, self.against, self.fields);
        state.warning = self.warning.and_then(|(rule, is_download)| {
            let rule: crate::rules::RuleId = rule.parse().ok()?;
            let direction = if is_download {
                Direction::In
            } else {
                Direction::Out
            };
            match selection {
                Selection::Link(link) => Some((rule, Subject::Link(link))),
                Selection::Host(host) => Some((
                    rule,
                    Subject::Host(host, rule.is_about_budget().then_some(direction)),
                )),
                Selection::Nothing => None,
            }
        });
        let step = |it: SharedStep| PlanStep {
            fix: it.fix,
            reach: match (it.links, it.direction) {
                (Some(names), _) => LinkSelection::Links(
                    links()
                        .filter(|&link| names.contains(&link_name(analysis, link)))
                        .collect(),
                ),
                (None, direction) => direction.map_or(LinkSelection::All, LinkSelection::Direction),
            },
        };
        let question = self.plan.map(|it| WhatIf {
            steps: it.steps.into_iter().map(step).collect(),
            levers: it.levers,
            player_link: it.player_link,
            server_link: it.server_link,
        });
        if let Some(question) = question.filter(|it| it.check().is_ok()) {
            (state.question, state.wants_plan) = (question, false);
        }
    }
}
