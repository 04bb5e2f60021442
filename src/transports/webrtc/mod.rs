//! WebRTC's protocols, which share one socket.

pub(crate) mod beside_rtp;
pub(crate) mod demux;
pub(crate) mod dtls;
pub(crate) mod rtp;
pub(crate) mod rtp_finder;
pub(crate) mod stun;
