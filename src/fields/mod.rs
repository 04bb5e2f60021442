//! Which field costs the bytes, and what sending it otherwise would save.
//!
//! `source` takes whole messages from a link, and `detect` finds the one of `readers` that fits each type, or has `infer` make
//! a layout. A reader gives a tree of values. `table` gathers the trees' values into fields, `entities` follows them through
//! time, and `rewrite` writes the messages again as a sender with some levers would.

mod costs;
mod detect;
mod entities;
mod infer;
mod interest;
mod levers;
mod message_fields;
mod motion;
mod naming;
mod pattern;
mod prices;
mod read_type;
mod readers;
mod rewrite;
mod sample;
mod source;
mod stats;
mod table;
mod tracks;
mod tree;
mod values;
mod waste;

pub use levers::{FieldFix, FieldLever, OwnEntity, error, listed_fields, short_name, words};
pub use naming::{FRAMING, OTHER_KEYS};
pub use pattern::FieldPattern;
pub use read_type::ReadType;
pub use sample::{Depth, FieldSample, GameFields, RowCut};
pub use source::{Sent, row_of};
pub use table::NodeAt;
pub use tracks::{EntityTrack, FieldLines};
pub use tree::{Change, ValueType, own_len};
pub use values::{FieldValue, PacketMessage, packet_messages, packets_where};
pub use waste::Waste;
