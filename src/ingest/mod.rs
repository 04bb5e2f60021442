//! From files to a [`Capture`]: read, sort, clean, index, then follow the transports.

use std::net::SocketAddr;
use std::sync::mpsc;

use rayon::prelude::*;

use super::notes::{self, Cleaning};
use super::table::{Census, Row, Table};
use super::{Capture, Conversation, Link, LinkId, LinkIndex, duplicates, fragments, offload, transports};
use crate::formats::{self, Error, Facts, MAX_PACKETS, Source, Store};
use crate::headers::Endpoint;
use crate::progress::Progress;
use crate::transports::declared::Declaration;
use crate::units::show;

#[derive(Clone, Default)]
pub struct LoadOptions {
    /// No cleaning and no tunnels: Wireshark's numbers.
    pub as_captured: bool,
    pub declarations: Vec<Declaration>,
}

/// Progress after reading, and after cleaning.
const READ: f64 = 0.45;
const CLEANED: f64 = 0.55;

pub fn load(sources: &[Source], options: &LoadOptions, progress: &Progress) -> Result<Capture, Error> {
    let (mut table, census, store, facts) = read(sources, options.as_captured, progress)?;
    let (span, strays) = census.clock.mend(&mut table.packets);
    super::parts::check(&table, &facts.files).map_err(Error::Refused)?;
    if census.out_of_order > 0 || strays > 0 {
        table.packets.par_sort_unstable_by_key(|packet| (packet.time, packet.number));
    }
    let mut cleaning = Cleaning { strays, is_timed: span.is_some(), ..Cleaning::default() };
    if !options.as_captured {
        progress.check()?;
        cleaning.duplicates = duplicates::remove(&mut table);
        cleaning.translated = super::translation::remove_copies(&mut table);
        cleaning.fragmented = fragments::attribute(&mut table);
        // A super-frame stands for a few hundred segments at most, but a damaged file may claim that of every frame.
        let max_packets = (table.packets.len() * 48 + 100_000).min(MAX_PACKETS as usize);
        cleaning.super_frames = offload::split(&mut table, max_packets).ok_or_else(|| {
            Error::Refused(format!(
                "the capture's offload frames stand for more than {} packets",
                show::count(max_packets)
            ))
        })?;
    }
    if table.framings.values.len() > Table::MAX_FRAMINGS {
        let limit = show::count(Table::MAX_FRAMINGS);
        return Err(Error::Refused(format!(
            "the capture has more than {limit} different frame layouts, so it is probably damaged"
        )));
    }
    progress.reach(CLEANED)?;

    let mut capture = Capture {
        name: name(sources),
        format: if facts.files.is_empty() { "empty" } else { facts.format },
        files: facts.files.clone(),
        as_captured: options.as_captured,
        frames: facts.frames,
        duplicates: cleaning.duplicates + cleaning.translated + census.radio_retries,
        dropped_by_tool: facts.dropped_by_tool,
        epoch: span.map(|span| span.start),
        duration: span.unwrap_or_default().len(),
        declarations: options.declarations.clone(),
        store,
        ..Capture::default()
    };
    settle(table, &facts, &mut capture, &mut cleaning);
    capture.notes = notes::about(&facts, &census, &cleaning);
    capture.comments = facts.comments.into_iter().map(|(number, text)| (number, show::inert(&text))).collect();
    capture.host_names = facts.host_names.into_iter().map(|(ip, name)| (ip.into(), name)).collect();
    transports::follow(&mut capture, &|fraction| progress.reach(CLEANED + fraction * 0.25))?;
    capture.check_unchanged()?;
    capture.host_names.retain(|_, name| {
        *name = show::inert(name).chars().take(253).collect();
        !name.is_empty()
    });
    Ok(capture)
}

fn name(sources: &[Source]) -> String {
    match sources {
        [] => String::new(),
        [only] => only.name(),
        [first, rest @ ..] => format!("{} and {}", first.name(), show::counted(rest.len(), "more file")),
    }
}

/// One thread reads and decodes while another fills the table. The order stays that of the file.
fn read(sources: &[Source], as_captured: bool, progress: &Progress) -> Result<(Table, Census, Store, Facts), Error> {
    const BATCH: usize = 4096;
    let (send_full, full) = mpsc::sync_channel::<Vec<Row>>(8);
    let (send_empty, empty) = mpsc::channel();
    std::thread::scope(|scope| {
        let filler = scope.spawn(move || {
            let mut table = Table::default();
            for mut batch in full {
                batch.iter().for_each(|row| table.push(row));
                batch.clear();
                send_empty.send(batch).ok();
            }
            table
        });
        let (mut census, mut batch) = (Census::default(), Vec::new());
        let read = formats::read(sources, progress, READ, &mut |frame| {
            census.read(&frame, as_captured, &mut batch);
            if batch.len() >= BATCH {
                let next = empty.try_recv().unwrap_or_else(|_| Vec::with_capacity(BATCH));
                send_full.send(std::mem::replace(&mut batch, next)).ok();
            }
        });
        send_full.send(batch).ok();
        drop(send_full);
        let table = filler.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        read.map(|(store, facts)| (table, census, store, facts))
    })
}

/// Counts time from the start, numbers links by their first packet, pairs them, and indexes them.
fn settle(mut table: Table, facts: &Facts, capture: &mut Capture, cleaning: &mut Cleaning) {
    const UNSEEN: LinkId = LinkId::MAX;
    let epoch = capture.epoch.unwrap_or(0);
    let mut new_ids = vec![UNSEEN; table.links.values.len()];
    let (mut old_ids, mut counts) = (Vec::new(), Vec::new());
    let mut last_time = 0;
    for packet in &mut table.packets {
        packet.time = (packet.time - epoch).max(0);
        cleaning.longest_gap = cleaning.longest_gap.max(packet.time - std::mem::replace(&mut last_time, packet.time));
        let new_id = &mut new_ids[packet.link as usize];
        if *new_id == UNSEEN {
            *new_id = old_ids.len() as LinkId;
            old_ids.push(packet.link);
            counts.push(0);
        }
        packet.link = *new_id;
        counts[packet.link as usize] += 1;
    }

    let reverses: Vec<LinkId> =
        old_ids.par_iter().map(|&old| table.reverse(old).map_or(UNSEEN, |old| new_ids[old as usize])).collect();
    capture.links.reserve_exact(old_ids.len());
    for ((&old, reverse), link) in old_ids.iter().zip(reverses).zip(0..) {
        let key = table.links.values[old as usize];
        let (conversation, side) = if reverse < link {
            (capture.link(reverse).conversation, 1)
        } else {
            capture.conversations.push(Conversation {
                first: link,
                answer: (reverse != UNSEEN).then_some(reverse),
                decoder: None,
            });
            (capture.conversations.len() as u32 - 1, 0)
        };
        capture.links.push(Link { from: key.from, to: key.to, transport: key.transport, conversation, side });
    }
    capture.packets = std::mem::take(&mut table.packets);
    capture.framings = std::mem::take(&mut table.framings.values);
    capture.datagram_lens = std::mem::take(&mut table.datagram_lens);
    drop(table);
    name_processes(facts, capture);
    capture.index = LinkIndex::with_counts(&capture.packets, &counts, 0..capture.packets.len() as u32);
}

fn name_processes(facts: &Facts, capture: &mut Capture) {
    let endpoint = |socket: &SocketAddr| Endpoint { address: socket.ip().into(), port: Some(socket.port()) };
    let programs: foldhash::HashMap<_, _> =
        facts.processes.iter().map(|(local, remote, program)| ((endpoint(local), endpoint(remote)), program)).collect();
    for link in capture.links.iter().filter(|_| !programs.is_empty()) {
        if let Some(program) = programs.get(&(link.from, link.to)).or_else(|| programs.get(&(link.to, link.from))) {
            capture.processes.insert(link.conversation, show::inert(program));
        }
    }
}
