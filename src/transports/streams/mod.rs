//! TCP, and WebSocket on top of it.

pub(crate) mod tcp;
pub(crate) mod tcp_stream;
pub(crate) mod websocket;
