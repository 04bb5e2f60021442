//! Every sign that a conversation is the game or is not, with its weight and its words.

use super::ports;
use super::rhythm::{FEWEST_PACKETS, Rhythm, Rhythms, needed_steadiness};
use crate::capture::{Capture, Conversation};
use crate::headers::Transport;
use crate::transports::Purpose;
use crate::units::{Nanos, SECOND, seconds};

/// With this much weight a conversation may be the game: steady sending is just enough.
pub const PLAUSIBLE: i32 = 4;
/// With this much it is the game whatever else is: a game's transport, or a server that plays with several.
pub const CERTAIN: i32 = 11;
/// Outweighs all that behaviour can show, though not a game's transport.
const RULES_OUT: i32 = -10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Named,
    NotNamed,
    Corrected,
    Declared,
    NoPorts,
    Broadcast,
    KnownService,
    Vpn,
    Audio,
    Call,
    BesideVideo,
    OnGameSocket,
    Outweighed,
    GameTransport,
    Match,
    Steady,
    Slow,
    TwoWay,
    Beat,
    Datagrams,
    Framed,
    QuicMessages,
    Unsteady,
    Web,
    Heavy,
    HeavyBothWays,
    ServicePort,
    Fleeting,
    Download,
    Swarm,
}

/// In the order in which they are told. Those that weigh nothing decide by themselves, or record a decision.
const SIGNS: &[(Sign, i32, &str)] = &[
    (Sign::Corrected, CERTAIN, "set by the user"),
    (Sign::Named, 0, "named as the game"),
    (Sign::NotNamed, 0, "not named as the game"),
    (Sign::Declared, CERTAIN, "a declared protocol"),
    (Sign::NoPorts, 0, "has no ports"),
    (Sign::Broadcast, 0, "broadcast or multicast"),
    (Sign::OnGameSocket, 0, "uses the game's socket"),
    (
        Sign::Outweighed,
        0,
        "also steady, but another stream is more like a game",
    ),
    (Sign::KnownService, 0, "a service's protocol"),
    (Sign::Vpn, 0, "a VPN's protocol"),
    (Sign::Audio, 0, "RTP audio"),
    (Sign::Call, 0, "part of a call or a video stream"),
    (
        Sign::BesideVideo,
        0,
        "beside a call or a video stream, like its controls",
    ),
    (Sign::Swarm, RULES_OUT, "one of many that trade file pieces"),
    (
        Sign::Download,
        RULES_OUT,
        "full packets with no game's beat",
    ),
    (Sign::Fleeting, RULES_OUT, "steady only in passing"),
    // Only a UDP server that keeps a beat with several players outweighs it.
    (Sign::ServicePort, -9, "a service's port"),
    (Sign::GameTransport, CERTAIN, "a game's transport"),
    (Sign::Match, 4, "one of several that play at once"),
    (Sign::Steady, PLAUSIBLE, "sends steadily"),
    (Sign::Slow, PLAUSIBLE - 1, "a slow but lasting exchange"),
    (Sign::Unsteady, 0, "does not send steadily"),
    (Sign::TwoWay, 2, "both ways"),
    (Sign::Beat, 2, "keeps a beat"),
    (Sign::Datagrams, 1, ""),
    (Sign::Framed, 1, "WebSocket messages"),
    (Sign::QuicMessages, 1, "messages inside QUIC"),
    (Sign::Web, -1, "on the web's ports or protocols"),
    (Sign::Heavy, -1, "heavy"),
    (Sign::HeavyBothWays, -3, "as heavy back, like a video call"),
];

/// A set of signs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Evidence(u32);

impl Evidence {
    pub fn has(self, sign: Sign) -> bool {
        self.0 >> sign as u32 & 1 == 1
    }

    pub(super) fn add(&mut self, sign: Sign) {
        self.0 |= 1 << sign as u32;
    }

    fn add_if(&mut self, holds: bool, sign: Sign) {
        if holds {
            self.add(sign);
        }
    }

    pub(super) fn weight(self) -> i32 {
        SIGNS
            .iter()
            .filter(|(sign, ..)| self.has(*sign))
            .map(|(_, weight, _)| weight)
            .sum()
    }

    /// The most telling signs, in a few words.
    pub fn words(self) -> String {
        const MOST: usize = 4;
        let words = SIGNS
            .iter()
            .filter(|(sign, _, words)| self.has(*sign) && !words.is_empty());
        words
            .map(|(.., words)| *words)
            .take(MOST)
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Whether its bytes or its addresses say what it is, so that no guess is needed.
    pub(super) fn is_identified(self) -> bool {
        [
            Sign::NoPorts,
            Sign::Broadcast,
            Sign::KnownService,
            Sign::Vpn,
            Sign::Audio,
            Sign::Call,
            Sign::BesideVideo,
        ]
        .into_iter()
        .any(|sign| self.has(sign))
    }
}

/// What one conversation shows by itself.
pub(super) fn gather(
    capture: &Capture,
    rhythms: &Rhythms,
    conversation: &Conversation,
) -> Evidence {
    let link = capture.link(conversation.first);
    let both = rhythms.both(conversation);
    let most_steady = both[0].steady.max(both[1].steady);
    let is_steady = most_steady >= needed_steadiness(capture);
    let mut evidence = Evidence::default();
    evidence.add_if(link.from.port.is_none(), Sign::NoPorts);
    if link.transport == Transport::ESP {
        evidence.add(Sign::Vpn);
        evidence.add_if(is_steady, Sign::Steady);
    }
    evidence.add_if(ports::is_broadcast(capture, link), Sign::Broadcast);
    if evidence.is_identified() {
        return evidence;
    }
    match conversation
        .description()
        .map_or(Purpose::Unknown, |it| it.purpose)
    {
        Purpose::Declared => evidence.add(Sign::Declared),
        Purpose::Service => evidence.add(Sign::KnownService),
        Purpose::Vpn => evidence.add(Sign::Vpn),
        Purpose::Call => evidence.add(Sign::Call),
        Purpose::Voice => evidence.add(Sign::Audio),
        Purpose::VoiceAndData => evidence.add_if(!is_steady, Sign::Audio),
        Purpose::VideoAndData => evidence.add(Sign::BesideVideo),
        Purpose::Game => evidence.add_if(
            both.iter().any(|rhythm| rhythm.packets >= FEWEST_PACKETS),
            Sign::GameTransport,
        ),
        Purpose::Unknown => {}
    }
    evidence.add_if(is_steady, Sign::Steady);
    if evidence.is_identified() {
        return evidence;
    }

    let is_tcp = link.transport == Transport::TCP;
    let protocol = capture.protocol(conversation.first);
    let is_web_protocol = matches!(protocol, Some("quic" | "tls"));
    let is_web = is_web_protocol || ports::is_web(link);
    let lifetime = capture.span_of(conversation).len();
    evidence.add_if(!is_tcp, Sign::Datagrams);
    evidence.add_if(is_web, Sign::Web);
    // Of what QUIC carries, only WebTransport and an application's own protocol are read as messages.
    let has_quic_messages =
        protocol == Some("quic") && capture.ledger(conversation.first).is_some();
    evidence.add_if(protocol == Some("websocket"), Sign::Framed);
    evidence.add_if(has_quic_messages, Sign::QuicMessages);
    evidence.add_if(ports::is_service(capture, conversation), Sign::ServicePort);
    if !is_steady {
        let is_slow = !is_tcp && !is_web && is_slow_game(capture, lifetime, both);
        evidence.add(if is_slow { Sign::Slow } else { Sign::Unsteady });
        return evidence;
    }

    let is_two_way = both[0].steady.min(both[1].steady) * 2 >= most_steady;
    let keeps_beat = both
        .iter()
        .any(|rhythm| rhythm.steady > 0 && rhythm.keeps_beat());
    let [heavier, lighter] = if both[0].bytes >= both[1].bytes {
        both
    } else {
        [both[1], both[0]]
    };
    evidence.add_if(is_two_way, Sign::TwoWay);
    evidence.add_if(keeps_beat, Sign::Beat);
    evidence.add_if(heavier.is_mostly_large(), Sign::Heavy);
    evidence.add_if(
        heavier.mean_payload() > VIDEO_PAYLOAD && lighter.bytes * 2 > heavier.bytes,
        Sign::HeavyBothWays,
    );

    let is_reliable = is_tcp || is_web;
    let looks_like_file = match is_reliable {
        true => {
            heavier.is_mostly_large()
                || heavier.mean_payload() > if is_tcp { FILE_SEGMENT } else { FILE_DATAGRAM }
        }
        false => heavier.is_mostly_dense(),
    };
    // A download from the web has a beat of its own, the round trip, but it fills every packet.
    let is_web_stream =
        is_web && (is_tcp || is_web_protocol) && !evidence.has(Sign::Framed) && !has_quic_messages;
    let is_heavy_game = is_two_way
        && if is_web_stream {
            heavier.keeps_beat() && heavier.is_ragged()
        } else {
            keeps_beat
        };
    evidence.add_if(looks_like_file && !is_heavy_game, Sign::Download);
    if is_reliable {
        let needed = (capture.span().len() / 2).min(if is_web {
            STEADY_ON_THE_WEB
        } else {
            STEADY_ON_TCP
        });
        let lasts =
            most_steady >= needed && (most_steady * 2 >= lifetime || most_steady >= STEADY_ENOUGH);
        let is_answered = !is_web || lighter.packets >= FEWEST_PACKETS;
        evidence.add_if(!lasts || !is_answered, Sign::Fleeting);
    }
    evidence
}

/// Mean payloads, in bytes, above which a stream is video, a file over TCP, or a file over QUIC.
const VIDEO_PAYLOAD: u64 = 600;
const FILE_SEGMENT: u64 = 1100;
const FILE_DATAGRAM: u64 = 800;
/// Loading a page or logging in is steady for a moment too, so these need longer than plain UDP.
const STEADY_ON_TCP: Nanos = 5 * SECOND;
const STEADY_ON_THE_WEB: Nanos = 10 * SECOND;
/// A connection that was steady for so long played, however long it idled besides.
const STEADY_ENOUGH: Nanos = 20 * SECOND;

/// A turn-based or idle game: both ends keep sending, though with pauses.
fn is_slow_game(capture: &Capture, lifetime: Nanos, both: [&Rhythm; 2]) -> bool {
    const SENDS_A_SECOND: f64 = 1.5;
    lifetime >= (capture.span().len() / 4 * 3).clamp(5 * SECOND, 10 * SECOND)
        && both.iter().all(|rhythm| {
            rhythm.packets > FEWEST_PACKETS + 1
                && f64::from(rhythm.sends) >= SENDS_A_SECOND * seconds(lifetime)
        })
}
