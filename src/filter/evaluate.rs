//! Runs a filter over 64 packets at a time.

use foldhash::HashMap;
use rayon::prelude::*;

use super::{Filter, FilterCondition, Haystack, Number};
use crate::base::progress::{Cancelled, Progress};
use crate::capture::{Capture, LinkId, Packet, PacketId, in_order};
use crate::game::{Game, HostId};
use crate::metrics::PacketSet;
use crate::rules::{Finding, Subject};
use crate::transports::Marks;

struct FilterContext<'a> {
    capture: &'a Capture,
    game: &'a Game,
    blamed: HashMap<LinkId, Vec<&'a Finding>>,
}

impl<'a> FilterContext<'a> {
    fn new(filter: &Filter, capture: &'a Capture, game: &'a Game, findings: &'a [Finding]) -> Self {
        let rules = filter.0.rules();
        let mut blamed: HashMap<LinkId, Vec<&Finding>> = HashMap::default();
        let mut of_hosts: HashMap<HostId, Vec<&Finding>> = HashMap::default();
        for finding in findings
            .iter()
            .filter(|finding| rules.contains(&finding.rule.id))
        {
            match finding.subject {
                Subject::Link(link) => blamed.entry(link).or_default().push(finding),
                Subject::Host(host, _) => of_hosts.entry(host).or_default().push(finding),
            }
        }
        for (link, route) in game.routes().filter(|_| !of_hosts.is_empty()) {
            let candidates = [route.from, route.to]
                .into_iter()
                .filter_map(|host| of_hosts.get(&host))
                .flatten();
            candidates
                .filter(|finding| finding.covers(game, link))
                .for_each(|finding| blamed.entry(link).or_default().push(finding));
        }
        Self {
            capture,
            game,
            blamed,
        }
    }
}

impl Filter {
    /// `findings` are needed only if [`Filter::needs_findings`].
    pub fn select(
        &self,
        capture: &Capture,
        game: &Game,
        findings: &[Finding],
        progress: &Progress,
    ) -> Result<PacketSet, Cancelled> {
        let context = FilterContext::new(self, capture, game, findings);
        let mut words = vec![0; capture.packet_count.div_ceil(64)];
        // Several parts for each thread, since they differ in cost.
        let part_words = words
            .len()
            .div_ceil(4 * rayon::current_num_threads())
            .max(1);
        words
            .par_chunks_mut(part_words)
            .enumerate()
            .try_for_each(|(part, words)| {
                let first = part * part_words * 64;
                let ids = [first, first + words.len() * 64].map(PacketId::new);
                let mut merged = in_order(capture.all_links().map(|packets| {
                    packets.slice(packets.position_of(ids[0])..packets.position_of(ids[1]))
                }));
                // Every id has a packet, so blocks come in whole words.
                let mut words = words.iter_mut();
                while let block @ [_, ..] = merged.next_block() {
                    progress.check()?;
                    for (packets, word) in block.chunks(64).zip(&mut words) {
                        *word = self
                            .0
                            .passing(&context, packets, u64::MAX >> (64 - packets.len()));
                    }
                }
                Ok(())
            })?;
        Ok(PacketSet::new(words))
    }
}

fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(bit)
    })
}

#[inline]
fn keep(wanted: u64, mut test: impl FnMut(usize) -> bool) -> u64 {
    bits(wanted).fold(0, |word, bit| word | u64::from(test(bit)) << bit)
}

impl FilterCondition {
    /// Of the `wanted` ones among up to 64 packets, those that pass.
    fn passing(&self, context: &FilterContext, packets: &[Packet], wanted: u64) -> u64 {
        let capture = context.capture;

        let starts_on = |links: &[bool]| {
            keep(wanted, |bit| {
                links[packets[bit].link.index()] && packets[bit].starts_datagram()
            })
        };
        let by_payload = |wanted: u64, test: &dyn Fn(&[u8]) -> bool| {
            let chosen: Vec<_> = bits(wanted).map(|bit| packets[bit]).collect();
            let (payloads, mut positions) = (capture.payloads(&chosen), 0..);
            keep(wanted, |_| {
                positions
                    .next()
                    .is_some_and(|at| test(&capture.body(chosen[at], payloads.get(at)).payload))
            })
        };
        match self {
            _ if wanted == 0 => 0,
            Self::Links(links) => keep(wanted, |bit| links[packets[bit].link.index()]),
            Self::Number(number, test) => keep(wanted, |bit| {
                number
                    .of(capture, packets[bit])
                    .is_some_and(|value| test.passes(value.into()))
            }),
            Self::Contains(Haystack::Payload, needle) => {
                by_payload(wanted, &|payload| needle.find(payload).is_some())
            }
            Self::Contains(Haystack::Frame, needle) => keep(wanted, |bit| {
                capture
                    .frame(packets[bit])
                    .is_some_and(|frame| needle.find(&frame.bytes).is_some())
            }),
            Self::Declared(links, field, test) => by_payload(starts_on(links), &|payload| {
                field
                    .value(payload)
                    .is_some_and(|value| test.passes(value.into()))
            }),
            Self::InMessages(links, run, field, test) => by_payload(starts_on(links), &|payload| {
                let mut passes = false;
                run.visit_fields(payload, run.offset, payload.len(), |position, value, _| {
                    passes |= position == *field && test.passes(value.into())
                });
                passes && run.applies_to(payload)
            }),
            Self::Messages(by_link) => keep(wanted, |bit| {
                let Packet { id, link, .. } = packets[bit];
                by_link.get(&link).is_some_and(|(kinds, holders)| {
                    let spans = capture.spans(link).iter();
                    let find = || {
                        spans
                            .filter(|it| kinds.contains(&it.kind))
                            .map(|it| it.packet)
                            .collect()
                    };
                    holders.get_or_init(find).binary_search(&id).is_ok()
                })
            }),
            Self::Values(pattern, test, by_link) => keep(wanted, |bit| {
                let Packet { id, link, .. } = packets[bit];
                let find = || {
                    crate::fields::packets_where(capture, link, pattern, |value| test.passes(value))
                };
                by_link
                    .get(&link)
                    .is_some_and(|passing| passing.get_or_init(find).binary_search(&id).is_ok())
            }),
            Self::Stretches(by_link) => keep(wanted, |bit| {
                let mut stretches = by_link.get(&packets[bit].link).into_iter().flatten();
                stretches.any(|it| it.contains(packets[bit].time))
            }),
            Self::Rules(rules) => keep(wanted, |bit| {
                let mut findings = context.blamed.get(&packets[bit].link).into_iter().flatten();
                findings.any(|finding| {
                    rules.contains(&finding.rule.id)
                        && finding.blames(capture, context.game, packets[bit])
                })
            }),
            Self::Not(inner) => wanted & !inner.passing(context, packets, wanted),
            Self::All(parts) => parts
                .iter()
                .fold(wanted, |left, part| part.passing(context, packets, left)),
            Self::Any(parts) => parts.iter().fold(0, |found, part| {
                found | part.passing(context, packets, wanted & !found)
            }),
        }
    }
}

impl Number {
    #[inline]
    fn of(self, capture: &Capture, packet: Packet) -> Option<i64> {
        Some(match self {
            Self::FrameLen => capture.frame_len(packet).into(),
            Self::FramePosition => capture.number(packet.id)?.into(),
            Self::Time => packet.time,
            Self::IpLen => packet.ip_len().into(),
            Self::UdpLength => packet
                .starts_datagram()
                .then(|| capture.datagram_len(packet) + 8)?
                .into(),
            Self::PayloadLen => packet.payload_len().into(),
            Self::Lost => packet.delivery().lost.into(),
            Self::Resent => packet.marks().contains(Marks::RESEND).into(),
            Self::Late => packet.marks().contains(Marks::LATE).into(),
            Self::RoundTrip => Some(packet.delivery().round_trip_micros)
                .filter(|&micros| micros > 0)?
                .into(),
            Self::TcpFlags => packet.tcp_flags().into(),
            Self::TcpFlag(flag) => (packet.tcp_flags() & flag != 0).into(),
            Self::Fragment => packet.is_fragment().into(),
        })
    }
}
