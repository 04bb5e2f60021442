use super::prelude::*;
use crate::transports::Marks;

pub(super) const RULE: Rule = Rule {
    id: RuleId::ResendStorm,
    title: "Resend storm",
    severity: Severity::Warning,
    summary: "When the path is in trouble, the sender's resends make it send far more than usual, which makes the \
              trouble worse.",
    advice: "Turn the transport's congestion control on, and let its resend timer back off. Send state unreliably, \
             so that old state is dropped and not repeated.",
    unit: "%",
    thresholds: &[
        Threshold::new(
            "max_rise_percent",
            40.0,
            "how far resends may raise the bandwidth",
        ),
        Threshold::new("window_seconds", 3.0, "the time over which that is taken"),
    ],
    reads: RuleInput::Path,
    check: Check::GameLink(check),
};

/// Fewer in a window are one large message that was lost.
const FEWEST_RESENDS: u64 = 20;
/// With fewer seconds of calm, there is no usual rate to rise from.
const FEWEST_CALM_SECONDS: usize = 2;

/// One second of a link.
#[derive(Clone, Copy, Default)]
struct Second {
    bytes: u64,
    resends: u64,
    resent_bytes: u64,
}

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    /// A day. The limit keeps a capture with a gap of years from taking memory.
    const MOST_SECONDS: Nanos = 86_400;
    if link.health.resent < Some(FEWEST_RESENDS) {
        return Ok(None);
    }
    let play = link.play_span();
    let mut all = vec![Second::default(); (play.len() / SECOND).min(MOST_SECONDS) as usize];
    for packet in link.play.iter() {
        if let Some(second) = all.get_mut(((packet.time - play.start) / SECOND) as usize) {
            let is_resend = u64::from(packet.marks().contains(Marks::RESEND));
            second.bytes += u64::from(packet.ip_len());
            second.resends += is_resend;
            second.resent_bytes += is_resend * u64::from(packet.ip_len());
        }
    }
    let is_calm = |it: &&Second| it.bytes > 0 && it.resent_bytes * 20 <= it.bytes;
    let calm: Vec<u64> = all.iter().filter(is_calm).map(|it| it.bytes).collect();
    if calm.len() < FEWEST_CALM_SECONDS {
        return Ok(None);
    }
    let (width, limit) = (
        limits.get("window_seconds") as usize,
        limits.get("max_rise_percent"),
    );
    let usual = (calm.iter().sum::<u64>() * width as u64) as f64 / calm.len() as f64;
    let stormy = all.windows(width).enumerate().filter_map(|(at, window)| {
        let sum = |part: fn(&Second) -> u64| window.iter().map(part).sum::<u64>();
        let rise = sum(|it| it.bytes) as f64 - usual;
        let is_by_resends = sum(|it| it.resends) >= FEWEST_RESENDS
            && sum(|it| it.resent_bytes) as f64 >= rise * 0.75;
        (is_by_resends && 100.0 * rise / usual > limit).then_some((at, rise))
    });
    let time = |at: usize| {
        TimeRange::new(
            play.start + at as Nanos * SECOND,
            play.start + (at + width) as Nanos * SECOND,
        )
    };
    let Some((worst, rise)) = stormy.clone().max_by(|a, b| a.1.total_cmp(&b.1)) else {
        return Ok(None);
    };
    let storms = merge_ranges(stormy.map(|(at, _)| time(at)), 0);
    let range = storms
        .into_iter()
        .find(|it| it.contains(time(worst).start))
        .unwrap_or_default();
    let kbit_s = |bytes: f64| brief((kbit(bytes) / width as f64).round());
    let detail = format!(
        "resends took it from {} to {} kbit/s, in a storm of {} at {}.{}",
        kbit_s(usual),
        kbit_s(usual + rise),
        duration(range.len()),
        clock(range.start, 0),
        link.wait_words(range)
    );
    let resends = link
        .play
        .within(range)
        .iter()
        .filter(|it| it.marks().contains(Marks::RESEND));
    let fault = Fault::new(range, 100.0 * rise / usual, limit, detail)
        .blaming(Offenders::Marked(Marks::RESEND));
    Ok(Some(fault.shown_by(resends.map(|it| it.id))))
}
