//! A bounded sample of some links' messages, read into fields, and what levers would leave of them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rayon::prelude::*;

use super::levers::{FieldFix, FieldLever};
use super::message_fields::{MessageFields, joins, state_trees};
use super::prices::{self, Prices};
use super::read_type::ReadType;
use super::rewrite::Plan;
use super::source::{self, Sent, row_of};
use super::{interest, naming};
use crate::base::units::{MILLISECOND, Nanos, SECOND, TimeRange};
use crate::capture::{Capture, LinkId, PacketId};
use crate::game::{Game, Heading};
use crate::messages::LogLimits;
use crate::payloads::method::Method;

/// How much is read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Depth {
    /// For a report, which must hardly get slower. Nothing is inferred.
    #[default]
    Glance,
    /// For levers, which write it all again for each trial.
    Pricing,
    Full,
}

struct Allowance {
    bytes: usize,
    conversations: usize,
    /// Of each direction, where a decoder must read them all from the start.
    packets: usize,
    /// Long enough to see each entity a few times, and for dead reckoning to refresh it a few times.
    run: Nanos,
}

impl Depth {
    fn allowance(self) -> Allowance {
        match self {
            Self::Glance => Allowance {
                bytes: 96 << 10,
                conversations: 2,
                packets: 1500,
                run: 250 * MILLISECOND,
            },
            Self::Pricing => Allowance {
                bytes: 4 << 20,
                conversations: 6,
                packets: 200_000,
                run: 4 * SECOND,
            },
            Self::Full => Allowance {
                bytes: 12 << 20,
                conversations: 12,
                packets: 200_000,
                run: 2 * SECOND,
            },
        }
    }
}

/// A type by its position, and what is done to it.
type Trial = (usize, Vec<FieldLever>, Option<Method>);

/// The fields of some links.
pub struct FieldSample {
    /// By direction and name.
    pub types: Vec<ReadType>,
    /// The messages of the types that no reader fits.
    pub unread: Vec<(Heading, Sent)>,
    /// Those that were read.
    links: Vec<(Heading, LinkId)>,
    prices: Mutex<Vec<(Trial, Option<Arc<Prices>>)>>,
}

/// The links of the conversations that are read: the busiest, and others spread over the busier half.
fn chosen(capture: &Capture, links: &[LinkId], most: usize) -> Vec<Vec<LinkId>> {
    /// Of each link, so many packets stand for its sizes.
    const PROBES: usize = 16;
    let mut by_conversation: BTreeMap<_, (u64, Vec<LinkId>)> = BTreeMap::new();
    for &link in links.iter().filter(|&&it| !capture.is_shut(it)) {
        let (bytes, own) = by_conversation
            .entry(capture.link(link).conversation)
            .or_default();
        let packets = capture.packets_of(link);
        *bytes += packets
            .probes(PROBES)
            .map(|it| u64::from(it.ip_len()))
            .sum::<u64>()
            * packets.len().div_ceil(PROBES) as u64;
        own.push(link);
    }
    let mut all: Vec<_> = by_conversation.into_values().collect();
    all.sort_by_key(|it| std::cmp::Reverse(it.0));
    let stride = (all.len() / 2 / most).max(1);
    all.into_iter()
        .step_by(stride)
        .take(most)
        .map(|it| it.1)
        .collect()
}

impl FieldSample {
    pub fn read(
        capture: &Capture,
        game: &Game,
        links: &[LinkId],
        range: TimeRange,
        depth: Depth,
    ) -> Self {
        let allowance = depth.allowance();
        let conversations = chosen(capture, links, allowance.conversations);
        let limits = LogLimits {
            range,
            bytes: allowance.bytes / conversations.len().max(1),
            run: Some(allowance.run),
        };
        let of_conversation =
            |links: &Vec<LinkId>| source::messages(capture, links, limits, allowance.packets);
        let messages: Vec<Sent> = conversations
            .par_iter()
            .flat_map_iter(of_conversation)
            .collect();
        let (joins, mut by_type) = (joins(&messages), BTreeMap::<_, Vec<_>>::new());
        for (message, tree) in messages.iter().zip(state_trees(&messages, &joins)) {
            if !message.name.starts_with('(') && range.contains(message.whole.time) {
                by_type
                    .entry((game.heading(message.link), &message.name))
                    .or_default()
                    .push((message, tree));
            }
        }
        let schemas = &capture.decoder_settings.schemas;
        let read = |((heading, _), given)| {
            MessageFields::read(heading, given, schemas, depth != Depth::Glance)
        };
        let mut types: Vec<MessageFields> = by_type.into_par_iter().filter_map(read).collect();
        naming::name_fields(capture, &conversations.concat(), &mut types);
        let is_read = |(heading, it): &(Heading, Sent)| {
            types
                .binary_search_by_key(&(*heading, &it.name), |it| (it.heading, &it.name))
                .is_ok()
        };
        let unread = messages
            .into_iter()
            .map(|it| (game.heading(it.link), it))
            .filter(|it| !is_read(it))
            .collect();
        Self {
            unread,
            links: conversations
                .concat()
                .into_iter()
                .map(|it| (game.heading(it), it))
                .collect(),
            types: types.into_iter().map(ReadType::from).collect(),
            prices: Mutex::default(),
        }
    }

    /// `None` where the fixes change nothing.
    fn prices(
        &self,
        position: usize,
        fixes: &[FieldFix],
        compression: Option<Method>,
    ) -> Option<Arc<Prices>> {
        let read = &self.types[position];
        let levers: Vec<FieldLever> = fixes
            .iter()
            .filter(|it| it.applies_to(&read.name))
            .map(|it| it.lever.clone())
            .collect();
        let trial = (!levers.is_empty()).then_some((position, levers, compression))?;
        let known = || self.prices.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, prices)) = known().iter().find(|it| it.0 == trial) {
            return prices.clone();
        }
        // Not under the lock: a thread that waits for the others may take up a job that asks again.
        let prices = Plan::new(read, &trial.1.iter().collect::<Vec<_>>()).map(|plan| {
            let own = trial.1.iter().find_map(|it| {
                if let FieldLever::Interest(_, own) = it {
                    Some(own)
                } else {
                    None
                }
            });
            let route = |link| {
                own.zip(plan.radius).map_or_else(Vec::new, |(own, radius)| {
                    interest::own_route(&self.types, link, own, radius)
                })
            };
            Arc::new(prices::price(read, &plan, compression, route))
        });
        known().push((trial, prices.clone()));
        prices
    }

    /// Whether some player's own entity can be found by this name.
    pub fn knows_entity(&self, name: &str) -> bool {
        let mut links: Vec<LinkId> = self
            .types
            .iter()
            .flat_map(|it| &it.entities.all)
            .map(|it| it.link)
            .collect();
        links.dedup();
        links.into_iter().any(|link| {
            !interest::own_route(
                &self.types,
                link,
                &super::levers::OwnEntity::Named(name.to_owned()),
                0.0,
            )
            .is_empty()
        })
    }

    /// The share of a type's bytes that the fixes save.
    pub fn saved_share(&self, position: usize, fixes: &[FieldFix]) -> f64 {
        self.prices(position, fixes, None)
            .map_or(0.0, |it| 1.0 - it.kept_share())
    }

    /// Whether a type's sample speaks for a link of its direction. Datagrams of no known type may be anything on a link that
    /// was not read, unless all that were read agree.
    pub fn speaks_for(&self, position: usize, link: LinkId) -> bool {
        let own = &self.types[position];
        let has = |link: LinkId| own.messages.iter().any(|it| it.link == link);
        let mut others = self
            .links
            .iter()
            .filter(|it| it.0 == own.heading)
            .map(|it| it.1);
        row_of(&own.name) == &*own.name || has(link) || others.all(has)
    }

    /// A type's share of the row of messages that holds it. That is less than all for a kind of datagram.
    pub fn share_of_row(&self, position: usize) -> f64 {
        let own = &self.types[position];
        let is_beside = |heading: Heading, name: &str| {
            heading == own.heading && row_of(name) == row_of(&own.name)
        };
        let wire = |message: &Sent| f64::from(message.whole.wire_len);
        let read = self
            .types
            .iter()
            .filter(|it| is_beside(it.heading, &it.name))
            .flat_map(|it| &it.messages);
        let unread = self
            .unread
            .iter()
            .filter(|it| is_beside(it.0, &it.1.name))
            .map(|it| &it.1);
        let mut links: Vec<LinkId> = own.messages.iter().map(|it| it.link).collect();
        links.dedup();
        match row_of(&own.name) == &*own.name {
            true => 1.0,
            false => {
                own.messages.iter().map(wire).sum::<f64>()
                    / read
                        .chain(unread)
                        .filter(|it| links.contains(&it.link))
                        .map(wire)
                        .sum::<f64>()
            }
        }
    }

    /// What the fixes leave of the messages of one row. `None` where they change nothing.
    pub fn cut(
        &self,
        (heading, link): (Heading, LinkId),
        row: &str,
        fixes: &[FieldFix],
        compression: Option<Method>,
    ) -> Option<RowCut> {
        let own = (0..self.types.len()).filter(|&it| {
            self.types[it].heading == heading
                && row_of(&self.types[it].name) == row
                && self.speaks_for(it, link)
        });
        let priced: Vec<(usize, Arc<Prices>)> = own
            .filter_map(|it| Some((it, self.prices(it, fixes, compression)?)))
            .collect();
        // A lever that would make a type larger is not applied to it.
        let priced: Vec<_> = priced
            .into_iter()
            .filter(|it| it.1.kept_share() < 1.0)
            .collect();
        let saved: f64 = priced
            .iter()
            .map(|(position, prices)| self.share_of_row(*position) * (1.0 - prices.kept_share()))
            .sum();
        let is_inferred = priced.iter().any(|it| self.types[it.0].is_inferred);
        (!priced.is_empty()).then(|| RowCut {
            prices: priced.into_iter().map(|it| it.1).collect(),
            mean: 1.0 - saved,
            is_inferred,
        })
    }
}

/// What some fixes leave of one row's messages.
pub struct RowCut {
    prices: Vec<Arc<Prices>>,
    pub mean: f64,
    pub is_inferred: bool,
}

impl RowCut {
    /// Of the message whose first span starts there. One that was not in the sample gets the mean.
    pub fn kept_share(&self, packet: PacketId, first_bit: u32) -> f64 {
        self.prices
            .iter()
            .find_map(|it| it.kept.get(&(packet, first_bit)))
            .map_or(self.mean, |&it| it.into())
    }
}

/// The samples of all of a game's links, each read when it is first asked for.
#[derive(Default)]
pub struct GameFields([OnceLock<FieldSample>; 3]);

impl GameFields {
    /// Ask once before many threads do. Otherwise each reads it, since one that waited could block the reader's own jobs.
    pub fn get(&self, capture: &Capture, game: &Game, depth: Depth) -> &FieldSample {
        let known = &self.0[depth as usize];
        known.get().unwrap_or_else(|| {
            let sample = FieldSample::read(
                capture,
                game,
                &game.game_links().collect::<Vec<_>>(),
                TimeRange::ALL,
                depth,
            );
            known.get_or_init(|| sample)
        })
    }
}
