//! A link's bytes by type of message. Every byte is in one row.

use std::collections::BTreeMap;

use super::series::{Line, Plan};
use super::{Rates, Scope};
use crate::capture::{LinkId, Packets};
use crate::messages::{Kind, Kinds, Span, Spans, Tally};
use crate::units::{Nanos, TimeRange};

#[derive(Clone, Debug)]
pub struct MessageRow {
    pub name: String,
    /// False for the rows in brackets, which take the rest.
    pub is_message: bool,
    pub tally: Tally,
}

/// Whether the rows can be had without reading the file again.
pub fn is_at_hand(scope: Scope, rates: &Rates, link: LinkId) -> bool {
    let capture = scope.capture;
    capture.ledger(link).is_none()
        || true
        || rates.link(link).packets == capture.packets_of(link).len() as u64
}

/// Those of the packets that the scope shows.
fn shown_spans<'a>(
    scope: Scope<'a>,
    link: LinkId,
    packets: Packets,
) -> impl Iterator<Item = Span> + Clone + use<'a> {
    let spans = match packets.len() {
        0 => Spans::default(),
        len => scope
            .capture
            .spans(link)
            .between(packets.at(0).id, packets.at(len - 1).id),
    };
    spans.iter().filter(move |span| scope.shows(span.packet))
}

/// By kind.
pub fn tallies(scope: Scope, link: LinkId, range: TimeRange) -> Vec<Tally> {
    let capture = scope.capture;
    let Some(ledger) = capture.ledger(link) else {
        return Vec::new();
    };
    let whole = &ledger.tallies[usize::from(capture.link(link).side)];
    let packets = capture.packets_of(link).within(range);
    if scope.shown.is_none() && packets.len() == capture.packets_of(link).len() {
        return whole.clone();
    }
    let mut tallies = vec![Tally::default(); whole.len()];
    for span in shown_spans(scope, link, packets) {
        if let Some(tally) = tallies.get_mut(span.kind.index()) {
            tally.add(&span);
        }
    }
    tallies
}

/// Messages first, each part the costliest first. Where none can be read, there are only headers and unknown.
pub fn rows(scope: Scope, rates: &Rates, link: LinkId) -> Vec<MessageRow> {
    let (traffic, none) = (rates.link(link), Kinds::default());
    let kinds = scope
        .capture
        .ledger(link)
        .map_or(&none, |ledger| &ledger.kinds);
    let mut tallies = tallies(scope, link, scope.range);
    tallies.resize(
        tallies.len().max(Kind::HEADERS.index() + 1),
        Tally::default(),
    );
    let headers = &mut tallies[Kind::HEADERS.index()];
    headers.bits += (traffic.ip_bytes - traffic.payload_bytes) * 8;
    headers.packets = traffic.packets as u32;
    let known: u64 = tallies.iter().map(|tally| tally.bits).sum();
    tallies[Kind::UNKNOWN.index()].bits += (traffic.ip_bytes * 8).saturating_sub(known);

    let mut by_name: BTreeMap<&str, (bool, Tally)> = BTreeMap::new();
    for (tally, kind) in tallies
        .iter()
        .zip((0..).map(Kind))
        .filter(|(tally, _)| tally.bits > 0 || tally.count > 0)
    {
        by_name
            .entry(kinds.name(kind))
            .or_insert((kind.is_message(), Tally::default()))
            .1
            .merge(tally);
    }
    let row = |(name, (is_message, tally)): (&str, (bool, Tally))| MessageRow {
        name: name.to_owned(),
        is_message,
        tally: if is_message {
            tally
        } else {
            tally.without_messages()
        },
    };
    let mut rows: Vec<MessageRow> = by_name.into_iter().map(row).collect();
    rows.sort_by_key(|row| std::cmp::Reverse((row.is_message, row.tally.bits)));
    rows
}

/// The types of several links by their bits in a stretch of time, the costliest first.
pub fn costliest<'a>(scope: Scope<'a>, links: &[LinkId], range: TimeRange) -> Vec<(&'a str, u64)> {
    let mut by_name: BTreeMap<&str, u64> = BTreeMap::new();
    for &link in links {
        let Some(ledger) = scope.capture.ledger(link) else {
            continue;
        };
        for (tally, kind) in tallies(scope, link, range)
            .iter()
            .zip((0..).map(Kind))
            .filter(|(tally, kind)| kind.is_message() && tally.bits > 0)
        {
            *by_name.entry(ledger.kinds.name(kind)).or_default() += tally.bits;
        }
    }
    let mut types: Vec<_> = by_name.into_iter().collect();
    types.sort_by_key(|&(_, bits)| std::cmp::Reverse(bits));
    types
}

/// A line of IP bytes for each of `names`, and a last one for all the rest.
pub fn lines(scope: Scope, plan: &Plan, links: &[LinkId], names: &[&str]) -> Vec<Line> {
    let reach = TimeRange::new(
        plan.view.start - 2 * plan.window,
        plan.view.end + plan.window,
    );
    let mut events: Vec<(Nanos, usize, u64)> = Vec::new();
    for &link in links {
        let packets = scope.capture.packets_of(link).within(reach);
        let mut spans = shown_spans(scope, link, packets).peekable();
        let line_of = |kind: Kind| {
            names.iter().position(|name| {
                scope
                    .capture
                    .ledger(link)
                    .is_some_and(|ledger| ledger.kinds.name(kind) == *name)
            })
        };
        for packet in packets.iter().filter(|packet| scope.shows(packet.id)) {
            let (mut rest, first_event) = (u64::from(packet.ip_len()), events.len());
            while let Some(span) = spans.next_if(|span| span.packet == packet.id) {
                if let Some(line) = line_of(span.kind) {
                    let bytes = (span.bits.len() as u64 / 8).min(rest);
                    // One event for each line, however many messages the packet holds.
                    match events[first_event..].iter_mut().find(|it| it.1 == line) {
                        Some(event) => event.2 += bytes,
                        None => events.push((packet.time, line, bytes)),
                    }
                    rest -= bytes;
                }
            }
            events.push((packet.time, names.len(), rest));
        }
    }
    events.sort_by_key(|event| event.0);
    plan.draw(names.len() + 1, events.into_iter())
}
