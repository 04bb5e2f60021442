//! TCP, and what cuts a stream into messages: WebSocket, HTTP/2 around that, or a length before each.

mod cutting;
pub(crate) mod framed;
mod http2;
mod inflating;
mod joining;
mod lines;
pub(crate) mod on_tcp;
pub(crate) mod reader;
pub(crate) mod tcp;
pub(crate) mod tcp_stream;
mod websocket;
mod websocket_frames;

use super::Flow;
use reader::StreamReader;

/// The reader of a WebSocket, by itself or over HTTP/2. The flow's packets are stretches of its stream.
pub(crate) fn websocket(flow: &Flow) -> Option<Box<dyn StreamReader>> {
    match http2::is_opened(flow) {
        true => Some(Box::new(http2::Http2::recognise(flow)?)),
        false => Some(Box::new(websocket::WebSocketMessages::recognise(flow)?)),
    }
}
