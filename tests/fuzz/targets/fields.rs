//! Messages on a WebSocket, which carries every encoding that has fields.

#![no_main]

use wiregrove::headers::{Tcp, wire};
use wiregrove_fuzz::{chunks, ends, pcapng, report};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut frames, mut next) = (Vec::new(), [1, 1]);
    let upgrade = [
        (0, b"GET /?sessionId=a HTTP/1.1\r\n\r\n".to_vec()),
        (1, b"HTTP/1.1 101 \r\nUpgrade: websocket\r\n\r\n".to_vec()),
    ];
    let messages = chunks(input).into_iter().map(|it| {
        (
            it.side,
            [&[0x82, 126, 0, it.text.len() as u8], it.text].concat(),
        )
    });
    for (side, bytes) in upgrade.into_iter().chain(messages) {
        let (header, mut frame) = (
            Tcp {
                sequence: next[side],
                acknowledged: next[1 - side],
                flags: Tcp::ACK,
            },
            Vec::new(),
        );
        wire::tcp_frame(
            &mut frame,
            frames.len() as u16,
            ends(side),
            header,
            0,
            &bytes,
        )
        .unwrap();
        next[side] += bytes.len() as u32;
        frames.push(frame);
    }
    report(&pcapng(&frames), None);
});
