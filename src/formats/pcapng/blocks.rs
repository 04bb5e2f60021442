//! Single blocks, for a recording that passes them on one by one, and the few blocks that it writes itself.

use byteorder::{BigEndian, ByteOrder, LittleEndian};

use super::{
    BIG_ENDIAN_MARK, BODY_AT, INTERFACE, ISB_IFDROP, NAMES, OLD_PACKET, OPT_COMMENT, PACKET,
    PcapngInterface, SECRETS, SECTION, SECTION_OPTIONS_AT, SIMPLE_PACKET, STATISTICS,
    interface_and_ticks, key_log, options, plausible, read_interface, text,
};
use crate::base::bytes::within;
use crate::base::units::Nanos;
use crate::formats::damage::PlausibleRecord;
use crate::formats::{LinkType, Remark, SocketOwner};

/// A section's header with no options: little-endian, version 1.0, of a length that is not stated.
pub(crate) const EMPTY_SECTION: [u8; 28] =
    *b"\n\r\r\n\x1c\0\0\0\x4d\x3c\x2b\x1a\x01\0\0\0\xff\xff\xff\xff\xff\xff\xff\xff\x1c\0\0\0";
const OPTIONS_AT: usize = BODY_AT as usize + SECTION_OPTIONS_AT;
/// Where [`with_comments`] puts the text of the first.
pub(crate) const FIRST_COMMENT_AT: u64 = OPTIONS_AT as u64 + 4;

/// What a block is, as far as a recording cares.
pub(crate) enum PcapngBlock<'a> {
    Header,
    Interface,
    /// With its time, and its frame with the link type.
    Packet(Option<Nanos>, Option<(LinkType, &'a [u8])>),
    /// With its TLS key log, which is empty for other secrets.
    Secrets(&'a [u8]),
    Other,
}

/// What the blocks of one section need to be understood.
#[derive(Default)]
pub(crate) struct Section {
    is_little_endian: bool,
    interfaces: Vec<PcapngInterface>,
}

/// By a section's header.
pub(crate) fn is_little_endian(header: &[u8]) -> bool {
    header.get(8..12) != Some(&BIG_ENDIAN_MARK)
}

impl Section {
    /// A block of names that has none, and only a comment for each owner.
    pub(crate) fn owners_block(&self, owners: &[SocketOwner]) -> Vec<u8> {
        if self.is_little_endian {
            owners_block_in::<LittleEndian>(owners)
        } else {
            owners_block_in::<BigEndian>(owners)
        }
    }

    /// `block` must be whole.
    pub(crate) fn read<'a>(&mut self, block: &'a [u8]) -> PcapngBlock<'a> {
        if block.starts_with(&SECTION) {
            self.is_little_endian = is_little_endian(block);
            self.interfaces.clear();
            PcapngBlock::Header
        } else if self.is_little_endian {
            self.read_in::<LittleEndian>(block)
        } else {
            self.read_in::<BigEndian>(block)
        }
    }

    fn read_in<'a, B: ByteOrder>(&mut self, block: &'a [u8]) -> PcapngBlock<'a> {
        let body = &block[BODY_AT as usize..block.len() - 4];
        match B::read_u32(block) {
            INTERFACE => {
                self.interfaces.extend(read_interface::<B>(body));
                PcapngBlock::Interface
            }
            kind @ (PACKET | OLD_PACKET) => {
                let read = body.split_first_chunk().and_then(|(head, frame)| {
                    let (id, ticks) = interface_and_ticks::<B>(kind, head);
                    let interface = self.interfaces.get(id as usize)?;
                    let frame = within(frame, 0..B::read_u32(&head[12..]) as usize);
                    Some((interface.time(ticks), (interface.link_type, frame)))
                });
                let (time, frame) = read.unzip();
                PcapngBlock::Packet(time, frame)
            }
            SIMPLE_PACKET => PcapngBlock::Packet(None, None),
            SECRETS => PcapngBlock::Secrets(key_log::<B>(body)),
            _ => PcapngBlock::Other,
        }
    }
}

pub(crate) fn plausible_in(is_little_endian: bool, head: &[u8]) -> Option<PlausibleRecord> {
    if is_little_endian {
        plausible::<LittleEndian>(head)
    } else {
        plausible::<BigEndian>(head)
    }
}

impl SocketOwner {
    /// A block to go at the end of a little-endian pcapng.
    pub fn block(owners: &[Self]) -> Vec<u8> {
        owners_block_in::<LittleEndian>(owners)
    }
}

impl Remark {
    /// A section with no packets, to go at the end of a pcapng.
    pub fn section(remarks: &[Self]) -> Vec<u8> {
        if remarks.is_empty() {
            return Vec::new();
        }
        let comments: Vec<String> = remarks.iter().map(Self::comment).collect();
        with_comments(&EMPTY_SECTION, &comments, |_| true)
    }
}

/// A section's header with more comments before its options, and with only those of its own that it `keeps`.
pub(crate) fn with_comments(
    header: &[u8],
    comments: &[String],
    keeps: impl Fn(&str) -> bool,
) -> Vec<u8> {
    if is_little_endian(header) {
        with_comments_in::<LittleEndian>(header, comments, keeps)
    } else {
        with_comments_in::<BigEndian>(header, comments, keeps)
    }
}

fn with_comments_in<B: ByteOrder>(
    header: &[u8],
    comments: &[String],
    keeps: impl Fn(&str) -> bool,
) -> Vec<u8> {
    let mut block = header[..OPTIONS_AT].to_vec();
    // The section's length changes, so it is no longer stated.
    block[OPTIONS_AT - 8..].fill(0xff);
    let own = options::<B>(&header[..header.len() - 4], OPTIONS_AT)
        .filter(|&(code, value)| code != OPT_COMMENT || keeps(&text(value)));
    let new = comments.iter().map(|it| (OPT_COMMENT, it.as_bytes()));
    finish_block::<B>(block, new.chain(own))
}

fn owners_block_in<B: ByteOrder>(owners: &[SocketOwner]) -> Vec<u8> {
    comments_block_in::<B>(&owners.iter().map(SocketOwner::comment).collect::<Vec<_>>())
}

/// A little-endian block of names that has none, and only these comments.
pub fn comments_block(comments: &[String]) -> Vec<u8> {
    comments_block_in::<LittleEndian>(comments)
}

fn comments_block_in<B: ByteOrder>(comments: &[String]) -> Vec<u8> {
    // The block's type, its length, and the record that ends its names.
    let mut block = vec![0; 12];
    B::write_u32(&mut block, NAMES);
    finish_block::<B>(
        block,
        comments.iter().map(|it| (OPT_COMMENT, it.as_bytes())),
    )
}

/// Adds the options, and the length at both ends.
fn finish_block<'a, B: ByteOrder>(
    mut block: Vec<u8>,
    options: impl Iterator<Item = (u16, &'a [u8])>,
) -> Vec<u8> {
    for (code, value) in options.chain([(0, &[][..])]) {
        let mut head = [0; 4];
        B::write_u16_into(&[code, value.len() as u16], &mut head);
        block.extend([&head, value].concat());
        block.resize(block.len().next_multiple_of(4), 0);
    }
    let len = block.len() as u32 + 4;
    B::write_u32(&mut block[4..], len);
    block.extend_from_within(4..8);
    block
}

/// A little-endian statistics block, which says that the first interface dropped so many packets.
pub(crate) fn drop_count(packets: u64) -> Vec<u8> {
    const OPTION: u32 = 8 << 16 | ISB_IFDROP as u32;
    const LEN: u32 = 40;
    let (low, high) = (packets as u32, (packets >> 32) as u32);
    let words = [STATISTICS, LEN, 0, 0, 0, OPTION, low, high, 0, LEN];
    words.map(u32::to_le_bytes).concat()
}
