//! The numbers that hosts have been given, so that Player 3 stays Player 3 when Player 1 has left a live capture.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::headers::Endpoint;

/// What a host without a name is called, before its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Title {
    Server,
    Relay,
    Player,
}

/// A host's title and number, such as Player 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Seat {
    pub title: Title,
    /// From 1.
    pub number: u32,
}

/// The titles and numbers that hosts have been given, so that they keep them as a live capture grows.
#[derive(Clone, Default)]
pub struct Seats {
    /// By socket, and by address.
    held: HashMap<(Endpoint, Title), Seat>,
    taken: BTreeSet<Seat>,
}

impl Seats {
    pub fn of(&self, end: Endpoint, title: Title) -> Option<Seat> {
        self.held.get(&(end, title)).copied()
    }

    pub fn is_taken(&self, seat: Seat) -> bool {
        self.taken.contains(&seat)
    }

    pub fn give(&mut self, end: Endpoint, seat: Seat) {
        self.held.insert((end, seat.title), seat);
        self.taken.insert(seat);
    }
}
