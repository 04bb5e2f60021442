//! Game and voice transports: recognised from a sample of a flow, then followed through all of it.

mod ack_bits;
pub mod declared;
mod declared_decoders;
mod decoder;
pub mod encrypted;
mod flow;
mod games;
mod inferred;
mod marks;
mod observations;
mod relay;
mod resends;
pub mod services;
mod shared;
mod streams;
mod tracking;
mod webrtc;

use crate::base::bytes::Field;
use crate::headers::Transport;
use crate::messages::Vocabulary;
use declared::Declaration;
use declared_decoders::{DeclaredDatagrams, DeclaredEngine};
pub use decoder::{Body, Decoder, Description, Purpose};
use flow::MIN_EVIDENCE;
pub use flow::{Flow, FlowPacket};
use games::{
    enet, gns, kcp, kcp2k, lidgren, litenetlib, netcode, photon, quake3, quakeworld, raknet, unity,
    unreal,
};
pub use inferred::PortHeader;
pub use marks::Marks;
pub use observations::{CloseReason, ConversationLog, Delivery, Observations, ReliableSend};
use services::{call, named, service, vpn};
pub use shared::SharedDecoder;
use streams::framed::FramedStreams;
use streams::on_tcp::{self, OnTcp};
use streams::tcp;
pub use webrtc::rtp_finder::RtpFinder;
use webrtc::{beside_rtp, dtls, stun};

/// A protocol that can be recognised.
pub struct Protocol {
    /// Every layer that its decoder may report, beside those in [`named::NAMES`].
    layers: &'static [&'static str],
    recognise: Recogniser,
}

type Recogniser = fn(&Flow) -> Option<Box<dyn Decoder>>;

impl Protocol {
    const fn new(layers: &'static [&'static str], recognise: Recogniser) -> Self {
        Self { layers, recognise }
    }
}

/// The first to agree wins, so the more particular a header, the earlier it stands.
static UDP_PROTOCOLS: &[Protocol] = &[
    vpn::PROTOCOL,
    call::PROTOCOL,
    beside_rtp::PROTOCOL,
    dtls::PROTOCOL,
    stun::PROTOCOL,
    relay::UNITY_RELAY,
    kcp2k::PROTOCOL,
    kcp::PROTOCOL,
    photon::PROTOCOL,
    unity::PROTOCOL,
    unreal::PROTOCOL,
    litenetlib::PROTOCOL,
    lidgren::PROTOCOL,
    raknet::PROTOCOL,
    enet::PROTOCOL,
    gns::PROTOCOL,
    netcode::PROTOCOL,
    quakeworld::PROTOCOL,
    quake3::PROTOCOL,
    service::PROTOCOL,
    inferred::PROTOCOL,
];

static TCP_PROTOCOLS: &[Protocol] = &[on_tcp::WEBSOCKET, service::TCP_PROTOCOL, on_tcp::FRAMED];

/// What the user has told us about the game's protocols. It is needed while a capture is read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DecoderSettings {
    pub declarations: Vec<Declaration>,
    pub vocabulary: Vocabulary,
    pub schemas: crate::messages::schemas::Schemas,
}

pub fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let declared = DeclaredEngine::of(flow, None).map(|it| -> Box<dyn Decoder> {
        match it.declaration.is_on_stream() && it.declaration.messages.is_some() {
            true => Box::new(OnTcp::new(
                Box::new(FramedStreams::declared(flow, it)),
                Purpose::Declared,
            )),
            false => Box::new(DeclaredDatagrams::new(it.declaration, it.server_side)),
        }
    });
    let decoder = match flow.transport {
        Transport::TCP => Some(tcp::decoder(
            declared.or_else(|| first_to_agree(TCP_PROTOCOLS, flow)),
        )),
        Transport::UDP => declared.or_else(|| first_to_agree(UDP_PROTOCOLS, flow)),
        _ => None,
    };
    tracing::debug!("{}", explanation(flow, decoder.as_deref()));
    decoder
}

fn first_to_agree(protocols: &[Protocol], flow: &Flow) -> Option<Box<dyn Decoder>> {
    protocols.iter().find_map(|it| (it.recognise)(flow))
}

/// Why a flow is read as it is, for `--verbose`.
fn explanation(flow: &Flow, decoder: Option<&dyn Decoder>) -> String {
    let ([from, to], packets) = (flow.ends, flow.packets.len());
    let read = decoder.map_or_else(Description::unknown, Decoder::describe);
    let layers = read.layers.join(" > ");
    let outcome = match read.purpose {
        _ if read.is_guess => "fit no known header, but hold a counter that is tried".to_owned(),
        _ if layers.is_empty() && packets < MIN_EVIDENCE => "are too few to tell".to_owned(),
        _ if layers.is_empty() => "fit no known header".to_owned(),
        Purpose::Declared => format!("have the ports of the profile's {layers}"),
        _ => format!("fit {layers}, and no protocol that is tried before it"),
    };
    format!(
        "{} {from} to {to}: {packets} packets {outcome}",
        flow.transport
    )
}

/// The known transport of the datagrams that a wrapper carries. A header that is only guessed at is left out, since it
/// could not be declared there.
fn recognise_inside(wrapper: &Flow, packets: &[FlowPacket]) -> Option<Box<dyn Decoder>> {
    /// A game beside its voice, behind a relay. Without a limit, a forged packet could nest thousands.
    const DEEPEST: u8 = 2;
    let flow = Flow {
        rtp_streams: &[],
        packets,
        depth: wrapper.depth + 1,
        ..*wrapper
    };
    if packets.is_empty() || flow.depth > DEEPEST {
        return None;
    }
    first_to_agree(UDP_PROTOCOLS, &flow).filter(|decoder| {
        let inner = decoder.describe();
        !inner.is_guess && inner.purpose != Purpose::Service
    })
}

/// Every name that a built-in decoder can have, so that a filter may ask for one that a capture lacks.
pub fn known_names() -> impl Iterator<Item = &'static str> {
    let protocols = UDP_PROTOCOLS.iter().chain(TCP_PROTOCOLS);
    let layers = protocols.flat_map(|protocol| protocol.layers).copied();
    layers.chain(named::NAMES.iter().map(|(name, _)| *name))
}

fn present<const N: usize>(fields: [Option<Field>; N]) -> Vec<Field> {
    fields.into_iter().flatten().collect()
}
