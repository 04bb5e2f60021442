//! Unreal Engine's net driver, from 4.22 on: a numbered packet of bunches, each on a channel, all counted in bits.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::tracking::{Arrival, Counter, NumberAndAck, distance};
use super::unreal_names::{Exports, packed, string};
use super::{Decoder, Flow, Log, Marks, Seen};
use crate::messages::{Kind, Span};
use crate::units::bits::Bits;
use crate::units::bytes::Field;

const NUMBER_BITS: u32 = 14;
const CHANNEL_NUMBER_BITS: u32 = 10;
const HISTORY_WORD_BITS: usize = 32;
const CONTROL_CHANNEL: u64 = 0;

/// What differs between games and versions, and is not stated on the wire.
#[derive(Clone, Copy)]
struct Layout {
    /// The game's magic, and from about 5.2 a session and a client id. The handshake bit follows.
    prefix_bits: usize,
    /// From about 4.25, a bit says whether a clock follows.
    has_info_bit: bool,
    /// Of a partial bunch: first and last, and in later builds one between them.
    partial_flags: usize,
    server: usize,
}

struct UnrealHeader<'a> {
    number: u64,
    acknowledged: u64,
    history: Bits<'a>,
    /// From the first bunch to the end mark.
    bunches: Bits<'a>,
}

struct Bunch<'a> {
    start: usize,
    channel: u64,
    opens: bool,
    reliable_number: Option<u64>,
    has_exports: bool,
    has_ids_to_map: bool,
    starts_message: bool,
    ends_message: bool,
    payload: Bits<'a>,
}

impl Layout {
    fn is_handshake(self, seen: &Seen) -> bool {
        let mut bits = Bits::new(seen.payload);
        bits.skip(self.prefix_bits).and_then(|()| bits.flag()) == Some(true)
    }

    fn header<'a>(self, seen: &Seen<'a>) -> Option<UnrealHeader<'a>> {
        let mut bits = Bits::new(seen.payload);
        if seen.is_whole() {
            // Two end marks: the packet handler's, and below it the connection's.
            bits.end = bits.end.checked_sub(
                seen.payload
                    .last()
                    .filter(|&&last| last != 0)?
                    .leading_zeros() as usize
                    + 2,
            )?;
        }
        bits.skip(self.prefix_bits)?;
        if bits.flag()? {
            return None;
        }
        let history_bits =
            (bits.low_first(4).filter(|&words| words < 8)? as usize + 1) * HISTORY_WORD_BITS;
        let (acknowledged, number) = (
            bits.low_first(NUMBER_BITS as usize)?,
            bits.low_first(NUMBER_BITS as usize)?,
        );
        let mut history = bits;
        bits.skip(history_bits)?;
        history.end = bits.at;
        if !self.has_info_bit || bits.flag()? {
            bits.skip(if self.has_info_bit { 10 } else { 0 })?;
            let has_frame_time = bits.flag()? && seen.side == self.server;
            bits.skip(8 * (usize::from(has_frame_time) + usize::from(!self.has_info_bit)))?;
        }
        Some(UnrealHeader {
            number,
            acknowledged,
            history,
            bunches: bits,
        })
    }

    fn bunch<'a>(self, bits: &mut Bits<'a>) -> Option<Bunch<'a>> {
        const LENGTH_BITS: usize = 13;
        let start = bits.at;
        let (opens, closes) = if bits.flag()? {
            (bits.flag()?, bits.flag()?)
        } else {
            (false, false)
        };
        // The reason is below 15, so its last bit is left out where it would make 15.
        if closes && bits.low_first(3)? < 7 {
            bits.skip(1)?;
        }
        bits.skip(1)?;
        let (is_reliable, channel) = (bits.flag()?, packed(bits)?);
        let (has_exports, has_ids_to_map, is_partial) = (bits.flag()?, bits.flag()?, bits.flag()?);
        let reliable_number = if is_reliable {
            Some(bits.low_first(CHANNEL_NUMBER_BITS as usize)?)
        } else {
            None
        };
        let flags = if is_partial {
            bits.low_first(self.partial_flags)?
        } else {
            u64::MAX
        };
        if is_reliable || opens {
            if bits.flag()? {
                packed(bits).map(drop)?
            } else {
                string(bits).and_then(|_| bits.skip(32))?
            }
        }
        let len = bits.low_first(LENGTH_BITS)? as usize;
        let mut payload = *bits;
        bits.skip(len)?;
        payload.end = bits.at;
        Some(Bunch {
            start,
            channel,
            opens,
            reliable_number,
            has_exports,
            has_ids_to_map,
            starts_message: flags & 1 == 1,
            ends_message: flags >> (self.partial_flags - 1) & 1 == 1,
            payload,
        })
    }

    /// How many bunches it has, if they end exactly at the mark.
    fn parses(self, seen: &Seen) -> Option<usize> {
        self.count_bunches(self.header(seen)?.bunches)
    }

    fn count_bunches(self, mut bits: Bits) -> Option<usize> {
        let mut bunches = 0;
        while bits.at < bits.end {
            self.bunch(&mut bits)?;
            bunches += 1;
        }
        Some(bunches)
    }

    /// The bunches in the sample, if nearly all of it parses and is numbered.
    fn score(self, flow: &Flow) -> Option<usize> {
        let (mut bunches, mut failures) = (0, 0);
        for seen in flow.packets.iter().filter(|seen| seen.is_whole()) {
            match self.parses(seen) {
                Some(count) => bunches += count,
                None if self.is_handshake(seen) && seen.len <= LONGEST_HANDSHAKE => {}
                None if failures > 0 => return None,
                None => failures += 1,
            }
        }
        let is_numbered = flow.is_numbered(NUMBER_BITS, |seen| Some(self.header(seen)?.number));
        (bunches >= super::MIN_EVIDENCE && is_numbered).then_some(bunches)
    }
}

const LONGEST_HANDSHAKE: usize = 80;

/// The client's first packet is mostly zeros, and its second echoes the server's cookie.
fn shakes_hands(flow: &Flow) -> bool {
    const COOKIE_LEN: usize = 19;
    let longest_run = |matches: &mut dyn Iterator<Item = bool>| {
        matches
            .fold((0, 0), |(run, longest), is| {
                if is {
                    (run + 1, longest.max(run + 1))
                } else {
                    (0, longest)
                }
            })
            .1
    };
    let [initial, challenge, response, ..] = flow.packets else {
        return false;
    };
    [initial.side, challenge.side, response.side] == [0, 1, 0]
        && [initial, challenge, response]
            .iter()
            .all(|seen| (COOKIE_LEN..=LONGEST_HANDSHAKE).contains(&seen.len))
        && longest_run(&mut initial.payload.iter().map(|&byte| byte == 0)) > COOKIE_LEN + 2
        && longest_run(
            &mut challenge
                .payload
                .iter()
                .zip(response.payload)
                .map(|(a, b)| a == b),
        ) >= COOKIE_LEN
        && longest_run(&mut challenge.payload.iter().map(|&byte| byte == 0)) < 8
}

struct Channel {
    kind: Kind,
    reliable: [Counter; 2],
    unfinished_bits: [u32; 2],
    /// Its first message has begun, but has not yet said what its actor is.
    awaits_class: bool,
    /// The message that opens a channel spawns its actor, and has a row apart from the updates.
    spawn: Kind,
    /// By side, whether that message has begun and not ended.
    is_spawning: [bool; 2],
}

#[derive(Default)]
struct Unreal {
    /// `None` where all after the handshake is encrypted or compressed.
    layout: Option<Layout>,
    numbers: NumberAndAck,
    /// By side, the numbers and ids of the packets that have not been answered for.
    unanswered: [VecDeque<(u64, u32)>; 2],
    channels: HashMap<u64, Channel>,
    exports: Exports,
}

pub fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    const MAGIC_BITS: [usize; 6] = [0, 4, 8, 16, 24, 32];
    const SESSION_BITS: usize = 5;
    if !flow
        .packets
        .iter()
        .all(|seen| !seen.is_whole() || seen.payload.last().is_some_and(|&last| last != 0))
    {
        return None;
    }
    let mut best: Option<(usize, Layout)> = None;
    for prefix_bits in MAGIC_BITS
        .into_iter()
        .flat_map(|magic| [magic + SESSION_BITS, magic])
    {
        for variant in 0..8 {
            let layout = Layout {
                prefix_bits,
                has_info_bit: variant & 4 == 0,
                partial_flags: 3 - (variant >> 1 & 1),
                server: 1 - (variant & 1),
            };
            if let Some(score) = layout.score(flow)
                && best.is_none_or(|(best, _)| score > best)
            {
                best = Some((score, layout));
            }
        }
    }
    (best.is_some() || shakes_hands(flow)).then(|| {
        Box::new(Unreal {
            layout: best.map(|(_, layout)| layout),
            ..Unreal::default()
        }) as _
    })
}

impl Unreal {
    /// Bit `i` of the history says whether the packet `i` before the acknowledged one arrived.
    fn read_history(&mut self, side: usize, header: &UnrealHeader, log: &mut Log) {
        while let Some((number, id)) = self.unanswered[1 - side]
            .pop_front_if(|(number, _)| distance(*number, header.acknowledged, NUMBER_BITS) >= 0)
        {
            let mut history = header.history;
            let age = distance(number, header.acknowledged, NUMBER_BITS) as usize;
            if history.skip(age).and_then(|()| history.flag()) == Some(false) {
                log.missed.push(id);
            }
        }
    }

    fn take_bunch(&mut self, side: usize, mut bunch: Bunch, log: &mut Log) {
        let (index, ledger) = (bunch.channel, &mut log.ledger);
        let name = || {
            if index == CONTROL_CHANNEL {
                "control channel".to_owned()
            } else {
                format!("channel {index}")
            }
        };
        let channel = self.channels.entry(index).or_insert_with(|| {
            let kind = ledger.kinds.get(index, name);
            Channel {
                kind,
                reliable: Default::default(),
                unfinished_bits: [0; 2],
                awaits_class: false,
                spawn: kind,
                is_spawning: [false; 2],
            }
        });
        let arrival = bunch
            .reliable_number
            .map(|number| channel.reliable[side].arrive(number, CHANNEL_NUMBER_BITS, log.packet));
        let is_resend = arrival == Some(Arrival::Repeat);
        let (body_bit, bits) = (
            bunch.payload.at as u32,
            bunch.start as u32..bunch.payload.end as u32,
        );
        if !is_resend && index != CONTROL_CHANNEL {
            if bunch.opens && bunch.starts_message {
                // A channel is used again for another actor.
                channel.kind = ledger.kinds.get((index, log.packet), name);
                channel.spawn = ledger.kinds.get(("spawn", index, log.packet), || {
                    format!("spawn on {}", name())
                });
                (channel.awaits_class, channel.is_spawning[side]) = (true, true);
            }
            let is_readable = !bunch.has_exports || self.exports.read(&mut bunch.payload).is_some();
            if channel.awaits_class
                && is_readable
                && (bunch.payload.at < bunch.payload.end || bunch.ends_message)
            {
                channel.awaits_class = false;
                if let Some(class) = self.exports.class(&mut bunch.payload, bunch.has_ids_to_map) {
                    ledger
                        .kinds
                        .rename(channel.spawn, &format!("spawn {class}"));
                    ledger.kinds.rename(channel.kind, class);
                }
            }
        }
        // A message counts at its last bunch, where its size is known. A bunch that only opens or closes is none.
        let mut message_bits = 0;
        if !is_resend && bits.end > body_bit {
            let so_far = &mut channel.unfinished_bits[side];
            *so_far = bits.len() as u32 + if bunch.starts_message { 0 } else { *so_far };
            message_bits = if bunch.ends_message {
                std::mem::take(so_far)
            } else {
                0
            };
        }
        let kind = if bunch.opens || channel.is_spawning[side] {
            channel.spawn
        } else {
            channel.kind
        };
        channel.is_spawning[side] &= is_resend || !bunch.ends_message;
        ledger.message(Span {
            kind,
            bits,
            body_bit,
            message_bits,
            is_reliable: arrival.is_some(),
            ..Span::default()
        });
        if arrival.is_some() {
            log.mark(if is_resend {
                Marks::RESEND
            } else {
                Marks::RELIABLE
            });
        }
    }
}

impl Decoder for Unreal {
    fn name(&self) -> Option<&str> {
        Some("unreal")
    }

    fn may_change(&self) -> bool {
        self.layout.is_none()
    }

    fn reads_messages(&self) -> bool {
        self.layout.is_some()
    }

    fn track(&mut self, seen: &Seen, log: &mut Log) {
        /// As many as the longest history holds.
        const MOST_UNANSWERED: usize = 256;
        let Some(layout) = self.layout else { return };
        let Some(header) = layout.header(seen) else {
            log.ledger.charge(
                if layout.is_handshake(seen) {
                    Kind::UPKEEP
                } else {
                    Kind::UNKNOWN
                },
                0..seen.len,
            );
            return log.mark(Marks::UPKEEP);
        };
        self.numbers
            .number(seen.side, seen.time, header.number, NUMBER_BITS, log);
        self.numbers
            .ack(seen.side, seen.time, header.acknowledged, log);
        self.read_history(seen.side, &header, log);
        let unanswered = &mut self.unanswered[seen.side];
        if log.delivery.marks.is_empty() {
            unanswered.drain(..unanswered.len().saturating_sub(MOST_UNANSWERED));
            unanswered.push_back((header.number, log.packet));
        }
        // Builds differ in a partial bunch's flags, which a sample without any cannot show.
        let other = Layout {
            partial_flags: 5 - layout.partial_flags,
            ..layout
        };
        let fits = |layout: Layout| layout.count_bunches(header.bunches).is_some();
        let layout = if !fits(layout) && fits(other) {
            other
        } else {
            layout
        };
        self.layout = Some(layout);
        let mut bits = header.bunches;
        if bits.at == bits.end {
            log.ledger.charge(Kind::ACKS, 0..seen.len);
            log.mark(Marks::UPKEEP);
        }
        while bits.at < bits.end {
            let start = bits.at;
            match layout.bunch(&mut bits) {
                Some(bunch) => self.take_bunch(seen.side, bunch, log),
                None => {
                    log.ledger.claim(start.div_ceil(8)..seen.len);
                    return;
                }
            }
        }
    }

    fn counts_loss(&self, _: usize) -> bool {
        self.layout.is_some()
    }

    fn counts_later_loss(&self) -> bool {
        self.layout.is_some()
    }

    fn fields(&self, seen: &Seen) -> Vec<Field> {
        let Some((layout, header)) = self
            .layout
            .and_then(|layout| Some((layout, layout.header(seen)?)))
        else {
            return Vec::new();
        };
        let at = layout.prefix_bits / 8;
        vec![
            Field::new("Sequence", at + 2, 3, header.number),
            Field::new("Acknowledges", at, 3, header.acknowledged),
        ]
    }

    fn header_len(&self, seen: &Seen) -> usize {
        self.layout
            .and_then(|layout| layout.header(seen))
            .map_or(0, |header| header.bunches.at / 8)
    }

    fn is_encrypted(&self) -> bool {
        self.layout.is_none()
    }
}
