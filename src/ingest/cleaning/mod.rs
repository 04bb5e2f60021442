//! Undoes what the capture tool did, so that figures describe the wire.

pub(crate) mod clock_steps;
pub(crate) mod delayed;
pub(crate) mod duplicates;
pub(crate) mod fragments;
pub(crate) mod live_clock;
pub(crate) mod offload;
pub(crate) mod parts;
pub(crate) mod radio;
pub(crate) mod strays;
pub(crate) mod translation;

use crate::base::units::{Nanos, TimeRange};
use std::hash::{BuildHasher, Hasher};
use std::num::NonZeroU32;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use crate::base::bytes::within;
use crate::capture::{Capture, LinkId, LinkKey};
use crate::formats::CapturedFrame;
use crate::headers::{Datagram, IpFragment, Transport};

/// What an earlier pass over the same files found out only at their end.
#[derive(Clone, Default)]
pub(super) struct PassHints {
    /// For each link with repeats, which of them are the tool's copies.
    pub repeats: HashMap<LinkKey, duplicates::CopyVerdict>,
    /// Links that are a NAT's copy of another.
    pub translated: HashSet<LinkKey>,
    /// The link of each fragment that came before its datagram's first, by frame number.
    pub early_fragments: HashMap<u32, LinkKey>,
    /// For each UDP link with super-frames, the payload length of the datagrams that they stand for.
    pub datagram_lens: HashMap<LinkKey, u32>,
    /// The same by frame number, where a connection's keys have shown it.
    pub batch_lens: HashMap<u32, u32>,
    /// A lag box shows packets twice.
    pub has_delayed_copies: bool,
    /// A capture filter on ports let only the first fragment of each datagram through.
    pub lacks_later_fragments: bool,
    /// A part that was shared keeps its original's clock: when that began, and this part's span on it.
    pub clock: Option<(Nanos, TimeRange)>,
}

/// What one pass found out.
#[derive(Default)]
pub(super) struct PassFindings {
    /// Only what the pass did not know or guess.
    pub news: PassHints,
    /// UDP links with packets that are too long for the wire.
    pub oversized: Vec<LinkId>,
}

impl PassFindings {
    /// `None` if another pass would come out the same.
    pub(super) fn improve(self, known: &PassHints, capture: &Capture) -> Option<PassHints> {
        let mut news = self.news;
        for link in self.oversized {
            let len = offload::datagram_len(capture.packets_of(link));
            news.datagram_lens
                .extend(len.map(|len| (capture.link(link).key(), len)));
        }
        if news.repeats.is_empty()
            && news.translated.is_empty()
            && news.early_fragments.is_empty()
            && news.datagram_lens.is_empty()
            && news.has_delayed_copies == known.has_delayed_copies
            && news.lacks_later_fragments == known.lacks_later_fragments
        {
            return None;
        }
        news.repeats.extend(&known.repeats);
        news.translated.extend(&known.translated);
        news.early_fragments.extend(&known.early_fragments);
        news.datagram_lens.extend(&known.datagram_lens);
        news.batch_lens.extend(&known.batch_lens);
        news.clock = known.clock;
        Some(news)
    }
}

/// A frame of a file that must be sorted, with hashes of its link and its content.
#[derive(Clone, Copy)]
pub(super) struct SortableFrame {
    pub frame: CapturedFrame,
    pub link: Option<NonZeroU32>,
    /// `None` without an IP id, since equal packets then prove nothing.
    pub content: Option<NonZeroU32>,
}

/// What tells a packet from a copy of it.
#[derive(Clone, Copy, Default)]
pub(super) struct PacketIdentity {
    /// TCP's sequence and acknowledgement numbers, or a hash of any other payload.
    payload: u64,
    ip_len: u32,
    pub ip_id: u16,
    tcp_flags: u8,
    /// A hash of where it was seen: interface, link header and hop limit.
    pub vantage: u8,
    /// The same, but without a header that changes from packet to packet, as a radio's or a tunnel's does.
    pub place: u8,
}

/// Equal for a packet and its copy, wherever that was seen.
pub(super) type ContentHash = (u64, u32, u16, u8);

impl PacketIdentity {
    #[inline(always)]
    pub(super) fn of(frame: &CapturedFrame, bytes: &[u8], datagram: &Datagram) -> Self {
        /// With an IP id to go by, the start of the payload is enough.
        const BYTES_BESIDE_ID: usize = 16;
        let hash = |seed: u64, bytes: &[u8]| {
            let mut hasher = const { FixedState::with_seed(0) }.build_hasher();
            hasher.write_u64(seed);
            hasher.write(bytes);
            hasher.finish()
        };
        let payload =
            if datagram.transport == Transport::TCP && datagram.fragment != IpFragment::Later {
                u64::from(datagram.tcp.acknowledged) << 32 | u64::from(datagram.tcp.sequence)
            } else {
                let len = if datagram.ip_id == 0 {
                    datagram.payload_len()
                } else {
                    datagram.payload_len().min(BYTES_BESIDE_ID)
                };
                // Full fragments of one datagram may differ in nothing but their offset.
                let place = match datagram.fragment {
                    IpFragment::Later if datagram.from.address.is_v4() => {
                        hash(0, within(bytes, datagram.ip_at + 6..datagram.ip_at + 8))
                    }
                    IpFragment::Later => hash(
                        0,
                        within(bytes, datagram.transport_at - 8..datagram.transport_at),
                    ),
                    _ => 0,
                };
                hash(
                    place,
                    within(bytes, datagram.payload_at..datagram.payload_at + len),
                )
            };
        let place = u64::from(frame.interface) << 8 | u64::from(datagram.hop_limit);
        let vantage = hash(place, &bytes[..datagram.ip_at]) as u8;
        /// Ethernet with two tags, and Linux's cooked headers.
        const LONGEST_FIXED_HEADER: usize = 22;
        Self {
            place: match datagram.ip_at <= LONGEST_FIXED_HEADER {
                true => vantage,
                false => datagram.hop_limit ^ frame.interface.reverse_bits(),
            },
            payload,
            ip_len: datagram.ip_len as u32,
            ip_id: datagram.ip_id,
            tcp_flags: datagram.tcp.flags,
            vantage,
        }
    }

    /// A number that is equal where the content is.
    #[inline]
    pub(super) fn digest(self) -> u64 {
        if self.ip_id == 0 {
            self.payload ^ self.payload >> 32
        } else {
            self.ip_id.into()
        }
    }

    #[inline]
    pub(super) fn content(self) -> ContentHash {
        (self.payload, self.ip_len, self.ip_id, self.tcp_flags)
    }
}
