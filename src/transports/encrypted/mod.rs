//! TLS and QUIC, opened with the user's own key log.

mod cipher;
mod hello;
mod keys;
mod moved;
mod quic;
mod quic_application;
mod quic_batches;
mod quic_frames;
mod quic_numbers;
mod quic_packets;
mod tls;
mod tls_records;

pub use super::decoder::DecryptionFailure;
use super::{Decoder, Description, Flow};
use crate::headers::Transport;
pub use keys::Keys;
pub use moved::Moved;
pub(super) use quic::without_keys as quic_without_keys;
pub use quic_batches::BatchSplitter;

/// How one direction's decryption has gone.
#[derive(Clone, Copy, Default)]
struct DecryptionCounts {
    has_key: bool,
    opened: u64,
    failed: u64,
}

impl DecryptionCounts {
    /// A few fail in any connection: a stray packet, or a reset.
    fn mostly_opened(self) -> bool {
        const OPENED_FOR_EACH_FAILURE: u64 = 20;
        self.opened > 0 && self.failed <= 1 + self.opened / OPENED_FOR_EACH_FAILURE
    }

    /// For a connection whose handshake was understood. A direction that sent nothing is not held against the keys.
    fn failure(both: [Self; 2]) -> Option<DecryptionFailure> {
        let is_shut = |side: &Self| side.opened == 0 && (side.failed > 0 || !side.has_key);
        if both.iter().all(|side| !side.has_key) {
            Some(DecryptionFailure::NoKey)
        } else if both.iter().all(|side| side.opened == 0) {
            Some(DecryptionFailure::WrongKey)
        } else if both.iter().any(is_shut) {
            Some(DecryptionFailure::OneDirection)
        } else {
            both.iter()
                .any(|side| side.opened > 0 && !side.mostly_opened())
                .then_some(DecryptionFailure::PartWay)
        }
    }
}

/// Whether keys could open a conversation that is read like this.
pub fn is_locked(description: &Description) -> bool {
    matches!(description.name.as_deref(), Some("tls" | "quic"))
}

/// A decoder that reads inside a locked conversation. `start` holds its first packets, with their TCP headers.
pub fn unlock(start: &Flow, keys: &Keys) -> Result<Box<dyn Decoder>, DecryptionFailure> {
    let unlocked = match start.transport {
        Transport::TCP => tls::unlock(start, keys),
        _ => quic::unlock(start, keys),
    };
    let is_cut = start.packets.iter().any(|seen| !seen.is_whole());
    unlocked.map_err(|why| {
        if is_cut {
            DecryptionFailure::CutPackets
        } else {
            why
        }
    })
}
