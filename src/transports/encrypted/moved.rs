//! A QUIC connection that goes on from another port or address.

use crate::base::bytes::Field;
use crate::transports::{Decoder, Description, FlowPacket, Observations};

/// The decoder that has read the connection so far, in a conversation whose sides may be the other way round.
pub struct Moved {
    pub decoder: Box<dyn Decoder>,
    pub is_swapped: bool,
}

impl Moved {
    fn as_before<'a>(&self, seen: &FlowPacket<'a>) -> FlowPacket<'a> {
        FlowPacket {
            side: if self.is_swapped {
                !seen.side
            } else {
                seen.side
            },
            ..*seen
        }
    }
}

impl Decoder for Moved {
    fn describe(&self) -> Description {
        let mut read = self.decoder.describe();
        if self.is_swapped {
            for pair in [
                &mut read.counts_loss,
                &mut read.gaps_are_loss,
                &mut read.counts_later_loss,
            ] {
                pair.reverse();
            }
        }
        read
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        self.decoder.track(&self.as_before(seen), out)
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        self.decoder.fields(seen)
    }
}
