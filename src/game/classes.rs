//! What each conversation is for: the one place where the evidence is weighed.

use foldhash::{HashMap, HashSet};

use super::evidence::{self, ClassEvidence, ClassSignal, PLAUSIBLE};
use super::readings::Reading;
use super::rhythm::{Rhythm, Rhythms};
use super::{Class, Corrections, families, ports};
use crate::base::units::{SECOND, TimeRange, seconds};
use crate::capture::{Capture, Conversation};
use crate::headers::{Endpoint, Transport};
use crate::transports::Purpose;

/// A conversation's class, and the evidence for it.
#[derive(Clone, Copy, Debug)]
pub struct Classification {
    pub class: Class,
    pub evidence: ClassEvidence,
    /// Whether its ends play. A query to the game's socket counts toward the budget, but makes nobody a player.
    pub is_play: bool,
    /// It is not taken for the game, but only a guess says so.
    pub is_also_steady: bool,
}

impl Classification {
    pub(super) fn set_aside_as_copy(&mut self) {
        (self.class, self.is_play) = (Class::Other, false);
        self.evidence.add(ClassSignal::BeforeLagBox);
    }
}

type Socket = (Endpoint, Transport);

fn sockets(capture: &Capture, conversation: &Conversation) -> [Socket; 2] {
    let link = capture.link(conversation.first);
    [(link.from, link.transport), (link.to, link.transport)]
}

/// The conversations whose ends play, in order.
pub(super) fn plays<'a>(
    capture: &'a Capture,
    classes: &[Classification],
) -> impl Iterator<Item = &'a Conversation> {
    let all = capture.conversations.iter().zip(classes);
    all.filter_map(|(conversation, classification)| classification.is_play.then_some(conversation))
}

/// What the evidence alone makes of a conversation.
#[derive(Clone, Copy, PartialEq)]
enum GameGuess {
    Game,
    /// It would be the game, were there no better.
    Rival,
    /// It may be a part of the game.
    Addition,
    NoGame,
}

impl GameGuess {
    fn is_taken(self, reading: Reading) -> bool {
        match self {
            Self::Game => !reading.contains(Reading::RIVAL_STREAM),
            Self::Rival => reading.intersects(Reading::RIVAL_STREAM | Reading::MORE_STREAMS),
            Self::Addition => reading.contains(Reading::MORE_STREAMS),
            Self::NoGame => false,
        }
    }
}

/// One for each conversation.
pub(super) fn assign(
    capture: &Capture,
    rhythms: &Rhythms,
    corrections: &Corrections,
    reading: Reading,
) -> Vec<Classification> {
    let conversations = &capture.conversations;
    let mut evidence: Vec<ClassEvidence> = conversations
        .iter()
        .map(|conversation| evidence::gather(capture, rhythms, conversation))
        .collect();
    weigh_sockets(capture, rhythms, &mut evidence);
    let stated: Vec<Option<Class>> = std::iter::zip(conversations, &mut evidence)
        .map(|(conversation, evidence)| stated_class(capture, conversation, corrections, evidence))
        .collect();
    let is_named = !corrections.game.is_empty();
    let mut guesses = match is_named {
        true => vec![GameGuess::NoGame; conversations.len()],
        false => guess(capture, rhythms, &stated, &mut evidence),
    };
    // What is named is all of the game, unless its server is named too: then we know whose other streams to watch.
    if !is_named || !corrections.game.servers.is_empty() {
        add_neighbours(capture, rhythms, &stated, &evidence, &mut guesses);
    }
    let is_game = |id: usize| stated[id] == Some(Class::Game) || guesses[id].is_taken(reading);
    let game_sockets: HashSet<Socket> = (0..conversations.len())
        .filter(|&id| is_game(id))
        .flat_map(|id| sockets(capture, &conversations[id]))
        .collect();
    let game_machines: HashSet<_> = game_sockets.iter().map(|(end, _)| end.address).collect();

    let mut classifications = Vec::with_capacity(conversations.len());
    for (id, (conversation, mut evidence)) in conversations.iter().zip(evidence).enumerate() {
        let own = sockets(capture, conversation);
        let is_state_broadcast = stated[id].is_none()
            && evidence.has(ClassSignal::Broadcast)
            && game_machines.contains(&capture.link(conversation.first).from.address)
            && broadcasts_state(capture, rhythms, conversation);
        let is_on_game_socket = !is_named
            && !evidence.has_any(&[ClassSignal::Broadcast, ClassSignal::NoPorts])
            && own.iter().any(|socket| game_sockets.contains(socket));
        evidence.add_if(is_state_broadcast, ClassSignal::Steady);
        let class = match stated[id] {
            Some(class) => class,
            None if is_game(id) || is_state_broadcast => Class::Game,
            None if is_on_game_socket => {
                evidence.add(ClassSignal::OnGameSocket);
                game_or_voice(evidence)
            }
            None => class_beside_game(capture, conversation, evidence),
        };
        let may_play = class == Class::Game && !is_state_broadcast;
        classifications.push(Classification {
            class,
            evidence,
            is_play: may_play && is_substantial(rhythms, conversation, evidence),
            is_also_steady: matches!(guesses[id], GameGuess::Rival | GameGuess::Addition)
                && !class.is_judged(),
        });
    }
    if !classifications
        .iter()
        .any(|classification| classification.is_play)
    {
        for classification in &mut classifications {
            classification.is_play = classification.class == Class::Game;
        }
    }
    classifications
}

/// Whether a broadcast comes at a tick's pace. Looking for servers takes a packet or two a second.
fn broadcasts_state(capture: &Capture, rhythms: &Rhythms, conversation: &Conversation) -> bool {
    const SLOWEST_TICK_HZ: f64 = 8.0;
    let rhythm = rhythms.of(conversation.first);
    rhythm.keeps_beat()
        && rhythm.steady > 0
        && f64::from(rhythm.sends) >= SLOWEST_TICK_HZ * seconds(capture.span_of(conversation).len())
        && !ports::has_service_port(capture.link(conversation.first))
        && capture
            .description(conversation.first)
            .is_none_or(|it| it.purpose != Purpose::Service)
}

fn game_or_voice(evidence: ClassEvidence) -> Class {
    if evidence.has(ClassSignal::Audio) {
        Class::Voice
    } else {
        Class::Game
    }
}

/// What the user says of it, in a profile or with `--game`.
fn stated_class(
    capture: &Capture,
    conversation: &Conversation,
    corrections: &Corrections,
    evidence: &mut ClassEvidence,
) -> Option<Class> {
    let link = capture.link(conversation.first);
    if evidence.has(ClassSignal::NoPorts) {
        return None;
    }
    if let Some(correction) = corrections.links.iter().rfind(|it| it.matches(link)) {
        evidence.add(ClassSignal::Corrected);
        return Some(correction.class);
    }
    let game = &corrections.game;
    // An address alone also serves much else.
    let mut sockets = game.servers.iter().filter(|it| it.0.port.is_some());
    let is_on_server = sockets.any(|it| it.matches(link.from) || it.matches(link.to));
    if !is_on_server && game.is_empty() || evidence.has(ClassSignal::Broadcast) {
        return evidence.has(ClassSignal::Declared).then_some(Class::Game);
    }
    // A game's program also looks up names and calls the web.
    let mut processes = capture.processes(conversation.first).into_iter().flatten();
    let is_of_program = processes.any(|it| game.names_program(&it.program))
        && (evidence.may_belong_to_game() || evidence.has(ClassSignal::Audio));
    let is_named = is_on_server || game.matches(link) || is_of_program;
    evidence.add_if(is_named, ClassSignal::Named);
    evidence.add_if(!is_named, ClassSignal::NotNamed);
    is_named.then(|| game_or_voice(*evidence))
}

/// Finds the game among the conversations whose class is not stated, and the steady streams that were passed over.
fn guess(
    capture: &Capture,
    rhythms: &Rhythms,
    stated: &[Option<Class>],
    evidence: &mut [ClassEvidence],
) -> Vec<GameGuess> {
    let is_plausible = |id: usize| match stated[id] {
        Some(class) => class == Class::Game,
        None => !evidence[id].is_identified() && evidence[id].weight() >= PLAUSIBLE,
    };
    let mut plausible: Vec<usize> = (0..stated.len()).filter(|&id| is_plausible(id)).collect();
    let is_only_slow = |id: usize| {
        stated[id].is_none()
            && evidence[id].has(ClassSignal::Slow)
            && !evidence[id].has(ClassSignal::GameTransport)
    };
    if !plausible.iter().all(|&id| is_only_slow(id)) {
        plausible.retain(|&id| !is_only_slow(id));
    }
    let mut guesses = vec![GameGuess::NoGame; stated.len()];
    for (id, guess) in guesses.iter_mut().enumerate() {
        if stated[id].is_none() && evidence[id].may_hide_game() {
            *guess = GameGuess::Addition;
        }
    }
    let chosen = families::choose(capture, rhythms, &plausible, evidence);
    for (id, is_chosen) in plausible.into_iter().zip(chosen) {
        if is_chosen {
            guesses[id] = GameGuess::Game;
        } else if stated[id].is_none() {
            guesses[id] = GameGuess::Rival;
            evidence[id].add(ClassSignal::Outweighed);
        }
    }
    guesses
}

/// Marks what is no game by itself, but may be a part of the one that was found.
fn add_neighbours(
    capture: &Capture,
    rhythms: &Rhythms,
    stated: &[Option<Class>],
    evidence: &[ClassEvidence],
    guesses: &mut [GameGuess],
) {
    /// Less, such as a login or a chat, is too little to move a budget.
    const LEAST_BYTES: u64 = 20_000;
    let (mut machines, mut ends, mut processes) =
        (HashSet::default(), HashSet::default(), HashSet::default());
    let mut is_certain = false;
    let process_ids = |link| {
        capture
            .processes(link)
            .into_iter()
            .flatten()
            .map(|it| it.id)
    };
    for (id, conversation) in capture.conversations.iter().enumerate() {
        if guesses[id] == GameGuess::Game || stated[id] == Some(Class::Game) {
            let link = capture.link(conversation.first);
            machines.insert(ports::machines(link));
            ends.extend([link.from, link.to]);
            processes.extend(process_ids(conversation.first));
            is_certain |= evidence[id].is_certain();
        }
    }
    for (id, conversation) in capture.conversations.iter().enumerate() {
        let bytes: u64 = rhythms.both(conversation).iter().map(|it| it.bytes).sum();
        let is_open = guesses[id] == GameGuess::NoGame && stated[id].is_none();
        if !is_open || bytes < LEAST_BYTES || !evidence[id].may_belong_to_game() {
            continue;
        }
        let link = capture.link(conversation.first);
        // On loopback everything is between the same two machines, so there a process must tell, or its manner.
        let is_between_its_hosts = match link.from.address == link.to.address {
            true if processes.is_empty() => evidence[id].weight() >= PLAUSIBLE,
            true => process_ids(conversation.first).any(|it| processes.contains(&it)),
            false => machines.contains(&ports::machines(link)),
        };
        let has_its_port = ends.contains(&link.from) || ends.contains(&link.to);
        let may_be_the_game = !is_certain && evidence[id].has(ClassSignal::Ticks);
        if is_between_its_hosts || has_its_port || may_be_the_game {
            guesses[id] = GameGuess::Addition;
        }
    }
}

fn class_beside_game(
    capture: &Capture,
    conversation: &Conversation,
    evidence: ClassEvidence,
) -> Class {
    let link = capture.link(conversation.first);
    let has_name = |end: Endpoint| capture.host_names.contains_key(&end.address);
    if evidence.has_any(&[ClassSignal::NoPorts, ClassSignal::Broadcast]) {
        Class::Other
    } else if evidence.has(ClassSignal::Audio) && !evidence.has(ClassSignal::Call) {
        Class::Voice
    } else if link.transport == Transport::TCP
        || evidence.suggests_service()
        || has_name(link.from)
        || has_name(link.to)
    {
        Class::Service
    } else {
        Class::Other
    }
}

/// Whether it is more than a query, a heartbeat or a check of the path.
fn is_substantial(rhythms: &Rhythms, conversation: &Conversation, evidence: ClassEvidence) -> bool {
    const PACKETS_EACH_WAY: u32 = 10;
    /// More than any answer to a server browser.
    const BYTES: u64 = 20_000;
    let both = rhythms.both(conversation);
    let is_lively = evidence.has_any(&[ClassSignal::Steady, ClassSignal::GameTransport])
        || both.iter().all(|rhythm| rhythm.packets >= PACKETS_EACH_WAY);
    is_lively && !evidence.has(ClassSignal::KnownService)
        || both.iter().any(|rhythm| rhythm.bytes >= BYTES)
}

/// What the conversations of one socket show together.
#[derive(Default)]
struct SocketActivity {
    /// With enough packets for a rhythm; of those, the steady ones, and those of large packets with no beat.
    conversations: u32,
    steady: u32,
    file_like: u32,
    /// The partner that has played the latest, and when.
    playing: Option<(Endpoint, TimeRange)>,
    is_match: bool,
    is_call: bool,
}

impl SocketActivity {
    /// Notes a steady exchange of the socket `own`. Two that share a second make a match.
    fn add_play(&mut self, own: Endpoint, partner: Endpoint, span: TimeRange) {
        if let Some((earlier, played)) = self.playing {
            // One machine's several connections to a server are no match, unless all are on that machine.
            let is_another = earlier.address != partner.address || partner.address == own.address;
            self.is_match |= is_another && played.intersection(span).len() >= SECOND;
        }
        if self.playing.is_none_or(|(_, played)| span.end > played.end) {
            self.playing = Some((partner, span));
        }
    }

    /// A game's players all send steadily. A swarm's many peers trade pieces now and then.
    fn is_swarm(&self) -> bool {
        const FEWEST_PEERS: u32 = 6;
        self.conversations >= FEWEST_PEERS
            && self.steady * 2 < self.conversations
            && self.file_like * 2 > self.conversations
    }
}

/// Adds the signs that need a conversation's neighbours: a match, a swarm, or a call.
fn weigh_sockets(capture: &Capture, rhythms: &Rhythms, evidence: &mut [ClassEvidence]) {
    /// Pieces of a file fill more than half of a packet.
    const FILE_PIECE: u64 = 700;
    let mut companies: HashMap<Socket, SocketActivity> = HashMap::default();
    let mut machines_in_call = HashSet::default();
    let machines = |it: &Conversation| ports::machines(capture.link(it.first));
    for (conversation, evidence) in capture.conversations.iter().zip(&*evidence) {
        let both = rhythms.both(conversation);
        let is_call = evidence.has_any(&[ClassSignal::Call, ClassSignal::BesideVideo]);
        if !is_call && (evidence.is_identified() || both.iter().all(|rhythm| rhythm.packets == 0)) {
            continue;
        }
        // On loopback everything is between the same two machines.
        machines_in_call.extend(Some(machines(conversation)).filter(|(a, b)| is_call && a != b));
        let [first, second] = sockets(capture, conversation);
        let span = capture.span_of(conversation);
        let is_steady = evidence.has(ClassSignal::Steady)
            && evidence.has_any(&[ClassSignal::TwoWay, ClassSignal::Beat]);
        let is_file_like = |it: &&Rhythm| it.mean_payload() > FILE_PIECE && !it.keeps_beat();
        for (own, (partner, _)) in [(first, second), (second, first)] {
            let company = companies.entry(own).or_default();
            company.is_call |= is_call;
            company.conversations += 1;
            company.steady += u32::from(is_steady);
            company.file_like += u32::from(both.iter().any(is_file_like));
            if evidence.has(ClassSignal::TwoWay) && !evidence.has(ClassSignal::Download) {
                company.add_play(own.0, partner, span);
            }
        }
    }
    for (conversation, evidence) in capture.conversations.iter().zip(evidence) {
        if evidence.has_any(&[ClassSignal::Call, ClassSignal::BesideVideo]) {
            continue;
        }
        if machines_in_call.contains(&machines(conversation)) {
            evidence.add(if evidence.is_identified() {
                ClassSignal::Call
            } else {
                ClassSignal::BesideVideo
            });
        }
        let own = sockets(capture, conversation);
        for company in own.iter().filter_map(|socket| companies.get(socket)) {
            if company.is_call {
                evidence.add(ClassSignal::Call);
            } else if company.is_swarm() && !evidence.has(ClassSignal::Beat) {
                evidence.add(ClassSignal::Swarm);
            } else if company.is_match && evidence.has(ClassSignal::TwoWay) {
                evidence.add(ClassSignal::Match);
            }
        }
    }
}
