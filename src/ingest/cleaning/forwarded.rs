//! A router that delays packets, such as a lag box, shows each one twice: going in, and later, a hop further, going out.

use super::PacketIdentity;
use super::duplicates::WINDOW;
use crate::base::units::{Nanos, SECOND};

/// No lag box holds a packet longer.
const LONGEST_DELAY: Nanos = 2 * SECOND;

/// One link's search for such copies. It waits for one packet to come by again with a lower hop limit, and from then on
/// takes all with that limit for copies, while originals still come.
#[derive(Clone, Copy, Default)]
pub(crate) struct ForwardedCopies {
    awaited_at: Nanos,
    awaited: u32,
    hop_limit: u8,
    copy_hop_limit: Option<u8>,
    /// The awaited packet was dropped, so the next takes its place.
    has_given_up: bool,
}

impl ForwardedCopies {
    /// `last_original` is the time of the link's last packet that was kept.
    #[inline(always)]
    pub(crate) fn is_copy(
        &mut self,
        time: Nanos,
        last_original: Nanos,
        identity: PacketIdentity,
        hop_limit: u8,
    ) -> bool {
        (hop_limit != self.hop_limit || self.has_given_up)
            && self.judge(time, last_original, identity, hop_limit)
    }

    #[cold]
    fn judge(
        &mut self,
        time: Nanos,
        last_original: Nanos,
        identity: PacketIdentity,
        hop_limit: u8,
    ) -> bool {
        let (payload, ip_len, ip_id, _) = identity.content();
        let content = (payload ^ payload >> 32) as u32 ^ ip_len ^ u32::from(ip_id) << 16;
        if hop_limit >= self.hop_limit || time - last_original > LONGEST_DELAY {
            *self = Self {
                awaited_at: time,
                awaited: content,
                hop_limit,
                copy_hop_limit: self.copy_hop_limit.filter(|&it| it < hop_limit),
                has_given_up: false,
            };
            return false;
        }
        let delay = time - self.awaited_at;
        if content == self.awaited && (WINDOW..LONGEST_DELAY).contains(&delay) {
            self.copy_hop_limit = Some(hop_limit);
        }
        self.has_given_up = self.copy_hop_limit.is_none() && delay >= LONGEST_DELAY / 2;
        self.copy_hop_limit == Some(hop_limit)
    }
}
