//! What a fix or a slow link would do.

use serde_json::{Value, json};

use crate::analysis::{Analysis, Doubt, Verdict};
use crate::base::show;
use crate::base::show::brief;
use crate::base::units::millis;
use crate::fixes::queue::Bottleneck;
use crate::game::HostId;
use crate::metrics::Direction;
use crate::metrics::series::Line;
use crate::page::parts::{MAX_ROWS, from_to, push_table};
use crate::page::tables::host_cell;
use crate::planning::PlanStep;
use crate::planning::whatif::{HostResult, LinkResult, WhatIf, WhatIfResult};
use crate::render::{Block, Cell, Chart, Page, Series, Table, Tint};
use crate::rules::{Finding, RuleId, Severity, Subject};
use crate::tools::change_percent;
use crate::tools::projection::Projection;

/// Each lever, with what it assumes.
fn levers(question: &WhatIf) -> Vec<String> {
    let levers = &question.levers;
    let slow = |who: &str, link: Bottleneck| {
        let buffer = crate::page::parts::buffer_words(link.buffer_bytes);
        format!(
            "{who} uplink and downlink is a queue of {} kbit/s with {buffer}.",
            brief(link.kbit_s)
        )
    };
    let within = format!("within {} bytes", show::count(levers.max_payload));
    let lines = [
        levers.drop_repeats.then(|| "Payloads that repeat one from the last second are dropped. A packet a second and the acknowledgements stay.".to_owned()),
        levers.compression.map(|method| format!("Payloads are compressed with {method}.")),
        levers.send_hz.map(|hz| match levers.keep_newest {
            true => format!("At most {} sends a second, each with only the newest state. This assumes that a payload replaces the ones before it.", brief(hz)),
            false => format!("At most {} sends a second. This assumes that every payload is still needed, so they share packets {within}.", brief(hz)),
        }),
        match (levers.coalesce_ms, levers.quorum) {
            (Some(ms), Some(quorum)) => Some(format!("Messages wait for {quorum} of them or {} ms, whichever comes first, {within}.", brief(ms))),
            (Some(ms), None) => Some(format!("Messages wait up to {} ms to share a packet, {within}.", brief(ms))),
            (None, Some(quorum)) => Some(format!("Messages wait until there are {quorum} of them, {within}.")),
            (None, None) => None,
        },
        crate::fields::words(&levers.fields).map(|it| format!("{}.", show::capitalised(&it))),
        levers.error().map(|it| format!("That leaves {it}.")),
        question.player_link.map(|link| slow("Each player's", link)),
        question.server_link.map(|link| slow("The server's", link)),
    ];
    let assumed: std::collections::BTreeSet<&str> = question
        .steps
        .iter()
        .filter_map(|it| it.fix.assumption())
        .collect();
    lines
        .into_iter()
        .flatten()
        .chain(assumed.into_iter().map(str::to_owned))
        .collect()
}

/// The worst budget that is still passed, by how much, and which messages are left to cut.
pub fn shortfall(analysis: &Analysis, answer: &WhatIfResult) -> Option<String> {
    const NAMED: usize = 4;
    let findings = answer.replayed.judgement.findings.iter();
    let over = findings.filter(|it| it.rule.id == RuleId::OverBudget);
    let worst = over.max_by(|a, b| a.fault.overshoot().total_cmp(&b.fault.overshoot()))?;
    let Subject::Host(host, Some(direction)) = worst.subject else {
        return None;
    };
    let game = analysis.game();
    let links = direction.judged_links_of(game, host);
    let is_cut = |name: &str| {
        let cuts = |step: &PlanStep| {
            (step
                .fix
                .messages
                .iter()
                .any(|(own, _)| own.eq_ignore_ascii_case(name))
                || step.fix.fields.iter().any(|it| it.applies_to(name)))
                && links.iter().any(|&link| step.applies(analysis, link))
        };
        answer.question.steps.iter().any(cuts)
    };
    let types = analysis.message_types(&links);
    let named = |it: &crate::analysis::MessageType| match is_cut(&it.name) {
        true => format!("{} (already cut)", it.name),
        false => format!("{} ({} kbit/s)", it.name, brief(it.kbit_s)),
    };
    let left: Vec<String> = types
        .iter()
        .filter(|it| it.is_message)
        .take(NAMED)
        .map(named)
        .collect();
    let is_unsure = !answer.question.steps.is_empty()
        && answer
            .question
            .steps
            .iter()
            .all(|it| it.fix.message_rates().next().is_none() && !it.fix.keep_newest);
    let hint = if is_unsure {
        " A type of which each message replaces the last can be listed as `state` under [fields], and is then sent less often."
    } else {
        ""
    };
    let left = if left.is_empty() {
        "Declare the protocol to see which messages are left.".to_owned()
    } else {
        format!("What is left: {}.", left.join(", "))
    };
    Some(format!(
        "It falls short by {} kbit/s: the {} of {} would hold {} against {}. {left}{hint}",
        brief(worst.fault.measured - worst.fault.limit),
        direction.noun(),
        game.name(host),
        brief(worst.fault.measured),
        brief(worst.fault.limit)
    ))
}

/// `focus` is the host to draw, by default the one that the verdict names.
pub fn page(
    analysis: &Analysis,
    answer: &WhatIfResult,
    fail_on: Severity,
    focus: Option<HostId>,
) -> Page {
    let (before, after) = (answer.before, answer.after);
    let outcome = match answer.saving_kbit_s() {
        _ if answer.is_unmeasured() => "The saving is n/a".to_owned(),
        saving if let Some(best) = answer.best_saving_kbit_s.filter(|&it| it >= saving + 0.05) => {
            format!(
                "Saves {} to {} kbit/s, by which entity is the player's",
                brief(saving),
                brief(best)
            )
        }
        saving if saving >= 0.05 => {
            format!(
                "Saves {} kbit/s ({})",
                brief(saving),
                show::change(change_percent(before.kbit_s, after.kbit_s))
            )
        }
        _ => "Saves nothing".to_owned(),
    };
    let headline = match answer.max_added_delay_ms {
        _ if answer.links.is_empty() => "There is no game traffic to replay".to_owned(),
        _ if answer.question == WhatIf::default() => {
            "There is no step and no lever, so nothing changes".to_owned()
        }
        0.0 => format!("{outcome}, and adds no delay"),
        delay => format!("{outcome}, and adds up to {} ms of delay", brief(delay)),
    };
    let mut page = crate::page::parts::lead(
        answer.replayed.verdict(fail_on),
        headline,
        &answer.replayed.doubts(fail_on),
    );
    if answer.links.is_empty() {
        return page;
    }
    page.push(Block::Paragraph(format!(
        "Game and voice in play: from {} to {} kbit/s, and from {} to {} pkt/s. Before, the verdict was {}, with {}. After, there would be {}.",
        show::decimal(before.kbit_s),
        show::decimal(after.kbit_s),
        show::decimal(before.pkt_s),
        show::decimal(after.pkt_s),
        analysis.verdict(fail_on).name(),
        crate::report::tally(analysis),
        crate::report::tally(&answer.replayed),
    )));
    if !answer.question.steps.is_empty() {
        page.push(Block::Table(crate::page::plan::steps(
            &answer.steps,
            before.kbit_s,
        )));
        page.extend(crate::page::plan::details(&answer.steps));
    }
    page.extend(shortfall(analysis, answer).map(Block::Paragraph));
    let mut remarks = levers(&answer.question);
    for (reason, links) in answer.obstacles() {
        let links = show::counted(links, "link");
        remarks.push(format!("n/a on {links}: {reason}."));
    }
    let groups = answer.replayed.judgement.groups.iter();
    for group in groups.filter(|group| group.severity >= fail_on) {
        let (title, message) = (group.rule.title, &group.message);
        remarks.push(format!("{title} would still fail it. {message}"));
    }
    page.push(Block::Charts(charts(analysis, answer, focus)));
    page.extend(remarks.into_iter().map(Block::Remark));
    push_hosts(&mut page, analysis, answer);
    push_links(&mut page, analysis, answer);
    page
}

fn push_hosts(page: &mut Page, analysis: &Analysis, answer: &WhatIfResult) {
    let has_queues = answer.hosts.iter().any(|host| host.queue.is_some());
    let host = |it: &HostResult| {
        let state = match it.budget {
            _ if it.stays_over_budget => Cell::Judged(Verdict::Fail, "over"),
            Some(budget) if it.peaks[1] > budget => Cell::Judged(Verdict::Inconclusive, "spikes"),
            Some(_) => Cell::Judged(Verdict::Pass, "within"),
            None => Cell::text(""),
        };
        let mut row = vec![
            host_cell(analysis, it.host),
            Cell::text(it.direction.noun()),
            from_to(it.peaks[0], it.peaks[1]),
            Cell::decimal(it.budget),
            state,
        ];
        if has_queues {
            let queue = it.queue.as_ref();
            row.push(Cell::decimal(queue.map(|it| millis(it.mean_delay()))));
            row.push(Cell::decimal(queue.map(|it| millis(it.longest_delay))));
            row.push(Cell::Count(queue.map(|it| it.dropped)));
        }
        row
    };
    let headers = [
        "Host",
        "Direction",
        "Peak\nkbit/s",
        "Budget\nkbit/s",
        "After",
        "Mean queue\nms",
        "Longest\nms",
        "Dropped\npackets",
    ];
    let headers = &headers[..if has_queues { 8 } else { 5 }];
    let table = Table::new(headers, answer.hosts.iter().take(MAX_ROWS).map(host));
    push_table(page, table, answer.hosts.len(), "row");
}

fn push_links(page: &mut Page, analysis: &Analysis, answer: &WhatIfResult) {
    let link = |it: &LinkResult| {
        let route = analysis.game().route(it.link);
        let is_known = it.obstacle.is_none() || it.before != it.after;
        vec![
            host_cell(analysis, route.from),
            host_cell(analysis, route.to),
            from_to(it.before.kbit_s, is_known.then_some(it.after.kbit_s)),
            from_to(it.before.pkt_s, it.after.pkt_s),
            Cell::decimal(is_known.then_some(it.before.kbit_s - it.after.kbit_s)),
            Cell::decimal(millis(it.longest_wait)),
        ]
    };
    let headers = [
        "From",
        "To",
        "Mean\nkbit/s",
        "Mean\npkt/s",
        "Saves\nkbit/s",
        "Added delay\nms",
    ];
    let table = Table::new(&headers, answer.links.iter().take(MAX_ROWS).map(link));
    push_table(page, table, answer.links.len(), "link");
}

/// With a projection, budgets are held against its number of players, and the other rules against the replay.
pub fn verdict(
    answer: &WhatIfResult,
    fail_on: Severity,
    projection: Option<&Projection>,
) -> Verdict {
    let replayed = &answer.replayed;
    let Some(projection) = projection else {
        return replayed.verdict(fail_on);
    };
    let fails = |it: &Finding| it.severity >= fail_on && it.rule.id != RuleId::OverBudget;
    let doubts = doubts(answer, fail_on, Some(projection));
    match replayed.judgement.findings.iter().any(fails) {
        true => replayed.verdict(fail_on),
        false => Verdict::of_findings(!projection.fits(), &doubts),
    }
}

fn doubts(answer: &WhatIfResult, fail_on: Severity, projection: Option<&Projection>) -> Vec<Doubt> {
    let mut doubts = answer.replayed.doubts(fail_on);
    doubts.extend(projection.and_then(Projection::doubt));
    doubts
}

/// Leads with the verdict at the projection's number of players.
pub fn projected_page(
    analysis: &Analysis,
    answer: &WhatIfResult,
    fail_on: Severity,
    projection: &Projection,
) -> Page {
    let players = show::counted(projection.chosen.players, "player");
    let headline = format!(
        "With {players}, all game links go from {} to {} kbit/s",
        brief(answer.before.kbit_s),
        brief(projection.total().kbit_s)
    );
    let mut blocks = crate::page::parts::lead(
        verdict(answer, fail_on, Some(projection)),
        headline,
        &doubts(answer, fail_on, Some(projection)),
    );
    blocks.extend(
        crate::tools::projection::page::page(projection, analysis.study.profile.policy.budget)
            .into_iter()
            .skip(1),
    );
    if answer.question != WhatIf::default() {
        blocks.push(Block::Heading("With the players of the capture".to_owned()));
        blocks.extend(page(analysis, answer, fail_on, None));
    }
    blocks
}

fn charts(analysis: &Analysis, answer: &WhatIfResult, focus: Option<HostId>) -> Vec<Chart> {
    let drawn = || {
        answer
            .hosts
            .iter()
            .filter_map(|it| Some((it, it.curves.as_ref()?)))
    };
    let focus = focus
        .into_iter()
        .chain(analysis.first_over_budget().map(|(host, _)| host))
        .find(|&host| drawn().any(|(it, _)| it.host == host))
        .or(drawn().next().map(|(it, _)| it.host));
    let title =
        |it: &HostResult| format!("{} {}", analysis.game().name(it.host), it.direction.noun());
    let rates = drawn()
        .filter(|(it, _)| Some(it.host) == focus)
        .map(|(it, [before, after, _])| {
            let series = vec![
                Series::new("before", Tint::Before, before.clone()),
                Series::new("after", Tint::After, after.clone()),
            ];
            Chart::new(title(it), None, "kbit/s", series).with_budget(it.budget)
        });
    let game = analysis.game();
    let series = |(it, [.., delay]): (&HostResult, &[Line; 3])| {
        Series::new(
            game.name(it.host),
            Tint::Host(game.hue(it.host)),
            delay.clone(),
        )
    };
    let delays = Direction::BOTH.into_iter().filter_map(|direction| {
        let queued = drawn().filter(|(it, _)| it.queue.is_some() && it.direction == direction);
        let series: Vec<Series> = queued.map(series).collect();
        let title = format!("Queueing delay, {}", direction.noun());
        (!series.is_empty()).then(|| Chart::new(title, None, "ms", series))
    });
    delays.chain(rates).collect()
}

/// With a projection, `after` is for its number of players.
pub fn json(
    analysis: &Analysis,
    answer: &WhatIfResult,
    fail_on: Severity,
    projection: Option<&Projection>,
) -> Value {
    let game = analysis.game();
    let link = |it: &LinkResult| {
        let link = analysis.capture().link(it.link);
        json!({ "from": link.from, "to": link.to, "before": it.before, "after": it.after, "max_added_delay_ms": millis(it.longest_wait), "not_measured": it.obstacle })
    };
    let host = |it: &HostResult| {
        let queue = it.queue.as_ref().map(|queue| json!({ "mean_delay_ms": millis(queue.mean_delay()), "max_delay_ms": millis(queue.longest_delay), "dropped": queue.dropped }));
        json!({
            "name": game.name(it.host), "direction": it.direction, "peak_kbit_s": { "before": it.peaks[0], "after": it.peaks[1] },
            "budget_kbit_s": it.budget, "over_budget": it.stays_over_budget, "queue": queue,
        })
    };
    let finding = |it: &Finding| json!({ "rule": it.rule.id.name(), "severity": it.severity, "message": it.message(game) });
    json!({
        "verdict": verdict(answer, fail_on, projection),
        "doubts": doubts(answer, fail_on, projection),
        "before": answer.before,
        "after": projection.map_or(answer.after, Projection::total),
        "saving_kbit_s": (!answer.is_unmeasured()).then(|| answer.saving_kbit_s()),
        "saving_range_kbit_s": answer.best_saving_kbit_s.map(|best| [answer.saving_kbit_s(), best.max(answer.saving_kbit_s())]),
        "max_added_delay_ms": answer.max_added_delay_ms,
        "steps": answer.steps,
        "shortfall": shortfall(analysis, answer),
        "dropped": answer.hosts.iter().filter_map(|it| Some(it.queue.as_ref()?.dropped)).reduce(|a, b| a + b),
        "findings": answer.replayed.judgement.findings.iter().map(finding).collect::<Vec<_>>(),
        "assumptions": levers(&answer.question),
        "hosts": answer.hosts.iter().map(host).collect::<Vec<_>>(),
        "links": answer.links.iter().map(link).collect::<Vec<_>>(),
        "projection": projection,
    })
}
