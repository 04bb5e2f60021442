//! One QUIC connection. Without keys only its Initial packets open, which time one round trip.

use super::cipher::CipherSuite;
use super::keys::{KeyLabel, Keys};
use super::quic_application::Application;
use super::quic_frames::{QuicFrame, frame};
use super::quic_numbers::{Gaps, InFlight};
use super::quic_packets::{
    DecryptedPacket, LONG_HEADER, LongHeader, LongKind, PacketKey, QuicVersion, counted,
    long_header, varint,
};
use super::{DecryptionCounts, DecryptionFailure, hello};
use crate::base::bytes::{ByteReader, Field};
use crate::base::side::Side;
use crate::base::units::{MICROSECOND, Nanos};
use crate::messages::{MessageKind, UnitPiece};
use crate::transports::{Decoder, Description, Flow, FlowPacket, Marks, Observations, Purpose};

/// Each stage has its own keys and numbers.
#[derive(Clone, Copy, PartialEq)]
enum PacketSpace {
    Initial,
    Handshake,
    Data,
}

/// What one end sends.
#[derive(Default)]
struct QuicSender {
    /// By stage: the start of its TLS messages, and its packets.
    tls: [Vec<u8>; 2],
    in_flight: [InFlight; 3],
    handshake_key: Option<PacketKey>,
    data_key: Option<PacketKey>,
    /// The lengths of the connection ids that it may send to. A short header does not state its own.
    id_lens: Vec<u8>,
    ack_delay_exponent: Option<u64>,
    gaps: Gaps,
}

impl QuicSender {
    fn may_send_to(&mut self, id_len: usize) {
        const LONGEST_ID: usize = 20;
        if id_len <= LONGEST_ID && !self.id_lens.contains(&(id_len as u8)) {
            self.id_lens.push(id_len as u8);
        }
    }

    /// Browsers send a hello's pieces in any order.
    fn add_tls(&mut self, stage: PacketSpace, offset: u64, data: &[u8]) {
        /// A hello with post-quantum keys and a ticket fits.
        const KEPT_BYTES: u64 = 8192;
        if let Some(tls) = self
            .tls
            .get_mut(stage as usize)
            .filter(|_| offset < KEPT_BYTES)
        {
            let place = offset as usize..offset as usize + data.len();
            tls.resize(tls.len().max(place.end), 0);
            tls[place].copy_from_slice(data);
        }
    }

    /// From the transport parameters in its hello or its encrypted extensions.
    fn stated_exponent(&self) -> Option<u64> {
        const TRANSPORT_PARAMETERS: u64 = 0x39;
        const ACK_DELAY_EXPONENT: u64 = 0x0a;
        let list = self
            .tls
            .iter()
            .find_map(|tls| hello::extension(tls, TRANSPORT_PARAMETERS))?;
        let mut reader = ByteReader::new(list, 0);
        let mut parameters =
            std::iter::from_fn(|| Some((varint(&mut reader)?, counted(&mut reader)?)));
        varint(&mut ByteReader::new(
            parameters.find(|(id, _)| *id == ACK_DELAY_EXPONENT)?.1,
            0,
        ))
    }

    fn ack_delay(&self, units: u64) -> Nanos {
        const USUAL_EXPONENT: u64 = 3;
        const LARGEST_EXPONENT: u64 = 20;
        let exponent = self
            .ack_delay_exponent
            .unwrap_or(USUAL_EXPONENT)
            .min(LARGEST_EXPONENT);
        (units as Nanos).saturating_mul(MICROSECOND << exponent)
    }
}

/// The decoder of one connection.
pub(super) struct Quic {
    keys: Keys,
    /// The client's side, and the connection id that it first sent to.
    client: Option<(Side, Vec<u8>)>,
    version: QuicVersion,
    senders: [QuicSender; 2],
    attempts: [DecryptionCounts; 2],
    application: Application,
    /// Without keys: whether a side's acknowledgement has given a round trip.
    has_timed: [bool; 2],
}

impl Quic {
    pub(super) fn new(keys: Keys, application: Application) -> Self {
        Self {
            keys,
            client: None,
            version: QuicVersion::default(),
            senders: Default::default(),
            attempts: Default::default(),
            application,
            has_timed: [false; 2],
        }
    }

    fn suite_id(&self) -> Option<u16> {
        hello::suite(&self.senders[!self.client.as_ref()?.0].tls[PacketSpace::Initial as usize])
    }

    fn key(&mut self, side: Side, stage: PacketSpace) -> Option<PacketKey> {
        let client = self.client.as_ref()?.0;
        let random = hello::random(&self.senders[client].tls[PacketSpace::Initial as usize])?;
        let of_client = side == client;
        let label = if stage == PacketSpace::Data {
            KeyLabel::Traffic { of_client }
        } else {
            KeyLabel::Handshake { of_client }
        };
        let secret = self.keys.get(random, label)?;
        self.attempts[side].has_key |= stage == PacketSpace::Data;
        PacketKey::new(
            CipherSuite::of_tls13(self.suite_id()?)?,
            self.version,
            secret,
        )
    }

    fn open_initial(
        &mut self,
        side: Side,
        header: &LongHeader,
        packet: &[u8],
        text: &mut Vec<u8>,
    ) -> Option<DecryptedPacket> {
        let mut open = |id: &[u8], of_client| {
            PacketKey::initial(header.version, id, of_client)?.open(packet, header.number_at, text)
        };
        if let Some(opened) = self
            .client
            .as_ref()
            .and_then(|(client, id)| open(id, side == *client))
        {
            return Some(opened);
        }
        // The first packet, the first after a Retry, or the first of another connection between the same ports.
        let opened = open(header.destination, true)?;
        self.client = Some((side, header.destination.to_vec()));
        self.senders = Default::default();
        self.application.forget_streams();
        Some(opened)
    }

    fn read_long(
        &mut self,
        seen: &FlowPacket,
        header: &LongHeader,
        packet: &[u8],
        out: &mut Observations,
    ) {
        let (side, text) = (seen.side, &mut Vec::new());
        let opened = match header.kind {
            LongKind::Initial => self
                .open_initial(side, header, packet, text)
                .map(|opened| (PacketSpace::Initial, opened)),
            LongKind::Handshake => {
                if self.senders[side].handshake_key.is_none() {
                    // The server may have changed to another version than the client began with.
                    self.version = header.version;
                    self.senders[side].handshake_key = self.key(side, PacketSpace::Handshake);
                }
                let key = self.senders[side].handshake_key.as_mut();
                key.and_then(|key| key.open(packet, header.number_at, text))
                    .map(|opened| (PacketSpace::Handshake, opened))
            }
            LongKind::EarlyData | LongKind::Retry => None,
        };
        self.senders[!side].may_send_to(header.source.len());
        self.senders[side].gaps.may_skip = true;
        match opened {
            Some((stage, opened)) => {
                // Packets of the handshake are dropped unanswered once it is over, which is no loss.
                let missed = out.amendments.len();
                self.read_frames(seen, stage, &opened, text, out);
                out.amendments.truncate(missed);
            }
            None if header.kind == LongKind::EarlyData => {
                out.ledger.charge(MessageKind::UNKNOWN, 0..packet.len())
            }
            None => out.ledger.charge(MessageKind::UPKEEP, 0..packet.len()),
        }
    }

    /// Returns whether the packet is known to hold none of the application's data.
    fn read_short(&mut self, seen: &FlowPacket, packet: &[u8], out: &mut Observations) -> bool {
        let (side, text) = (seen.side, &mut Vec::new());
        if self.senders[side].data_key.is_none() {
            self.senders[side].data_key = self.key(side, PacketSpace::Data);
        }
        if self.attempts[side].opened == 0 || self.senders[side].gaps.may_skip {
            self.read_handshake();
        }
        let sender = &mut self.senders[side];
        let highest = sender.data_key.as_ref().and_then(|key| key.highest);
        let opened = sender.data_key.as_mut().and_then(|key| {
            sender
                .id_lens
                .iter()
                .find_map(|&id_len| key.open(packet, 1 + usize::from(id_len), text))
        });
        let Some(opened) = opened else {
            self.attempts[side].failed += 1;
            sender.gaps.may_skip = true;
            self.senders[!side].in_flight[PacketSpace::Data as usize].forget();
            out.ledger.charge(MessageKind::UNKNOWN, 0..packet.len());
            return false;
        };
        self.attempts[side].opened += 1;
        if sender
            .gaps
            .track(opened.number, highest < Some(opened.number), out)
        {
            out.ledger.charge(MessageKind::RESENT, 0..packet.len());
            return false;
        }
        !self.read_frames(seen, PacketSpace::Data, &opened, text, out)
    }

    /// Whether a side's bytes are one whole packet with a short header. `None` before there is a key to try.
    pub(super) fn opens(&mut self, side: Side, packet: &[u8]) -> Option<bool> {
        let QuicSender {
            data_key, id_lens, ..
        } = &mut self.senders[side];
        let key = data_key
            .as_mut()
            .filter(|_| self.attempts[side].opened > 0)?;
        Some(id_lens.iter().any(|&id_len| {
            key.open(packet, 1 + usize::from(id_len), &mut Vec::new())
                .is_some()
        }))
    }

    /// Whether the bytes start like a packet whose number is among the next. This costs far less than to open one.
    pub(super) fn may_be_next(&self, side: Side, bytes: &[u8]) -> bool {
        let QuicSender {
            data_key, id_lens, ..
        } = &self.senders[side];
        let is_next = |key: &PacketKey| {
            id_lens
                .iter()
                .any(|&id_len| key.has_near_number(bytes, 1 + usize::from(id_len)))
        };
        bytes.first().is_some_and(|first| first & LONG_HEADER == 0)
            && data_key.as_ref().is_some_and(is_next)
    }

    /// Takes from the handshake what reading the data needs.
    fn read_handshake(&mut self) {
        let Some((client, _)) = self.client else {
            return;
        };
        let chosen =
            hello::names_http3(&self.senders[!client].tls[PacketSpace::Handshake as usize]);
        let offered =
            || hello::names_http3(&self.senders[client].tls[PacketSpace::Initial as usize]);
        self.application.is_http3 = chosen.or_else(offered).unwrap_or(true);
        for sender in &mut self.senders {
            sender.ack_delay_exponent = sender.stated_exponent();
        }
    }

    /// Returns whether there may be data of the application among them.
    fn read_frames(
        &mut self,
        seen: &FlowPacket,
        stage: PacketSpace,
        opened: &DecryptedPacket,
        text: &[u8],
        out: &mut Observations,
    ) -> bool {
        let (side, mut at, mut asks_for_ack, mut has_data) = (seen.side, 0, false, false);
        out.ledger.offset += opened.text_at;
        if stage == PacketSpace::Data {
            out.ledger.reveal(text);
        }
        while let Some((frame, end)) = frame(text, at) {
            let piece = |data: &[u8]| UnitPiece {
                header_at: at,
                at: end - data.len(),
                end,
                ..UnitPiece::default()
            };
            asks_for_ack |= !matches!(frame, QuicFrame::Padding | QuicFrame::Ack { .. });
            has_data |= matches!(frame, QuicFrame::Stream { .. } | QuicFrame::Datagram(_));
            match frame {
                QuicFrame::Padding => out.ledger.charge(MessageKind::PADDING, at..end),
                QuicFrame::Ack { delay, ranges } => {
                    let delay = self.senders[side].ack_delay(delay);
                    self.senders[!side].in_flight[stage as usize]
                        .acknowledged(&ranges, delay, seen.time, out);
                    out.ledger.charge(MessageKind::ACKS, at..end);
                }
                QuicFrame::Stream { id, offset, data } if stage == PacketSpace::Data => self
                    .application
                    .stream(side, (id, offset), data, piece(data), out),
                QuicFrame::Datagram(data) if stage == PacketSpace::Data => {
                    self.application.datagram(side, text, piece(data), out)
                }
                upkeep => {
                    match upkeep {
                        QuicFrame::Crypto { offset, data } => {
                            self.senders[side].add_tls(stage, offset, data)
                        }
                        QuicFrame::Close { code, reason } => {
                            out.close(Marks::GOODBYE, seen.time, format!("code {code}"), reason)
                        }
                        QuicFrame::NewId { len } => self.senders[!side].may_send_to(len.into()),
                        _ => {}
                    }
                    out.ledger.charge(MessageKind::UPKEEP, at..end);
                }
            }
            at = end;
        }
        let is_understood = at == text.len();
        if !is_understood {
            out.ledger.charge(MessageKind::UNKNOWN, at..text.len());
            self.senders[!side].in_flight[stage as usize].forget();
        }
        self.senders[side].in_flight[stage as usize].sent(
            opened.number,
            seen.time,
            asks_for_ack,
            out,
        );
        has_data || !is_understood
    }
}

pub(crate) fn without_keys() -> Box<dyn Decoder> {
    Box::new(Quic::new(Keys::default(), Application::new()))
}

pub(super) fn unlock(start: &Flow, keys: &Keys) -> Result<Box<dyn Decoder>, DecryptionFailure> {
    let (mut trial, mut out) = (
        Quic::new(keys.clone(), Application::sampling()),
        Observations::default(),
    );
    for seen in start.packets {
        out.ledger.offset = 0;
        trial.track(seen, &mut out);
    }
    match trial.describe().failure {
        Some(why) if trial.attempts.iter().all(|side| side.opened == 0) => Err(why),
        _ => Ok(Box::new(Quic::new(
            keys.clone(),
            trial.application.recognised(start),
        ))),
    }
}

impl Decoder for Quic {
    fn describe(&self) -> Description {
        let opened = self.attempts.map(DecryptionCounts::mostly_opened);
        let has_keys = self.keys.are_given;
        Description {
            purpose: Purpose::Unknown,
            counts_loss: opened,
            gaps_are_loss: Side::BOTH
                .map(|side| !has_keys || opened[side] && self.senders[side].gaps.are_loss),
            counts_later_loss: [opened == [true; 2]; 2],
            needs_payloads: has_keys,
            reads_messages: has_keys,
            is_encrypted: true,
            failure: match self.suite_id() {
                None => Some(DecryptionFailure::NoHandshake),
                Some(id) if CipherSuite::of_tls13(id).is_none() => {
                    Some(DecryptionFailure::OtherCipher)
                }
                Some(_) => DecryptionCounts::failure(self.attempts),
            },
            ..self.application.describe(Description::of("quic"))
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let (mut at, mut is_upkeep) = (0, true);
        while let Some(header) = long_header(&seen.payload[at..]) {
            if header.kind == LongKind::Initial || self.keys.are_given {
                out.ledger.offset = at;
                self.read_long(seen, &header, &seen.payload[at..at + header.len], out);
            }
            is_upkeep &= header.kind != LongKind::EarlyData;
            if header.kind == LongKind::Initial {
                out.mark(Marks::HANDSHAKE);
            }
            at += header.len;
        }
        if !self.keys.are_given {
            // Later answers wait for the key exchange to be computed.
            if self.has_timed[seen.side] {
                out.delivery.round_trip_micros = 0;
            }
            self.has_timed[seen.side] |= out.delivery.round_trip_micros > 0;
            return;
        }
        out.ledger.offset = at;
        match &seen.payload[at..] {
            rest if at > 0 && rest.iter().all(|&byte| byte == 0) => {
                out.ledger.charge(MessageKind::PADDING, 0..rest.len())
            }
            rest => is_upkeep &= self.read_short(seen, rest, out),
        }
        if is_upkeep {
            out.mark(Marks::UPKEEP);
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        let (mut fields, mut at) = (Vec::new(), 0);
        while let Some(header) = long_header(&seen.payload[at..]) {
            fields.push(Field::new(
                "Packet",
                at,
                header.number_at,
                format!("{:?}, {} bytes", header.kind, header.len),
            ));
            at += header.len;
        }
        if seen
            .payload
            .get(at)
            .is_some_and(|&first| first != 0 && first & LONG_HEADER == 0)
        {
            fields.push(Field::new(
                "Packet",
                at,
                1,
                format!("Data, {} bytes", seen.len.saturating_sub(at)),
            ));
        }
        fields
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::ids::PacketId;

    /// Damage to a packet never gets past its tag, so the frames are damaged behind the decryption.
    #[test]
    fn damaged_frames_are_accounted_for_once() {
        let sound = const_hex::decode(concat!(
            "0210050101020306000401000000",
            "0e020004405400073103000102",
            "0a0003404100",
            "18010004aabbccdd00000000000000000000000000000000",
            "1c00000141",
            "0000",
            "300001020304"
        ))
        .unwrap();
        let (mut random, mut quic, mut out) = (
            fastrand::Rng::with_seed(1),
            Quic::new(Keys::default(), Application::new()),
            Observations::default(),
        );
        quic.client = Some((Side::First, Vec::new()));
        let mut bits = 0;
        for number in 0..30_000 {
            let mut text = sound[random.usize(..2) * random.usize(..sound.len())..].to_vec();
            for _ in 0..random.usize(..4) {
                let at = random.usize(..text.len());
                text[at] = [random.u8(..), 0xff, random.u8(..0x32)][random.usize(..3)];
            }
            let seen = FlowPacket {
                side: Side::BOTH[random.usize(..2)],
                time: number as Nanos,
                ..FlowPacket::default()
            };
            let stage = [
                PacketSpace::Initial,
                PacketSpace::Handshake,
                PacketSpace::Data,
            ][random.usize(..3)];
            out.ledger
                .begin(PacketId(number as u32), seen.side, seen.time);
            quic.read_frames(
                &seen,
                stage,
                &DecryptedPacket { number, text_at: 0 },
                &text,
                &mut out,
            );
            quic.read_handshake();
            out.ledger.end(text.len());
            bits += text.len() as u64 * 8;
        }
        assert_eq!(
            out.ledger
                .tallies
                .iter()
                .flatten()
                .map(|tally| tally.bits)
                .sum::<u64>(),
            bits
        );
    }
}
