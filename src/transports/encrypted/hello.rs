//! The few fields of TLS's handshake that decryption needs. Each function takes a message from its type on.

use crate::base::bytes::{ByteReader, array, be16};

/// The random bytes of a hello, which name a connection in a key log.
pub(super) type Random = [u8; 32];

pub(super) const CLIENT_HELLO: u8 = 1;
pub(super) const SERVER_HELLO: u8 = 2;
const ENCRYPTED_EXTENSIONS: u8 = 8;
const RANDOM_AT: usize = 6;
const SESSION_AT: usize = 38;

pub(super) fn random(hello: &[u8]) -> Option<Random> {
    array(hello, RANDOM_AT)
}

/// The cipher suite that the server chose.
pub(super) fn suite(hello: &[u8]) -> Option<u16> {
    hello.first().filter(|&&kind| kind == SERVER_HELLO)?;
    be16(hello, SESSION_AT + 1 + usize::from(*hello.get(SESSION_AT)?))
}

fn vector<'a>(reader: &mut ByteReader<'a>, width: usize) -> Option<&'a [u8]> {
    let len = reader.be(width)?;
    reader.take(len)
}

/// From a client's hello, or from the server's encrypted extensions.
pub(super) fn extension(message: &[u8], wanted: u64) -> Option<&[u8]> {
    let mut reader = ByteReader::new(message, 4);
    match *message.first()? {
        CLIENT_HELLO => {
            reader.at = SESSION_AT;
            // The session, the cipher suites, and the compression methods.
            for width in [1, 2, 1] {
                vector(&mut reader, width)?;
            }
        }
        ENCRYPTED_EXTENSIONS => {}
        _ => return None,
    }
    let mut extensions = ByteReader::new(vector(&mut reader, 2)?, 0);
    loop {
        let (kind, body) = (extensions.be(2)?, vector(&mut extensions, 2)?);
        if kind == wanted {
            return Some(body);
        }
    }
}

/// Whether the message names HTTP/3, or one of its drafts, as the application's protocol.
pub(super) fn names_http3(message: &[u8]) -> Option<bool> {
    const ALPN: u64 = 16;
    let mut names = ByteReader::new(extension(message, ALPN)?, 2);
    Some(
        std::iter::from_fn(|| vector(&mut names, 1))
            .any(|name| name == b"h3" || name.starts_with(b"h3-")),
    )
}
