//! Gives messages their names, which only all connections together can tell from ids.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Capture, Conversation, LinkId};
use crate::base::units::TimeRange;
use crate::headers::{Address, Endpoint};
use crate::messages::names::{NamePolicy, Speaker, WordCensus};
use crate::messages::{Ledger, MessageKinds};

/// What was decided about a capture's names.
#[derive(Default)]
pub(super) struct NameDecisions {
    of_types: NamePolicy,
}

fn ledger(conversation: &Conversation) -> Option<&Ledger> {
    conversation.reading.as_ref()?.ledger.as_ref()
}

fn kinds(conversation: &Conversation) -> Option<&MessageKinds> {
    Some(&ledger(conversation)?.kinds)
}

/// Whether two connections of one address were those of two players. An old one may linger after a reconnect.
fn are_side_by_side(a: TimeRange, b: TimeRange) -> bool {
    let together = a.end.min(b.end) - a.start.max(b.start);
    together * 2 > a.len().min(b.len())
}

impl Capture {
    /// Who uses each of some conversations, which are in order.
    fn speakers(&self, ids: &[usize]) -> Vec<Speaker> {
        let ends = |id: usize| {
            let link = self.link(self.conversations[id].first);
            [link.from, link.to]
        };
        let mut uses: HashMap<Endpoint, usize> = HashMap::default();
        for end in ids.iter().flat_map(|&id| ends(id)) {
            *uses.entry(end).or_default() += 1;
        }
        let mut servers: HashMap<Endpoint, u32> = HashMap::default();
        // The players at one address of one server, each with the time of the latest connection.
        let mut players: HashMap<(u32, Address), Vec<(u32, TimeRange)>> = HashMap::default();
        let speaker = |&id: &usize| {
            let mut ends = ends(id);
            ends.sort_by_key(|end| uses[end]);
            let [client, server] = ends;
            let server = *servers.entry(server).or_insert(id as u32);
            // Only the server may go on sending to a player who is gone.
            let spans = self.conversations[id]
                .links()
                .filter_map(|link| self.packets_of(link).span());
            let time = spans.min_by_key(|span| span.end).unwrap_or(self.span());
            let known = players.entry((server, client.address)).or_default();
            let player = match known.iter_mut().find(|it| !are_side_by_side(it.1, time)) {
                Some((player, latest)) => {
                    *latest = time;
                    *player
                }
                None => {
                    known.push((id as u32, time));
                    id as u32
                }
            };
            Speaker { server, player }
        };
        let mut speakers: Vec<Speaker> = ids.iter().map(speaker).collect();
        let mut addresses: HashMap<u32, usize> = HashMap::default();
        for (server, _) in players.keys() {
            *addresses.entry(*server).or_default() += 1;
        }
        self.join_sockets(ids, &mut speakers, |server| addresses[&server] == 1);
        speakers
    }

    /// One client may have a socket for play and another for chat. Unlike bots on one machine, these share no type.
    fn join_sockets(
        &self,
        ids: &[usize],
        speakers: &mut [Speaker],
        has_one_address: impl Fn(u32) -> bool,
    ) {
        let (mut first_users, mut have_bots) = (HashMap::default(), HashSet::default());
        for (&id, speaker) in ids.iter().zip(&*speakers) {
            let kinds = kinds(&self.conversations[id]).filter(|_| has_one_address(speaker.server));
            for fingerprint in kinds.into_iter().flat_map(MessageKinds::fingerprints) {
                let first = first_users.entry((speaker.server, fingerprint));
                if *first.or_insert(speaker.player) != speaker.player {
                    have_bots.insert(speaker.server);
                }
            }
        }
        for speaker in speakers {
            if has_one_address(speaker.server) && !have_bots.contains(&speaker.server) {
                speaker.player = speaker.server;
            }
        }
    }

    /// Until this is called, no type's name has a word from a payload in it.
    pub(crate) fn name_messages(&mut self) {
        let ids: Vec<usize> = (0..self.conversations.len())
            .filter(|&id| ledger(&self.conversations[id]).is_some_and(|it| it.kinds.has_words()))
            .collect();
        let speakers = self.speakers(&ids);
        let mut census = WordCensus::default();
        for (&id, &speaker) in ids.iter().zip(&speakers) {
            for (label, shapes, count) in kinds(&self.conversations[id])
                .into_iter()
                .flat_map(MessageKinds::labels)
            {
                census.add_label(speaker, label, shapes, count);
            }
        }
        let ruling = census.rule(&self.decoder_settings.vocabulary, &NamePolicy::default());
        for (&id, &speaker) in ids.iter().zip(&speakers) {
            let reading = self.conversations[id]
                .reading
                .as_mut()
                .and_then(Arc::get_mut);
            if let Some(ledger) = reading.and_then(|reading| reading.ledger.as_mut()) {
                ledger.kinds.spell(&ruling, speaker);
            }
        }
        self.naming.of_types = ruling;
    }

    /// Who uses each of the links.
    pub fn speakers_of(&self, links: &[LinkId]) -> HashMap<LinkId, Speaker> {
        let id = |link: LinkId| self.link(link).conversation.index();
        let mut ids: Vec<usize> = links.iter().map(|&link| id(link)).collect();
        ids.sort_unstable();
        ids.dedup();
        let speakers = self.speakers(&ids);
        links
            .iter()
            .map(|&link| (link, speakers[ids.partition_point(|&it| it < id(link))]))
            .collect()
    }

    /// Rules on more words. What was an id in a type's name is one there too.
    pub fn rule_on(&self, census: WordCensus) -> NamePolicy {
        census.rule(&self.decoder_settings.vocabulary, &self.naming.of_types)
    }
}
