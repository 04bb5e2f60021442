//! A declaration that does not fit a conversation would name nonsense, so its messages are left unknown there.

use std::sync::Arc;

use super::{Capture, Conversation, DeclarationMisfit, LinkId};
use crate::base::units::share;
use crate::messages::{MessageKind, USUAL_TYPES, behave_like_types};
use crate::transports::declared::Declaration;

/// A handshake that the declaration leaves out is most of a shorter conversation.
const FEWEST_PACKETS: usize = 40;
/// Of the packets of datagrams, or of the bytes of a stream.
const MOST_UNREAD: f64 = 0.3;

/// A shorter segment ends a write, and no message takes more writes than this.
const LEAST_FULL_SEGMENT: u32 = 1000;
const MOST_WRITES: usize = 8;

impl Capture {
    /// The profile's protocol that the link is read with.
    pub fn declaration(&self, link: LinkId) -> Option<&Declaration> {
        let layers = &self.description(link)?.layers;
        let is_own = |it: &&Declaration| {
            layers.iter().any(|layer| *layer == it.name)
                && (it.inside.is_some() || self.is_declared(link))
        };
        self.decoder_settings.declarations.iter().find(is_own)
    }

    pub fn misfit(&self, link: LinkId) -> Option<DeclarationMisfit> {
        self.conversation_of(link).reading.as_ref()?.misfit
    }

    pub(crate) fn refuse_misfits(&mut self) {
        for id in 0..self.conversations.len() {
            if let Some(misfit) = self.find_misfit(&self.conversations[id])
                && let Some(reading) = self.conversations[id]
                    .reading
                    .as_mut()
                    .and_then(Arc::get_mut)
            {
                (reading.ledger, reading.misfit) = (None, Some(misfit));
            }
        }
    }

    fn find_misfit(&self, conversation: &Conversation) -> Option<DeclarationMisfit> {
        let declaration = self
            .declaration(conversation.first)
            .filter(|it| it.messages.is_some() || it.type_field().is_some())?;
        let packets = || {
            conversation
                .links()
                .flat_map(|link| self.packets_of(link).iter())
                .filter(|it| it.carries_data())
        };
        if packets().nth(FEWEST_PACKETS).is_none() || !packets().all(|it| self.is_whole(it)) {
            return None;
        }
        let Some(ledger) = self.ledger(conversation.first) else {
            return Some(DeclarationMisfit::Unread(1.0));
        };
        let kinds = ledger
            .kinds
            .messages()
            .map(|(kind, _)| u64::from(ledger.total(kind).count));
        let counts: Vec<u64> = kinds.filter(|&count| count > 0).collect();
        let (types, named) = (
            counts.len(),
            declaration.type_field().map_or(0, |it| it.names.len()),
        );
        if types > USUAL_TYPES + named && !behave_like_types(counts) {
            return Some(DeclarationMisfit::TooManyTypes(types));
        }
        // A length in the wrong byte order takes a great many sends for one message.
        let messages: u32 = ledger
            .kinds
            .messages()
            .map(|(kind, _)| ledger.total(kind).count)
            .sum();
        let sends = packets()
            .filter(|it| it.payload_len() < LEAST_FULL_SEGMENT)
            .count();
        if declaration.is_on_stream() && messages as usize * MOST_WRITES < sends {
            return Some(DeclarationMisfit::Unread(
                1.0 - share(messages as usize, sends),
            ));
        }
        let unknown = ledger.total(MessageKind::UNKNOWN);
        let unread = if declaration.is_on_stream() {
            let read: u64 = ledger
                .tallies
                .iter()
                .flatten()
                .map(|it| it.bits)
                .sum::<u64>()
                - unknown.bits;
            1.0 - read as f64
                / packets()
                    .map(|it| 8.0 * f64::from(it.payload_len()))
                    .sum::<f64>()
        } else {
            share(unknown.packets as usize, packets().count())
        };
        // Sizes for a few types only are a declaration that is not finished, and what it reads is right.
        let is_partial = declaration
            .messages
            .as_ref()
            .is_some_and(|it| it.frames() && !it.has_length());
        (unread > MOST_UNREAD && !is_partial).then_some(DeclarationMisfit::Unread(unread))
    }
}
