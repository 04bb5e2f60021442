//! Both ends of the wire as a page, and as JSON.

use super::ClockOffset;
use crate::base::units::MILLISECOND;
use crate::capture::NoteKind;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::clock::Basis;
use super::{JoinedCaptures, JoinedLink, PacketOutcome};
use crate::analysis::Analysis;
use crate::base::show;
use crate::base::show::brief;
use crate::base::units::{Nanos, seconds, share};
use crate::page::parts::{MAX_ROWS, push_table};
use crate::page::tables::host_cell;
use crate::render::{Block, Cell, Page, Table};

/// The types of the messages that began in a packet.
fn messages<'a>(
    both: [&'a Analysis; 2],
    passage: &JoinedLink,
    fate: &PacketOutcome,
) -> Vec<&'a str> {
    let capture = both[passage.sender].capture();
    let spans = capture.named_spans(fate.packet);
    spans
        .filter(|(span, _)| span.kind.is_message() && span.message_bits > 0)
        .map(|(_, name)| name)
        .collect()
}

fn lost_messages<'a>(both: [&'a Analysis; 2], passage: &JoinedLink) -> Vec<(&'a str, usize)> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    passage
        .lost()
        .flat_map(|fate| messages(both, passage, fate))
        .for_each(|name| *counts.entry(name).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    counts
}

fn about_steps(both: [&Analysis; 2], clock: &ClockOffset) -> Vec<String> {
    /// A clock that was set back is mended as its file is read, to within so much.
    const LEFT_OVER: Nanos = 100 * MILLISECOND;
    /// More are one slow correction.
    const MOST_TOLD: usize = 3;
    let set_back = both.into_iter().map(|it| it.capture()).flat_map(|capture| {
        let notes = capture
            .notes
            .iter()
            .filter(|it| it.kind == NoteKind::ClockSetBack);
        notes.map(|it| format!("{}: {}", capture.name, it.message))
    });
    let mut notes: Vec<String> = set_back.collect();
    let mut steps = clock.steps.clone();
    steps.retain(|it| notes.is_empty() || it.size.abs() > LEFT_OVER);
    steps.sort_by_key(|it| clock.step_time(it));
    for run in steps.chunks(if steps.len() > MOST_TOLD {
        steps.len()
    } else {
        1
    }) {
        let size: Nanos = run.iter().map(|it| it.size).sum();
        let [first, last] = [0, run.len() - 1].map(|at| show::clock(clock.step_time(&run[at]), 0));
        let (when, how) = match run.len() {
            1 => (format!("At {first}"), "stepped"),
            _ => (format!("From {first} to {last}"), "moved"),
        };
        let way = if size > 0 { "ahead of" } else { "behind" };
        notes.push(format!(
            "{when}, the second clock {how} {} {way} the first. The delays allow for that.",
            show::duration(size.abs())
        ));
    }
    notes
}

fn notes(both: [&Analysis; 2], joined: &JoinedCaptures) -> Vec<String> {
    let clock = &joined.clock;
    let fitted = format!(
        "The second clock is {} s from the first, and drifts by {} ppm.",
        show::fixed(seconds(clock.offset), 4),
        brief(clock.drift * 1e6)
    );
    let mut notes = vec![match clock.basis {
        Basis::Given => "Both captures are taken to have the same clock.".to_owned(),
        Basis::BothWays => format!(
            "{fitted} This assumes that both directions are equally quick at their quickest. If the clocks are the same, `--same-clock` gives each its true delay."
        ),
        Basis::OneWay => format!(
            "{fitted} Packets could be paired in one direction only, so delays are counted from the quickest."
        ),
    }];
    notes.extend(about_steps(both, clock));
    let is_same_sender = |a: &JoinedLink, b: &JoinedLink| {
        both[0].capture().reverse(a.link) == Some(b.link) && a.sender == b.sender
    };
    if clock.basis == Basis::Given
        && joined
            .passages
            .windows(2)
            .any(|pair| is_same_sender(&pair[0], &pair[1]))
    {
        notes.push("One capture has both directions first, so the clocks cannot be the same, and these figures are wrong. Leave out `--same-clock`.".to_owned());
    }
    if both[0].shown.is_some() {
        notes.push(
            "The filter chooses conversations. All of their packets count, in both directions."
                .to_owned(),
        );
    }
    let unpaired = joined.passages.iter().filter(|it| it.has_unpaired_answers);
    notes.extend(unpaired.take(MAX_ROWS).map(|it| {
        format!(
            "Only one capture has the answers to {}, so they are not counted. All were lost, or the other capture left them out.",
            both[0].game().link_name(it.link)
        )
    }));
    let unexplained: usize = joined
        .passages
        .iter()
        .map(|passage| passage.unexplained)
        .sum();
    if unexplained > 0 {
        notes.push(format!("{} arrived that the sender's capture lacks. A capture tool that drops packets makes the loss look higher.", show::counted(unexplained, "packet")));
    }
    let dropping = both
        .map(|end| end.capture())
        .into_iter()
        .filter(|capture| capture.dropped_by_tool > 0);
    notes.extend(dropping.map(|capture| {
        format!(
            "The tool that made {} dropped {}, which may show here as loss.",
            capture.name,
            show::counted(capture.dropped_by_tool, "packet")
        )
    }));
    notes
}

pub(crate) fn page(both: [&Analysis; 2], joined: &JoinedCaptures) -> Page {
    let (first, passages) = (both[0], &joined.passages);
    let (sent, lost): (usize, usize) = (
        passages.iter().map(|it| it.fates.len()).sum(),
        passages.iter().map(|it| it.lost().count()).sum(),
    );
    let headline = format!(
        "Between the two captures, {} of {} were lost ({})",
        show::count(lost),
        show::counted(sent, "packet"),
        show::percent(share(lost, sent))
    );
    let mut page = vec![
        Block::Headline(None, headline),
        Block::Paragraph(format!(
            "{} and {}. Names and times are those of the first.",
            first.capture().name,
            both[1].capture().name
        )),
    ];

    let row = |it: &JoinedLink| {
        let counts = [
            Cell::count(it.fates.len()),
            Cell::count(it.lost().count()),
            Cell::Percent(100.0 * share(it.lost().count(), it.fates.len())),
        ];
        let delays = [
            it.delay_ms(0.0),
            it.delay_ms(0.5),
            it.delay_ms(0.95),
            Some(it.jitter_ms()),
        ]
        .map(Cell::decimal);
        ends(first, it)
            .into_iter()
            .chain(counts)
            .chain(delays)
            .collect()
    };
    let headers = [
        "From",
        "To",
        "Sent",
        "Lost",
        "Loss",
        "Least\nms",
        "Delay\nms",
        "95% within\nms",
        "Jitter\nms",
    ];
    let table = Table::new(&headers, passages.iter().take(MAX_ROWS).map(row));
    push_table(&mut page, table, passages.len(), "link");
    page.extend(notes(both, joined).into_iter().map(Block::Remark));
    page.push(Block::Charts(super::charts::all(first, passages)));
    if lost > 0 {
        push_losses(&mut page, both, passages);
    }
    page
}

fn ends(first: &Analysis, passage: &JoinedLink) -> [Cell; 2] {
    let route = first.game().route(passage.link);
    [route.from, route.to].map(|host| host_cell(first, host))
}

fn push_losses(page: &mut Page, both: [&Analysis; 2], passages: &[JoinedLink]) {
    const LISTED: usize = 20;
    let first = both[0];
    page.push(Block::Heading("What was lost".to_owned()));
    for passage in passages.iter().take(MAX_ROWS) {
        let types: Vec<String> = lost_messages(both, passage)
            .iter()
            .take(5)
            .map(|(name, count)| format!("{name} ({})", show::count(*count)))
            .collect();
        page.extend((!types.is_empty()).then(|| {
            Block::Paragraph(format!(
                "{} lost {}.",
                first.game().link_name(passage.link),
                show::listed(&types)
            ))
        }));
    }
    let mut all: Vec<(&JoinedLink, &PacketOutcome)> = passages
        .iter()
        .flat_map(|passage| passage.lost().map(move |fate| (passage, fate)))
        .collect();
    all.sort_by_key(|(_, fate)| fate.sent);
    let row = |&(passage, fate): &(&JoinedLink, &PacketOutcome)| {
        let capture = both[passage.sender].capture();
        let mut types = messages(both, passage, fate);
        types.dedup();
        let place = [
            Cell::text(["first", "second"][passage.sender]),
            Cell::Count(capture.number(fate.packet.id).map(u64::from)),
        ];
        [Cell::Figures(show::clock(fate.sent, 3))]
            .into_iter()
            .chain(ends(first, passage))
            .chain(place)
            .chain([Cell::text(types.join(", "))])
            .collect()
    };
    let headers = ["Sent", "From", "To", "File", "Packet", "Messages"];
    let table = Table::new(&headers, all.iter().take(LISTED).map(row));
    push_table(page, table, all.len(), "packet");
}

pub(crate) fn json(both: [&Analysis; 2], joined: &JoinedCaptures) -> Value {
    let link = |it: &JoinedLink| {
        let (link, sender) = (both[0].capture().link(it.link), both[it.sender].capture());
        let lost: Vec<Value> = it.lost().map(|fate| json!({ "packet": sender.number(fate.packet.id), "time_s": seconds(fate.sent) })).collect();
        let types: Vec<Value> = lost_messages(both, it)
            .into_iter()
            .map(|(name, count)| json!({ "name": name, "count": count }))
            .collect();
        json!({
            "from": link.from, "to": link.to, "sent": it.fates.len(), "lost": lost.len(), "delay_ms": it.delay_ms(0.5), "least_delay_ms": it.delay_ms(0.0),
            "jitter_ms": it.jitter_ms(), "sender_file": it.sender + 1, "lost_packets": lost, "lost_messages": types,
        })
    };
    json!({
        "clock_offset_s": seconds(joined.clock.offset), "clock_drift_ppm": joined.clock.drift * 1e6, "notes": notes(both, joined),
        "links": joined.passages.iter().map(link).collect::<Vec<_>>(),
    })
}
