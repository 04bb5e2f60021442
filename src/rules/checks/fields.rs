//! The three rules on fields. Each names the type on which its fix saves most.

use super::prelude::*;
use crate::fields::{FieldFix, ReadType, Waste, listed_fields, row_of};

const THRESHOLDS: &[Threshold] = &[Threshold::new(
    "saving_percent",
    10.0,
    "share of the link's bytes that the fix saves",
)];

pub(super) const CONSTANTS: Rule = Rule {
    id: RuleId::ConstantFields,
    title: "Constant fields",
    severity: Severity::Warning,
    summary: "Fields that did not change for their entity are sent again with every tick.",
    advice: "Send them when the entity is new to the player, reliably, and again only if they change. `wiregrove fields` shows how often each does.",
    unit: "%",
    thresholds: THRESHOLDS,
    reads: RuleInput::Fields,
    check: Check::GameLink(|link, limits| {
        check(link, limits, Waste::Constants, |read, fields| {
            format!(
                "{fields} of {} never changed in a sample of {}.",
                read.name,
                duration(read.watched())
            )
        })
    }),
};

pub(super) const LONG_FLOATS: Rule = Rule {
    id: RuleId::LongFloats,
    title: "Long floats",
    severity: Severity::Warning,
    summary: "Numbers are sent as doubles, or as text with far more digits than their changes call for.",
    advice: "Round each to a step that players cannot see. `wiregrove fields` gives a step and the bits that it needs.",
    unit: "%",
    thresholds: THRESHOLDS,
    reads: RuleInput::Fields,
    check: Check::GameLink(|link, limits| {
        check(link, limits, Waste::LongFloats, |read, fields| {
            format!("{} has more digits than it needs in {fields}.", read.name)
        })
    }),
};

pub(super) const NAMES: Rule = Rule {
    id: RuleId::StringForNumber,
    title: "String for a number",
    severity: Severity::Warning,
    summary: "A string that has only a few values is spelt out each time.",
    advice: "Send a small number, from a table that both ends have.",
    unit: "%",
    thresholds: THRESHOLDS,
    reads: RuleInput::Fields,
    check: Check::GameLink(|link, limits| {
        check(link, limits, Waste::Names, |read, fields| {
            format!(
                "{} spells out a few values again and again in {fields}.",
                read.name
            )
        })
    }),
};

fn check(
    link: &LinkCase,
    limits: Limits,
    waste: Waste,
    words: fn(&ReadType, &str) -> String,
) -> CheckResult {
    /// Much that changes does not do so in a shorter time.
    const SHORTEST_WATCH: Nanos = 5 * SECOND;
    /// Past so many packets in all, a saving is worked out from the sample alone, since a replay would slow the report.
    const MOST_REPLAYED: usize = 20_000;
    let (sample, heading, least) = (
        link.scope.field_sample(),
        link.scope.game.heading(link.id),
        limits.get("saving_percent"),
    );
    let play = link.rates.link_play(link.id);
    let mut savings = Vec::new();
    for (position, read) in sample.types.iter().enumerate().filter(|it| {
        it.1.heading == heading
            && sample.speaks_for(it.0, link.id)
            && !it.1.is_inferred
            && it.1.watched() >= SHORTEST_WATCH
    }) {
        let bytes = match link.capture().ledger(link.id) {
            Some(_) => link
                .messages()
                .filter(|it| it.name == row_of(&read.name))
                .map(|it| it.tally.bytes())
                .sum(),
            None => play.payload_bytes as f64 * sample.share_of_row(position),
        };
        // A type that costs less cannot save enough to be worth a line.
        if 400.0 * bytes >= least * play.ip_bytes as f64 {
            savings.extend(
                Some((
                    bytes * sample.saved_share(position, read.fixes_for(waste)),
                    read,
                ))
                .filter(|it| it.0 > 0.0),
            );
        }
    }
    savings.sort_by(|a, b| b.0.total_cmp(&a.0));
    let saved: f64 = savings.iter().map(|it| it.0).sum();
    let measured = 100.0 * saved / play.ip_bytes as f64;
    let Some(&(_, worst)) = savings.first().filter(|_| measured >= least) else {
        return Ok(None);
    };
    let paths: Vec<String> = worst
        .fixes_for(waste)
        .iter()
        .flat_map(|it| it.paths.clone())
        .collect();
    let others = if savings.len() > 1 {
        format!(" See also {}.", counted(savings.len() - 1, "other type"))
    } else {
        String::new()
    };
    let fix = Fix::on_fields(
        savings
            .iter()
            .flat_map(|it| it.1.fixes_for(waste))
            .cloned()
            .collect::<Vec<FieldFix>>(),
    );
    let fault = Fault::new(
        link.play_span(),
        measured,
        least,
        words(worst, &listed_fields(&paths)) + &others,
    );
    // A datagram of no known type is its message.
    let sampled = worst
        .messages
        .iter()
        .filter(|it| it.link == link.id)
        .map(|it| it.whole.packet);
    let any = link
        .play
        .ids()
        .filter(|_| link.capture().ledger(link.id).is_none());
    let mut fault = fault
        .shown_by(link.packets_with(&worst.name).chain(sampled).chain(any))
        .inferred_if(link.is_inferred() && link.capture().ledger(link.id).is_some());
    if link.play.len() * link.scope.game.judged_links.len() <= MOST_REPLAYED {
        return Ok(Some(link.fixed_by(fault, fix)));
    }
    fault.fix = Some(fix);
    Ok(Some(fault.saving(link.kbit_s_of(saved))))
}
