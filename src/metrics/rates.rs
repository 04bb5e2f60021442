//! Counts, means and peaks of every link and host, in one pass over the packets in time order.

use rayon::prelude::*;

use super::Scope;
use crate::game::{Class, HostId};
use crate::model::{Capture, LinkId, Packet, Packets};
use crate::units::{END_OF_TIME, SECOND, TimeRange, kbit};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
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
        if self == Self::Out { route.from } else { route.to }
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
    pub fn bytes(self, capture: &Capture, packet: &Packet) -> u32 {
        match self {
            Self::Payload => packet.payload_len(),
            Self::Ip => packet.ip_len(),
            Self::Frame => capture.frame_len(packet),
        }
    }
}

/// Rates are NaN, which prints as `n/a` and `null`, in a capture without times.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    pub packets: u64,
    pub ip_bytes: u64,
    pub payload_bytes: u64,
    pub frame_bytes: u64,
    /// `None` where voice cannot be told from the rest.
    pub voice_bytes: Option<u64>,
    /// From the first packet to the last. For a host, in either direction.
    pub span: TimeRange,
    peak: Load,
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
            voice_bytes: None,
            span,
            peak: Load::default(),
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
        self.voice_bytes.map(|bytes| kbit(self.per_second(bytes as f64)))
    }

    /// For a host, its busiest second of game and voice during play: what a budget is held against.
    pub fn peak_play_kbit_s(&self) -> f64 {
        self.if_timed(kbit(self.peak.play_bytes as f64))
    }

    pub fn mean_payload(&self) -> Option<f64> {
        (self.packets > 0).then(|| self.payload_bytes as f64 / self.packets as f64)
    }

    fn absorb(&mut self, other: &Self) {
        self.packets += other.packets;
        self.ip_bytes += other.ip_bytes;
        self.payload_bytes += other.payload_bytes;
        self.frame_bytes += other.frame_bytes;
        self.voice_bytes = [self.voice_bytes, other.voice_bytes].into_iter().flatten().reduce(|a, b| a + b);
        self.span = self.span.union(other.span);
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Load {
    bytes: u64,
    play_bytes: u64,
    packets: u64,
}

impl Load {
    #[inline]
    fn max(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.max(other.bytes),
            play_bytes: self.play_bytes.max(other.play_bytes),
            packets: self.packets.max(other.packets),
        }
    }
}

/// The last second's load, and the highest so far.
#[derive(Clone, Copy, Default)]
struct Meter {
    now: Load,
    peak: Load,
}

impl Meter {
    #[inline]
    fn enter(&mut self, bytes: u64, play_bytes: u64) {
        self.now = Load {
            bytes: self.now.bytes + bytes,
            play_bytes: self.now.play_bytes + play_bytes,
            packets: self.now.packets + 1,
        };
        self.peak = self.peak.max(self.now);
    }

    #[inline]
    fn leave(&mut self, bytes: u64, play_bytes: u64) {
        self.now = Load {
            bytes: self.now.bytes - bytes,
            play_bytes: self.now.play_bytes - play_bytes,
            packets: self.now.packets - 1,
        };
    }
}

/// Indexed by [`Direction`].
pub type HostRates = [Traffic; 2];

#[derive(Clone, Default)]
pub struct Rates {
    pub links: Vec<Traffic>,
    pub hosts: Vec<HostRates>,
}

impl Rates {
    pub fn measure(scope: Scope) -> Self {
        let Scope { capture, game, .. } = scope;
        let ids = capture.ids_in(scope.range);
        // Each part has meters for every link, so parts pay only where links are few beside packets.
        let parts = (ids.len() / (capture.links.len() * 50 + 50_000)).clamp(1, rayon::current_num_threads().min(8));
        let part = |part: usize| {
            sweep(scope, ids.start, ids.start + ids.len() * part / parts..ids.start + ids.len() * (part + 1) / parts)
        };
        let mut rates = (0..parts).into_par_iter().map(part).reduce_with(Self::merged).unwrap_or_default();

        for (traffic, (link, route)) in rates.links.iter_mut().zip(game.routes()) {
            traffic.is_timed = capture.epoch.is_some();
            traffic.voice_bytes = match route.class {
                Class::Voice => Some(traffic.ip_bytes),
                Class::Game if capture.decoder(link).is_some_and(|decoder| decoder.splits_voice()) => {
                    traffic.voice_bytes.or(Some(0))
                }
                _ => None,
            };
            if traffic.packets > 0 {
                rates.hosts[route.from as usize][Direction::Out as usize].absorb(traffic);
                rates.hosts[route.to as usize][Direction::In as usize].absorb(traffic);
            }
        }
        for host in &mut rates.hosts {
            let (span, hears_voice) =
                (host[0].span.union(host[1].span), host.iter().any(|traffic| traffic.voice_bytes.is_some()));
            for traffic in host {
                (traffic.span, traffic.is_timed) = (span, capture.epoch.is_some());
                traffic.voice_bytes = traffic.voice_bytes.or(hears_voice.then_some(0));
            }
        }
        rates
    }

    pub fn link(&self, link: LinkId) -> &Traffic {
        &self.links[link as usize]
    }

    /// All of a link's packets from the first to the last that is shown. A filter must not make holes
    /// that look like loss or stalls.
    pub fn packets<'a>(&self, capture: &'a Capture, link: LinkId) -> Packets<'a> {
        capture.packets_of(link).within(self.link(link).span)
    }

    pub fn host(&self, host: HostId, direction: Direction) -> &Traffic {
        &self.hosts[host as usize][direction as usize]
    }

    pub fn is_active(&self, host: HostId) -> bool {
        self.hosts[host as usize].iter().any(|traffic| traffic.packets > 0)
    }

    fn merged(mut self, other: Self) -> Self {
        let own = self.links.iter_mut().chain(self.hosts.iter_mut().flatten());
        for (traffic, more) in own.zip(other.links.iter().chain(other.hosts.iter().flatten())) {
            traffic.absorb(more);
            traffic.peak = traffic.peak.max(more.peak);
        }
        self
    }
}

/// Totals and peaks of the links, and peaks of the hosts, over `part`. Starts a second early, though not before `first`,
/// so that its windows are full.
fn sweep(scope: Scope, first: usize, part: std::ops::Range<usize>) -> Rates {
    let Scope { capture, game, .. } = scope;
    let packets = &capture.packets[..part.end];
    let mut links = vec![Traffic::default(); capture.links.len()];
    let mut link_windows = vec![(0, 0); capture.links.len()];
    let mut hosts = vec![[Meter::default(); 2]; game.hosts.len()];
    let lead_in = packets
        .get(part.start)
        .map_or(part.start, |start| packets.partition_point(|packet| packet.time <= start.time - SECOND));
    let mut oldest = lead_in.max(first);
    let weigh = |packet: &Packet| {
        let (route, bytes) = (game.route(packet.link), u64::from(packet.ip_len()));
        (route.from as usize, route.to as usize, bytes, if route.play.contains(packet.time) { bytes } else { 0 })
    };
    for id in (oldest..part.end).filter(|&id| scope.shows(id)) {
        let packet = &packets[id];
        while packets[oldest].time <= packet.time - SECOND {
            if scope.shows(oldest) {
                let (from, to, bytes, play_bytes) = weigh(&packets[oldest]);
                hosts[from][0].leave(bytes, play_bytes);
                hosts[to][1].leave(bytes, play_bytes);
                let window = &mut link_windows[packets[oldest].link as usize];
                *window = (window.0 - bytes, window.1 - 1);
            }
            oldest += 1;
        }
        let (from, to, bytes, play_bytes) = weigh(packet);
        hosts[from][0].enter(bytes, play_bytes);
        hosts[to][1].enter(bytes, play_bytes);
        let (link, window) = (&mut links[packet.link as usize], &mut link_windows[packet.link as usize]);
        *window = (window.0 + bytes, window.1 + 1);
        (link.peak.bytes, link.peak.packets) = (link.peak.bytes.max(window.0), link.peak.packets.max(window.1));
        if id >= part.start {
            link.packets += 1;
            link.ip_bytes += bytes;
            link.payload_bytes += u64::from(packet.payload_len());
            link.frame_bytes += u64::from(capture.frame_len(packet));
            link.span = link.span.union(TimeRange::new(packet.time, packet.time));
            if let voice @ 1.. = packet.delivery().voice_len {
                *link.voice_bytes.get_or_insert(0) += u64::from(voice);
            }
        }
    }
    Rates {
        links,
        hosts: hosts
            .into_iter()
            .map(|meters| meters.map(|meter| Traffic { peak: meter.peak, ..Traffic::default() }))
            .collect(),
    }
}
