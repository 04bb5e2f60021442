//! 802.11 data frames, with or without a radiotap header.

use super::link::{SNAP, behind_ether_type};
use super::{Skip, Trace};
use crate::units::bytes::{array, le16, le32};

pub fn behind_radiotap(frame: &[u8], at: usize, trace: &mut impl Trace) -> Result<usize, Skip> {
    const BAD_CHECKSUM: u8 = 0x40;
    trace("Radiotap", at);
    if radiotap_flags(&frame[at.min(frame.len())..]).is_some_and(|flags| flags & BAD_CHECKSUM != 0) {
        return Err(Skip::Malformed);
    }
    behind_header(frame, at + usize::from(le16(frame, at + 2).ok_or(Skip::Malformed)?), trace)
}

fn radiotap_flags(header: &[u8]) -> Option<u8> {
    let present = le32(header, 4).filter(|present| present & 2 != 0)?;
    let mut at: usize = 8;
    while le32(header, at - 4)? >> 31 == 1 {
        at += 4;
    }
    let has_timer = present & 1 != 0;
    header.get(if has_timer { at.next_multiple_of(8) + 8 } else { at }).copied()
}

pub fn behind_header(frame: &[u8], at: usize, trace: &mut impl Trace) -> Result<usize, Skip> {
    trace("802.11", at);
    let [kind, flags] = array(frame, at).ok_or(Skip::Malformed)?;
    let carries_data = kind & 0x4f == 0x08;
    if !carries_data {
        return Err(Skip::NotIp);
    }
    let (has_qos, is_protected) = (kind & 0x80 != 0, flags & 0x40 != 0);
    let len = 24
        + if flags & 3 == 3 { 6 } else { 0 }
        + if has_qos { 2 } else { 0 }
        + if has_qos && flags & 0x80 != 0 { 4 } else { 0 };
    // Padding, a mesh header, a cipher's spent header or an aggregate's subframe header may come first, and
    // tools leave the Protected bit on frames that they decrypted. So the SNAP header itself is the evidence.
    let snap_at = (at + len..=at + len + 20).step_by(2).find(|&at| array(frame, at) == Some(SNAP));
    match snap_at {
        Some(at) => {
            trace("LLC", at);
            behind_ether_type(frame, at + 6, at + 8, trace)
        }
        None if is_protected => Err(Skip::EncryptedWifi),
        None => Err(Skip::NotIp),
    }
}
