//! Last of all, reads again the TLS and QUIC conversations that the keys open. A pcapng file may have its secrets
//! after its packets, and a capture without keys pays nothing.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::settling::{follow_again, install};
use crate::base::progress::Progress;
use crate::base::units::{Nanos, SECOND, TimeRange};
use crate::capture::{
    Capture, ConversationId, OffloadPieces, Packet, RecognitionSample, TraitsTable,
};
use crate::formats::ReadError;
use crate::headers::Transport;
use crate::transports::encrypted::{self, BatchSplitter, DecryptionFailure, Moved};
use crate::transports::{FlowPacket, Observations};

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
    capture.take_traits(table)?;
    follow_moves(capture, &locked, table, progress)
}

/// A QUIC connection outlives a change of port, and its packets from the new one have no handshake. So a conversation
/// that begins with the same server about when one ends is tried with that one's keys.
fn follow_moves(
    capture: &mut Capture,
    locked: &[usize],
    table: &TraitsTable,
    progress: &Progress,
) -> Result<(), ReadError> {
    /// Between the last packet from the old port and the first from the new one.
    const LONGEST_BREAK: Nanos = 30 * SECOND;
    /// Each try reads the connection so far.
    const MOST_TRIED: usize = 4;
    let ends = |capture: &Capture, id: usize| {
        let link = capture.link(capture.conversations[id].first);
        [link.from, link.to]
    };
    let span = |capture: &Capture, id: usize| {
        let spans = capture.conversations[id]
            .links()
            .filter_map(|it| capture.packets_of(it).span());
        spans.reduce(TimeRange::union).unwrap_or_default()
    };
    let is_udp =
        |id: usize| capture.link(capture.conversations[id].first).transport == Transport::UDP;
    let is_open = |id: usize| capture.ledger(capture.conversations[id].first).is_some();
    // Each connection as the conversations that it has used.
    let mut connections: Vec<Vec<usize>> = locked
        .iter()
        .filter(|&&id| is_udp(id) && is_open(id))
        .map(|&id| vec![id])
        .collect();
    let sockets: HashSet<_> = connections
        .iter()
        .flat_map(|it| ends(capture, it[0]))
        .collect();
    let is_shut = |&id: &usize| {
        let is_unknown = capture.conversations[id]
            .description()
            .is_none_or(|it| it.is_guess || encrypted::is_locked(it) && !is_open(id));
        is_udp(id) && is_unknown && ends(capture, id).iter().any(|it| sockets.contains(it))
    };
    let shut: Vec<usize> = (0..capture.conversations.len()).filter(is_shut).collect();
    for id in shut {
        progress.check()?;
        let own = ends(capture, id);
        let is_swapped = |a: usize, b: usize| {
            ends(capture, a)[0] == ends(capture, b)[1] || ends(capture, a)[1] == ends(capture, b)[0]
        };
        let break_after = |at: usize| {
            (span(capture, id).start
                - connections[at]
                    .last()
                    .map_or(0, |&last| span(capture, last).end))
            .abs()
        };
        let shares_socket = |&at: &usize| {
            ends(capture, connections[at][0])
                .iter()
                .any(|it| own.contains(it))
        };
        let mut likely: Vec<usize> = (0..connections.len())
            .filter(shares_socket)
            .filter(|&at| break_after(at) <= LONGEST_BREAK)
            .collect();
        likely.sort_by_key(|&at| break_after(at));
        let go_on = |at: usize| {
            let first = connections[at][0];
            let mut moved = Moved {
                decoder: capture.unlock(&capture.conversations[first]).ok()?,
                is_swapped: false,
            };
            for &earlier in &connections[at] {
                moved.is_swapped = is_swapped(first, earlier);
                let mut out = Observations::new(&moved, None);
                capture.revisit(&capture.conversations[earlier], |packet, seen| {
                    out.follow(&mut moved, packet.id, seen)
                });
            }
            moved.is_swapped = is_swapped(first, id);
            let followed = follow_again(
                capture,
                &capture.conversations[id],
                Some(Box::new(moved)),
                &mut table.clone(),
            );
            followed
                .observations
                .as_ref()?
                .ledger
                .has_messages()
                .then_some((at, followed))
        };
        if let Some((at, followed)) = likely.into_iter().take(MOST_TRIED).find_map(go_on) {
            connections[at].push(id);
            install(
                followed,
                RecognitionSample::Keys,
                &mut capture.conversations[id],
                &mut capture.tracks,
            );
            capture.failure.retain(|it, _| it.index() != id);
            capture.take_traits(table)?;
        }
    }
    Ok(())
}

/// By frame number, the length of the datagrams in the super-frames of QUIC connections that stayed partly shut.
pub(super) fn batch_lens(capture: &Capture) -> HashMap<u32, u32> {
    let is_partly_shut = |(id, why): (&ConversationId, &DecryptionFailure)| {
        let conversation = &capture.conversations[id.index()];
        (*why == DecryptionFailure::PartWay
            && capture.link(conversation.first).transport == Transport::UDP)
            .then_some(conversation)
    };
    let mut lens = HashMap::default();
    for conversation in capture.failure.iter().filter_map(is_partly_shut) {
        let mut splitter = BatchSplitter::new(&capture.keys);
        let mut split = |first: Packet, bytes: &[u8]| {
            let frame = FlowPacket {
                len: bytes.len(),
                ..capture.seen(first, bytes)
            };
            lens.extend(
                splitter
                    .take(&frame)
                    .and_then(|len| Some((capture.number(first.id)?, len as u32))),
            );
        };
        // What was cut at a guessed length is joined again.
        let (mut first, mut bytes) = (None, Vec::new());
        capture.revisit(conversation, |packet, seen| {
            if !packet.pieces().contains(OffloadPieces::LATER_SEGMENT)
                && let Some(earlier) = first.replace(packet)
            {
                split(earlier, &std::mem::take(&mut bytes));
            }
            bytes.extend_from_slice(seen.payload);
        });
        first.into_iter().for_each(|last| split(last, &bytes));
    }
    lens
}
