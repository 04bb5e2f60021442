//! FishNet: a tick, then messages. Few state their length, so a bundle goes by its first.

use super::{Engine, MessageParts, Unit};
use crate::base::bytes::{le16, le32};
use crate::base::side::Side;

const ID_AT: usize = 4;
const NAMES: [(u16, &str); 19] = [
    (1, "Authenticated"),
    (2, "Split"),
    (3, "ObjectSpawn"),
    (4, "ObjectDespawn"),
    (5, "PredictedSpawnResult"),
    (7, "SyncType"),
    (8, "ServerRpc"),
    (9, "ObserversRpc"),
    (10, "TargetRpc"),
    (11, "OwnershipChange"),
    (12, "Broadcast"),
    (13, "BulkSpawnOrDespawn"),
    (14, "PingPong"),
    (15, "Replicate"),
    (16, "Reconcile"),
    (17, "Disconnect"),
    (18, "TimingUpdate"),
    (20, "StateUpdate"),
    (21, "Version"),
];
/// From here on, ids stand for RPCs, and are given out at run time.
const FIRST_LINK: u16 = 22;

/// The reader of FishNet's messages.
pub(crate) struct FishNet;

impl FishNet {
    /// Whether each side's ticks creep forward, and a good part of the ids are FishNet's own.
    pub(crate) fn is_marked(units: &[Unit]) -> bool {
        /// An hour at 128 ticks a second, since a sample's runs lie far apart.
        const LONGEST_STEP: u32 = 460_000;
        const USUAL_STEP: u32 = 16;
        let mut steps = Vec::new();
        for side in Side::BOTH {
            let ticks: Vec<u32> = units
                .iter()
                .filter(|unit| unit.side == side)
                .filter_map(|unit| le32(unit.bytes, 0))
                .collect();
            steps.extend(ticks.windows(2).map(|pair| pair[1].abs_diff(pair[0])));
        }
        let is_own =
            |unit: &&Unit| le16(unit.bytes, ID_AT).is_some_and(|id| (7..FIRST_LINK).contains(&id));
        // To an idle client, nearly all is linked RPCs, whose ids count up from the first.
        const MOST_LINKS: u16 = 4096;
        let is_likely =
            |unit: &Unit| le16(unit.bytes, ID_AT).is_some_and(|id| (1..MOST_LINKS).contains(&id));
        let own = units.iter().filter(is_own).count();
        steps.iter().all(|&step| step < LONGEST_STEP)
            && steps
                .iter()
                .filter(|step| (1..USUAL_STEP).contains(step))
                .count()
                * 3
                > units.len()
            && (own * 5 >= units.len() || own > 0 && units.iter().all(is_likely))
    }
}

impl Engine for FishNet {
    fn layer(&self) -> Option<&'static str> {
        Some("fishnet")
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        let id = le16(unit.bytes, ID_AT).filter(|&id| id > 0)?;
        let name = || match NAMES.iter().find(|(known, _)| *known == id) {
            Some((_, name)) => format!("{name} first"),
            None if id >= FIRST_LINK => "linked RPC first".to_owned(),
            None => format!("packet {id} first"),
        };
        let kind = parts.kinds.get(id.min(FIRST_LINK), name);
        parts.add(kind, ID_AT, ID_AT + 2, unit.len)
    }
}
