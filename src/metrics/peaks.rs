//! The busiest sliding second of every link and host, in one sweep over the packets in time order.

use std::ops::Range;

use super::Scope;
use crate::game::HostId;
use crate::units::{SECOND, TimeRange};

#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub bytes: i64,
    pub play_bytes: i64,
    pub packets: i64,
    pub play_packets: i64,
}

impl Load {
    #[inline]
    pub fn max(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.max(other.bytes),
            play_bytes: self.play_bytes.max(other.play_bytes),
            packets: self.packets.max(other.packets),
            play_packets: self.play_packets.max(other.play_packets),
        }
    }
}

/// The last second's load, and the highest so far.
#[derive(Clone, Copy, Default)]
pub struct Meter {
    now: Load,
    pub peak: Load,
}

impl Meter {
    #[inline]
    fn add(&mut self, change: Load) {
        let Load { bytes, play_bytes, packets, play_packets } = self.now;
        self.now = Load {
            bytes: bytes + change.bytes,
            play_bytes: play_bytes + change.play_bytes,
            packets: packets + change.packets,
            play_packets: play_packets + change.play_packets,
        };
        self.peak = self.peak.max(self.now);
    }
}

/// All that the sweep needs of a link, in one cache line.
pub struct LinkMeter {
    hosts: [HostId; 2],
    play: TimeRange,
    /// Bytes and packets.
    now: [i64; 2],
    peak: [i64; 2],
}

impl LinkMeter {
    pub fn peak(&self) -> Load {
        Load { bytes: self.peak[0], packets: self.peak[1], ..Load::default() }
    }

    #[inline]
    fn raise(&mut self, load: [i64; 2]) {
        self.peak = [self.peak[0].max(load[0]), self.peak[1].max(load[1])];
    }
}

#[derive(Default)]
pub struct Peaks {
    pub links: Vec<LinkMeter>,
    /// By direction.
    pub hosts: Vec<[Meter; 2]>,
}

impl Peaks {
    /// Over the packets of `part`. Starts a second early, though not before `first`, so that its windows are full.
    pub fn measure(scope: Scope, first: usize, part: Range<usize>) -> Self {
        let packets = &scope.capture.packets[..part.end];
        let routes = scope.game.routes().map(|(_, route)| route);
        let mut links: Vec<_> = routes
            .map(|route| LinkMeter { hosts: [route.from, route.to], play: route.stay, now: [0; 2], peak: [0; 2] })
            .collect();
        let mut hosts = vec![[Meter::default(); 2]; scope.game.hosts.len()];
        let lead_in = packets
            .get(part.start)
            .map_or(part.start, |start| packets.partition_point(|packet| packet.time <= start.time - SECOND));
        let (mut oldest, mut next) = (lead_in.max(first), lead_in.max(first));
        // In each step a packet enters the second or leaves it. Which is unpredictable, so the step has no branch.
        while next < packets.len() {
            let leaves = packets[oldest].time <= packets[next].time - SECOND;
            let (id, sign) = std::hint::select_unpredictable(leaves, (oldest, -1), (next, 1));
            (oldest, next) = (oldest + usize::from(leaves), next + usize::from(!leaves));
            let (packet, count) = (&packets[id], sign * i64::from(scope.shows(id)));
            let (link, bytes) = (&mut links[packet.link as usize], count * i64::from(packet.ip_len()));
            let is_play = (link.play.start <= packet.time) & (packet.time <= link.play.end);
            let change = Load {
                bytes,
                play_bytes: bytes * i64::from(is_play),
                packets: count,
                play_packets: count * i64::from(is_play),
            };
            hosts[link.hosts[0] as usize][0].add(change);
            hosts[link.hosts[1] as usize][1].add(change);
            link.now = [link.now[0] + bytes, link.now[1] + count];
            link.raise(link.now);
        }
        Self { links, hosts }
    }

    pub fn merged(mut self, other: Self) -> Self {
        self.links.iter_mut().zip(other.links).for_each(|(link, other)| link.raise(other.peak));
        let hosts = self.hosts.iter_mut().flatten().zip(other.hosts.into_iter().flatten());
        hosts.for_each(|(host, other)| host.peak = host.peak.max(other.peak));
        self
    }
}
