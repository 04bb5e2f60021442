//! The transports of game engines and networking libraries.

pub(crate) mod enet;
pub(crate) mod gns;
pub(crate) mod kcp;
pub(crate) mod kcp2k;
pub(crate) mod lidgren;
pub(crate) mod litenetlib;
pub(super) mod netcode;
pub(crate) mod photon;
pub(crate) mod quake3;
pub(crate) mod quakeworld;
pub(crate) mod raknet;
pub(crate) mod unity;
pub(crate) mod unreal;
