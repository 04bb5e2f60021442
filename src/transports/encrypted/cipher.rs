//! Cipher suites, and how TLS and QUIC derive their keys.

use aes::cipher::BlockCipherEncrypt;
use aes::{Aes128, Aes256};
use aes_gcm::{AeadInOut, Aes128Gcm, Aes256Gcm, KeyInit};
use chacha20::ChaCha20;
use chacha20::cipher::{KeyIvInit, StreamCipher, StreamCipherSeek};
use chacha20poly1305::ChaCha20Poly1305;
use hkdf::Hkdf;
use hmac::{Hmac, Mac};
use sha2::{Sha256, Sha384};

use crate::base::bytes::{array, le32};

pub(super) const TAG_LEN: usize = 16;
pub(super) const IV_LEN: usize = 12;

/// The ciphers of TLS that can be decrypted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CipherSuite {
    Aes128,
    /// The only one that hashes with SHA-384.
    Aes256,
    ChaCha,
}

impl CipherSuite {
    pub(super) fn of_tls13(id: u16) -> Option<Self> {
        match id {
            0x1301 => Some(Self::Aes128),
            0x1302 => Some(Self::Aes256),
            0x1303 => Some(Self::ChaCha),
            _ => None,
        }
    }

    /// With any key exchange, since the log has what came of it.
    pub(super) fn of_tls12(id: u16) -> Option<Self> {
        match id {
            0x009c | 0x009e | 0x00a8 | 0x00aa | 0xc02b | 0xc02f => Some(Self::Aes128),
            0x009d | 0x009f | 0x00a9 | 0x00ab | 0xc02c | 0xc030 => Some(Self::Aes256),
            0xcca8..=0xccae => Some(Self::ChaCha),
            _ => None,
        }
    }

    pub(super) fn key_len(self) -> usize {
        if self == Self::Aes128 { 16 } else { 32 }
    }

    /// HKDF-Expand-Label (RFC 8446, section 7.1). `None` if the secret is too short for the suite.
    pub(super) fn expand(self, secret: &[u8], label: &str, len: usize) -> Option<Vec<u8>> {
        let label = format!("tls13 {label}");
        let info = [&[0, len as u8, label.len() as u8], label.as_bytes(), &[0]].concat();
        let mut output = vec![0; len];
        match self {
            Self::Aes256 => Hkdf::<Sha384>::from_prk(secret)
                .ok()?
                .expand(&info, &mut output),
            _ => Hkdf::<Sha256>::from_prk(secret)
                .ok()?
                .expand(&info, &mut output),
        }
        .ok()?;
        Some(output)
    }

    /// TLS 1.2's pseudorandom function (RFC 5246, section 5). `seed` starts with the label.
    pub(super) fn stretch(self, secret: &[u8], seed: &[u8], len: usize) -> Option<Vec<u8>> {
        fn sign<M: Mac + KeyInit>(secret: &[u8], text: &[u8]) -> Option<Vec<u8>> {
            Some(
                M::new_from_slice(secret)
                    .ok()?
                    .chain_update(text)
                    .finalize()
                    .into_bytes()
                    .to_vec(),
            )
        }
        let sign = match self {
            Self::Aes256 => sign::<Hmac<Sha384>>,
            _ => sign::<Hmac<Sha256>>,
        };
        let (mut chain, mut output) = (seed.to_vec(), Vec::new());
        while output.len() < len {
            chain = sign(secret, &chain)?;
            output.extend(sign(secret, &[&chain, seed].concat())?);
        }
        Some(output)
    }
}

enum Aead {
    Aes128(Box<Aes128Gcm>),
    Aes256(Box<Aes256Gcm>),
    ChaCha(ChaCha20Poly1305),
}

/// Decrypts one direction.
pub(super) struct Decryptor {
    aead: Aead,
    iv: [u8; IV_LEN],
}

impl Decryptor {
    /// A shorter `iv` is filled with zeros.
    pub(super) fn new(suite: CipherSuite, key: &[u8], iv: &[u8]) -> Option<Self> {
        let aead = match suite {
            CipherSuite::Aes128 => Aead::Aes128(Box::new(KeyInit::new_from_slice(key).ok()?)),
            CipherSuite::Aes256 => Aead::Aes256(Box::new(KeyInit::new_from_slice(key).ok()?)),
            CipherSuite::ChaCha => Aead::ChaCha(KeyInit::new_from_slice(key).ok()?),
        };
        let iv = std::array::from_fn(|at| iv.get(at).copied().unwrap_or(0));
        Some(Self { aead, iv })
    }

    /// From a TLS 1.3 secret. QUIC puts a `prefix` before the labels.
    pub(super) fn derive(suite: CipherSuite, secret: &[u8], prefix: &str) -> Option<Self> {
        let key = suite.expand(secret, &format!("{prefix}key"), suite.key_len())?;
        Self::new(
            suite,
            &key,
            &suite.expand(secret, &format!("{prefix}iv"), IV_LEN)?,
        )
    }

    /// Leaves the text in `plain`. `None` unless the tag proves it right.
    pub(super) fn open(
        &self,
        number: u64,
        header: &[u8],
        sealed: &[u8],
        plain: &mut Vec<u8>,
    ) -> Option<()> {
        let (text, tag) = sealed.split_last_chunk::<TAG_LEN>()?;
        let mut nonce = self.iv;
        for (byte, mask) in nonce.iter_mut().rev().zip(number.to_le_bytes()) {
            *byte ^= mask;
        }
        plain.clear();
        plain.extend_from_slice(text);
        let (nonce, tag, text) = (&nonce.into(), &(*tag).into(), plain.as_mut_slice().into());
        match &self.aead {
            Aead::Aes128(aead) => aead.decrypt_inout_detached(nonce, header, text, tag),
            Aead::Aes256(aead) => aead.decrypt_inout_detached(nonce, header, text, tag),
            Aead::ChaCha(aead) => aead.decrypt_inout_detached(nonce, header, text, tag),
        }
        .ok()
    }
}

/// QUIC's protection of a packet's number (RFC 9001, section 5.4).
pub(super) enum HeaderKey {
    Aes128(Box<Aes128>),
    Aes256(Box<Aes256>),
    ChaCha([u8; 32]),
}

impl HeaderKey {
    pub(super) fn derive(suite: CipherSuite, secret: &[u8], prefix: &str) -> Option<Self> {
        let key = suite.expand(secret, &format!("{prefix}hp"), suite.key_len())?;
        Some(match suite {
            CipherSuite::Aes128 => Self::Aes128(Box::new(KeyInit::new_from_slice(&key).ok()?)),
            CipherSuite::Aes256 => Self::Aes256(Box::new(KeyInit::new_from_slice(&key).ok()?)),
            CipherSuite::ChaCha => Self::ChaCha(array(&key, 0)?),
        })
    }

    pub(super) fn mask(&self, sample: [u8; 16]) -> Option<[u8; 5]> {
        const CHACHA_BLOCK_LEN: u64 = 64;
        let mut block = sample.into();
        match self {
            Self::Aes128(aes) => aes.encrypt_block(&mut block),
            Self::Aes256(aes) => aes.encrypt_block(&mut block),
            Self::ChaCha(key) => {
                let mut chacha = ChaCha20::new_from_slices(key, &sample[4..]).ok()?;
                chacha
                    .try_seek(u64::from(le32(&sample, 0)?) * CHACHA_BLOCK_LEN)
                    .ok()?;
                block.fill(0);
                chacha.try_apply_keystream(&mut block).ok()?;
            }
        }
        array(&block, 0)
    }
}
