//! Protocols that are no game, and are only named.

pub(crate) mod call;
pub(crate) mod named;
pub mod names;
pub(crate) mod service;
pub(crate) mod vpn;
