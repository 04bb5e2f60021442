//! What each conversation is for, judged by how it behaves.

use foldhash::HashSet;

use super::rhythm::{Rhythm, Rhythms, needed_steadiness};
use super::{Class, Corrections};
use crate::decode::{Address, Transport};
use crate::model::{Capture, Conversation, Link};
use crate::protocol::Purpose;
use crate::units::{SECOND, TimeRange, seconds};

/// Remote desktops, shells, file shares and databases are as steady as a game. No game listens on their ports.
const SERVICE_PORTS: &[u16] = &[
    20, 21, 22, 23, 25, 53, 67, 68, 69, 88, 110, 111, 123, 135, 137, 138, 139, 143, 161, 162, 179, 389, 445, 465, 514,
    546, 547, 554, 587, 636, 853, 873, 993, 995, 1433, 1900, 1935, 2049, 3260, 3306, 3389, 3702, 5353, 5355, 5432,
    5900, 5985, 6379,
];
/// Games do use these, to get through firewalls, so they need more evidence.
const WEB_PORTS: &[u16] = &[80, 443];

fn has_port(link: &Link, ports: &[u16]) -> bool {
    [link.from.port, link.to.port].iter().flatten().any(|port| ports.contains(port))
}

pub fn is_service_port(link: &Link) -> bool {
    has_port(link, SERVICE_PORTS)
}

/// Also the broadcast address of a /24 network, where it never sends.
pub fn is_group(capture: &Capture, link: &Link) -> bool {
    let is_last_of_network =
        |address: Address| matches!(address.ip(), std::net::IpAddr::V4(ip) if ip.octets()[3] == 255);
    link.to.address.is_group()
        || is_last_of_network(link.to.address)
            && link.transport == Transport::UDP
            && link.from.address.is_private() == link.to.address.is_private()
            && capture.conversations[link.conversation as usize].answer.is_none()
}

/// One class for each conversation.
pub fn assign(capture: &Capture, rhythms: &Rhythms, corrections: &Corrections) -> Vec<Class> {
    let conversations = || capture.conversations.iter();
    let mut classes: Vec<Class> = conversations().map(|conversation| guess(capture, rhythms, conversation)).collect();

    // A player who barely joined still talks to the game's socket.
    let ends = |conversation: &Conversation| {
        let link = capture.link(conversation.first);
        [(link.from, link.transport), (link.to, link.transport)]
    };
    let sockets: HashSet<_> = conversations()
        .zip(&classes)
        .filter(|(_, class)| **class == Class::Game)
        .flat_map(|(it, _)| ends(it))
        .collect();
    for (conversation, class) in conversations().zip(&mut classes) {
        let [first, answer] = [rhythms.of(conversation.first), rhythms.of(conversation.answer)];
        let link = capture.link(conversation.first);
        let is_open_to_doubt = *class == Class::Other && link.from.port.is_some() && !is_group(capture, link);
        if is_open_to_doubt && first.packets.min(answer.packets) >= 10 {
            let is_sibling = ends(conversation).iter().any(|socket| sockets.contains(socket));
            if is_sibling || sockets.is_empty() && is_slow_game(capture, conversation, [first, answer]) {
                *class = Class::Game;
            }
        }
        if let Some(correction) =
            corrections.links.iter().rev().find(|correction| link.from.port.is_some() && correction.matches(link))
        {
            *class = correction.class;
        }
    }
    classes
}

fn span(capture: &Capture, conversation: &Conversation) -> TimeRange {
    conversation.links().filter_map(|link| capture.packets_of(link).span()).reduce(TimeRange::union).unwrap_or_default()
}

/// A turn-based or idle game, accepted only where nothing livelier was found.
fn is_slow_game(capture: &Capture, conversation: &Conversation, rhythms: [&Rhythm; 2]) -> bool {
    let span = span(capture, conversation).len();
    span >= (capture.duration / 4 * 3).clamp(5 * SECOND, 10 * SECOND)
        && rhythms.iter().all(|rhythm| f64::from(rhythm.sends) >= 1.5 * seconds(span))
}

fn guess(capture: &Capture, rhythms: &Rhythms, conversation: &Conversation) -> Class {
    let link = capture.link(conversation.first);
    if link.from.port.is_none() || is_group(capture, link) {
        return Class::Other;
    }
    let decoder = conversation.decoder.as_deref();
    match decoder.map_or(Purpose::Unknown, |decoder| decoder.purpose()) {
        Purpose::Declared => return Class::Game,
        Purpose::Voice => return Class::Voice,
        Purpose::Service => return Class::Service,
        _ if is_service_port(link) => return Class::Service,
        _ => {}
    }
    let both = [rhythms.of(conversation.first), rhythms.of(conversation.answer)];
    let is_tcp = link.transport == Transport::TCP;
    let is_web = has_port(link, WEB_PORTS) || matches!(capture.protocol(conversation.first), Some("quic" | "tls"));
    let is_mostly_large = |rhythm: &Rhythm| rhythm.steady_but_large * 10 > rhythm.steady * 7;
    let is_bulk = |rhythm: &Rhythm| rhythm.bulk > 3 * rhythm.steady.max(SECOND / 4);
    if both.iter().any(|rhythm| is_bulk(rhythm)) {
        return Class::Service;
    }
    let [most, least] = [both[0].steady.max(both[1].steady), both[0].steady.min(both[1].steady)];
    let is_steady = most >= needed_steadiness(capture);
    let is_game = if !is_steady {
        // A game transport is evidence of its own.
        decoder.is_some_and(|decoder| decoder.purpose() == Purpose::Game)
            && both.iter().any(|rhythm| rhythm.packets >= 8)
    } else if is_web || is_tcp {
        let is_framed = capture.protocol(conversation.first) == Some("websocket");
        let carries_files = both.iter().any(|rhythm| {
            is_mostly_large(rhythm) || rhythm.bytes > if is_tcp { 1100 } else { 800 } * u64::from(rhythm.packets).max(1)
        });
        let lasts = most * 2 >= span(capture, conversation).len() || most >= 20 * SECOND;
        let is_exchange = both.iter().all(|rhythm| rhythm.packets >= 8);
        let is_long_enough = most >= (capture.duration / 2).min(if is_web { 10 * SECOND } else { 5 * SECOND });
        let is_lively = least * 2 >= most;
        lasts
            && is_long_enough
            && (is_exchange || !is_web)
            && (!carries_files || is_lively && (is_framed || !is_web && is_tcp && is_paced(both)))
    } else {
        true
    };
    match is_game {
        true => Class::Game,
        false
            if is_tcp
                || is_web
                || [link.from, link.to].iter().any(|end| capture.host_names.contains_key(&end.address)) =>
        {
            Class::Service
        }
        false => Class::Other,
    }
}

/// Large state that goes out a few segments a tick, unlike the long trains of file sharing.
fn is_paced(rhythms: [&Rhythm; 2]) -> bool {
    let [first, second] = rhythms.map(|rhythm| u64::from(rhythm.sends));
    first.max(second) <= 3 * first.min(second) && rhythms.iter().all(|rhythm| rhythm.bytes <= 8000 * first.min(second))
}
