//! Turns what the relay did into pcapng: the frames that the server's end would have captured, and each datagram's fate.

use std::collections::BTreeMap;
use std::io;

use super::switchboard::{Event, Payload};
use crate::base::units::{MILLISECOND, Nanos, SECOND};
use crate::formats::write::Writer;
use crate::formats::{self, Fate, FateBatch, LinkType, RelaySocket, Remark, Way};
use crate::headers::wire::udp_frame;

/// Two threads stamp the frames, so each waits this long for any earlier one.
const TIME_TO_SORT: Nanos = 50 * MILLISECOND;
/// Fates are written together, since each link's share has a heading of some 80 bytes.
const TIME_TO_GATHER: Nanos = 200 * MILLISECOND;

pub(super) struct Recorder {
    writer: Writer<Vec<u8>>,
    frames: Vec<(Nanos, Way, RelaySocket, Payload)>,
    fates: BTreeMap<(RelaySocket, Way), Vec<Fate>>,
    /// When fates were last written, and when the system was last asked for its drops.
    gathered: Nanos,
    asked: Nanos,
    unread_drops: u64,
    has_frames: bool,
}

impl Recorder {
    pub(super) fn new() -> io::Result<Self> {
        let mut writer = Writer::pcapng(Vec::new())?;
        writer
            .file_mut()
            .into_iter()
            .for_each(|it| it.extend(formats::comments_block(&[Remark::Relay.comment()])));
        Ok(Self {
            writer,
            frames: Vec::new(),
            fates: BTreeMap::new(),
            gathered: 0,
            asked: 0,
            unread_drops: 0,
            has_frames: false,
        })
    }

    /// Returns the blocks that are ready by `now`.
    pub(super) fn take(
        &mut self,
        events: Vec<Event>,
        markers: Vec<(Nanos, String)>,
        now: Nanos,
        unread_drops: impl FnOnce() -> u64,
    ) -> io::Result<Vec<u8>> {
        for event in events {
            match event {
                Event::Seen(time, way, socket, payload) => {
                    self.frames.push((time, way, socket, payload))
                }
                Event::Settled(way, socket, fate) => {
                    self.fates.entry((socket, way)).or_default().push(fate)
                }
            }
        }
        self.write_frames(now - TIME_TO_SORT)?;
        let mut comments: Vec<String> = markers
            .into_iter()
            .map(|(time, name)| Remark::Marker(time, name).comment())
            .collect();
        if now - self.gathered >= TIME_TO_GATHER {
            self.gathered = now;
            for ((socket, way), fates) in std::mem::take(&mut self.fates) {
                comments.extend(FateBatch { socket, way, fates }.comments());
            }
        }
        let mut blocks = self
            .writer
            .file_mut()
            .map(std::mem::take)
            .unwrap_or_default();
        /// Keeps a block within what a reader takes.
        const COMMENTS_A_BLOCK: usize = 64;
        comments
            .chunks(COMMENTS_A_BLOCK)
            .for_each(|it| blocks.extend(formats::comments_block(it)));
        if self.has_frames && now - self.asked >= SECOND {
            let drops = unread_drops();
            blocks.extend(
                (drops > self.unread_drops)
                    .then(|| formats::drop_count(drops))
                    .into_iter()
                    .flatten(),
            );
            (self.asked, self.unread_drops) = (now, drops.max(self.unread_drops));
        }
        Ok(blocks)
    }

    fn write_frames(&mut self, until: Nanos) -> io::Result<()> {
        self.frames.sort_by_key(|it| it.0);
        let (ready, mut frame) = (self.frames.partition_point(|it| it.0 <= until), Vec::new());
        for (time, way, socket, payload) in self.frames.drain(..ready) {
            let (from, to) = if way == Way::Up {
                (socket.address, socket.server)
            } else {
                (socket.server, socket.address)
            };
            frame.clear();
            self.has_frames = true;
            udp_frame(&mut frame, payload.ip_id, from, to, &payload.bytes)?;
            self.writer
                .frame(time, LinkType::ETHERNET, &frame, frame.len() as u32)?;
        }
        Ok(())
    }
}
