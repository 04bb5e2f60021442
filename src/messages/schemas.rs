//! What the user has told us about the insides of the game's messages.

use serde::{Deserialize, Serialize};

/// All that helps to read fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schemas {
    pub layouts: Vec<Layout>,
    pub protobuf: Vec<ProtoMessage>,
    pub scenes: Vec<GodotScene>,
    /// The types of which each message replaces the one before.
    pub state: Vec<String>,
}

/// The fields of one type of message that is a plain struct.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    pub message: String,
    /// From the message's first byte. Without it, the fields follow the message's header.
    pub offset: Option<usize>,
    pub byte_order: ByteOrder,
    pub fields: Vec<LayoutField>,
}

/// Which byte of a number comes first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ByteOrder {
    Big,
    Little,
}

/// A value, or records that repeat. Each follows the one before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LayoutField {
    pub name: String,
    #[serde(rename = "type")]
    pub scalar: Option<Scalar>,
    /// The bytes of text or of raw data. Without it, text ends at a zero and data takes the rest.
    pub width: Option<Amount>,
    pub role: Option<ValueRole>,
    /// Of its records. Without it, they repeat while they fit.
    pub count: Option<Amount>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<LayoutField>,
}

/// A number, or the name of the earlier field that holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Amount {
    Fixed(usize),
    Field(String),
}

/// A type of value in a plain struct.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scalar {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    F32,
    F64,
    Bool,
    Varint,
    Zigzag,
    Text,
    Bytes,
}

/// What a field says of its entity.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ValueRole {
    Id,
    Position,
    Velocity,
}

/// A type of Protobuf message.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProtoMessage {
    pub fields: Vec<ProtoField>,
}

/// A field of a [`ProtoMessage`].
#[derive(Clone, Debug, PartialEq)]
pub struct ProtoField {
    pub number: u64,
    pub name: String,
    pub value: ProtoValue,
    pub is_repeated: bool,
    /// A zero is left out, as proto3 does.
    pub omits_zero: bool,
}

/// What a Protobuf field holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProtoValue {
    Scalar(Scalar),
    /// By its position among the schema's messages.
    Message(usize),
}

/// The properties that one of Godot's synchronizers sends, each list in the order of the wire.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GodotScene {
    /// Of its file and of its root node, in lower case.
    pub names: Vec<String>,
    pub at_spawn: Vec<String>,
    pub always: Vec<String>,
    pub on_change: Vec<String>,
}
