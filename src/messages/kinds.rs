//! The types of message in one conversation, and their names.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::names::{LayoutHash, LayoutHashes, MessageLabel, NamePolicy, Speaker};
use crate::base::show;

/// A type of message, as its position in one conversation's [`MessageKinds`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MessageKind(pub u16);

const REST: [&str; 7] = [
    MessageKind::UNKNOWN_NAME,
    "(headers)",
    "(acks)",
    "(upkeep)",
    "(padding)",
    "(voice)",
    "(resent)",
];

impl MessageKind {
    pub const UNKNOWN: Self = Self(0);
    pub const UNKNOWN_NAME: &str = "(unknown)";
    pub const HEADERS: Self = Self(1);
    pub const ACKS: Self = Self(2);
    /// Handshakes, pings and the like.
    pub const UPKEEP: Self = Self(3);
    pub const PADDING: Self = Self(4);
    pub const VOICE: Self = Self(5);
    /// Bytes that a stream sent again.
    pub const RESENT: Self = Self(6);

    pub fn index(self) -> usize {
        self.0.into()
    }

    /// False for the rows that take the rest of a link's bytes.
    pub fn is_message(self) -> bool {
        self.index() >= REST.len()
    }
}

#[derive(Clone, Default)]
struct KindEntry {
    name: String,
    /// For a name that is only a guess: the name to go by if the guess does not hold up.
    otherwise: Option<String>,
    /// For a name with words from a payload, until they have been ruled on.
    label: Option<Arc<MessageLabel>>,
    /// The guess was given up, so its messages may be of any type.
    is_catch_all: bool,
    shapes: LayoutHashes,
    /// Of its messages, once all are seen.
    count: u64,
    /// The guess holds only if its group's types differ in size.
    needs_contrast: bool,
}

impl KindEntry {
    fn labelled(label: MessageLabel) -> Self {
        Self {
            name: tidy(&label.without_words()),
            label: Some(Arc::new(label)),
            ..Self::default()
        }
    }
}

/// The types of message that one conversation has shown, with their names.
#[derive(Clone, Default)]
pub struct MessageKinds {
    entries: Vec<KindEntry>,
    by_key: HashMap<u64, MessageKind>,
    /// Each stand-in, with the kind that it stands for.
    pub(super) stand_ins: std::collections::BTreeMap<MessageKind, MessageKind>,
}

/// No game has more, and a byte that takes all its values is no type.
const MOST_TYPES: usize = 256;

/// Of a type's name. A path or a signature fits.
const LONGEST_NAME: usize = 120;

fn tidy(name: &str) -> String {
    // Brackets at the start are kept for the rows that are no messages.
    show::inert(name.trim_start_matches('('))
        .chars()
        .take(LONGEST_NAME)
        .collect()
}

/// Most games have some dozens of types. A counter or a checksum has hundreds of values.
pub const USUAL_TYPES: usize = 48;

/// Whether values that came so often each are a game's types. There must be one at least.
pub fn behave_like_types(mut counts: Vec<u64>) -> bool {
    const LEAST_MEAN_COUNT: u64 = 8;
    /// A counter's values are each as rare as the next. Of a game's many types, the commonest comes this many times as
    /// often as the middle one.
    const LEAST_SKEW: u64 = 10;
    counts.sort_unstable();
    let (middle, most) = (counts[counts.len() / 2], counts[counts.len() - 1]);
    let are_few = counts.len() <= USUAL_TYPES
        && counts.iter().sum::<u64>() >= counts.len() as u64 * LEAST_MEAN_COUNT;
    are_few || (USUAL_TYPES..MOST_TYPES).contains(&counts.len()) && most >= LEAST_SKEW * middle
}

impl MessageKinds {
    /// `name` is called only the first time that `key` is seen. No text from a payload may be in it: that needs
    /// [`Self::labelled`].
    #[inline]
    pub fn get(&mut self, key: impl Hash, name: impl FnOnce() -> String) -> MessageKind {
        self.entry(key, || KindEntry {
            name: tidy(&name()),
            ..KindEntry::default()
        })
    }

    pub fn named(&mut self, name: &'static str) -> MessageKind {
        self.get(name, || name.to_owned())
    }

    /// For a value that is a type only if it behaves like one: it takes few values, and they recur. `names` gives its
    /// name if it does, and the name of all such messages together if not.
    #[inline]
    pub fn guess(
        &mut self,
        key: impl Hash,
        names: impl FnOnce() -> (String, String),
    ) -> MessageKind {
        self.entry(key, || {
            let (name, otherwise) = names();
            KindEntry {
                name: tidy(&name),
                otherwise: Some(otherwise),
                ..KindEntry::default()
            }
        })
    }

    /// The same where the messages have a name already, and their first byte may as well be an id or a counter.
    #[inline]
    pub fn guess_finer(
        &mut self,
        key: impl Hash,
        names: impl FnOnce() -> (String, String),
    ) -> MessageKind {
        self.entry(key, || {
            let (name, otherwise) = names();
            KindEntry {
                name,
                otherwise: Some(otherwise),
                needs_contrast: true,
                ..KindEntry::default()
            }
        })
    }

    /// For a name with words from a payload.
    #[inline]
    pub fn labelled(
        &mut self,
        key: impl Hash,
        label: impl FnOnce() -> MessageLabel,
    ) -> MessageKind {
        self.entry(key, || KindEntry::labelled(label()))
    }

    /// Both [`Self::guess`] and [`Self::labelled`].
    pub fn guess_labelled(
        &mut self,
        key: impl Hash,
        label: MessageLabel,
        otherwise: &str,
    ) -> MessageKind {
        self.entry(key, || KindEntry {
            otherwise: Some(otherwise.to_owned()),
            ..KindEntry::labelled(label)
        })
    }

    #[inline]
    pub fn find(&self, key: impl Hash) -> Option<MessageKind> {
        let key = FixedState::with_seed(0).hash_one(key);
        self.by_key.get(&key).copied()
    }

    /// Whether there are more kinds than a game has types.
    pub fn is_crowded(&self) -> bool {
        self.entries.len() > MOST_TYPES
    }

    fn entry_of(&mut self, kind: MessageKind) -> Option<&mut KindEntry> {
        self.entries.get_mut(kind.index().checked_sub(REST.len())?)
    }

    /// Tells the shape of a message of this kind. `shape` is called for a small sample only.
    #[inline]
    pub fn offer_shape(&mut self, kind: MessageKind, shape: impl FnOnce() -> LayoutHash) {
        if let Some(entry) = self.entry_of(kind).filter(|entry| entry.label.is_some()) {
            entry.shapes.offer(shape);
        }
    }

    #[inline]
    fn entry(&mut self, key: impl Hash, entry: impl FnOnce() -> KindEntry) -> MessageKind {
        let key = FixedState::with_seed(0).hash_one(key);
        if let Some(&kind) = self.by_key.get(&key) {
            return kind;
        }
        let Ok(kind) = u16::try_from(REST.len() + self.entries.len()).map(MessageKind) else {
            return MessageKind::UNKNOWN;
        };
        self.entries.push(entry());
        self.by_key.insert(key, kind);
        kind
    }

    /// A kind for one message whose type may be learnt later. In the end it counts as `kind`, unless it is redirected.
    pub fn stand_in(&mut self, kind: MessageKind) -> MessageKind {
        let stand_in = self.get(("stand-in", self.entries.len()), String::new);
        if stand_in.is_message() {
            self.stand_ins.insert(stand_in, kind);
        }
        stand_in
    }

    pub fn redirect(&mut self, stand_in: MessageKind, kind: MessageKind) {
        self.stand_ins.entry(stand_in).and_modify(|old| *old = kind);
    }

    /// For a name that is learnt after the first message.
    pub fn relabel(&mut self, kind: MessageKind, label: MessageLabel) {
        if let Some(entry) = self.entry_of(kind) {
            *entry = KindEntry::labelled(label);
        }
    }

    pub fn name(&self, kind: MessageKind) -> &str {
        REST.get(kind.index())
            .copied()
            .unwrap_or_else(|| &self.entries[kind.index() - REST.len()].name)
    }

    /// Whether the row of this name holds messages whose types are not known.
    pub fn is_catch_all(&self, name: &str) -> bool {
        name == self.name(MessageKind::UNKNOWN)
            || self
                .entries
                .iter()
                .any(|it| it.is_catch_all && it.name == name)
    }

    /// By kind.
    pub fn all_names(&self) -> impl Iterator<Item = &str> {
        REST.into_iter()
            .chain(self.entries.iter().map(|entry| entry.name.as_str()))
    }

    pub fn messages(&self) -> impl Iterator<Item = (MessageKind, &str)> {
        (REST.len() as u16..=u16::MAX)
            .map(MessageKind)
            .zip(self.entries.iter().map(|entry| entry.name.as_str()))
    }

    /// Now that all is seen, settles the names that have no words. `total` counts a kind's messages and their bits.
    pub(super) fn settle(&mut self, total: impl Fn(MessageKind) -> (u32, u64)) {
        /// Of two common types, one is this many times as long.
        const LEAST_CONTRAST: f64 = 1.15;
        const FEWEST_COMMON: u32 = 8;
        let mut sizes: HashMap<String, [f64; 2]> = HashMap::default();
        for (position, entry) in self.entries.iter_mut().enumerate() {
            let (count, bits) = total(MessageKind((REST.len() + position) as u16));
            entry.count = count.into();
            if let Some(group) = entry
                .otherwise
                .as_ref()
                .filter(|_| entry.needs_contrast && count >= FEWEST_COMMON)
            {
                let size = bits as f64 / f64::from(count);
                let [least, most] = sizes.entry(group.clone()).or_insert([size; 2]);
                (*least, *most) = (least.min(size), most.max(size));
            }
        }
        let has_contrast = |group: &String| {
            sizes
                .get(group)
                .is_some_and(|[least, most]| *most >= least * LEAST_CONTRAST)
        };
        for entry in self.entries.iter_mut().filter(|it| it.needs_contrast) {
            if let Some(otherwise) = entry.otherwise.take_if(|it| !has_contrast(it)) {
                entry.name = otherwise.trim_end().to_owned();
            }
        }
        self.give_up_guesses();
        self.by_key = HashMap::default();
    }

    pub fn has_words(&self) -> bool {
        self.entries.iter().any(|entry| entry.label.is_some())
    }

    /// Each label, with the number of its messages.
    pub fn labels(&self) -> impl Iterator<Item = (&MessageLabel, &LayoutHashes, u64)> {
        (self.entries.iter()).filter_map(|it| Some((it.label.as_deref()?, &it.shapes, it.count)))
    }

    /// A hash of each kind's name as it was sent.
    pub fn fingerprints(&self) -> impl Iterator<Item = u64> {
        let used = self.entries.iter().filter(|entry| entry.count > 0);
        used.map(|entry| FixedState::with_seed(0).hash_one((&entry.name, &entry.label)))
    }

    /// Settles the names that have words. The labels must have been in the census that gave the ruling.
    pub fn spell(&mut self, ruling: &NamePolicy, by: Speaker) {
        for entry in &mut self.entries {
            if let Some(label) = entry.label.take() {
                let own = ruling.own_name(&label);
                entry.otherwise.take_if(|_| own.is_some());
                entry.name = tidy(&own.unwrap_or_else(|| ruling.label(by, &label)));
            }
        }
        self.give_up_guesses();
    }

    /// Of the guesses whose names are known, gives up those that did not hold.
    fn give_up_guesses(&mut self) {
        /// A word that comes less often may be somebody's chat.
        const LEAST_COUNT: u64 = 3;
        let mut groups: HashMap<String, HashMap<String, u64>> = HashMap::default();
        for entry in self.entries.iter().filter(|it| it.label.is_none()) {
            if let Some(otherwise) = entry.otherwise.as_ref().filter(|_| entry.count > 0) {
                let group = groups.entry(otherwise.clone()).or_default();
                *group.entry(entry.name.clone()).or_default() += entry.count;
            }
        }
        groups.retain(|_, group| behave_like_types(group.values().copied().collect()));
        for entry in self.entries.iter_mut().filter(|it| it.label.is_none()) {
            if let Some(otherwise) = entry.otherwise.take() {
                let count = groups.get(&otherwise).and_then(|it| it.get(&entry.name));
                if count.is_none_or(|&count| count < LEAST_COUNT) {
                    entry.name = otherwise.trim_end().to_owned();
                    entry.is_catch_all = !entry.needs_contrast;
                }
            }
        }
        for (stand_in, &kind) in &self.stand_ins {
            self.entries[stand_in.index() - REST.len()].name = self.name(kind).to_owned();
        }
    }
}
