//! 802.11 data frames, with or without a radiotap header.

use super::ether_type::{SNAP, behind_ether_type};
use super::{SkipReason, Trace};
use crate::base::bytes::{array, be16, le16, le32};
use crate::formats::LinkType;

/// Among radiotap's flags.
const BAD_CHECKSUM: u8 = 0x40;

pub(super) fn behind_radiotap(
    frame: &[u8],
    at: usize,
    trace: &mut impl Trace,
) -> Result<usize, SkipReason> {
    trace("Radiotap", at);
    if radiotap_flags(&frame[at.min(frame.len())..]).is_some_and(|flags| flags & BAD_CHECKSUM != 0)
    {
        return Err(SkipReason::Malformed);
    }
    behind_header(
        frame,
        at + usize::from(le16(frame, at + 2).ok_or(SkipReason::Malformed)?),
        trace,
    )
}

fn radiotap_flags(header: &[u8]) -> Option<u8> {
    let present = le32(header, 4).filter(|present| present & 2 != 0)?;
    let mut at: usize = 8;
    while le32(header, at - 4)? >> 31 == 1 {
        at += 4;
    }
    let has_timer = present & 1 != 0;
    header
        .get(if has_timer {
            at.next_multiple_of(8) + 8
        } else {
            at
        })
        .copied()
}

/// An 802.11 data frame's header.
pub struct RadioFrame {
    /// The receiver's and the transmitter's MAC.
    pub stations: [u8; 12],
    pub sequence: u16,
    pub is_retry: bool,
    /// It holds several packets, as an A-MSDU.
    pub is_aggregate: bool,
    body_at: usize,
}

/// `None` for any other kind of frame.
pub fn radio_frame(link_type: LinkType, frame: &[u8]) -> Option<RadioFrame> {
    let at = match link_type.0 {
        105 => 0,
        127 if radiotap_flags(frame).is_some_and(|flags| flags & BAD_CHECKSUM != 0) => return None,
        127 => le16(frame, 2)?.into(),
        192 if le32(frame, 4)? == 105 => le16(frame, 2)?.into(),
        _ => return None,
    };
    let [kind, flags] = array(frame, at).filter(|[kind, _]| kind & 0x4f == 0x08)?;
    let body_at = at + header_len(kind, flags);
    let qos = frame
        .get(at + if flags & 3 == 3 { 30 } else { 24 })
        .filter(|_| kind & 0x80 != 0);
    Some(RadioFrame {
        stations: array(frame, at + 4)?,
        // Each traffic class counts by itself. The class takes the place of the fragment number.
        sequence: le16(frame, at + 22)? ^ qos.map_or(0, |qos| u16::from(qos & 0x0f)),
        is_retry: flags & 0x08 != 0,
        is_aggregate: qos.is_some_and(|qos| qos & 0x80 != 0)
            && array(frame, body_at + SUBFRAME_HEADER_LEN) == Some(SNAP),
        body_at,
    })
}

const SUBFRAME_HEADER_LEN: usize = 14;

impl RadioFrame {
    /// Where each packet of an aggregate lies, with its addresses and length before it.
    pub fn subframes<'a>(
        &self,
        frame: &'a [u8],
    ) -> impl Iterator<Item = std::ops::Range<usize>> + 'a {
        let mut next = self.body_at;
        std::iter::from_fn(move || {
            let start = next;
            let len = SUBFRAME_HEADER_LEN + usize::from(be16(frame, start + 12)?);
            next += len.next_multiple_of(4);
            (array(frame, start + SUBFRAME_HEADER_LEN)? == SNAP).then_some(start..start + len)
        })
    }
}

fn header_len(kind: u8, flags: u8) -> usize {
    let (has_qos, has_four_addresses) = (kind & 0x80 != 0, flags & 3 == 3);
    24 + if has_four_addresses { 6 } else { 0 }
        + if has_qos { 2 } else { 0 }
        + if has_qos && flags & 0x80 != 0 { 4 } else { 0 }
}

pub(super) fn behind_header(
    frame: &[u8],
    at: usize,
    trace: &mut impl Trace,
) -> Result<usize, SkipReason> {
    trace("802.11", at);
    let [kind, flags] = array(frame, at).ok_or(SkipReason::Malformed)?;
    let carries_data = kind & 0x4f == 0x08;
    if !carries_data {
        return Err(SkipReason::NotIp);
    }
    let (len, is_protected) = (header_len(kind, flags), flags & 0x40 != 0);
    // Padding, a mesh header, a cipher's spent header or an aggregate's subframe header may come first, and
    // tools leave the Protected bit on frames that they decrypted. So the SNAP header itself is the evidence.
    let snap_at = (at + len..=at + len + 20)
        .step_by(2)
        .find(|&at| array(frame, at) == Some(SNAP));
    match snap_at {
        Some(at) => {
            trace("LLC", at);
            behind_ether_type(frame, at + 6, at + 8, trace)
        }
        None if is_protected => Err(SkipReason::EncryptedWifi),
        None => Err(SkipReason::NotIp),
    }
}
