//! Writes the packets, and all that their file knew about them.

use std::collections::BTreeSet;
use std::io::Write;
use std::net::SocketAddr;

use anyhow::{Context, Result};

use super::addresses::StandIns;
use super::{ShareRequest, frames};
use crate::analysis::Study;
use crate::base::progress::Progress;
use crate::base::units::TimeRange;
use crate::capture::{LinkId, SharedParts, SharedSeat, Title, in_order};
use crate::formats::write::Writer;
use crate::formats::{
    Fate, FateBatch, LinkType, RelaySocket, Remark, SocketOwner, Way, comments_block,
};
use crate::headers::{Endpoint, Transport};

/// Returns the profile that the file carries.
pub(super) fn write(
    study: &Study,
    request: &ShareRequest,
    span: TimeRange,
    stand_ins: &mut StandIns,
    file: &mut dyn Write,
    progress: &Progress,
) -> Result<String> {
    let (capture, game) = (&study.capture, &study.game);
    let keeps_all = !request.leaves_out_others && !request.replaces_addresses;
    // A closed port's ICMP tells how a session ended.
    let is_kept = |&link: &LinkId| {
        keeps_all
            || game.route(link).class.is_judged()
            || game.joins_cast(link) && capture.link(link).transport.is_icmp()
    };
    let links: Vec<LinkId> = LinkId::first(capture.links.len()).filter(is_kept).collect();
    let (epoch, shared) = (
        capture.epoch.unwrap_or(0),
        parts(study, request, span, stand_ins)?,
    );

    // First, so that the first look at a large file has them.
    let mut remarks = Remark::shared(&serde_json::to_string(&shared)?);
    let markers = request.markers.iter().filter(|it| span.contains(it.time()));
    remarks.extend(markers.map(|it| Remark::Marker(epoch + it.time(), stand_ins.text(&it.name))));
    remarks.extend(
        capture
            .gap()
            .map(|it| Remark::Incomplete(stand_ins.text(it))),
    );
    remarks.extend(capture.is_from_relay().then_some(Remark::Relay));
    let mut writer = Writer::pcapng(&mut *file)?;
    let mut comments: Vec<String> = remarks.iter().map(Remark::comment).collect();
    comments.extend(
        owners(study, &links, stand_ins)
            .iter()
            .map(SocketOwner::comment),
    );
    comments.extend(
        fates(study, span, stand_ins)
            .iter()
            .flat_map(FateBatch::comments),
    );
    if let Some(file) = writer.file_mut() {
        comments
            .chunks(1)
            .try_for_each(|it| file.write_all(&comments_block(it)))?;
    }

    let packets = in_order(links.iter().map(|&it| capture.packets_of(it).within(span)));
    for packet in packets.filter(capture.once_for_each_frame()) {
        progress.reach((packet.time - span.start) as f64 / span.len().max(1) as f64)?;
        let frame = capture
            .frame(packet)
            .context("the capture has changed on disk. Reload it")?;
        let time = epoch + packet.time;
        if !request.replaces_addresses {
            writer.frame(time, frame.link_type, &frame.bytes, frame.wire_len)?;
        } else if let Some((bytes, wire_len)) = frames::rewritten(&frame, stand_ins) {
            writer.frame(time, LinkType::ETHERNET, &bytes, wire_len)?;
        }
    }
    capture.check_unchanged()?;
    Ok(shared.profile)
}

fn parts(
    study: &Study,
    request: &ShareRequest,
    span: TimeRange,
    stand_ins: &mut StandIns,
) -> Result<SharedParts> {
    let mut file = study.profile.file.clone();
    file.fields.schemas.clear();
    // A range that lost packets to the cut would show other figures under the same name.
    let whole = study.capture.span();
    file.ranges.retain(|it| {
        let kept = it.range().intersection(whole);
        span == whole || span.start <= kept.start && kept.end <= span.end
    });
    let seat = |host| {
        let crate::game::Host { end, seat, .. } = study.game.host(host);
        let seat = seat.filter(|it| it.title == Title::Player && end.address.mac().is_none())?;
        Some(SharedSeat {
            address: stand_ins.ip(end.address.ip()),
            port: end.port,
            player: seat.number.try_into().ok()?,
        })
    };
    Ok(SharedParts {
        version: SharedParts::VERSION,
        epoch: study.capture.epoch,
        span: Some([span.start, span.end]),
        seats: study.game.cast().filter_map(seat).collect(),
        profile_name: study
            .profile
            .name
            .trim_end_matches(", as shared")
            .to_owned(),
        profile: stand_ins.text(&file.to_toml("")?),
        view: serde_json::from_str(&stand_ins.text(&request.view.to_string()))?,
    })
}

fn owners(study: &Study, links: &[LinkId], stand_ins: &mut StandIns) -> Vec<SocketOwner> {
    let (capture, mut seen) = (&study.capture, BTreeSet::<(Endpoint, Transport)>::new());
    let owner = |&id: &LinkId| {
        let (link, process) = (capture.link(id), capture.processes(id)[0]?);
        seen.insert((link.from, link.transport)).then_some(())?;
        Some(SocketOwner {
            socket: SocketAddr::new(stand_ins.ip(link.from.address.ip()), link.from.port?),
            remote: None,
            is_tcp: Some(link.transport == Transport::TCP),
            process_id: process.id,
            program: process.program.clone(),
        })
    };
    links.iter().filter_map(owner).collect()
}

/// What the relay did with the datagrams, if it made the capture.
fn fates(study: &Study, span: TimeRange, stand_ins: &mut StandIns) -> Vec<FateBatch> {
    let (capture, mut batches) = (&study.capture, Vec::new());
    let (epoch, whole) = (capture.epoch.unwrap_or(0), capture.span());
    // What came before the first packet, or after the last, goes with that end.
    let is_kept = |it: &&Fate| {
        span.contains(it.offered.clamp(whole.start, whole.end))
            || it.delivered().is_some_and(|it| span.contains(it))
    };
    for relayed in &capture.relay.sockets {
        let [address, server] = [relayed.socket.address, relayed.socket.server]
            .map(|it| SocketAddr::new(stand_ins.ip(it.ip()), it.port()));
        batches.extend(Way::BOTH.map(|way| {
            FateBatch {
                socket: RelaySocket {
                    address,
                    server,
                    ..relayed.socket
                },
                way,
                fates: relayed.fates[way as usize]
                    .iter()
                    .filter(is_kept)
                    .map(|it| Fate {
                        offered: it.offered + epoch,
                        ..*it
                    })
                    .collect(),
            }
        }));
    }
    batches
}
