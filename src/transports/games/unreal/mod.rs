//! Unreal Engine's net driver, from 4.22 on: a numbered packet of bunches, each on a channel, all counted in bits.

mod names;
mod packets;

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::base::bytes::Field;
use crate::base::side::Side;
use crate::messages::names::{MessageLabel, Word, WordPosition};
use crate::messages::{MessageKind, Span};
use crate::transports::tracking::{Arrival, Counter, NumberAndAck, distance, message_key};
use crate::transports::{
    Body, Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol,
};
use names::Exports;
use packets::{Bunch, CHANNEL_NUMBER_BITS, NUMBER_BITS, UnrealHeader, UnrealLayout};

const CONTROL_CHANNEL: u64 = 0;
const LONGEST_HANDSHAKE: usize = 80;

/// The bunches in the sample, if nearly all of it parses and is numbered.
fn score(layout: UnrealLayout, flow: &Flow) -> Option<usize> {
    let (mut bunches, mut failures) = (0, 0);
    for seen in flow.packets.iter().filter(|seen| seen.is_whole()) {
        match layout
            .header(seen)
            .and_then(|header| layout.count_bunches(header.bunches))
        {
            Some(count) => bunches += count,
            None if layout.is_handshake(seen) && seen.len <= LONGEST_HANDSHAKE => {}
            None if failures > 0 => return None,
            None => failures += 1,
        }
    }
    let is_numbered = flow.is_numbered(NUMBER_BITS, |seen| Some(layout.header(seen)?.number));
    (bunches >= crate::transports::MIN_EVIDENCE && is_numbered).then_some(bunches)
}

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
    [initial.side, challenge.side, response.side] == [Side::First, Side::Second, Side::First]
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

struct UnrealChannel {
    kind: MessageKind,
    reliable: [Counter; 2],
    unfinished_bits: [u32; 2],
    /// Its first message has begun, but has not yet said what its actor is.
    awaits_class: bool,
    /// The message that opens a channel spawns its actor, and has a row apart from the updates.
    spawn: MessageKind,
    /// By side, whether that message has begun and not ended.
    is_spawning: [bool; 2],
}

#[derive(Default)]
struct Unreal {
    /// `None` where all after the handshake is encrypted or compressed.
    layout: Option<UnrealLayout>,
    numbers: NumberAndAck,
    /// By side, the numbers and ids of the packets that have not been answered for.
    unanswered: [VecDeque<(u64, u32)>; 2],
    channels: HashMap<u64, UnrealChannel>,
    exports: Exports,
}

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["unreal"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    const MAGIC_BITS: [usize; 6] = [0, 4, 8, 16, 24, 32];
    const SESSION_BITS: usize = 5;
    if !flow
        .packets
        .iter()
        .all(|seen| !seen.is_whole() || seen.payload.last().is_some_and(|&last| last != 0))
    {
        return None;
    }
    let mut best: Option<(usize, UnrealLayout)> = None;
    for prefix_bits in MAGIC_BITS
        .into_iter()
        .flat_map(|magic| [magic + SESSION_BITS, magic])
    {
        for variant in 0..8 {
            let layout = UnrealLayout {
                prefix_bits,
                has_info_bit: variant & 4 == 0,
                partial_flags: 3 - (variant >> 1 & 1),
                server: !Side::BOTH[variant & 1],
            };
            if let Some(score) = score(layout, flow)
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
    fn read_history(&mut self, side: Side, header: &UnrealHeader, out: &mut Observations) {
        while let Some((number, id)) = self.unanswered[!side]
            .pop_front_if(|(number, _)| distance(*number, header.acknowledged, NUMBER_BITS) >= 0)
        {
            let mut history = header.history;
            let age = distance(number, header.acknowledged, NUMBER_BITS) as usize;
            if history.skip(age).and_then(|()| history.flag()) == Some(false) {
                out.amend_peers(id, Marks::LOST_LATER, true);
            } else {
                out.acknowledge(|sent, now| sent.acknowledged_stamps(|it| it == number, now));
            }
        }
    }

    fn take_bunch(
        &mut self,
        side: Side,
        packet_number: u64,
        mut bunch: Bunch,
        out: &mut Observations,
    ) {
        if bunch.closes && bunch.channel == CONTROL_CHANNEL {
            out.mark(Marks::GOODBYE);
        }
        let (index, ledger) = (bunch.channel, &mut out.ledger);
        let name = || {
            if index == CONTROL_CHANNEL {
                "control channel".to_owned()
            } else {
                format!("channel {index}")
            }
        };
        let channel = self.channels.entry(index).or_insert_with(|| {
            let kind = ledger.kinds.get(index, name);
            UnrealChannel {
                kind,
                reliable: Default::default(),
                unfinished_bits: [0; 2],
                awaits_class: false,
                spawn: kind,
                is_spawning: [false; 2],
            }
        });
        let arrival = bunch.reliable_number.map(|number| {
            let arrival = channel.reliable[side].arrive(number, CHANNEL_NUMBER_BITS, out);
            arrival.log_reliable(message_key(index, number), Some(packet_number), out);
            arrival
        });
        let ledger = &mut out.ledger;
        let is_resend = arrival == Some(Arrival::Repeat);
        let (body_bit, bits) = (
            bunch.payload.at as u32,
            bunch.start as u32..bunch.payload.end as u32,
        );
        if !is_resend && index != CONTROL_CHANNEL {
            if bunch.opens && bunch.starts_message {
                // A channel is used again for another actor.
                channel.kind = ledger.kinds.get((index, out.packet), name);
                channel.spawn = ledger.kinds.get(("spawn", index, out.packet), || {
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
                    let class = Word::new(WordPosition::Code, class);
                    let spawn = MessageLabel::own("spawn ").then(class.clone());
                    ledger.kinds.relabel(channel.spawn, spawn);
                    ledger.kinds.relabel(channel.kind, MessageLabel::of(class));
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
            out.mark(if is_resend {
                Marks::RESEND
            } else {
                Marks::RELIABLE
            });
        }
    }
}

impl Decoder for Unreal {
    fn describe(&self) -> Description {
        let is_read = self.layout.is_some();
        Description {
            may_change: !is_read,
            reads_messages: is_read,
            counts_loss: [is_read; 2],
            counts_later_loss: [is_read; 2],
            is_encrypted: !is_read,
            ..Description::of("unreal")
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        /// As many as the longest history holds.
        const MOST_UNANSWERED: usize = 256;
        let Some(layout) = self.layout else { return };
        let Some(header) = layout.header(seen) else {
            out.ledger.charge(
                if layout.is_handshake(seen) {
                    MessageKind::UPKEEP
                } else {
                    MessageKind::UNKNOWN
                },
                0..seen.len,
            );
            out.delivery
                .marks
                .set(Marks::HANDSHAKE, layout.is_handshake(seen));
            return out.mark(Marks::UPKEEP);
        };
        self.numbers
            .number(seen.side, seen.time, header.number, NUMBER_BITS, out);
        self.numbers
            .ack(seen.side, seen.time, header.acknowledged, out);
        self.read_history(seen.side, &header, out);
        let unanswered = &mut self.unanswered[seen.side];
        if out.delivery.marks.is_empty() {
            unanswered.drain(..unanswered.len().saturating_sub(MOST_UNANSWERED));
            unanswered.push_back((header.number, out.packet));
        }
        // Builds differ in a partial bunch's flags, which a sample without any cannot show.
        let other = UnrealLayout {
            partial_flags: 5 - layout.partial_flags,
            ..layout
        };
        let fits = |layout: UnrealLayout| layout.count_bunches(header.bunches).is_some();
        let layout = if !fits(layout) && fits(other) {
            other
        } else {
            layout
        };
        self.layout = Some(layout);
        let mut bits = header.bunches;
        if bits.at == bits.end {
            out.ledger.charge(MessageKind::ACKS, 0..seen.len);
            out.mark(Marks::UPKEEP);
        }
        while bits.at < bits.end {
            let start = bits.at;
            match layout.bunch(&mut bits) {
                Some(bunch) => self.take_bunch(seen.side, header.number, bunch, out),
                None => {
                    out.ledger.claim(start.div_ceil(8)..seen.len);
                    return;
                }
            }
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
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

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        let header_len = self
            .layout
            .and_then(|layout| layout.header(seen))
            .map_or(0, |header| header.bunches.at / 8);
        Body::after(header_len, seen)
    }
}
