//! One link's packets through a fix.

use std::cell::OnceCell;
use std::ops::Range;

use super::batch::Batcher;
use super::fields::FieldCuts;
use super::payloads::{Changes, Remains};
use super::segments::Segments;
use super::{Fix, KEEP_ALIVE, ReplayedPacket, messages};
use crate::base::units::mean_seconds;
use crate::base::units::{TimeRange, kbit, share};
use crate::capture::{LinkId, Packets};
use crate::game::BURST_GAP;
use crate::messages::MessageTally;
use crate::metrics::Rates;
use crate::metrics::{self, Scope};
use crate::payloads::compress;
use crate::payloads::method::Method;
use crate::payloads::{PayloadSample, Unreadable, byte_map};

/// A link's packets, ready to be sent again through any fix.
pub struct Replay<'a> {
    scope: Scope<'a>,
    pub link: LinkId,
    /// The scope's filter has not been applied to them.
    pub packets: Packets<'a>,
    play: TimeRange,
    /// Its stretches of play among those packets. Only what is sent in them counts toward a rate.
    stretches: Vec<TimeRange>,
    sample: OnceCell<Result<PayloadSample, Unreadable>>,
}

impl<'a> Replay<'a> {
    pub fn new(scope: Scope<'a>, rates: &Rates, link: LinkId, packets: Packets<'a>) -> Self {
        let (span, mut stretches) = (
            packets.span().unwrap_or(TimeRange::NEVER),
            rates.link_play(link).stretches.clone(),
        );
        stretches
            .iter_mut()
            .for_each(|it| *it = it.intersection(span));
        stretches.retain(|it| !it.is_empty());
        Self {
            stretches,
            scope,
            link,
            packets,
            play: scope.game.route(link).play,
            sample: OnceCell::new(),
        }
    }

    pub fn sample(&self) -> &Result<PayloadSample, Unreadable> {
        let Scope { capture, game, .. } = self.scope;
        let take = || PayloadSample::take(capture, game, self.link, self.packets.within(self.play));
        self.sample.get_or_init(take)
    }

    /// Why the fix's levers on payloads cannot be tried.
    pub fn obstacle(&self, fix: &Fix) -> Option<&'static str> {
        /// Payloads that look random and shrink by less than this share are not worth compressing.
        const LEAST_SAVED: f64 = 0.1;
        let heading = self.scope.game.heading(self.link);
        if !fix.fields.is_empty()
            && !fix.needs_payloads()
            && self
                .scope
                .field_sample()
                .types
                .iter()
                .all(|it| it.heading != heading)
        {
            return Some("no field can be read");
        }
        match fix.needs_payloads().then(|| self.sample())? {
            Err(unreadable) => Some(unreadable.reason()),
            Ok(sample) => (fix.compression.is_some()
                && sample.looks_random()
                && compress::run(sample, Method::Best).saved_share < LEAST_SAVED)
                .then_some("the payloads look encrypted or already compressed"),
        }
    }

    /// Whether the fix's saving rests on fields that are only inferred.
    pub fn cuts_inferred_fields(&self, fix: &Fix) -> bool {
        FieldCuts::new(self.scope, self.link, fix).is_inferred()
    }

    fn with_shown<T>(&self, work: impl FnOnce(Packets) -> T) -> T {
        match self.scope.shown {
            Some(_) => work(
                self.packets
                    .only(&mut Vec::new(), |it| self.scope.shows(it.id)),
            ),
            None => work(self.packets),
        }
    }

    /// Hands over each packet as the fix leaves it, with the packets that its position refers to.
    pub fn run(&self, fix: &Fix, mut send: impl FnMut(Packets, ReplayedPacket)) {
        self.with_shown(|packets| self.send_all(packets, fix, |sent| send(packets, sent)));
    }

    /// Returns the positions of the packets whose payloads were left out, as repeats or for newer ones.
    fn send_all(
        &self,
        packets: Packets,
        fix: &Fix,
        mut send: impl FnMut(ReplayedPacket),
    ) -> Vec<Range<u32>> {
        let sample = fix.needs_payloads().then(|| self.sample().as_ref().ok());
        let sample = sample.flatten();
        let compression = fix.compression.filter(|_| self.obstacle(fix).is_none());
        let mut changes = sample.map(|sample| Changes::new(sample, fix.drop_repeats, compression));
        let zero_share = sample
            .filter(|_| fix.drop_zeros)
            .map_or(0.0, |it| share(byte_map::zero_bytes(it), it.payload_bytes));
        let drops_padding = fix.drop_zeros || fix.cipher_padding > 0;
        let cuts = messages::cuts(self.scope, self.link, packets, fix);
        let (mut slower, mut aggregator) = (Batcher::at_rate(fix), Batcher::aggregating(fix));
        let mut aggregate = |sent: ReplayedPacket| aggregator.take(sent, &mut send);
        let (mut next, mut last_kept, mut zeros, mut left_out) = (0, -KEEP_ALIVE, 0.0, Vec::new());
        let mut segments = Segments::of(packets, fix);
        // The fixes of most warnings only gather packets, and a report replays thousands of links through them.
        if changes.is_none() && !drops_padding && cuts.is_empty() && segments.is_idle() {
            while next < packets.len() {
                let sent = ReplayedPacket::gather(packets, next, packets.at(next));
                next += sent.packets as usize;
                slower.take(sent, &mut aggregate);
            }
        }
        while next < packets.len() {
            let packet = packets.at(next);
            let mut sent = ReplayedPacket::gather(packets, next, packet);
            next += sent.packets as usize;
            let (time, len, mut is_kept) = (sent.time, sent.payload, true);
            let is_play = || packet.carries_data() && self.play.contains(time);
            if let Some(changes) = changes.as_mut().filter(|_| is_play()) {
                let (new_len, remains) = changes.apply(packet);
                sent.payload = len - packet.payload_len() + new_len;
                is_kept = remains != Remains::Nothing;
                left_out.extend((remains != Remains::All).then_some(sent.first..next as u32));
            }
            // Several levers may save the same bytes, so the shortest result stands, and they are not added up.
            if drops_padding && is_play() {
                // The fraction of a byte is carried over to the next packet.
                zeros = f64::fract(zeros) + zero_share * f64::from(packet.payload_len());
                sent.truncate(
                    len.saturating_sub(zeros as u32 + fix.cipher_padding),
                    packet,
                );
            }
            let cut = cuts.get(sent.first as usize);
            // A split message's price lies in its first packets, so it cannot be set against each packet's own compression.
            if let Some((cut, priced)) = cut
                .and_then(|it| Some((it, it.priced?)))
                .filter(|_| compression.is_some())
            {
                let others = len.saturating_sub(cut.bytes + priced);
                sent.payload = len.min(
                    priced
                        + (u64::from(others) * u64::from(sent.payload) / u64::from(len.max(1)))
                            as u32,
                );
            }
            if let Some(cut) = cut.filter(|cut| cut.bytes > 0) {
                sent.truncate(len.saturating_sub(cut.bytes), packet);
                let has_company = time - last_kept <= BURST_GAP
                    || next < packets.len() && packets.at(next).time - time <= BURST_GAP;
                let acknowledges = packet.delivery().round_trip_micros > 0 && !has_company;
                is_kept &= !cut.empties || acknowledges || time - last_kept >= KEEP_ALIVE;
            }
            if is_kept {
                last_kept = time;
                segments.take(sent, len, |it| slower.take(it, &mut aggregate));
            }
        }
        segments.finish(|it| slower.take(it, &mut aggregate));
        slower.finish(&mut aggregate);
        aggregator.finish(&mut send);
        left_out.append(&mut slower.superseded);
        left_out
    }

    /// By kind, the messages of play that are still sent after the fix.
    pub fn tallies(&self, fix: &Fix) -> Vec<MessageTally> {
        let (scope, link) = (self.scope, self.link);
        let drops_payloads = fix.drop_repeats || fix.keep_newest;
        if !drops_payloads && fix.messages.is_empty() && fix.fields.is_empty()
            || scope.capture.ledger(link).is_none()
        {
            return metrics::messages::tallies_within(scope, link, &self.stretches);
        }
        self.with_shown(|packets| {
            let packets = packets.within(
                self.stretches
                    .iter()
                    .copied()
                    .reduce(TimeRange::union)
                    .unwrap_or(TimeRange::NEVER),
            );
            let left_out = drops_payloads.then(|| self.send_all(packets, fix, |_| {}));
            messages::tallies(scope, link, packets, fix, left_out.unwrap_or_default())
        })
    }

    #[inline]
    pub fn is_play(&self, sent: &ReplayedPacket) -> bool {
        if let [only] = self.stretches[..] {
            return only.contains(sent.ready);
        }
        let at = self.stretches.partition_point(|it| it.end < sent.ready);
        self.stretches
            .get(at)
            .is_some_and(|it| it.start <= sent.ready)
    }

    fn ip_bytes(&self, fix: &Fix) -> u64 {
        if *fix == Fix::NONE {
            return self.with_shown(|packets| {
                self.stretches
                    .iter()
                    .map(|&it| packets.within(it).ip_bytes())
                    .sum()
            });
        }
        let mut bytes = 0;
        self.run(fix, |_, sent| {
            bytes += u64::from(sent.ip_len()) * u64::from(self.is_play(&sent))
        });
        bytes
    }

    /// The fall in the link's mean, in kbit/s, when `fix` follows `applied`.
    pub fn saving(&self, applied: &Fix, fix: &Fix) -> f64 {
        let both = applied.clone().and(fix);
        self.kbit_s(self.ip_bytes(applied).saturating_sub(self.ip_bytes(&both)))
    }

    /// So many bytes as a mean over the link's play.
    pub fn kbit_s(&self, bytes: u64) -> f64 {
        kbit(bytes as f64) / mean_seconds(&self.stretches)
    }
}
