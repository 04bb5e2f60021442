//! Five lines for somebody who decides what is done next, and reads no further.

use std::collections::BTreeSet;

use super::opening;
use crate::analysis::{Analysis, Hosting, Verdict};
use crate::base::show;
use crate::game::HostId;
use crate::metrics::Direction;
use crate::planning::PlanSummary;
use crate::render::{Block, Page};
use crate::report::Report;

/// The doubts that the first line has no room for follow.
pub(super) fn lines(report: &Report, plan: Option<&PlanSummary>) -> Page {
    let analysis = &report.analysis;
    let mut doubts = opening::doubts(report);
    let why = match (opening::failure(report), report.doubts.first()) {
        (Some(failure), _) => failure,
        (None, Some(doubt)) => {
            doubts.remove(0);
            doubt.message.clone()
        }
        (None, None) => "Every limit of the profile was checked, and holds.".to_owned(),
    };
    let mut lines = vec![("Why", why)];
    if analysis.game_links().next().is_some() {
        lines.extend([
            ("Bandwidth", bandwidth(analysis)),
            ("Players", players(report)),
            ("To do", to_do(report, plan)),
            ("Cost", cost(analysis)),
        ]);
    }
    [opening::verdict(report), vec![Block::Lines(lines)], doubts].concat()
}

fn bandwidth(analysis: &Analysis) -> String {
    let play = analysis.play();
    let means = format!(
        "The mean player gets {} kbit/s and sends {}.",
        show::brief(play.player_in_kbit_s),
        show::brief(play.player_out_kbit_s)
    );
    let shares = analysis.cast().flat_map(|host| {
        Direction::BOTH.map(|way| Some((analysis.budget_share(host, way)?, host, way)))
    });
    match shares.flatten().max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((share, host, way)) => format!(
            "{means} The tightest is {}'s {}, whose busiest second takes {} of its budget.",
            analysis.game().name(host),
            way.noun(),
            show::percent(share)
        ),
        None => format!("{means} No budget is set."),
    }
}

/// Their names, or only how many they are.
fn who(analysis: &Analysis, hosts: &BTreeSet<HostId>) -> String {
    const MOST_NAMED: usize = 3;
    match hosts.len() {
        ..=MOST_NAMED => show::listed(
            &hosts
                .iter()
                .map(|&it| analysis.game().name(it))
                .collect::<Vec<_>>(),
        ),
        count => show::counted(count, "player"),
    }
}

fn players(report: &Report) -> String {
    let analysis = &report.analysis;
    let game = analysis.game();
    let having = |is_it: fn(&crate::game::Outcome) -> bool| -> BTreeSet<HostId> {
        analysis
            .sessions()
            .filter(|it| is_it(&it.1.outcome))
            .map(|it| it.1.player)
            .collect()
    };
    let (dropped, turned_away) = (having(|it| it.is_dropped), having(|it| it.has_failed));
    let mut words = format!("{} played at once. ", show::count(analysis.play().players));
    words += &match dropped.len() {
        0 => "Nobody was dropped.".to_owned(),
        1 => format!("{} was dropped.", who(analysis, &dropped)),
        _ => format!("{} were dropped.", who(analysis, &dropped)),
    };
    if !turned_away.is_empty() {
        words += &format!(" {} failed to connect.", who(analysis, &turned_away));
    }
    let findings = analysis.judgement.findings.iter();
    let felt = findings.filter(|it| {
        it.rule.id.is_felt() && !it.rule.id.is_about_sessions() && !it.fault.is_inferred
    });
    let incidents = (report.story.incidents.iter()).filter(|it| it.is_beyond_rules());
    let hosts = (felt.clone().flat_map(|it| it.subject.hosts(game)).flatten())
        .chain(incidents.clone().flat_map(|it| it.hosts.clone()));
    let sufferers: BTreeSet<HostId> = hosts.filter(|&it| game.host(it).role.is_player()).collect();
    if !sufferers.is_empty() {
        let faults: BTreeSet<String> = (felt.map(|it| it.rule.title.to_lowercase()))
            .chain(incidents.map(|it| it.title().to_lowercase()))
            .collect();
        words += &format!(
            " {} had trouble: {}.",
            who(analysis, &sufferers),
            show::listed(&Vec::from_iter(faults))
        );
    }
    words
}

fn to_do(report: &Report, plan: Option<&PlanSummary>) -> String {
    let Some((plan, first)) = plan.and_then(|it| Some((it, it.steps.first()?))) else {
        return match report.analysis.judgement.groups.first() {
            Some(group) => format!(
                "Start with the first of the warnings: {}.",
                group.rule.title.to_lowercase()
            ),
            None => "Nothing.".to_owned(),
        };
    };
    let saving: f64 = plan.steps.iter().map(|it| it.saving_kbit_s).sum();
    let outcome = match (report.verdict, plan.verdict) {
        (_, None) => ", on a sample",
        (Verdict::Fail, Some(Verdict::Pass)) => ", and it would pass",
        (Verdict::Fail, Some(Verdict::Fail)) => ", which is not enough",
        _ => "",
    };
    let steps = if plan.steps.len() == 1 {
        "One fix saves".to_owned()
    } else {
        format!("{} fixes save", plan.steps.len())
    };
    format!(
        "{steps} {} of the traffic{outcome}. First: {}.",
        show::percent(saving / plan.before_kbit_s),
        first.fix
    )
}

fn cost(analysis: &Analysis) -> String {
    let means = analysis.pair_means();
    if means.is_peer_to_peer {
        return "The players send to each other, so there is no server's traffic to pay for."
            .to_owned();
    }
    let hosting = Hosting::default();
    format!(
        "{} a month for what servers send in matches like this, with {} players online and at ${} a GB.",
        show::dollars(hosting.monthly_bill(means.down.kbit_s)),
        show::brief(hosting.concurrent),
        hosting.price_per_gb
    )
}
