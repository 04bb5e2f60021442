//! The tunnels that switches and clouds mirror traffic through.

use super::{Datagram, IpFragment, Transport};
use crate::base::bytes::{array, be16};
use crate::formats::LinkType;

/// The tunnel's name, and the link type and offset of what it carries.
#[inline(always)]
pub(super) fn find(outer: &Datagram, frame: &[u8]) -> Option<(&'static str, LinkType, usize)> {
    let at = outer.payload_at;
    match (outer.transport, outer.to.port) {
        (Transport::UDP, Some(4789 | 8472)) => {
            (frame.get(at)? & 0x08 != 0).then_some(("VXLAN", LinkType::ETHERNET, at + 8))
        }
        (Transport::UDP, Some(6081)) => {
            let option_words = usize::from(*frame.get(at).filter(|&&first| first >> 6 == 0)?);
            Some((
                "Geneve",
                carried(be16(frame, at + 2)?)?,
                at + 8 + 4 * option_words,
            ))
        }
        (Transport::GRE, _) if outer.fragment != IpFragment::Later => gre(frame, at),
        _ => None,
    }
}

fn gre(frame: &[u8], at: usize) -> Option<(&'static str, LinkType, usize)> {
    let [flags, version] = array(frame, at)?;
    let body = at + 4 + 4 * (flags & 0xb0).count_ones() as usize;
    let is_sequenced = flags & 0x10 != 0;
    match be16(frame, at + 2)? {
        _ if version & 7 != 0 => None,
        0x88be => Some((
            "ERSPAN",
            LinkType::ETHERNET,
            body + if is_sequenced { 8 } else { 0 },
        )),
        0x22eb => Some((
            "ERSPAN",
            LinkType::ETHERNET,
            body + 12 + 8 * usize::from(frame.get(body + 11)? & 1),
        )),
        ether_type => Some(("GRE", carried(ether_type)?, body)),
    }
}

fn carried(ether_type: u16) -> Option<LinkType> {
    match ether_type {
        0x6558 => Some(LinkType::ETHERNET),
        0x0800 | 0x86dd => Some(LinkType::RAW_IP),
        _ => None,
    }
}
