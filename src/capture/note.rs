//! What a user should know about the capture itself. Never a fault of the game.

/// What a note is about. Reports print its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoteKind {
    Truncated,
    Damaged,
    StrayTimes,
    ClockSetBack,
    JoinDownload,
    AlsoSteady,
    Snaplen,
    Duplicates,
    Offload,
    OutOfOrder,
    CaptureDrops,
    Undecoded,
    NoTimes,
    TimeGap,
    Fragments,
    Tunnel,
    SharedAddress,
    IcmpErrors,
    NoGame,
    UnusedSetting,
    Encrypted,
    Unread,
}

/// Something about the capture itself that its reader should know, such as damage or copies.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Note {
    pub kind: NoteKind,
    pub message: String,
}
