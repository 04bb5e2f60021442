//! One colour for each host and each kind of byte, in the window and on the HTML page alike.

use super::Tint;
use crate::game::HostColour;
use crate::payloads::byte_map::ByteKind;

/// A colour as red, green and blue.
pub(crate) type Rgb = [u8; 3];

/// Each colour is for light backgrounds, then dark. Blue is for servers, grey for hosts outside the game, and red for errors.
const HUBS: [[u32; 2]; 3] = [
    [0x0b6bcb, 0x62a8ff],
    [0x27486e, 0xb9d5f7],
    [0x4f94dd, 0x3d7cc9],
];
const OTHERS: [[u32; 2]; 3] = [
    [0x7a828e, 0x8b93a1],
    [0x4d535c, 0xb9bec7],
    [0x9aa1ab, 0x6b7280],
];
/// The first seven follow Okabe and Ito's hues, which stay apart under the common kinds of colour blindness. The rest
/// differ from their nearest neighbours in lightness as well.
const PLAYERS: [[u32; 2]; 16] = [
    [0xc96a00, 0xf2a93b],
    [0x007a5a, 0x36c9a0],
    [0xb0478f, 0xe592c6],
    [0xa89400, 0xe8df6b],
    [0x6a4fd0, 0xa995ff],
    [0x00a0c8, 0x8fdcf0],
    [0x7a4526, 0xc9a184],
    [0x3aaa00, 0x8fd948],
    [0xa100c2, 0xd35cf0],
    [0xf0708a, 0xff7a45],
    [0x0b3014, 0x2f9450],
    [0x23237f, 0x6b66e3],
    [0x7a1646, 0xd1468c],
    [0x6b6400, 0xa8921c],
    [0x005a78, 0x17949f],
    [0xa58ad6, 0xd2f7db],
];

fn rgb(pair: [u32; 2], is_dark: bool) -> Rgb {
    let [_, red, green, blue] = pair[usize::from(is_dark)].to_be_bytes();
    [red, green, blue]
}

pub(crate) fn tint(tint: Tint, is_dark: bool) -> Rgb {
    let pair = match tint {
        Tint::Host(HostColour::Hub(place)) => HUBS[place as usize % HUBS.len()],
        Tint::Host(HostColour::Player(place)) => PLAYERS[place as usize % PLAYERS.len()],
        Tint::Host(HostColour::Other(place)) => OTHERS[place as usize % OTHERS.len()],
        Tint::After | Tint::Message(0) => HUBS[0],
        Tint::Message(rank) => PLAYERS[(rank - 1) % PLAYERS.len()],
        Tint::Before => [0x8a929e, 0x8b93a1],
        Tint::Third => PLAYERS[0],
    };
    rgb(pair, is_dark)
}

pub(crate) fn host(hue: HostColour, is_dark: bool) -> Rgb {
    tint(Tint::Host(hue), is_dark)
}

/// Waste stands out, and bytes that carry news recede.
pub(crate) fn byte(kind: ByteKind, is_dark: bool) -> Rgb {
    let pair = match kind {
        ByteKind::Zero => [0xf0b13f; 2],
        ByteKind::Constant => [0xede47a; 2],
        ByteKind::Counter => [0x7db7ff; 2],
        ByteKind::Rare => [0x5fd3b1; 2],
        ByteKind::Text => [0xe9a3cf; 2],
        ByteKind::Varies => [0xdde1e7, 0xaab2bf],
        ByteKind::Random => [0xb4bbc6, 0x747d8c],
    };
    rgb(pair, is_dark)
}
