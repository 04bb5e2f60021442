//! A player who carries on from a new socket: a NAT gave it another port, or it changed its network.

use foldhash::HashMap;

use super::classes::{Classification, plays};
use super::sides::ServerChoices;
use crate::base::units::{MILLISECOND, Nanos};
use crate::capture::{Capture, Conversation, ConversationId, Packet, Packets};
use crate::headers::{Endpoint, Transport};
use crate::transports::Purpose;

/// So many of a player's last packets show its pace and its sizes.
const LAST_PACKETS: usize = 16;
/// The new socket's first packet comes within so many of the usual gaps, and within the limits.
const USUAL_GAPS: Nanos = 3;
const SHORTEST_WAIT: Nanos = 100 * MILLISECOND;
const LONGEST_WAIT: Nanos = 1500 * MILLISECOND;

/// What a player sends to its server over UDP.
struct Uplink<'a> {
    conversation: &'a Conversation,
    packets: Packets<'a>,
    socket: Endpoint,
}

impl Uplink<'_> {
    fn last_time(&self) -> Nanos {
        self.packets.span().unwrap_or_default().end
    }

    /// Whether this one stops, with no goodbye, just as the other starts, with no handshake.
    fn goes_on_as(&self, capture: &Capture, new: &Self) -> bool {
        let (len, first) = (self.packets.len(), new.packets.at(0));
        let last = self.packets.slice(len.saturating_sub(LAST_PACKETS)..len);
        let usual_gap = last.span().unwrap_or_default().len() / LAST_PACKETS as Nanos;
        let lens = || last.iter().map(Packet::payload_len);
        let is_alike = lens().any(|it| it * 7 / 8 <= first.payload_len())
            && lens().any(|it| it * 9 / 8 >= first.payload_len());
        let has_parted = self.conversation.links().any(|link| {
            let mut packets = capture.packets_of(link).iter().rev().take(LAST_PACKETS);
            packets.any(|it| it.event().is_some())
        });
        // Only a game's transport shows a newcomer by its handshake, so only there can another address be the same player.
        let is_known = new
            .conversation
            .description()
            .is_some_and(|it| it.purpose == Purpose::Game);
        last.len() == LAST_PACKETS
            && first.time - self.last_time() <= (USUAL_GAPS * usual_gap).max(SHORTEST_WAIT)
            && !has_parted
            && (is_known || is_alike && self.socket.address == new.socket.address)
    }
}

/// The conversations that carry on another, each with its player's new socket and its first.
pub(super) fn find(
    capture: &Capture,
    classes: &[Classification],
    sides: &ServerChoices,
) -> HashMap<ConversationId, [Endpoint; 2]> {
    let mut by_server: HashMap<Endpoint, Vec<Uplink>> = HashMap::default();
    for conversation in plays(capture, classes).filter(|it| it.answer.is_some()) {
        for id in conversation.links() {
            let link = capture.link(id);
            if link.transport == Transport::UDP && sides.server(link.conversation) == Some(link.to)
            {
                let uplink = Uplink {
                    conversation,
                    packets: capture.packets_of(id),
                    socket: link.from,
                };
                by_server.entry(link.to).or_default().push(uplink);
            }
        }
    }
    let mut moves = HashMap::default();
    for uplinks in by_server.values() {
        let mut by_end: Vec<&Uplink> = uplinks.iter().collect();
        by_end.sort_by_key(|it| it.last_time());
        let mut first_sockets: HashMap<Endpoint, Endpoint> = HashMap::default();
        let mut left = foldhash::HashSet::default();
        for new in uplinks.iter().filter(|it| {
            it.packets
                .iter()
                .take(LAST_PACKETS)
                .all(|it| it.event().is_none())
        }) {
            let start = new.packets.at(0).time;
            let ended = by_end[..by_end.partition_point(|it| it.last_time() < start)]
                .iter()
                .rev();
            let mut olds = ended
                .take_while(|it| start - it.last_time() <= LONGEST_WAIT)
                .filter(|it| !left.contains(&it.socket) && it.goes_on_as(capture, new))
                .collect::<Vec<_>>();
            if olds.len() > 1 {
                olds.retain(|it| it.socket.address == new.socket.address);
            }
            if let [old] = olds[..] {
                let first = first_sockets
                    .get(&old.socket)
                    .copied()
                    .unwrap_or(old.socket);
                left.insert(old.socket);
                first_sockets.insert(new.socket, first);
                moves.insert(
                    capture.link(new.conversation.first).conversation,
                    [new.socket, first],
                );
            }
        }
    }
    moves
}

/// The same where the relay changed the port itself, and so knows.
pub(super) fn made_by_relay(capture: &Capture) -> HashMap<ConversationId, [Endpoint; 2]> {
    let mut moves = HashMap::default();
    for sockets in capture
        .relay
        .sockets
        .chunk_by(|a, b| a.socket.connection == b.socket.connection)
    {
        let mut seen = sockets.iter().filter_map(|it| {
            Some((
                capture
                    .link(it.links.into_iter().flatten().next()?)
                    .conversation,
                Endpoint::from(it.socket.address),
            ))
        });
        if let Some((_, first)) = seen.next() {
            moves.extend(seen.map(|(conversation, new)| (conversation, [new, first])));
        }
    }
    moves
}
