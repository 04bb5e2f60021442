//! The kind of a message that spells out its type, where the first word that could be the type may be an id.

use crate::messages::names::{
    ID, LayoutHash, MessageLabel, Word, WordClass, WordPosition, look, without_secrets,
};
use crate::messages::{MessageKind, MessageKinds};

/// Finds another word that could be the type. It is called only if the first is not ordinary.
enum FindRunnerUp<'a, 'text> {
    None,
    Item(&'a dyn Fn() -> Option<&'text str>),
    /// The first word's key, and the second word with its own.
    Field(&'a [u8], &'a dyn Fn() -> Option<(&'text [u8], &'text str)>),
}

/// The words of one message that could be its type.
pub(super) struct TypeCandidates<'a, 'text> {
    first: Option<&'text str>,
    second: FindRunnerUp<'a, 'text>,
    /// The name of all messages whose words do not behave like types.
    otherwise: &'static str,
}

impl<'a, 'text> TypeCandidates<'a, 'text> {
    pub(super) fn by(first: Option<&'text str>, otherwise: &'static str) -> Self {
        Self {
            first: first.filter(|word| !word.is_empty()),
            second: FindRunnerUp::None,
            otherwise,
        }
    }

    /// An array's second item. That is more often data than a type, so it counts only if it is ordinary.
    pub(super) fn or_item(self, item: &'a dyn Fn() -> Option<&'text str>) -> Self {
        let second = FindRunnerUp::Item(item);
        Self { second, ..self }
    }

    /// Another of the usual keys, with its value. `key` is the first word's.
    pub(super) fn or_field(
        self,
        key: &'a [u8],
        field: &'a dyn Fn() -> Option<(&'text [u8], &'text str)>,
    ) -> Self {
        let second = FindRunnerUp::Field(key, field);
        Self { second, ..self }
    }

    /// The likelier first.
    fn words(&self) -> [Option<&'text str>; 2] {
        // A long number is a time or a counter, and each message has another.
        let is_counter = |word: &str| {
            word.bytes().all(|byte| byte.is_ascii_digit()) && look(word) == WordClass::Secret
        };
        let first = self.first.filter(|word| !is_counter(word));
        let is_open = || first.is_none_or(|first| look(first) != WordClass::Ordinary);
        let (second, is_likelier) = match self.second {
            FindRunnerUp::None => (None, false),
            FindRunnerUp::Item(item) => {
                (item().filter(|it| look(it) == WordClass::Ordinary), false)
            }
            FindRunnerUp::Field(first_key, field) => match field() {
                // Beside `type`, a `t` is a token and an `e` is an entity.
                Some((key, word)) => (Some(word), first_key.len() == 1 && key == b"type"),
                None => (None, false),
            },
        };
        match second.filter(|word| !word.is_empty() && !is_counter(word) && is_open()) {
            Some(_) if is_likelier || first.is_none() => [second, first],
            second => [first, second],
        }
    }

    #[inline]
    pub(super) fn kind(
        self,
        kinds: &mut MessageKinds,
        shape: impl FnOnce() -> LayoutHash,
    ) -> MessageKind {
        let alone = self.first.and_then(|word| kinds.find([Some(word), None]));
        let kind = alone.unwrap_or_else(|| self.kind_of(self.words(), kinds));
        kinds.offer_shape(kind, shape);
        kind
    }

    fn kind_of(&self, words: [Option<&str>; 2], kinds: &mut MessageKinds) -> MessageKind {
        if let Some(kind) = kinds.find(words) {
            return kind;
        }
        // Secrets are kept at first, since the profile may know one for a type. A new one in each message cannot be.
        let masked = words.map(|word| word.filter(|_| kinds.is_crowded()).map(without_secrets));
        let words = match masked.each_ref().map(Option::as_deref) {
            [None, _] => words,
            [Some(ID), second @ Some(_)] => [second, None],
            masked => masked,
        };
        let [Some(first), second] = words else {
            return kinds.named(self.otherwise);
        };
        let label = |place, word| MessageLabel::of(Word::new(place, word));
        let second = second.map(|word| label(WordPosition::SecondType, word));
        kinds.guess_labelled(
            words,
            label(WordPosition::Type, first).or(second),
            self.otherwise,
        )
    }
}
