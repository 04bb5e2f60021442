//! What the user should know about how the game was found, and about what was left out of it.

use std::collections::BTreeSet;

use super::classes::plays;
use super::{ClassSignal, Game, Reading, Role, RunnerUp, ports};
use crate::base::show;
use crate::capture::{Capture, Conversation, Note, NoteKind};

/// So many streams or flags are spelled out, and the rest counted.
const MAX_NAMED: usize = 3;

pub(super) fn all(capture: &Capture, game: &Game) -> Vec<Note> {
    let also_steady = game.also_steady(capture).map(|streams| {
        let advice = game.how_to_settle(capture);
        format!("Not taken for the game, though it could be: {streams}. {advice}")
    });
    let no_game = || "No game traffic was found, so no game rule was checked.".to_owned();
    let notes = [
        (NoteKind::JoinDownload, join_downloads(capture, game)),
        (NoteKind::AlsoSteady, also_steady),
        (NoteKind::SharedAddress, shared_addresses(game)),
        (NoteKind::SharedAddress, consoles(game)),
        (NoteKind::SharedAddress, dual_stack(capture, game)),
        (NoteKind::IcmpErrors, icmp(capture, game)),
        (NoteKind::NoGame, game.architecture.is_none().then(no_game)),
    ];
    notes
        .into_iter()
        .filter_map(|(kind, message)| message.map(|message| Note { kind, message }))
        .collect()
}

fn join_downloads(capture: &Capture, game: &Game) -> Option<String> {
    let excused = game
        .sessions
        .iter()
        .filter_map(|it| it.download())
        .filter_map(|download| {
            let joins = game.joins(download.link).iter();
            let range = joins
                .map(|it| it.intersection(download.range))
                .find(|it| !it.is_empty())?;
            Some((
                range.len(),
                capture.packets_of(download.link).within(range).ip_bytes(),
                download.link,
            ))
        });
    let downloads: Vec<_> = excused.collect();
    let &(longest, _, link) = downloads.iter().max()?;
    let bytes: u64 = downloads.iter().map(|(_, bytes, _)| bytes).sum();
    let among = match downloads.len() {
        1 => String::new(),
        several => format!("{several} links, the longest "),
    };
    Some(format!(
        "Budgets leave out the download at joining: {} bytes on {among}{} for {}. To judge it too, set \
         `join_seconds = 0` under [budget] in a profile.",
        show::count(bytes),
        game.link_name(link),
        show::duration(longest)
    ))
}

fn shared_addresses(game: &Game) -> Option<String> {
    let sharing = game.hosts.iter().filter_map(|host| host.end.port).count();
    let hosts = show::counted(sharing, "host");
    (sharing > 0)
        .then(|| format!("Told {hosts} apart by port, where an address is shared: loopback, one NAT, or a player who became the host."))
}

fn dual_stack(capture: &Capture, game: &Game) -> Option<String> {
    let twin = |link| {
        let (address, host) = (capture.link(link).from, game.host(game.route(link).from));
        let is_guess = game.corrections.about(address).next().is_none();
        (is_guess
            && host.role == Role::Server
            && host.end.address.is_v4()
            && !address.address.is_v4())
        .then_some((host.end.address, address.address))
    };
    let (v4, v6) = game.game_links().find_map(twin)?;
    Some(format!(
        "Took {v4} and {v6} for one server, since they alone serve that port. If they are two, name the second under [[hosts]] in a profile."
    ))
}

fn consoles(game: &Game) -> Option<String> {
    let consoles = game
        .hosts
        .iter()
        .filter(|host| host.end.address.mac().is_some() && host.role != Role::Group)
        .count();
    (consoles > 1)
        .then(|| format!("Told {consoles} hosts apart by MAC, because they use one placeholder address (System Link)."))
}

fn icmp(capture: &Capture, game: &Game) -> Option<String> {
    let mut packets = 0;
    for (link, _) in game.routes() {
        if capture.link(link).transport.is_icmp() && game.joins_cast(link) {
            packets += capture.packets_of(link).len();
        }
    }
    let counted = show::counted(packets, "ICMP packet");
    (packets > 0).then(|| {
        format!("Kept {counted} apart from the game's links. A closed port draws them, as when a player has left.")
    })
}

fn listed(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let more = items.len().saturating_sub(MAX_NAMED);
    let named = items.take(MAX_NAMED).collect::<Vec<_>>().join(separator);
    if more > 0 {
        format!("{named} and {} more", show::count(more))
    } else {
        named
    }
}

impl Game {
    fn passed_over<'a>(&'a self, capture: &'a Capture) -> impl Iterator<Item = &'a Conversation> {
        capture
            .conversations
            .iter()
            .zip(&self.classifications)
            .filter(|(_, classification)| classification.is_also_steady)
            .map(|(conversation, _)| conversation)
    }

    /// The ports that the streams which were passed over are served on.
    pub fn ports_passed_over(&self, capture: &Capture) -> BTreeSet<u16> {
        let listeners = self
            .passed_over(capture)
            .map(|it| ports::listener(capture, it));
        listeners.filter_map(|it| it.port).collect()
    }

    /// The steady streams that only a guess keeps out of the game, in words.
    pub fn also_steady(&self, capture: &Capture) -> Option<String> {
        let links: Vec<_> = self
            .passed_over(capture)
            .map(|conversation| capture.link(conversation.first))
            .collect();
        let words = links
            .iter()
            .map(|link| format!("{} {} with {}", link.transport, link.from, link.to));
        (!links.is_empty()).then(|| listed(words, ", "))
    }

    /// The readings in which the streams that were passed over are the game, or a part of it.
    pub(super) fn other_streams(&self, capture: &Capture) -> Vec<RunnerUp> {
        let Some(streams) = self.also_steady(capture) else {
            return Vec::new();
        };
        let mut passed_over = self.classifications.iter().filter(|it| it.is_also_steady);
        let has_rival = passed_over.any(|it| it.evidence.has(ClassSignal::Outweighed));
        let rival = (has_rival && !self.is_certain()).then_some(Reading::RIVAL_STREAM);
        let runner_up = |reading| RunnerUp {
            reading,
            question: format!("another stream is the game: {streams}"),
            remedy: self.how_to_settle(capture),
        };
        let readings = [Reading::MORE_STREAMS].into_iter().chain(rival);
        readings.map(runner_up).collect()
    }

    /// What was judged, such as "udp 10.0.0.5:7777", where only weak signs say that it is the game.
    pub fn weak_guess(&self, capture: &Capture) -> Option<String> {
        if self.is_certain() {
            return None;
        }
        let socket = |it: &Conversation| {
            let (link, route) = (capture.link(it.first), self.route(it.first));
            let end = match [route.from, route.to].map(|host| self.host(host).role.is_hub()) {
                [true, false] => link.from,
                [false, true] => link.to,
                _ => ports::listener(capture, it),
            };
            format!("{} {end}", link.transport)
        };
        let sockets: BTreeSet<String> = plays(capture, &self.classifications).map(socket).collect();
        (!sockets.is_empty()).then(|| listed(sockets.into_iter(), ", "))
    }

    /// The `--game` flags that leave nothing to guess.
    pub fn how_to_settle(&self, capture: &Capture) -> String {
        let flags = |conversations: &mut dyn Iterator<Item = &Conversation>| {
            let sockets: BTreeSet<_> = conversations
                .map(|conversation| ports::listener(capture, conversation))
                .collect();
            listed(sockets.iter().map(|socket| format!("--game {socket}")), " ")
        };
        let judged = flags(&mut plays(capture, &self.classifications));
        let others = flags(&mut self.passed_over(capture));
        match judged.is_empty() {
            true => format!("If it is the game, say so with {others}"),
            false if !self.corrections.game.is_empty() => "If it belongs to the game, add its port under [game]. If not, give it `class = \"service\"` under [[links]].".to_owned(),
            false if judged == others => format!(
                "If it belongs to the game, say so with {judged}. If not, give it `class = \"service\"` under [[links]] in a profile."
            ),
            false => format!(
                "Say which is the game: {judged} for what was judged, or {others} for the rest, or both."
            ),
        }
    }
}
