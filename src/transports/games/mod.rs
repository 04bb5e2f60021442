//! The transports of game engines and networking libraries.

pub mod enet;
pub mod gns;
pub mod kcp;
pub mod kcp2k;
pub mod lidgren;
pub mod litenetlib;
pub mod netcode;
pub mod photon;
pub mod quake3;
pub mod quakeworld;
pub mod raknet;
pub mod unity;
pub mod unreal;
