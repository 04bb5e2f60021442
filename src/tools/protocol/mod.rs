//! Helps to declare a protocol: a first draft, edits from a selection, and how well a draft fits the packets.

mod selection;
mod trial;

use std::ops::Range;
use std::sync::Arc;

use crate::analysis::Analysis;
use crate::base::progress::{Cancelled, Progress};
use crate::capture::{Capture, LinkId, Packet};
use crate::report::headers::inferred_messages;
use crate::transports::declared::{Declaration, FieldRole, MessageRun, layouts};
pub use selection::BitSelection;
pub use trial::{DeclarationTrial, ParseCount};

/// A declaration to start from.
#[derive(Clone)]
pub struct Draft {
    pub declaration: Declaration,
    /// The name under which the profile already has it.
    pub replaces: Option<String>,
    pub is_inferred: bool,
    /// Inside a known transport: where that puts the game's bytes.
    carried: Option<Arc<DeclarationTrial>>,
}

impl Draft {
    /// What the profile declares for the link, or else what can be inferred, or else only its port.
    pub fn of(analysis: &Analysis, link: LinkId, progress: &Progress) -> Result<Self, Cancelled> {
        let capture = analysis.capture();
        let declared = capture.declaration(link);
        let declaration = declared.cloned().unwrap_or_else(|| Declaration {
            name: unused_name(
                "ours",
                capture
                    .decoder_settings
                    .declarations
                    .iter()
                    .map(|it| &it.name),
            ),
            ..first_guess(analysis, link)
        });
        let bare = Declaration {
            fields: Vec::new(),
            messages: None,
            ..declaration.clone()
        };
        let carried = match declaration.inside {
            Some(_) => DeclarationTrial::of(capture, link, &bare, progress)?.map(Arc::new),
            None => None,
        };
        Ok(Self {
            is_inferred: declared.is_none() && declaration != bare,
            replaces: declared.map(|it| it.name.clone()),
            declaration,
            carried,
        })
    }

    /// The stretches of a packet's payload that the declaration describes, each with whether it starts a message.
    pub fn own_parts(&self, packet: Packet, len: usize) -> Vec<(Range<usize>, bool)> {
        let Some(carried) = &self.carried else {
            return vec![(0..len, true)];
        };
        let messages = carried
            .spans(packet)
            .filter(|(span, _)| span.kind.is_message());
        messages
            .map(|(span, _)| {
                (
                    span.body_bit as usize / 8..span.bits.end as usize / 8,
                    span.message_bits > 0,
                )
            })
            .collect()
    }
}

fn first_guess(analysis: &Analysis, link: LinkId) -> Declaration {
    let capture = analysis.capture();
    let inferred = capture
        .description(link)
        .and_then(|it| it.inferred.as_deref().cloned());
    let mut guess = inferred.unwrap_or_else(|| inferred_messages(analysis, link));
    if guess.messages.is_none() && guess.inside.is_none() {
        guess.messages = layout(capture, link, guess.is_on_stream());
        guess
            .fields
            .retain(|field| guess.messages.is_none() || field.role != Some(FieldRole::Type));
    }
    guess
}

/// Any that fits, also where it is too unsure to be used unasked.
fn layout(capture: &Capture, link: LinkId, is_stream: bool) -> Option<MessageRun> {
    const SAMPLED_PACKETS: usize = 200;
    let both_ways = capture.conversation_of(link).links();
    let mut packets: Vec<Packet> = both_ways
        .flat_map(|link| capture.packets_of(link).probes(SAMPLED_PACKETS))
        .filter(|&packet| is_readable(capture, packet) && capture.is_whole(packet))
        .collect();
    packets.sort_by_key(|packet| packet.id);
    let stored = capture.payloads(&packets);
    let payloads: Vec<&[u8]> = (0..packets.len()).map(|at| stored.get(at)).collect();
    Some(layouts::find(&payloads, is_stream)?.run)
}

/// `wanted`, with a number after it if it is taken.
fn unused_name<'a>(wanted: &str, taken: impl Iterator<Item = &'a String> + Clone) -> String {
    let numbered = (2..).map(|number| format!("{wanted}{number}"));
    std::iter::once(wanted.to_owned())
        .chain(numbered)
        .find(|name| taken.clone().all(|other| other != name))
        .unwrap_or_default()
}

/// Whether there is anything in the packet for a declaration to read.
pub fn is_readable(capture: &Capture, packet: Packet) -> bool {
    packet.starts_datagram() && capture.datagram_len(packet) > 0
}
