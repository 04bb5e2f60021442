//! WebRTC's protocols, which share one socket.

pub mod beside_rtp;
pub mod demux;
pub mod dtls;
pub mod rtp;
pub mod stun;
