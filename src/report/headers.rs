//! The headers that were inferred, as one declaration for each port.

use std::cmp::Reverse;

use crate::analysis::Analysis;
use crate::base::side::Side;
use crate::capture::{Conversation, Link, LinkId};
use crate::transports::declared::{
    Carrier, Declaration, DeclaredField, FieldRole, Sender, full_mask,
};

/// Each is held against every conversation, and no profile needs more.
const MOST_HEADERS: usize = 32;

/// An inferred header, and how many conversations agree on it.
pub struct InferredHeader {
    pub declaration: Declaration,
    /// Those that it would apply to, and those of them in which its sequence numbers were found.
    pub conversations: usize,
    pub agreeing: usize,
}

/// Those of the game and its voice, the fullest first. Where no game was found, those of every link.
pub fn inferred(analysis: &Analysis) -> Vec<InferredHeader> {
    let capture = analysis.capture();
    let has_game = analysis.game_links().next().is_some();
    let packets = |it: &Conversation| {
        it.links()
            .map(|link| analysis.rates.link(link).packets)
            .sum::<u64>()
    };
    let is_wanted = |it: &&Conversation| {
        packets(it) > 0 && (!has_game || analysis.game().route(it.first).class.is_judged())
    };
    let mut found: Vec<_> = capture
        .conversations
        .iter()
        .filter(is_wanted)
        .map(|it| (it, on_server_port(analysis, it)))
        .collect();
    found.sort_by_key(|(conversation, header)| {
        let roles = |role| header.as_ref().map_or(0, |header| sides_with(header, role));
        Reverse((
            roles(FieldRole::Sequence),
            roles(FieldRole::Ack),
            roles(FieldRole::AckBits),
            packets(conversation),
        ))
    });
    let applies = |header: &Declaration, conversation: &Conversation| {
        let link = capture.link(conversation.first);
        header
            .server_side([link.from, link.to], link.transport)
            .is_some()
    };
    let mut headers: Vec<InferredHeader> = Vec::new();
    for (conversation, header) in &found {
        let Some(header) = header else { break };
        if headers.len() == MOST_HEADERS
            || headers
                .iter()
                .any(|it| applies(&it.declaration, conversation))
        {
            continue;
        }
        let name = match headers.len() {
            0 => "game".to_owned(),
            earlier => format!("game{}", earlier + 1),
        };
        let mut merged = InferredHeader {
            declaration: Declaration {
                name,
                ..header.clone()
            },
            conversations: 0,
            agreeing: 0,
        };
        for (other, own) in found.iter().filter(|(other, _)| applies(header, other)) {
            merged.conversations += 1;
            let link = capture.link(other.first);
            let agrees = own
                .as_ref()
                .is_some_and(|own| absorb(&mut merged.declaration, own, link));
            merged.agreeing += usize::from(agrees);
        }
        headers.push(merged);
    }
    headers
}

fn sides_with(header: &Declaration, role: FieldRole) -> usize {
    let fields = header
        .fields
        .iter()
        .filter(|field| field.role == Some(role));
    fields
        .map(|field| if field.sender.is_some() { 1 } else { 2 })
        .sum()
}

/// Whether `header` has every sequence number that was found on the link. If so, it also takes the kinds of packet
/// that were numbered there, since not every conversation shows them all.
fn absorb(header: &mut Declaration, own: &Declaration, link: &Link) -> bool {
    let sender = |of: &Declaration, side| {
        Some(Sender::of(
            side,
            of.server_side([link.from, link.to], link.transport)?,
        ))
    };
    let is_sequence = |field: &DeclaredField, sender: Option<Sender>| {
        field.role == Some(FieldRole::Sequence)
            && sender.is_some_and(|sender| field.is_sent_by(sender))
    };
    Side::BOTH.into_iter().all(|side| {
        let Some(found) = own
            .fields
            .iter()
            .find(|field| is_sequence(field, sender(own, side)))
        else {
            return true;
        };
        let sender = sender(header, side);
        let Some(field) = header
            .fields
            .iter_mut()
            .find(|field| is_sequence(field, sender) && field.lowest_bit() == found.lowest_bit())
        else {
            return false;
        };
        match (&mut field.when, &found.when) {
            (Some(when), Some(more)) if when.offset == more.offset => {
                when.values.extend(&more.values);
                when.values.sort_unstable();
                when.values.dedup();
                true
            }
            (_, more) => more.is_none(),
        }
    })
}

/// A header is inferred before roles are known, and so may be written for the player's port.
fn on_server_port(analysis: &Analysis, conversation: &Conversation) -> Option<Declaration> {
    let Some(mut header) = conversation.description()?.inferred.as_deref().cloned() else {
        return Some(inferred_messages(analysis, conversation.first))
            .filter(|it| it.type_field().is_some() || it.messages.is_some());
    };
    let link = analysis.capture().link(conversation.first);
    let route = analysis.game().route(conversation.first);
    let server = match [route.from, route.to].map(|host| analysis.game().host(host).role.is_hub()) {
        [true, false] => link.from,
        [false, true] => link.to,
        _ => return Some(header),
    };
    if header.server_side([server; 2], link.transport).is_none() {
        header.ports = server.port.into_iter().collect();
        header.network = header.network.map(|_| server.address.ip().into());
        for sender in header
            .fields
            .iter_mut()
            .filter_map(|field| field.sender.as_mut())
        {
            *sender = if *sender == Sender::Server {
                Sender::Client
            } else {
                Sender::Server
            };
        }
    }
    Some(header)
}

/// The link's port and carrier, with the framing or the type byte that was found inside that, if any.
pub fn inferred_messages(analysis: &Analysis, id: LinkId) -> Declaration {
    let (capture, game) = (analysis.capture(), analysis.game());
    let link = capture.link(id);
    let server = if game.host(game.route(id).to).role.is_hub() {
        link.to
    } else {
        link.from
    };
    let description = capture.description(id).filter(|_| !capture.is_shut(id));
    let mut messages = description.and_then(|it| it.framing.as_deref().cloned());
    let names = || {
        capture
            .ledger(id)
            .into_iter()
            .flat_map(|it| it.kinds.messages())
            .map(|it| it.1)
    };
    // A number that did not behave like a type is not declared as one.
    if let Some(run) = messages
        .as_mut()
        .filter(|_| names().all(|it| it == "untyped"))
    {
        run.fields.truncate(1);
    }
    let is_first_byte = |name: &str| {
        name.rsplit_once("type ")
            .is_some_and(|it| it.1.parse::<u8>().is_ok())
    };
    let has_type_byte = messages.is_none() && names().any(is_first_byte);
    let inside = match description.and_then(|it| Carrier::among(&it.layers)) {
        Some(Carrier::QuicDatagrams)
            if messages.is_some() || names().all(|it| it.ends_with("streams")) =>
        {
            Some(Carrier::QuicStreams)
        }
        carrier => carrier,
    };
    let type_byte = DeclaredField {
        name: "kind".to_owned(),
        offset: 0,
        width: 1,
        is_big_endian: false,
        mask: full_mask(1),
        role: Some(FieldRole::Type),
        names: Default::default(),
        sender: None,
        when: None,
    };
    Declaration {
        name: String::new(),
        transport: link.transport,
        ports: server.port.into_iter().collect(),
        network: None,
        inside,
        fields: Vec::from_iter(
            (has_type_byte && inside.is_some_and(|it| !it.is_stream())).then_some(type_byte),
        ),
        messages,
    }
}
