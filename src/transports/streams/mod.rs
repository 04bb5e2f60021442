//! TCP, and WebSocket on top of it.

pub mod tcp;
pub mod tcp_stream;
pub mod websocket;
