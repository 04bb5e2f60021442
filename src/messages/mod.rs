//! Which message costs the bytes. A transport finds the units that the game handed it, a [`MessageReader`] joins those
//! that were split, an [`Engine`] names the messages in each, and the conversation's [`Ledger`] keeps the account.

pub(crate) mod engines;
mod json;
mod kinds;
mod ledger;
mod log;
pub mod names;
pub(crate) mod packed;
mod plaintext;
mod reader;
pub mod schemas;
mod spans;
mod stream;

pub use engines::{Engine, MessageParts, Unit};
pub(crate) use json::string_end;
pub use kinds::{MessageKind, MessageKinds, USUAL_TYPES, behave_like_types};
pub use ledger::{Ledger, MessageTally, PayloadRange};
pub use log::{Encoding, LogLimits, MessageLog, WholeMessage, is_kept_window};
pub use plaintext::Plaintext;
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

/// A release of Netcode for GameObjects, such as "2.13" or "1.11.0".
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct NgoVersion(pub u32, pub u32);

impl TryFrom<String> for NgoVersion {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut numbers = text
            .trim()
            .trim_start_matches('v')
            .split('.')
            .map(str::parse);
        match (numbers.next(), numbers.next()) {
            (Some(Ok(major @ 1)), Some(Ok(minor @ 7..)))
            | (Some(Ok(major @ 2)), Some(Ok(minor))) => Ok(Self(major, minor)),
            _ => Err(format!(
                "`{}` is no version of Netcode for GameObjects that can be read. Give one from \"1.7\" to any \"2.x\"",
                crate::base::show::inert(&text)
            )),
        }
    }
}

impl From<NgoVersion> for String {
    fn from(NgoVersion(major, minor): NgoVersion) -> Self {
        format!("{major}.{minor}")
    }
}
