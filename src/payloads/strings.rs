//! Readable text in payloads.

use std::ops::Range;

use foldhash::HashMap;

use super::PayloadSample;

/// Random bytes make a run this long in about one place in a hundred.
const SHORTEST_TEXT: usize = 6;

/// For each byte, what it adds to a run of characters, and a mask that ends the run. UTF-16's zeros do neither.
static RUN_STEPS: [[u32; 2]; 256] = {
    let mut steps = [[0, u32::MAX]; 256];
    let mut byte = 1;
    while byte < 256 {
        steps[byte] = if is_printable(byte as u8) {
            [1, u32::MAX]
        } else {
            [0, 0]
        };
        byte += 1;
    }
    steps
};

const fn is_printable(byte: u8) -> bool {
    matches!(byte, b' '..=b'~' | b'\t' | b'\r' | b'\n')
}

/// Where a payload holds text, in ASCII or in Windows' UTF-16.
pub(crate) fn text_runs(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    // Most payloads hold no text, which one pass without branches shows.

    let (mut run, mut longest_run) = (0, 0);
    for &byte in bytes {
        let [step, keeps] = RUN_STEPS[usize::from(byte)];
        run = (run + step) & keeps;
        longest_run = longest_run.max(run);
    }
    let mut at = if (longest_run as usize) < SHORTEST_TEXT {
        bytes.len()
    } else {
        0
    };
    std::iter::from_fn(move || {
        while at < bytes.len() {
            let (start, rest) = (at, &bytes[at..]);
            let narrow = rest.iter().take_while(|&&byte| is_printable(byte)).count();
            let is_wide = |pair: &&[u8]| is_printable(pair[0]) && pair[1] == 0;
            let wide = if narrow == 1 {
                rest.chunks_exact(2).take_while(is_wide).count()
            } else {
                0
            };
            let (characters, width) = if wide >= SHORTEST_TEXT {
                (wide, 2)
            } else {
                (narrow, 1)
            };
            at += (characters * width).max(1);
            if characters >= SHORTEST_TEXT
                && is_wordy(rest[..characters * width].iter().step_by(width).copied())
            {
                return Some(start..at);
            }
        }
        None
    })
}

/// Filler and small numbers fall in the printable range too, but they are not varied and mostly letters or digits.
fn is_wordy(characters: impl Iterator<Item = u8>) -> bool {
    let (mut distinct, mut wordy, mut total) = (0_u128, 0, 0);
    for character in characters.take(64) {
        distinct |= 1 << character;
        wordy += usize::from(character.is_ascii_alphanumeric());
        total += 1;
    }
    distinct.count_ones() >= 4 && wordy * 3 >= total
}

pub(crate) fn text_bytes(sample: &PayloadSample) -> usize {
    sample
        .packets
        .iter()
        .flat_map(|packet| text_runs(packet.body()))
        .map(|run| run.len())
        .sum()
}

/// A string that recurs in the payloads.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub(crate) struct Repeated {
    pub text: String,
    pub times: usize,
    /// In the sample, all occurrences together.
    pub bytes: usize,
}

/// The words that cost the most bytes, such as JSON names.
pub(crate) fn most_repeated(sample: &PayloadSample, at_most: usize) -> Vec<Repeated> {
    let mut words: HashMap<&[u8], usize> = HashMap::default();
    for body in sample.packets.iter().map(|packet| packet.body()) {
        for run in text_runs(body) {
            let is_break = |byte: &u8| !(byte.is_ascii_alphanumeric() || b"_-./\0".contains(byte));
            let is_word = |word: &&[u8]| word.len() >= 3 && word[0].is_ascii_alphabetic();
            body[run]
                .split(is_break)
                .filter(is_word)
                .for_each(|word| *words.entry(word).or_default() += 1);
        }
    }
    let repeated = |(word, times): (&[u8], usize)| Repeated {
        text: String::from_utf8_lossy(word).replace('\0', ""),
        times,
        bytes: word.len() * times,
    };
    let mut repeated: Vec<Repeated> = words
        .into_iter()
        .filter(|&(_, times)| times >= (sample.packets.len() / 40).max(3))
        .map(repeated)
        .collect();
    repeated.sort_by(|a, b| b.bytes.cmp(&a.bytes).then_with(|| a.text.cmp(&b.text)));
    repeated.truncate(at_most);
    repeated
}
