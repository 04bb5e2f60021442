//! Which keys of JSON messages cost the bytes, from a sample of each type.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::json::{self, Member};
use super::names::{
    self, ID, LayoutHash, LayoutHashes, NamePolicy, Speaker, Word, WordCensus, WordClass,
    WordPosition, shape,
};
use super::{MessageKind, MessageKinds};
use crate::base::show;
use crate::base::side::Side;

/// The row of the keys that are rare, or are no words.
pub const OTHER_KEYS: &str = "(other keys)";
/// So much of a type is read in full, half of the next as much, then a third. The cost grows as a logarithm.
const FULLY_READ_BYTES: u64 = 64 * 1024;
/// Of one conversation, to bound its memory. A game has some dozens of types, and some hundreds of keys.
const MOST_SAMPLES: usize = 512;
const MOST_KEYS: usize = 4096;
/// A type's first secret keys are kept, to show what the keys beside them are. More would crowd out its fields.
const KEYS_WITH_SECRETS: usize = 32;
/// A key in fewer messages may be something that a player wrote.
const LEAST_MESSAGES: u64 = 3;

/// The sums of one key, in bytes of text.
#[derive(Clone, Copy, Default)]
pub struct KeyTally {
    pub count: u64,
    pub key_bytes: u64,
    pub value_bytes: u64,
    /// The messages that were read and held it, and the number of the last.
    messages: u64,
    last_message: u64,
}

impl KeyTally {
    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.key_bytes += other.key_bytes;
        self.value_bytes += other.value_bytes;
        self.messages += other.messages;
    }
}

/// The keys of one type from one side. Each message that was read stands for those that were passed over.
#[derive(Clone, Default)]
pub struct KeySample {
    pub keys: HashMap<Box<str>, KeyTally>,
    pub wire_bytes: u64,
    /// As `wire_bytes`, but with compressed messages at their plain size.
    pub plain_bytes: u64,
    pub is_partial: bool,
}

/// One conversation's keys as they may be shown: by side, then by the type's name.
#[derive(Default)]
pub struct JsonKeys([BTreeMap<String, KeySample>; 2]);

impl JsonKeys {
    /// By the name of their type.
    pub fn of_side(&self, side: Side) -> &BTreeMap<String, KeySample> {
        &self.0[side]
    }
}

#[derive(Clone)]
struct SentKey {
    word: Word,
    /// Only where it stood among keys that may all be ids.
    shapes: LayoutHashes,
    tally: KeyTally,
}

#[derive(Clone, Default)]
struct Sampling {
    /// Its keys are only the rows that stand for many.
    sums: KeySample,
    sent: HashMap<Box<[u8]>, SentKey>,
    offered_bytes: u64,
    offered: u64,
}

/// One conversation's keys as they were sent, by side and kind.
#[derive(Clone, Default)]
pub struct KeySamples {
    by_kind: BTreeMap<(Side, MessageKind), Sampling>,
    key_count: usize,
}

impl Sampling {
    /// Where a key that is new is counted. `key_count` is of the whole conversation.
    fn tally(&mut self, key: &[u8], key_count: &mut usize) -> &mut KeyTally {
        let word = names::as_word(key).filter(|_| *key_count < MOST_KEYS);
        let row = match word {
            Some(_) if key.iter().all(u8::is_ascii_digit) => ID,
            Some(word)
                if self.sent.len() >= KEYS_WITH_SECRETS
                    && names::look(word) == WordClass::Secret =>
            {
                ID
            }
            Some(word) => {
                *key_count += 1;
                let sent = self.sent.entry(key.into()).or_insert(SentKey {
                    word: Word::new(WordPosition::Key, word),
                    shapes: LayoutHashes::default(),
                    tally: KeyTally::default(),
                });
                return &mut sent.tally;
            }
            None => OTHER_KEYS,
        };
        self.sums.keys.entry(row.into()).or_default()
    }

    /// Finds the keys that may be those of a table, such as scores by player. Many a field shares its class of value
    /// with the next, so they have a shape only if at least half of the keys with such values are not ordinary.
    fn find_tables(&mut self, text: &[u8], members: &[Member]) {
        let key = |member: &Member| &text[member.key.clone()];
        let class = |member: &Member| {
            let first = text[member.value_at..].trim_ascii_start().first();
            first.copied().map(shape::json_class)
        };
        let mut leads: HashMap<_, i32> = HashMap::default();
        for member in members {
            let is_ordinary = (self.sent.get(key(member))).is_some_and(|it| it.word.is_ordinary());
            *leads.entry((member.object, class(member))).or_default() +=
                if is_ordinary { -1 } else { 1 };
        }
        for member in members {
            let Some(sent) = self.sent.get_mut(key(member)) else {
                continue;
            };
            let parent = member.parent.map(|parent| key(&members[parent]));
            let is_listed = parent
                .and_then(names::as_word)
                .is_some_and(names::is_collection);
            if member.is_in_table || is_listed {
                sent.word.take_for_id();
            } else if !sent.word.is_ordinary() && leads[&(member.object, class(member))] >= 0 {
                sent.shapes
                    .offer(|| LayoutHash::of((parent, class(member))));
            }
        }
    }
}

impl KeySamples {
    /// Takes a whole message as the game wrote it, which took `wire_len` bytes to send.
    pub(super) fn offer(&mut self, side: Side, kind: MessageKind, text: &[u8], wire_len: usize) {
        if self.by_kind.len() >= MOST_SAMPLES && !self.by_kind.contains_key(&(side, kind)) {
            return;
        }
        let sample = self.by_kind.entry((side, kind)).or_default();
        let weight = 1 + sample.offered_bytes / FULLY_READ_BYTES;
        sample.offered_bytes += text.len() as u64;
        sample.offered += 1;
        let number = sample.offered;
        // By a hash, since every nth message would fall in step with a game's own cycles.
        if !FixedState::with_seed(0)
            .hash_one(number)
            .is_multiple_of(weight)
        {
            sample.sums.is_partial = true;
            return;
        }
        sample.sums.wire_bytes += weight * wire_len as u64;
        sample.sums.plain_bytes += weight * wire_len.max(text.len()) as u64;
        let (members, mut has_new_key) = (json::members(text), false);
        for member in &members {
            let key = &text[member.key.clone()];
            let tally = match sample.sent.get_mut(key) {
                Some(sent) => &mut sent.tally,
                None => sample.tally(key, &mut self.key_count),
            };
            has_new_key |= tally.messages < LEAST_MESSAGES;
            tally.count += weight;
            tally.key_bytes += weight * member.key_len() as u64;
            tally.value_bytes += weight * member.value_len as u64;
            tally.messages += u64::from(tally.last_message != number);
            tally.last_message = number;
        }
        if has_new_key {
            sample.find_tables(text, &members);
        }
    }

    /// `kinds` must have their names. Keys are compared only within one type.
    pub fn add_to<'a>(&'a self, census: &mut WordCensus<'a>, by: Speaker, kinds: &MessageKinds) {
        for (&(_, kind), sample) in &self.by_kind {
            for key in sample.sent.values() {
                let shapes = key
                    .shapes
                    .iter()
                    .map(|it| LayoutHash::of((kinds.name(kind), it)));
                census.add(by, &key.word, shapes, key.tally.messages);
            }
        }
    }

    /// Joins the types and the keys that share a name, and forgets the keys that did not recur.
    pub fn spell(&self, ruling: &NamePolicy, by: Speaker, kinds: &MessageKinds) -> JsonKeys {
        let mut keys = JsonKeys::default();
        for (&(side, kind), sample) in &self.by_kind {
            let sum = keys.0[side].entry(kinds.name(kind).to_owned()).or_default();
            sum.wire_bytes += sample.sums.wire_bytes;
            sum.plain_bytes += sample.sums.plain_bytes;
            sum.is_partial |= sample.sums.is_partial;
            let spelt = |key: &SentKey| show::inert(&ruling.word(by, &key.word)).into();
            let sent = sample.sent.values().map(|key| (spelt(key), key.tally));
            for (name, tally) in sent.chain(sample.sums.keys.clone()) {
                sum.keys.entry(name).or_default().merge(&tally);
            }
        }
        for sample in keys.0.iter_mut().flat_map(BTreeMap::values_mut) {
            let rare: Vec<_> = sample
                .keys
                .extract_if(|_, tally| tally.messages < LEAST_MESSAGES)
                .collect();
            for (_, tally) in rare {
                sample
                    .keys
                    .entry(OTHER_KEYS.into())
                    .or_default()
                    .merge(&tally);
            }
        }
        keys
    }
}
