//! A link's bytes by type of message. Every byte is in one row.

use std::collections::BTreeMap;

use super::series::{Line, SeriesSpec};
use super::{LinkPlay, Rates, Scope};
use crate::base::units::{Nanos, TimeRange, ranges_between};
use crate::capture::{Capture, LinkId, Packets};
use crate::game::Session;
use crate::messages::{MessageKind, MessageKinds, MessageTally, Span, Spans};

/// The tally of one type of message on one link.
#[derive(Clone, Debug)]
pub struct MessageRow {
    pub name: String,
    /// False for the rows in brackets, which take the rest.
    pub is_message: bool,
    pub tally: MessageTally,
}

/// Those from the first of the packets to the last.
pub fn spans_of<'a>(capture: &'a Capture, link: LinkId, packets: Packets) -> Spans<'a> {
    match packets.len() {
        0 => Spans::default(),
        len => (capture.spans(link)).between(packets.at(0).id, packets.at(len - 1).id),
    }
}

/// Those of the packets that the scope shows.
fn shown_spans<'a>(
    scope: Scope<'a>,
    link: LinkId,
    packets: Packets,
) -> impl Iterator<Item = Span> + Clone + use<'a> {
    let spans = spans_of(scope.capture, link, packets);
    spans.iter().filter(move |span| scope.shows(span.packet))
}

/// By kind.
pub fn tallies(scope: Scope, link: LinkId, range: TimeRange) -> Vec<MessageTally> {
    let capture = scope.capture;
    let Some(ledger) = capture.ledger(link) else {
        return Vec::new();
    };
    let whole = &ledger.tallies[capture.link(link).side];
    let packets = capture.packets_of(link).within(range);
    if scope.shown.is_none() && packets.len() == capture.packets_of(link).len() {
        return whole.clone();
    }
    let mut tallies = vec![MessageTally::default(); whole.len()];
    for span in shown_spans(scope, link, packets) {
        if let Some(tally) = tallies.get_mut(span.kind.index()) {
            tally.add(&span);
        }
    }
    tallies
}

/// By kind, over stretches that are in order. Where they hold most of the link, the rest is taken off the whole, so that
/// fewer spans are unpacked.
pub fn tallies_within(scope: Scope, link: LinkId, stretches: &[TimeRange]) -> Vec<MessageTally> {
    let packets = scope.capture.packets_of(link);
    let inside: usize = stretches.iter().map(|&it| packets.within(it).len()).sum();
    let is_most = scope.shown.is_none() && 2 * inside > packets.len();
    let mut sum = tallies(
        scope,
        link,
        if is_most {
            TimeRange::ALL
        } else {
            TimeRange::NEVER
        },
    );
    let mut apply = |range: TimeRange, change: fn(&mut MessageTally, &MessageTally)| {
        if !packets.within(range).is_empty() {
            sum.iter_mut()
                .zip(&tallies(scope, link, range))
                .for_each(|(sum, part)| change(sum, part));
        }
    };
    match is_most {
        true => {
            ranges_between(TimeRange::ALL, stretches).for_each(|it| apply(it, MessageTally::remove))
        }
        false => stretches
            .iter()
            .for_each(|&it| apply(it, MessageTally::merge)),
    }
    sum
}

/// All that a link sent in scope. Messages come first, and each part has the costliest first.
pub fn rows(scope: Scope, rates: &Rates, link: LinkId) -> Vec<MessageRow> {
    rows_of(scope, link, &LinkPlay::whole(rates.link(link)))
}

/// The same for a part of it. Where no message can be read, there are only headers and unknown.
pub fn rows_of(scope: Scope, link: LinkId, part: &LinkPlay) -> Vec<MessageRow> {
    let mut tallies = tallies_within(scope, link, &part.stretches);
    let len = tallies.len().max(MessageKind::HEADERS.index() + 1);
    tallies.resize(len, MessageTally::default());
    let headers = &mut tallies[MessageKind::HEADERS.index()];
    headers.bits += (part.ip_bytes - part.payload_bytes) * 8;
    headers.packets = part.packets as u32;
    let known: u64 = tallies.iter().map(|tally| tally.bits).sum();
    tallies[MessageKind::UNKNOWN.index()].bits += (part.ip_bytes * 8).saturating_sub(known);
    named(scope.capture, link, &tallies)
}

/// A row for each name among a link's tallies by kind, in the same order as [`rows`].
pub fn named(capture: &Capture, link: LinkId, tallies: &[MessageTally]) -> Vec<MessageRow> {
    let none = MessageKinds::default();
    let kinds = capture.ledger(link).map_or(&none, |ledger| &ledger.kinds);
    let mut by_name: BTreeMap<&str, (bool, MessageTally)> = BTreeMap::new();
    let by_kind = tallies.iter().zip((0..).map(MessageKind));
    for (tally, kind) in by_kind.filter(|(tally, _)| tally.bits > 0 || tally.count > 0) {
        let empty = (kind.is_message(), MessageTally::default());
        by_name
            .entry(kinds.name(kind))
            .or_insert(empty)
            .1
            .merge(tally);
    }
    let row = |(name, (is_message, tally)): (&str, (bool, MessageTally))| MessageRow {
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

/// The types of several links by their bits in each one's stretches, the costliest first.
pub fn costliest<'a>(
    scope: Scope<'a>,
    links: &[LinkId],
    stretches: impl Fn(LinkId) -> Vec<TimeRange>,
) -> Vec<(&'a str, u64)> {
    let mut by_name: BTreeMap<&str, u64> = BTreeMap::new();
    for &link in links {
        let Some(ledger) = scope.capture.ledger(link) else {
            continue;
        };
        let by_kind = tallies_within(scope, link, &stretches(link))
            .into_iter()
            .map(|it| it.bits)
            .zip((0..).map(MessageKind));
        for (bits, kind) in by_kind.filter(|&(bits, kind)| kind.is_message() && bits > 0) {
            *by_name.entry(ledger.kinds.name(kind)).or_default() += bits;
        }
    }
    let mut types: Vec<_> = by_name.into_iter().collect();
    types.sort_by_key(|&(_, bits)| std::cmp::Reverse(bits));
    types
}

/// The few types that took most of a session's join, with their bytes.
pub fn costliest_of_join<'a>(scope: Scope<'a>, session: &Session) -> Vec<(&'a str, u64)> {
    const NAMED: usize = 3;
    let range = session.join.as_ref().map_or(TimeRange::NEVER, |it| {
        TimeRange::new(it.range.start, it.range.end - 1)
    });
    let types = costliest(
        Scope {
            shown: None,
            ..scope
        },
        &session.links[1],
        |_| vec![range],
    );
    types
        .into_iter()
        .take(NAMED)
        .map(|(name, bits)| (name, bits / 8))
        .collect()
}

/// A line of IP bytes for each of `names`, and a last one for all the rest.
pub fn lines(scope: Scope, plan: &SeriesSpec, links: &[LinkId], names: &[&str]) -> Vec<Line> {
    let reach = TimeRange::new(
        plan.view.start - 2 * plan.window,
        plan.view.end + plan.window,
    );
    let mut events: Vec<(Nanos, usize, u64)> = Vec::new();
    for &link in links {
        let packets = scope.capture.packets_of(link).within(reach);
        let mut spans = shown_spans(scope, link, packets).peekable();
        let ledger = scope.capture.ledger(link);
        let line_of = |kind: MessageKind| {
            let own = ledger?.kinds.name(kind);
            names.iter().position(|&name| name == own)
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
