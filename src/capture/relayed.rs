//! What wiregrove's relay knows of a capture that it made, and how that replaces what headers only suggest.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Capture, Link, LinkId, LinkKey, Packets, Track, TraitsTable};
use crate::base::units::{MICROSECOND, MINUTE, Nanos, quantile};
use crate::formats::{Fate, FateBatch, ReadError, RelaySocket, Way};
use crate::headers::Transport;
use crate::transports::{Delivery, Marks};

/// The datagrams of one socket of the relay.
#[derive(Clone)]
pub struct RelayedSocket {
    pub socket: RelaySocket,
    /// By [`Way`]. `None` where the server's end saw no packet.
    pub links: [Option<LinkId>; 2],
    /// By [`Way`], in the order in which they were offered, and on the capture's clock.
    pub fates: [Vec<Fate>; 2],
}

/// Empty, unless the relay made the capture.
#[derive(Clone, Default)]
pub struct RelayLog {
    /// By player, connection and time.
    pub sockets: Vec<RelayedSocket>,
    by_link: HashMap<LinkId, (usize, Way)>,
}

impl RelayLog {
    /// `start` is that of the capture's packets, which in a live view are only the newest.
    pub(super) fn new(
        batches: &[Arc<FateBatch>],
        links: &[Link],
        epoch: Option<Nanos>,
        start: Nanos,
    ) -> Self {
        let Some(first) = batches.iter().find_map(|it| it.fates.first()) else {
            return Self::default();
        };
        let epoch = epoch.unwrap_or(first.offered);
        let oldest = if start > 0 { epoch + start - MINUTE } else { 0 };
        let mut fates: BTreeMap<RelaySocket, [Vec<Fate>; 2]> = BTreeMap::new();
        for batch in batches
            .iter()
            .filter(|it| it.fates.last().is_some_and(|it| it.offered >= oldest))
        {
            let own = batch.fates.iter().map(|it| Fate {
                offered: it.offered - epoch,
                ..*it
            });
            fates.entry(batch.socket).or_default()[batch.way as usize].extend(own);
        }
        let ids: HashMap<LinkKey, LinkId> = links
            .iter()
            .map(Link::key)
            .zip(LinkId::counting())
            .collect();
        let mut log = Self::default();
        for (socket, mut fates) in fates {
            fates
                .iter_mut()
                .for_each(|it| it.sort_by_key(|it| it.offered));
            let up = LinkKey {
                from: socket.address.into(),
                to: socket.server.into(),
                transport: Transport::UDP,
            };
            log.sockets.push(RelayedSocket {
                socket,
                links: [up, up.reversed()].map(|key| ids.get(&key).copied()),
                fates,
            });
        }
        log.sockets.sort_by_key(|it| {
            (
                it.socket.player,
                it.socket.connection,
                it.fates
                    .iter()
                    .filter_map(|it| it.first())
                    .map(|it| it.offered)
                    .min(),
            )
        });
        for (position, socket) in log.sockets.iter().enumerate() {
            log.by_link.extend(
                Way::BOTH
                    .into_iter()
                    .filter_map(|way| Some((socket.links[way as usize]?, (position, way)))),
            );
        }
        log
    }

    pub fn of(&self, link: LinkId) -> Option<(&RelayedSocket, Way)> {
        self.by_link
            .get(&link)
            .map(|&(position, way)| (&self.sockets[position], way))
    }

    pub fn fates(&self) -> impl Iterator<Item = &Fate> {
        self.sockets.iter().flat_map(|it| it.fates.iter().flatten())
    }

    /// The relay's own timing error, at this quantile.
    pub fn late(&self, fraction: f64) -> Option<Nanos> {
        let mut micros: Vec<u32> = self
            .fates()
            .filter_map(|it| Some(it.outcome.ok()?.late))
            .collect();
        Some(Nanos::from(quantile(&mut micros, fraction)?) * MICROSECOND)
    }
}

impl RelayedSocket {
    /// Those that got through, in the order of their delivery.
    pub fn deliveries(&self, way: Way) -> Vec<(Nanos, &Fate)> {
        let mut all: Vec<_> = self.fates[way as usize]
            .iter()
            .filter_map(|it| Some((it.delivered()?, it)))
            .collect();
        all.sort_by_key(|it| it.0);
        all
    }

    /// What the relay knows of a packet, if it has been settled yet. The server's end sees one way's datagrams as they are
    /// delivered, and the other's as they are offered.
    fn account(&self, way: Way) -> impl FnMut(Nanos) -> Option<Delivery> {
        let (own, answers) = (&self.fates[way as usize], self.deliveries(Way::Down));
        let arrivals = self.deliveries(way);
        let (mut newest, mut counted, mut timed) = (Nanos::MIN, 0, None);
        move |time| {
            let mut delivery = Delivery::default();
            if way == Way::Down {
                let fate = own
                    .get(own.partition_point(|it| it.offered < time))
                    .filter(|it| it.offered == time)?;
                delivery.marks.set(Marks::LOST_LATER, fate.is_lost());
                return Some(delivery);
            }
            let fate = arrivals[arrivals.binary_search_by_key(&time, |it| it.0).ok()?].1;
            delivery
                .marks
                .set(Marks::LATE, fate.offered < newest && !fate.is_copy());
            let before = own
                .partition_point(|it| it.offered < fate.offered)
                .max(counted);
            // What was lost before a live view's first packet is not that packet's.
            let since = if newest == Nanos::MIN && time > MINUTE {
                before
            } else {
                counted
            };
            delivery.lost = own[since..before]
                .iter()
                .filter(|it| it.is_lost())
                .count()
                .min(u16::MAX.into()) as u16;
            (newest, counted) = (newest.max(fate.offered), before);
            // The way down of the newest datagram that the player had, and the way up of the first that it then sent.
            let answered = answers
                .partition_point(|it| it.0 <= fate.offered)
                .checked_sub(1);
            if let Some(at) = answered.filter(|_| answered > timed) {
                timed = answered;
                let micros =
                    (answers[at].0 - answers[at].1.offered + time - fate.offered) / MICROSECOND;
                delivery.round_trip_micros = micros.clamp(1, u32::MAX.into()) as u32;
            }
            Some(delivery)
        }
    }
}

impl Capture {
    /// Whether wiregrove's relay recorded it.
    pub fn is_relayed(&self) -> bool {
        !self.relay.sockets.is_empty()
    }

    /// Whether the link's loss and round trips are the relay's account. Where a real network lies beyond the relay, a
    /// transport's own numbers see more.
    pub fn is_told_by_relay(&self, link: LinkId) -> bool {
        let has_numbers = self
            .description(link)
            .is_some_and(|it| !it.is_guess && it.counts_loss.contains(&true));
        self.relay
            .of(link)
            .is_some_and(|(it, _)| it.socket.is_whole_path || !has_numbers)
    }

    /// Once the transports have had their say.
    pub(crate) fn take_fates(&mut self) -> Result<(), ReadError> {
        if !self.is_relayed() {
            return Ok(());
        }
        let mut table = TraitsTable::holding(&self.traits);
        for (link, (position, way)) in self.relay.by_link.clone() {
            let track = self.with_fates(
                self.packets_of(link),
                self.is_told_by_relay(link),
                self.relay.sockets[position].account(way),
                &mut table,
            );
            self.tracks[link.index()] = track;
        }
        self.take_traits(&table)
    }

    fn with_fates(
        &self,
        packets: Packets,
        is_told: bool,
        mut account: impl FnMut(Nanos) -> Option<Delivery>,
        table: &mut TraitsTable,
    ) -> Track {
        let mut track = Track::default();
        for packet in packets.iter() {
            let (read, known) = (packet.delivery(), account(packet.time).unwrap_or_default());
            let delivery = match is_told {
                true => Delivery {
                    marks: (read.marks - (Marks::LATE | Marks::LOST_LATER)) | known.marks,
                    voice_len: read.voice_len,
                    ..known
                },
                false => Delivery {
                    marks: read.marks | (known.marks & Marks::LOST_LATER),
                    ..read
                },
            };
            track.push(&packet.with_delivery(delivery), table);
        }
        track
    }
}
