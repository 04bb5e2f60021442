use super::prelude::*;
use crate::game::Class;

pub(super) const RULE: Rule = Rule {
    id: RuleId::MessageBudget,
    title: "Message over budget",
    severity: Severity::Error,
    summary: "A type of message costs more on one link, as a mean over its play, than the profile's `[message_budgets]` allow it.",
    advice: "Send it less often or to fewer players, or make it smaller. The byte map shows what its bytes hold.",
    unit: "kbit/s",
    thresholds: &[],
    reads: RuleInput::Messages,
    check: Check::EachDatagram(check),
};

fn check(link: &LinkCase, _: Limits) -> CheckResult {
    let rows = |name| {
        link.messages()
            .filter(move |row| row.name.eq_ignore_ascii_case(name))
    };
    let (mut over, mut least_room) = (Vec::new(), f64::INFINITY);
    for (name, &budget) in link.message_budgets {
        let kbit_s = link.kbit_s_of(rows(name).map(|row| row.tally.bytes()).sum());
        least_room = least_room.min(budget - kbit_s * (1.0 + link.capture().missing_share()));
        if kbit_s > budget {
            over.push((name, kbit_s, budget));
        }
    }
    over.sort_by(|a, b| (b.1 / b.2).total_cmp(&(a.1 / a.2)));
    let Some(&(worst, kbit_s, budget)) = over.first() else {
        let could_break = least_room.is_finite()
            && link.route().class == Class::Game
            && link.kbit_s_of(link.unread_bytes()) > least_room;
        return if could_break {
            Err(BlindSpot::UnreadMessages)
        } else {
            Ok(None)
        };
    };
    let sentence = |&(name, kbit_s, budget): &(&String, f64, f64)| {
        let (name, kbit_s, budget) = (inert(name), brief(kbit_s), brief(budget));
        format!("{name} takes {kbit_s} kbit/s against a budget of {budget}.")
    };
    let named = rows(worst).next().map_or("", |row| &row.name);
    let detail = over.iter().map(sentence).collect::<Vec<_>>().join(" ");
    let range = link.packets.span().unwrap_or_default();
    let fault = Fault::new(range, kbit_s, budget, detail);
    Ok(Some(fault.shown_by(link.packets_with(named))))
}
