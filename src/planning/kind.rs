//! The kinds of fix, in the order in which a plan takes them, and how each is made in the engines that we know.

use crate::fields::FieldLever;
use crate::fixes::Fix;
use crate::fixes::messages::MessageLever;

/// First what is cheap to build and loses nothing, then what loses precision, and last what adds delay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum FixKind {
    /// Send a message only when it changes
    #[value(alias = "drop-repeats")]
    OnChange,
    ConstantsOnce,
    /// Leave out zeros and a cipher's padding
    Padding,
    ChangedFields,
    /// Send a recurring string as a number
    Numbers,
    ShortKeys,
    #[value(alias = "compression")]
    Compress,
    #[value(alias = "quantize")]
    Quantise,
    #[value(alias = "dead-reckoning")]
    DeadReckon,
    Interest,
    /// Hold messages to share a packet
    Coalesce,
    /// Send state less often
    #[value(aliases = ["message-hz", "send-hz"])]
    Rate,
    #[value(skip)]
    Drop,
}

/// By protocol and kind, the setting or the call that does it.
const HOW: &[(&str, FixKind, &str)] = &[
    (
        "godot",
        FixKind::OnChange,
        "Godot: call the RPC from the value's setter, or give the property the replication mode On Change.",
    ),
    (
        "godot",
        FixKind::ConstantsOnce,
        "Godot: in the MultiplayerSynchronizer, tick Spawn and set Replicate to Never. Move an RPC's constants to a reliable RPC of their own.",
    ),
    (
        "godot",
        FixKind::ChangedFields,
        "Godot: set Replicate to On Change for a synchronizer's properties. In an RPC, send a mask and the changed values.",
    ),
    (
        "godot",
        FixKind::Compress,
        "Godot: call `host.compress()` on the ENetMultiplayerPeer at both ends, or set `compression_mode` in Godot 3.",
    ),
    (
        "godot",
        FixKind::Quantise,
        "Godot: send scaled ints, or a PackedByteArray filled with `encode_s16()`.",
    ),
    (
        "godot",
        FixKind::Interest,
        "Godot: `add_visibility_filter()` on the MultiplayerSynchronizer.",
    ),
    (
        "godot",
        FixKind::Rate,
        "Godot: `replication_interval` of the MultiplayerSynchronizer, or the timer that calls the RPC.",
    ),
    (
        "mirror",
        FixKind::OnChange,
        "Mirror: make it a `[SyncVar]`, or tick Only Sync On Change in the NetworkTransform.",
    ),
    (
        "mirror",
        FixKind::Quantise,
        "Mirror: NetworkTransformReliable's Position Precision, and Compress Rotation.",
    ),
    (
        "mirror",
        FixKind::Interest,
        "Mirror: add DistanceInterestManagement to the NetworkManager.",
    ),
    (
        "mirror",
        FixKind::Rate,
        "Mirror: the component's `syncInterval`, or the NetworkManager's `sendRate`.",
    ),
    (
        "ngo",
        FixKind::OnChange,
        "Netcode for GameObjects: make it a NetworkVariable.",
    ),
    (
        "ngo",
        FixKind::Quantise,
        "Netcode for GameObjects: the NetworkTransform's Use Half Float Precision and Use Quaternion Compression.",
    ),
    (
        "ngo",
        FixKind::Interest,
        "Netcode for GameObjects: `NetworkHide()` and `CheckObjectVisibility`.",
    ),
    (
        "ngo",
        FixKind::Rate,
        "Netcode for GameObjects: `NetworkConfig.TickRate`.",
    ),
    (
        "photon",
        FixKind::OnChange,
        "PUN: set the PhotonView's synchronization to Unreliable On Change.",
    ),
    (
        "photon",
        FixKind::ChangedFields,
        "PUN: set the PhotonView's synchronization to Reliable Delta Compressed.",
    ),
    (
        "photon",
        FixKind::Interest,
        "Photon: interest groups, with `SetInterestGroups()`.",
    ),
    (
        "photon",
        FixKind::Coalesce,
        "PUN: `PhotonNetwork.SendRate`.",
    ),
    (
        "photon",
        FixKind::Rate,
        "PUN: `PhotonNetwork.SerializationRate`.",
    ),
    (
        "unreal",
        FixKind::Rate,
        "Unreal: the actor's `NetUpdateFrequency`.",
    ),
    (
        "unreal",
        FixKind::OnChange,
        "Unreal: make it a replicated property, or put the actor to sleep with `SetNetDormancy()`.",
    ),
    (
        "colyseus",
        FixKind::Quantise,
        "Colyseus: give the field a type such as `int16`, and scale its value.",
    ),
    (
        "colyseus",
        FixKind::Interest,
        "Colyseus: a StateView for each client.",
    ),
    (
        "colyseus",
        FixKind::Rate,
        "Colyseus: the room's `patchRate`.",
    ),
    (
        "socketio",
        FixKind::Compress,
        "Socket.IO: the server's `perMessageDeflate` option, with a `threshold` of 0.",
    ),
    (
        "websocket",
        FixKind::Compress,
        "WebSocket: turn on permessage-deflate at the server, and keep context takeover.",
    ),
    (
        "enet",
        FixKind::Coalesce,
        "ENet: queue all of a tick's packets before one `enet_host_flush()`.",
    ),
];

impl FixKind {
    /// That of its latest lever.
    pub fn of(fix: &Fix) -> Self {
        let of_messages = fix.messages.iter().map(|it| match it.1 {
            MessageLever::OnChange => Self::OnChange,
            MessageLever::AtMost(_) => Self::Rate,
            MessageLever::Never => Self::Drop,
        });
        let of_fields = fix.fields.iter().map(|it| match it.lever {
            FieldLever::ConstantsOnce => Self::ConstantsOnce,
            FieldLever::ChangedOnly => Self::ChangedFields,
            FieldLever::ShortKeys => Self::ShortKeys,
            FieldLever::TextAsNumbers => Self::Numbers,
            FieldLever::Quantise(..) => Self::Quantise,
            FieldLever::DeadReckon { .. } => Self::DeadReckon,
            FieldLever::Interest(..) => Self::Interest,
        });
        let others = [
            (fix.drop_zeros || fix.cipher_padding > 0, Self::Padding),
            (fix.compression.is_some(), Self::Compress),
            (
                fix.send_hz.is_some() || fix.coalesce_ms.is_some() || fix.quorum.is_some(),
                Self::Coalesce,
            ),
            (fix.keep_newest, Self::Rate),
        ];
        of_messages
            .chain(of_fields)
            .chain(others.into_iter().filter(|it| it.0).map(|it| it.1))
            .max()
            .unwrap_or(Self::OnChange)
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::OnChange => "Sending a message on change",
            Self::ConstantsOnce => "Sending constants once",
            Self::Padding => "Leaving out padding",
            Self::ChangedFields => "Sending changed fields",
            Self::Numbers => "Strings as numbers",
            Self::ShortKeys => "Short keys",
            Self::Compress => "Compression",
            Self::Quantise => "Rounding",
            Self::DeadReckon => "Dead reckoning",
            Self::Interest => "An area of interest",
            Self::Coalesce => "Holding messages",
            Self::Rate => "Sending less often",
            Self::Drop => "Dropping a message",
        }
    }

    /// `layers` are a link's protocols, of which the innermost knows best.
    pub(super) fn how(self, layers: &[&str]) -> Option<&'static str> {
        layers
            .iter()
            .rev()
            .find_map(|layer| Some(HOW.iter().find(|it| it.0 == *layer && it.1 == self)?.2))
    }
}
