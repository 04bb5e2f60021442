//! Only a datagram's first fragment has ports. This finds the link of the others.

use foldhash::HashMap;

use crate::base::units::{Nanos, SECOND};
use crate::capture::LinkKey;

/// How long a receiver waits for the rest of a datagram, at the least.
const REASSEMBLY_TIME: Nanos = 15 * SECOND;

/// What has been seen under one pair of addresses and one IP id.
#[derive(Default)]
struct FragmentedDatagram {
    first: Option<(Nanos, LinkKey)>,
    /// The time and frame number of each later fragment since.
    later: Vec<(Nanos, u32)>,
}

/// The IP datagrams whose fragments are still arriving.
#[derive(Default)]
pub(crate) struct FragmentTracker {
    datagrams: HashMap<(LinkKey, u16), FragmentedDatagram>,
    swept_at: Nanos,
    /// The link of each fragment that came before its first, by frame number.
    pub early: HashMap<u32, LinkKey>,
}

impl FragmentTracker {
    fn pieces(&mut self, key: LinkKey, ip_id: u16, time: Nanos) -> &mut FragmentedDatagram {
        if time - self.swept_at > REASSEMBLY_TIME {
            self.swept_at = time;
            let is_recent = |seen: Nanos| time - seen <= REASSEMBLY_TIME;
            self.datagrams.retain(|_, pieces| {
                pieces.first.is_some_and(|first| is_recent(first.0))
                    || pieces.later.last().is_some_and(|last| is_recent(last.0))
            });
        }
        let portless = LinkKey {
            from: key.from.without_port(),
            to: key.to.without_port(),
            ..key
        };
        self.datagrams.entry((portless, ip_id)).or_default()
    }

    pub(crate) fn first(&mut self, key: LinkKey, ip_id: u16, time: Nanos) {
        let before = std::mem::replace(
            self.pieces(key, ip_id, time),
            FragmentedDatagram {
                first: Some((time, key)),
                later: Vec::new(),
            },
        );
        // Ids come round again, and some stacks send the first fragment last, so the nearest in time wins.
        for (later_time, number) in before.later {
            let earlier = before
                .first
                .filter(|first| later_time - first.0 <= REASSEMBLY_TIME);
            let was_placed_well = earlier.is_some_and(|(first_time, first_key)| {
                first_key == key || later_time - first_time <= time - later_time
            });
            if !was_placed_well && time - later_time <= REASSEMBLY_TIME {
                self.early.insert(number, key);
            }
        }
    }

    /// Its link, as far as is known by now.
    pub(crate) fn later(&mut self, key: LinkKey, ip_id: u16, time: Nanos, number: u32) -> LinkKey {
        let pieces = self.pieces(key, ip_id, time);
        pieces.later.push((time, number));
        pieces
            .first
            .filter(|first| time - first.0 <= REASSEMBLY_TIME)
            .map_or(key, |(_, key)| key)
    }
}
