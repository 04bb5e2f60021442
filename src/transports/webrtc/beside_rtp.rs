//! A socket with RTP on it: a call, or voice that shares a game's socket.

use super::demux;
use super::rtp::{self, Streams};
use super::stun::Checks;
use crate::base::bytes::Field;
use crate::messages::MessageKind;
use crate::transports::{
    Body, Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol, Purpose,
};

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["rtp", "rtcp", "with-rtp"], recognise);

/// What WebRTC sends to keep its media going.
fn is_upkeep(seen: &FlowPacket) -> bool {
    rtp::is_control(seen) || demux::is_stun(seen) || demux::is_dtls_upkeep(seen)
}

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    if flow.agrees(0.95, rtp::is_control) {
        return Some(rtp::decoder(None));
    }
    let streams = Streams::of(flow)?;
    let others = |is_media: &dyn Fn(&FlowPacket) -> bool| -> Vec<FlowPacket> {
        let others = flow
            .packets
            .iter()
            .filter(|seen| !is_media(seen) && !is_upkeep(seen));
        others.copied().collect()
    };
    let unlike_rtp = others(&|seen| rtp::media(seen).is_some());
    // RakNet's and Steam's first byte is also RTP's, so only a known game may claim such packets.
    let lookalike = || {
        crate::transports::recognise_inside(flow, &others(&|seen| streams.hold(seen)))
            .filter(|game| game.describe().purpose == Purpose::Game)
    };
    let game = lookalike().or_else(|| crate::transports::recognise_inside(flow, &unlike_rtp));
    let is_game = game
        .as_ref()
        .is_some_and(|it| it.describe().purpose == Purpose::Game);
    if !is_game && !streams.are_most {
        return None;
    }
    // The opening may hold any handshake. Other data among the media, such as a data channel, may be a game.
    let later = flow.packets[flow.packets.len() / 3].time;
    if !is_game && unlike_rtp.iter().filter(|seen| seen.time >= later).count() < 2 {
        return Some(rtp::decoder(Some(&streams)));
    }
    Some(Box::new(BesideRtp {
        streams,
        header_len: if flow.ends[0].address.is_v4() { 28 } else { 48 },
        is_dtls: unlike_rtp.iter().any(|seen| demux::is_dtls(seen)),
        game,
        checks: Checks::default(),
    }))
}

struct BesideRtp {
    streams: Streams,
    /// Of IP and UDP.
    header_len: usize,
    /// The transport of all that is not RTP, if it is known.
    game: Option<Box<dyn Decoder>>,
    /// Then alerts and heartbeats take numbers from the game's counter.
    is_dtls: bool,
    checks: Checks,
}

impl BesideRtp {
    fn is_games(&self, seen: &FlowPacket) -> bool {
        let is_counted = self.is_dtls && self.game.is_some() && demux::is_dtls(seen);
        !self.streams.hold(seen) && (is_counted || !is_upkeep(seen))
    }

    fn game_of(&self, seen: &FlowPacket) -> Option<&dyn Decoder> {
        self.game.as_deref().filter(|_| self.is_games(seen))
    }
}

impl Decoder for BesideRtp {
    fn describe(&self) -> Description {
        let game = self.game.as_ref().map(|game| game.describe());
        Description {
            purpose: if self.streams.is_video {
                Purpose::VideoAndData
            } else {
                Purpose::VoiceAndData
            },
            may_change: true,
            numbers_upkeep: false,
            needs_payloads: true,
            splits_voice: true,
            rtp_streams: self.streams.ids.clone(),
            ..game.unwrap_or_else(Description::unknown).inside("with-rtp")
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        if self.is_games(seen) {
            return self.game.iter_mut().for_each(|game| game.track(seen, out));
        }
        out.mark(Marks::UPKEEP);
        if self.streams.hold(seen) {
            out.delivery.voice_len = (seen.len + self.header_len).min(u16::MAX.into()) as u16;
            out.ledger.charge(MessageKind::VOICE, 0..seen.len);
        } else {
            self.checks.track(seen, out);
            out.ledger.charge(MessageKind::UPKEEP, 0..seen.len);
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        self.game_of(seen)
            .map_or(Vec::new(), |game| game.fields(seen))
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        self.game_of(seen)
            .map_or(Body::after(0, seen), |game| game.body(seen))
    }
}
