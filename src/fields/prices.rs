//! What is left of each message of one type after some levers, on the wire.

use foldhash::HashMap;
use rayon::prelude::*;

use super::interest::{Route, position_at};
use super::read_type::ReadType;
use super::rewrite::{Plan, Rewriter};
use crate::base::units::from_seconds;
use crate::capture::{LinkId, PacketId};
use crate::game::BURST_GAP;
use crate::messages::WholeMessage;
use crate::payloads::compress::{self, DeflateStream};
use crate::payloads::method::Method;
use crate::payloads::{PayloadSample, SampledPayload};

/// Compressing takes longer than all else, so of each type only so many bytes are, from the start of each run.
const MOST_COMPRESSED: usize = 1 << 20;

/// The result of writing a type's sample again.
#[derive(Default)]
pub(super) struct Prices {
    /// By the place of a message's first span, the share of its bytes that is left.
    pub kept: HashMap<(PacketId, u32), f32>,
    /// The bytes of those messages before and after.
    pub bytes: [f64; 2],
}

impl Prices {
    pub(super) fn kept_share(&self) -> f64 {
        if self.bytes[0] > 0.0 {
            self.bytes[1] / self.bytes[0]
        } else {
            1.0
        }
    }
}

/// A message, and its new text. That is kept only if it is to be compressed.
struct Rewritten<'a> {
    old: &'a WholeMessage,
    len: usize,
    text: Vec<u8>,
}

/// A link that compresses keeps a window of 32 or 4 KiB, or none. The one that comes nearest to the real bytes is taken.
fn through_deflate(messages: &[Rewritten]) -> Vec<f64> {
    const PROBES: usize = 24;
    let lens = |window: Option<u8>, texts: &mut dyn Iterator<Item = &[u8]>| {
        let mut stream = DeflateStream::with_window(window);
        texts
            .map(|text| stream.len_of(text) as f64)
            .collect::<Vec<_>>()
    };
    let miss = |window: &Option<u8>| {
        let probes = || messages.iter().take(PROBES).map(|it| it.old);
        let made: f64 = lens(*window, &mut probes().map(|it| &it.text[..]))
            .iter()
            .skip(1)
            .sum();
        (made as u32).abs_diff(probes().skip(1).map(|it| it.wire_len).sum())
    };
    let window = [Some(15), Some(12), None]
        .into_iter()
        .min_by_key(miss)
        .flatten();
    let (old, new) = rayon::join(
        || lens(window, &mut messages.iter().map(|it| &it.old.text[..])),
        || lens(window, &mut messages.iter().map(|it| &it.text[..])),
    );
    /// WebSocket's own, which compression does not touch.
    const HEADER_LEN: f64 = 2.0;
    let on_wire = |((it, old), new): ((&Rewritten, f64), f64)| {
        f64::from(it.old.wire_len) * (new + HEADER_LEN) / (old + HEADER_LEN)
    };
    messages.iter().zip(old).zip(new).map(on_wire).collect()
}

/// The messages of one packet are compressed together.
fn compressed(messages: &[Rewritten], method: Method) -> Option<Vec<f64>> {
    let packets: Vec<&[Rewritten]> = messages
        .chunk_by(|a, b| a.old.packet == b.old.packet)
        .collect();
    let payload = |(at, packet): (usize, &&[Rewritten])| SampledPayload {
        id: packet[0].old.packet,
        time: packet[0].old.time,
        payload: packet.iter().flat_map(|it| &it.text).copied().collect(),
        body_at: 0,
        follows: at > 0 && packets[at - 1][0].old.run == packet[0].old.run,
        continues: false,
    };
    let sample = PayloadSample::of(packets.iter().enumerate().map(payload).collect())?;
    let shares = compress::run(&sample, method)
        .lengths
        .into_iter()
        .zip(&sample.packets)
        .map(|(len, it)| f64::from(len) / it.payload.len().max(1) as f64);
    let of_packet = |(packet, share): (&&[Rewritten], f64)| {
        packet
            .iter()
            .map(|it| on_wire(it.old, it.len as f64 * share))
            .collect::<Vec<_>>()
    };
    Some(packets.iter().zip(shares).flat_map(of_packet).collect())
}

/// A message that is still sent keeps the transport's header.
fn on_wire(old: &WholeMessage, len: f64) -> f64 {
    if len > 0.0 {
        (f64::from(old.wire_len) - old.text.len() as f64 + len).max(1.0)
    } else {
        0.0
    }
}

fn of_link<'a>(
    read: &'a ReadType,
    plan: &Plan,
    messages: &[usize],
    route: &Route,
    compression: Option<Method>,
    room: usize,
) -> Vec<(&'a WholeMessage, f64)> {
    let is_deflated = messages
        .iter()
        .filter(|&&it| read.messages[it].whole.is_compressed)
        .count()
        * 2
        > messages.len();
    let keeps_text = is_deflated || compression.is_some();
    // A run that starts in mid-match starts with all new, which the real sender would not.
    let settling = plan.reckoning.map_or(BURST_GAP, |(_, refresh_seconds)| {
        from_seconds(refresh_seconds)
    });
    let (mut settled, mut unsettled) = (Vec::new(), Vec::new());
    for run in messages.chunk_by(|&a, &b| read.messages[a].whole.run == read.messages[b].whole.run)
    {
        let (mut rewriter, first) = (Rewriter::new(read, plan), &read.messages[run[0]].whole);
        let mut room = room * run.len() / messages.len();
        for &at in run.iter().filter(|&&it| !read.nodes[it].is_empty()) {
            let old = &read.messages[at].whole;
            let text = rewriter.message(at, position_at(route, old.time));
            let is_settled = first.run == 0 || old.time - first.time > settling;
            let kept = (keeps_text && room > 0).then(|| text.to_vec());
            if is_settled {
                room =
                    room.saturating_sub(text.len() + if is_deflated { old.text.len() } else { 0 });
            }
            (if is_settled {
                &mut settled
            } else {
                &mut unsettled
            })
            .push((
                Rewritten {
                    old,
                    len: text.len(),
                    text: Vec::new(),
                },
                kept,
            ));
        }
    }
    let (mut packed, mut rest) = (Vec::new(), Vec::new());
    for (message, text) in if settled.is_empty() {
        unsettled
    } else {
        settled
    } {
        match text {
            Some(text) => packed.push(Rewritten { text, ..message }),
            None => rest.push(message),
        }
    }
    let lens = match is_deflated {
        true => Some(through_deflate(&packed)),
        false => compression.and_then(|method| compressed(&packed, method)),
    };
    let Some(lens) = lens else {
        return packed
            .iter()
            .chain(&rest)
            .map(|it| (it.old, on_wire(it.old, it.len as f64)))
            .collect();
    };
    // The others keep their own lengths, and with them the game's peaks, and shrink as those did.
    let share =
        lens.iter().sum::<f64>() / packed.iter().map(|it| it.len).sum::<usize>().max(1) as f64;
    let others = rest.iter().map(|it| (it.old, share * it.len as f64));
    packed
        .iter()
        .map(|it| it.old)
        .zip(lens)
        .chain(others)
        .collect()
}

/// `route_of` gives that of a link's own entity.
pub(super) fn price(
    read: &ReadType,
    plan: &Plan,
    compression: Option<Method>,
    route_of: impl Fn(LinkId) -> Route + Sync,
) -> Prices {
    let positions: Vec<usize> = (0..read.messages.len()).collect();
    let links: Vec<&[usize]> = positions
        .chunk_by(|&a, &b| read.messages[a].link == read.messages[b].link)
        .collect();
    let price = |messages: &&[usize]| {
        of_link(
            read,
            plan,
            messages,
            &route_of(read.messages[messages[0]].link),
            compression,
            MOST_COMPRESSED / links.len(),
        )
    };
    let mut prices = Prices::default();
    for (old, len) in links.par_iter().flat_map_iter(price).collect::<Vec<_>>() {
        let before = f64::from(old.wire_len.max(1));
        prices
            .kept
            .insert((old.packet, old.first_bit), (len / before) as f32);
        prices.bytes = [prices.bytes[0] + before, prices.bytes[1] + len];
    }
    prices
}
