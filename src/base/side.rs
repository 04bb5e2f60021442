//! The two ends of a conversation.

use std::ops::{Index, IndexMut, Not};

/// Which end of a conversation sent a packet. `!side` is the other end, and a `[T; 2]` has a value for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Side {
    /// Sent the conversation's first packet.
    #[default]
    First,
    Second,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::First, Self::Second];

    /// This side's value and the other's.
    #[inline]
    pub fn own_and_peer<T>(self, [first, second]: &mut [T; 2]) -> (&mut T, &mut T) {
        match self {
            Self::First => (first, second),
            Self::Second => (second, first),
        }
    }
}

impl Not for Side {
    type Output = Self;

    #[inline]
    fn not(self) -> Self {
        match self {
            Self::First => Self::Second,
            Self::Second => Self::First,
        }
    }
}

impl<T> Index<Side> for [T; 2] {
    type Output = T;

    #[inline]
    fn index(&self, side: Side) -> &T {
        &self[side as usize]
    }
}

impl<T> IndexMut<Side> for [T; 2] {
    #[inline]
    fn index_mut(&mut self, side: Side) -> &mut T {
        &mut self[side as usize]
    }
}
