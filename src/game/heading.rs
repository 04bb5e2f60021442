//! Which way a link runs.

use super::Role;

/// Which way a link runs, by the roles at its two ends.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
pub enum Heading {
    #[default]
    #[strum(to_string = "to players")]
    #[serde(rename = "to players")]
    ToPlayers,
    #[strum(to_string = "from players")]
    #[serde(rename = "from players")]
    FromPlayers,
    #[strum(to_string = "between peers")]
    #[serde(rename = "between peers")]
    BetweenPeers,
    #[strum(to_string = "between servers")]
    #[serde(rename = "between servers")]
    BetweenServers,
}

impl Heading {
    pub fn of(sender: Role, receiver: Role) -> Self {
        match (sender.is_hub(), receiver.is_hub()) {
            (true, false) => Self::ToPlayers,
            (false, true) => Self::FromPlayers,
            (false, false) => Self::BetweenPeers,
            (true, true) => Self::BetweenServers,
        }
    }
}
