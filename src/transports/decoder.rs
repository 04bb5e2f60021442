//! What every transport's reader does, and what it says of its conversation.

use super::declared::MessageRun;
use crate::messages::{LogLimits, MessageLog};
use std::borrow::Cow;

use super::{Declaration, Delivery, FlowPacket, Observations};
use crate::base::bytes::Field;
use crate::base::ids::PacketId;

/// Reads one conversation.
pub trait Decoder: Send + Sync {
    /// What is known of the conversation so far. A wrapper starts from that of the decoder inside it.
    fn describe(&self) -> Description;

    /// Takes every packet in time order, and logs what it shows.
    fn track(&mut self, seen: &FlowPacket, out: &mut Observations);

    /// The header's fields, with offsets in the payload.
    fn fields(&self, seen: &FlowPacket) -> Vec<Field>;

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        Body::after(0, seen)
    }
}

/// A payload as the application wrote it, and where the application's part starts.
pub struct Body<'a> {
    /// With any mask taken off.
    pub payload: Cow<'a, [u8]>,
    /// The bytes before it belong to the transport.
    pub at: usize,
}

impl<'a> Body<'a> {
    pub fn after(header_len: usize, seen: &FlowPacket<'a>) -> Self {
        Self {
            payload: Cow::Borrowed(seen.payload),
            at: header_len,
        }
    }
}

/// What a transport alone says about a conversation's purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Games use it, and so does much else.
    Unknown,
    Game,
    Voice,
    /// Voice beside other data, which is a game if it is steady.
    VoiceAndData,
    /// As when a game is streamed: its data is the controls.
    VideoAndData,
    /// The user declared it.
    Declared,
    Service,
    /// A call or a video stream. Whatever else uses its socket is part of it.
    Call,
    /// It may hide a game.
    Vpn,
}

/// What a decoder knows about its conversation, and what it can tell of each packet. Pairs are by side.
#[derive(Clone)]
pub struct Description {
    /// `None` for TCP with nothing known on top, and for an inferred header.
    pub name: Option<Cow<'static, str>>,
    /// Every protocol that is read, outermost first.
    pub layers: Vec<Cow<'static, str>>,
    pub purpose: Purpose,
    /// Later packets may show the conversation to be something else, as when a call follows STUN.
    pub may_change: bool,
    /// It can tell how many of a side's datagrams went missing.
    pub counts_loss: [bool; 2],
    /// Now that all is seen, the gaps that it logged for a side were loss at all.
    pub gaps_are_loss: [bool; 2],
    /// It can tell which of a side's packets were lost past the capture point.
    pub counts_later_loss: [bool; 2],
    /// A sender may discard messages that it has numbered.
    pub discards_numbered: bool,
    /// Bare acknowledgements take a number too, so that losing one leaves a gap.
    pub numbers_upkeep: bool,
    /// A short snap length changes what it can tell.
    pub needs_payloads: bool,
    /// It accounts for each payload in the log's ledger.
    pub reads_messages: bool,
    /// It says how much of each packet is voice.
    pub splits_voice: bool,
    /// The RTP streams that it takes for that voice.
    pub rtp_streams: Vec<u32>,
    pub is_encrypted: bool,
    pub is_relayed: bool,
    /// Why the keys did not open all of it.
    pub failure: Option<DecryptionFailure>,
    /// It reads a header that is neither known nor declared.
    pub is_guess: bool,
    /// As much of that guess as has held.
    pub inferred: Option<Box<Declaration>>,
    /// How its stream was found to be cut into messages.
    pub framing: Option<Box<MessageRun>>,
}

impl Description {
    /// Nothing is known of it.
    pub fn unknown() -> Self {
        Self {
            name: None,
            layers: Vec::new(),
            purpose: Purpose::Unknown,
            may_change: false,
            counts_loss: [false; 2],
            gaps_are_loss: [true; 2],
            counts_later_loss: [false; 2],
            discards_numbered: false,
            numbers_upkeep: true,
            needs_payloads: false,
            reads_messages: false,
            splits_voice: false,
            rtp_streams: Vec::new(),
            is_encrypted: false,
            is_relayed: false,
            failure: None,
            is_guess: false,
            inferred: None,
            framing: None,
        }
    }

    /// A game's transport that numbers every datagram.
    pub fn of(name: impl Into<Cow<'static, str>>) -> Self {
        Self {
            purpose: Purpose::Game,
            counts_loss: [true; 2],
            needs_payloads: true,
            ..Self::unknown().inside(name)
        }
    }

    /// With more protocols on top.
    pub fn carrying(
        mut self,
        layers: impl IntoIterator<Item = impl Into<Cow<'static, str>>>,
    ) -> Self {
        self.layers.extend(layers.into_iter().map(Into::into));
        self
    }

    /// The same inside a wrapper, whose name it takes.
    pub fn inside(mut self, wrapper: impl Into<Cow<'static, str>>) -> Self {
        let name = self.name.insert(wrapper.into());
        self.layers.insert(0, name.clone());
        self
    }
}

impl Observations {
    pub fn new(decoder: &dyn Decoder, log: Option<LogLimits>) -> Self {
        let mut out = Self::default();
        out.reads_messages = decoder.describe().reads_messages;
        out.ledger.log = log.map(MessageLog::new);
        out
    }

    #[inline(always)]
    pub fn follow(&mut self, decoder: &mut dyn Decoder, id: PacketId, seen: &FlowPacket) {
        (self.packet, self.side, self.time) = (id.0, seen.side, seen.time);
        self.delivery = Delivery::default();
        self.ledger.begin(id, seen.side, seen.time);
        decoder.track(seen, self);
        if self.reads_messages {
            self.ledger.end(seen.payload.len());
        }
    }
}

/// Why a connection, or a part of it, could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DecryptionFailure {
    NoKey,
    WrongKey,
    OneDirection,
    NoHandshake,
    CutPackets,
    OtherCipher,
    PartWay,
    OnlyHttp,
}

impl DecryptionFailure {
    pub fn words(self) -> &'static str {
        match self {
            Self::NoKey => "the key log has no secret for the connection",
            Self::WrongKey => "the key log's secret does not fit",
            Self::OneDirection => "the key log opens only one direction",
            Self::NoHandshake => {
                "the capture lacks the handshake, so start it before the game connects"
            }
            Self::CutPackets => "the capture tool cut the packets short",
            Self::OtherCipher => "the cipher is neither AES-GCM nor ChaCha20-Poly1305",
            Self::PartWay => "only a part could be decrypted",
            Self::OnlyHttp => "the keys fit, but what is inside is HTTP without a WebSocket",
        }
    }
}
