use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "message-budget",
    title: "Message over budget",
    severity: Severity::Error,
    summary: "A type of message costs more on one link, as a mean, than the profile's `[message_budgets]` allow it.",
    advice: "Send it less often or to fewer players, or make it smaller. The byte map shows what its bytes hold.",
    unit: "kbit/s",
    thresholds: &[],
    reads: Reads::Path,
    check: Check::EachDatagram(check),
};

fn check(link: &LinkCase, _: Limits) -> Outcome {
    let mut over = Vec::new();
    for (name, &budget) in link.message_budgets {
        let rows = link
            .read_messages()
            .iter()
            .filter(|row| row.name.eq_ignore_ascii_case(name));
        let kbit_s = link.kbit_s_of(rows.map(|row| row.tally.bytes()).sum());
        if kbit_s > budget {
            over.push((name, kbit_s, budget));
        }
    }
    over.sort_by(|a, b| (b.1 / b.2).total_cmp(&(a.1 / a.2)));
    let Some(&(worst, kbit_s, budget)) = over.first() else {
        return Ok(None);
    };
    let sentence = |(name, kbit_s, budget): &(&String, f64, f64)| {
        format!(
            "{} takes {} kbit/s against a budget of {}.",
            show::inert(name),
            brief(*kbit_s),
            brief(*budget)
        )
    };
    let named = link
        .read_messages()
        .iter()
        .find(|row| row.name.eq_ignore_ascii_case(worst))
        .map_or("", |row| &row.name);
    let detail = over.iter().map(sentence).collect::<Vec<_>>().join(" ");
    Ok(Some(
        Fault::new(
            link.packets.span().unwrap_or_default(),
            kbit_s,
            budget,
            detail,
        )
        .shown_by(link.packets_with(named)),
    ))
}
