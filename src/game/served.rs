//! A conversation of play, once it is known which end serves.

use super::rhythm::Rhythms;
use crate::base::units::TimeRange;
use crate::capture::{Capture, Conversation, ConversationId};
use crate::headers::{Endpoint, Transport};

/// A conversation of play that has a server.
#[derive(Clone)]
pub(super) struct ServedFlow {
    pub conversation: ConversationId,
    pub server: Endpoint,
    pub player: Endpoint,
    pub transport: Transport,
    pub server_process: Option<u32>,
    pub player_process: Option<u32>,
    pub span: TimeRange,
    /// From the player's first packet to its last.
    pub heard: Option<TimeRange>,
    pub is_two_way: bool,
    /// Its player's end is a proxy's.
    pub is_proxied: bool,
    /// The payload that the player gets.
    pub bytes_s: f64,
    /// How often the player sends, and how often it is sent to.
    pub sends_s: [f64; 2],
}

impl ServedFlow {
    pub(super) fn new(
        capture: &Capture,
        rhythms: &Rhythms,
        conversation: &Conversation,
        server: Endpoint,
    ) -> Self {
        let link = capture.link(conversation.first);
        let (mut links, mut player) = ([Some(conversation.first), conversation.answer], link.from);
        let mut processes = capture.processes(conversation.first);
        if link.from == server {
            links.reverse();
            processes.reverse();
            player = link.to;
        }
        let spans = links.map(|link| capture.packets_of(link?).span());
        let seconds = spans.map(|span| span.unwrap_or_default().mean_seconds());
        Self {
            conversation: link.conversation,
            server,
            player,
            transport: link.transport,
            player_process: processes[0].map(|it| it.id),
            server_process: processes[1].map(|it| it.id),
            span: capture.span_of(conversation),
            heard: spans[0],
            is_two_way: conversation.answer.is_some(),
            is_proxied: false,
            bytes_s: rhythms.of(links[1]).bytes as f64 / seconds[1],
            sends_s: [0, 1].map(|way| f64::from(rhythms.of(links[way]).sends) / seconds[way]),
        }
    }
}
