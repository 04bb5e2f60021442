//! One frame's headers in words, for the inspector.

use std::ops::Range;

use super::address::mac_text;
use super::{Address, Tcp, Transport, walk};
use crate::base::bytes::{Field, array, be, be16};
use crate::formats::LinkType;

/// One header of a frame, in words.
#[derive(Clone, Debug, PartialEq)]
pub struct HeaderLayer {
    pub name: String,
    pub summary: String,
    /// Offsets in the frame, as are those of the fields.
    pub bytes: Range<usize>,
    pub fields: Vec<Field>,
}

pub fn describe(
    link_type: LinkType,
    frame: &[u8],
    wire_len: usize,
    as_captured: bool,
) -> Vec<HeaderLayer> {
    let mut starts = Vec::new();
    let decoded = walk(link_type, frame, wire_len, as_captured, &mut |name, at| {
        starts.push((name, at))
    });
    let headers_end = decoded.map_or(frame.len(), |datagram| datagram.payload_at);
    starts.retain(|&(_, at)| at < headers_end);
    let ends = starts
        .iter()
        .skip(1)
        .map(|&(_, at)| at)
        .chain([headers_end]);
    let layer = |(&(name, at), end): (&(&str, usize), usize)| {
        let fields = fields(name, frame.get(at..).unwrap_or_default());
        let summary = match &fields[..] {
            [from, to, ..] if from.name.starts_with("Source") => {
                format!("{} to {}", from.value, to.value)
            }
            [only] => only.value.clone(),
            _ => format!("{} bytes", end.saturating_sub(at)),
        };
        let fields = fields.into_iter().map(|field| field.shifted(at)).collect();
        HeaderLayer {
            name: name.to_owned(),
            summary,
            bytes: at..end,
            fields,
        }
    };
    starts.iter().zip(ends).map(layer).collect()
}

fn fields(layer: &str, header: &[u8]) -> Vec<Field> {
    let number = |name, at, width| Field::be(name, header, at, width);
    let hex = |name, at| be16(header, at).map(|it| Field::new(name, at, 2, format!("0x{it:04x}")));
    let mac = |name, at| Some(Field::new(name, at, 6, mac_text(be(header, at, 6)?)));
    let v4 = |name, at| Some(Field::new(name, at, 4, Address::v4(array(header, at)?)));
    let v6 = |name, at| Some(Field::new(name, at, 16, Address::v6(array(header, at)?)));
    let transport = |at| Some(Field::new("Protocol", at, 1, Transport(*header.get(at)?)));
    let fields = match layer {
        "Ethernet" => vec![mac("Source", 6), mac("Destination", 0), hex("Type", 12)],
        "VLAN" => vec![be16(header, 0).map(|tag| Field::new("Id", 0, 2, tag & 0xfff))],
        "IPv4" => vec![
            v4("Source", 12),
            v4("Destination", 16),
            number("Total length", 2, 2),
            number("Id", 4, 2),
            be16(header, 6).map(|word| Field::new("Fragment", 6, 2, fragment_text(word))),
            number("Time to live", 8, 1),
            transport(9),
        ],
        "IPv6" => {
            vec![
                v6("Source", 8),
                v6("Destination", 24),
                number("Payload length", 4, 2),
                transport(6),
                number("Hop limit", 7, 1),
            ]
        }
        "UDP" => vec![
            number("Source port", 0, 2),
            number("Destination port", 2, 2),
            number("Length", 4, 2),
            hex("Checksum", 6),
        ],
        "TCP" => vec![
            number("Source port", 0, 2),
            number("Destination port", 2, 2),
            number("Sequence", 4, 4),
            number("Acknowledges", 8, 4),
            header
                .get(13)
                .map(|&flags| Field::new("Flags", 13, 1, tcp_flags_text(flags))),
            number("Window", 14, 2),
        ],
        _ => Vec::new(),
    };
    fields.into_iter().flatten().collect()
}

fn fragment_text(word: u16) -> String {
    match (u32::from(word & 0x1fff) * 8, word & 0x2000 != 0) {
        (0, false) => "no".to_owned(),
        (offset, true) => format!("from byte {offset}, more follow"),
        (offset, false) => format!("from byte {offset}, the last"),
    }
}

fn tcp_flags_text(flags: u8) -> String {
    let names = [
        (Tcp::SYN, "SYN"),
        (Tcp::FIN, "FIN"),
        (Tcp::RST, "RST"),
        (Tcp::PSH, "PSH"),
        (Tcp::ACK, "ACK"),
    ];
    names
        .iter()
        .filter(|(bit, _)| flags & bit != 0)
        .map(|(_, name)| *name)
        .collect::<Vec<_>>()
        .join(" ")
}
