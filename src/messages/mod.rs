//! Which message costs the bytes. A transport finds the units that the game handed it, a [`MessageReader`] joins those
//! that were split, an [`Engine`] names the messages in each, and the conversation's [`Ledger`] keeps the account.

pub(crate) mod engines;
mod json;
mod json_keys;
mod kinds;
mod ledger;
pub mod names;
mod reader;
mod spans;
mod stream;

pub use engines::{Engine, MessageParts, Unit};
pub use json_keys::{JsonKeys, KeySamples, OTHER_KEYS};
pub use kinds::{MessageKind, MessageKinds};
pub use ledger::{Ledger, MessageTally, PayloadRange};
pub use reader::{MessageReader, UnitFragment, UnitPiece};
pub use spans::{Span, SpanList, Spans};
pub use stream::{InOrder, ReassemblyBuffer};

/// The game's own names, for what the wire has only as a hash or an index.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Vocabulary {
    /// Mirror's message types and methods, and Netcode for GameObjects' methods, each in full.
    pub hashed: Vec<String>,
    /// The RPC names of each Godot script, in any order.
    pub godot_scripts: Vec<Vec<String>>,
    /// PUN's list of RPCs, in its order.
    pub pun_rpcs: Vec<String>,
    /// Netcode for GameObjects numbers its messages anew in some versions.
    pub ngo_version: Option<NgoVersion>,
    /// Names and words from the wire that are the game's own, however much they look or behave like ids.
    pub keep: Vec<String>,
}

impl Vocabulary {
    /// With more names to keep.
    pub fn keeping<'a>(&self, names: impl Iterator<Item = &'a String>) -> Self {
        let mut more = self.clone();
        more.keep.extend(names.cloned());
        more
    }

    /// All that the wire may spell out.
    fn own_names(&self) -> impl Iterator<Item = &str> {
        let scripts = self.godot_scripts.iter().flatten();
        (self.keep.iter().chain(&self.pun_rpcs).chain(scripts)).map(String::as_str)
    }
}

/// A release of Netcode for GameObjects. Each numbers its messages differently.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum NgoVersion {
    #[serde(rename = "1.7")]
    V1_7,
    #[serde(rename = "1.8")]
    V1_8,
    #[serde(rename = "1.9", alias = "1.10", alias = "1.11")]
    V1_9,
    #[serde(rename = "2.1", alias = "2.0")]
    V2_1,
}
