//! The pass for a capture that still grows. It keeps its place between batches, and copies out the newest minute on
//! request, so that an update costs the same however long the capture has run.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;

use super::cleaning::PassHints;
use super::follower::{ConversationState, Follower};
use super::order::Timing;
use super::router::Router;
use super::{LoadOptions, notes, settling};
use crate::base::side::Side;
use crate::base::units::{MILLISECOND, Nanos};
use crate::capture::{
    Capture, CaptureContents, CaptureOrigin, Conversation, ConversationId, DecodedConversation,
    Link, LinkId, LinkKey, OPENING_PACKETS, PacketId, RecognitionSample, TraitsTable,
};
use crate::formats::{Batch, CaptureMetadata, ReadError, Store};
use crate::headers::Address;
use crate::transports::encrypted::{self, DecryptionFailure, Keys};
use crate::transports::{Decoder, SharedDecoder};

/// An excerpt starts on a multiple of this.
const GRID: Nanos = 100 * MILLISECOND;
/// A conversation is judged again each time that it doubles, up to this many packets. By then it has shown what it is.
const LAST_LOOK: usize = 8192;
/// Each costs reads from the file, and a scan may open thousands of conversations at once.
const MOST_LOOKS_AN_UPDATE: usize = 200;

/// How much of the newest traffic to copy out.
#[derive(Clone, Copy)]
pub struct Excerpt {
    pub length: Nanos,
    /// More packets than this shorten it, but never below `least_length`.
    pub most_packets: usize,
    pub least_length: Nanos,
    /// The messages of older packets are kept too, for [`Tracker::into_whole`].
    pub keeps_all: bool,
}

struct Tracked {
    key: LinkKey,
    last_packet: PacketId,
    is_active: bool,
    /// How many packets it must have to be judged again.
    next_look: usize,
    /// The follower's decoder, once an excerpt has needed it too.
    decoder: Option<SharedDecoder>,
    failure: Option<DecryptionFailure>,
}

/// The pass over a live capture, from which the newest traffic can be copied out at any time.
pub struct Tracker<'a> {
    options: &'a LoadOptions,
    excerpt: Excerpt,
    router: Router<'a>,
    follower: Follower<'a>,
    /// By conversation.
    tracked: Vec<Tracked>,
    /// Those that may have packets in the excerpt.
    active: Vec<usize>,
    /// Each step of the grid that has packets, with its first.
    steps: VecDeque<(Nanos, PacketId)>,
    start: Nanos,
    names: HashMap<Address, String>,
    store: Arc<Store>,
}

impl<'a> Tracker<'a> {
    pub fn new(options: &'a LoadOptions, excerpt: Excerpt) -> Self {
        static NO_HINDSIGHT: LazyLock<PassHints> = LazyLock::new(PassHints::default);
        Self {
            options,
            excerpt,
            router: Router::new(options.as_captured, &NO_HINDSIGHT, 1),
            follower: Follower::new(&options.decoder_settings, true, TraitsTable::default()),
            tracked: Vec::new(),
            active: Vec::new(),
            steps: VecDeque::new(),
            start: 0,
            names: HashMap::default(),
            store: Arc::default(),
        }
    }

    /// A frame's time on the capture's clock.
    pub fn clock(&self, time: Nanos) -> Nanos {
        time - self.router.epoch().unwrap_or(time)
    }

    /// The frames must be in time order.
    pub fn take(&mut self, batch: &Batch) {
        self.store = batch.store.clone();
        self.router.learn_sizes(batch);
        for parcel in self.router.take(batch) {
            self.tracked
                .extend(parcel.opened.iter().map(|&key| Tracked {
                    key,
                    last_packet: PacketId(0),
                    is_active: false,
                    next_look: 1,
                    decoder: None,
                    failure: None,
                }));
            for packet in &parcel.packets {
                let tracked = &mut self.tracked[packet.conversation as usize];
                tracked.last_packet = packet.id;
                if !std::mem::replace(&mut tracked.is_active, true) {
                    self.active.push(packet.conversation as usize);
                }
                if self
                    .steps
                    .back()
                    .is_none_or(|&(step, _)| packet.time >= step + GRID)
                {
                    self.steps.push_back((packet.time / GRID * GRID, packet.id));
                }
            }
            self.follower.take(&parcel);
        }
        self.router.leave_out_translated();
    }

    /// Moves the excerpt's start on, and returns its first packet.
    fn slide(&mut self) -> PacketId {
        let (end, count) = (self.router.duration(), self.router.packet_count());
        self.start = self.start.max((end - self.excerpt.length) / GRID * GRID);
        while self
            .steps
            .pop_front_if(|(step, _)| *step < self.start)
            .is_some()
        {}
        while let Some((&(_, first), &(next_step, _))) = self.steps.front().zip(self.steps.get(1))
            && count - first.index() > self.excerpt.most_packets
            && end - next_step >= self.excerpt.least_length
        {
            self.steps.pop_front();
            self.start = next_step;
        }
        self.steps
            .front()
            .map_or(PacketId::new(count), |&(_, first)| first)
    }

    /// The newest traffic, as a capture of its own. `keys` is asked only when an encrypted conversation is new.
    pub fn newest(
        &mut self,
        facts: &CaptureMetadata,
        keys: &dyn Fn() -> Keys,
    ) -> Result<Capture, ReadError> {
        let first = self.slide();
        self.active.sort_unstable();
        self.look_again(keys)?;
        self.active.retain(|&id| {
            let is_active = self.tracked[id].last_packet >= first;
            self.tracked[id].is_active = is_active;
            if let Some(out) = &mut self.follower.conversations[id].observations
                && !self.excerpt.keeps_all
            {
                out.ledger.forget_spans_before(first);
            }
            is_active
        });
        for (_, address, name) in self.follower.names.drain(..) {
            self.names.entry(address.into()).or_insert(name);
        }

        let mut contents = self.contents_of(&self.active.clone(), first)?;
        (contents.places, contents.start) = (self.router.places_mut().tail(first), self.start);
        let origin = CaptureOrigin::Live {
            packets_before: first.0,
        };
        let mut capture = Capture::new(origin, contents, facts, self.options)?;
        for (&id, conversation) in self.active.iter().zip(ConversationId::counting()) {
            capture
                .failure
                .extend(self.tracked[id].failure.map(|why| (conversation, why)));
        }
        capture.notes = notes::about(facts, self.router.census(), &Timing::default());
        let named = |link: &Link| {
            [link.from, link.to]
                .map(|end| Some((end.address, self.names.get(&end.address)?.clone())))
        };
        capture.host_names = capture.links.iter().flat_map(named).flatten().collect();
        capture.take_fates()?;
        super::tidy_names(&mut capture);
        Ok(capture)
    }

    /// All that was ever taken, as a finished capture. A ring has deleted the older payloads by now, so no conversation
    /// is read again.
    pub fn into_whole(self, facts: &CaptureMetadata) -> Result<Capture, ReadError> {
        let (mut contents, census, _) = self.router.finish()?;
        settling::gather(vec![self.follower], &mut contents);
        contents.store = self.store;
        let mut capture = Capture::new(CaptureOrigin::Files, contents, facts, self.options)?;
        for (tracked, id) in self.tracked.iter().zip(ConversationId::counting()) {
            capture.failure.extend(tracked.failure.map(|why| (id, why)));
        }
        capture.notes = notes::about(facts, &census, &Timing::default());
        capture.host_names.extend(self.names);
        capture.take_fates()?;
        super::tidy_names(&mut capture);
        Ok(capture)
    }

    /// Some conversations, with their packets from `first` on, but not those packets' places.
    fn contents_of(
        &mut self,
        conversations: &[usize],
        first: PacketId,
    ) -> Result<CaptureContents, ReadError> {
        let mut contents = self.router.contents(first)?;
        for (&id, conversation) in conversations.iter().zip(ConversationId::counting()) {
            let (tracked, followed) = (&mut self.tracked[id], &mut self.follower.conversations[id]);
            let tracks = followed.tracks_from(first, &mut self.follower.table);
            let first_link = contents.links.len();
            let keys = [tracked.key, tracked.key.reversed()];
            // One direction may have been silent all the while, and no link is without packets.
            for (side, track) in Side::BOTH
                .into_iter()
                .zip(tracks)
                .filter(|it| it.1.len() > 0)
            {
                contents
                    .links
                    .push(Link::new(keys[side], conversation, side));
                contents.tracks.push(track);
            }
            let log = followed.log();
            let ledger = followed
                .observations
                .as_ref()
                .and_then(|out| out.ledger_from(first));
            contents.conversations.push(Conversation {
                rtp_streams: followed.rtp.streams[..].into(),
                first: LinkId::new(first_link),
                answer: (first_link + 1 < contents.links.len())
                    .then(|| LinkId::new(first_link + 1)),
                reading: (tracked.share(followed)).and_then(|it| {
                    DecodedConversation::new(it, RecognitionSample::Opening, ledger, log)
                }),
            });
        }
        (contents.traits, contents.store) = (self.follower.table.all(), self.store.clone());
        Ok(contents)
    }

    /// Does for the conversations that have grown enough what the end of a file does for all.
    fn look_again(&mut self, keys: &dyn Fn() -> Keys) -> Result<(), ReadError> {
        let size = |followed: &ConversationState| {
            followed
                .tracks
                .iter()
                .map(|track| track.len())
                .sum::<usize>()
        };
        let is_due = |id: &usize| {
            let (tracked, followed) = (&self.tracked[*id], &self.follower.conversations[*id]);
            tracked.key.from.port.is_some()
                && !followed.is_opening()
                && tracked.next_look <= LAST_LOOK.min(size(followed))
        };
        let mut due: Vec<usize> = self.active.iter().copied().filter(is_due).collect();
        if due.is_empty() {
            return Ok(());
        }
        due.sort_by_key(|&id| std::cmp::Reverse(size(&self.follower.conversations[id])));
        due.truncate(MOST_LOOKS_AN_UPDATE);

        let contents = self.contents_of(&due, PacketId(0))?;
        let origin = CaptureOrigin::Live { packets_before: 0 };
        let mut capture =
            Capture::new(origin, contents, &CaptureMetadata::default(), self.options)?;
        capture.places = std::mem::take(self.router.places_mut());
        let is_locked = |conversation: &Conversation| {
            conversation.description().is_some_and(encrypted::is_locked)
        };
        if capture.conversations.iter().any(is_locked) {
            capture.keys = keys();
        }
        for (&id, conversation) in due.iter().zip(&capture.conversations) {
            let (tracked, followed) = (&mut self.tracked[id], &mut self.follower.conversations[id]);
            let table = &mut self.follower.table;
            tracked.next_look = 2 * size(followed);
            let mut again = None;
            if capture.keys.are_given
                && is_locked(conversation)
                && size(followed) >= OPENING_PACKETS
            {
                let decoder = capture.unlock(conversation);
                tracked.failure = decoder.as_ref().err().copied();
                again = decoder.ok().map(|decoder| {
                    settling::follow_again(&capture, conversation, Some(decoder), table)
                });
                if again.is_some() {
                    tracked.next_look = usize::MAX;
                }
            } else if !followed.was_judged || settling::is_open(&capture, conversation) {
                let (names, better) = settling::second_opinion(&capture, conversation, table);
                self.names.extend(
                    names
                        .into_iter()
                        .map(|(address, name)| (address.into(), name)),
                );
                again = better.map(|better| *better);
            }
            if let Some(again) = again {
                *followed = again;
                tracked.decoder = None;
            }
        }
        *self.router.places_mut() = capture.places;
        Ok(())
    }
}

impl Tracked {
    /// A second handle on the follower's decoder.
    fn share(&mut self, followed: &mut ConversationState) -> Option<Box<dyn Decoder>> {
        if self.decoder.is_none() {
            let shared = SharedDecoder::new(followed.decoder.take()?);
            followed.decoder = Some(Box::new(shared.clone()));
            self.decoder = Some(shared);
        }
        Some(Box::new(self.decoder.clone()?))
    }
}
