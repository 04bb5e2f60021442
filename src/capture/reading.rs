//! What a conversation's transport made of it, and reading it again for the place of each message.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::{Capture, Conversation, LinkId, Packet, PacketId, in_order};
use crate::messages::{KeySamples, Kind, Ledger, Span, SpanList, Spans};
use crate::transports::encrypted::{self, Shut};
use crate::transports::{self, Decoder, Flow, Log, Seen};

/// A conversation's transport is judged by so many of its first packets: a handshake, and some play.
pub const OPENING_PACKETS: usize = 48;

/// The packets by which a transport is judged.
#[derive(Clone, Copy)]
pub enum Evidence {
    Opening,
    /// The first few of each direction, and runs from a third and two thirds of the way through.
    Spread,
    /// Its start, decrypted.
    Keys,
}

pub struct Reading {
    pub(super) decoder: Box<dyn Decoder>,
    evidence: Evidence,
    /// `None` where no message was read.
    pub(super) ledger: Option<Ledger>,
    /// A large capture keeps only each type's sums, and finds these when they are first needed.
    spans: OnceLock<[SpanList; 2]>,
}

impl Reading {
    pub(crate) fn new(
        decoder: Box<dyn Decoder>,
        evidence: Evidence,
        mut ledger: Option<Ledger>,
    ) -> Self {
        let spans = ledger
            .as_mut()
            .and_then(|ledger| ledger.spans.take())
            .map_or_else(OnceLock::new, OnceLock::from);
        Self {
            decoder,
            evidence,
            ledger,
            spans,
        }
    }
}

impl Capture {
    fn sample(&self, conversation: &Conversation, evidence: Evidence) -> Vec<Packet> {
        const FIRST_PACKETS: usize = 5;
        const RUN_PACKETS: usize = 10;
        let both = || conversation.links().map(|link| self.packets_of(link));
        if let Evidence::Opening = evidence {
            return in_order(
                both().map(|packets| packets.slice(0..packets.len().min(OPENING_PACKETS))),
            )
            .take(OPENING_PACKETS)
            .collect();
        }
        let busiest = both()
            .max_by_key(|packets| packets.len())
            .unwrap_or_default();
        let run_starts = [1, 2].map(|thirds| busiest.at(busiest.len() * thirds / 3).time);
        let mut sample = Vec::new();
        for packets in both() {
            let is_short = packets.len() <= FIRST_PACKETS + 2 * RUN_PACKETS;
            sample.extend(packets.iter().take(if is_short {
                packets.len()
            } else {
                FIRST_PACKETS
            }));
            for start in run_starts {
                sample.extend(packets.iter_from(start).take(RUN_PACKETS));
            }
        }
        sample.sort_unstable_by_key(|packet| packet.id);
        sample.dedup_by_key(|packet| packet.id);
        sample
    }

    pub(crate) fn with_flow<T>(
        &self,
        conversation: &Conversation,
        evidence: Evidence,
        judge: impl FnOnce(&Flow) -> T,
    ) -> T {
        let mut sample = self.sample(conversation, evidence);
        sample.retain(|packet| packet.starts_datagram());
        let payloads = self.payloads(&sample);
        let packets: Vec<Seen> = sample
            .iter()
            .enumerate()
            .map(|(position, &packet)| self.seen(packet, payloads.get(position)))
            .collect();
        judge(&self.flow(conversation, &packets))
    }

    fn flow<'a>(&'a self, conversation: &Conversation, packets: &'a [Seen<'a>]) -> Flow<'a> {
        let link = self.link(conversation.first);
        Flow {
            ends: [link.from, link.to],
            transport: link.transport,
            packets,
            vocabulary: &self.knowledge.vocabulary,
        }
    }

    /// A decoder that reads inside a TLS or QUIC conversation, if the keys open it.
    pub(crate) fn unlock(&self, conversation: &Conversation) -> Result<Box<dyn Decoder>, Shut> {
        /// A handshake with its certificates, and then enough messages to tell their format.
        const PACKETS_EACH_WAY: usize = 100;
        let mut start = Vec::new();
        self.revisit_start(conversation, PACKETS_EACH_WAY, |packet, seen| {
            if packet.starts_datagram() {
                start.push((packet, seen.tcp, seen.payload.to_vec()));
            }
        });
        let packets: Vec<Seen> = start
            .iter()
            .map(|(packet, tcp, payload)| Seen {
                tcp: *tcp,
                ..self.seen(*packet, payload)
            })
            .collect();
        encrypted::unlock(&self.flow(conversation, &packets), &self.keys)
    }

    /// `None` where no message can be read.
    pub fn ledger(&self, link: LinkId) -> Option<&Ledger> {
        self.conversation_of(link)
            .reading
            .as_ref()?
            .ledger
            .as_ref()
            .filter(|_| self.places.len() > 0)
    }

    /// The names of the types that cost most in the whole capture, so that each can keep one colour.
    pub fn leading_types(&self) -> &[String] {
        const MOST: usize = 7;
        &self.type_names()[..self.type_names().len().min(MOST)]
    }

    /// Every type of message, the costliest first.
    pub fn type_names(&self) -> &[String] {
        self.type_names.get_or_init(|| {
            let mut bits: std::collections::BTreeMap<&str, u64> = Default::default();
            for ledger in self
                .conversations
                .iter()
                .filter_map(|conversation| self.ledger(conversation.first))
            {
                for (kind, name) in ledger.kinds.messages() {
                    *bits.entry(name).or_default() += ledger
                        .tallies
                        .iter()
                        .filter_map(|tallies| tallies.get(kind.index()))
                        .map(|tally| tally.bits)
                        .sum::<u64>();
                }
            }
            let mut names: Vec<&str> = bits.keys().copied().collect();
            names.sort_by_key(|name| std::cmp::Reverse(bits[name]));
            names.into_iter().map(str::to_owned).collect()
        })
    }

    /// A packet's spans with their names, from a link's spans. What lies between them is headers.
    pub fn named_spans<'a>(
        &'a self,
        packet: Packet,
        spans: Spans<'a>,
    ) -> impl Iterator<Item = (Span, &'a str)> {
        let own = spans.of_packet(packet.id).into_iter();
        own.filter(|span| span.kind != Kind::HEADERS)
            .filter_map(move |span| {
                let name = self.ledger(packet.link)?.kinds.name(span.kind);
                Some((span, name))
            })
    }

    /// The place of each message, if that is known without reading the file again.
    pub fn known_spans(&self, link: LinkId) -> Option<Spans<'_>> {
        self.ledger(link)?;
        let both = self.conversation_of(link).reading.as_ref()?.spans.get()?;
        Some(both[usize::from(self.link(link).side)].all())
    }

    /// In the order of their packets. In a large capture, the first call reads the conversation again.
    pub fn spans(&self, link: LinkId) -> Spans<'_> {
        let conversation = self.conversation_of(link);
        let Some(reading) = conversation
            .reading
            .as_ref()
            .filter(|_| self.ledger(link).is_some())
        else {
            return Spans::default();
        };
        let read_again = || self.read_again(conversation, reading)?.spans;
        let both = reading
            .spans
            .get_or_init(|| read_again().unwrap_or_default());
        both[usize::from(self.link(link).side)].all()
    }

    /// `None` where there is no JSON. In a large capture, every call reads the conversation again.
    pub(super) fn key_samples(&self, conversation: &Conversation) -> Option<Cow<'_, KeySamples>> {
        let ledger = self.ledger(conversation.first).filter(|it| it.has_json)?;
        if self.keeps_spans {
            return Some(Cow::Borrowed(&ledger.json_keys));
        }
        let again = self.read_again(conversation, conversation.reading.as_ref()?)?;
        Some(Cow::Owned(again.json_keys))
    }

    fn read_again(&self, conversation: &Conversation, reading: &Reading) -> Option<Ledger> {
        // The same packets give the same decoder, and so the same kinds. Their names are the first reading's.
        let mut decoder = match reading.evidence {
            Evidence::Keys => self.unlock(conversation).ok(),
            evidence => self.with_flow(conversation, evidence, |flow| {
                transports::recognise(flow, &self.knowledge.declarations)
            }),
        }?;
        let mut log = Log::new(true, true);
        self.revisit(conversation, |packet, seen| {
            if packet.starts_datagram() {
                log.follow(&mut *decoder, packet.id, seen);
            }
        });
        // A file that was rewritten meanwhile may have other kinds.
        log.into_ledger().filter(|_| self.check_unchanged().is_ok())
    }
}

/// Those of the packets from `first` to `last`.
pub fn spans_between(spans: Spans<'_>, first: PacketId, last: PacketId) -> Spans<'_> {
    spans.between(first, last)
}
