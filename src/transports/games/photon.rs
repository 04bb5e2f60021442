//! Photon's reliable UDP. It descends from ENet, but shares no layout with it.

use crate::base::bytes::{Field, array, be32};
use crate::base::side::Side;
use crate::messages::engines::photon::Photon;
use crate::messages::{MessageKind, MessageReader, UnitFragment, UnitPiece};
use crate::transports::tracking::{Channels, Unacknowledged, message_key};
use crate::transports::{
    Body, Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol,
};

const HEADER_LEN: usize = 12;
const HAS_CRC: u8 = 0xcc;
const ACK: u8 = 1;
const CONNECT: u8 = 2;
const VERIFY_CONNECT: u8 = 3;
const DISCONNECT: u8 = 4;
const RELIABLE: u8 = 6;
const UNRELIABLE: u8 = 7;
const FRAGMENT: u8 = 8;
const UNSEQUENCED: u8 = 11;

struct PhotonCommand {
    kind: u8,
    channel: u8,
    is_reliable: bool,
    number: u32,
    at: usize,
    end: usize,
}

impl PhotonCommand {
    /// `None` if it carries nothing of the game's.
    fn data_at(&self) -> Option<usize> {
        let extra = match self.kind {
            RELIABLE => 0,
            UNRELIABLE | UNSEQUENCED => 4,
            FRAGMENT => 20,
            _ => return None,
        };
        Some(self.at + HEADER_LEN + extra).filter(|&at| at <= self.end)
    }
}

fn commands<'a>(seen: &'a FlowPacket) -> impl Iterator<Item = PhotonCommand> + 'a {
    let [_, _, flags, count] = array(seen.payload, 0).unwrap_or_default();
    let mut end = HEADER_LEN + if flags == HAS_CRC { 4 } else { 0 };
    (0..count).map_while(move |_| {
        let at = end;
        let [kind @ 1..=16, channel, flags, _] = array(seen.payload, at)? else {
            return None;
        };
        let len = be32(seen.payload, at + 4)? as usize;
        end = at + len;
        let command = PhotonCommand {
            kind,
            channel,
            is_reliable: flags & 1 == 1,
            number: be32(seen.payload, at + 8)?,
            at,
            end,
        };
        (len >= HEADER_LEN && end <= seen.len).then_some(command)
    })
}

struct PhotonTransport {
    is_whole: bool,
    channels: [Channels; 2],
    waiting: [Unacknowledged; 2],
    reader: MessageReader,
}

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["photon"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let parses = |seen: &FlowPacket| {
        commands(seen)
            .last()
            .is_some_and(|last| last.end == seen.len || !seen.is_whole())
    };
    let has_challenge = || {
        Side::BOTH.into_iter().any(|side| {
            flow.constant(side, |seen| be32(seen.payload, 8).map(u64::from))
                .is_some()
        })
    };
    if !flow.agrees(0.9, parses) || !has_challenge() {
        return None;
    }
    let reader = MessageReader::new(Box::new(Photon::new(flow.vocabulary)));
    Some(Box::new(PhotonTransport {
        is_whole: flow.packets.iter().all(FlowPacket::is_whole),
        channels: Default::default(),
        waiting: Default::default(),
        reader,
    }))
}

impl PhotonTransport {
    fn command(
        &mut self,
        seen: &FlowPacket,
        command: &PhotonCommand,
        out: &mut Observations,
    ) -> Option<()> {
        /// Each channel numbers its unreliable commands apart from its reliable ones.
        const UNRELIABLE_CHANNELS: u16 = 0x100;
        let word = |position: usize| be32(seen.payload, command.at + HEADER_LEN + 4 * position);
        let (channel, channels) = (u16::from(command.channel), &mut self.channels[seen.side]);
        let mut is_resend = false;
        if command.kind == ACK {
            out.round_trip(self.waiting[!seen.side].acknowledged(word(1)?.into(), seen.time));
            let (key, stamp) = (message_key(channel, word(0)?), word(1).map(u64::from));
            out.acknowledge(|sent, now| sent.acknowledged(key, stamp, now));
        } else if command.kind == UNRELIABLE {
            channels.arrive(
                UNRELIABLE_CHANNELS + channel,
                word(0)?.into(),
                32,
                false,
                out,
            );
        } else if command.is_reliable && command.kind != UNSEQUENCED {
            channels.stamp = be32(seen.payload, 4).map(u64::from);
            is_resend = channels.arrive(channel, command.number.into(), 32, true, out);
            // An acknowledgement echoes the sender's clock, which a resend does not share.
            self.waiting[seen.side].sent(be32(seen.payload, 4)?.into(), seen.time);
        }
        let Some(at) = command.data_at() else {
            out.ledger.charge(
                if command.kind == ACK {
                    MessageKind::ACKS
                } else {
                    MessageKind::UPKEEP
                },
                command.at..command.end,
            );
            return Some(());
        };
        let piece = UnitPiece {
            header_at: command.at,
            at,
            end: command.end,
            channel: command.channel,
            is_reliable: command.is_reliable,
            is_resend,
        };
        if command.kind == FRAGMENT {
            let fragment = UnitFragment {
                group: word(0)?.into(),
                count: word(1)?,
                index: word(2)?,
            };
            self.reader
                .fragment(seen.side, seen.payload, piece, fragment, &mut out.ledger);
        } else {
            self.reader
                .whole(seen.side, seen.payload, piece, &mut out.ledger);
        }
        Some(())
    }
}

impl Decoder for PhotonTransport {
    fn describe(&self) -> Description {
        Description {
            reads_messages: true,
            counts_loss: Side::BOTH.map(|side| self.is_whole && self.channels[side].has_numbers()),
            numbers_upkeep: false,
            ..Description::of("photon")
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let (mut has_commands, mut has_data) = (false, false);
        for command in commands(seen) {
            self.command(seen, &command, out);
            match command.kind {
                CONNECT | VERIFY_CONNECT => out.mark(Marks::HANDSHAKE),
                DISCONNECT => out.mark(Marks::GOODBYE),
                _ => {}
            }
            has_commands = true;
            has_data |= command.data_at().is_some();
        }
        self.channels[seen.side].end_datagram(out);
        if !has_commands {
            out.ledger.claim(0..seen.len);
        } else if !has_data {
            out.mark(Marks::UPKEEP);
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        let field = |command: PhotonCommand| {
            let name = match command.kind {
                ACK => "Ack",
                RELIABLE => "Reliable",
                UNRELIABLE => "Unreliable",
                FRAGMENT => "Fragment",
                UNSEQUENCED => "Unsequenced",
                _ => "Upkeep",
            };
            Field::new(
                name,
                command.at,
                command.end - command.at,
                format!("channel {}, no. {}", command.channel, command.number),
            )
        };
        commands(seen).map(field).collect()
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        let header_len = commands(seen)
            .find_map(|command| command.data_at())
            .unwrap_or(seen.len);
        Body::after(header_len, seen)
    }
}
