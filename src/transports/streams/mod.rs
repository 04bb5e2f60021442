//! TCP, and what cuts its stream into messages: WebSocket, or a length before each.

pub(crate) mod framed;
mod inflating;
pub(crate) mod tcp;
pub(crate) mod tcp_stream;
pub(crate) mod websocket;
