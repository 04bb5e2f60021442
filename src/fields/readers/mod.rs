//! A reader for each encoding. Each turns a message into a [`Tree`].

mod colyseus;
mod godot;
mod json;
mod layout;
mod packed;
mod photon;
pub(super) mod protobuf;
mod unity;

use std::sync::Arc;

use super::tree::Tree;
use crate::messages::packed::Packing;
use crate::messages::schemas::{Layout, ProtoMessage};
use crate::messages::{Encoding, WholeMessage};
pub(super) use colyseus::{State, StateTypes};

/// How one type of message is read. An offset is where its values start.
#[derive(Clone)]
pub(super) enum Format {
    Json,
    Packed(Packing, usize),
    Protobuf {
        schema: Arc<[ProtoMessage]>,
        root: usize,
        offset: usize,
    },
    Layout(Layout),
    /// As the message's own encoding says, with the names of Godot's properties.
    Engine(Encoding, Vec<String>),
}

impl Format {
    /// `None` where the message does not fit, and for Colyseus, which needs a [`State`].
    pub(super) fn read<'a>(&'a self, message: &'a WholeMessage) -> Option<Tree<'a>> {
        let (text, body) = (&message.text[..], message.body);
        match self {
            Self::Json => json::read(text),
            Self::Packed(packing, offset) => packed::read(*packing, text, *offset),
            Self::Protobuf {
                schema,
                root,
                offset,
            } => protobuf::read(schema, *root, text, *offset),
            Self::Layout(layout) => layout::read(layout, text, body),
            Self::Engine(_, names) => match message.encoding {
                Encoding::Unknown | Encoding::Colyseus => None,
                Encoding::Photon => photon::read(text, body),
                Encoding::MirrorTransform => unity::mirror_unreliable(text, body),
                Encoding::MirrorState => unity::mirror_state(text, body),
                Encoding::NgoTransform => unity::ngo_transform(text, body),
                _ => godot::read(message, names),
            },
        }?
        .finish()
    }

    pub(super) fn encoding(&self) -> Encoding {
        match self {
            Self::Engine(encoding, _) => *encoding,
            _ => Encoding::Unknown,
        }
    }

    /// Whether its engine already leaves out what has not changed.
    pub(super) fn sends_changes(&self) -> bool {
        use Encoding::*;
        matches!(
            self.encoding(),
            Colyseus | Godot4Delta | MirrorState | MirrorTransform | NgoTransform
        )
    }

    pub(super) fn name(&self) -> &'static str {
        match (self, self.encoding()) {
            (Self::Json, _) => "JSON",
            (Self::Packed(Packing::Cbor, _), _) => "CBOR",
            (Self::Packed(..), _) => "MessagePack",
            (Self::Protobuf { .. }, _) => "Protobuf",
            (Self::Layout(_), _) => "struct",
            (_, Encoding::Colyseus) => "Colyseus",
            (_, Encoding::Photon) => "Photon",
            (_, Encoding::MirrorState | Encoding::MirrorTransform) => "Mirror",
            (_, Encoding::NgoTransform) => "Netcode for GameObjects",
            _ => "Godot",
        }
    }
}
