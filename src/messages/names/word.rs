//! Text from a payload, and the stretches of it that may be an id.

use std::ops::Range;

use super::ordinary::{is_collection, is_ordinary};
use super::secrets::{is_address, is_encoded, is_random};

/// What an id is shown as.
pub const ID: &str = "*";
/// These divide a word into segments, as a path's or a namespace's.
const SEGMENT_ENDS: [char; 3] = ['/', ':', '|'];

/// Where in a message a word stood. Only words of one place are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WordPosition {
    /// A message's type, event or target.
    Type,
    /// What may be the type, if the first such word turns out to be an id.
    SecondType,
    /// A node's path or name.
    Node,
    /// The name of a method or a class. It comes from source code, so many that differ wholly may share a shape.
    Code,
    /// A key of an object.
    Key,
}

/// What can be told of a text by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WordClass {
    /// It has only ordinary words, single letters and small numbers.
    Ordinary,
    /// Only the rest of the capture can tell.
    Doubtful,
    /// Nothing of it can be shown.
    Secret,
}

/// A stretch of a word that is not ordinary: `alice_smith` in `move_alice_smith`.
#[derive(Clone, Debug)]
pub(super) struct SuspectedId {
    pub bytes: Range<usize>,
    /// It needs no more evidence.
    pub is_id: bool,
}

/// Text from a payload that may become part of a name. It has no way to be printed but through a
/// [`Ruling`](super::Ruling).
#[derive(Clone)]
pub struct Word {
    pub(super) place: WordPosition,
    pub(super) text: Box<str>,
    /// In order. None crosses the end of a segment, unless it is the whole word.
    pub(super) suspects: Vec<SuspectedId>,
}

impl Word {
    pub fn new(place: WordPosition, text: &str) -> Self {
        Self {
            place,
            text: text.into(),
            suspects: suspects(text),
        }
    }

    /// For a word whose position shows that it is an id, unless it is ordinary and has no number.
    pub fn take_for_id(&mut self) {
        if !self.is_ordinary() || self.text.contains(|it: char| it.is_ascii_digit()) {
            self.suspects = whole(&self.text);
        }
    }

    pub fn is_ordinary(&self) -> bool {
        self.suspects.is_empty()
    }

    pub(super) fn segments(&self) -> impl Iterator<Item = Range<usize>> {
        split(&self.text, 0..self.text.len(), |it| {
            SEGMENT_ENDS.contains(&it)
        })
    }

    /// With [`ID`] for each of some stretches, which are in order.
    pub(super) fn without(&self, ids: impl Iterator<Item = Range<usize>>) -> String {
        let (mut text, mut at) = (String::new(), 0);
        for id in ids {
            if id.start >= at {
                text.extend([&self.text[at..id.start], ID]);
            }
            at = at.max(id.end);
        }
        text + &self.text[at..]
    }
}

pub(crate) fn look(text: &str) -> WordClass {
    // Nearly every message's type is one such word.
    if is_ordinary(text) {
        return WordClass::Ordinary;
    }
    match &suspects(text)[..] {
        [] => WordClass::Ordinary,
        [only] if only.is_id && only.bytes.len() == text.len() => WordClass::Secret,
        _ => WordClass::Doubtful,
    }
}

/// With [`ID`] for what is an id by its look alone. The rest has yet to be judged, and must not be shown.
pub(crate) fn without_secrets(text: &str) -> String {
    let word = Word::new(WordPosition::Type, text);
    let secrets = word.suspects.iter().filter(|it| it.is_id);
    word.without(secrets.map(|it| it.bytes.clone()))
}

/// Text that could be a name at all, unlike a sentence.
pub(crate) fn as_word(bytes: &[u8]) -> Option<&str> {
    /// A few words and a UUID.
    const LONGEST: usize = 96;
    let is_letter = |byte: &u8| !byte.is_ascii() || byte.is_ascii_alphanumeric();
    let is_word = (1..=LONGEST).contains(&bytes.len())
        && bytes
            .iter()
            .all(|byte| is_letter(byte) || b"_-.:/|$@#+=".contains(byte));
    std::str::from_utf8(bytes).ok().filter(|_| is_word)
}

fn whole(text: &str) -> Vec<SuspectedId> {
    vec![SuspectedId {
        bytes: 0..text.len(),
        is_id: true,
    }]
}

/// The stretches of `within` that lie between separators.
fn split(
    text: &str,
    within: Range<usize>,
    is_separator: impl Fn(char) -> bool,
) -> impl Iterator<Item = Range<usize>> {
    let mut start = within.start;
    let separators = text[within.clone()]
        .char_indices()
        .filter(move |&(_, letter)| is_separator(letter))
        .map(move |(at, letter)| (within.start + at, letter.len_utf8()));
    separators
        .chain([(within.end, 0)])
        .map(move |(end, len)| std::mem::replace(&mut start, end + len)..end)
        .filter(|stretch| !stretch.is_empty())
}

/// The words of camel case: `HUD`, `Set` and `Slot2` in `HUDSetSlot2`.
pub(super) fn humps(
    text: &str,
    within: Range<usize>,
) -> impl Iterator<Item = Range<usize>> + Clone {
    let (bytes, mut start, end) = (text.as_bytes(), within.start, within.end);
    let starts_hump = move |&at: &usize| {
        bytes[at].is_ascii_uppercase()
            && (!bytes[at - 1].is_ascii_uppercase()
                || at + 1 < end && bytes[at + 1].is_ascii_lowercase())
    };
    (start + 1..end)
        .filter(starts_hump)
        .chain([end])
        .map(move |end| std::mem::replace(&mut start, end)..end)
}

/// A letter or a small number, as in `x`, `p2` and `17`. It goes with whatever it stands beside.
fn is_slight(text: &str) -> bool {
    const MOST_DIGITS: usize = 3;
    let digits = text
        .strip_prefix(|it: char| it.is_ascii_alphabetic())
        .unwrap_or(text);
    digits.len() <= MOST_DIGITS && digits.bytes().all(|byte| byte.is_ascii_digit())
}

fn suspects(text: &str) -> Vec<SuspectedId> {
    /// Minified types and keys have so few letters, and tell nothing of anybody.
    const LONGEST_CODE: usize = 2;
    /// No name is longer, and comparing segments costs the square of their number.
    const LONGEST: usize = 256;
    if text.len() <= LONGEST_CODE {
        return Vec::new();
    }
    if text.len() > LONGEST || is_encoded(text) {
        return whole(text);
    }
    // An opcode.
    if text.bytes().all(|byte| byte.is_ascii_digit()) && !is_random(text) {
        return Vec::new();
    }
    let (mut all, mut is_listed) = (Vec::new(), false);
    for segment in split(text, 0..text.len(), |it| SEGMENT_ENDS.contains(&it)) {
        let own = suspects_in(text, segment.clone());
        // `chat:alice` may have no like to be compared with. `Chat::Yodel` comes from source code.
        let before = &text[..segment.start];
        let is_argument = before.ends_with([':', '|'])
            && !before.ends_with("::")
            && matches!(&own[..], [only] if only.bytes == segment);
        if is_address(&text[segment.clone()]) || is_argument || is_listed && !own.is_empty() {
            all.push(SuspectedId {
                bytes: segment.clone(),
                is_id: true,
            });
        } else {
            all.extend(own);
        }
        is_listed = is_collection(&text[segment]);
    }
    all
}

fn suspects_in(text: &str, segment: Range<usize>) -> Vec<SuspectedId> {
    let mut all = Vec::new();
    // What has come since the last ordinary word, and whether that is more than slight.
    let mut open: Option<(SuspectedId, bool)> = None;
    let mut take = |bytes: Range<usize>, is_id: bool| {
        let atom = &text[bytes.clone()];
        if bytes.is_empty() || !is_id && is_ordinary(atom) {
            all.extend(open.take().filter(|it| it.1).map(|it| it.0));
            return;
        }
        let end = bytes.end;
        let (suspect, matters) = open.get_or_insert((SuspectedId { bytes, is_id }, false));
        suspect.bytes.end = end;
        suspect.is_id |= is_id;
        *matters |= is_id || !is_slight(atom);
    };
    for piece in split(text, segment.clone(), |it| {
        it.is_ascii() && !it.is_ascii_alphanumeric()
    }) {
        let atoms = humps(text, piece.clone());
        let count =
            |test: fn(&str) -> bool| atoms.clone().filter(|it| test(&text[it.clone()])).count();
        // One letter may stand among words, as in `PositionX`. Several are as likely a token.
        let (ordinary, slight) = (count(is_ordinary), count(is_slight));
        let is_plain = slight <= 1 && ordinary + slight == atoms.clone().count();
        if !is_plain && is_random(&text[piece.clone()]) {
            take(piece, true);
        } else {
            atoms.for_each(|atom| take(atom, false));
        }
    }
    take(segment.end..segment.end, false);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_ordinary_is_suspect() {
        for (text, expected) in [
            ("move:bob.jones", "move:*"),
            ("move_alice_99", "move_*"),
            ("moveZoë", "move*"),
            ("World/Players/fire_lord/Gun", "World/Players/*/Gun"),
            ("to:help@game.net", "to:*"),
            ("hit-123e4567-e89b-12d3-a456-426614174000", "hit-*"),
            ("a/Go+x/up=", "*"),
            ("PlayerStoppedMovingX", "PlayerStoppedMovingX"),
            ("@Node2D@#", "@Node2D@#"),
            ("17", "17"),
            ("pingcheck", "pingcheck"),
            ("carmen", "*"),
        ] {
            let word = Word::new(WordPosition::Type, text);
            let suspects = word.suspects.iter().map(|it| it.bytes.clone());
            assert_eq!(word.without(suspects), expected);
        }
    }
}
