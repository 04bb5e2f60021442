//! Which engine wrote a sample of units. None of them cares what carries it.

use super::godot3::Godot3OnWebSocket;
use super::godot4::Godot4;
use super::leading::ByLeadingNumber;
use super::mirror::Mirror;
use super::ngo::Ngo;
use super::web::Web;
use super::{Engine, Unit, fits};
use crate::messages::Vocabulary;

/// A game engine's own messages.
pub(crate) fn game_engine(units: &[Unit], vocabulary: &Vocabulary) -> Option<Box<dyn Engine>> {
    Some(if Ngo::is_in_packets(units) {
        Ngo::in_packets(vocabulary)
    } else if Mirror::is_marked(units) {
        Box::new(Mirror::bare(vocabulary))
    } else if Godot4::is_marked(units) && fits(&mut Godot4::default(), units) {
        Box::new(Godot4::new(vocabulary))
    } else if Godot3OnWebSocket::is_marked(units) && fits(&mut Godot3OnWebSocket::new(), units) {
        Box::new(Godot3OnWebSocket::new())
    } else {
        return None;
    })
}

/// Those, or messages that describe themselves.
pub(crate) fn any_engine(units: &[Unit], vocabulary: &Vocabulary) -> Option<Box<dyn Engine>> {
    game_engine(units, vocabulary).or_else(|| Some(Box::new(Web::if_self_describing(units)?)))
}

/// Those, or else the number that messages start with.
pub(crate) fn best_engine(units: &[Unit], vocabulary: &Vocabulary) -> Box<dyn Engine> {
    any_engine(units, vocabulary).unwrap_or_else(|| Box::new(ByLeadingNumber::find(units)))
}
