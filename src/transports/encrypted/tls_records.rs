//! Decrypts one direction's TLS records.

use super::cipher::{CipherSuite, Decryptor, IV_LEN, TAG_LEN};
use super::hello::Random;
use crate::base::bytes::{ByteReader, be};

pub(super) const HEADER_LEN: usize = 5;
pub(super) const CHANGE_CIPHER: u8 = 20;
pub(super) const HANDSHAKE: u8 = 22;
pub(super) const APPLICATION_DATA: u8 = 23;

/// TLS 1.2 with AES-GCM derives the start of each nonce, and sends the rest (RFC 5288).
const SALT_LEN: usize = 4;
const SENT_NONCE_LEN: usize = IV_LEN - SALT_LEN;

/// What decrypts one direction's TLS records.
pub(super) struct RecordKey {
    suite: CipherSuite,
    opener: Decryptor,
    /// TLS 1.3's, from which the next key comes. `None` in TLS 1.2.
    secret: Option<Vec<u8>>,
    /// Records are numbered by counting them.
    next: u64,
}

impl RecordKey {
    pub(super) fn tls13(suite: CipherSuite, secret: &[u8]) -> Option<Self> {
        Some(Self {
            suite,
            opener: Decryptor::derive(suite, secret, "")?,
            secret: Some(secret.to_vec()),
            next: 0,
        })
    }

    pub(super) fn tls12(
        suite: CipherSuite,
        master: &[u8],
        [client, server]: [Random; 2],
        of_client: bool,
    ) -> Option<Self> {
        let (key_len, iv_len) = (
            suite.key_len(),
            if suite == CipherSuite::ChaCha {
                IV_LEN
            } else {
                SALT_LEN
            },
        );
        let seed = [&b"key expansion"[..], &server, &client].concat();
        let block = suite.stretch(master, &seed, 2 * (key_len + iv_len))?;
        let place = usize::from(!of_client);
        let key = &block[place * key_len..][..key_len];
        let iv = &block[2 * key_len + place * iv_len..][..iv_len];
        Some(Self {
            suite,
            opener: Decryptor::new(suite, key, iv)?,
            secret: None,
            next: 0,
        })
    }

    /// Takes the record as the one after `skipped` that the capture lacks. Leaves its text in `plain`, and returns
    /// its type and where the text lies in the record.
    pub(super) fn open(
        &mut self,
        record: &[u8],
        skipped: u64,
        plain: &mut Vec<u8>,
    ) -> Option<(u8, usize)> {
        let number = self.next + skipped;
        let (header, body) = record.split_at_checked(HEADER_LEN)?;
        if self.secret.is_some() {
            self.opener.open(number, header, body, plain)?;
            self.next = number + 1;
            // The true type follows the text, and zeros may follow that.
            let kind = std::iter::from_fn(|| plain.pop()).find(|&byte| byte != 0)?;
            if kind == HANDSHAKE && updates_key(plain) {
                let secret = self.secret.as_ref()?;
                *self = Self::tls13(
                    self.suite,
                    &self.suite.expand(secret, "traffic upd", secret.len())?,
                )?;
            }
            return Some((kind, HEADER_LEN));
        }
        let (nonce, at) = match self.suite {
            CipherSuite::ChaCha => (number, 0),
            _ => (be(body, 0, SENT_NONCE_LEN)?, SENT_NONCE_LEN),
        };
        let len = body.len().checked_sub(at + TAG_LEN)? as u16;
        let signed = [&number.to_be_bytes()[..], &header[..3], &len.to_be_bytes()].concat();
        self.opener.open(nonce, &signed, &body[at..], plain)?;
        self.next = number + 1;
        Some((header[0], HEADER_LEN + at))
    }
}

/// A key update is the last message of its record.
fn updates_key(messages: &[u8]) -> bool {
    const KEY_UPDATE: u8 = 24;
    let mut reader = ByteReader::new(messages, 0);
    let kinds = std::iter::from_fn(|| {
        let (kind, len) = (reader.byte()?, reader.be(3)?);
        reader.take(len).map(|_| kind)
    });
    kinds.last() == Some(KEY_UPDATE)
}
