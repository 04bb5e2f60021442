use super::prelude::*;
use crate::game::Class;

pub(super) const RULE: Rule = Rule {
    id: RuleId::MutedVoice,
    title: "Muted voice is sent",
    severity: Severity::Warning,
    summary: "A voice stream keeps its full packet rate while its payloads are minimal and near constant: it is sending silence.",
    advice: "Stop sending while the player is muted or silent. In Opus, turn on DTX.",
    unit: "s",
    thresholds: &[Threshold::new(
        "hold_seconds",
        5.0,
        "how long the silence must last",
    )],
    reads: RuleInput::Path,
    check: Check::GameOrVoiceLink(check),
};

/// An RTP header and a frame that holds nothing.
const EMPTY_FRAME: u32 = 28;
/// Voice inside a game's packet has no RTP header of its own.
const EMPTY_FRAME_INSIDE: u32 = 8;
const SLOWEST_VOICE_GAP: Nanos = 125 * MILLISECOND;

struct VoiceFrame {
    id: PacketId,
    time: Nanos,
    len: u32,
    /// What not sending it would save.
    cost: u32,
}

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let hold = limits.get("hold_seconds");
    let hold = link.scope.fitted(hold);
    let is_voice = link.route().class == Class::Voice;
    if !is_voice && link.rates.link(link.id).voice_bytes().is_none() {
        return Ok(None);
    }
    let frame = |packet: Packet| {
        let inside = u32::from(packet.delivery().voice_len);
        let (len, cost) = if is_voice {
            (packet.payload_len(), packet.ip_len())
        } else {
            (inside, inside)
        };
        (len > 0 && (packet.carries_data() || !is_voice)).then_some(VoiceFrame {
            id: packet.id,
            time: packet.time,
            len,
            cost,
        })
    };
    let frames: Vec<VoiceFrame> = link.play.iter().filter_map(frame).collect();
    let lens = |frames: &[VoiceFrame]| frames.iter().map(|frame| frame.len).collect::<Vec<_>>();
    let mut gaps: Vec<Nanos> = frames
        .windows(2)
        .map(|pair| pair[1].time - pair[0].time)
        .collect();
    let (Some(talking), Some(usual_gap @ ..=SLOWEST_VOICE_GAP)) =
        (quantile(&mut lens(&frames), 0.95), median(&mut gaps))
    else {
        return Ok(None);
    };
    let quiet = (talking * 6 / 10).max(if is_voice {
        EMPTY_FRAME
    } else {
        EMPTY_FRAME_INSIDE
    });

    let span = |run: &[VoiceFrame]| TimeRange::new(run[0].time, run[run.len() - 1].time);
    let is_muted = |run: &&[VoiceFrame]| {
        let len = span(run).len();
        let is_constant =
            || quantile(&mut lens(run), 0.1).map(|low| low + 4) >= quantile(&mut lens(run), 0.9);
        seconds(len) >= hold
            && run.len() as Nanos * usual_gap.max(10 * MILLISECOND) * 10 >= len * 8
            && is_constant()
    };
    let runs = frames.chunk_by(|a, b| a.len.max(b.len) <= quiet && b.time - a.time < SECOND / 2);
    let muted: Vec<&[VoiceFrame]> = runs.filter(is_muted).collect();
    let Some(longest) = muted.iter().max_by_key(|run| run.len()) else {
        return Ok(None);
    };
    let total: Nanos = muted.iter().map(|run| span(run).len()).sum();
    let all = || muted.iter().copied().flatten();
    let detail = format!(
        "sends {} pkt/s of silence for {}.",
        brief(all().count() as f64 / seconds(total)),
        duration(total)
    );
    let fault = Fault::new(span(longest), seconds(total), hold, detail)
        .shown_by(longest.iter().map(|frame| frame.id));
    Ok(Some(fault.saving(link.kbit_s_of(
        all().map(|frame| f64::from(frame.cost)).sum(),
    ))))
}
