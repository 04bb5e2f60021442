//! Levers on one type of message.

use std::ops::Range;

use super::Fix;
use super::fields::FieldCuts;
use crate::base::show;
use crate::base::units::{END_OF_TIME, Nanos, from_seconds, median, share};
use crate::capture::{Capture, LinkId, Packet, Packets};
use crate::game::BURST_GAP;
use crate::messages::{MessageKind, MessageTally, Span};
use crate::metrics::Scope;
use crate::metrics::messages::spans_of;

/// How often a [`Fix`] lets one type of message be sent.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MessageLever {
    /// So many times a second. All of the type's messages in one send go or stay together.
    AtMost(f64),
    OnChange,
    Never,
}

impl MessageLever {
    pub(super) fn words(self, name: &str) -> String {
        let hz = match self {
            Self::OnChange => return format!("send {name} only when it changes"),
            Self::Never => return format!("stop sending {name}"),
            Self::AtMost(hz) if hz < 1.0 => ((hz * 100.0).round() / 100.0).to_string(),
            Self::AtMost(hz) => show::brief(hz),
        };
        format!("send {name} at most {hz} times a second")
    }
}

/// What the levers take out of one packet.
#[derive(Clone, Copy, Default)]
pub struct Cut {
    pub bytes: u32,
    /// Only headers are left.
    pub empties: bool,
    /// What is left of the messages whose fields were priced, if it has any. Their price has any compression in it.
    pub priced: Option<u32>,
}

/// How often a type is sent on one link.
#[derive(Clone, Copy)]
pub struct Cadence {
    pub gap: Nanos,
    /// It comes on a timer, as state does, and not when something happens.
    pub is_regular: bool,
}

/// Visits each of the packets with its spans, in the order of their bits.
fn for_each_packet(
    capture: &Capture,
    link: LinkId,
    packets: Packets,
    mut visit: impl FnMut(Packet, &[Span]),
) {
    let mut rest = spans_of(capture, link, packets).iter().peekable();
    let (mut own, is_untyped) = (Vec::<Span>::new(), capture.ledger(link).is_none());
    for packet in packets.iter() {
        own.clear();
        while let Some(span) = rest.next_if(|span| span.packet <= packet.id) {
            own.extend((span.packet == packet.id).then_some(span));
        }
        own.sort_by_key(|span| span.bits.start);
        // With no types, a datagram is one message.
        if is_untyped && packet.carries_data() && !packet.is_tcp() {
            let bits = capture.datagram_len(packet) * 8;
            own.push(Span {
                packet: packet.id,
                bits: 0..bits,
                message_bits: bits,
                ..Span::default()
            });
        }
        visit(packet, &own);
    }
}

/// The link's kinds that go by this name.
fn kinds_named(capture: &Capture, link: LinkId, name: &str) -> Vec<MessageKind> {
    let all = capture
        .ledger(link)
        .into_iter()
        .flat_map(|it| it.kinds.messages());
    let named = all.filter(|(_, own)| own.eq_ignore_ascii_case(name));
    named.map(|(kind, _)| kind).collect()
}

pub fn cadence(capture: &Capture, link: LinkId, packets: Packets, name: &str) -> Option<Cadence> {
    const FEWEST_GAPS: usize = 10;
    const REGULAR_SHARE: f64 = 0.8;
    let (kinds, mut times) = (kinds_named(capture, link, name), Vec::new());
    let starts_it = |span: &Span| span.message_bits > 0 && kinds.contains(&span.kind);
    for_each_packet(capture, link, packets, |packet, spans| {
        times.extend(spans.iter().any(starts_it).then_some(packet.time));
    });
    let sends = times.chunk_by(|a, b| b - a <= BURST_GAP);
    let sends: Vec<Nanos> = sends.map(|send| send[0]).collect();
    let mut gaps: Vec<Nanos> = sends.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let gap = median(&mut gaps)?;
    let usual = gaps.iter().filter(|&&it| (it - gap).abs() * 3 <= gap);
    let is_regular = gaps.len() >= FEWEST_GAPS && share(usual.count(), gaps.len()) >= REGULAR_SHARE;
    Some(Cadence { gap, is_regular })
}

/// All levers on one type, and how far it has come.
struct MessageGate {
    period: Nanos,
    on_change: bool,
    never: bool,
    due: Nanos,
    last_sent: Nanos,
    /// For the later pieces of a message.
    passed_last: bool,
}

impl MessageGate {
    fn new(fix: &Fix, name: &str) -> Self {
        let is_own = |other: &str| other.eq_ignore_ascii_case(name);
        let has = |lever| fix.messages.iter().any(|it| is_own(&it.0) && it.1 == lever);
        let rates = fix.message_rates().filter(|(other, _)| is_own(other));
        Self {
            period: rates.fold(0, |most, (_, hz)| most.max(from_seconds(1.0 / hz))),
            on_change: has(MessageLever::OnChange),
            never: has(MessageLever::Never),
            due: -END_OF_TIME,
            last_sent: -END_OF_TIME,
            passed_last: !has(MessageLever::Never),
        }
    }

    fn passes(&mut self, span: &Span, time: Nanos) -> bool {
        if span.message_bits > 0 {
            let is_same_send = time - self.last_sent <= BURST_GAP;
            self.passed_last = !(self.never || self.on_change && span.is_unchanged)
                && (is_same_send || time >= self.due - BURST_GAP);
            if self.passed_last {
                // It stays on the beat, so that the rate is the one asked for.
                if !is_same_send {
                    self.due = (self.due + self.period).max(time);
                }
                self.last_sent = time;
            }
        }
        self.passed_last
    }
}

/// The gates of one link's types.
#[derive(Default)]
struct MessageGates {
    gates: Vec<MessageGate>,
    /// By kind, a position among them. Kinds of one name share a gate.
    of_kind: Vec<Option<usize>>,
}

impl MessageGates {
    fn new(capture: &Capture, link: LinkId, fix: &Fix) -> Self {
        let Self {
            mut gates,
            mut of_kind,
        } = Self::default();
        for (name, _) in &fix.messages {
            for kind in kinds_named(capture, link, name) {
                of_kind.resize(of_kind.len().max(kind.index() + 1), None);
                of_kind[kind.index()] = Some(gates.len());
            }
            gates.push(MessageGate::new(fix, name));
        }
        Self { gates, of_kind }
    }

    fn passes(&mut self, span: &Span, time: Nanos) -> bool {
        let gate = self.of_kind.get(span.kind.index()).copied().flatten();
        gate.is_none_or(|gate| self.gates[gate].passes(span, time))
    }
}

/// One for each of the packets, or none if the fix names no type of this link.
pub(super) fn cuts(scope: Scope, link: LinkId, packets: Packets, fix: &Fix) -> Vec<Cut> {
    let (capture, mut fields) = (scope.capture, FieldCuts::new(scope, link, fix));
    let (mut gates, mut cuts) = (MessageGates::new(capture, link, fix), Vec::new());
    if gates.of_kind.is_empty() && fields.is_empty() {
        return cuts;
    }
    for_each_packet(capture, link, packets, |packet, spans| {
        let (mut cut_bits, mut header_bits, mut priced_bits) = (0, 0, None);
        for span in spans {
            if !gates.passes(span, packet.time) {
                cut_bits += span.bits.len();
            } else if [MessageKind::HEADERS, MessageKind::PADDING].contains(&span.kind) {
                header_bits += span.bits.len();
            } else {
                let kept = fields.kept_bits(span);
                cut_bits += span.bits.len() - kept;
                if fields.prices(span.kind) {
                    *priced_bits.get_or_insert(0) += kept as u32;
                }
            }
        }
        let len = capture.datagram_len(packet) as usize;
        cuts.push(Cut {
            bytes: ((cut_bits + 4) / 8) as u32,
            priced: priced_bits.map(|it| it / 8),
            empties: cut_bits > 0 && (cut_bits + header_bits).div_ceil(8) >= len,
        });
    });
    cuts
}

/// By kind, the messages that pass the fix's gates, in the packets whose positions are not `left_out`.
pub(super) fn tallies(
    scope: Scope,
    link: LinkId,
    packets: Packets,
    fix: &Fix,
    left_out: Vec<Range<u32>>,
) -> Vec<MessageTally> {
    let (capture, mut fields) = (scope.capture, FieldCuts::new(scope, link, fix));
    let mut is_sent = vec![true; packets.len()];
    for position in left_out.into_iter().flatten() {
        is_sent[position as usize] = false;
    }
    let (mut gates, mut is_sent) = (MessageGates::new(capture, link, fix), is_sent.into_iter());
    // Each with whether its contents have changed since the last message that was sent.
    let mut tallies: Vec<(MessageTally, bool)> = Vec::new();
    for_each_packet(capture, link, packets, |packet, spans| {
        let is_sent = is_sent.next() == Some(true);
        for mut span in spans.iter().cloned() {
            tallies.resize(tallies.len().max(span.kind.index() + 1), Default::default());
            let (tally, has_changed) = &mut tallies[span.kind.index()];
            let starts = span.message_bits > 0;
            *has_changed |= starts && !span.is_unchanged;
            if gates.passes(&span, packet.time) && is_sent {
                span.is_unchanged = starts && !std::mem::take(has_changed);
                span.bits.end = span.bits.start + fields.kept_bits(&span) as u32;
                span.message_bits *= u32::from(!span.bits.is_empty());
                tally.add(&span);
            }
        }
    });
    tallies.into_iter().map(|(tally, _)| tally).collect()
}
