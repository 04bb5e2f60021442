//! QUIC's packet headers and their protection (RFC 9000, 9001 and 9369).

use hkdf::Hkdf;
use sha2::Sha256;

use super::cipher::{CipherSuite, Decryptor, HeaderKey};
use crate::base::bytes::{ByteReader, array, be};
use crate::transports::tracking::distance;

pub(super) const LONG_HEADER: u8 = 0x80;

/// The top two bits tell its length.
pub(super) fn varint(reader: &mut ByteReader) -> Option<u64> {
    let first = reader.byte()?;
    let more = (1 << (first >> 6)) - 1;
    Some(u64::from(first & 0x3f) << (8 * more) | reader.be(more)?)
}

/// Bytes after a varint that counts them.
pub(super) fn counted<'a>(reader: &mut ByteReader<'a>) -> Option<&'a [u8]> {
    let len = varint(reader)?;
    reader.take(len)
}

/// The versions of QUIC that can be read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum QuicVersion {
    #[default]
    One,
    Two,
}

impl QuicVersion {
    fn label_prefix(self) -> &'static str {
        match self {
            Self::One => "quic ",
            Self::Two => "quicv2 ",
        }
    }

    fn initial_salt(self) -> &'static [u8; 20] {
        match self {
            Self::One => {
                b"\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a"
            }
            Self::Two => {
                b"\x0d\xed\xe3\xde\xf7\x00\xa6\xdb\x81\x93\x81\xbe\x6e\x26\x9d\xcb\xf9\xbd\x2e\xd9"
            }
        }
    }
}

/// The type of a packet with a long header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LongKind {
    Initial,
    EarlyData,
    Handshake,
    Retry,
}

/// The unprotected part of a long header.
pub(super) struct LongHeader<'a> {
    pub kind: LongKind,
    pub version: QuicVersion,
    pub destination: &'a [u8],
    pub source: &'a [u8],
    pub number_at: usize,
    /// Of the whole packet. Another may follow in the datagram.
    pub len: usize,
}

pub(super) fn long_header(packet: &[u8]) -> Option<LongHeader<'_>> {
    use LongKind::{EarlyData, Handshake, Initial, Retry};
    let mut reader = ByteReader::new(packet, 0);
    let first = reader.byte().filter(|first| first & LONG_HEADER != 0)?;
    let (version, kinds) = match reader.be(4)? {
        1 => (QuicVersion::One, [Initial, EarlyData, Handshake, Retry]),
        0x6b33_43cf => (QuicVersion::Two, [Retry, Initial, EarlyData, Handshake]),
        _ => return None,
    };
    let kind = kinds[usize::from(first >> 4 & 3)];
    let mut id = || reader.byte().and_then(|len| reader.take(len));
    let (destination, source) = (id()?, id()?);
    if kind == Initial {
        let _token = counted(&mut reader)?;
    }
    let body_len = if kind == Retry {
        packet.len() - reader.at
    } else {
        usize::try_from(varint(&mut reader)?).ok()?
    };
    let len = reader
        .at
        .checked_add(body_len)
        .filter(|&len| len <= packet.len())?;
    Some(LongHeader {
        kind,
        version,
        destination,
        source,
        number_at: reader.at,
        len,
    })
}

/// A packet whose text is in the caller's buffer.
pub(super) struct DecryptedPacket {
    pub number: u64,
    pub text_at: usize,
}

/// Decrypts what one end sends at one stage of the connection.
pub(super) struct PacketKey {
    suite: CipherSuite,
    version: QuicVersion,
    header: HeaderKey,
    current: Decryptor,
    /// A key update flips a bit in the header. Late packets still have the previous key.
    phase: bool,
    previous: Option<Decryptor>,
    next_secret: Vec<u8>,
    /// The highest number so far. Only a number's low bytes are sent.
    pub highest: Option<u64>,
}

const LONGEST_NUMBER: usize = 4;

impl PacketKey {
    pub(super) fn new(suite: CipherSuite, version: QuicVersion, secret: &[u8]) -> Option<Self> {
        let prefix = version.label_prefix();
        Some(Self {
            suite,
            version,
            header: HeaderKey::derive(suite, secret, prefix)?,
            current: Decryptor::derive(suite, secret, prefix)?,
            phase: false,
            previous: None,
            next_secret: suite.expand(secret, &format!("{prefix}ku"), secret.len())?,
            highest: None,
        })
    }

    /// Anyone can derive it, from the id that the client first sent to.
    pub(super) fn initial(version: QuicVersion, first_id: &[u8], of_client: bool) -> Option<Self> {
        let (shared, _) = Hkdf::<Sha256>::extract(Some(version.initial_salt()), first_id);
        let label = if of_client { "client in" } else { "server in" };
        Self::new(
            CipherSuite::Aes128,
            version,
            &CipherSuite::Aes128.expand(&shared, label, shared.len())?,
        )
    }

    /// Whether a short header's number, once unmasked, is a little above the highest so far.
    pub(super) fn has_near_number(&self, packet: &[u8], number_at: usize) -> bool {
        const NEAR: std::ops::RangeInclusive<i64> = 1..=16;
        let ahead = || {
            let mask = self
                .header
                .mask(array(packet, number_at + LONGEST_NUMBER)?)?;
            let width = usize::from((packet[0] ^ mask[0]) & 3) + 1;
            Some(distance(
                self.highest?,
                be(packet, number_at, width)? ^ be(&mask, 1, width)?,
                8 * width as u32,
            ))
        };
        ahead().is_some_and(|it| NEAR.contains(&it))
    }

    pub(super) fn open(
        &mut self,
        packet: &[u8],
        number_at: usize,
        plain: &mut Vec<u8>,
    ) -> Option<DecryptedPacket> {
        const KEY_PHASE: u8 = 4;
        let mask = self
            .header
            .mask(array(packet, number_at + LONGEST_NUMBER)?)?;
        let is_long = packet[0] & LONG_HEADER != 0;
        let first = packet[0] ^ mask[0] & if is_long { 0x0f } else { 0x1f };
        let width = usize::from(first & 3) + 1;
        let (header, sealed) = packet.split_at(number_at + width);
        let mut header = header.to_vec();
        header[0] = first;
        header[number_at..]
            .iter_mut()
            .zip(&mask[1..])
            .for_each(|(byte, mask)| *byte ^= mask);

        let low = be(&header, number_at, width)?;
        let nearest = |highest: u64| {
            (highest + 1).checked_add_signed(distance(highest + 1, low, 8 * width as u32))
        };
        let number = self.highest.and_then(nearest).unwrap_or(low);
        let mut opens = |opener: &Decryptor| opener.open(number, &header, sealed, plain);
        if is_long || (first & KEY_PHASE != 0) == self.phase {
            opens(&self.current)?;
        } else if self.previous.as_ref().and_then(&mut opens).is_none() {
            let next = Self::new(self.suite, self.version, &self.next_secret)?;
            opens(&next.current)?;
            self.previous = Some(std::mem::replace(&mut self.current, next.current));
            (self.phase, self.next_secret) = (!self.phase, next.next_secret);
        }
        self.highest = self.highest.max(Some(number));
        Some(DecryptedPacket {
            number,
            text_at: header.len(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Appendix A.5 of RFC 9001 and of RFC 9369.
    #[test]
    fn the_specifications_short_packets_open() {
        let secret =
            const_hex::decode("9ac312a7f877468ebe69422748ad00a15443f18203a07d6060f688f30f21632b")
                .unwrap();
        for (version, packet) in [
            (
                QuicVersion::One,
                "4cfe4189655e5cd55c41f69080575d7999c25a5bfb",
            ),
            (
                QuicVersion::Two,
                "5558b1c60ae7b6b932bc27d786f4bc2bb20f2162ba",
            ),
        ] {
            let (mut key, mut plain) = (
                PacketKey::new(CipherSuite::ChaCha, version, &secret).unwrap(),
                Vec::new(),
            );
            key.highest = Some(654_360_000);
            let opened = key
                .open(&const_hex::decode(packet).unwrap(), 1, &mut plain)
                .unwrap();
            assert_eq!((opened.number, plain), (654_360_564, vec![1]));
        }
    }

    /// Appendix A.1 of RFC 9000.
    #[test]
    fn varints_have_the_specifications_values() {
        for (bytes, value) in [
            ("c2197c5eff14e88c", 151_288_809_941_952_652),
            ("9d7f3e7d", 494_878_333),
            ("7bbd", 15_293),
            ("25", 37),
        ] {
            assert_eq!(
                varint(&mut ByteReader::new(&const_hex::decode(bytes).unwrap(), 0)),
                Some(value)
            );
        }
    }
}
