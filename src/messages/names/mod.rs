//! The one way from a payload's text to a name that is shown. Nothing private may take it.
//!
//! A reader wraps the text in a [`Word`], which cannot be printed, and puts that in a [`Label`]. When all is read, a
//! [`Census`] of every connection's words finds those that are ids, and its [`Ruling`] spells each label with `*` for
//! them. Until then a message goes by a name that has no word in it.
//!
//! To name something new, give it a [`Place`], and a [`Shape`] if the format shows one.

mod census;
mod label;
mod ordinary;
mod secrets;
pub mod shape;
mod word;

pub use census::{Census, Ruling, Speaker};
pub use label::Label;
pub(super) use ordinary::is_collection;
pub use shape::{Shape, Shapes};
pub use word::{ID, Look, Place, Word};
pub(super) use word::{as_word, look, without_secrets};
