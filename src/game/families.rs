//! Which of the plausible conversations belong together, and which of those families are the game.

use foldhash::{HashMap, HashSet};

use super::evidence::{CERTAIN, ClassEvidence, ClassSignal};
use super::ports;
use super::rhythm::Rhythms;
use crate::base::units::seconds;
use crate::capture::{Capture, Conversation};
use crate::headers::{Address, Endpoint, Transport};

/// What two conversations may have in common that makes them one game's.
#[derive(PartialEq, Eq, Hash)]
enum SharedTrait {
    Socket(Endpoint, Transport),
    Machines((Address, Address)),
    /// A server box's many matches.
    Server(Address),
    /// One game on several servers.
    Port(Option<u16>, Transport),
}

fn ties(capture: &Capture, conversation: &Conversation) -> Vec<SharedTrait> {
    let link = capture.link(conversation.first);
    let listener = ports::listener(capture, conversation);
    let mut ties = vec![
        SharedTrait::Socket(link.from, link.transport),
        SharedTrait::Socket(link.to, link.transport),
    ];
    // Everything on loopback has the same two addresses.
    if link.from.address != link.to.address {
        ties.push(SharedTrait::Machines(ports::machines(link)));
        if !ports::is_ephemeral(listener) && link.from.port != link.to.port {
            ties.push(SharedTrait::Server(listener.address));
        }
    }
    if !ports::is_web(link) {
        ties.push(SharedTrait::Port(listener.port, link.transport));
    }
    ties
}

/// For each of `members`, which are conversations, the position of the first one in its family.
fn families(capture: &Capture, members: &[usize]) -> Vec<usize> {
    fn root(parents: &mut [usize], mut at: usize) -> usize {
        while parents[at] != at {
            parents[at] = parents[parents[at]];
            at = parents[at];
        }
        at
    }
    let mut parents: Vec<usize> = (0..members.len()).collect();
    let mut first_with: HashMap<SharedTrait, usize> = HashMap::default();
    for (position, &member) in members.iter().enumerate() {
        for tie in ties(capture, &capture.conversations[member]) {
            let earlier = root(&mut parents, *first_with.entry(tie).or_insert(position));
            let own = root(&mut parents, position);
            parents[earlier.max(own)] = earlier.min(own);
        }
    }
    (0..members.len())
        .map(|position| root(&mut parents, position))
        .collect()
}

/// How a conversation sends, coarsely: its transport and protocol, then each direction's pace and size, slower first.
/// Two matches of one game on unrelated servers, or the links of a mesh, send alike.
struct SendingHabit<'a> {
    kind: (Transport, Option<&'a str>),
    sends_a_second: [f64; 2],
    mean_payload: f64,
    machines: [Address; 2],
}

impl<'a> SendingHabit<'a> {
    /// A tick varies little from match to match, and the state that it carries more.
    const PACE_FACTOR: f64 = 1.15;
    /// A server that gives each player a socket, as WebRTC does, sends more to one who loses packets.
    const PACE_FACTOR_ON_ONE_MACHINE: f64 = 1.6;
    const SIZE_FACTOR: f64 = 2.0;

    fn of(capture: &'a Capture, rhythms: &Rhythms, conversation: &Conversation) -> Self {
        let both = rhythms.both(conversation);
        let lifetime = seconds(capture.span_of(conversation).len().max(1));
        let mut sends_a_second = both.map(|rhythm| f64::from(rhythm.sends) / lifetime);
        sends_a_second.sort_by(f64::total_cmp);
        let link = capture.link(conversation.first);
        Self {
            machines: [link.from.address, link.to.address],
            kind: (link.transport, capture.protocol(conversation.first)),
            sends_a_second,
            mean_payload: both[0].mean_payload().max(both[1].mean_payload()) as f64,
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        let is_within = |a: f64, b: f64, factor: f64| a.max(b) <= a.min(b) * factor;
        let shares_machine = self.machines.iter().any(|it| other.machines.contains(it));
        let pace_factor = if shares_machine {
            Self::PACE_FACTOR_ON_ONE_MACHINE
        } else {
            Self::PACE_FACTOR
        };
        let mut paces = std::iter::zip(self.sends_a_second, other.sends_a_second);
        self.kind == other.kind
            && paces.all(|(own, other)| is_within(own, other, pace_factor))
            && is_within(self.mean_payload, other.mean_payload, Self::SIZE_FACTOR)
    }
}

/// For each of the plausible conversations, whether it is the game: every family that is certain, or else the best
/// supported, and those that send just as one of them does.
pub(super) fn choose(
    capture: &Capture,
    rhythms: &Rhythms,
    plausible: &[usize],
    evidence: &[ClassEvidence],
) -> Vec<bool> {
    /// Enough to stand for the game's habits, however many players it has.
    const HABITS: usize = 32;
    let family_of = families(capture, plausible);
    let conversation = |position: usize| &capture.conversations[plausible[position]];
    let evidence = |position: usize| evidence[plausible[position]];
    let all = || 0..plausible.len();

    let certain = || all().filter(|&position| evidence(position).weight() >= CERTAIN);
    let mut chosen: HashSet<usize> = certain().map(|position| family_of[position]).collect();
    if !all().any(|position| {
        chosen.contains(&family_of[position]) && evidence(position).has(ClassSignal::Steady)
    }) {
        let steady_time = |position: usize| {
            let [out, back] = rhythms.both(conversation(position));
            out.steady + back.steady
        };
        let others = all().filter(|&position| !chosen.contains(&family_of[position]));
        let best =
            others.max_by_key(|&position| (evidence(position).weight(), steady_time(position)));
        chosen.extend(best.map(|position| family_of[position]));
    }

    let habit = |position: usize| SendingHabit::of(capture, rhythms, conversation(position));
    let habits: Vec<SendingHabit> = all()
        .filter(|&position| chosen.contains(&family_of[position]))
        .take(HABITS)
        .map(habit)
        .collect();
    for position in all() {
        if !chosen.contains(&family_of[position])
            && habits.iter().any(|known| known.is_like(&habit(position)))
        {
            chosen.insert(family_of[position]);
        }
    }
    family_of.iter().map(|it| chosen.contains(it)).collect()
}
