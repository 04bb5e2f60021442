//! Recognises each conversation's transport from a sample, then follows it through every packet.

use std::net::IpAddr;
use std::sync::mpsc;

use rayon::prelude::*;

use super::{Capture, Conversation, Packet, PacketId, Payloads};
use crate::headers::Transport;
use crate::progress::Cancelled;
use crate::transports::{self, Decoder, Delivery, Flow, Log, Seen, names};

/// Past this many conversations, short ones are not sampled: each sample costs reads from the file.
const MAX_SHORT_CONVERSATIONS: usize = 20_000;
const SHORT_CONVERSATION: usize = 200;
const OPENING_PACKETS: usize = 5;
const RUN_PACKETS: usize = 10;

type Names = Vec<(IpAddr, String)>;

pub fn follow(capture: &mut Capture, report: &dyn Fn(f64) -> Result<(), Cancelled>) -> Result<(), Cancelled> {
    let size =
        |conversation: &Conversation| conversation.links().map(|link| capture.packets_of(link).len()).sum::<usize>();
    let mut chosen: Vec<(usize, usize)> = capture.conversations.iter().map(size).zip(0..).collect();
    if chosen.len() > MAX_SHORT_CONVERSATIONS {
        chosen.select_nth_unstable_by_key(MAX_SHORT_CONVERSATIONS, |&(size, id)| (std::cmp::Reverse(size), id));
        let mut ranks = 0..;
        chosen.retain(|&(size, _)| ranks.next() < Some(MAX_SHORT_CONVERSATIONS) || size >= SHORT_CONVERSATION);
        chosen.sort_unstable_by_key(|&(_, id)| id);
    }
    let found: Vec<_> =
        chosen.par_iter().map(|&(_, id)| (id, recognise(capture, &capture.conversations[id]))).collect();
    let mut decoders: Vec<Option<Box<dyn Decoder>>> = capture.conversations.iter().map(|_| None).collect();
    for (id, (decoder, names)) in found {
        decoders[id] = decoder;
        for (address, name) in names {
            capture.host_names.entry(address.into()).or_insert(name);
        }
    }
    report(0.2)?;
    track(capture, &mut decoders, report)?;
    for (conversation, decoder) in capture.conversations.iter_mut().zip(decoders) {
        conversation.decoder = decoder.map(Into::into);
    }
    Ok(())
}

/// The opening packets of each direction, and runs from a third and two thirds of the way through.
fn sample(capture: &Capture, conversation: &Conversation) -> Vec<PacketId> {
    let busiest = conversation
        .links()
        .map(|link| capture.packets_of(link))
        .max_by_key(|packets| packets.len())
        .unwrap_or_default();
    let run_starts = [1, 2].map(|thirds| busiest.at(busiest.len() * thirds / 3).time);
    let mut ids = Vec::new();
    for packets in conversation.links().map(|link| capture.packets_of(link)) {
        let is_short = packets.len() <= OPENING_PACKETS + 2 * RUN_PACKETS;
        ids.extend(packets.ids.iter().take(if is_short { packets.len() } else { OPENING_PACKETS }));
        for start in run_starts {
            ids.extend(packets.ids[packets.count_before(start)..].iter().take(RUN_PACKETS));
        }
    }
    ids.sort_unstable();
    ids.dedup();
    ids.retain(|&id| capture.packet(id).starts_datagram());
    ids
}

fn recognise(capture: &Capture, conversation: &Conversation) -> (Option<Box<dyn Decoder>>, Names) {
    let link = capture.link(conversation.first);
    if link.from.port.is_none() {
        return (None, Names::new());
    }
    let ids = sample(capture, conversation);
    let payloads = capture.payloads(&ids);
    let seen = |(position, &id): (usize, &PacketId)| capture.seen(capture.packet(id), payloads.get(position));
    let packets: Vec<Seen> = ids.iter().enumerate().map(seen).collect();
    let flow = Flow { ends: [link.from, link.to], transport: link.transport, packets: &packets };

    let names = if link.transport == Transport::TCP {
        names::in_request(&flow).map(|(side, name)| (flow.ends[1 - side].address.ip(), name)).into_iter().collect()
    } else {
        dns_names(capture, conversation)
    };
    (transports::recognise(&flow, &capture.declarations), names)
}

fn dns_names(capture: &Capture, conversation: &Conversation) -> Names {
    const MAX_ANSWERS: usize = 5000;
    let answering = conversation
        .links()
        .filter(|&link| capture.link(link).from.port.is_some_and(|port| names::DNS_PORTS.contains(&port)));
    let ids: Vec<PacketId> =
        answering.flat_map(|link| capture.packets_of(link).ids).take(MAX_ANSWERS).copied().collect();
    let payloads = capture.payloads(&ids);
    (0..ids.len()).flat_map(|position| names::in_dns(payloads.get(position))).collect()
}

/// Another thread reads payloads in time order while this one runs the decoders. Replaces each packet's identity
/// with its delivery.
fn track(
    capture: &mut Capture,
    decoders: &mut [Option<Box<dyn Decoder>>],
    report: &dyn Fn(f64) -> Result<(), Cancelled>,
) -> Result<(), Cancelled> {
    const BATCH: usize = 2048;
    let needs_payloads: Vec<bool> = capture
        .links
        .iter()
        .map(|link| decoders[link.conversation as usize].as_deref().is_some_and(Decoder::needs_payloads))
        .collect();
    let owners: Vec<(u32, u8)> = capture.links.iter().map(|link| (link.conversation, link.side)).collect();
    // In a file that is far from time order, each payload costs a system call.
    let jumps =
        capture.packets.windows(2).step_by(1000).filter(|pair| pair[0].offset().abs_diff(pair[1].offset()) > 1 << 20);
    let readers = if jumps.count() * 4000 > capture.packets.len() { rayon::current_num_threads().min(8) } else { 1 };
    let Capture { packets, store, framings, datagram_lens, .. } = capture;
    let total = packets.len();
    let mut log = Log::default();

    std::thread::scope(|scope| {
        let mut shares: Vec<Vec<&mut [Packet]>> = (0..readers).map(|_| Vec::new()).collect();
        packets.chunks_mut(BATCH).enumerate().for_each(|(position, batch)| shares[position % readers].push(batch));
        let (store, framings, needs_payloads) = (&*store, &*framings, &needs_payloads);
        let start_reader = |batches: Vec<_>| {
            let (send_full, full) = mpsc::sync_channel::<(&mut [Packet], Payloads)>(4);
            let (send_empty, empty) = mpsc::channel::<Payloads>();
            scope.spawn(move || {
                batches.into_iter().try_for_each(|batch: &mut [Packet]| {
                    let mut payloads = empty.try_recv().unwrap_or_default();
                    payloads.read(
                        store,
                        framings,
                        batch.iter().map(|packet| needs_payloads[packet.link as usize].then_some(packet)),
                    );
                    send_full.send((batch, payloads)).ok()
                })
            });
            (full, send_empty)
        };
        let channels: Vec<_> = shares.into_iter().map(start_reader).collect();
        for (full, send_empty) in channels.iter().cycle() {
            let Ok((batch, payloads)) = full.recv() else { break };
            for (position, packet) in batch.iter_mut().enumerate() {
                let (conversation, side) = owners[packet.link as usize];
                log.delivery = Delivery::default();
                if let Some(decoder) = &mut decoders[conversation as usize]
                    && packet.starts_datagram()
                {
                    let len = super::datagram_len(datagram_lens, packet);
                    let payload = payloads.get(position);
                    decoder.track(
                        &Seen { side: side.into(), time: packet.time, payload, len: len as usize, tcp: packet.tcp() },
                        &mut log,
                    );
                }
                packet.set_delivery(log.delivery);
                log.packet += 1;
            }
            send_empty.send(payloads).ok();
            report(0.2 + 0.8 * f64::from(log.packet) / total as f64)?;
        }
        Ok(())
    })?;

    for id in log.found {
        let packet = &mut capture.packets[id as usize];
        packet.set_delivery(Delivery { lost: packet.delivery().lost.saturating_sub(1), ..packet.delivery() });
    }
    for (link, id) in capture.links.iter().zip(0..) {
        if decoders[link.conversation as usize].as_ref().is_some_and(|decoder| !decoder.gaps_are_loss(link.side.into()))
        {
            for packet in capture.packets_of(id).ids.to_vec() {
                let packet = &mut capture.packets[packet as usize];
                packet.set_delivery(Delivery { lost: 0, ..packet.delivery() });
            }
        }
    }
    Ok(())
}
