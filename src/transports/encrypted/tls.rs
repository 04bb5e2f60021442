//! TLS 1.2 and 1.3 on a TCP stream, with a game's messages inside. Each byte of text lies where its ciphertext does, so
//! messages are charged to the packets that carried them.

use super::cipher::CipherSuite;
use super::hello::{self, CLIENT_HELLO, Random, SERVER_HELLO};
use super::keys::{KeyLabel, Keys};
use super::tls_records::{APPLICATION_DATA, CHANGE_CIPHER, HANDSHAKE, HEADER_LEN, RecordKey};
use super::{DecryptionCounts, DecryptionFailure};
use crate::base::bytes::{Field, be16};
use crate::base::side::Side;
use crate::messages::{InOrder, Ledger, MessageKind, ReassemblyBuffer};
use crate::transports::declared::Carrier;
use crate::transports::streams::framed::FramedStreams;
use crate::transports::streams::reader::{StreamPiece, StreamReader};
use crate::transports::streams::{self, tcp, tcp_stream};
use crate::transports::{Decoder, Description, Flow, FlowPacket, Observations, Purpose};

/// After a hole, so many records may be missing: as many as a busy game sends in several seconds.
const MOST_SKIPPED: u64 = 512;
/// Guesses at a record's number that a direction starts with. Each record that opens earns another.
const FIRST_GUESSES: u64 = 4 * MOST_SKIPPED;
/// With fewer records than this, a direction of TLS 1.3 may not have got past its handshake.
const HANDSHAKE_RECORDS: u64 = 8;

/// The length of the record that starts here, with its header.
fn record_len(bytes: &[u8]) -> Option<usize> {
    const LONGEST_BODY: usize = (1 << 14) + 2048;
    let len = usize::from(be16(bytes, 3)?);
    (matches!(bytes, [20..=24, 3, 0..=3, ..]) && len <= LONGEST_BODY).then_some(HEADER_LEN + len)
}

#[derive(Default)]
struct TlsDirection {
    stream: ReassemblyBuffer,
    key: Option<RecordKey>,
    has_changed_cipher: bool,
    /// Whether bytes have gone missing since the last record that opened, and since the last text that was handed on.
    lost_count: bool,
    lost_text: bool,
    guesses_made: u64,
    attempts: DecryptionCounts,
}

impl TlsDirection {
    fn lose_step(&mut self) {
        self.stream.clear();
        (self.lost_count, self.lost_text) = (true, true);
    }

    fn open(&mut self, len: usize, plain: &mut Vec<u8>) -> Option<(u8, usize)> {
        let (key, record) = (self.key.as_mut()?, &self.stream.bytes()[..len]);
        let guesses_left = FIRST_GUESSES + self.attempts.opened - self.guesses_made;
        let most = if self.lost_count {
            guesses_left.min(MOST_SKIPPED)
        } else {
            0
        };
        (0..=most).find_map(|skipped| {
            self.guesses_made += skipped.min(1);
            key.open(record, skipped, plain)
        })
    }
}

enum TlsContent {
    /// The first texts, each with its side, by which what is inside is recognised.
    Samples(Vec<(Side, Vec<u8>)>),
    Read(Box<dyn StreamReader>),
}

struct Records {
    keys: Keys,
    /// The client's side, and the random of its hello.
    client: Option<(Side, Random)>,
    suite_id: Option<u16>,
    halves: [TlsDirection; 2],
    plain: Vec<u8>,
    inside: TlsContent,
}

impl Records {
    fn feed(&mut self, piece: StreamPiece, ledger: &mut Ledger) {
        let StreamPiece {
            side,
            bytes,
            origin,
            follows,
            ..
        } = piece;
        let half = &mut self.halves[side];
        let is_cut = bytes.len() != origin.len as usize;
        if !follows || is_cut {
            half.lose_step();
        }
        if is_cut {
            half.attempts.failed += 1;
            return;
        }
        half.stream.push(bytes, origin);
        while let half = &mut self.halves[side]
            && half.stream.bytes().len() >= HEADER_LEN
        {
            match record_len(half.stream.bytes()) {
                None => half.lose_step(),
                Some(len) if len > half.stream.bytes().len() => break,
                Some(len) => self.read_record(side, len, ledger),
            }
        }
    }

    fn read_record(&mut self, side: Side, len: usize, ledger: &mut Ledger) {
        let half = &mut self.halves[side];
        let kind = half.stream.bytes()[0];
        if kind != APPLICATION_DATA && !half.has_changed_cipher || kind == CHANGE_CIPHER {
            half.has_changed_cipher |= kind == CHANGE_CIPHER;
            let message = half.stream.bytes()[HEADER_LEN..len].to_vec();
            half.stream.charge(MessageKind::UPKEEP, len, ledger);
            if kind == HANDSHAKE {
                self.read_hello(side, &message);
            }
            return;
        }
        let Some((kind, text_at)) = half.open(len, &mut self.plain) else {
            // The rest of TLS 1.3's handshake has keys of its own, and holds nothing that is needed.
            half.attempts.failed += 1;
            let is_handshake = half.attempts.opened == 0
                && half.attempts.failed <= HANDSHAKE_RECORDS
                && half.key.is_some();
            if half.attempts.opened > 0 {
                (half.lost_count, half.lost_text) = (true, true);
            }
            return half.stream.charge(
                if is_handshake {
                    MessageKind::UPKEEP
                } else {
                    MessageKind::UNKNOWN
                },
                len,
                ledger,
            );
        };
        if half.attempts.opened == 0 {
            half.attempts.failed = half.attempts.failed.saturating_sub(HANDSHAKE_RECORDS);
        }
        half.attempts.opened += 1;
        half.lost_count = false;
        if kind != APPLICATION_DATA {
            return half.stream.charge(MessageKind::UPKEEP, len, ledger);
        }
        half.stream.charge(MessageKind::HEADERS, text_at, ledger);
        let mut rest = &self.plain[..];
        half.stream.take(self.plain.len(), |origin| {
            let (piece, later) = rest.split_at(origin.len as usize);
            rest = later;
            if let TlsContent::Read(reader) = &mut self.inside {
                ledger.text.push(origin.packet, origin.at, piece);
                let follows = !std::mem::take(&mut half.lost_text);
                reader.feed(
                    StreamPiece {
                        stream: 0,
                        side,
                        bytes: piece,
                        origin,
                        follows,
                    },
                    ledger,
                );
            }
        });
        half.stream.charge(
            MessageKind::HEADERS,
            len - text_at - self.plain.len(),
            ledger,
        );
        if let TlsContent::Samples(samples) = &mut self.inside {
            samples.push((side, self.plain.clone()));
        }
    }

    fn read_hello(&mut self, side: Side, message: &[u8]) -> Option<()> {
        match *message.first()? {
            CLIENT_HELLO if self.client.is_none() => {
                self.client = Some((side, hello::random(message)?))
            }
            SERVER_HELLO if self.suite_id.is_none() => {
                let ((client, random), id) = (self.client?, hello::suite(message)?);
                let randoms = [random, hello::random(message)?];
                self.suite_id = Some(id);
                for (side, half) in Side::BOTH.into_iter().zip(&mut self.halves) {
                    let of_client = side == client;
                    let tls13 = CipherSuite::of_tls13(id)
                        .zip(self.keys.get(random, KeyLabel::Traffic { of_client }));
                    let tls12 =
                        CipherSuite::of_tls12(id).zip(self.keys.get(random, KeyLabel::Master));
                    half.attempts.has_key = tls13.or(tls12).is_some();
                    half.key = tls13
                        .and_then(|(suite, secret)| RecordKey::tls13(suite, secret))
                        .or_else(|| {
                            tls12.and_then(|(suite, master)| {
                                RecordKey::tls12(suite, master, randoms, of_client)
                            })
                        });
                }
            }
            _ => {}
        }
        Some(())
    }
}

struct Tls {
    order: [InOrder; 2],
    records: Records,
}

impl Tls {
    fn new(keys: &Keys, inside: TlsContent) -> Self {
        Self {
            order: Default::default(),
            records: Records {
                keys: keys.clone(),
                client: None,
                suite_id: None,
                halves: Default::default(),
                plain: Vec::new(),
                inside,
            },
        }
    }
}

pub(super) fn unlock(start: &Flow, keys: &Keys) -> Result<Box<dyn Decoder>, DecryptionFailure> {
    let (mut trial, mut out) = (
        Tls::new(keys, TlsContent::Samples(Vec::new())),
        Observations::default(),
    );
    for seen in start.packets.iter().filter(|seen| seen.len > 0) {
        trial.track(seen, &mut out);
    }
    let (TlsContent::Samples(texts), failure) = (&trial.records.inside, trial.describe().failure)
    else {
        return Err(DecryptionFailure::OnlyHttp);
    };
    let texts: Vec<FlowPacket> = texts
        .iter()
        .map(|(side, text)| FlowPacket {
            side: *side,
            payload: text,
            len: text.len(),
            ..FlowPacket::default()
        })
        .collect();
    let mut reader =
        reader_of(&start.with(&texts)).ok_or(failure.unwrap_or(DecryptionFailure::OnlyHttp))?;
    Side::BOTH
        .into_iter()
        .for_each(|side| reader.start(0, side));
    Ok(tcp::decoder(Some(Box::new(Tls::new(
        keys,
        TlsContent::Read(reader),
    )))))
}

/// `None` for a web page or a service. The flow's packets are the texts of records.
fn reader_of(texts: &Flow) -> Option<Box<dyn StreamReader>> {
    let is_http = |it: &FlowPacket| {
        it.payload.starts_with(b"HTTP/1.")
            || it.payload.starts_with(b"PRI * ")
            || it.payload.starts_with(b"GET ")
    };
    streams::websocket(texts).or_else(|| {
        let is_own = !texts.packets.is_empty() && !texts.packets.iter().any(is_http);
        is_own.then(|| {
            Box::new(
                FramedStreams::inside(texts, Carrier::Tls)
                    .unwrap_or_else(|| FramedStreams::by_pieces(texts)),
            ) as _
        })
    })
}

impl Decoder for Tls {
    fn describe(&self) -> Description {
        let inside = match &self.records.inside {
            TlsContent::Read(reader) => reader.describe(),
            TlsContent::Samples(_) => Description::unknown(),
        };
        Description {
            name: inside.name.or(Some("tls".into())),
            framing: inside.framing,
            purpose: Purpose::Unknown,
            reads_messages: true,
            is_encrypted: true,
            failure: match self.records.suite_id {
                None => Some(DecryptionFailure::NoHandshake),
                Some(id)
                    if CipherSuite::of_tls13(id)
                        .or(CipherSuite::of_tls12(id))
                        .is_none() =>
                {
                    Some(DecryptionFailure::OtherCipher)
                }
                Some(_) => DecryptionCounts::failure(
                    self.records.halves.each_ref().map(|half| half.attempts),
                ),
            },
            ..Description::of("tls").carrying(inside.layers)
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        tcp_stream::feed(
            &mut self.order[seen.side],
            seen,
            &mut out.ledger,
            |piece, ledger| self.records.feed(piece, ledger),
        );
        if let TlsContent::Read(reader) = &mut self.records.inside {
            reader.mark(seen, out);
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        let mut next = 0;
        let record = || {
            let len = record_len(seen.payload.get(next..)?)?;
            let at = next;
            next += len;
            Some(Field::new(
                "TLS record",
                at,
                HEADER_LEN,
                format!("{} bytes", len - HEADER_LEN),
            ))
        };
        std::iter::from_fn(record).collect()
    }
}
