//! One file for each rule, and here its `mod` line, its [`RuleId`] and its place in [`RULES`].

mod bandwidth_spike;
mod broadcast_chatter;
mod cipher_padding;
mod compressible_payloads;
mod disconnected;
mod failed_connection;
mod fields;
mod growing_traffic;
mod high_latency;
mod high_packet_rate;
mod ip_fragmentation;
mod large_payloads;
mod message_budget;
mod muted_voice;
mod nat_timeout;
mod needless_resends;
mod over_budget;
mod packet_loss;
mod poll_loop;
mod reliable_at_tick_rate;
mod repeated_payloads;
mod resend_storm;
mod saturated_link;
mod service_traffic;
mod shares;
mod size_dependent_loss;
mod slow_join;
mod stall;
mod tcp_gameplay;
mod text_payloads;
mod tick_drop;
mod tiny_payloads;
mod unchanged_message;
mod uncoalesced_sends;
mod voice_via_host;
mod zero_padding;

/// What nearly every rule uses.
mod prelude {
    pub(super) use super::super::finding::Offenders;
    pub(super) use super::super::{
        BlindSpot, Check, CheckResult, Fault, HostCase, Limits, LinkCase, Rule, RuleId, RuleInput,
        SessionCase, Severity, Threshold,
    };
    pub(super) use crate::base::show::{brief, clock, count, counted, duration, inert, percent};
    pub(super) use crate::base::units::*;
    pub(super) use crate::capture::{Packet, PacketId};
    pub(super) use crate::fixes::Fix;
    pub(super) use crate::metrics::Direction;

    pub(super) fn span_of(packets: impl DoubleEndedIterator<Item = Packet>) -> TimeRange {
        let mut times = packets.map(|packet| packet.time);
        let first = times.next().unwrap_or_default();
        TimeRange::new(first, times.next_back().unwrap_or(first))
    }
}

/// The identity of a rule. Profiles, reports and the command line write it in kebab case.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
pub enum RuleId {
    OverBudget,
    MessageBudget,
    BandwidthSpike,
    HighPacketRate,
    TinyPayloads,
    LargePayloads,
    IpFragmentation,
    UncoalescedSends,
    RepeatedPayloads,
    UnchangedMessage,
    ReliableAtTickRate,
    CompressiblePayloads,
    TextPayloads,
    ConstantFields,
    LongFloats,
    StringForNumber,
    ZeroPadding,
    CipherPadding,
    TcpGameplay,
    PollLoop,
    GrowingTraffic,
    PacketLoss,
    SizeDependentLoss,
    NeedlessResends,
    ResendStorm,
    HighLatency,
    SaturatedLink,
    Stall,
    TickDrop,
    Disconnected,
    FailedConnection,
    SlowJoin,
    NatTimeout,
    MutedVoice,
    VoiceViaHost,
    ServiceTraffic,
    BroadcastChatter,
}

/// In the order of [`RuleId`].
pub static RULES: &[super::Rule] = &[
    over_budget::RULE,
    message_budget::RULE,
    bandwidth_spike::RULE,
    high_packet_rate::RULE,
    tiny_payloads::RULE,
    large_payloads::RULE,
    ip_fragmentation::RULE,
    uncoalesced_sends::RULE,
    repeated_payloads::RULE,
    unchanged_message::RULE,
    reliable_at_tick_rate::RULE,
    compressible_payloads::RULE,
    text_payloads::RULE,
    fields::CONSTANTS,
    fields::LONG_FLOATS,
    fields::NAMES,
    zero_padding::RULE,
    cipher_padding::RULE,
    tcp_gameplay::RULE,
    poll_loop::RULE,
    growing_traffic::RULE,
    packet_loss::RULE,
    size_dependent_loss::RULE,
    needless_resends::RULE,
    resend_storm::RULE,
    high_latency::RULE,
    saturated_link::RULE,
    stall::RULE,
    tick_drop::RULE,
    disconnected::RULE,
    failed_connection::RULE,
    slow_join::RULE,
    nat_timeout::RULE,
    muted_voice::RULE,
    voice_via_host::RULE,
    service_traffic::RULE,
    broadcast_chatter::RULE,
];
