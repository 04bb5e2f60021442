//! Last of all, reads again the TLS and QUIC conversations that the keys open. A pcapng file may have its secrets
//! after its packets, and a capture without keys pays nothing.

use rayon::prelude::*;

use super::settling::{follow_again, install};
use crate::base::progress::Progress;
use crate::capture::{Capture, ConversationId, RecognitionSample, TraitsTable};
use crate::formats::ReadError;
use crate::transports::encrypted;

pub(super) fn unlock(
    capture: &mut Capture,
    table: &TraitsTable,
    progress: &Progress,
) -> Result<(), ReadError> {
    if !capture.keys.are_given {
        return Ok(());
    }
    let locked: Vec<usize> = (0..capture.conversations.len())
        .filter(|&id| {
            capture.conversations[id]
                .description()
                .is_some_and(encrypted::is_locked)
        })
        .collect();
    let open = |table: &mut TraitsTable, &id: &usize| {
        progress.check()?;
        let conversation = &capture.conversations[id];
        let follow = |decoder| Box::new(follow_again(capture, conversation, Some(decoder), table));
        Ok((id, capture.unlock(conversation).map(follow)))
    };
    let outcomes: Vec<_> = locked
        .par_iter()
        .map_init(|| table.clone(), open)
        .collect::<Result<_, ReadError>>()?;
    for (id, outcome) in outcomes {
        let why = match outcome {
            Ok(followed) => {
                let why = followed
                    .decoder
                    .as_ref()
                    .and_then(|decoder| decoder.describe().failure);
                install(
                    *followed,
                    RecognitionSample::Keys,
                    &mut capture.conversations[id],
                    &mut capture.tracks,
                );
                why
            }
            Err(why) => Some(why),
        };
        capture
            .failure
            .extend(why.map(|why| (ConversationId::new(id), why)));
    }
    capture.take_traits(table)
}
