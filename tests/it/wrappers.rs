//! Every datagram transport reads the same bare, behind each relay, and beside RTP.

use std::net::SocketAddr;

use serde_json::{Value, json};
use wiregrove::analysis::Analysis;
use wiregrove::base::units::seconds;
use wiregrove::capture::LinkId;
use wiregrove::headers::{Endpoint, Transport};

use crate::support::*;
use crate::{messages, transports};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Wrapper {
    TurnChannel,
    TurnIndication,
    UnityRelay,
    BesideRtp,
    /// The voice starts after the conversation was recognised.
    BesideLateRtp,
    BesideRtpInTurn,
}

impl Wrapper {
    fn layers(self) -> &'static [&'static str] {
        match self {
            Self::TurnChannel | Self::TurnIndication => &["turn"],
            Self::UnityRelay => &["unity-relay"],
            Self::BesideRtp | Self::BesideLateRtp => &["with-rtp"],
            Self::BesideRtpInTurn => &["turn", "with-rtp"],
        }
    }

    fn wrap(self, datagram: &[u8]) -> Vec<u8> {
        let len = |len: usize| (len as u16).to_be_bytes();
        let (own, padded) = (len(datagram.len()), datagram.len().next_multiple_of(4));
        match self {
            Self::TurnChannel | Self::BesideRtpInTurn => [&[0x40, 1][..], &own, datagram].concat(),
            Self::TurnIndication => {
                let header = [
                    &[0, 0x16][..],
                    &len(16 + padded),
                    &[0x21, 0x12, 0xa4, 0x42],
                    &[7; 12],
                ];
                let peer = [0, 0x12, 0, 8, 0, 1, 9, 9, 9, 9, 9, 9];
                let padding = vec![0; padded - datagram.len()];
                [
                    &header.concat()[..],
                    &peer,
                    &[0, 0x13],
                    &own,
                    datagram,
                    &padding,
                ]
                .concat()
            }
            Self::UnityRelay => [&[0xda, 0x72, 0, 10][..], &[3; 32], &own, datagram].concat(),
            Self::BesideRtp | Self::BesideLateRtp => datagram.to_vec(),
        }
    }
}

fn socket(end: Endpoint) -> SocketAddr {
    SocketAddr::new(end.address.ip(), end.port.unwrap())
}

/// Both links of the busiest UDP conversation.
fn busiest(analysis: &Analysis) -> Vec<LinkId> {
    let capture = analysis.capture();
    let udp = analysis
        .links()
        .filter(|&link| capture.link(link).transport == Transport::UDP);
    let link = udp
        .max_by_key(|&link| capture.packets_of(link).len())
        .unwrap();
    let mut links: Vec<LinkId> = capture.conversation_of(link).links().collect();
    links.sort_by_key(|&link| capture.link(link).from);
    links
}

/// The start of that conversation, bare or in a wrapper.
fn rebuilt(source: &Analysis, wrapper: Option<Wrapper>) -> Analysis {
    let (capture, mut game) = (source.capture(), Match::new(1));
    let wrap = |datagram: &[u8]| wrapper.map_or(datagram.to_vec(), |it| it.wrap(datagram));
    let conversation = capture.conversation_of(busiest(source)[0]);
    let (start, mut voice) = (capture.span_of(conversation).start, [0, 0]);
    capture.revisit(conversation, |packet, seen| {
        let (link, time) = (capture.link(packet.link), seconds(packet.time - start));
        if time > 20.0 || seen.payload.len() < seen.len {
            return;
        }
        let (from, to) = (socket(link.from), socket(link.to));
        game.udp(time, from, to, &wrap(seen.payload));
        let is_late = time > 0.6 * seconds(capture.span_of(conversation).len()).min(20.0);
        if matches!(wrapper, Some(Wrapper::BesideRtp | Wrapper::BesideRtpInTurn))
            || wrapper == Some(Wrapper::BesideLateRtp) && is_late
        {
            voice[seen.side] += 1;
            let frame = rtp(
                voice[seen.side],
                1 + seen.side as u8,
                noise(&mut game.random, 40..60),
            );
            game.udp(time, from, to, &wrap(&frame));
        }
    });
    analyse(&game.pcap(), "")
}

/// All that the transport tells of one link.
fn reading(analysis: &Analysis, link: LinkId, outer: &[&str]) -> Value {
    let (capture, health) = (analysis.capture(), analysis.health(link));
    let mut messages: Vec<_> = (analysis.message_rows(link).into_iter())
        .filter(|row| row.is_message)
        .map(|row| (row.name, row.tally.count, row.tally.bits))
        .collect();
    messages.sort();
    let layers = [outer, &capture.protocols(link)].concat();
    json!({
        "layers": layers, "lost": health.lost, "lost_later": health.lost_later, "reordered": health.reordered,
        "resent": health.resent, "is_encrypted": capture.is_encrypted(link), "messages": messages,
    })
}

fn sources() -> Vec<Analysis> {
    let built = [
        messages::late_netcode(),
        messages::pun(),
        messages::fishnet(),
        messages::unreal_match("Default__BP_Tank_C"),
    ];
    let built = transports::built_matches()
        .chain(built)
        .map(|game| game.pcap());
    let folders = ["tests/transports", "tests/engines"].map(|it| in_project(it).read_dir());
    let files = folders
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = files
        .filter(|path| path.extension().is_some_and(|it| it == "gz"))
        .collect();
    files.push(recording("enet_loss_delay.pcap").into());
    let all = built.chain(files.iter().map(|path| std::fs::read(path).unwrap()));
    let is_udp_game = |analysis: &Analysis| {
        let mut games = analysis
            .game_links()
            .map(|link| analysis.capture().link(link));
        games.any(|link| link.transport == Transport::UDP)
            && !matches!(
                analysis.capture().protocol(busiest(analysis)[0]),
                Some("stun" | "turn")
            )
    };
    all.map(|file| analyse(&file, ""))
        .filter(is_udp_game)
        .collect()
}

#[test]
fn a_wrapper_loses_nothing_that_its_transport_tells() {
    use Wrapper::*;
    let mut tried = std::collections::BTreeSet::new();
    for source in sources() {
        let bare = rebuilt(&source, None);
        tried.extend(
            bare.capture()
                .protocols(busiest(&bare)[0])
                .into_iter()
                .map(str::to_owned),
        );
        for wrapper in [
            TurnChannel,
            TurnIndication,
            UnityRelay,
            BesideRtp,
            BesideLateRtp,
            BesideRtpInTurn,
        ] {
            let wrapped = rebuilt(&source, Some(wrapper));
            for (own, inside) in busiest(&bare).into_iter().zip(busiest(&wrapped)) {
                assert_eq!(
                    reading(&wrapped, inside, &[]),
                    reading(&bare, own, wrapper.layers()),
                    "{wrapper:?}"
                );
            }
        }
    }
    let wanted = "dtls enet fishnet gns kcp litenetlib netcode ngo photon quake3 quakeworld raknet unity-transport unreal";
    assert!(
        wanted.split(' ').all(|name| tried.contains(name)),
        "{tried:?}"
    );
}
