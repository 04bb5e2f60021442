//! What the user has put in place of a guess, or taken out of judgement, and how each is taken back.

use super::action::Action;
use super::scene::Actions;
use crate::base::show::inert;
use crate::game::{HostCorrection, HostPattern, LinkCorrection};
use crate::profile::ProfileFile;
use crate::rules::Ignore;

/// One thing that the user has set in place of a guess or a finding.
#[derive(Clone, PartialEq)]
pub(super) enum Correction {
    Merge(HostPattern, HostPattern),
    Role(HostPattern, &'static str),
    Class(LinkCorrection),
    Ignore(Ignore),
    Name(HostPattern, String),
}

impl Correction {
    /// `file` is the profile with the capture's annotations over it.
    pub(super) fn all(file: &ProfileFile) -> Vec<Self> {
        let of_hosts =
            |pick: fn(&HostCorrection) -> Option<Self>| file.hosts.iter().filter_map(pick);
        of_hosts(|host| Some(Self::Merge(host.address, host.same_as?)))
            .chain(of_hosts(|host| {
                Some(Self::Role(host.address, host.role?.name()))
            }))
            .chain(file.links.iter().cloned().map(Self::Class))
            .chain(file.ignore.iter().cloned().map(Self::Ignore))
            .chain(of_hosts(|host| {
                Some(Self::Name(host.address, host.name.clone()?))
            }))
            .collect()
    }

    pub(super) fn can_change_the_verdict(&self) -> bool {
        !matches!(self, Self::Name(..))
    }

    pub(super) fn words(&self) -> String {
        match self {
            Self::Merge(host, target) => format!("{host} counts as {target}"),
            Self::Role(host, role) => format!("{host} has the role {role}"),
            Self::Class(link) => {
                let ends = [link.address, link.peer]
                    .into_iter()
                    .flatten()
                    .map(|end| end.to_string());
                let ends: Vec<String> = ends
                    .chain(link.port.map(|port| format!("port {port}")))
                    .collect();
                format!(
                    "Traffic of {} has the class {}",
                    ends.join(" and "),
                    link.class.name()
                )
            }
            Self::Ignore(ignore) => inert(&format!(
                "{} is ignored for {}: {}",
                ignore.rule, ignore.host, ignore.reason
            )),
            Self::Name(host, name) => format!("{host} is called {}", inert(name)),
        }
    }

    fn remove_from(&self, hosts: &mut Vec<HostCorrection>, links: &mut Vec<LinkCorrection>) {
        for host in hosts.iter_mut() {
            match self {
                Self::Merge(address, _) if host.address == *address => host.same_as = None,
                Self::Role(address, _) if host.address == *address => host.role = None,
                Self::Name(address, _) if host.address == *address => host.name = None,
                _ => {}
            }
        }
        hosts.retain(|host| *host != HostCorrection::blank(host.address));
        links.retain(|link| !matches!(self, Self::Class(own) if own == link));
    }

    /// It may stand in the profile, in the capture's annotations, or in both.
    pub(super) fn take_back(&self, actions: &Actions) {
        let (in_profile, in_annotations) = (self.clone(), self.clone());
        actions.push(Action::edit_profile(move |file| {
            in_profile.remove_from(&mut file.hosts, &mut file.links);
            file.ignore
                .retain(|ignore| !matches!(&in_profile, Self::Ignore(own) if own == ignore));
        }));
        actions.push(Action::annotate(move |annotations| {
            in_annotations.remove_from(&mut annotations.hosts, &mut annotations.links)
        }));
    }
}
