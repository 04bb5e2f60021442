//! Every sign that a conversation is the game or is not, with its weight and its words.

use super::ports;
use super::rhythm::{FEWEST_PACKETS, Rhythm, Rhythms, needed_steadiness};
use crate::base::units::{Nanos, SECOND, seconds};
use crate::capture::{Capture, Conversation};
use crate::headers::Transport;
use crate::transports::Purpose;

/// With this much weight a conversation may be the game: steady sending is just enough.
pub(super) const PLAUSIBLE: i32 = 4;
/// With this much it is the game whatever else is: a game's transport, or a server that plays with several.
pub(super) const CERTAIN: i32 = 11;
/// Outweighs all that behaviour can show, though not a game's transport.
const RULES_OUT: i32 = -10;

/// One observation for or against a conversation being the game.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClassSignal {
    BeforeLagBox,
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
    Ticks,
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
const SIGNS: &[(ClassSignal, i32, &str)] = &[
    (
        ClassSignal::BeforeLagBox,
        0,
        "counted on the server's side of a lag box",
    ),
    (ClassSignal::Corrected, CERTAIN, "set by the user"),
    (ClassSignal::Named, 0, "named as the game"),
    (ClassSignal::NotNamed, 0, "not named as the game"),
    (ClassSignal::Declared, CERTAIN, "a declared protocol"),
    (ClassSignal::NoPorts, 0, "has no ports"),
    (ClassSignal::Broadcast, 0, "broadcast or multicast"),
    (ClassSignal::OnGameSocket, 0, "uses the game's socket"),
    (
        ClassSignal::Outweighed,
        0,
        "also steady, but another stream is more like a game",
    ),
    (ClassSignal::KnownService, 0, "a service's protocol"),
    (ClassSignal::Vpn, 0, "a VPN's protocol"),
    (ClassSignal::Audio, 0, "RTP audio"),
    (ClassSignal::Call, 0, "part of a call or a video stream"),
    (
        ClassSignal::BesideVideo,
        0,
        "beside a call or a video stream, like its controls",
    ),
    (
        ClassSignal::Swarm,
        RULES_OUT,
        "one of many that trade file pieces",
    ),
    (
        ClassSignal::Download,
        RULES_OUT,
        "full packets with no game's beat",
    ),
    (ClassSignal::Fleeting, RULES_OUT, "steady only in passing"),
    // Only a UDP server that keeps a beat with several players outweighs it.
    (ClassSignal::ServicePort, -9, "a service's port"),
    (ClassSignal::GameTransport, CERTAIN, "a game's transport"),
    (ClassSignal::Match, 4, "one of several that play at once"),
    (ClassSignal::Steady, PLAUSIBLE, "sends steadily"),
    (
        ClassSignal::Slow,
        PLAUSIBLE - 1,
        "a slow but lasting exchange",
    ),
    (ClassSignal::Unsteady, 0, "does not send steadily"),
    (ClassSignal::TwoWay, 2, "both ways"),
    (ClassSignal::Beat, 2, "keeps a beat"),
    (ClassSignal::Ticks, 0, ""),
    (ClassSignal::Datagrams, 1, ""),
    (ClassSignal::Framed, 1, "WebSocket messages"),
    (ClassSignal::QuicMessages, 1, "messages inside QUIC"),
    (ClassSignal::Web, -1, "on the web's ports or protocols"),
    (ClassSignal::Heavy, -1, "heavy"),
    (
        ClassSignal::HeavyBothWays,
        -3,
        "as heavy back, like a video call",
    ),
];

/// A set of signs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClassEvidence(u64);

impl ClassEvidence {
    pub fn has(self, sign: ClassSignal) -> bool {
        self.0 >> sign as u32 & 1 == 1
    }

    pub(super) fn has_any(self, signs: &[ClassSignal]) -> bool {
        signs.iter().any(|&sign| self.has(sign))
    }

    pub(super) fn add(&mut self, sign: ClassSignal) {
        self.0 |= 1 << sign as u32;
    }

    pub(super) fn add_if(&mut self, holds: bool, sign: ClassSignal) {
        self.0 |= u64::from(holds) << sign as u32;
    }

    pub(super) fn weight(self) -> i32 {
        SIGNS
            .iter()
            .filter(|(sign, ..)| self.has(*sign))
            .map(|(_, weight, _)| weight)
            .sum()
    }

    /// Whether it is the game whatever else is in the capture.
    pub(super) fn is_certain(self) -> bool {
        self.weight() >= CERTAIN || self.has(ClassSignal::Named)
    }

    /// The most telling signs, in a few words.
    pub fn words(self) -> String {
        const MOST: usize = 4;
        self.all_words().take(MOST).collect::<Vec<_>>().join(", ")
    }

    pub(super) fn all_words(self) -> impl Iterator<Item = &'static str> {
        let held = SIGNS.iter().filter(move |(sign, ..)| self.has(*sign));
        held.map(|(.., words)| *words).filter(|it| !it.is_empty())
    }

    /// Whether its bytes or its addresses say what it is, so that no guess is needed.
    pub(super) fn is_identified(self) -> bool {
        use ClassSignal::*;
        self.has_any(&[NoPorts, Broadcast, Audio]) || self.is_known_service()
    }

    fn is_known_service(self) -> bool {
        self.has_any(&[
            ClassSignal::KnownService,
            ClassSignal::Vpn,
            ClassSignal::Call,
            ClassSignal::BesideVideo,
        ])
    }

    pub(super) fn suggests_service(self) -> bool {
        use ClassSignal::*;
        self.is_known_service() || self.has_any(&[ServicePort, Web, Download, Swarm])
    }

    /// Whether nothing but its manner speaks against it: no service's protocol, and no service's port. On the web it must tick.
    pub(super) fn may_belong_to_game(self) -> bool {
        use ClassSignal::*;
        !self.is_identified()
            && !self.has_any(&[ServicePort, Swarm])
            && (!self.has(Web) || self.has(Ticks) || self.weight() >= PLAUSIBLE)
    }

    /// Whether only a guess rules it out. Full packets with no beat are nearly always a file, and a stream beside a
    /// video its controls. Off the web, though, nothing else says so.
    pub(super) fn may_hide_game(self) -> bool {
        use ClassSignal::*;
        let is_bare_download = self.has(Download)
            && self.has_any(&[TwoWay, Datagrams])
            && !self.is_identified()
            && !self.has_any(&[ServicePort, Swarm, Fleeting]);
        !self.has(Web) && (is_bare_download || self.has(BesideVideo) && self.has(Steady))
    }
}

/// What one conversation shows by itself.
pub(super) fn gather(
    capture: &Capture,
    rhythms: &Rhythms,
    conversation: &Conversation,
) -> ClassEvidence {
    let link = capture.link(conversation.first);
    let both = rhythms.both(conversation);
    let is_steady = both[0].steady.max(both[1].steady) >= needed_steadiness(capture);
    let mut evidence = ClassEvidence::default();
    evidence.add_if(link.from.port.is_none(), ClassSignal::NoPorts);
    if link.transport == Transport::ESP {
        evidence.add(ClassSignal::Vpn);
        evidence.add_if(is_steady, ClassSignal::Steady);
    }
    evidence.add_if(ports::is_broadcast(capture, link), ClassSignal::Broadcast);
    if evidence.is_identified() {
        return evidence;
    }
    let has_rhythm = both.iter().any(|rhythm| rhythm.packets >= FEWEST_PACKETS);
    match conversation
        .description()
        .map_or(Purpose::Unknown, |it| it.purpose)
    {
        Purpose::Declared => evidence.add(ClassSignal::Declared),
        Purpose::Service => evidence.add(ClassSignal::KnownService),
        Purpose::Vpn => evidence.add(ClassSignal::Vpn),
        Purpose::Call => evidence.add(ClassSignal::Call),
        Purpose::Voice => evidence.add(ClassSignal::Audio),
        Purpose::VoiceAndData => evidence.add_if(!is_steady, ClassSignal::Audio),
        Purpose::VideoAndData => evidence.add(ClassSignal::BesideVideo),
        Purpose::Game => evidence.add_if(has_rhythm, ClassSignal::GameTransport),
        Purpose::Unknown => {}
    }
    evidence.add_if(is_steady, ClassSignal::Steady);
    if !evidence.is_identified() {
        add_behaviour(capture, conversation, both, &mut evidence);
    }
    evidence
}

/// The signs of a conversation that neither its bytes nor its addresses identify.
fn add_behaviour(
    capture: &Capture,
    conversation: &Conversation,
    both: [&Rhythm; 2],
    evidence: &mut ClassEvidence,
) {
    let link = capture.link(conversation.first);
    let is_tcp = link.transport == Transport::TCP;
    let protocol = capture.protocol(conversation.first);
    let is_web_protocol = matches!(protocol, Some("quic" | "tls"));
    let is_web = is_web_protocol || ports::is_web(link);
    let lifetime = capture.span_of(conversation).len();
    evidence.add_if(!is_tcp, ClassSignal::Datagrams);
    evidence.add_if(is_web, ClassSignal::Web);
    // Of what QUIC carries, only WebTransport and an application's own protocol are read as messages.
    let has_quic_messages =
        protocol == Some("quic") && capture.ledger(conversation.first).is_some();
    evidence.add_if(protocol == Some("websocket"), ClassSignal::Framed);
    evidence.add_if(has_quic_messages, ClassSignal::QuicMessages);
    evidence.add_if(
        ports::is_service(capture, conversation),
        ClassSignal::ServicePort,
    );
    if !evidence.has(ClassSignal::Steady) {
        let is_slow = !is_tcp && !is_web && is_slow_game(capture, lifetime, both);
        evidence.add(if is_slow {
            ClassSignal::Slow
        } else {
            ClassSignal::Unsteady
        });
        return;
    }

    let most_steady = both[0].steady.max(both[1].steady);
    let is_two_way = both[0].steady.min(both[1].steady) * 2 >= most_steady;
    let keeps_beat = both.iter().any(|it| it.steady > 0 && it.keeps_beat());
    let [heavier, lighter] = if both[0].bytes >= both[1].bytes {
        both
    } else {
        [both[1], both[0]]
    };
    evidence.add_if(is_two_way, ClassSignal::TwoWay);
    evidence.add_if(keeps_beat, ClassSignal::Beat);
    evidence.add_if(heavier.is_mostly_large(), ClassSignal::Heavy);
    let is_video_call = heavier.mean_payload() > VIDEO_PAYLOAD && lighter.bytes * 2 > heavier.bytes;
    evidence.add_if(is_video_call, ClassSignal::HeavyBothWays);

    let is_reliable = is_tcp || is_web;
    let file_payload = if is_tcp { FILE_SEGMENT } else { FILE_DATAGRAM };
    let looks_like_file = match is_reliable {
        true => heavier.is_mostly_large() || heavier.mean_payload() > file_payload,
        false => heavier.is_mostly_dense(),
    };
    // A download from the web has a beat of its own, the round trip, but it fills every packet.
    let is_web_stream = is_web
        && (is_tcp || is_web_protocol)
        && !evidence.has(ClassSignal::Framed)
        && !has_quic_messages;
    let is_heavy_game = is_two_way
        && if is_web_stream {
            heavier.keeps_beat() && heavier.is_ragged()
        } else {
            keeps_beat
        };
    evidence.add_if(looks_like_file && !is_heavy_game, ClassSignal::Download);
    if is_reliable {
        let needed = (capture.span().len() / 2).min(if is_web {
            STEADY_ON_THE_WEB
        } else {
            STEADY_ON_TCP
        });
        let lasts =
            most_steady >= needed && (most_steady * 2 >= lifetime || most_steady >= STEADY_ENOUGH);
        let is_answered = !is_web || lighter.packets >= FEWEST_PACKETS;
        evidence.add_if(!lasts || !is_answered, ClassSignal::Fleeting);
        // A file fills every packet, but each tick of a game ends in a short one.
        let ticks = heavier.is_ragged() && (heavier.keeps_beat() || is_two_way);
        evidence.add_if(lasts && ticks, ClassSignal::Ticks);
    }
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
