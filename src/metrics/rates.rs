//! Counts, means and peaks of every link and host.

use std::ops::Range;

use rayon::prelude::*;

use super::Scope;
use super::peaks::{Load, Peaks};
use crate::game::{Class, HostId};
use crate::capture::{Capture, LinkId, Packet, Packets};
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

    /// For a host, its busiest second of game and voice, the download at joining aside.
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

/// Indexed by [`Direction`].
pub type HostRates = [Traffic; 2];

#[derive(Clone, Default)]
pub struct Rates {
    pub links: Vec<Traffic>,
    pub hosts: Vec<HostRates>,
    /// Only game and voice, for the hosts that have any. Each direction's mean is over its own links' time.
    game: foldhash::HashMap<HostId, HostRates>,
}

impl Rates {
    /// `summaries` stand in for the packets that they cover. The result is the same with or without them.
    pub fn measure(scope: Scope, summaries: &[Summary]) -> Self {
        let Scope { capture, game, .. } = scope;
        let ids = capture.ids_in(scope.range);
        // A summary's peaks reach a second back, which must lie in the range.
        let is_inside = |summary: &&Summary| {
            capture.packets[summary.ids.start].time - SECOND >= scope.range.start && summary.ids.end <= ids.end
        };
        let inside: Vec<&Summary> = summaries.iter().filter(|_| scope.shown.is_none()).filter(is_inside).collect();
        let parts = match inside.first().zip(inside.last()) {
            Some((first, last)) => vec![ids.start..first.ids.start, last.ids.end..ids.end],
            // Each part has meters for every link, so parts pay only where links are few beside packets.
            None => split(
                &ids,
                (ids.len() / (capture.links.len() * 50 + 50_000)).clamp(1, rayon::current_num_threads().min(8)),
            ),
        };
        let mut rates = Self::of_parts(scope, ids.start, parts);
        for summary in inside {
            for (link, traffic) in &summary.links {
                let own = &mut rates.links[*link as usize];
                own.absorb(traffic);
                own.peak = own.peak.max(traffic.peak);
            }
            for (host, peaks) in &summary.host_peaks {
                rates.hosts[*host].iter_mut().zip(peaks).for_each(|(own, &peak)| own.peak = own.peak.max(peak));
            }
        }
        // A query on the game's socket, long before the match, must not thin the mean of play.
        let mut played: foldhash::HashMap<(HostId, Direction), TimeRange> = Default::default();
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
            if traffic.packets > 0 && route.class.is_judged() {
                for direction in Direction::BOTH {
                    let host = direction.host_of(route);
                    rates.game.entry(host).or_default()[direction as usize].absorb(traffic);
                    if game.classing(capture, link).is_play {
                        let span = played.entry((host, direction)).or_insert(traffic.span);
                        *span = span.union(traffic.span);
                    }
                }
            }
        }
        for (&host, game) in &mut rates.game {
            for direction in Direction::BOTH {
                if let Some(&span) = played.get(&(host, direction)) {
                    game[direction as usize].span = span;
                }
            }
            let hears_voice = game.iter().any(|traffic| traffic.voice_bytes.is_some());
            for (traffic, all) in game.iter_mut().zip(rates.hosts[host as usize]) {
                traffic.peak = Load { bytes: all.peak.play_bytes, packets: all.peak.play_packets, ..all.peak };
                traffic.is_timed = capture.epoch.is_some();
                traffic.voice_bytes = traffic.voice_bytes.or(hears_voice.then_some(0));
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

    /// Totals and peaks of the links, and peaks of the hosts. No window reaches back before the packet `first`.
    fn of_parts(scope: Scope, first: usize, parts: Vec<Range<usize>>) -> Self {
        let add = |mut all: Vec<Traffic>, more: Vec<Traffic>| {
            all.iter_mut().zip(&more).for_each(|(traffic, more)| traffic.absorb(more));
            all
        };
        let parts = || parts.par_iter().cloned();
        let (links, peaks) = rayon::join(
            || parts().map(|part| totals(scope, part)).reduce_with(add),
            || parts().map(|part| Peaks::measure(scope, first, part)).reduce_with(Peaks::merged),
        );
        let (mut links, peaks) = links.zip(peaks).unwrap_or_default();
        links.iter_mut().zip(peaks.links).for_each(|(traffic, link)| traffic.peak = link.peak());
        let hosts =
            peaks.hosts.into_iter().map(|host| host.map(|meter| Traffic { peak: meter.peak, ..Traffic::default() }));
        Self { links, hosts: hosts.collect(), ..Self::default() }
    }

    pub fn link(&self, link: LinkId) -> &Traffic {
        &self.links[link as usize]
    }

    /// All of a link's packets from the first to the last that is shown. A filter must not make holes
    /// that look like loss or stalls.
    pub fn packets<'a>(&self, capture: &'a Capture, link: LinkId) -> Packets<'a> {
        capture.packets_of(link).within(self.link(link).span)
    }

    /// Whether a filter hides over a twentieth of the link's packets between the first and the last that it shows.
    pub fn is_thinned(&self, capture: &Capture, link: LinkId) -> bool {
        self.link(link).packets * 20 < self.packets(capture, link).len() as u64 * 19
    }

    pub fn host(&self, host: HostId, direction: Direction) -> &Traffic {
        &self.hosts[host as usize][direction as usize]
    }

    /// `None` for a host with no game or voice in scope.
    pub fn game(&self, host: HostId, direction: Direction) -> Option<&Traffic> {
        Some(&self.game.get(&host)?[direction as usize])
    }

    pub fn is_active(&self, host: HostId) -> bool {
        self.hosts[host as usize].iter().any(|traffic| traffic.packets > 0)
    }
}

/// One stretch of an unfiltered capture, measured ahead so that a new range costs only its two ends.
pub struct Summary {
    ids: Range<usize>,
    links: Vec<(LinkId, Traffic)>,
    host_peaks: Vec<(usize, [Load; 2])>,
}

impl Summary {
    /// None where they would save little or take much memory.
    pub fn all(scope: Scope) -> Vec<Self> {
        let packets = scope.capture.packets.len();
        let count = (packets / (scope.capture.links.len() * 30 + 2000)).min(64);
        let summarise = |ids: Range<usize>| {
            let Rates { links, hosts, .. } = Rates::of_parts(scope, 0, split(&ids, 1));
            let peaks = hosts.iter().map(|host| host.map(|traffic| traffic.peak)).enumerate();
            let host_peaks = peaks.filter(|(_, peaks)| peaks.iter().any(|peak| peak.packets > 0)).collect();
            Self { ids, links: (0..).zip(links).filter(|(_, traffic)| traffic.packets > 0).collect(), host_peaks }
        };
        split(&(0..packets), if count < 4 { 0 } else { count }).into_par_iter().map(summarise).collect()
    }
}

fn split(ids: &Range<usize>, parts: usize) -> Vec<Range<usize>> {
    (0..parts).map(|part| ids.start + ids.len() * part / parts..ids.start + ids.len() * (part + 1) / parts).collect()
}

fn totals(scope: Scope, part: Range<usize>) -> Vec<Traffic> {
    let capture = scope.capture;
    let mut links = vec![Traffic::default(); capture.links.len()];
    for packet in part.filter(|&id| scope.shows(id)).map(|id| &capture.packets[id]) {
        let link = &mut links[packet.link as usize];
        link.packets += 1;
        link.ip_bytes += u64::from(packet.ip_len());
        link.payload_bytes += u64::from(packet.payload_len());
        link.frame_bytes += u64::from(capture.frame_len(packet));
        link.span = TimeRange::new(link.span.start.min(packet.time), packet.time);
        if let voice @ 1.. = packet.delivery().voice_len {
            *link.voice_bytes.get_or_insert(0) += u64::from(voice);
        }
    }
    links
}
