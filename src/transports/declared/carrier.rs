//! The known transports inside which a game's own messages can be declared.

use std::borrow::Cow;

use crate::headers::Transport;

/// What delivers a game's messages.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
pub enum Carrier {
    #[strum(to_string = "ENet")]
    Enet,
    #[strum(to_string = "KCP")]
    Kcp,
    #[strum(to_string = "LiteNetLib")]
    Litenetlib,
    Lidgren,
    #[strum(to_string = "RakNet")]
    Raknet,
    #[strum(to_string = "WebSocket")]
    Websocket,
    #[strum(to_string = "TLS")]
    Tls,
    #[strum(to_string = "QUIC's datagrams")]
    QuicDatagrams,
    #[strum(to_string = "QUIC's streams")]
    QuicStreams,
}

impl Carrier {
    pub fn transport(self) -> Transport {
        match self {
            Self::Websocket | Self::Tls => Transport::TCP,
            _ => Transport::UDP,
        }
    }

    /// Whether it delivers bytes, and leaves it to the game to say where a message ends.
    pub fn is_stream(self) -> bool {
        matches!(self, Self::Tls | Self::QuicStreams)
    }

    /// The innermost among a conversation's layers. Of QUIC's two, this gives the datagrams.
    pub fn among(layers: &[Cow<str>]) -> Option<Self> {
        layers.iter().rev().find_map(|layer| {
            Some(match &**layer {
                "enet" => Self::Enet,
                "kcp" => Self::Kcp,
                "litenetlib" => Self::Litenetlib,
                "lidgren" => Self::Lidgren,
                "raknet" => Self::Raknet,
                "websocket" => Self::Websocket,
                "tls" => Self::Tls,
                "quic" => Self::QuicDatagrams,
                _ => return None,
            })
        })
    }
}
