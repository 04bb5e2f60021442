//! Levers on one type of message.

use crate::capture::{Capture, LinkId, Packet, Packets};
use crate::game::BURST_GAP;
use crate::messages::{Kind, Span, Spans};
use crate::units::{END_OF_TIME, Nanos, from_seconds, median};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MessageLever {
    /// So many times a second. All of the type's messages in one send go or stay together.
    AtMost(f64),
    OnChange,
    Never,
}

/// What the levers take out of one packet.
#[derive(Clone, Copy, Default)]
pub struct Cut {
    pub bytes: u32,
    /// Only headers are left.
    pub empties: bool,
}

/// How often a type is sent on one link.
#[derive(Clone, Copy)]
pub struct Cadence {
    pub gap: Nanos,
    /// It comes on a timer, as state does, and not when something happens.
    pub is_regular: bool,
}

/// Each of the packets with its spans.
fn with_spans<'a>(
    capture: &'a Capture,
    link: LinkId,
    packets: Packets<'a>,
) -> impl Iterator<Item = (Packet, Vec<Span>)> {
    let mut ends = packets.iter();
    let spans = ends.next().map_or_else(Spans::default, |first| {
        let last = ends.next_back().unwrap_or(first);
        capture.spans(link).between(first.id, last.id)
    });
    let mut rest = spans.iter().peekable();
    packets.iter().map(move |packet| {
        while rest.next_if(|span| span.packet < packet.id).is_some() {}
        let own = std::iter::from_fn(|| rest.next_if(|span| span.packet == packet.id));
        let mut own: Vec<Span> = own.collect();
        own.sort_by_key(|span| span.bits.start);
        (packet, own)
    })
}

/// By kind, the position of its name among `names`.
fn positions<'a>(
    capture: &Capture,
    link: LinkId,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Vec<Option<usize>> {
    let mut positions = Vec::new();
    for (kind, name) in capture
        .ledger(link)
        .iter()
        .flat_map(|ledger| ledger.kinds.messages())
    {
        positions.resize(kind.index(), None);
        positions.push(
            names
                .clone()
                .position(|wanted| wanted.eq_ignore_ascii_case(name)),
        );
    }
    positions
}

pub fn cadence(capture: &Capture, link: LinkId, packets: Packets, name: &str) -> Option<Cadence> {
    const FEWEST_GAPS: usize = 10;
    const REGULAR_SHARE: f64 = 0.8;
    let is_it = positions(capture, link, [name].into_iter());
    let holds = |spans: &[Span]| {
        spans.iter().any(|span| {
            span.message_bits > 0 && is_it.get(span.kind.index()).is_some_and(Option::is_some)
        })
    };
    let times: Vec<Nanos> = with_spans(capture, link, packets)
        .filter(|(_, spans)| holds(spans))
        .map(|(packet, _)| packet.time)
        .collect();
    let sends: Vec<Nanos> = times
        .chunk_by(|a, b| b - a <= BURST_GAP)
        .map(|send| send[0])
        .collect();
    let mut gaps: Vec<Nanos> = sends.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let gap = median(&mut gaps)?;
    let usual = gaps
        .iter()
        .filter(|&&other| (other - gap).abs() * 3 <= gap)
        .count();
    Some(Cadence {
        gap,
        is_regular: gaps.len() >= FEWEST_GAPS
            && crate::units::share(usual, gaps.len()) >= REGULAR_SHARE,
    })
}

/// All levers on one type, and how far it has come.
struct Gate {
    period: Nanos,
    on_change: bool,
    never: bool,
    due: Nanos,
    last_sent: Nanos,
    /// For the later pieces of a message.
    passed_last: bool,
}

impl Gate {
    fn passes(&mut self, span: &Span, time: Nanos) -> bool {
        if span.message_bits > 0 {
            let is_same_send = time - self.last_sent <= BURST_GAP;
            self.passed_last = !(self.never || self.on_change && span.is_unchanged)
                && (is_same_send || time >= self.due - BURST_GAP);
            if self.passed_last {
                // It stays on the beat, so that the rate is the one asked for.
                self.due = if is_same_send {
                    self.due
                } else {
                    (self.due + self.period).max(time)
                };
                self.last_sent = time;
            }
        }
        self.passed_last
    }
}

/// One for each of the packets, or none if no lever names a type of this link.
pub fn cuts(
    capture: &Capture,
    link: LinkId,
    packets: Packets,
    levers: &[(&str, MessageLever)],
) -> Vec<Cut> {
    let gate_of = positions(capture, link, levers.iter().map(|(name, _)| *name));
    if gate_of.iter().all(Option::is_none) {
        return Vec::new();
    }
    let gate = |&(name, _): &(&str, MessageLever)| {
        let mut gate = Gate {
            period: 0,
            on_change: false,
            never: false,
            due: -END_OF_TIME,
            last_sent: -END_OF_TIME,
            passed_last: true,
        };
        for (_, lever) in levers
            .iter()
            .filter(|(other, _)| other.eq_ignore_ascii_case(name))
        {
            match *lever {
                MessageLever::AtMost(hz) => gate.period = gate.period.max(from_seconds(1.0 / hz)),
                MessageLever::OnChange => gate.on_change = true,
                MessageLever::Never => (gate.never, gate.passed_last) = (true, false),
            }
        }
        gate
    };
    let mut gates: Vec<Gate> = levers.iter().map(gate).collect();
    let cut = |(packet, spans): (Packet, Vec<Span>)| {
        let (mut cut_bits, mut header_bits) = (0, 0);
        for span in &spans {
            match gate_of.get(span.kind.index()).copied().flatten() {
                Some(gate) if !gates[gate].passes(span, packet.time) => cut_bits += span.bits.len(),
                _ if [Kind::HEADERS, Kind::PADDING].contains(&span.kind) => {
                    header_bits += span.bits.len()
                }
                _ => {}
            }
        }
        Cut {
            bytes: ((cut_bits + 4) / 8) as u32,
            empties: cut_bits > 0
                && (cut_bits + header_bits).div_ceil(8) >= packet.payload_len() as usize,
        }
    };
    with_spans(capture, link, packets).map(cut).collect()
}
