//! What lies behind TLS: the input is encrypted with known keys, and so reaches WebSocket and the engines' readers.

#![no_main]

use wiregrove::headers::Tcp;
use wiregrove::headers::wire::tcp_frame;
use wiregrove_fuzz::{Chunk, Encryptor, SECRETS, TAG_LEN};
use wiregrove_fuzz::{assert_reports, chunks, ends, hellos, pcapng, report};

const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;
const UPGRADES: [&str; 2] = [
    "GET / HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n",
    "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n",
];
const EXTENSIONS: [&str; 2] = ["", "Sec-WebSocket-Extensions: permessage-deflate\r\n"];

/// A TCP connection that is being written.
#[derive(Default)]
struct Connection {
    frames: Vec<Vec<u8>>,
    /// By side.
    sequences: [u32; 2],
}

impl Connection {
    fn send(&mut self, side: usize, flags: u8, payload: &[u8]) {
        let tcp = Tcp {
            sequence: self.sequences[side],
            acknowledged: self.sequences[1 - side],
            flags,
        };
        let (mut frame, id) = (Vec::new(), self.frames.len() as u16);
        tcp_frame(&mut frame, id, ends(side), tcp, 0, payload).unwrap();
        self.frames.push(frame);
        self.sequences[side] += payload.len() as u32 + u32::from(flags & Tcp::SYN != 0);
    }
}

fn record_header(kind: u8, len: usize) -> [u8; 5] {
    [kind, 3, 3, (len >> 8) as u8, len as u8]
}

fn record(key: &mut Encryptor, kind: u8, text: &[u8]) -> Vec<u8> {
    let header = record_header(APPLICATION_DATA, text.len() + 1 + TAG_LEN);
    key.seal(&header, [text, &[kind]].concat())
}

/// A WebSocket frame that starts with this byte. A client's has a mask, of zeros.
fn websocket_frame(first: u8, chunk: Chunk) -> Vec<u8> {
    let mut frame = match chunk.text.len() as u8 {
        len @ ..126 => vec![first, len],
        len => vec![first, 126, 0, len],
    };
    if chunk.side == 0 {
        frame[1] |= 0x80;
        frame.extend([0; 4]);
    }
    [&frame, chunk.text].concat()
}

/// The record's type and its text.
fn wrapped(chunk: Chunk) -> (u8, Vec<u8>) {
    // Text, binary, compressed, and the first, middle and last of several fragments.
    const FIRST_BYTES: [u8; 6] = [0x81, 0x82, 0xc1, 0x02, 0x00, 0x80];
    match FIRST_BYTES.get(usize::from(chunk.wrapping)) {
        Some(&first) => (APPLICATION_DATA, websocket_frame(first, chunk)),
        None if chunk.wrapping == 15 => (HANDSHAKE, chunk.text.to_vec()),
        None => (APPLICATION_DATA, chunk.text.to_vec()),
    }
}

fn capture(options: u8, input: &[u8]) -> Vec<u8> {
    let mut keys = SECRETS.map(|secret| Encryptor::new(&secret, ""));
    let mut connection = Connection::default();
    connection.send(0, Tcp::SYN, &[]);
    connection.send(1, Tcp::SYN | Tcp::ACK, &[]);
    for (side, hello) in hellos(b"h1").iter().enumerate() {
        let header = record_header(HANDSHAKE, hello.len());
        connection.send(side, Tcp::ACK, &[&header, &hello[..]].concat());
    }
    for (side, upgrade) in UPGRADES.iter().enumerate() {
        let text = format!("{upgrade}{}\r\n", EXTENSIONS[usize::from(options & 1)]);
        let record = record(&mut keys[side], APPLICATION_DATA, text.as_bytes());
        connection.send(side, Tcp::ACK, &record);
    }
    let segment_len = if options & 2 == 0 { 1400 } else { 40 };
    for chunk in chunks(input) {
        let (kind, text) = wrapped(chunk);
        for segment in record(&mut keys[chunk.side], kind, &text).chunks(segment_len) {
            connection.send(chunk.side, Tcp::ACK, segment);
        }
        connection.frames.pop_if(|_| chunk.is_lost);
    }
    pcapng(&connection.frames)
}

libfuzzer_sys::fuzz_target!(
    init: assert_reports(
        &capture(0, b"\x00\x0d42[\"input\",1]\x01\x0d42[\"score\",1]"),
        &["\"websocket\"", "\"socketio\""],
    ),
    |input: &[u8]| {
        if let [options, input @ ..] = input {
            report(&capture(*options, input), None).unwrap();
        }
    }
);
