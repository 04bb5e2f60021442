//! What a conversation's transport made of it.

use std::sync::Arc;

use crate::messages::Ledger;
use crate::transports::{ConversationLog, Decoder, Description};

/// The packets by which a transport is judged.
#[derive(Clone, Copy)]
pub(crate) enum RecognitionSample {
    Opening,
    /// The first few of each direction, and runs from a third and two thirds of the way through.
    Spread,
    /// Its start, decrypted.
    Keys,
}

/// How a declaration fails to fit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeclarationMisfit {
    /// This share does not parse.
    Unread(f64),
    /// Its type takes so many values, each as rare as the next.
    TooManyTypes(usize),
}

/// A conversation's decoder, and what it found.
pub(crate) struct DecodedConversation {
    pub(super) decoder: Box<dyn Decoder>,
    pub(super) description: Description,
    pub(super) evidence: RecognitionSample,
    /// `None` where no message was read.
    pub(super) ledger: Option<Ledger>,
    pub(super) log: ConversationLog,
    /// Why the declared messages were not believed.
    pub(super) misfit: Option<DeclarationMisfit>,
}

impl DecodedConversation {
    /// Of a guess, only what held up over all packets is kept.
    pub(crate) fn new(
        decoder: Box<dyn Decoder>,
        evidence: RecognitionSample,
        mut ledger: Option<Ledger>,
        log: ConversationLog,
    ) -> Option<Arc<Self>> {
        let description = decoder.describe();
        if description.is_guess {
            let has_types = description.inferred.as_ref()?.type_field().is_some();
            ledger = ledger.filter(|_| has_types);
        }
        Some(Arc::new(Self {
            decoder,
            description,
            evidence,
            ledger,
            log,
            misfit: None,
        }))
    }
}
