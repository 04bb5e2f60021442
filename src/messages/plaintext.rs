//! The decrypted text of a conversation. Each byte lies where its ciphertext does.

use std::ops::Range;

use crate::base::ids::PacketId;

#[derive(Clone)]
struct TextPiece {
    packet: PacketId,
    /// In the packet's payload, and in the store of all text.
    at: u32,
    stored: Range<usize>,
}

/// It is held in memory only, so that no file has it.
#[derive(Clone, Default)]
pub struct Plaintext {
    /// In order of their packets. A later piece covers an earlier one.
    pieces: Vec<TextPiece>,
    bytes: Vec<u8>,
}

impl Plaintext {
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn push(&mut self, packet: PacketId, at: u32, text: &[u8]) {
        let later = self
            .pieces
            .iter()
            .rev()
            .take_while(|it| it.packet > packet)
            .count();
        let stored = self.bytes.len()..self.bytes.len() + text.len();
        self.pieces
            .insert(self.pieces.len() - later, TextPiece { packet, at, stored });
        self.bytes.extend_from_slice(text);
    }

    fn from(&self, first: PacketId) -> &[TextPiece] {
        &self.pieces[self.pieces.partition_point(|it| it.packet < first)..]
    }

    /// Puts the packet's text in place of its ciphertext.
    pub fn lay_over(&self, packet: PacketId, payload: &mut [u8]) {
        for piece in self
            .from(packet)
            .iter()
            .take_while(|it| it.packet == packet)
        {
            let at = piece.at as usize;
            if let Some(place) = payload.get_mut(at..at + piece.stored.len()) {
                place.copy_from_slice(&self.bytes[piece.stored.clone()]);
            }
        }
    }

    /// That of the packets from `first` on, with ids that are lower by `shift`.
    pub(super) fn tail(&self, first: PacketId, shift: u32) -> Self {
        let mut tail = Self::default();
        for piece in self.from(first) {
            tail.push(
                PacketId(piece.packet.0 - shift),
                piece.at,
                &self.bytes[piece.stored.clone()],
            );
        }
        tail
    }
}
