//! Says which encrypted connections stayed shut, and why.

use std::collections::BTreeMap;

use super::Measurement;
use crate::base::show::counted;
use crate::capture::{ConversationId, Note, NoteKind};
use crate::transports::encrypted::{self, DecryptionFailure};

/// Of the connections that one note is about.
const MOST_NAMED: usize = 4;

impl Measurement {
    pub(super) fn key_notes(&self) -> Vec<Note> {
        let (capture, game) = (self.capture(), self.game());
        let note = |message| Note {
            kind: NoteKind::Encrypted,
            message,
        };
        if !capture.keys.are_given {
            let hint = "The game's connection is encrypted. With its TLS key log (`--keys FILE`, or File > Use a key log in the window), \
                        the report would show its messages, and QUIC's loss.";
            let is_locked = game
                .game_links()
                .any(|link| capture.description(link).is_some_and(encrypted::is_locked));
            return is_locked
                .then(|| note(hint.to_owned()))
                .into_iter()
                .collect();
        }
        let first_link = |id: ConversationId| capture.conversations[id.index()].first;
        // Beside a game, other programs' connections are expected to stay shut.
        let has_game = game.game_links().next().is_some();
        let mut by_reason: BTreeMap<DecryptionFailure, Vec<ConversationId>> = BTreeMap::new();
        for (&id, &why) in &capture.failure {
            if game.route(first_link(id)).class.is_judged()
                || !has_game && why != DecryptionFailure::OnlyHttp
            {
                by_reason.entry(why).or_default().push(id);
            }
        }
        let about = |(why, ids): (DecryptionFailure, Vec<ConversationId>)| {
            let ends = ids
                .iter()
                .take(MOST_NAMED)
                .map(|&id| capture.link(first_link(id)));
            let mut names: Vec<String> = ends
                .map(|link| format!("{} to {}", link.from, link.to))
                .collect();
            names.extend(
                (ids.len() > MOST_NAMED).then(|| format!("and {} more", ids.len() - MOST_NAMED)),
            );
            let how = if matches!(
                why,
                DecryptionFailure::OneDirection | DecryptionFailure::PartWay
            ) {
                "partly shut"
            } else {
                "shut"
            };
            note(format!(
                "{} stayed {how} ({}): {}. Rates and budgets do not need the keys.",
                counted(ids.len(), "encrypted connection"),
                names.join(", "),
                why.words()
            ))
        };
        by_reason.into_iter().map(about).collect()
    }
}
