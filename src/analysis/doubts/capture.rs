//! What the capture itself lacks: a game, a part of a file, packets, or a direction.

use crate::formats::{DropCause, Way};
use foldhash::HashMap;

use crate::analysis::{Doubt, DoubtKind, Measurement};
use crate::base::show;
use crate::capture::{Capture, LinkId, TOLERATED_LOSS};
use crate::game::{ClassSignal, HostId};
use crate::headers::Transport;

/// Damage at the very end may be one spoilt record, which is about this long at most.
const TOLERATED_TAIL: u64 = 2048;

pub(super) fn doubts(measured: &Measurement) -> Vec<Doubt> {
    let capture = measured.capture();
    let partial = (capture.is_partial())
        .then(|| "Only the start of the file has been read so far.".to_owned());
    let no_game = nothing_relayed(measured).or_else(|| no_game(measured));
    let one_direction = one_direction(measured).filter(|_| no_game.is_none());
    let by_kind = [
        (DoubtKind::NoGame, Vec::from_iter(no_game)),
        (DoubtKind::Damaged, damage(measured)),
        (DoubtKind::Incomplete, missing_packets(capture)),
        (DoubtKind::Incomplete, Vec::from_iter(one_direction)),
        (DoubtKind::Expectation, Vec::from_iter(shut_out(capture))),
        (DoubtKind::Incomplete, Vec::from_iter(partial)),
    ];
    let all = by_kind.iter();
    all.flat_map(|(kind, messages)| messages.iter().map(|it| Doubt::new(*kind, it)))
        .collect()
}

/// Where wiregrove's relay made the capture, and no player was answered through it.
fn nothing_relayed(measured: &Measurement) -> Option<String> {
    let capture = measured.capture();
    let came = |way: Way| {
        capture
            .relay
            .sockets
            .iter()
            .flat_map(move |it| &it.fates[way as usize])
    };
    if !capture.is_from_relay()
        || came(Way::Down).any(|it| it.outcome.is_ok())
        || capture.is_live() && capture.frames > 0
    {
        return None;
    }
    Some(if came(Way::Up).next().is_none() {
"Nothing came through the relay. Point the players at the port that it listens on. Steam's relays, WebRTC, matchmakers and netcode.io's tokens choose their own addresses, and go around it. It forwards only UDP: `wiregrove record` captures TCP."
} else if came(Way::Down).next().is_some() || came(Way::Up).all(|it| it.outcome.is_err()) {
"The network was so bad that no player was answered."
} else {
"The server answered nothing that the relay passed on. Check that it runs at the address in `--to`, on UDP. netcode.io's tokens must name the relay, and RakNet may want it on the server's own port, at another address."
}.to_owned())
}

/// The server's end saw nothing of such a player, so no rule can tell of it.
fn shut_out(capture: &Capture) -> Option<String> {
    let mut players = capture
        .relay
        .sockets
        .chunk_by(|a, b| a.socket.player == b.socket.player);
    let is_unseen = |sockets: &&[crate::capture::RelayedSocket]| {
        sockets
            .iter()
            .flat_map(|it| it.fates.iter().flatten())
            .all(|it| it.is_lost())
    };
    let player = players
        .find(is_unseen)
        .filter(|_| capture.frames > 0 && !capture.is_live())?[0]
        .socket
        .player;
    Some(format!(
        "The relay dropped all that its player {player} sent, so that player was not judged."
    ))
}

/// Datagrams that the relay could not hold or send are no fault of the game's network.
fn overload(capture: &Capture) -> Option<String> {
    let own = capture
        .relay
        .fates()
        .filter(|it| it.outcome == Err(DropCause::Overload))
        .count();
    let share = crate::base::units::share(own, capture.relay.fates().count());
    (own > 0 && share > TOLERATED_LOSS).then(|| format!("The relay could not hold or send {} of the datagrams, so the game had a worse network than was asked for.", show::percent(share)))
}

fn no_game(measured: &Measurement) -> Option<String> {
    let (capture, game) = (measured.capture(), measured.game());
    let named = &game.corrections.game;
    if measured.game_links().next().is_some() {
        let message = "The capture has no times, so no rate can be judged. Capture again with a tool that records them.";
        return capture.epoch.is_none().then(|| message.to_owned());
    }
    let vpn = capture
        .conversations
        .iter()
        .zip(game.classifications())
        .find(|(_, it)| it.evidence.has(ClassSignal::Vpn) && it.evidence.has(ClassSignal::Steady));
    Some(if capture.frames == 0 {
        "The capture has no packets. Check that the tool ran, and on the game's adapter. If it was made from a Windows \
         .etl trace, convert that with `pktmon etl2pcap` or etl2pcapng: other converters leave it empty."
            .to_owned()
    } else if game.architecture.is_some() {
        let end = show::clock(capture.duration, 1);
        format!(
            "The range and the filter leave no game traffic. The capture ends at {end}: widen the range, or loosen the filter."
        )
    } else if !named.processes.is_empty() && !capture.knows_processes() {
        "The game is named by its program, but this file names no programs. Give `--game` a port or an address."
            .to_owned()
    } else if !named.is_empty() {
        "No conversation matches what `--game` or [game] names. Check it against the list of links."
            .to_owned()
    } else if let Some((conversation, _)) = vpn {
        format!(
            "No game was found, but a VPN ({}) sends steadily. If the game runs inside it, capture on the VPN's own adapter.",
            capture.protocol_name(conversation.first)
        )
    } else if let Some(streams) = game.also_steady(capture) {
        format!(
            "No game was found, but this is steady: {streams}. {}",
            game.how_to_settle(capture)
        )
    } else {
        "No game was found. Check that the playtest ran, and that the capture is of its adapter. If the game is among \
         the links, name it with `--game PORT`."
            .to_owned()
    })
}

fn damage(measured: &Measurement) -> Vec<String> {
    let mut messages = Vec::new();
    for file in &measured.capture().files {
        let lost = file.lost_bytes as f64 / file.len as f64;
        let name = &file.name;
        if file.corruption.is_some() {
            messages.push(format!(
                "The archive {name} is damaged, so what it held may be wrong or missing. Copy it again."
            ));
        } else if lost > TOLERATED_LOSS {
            let share = show::percent(lost);
            messages.push(format!(
                "{share} of {name} could not be read, and may hide a fault. Copy the file again, or capture again."
            ));
        } else if file.lost_tail > TOLERATED_TAIL {
            messages.push(format!("{name} ends in damage, so there is no telling how much is missing. Copy the file again, or capture again."));
        }
    }
    messages
}

fn missing_packets(capture: &Capture) -> Vec<String> {
    let gap = capture.gap().map(|reason| {
        format!("The recording is incomplete: {reason}. What it lacks may hide a fault.")
    });
    let dropped = capture.dropped_by_tool as f64;
    let share = dropped / (dropped + capture.frames as f64);
    let drops = (share > TOLERATED_LOSS).then(|| {
        format!(
            "The capture tool dropped {} of the packets, which may hide a fault. Capture again, with a capture filter for the game's port.",
            show::percent(share)
        )
    });
    let share = capture.unreadable_frames as f64 / capture.frames as f64;
    let unreadable = (share > TOLERATED_LOSS).then(|| {
        format!(
            "The addresses or ports of {} of the packets cannot be read, and they may be the game's. The notes say why.",
            show::percent(share)
        )
    });
    [gap, drops, unreadable, overload(capture)]
        .into_iter()
        .flatten()
        .collect()
}

/// Play goes both ways. One player who is never answered failed to connect, but where half of them are not, or where
/// TCP goes on unanswered, the answers went past the capture.
fn one_direction(measured: &Measurement) -> Option<String> {
    let (capture, game) = (measured.capture(), measured.game());
    let mut by_hosts: HashMap<[HostId; 2], LinkId> = HashMap::default();
    for link in game.game_links().filter(|&link| game.joins_cast(link)) {
        let route = game.route(link);
        by_hosts.entry([route.from, route.to]).or_insert(link);
    }
    let (mut two_way, mut one_way) = (0, Vec::new());
    for (&[from, to], &link) in &by_hosts {
        let evidence = game.classification(capture, link).evidence;
        if by_hosts.contains_key(&[to, from]) {
            two_way += usize::from(from < to);
        } else if game.classification(capture, link).is_play
            && !evidence.has(ClassSignal::Broadcast)
        {
            one_way.push(link);
        }
    }
    let is_established = |link: &LinkId| {
        capture.link(*link).transport == Transport::TCP
            && game
                .classification(capture, *link)
                .evidence
                .has(ClassSignal::Steady)
    };
    if one_way.len() < two_way {
        one_way.retain(is_established);
    }
    let route = game.route(*one_way.iter().min()?);
    Some(format!(
        "Only one direction was captured: nothing goes from {} to {}. Capture both, as `udp port 7777` does and \
         `udp dst port 7777` does not. If both were, that host never answered.",
        game.name(route.to),
        game.name(route.from)
    ))
}
