use super::prelude::*;
use crate::payloads::Unreadable;

pub(super) const RULE: Rule = Rule {
    id: RuleId::CipherPadding,
    title: "Cipher padding",
    severity: Severity::Info,
    summary: "Payload sizes all fall on one 8 or 16 byte grid, as a block cipher's padding leaves them. \
              The loss is an estimate: half a block for each packet.",
    advice: "Use a mode that needs no padding, such as AES-GCM or ChaCha20-Poly1305, or fill each block with waiting data.",
    unit: "sizes",
    thresholds: &[Threshold::new(
        "min_sizes",
        4.0,
        "different sizes needed to trust the grid",
    )],
    reads: RuleInput::Payloads,
    check: Check::GameLink(check),
};

const FEWEST: usize = 50;

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let min_sizes = limits.get("min_sizes");
    let data = || link.play.iter().filter(|packet| packet.carries_data());
    let lens = || data().map(|packet| link.capture().datagram_len(packet));
    let Some(first) = lens().next() else {
        return Ok(None);
    };
    let Some(grid) = [16, 8]
        .into_iter()
        .find(|grid| lens().all(|len| len % grid == first % grid))
    else {
        return Ok(None);
    };
    let sizes = lens().collect::<foldhash::HashSet<u32>>().len();
    if lens().count() < FEWEST || (sizes as f64) < min_sizes.max(2.0) {
        return Ok(None);
    }
    // Arrays of records fall on a grid too, but they do not look random.
    match link.replay.sample() {
        Ok(sample) if !sample.looks_random() => return Ok(None),
        Err(cut @ Unreadable::Cut) => return Err(BlindSpot::Payloads(*cut)),
        _ => {}
    }
    let detail = format!(
        "all {sizes} payload sizes fall on a grid of {grid} bytes. Padding costs an estimated {} bytes a packet.",
        grid / 2
    );
    let fault = Fault::new(link.play_span(), sizes as f64, min_sizes, detail)
        .shown_by(data().map(|packet| packet.id));
    let fix = Fix {
        cipher_padding: grid / 2,
        ..Fix::NONE
    };
    Ok(Some(link.fixed_by(fault, fix)))
}
