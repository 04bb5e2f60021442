//! Infers one header for each port from all its conversations together, and reads again those whose own guess differs.
//! A lossy or a slow link shows too little by itself, and a short sample can mislead.

use std::cmp::Reverse;

use foldhash::HashMap;
use rayon::prelude::*;

use super::follower::ConversationState;
use super::settling::{counted_sides, follow_again, install};
use crate::base::side::Side;
use crate::base::units::{Nanos, SECOND};
use crate::capture::{Capture, Conversation, Packet, RecognitionSample, TraitsTable};
use crate::formats::ReadError;
use crate::headers::{Endpoint, Transport};
use crate::transports::declared::FieldRole;
use crate::transports::{Flow, FlowPacket, PortHeader};

/// A shorter conversation has no loss worth a guess.
const FEWEST_PACKETS: usize = 20;
/// Each port costs reads from the file, so only the busiest are looked at, by their longest conversations.
const MOST_PORTS: usize = 64;
const MOST_SAMPLED: usize = 8;
/// Enough for a counter's low byte to carry.
const RUN_PACKETS: usize = 300;
/// Parts the conversations in a sample by more than any silence within one.
const APART: Nanos = 3600 * SECOND;

/// A conversation's position, and which of its ends has the port.
type Member = (usize, Side);

fn ends(capture: &Capture, conversation: &Conversation) -> [Endpoint; 2] {
    let link = capture.link(conversation.first);
    [link.from, link.to]
}

fn size(capture: &Capture, id: usize) -> usize {
    capture.conversations[id]
        .links()
        .map(|link| capture.packets_of(link).len())
        .sum()
}

/// The conversations of no known protocol, by the port that most of them share. The longest come first.
fn by_port(capture: &Capture) -> Vec<Vec<Member>> {
    let is_unknown = |&id: &usize| {
        let conversation = &capture.conversations[id];
        capture.link(conversation.first).transport == Transport::UDP
            && conversation.description().is_none_or(|it| it.is_guess)
            && size(capture, id) >= FEWEST_PACKETS
    };
    let unknown: Vec<usize> = (0..capture.conversations.len())
        .filter(is_unknown)
        .collect();
    let (mut port_uses, mut socket_uses): (HashMap<_, usize>, HashMap<_, usize>) =
        Default::default();
    for end in unknown
        .iter()
        .flat_map(|&id| ends(capture, &capture.conversations[id]))
    {
        *port_uses.entry(end.port).or_default() += 1;
        *socket_uses.entry(end).or_default() += 1;
    }
    let mut groups: HashMap<_, Vec<Member>> = HashMap::default();
    for id in unknown {
        let ends = ends(capture, &capture.conversations[id]);
        let [first, second] =
            ends.map(|end| (socket_uses[&end], port_uses[&end.port], Reverse(end.port)));
        let server = if first > second {
            Side::First
        } else {
            Side::Second
        };
        groups
            .entry(ends[server].port)
            .or_default()
            .push((id, server));
    }
    let mut groups: Vec<Vec<Member>> = groups.into_values().collect();
    groups.sort_by_cached_key(|it| {
        (
            Reverse(it.iter().map(|it| size(capture, it.0)).sum::<usize>()),
            it[0].0,
        )
    });
    groups.truncate(MOST_PORTS);
    groups
        .iter_mut()
        .for_each(|it| it.sort_by_cached_key(|it| Reverse(size(capture, it.0))));
    groups
}

/// A run of each direction from the middle, in time order.
fn run_of(capture: &Capture, conversation: &Conversation) -> Vec<Packet> {
    let both = || conversation.links().map(|link| capture.packets_of(link));
    let starts = both()
        .filter(|it| !it.is_empty())
        .map(|it| it.at(it.len().saturating_sub(RUN_PACKETS) / 2).time);
    let start = starts.min().unwrap_or(0);
    let runs = both().flat_map(|it| {
        it.iter_from(start)
            .filter(|it| it.starts_datagram())
            .take(RUN_PACKETS)
    });
    let mut run: Vec<Packet> = runs.collect();
    run.sort_unstable_by_key(|it| it.id);
    run
}

/// The sample is one flow, whose second side is the port's.
fn infer(capture: &Capture, members: &[Member]) -> Option<PortHeader> {
    let sampled = &members[..members.len().min(MOST_SAMPLED)];
    let runs: Vec<Vec<Packet>> = sampled
        .iter()
        .map(|it| run_of(capture, &capture.conversations[it.0]))
        .collect();
    let payloads: Vec<_> = runs.iter().map(|run| capture.payloads(run)).collect();
    let mut packets: Vec<FlowPacket> = Vec::new();
    for ((run, payloads), &(_, server)) in runs.iter().zip(&payloads).zip(sampled) {
        let shift =
            packets.last().map_or(0, |it| it.time) + APART - run.first().map_or(0, |it| it.time);
        packets.extend(run.iter().enumerate().map(|(at, &packet)| {
            let seen = capture.seen(packet, payloads.get(at));
            let side = if seen.side == server {
                Side::Second
            } else {
                Side::First
            };
            FlowPacket {
                side,
                time: seen.time + shift,
                ..seen
            }
        }));
    }
    PortHeader::infer(&Flow {
        ends: ends(capture, &capture.conversations[members[0].0]),
        transport: Transport::UDP,
        packets: &packets,
        vocabulary: &capture.decoder_settings.vocabulary,
        declarations: &[],
        rtp_streams: &[],
        depth: 0,
    })
}

/// Reads each conversation with its port's header, and keeps that unless its own guess counted more with the same numbers.
pub(super) fn read_by_port(capture: &mut Capture, table: &TraitsTable) -> Result<(), ReadError> {
    for (id, followed) in readings(capture, table) {
        install(
            followed,
            RecognitionSample::Spread,
            &mut capture.conversations[id],
            &mut capture.tracks,
        );
    }
    capture.take_traits(table)
}

fn readings(capture: &Capture, table: &TraitsTable) -> Vec<(usize, ConversationState)> {
    let read = |header: &PortHeader, (id, server): Member, table: &mut TraitsTable| {
        let conversation = &capture.conversations[id];
        let (ends, old) = (ends(capture, conversation), conversation.description());
        if header.agrees_with(
            old,
            ends,
            server,
            &[FieldRole::Sequence, FieldRole::Ack, FieldRole::AckBits],
        ) {
            return None;
        }
        let mean_gaps = [Some(conversation.first), conversation.answer].map(|link| {
            let packets = link.map(|it| capture.packets_of(it)).unwrap_or_default();
            packets.span().unwrap_or_default().len() / packets.len().max(1) as Nanos
        });
        let again = follow_again(
            capture,
            conversation,
            Some(header.decoder(ends, server, mean_gaps)),
            table,
        );
        let new = again.decoder.as_ref().map(|it| it.describe());
        let is_better = counted_sides(new.as_ref()) >= counted_sides(old)
            || !header.agrees_with(old, ends, server, &[FieldRole::Sequence]);
        is_better.then_some((id, again))
    };
    let of_port = |members: Vec<Member>| {
        let Some(header) = infer(capture, &members) else {
            return Vec::new();
        };
        let all = members
            .into_par_iter()
            .map_init(|| table.clone(), |table, it| read(&header, it, table));
        all.flatten().collect()
    };
    by_port(capture).into_par_iter().flat_map(of_port).collect()
}
