//! Finds the IP header behind each kind of link header.

use super::ether_type::{SNAP, bare_ip, behind_ether_type, behind_ppp};
use super::{SkipReason, Trace, wifi};
use crate::base::bytes::{be16, le16, le32};
use crate::formats::LinkType;

/// Where a frame's IP header stands.
#[derive(Clone, Copy)]
pub(super) struct Network {
    pub ip_at: usize,
    /// Where the destination and source MACs stand.
    pub ethernet_at: Option<usize>,
}

#[inline(always)]
pub(super) fn find_ip(
    link_type: LinkType,
    frame: &[u8],
    at: usize,
    trace: &mut impl Trace,
) -> Result<Network, SkipReason> {
    if link_type != LinkType::ETHERNET || is_wifi_labelled_ethernet(frame, at) {
        return Ok(Network {
            ip_at: behind_other(link_type, frame, at, trace)?,
            ethernet_at: None,
        });
    }
    let is_plain = matches!(be16(frame, at + 12), Some(0x0800 | 0x86dd));
    if is_ip_labelled_ethernet(frame, at, is_plain) {
        return Ok(Network {
            ip_at: at,
            ethernet_at: None,
        });
    }
    trace("Ethernet", at);
    Ok(Network {
        ip_at: if is_plain {
            at + 14
        } else {
            behind_ether_type(frame, at + 12, at + 14, trace)?
        },
        ethernet_at: Some(at),
    })
}

/// Npcap calls the bare IP packets of a VPN's adapter Ethernet. Their own length field then reaches the frame's end.
#[inline]
fn is_ip_labelled_ethernet(frame: &[u8], at: usize, has_ip_type: bool) -> bool {
    let ends_at = |len_at: usize, uncounted: usize| {
        be16(frame, at + len_at).map(|len| at + uncounted + usize::from(len))
    };
    match frame.get(at) {
        // As a MAC this would be a multicast address that nobody uses.
        Some(0x45) => {
            ends_at(2, 0).is_some_and(|end| end >= frame.len())
                && !(has_ip_type && frame.get(at + 14) == Some(&0x45))
        }
        Some(0x60..=0x6f) if !has_ip_type => {
            let is_tagged = matches!(
                be16(frame, at + 12),
                Some(0x0806 | 0x8100 | 0x88a8 | 0x8864 | 0x8847)
            );
            !is_tagged
                && matches!(frame.get(at + 6), Some(6 | 17 | 58))
                && ends_at(4, 40).is_some_and(|end| end >= frame.len())
        }
        _ => false,
    }
}

/// `pktmon etl2pcap` calls Wi-Fi frames Ethernet. They show a data frame's first byte and a SNAP header.
#[inline]
fn is_wifi_labelled_ethernet(frame: &[u8], at: usize) -> bool {
    let snap_at = match frame.get(at) {
        Some(0x08) => 24,
        Some(0x88) => 26,
        _ => return false,
    };
    !matches!(be16(frame, at + 12), Some(0x0800 | 0x86dd))
        && frame
            .get(at + snap_at..)
            .is_some_and(|body| body.starts_with(&SNAP))
}

fn behind_other(
    mut link_type: LinkType,
    frame: &[u8],
    mut at: usize,
    trace: &mut impl Trace,
) -> Result<usize, SkipReason> {
    // Apple's and CACE's headers only wrap another link type.
    let wrapper = match link_type.0 {
        149 | 258 => Some((
            "PKTAP",
            le32(frame, at).map(|len| len as usize),
            le32(frame, at + 8),
        )),
        192 => Some((
            "PPI",
            le16(frame, at + 2).map(usize::from),
            le32(frame, at + 4),
        )),
        _ => None,
    };
    if let Some((name, len, inner)) = wrapper {
        trace(name, at);
        at += len
            .filter(|&len| len <= frame.len())
            .ok_or(SkipReason::Malformed)?;
        link_type = LinkType(inner.ok_or(SkipReason::Malformed)? as u16);
    }
    match link_type.0 {
        1 if is_wifi_labelled_ethernet(frame, at) => wifi::behind_header(frame, at, trace),
        1 => {
            trace("Ethernet", at);
            behind_ether_type(frame, at + 12, at + 14, trace)
        }
        0 | 108 => {
            trace("Loopback", at);
            bare_ip(frame, at + 4)
        }
        12 | 14 | 101 | 228 | 229 => bare_ip(frame, at),
        9 | 50 => behind_ppp(frame, at, trace),
        51 => behind_ppp(frame, at + 6, trace),
        113 => {
            trace("Linux cooked", at);
            behind_ether_type(frame, at + 14, at + 16, trace)
        }
        276 => {
            trace("Linux cooked v2", at);
            behind_ether_type(frame, at, at + 20, trace)
        }
        105 => wifi::behind_header(frame, at, trace),
        127 => wifi::behind_radiotap(frame, at, trace),
        239 => {
            trace("NFLOG", at);
            bare_ip(frame, nflog_payload(frame, at).ok_or(SkipReason::NotIp)?)
        }
        _ => Err(SkipReason::UnknownLink(link_type)),
    }
}

fn nflog_payload(frame: &[u8], start: usize) -> Option<usize> {
    const PAYLOAD: u16 = 9;
    let mut at = start + 4;
    // Attributes are in the capturing host's byte order. Their types are small, which tells it.
    let word = if le16(frame, at + 2)? < 256 {
        le16
    } else {
        be16
    };
    while word(frame, at + 2)? != PAYLOAD {
        at += usize::from(word(frame, at)?).max(4).next_multiple_of(4);
    }
    Some(at + 4)
}
