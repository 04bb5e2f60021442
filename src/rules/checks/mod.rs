//! One file for each rule, and one line here.

/// What nearly every rule uses.
mod prelude {
    pub(super) use super::super::finding::Offenders;
    pub(super) use super::super::{Check, Fault, HostCase, Limits, LinkCase, Outcome, Rule, Severity, Threshold};
    pub(super) use crate::metrics::Direction;
    pub(super) use crate::model::{Packet, PacketId};
    pub(super) use crate::replay::Levers;
    pub(super) use crate::units::show::{brief, clock, count, counted, duration, percent};
    pub(super) use crate::units::*;
}

macro_rules! registry {
    ($($file:ident,)*) => {
        $(mod $file;)*
        pub static RULES: &[super::Rule] = &[$($file::RULE),*];
    };
}

registry! {
    over_budget,
    bandwidth_spike,
    high_packet_rate,
    tiny_payloads,
    large_payloads,
    ip_fragmentation,
    uncoalesced_sends,
    repeated_payloads,
    compressible_payloads,
    text_payloads,
    zero_padding,
    cipher_padding,
    tcp_gameplay,
    poll_loop,
    packet_loss,
    high_latency,
    stall,
    nat_timeout,
    muted_voice,
    voice_via_host,
    service_traffic,
    broadcast_chatter,
}
