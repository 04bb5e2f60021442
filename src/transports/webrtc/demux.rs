//! Tells STUN and DTLS from what else shares their port in WebRTC.

use crate::base::bytes::{be, be16, be32};
use crate::transports::FlowPacket;

pub(crate) const STUN_HEADER_LEN: usize = 20;
pub(crate) const DTLS_APPLICATION_DATA: u8 = 23;

pub(crate) fn is_stun(seen: &FlowPacket) -> bool {
    const COOKIE: u32 = 0x2112_a442;
    be32(seen.payload, 4) == Some(COOKIE)
        && be16(seen.payload, 2).map(|len| usize::from(len) + STUN_HEADER_LEN) == Some(seen.len)
}

/// The header of a record of DTLS up to 1.2, or of 1.3's handshake.
pub(crate) struct DtlsRecord {
    pub at: usize,
    pub kind: u8,
    pub epoch: u16,
    pub number: u64,
}

pub(crate) fn dtls_records<'a>(seen: &'a FlowPacket) -> impl Iterator<Item = DtlsRecord> + 'a {
    const HEADER_LEN: usize = 13;
    let (bytes, mut next) = (seen.payload, 0);
    std::iter::from_fn(move || {
        let at = next;
        let kind = *bytes.get(at).filter(|kind| (20..=24).contains(*kind))?;
        be16(bytes, at + 1).filter(|version| matches!(version, 0xfefd | 0xfeff))?;
        // A 54-byte snap length ends inside the length field; the record then counts as the last.
        next = be16(bytes, at + 11).map_or(seen.len, |len| at + HEADER_LEN + usize::from(len));
        (next <= seen.len).then_some(DtlsRecord {
            at,
            kind,
            epoch: be16(bytes, at + 3)?,
            number: be(bytes, at + 5, 6)?,
        })
    })
}

pub(crate) fn is_dtls(seen: &FlowPacket) -> bool {
    dtls_records(seen).next().is_some()
}

/// An encrypted record of DTLS 1.3, with the unified header of RFC 9147. Its kind and its number are encrypted too.
pub(crate) struct UnifiedRecord {
    pub at: usize,
    pub header_len: usize,
    /// Only the low two bits.
    pub epoch: u8,
    /// Its header states a length, and that fits. Otherwise only three bits speak for it.
    pub has_length: bool,
    end: usize,
}

impl UnifiedRecord {
    /// Data starts at epoch 3. A third change of keys comes back to these bits.
    const HANDSHAKE_EPOCH: u8 = 2;

    pub(crate) fn is_handshake(&self) -> bool {
        self.epoch == Self::HANDSHAKE_EPOCH
    }

    fn read(seen: &FlowPacket, at: usize) -> Option<Self> {
        const HAS_CONNECTION_ID: u8 = 0x10;
        const HAS_LONG_NUMBER: u8 = 0x08;
        const HAS_LENGTH: u8 = 0x04;
        /// The number's mask is made from so many bytes of the record.
        const SHORTEST_BODY: usize = 16;
        let first = *seen.payload.get(at).filter(|&first| first >> 5 == 1)?;
        // Only the handshake says how long a connection id is, so the length after one cannot be found.
        let has_length = first & (HAS_CONNECTION_ID | HAS_LENGTH) == HAS_LENGTH;
        let header_len =
            2 + usize::from(first & HAS_LONG_NUMBER != 0) + 2 * usize::from(has_length);
        let body_at = at + header_len;
        let end = if has_length {
            body_at + usize::from(be16(seen.payload, body_at - 2)?)
        } else {
            seen.len
        };
        (body_at + SHORTEST_BODY <= end && end <= seen.len).then_some(Self {
            at,
            header_len,
            epoch: first & 3,
            has_length,
            end,
        })
    }
}

/// Those at the start of a datagram.
pub(crate) fn unified_records<'a>(
    seen: &'a FlowPacket,
) -> impl Iterator<Item = UnifiedRecord> + 'a {
    std::iter::successors(UnifiedRecord::read(seen, 0), |last| {
        UnifiedRecord::read(seen, last.end)
    })
}

/// Whether records of DTLS 1.3 fill the datagram, as far as the capture holds it.
pub(crate) fn is_unified(seen: &FlowPacket) -> bool {
    unified_records(seen)
        .last()
        .is_some_and(|last| last.end >= seen.payload.len())
}

pub(crate) fn is_dtls_upkeep(seen: &FlowPacket) -> bool {
    is_dtls(seen) && dtls_records(seen).all(|record| record.kind != DTLS_APPLICATION_DATA)
        || is_unified(seen)
            && unified_records(seen).all(|record| record.has_length && record.is_handshake())
}
