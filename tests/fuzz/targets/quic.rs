//! What lies behind QUIC: the input is encrypted with known keys, and so reaches the readers of frames, HTTP/3,
//! WebTransport and messages.

#![no_main]

use aes::Aes128;
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use wiregrove::headers::wire::udp_frame;
use wiregrove_fuzz::{Chunk, Encryptor, SECRETS, TAG_LEN};
use wiregrove_fuzz::{assert_reports, chunks, ends, expand, hellos, pcapng, report};

/// Both ends use this connection id.
const ID: [u8; 8] = [7; 8];
/// RFC 9001, section 5.2.
const INITIAL_SALT: &[u8] =
    b"\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a";
/// The least that a client may send first.
const INITIAL_LEN: usize = 1200;
const NUMBER_LEN: usize = 4;

/// Protects what one end sends at one stage.
struct PacketKey {
    text: Encryptor,
    header: Aes128,
}

impl PacketKey {
    fn new(secret: &[u8]) -> Self {
        Self {
            text: Encryptor::new(secret, "quic "),
            header: Aes128::new(&expand::<16>(secret, "quic hp").into()),
        }
    }

    /// `header` ends before the packet's number (RFC 9001, section 5.4).
    fn packet(&mut self, header: &[u8], text: Vec<u8>) -> Vec<u8> {
        let numbered = [header, &self.text.number.to_be_bytes()].concat();
        let mut packet = self.text.seal(&numbered, text);
        let mut mask = packet[numbered.len()..][..16].try_into().unwrap();
        self.header.encrypt_block(&mut mask);
        packet[0] ^= mask[0] & if header[0] & 0x80 == 0 { 0x1f } else { 0x0f };
        for at in 0..NUMBER_LEN {
            packet[header.len() + at] ^= mask[1 + at];
        }
        packet
    }
}

fn varint(value: usize) -> [u8; 4] {
    (0x8000_0000 | value as u32).to_be_bytes()
}

fn initial(side: usize, hello: &[u8]) -> Vec<u8> {
    let (shared, _) = hkdf::Hkdf::<sha2::Sha256>::extract(Some(INITIAL_SALT), &ID);
    let secret = expand::<32>(&shared, ["client in", "server in"][side]);
    let mut crypto = [&[6, 0], &varint(hello.len())[..], hello].concat();
    crypto.resize(INITIAL_LEN, 0);
    let len = varint(NUMBER_LEN + crypto.len() + TAG_LEN);
    let header = [&[0xc3, 0, 0, 0, 1, 8], &ID[..], &[8], &ID, &[0], &len].concat();
    PacketKey::new(&secret).packet(&header, crypto)
}

/// A datagram, the next bytes of one of four streams, or else any frames at all.
fn wrapped(chunk: Chunk, offsets: &mut [usize; 4]) -> Vec<u8> {
    match chunk.wrapping {
        0 => [&[0x30], chunk.text].concat(),
        1..=4 => {
            let stream = chunk.wrapping - 1;
            let offset = &mut offsets[usize::from(stream)];
            let frame = [&[0x0c, stream], &varint(*offset)[..], chunk.text].concat();
            *offset += chunk.text.len();
            frame
        }
        _ => chunk.text.to_vec(),
    }
}

fn capture(options: u8, input: &[u8]) -> Vec<u8> {
    let mut frames = Vec::new();
    let mut send = |side: usize, payload: &[u8]| {
        let (mut frame, [from, to]) = (Vec::new(), ends(side));
        udp_frame(&mut frame, frames.len() as u16, from, to, payload).unwrap();
        frames.push(frame);
    };
    let protocol = if options & 1 == 0 { b"h3" } else { b"g1" };
    for (side, hello) in hellos(protocol).iter().enumerate() {
        send(side, &initial(side, hello));
    }
    let mut keys = SECRETS.map(|secret| PacketKey::new(&secret));
    let mut offsets = [[0; 4]; 2];
    let header = [&[0x43], &ID[..]].concat();
    for chunk in chunks(input) {
        let text = wrapped(chunk, &mut offsets[chunk.side]);
        let packet = keys[chunk.side].packet(&header, text);
        if !chunk.is_lost {
            send(chunk.side, &packet);
        }
    }
    pcapng(&frames)
}

libfuzzer_sys::fuzz_target!(
    init: assert_reports(
        &capture(0, b"\x00\x03\x00\x05a\x31\x04\x40\x54\x00b"),
        &["\"webtransport\"", "one-way streams"],
    ),
    |input: &[u8]| {
        if let [options, input @ ..] = input {
            report(&capture(*options, input), None).unwrap();
        }
    }
);
