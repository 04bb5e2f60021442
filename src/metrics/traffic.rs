//! The counts, means and peaks of one link, or of one direction of a host.

use super::Scope;
use super::peaks::Peak;
use crate::base::units::{END_OF_TIME, TimeRange, kbit};
use crate::capture::{Capture, LinkId, Packet};
use crate::game::{Class, Game, HostId};

/// Out of a host, or into it.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    #[default]
    Out,
    In,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::Out, Self::In];

    pub fn noun(self) -> &'static str {
        ["upload", "download"][self as usize]
    }

    /// The end of a route that sees it in this direction.
    #[inline]
    pub fn host_of(self, route: &crate::game::Route) -> HostId {
        if self == Self::Out {
            route.from
        } else {
            route.to
        }
    }

    /// Those that its budget counts.
    pub fn judged_links_of(self, game: &Game, host: HostId) -> Vec<LinkId> {
        self.links_of(game, host)
            .iter()
            .copied()
            .filter(|&link| game.route(link).class.is_judged())
            .collect()
    }

    pub fn links_of(self, game: &Game, host: HostId) -> &[LinkId] {
        if self == Self::Out {
            game.links_from(host)
        } else {
            game.links_to(host)
        }
    }
}

/// Which bytes of a packet count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Layer {
    Payload,
    #[default]
    Ip,
    Frame,
}

impl Layer {
    pub fn name(self) -> &'static str {
        ["payload bytes", "IP bytes", "frame bytes"][self as usize]
    }

    #[inline]
    pub fn bytes(self, capture: &Capture, packet: Packet) -> u32 {
        match self {
            Self::Payload => packet.payload_len(),
            Self::Ip => packet.ip_len(),
            Self::Frame => capture.frame_len(packet),
        }
    }
}

/// The packets, bytes and peaks of a link or a host.
/// Rates are NaN, which prints as `n/a` and `null`, in a capture without times.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    pub packets: u64,
    pub ip_bytes: u64,
    pub payload_bytes: u64,
    pub frame_bytes: u64,
    /// In a host's game and voice, the IP bytes of its joins, which all other figures leave out.
    pub join_bytes: u64,
    voice_bytes: u64,
    /// False where voice cannot be told from the rest.
    knows_voice: bool,
    /// From the first packet to the last. For a host, in either direction.
    pub span: TimeRange,
    pub(super) peak: Peak,
    pub(super) peak_play_bytes: u32,
    is_timed: bool,
}

impl Default for Traffic {
    fn default() -> Self {
        let span = TimeRange::new(END_OF_TIME, 0);
        Self {
            packets: 0,
            ip_bytes: 0,
            payload_bytes: 0,
            frame_bytes: 0,
            join_bytes: 0,
            voice_bytes: 0,
            knows_voice: false,
            span,
            peak: Peak::default(),
            peak_play_bytes: 0,
            is_timed: true,
        }
    }
}

impl Traffic {
    fn if_timed(&self, rate: f64) -> f64 {
        if self.is_timed { rate } else { f64::NAN }
    }

    pub fn per_second(&self, amount: f64) -> f64 {
        self.if_timed(amount / self.span.mean_seconds())
    }

    pub fn pkt_s(&self) -> f64 {
        self.per_second(self.packets as f64)
    }

    pub fn kbit_s(&self) -> f64 {
        kbit(self.per_second(self.ip_bytes as f64))
    }

    pub fn peak_kbit_s(&self) -> f64 {
        self.if_timed(kbit(self.peak.bytes as f64))
    }

    pub fn peak_pkt_s(&self) -> f64 {
        self.if_timed(self.peak.packets as f64)
    }

    pub fn voice_kbit_s(&self) -> Option<f64> {
        self.voice_bytes()
            .map(|bytes| kbit(self.per_second(bytes as f64)))
    }

    /// For a host, its busiest second of game and voice, the download at joining aside.
    pub fn peak_play_kbit_s(&self) -> f64 {
        self.if_timed(kbit(self.peak_play_bytes as f64))
    }

    pub fn mean_payload(&self) -> Option<f64> {
        (self.packets > 0).then(|| self.payload_bytes as f64 / self.packets as f64)
    }

    pub fn voice_bytes(&self) -> Option<u64> {
        self.knows_voice.then_some(self.voice_bytes)
    }

    pub(super) fn set_voice_bytes(&mut self, bytes: Option<u64>) {
        self.knows_voice = bytes.is_some();
        self.voice_bytes = bytes.unwrap_or(0);
    }

    /// The link's shown packets in a part of the scope's range, without peaks.
    pub(super) fn count(scope: Scope, link: LinkId, range: TimeRange) -> Self {
        let capture = scope.capture;
        let packets = capture
            .packets_of(link)
            .within(range.intersection(scope.range));
        let shown = || packets.iter().filter(|packet| scope.shows(packet.id));
        let mut traffic = Self::none(capture);
        let mut voice_bytes = 0;
        for packet in shown() {
            traffic.packets += 1;
            traffic.ip_bytes += u64::from(packet.ip_len());
            traffic.payload_bytes += u64::from(packet.payload_len());
            traffic.frame_bytes += u64::from(capture.frame_len(packet));
            voice_bytes += u64::from(packet.delivery().voice_len);
        }
        if let Some((first, last)) = shown().next().zip(shown().next_back()) {
            traffic.span = TimeRange::new(first.time, last.time);
        }
        traffic.set_voice_bytes(match scope.game.route(link).class {
            Class::Voice => Some(traffic.ip_bytes),
            Class::Game if capture.description(link).is_some_and(|it| it.splits_voice) => {
                Some(voice_bytes)
            }
            _ => None,
        });
        traffic
    }

    pub(super) fn none(capture: &Capture) -> Self {
        Self {
            is_timed: capture.epoch.is_some(),
            ..Self::default()
        }
    }

    pub(super) fn emptied(self) -> Self {
        Self {
            is_timed: self.is_timed,
            ..Self::default()
        }
    }

    /// Peaks do not add up, and stay as they are.
    pub(super) fn plus(self, other: &Self) -> Self {
        Self {
            packets: self.packets + other.packets,
            ip_bytes: self.ip_bytes + other.ip_bytes,
            payload_bytes: self.payload_bytes + other.payload_bytes,
            frame_bytes: self.frame_bytes + other.frame_bytes,
            voice_bytes: self.voice_bytes + other.voice_bytes,
            knows_voice: self.knows_voice || other.knows_voice,
            span: self.span.union(other.span),
            ..self
        }
    }

    /// Without a part of itself.
    pub(super) fn minus(self, part: &Self) -> Self {
        Self {
            packets: self.packets - part.packets,
            ip_bytes: self.ip_bytes - part.ip_bytes,
            payload_bytes: self.payload_bytes - part.payload_bytes,
            frame_bytes: self.frame_bytes - part.frame_bytes,
            voice_bytes: self.voice_bytes - part.voice_bytes,
            join_bytes: self.join_bytes + part.ip_bytes,
            ..self
        }
    }

    /// A host that hears voice and sends none sends 0, which is not `n/a`.
    pub(super) fn sharing_voice(both: [Self; 2]) -> [Self; 2] {
        both.map(|traffic| Self {
            knows_voice: both[0].knows_voice || both[1].knows_voice,
            ..traffic
        })
    }

    /// Both directions over the host's whole time.
    pub(super) fn of_one_host(both: [Self; 2]) -> [Self; 2] {
        Self::sharing_voice(both).map(|traffic| Self {
            span: both[0].span.union(both[1].span),
            ..traffic
        })
    }
}
