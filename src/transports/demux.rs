//! Tells STUN and DTLS from what else shares their port in WebRTC.

use super::Seen;
use crate::units::bytes::{be, be16, be32};

pub const STUN_HEADER_LEN: usize = 20;
pub const DTLS_APPLICATION_DATA: u8 = 23;

pub fn is_stun(seen: &Seen) -> bool {
    const COOKIE: u32 = 0x2112_a442;
    be32(seen.payload, 4) == Some(COOKIE)
        && be16(seen.payload, 2).map(|len| usize::from(len) + STUN_HEADER_LEN) == Some(seen.len)
}

pub struct DtlsRecord {
    pub at: usize,
    pub kind: u8,
    pub epoch: u16,
    pub number: u64,
}

pub fn dtls_records<'a>(seen: &'a Seen) -> impl Iterator<Item = DtlsRecord> + 'a {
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

pub fn is_dtls(seen: &Seen) -> bool {
    dtls_records(seen).next().is_some()
}

pub fn is_dtls_upkeep(seen: &Seen) -> bool {
    is_dtls(seen) && dtls_records(seen).all(|record| record.kind != DTLS_APPLICATION_DATA)
}
