//! A declaration tried on the capture's packets, without loading the capture again.

use std::collections::BTreeMap;

use super::is_readable;
use crate::base::progress::{Cancelled, Progress};
use crate::base::side::Side;
use crate::base::units::median;
use crate::capture::{Capture, Conversation, LinkId, Packet, PacketId};
use crate::headers::Transport;
use crate::messages::{Ledger, MessageKind, MessageTally, Span, SpanList};
use crate::transports::declared::{Declaration, FramingError, Sender};
use crate::transports::{FlowPacket, Observations};

/// Other conversations are tried until there are so many packets. It takes a few hundredths of a second.
const ENOUGH_PACKETS: usize = 200_000;

/// How many packets parse to their end.
#[derive(Clone, Default)]
pub struct ParseCount {
    pub packets: usize,
    pub parsed: usize,
    /// With the reason.
    pub first_misfit: Option<(PacketId, String)>,
}

impl ParseCount {
    fn count(&mut self, packet: PacketId, misfit: Option<String>) {
        self.packets += 1;
        match misfit {
            None => self.parsed += 1,
            Some(why)
                if self
                    .first_misfit
                    .as_ref()
                    .is_none_or(|(first, _)| packet < *first) =>
            {
                self.first_misfit = Some((packet, why))
            }
            Some(_) => {}
        }
    }
}

/// The result of trying a declaration on real packets.
#[derive(Default)]
pub struct DeclarationTrial {
    pub link: ParseCount,
    /// The link's other direction and the other conversations that the declaration applies to, as far as tried.
    pub others: ParseCount,
    /// Of the link.
    pub lost: Option<u64>,
    pub round_trip_ms: Option<f64>,
    /// By the value of the type, over all that was tried. A type that has no size yet is there too.
    pub types: BTreeMap<u64, MessageTally>,
    /// By link, with their names.
    spans: BTreeMap<LinkId, (SpanList, Vec<String>)>,
}

impl DeclarationTrial {
    /// `None` if the declaration does not apply to the link.
    pub fn of(
        capture: &Capture,
        link: LinkId,
        declaration: &Declaration,
        progress: &Progress,
    ) -> Result<Option<Self>, Cancelled> {
        let server_side = |conversation: &Conversation| {
            let first = capture.link(conversation.first);
            declaration.server_side([first.from, first.to], first.transport)
        };
        let own = capture.conversation_of(link);
        if server_side(own).is_none() {
            return Ok(None);
        }
        let others = capture
            .conversations
            .iter()
            .filter(|other| other.first != own.first);
        let mut trial = Self::default();
        for conversation in std::iter::once(own).chain(others) {
            if let Some(server_side) = server_side(conversation) {
                progress.check()?;
                trial.add(capture, conversation, link, declaration, server_side);
            }
            if trial.link.packets + trial.others.packets > ENOUGH_PACKETS {
                break;
            }
        }
        Ok(Some(trial))
    }

    /// The packet's messages, and what else has been accounted for, each with its name.
    pub fn spans(&self, packet: Packet) -> impl Iterator<Item = (Span, &str)> {
        self.spans
            .get(&packet.link)
            .into_iter()
            .flat_map(move |(spans, names)| {
                let own = spans.all().of_packet(packet.id).into_iter();
                own.filter(|span| span.kind != MessageKind::HEADERS)
                    .map(|span| (span.clone(), &*names[span.kind.index()]))
            })
    }

    fn add(
        &mut self,
        capture: &Capture,
        conversation: &Conversation,
        chosen: LinkId,
        declaration: &Declaration,
        server_side: Side,
    ) {
        let Some(mut decoder) =
            capture.decoder_with(conversation, std::slice::from_ref(declaration))
        else {
            return;
        };
        let mut out = Observations::new(&*decoder, None);
        let (mut lost, mut round_trips, mut tried) = (0_u64, Vec::new(), Vec::new());
        capture.revisit(conversation, |packet, seen| {
            if !packet.starts_datagram() {
                return;
            }
            out.follow(&mut *decoder, packet.id, seen);
            let found = std::mem::take(&mut out.found).len() as u64;
            if packet.link == chosen {
                lost = (lost + u64::from(out.delivery.lost)).saturating_sub(found);
            } else {
                round_trips
                    .extend(Some(out.delivery.round_trip_micros).filter(|&micros| micros > 0));
            }
            if declaration.inside.is_some() {
                tried.extend(packet.carries_data().then_some((packet, None)));
            } else if is_readable(capture, packet) {
                let misfit = self.misfit(
                    declaration,
                    Sender::of(seen.side, server_side),
                    seen,
                    out.delivery.voice_len,
                );
                tried.push((packet, misfit));
            }
        });
        if conversation.links().any(|link| link == chosen) {
            let side = capture.link(chosen).side;
            self.lost = decoder.describe().counts_loss[side].then_some(lost);
            self.round_trip_ms = median(&mut round_trips).map(|micros| f64::from(micros) / 1000.0);
        }
        if let Some(ledger) = out.into_ledger() {
            self.keep(conversation, ledger, declaration);
        }
        let is_stream = declaration.transport == Transport::TCP && declaration.messages.is_some();
        for (packet, misfit) in tried {
            let misfit = if declaration.inside.is_some() {
                let kinds: Vec<_> = self.spans(packet).map(|(span, _)| span.kind).collect();
                (kinds.is_empty() || kinds.contains(&MessageKind::UNKNOWN))
                    .then(|| "some of its bytes belong to no whole message".to_owned())
            } else if is_stream {
                let read: usize = self.spans(packet).map(|(span, _)| span.bits.len()).sum();
                (read < packet.payload_len() as usize * 8)
                    .then(|| "some of its bytes belong to no whole message".to_owned())
            } else {
                misfit
            };
            let fit = if packet.link == chosen {
                &mut self.link
            } else {
                &mut self.others
            };
            fit.count(packet.id, misfit);
        }
    }

    fn keep(&mut self, conversation: &Conversation, mut ledger: Ledger, declaration: &Declaration) {
        let valued = |(kind, name)| Some((kind, declaration.type_field()?.value_of(name)?));
        for (kind, value) in ledger.kinds.messages().filter_map(valued) {
            let sum = self.types.entry(value).or_default();
            (ledger
                .tallies
                .iter()
                .filter_map(|tallies| tallies.get(kind.index())))
            .for_each(|tally| sum.merge(tally));
        }
        let kinds = ledger.kinds.messages().last().map_or(0, |(last, _)| last.0);
        let names: Vec<String> = (0..=kinds)
            .map(|kind| ledger.kinds.name(MessageKind(kind)).to_owned())
            .collect();
        for (link, spans) in conversation.links().zip(std::mem::take(&mut ledger.spans)) {
            self.spans.insert(link, (spans, names.clone()));
        }
    }

    /// Why a packet that starts with the header does not parse to its end.
    fn misfit(
        &mut self,
        declaration: &Declaration,
        sender: Sender,
        seen: &FlowPacket,
        voice_len: u16,
    ) -> Option<String> {
        let mut always = (declaration.fields.iter())
            .filter(|field| field.is_sent_by(sender) && field.when.is_none());
        if let Some(field) = always.find(|field| field.end() > seen.len) {
            return Some(format!("it ends before the field {}", field.name));
        }
        let run = declaration
            .messages
            .as_ref()
            .filter(|run| run.applies_to(seen.payload))?;
        let start = if declaration.transport == Transport::TCP {
            0
        } else {
            run.offset
        };
        let heads = run.heads(seen.payload, start, seen.len - usize::from(voice_len));
        let (before, misfit) = heads
            .enumerate()
            .find_map(|(before, head)| Some((before, head.err()?)))?;
        if let FramingError::NoSize(value) = misfit {
            self.types.entry(value).or_default();
        }
        Some(if seen.payload.len() < seen.len {
            "the capture holds only its start".to_owned()
        } else {
            format!("at message {}, {misfit}", before + 1)
        })
    }
}
