use super::prelude::*;
use crate::game::{Class, HostId};
use crate::capture::{LinkId, Packets};

pub const RULE: Rule = Rule {
    id: "service-traffic",
    title: "Service traffic during play",
    severity: Severity::Warning,
    summary: "During play, a player's machine keeps exchanging data with services, or reconnects to one every second. \
              That shares the player's link with the game.",
    advice: "Batch telemetry and stats until the match ends, pause downloads, and keep one connection open to each service. \
             If another program sent it, close that and capture again.",
    unit: "kbit/s",
    thresholds: &[
        Threshold::new("max_kbit_s", 50.0, "service traffic, both ways together"),
        Threshold::new("hold_seconds", 10.0, "how long the traffic or the reconnecting must last"),
    ],
    reads: Reads::Path,
    check: Check::Host(check),
};

/// The share of a window's seconds that must take part, so that one burst is not taken for a steady load.
const BUSY_SHARE: f64 = 0.8;

fn check(host: &HostCase, limits: Limits) -> Outcome {
    let [max_kbit_s, hold] = limits.all();
    let hold = host.scope.fitted(hold).max(1.0);
    let Some(play) = host.play().filter(|_| host.host().role.is_player()) else { return Ok(None) };
    let (capture, game) = (host.scope.capture, host.scope.game);
    let links = Direction::BOTH.map(|way| host.links_where(way, |_, route| route.class == Class::Service)).concat();
    let service =
        |link: LinkId| if game.route(link).from == host.id { game.route(link).to } else { game.route(link).from };
    let packets = host.scope.merged(&links, |_| play);
    let bytes = |ids: &[PacketId]| Packets::new(&capture.packets, ids).ip_bytes();
    let time = |id: PacketId| capture.packet(id).time;
    let service_of = |id: PacketId| service(capture.packet(id).link);

    let is_heavy = |second: &[PacketId]| kbit(bytes(second) as f64) >= max_kbit_s / 2.0;
    let heavy =
        busy_part(&packets, &time, hold, is_heavy, |window| kbit(bytes(window) as f64) >= max_kbit_s * hold.round());
    if let [first, .., last] = heavy[..] {
        let range = TimeRange::new(time(first), time(last));
        let mut by_service: std::collections::BTreeMap<HostId, u64> = Default::default();
        heavy.iter().for_each(|&id| *by_service.entry(service_of(id)).or_default() += bytes(&[id]));
        let busiest = by_service.into_iter().max_by_key(|&(_, bytes)| bytes).map_or(host.id, |(service, _)| service);
        let busy_seconds = heavy.chunk_by(|&a, &b| time(a) / SECOND == time(b) / SECOND).count().max(hold as usize);
        let kbit_s = kbit(bytes(&heavy) as f64) / busy_seconds as f64;
        let detail = format!(
            "{} kbit/s with services for {} s, against {}. Most is with {}.",
            brief(kbit_s),
            count(busy_seconds),
            brief(max_kbit_s),
            game.name(busiest)
        );
        return Ok(Some(
            Fault::new(range, kbit_s, max_kbit_s, detail)
                .blaming(Offenders::OfClass(Class::Service))
                .naming(busiest)
                .saving(host.kbit_s_of(bytes(&heavy)))
                .shown_by(heavy),
        ));
    }

    let opens = |id: &PacketId| {
        capture.packet(*id).opens_connection() && capture.packets_of(capture.packet(*id).link).ids[0] == *id
    };
    let mut openings: Vec<PacketId> = packets.iter().copied().filter(opens).collect();
    openings.sort_by_key(|&id| service_of(id));
    let repeated = openings
        .chunk_by(|&a, &b| service_of(a) == service_of(b))
        .map(|ids| busy_part(ids, &time, hold, |_| true, |_| true));
    Ok(repeated.max_by_key(Vec::len).filter(|ids| ids.len() >= 2).map(|ids| {
        let (range, partner) = (TimeRange::new(time(ids[0]), time(ids[ids.len() - 1])), service_of(ids[0]));
        let spent: Vec<PacketId> =
            packets.iter().copied().filter(|&id| service_of(id) == partner && range.contains(time(id))).collect();
        let detail = format!(
            "opens {} to {} in {}.",
            counted(ids.len(), "connection"),
            game.name(partner),
            duration(range.len())
        );
        Fault::new(range, kbit(bytes(&spent) as f64) / range.mean_seconds(), max_kbit_s, detail)
            .naming(partner)
            .blaming(Offenders::OfClass(Class::Service))
            .shown_by(ids)
    }))
}

/// The packets of every window of `hold` seconds that passes its test and in which most seconds pass theirs.
fn busy_part(
    ids: &[PacketId],
    time: &impl Fn(PacketId) -> Nanos,
    hold: f64,
    is_busy_second: impl Fn(&[PacketId]) -> bool,
    is_busy_window: impl Fn(&[PacketId]) -> bool,
) -> Vec<PacketId> {
    let mut at = 0;
    let seconds: Vec<(Nanos, std::ops::Range<usize>, bool)> = (ids
        .chunk_by(|&a, &b| time(a) / SECOND == time(b) / SECOND))
    .map(|second| (time(second[0]) / SECOND, at..(at += second.len(), at).1, is_busy_second(second)))
    .collect();
    let (mut found, mut taken) = (Vec::new(), 0);
    for (position, (start, ..)) in seconds.iter().enumerate().filter(|(_, second)| second.2) {
        let later = &seconds[position..];
        let window = &later[..later.partition_point(|second| second.0 < start + hold.round() as Nanos)];
        let Some(last) = window.last().filter(|last| last.2 && last.0 + 1 == start + hold.round() as Nanos) else {
            continue;
        };
        let members = window[0].1.start..last.1.end;
        if window.iter().filter(|second| second.2).count() as f64 >= BUSY_SHARE * hold
            && is_busy_window(&ids[members.clone()])
        {
            found.extend(&ids[members.start.max(taken)..members.end]);
            taken = members.end;
        }
    }
    found
}
