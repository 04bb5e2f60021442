//! The timeline's lanes, with their packets folded to one mark a pixel.

use egui::Color32;

use crate::analysis::Analysis;
use crate::base::units::{Nanos, TimeRange};
use crate::capture::{LinkId, PacketId};
use crate::gui::scene::Colouring;
use crate::gui::state::Selection;
use crate::rules::{Severity, Subject};
use crate::transports::Marks;

/// A conversation, by the link that is drawn upward: the one from the server, or else from the earlier host.
pub(super) fn list(analysis: &Analysis, selection: Selection) -> Vec<LinkId> {
    let (capture, game) = (analysis.capture(), analysis.game());
    let shown = capture
        .conversations
        .iter()
        .filter(|it| it.links().any(|link| analysis.rates.link(link).packets > 0));
    let upward = shown.filter_map(|conversation| {
        conversation
            .links()
            .min_by_key(|&link| game.route(link).from)
    });
    let mut lanes: Vec<LinkId> = upward
        .filter(|&link| matches!(selection, Selection::Link(_)) || selection.covers(analysis, link))
        .collect();
    lanes.sort_by_cached_key(|&link| {
        let bytes: u64 = capture
            .conversation_of(link)
            .links()
            .map(|link| analysis.rates.link(link).ip_bytes)
            .sum();
        (!game.route(link).class.is_judged())
            .then_some(std::cmp::Reverse(bytes))
            .map_or((None, game.route(link).order()), |bytes| {
                (Some(bytes), game.route(link).order())
            })
    });
    lanes
}

/// The packets of one pixel column. The largest stands for them.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub id: PacketId,
    /// The column's start.
    pub time: Nanos,
    pub payload: u32,
    pub packets: u32,
    pub lost: u32,
    pub is_resent_or_late: bool,
    pub colour: Option<Color32>,
}

/// One conversation's marks on the timeline.
pub(super) struct Lane {
    pub link: LinkId,
    /// Upward, then downward.
    pub marks: [Vec<Mark>; 2],
    pub largest: u32,
    /// Faults of a moment, such as stalls.
    pub faults: Vec<(TimeRange, Severity)>,
    /// Positions among the game's sessions.
    pub sessions: Vec<usize>,
}

/// `by_message` colours each mark by its packet's longest message, and says whether the theme is dark.
pub(super) fn fold(
    analysis: &Analysis,
    colouring: &Colouring,
    by_message: Option<bool>,
    link: LinkId,
    view: TimeRange,
    columns: usize,
) -> Lane {
    let (capture, scope) = (analysis.capture(), analysis.scope());
    let step = (view.len() / columns.max(1) as Nanos).max(1);
    let sides = [Some(link), capture.reverse(link)];
    let marks = sides.map(|link| {
        let (mut marks, mut column_end): (Vec<Mark>, _) = (Vec::new(), Nanos::MIN);
        let packets = link
            .map(|link| capture.packets_of(link).within(view))
            .unwrap_or_default();
        for packet in packets.iter().filter(|packet| scope.shows(packet.id)) {
            let (time, payload) = (packet.time, packet.payload_len());
            if time >= column_end {
                column_end = (time / step + 1) * step;
                marks.push(Mark {
                    id: packet.id,
                    time: column_end - step,
                    payload,
                    packets: 0,
                    lost: 0,
                    is_resent_or_late: false,
                    colour: None,
                });
            }
            if let Some(mark) = marks.last_mut() {
                if payload > mark.payload {
                    (mark.id, mark.payload) = (packet.id, payload);
                }
                mark.packets += 1;
                mark.lost += u32::from(packet.delivery().lost)
                    + u32::from(packet.marks().contains(Marks::LOST_LATER));
                mark.is_resent_or_late |= packet.marks().intersects(Marks::RESEND | Marks::LATE);
                mark.colour = mark.colour.or_else(|| colouring.of(packet.id));
            }
        }
        if let Some(is_dark) = link.and(by_message) {
            for mark in &mut marks {
                let spans = capture.named_spans(packets.at(packets.position_of(mark.id)));
                let longest = spans
                    .max_by_key(|(span, _)| span.bits.len())
                    .map_or("", |(_, name)| name);
                mark.colour = Some(crate::gui::theme::rgb(crate::render::palette::tint(
                    crate::render::Tint::of_message(capture, longest),
                    is_dark,
                )));
            }
        }
        marks
    });
    let is_here = |subject: Subject| {
        sides
            .iter()
            .flatten()
            .any(|&link| subject == Subject::Link(link))
    };
    let findings = analysis.judgement.findings.iter().filter(|it| {
        is_here(it.subject)
            && it.fault.range.len() * 2
                < analysis
                    .game()
                    .route(link)
                    .play
                    .intersection(analysis.range)
                    .len()
    });
    // Among peers each end has a session. The lane shows that of the later one, which is drawn downward.
    let sessions = analysis.game().sessions.iter().enumerate();
    let sessions = sessions.filter(|(_, it)| {
        it.links[1].contains(&link) || it.server.is_some() && it.links[0].contains(&link)
    });
    Lane {
        sessions: sessions.map(|(position, _)| position).collect(),
        link,
        largest: marks
            .iter()
            .flatten()
            .map(|mark| mark.payload)
            .fold(1, u32::max),
        faults: findings
            .map(|finding| (finding.fault.range, finding.severity))
            .collect(),
        marks,
    }
}
