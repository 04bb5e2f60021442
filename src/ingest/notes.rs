//! Says what reading and cleaning came across.

use super::order::Timing;
use super::router::FrameCounts;
use crate::base::show::{clock, count, counted, duration, inert};
use crate::base::units::HOUR;
use crate::capture::{Note, NoteKind};
use crate::formats::{CaptureMetadata, FileMetadata, LinkType};
use crate::headers::SkipReason;

/// What went wrong with one file.
fn about_file(file: &FileMetadata) -> impl Iterator<Item = Note> {
    let name = &file.name;
    let damage = file.first_damage.map(|at| {
        let (lost, len, at) = (count(file.lost_bytes), count(file.len), count(at));
        (
            NoteKind::Damaged,
            format!("{name} is damaged from byte {at} on. {lost} of its {len} bytes were lost, and the rest was read."),
        )
    });
    let corruption = file.corruption.as_ref().map(|cause| {
        (
            NoteKind::Damaged,
            format!(
                "The archive {name} is damaged ({}). Its first {} bytes were unpacked and read.",
                inert(cause),
                count(file.len)
            ),
        )
    });
    let cut = file.is_cut_short.then(|| {
        (
            NoteKind::Truncated,
            format!(
                "{name} ends in the middle of a packet. All before it was read. Stop the capture tool before you copy its file."
            ),
        )
    });
    [damage, corruption, cut]
        .into_iter()
        .flatten()
        .map(|(kind, message)| Note { kind, message })
}

pub(super) fn about(facts: &CaptureMetadata, census: &FrameCounts, timing: &Timing) -> Vec<Note> {
    let mut notes: Vec<Note> = facts.files.iter().flat_map(about_file).collect();
    let note = &mut |applies: bool, kind: NoteKind, message: String| {
        notes.extend(applies.then_some(Note { kind, message }))
    };
    note(
        facts.salvaged,
        NoteKind::Truncated,
        "The Network Monitor file has no frame table, so its frames were salvaged in file order. Stop the capture before you copy its file.".to_owned(),
    );
    about_snap_length(census, note);
    about_copies(census, note);
    let no_packets = facts.other_records + census.skipped.get(&SkipReason::NotIp).unwrap_or(&0);
    note(
        no_packets * 2 > facts.frames + facts.other_records,
        NoteKind::Undecoded,
        format!(
            "Left out {} of {}, which hold no IP packet that wiregrove can find. If the game is among them, the file's link type \
             may be wrong, or it may be a trace of events and not of packets.",
            counted(no_packets, "frame"),
            count(facts.frames + facts.other_records)
        ),
    );
    note(
        census.super_frames > 0,
        NoteKind::Offload,
        format!(
            "Counted {} as the packets that went on the wire. For exact sizes and timing, turn offload off: `Disable-NetAdapterLso`, \
             `Disable-NetAdapterUso` and `Disable-NetAdapterRsc`, or `ethtool -K eth0 tso off gso off gro off tx-udp-segmentation off`.",
            counted(census.super_frames, "offload super-frame")
        ),
    );
    note(
        timing.strays > 0,
        NoteKind::StrayTimes,
        format!(
            "The time of {} lay far from that of the packets around it, and was set to theirs.",
            packets(timing.strays)
        ),
    );
    note(
        timing.set_back > 0,
        NoteKind::ClockSetBack,
        format!(
            "The clock was set back by {} during the capture. Later packets were moved on by as much.",
            duration(timing.set_back)
        ),
    );
    note(
        timing.out_of_order > timing.strays && timing.set_back == 0,
        NoteKind::OutOfOrder,
        format!(
            "Sorted {} that stood out of time order.",
            packets(timing.out_of_order)
        ),
    );
    note(
        facts.dropped_by_tool > 0,
        NoteKind::CaptureDrops,
        format!(
            "The capture tool dropped {}, so rates may be low and loss high. {}",
            packets(facts.dropped_by_tool),
            if facts.is_our_recording() {
                "Capture only the game's port, with a capture filter, or capture on a faster disk."
            } else {
                "Give it a larger buffer: `dumpcap -B 256`, or `tcpdump -B 262144`."
            }
        ),
    );
    note(
        timing.untimed > 0,
        NoteKind::NoTimes,
        match timing.untimed < facts.frames {
            true => format!(
                "The file has no time for {}. Each takes that of the packet before it.",
                packets(timing.untimed)
            ),
            false => "The file has no times, so rates cannot be measured.".to_owned(),
        },
    );
    note(
        census.longest_gap > HOUR,
        NoteKind::TimeGap,
        format!(
            "The capture has a gap of {}. A mean across it says little: choose a range.",
            clock(census.longest_gap, 0)
        ),
    );
    note(
        census.fragmented > 0,
        NoteKind::Fragments,
        format!(
            "Counted every piece of {} toward its link.{}",
            counted(census.fragmented, "fragmented datagram"),
            match census.lacks_later_fragments() {
                true =>
                    " The capture holds only the first of each, as a filter on ports does, and that states the whole length.",
                false => "",
            }
        ),
    );
    note(
        census.tunnelled > 0,
        NoteKind::Tunnel,
        format!(
            "Opened the mirror tunnel around {}. The figures are for what it carried.",
            packets(census.tunnelled)
        ),
    );
    about_skipped(census, note);
    notes
}

fn packets(how_many: u64) -> String {
    counted(how_many, "packet")
}

fn about_snap_length(census: &FrameCounts, note: &mut impl FnMut(bool, NoteKind, String)) {
    note(
        census.cut > 0,
        NoteKind::Snaplen,
        format!(
            "The capture tool cut {} off at {} bytes or fewer. Rates are exact, but checks of payload contents need whole \
             packets: use `pktmon start --capture --pkt-size 0` or `tcpdump -s 0`.",
            packets(census.cut),
            count(census.longest_cut)
        ),
    );
    note(
        census.cut_before_ports > 0,
        NoteKind::Snaplen,
        format!(
            "The cut took the ports of {}, so they count toward their hosts but toward no game. IPv6 needs a snap length of 74.",
            packets(census.cut_before_ports)
        ),
    );
}

fn about_copies(census: &FrameCounts, note: &mut impl FnMut(bool, NoteKind, String)) {
    note(
        census.duplicates > 0,
        NoteKind::Duplicates,
        format!(
            "Removed {} that the capture tool recorded more than once. Capture on one interface: `pktmon start --capture --comp nics`, \
             or `tcpdump -i eth0` in place of `-i any`.",
            packets(census.duplicates)
        ),
    );
    note(
        census.delayed > 0,
        NoteKind::Duplicates,
        format!(
            "Removed {} that the capture saw a second time after a delay, as on both sides of a lag box.",
            packets(census.delayed)
        ),
    );
    note(
        census.translated > 0,
        NoteKind::Duplicates,
        format!(
            "Removed {} that the capture saw both before and after a NAT, as between a machine and its containers.",
            packets(census.translated)
        ),
    );
    note(
        census.radio_retries > 0,
        NoteKind::Duplicates,
        format!(
            "Removed {} that the Wi-Fi radio sent again. Many retries mean a weak signal.",
            counted(census.radio_retries, "frame")
        ),
    );
}

fn about_skipped(census: &FrameCounts, note: &mut impl FnMut(bool, NoteKind, String)) {
    for (skip, &frames) in &census.skipped {
        let frames = counted(frames, "frame");
        let message = match skip {
            SkipReason::NotIp => continue,
            SkipReason::EncryptedWifi => format!(
                "Left out {frames} of encrypted Wi-Fi, whose addresses and hosts cannot be read. Capture on the device itself, \
                 outside monitor mode, or on a cable."
            ),
            SkipReason::Malformed => {
                format!(
                    "Left out {frames} whose headers are damaged or cut off before the IP addresses."
                )
            }
            SkipReason::UnknownLink(LinkType::UNKNOWN) => {
                format!("Left out {frames}: damaged, or of an unknown medium.")
            }
            SkipReason::UnknownLink(LinkType(number)) => {
                format!("Left out {frames} of link type {number}, which wiregrove does not decode.")
            }
        };
        note(true, NoteKind::Undecoded, message);
    }
}
