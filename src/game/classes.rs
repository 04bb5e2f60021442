//! What each conversation is for: the one place where the evidence is weighed.

use foldhash::{HashMap, HashSet};

use super::evidence::{self, Evidence, PLAUSIBLE, Sign};
use super::rhythm::Rhythms;
use super::{Class, Corrections, families};
use crate::capture::{Capture, Conversation};
use crate::headers::{Endpoint, Transport};
use crate::units::{SECOND, TimeRange};

#[derive(Clone, Copy, Debug)]
pub struct Classing {
    pub class: Class,
    pub evidence: Evidence,
    /// Whether its ends play. A query to the game's socket counts toward the budget, but makes nobody a player.
    pub is_play: bool,
    /// It is not taken for the game, but only a guess says so.
    pub is_also_steady: bool,
}

/// Which way to settle what the evidence leaves open. The last two show whether a verdict turns on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leaning {
    BestSupported,
    EverySteadyStream,
    OnlyTheOtherStreams,
}

type Socket = (Endpoint, Transport);

fn sockets(capture: &Capture, conversation: &Conversation) -> [Socket; 2] {
    let link = capture.link(conversation.first);
    [(link.from, link.transport), (link.to, link.transport)]
}

/// One for each conversation.
pub fn assign(
    capture: &Capture,
    rhythms: &Rhythms,
    corrections: &Corrections,
    leaning: Leaning,
) -> Vec<Classing> {
    let conversations = &capture.conversations;
    let mut evidence: Vec<Evidence> = conversations
        .iter()
        .map(|conversation| evidence::gather(capture, rhythms, conversation))
        .collect();
    weigh_sockets(capture, rhythms, &mut evidence);

    let mut stated: Vec<Option<Class>> = vec![None; conversations.len()];
    for (id, conversation) in conversations.iter().enumerate() {
        stated[id] = stated_class(capture, conversation, corrections, &mut evidence[id]);
    }
    let (mut is_game, mut is_also_steady) = (
        vec![false; conversations.len()],
        vec![false; conversations.len()],
    );
    if corrections.game.is_empty() {
        guess(
            capture,
            rhythms,
            &stated,
            &mut evidence,
            &mut is_game,
            &mut is_also_steady,
        );
    }
    for id in 0..conversations.len() {
        is_game[id] = stated[id] == Some(Class::Game)
            || match leaning {
                Leaning::BestSupported => is_game[id],
                Leaning::EverySteadyStream => is_game[id] || is_also_steady[id],
                Leaning::OnlyTheOtherStreams => is_also_steady[id],
            };
    }

    let games = conversations
        .iter()
        .zip(&is_game)
        .filter(|(_, is_game)| **is_game && corrections.game.is_empty());
    let game_sockets: HashSet<Socket> = games
        .flat_map(|(conversation, _)| sockets(capture, conversation))
        .collect();
    let playing = conversations
        .iter()
        .zip(&is_game)
        .filter(|(_, is_game)| **is_game);
    let game_machines: HashSet<_> = playing
        .flat_map(|(conversation, _)| sockets(capture, conversation))
        .map(|(end, _)| end.address)
        .collect();
    let classing = |(id, conversation): (usize, &Conversation)| {
        let mut evidence = evidence[id];
        if stated[id].is_none()
            && evidence.has(Sign::Broadcast)
            && game_machines.contains(&capture.link(conversation.first).from.address)
            && broadcasts_state(capture, rhythms, conversation)
        {
            evidence.add(Sign::Steady);
            return Classing {
                class: Class::Game,
                evidence,
                is_play: false,
                is_also_steady: false,
            };
        }
        let is_on_game_socket = !evidence.has(Sign::Broadcast)
            && !evidence.has(Sign::NoPorts)
            && sockets(capture, conversation)
                .iter()
                .any(|socket| game_sockets.contains(socket));
        let class = match stated[id] {
            Some(class) => class,
            None if is_game[id] => Class::Game,
            None if is_on_game_socket => {
                evidence.add(Sign::OnGameSocket);
                game_or_voice(evidence)
            }
            None => class_beside_game(capture, conversation, evidence),
        };
        let is_play = class == Class::Game && is_substantial(rhythms, conversation, evidence);
        Classing {
            class,
            evidence,
            is_play,
            is_also_steady: is_also_steady[id] && !class.is_judged(),
        }
    };
    let mut classings: Vec<Classing> = conversations.iter().enumerate().map(classing).collect();
    if !classings.iter().any(|classing| classing.is_play) {
        classings
            .iter_mut()
            .for_each(|classing| classing.is_play = classing.class == Class::Game);
    }
    classings
}

/// Whether a broadcast comes at a tick's pace. Looking for servers takes a packet or two a second.
fn broadcasts_state(capture: &Capture, rhythms: &Rhythms, conversation: &Conversation) -> bool {
    const SLOWEST_TICK_HZ: f64 = 8.0;
    let rhythm = rhythms.of(conversation.first);
    rhythm.keeps_beat()
        && rhythm.steady > 0
        && f64::from(rhythm.sends)
            >= SLOWEST_TICK_HZ * crate::units::seconds(capture.span_of(conversation).len())
        && !super::has_service_port(capture.link(conversation.first))
        && capture
            .description(conversation.first)
            .is_none_or(|it| it.purpose != crate::transports::Purpose::Service)
}

fn game_or_voice(evidence: Evidence) -> Class {
    if evidence.has(Sign::Audio) {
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
    evidence: &mut Evidence,
) -> Option<Class> {
    let link = capture.link(conversation.first);
    if evidence.has(Sign::NoPorts) {
        return None;
    }
    if let Some(correction) = corrections
        .links
        .iter()
        .rev()
        .find(|correction| correction.matches(link))
    {
        evidence.add(Sign::Corrected);
        return Some(correction.class);
    }
    if corrections.game.is_empty() || evidence.has(Sign::Broadcast) {
        return evidence.has(Sign::Declared).then_some(Class::Game);
    }
    let is_named = corrections
        .game
        .matches(link, capture.process(conversation.first));
    evidence.add(if is_named {
        Sign::Named
    } else {
        Sign::NotNamed
    });
    is_named.then(|| game_or_voice(*evidence))
}

/// Finds the game among the conversations whose class is not stated, and the steady streams that were passed over.
fn guess(
    capture: &Capture,
    rhythms: &Rhythms,
    stated: &[Option<Class>],
    evidence: &mut [Evidence],
    is_game: &mut [bool],
    is_also_steady: &mut [bool],
) {
    let is_open = |id: usize, evidence: Evidence| stated[id].is_none() && !evidence.is_identified();
    let mut plausible: Vec<usize> = (0..evidence.len())
        .filter(|&id| {
            stated[id] == Some(Class::Game)
                || is_open(id, evidence[id]) && evidence[id].weight() >= PLAUSIBLE
        })
        .collect();
    let is_only_slow = |id: usize| {
        stated[id].is_none()
            && evidence[id].has(Sign::Slow)
            && !evidence[id].has(Sign::GameTransport)
    };
    if !plausible.iter().all(|&id| is_only_slow(id)) {
        plausible.retain(|&id| !is_only_slow(id));
    }
    for (&id, is_chosen) in plausible
        .iter()
        .zip(families::choose(capture, rhythms, &plausible, evidence))
    {
        is_game[id] = is_chosen;
        if !is_chosen && stated[id].is_none() {
            is_also_steady[id] = true;
            evidence[id].add(Sign::Outweighed);
        }
    }
    // Full packets with no beat are nearly always a file. Off the web, though, only their sizes say so.
    for (id, &evidence) in evidence.iter().enumerate() {
        let is_explained = [
            Sign::Web,
            Sign::ServicePort,
            Sign::Swarm,
            Sign::Call,
            Sign::Fleeting,
        ]
        .into_iter()
        .any(|sign| evidence.has(sign));
        let may_be_game = evidence.has(Sign::TwoWay) || evidence.has(Sign::Datagrams);
        is_also_steady[id] |= is_open(id, evidence)
            && !is_game[id]
            && evidence.has(Sign::Download)
            && may_be_game
            && !is_explained;
        is_also_steady[id] |= stated[id].is_none()
            && evidence.has(Sign::BesideVideo)
            && evidence.has(Sign::Steady)
            && !evidence.has(Sign::Web);
    }
}

fn class_beside_game(capture: &Capture, conversation: &Conversation, evidence: Evidence) -> Class {
    let link = capture.link(conversation.first);
    let serves = [
        Sign::KnownService,
        Sign::Vpn,
        Sign::Call,
        Sign::BesideVideo,
        Sign::ServicePort,
        Sign::Web,
        Sign::Download,
        Sign::Swarm,
    ];
    if evidence.has(Sign::NoPorts) || evidence.has(Sign::Broadcast) {
        Class::Other
    } else if evidence.has(Sign::Audio) && !evidence.has(Sign::Call) {
        Class::Voice
    } else if link.transport == Transport::TCP
        || serves.into_iter().any(|sign| evidence.has(sign))
        || [link.from, link.to]
            .iter()
            .any(|end| capture.host_names.contains_key(&end.address))
    {
        Class::Service
    } else {
        Class::Other
    }
}

/// Whether it is more than a query, a heartbeat or a check of the path.
fn is_substantial(rhythms: &Rhythms, conversation: &Conversation, evidence: Evidence) -> bool {
    const PACKETS_EACH_WAY: u32 = 10;
    /// More than any answer to a server browser.
    const BYTES: u64 = 20_000;
    let both = rhythms.both(conversation);
    let is_lively = evidence.has(Sign::Steady)
        || evidence.has(Sign::GameTransport)
        || both.iter().all(|rhythm| rhythm.packets >= PACKETS_EACH_WAY);
    is_lively && !evidence.has(Sign::KnownService)
        || both.iter().any(|rhythm| rhythm.bytes >= BYTES)
}

/// What the conversations of one socket show together.
#[derive(Default)]
struct Company {
    /// With enough packets for a rhythm; of those, the steady ones, and those of large packets with no beat.
    conversations: u32,
    steady: u32,
    file_like: u32,
    /// The partner that has played the latest, and when.
    playing: Option<(Endpoint, TimeRange)>,
    is_match: bool,
    is_call: bool,
}

impl Company {
    /// A game's players all send steadily. A swarm's many peers trade pieces now and then.
    fn is_swarm(&self) -> bool {
        const FEWEST_PEERS: u32 = 6;
        self.conversations >= FEWEST_PEERS
            && self.steady * 2 < self.conversations
            && self.file_like * 2 > self.conversations
    }
}

/// Adds the signs that need a conversation's neighbours: a match, a swarm, or a call.
fn weigh_sockets(capture: &Capture, rhythms: &Rhythms, evidence: &mut [Evidence]) {
    const FILE_PIECE: u64 = 700;
    let mut companies: HashMap<Socket, Company> = HashMap::default();
    let mut machines_in_call = HashSet::default();
    let machines = |conversation: &Conversation| {
        let link = capture.link(conversation.first);
        (
            link.from.address.min(link.to.address),
            link.from.address.max(link.to.address),
        )
    };
    for (conversation, evidence) in capture.conversations.iter().zip(&*evidence) {
        let both = rhythms.both(conversation);
        let is_call = evidence.has(Sign::Call) || evidence.has(Sign::BesideVideo);
        if !is_call && (evidence.is_identified() || both.iter().all(|rhythm| rhythm.packets == 0)) {
            continue;
        }
        // On loopback everything is between the same two machines.
        machines_in_call.extend(Some(machines(conversation)).filter(|(a, b)| is_call && a != b));
        let [first, second] = sockets(capture, conversation);
        let span = capture.span_of(conversation);
        for (own, (partner, _)) in [(first, second), (second, first)] {
            let company = companies.entry(own).or_default();
            company.is_call |= is_call;
            company.conversations += 1;
            company.steady += u32::from(
                evidence.has(Sign::Steady)
                    && (evidence.has(Sign::TwoWay) || evidence.has(Sign::Beat)),
            );
            company.file_like += u32::from(
                both.iter()
                    .any(|rhythm| rhythm.mean_payload() > FILE_PIECE && !rhythm.keeps_beat()),
            );
            if evidence.has(Sign::TwoWay) && !evidence.has(Sign::Download) {
                // One machine's several connections to a server are no match, unless all are on that machine.
                let is_another = |earlier: Endpoint| {
                    earlier.address != partner.address || partner.address == own.0.address
                };
                let overlaps = |(earlier, played): (Endpoint, TimeRange)| {
                    is_another(earlier) && played.intersection(span).len() >= SECOND
                };
                company.is_match |= company.playing.is_some_and(overlaps);
                if company
                    .playing
                    .is_none_or(|(_, played)| span.end > played.end)
                {
                    company.playing = Some((partner, span));
                }
            }
        }
    }
    for (conversation, evidence) in capture.conversations.iter().zip(evidence) {
        if evidence.has(Sign::BesideVideo) || evidence.has(Sign::Call) {
            continue;
        }
        if machines_in_call.contains(&machines(conversation)) {
            evidence.add(if evidence.is_identified() {
                Sign::Call
            } else {
                Sign::BesideVideo
            });
        }
        for company in sockets(capture, conversation)
            .iter()
            .filter_map(|socket| companies.get(socket))
        {
            if company.is_call {
                evidence.add(Sign::Call);
            } else if company.is_swarm() && !evidence.has(Sign::Beat) {
                evidence.add(Sign::Swarm);
            } else if company.is_match && evidence.has(Sign::TwoWay) {
                evidence.add(Sign::Match);
            }
        }
    }
}
