//! One file for each rule, and one line here.

/// What nearly every rule uses.
mod prelude {
    pub(super) use super::super::finding::Offenders;
    pub(super) use super::super::{
        Check, Fault, HostCase, Limits, LinkCase, Outcome, Reads, Rule, Severity, Threshold,
    };
    pub(super) use crate::metrics::Direction;
    pub(super) use crate::model::{Packet, PacketId};
    pub(super) use crate::replay::Levers;
    pub(super) use crate::units::show::{brief, clock, count, counted, duration, percent};
    pub(super) use crate::units::*;

    pub(super) fn span_of<'a>(packets: impl DoubleEndedIterator<Item = (PacketId, &'a Packet)>) -> TimeRange {
        let mut times = packets.map(|(_, packet)| packet.time);
        let first = times.next().unwrap_or_default();
        TimeRange::new(first, times.next_back().unwrap_or(first))
    }
}

registry! {
    pub RULES: [super::Rule] = each RULE in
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
