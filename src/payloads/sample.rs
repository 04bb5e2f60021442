//! Runs of a link's payloads, spread evenly over its play.

use std::cell::{OnceCell, RefCell};

use super::method::{CompressionResult, Method};
use crate::base::bits::BitReader;
use crate::base::units::Nanos;
use crate::capture::{Capture, LinkId, PacketId, Packets};
use crate::game::Game;
use crate::headers::Transport;
use crate::messages::{MessageKind, Span};
use crate::transports::Marks;

/// All of a capture's links share this many sampled packets, and each gets one run at least.
const PACKETS_IN_ALL: usize = 60_000;
const MOST_PER_LINK: usize = 6_000;
/// Of more links than this, only every so many are read: each costs as much as all else about a short link.
const MOST_LINKS: usize = 6_400;
/// A live capture is judged several times a second, so both limits are this many times lower.
const LIVE_THRIFT: usize = 12;
const RUN: usize = 24;
const FEWEST: usize = 12;
/// Where messages cannot be read, a TCP segment of this size is taken to have been cut, since few paths carry less.
const FULL_SEGMENT: u32 = 1200;
/// The capture may have cut off one sampled payload in so many.
const PACKETS_PER_CUT: usize = 20;

/// Why a link's payloads cannot be examined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unreadable {
    Cut,
    Encrypted,
    TooFew,
    TooManyLinks,
}

impl Unreadable {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Cut => "the capture cut the payloads off",
            Self::Encrypted => "the payloads are encrypted",
            Self::TooManyLinks => "of so many links, only some are read",
            Self::TooFew => "there are too few payloads",
        }
    }
}

/// One packet of a [`PayloadSample`].
pub struct SampledPayload {
    pub id: PacketId,
    pub time: Nanos,
    /// As the application wrote it.
    pub payload: Vec<u8>,
    /// Where the transport's header ends.
    pub body_at: usize,
    /// Whether the packet before it in the sample was also the one before it on the link.
    pub follows: bool,
    /// It starts in the middle of a message.
    pub continues: bool,
}

impl SampledPayload {
    pub fn body(&self) -> &[u8] {
        &self.payload[self.body_at..]
    }
}

/// A message need not start on a byte.
fn body_of<'a>(span: &Span, payload: &'a [u8]) -> impl Iterator<Item = u8> + use<'a> {
    let mut bits = BitReader::new(payload);
    bits.at = span.body_bit as usize;
    bits.end = bits.end.min(span.bits.end as usize);
    std::iter::from_fn(move || Some(bits.low_first(8)? as u8))
}

/// Runs of one link's payloads, which the payload rules examine in place of all.
pub struct PayloadSample {
    pub packets: Vec<SampledPayload>,
    pub payload_bytes: usize,
    /// The link's acknowledgements are a guess, which must not change a saving.
    pub has_inferred_header: bool,
    /// A plan replays each link many times with the same codec.
    pub(super) compressions: RefCell<foldhash::HashMap<Method, CompressionResult>>,
    looks_random: OnceCell<bool>,
}

impl PayloadSample {
    /// The same link and packets always give the same sample, so a warning and its what-if agree.
    pub fn take(
        capture: &Capture,
        game: &Game,
        link: LinkId,
        play: Packets,
    ) -> Result<Self, Unreadable> {
        let thrift = if capture.is_live() { LIVE_THRIFT } else { 1 };
        // By the sockets, so that both directions are read, and other traffic changes nothing.
        let stride = game.judged_links.len().div_ceil(MOST_LINKS / thrift);
        let sockets = capture.link(capture.conversation_of(link).first).key();
        let lot = sockets.hash_with(&foldhash::fast::FixedState::with_seed(0));
        if stride > 1 && !lot.is_multiple_of(stride as u64) && play.len() < MOST_PER_LINK {
            return Err(Unreadable::TooManyLinks);
        }
        let quota =
            (PACKETS_IN_ALL / thrift / game.judged_links.len().max(1)).clamp(RUN, MOST_PER_LINK);
        let sample = Self::of_size(capture, link, play, quota)?;
        Ok(sample.without_headers(capture, link))
    }

    /// Moves every known header to the front of its payload, so that the body is the messages' own bytes.
    fn without_headers(mut self, capture: &Capture, link: LinkId) -> Self {
        if capture.ledger(link).is_none() || capture.is_inferred(link) {
            return self;
        }
        let (all, end) = (capture.spans(link), PacketId(u32::MAX));
        let mut spans = all.iter().peekable();
        for packet in &mut self.packets {
            if !packet.follows {
                spans = all.between(packet.id, end).iter().peekable();
            }
            let mut messages: Vec<Span> =
                std::iter::from_fn(|| spans.next_if(|it| it.packet <= packet.id))
                    .filter(|it| {
                        it.packet == packet.id
                            && (it.kind.is_message() || it.kind == MessageKind::UNKNOWN)
                    })
                    .collect();
            messages.sort_by_key(|span| span.bits.start);
            if let Some(first) = messages.first().filter(|it| it.kind.is_message()) {
                packet.continues = first.message_bits == 0;
            }
            let body: Vec<u8> = messages
                .iter()
                .flat_map(|span| body_of(span, &packet.payload))
                .collect();
            if let Some(body_at) = packet
                .payload
                .len()
                .checked_sub(body.len())
                .filter(|_| !body.is_empty())
            {
                packet.payload[body_at..].copy_from_slice(&body);
                packet.body_at = body_at;
            }
        }
        self
    }

    /// The bodies of one type of message, each as if it were a packet. Of one that is split, only the first piece.
    pub fn of_message(
        capture: &Capture,
        link: LinkId,
        packets: Packets,
        quota: usize,
        name: &str,
    ) -> Result<Self, Unreadable> {
        let (Some(ledger), Some(last)) = (capture.ledger(link), packets.len().checked_sub(1))
        else {
            return Err(Unreadable::TooFew);
        };
        let spans = capture
            .spans(link)
            .between(packets.at(0).id, packets.at(last).id);
        /// So many are unpacked only once. Keeping all could take more memory than the file.
        const MOST_KEPT: usize = 100_000;
        let mut later = spans.starting(&ledger.kinds, name);
        let kept: Vec<Span> = later.by_ref().take(MOST_KEPT).collect();
        let stride = (kept.len() + later.clone().count()).div_ceil(quota).max(1);
        let chosen: Vec<(usize, Span)> = (kept.into_iter().chain(later))
            .enumerate()
            .filter(|(position, _)| (position / RUN).is_multiple_of(stride))
            .map(|(position, span)| (position % RUN, span))
            .collect();
        let packets: Vec<_> = chosen
            .iter()
            .map(|(_, span)| packets.at(packets.position_of(span.packet)))
            .collect();
        if packets.iter().any(|&packet| !capture.is_whole(packet)) {
            return Err(Unreadable::Cut);
        }
        let payloads = capture.payloads(&packets);
        let sampled = |(position, (in_run, span)): (usize, &(usize, Span))| {
            let plain = capture
                .body(packets[position], payloads.get(position))
                .payload;
            SampledPayload {
                id: span.packet,
                time: packets[position].time,
                payload: body_of(span, &plain).collect(),
                body_at: 0,
                follows: *in_run > 0,
                continues: false,
            }
        };
        Self::of(
            chosen
                .iter()
                .enumerate()
                .map(sampled)
                .filter(|message| !message.payload.is_empty())
                .collect(),
        )
        .ok_or(Unreadable::TooFew)
    }

    /// `None` where they are too few.
    pub fn of(packets: Vec<SampledPayload>) -> Option<Self> {
        let payload_bytes = packets.iter().map(|packet| packet.payload.len()).sum();
        (packets.len() >= FEWEST).then(|| Self {
            packets,
            payload_bytes,
            has_inferred_header: false,
            compressions: RefCell::default(),
            looks_random: OnceCell::new(),
        })
    }

    /// Whole payloads, as they are.
    pub fn of_size(
        capture: &Capture,
        link: LinkId,
        packets: Packets,
        quota: usize,
    ) -> Result<Self, Unreadable> {
        let runs = if packets.len() <= quota {
            1
        } else {
            quota / RUN
        };
        let run_len = if packets.len() <= quota { quota } else { RUN };
        let (mut ids, mut starts) = (Vec::new(), Vec::new());
        for run in 0..runs {
            let stretch =
                packets.slice(packets.len() * run / runs..packets.len() * (run + 1) / runs);
            let centred =
                stretch.slice(stretch.len().saturating_sub(3 * run_len) / 2..stretch.len());
            let is_wanted = |packet: &crate::capture::Packet| {
                packet.carries_data() && !packet.marks().contains(Marks::RESEND)
            };
            starts.push(ids.len());
            ids.extend(centred.iter().filter(is_wanted).take(run_len));
        }
        if ids.len() < FEWEST {
            return Err(Unreadable::TooFew);
        }
        // Leaving out only the long ones would skew every share.
        if ids
            .iter()
            .filter(|&&packet| !capture.is_whole(packet))
            .count()
            * PACKETS_PER_CUT
            > ids.len()
        {
            return Err(Unreadable::Cut);
        }
        if capture.is_shut(link) {
            return Err(Unreadable::Encrypted);
        }
        let payloads = capture.payloads(&ids);
        let mut sampled = Vec::with_capacity(ids.len());
        let is_tcp = capture.link(link).transport == Transport::TCP;
        for (position, &packet) in ids.iter().enumerate() {
            if payloads.get(position).len() == packet.payload_len() as usize {
                let body = capture.body(packet, payloads.get(position));
                let (body_at, payload) =
                    (body.at.min(body.payload.len()), body.payload.into_owned());
                let follows = starts.binary_search(&position).is_err();
                sampled.push(SampledPayload {
                    id: packet.id,
                    time: packet.time,
                    payload,
                    body_at,
                    follows,
                    continues: is_tcp && follows && ids[position - 1].payload_len() >= FULL_SEGMENT,
                });
            }
        }
        let mut sample = Self::of(sampled).ok_or(Unreadable::Cut)?;
        sample.has_inferred_header = capture.is_inferred(link);
        Ok(sample)
    }

    /// Each packet with the one before it on the link, where the sample has that.
    pub fn pairs(&self) -> impl Iterator<Item = (&SampledPayload, &SampledPayload)> + Clone {
        self.packets
            .windows(2)
            .filter(|pair| pair[1].follows)
            .map(|pair| (&pair[0], &pair[1]))
    }

    /// Whether byte values are as evenly spread as a cipher leaves them, a clear header aside.
    pub fn looks_random(&self) -> bool {
        const CLEAR_HEADER: usize = 16;
        /// Of all pairs of bytes, the share that may be equal: a quarter more than by chance.
        const MOST_EQUAL: f64 = 1.25 / 256.0;
        *self.looks_random.get_or_init(|| {
            let mut counts = [0_u64; 256];
            for body in self.packets.iter().map(SampledPayload::body) {
                body[CLEAR_HEADER.min(body.len() / 2)..]
                    .iter()
                    .for_each(|&byte| counts[usize::from(byte)] += 1);
            }
            let total: u64 = counts.iter().sum();
            let equal_pairs: u64 = counts
                .iter()
                .map(|count| count * count.saturating_sub(1))
                .sum();
            total > 1 && (equal_pairs as f64) < MOST_EQUAL * (total * (total - 1)) as f64
        })
    }

    pub fn ids(&self) -> impl Iterator<Item = PacketId> {
        self.packets.iter().map(|packet| packet.id)
    }
}
