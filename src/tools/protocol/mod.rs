//! Helps to declare a protocol: a first draft, edits from a selection, and how well a draft fits the packets.

mod layouts;
mod selection;
mod trial;

use crate::analysis::Analysis;
use crate::capture::{Capture, LinkId, Packet};
use crate::transports::declared::{Declaration, FieldRole};
pub use selection::BitSelection;
pub use trial::{DeclarationTrial, ParseCount};

/// A declaration to start from.
#[derive(Clone)]
pub struct Draft {
    pub declaration: Declaration,
    /// The name under which the profile already has it.
    pub replaces: Option<String>,
    pub is_inferred: bool,
}

impl Draft {
    /// What the profile declares for the link, or else what can be inferred, or else only its port.
    pub fn of(analysis: &Analysis, link: LinkId) -> Self {
        let capture = analysis.capture();
        let declarations = &capture.decoder_settings.declarations;
        if let Some(declared) = declarations
            .iter()
            .find(|it| capture.protocol(link) == Some(&it.name))
        {
            return Self {
                declaration: declared.clone(),
                replaces: Some(declared.name.clone()),
                is_inferred: false,
            };
        }
        let inferred = capture
            .description(link)
            .and_then(|it| it.inferred.as_deref().cloned());
        let mut declaration = inferred.unwrap_or_else(|| by_port(analysis, link));
        declaration.name = unused_name("ours", declarations.iter().map(|it| &it.name));
        declaration.messages = layouts::find(capture, link, &declaration);
        if declaration.messages.is_some() {
            declaration
                .fields
                .retain(|field| field.role != Some(FieldRole::Type));
        }
        Self {
            is_inferred: !declaration.fields.is_empty() || declaration.messages.is_some(),
            declaration,
            replaces: None,
        }
    }
}

fn by_port(analysis: &Analysis, id: LinkId) -> Declaration {
    let (link, game) = (analysis.capture().link(id), analysis.game());
    let is_to_server = game.host(game.route(id).to).role.is_hub();
    let server = if is_to_server { link.to } else { link.from };
    Declaration {
        name: String::new(),
        transport: link.transport,
        ports: server.port.into_iter().collect(),
        network: None,
        fields: Vec::new(),
        messages: None,
    }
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
