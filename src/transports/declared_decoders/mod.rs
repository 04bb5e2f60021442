//! The decoders of the protocols that a profile declares.

mod datagrams;
mod stream;

use super::declared::Declaration;
use super::{Decoder, Flow};
use crate::headers::Transport;
pub(super) use datagrams::DeclaredDatagrams;

pub(super) fn decoder(declaration: &Declaration, flow: &Flow) -> Option<Box<dyn Decoder>> {
    let server_side = declaration.server_side(flow.ends, flow.transport)?;
    Some(match &declaration.messages {
        Some(run) if declaration.transport == Transport::TCP => {
            Box::new(stream::DeclaredStream::new(&declaration.name, run))
        }
        _ => Box::new(DeclaredDatagrams::new(declaration.clone(), server_side)),
    })
}
