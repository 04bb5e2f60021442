//! Who talks to whom: a link is one direction, and a conversation both.

use std::sync::Arc;

use super::{ConversationId, DecodedConversation, LinkId};
use crate::base::side::Side;
use crate::headers::{Address, Datagram, Endpoint, Transport};
use crate::transports::CloseReason;
use crate::transports::Description;

/// The addresses, ports and transport that tell one link from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LinkKey {
    pub from: Endpoint,
    pub to: Endpoint,
    pub transport: Transport,
}

impl LinkKey {
    /// Whether it never leaves its machine.
    pub fn is_local(self) -> bool {
        self.from.address == self.to.address || self.from.address.ip().is_loopback()
    }

    #[inline(always)]
    pub fn of(datagram: &Datagram) -> Self {
        Self {
            from: datagram.from,
            to: datagram.to,
            transport: datagram.transport,
        }
    }

    /// The ports and the transport.
    #[inline(always)]
    fn last_word(&self) -> u64 {
        let port = |end: Endpoint| end.port.map_or(0, |port| u64::from(port) + 1);
        port(self.from) << 32 | port(self.to) << 8 | u64::from(self.transport.0)
    }

    /// Every packet pays for this and the hash, so both go by words and take no branch.
    #[inline(always)]
    pub fn is(&self, other: &Self) -> bool {
        let addresses = (self.from.address.bits() ^ other.from.address.bits())
            | (self.to.address.bits() ^ other.to.address.bits());
        addresses | u128::from(self.last_word() ^ other.last_word()) == 0
    }

    #[inline(always)]
    pub fn hash_with(&self, hasher: &impl std::hash::BuildHasher) -> u64 {
        let fold = |address: Address| {
            (address.bits() >> 64) as u64 ^ (address.bits() as u64).rotate_left(17)
        };
        hasher.hash_one((
            fold(self.from.address),
            fold(self.to.address),
            self.last_word(),
        ))
    }

    pub fn reversed(self) -> Self {
        Self {
            from: self.to,
            to: self.from,
            ..self
        }
    }
}

/// One direction of one conversation.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub from: Endpoint,
    pub to: Endpoint,
    pub transport: Transport,
    pub conversation: ConversationId,
    /// The end that sends.
    pub side: Side,
}

impl Link {
    pub(crate) fn new(key: LinkKey, conversation: ConversationId, side: Side) -> Self {
        Self {
            from: key.from,
            to: key.to,
            transport: key.transport,
            conversation,
            side,
        }
    }

    pub fn key(&self) -> LinkKey {
        LinkKey {
            from: self.from,
            to: self.to,
            transport: self.transport,
        }
    }
}

/// Both directions between two sockets.
#[derive(Clone)]
pub struct Conversation {
    /// The direction that spoke first, and its answer.
    pub first: LinkId,
    pub answer: Option<LinkId>,
    /// The ids of the RTP streams among its packets.
    pub(crate) rtp_streams: Box<[u32]>,
    pub(crate) reading: Option<Arc<DecodedConversation>>,
}

impl Conversation {
    /// `None` where no transport was recognised or inferred.
    pub fn description(&self) -> Option<&Description> {
        Some(&self.reading.as_ref()?.description)
    }

    /// What its goodbyes and refusals gave as their reasons, in order of time.
    pub fn close_reasons(&self) -> &[CloseReason] {
        self.reading
            .as_ref()
            .map_or(&[], |it| &it.log.close_reasons)
    }

    pub fn links(&self) -> impl Iterator<Item = LinkId> + Clone + use<> {
        [Some(self.first), self.answer].into_iter().flatten()
    }
}
