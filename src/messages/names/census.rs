//! Which words are ids, from all connections together. A stretch that is not ordinary is one if
//!
//! - it looks like a secret,
//! - words that differ only there share a shape, since a type is what predicts a shape, or
//! - one of several players alone uses it.

use std::hash::{BuildHasher, Hash};
use std::ops::Range;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use super::{ID, LayoutHash, LayoutHashes, MessageLabel, Word, WordPosition};
use crate::messages::Vocabulary;

/// Whose connection a word was seen on, in either direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Speaker {
    /// Connections to different servers may speak different protocols, and are not compared.
    pub server: u32,
    /// The same for all the connections of one who reconnects.
    pub player: u32,
}

fn hash(value: impl Hash) -> u64 {
    FixedState::with_seed(0).hash_one(value)
}

/// The same for one word at one server, whoever uses it.
fn identity(server: u32, word: &Word) -> u64 {
    hash((server, word.place, &word.text))
}

/// Whether a value was the same each time that it was seen.
#[derive(Default)]
struct Variety(HashMap<u64, Option<u64>>);

impl Variety {
    fn add(&mut self, group: u64, value: impl Hash) {
        let value = Some(hash(value));
        let only = self.0.entry(group).or_insert(value);
        *only = only.filter(|_| *only == value);
    }

    fn varies(&self, group: u64) -> bool {
        self.0.get(&group) == Some(&None)
    }
}

struct Counted<'a> {
    server: u32,
    word: &'a Word,
    shapes: Vec<LayoutHash>,
}

/// A stretch of a word, and a hash of what stands around it.
type WordSlot = (Range<usize>, u64);

/// The words of a whole capture, with who used them and in what shapes.
#[derive(Default)]
pub struct WordCensus<'a> {
    words: HashMap<u64, Counted<'a>>,
    /// The players of each suspect stretch, at each server.
    users: Variety,
    messages: HashMap<Speaker, u64>,
}

impl<'a> WordCensus<'a> {
    pub fn add_label(
        &mut self,
        by: Speaker,
        label: &'a MessageLabel,
        shapes: &'a LayoutHashes,
        messages: u64,
    ) {
        for (word, shapes) in label.words(shapes) {
            self.add(by, word, shapes.iter(), messages);
        }
    }

    pub fn add(
        &mut self,
        by: Speaker,
        word: &'a Word,
        shapes: impl Iterator<Item = LayoutHash>,
        messages: u64,
    ) {
        /// Bounds the work for a word whose every message differs.
        const MOST_SHAPES: usize = 64;
        *self.messages.entry(by).or_default() += messages;
        for suspect in &word.suspects {
            let text = &word.text[suspect.bytes.clone()];
            self.users.add(hash((by.server, text)), by.player);
        }
        let counted = self.words.entry(identity(by.server, word));
        let counted = counted.or_insert_with(|| Counted {
            server: by.server,
            word,
            shapes: Vec::new(),
        });
        for shape in shapes {
            if counted.shapes.len() < MOST_SHAPES && !counted.shapes.contains(&shape) {
                counted.shapes.push(shape);
            }
        }
    }

    /// By word, the stretches in which it differs from another that has the same surroundings and shares a shape.
    fn varying(&self, slots: impl Fn(&Word) -> Vec<WordSlot>) -> Vec<(&Word, Range<usize>)> {
        let slots: Vec<(&Counted, WordSlot)> = (self.words.values())
            .flat_map(|it| slots(it.word).into_iter().map(move |slot| (it, slot)))
            .collect();
        let group =
            |it: &Counted, around: u64, shape| hash((it.server, it.word.place, around, shape));
        let mut variety = Variety::default();
        for (it, (bytes, around)) in &slots {
            for &shape in &it.shapes {
                variety.add(group(it, *around, shape), &it.word.text[bytes.clone()]);
            }
        }
        let varies = |(it, (_, around)): &(&Counted, WordSlot)| {
            (it.shapes.iter()).any(|&shape| variety.varies(group(it, *around, shape)))
        };
        let varying = slots.into_iter().filter(varies);
        varying.map(|(it, (bytes, _))| (it.word, bytes)).collect()
    }

    /// The words that start as one that ends in an id does, and share its shape, each with where the id would start.
    fn tails(&self, ruling: &NamePolicy) -> HashMap<Box<str>, usize> {
        let group = |it: &Counted, len: usize, shape| {
            hash((it.server, it.word.place, it.word.text.get(..len), shape))
        };
        let (mut groups, mut open) = (HashSet::default(), Vec::new());
        for it in self.words.values() {
            match (&ruling.certain_ids(it.word)[..], it.word.suspects.first()) {
                ([], Some(suspect)) => open.push((it, suspect.bytes.start)),
                ([id, ..], _) if id.end == it.word.text.len() => {
                    groups.extend(it.shapes.iter().map(|&shape| group(it, id.start, shape)))
                }
                _ => {}
            }
        }
        open.retain(|_| !groups.is_empty());
        let tail = |(it, suspect): (&Counted, usize)| {
            let is_known = |&len: &usize| {
                (it.shapes.iter()).any(|&shape| groups.contains(&group(it, len, shape)))
            };
            Some((it.word.text.clone(), (1..suspect).rfind(is_known)?))
        };
        let mut tails: Vec<_> = open.into_iter().filter_map(tail).collect();
        // Where two servers disagree, the longer id is last, and stands.
        tails.sort_unstable_by_key(|&(_, start)| std::cmp::Reverse(start));
        tails.into_iter().collect()
    }

    /// The servers at which several players said enough to be compared.
    fn crowded_servers(&self) -> HashSet<u32> {
        /// One who leaves after so few messages had no time to use the game's types.
        const FEWEST_MESSAGES: u64 = 16;
        let (mut seen, mut crowded) = (HashSet::default(), HashSet::default());
        for (speaker, &messages) in &self.messages {
            if messages >= FEWEST_MESSAGES && !seen.insert(speaker.server) {
                crowded.insert(speaker.server);
            }
        }
        crowded
    }

    /// `earlier` is the ruling on other words of the same capture, whose ids hold here too.
    pub fn rule(self, vocabulary: &Vocabulary, earlier: &NamePolicy) -> NamePolicy {
        let mut ruling = NamePolicy {
            ids: earlier.ids.clone(),
            kept: vocabulary.own_names().map(str::to_lowercase).collect(),
            crowded: self.crowded_servers(),
            ..NamePolicy::default()
        };
        // First the narrowest stretches, so that `move_alice` and `move_bob` keep their `move_`.
        let stretches = self.varying(|word| {
            let suspects = || word.suspects.iter().map(|it| it.bytes.clone());
            let around = word.without(suspects());
            if word.place == WordPosition::Code && around == ID {
                return Vec::new();
            }
            let slot = |(position, bytes)| (bytes, hash((&around, position)));
            suspects().enumerate().map(slot).collect()
        });
        ruling.add_ids(stretches);
        // Then for a name such as `fire_lord` that is partly ordinary: all after that `move_`, or its whole segment.
        ruling.tails = self.tails(&ruling);
        let mut segments = self.varying(|word| {
            let slot = |segment: Range<usize>| {
                let mut ids = ruling.certain_ids(word);
                ids.push(segment.clone());
                let around = word.without(in_order(ids));
                (segment.clone(), hash(around))
            };
            let segments = word.segments().filter(|_| word.place != WordPosition::Code);
            segments.map(slot).collect()
        });
        segments.retain(|(word, segment)| {
            let ids = ruling.certain_ids(word);
            let is_open = |bytes: &Range<usize>| !ids.iter().any(|id| id.contains(&bytes.start));
            (word.suspects.iter()).any(|it| segment.contains(&it.bytes.start) && is_open(&it.bytes))
        });
        ruling.add_ids(segments);
        ruling.users = self.users;
        ruling
    }
}

/// Of those that start together, the longest first.
fn in_order(mut stretches: Vec<Range<usize>>) -> impl Iterator<Item = Range<usize>> {
    stretches.sort_by_key(|it| (it.start, std::cmp::Reverse(it.end)));
    stretches.into_iter()
}

/// What a [`WordCensus`] found. It alone turns words into text.
#[derive(Default)]
pub struct NamePolicy {
    /// An id in one place is an id in all.
    ids: HashSet<Box<str>>,
    /// By word, where an id starts that runs to its end.
    tails: HashMap<Box<str>, usize>,
    /// The profile's own names, in lower case.
    kept: HashSet<String>,
    crowded: HashSet<u32>,
    users: Variety,
}

impl NamePolicy {
    fn add_ids(&mut self, ids: Vec<(&Word, Range<usize>)>) {
        let texts = ids.into_iter().map(|(word, bytes)| word.text[bytes].into());
        self.ids.extend(texts);
    }

    fn is_kept(&self, text: &str) -> bool {
        !self.kept.is_empty() && self.kept.contains(&text.to_lowercase())
    }

    /// Those that do not depend on who uses the word.
    fn certain_ids(&self, word: &Word) -> Vec<Range<usize>> {
        if word.suspects.is_empty() {
            return Vec::new();
        }
        let is_known = |bytes: &Range<usize>| self.ids.contains(&word.text[bytes.clone()]);
        let suspects = (word.suspects.iter()).filter(|it| it.is_id || is_known(&it.bytes));
        let suspects = suspects.map(|it| it.bytes.clone());
        let tail = self
            .tails
            .get(&word.text)
            .map(|&start| start..word.text.len());
        suspects
            .chain(word.segments().filter(is_known))
            .chain(tail)
            .collect()
    }

    /// With [`ID`] for each id. The word must have been in the census.
    pub fn word(&self, by: Speaker, word: &Word) -> String {
        if self.is_kept(&word.text) {
            return word.text.to_string();
        }
        let mut ids = self.certain_ids(word);
        if self.crowded.contains(&by.server) {
            let suspects = word.suspects.iter().map(|it| it.bytes.clone());
            ids.extend(suspects.filter(|bytes| {
                let text = &word.text[bytes.clone()];
                !self.users.varies(hash((by.server, text)))
            }));
        }
        ids.retain(|bytes| !self.is_kept(&word.text[bytes.clone()]));
        word.without(in_order(ids))
    }

    /// The label as it was sent, if the profile gives that very name.
    pub fn own_name(&self, label: &MessageLabel) -> Option<String> {
        std::iter::successors(Some(label), |label| label.next.as_deref())
            .filter(|_| !self.kept.is_empty())
            .map(|label| label.spell(|word| word.text.to_string()))
            .find(|name| self.is_kept(name))
    }

    pub fn label(&self, by: Speaker, label: &MessageLabel) -> String {
        let name = label.spell(|word| self.word(by, word));
        match &label.next {
            Some(next) if name == ID => self.label(by, next),
            _ => name,
        }
    }
}
