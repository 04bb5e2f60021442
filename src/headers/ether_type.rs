//! What an EtherType leads to, on any kind of link.

use super::{SkipReason, Trace};
use crate::base::bytes::be16;

/// The start of an LLC header that leads to an EtherType.
pub(super) const SNAP: [u8; 5] = [0xaa, 0xaa, 0x03, 0, 0];

/// Follows VLAN tags, MPLS labels, PPPoE and SNAP from the type at `type_at`, whose body starts at `at`.
pub(super) fn behind_ether_type(
    frame: &[u8],
    mut type_at: usize,
    mut at: usize,
    trace: &mut impl Trace,
) -> Result<usize, SkipReason> {
    loop {
        match be16(frame, type_at).ok_or(SkipReason::Malformed)? {
            0x0800 | 0x86dd => return Ok(at),
            0x8100 | 0x88a8 | 0x9100 => {
                trace("VLAN", at);
                (type_at, at) = (at + 2, at + 4);
            }
            0x8864 => {
                trace("PPPoE", at);
                return behind_ppp(frame, at + 6, trace);
            }
            0x8847 => {
                trace("MPLS", at);
                while frame.get(at + 2).ok_or(SkipReason::Malformed)? & 1 == 0 {
                    at += 4;
                }
                return bare_ip(frame, at + 4);
            }
            ..0x600 if frame.get(at..).is_some_and(|body| body.starts_with(&SNAP)) => {
                trace("LLC", at);
                (type_at, at) = (at + 6, at + 8);
            }
            _ => return Err(SkipReason::NotIp),
        }
    }
}

pub(super) fn behind_ppp(
    frame: &[u8],
    mut at: usize,
    trace: &mut impl Trace,
) -> Result<usize, SkipReason> {
    trace("PPP", at);
    if be16(frame, at) == Some(0xff03) {
        at += 2;
    }
    match frame.get(at..) {
        Some([0x21 | 0x57, ..]) => Ok(at + 1),
        Some([0, 0x21 | 0x57, ..]) => Ok(at + 2),
        _ => Err(SkipReason::NotIp),
    }
}

/// Loopback headers name the protocol differently on each system, so the IP version decides.
pub(super) fn bare_ip(frame: &[u8], at: usize) -> Result<usize, SkipReason> {
    match frame.get(at).map(|byte| byte >> 4) {
        Some(4 | 6) => Ok(at),
        _ => Err(SkipReason::NotIp),
    }
}
