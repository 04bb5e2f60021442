//! The type of a plain JSON message. Its key is one of the usual ones, or else is learnt from the first messages.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::MessageParts;
use super::json_search::{TYPE_KEYS, json_field, json_field_within, json_word};
use super::typed::TypeCandidates;
use crate::messages::names::{LayoutHash, WordClass, as_word, look, shape};
use crate::messages::{MessageKind, json};

pub(super) const UNTYPED: &str = "other JSON";
/// The key is looked for after every so many messages, until there have been the most.
const LESSONS_PER_TRY: usize = 32;
const MOST_LESSONS: usize = 256;
/// Of one message's keys that could hold its type.
const MOST_CANDIDATES: usize = 16;
/// A type's values each come so often on average, unlike a counter's.
const LEAST_MEAN_COUNT: usize = 3;

/// What one of the first messages shows.
struct TypeKeyEvidence {
    /// Its own, where its type may have to be put right later.
    kind: Option<MessageKind>,
    /// What it has under a usual key, unless that is a secret.
    usual: Option<String>,
    /// A hash of its outermost keys.
    shape: u64,
    /// With its values and all that is nested.
    full_shape: LayoutHash,
    /// The outermost keys whose values could be a type, with those values.
    candidates: Vec<(String, String)>,
}

impl TypeKeyEvidence {
    fn value(&self, key: &str) -> Option<&str> {
        let found = self.candidates.iter().find(|(own, _)| own == key);
        found.map(|(_, value)| value.as_str())
    }
}

/// What tells one type of JSON message from another, learnt from a conversation's first messages.
pub(super) struct JsonTypes {
    /// `None` once learning is over.
    evidence: Option<Vec<TypeKeyEvidence>>,
    key: Option<String>,
}

/// The first usual key that is not `but`, with its value.
fn usual_field<'a>(text: &'a [u8], but: &[u8]) -> Option<(&'static [u8], &'a str)> {
    let found = std::cell::Cell::new(None);
    let value = json_field(text, |key| {
        found.set(
            TYPE_KEYS
                .into_iter()
                .find(|&usual| usual == key && usual != but),
        );
        found.get().is_some()
    })?;
    Some((found.get()?, json_word(value).unwrap_or_default()))
}

/// The key of `{"state": {…}}`, which is how serde and others write an enum.
fn only_key(text: &[u8]) -> Option<&str> {
    let quoted = text.strip_prefix(b"{\"")?;
    let (key, rest) = quoted.split_at(memchr::memchr(b'"', quoted)?);
    let value = rest[1..].strip_prefix(b":")?.trim_ascii_start();
    let closer = match value.first()? {
        b'{' => b"}}",
        b'[' => b"]}",
        _ => return None,
    };
    let is_alone = || json_field_within(value, value.len(), 1, |_| true).is_none();
    as_word(key).filter(|_| text.trim_ascii_end().ends_with(closer) && is_alone())
}

/// Of messages that each have a value and a shape: how many lack the commonest shape of their value.
/// `None` unless the values recur.
fn surprises<'a>(messages: impl Iterator<Item = (&'a str, u64)>) -> Option<usize> {
    let mut shapes: BTreeMap<&str, BTreeMap<u64, usize>> = BTreeMap::new();
    let mut count = 0;
    for (value, shape) in messages {
        *shapes.entry(value).or_default().entry(shape).or_default() += 1;
        count += 1;
    }
    let expected: usize = shapes
        .values()
        .filter_map(|counts| counts.values().max())
        .sum();
    (shapes.len() * LEAST_MEAN_COUNT <= count).then_some(count - expected)
}

/// The key whose value tells best which other keys a message has. A player's name or a room's recurs too, but tells
/// nothing of that. Of equals, the one with the fewest values, and then the first.
/// It comes with the number of messages whose shape it fails to tell.
fn telling_key(evidence: &[TypeKeyEvidence]) -> Option<(String, usize)> {
    let score = |key: &str| {
        let having = || {
            evidence
                .iter()
                .filter_map(|it| Some((it.value(key)?, it.shape)))
        };
        let (with, without) = (
            surprises(having())?,
            surprises(having().map(|it| ("", it.1)))?,
        );
        let is_common = having().count() * 10 >= evidence.len() * 9;
        let values: std::collections::BTreeSet<_> = having().map(|it| it.0).collect();
        (is_common && without >= LEAST_MEAN_COUNT && with * 2 <= without)
            .then_some((with, values.len()))
    };
    // A key that nine in ten have is in one of the last few.
    let keys = evidence.iter().rev().take(4).flat_map(|it| &it.candidates);
    keys.filter_map(|(key, _)| Some((score(key)?, key)))
        .min_by_key(|(score, _)| *score)
        .map(|((surprises, _), key)| (key.clone(), surprises))
}

impl JsonTypes {
    pub(super) fn new() -> Self {
        Self {
            evidence: Some(Vec::new()),
            key: None,
        }
    }

    pub(super) fn kind(&mut self, text: &[u8], parts: &mut MessageParts) -> MessageKind {
        if let Some(key) = &self.key {
            let is_wanted = |found: &[u8]| found == key.as_bytes();
            let value = json_field(text, is_wanted)
                .or_else(|| json_field_within(text, text.len(), 0, is_wanted));
            let typed = TypeCandidates::by(value.and_then(json_word), UNTYPED);
            return typed.kind(parts.kinds, || shape::of_json(text));
        }
        let found = usual_field(text, b"");
        if let Some(tag) = found.map_or_else(|| only_key(text), |_| None) {
            return TypeCandidates::by(Some(tag), UNTYPED)
                .kind(parts.kinds, || shape::of_json(text));
        }
        // An envelope says only that it holds an event, and names that beside it.
        let named = || json_field(text, |key| key == b"name").and_then(json_word);
        let is_envelope = |it: &(&[u8], &str)| it.1 == "event";
        let (usual_key, usual) = found
            .filter(is_envelope)
            .and_then(|(key, _)| Some((key, named()?)))
            .or(found)
            .unwrap_or_default();
        let second = || usual_field(text, usual_key);
        let by_usual = TypeCandidates::by(Some(usual), UNTYPED)
            .or_field(usual_key, &second)
            .kind(parts.kinds, || shape::of_json(text));
        let Some(evidence) = &mut self.evidence else {
            return by_usual;
        };
        let is_shown = |word: &&str| !word.is_empty() && look(word) != WordClass::Secret;
        let usual = Some(usual).filter(is_shown);
        let is_settled = usual.is_some_and(|usual| look(usual) == WordClass::Ordinary)
            && evidence.iter().any(|it| it.usual.as_deref() == usual);
        let kind = (!is_settled).then(|| parts.kinds.stand_in(by_usual));
        let mut members = json::members(text);
        members.retain(|member| member.depth == 1);
        let key = |member: &json::Member| &text[member.key.clone()];
        let candidate = |member: &json::Member| {
            let value = json_word(&text[member.value_at..]).filter(is_shown)?;
            Some((as_word(key(member))?.to_owned(), value.to_owned()))
        };
        evidence.push(TypeKeyEvidence {
            kind,
            usual: usual.map(str::to_owned),
            shape: members.iter().fold(0, |sum, it| {
                sum ^ FixedState::with_seed(0).hash_one(key(it))
            }),
            full_shape: shape::of_json(text),
            candidates: members
                .iter()
                .filter_map(candidate)
                .take(MOST_CANDIDATES)
                .collect(),
        });
        if evidence.len().is_multiple_of(LESSONS_PER_TRY) {
            self.try_to_learn(parts);
        }
        kind.unwrap_or(by_usual)
    }

    fn try_to_learn(&mut self, parts: &mut MessageParts) {
        let evidence = self.evidence.take().unwrap_or_default();
        let usual = || {
            evidence
                .iter()
                .filter_map(|it| Some((it.usual.as_deref()?, it.shape)))
        };
        let of_usual = surprises(usual()).filter(|_| usual().count() * 2 > evidence.len());
        if of_usual.is_some() && usual().all(|(word, _)| look(word) == WordClass::Ordinary) {
            return;
        }
        // A usual key may hold a player's name, as `e` does where it stands for the entity.
        let is_better =
            |&(_, surprises): &(String, usize)| of_usual.is_none_or(|it| surprises * 2 < it);
        self.key = telling_key(&evidence).filter(is_better).map(|it| it.0);
        let Some(key) = &self.key else {
            self.evidence =
                (of_usual.is_none() && evidence.len() < MOST_LESSONS).then_some(evidence);
            return;
        };
        for lesson in &evidence {
            if let Some(stand_in) = lesson.kind {
                let kind = TypeCandidates::by(lesson.value(key), UNTYPED)
                    .kind(parts.kinds, || lesson.full_shape);
                parts.kinds.redirect(stand_in, kind);
            }
        }
    }
}

/// The type of a JSON array: its first item, or else its second.
pub(super) fn json_array(
    array: &[u8],
    otherwise: &'static str,
    parts: &mut MessageParts,
) -> MessageKind {
    let mut items = array.get(1..).unwrap_or_default();
    // Phoenix's channels send two references and a topic before the event.
    let mut parts_of = items
        .splitn(5, |&byte| byte == b',')
        .map(<[u8]>::trim_ascii);
    let is_reference = |item: &[u8]| {
        item == b"null"
            || matches!(item, [b'"', digits @ .., b'"'] if digits.iter().all(u8::is_ascii_digit))
    };
    if let [
        Some(join),
        Some(own),
        Some([b'"', ..]),
        Some(event @ [b'"', ..]),
        Some([b'{', ..]),
    ] = [(); 5].map(|()| parts_of.next())
        && is_reference(join)
        && is_reference(own)
    {
        items = event;
    }
    let second = || {
        let after_first = match items.trim_ascii_start() {
            [b'"', rest @ ..] => &rest[json::string_end(rest, 0)?..],
            [b'0'..=b'9', rest @ ..] => rest,
            _ => return None,
        };
        let second = after_first[memchr::memchr(b',', after_first)? + 1..].trim_ascii_start();
        json_word(second).filter(|_| second.starts_with(b"\""))
    };
    let typed = TypeCandidates::by(json_word(items), otherwise).or_item(&second);
    typed.kind(parts.kinds, || shape::of_json(array))
}
