//! A link's byte map, with what each kind of byte and each repeated string costs.

pub mod page;

use serde::Serialize;

use crate::analysis::Analysis;
use crate::base::units::{kbit, share};
use crate::capture::LinkId;
use crate::payloads::byte_map::{self, ByteKind, Offset};
use crate::payloads::{PayloadSample, Unreadable, strings};

const SAMPLED_PACKETS: usize = 3000;
const STRINGS: usize = 12;

/// What each payload offset of one link holds, and what it costs.
#[derive(Clone, Serialize)]
pub struct ByteMap {
    pub link: String,
    pub message: Option<String>,
    pub sampled: usize,
    pub offsets: Vec<Offset>,
    /// In kbit/s, for the kinds that occur.
    pub costs: Vec<(ByteKind, f64)>,
    pub strings: Vec<CostlyString>,
}

/// A string that payloads repeat, and its cost.
#[derive(Clone, Serialize)]
pub struct CostlyString {
    pub text: Option<String>,
    pub length: usize,
    pub per_packet: f64,
    pub kbit_s: f64,
}

impl ByteMap {
    pub fn of(
        analysis: &Analysis,
        link: LinkId,
        message: Option<&str>,
    ) -> Result<Self, Unreadable> {
        let capture = analysis.capture();
        let play = analysis
            .rates
            .packets(capture, link)
            .within(analysis.game().route(link).play);
        let play = if play.is_empty() {
            analysis.rates.packets(capture, link)
        } else {
            play
        };
        let (sample, payload_bytes) = match message {
            Some(name) => {
                let sample = PayloadSample::of_message(capture, link, play, SAMPLED_PACKETS, name)?;
                let count = analysis
                    .message_rows(link)
                    .iter()
                    .find(|row| row.name == name)
                    .map_or(0, |row| row.tally.count);
                let bytes = f64::from(count) * share(sample.payload_bytes, sample.packets.len());
                (sample, bytes)
            }
            None => {
                let bytes = play
                    .iter()
                    .filter(|packet| packet.carries_data())
                    .map(|packet| f64::from(packet.payload_len()))
                    .sum();
                (
                    PayloadSample::of_size(capture, link, play, SAMPLED_PACKETS)?,
                    bytes,
                )
            }
        };
        let cost = |bytes: usize| {
            kbit(analysis.rates.link(link).per_second(payload_bytes))
                * share(bytes, sample.payload_bytes)
        };

        let offsets = byte_map::map(&sample);
        let bytes_of = |kind: ByteKind| {
            offsets
                .iter()
                .filter(|offset| offset.kind == kind)
                .map(|offset| offset.present)
                .sum()
        };
        let string = |it: strings::Repeated| CostlyString {
            length: it.text.len(),
            text: Some(it.text),
            per_packet: share(it.times, sample.packets.len()),
            kbit_s: cost(it.bytes),
        };
        Ok(Self {
            link: analysis.game().link_name(link),
            message: message.map(str::to_owned),
            sampled: sample.packets.len(),
            costs: ByteKind::ALL
                .map(|kind| (kind, cost(bytes_of(kind))))
                .into_iter()
                .filter(|&(_, cost)| cost > 0.0)
                .collect(),
            strings: strings::most_repeated(&sample, STRINGS)
                .into_iter()
                .map(string)
                .collect(),

            offsets,
        })
    }

    /// Keeps what each string costs, but not what it says.
    pub fn forget_text(&mut self) {
        for string in &mut self.strings {
            string.text = None;
        }
    }

    /// The first and last offset of each run of one kind.
    pub fn runs(&self, kind: ByteKind) -> Vec<(usize, usize)> {
        let offsets: Vec<usize> = (0..self.offsets.len())
            .filter(|&at| self.offsets[at].kind == kind)
            .collect();
        offsets
            .chunk_by(|a, b| a + 1 == *b)
            .map(|run| (run[0], run[run.len() - 1]))
            .collect()
    }
}

/// The busiest game link between each two roles.
pub fn typical_links(analysis: &Analysis) -> Vec<LinkId> {
    let game = analysis.game();
    let roles = |link: &LinkId| {
        [game.route(*link).from, game.route(*link).to].map(|host| game.host(host).role)
    };
    let mut links: Vec<LinkId> = analysis.game_links().collect();
    links.sort_by_key(|link| {
        (
            roles(link),
            std::cmp::Reverse(analysis.rates.link(*link).ip_bytes),
        )
    });
    links.dedup_by_key(|link| roles(link));
    links
}
