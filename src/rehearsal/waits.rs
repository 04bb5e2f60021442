//! How long reliable messages waited: from a message's first offer until it, and all before it on its channel, had been
//! delivered. The relay knows each datagram's fate, and the transport's decoder tells which messages it held.

use foldhash::HashMap;

use crate::base::units::{Nanos, TimeRange};
use crate::capture::{Capture, RelayedSocket};
use crate::formats::{Fate, Way};
use crate::relay::Dropped;
use crate::transports::FlowPacket;

/// No transport's numbers come round sooner. Lidgren's have 10 bits.
const FEWEST_BETWEEN_TWINS: usize = 512;

/// One reliable message.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub offered: Nanos,
    /// `None` if it, or one before it, never came.
    pub usable: Option<Nanos>,
    /// In its transport's own unit.
    pub size: usize,
}

/// Its messages in order, and their positions by their keys.
#[derive(Default)]
struct Channel {
    waits: Vec<Wait>,
    positions: HashMap<u64, usize>,
}

impl Channel {
    /// A decoder remembers only recent numbers, so a late copy may come without `is_repeat`.
    fn take(&mut self, key: u64, is_repeat: bool, copy: Wait) {
        let waits = &mut self.waits;
        // No sender uses a number again while its message is still to come.
        let known = self.positions.get(&key).filter(|&&at| {
            is_repeat || waits[at].usable.is_none() || waits.len() - at < FEWEST_BETWEEN_TWINS
        });
        match known {
            Some(&at) => waits[at].usable = waits[at].usable.into_iter().chain(copy.usable).min(),
            None => {
                self.positions.insert(key, waits.len());
                waits.push(copy);
            }
        }
    }
}

impl Wait {
    /// `end` is when its connection ended.
    pub(super) fn range(self, end: Nanos) -> TimeRange {
        TimeRange::new(self.offered, self.usable.unwrap_or(end).max(self.offered))
    }
}

/// Every datagram of a connection as it was offered, with its fate.
fn offered<'a>(
    capture: &Capture,
    sockets: &'a [RelayedSocket],
    dropped: &[Dropped],
) -> Vec<(Way, &'a Fate, Vec<u8>)> {
    let mut all = Vec::new();
    for (socket, way) in sockets.iter().flat_map(|it| Way::BOTH.map(|way| (it, way))) {
        let fates = socket.fates[way as usize].iter().filter(|it| !it.is_copy());
        let by_time: HashMap<Nanos, &Fate> = fates
            .map(|it| {
                (
                    it.delivered()
                        .filter(|_| way == Way::Up)
                        .unwrap_or(it.offered),
                    it,
                )
            })
            .collect();
        if let Some(link) = socket.links[way as usize] {
            capture.revisit_link(link, |packet, seen| {
                all.extend(
                    by_time
                        .get(&packet.time)
                        .map(|&fate| (way, fate, seen.payload.to_vec())),
                )
            });
        }
        let unseen = dropped
            .iter()
            .filter(|it| way == Way::Up && it.socket == socket.socket);
        all.extend(unseen.filter_map(|it| {
            Some((
                way,
                *by_time.get(&(it.offered - capture.epoch?))?,
                it.payload.clone(),
            ))
        }));
    }
    all.sort_by_key(|it| it.1.offered);
    all
}

/// By [`Way`]. `None` where the transport is not known, or shows no reliable message.
pub(super) fn of(
    capture: &Capture,
    sockets: &[RelayedSocket],
    dropped: &[Dropped],
) -> Option<[Vec<Wait>; 2]> {
    let up = sockets
        .iter()
        .find_map(|it| it.links[Way::Up as usize])
        .filter(|&it| !capture.is_inferred(it))?;
    let (side, datagrams) = (capture.link(up).side, offered(capture, sockets, dropped));
    let packets = datagrams.iter().map(|(way, fate, payload)| FlowPacket {
        side: if *way == Way::Up { side } else { !side },
        time: fate.offered,
        payload,
        len: payload.len(),
        ..FlowPacket::default()
    });
    let mut channels: HashMap<(Way, u64), Channel> = HashMap::default();
    for message in capture.reliable_messages(up, packets)? {
        let (way, fate, _) = datagrams[message.packet as usize];
        let copy = Wait {
            offered: fate.offered,
            usable: fate.delivered(),
            size: message.size,
        };
        channels.entry((way, message.key >> 32)).or_default().take(
            message.key,
            message.is_repeat,
            copy,
        );
    }
    let mut all: [Vec<Wait>; 2] = Default::default();
    for ((way, _), Channel { waits, .. }) in channels {
        let mut latest = Some(Nanos::MIN);
        all[way as usize].extend(waits.into_iter().map(|wait| {
            latest = latest.zip(wait.usable).map(|(before, own)| before.max(own));
            Wait {
                usable: latest,
                ..wait
            }
        }));
    }
    all.iter().any(|it| !it.is_empty()).then_some(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_copy_ends_the_wait_of_a_lost_message_and_a_reused_number_is_new() {
        let mut channel = Channel::default();
        let sent = |offered, usable| Wait {
            offered,
            usable,
            size: 1,
        };
        for number in 0..1024 {
            channel.take(
                number as u64,
                false,
                sent(number, (number != 7).then_some(number)),
            );
        }
        channel.take(7, false, sent(2000, Some(2001)));
        channel.take(8, false, sent(2002, Some(2003)));
        assert_eq!(
            (channel.waits[7].usable, channel.waits.len()),
            (Some(2001), 1025)
        );
    }
}
