//! Compresses sampled payloads for real. A transport's header stays as it is.

use lz4_flex::block;

use super::method::{CompressionResult, Method};
use super::{PayloadSample, SampledPayload};

const DICTIONARY_BYTES: usize = 8 << 10;

pub(crate) fn run(sample: &PayloadSample, method: Method) -> CompressionResult {
    if let Some(known) = sample.compressions.borrow().get(&method) {
        return known.clone();
    }
    let result = compress(sample, method);
    let mut known = sample.compressions.borrow_mut();
    known.insert(method, result.clone());
    result
}

fn compress(sample: &PayloadSample, method: Method) -> CompressionResult {
    let packets = &sample.packets;
    let mut scratch = Scratch::default();
    // Each half is scored with what the other half taught.
    let halves = packets.split_at(packets.len() / 2);
    let crossed = [(halves.0, halves.1), (halves.1, halves.0)];
    let bodies: Vec<usize> = match method {
        Method::Best => return best(sample),
        Method::Lz4 => packets
            .iter()
            .map(|packet| scratch.lz4(packet.body(), &[]))
            .collect(),
        Method::Deflate => deflate(packets),
        Method::Stream => {
            let mut stream = DeflateStream::with_window(Some(15));
            packets.iter().map(|it| stream.len_of(it.body())).collect()
        }
        Method::Dictionary => (crossed.iter())
            .flat_map(|(scored, training)| {
                let dictionary = dictionary(training);
                scored
                    .iter()
                    .map(|packet| scratch.lz4(packet.body(), &dictionary))
                    .collect::<Vec<_>>()
            })
            .collect(),
        Method::CodeTable => (crossed.iter())
            .flat_map(|(scored, training)| {
                let bits = code_lengths(training);
                scored.iter().map(move |packet| {
                    packet
                        .body()
                        .iter()
                        .map(|&byte| usize::from(bits[usize::from(byte)]))
                        .sum::<usize>()
                        .div_ceil(8)
                })
            })
            .collect(),
        Method::Delta => against_reference(packets, &mut scratch, 1, |at| at.checked_sub(1)),
        Method::Snapshot(every) => {
            let every = every.max(1) as usize;
            against_reference(packets, &mut scratch, every, |at| {
                (at % every > 0).then_some(at - at % every)
            })
        }
    };
    // One byte says whether a body is packed. A sender would not pack one that grows.
    let length = |(packet, packed): (&SampledPayload, usize)| {
        (packet.body_at + (packed + 1).min(packet.body().len())) as u32
    };
    let lengths: Vec<u32> = packets.iter().zip(bodies).map(length).collect();
    let after: usize = lengths.iter().map(|&len| len as usize).sum();
    CompressionResult {
        method,
        lengths,
        saved_share: 1.0 - after as f64 / sample.payload_bytes as f64,
    }
}

fn best(sample: &PayloadSample) -> CompressionResult {
    let better = |best: CompressionResult, other: CompressionResult| {
        if other.saved_share > best.saved_share {
            other
        } else {
            best
        }
    };
    [Method::CodeTable, Method::Delta]
        .into_iter()
        .map(|method| run(sample, method))
        .fold(run(sample, Method::Lz4), better)
}

#[derive(Default)]
struct Scratch(Vec<u8>);

impl Scratch {
    fn lz4(&mut self, body: &[u8], dictionary: &[u8]) -> usize {
        self.0.resize(
            self.0.len().max(block::get_maximum_output_size(body.len())),
            0,
        );
        let packed = match dictionary {
            [] => block::compress_into(body, &mut self.0),
            _ => block::compress_into_with_dict(body, &mut self.0, dictionary),
        };
        packed.unwrap_or(body.len())
    }

    /// The smaller of two encodings: a bit for each byte and then those that changed, or LZ4 with the reference as its past.
    fn delta(&mut self, body: &[u8], reference: &[u8]) -> usize {
        const SHORTEST_FOR_LZ4: usize = 64;
        let unchanged = body
            .iter()
            .zip(reference)
            .filter(|(new, old)| new == old)
            .count();
        let masked = body.len().min(reference.len()).div_ceil(8) + body.len() - unchanged;
        if body.len() < SHORTEST_FOR_LZ4 {
            masked
        } else {
            masked.min(self.lz4(body, reference))
        }
    }
}

/// `reference` maps a position among the link's consecutive packets to that of its reference.
fn against_reference(
    packets: &[SampledPayload],
    scratch: &mut Scratch,
    every: usize,
    reference: impl Fn(usize) -> Option<usize>,
) -> Vec<usize> {
    let mut lengths = Vec::with_capacity(packets.len());
    for run in packets.chunk_by(|_, next| next.follows) {
        for (at, packet) in run.iter().enumerate() {
            // The start of a run lacks its reference only because of sampling, so the next packet stands in.
            let reference = reference(at).or((every == 1 && run.len() > 1).then_some(1));
            lengths.push(reference.map_or(packet.body().len(), |reference| {
                scratch.delta(packet.body(), run[reference].body())
            }));
        }
    }
    lengths
}

fn deflate(packets: &[SampledPayload]) -> Vec<usize> {
    let mut compressor = flate2::Compress::new(flate2::Compression::default(), false);
    let mut packed = Vec::new();
    let length = |packet: &SampledPayload| {
        compressor.reset();
        packed.clear();
        packed.reserve(packet.body().len() + 64);
        match compressor.compress_vec(packet.body(), &mut packed, flate2::FlushCompress::Finish) {
            Ok(flate2::Status::StreamEnd) => packed.len(),
            _ => packet.body().len(),
        }
    };
    packets.iter().map(length).collect()
}

/// Deflate that keeps its window from one message to the next.
pub(crate) struct DeflateStream {
    compressor: flate2::Compress,
    has_window: bool,
    packed: Vec<u8>,
}

impl DeflateStream {
    /// The window has so many bits. With none, each message is compressed alone.
    pub(crate) fn with_window(bits: Option<u8>) -> Self {
        Self {
            compressor: flate2::Compress::new_with_window_bits(
                flate2::Compression::default(),
                false,
                bits.unwrap_or(15),
            ),
            has_window: bits.is_some(),
            packed: Vec::new(),
        }
    }

    /// The next message's length once compressed.
    pub(crate) fn len_of(&mut self, message: &[u8]) -> usize {
        /// Each flush ends with these four bytes, so permessage-deflate leaves them out.
        const FLUSH_MARK: usize = 4;
        if !self.has_window {
            self.compressor.reset();
        }
        self.packed.clear();
        self.packed.reserve(2 * message.len() + 64);
        match self
            .compressor
            .compress_vec(message, &mut self.packed, flate2::FlushCompress::Sync)
        {
            Ok(_) => self.packed.len().saturating_sub(FLUSH_MARK),
            Err(_) => message.len(),
        }
    }
}

/// Whole bodies from across the training packets.
fn dictionary(training: &[SampledPayload]) -> Vec<u8> {
    let bytes: usize = training.iter().map(|packet| packet.body().len()).sum();
    training
        .iter()
        .step_by(bytes / DICTIONARY_BYTES + 1)
        .flat_map(SampledPayload::body)
        .copied()
        .take(DICTIONARY_BYTES)
        .collect()
}

/// The bits that a Huffman code gives each byte value. Unseen values get a code too.
fn code_lengths(training: &[SampledPayload]) -> [u8; 256] {
    let mut weights = [1_u64; 256];
    training
        .iter()
        .flat_map(SampledPayload::body)
        .for_each(|&byte| weights[usize::from(byte)] += 4);
    // Leaves in order of weight, then the joined nodes, which arise in order of weight too.
    let mut leaves: [u64; 256] = std::array::from_fn(|byte| weights[byte] << 8 | byte as u64);
    leaves.sort_unstable();
    let (mut joined, mut parents) = ([0; 255], [0; 511]);
    let (mut next_leaf, mut next_joined) = (0, 0);
    for node in 0..255 {
        for _ in 0..2 {
            let leaf = leaves
                .get(next_leaf)
                .filter(|&leaf| next_joined == node || leaf >> 8 <= joined[next_joined]);
            let (child, weight) = leaf.map_or((256 + next_joined, joined[next_joined]), |&leaf| {
                (leaf as usize & 0xff, leaf >> 8)
            });
            *(if leaf.is_some() {
                &mut next_leaf
            } else {
                &mut next_joined
            }) += 1;
            (parents[child], joined[node]) = (256 + node, joined[node] + weight);
        }
    }
    let mut depths = [0; 511];
    (0..510)
        .rev()
        .for_each(|node| depths[node] = depths[parents[node]] + 1);
    std::array::from_fn(|byte| depths[byte])
}
