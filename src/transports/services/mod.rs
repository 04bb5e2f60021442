//! Protocols that are no game, and are only named.

pub mod call;
pub mod named;
pub mod names;
pub mod service;
pub mod vpn;
