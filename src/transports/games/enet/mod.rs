//! ENet 1.3. Its datagrams have no number, so loss is estimated from the counters of the commands in them.

mod commands;

use crate::base::bytes::be32;
use crate::base::bytes::{Field, be16};
use crate::base::side::Side;
use crate::base::units::{MILLISECOND, Nanos, TimeRange};
use crate::messages::engines::{self, choice, godot3::Godot3, plain::ByChannel};
use crate::messages::{Engine, MessageKind, MessageReader};
use crate::transports::declared::Carrier;
use crate::transports::declared_decoders::declared_or;
use crate::transports::tracking::{
    Arrival, Counter, MAX_GAP, Packing, Unacknowledged, distance, message_key,
};
use crate::transports::{
    Body, Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol,
};
use commands::{
    ACK, CONNECT, DIALECTS, DISCONNECT, Dialect, EnetCommand, UNRELIABLE, UNRELIABLE_FRAGMENT,
    UNSEQUENCED, VERIFY_CONNECT, commands,
};

#[derive(Default)]
struct EnetChannel {
    id: u8,
    reliable: Counter,
    /// The last unreliable command's two numbers. The second restarts whenever the first moves.
    unreliable: Option<(u16, u16)>,
    /// The sender's `last_gap` when the last reliable command was seen.
    gap_before_reliable: Option<u32>,
    /// The sender's `unreadable` when the last reliable, and the last unreliable, command was seen.
    unreadable_before: [u64; 2],
}

#[derive(Default)]
struct EnetSender {
    is_whole: bool,
    channels: Vec<EnetChannel>,
    unsequenced: Counter,
    /// The last packet that showed unreliable commands missing.
    last_gap: Option<u32>,
    /// Datagrams with unreliable commands, and the most that each held on one channel.
    packing: Packing,
    /// The same for reliable commands, with how many of them this datagram has brought, and its longest gap.
    reliable_packing: Packing,
    reliable_in_datagram: (u64, u64),
    /// The sent time of the newest reliable command.
    newest_sent_time: Option<u16>,
    waiting: Unacknowledged,
    datagrams: u64,
    /// Compressed datagrams, which may hold the commands that seem to be missing.
    unreadable: u64,
    unreadable_before_unsequenced: u64,
    /// Datagrams that gaps show as lost, and the gaps among reliable commands, which no sender discards.
    missing: u64,
    reliable_gaps: u64,
    /// From its quickest round trip to its slowest.
    trips: Option<TimeRange>,
}

struct Enet {
    dialect: Dialect,
    senders: [EnetSender; 2],
    reader: MessageReader,
}

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["enet", "godot"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let parses = |seen: &FlowPacket, dialect: Dialect| {
        commands(seen, dialect)
            .last()
            .is_some_and(|last| last.end == seen.len || !seen.is_whole())
    };
    // The first of the best, since the fork's timed datagrams pass for compressed ones.
    let dialect = DIALECTS.into_iter().rev().max_by_key(|&dialect| {
        flow.packets
            .iter()
            .filter(|seen| parses(seen, dialect))
            .count()
    })?;
    let agrees = flow.agrees(0.9, |seen| {
        parses(seen, dialect) || dialect.is_compressed(seen)
    }) && flow.agrees(0.3, |seen| parses(seen, dialect))
        && flow.agrees(0.0, |seen| seen.is_whole() && parses(seen, dialect));
    if !agrees {
        return None;
    }
    // Fixed-size packets with a constant header can parse by chance, but their numbers would not move.
    let all_commands = flow.packets.iter().flat_map(|seen| commands(seen, dialect));
    let mut numbers: Vec<_> = all_commands
        .map(|command| (command.reliable_number, command.second_word))
        .collect();
    numbers.sort_unstable();
    numbers.dedup();
    let senders = Side::BOTH.map(|side| EnetSender {
        is_whole: flow.side(side).all(FlowPacket::is_whole),
        ..EnetSender::default()
    });
    (numbers.len() >= 3).then(|| {
        Box::new(Enet {
            dialect,
            senders,
            reader: MessageReader::new(declared_or(flow, Carrier::Enet, || engine(flow, dialect))),
        }) as _
    })
}

fn engine(flow: &Flow, dialect: Dialect) -> Box<dyn Engine> {
    let mut units = Vec::new();
    for seen in flow.packets.iter().filter(|seen| seen.is_whole()) {
        let whole = commands(seen, dialect)
            .filter(|command| command.carries_data() && !command.is_fragment());
        units.extend(whole.map(|command| command.piece(false).unit(seen.side, seen.payload)));
    }
    if units.iter().any(|unit| unit.channel > 0) && engines::fits(&mut Godot3::default(), &units) {
        Box::new(Godot3::default())
    } else {
        choice::any_engine(&units, flow.vocabulary).unwrap_or_else(|| Box::new(ByChannel))
    }
}

impl EnetSender {
    fn channel(&mut self, id: u8) -> &mut EnetChannel {
        let known = self
            .channels
            .iter()
            .position(|channel| channel.id == id)
            .unwrap_or(self.channels.len());
        if known == self.channels.len() {
            self.channels.push(EnetChannel {
                id,
                ..EnetChannel::default()
            });
        }
        &mut self.channels[known]
    }

    /// Returns whether it has been seen before.
    fn reliable(
        &mut self,
        command: &EnetCommand,
        sent_time: Option<u16>,
        out: &mut Observations,
    ) -> bool {
        let (last_gap, unreadable) = (self.last_gap, self.unreadable);
        let channel = self.channel(command.channel);
        // A datagram that held both kinds of command has been counted by its unreliable one.
        let is_counted = std::mem::replace(&mut channel.gap_before_reliable, last_gap) != last_gap;
        let is_hidden =
            std::mem::replace(&mut channel.unreadable_before[0], unreadable) != unreadable;
        let arrival = channel
            .reliable
            .arrive(command.reliable_number.into(), 16, out);
        if sent_time.is_some() {
            let key = message_key(command.channel, command.reliable_number);
            arrival.log_reliable(key, sent_time.map(u64::from), out);
        }
        match arrival {
            Arrival::Repeat => {
                out.mark(Marks::RESEND);
                return true;
            }
            Arrival::New(skipped) => {
                let (new, missing) = &mut self.reliable_in_datagram;
                *new += 1;
                if skipped > 0 && !is_hidden {
                    self.reliable_gaps += 1;
                    *missing = (*missing).max(if is_counted { 0 } else { skipped });
                }
                self.newest_sent_time = sent_time.or(self.newest_sent_time);
            }
            // A resend is stamped anew, so one stamped before the newest command only came late.
            Arrival::Late(gap) => {
                let stamps = sent_time.zip(self.newest_sent_time);
                if stamps.is_some_and(|(own, newest)| distance(own.into(), newest.into(), 16) > 0) {
                    self.reliable_gaps = self.reliable_gaps.saturating_sub(1);
                    out.came_late(Some(gap.packet));
                }
            }
        }
        out.mark(Marks::RELIABLE);
        false
    }

    /// How many commands are missing before this one.
    fn unreliable(&mut self, command: &EnetCommand, out: &mut Observations) -> u64 {
        let (last_gap, unreadable) = (self.last_gap, self.unreadable);
        let channel = self.channel(command.channel);
        let is_hidden =
            std::mem::replace(&mut channel.unreadable_before[1], unreadable) != unreadable;
        let now = (command.reliable_number, command.second_word);
        let ahead = match channel.unreliable {
            None => 1,
            Some((reliable, last)) if reliable == now.0 => distance(last.into(), now.1.into(), 16),
            Some((reliable, _))
                if (-MAX_GAP..0).contains(&distance(reliable.into(), now.0.into(), 16)) =>
            {
                -1
            }
            Some(_) => now.1.into(),
        };
        if (-16..0).contains(&ahead) {
            out.came_late(last_gap);
            return 0;
        }
        channel.unreliable = Some(now);
        if (1..=MAX_GAP).contains(&ahead) && !is_hidden {
            ahead as u64 - 1
        } else {
            0
        }
    }

    /// How many commands are missing before this one.
    fn unsequenced(&mut self, command: &EnetCommand, out: &mut Observations) -> u64 {
        let is_hidden = std::mem::replace(&mut self.unreadable_before_unsequenced, self.unreadable)
            != self.unreadable;
        match self.unsequenced.arrive(command.second_word.into(), 16, out) {
            Arrival::New(skipped) if !is_hidden => return skipped,
            Arrival::Late(gap) => out.came_late(Some(gap.packet)),
            _ => {}
        }
        0
    }
}

impl Enet {
    /// When round trips vary, ENet's throttle discards unreliable commands after it has numbered them. A lossy path
    /// would take its share of the sender's reliable commands and acknowledgements too.
    fn gaps_are_loss(&self, side: Side) -> bool {
        /// The throttle acts on round trips, so with fewer it has hardly moved.
        const FEWEST_ROUND_TRIPS: u64 = 20;
        /// Of the signs that so many lost datagrams would leave, the share that must show.
        const LEAST_SHARE: f64 = 0.25;
        let (sender, peer) = (&self.senders[side], &self.senders[!side]);
        let expected =
            sender.missing as f64 / sender.datagrams.max(1) as f64 * peer.waiting.answered as f64;
        let signs = sender.reliable_gaps + peer.waiting.unanswered;
        peer.waiting.answered < FEWEST_ROUND_TRIPS || signs as f64 > LEAST_SHARE * expected
    }

    /// Behind a full queue the throttle surely acts, and packets of the other direction go unanswered too. Then only a
    /// missing reliable command shows that gaps are loss.
    fn may_be_throttled(&self, side: Side) -> bool {
        const QUEUE: Nanos = 500 * MILLISECOND;
        let sender = &self.senders[side];
        let has_queued = self
            .senders
            .iter()
            .any(|it| it.trips.is_some_and(|trips| trips.len() > QUEUE));
        has_queued && sender.missing > 0 && sender.reliable_gaps == 0
    }
}

impl Decoder for Enet {
    fn describe(&self) -> Description {
        Description {
            counts_loss: Side::BOTH.map(|side| {
                let it = &self.senders[side];
                it.is_whole && it.unreadable * 4 <= it.datagrams && !self.may_be_throttled(side)
            }),
            discards_numbered: true,
            gaps_are_loss: Side::BOTH
                .map(|side| self.gaps_are_loss(side) && !self.may_be_throttled(side)),
            numbers_upkeep: false,
            may_change: self.reader.layer().is_none(),
            reads_messages: true,
            ..Description::of("enet").carrying(self.reader.layer())
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let (sender, receiver) = seen.side.own_and_peer(&mut self.senders);
        let (mut missing, mut run, mut longest_run, mut has_data) = (0, (0, 0), 0, false);
        sender.datagrams += 1;
        if self.dialect.is_compressed(seen) {
            sender.unreadable += 1;
            out.ledger.claim(0..seen.len);
            return;
        }
        let mut sent_time = self.dialect.sent_time(seen);
        for command in commands(seen, self.dialect) {
            // Its answer is no acknowledgement.
            sent_time = sent_time.filter(|_| command.kind != CONNECT);
            let mut is_resend = false;
            match (command.kind, be32(seen.payload, command.at + 4)) {
                (CONNECT | VERIFY_CONNECT, _) => out.mark(Marks::HANDSHAKE),
                (DISCONNECT, Some(data @ 1..)) => {
                    out.close(Marks::GOODBYE, seen.time, format!("code {data}"), &[])
                }
                (DISCONNECT, _) => out.mark(Marks::GOODBYE),
                _ => {}
            }
            match command.kind {
                ACK => {
                    let echoed = be16(seen.payload, command.at + 6);
                    let trip = echoed
                        .and_then(|time| receiver.waiting.acknowledged(time.into(), seen.time));
                    out.round_trip(trip);
                    receiver.trips = trip
                        .map(|it| TimeRange::new(it, it))
                        .into_iter()
                        .chain(receiver.trips)
                        .reduce(TimeRange::union);
                    let key = message_key(command.channel, command.second_word);
                    out.acknowledge(|sent, now| sent.acknowledged(key, echoed.map(u64::from), now));
                }
                _ if command.wants_ack => is_resend = sender.reliable(&command, sent_time, out),
                // Leaving at once asks for no acknowledgement, yet takes a reliable number. A last ping may follow it.
                DISCONNECT => sender
                    .channel(command.channel)
                    .reliable
                    .resume_at(u64::from(command.reliable_number) + 1),
                UNRELIABLE | UNRELIABLE_FRAGMENT => {
                    missing = missing.max(sender.unreliable(&command, out))
                }
                UNSEQUENCED => missing = missing.max(sender.unsequenced(&command, out)),
                _ => {}
            }
            if !command.carries_data() {
                out.ledger.charge(
                    if command.kind == ACK {
                        MessageKind::ACKS
                    } else {
                        MessageKind::UPKEEP
                    },
                    command.at..command.end,
                );
            } else {
                has_data = true;
                if !command.is_fragment() {
                    self.reader.whole(
                        seen.side,
                        seen.payload,
                        command.piece(is_resend),
                        &mut out.ledger,
                    );
                } else if let Some(fragment) = command.fragment(seen.payload) {
                    self.reader.fragment(
                        seen.side,
                        seen.payload,
                        command.piece(is_resend),
                        fragment,
                        &mut out.ledger,
                    );
                }
                if !command.wants_ack {
                    run = (
                        command.channel,
                        if run.0 == command.channel {
                            run.1 + 1
                        } else {
                            1
                        },
                    );
                    longest_run = longest_run.max(run.1);
                }
            }
        }
        sender.packing.track(longest_run, missing, out);
        let (new, skipped) = std::mem::take(&mut sender.reliable_in_datagram);
        sender.reliable_packing.track(new, skipped, out);
        if missing > 0 {
            sender.last_gap = Some(out.packet);
        }
        sender.missing += u64::from(out.delivery.lost);
        if let Some(time) = sent_time {
            sender.waiting.sent(time.into(), seen.time);
        }
        if !has_data {
            out.mark(Marks::UPKEEP);
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        let field = |command: EnetCommand| {
            let EnetCommand {
                channel,
                reliable_number,
                second_word,
                ..
            } = command;
            let value = match command.kind {
                _ if channel == 0xff => format!("no. {reliable_number}"),
                UNRELIABLE | UNRELIABLE_FRAGMENT | UNSEQUENCED => {
                    format!("channel {channel}, no. {second_word}")
                }
                _ => format!("channel {channel}, no. {reliable_number}"),
            };
            Field::new(command.name(), command.at, command.end - command.at, value)
        };
        let peer = be16(seen.payload, 0).map(|word| Field::new("Peer", 0, 2, word & 0x0fff));
        commands(seen, self.dialect)
            .map(field)
            .chain(peer)
            .collect()
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        let header_len = commands(seen, self.dialect)
            .find(EnetCommand::carries_data)
            .map_or(seen.len, |first| first.data_at);
        Body::after(header_len, seen)
    }
}
