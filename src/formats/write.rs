//! Writes frames as pcap or pcapng.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::Duration;

use pcap_file::pcap::{PcapHeader, PcapWriter, RawPcapPacket};
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::enhanced_packet::EnhancedPacketBlock;
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption, InterfaceTsResolution,
};
use pcap_file::{DataLink, Endianness};

use super::{LinkType, USUAL_LONGEST_FRAME};
use crate::base::units::{MICROSECOND, Nanos, SECOND};

/// A pcap or pcapng file that is being written.
pub enum Writer<W: Write> {
    /// Holds Ethernet frames only, with times in microseconds.
    Pcap(PcapWriter<W>),
    /// With the link type of each interface written so far.
    Pcapng(PcapNgWriter<W>, Vec<LinkType>),
}

impl<W: Write> Writer<W> {
    pub fn pcap(file: W) -> io::Result<Self> {
        let header = PcapHeader {
            snaplen: USUAL_LONGEST_FRAME,
            endianness: Endianness::Little,
            ..Default::default()
        };
        Ok(Self::Pcap(
            PcapWriter::with_header(file, header).map_err(io::Error::other)?,
        ))
    }

    pub fn pcapng(file: W) -> io::Result<Self> {
        Ok(Self::Pcapng(
            PcapNgWriter::with_endianness(file, Endianness::Little).map_err(io::Error::other)?,
            Vec::new(),
        ))
    }

    /// pcapng if the file's name ends so.
    pub fn for_path(path: &std::path::Path, file: W) -> io::Result<Self> {
        if path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("pcapng"))
        {
            Self::pcapng(file)
        } else {
            Self::pcap(file)
        }
    }

    pub fn file_mut(&mut self) -> Option<&mut W> {
        match self {
            Self::Pcap(_) => None,
            Self::Pcapng(writer, _) => Some(writer.get_mut()),
        }
    }

    /// `time` is since 1970.
    pub fn frame(
        &mut self,
        time: Nanos,
        link_type: LinkType,
        bytes: &[u8],
        wire_len: u32,
    ) -> io::Result<()> {
        let data = Cow::Borrowed(bytes);
        match self {
            Self::Pcap(writer) => {
                let (ts_sec, ts_frac) =
                    ((time / SECOND) as u32, (time % SECOND / MICROSECOND) as u32);
                let packet = RawPcapPacket {
                    ts_sec,
                    ts_frac,
                    incl_len: bytes.len() as u32,
                    orig_len: wire_len,
                    data,
                };
                writer.write_raw_packet(&packet).map_err(io::Error::other)?;
            }
            Self::Pcapng(writer, interfaces) => {
                let interface = interfaces
                    .iter()
                    .position(|&known| known == link_type)
                    .unwrap_or(interfaces.len());
                if interface == interfaces.len() {
                    interfaces.push(link_type);
                    let block = InterfaceDescriptionBlock {
                        linktype: DataLink::from(u32::from(link_type.0)),
                        snaplen: 0,
                        options: vec![InterfaceDescriptionOption::IfTsResol(
                            InterfaceTsResolution::NANO,
                        )],
                    };
                    writer.write_pcapng_block(block).map_err(io::Error::other)?;
                }
                let block = EnhancedPacketBlock {
                    interface_id: interface as u32,
                    timestamp: Duration::from_nanos(time as u64),
                    original_len: wire_len,
                    data,
                    options: Vec::new(),
                };
                writer.write_pcapng_block(block).map_err(io::Error::other)?;
            }
        }
        Ok(())
    }
}
