//! What the router knows: at the end of a file, or so far in a capture that still grows.

use foldhash::HashMap;

use super::{FrameCounts, Router};
use crate::base::show;
use crate::base::units::Nanos;
use crate::capture::{
    CaptureContents, Conversation, ConversationId, FrameLocations, Link, LinkId, LinkKey, PacketId,
};
use crate::formats::ReadError;
use crate::ingest::cleaning::{PassFindings, PassHints};

impl Router<'_> {
    pub(crate) fn packet_count(&self) -> usize {
        self.places.len()
    }

    /// From the first frame to the last.
    pub(crate) fn duration(&self) -> Nanos {
        self.duration
    }

    pub(crate) fn epoch(&self) -> Option<Nanos> {
        self.epoch
    }

    pub(crate) fn census(&self) -> &FrameCounts {
        &self.census
    }

    pub(crate) fn places_mut(&mut self) -> &mut FrameLocations {
        &mut self.places
    }

    /// The links that are a NAT's copy of another.
    fn translated(&self) -> Vec<LinkKey> {
        self.nat_copies.copies(
            &self.keys.values,
            |link| self.links[link.index()].tally.originals,
            |link| self.reverse(link),
        )
    }

    /// A live capture has no second pass, so a NAT's copies are left out from the moment that they show.
    pub(crate) fn leave_out_translated(&mut self) {
        for key in self.translated() {
            if let Some(link) = self.keys.find(key) {
                self.links[link.index()].is_translated = true;
            }
        }
    }

    /// All that concerns the packets from `first` on, but for their places and links.
    pub(crate) fn contents(&self, first: PacketId) -> Result<CaptureContents, ReadError> {
        if self.has_too_many_segments {
            let count = show::count(self.places.len());
            let cause = format!("the capture's offload frames stand for more than {count} packets");
            return Err(ReadError::Refused(cause));
        }
        let later = self.datagram_lens.partition_point(|&(id, _)| id < first);
        let later = self.datagram_lens[later..].iter();
        Ok(CaptureContents {
            epoch: self.epoch,
            start: self.hints.clock.map_or(0, |it| it.1.start),
            has_segments: self.census.super_frames > 0,
            duration: self.duration.max(self.hints.clock.map_or(0, |it| it.1.end)),
            duplicates: self.census.duplicates
                + self.census.delayed
                + self.census.translated
                + self.census.radio_retries,
            unreadable_frames: self.census.unreadable(),
            packet_count: self.places.len() - first.index(),
            framings: self.framings.clone(),
            datagram_lens: later
                .map(|&(id, len)| (PacketId(id.0 - first.0), len))
                .collect(),
            ..CaptureContents::default()
        })
    }

    fn pass_findings(&mut self) -> PassFindings {
        let tally = |link: LinkId| &self.links[link.index()].tally;
        let mut repeats = HashMap::default();
        for (link, key) in LinkId::counting()
            .zip(&self.keys.values)
            .filter(|&(link, _)| tally(link).has_repeats())
        {
            repeats.extend(
                self.recent
                    .correction(tally(link), self.reverse(link).map(tally))
                    .map(|verdict| (*key, verdict)),
            );
        }
        let is_ordinary = |link: &LinkId| {
            !self
                .jumbo_senders
                .contains(&self.keys.values[link.index()].from.address)
        };
        PassFindings {
            oversized: self.oversized.iter().copied().filter(is_ordinary).collect(),
            news: PassHints {
                repeats,
                translated: self.translated().into_iter().collect(),
                early_fragments: std::mem::take(&mut self.fragments.early),
                has_delayed_copies: self.delayed.are_found(),
                lacks_later_fragments: self.census.lacks_later_fragments(),
                ..PassHints::default()
            },
        }
    }

    /// The links and conversations, and the packets' places.
    pub(crate) fn finish(
        mut self,
    ) -> Result<(CaptureContents, FrameCounts, PassFindings), ReadError> {
        let mut contents = self.contents(PacketId(0))?;
        let pass_findings = self.pass_findings();
        let CaptureContents {
            links,
            conversations,
            ..
        } = &mut contents;
        links.reserve_exact(self.links.len());
        conversations.reserve_exact(self.conversations as usize);
        let followers = self.parcels.len() as u32;
        for (&key, state) in self.keys.values.iter().zip(&self.links) {
            let link = LinkId::new(links.len());
            let id = ConversationId(state.conversation * followers + u32::from(state.follower));
            match conversations.get_mut(id.index()) {
                Some(known) => known.answer = Some(link),
                None => conversations.push(Conversation {
                    rtp_streams: Box::default(),
                    first: link,
                    answer: None,
                    reading: None,
                }),
            }
            links.push(Link::new(key, id, state.side));
        }
        contents.places = self.places;
        Ok((contents, self.census, pass_findings))
    }
}
