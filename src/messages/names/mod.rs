//! The one way from a payload's text to a name that is shown. Nothing private may take it.
//!
//! A reader wraps the text in a [`Word`], which cannot be printed, and puts that in a [`MessageLabel`]. When all is read, a
//! [`WordCensus`] of every connection's words finds those that are ids, and its [`NamePolicy`] spells each label with `*` for
//! them. Until then a message goes by a name that has no word in it.
//!
//! To name something new, give it a [`WordPosition`], and a [`LayoutHash`] if the format shows one.

mod census;
mod label;
mod meaning;
mod ordinary;
mod secrets;
pub(crate) mod shape;
mod word;

pub use census::{NamePolicy, Speaker, WordCensus};
pub use label::MessageLabel;
pub use meaning::{Meaning, meaning};
pub(crate) use ordinary::is_collection;
pub use shape::{LayoutHash, LayoutHashes};
pub use word::{ID, Word, WordClass, WordPosition};
pub(crate) use word::{as_word, look, without_secrets};
