use super::prelude::*;
use crate::transports::Marks;

pub(super) const RULE: Rule = Rule {
    id: RuleId::SizeDependentLoss,
    title: "Size-dependent loss",
    severity: Severity::Warning,
    summary: "Packets above some size vanish while smaller ones arrive. A tunnel or a VPN on the path has a small MTU, \
              or something on it drops IP fragments. A large reliable message then never gets through.",
    advice: "Set the transport's MTU below the size that still arrives, or let it probe the path for its MTU.",
    unit: "%",
    thresholds: &[Threshold::new(
        "max_percent",
        60.0,
        "share of the larger packets that may be lost",
    )],
    reads: RuleInput::Path,
    check: Check::GameOrVoiceLink(check),
};

/// Fewer large packets can all be lost by chance, and fewer small ones say little of the path.
const FEWEST: usize = 10;
/// Every IPv4 path carries payloads up to this.
const ALWAYS_CARRIED: u32 = 508;
/// The larger packets must be lost so many times as often as the smaller ones.
const LEAST_CONTRAST: f64 = 4.0;

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let health = link.health;
    // Without an account of every packet, only the fate of reliable ones is known.
    let (lost, missing, is_followed) = match health.lost_later {
        Some(missing) => (Marks::LOST_LATER, missing, Marks::empty()),
        None => (
            Marks::UNANSWERED,
            health.unanswered,
            Marks::RELIABLE | Marks::RESEND,
        ),
    };
    if missing < FEWEST as u64 {
        return Ok(None);
    }
    let is_lost = |it: &Packet| it.marks().contains(lost);
    // Small packets that were sent at other times say nothing: a path can be down for all.
    let during = span_of(link.packets.iter().filter(is_lost));
    let is_known = |it: &Packet| {
        it.carries_data() && (is_followed.is_empty() || it.marks().intersects(is_followed))
    };
    let known = || link.packets.iter().filter(is_known);
    let mut fates: Vec<(u32, bool)> = known()
        .filter(|it| it.time <= during.end)
        .map(|it| (link.capture().datagram_len(it), is_lost(&it)))
        .collect();
    fates.sort_unstable();
    let Some(split) = best_split(&fates) else {
        return Ok(None);
    };
    let (small, large) = fates.split_at(split);
    let lost_share =
        |part: &[(u32, bool)]| share(part.iter().filter(|it| it.1).count(), part.len());
    let (smallest_lost, limit) = (large[0].0, limits.get("max_percent"));
    let is_large = |it: &Packet| link.capture().datagram_len(*it) >= smallest_lost;
    let lost_times = known()
        .filter(is_large)
        .filter(is_lost)
        .map(|it| TimeRange::new(it.time, it.time));
    // In an outage or behind a full queue, resends are large and lost, but so is what goes with them.
    let (mut beside, mut lost_beside) = (0, 0);
    for burst in merge_ranges(lost_times, SECOND) {
        let around = link.packets.within(TimeRange::new(
            burst.start - SECOND / 4,
            burst.end + SECOND / 4,
        ));
        for packet in around.iter().filter(is_known).filter(|it| !is_large(it)) {
            (beside, lost_beside) = (beside + 1, lost_beside + usize::from(is_lost(&packet)));
        }
    }
    let small_share = lost_share(small).max(share(lost_beside, beside));
    let is_path_alive =
        beside > 0 || link.answers.within(during).len() >= FEWEST && during.len() > 3 * SECOND;
    // A full queue has room for a small segment when it has none for a large one.
    let is_queue_full = !link.is_udp()
        && health.path.is_some_and(|path| {
            path.rises(link.answers)
                .iter()
                .any(|it| !it.range.intersection(during).is_empty())
        });
    if is_queue_full
        || 100.0 * lost_share(large) <= limit
        || lost_share(large) < LEAST_CONTRAST * small_share
        || !is_path_alive
    {
        return Ok(None);
    }
    let largest_arrived = small.iter().rfind(|it| !it.1).map_or(0, |it| it.0);
    let detail = format!(
        "{} of {} of {} bytes or more were lost, and {} of those up to {} bytes.",
        percent(lost_share(large)),
        counted(large.len(), "payload"),
        count(smallest_lost),
        percent(lost_share(small)),
        count(largest_arrived)
    );
    let fault = Fault::new(during, 100.0 * lost_share(large), limit, detail)
        .blaming(Offenders::DatagramAbove(smallest_lost - 1));
    Ok(Some(
        fault
            .shown_by(known().filter(is_large).filter(is_lost).map(|it| it.id))
            .inferred_if(health.is_inferred),
    ))
}

/// Among fates in order of size, the position that best parts those that arrived from those that were lost.
fn best_split(fates: &[(u32, bool)]) -> Option<usize> {
    let (mut balance, mut best) = (0, None);
    for at in (FEWEST..fates.len()).rev() {
        balance += if fates[at].1 { 1 } else { -1 };
        let is_possible = fates[at].0 > fates[at - 1].0.max(ALWAYS_CARRIED)
            && balance >= FEWEST as i64 / 2
            && fates.len() - at >= FEWEST;
        if is_possible && best.is_none_or(|(most, _)| balance > most) {
            best = Some((balance, at));
        }
    }
    best.map(|(_, at)| at)
}
