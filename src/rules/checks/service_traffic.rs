use super::prelude::*;
use crate::capture::LinkId;
use crate::game::{Class, HostId};

pub(super) const RULE: Rule = Rule {
    id: RuleId::ServiceTraffic,
    title: "Service traffic during play",
    severity: Severity::Warning,
    summary: "During play, a player's machine keeps exchanging data with services, or reconnects to one every second. \
              That shares the player's link with the game.",
    advice: "Batch telemetry and stats until the match ends, pause downloads, and keep one connection open to each service. \
             If another program sent it, close that and capture again.",
    unit: "kbit/s",
    thresholds: &[
        Threshold::new("max_kbit_s", 50.0, "service traffic, both ways together"),
        Threshold::new(
            "hold_seconds",
            10.0,
            "how long the traffic or the reconnecting must last",
        ),
    ],
    reads: RuleInput::Path,
    check: Check::Host(check),
};

/// The share of a window's seconds that must take part, so that one burst is not taken for a steady load.
const BUSY_SHARE: f64 = 0.8;

fn check(host: &HostCase, limits: Limits) -> CheckResult {
    let max_kbit_s = limits.get("max_kbit_s");
    let hold = limits.get("hold_seconds");
    let hold = host.scope.fitted(hold).max(1.0);
    let Some(play) = host.play().filter(|_| host.host().role.is_player()) else {
        return Ok(None);
    };
    let (capture, game) = (host.scope.capture, host.scope.game);
    let links = Direction::BOTH
        .map(|way| host.links_where(way, |_, route| route.class == Class::Service))
        .concat();
    let service = |link: LinkId| {
        if game.route(link).from == host.id {
            game.route(link).to
        } else {
            game.route(link).from
        }
    };
    let packets: Vec<Packet> = host
        .scope
        .merged(host.scope.stretches(&links, |_| [play]))
        .collect();
    let bytes = |packets: &[Packet]| {
        packets
            .iter()
            .map(|packet| u64::from(packet.ip_len()))
            .sum::<u64>()
    };
    let service_of = |packet: Packet| service(packet.link);

    let is_heavy = |second: &[Packet]| kbit(bytes(second) as f64) >= max_kbit_s / 2.0;
    let heavy = busy_part(&packets, hold, is_heavy, |window| {
        kbit(bytes(window) as f64) >= max_kbit_s * hold.round()
    });
    if let [first, .., last] = heavy[..] {
        let range = TimeRange::new(first.time, last.time);
        let mut by_service: std::collections::BTreeMap<HostId, u64> = Default::default();
        heavy.iter().for_each(|&packet| {
            *by_service.entry(service_of(packet)).or_default() += bytes(&[packet])
        });
        let busiest = by_service
            .into_iter()
            .max_by_key(|&(_, bytes)| bytes)
            .map_or(host.id, |(service, _)| service);
        let busy_seconds = heavy
            .chunk_by(|&a, &b| a.time / SECOND == b.time / SECOND)
            .count()
            .max(hold as usize);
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
                .shown_by(heavy.iter().map(|packet| packet.id)),
        ));
    }

    let opens = |packet: &Packet| {
        packet.opens_connection() && capture.packets_of(packet.link).at(0).id == packet.id
    };
    let mut openings: Vec<Packet> = packets.iter().copied().filter(opens).collect();
    openings.sort_by_key(|&packet| service_of(packet));
    let repeated = openings
        .chunk_by(|&a, &b| service_of(a) == service_of(b))
        .map(|packets| busy_part(packets, hold, |_| true, |_| true));
    Ok(repeated
        .max_by_key(Vec::len)
        .filter(|packets| packets.len() >= 2)
        .map(|opened| {
            let (range, partner) = (
                TimeRange::new(opened[0].time, opened[opened.len() - 1].time),
                service_of(opened[0]),
            );
            let spent: Vec<Packet> = packets
                .iter()
                .copied()
                .filter(|&packet| service_of(packet) == partner && range.contains(packet.time))
                .collect();
            let detail = format!(
                "opens {} to {} in {}.",
                counted(opened.len(), "connection"),
                game.name(partner),
                duration(range.len())
            );
            Fault::new(
                range,
                kbit(bytes(&spent) as f64) / range.mean_seconds(),
                max_kbit_s,
                detail,
            )
            .naming(partner)
            .blaming(Offenders::OfClass(Class::Service))
            .shown_by(opened.iter().map(|packet| packet.id))
        }))
}

/// The packets of every window of `hold` seconds that passes its test and in which most seconds pass theirs.
fn busy_part(
    packets: &[Packet],
    hold: f64,
    is_busy_second: impl Fn(&[Packet]) -> bool,
    is_busy_window: impl Fn(&[Packet]) -> bool,
) -> Vec<Packet> {
    // Each second's number, its packets' positions, and whether it is busy.
    let mut seconds: Vec<(Nanos, std::ops::Range<usize>, bool)> = Vec::new();
    let mut at = 0;
    for second in packets.chunk_by(|a, b| a.time / SECOND == b.time / SECOND) {
        seconds.push((
            second[0].time / SECOND,
            at..at + second.len(),
            is_busy_second(second),
        ));
        at += second.len();
    }
    let (mut found, mut taken) = (Vec::new(), 0);
    for (position, (start, ..)) in seconds.iter().enumerate().filter(|(_, second)| second.2) {
        let later = &seconds[position..];
        let window =
            &later[..later.partition_point(|second| second.0 < start + hold.round() as Nanos)];
        let Some(last) = window
            .last()
            .filter(|last| last.2 && last.0 + 1 == start + hold.round() as Nanos)
        else {
            continue;
        };
        let members = window[0].1.start..last.1.end;
        if window.iter().filter(|second| second.2).count() as f64 >= BUSY_SHARE * hold
            && is_busy_window(&packets[members.clone()])
        {
            found.extend(&packets[members.start.max(taken)..members.end]);
            taken = members.end;
        }
    }
    found
}
