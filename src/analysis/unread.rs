//! Says where much of a game's traffic could not be split into messages, and why if that is known.

use std::collections::BTreeMap;

use super::Measurement;
use crate::base::show::{count, counted, percent};
use crate::capture::{Capture, DeclarationMisfit, LinkId, Note, NoteKind};
use crate::messages::MessageKind;

/// Of a link's payload. A handshake or a lost stretch is less.
const MOST_UNKNOWN: f64 = 0.25;
const FEWEST_PACKETS: usize = 40;

impl Measurement {
    /// What the notes say of messages that could not be read, if these links have any.
    pub fn why_unread(&self, links: &[LinkId]) -> Option<String> {
        let is_shut = links.iter().any(|&link| self.capture().is_shut(link));
        let notes = self
            .notes()
            .into_iter()
            .filter(|it| it.kind == NoteKind::Unread || is_shut && it.kind == NoteKind::Encrypted);
        Some(notes.map(|it| it.message).collect::<Vec<_>>().join(" ")).filter(|it| !it.is_empty())
    }

    pub(super) fn unread_notes(&self) -> Vec<Note> {
        let capture = self.capture();
        let mut by_cause: BTreeMap<String, Vec<(LinkId, String)>> = BTreeMap::new();
        for link in self.game().game_links() {
            if let Some((cause, extent)) = misfit(capture, link).or_else(|| unknown(capture, link))
            {
                by_cause.entry(cause).or_default().push((link, extent));
            }
        }
        let about = |(cause, links): (String, Vec<(LinkId, String)>)| {
            let ((link, extent), others) = (&links[0], links.len() - 1);
            let more = if others > 0 {
                format!(", and likewise on {}", counted(others, "other link"))
            } else {
                String::new()
            };
            Note {
                kind: NoteKind::Unread,
                message: format!("{}: {extent}{more}. {cause}", self.game().link_name(*link)),
            }
        };
        by_cause.into_iter().map(about).collect()
    }
}

fn misfit(capture: &Capture, link: LinkId) -> Option<(String, String)> {
    let extent = match capture.misfit(link)? {
        DeclarationMisfit::Unread(share) => {
            format!("{} of the traffic does not parse", percent(share))
        }
        DeclarationMisfit::TooManyTypes(types) => {
            format!("the type takes {} values, as a counter does", count(types))
        }
    };
    let name = &capture.declaration(link)?.name;
    Some((
        format!(
            "The declared protocol {name} does not fit, so its messages are not shown. Check its offsets and lengths."
        ),
        extent,
    ))
}

fn unknown(capture: &Capture, link: LinkId) -> Option<(String, String)> {
    let (description, packets) = (capture.description(link)?, capture.packets_of(link));
    // Shut connections have a note of their own.
    let is_shut = capture.is_shut(link)
        || capture
            .failure
            .contains_key(&capture.link(link).conversation);
    if !description.reads_messages
        || description.is_guess
        || is_shut
        || packets.len() < FEWEST_PACKETS
    {
        return None;
    }
    // A conversation in which no message was read has no ledger, and nothing is known of it.
    let tallies = capture
        .ledger(link)
        .map(|it| &it.tallies[capture.link(link).side]);
    let known = tallies
        .into_iter()
        .flatten()
        .skip(MessageKind::UNKNOWN.index() + 1)
        .map(|it| it.bytes())
        .sum::<f64>();
    if tallies.is_none() && !description.layers.iter().any(|it| it == "websocket") {
        return None;
    }
    let headers = packets.at(packets.len() / 2).header_len() as usize * packets.len();
    let share = Some(1.0 - known / (packets.ip_bytes() as f64 - headers as f64).max(1.0))
        .filter(|&it| it > MOST_UNKNOWN)?;
    let is_start_seen = packets.at(0).opens_connection() || packets.at(0).event().is_some();
    let layer = description.layers.last()?;
    let cause = if !packets
        .probes(FEWEST_PACKETS)
        .all(|it| capture.is_whole(it))
    {
        "The capture cut the packets short. Capture whole packets.".to_owned()
    } else if packets.at(0).is_tcp() && !is_start_seen {
        "The capture lacks the connection's start, which a compressed stream needs. Start it before the game connects.".to_owned()
    } else {
        format!(
            "It does not parse as {layer}, so the game may use another version, compress it or add messages of its own."
        )
    };
    Some((
        cause,
        format!("{} of the payload is (unknown)", percent(share)),
    ))
}
