//! A name in the making.

use std::hash::{Hash, Hasher};

use super::{ID, LayoutHashes, Word};

#[derive(Clone)]
enum LabelPiece {
    Own(String),
    /// The word, and the shapes that it has whatever the message.
    Taken(Word, LayoutHashes),
}

/// A message's name before its ids are known: our own text, and words from its payload.
#[derive(Clone, Default)]
pub struct MessageLabel {
    pieces: Vec<LabelPiece>,
    /// For when this one turns out to be nothing but an id.
    pub(super) next: Option<Box<MessageLabel>>,
}

impl MessageLabel {
    /// `text` must not come from a payload.
    pub fn own(text: impl Into<String>) -> Self {
        Self::default().then_own(text)
    }

    pub fn of(word: Word) -> Self {
        Self::default().then(word)
    }

    pub fn then_own(mut self, text: impl Into<String>) -> Self {
        self.pieces.push(LabelPiece::Own(text.into()));
        self
    }

    /// A word that is judged by the shapes of the messages that bear it.
    pub fn then(self, word: Word) -> Self {
        self.then_shaped(word, LayoutHashes::default())
    }

    /// A word with shapes of its own, such as a node with its script.
    pub fn then_shaped(mut self, word: Word, shapes: impl Into<LayoutHashes>) -> Self {
        self.pieces.push(LabelPiece::Taken(word, shapes.into()));
        self
    }

    pub fn or(self, next: Option<Self>) -> Self {
        Self {
            next: next.map(Box::new),
            ..self
        }
    }

    /// With those of the labels after it. `of_messages` are the shapes of a word that has none of its own.
    pub(super) fn words<'a>(
        &'a self,
        of_messages: &'a LayoutHashes,
    ) -> impl Iterator<Item = (&'a Word, &'a LayoutHashes)> {
        std::iter::successors(Some(self), |label| label.next.as_deref())
            .flat_map(|label| &label.pieces)
            .filter_map(move |piece| match piece {
                LabelPiece::Own(_) => None,
                LabelPiece::Taken(word, own) if own.is_empty() => Some((word, of_messages)),
                LabelPiece::Taken(word, own) => Some((word, own)),
            })
    }

    pub(super) fn spell(&self, mut word: impl FnMut(&Word) -> String) -> String {
        let spell = |piece: &LabelPiece| match piece {
            LabelPiece::Own(text) => text.clone(),
            LabelPiece::Taken(taken, _) => word(taken),
        };
        self.pieces.iter().map(spell).collect()
    }

    /// As if every word were an id.
    pub fn without_words(&self) -> String {
        self.spell(|_| ID.to_owned())
    }
}

impl Hash for MessageLabel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.spell(|word| word.text.to_string()).hash(state);
    }
}
