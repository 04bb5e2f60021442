//! The one selection that every pane follows.

use crate::analysis::Measurement;
use crate::capture::LinkId;
use crate::game::{Class, HostId};

/// The selected host or link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Selection {
    #[default]
    Nothing,
    Host(HostId),
    /// The other direction of its conversation goes with it.
    Link(LinkId),
}

impl Selection {
    pub fn covers(self, analysis: &Measurement, link: LinkId) -> bool {
        let conversation = |link: LinkId| analysis.capture().link(link).conversation;
        match self {
            Self::Nothing => true,
            Self::Host(host) => {
                analysis.game().route(link).from == host || analysis.game().route(link).to == host
            }
            Self::Link(own) => conversation(own) == conversation(link),
        }
    }

    pub fn name(self, analysis: &Measurement) -> Option<String> {
        match self {
            Self::Nothing => None,
            Self::Host(host) => Some(analysis.game().name(host)),
            Self::Link(link) => Some(analysis.game().link_name(link)),
        }
    }

    /// The link whose protocol would be declared: the selected one, or else the busiest, of the game if there is one.
    pub fn link_to_declare(self, analysis: &Measurement) -> Option<LinkId> {
        if let Self::Link(link) = self {
            return Some(link);
        }
        let rank = |&link: &LinkId| {
            (
                analysis.game().route(link).class == Class::Game,
                analysis.rates.link(link).ip_bytes,
            )
        };
        analysis
            .links()
            .filter(|&it| self.covers(analysis, it))
            .max_by_key(rank)
    }

    /// The selected host, or the sender of the selected link.
    pub fn host(self, analysis: &Measurement) -> Option<HostId> {
        match self {
            Self::Nothing => None,
            Self::Host(host) => Some(host),
            Self::Link(link) => Some(analysis.game().route(link).from),
        }
    }

    /// The selected player, or the one at an end of the selected link.
    pub fn player(self, analysis: &Measurement) -> Option<HostId> {
        let hosts = match self {
            Self::Nothing => return None,
            Self::Host(host) => [host; 2],
            Self::Link(link) => [
                analysis.game().route(link).from,
                analysis.game().route(link).to,
            ],
        };
        hosts
            .into_iter()
            .find(|&host| analysis.game().host(host).role.is_player())
    }
}
