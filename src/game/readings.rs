//! The guesses that could have gone the other way. A verdict is held against each of them.

bitflags::bitflags! {
    /// The guesses for which the runner-up is taken. With none, it is the best reading of a capture.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Reading: u8 {
        /// The streams that were passed over belong to the game.
        const MORE_STREAMS = 1;
        /// The game is the stream that came second.
        const RIVAL_STREAM = 1 << 1;
        const OTHER_END_SERVES = 1 << 2;
        /// Sockets that were taken for a player each are one player's.
        const FEWER_PLAYERS = 1 << 3;
        const MORE_PLAYERS = 1 << 4;
        const ONE_SERVER = 1 << 5;
        /// What was taken for a download at joining is play.
        const FEWER_JOINS = 1 << 6;
        const MORE_JOINS = 1 << 7;
    }
}

impl Reading {
    pub const BEST: Self = Self::empty();
    /// These can only add to what a host is charged, so they may spoil a pass and never excuse a fail.
    pub const STRICTER: Self = Self::MORE_STREAMS
        .union(Self::FEWER_PLAYERS)
        .union(Self::ONE_SERVER)
        .union(Self::FEWER_JOINS);
    /// And these the other way round.
    pub const MILDER: Self = Self::RIVAL_STREAM
        .union(Self::MORE_PLAYERS)
        .union(Self::MORE_JOINS);
}

/// A guess's second choice.
#[derive(Clone, Debug)]
pub struct RunnerUp {
    pub reading: Reading,
    /// What is open, in words that follow "whether".
    pub question: String,
    /// A sentence with the flag or the profile's line that settles it.
    pub remedy: String,
}
