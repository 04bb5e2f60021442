//! One packet in words.

use crate::base::show;
use crate::capture::{Capture, Packet};
use crate::transports::Marks;

/// What is known of a packet beyond its size.
pub(crate) fn packet_remarks(capture: &Capture, packet: &Packet) -> Vec<String> {
    let delivery = packet.delivery();
    let spans = capture.named_spans(*packet);
    let mut names: Vec<&str> = spans
        .filter(|(span, _)| span.kind.is_message())
        .map(|(_, name)| name)
        .collect();
    names.dedup();
    let flag = |is_set: bool, word: &str| is_set.then(|| word.to_owned());
    let rests_on_header = delivery.lost > 0
        || delivery.marks.intersects(Marks::LATE | Marks::LOST_LATER)
        || delivery.round_trip_micros > 0;
    let remarks = [
        packet.event().map(|event| <&str>::from(event).to_owned()),
        capture
            .unreachable_link(*packet)
            .map(|key| format!("port unreachable: {}", key.to)),
        (!names.is_empty()).then(|| names.join(", ")),
        flag(
            delivery.marks.contains(Marks::LOST_LATER),
            "lost further on",
        ),
        (delivery.lost > 0).then(|| format!("{} lost before it", delivery.lost)),
        flag(
            delivery.marks.contains(Marks::UNANSWERED),
            "never acknowledged",
        ),
        flag(
            delivery.marks.contains(Marks::RESEND),
            if delivery.marks.is_needless_resend() {
                "resent needlessly"
            } else {
                "resent"
            },
        ),
        flag(delivery.marks.contains(Marks::LATE), "out of order"),
        flag(packet.is_fragment(), "IP fragment"),
        (delivery.round_trip_micros > 0).then(|| {
            format!(
                "ack after {} ms",
                show::decimal(f64::from(delivery.round_trip_micros) / 1000.0)
            )
        }),
        flag(
            rests_on_header && capture.is_inferred(packet.link),
            "inferred",
        ),
        capture.comment(*packet).map(str::to_owned),
    ];
    remarks.into_iter().flatten().collect()
}
