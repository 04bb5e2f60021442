//! A lag box shows each packet twice: going in, and some time later going out.
//!
//! Remembering every packet for that long is slow. So each link only waits for one packet to come by again, and when a
//! few have, the capture is read again with all of them remembered.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::duplicates::WINDOW;
use super::{ContentHash, PacketIdentity};
use crate::base::units::{Nanos, SECOND};
use crate::capture::LinkId;

/// No lag box holds a packet longer.
const LONGEST_DELAY: Nanos = 2 * SECOND;
/// A network itself repeats a packet now and then.
const FEWEST_SIGHTINGS: u32 = 3;

/// The packet that one link waits to see again.
#[derive(Clone, Copy, Default)]
pub(crate) struct AwaitedPacket {
    until: Nanos,
    content: u32,
    place: u8,
}

/// The search for delayed copies, and their removal once they are known to be there.
#[derive(Default)]
pub(crate) struct DelayedCopies {
    sightings: u32,
    /// For each packet whose copy may still come: how many such there are, and where they were seen.
    originals: HashMap<(LinkId, ContentHash), (u32, u8)>,
    by_age: VecDeque<(Nanos, (LinkId, ContentHash))>,
}

impl DelayedCopies {
    /// `are_known`: an earlier pass found them.
    pub(crate) fn new(are_known: bool) -> Self {
        Self {
            sightings: if are_known { FEWEST_SIGHTINGS } else { 0 },
            ..Self::default()
        }
    }

    pub(crate) fn are_found(&self) -> bool {
        self.sightings >= FEWEST_SIGHTINGS
    }

    /// `has_id`: the link's IP ids vary. Without, an equal packet is a copy only if it is seen in another place.
    #[inline(always)]
    pub(crate) fn is_copy(
        &mut self,
        link: LinkId,
        awaited: &mut AwaitedPacket,
        time: Nanos,
        identity: PacketIdentity,
        has_id: bool,
    ) -> bool {
        if self.are_found() {
            return self.take(link, time, identity, has_id);
        }
        let (payload, ip_len, ip_id, _) = identity.content();
        let content = (payload ^ payload >> 32) as u32 ^ ip_len ^ u32::from(ip_id) << 16;
        let is_again = content == awaited.content
            && time - (awaited.until - LONGEST_DELAY) > WINDOW
            && (has_id || identity.place != awaited.place);
        self.sightings += u32::from(is_again && time < awaited.until);
        if is_again {
            awaited.until = 0;
        } else if time >= awaited.until {
            *awaited = AwaitedPacket {
                until: time + LONGEST_DELAY,
                content,
                place: identity.place,
            };
        }
        false
    }

    #[cold]
    fn take(&mut self, link: LinkId, time: Nanos, identity: PacketIdentity, has_id: bool) -> bool {
        while let Some((_, key)) = self.by_age.pop_front_if(|it| time - it.0 > LONGEST_DELAY) {
            if let Entry::Occupied(mut entry) = self.originals.entry(key) {
                entry.get_mut().0 -= 1;
                if entry.get().0 == 0 {
                    entry.remove();
                }
            }
        }
        let key = (link, identity.content());
        let (count, place) = self.originals.entry(key).or_insert((0, identity.place));
        if *count > 0 && (has_id || *place != identity.place) {
            return true;
        }
        *count += 1;
        self.by_age.push_back((time, key));
        false
    }
}
