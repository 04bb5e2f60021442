//! The log of why each flow got its class and each host its role. It holds addresses and ports, and never a name.

use tracing::{Level, debug};

use super::Game;
use super::sides::ServerChoices;
use crate::capture::Capture;

pub(super) fn log(capture: &Capture, sides: &ServerChoices, game: &Game) {
    if !tracing::enabled!(Level::DEBUG) {
        return;
    }
    for (conversation, classification) in capture.conversations.iter().zip(&game.classifications) {
        let link = capture.link(conversation.first);
        let flow = format!("{} {} with {}", link.transport, link.from, link.to);
        let (class, weight) = (
            classification.class.name(),
            classification.evidence.weight(),
        );
        let signs = classification
            .evidence
            .all_words()
            .collect::<Vec<_>>()
            .join(", ");
        debug!("{flow} is classed as {class}, at a weight of {weight}: {signs}");
        if classification.is_play {
            let why = sides.why(link.conversation);
            match sides.server(link.conversation) {
                Some(server) => debug!("{flow} is served by {server}: {why}"),
                None => debug!("{flow} is between peers: {why}"),
            }
        }
    }
    for host in &game.hosts {
        let role = host.role.name();
        debug!("{} has the role {role}: {}", host.end, host.why);
    }
}
