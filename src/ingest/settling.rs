//! After the pass: judges the conversations whose opening was too short or too plain to tell, by a sample of all
//! their packets. The few that then turn out to be something else are read again.

use std::cmp::Reverse;
use std::net::IpAddr;

use foldhash::HashMap;
use rayon::prelude::*;

use super::follower::{ConversationState, Follower};
use crate::base::progress::Progress;
use crate::capture::{
    Capture, CaptureContents, Conversation, DecodedConversation, OPENING_PACKETS, Packet,
    RecognitionSample, Track, TraitsTable,
};
use crate::formats::ReadError;
use crate::transports;
use crate::transports::services::names;
use crate::transports::{Decoder, Description, Purpose};

/// Each sample costs reads from the file. So of one port's short conversations only so many are sampled, the longest
/// first. Each port has its own share, so that other traffic cannot crowd the game out.
struct Quota {
    most: usize,
    /// A conversation of so many packets is always sampled.
    long: usize,
}

const OF_UNJUDGED: Quota = Quota {
    most: 20_000,
    long: 200,
};
const OF_JUDGED: Quota = Quota {
    most: 1000,
    long: 5000,
};
/// Fewer packets are a query or a scan, and no play. All ports share one quota for those.
const FEWEST_OF_PLAY: usize = 16;

type HostNames = Vec<(IpAddr, String)>;

/// What the pass leaves open.
pub(super) struct Unsettled {
    pub table: TraitsTable,
    /// By conversation.
    was_judged: Vec<bool>,
    names: HostNames,
}

/// Moves the followers' packets and decoders into the contents, which have their links.
pub(super) fn gather(mut followers: Vec<Follower>, contents: &mut CaptureContents) -> Unsettled {
    let table = followers[0].table.clone();
    followers.par_iter_mut().for_each(|it| {
        it.conversations
            .iter_mut()
            .for_each(|followed| followed.finish(&mut it.table))
    });
    let mut names: Vec<_> = followers.iter().flat_map(|it| it.names.clone()).collect();
    names.sort_unstable();
    let mut shares: Vec<_> = followers
        .into_iter()
        .map(|it| it.conversations.into_iter())
        .collect();
    contents.tracks = vec![Track::default(); contents.links.len()];
    let mut was_judged = Vec::with_capacity(contents.conversations.len());
    for (id, conversation) in contents.conversations.iter_mut().enumerate() {
        let follower = id % shares.len();
        let followed = shares[follower].next().unwrap_or_default();
        was_judged.push(followed.was_judged);
        install(
            followed,
            RecognitionSample::Opening,
            conversation,
            &mut contents.tracks,
        );
    }
    contents.traits = table.all();
    let names = names
        .into_iter()
        .map(|(_, address, name)| (address, name))
        .collect();
    Unsettled {
        table,
        was_judged,
        names,
    }
}

pub(super) fn install(
    followed: ConversationState,
    evidence: RecognitionSample,
    conversation: &mut Conversation,
    tracks: &mut [Track],
) {
    let log = followed.log();
    conversation.rtp_streams = followed.rtp.streams.into();
    let ledger = followed.observations.and_then(|out| out.into_ledger());
    conversation.reading =
        (followed.decoder).and_then(|it| DecodedConversation::new(it, evidence, ledger, log));
    for (link, track) in conversation.links().zip(followed.tracks) {
        tracks[link.index()] = track;
    }
}

fn size(capture: &Capture, conversation: &Conversation) -> usize {
    conversation
        .links()
        .map(|link| capture.packets_of(link).len())
        .sum()
}

impl Quota {
    fn choose(&self, capture: &Capture, ids: Vec<usize>) -> Vec<usize> {
        let ports = |id: usize| {
            let link = capture.link(capture.conversations[id].first);
            [link.from.port, link.to.port]
        };
        let mut uses: HashMap<Option<u16>, usize> = HashMap::default();
        for port in ids.iter().flat_map(|&id| ports(id)) {
            *uses.entry(port).or_default() += 1;
        }
        let mut by_port: HashMap<Option<u16>, Vec<(Reverse<usize>, usize)>> = HashMap::default();
        for id in ids {
            let size = size(capture, &capture.conversations[id]);
            let port = ports(id)
                .into_iter()
                .max_by_key(|port| uses[port])
                .flatten();
            let group = by_port.entry(port.filter(|_| size >= FEWEST_OF_PLAY));
            group.or_default().push((Reverse(size), id));
        }
        let mut chosen = Vec::new();
        for mut group in by_port.into_values() {
            if group.len() > self.most {
                group.select_nth_unstable(self.most);
            }
            let ranked = group.into_iter().enumerate();
            let kept = ranked.filter(|&(rank, (size, _))| rank < self.most || size.0 >= self.long);
            chosen.extend(kept.map(|(_, (_, id))| id));
        }
        chosen
    }
}

impl Unsettled {
    pub(super) fn settle(
        &mut self,
        capture: &mut Capture,
        progress: &Progress,
    ) -> Result<(), ReadError> {
        let has_ports = |&id: &usize| {
            capture
                .link(capture.conversations[id].first)
                .from
                .port
                .is_some()
        };
        let all = (0..capture.conversations.len()).filter(has_ports);
        let (mut judged, unjudged): (Vec<_>, _) = all.partition(|&id| self.was_judged[id]);
        judged.retain(|&id| is_open(capture, &capture.conversations[id]));
        let mut chosen = OF_UNJUDGED.choose(capture, unjudged);
        chosen.extend(OF_JUDGED.choose(capture, judged));
        chosen.sort_unstable();

        let judge = |table: &mut TraitsTable, &id: &usize| {
            progress.check()?;
            Ok((
                id,
                second_opinion(capture, &capture.conversations[id], table),
            ))
        };
        let judged: Vec<_> = chosen
            .par_iter()
            .map_init(|| self.table.clone(), judge)
            .collect::<Result<_, ReadError>>()?;
        for (id, (names, followed)) in judged {
            self.names.extend(names);
            if let Some(followed) = followed {
                let conversation = &mut capture.conversations[id];
                install(
                    *followed,
                    RecognitionSample::Spread,
                    conversation,
                    &mut capture.tracks,
                );
            }
        }
        for (address, name) in self.names.drain(..) {
            capture.host_names.entry(address.into()).or_insert(name);
        }
        capture.take_traits(&self.table)
    }
}

/// An opening may be whole where later packets are not, which changes what can be counted.
fn has_cut_packets(capture: &Capture, conversation: &Conversation) -> bool {
    let mut packets = conversation
        .links()
        .flat_map(|link| capture.packets_of(link).iter());
    capture.shortest_cut_payload().is_some() && packets.any(|packet| !capture.is_whole(packet))
}

/// Whether a conversation that was judged by its opening may yet be something else, or hold more names.
pub(super) fn is_open(capture: &Capture, conversation: &Conversation) -> bool {
    let link = capture.link(conversation.first);
    let may_change = || {
        conversation.description().is_none_or(|it| it.may_change)
            || has_cut_packets(capture, conversation)
    };
    [link.from, link.to].iter().any(names::is_dns)
        || size(capture, conversation) > OPENING_PACKETS && may_change()
        || lacks_voice(conversation)
}

/// Whether it has an RTP stream that its decoder takes for the game's own data.
fn lacks_voice(conversation: &Conversation) -> bool {
    let lacks = |id: &u32| {
        conversation.description().is_none_or(|it| {
            let is_data = it.splits_voice || matches!(it.purpose, Purpose::Game | Purpose::Unknown);
            is_data && !it.rtp_streams.contains(id)
        })
    };
    conversation.rtp_streams.iter().any(lacks)
}

/// How many directions have their loss counted. Before a guess has read a packet, how many it may count.
pub(super) fn counted_sides(guess: Option<&Description>) -> usize {
    guess.map_or(0, |it| {
        it.counts_loss.iter().filter(|&&counts| counts).count()
    })
}

/// Judges a conversation by a sample of all its packets, and reads it again if that shows something else.
pub(super) fn second_opinion(
    capture: &Capture,
    conversation: &Conversation,
    table: &mut TraitsTable,
) -> (HostNames, Option<Box<ConversationState>>) {
    let (decoder, names) = recognise(capture, conversation);
    let described = decoder.as_ref().map(|decoder| decoder.describe());
    let (old, new) = (conversation.description(), described.as_ref());
    let follow = || Box::new(follow_again(capture, conversation, decoder, table));
    let is_guess = |description: Option<&Description>| description.is_none_or(|it| it.is_guess);
    if is_guess(old) && is_guess(new) {
        // A second guess costs a second reading, so it is tried only where the first left a direction out.
        let counts_more = |guess: Option<&Description>| counted_sides(guess) > counted_sides(old);
        let again = counts_more(new).then(follow);
        let has_held = |again: &ConversationState| {
            counts_more(again.decoder.as_ref().map(|it| it.describe()).as_ref())
        };
        return (names, again.filter(|again| has_held(again)));
    }
    let gist = |it: &Description| (it.layers.clone(), it.purpose, it.is_encrypted);
    // A sample from mid-match may lack what the opening showed.
    let knows_less = old.is_some_and(|old| old.purpose == Purpose::Game) && is_guess(new);
    let must_follow = old.map(gist) != new.map(gist)
        || old.is_some_and(|it| it.splits_voice)
            && old.map(|it| &it.rtp_streams) != new.map(|it| &it.rtp_streams)
        || new.is_some_and(|it| it.needs_payloads) && has_cut_packets(capture, conversation);
    (names, (must_follow && !knows_less).then(follow))
}

pub(super) fn follow_again(
    capture: &Capture,
    conversation: &Conversation,
    decoder: Option<Box<dyn Decoder>>,
    table: &mut TraitsTable,
) -> ConversationState {
    let mut followed = ConversationState::default();
    followed.judged(decoder, capture.is_live());
    capture.revisit(conversation, |packet, seen| {
        followed.follow(packet, seen, table)
    });
    followed.finish(table);
    followed
}

fn recognise(
    capture: &Capture,
    conversation: &Conversation,
) -> (Option<Box<dyn Decoder>>, HostNames) {
    capture.with_flow(conversation, RecognitionSample::Spread, |flow| {
        let mut names = dns_names(capture, conversation);
        names.extend(names::of_server(flow));
        (transports::recognise(flow), names)
    })
}

fn dns_names(capture: &Capture, conversation: &Conversation) -> HostNames {
    const MAX_ANSWERS: usize = 5000;
    let answering = conversation
        .links()
        .filter(|&link| names::is_dns(&capture.link(link).from));
    let answers: Vec<Packet> = answering
        .flat_map(|link| capture.packets_of(link).iter())
        .filter(|packet| !packet.is_tcp())
        .take(MAX_ANSWERS)
        .collect();
    let payloads = capture.payloads(&answers);
    (0..answers.len())
        .flat_map(|position| names::in_dns(payloads.get(position)))
        .collect()
}
