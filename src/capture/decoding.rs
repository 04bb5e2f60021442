//! Reads a conversation again, for what was not asked at first.

use crate::transports::declared::Declaration;
use std::borrow::Cow;

use super::{Capture, Conversation, LinkId, Packet, RecognitionSample, in_order};
use crate::messages::{Ledger, LogLimits, MessageKind, MessageLog, Span, Spans};
use crate::transports::encrypted::{self, DecryptionFailure};
use crate::transports::{self, Decoder, Flow, FlowPacket, Observations};

/// A conversation's transport is judged by so many of its first packets: a handshake, and some play.
pub(crate) const OPENING_PACKETS: usize = 48;

impl Capture {
    fn sample(&self, conversation: &Conversation, evidence: RecognitionSample) -> Vec<Packet> {
        const FIRST_PACKETS: usize = 5;
        const RUN_PACKETS: usize = 10;
        let both = || conversation.links().map(|link| self.packets_of(link));
        if let RecognitionSample::Opening = evidence {
            return in_order(
                both().map(|packets| packets.slice(0..packets.len().min(OPENING_PACKETS))),
            )
            .take(OPENING_PACKETS)
            .collect();
        }
        // Voice may be most of the packets, and the game beside it needs its share.
        let [first_packets, run_packets] = match conversation.rtp_streams.is_empty() {
            true => [FIRST_PACKETS, RUN_PACKETS],
            false => [2 * OPENING_PACKETS, 4 * RUN_PACKETS],
        };
        let busiest = both()
            .max_by_key(|packets| packets.len())
            .unwrap_or_default();
        let run_starts = [1, 2].map(|thirds| busiest.at(busiest.len() * thirds / 3).time);
        let mut sample = Vec::new();
        for packets in both() {
            let is_short = packets.len() <= first_packets + 2 * run_packets;
            sample.extend(packets.iter().take(if is_short {
                packets.len()
            } else {
                first_packets
            }));
            for start in run_starts {
                sample.extend(packets.iter_from(start).take(run_packets));
            }
        }
        sample.sort_unstable_by_key(|packet| packet.id);
        sample.dedup_by_key(|packet| packet.id);
        sample
    }

    pub(crate) fn with_flow<T>(
        &self,
        conversation: &Conversation,
        evidence: RecognitionSample,
        judge: impl FnOnce(&Flow) -> T,
    ) -> T {
        let mut sample = self.sample(conversation, evidence);
        sample.retain(|packet| packet.starts_datagram());
        let payloads = self.payloads(&sample);
        let packets: Vec<FlowPacket> = sample
            .iter()
            .enumerate()
            .map(|(position, &packet)| self.seen(packet, payloads.get(position)))
            .collect();
        judge(&self.flow(conversation, &packets))
    }

    fn flow<'a>(
        &'a self,
        conversation: &'a Conversation,
        packets: &'a [FlowPacket<'a>],
    ) -> Flow<'a> {
        let link = self.link(conversation.first);
        Flow {
            ends: [link.from, link.to],
            transport: link.transport,
            packets,
            vocabulary: &self.decoder_settings.vocabulary,
            declarations: &self.decoder_settings.declarations,
            rtp_streams: &conversation.rtp_streams,
            depth: 0,
        }
    }

    /// A decoder that reads inside a TLS or QUIC conversation, if the keys open it.
    pub(crate) fn unlock(
        &self,
        conversation: &Conversation,
    ) -> Result<Box<dyn Decoder>, DecryptionFailure> {
        self.unlock_with(conversation, &self.decoder_settings.declarations)
    }

    fn unlock_with(
        &self,
        conversation: &Conversation,
        declarations: &[Declaration],
    ) -> Result<Box<dyn Decoder>, DecryptionFailure> {
        /// Each way: a handshake with its certificates, and then enough messages to tell their format.
        const USUAL_PACKETS: usize = 100;
        /// On HTTP/2, a page's own files come first.
        const MOST_PACKETS: usize = 20_000;
        match self.unlock_by(conversation, declarations, USUAL_PACKETS) {
            Err(DecryptionFailure::OnlyHttp) => {
                self.unlock_by(conversation, declarations, MOST_PACKETS)
            }
            outcome => outcome,
        }
    }

    fn unlock_by(
        &self,
        conversation: &Conversation,
        declarations: &[Declaration],
        packets: usize,
    ) -> Result<Box<dyn Decoder>, DecryptionFailure> {
        let mut start = Vec::new();
        self.revisit_start(conversation, packets, |packet, seen| {
            if packet.starts_datagram() {
                start.push((packet, seen.tcp, seen.payload.to_vec()));
            }
        });
        let packets: Vec<FlowPacket> = start
            .iter()
            .map(|(packet, tcp, payload)| FlowPacket {
                tcp: *tcp,
                ..self.seen(*packet, payload)
            })
            .collect();
        encrypted::unlock(
            &Flow {
                declarations,
                ..self.flow(conversation, &packets)
            },
            &self.keys,
        )
    }

    /// A new decoder from the packets that gave the conversation its own, with these declarations.
    pub(crate) fn decoder_with(
        &self,
        conversation: &Conversation,
        declarations: &[Declaration],
    ) -> Option<Box<dyn Decoder>> {
        match conversation
            .reading
            .as_ref()
            .map_or(RecognitionSample::Opening, |it| it.evidence)
        {
            RecognitionSample::Keys => self.unlock_with(conversation, declarations).ok(),
            evidence => self.with_flow(conversation, evidence, |flow| {
                transports::recognise(&Flow {
                    declarations,
                    ..*flow
                })
            }),
        }
    }

    /// `None` where no message can be read.
    pub fn ledger(&self, link: LinkId) -> Option<&Ledger> {
        self.conversation_of(link)
            .reading
            .as_ref()?
            .ledger
            .as_ref()
            .filter(|_| self.has_payloads())
    }

    /// A replay has none.
    pub fn has_payloads(&self) -> bool {
        self.places.len() > 0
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

    /// A packet's spans with their names. What lies between them is headers.
    pub fn named_spans(&self, packet: Packet) -> impl Iterator<Item = (Span, &str)> {
        let own = self.spans(packet.link).of_packet(packet.id).into_iter();
        own.filter(|span| span.kind != MessageKind::HEADERS)
            .filter_map(move |span| {
                let name = self.ledger(packet.link)?.kinds.name(span.kind);
                Some((span, name))
            })
    }

    /// The place of each of the link's messages.
    pub fn spans(&self, link: LinkId) -> Spans<'_> {
        let side = self.link(link).side;
        self.ledger(link)
            .map_or_else(Spans::default, |ledger| ledger.spans[side].all())
    }

    /// The reliable messages in other packets of the link's conversation than those that were captured.
    pub fn reliable_messages<'a>(
        &self,
        link: LinkId,
        packets: impl Iterator<Item = FlowPacket<'a>>,
    ) -> Option<Vec<transports::ReliableSend>> {
        let mut decoder = self.decoder_with(
            self.conversation_of(link),
            &self.decoder_settings.declarations,
        )?;
        let mut out = Observations::new(&*decoder, None);
        out.reliable_sends = Some(Vec::new());
        for (seen, id) in packets.zip(super::PacketId::counting()) {
            out.follow(&mut *decoder, id, &seen);
        }
        out.reliable_sends
    }

    /// Whole messages among each direction's first packets. Unless the capture is live, it reads the conversation again.
    pub fn message_log(
        &self,
        link: LinkId,
        limits: LogLimits,
        most_packets: usize,
    ) -> Option<Cow<'_, MessageLog>> {
        if let Some(log) = &self.ledger(link)?.log {
            return Some(Cow::Borrowed(log));
        }
        let conversation = self.conversation_of(link);
        let up_to_end = |link| {
            self.packets_of(link)
                .count_before(limits.range.end.saturating_add(1))
        };
        let packets = conversation.links().map(up_to_end).max()?.min(most_packets);
        // The same packets give the same decoder, and so the same kinds. Their names are the first reading's.
        let mut decoder = self.decoder_with(conversation, &self.decoder_settings.declarations)?;
        let mut out = Observations::new(&*decoder, Some(limits));
        self.revisit_start(conversation, packets, |packet, seen| {
            if packet.starts_datagram() {
                out.follow(&mut *decoder, packet.id, seen);
            }
        });
        // A file that was rewritten meanwhile may have other kinds.
        self.check_unchanged().ok()?;
        out.ledger.log.map(|log| Cow::Owned(*log))
    }
}
