//! One colour for each host and each kind of byte, in the window and on the HTML page alike.

use super::Tint;
use crate::game::HostId;
use crate::payloads::byte_map::Kind;

pub type Rgb = [u8; 3];

/// For light backgrounds, then dark. They follow Okabe and Ito's hues, which stay apart under the common kinds of
/// colour blindness, and leave red for errors.
const HOSTS: [[u32; 2]; 8] = [
    [0x0b6bcb, 0x62a8ff],
    [0xc96a00, 0xf2a93b],
    [0x00876c, 0x36c9a0],
    [0xb0478f, 0xe592c6],
    [0x626e00, 0xe8df6b],
    [0x6a4fd0, 0xa995ff],
    [0x0a84a3, 0x8fdcf0],
    [0x8a5a3c, 0xc9a184],
];

fn rgb(pair: [u32; 2], is_dark: bool) -> Rgb {
    let [_, red, green, blue] = pair[usize::from(is_dark)].to_be_bytes();
    [red, green, blue]
}

pub fn tint(tint: Tint, is_dark: bool) -> Rgb {
    let pair = match tint {
        // Only the first host, which is the server if there is one, has the first colour.
        Tint::Host(HostId(0)) | Tint::After => HOSTS[0],
        Tint::Host(host) => HOSTS[1 + (host.index() - 1) % (HOSTS.len() - 1)],
        Tint::Message(rank) => HOSTS[rank % HOSTS.len()],
        Tint::Before => [0x8a929e, 0x8b93a1],
        Tint::Third => HOSTS[1],
    };
    rgb(pair, is_dark)
}

pub fn host(host: HostId, is_dark: bool) -> Rgb {
    tint(Tint::Host(host), is_dark)
}

/// Waste stands out, and bytes that carry news recede.
pub fn byte(kind: Kind, is_dark: bool) -> Rgb {
    let pair = match kind {
        Kind::Zero => [0xf0b13f; 2],
        Kind::Constant => [0xede47a; 2],
        Kind::Counter => [0x7db7ff; 2],
        Kind::Rare => [0x5fd3b1; 2],
        Kind::Text => [0xe9a3cf; 2],
        Kind::Varies => [0xdde1e7, 0xaab2bf],
        Kind::Random => [0xb4bbc6, 0x747d8c],
    };
    rgb(pair, is_dark)
}
