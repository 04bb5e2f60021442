//! Reports are sent to producers and build servers, so by default they hold nothing private.

use std::sync::Arc;

use super::Analysis;
use crate::game::{Game, HostId};

impl Analysis {
    /// Whether a report may give the host's name: it is the game's, well known, or blamed by a finding.
    pub fn may_name(&self, host: HostId) -> bool {
        let mut findings = self
            .judgement
            .findings
            .iter()
            .chain(self.judgement.ignored.iter().map(|(finding, _)| finding));
        !self.game().host(host).has_private_name
            || findings.any(|finding| finding.fault.named_host == Some(host))
    }

    /// The same result with no payload text, no program but the game's, and other hosts known only by their addresses.
    pub fn without_private(mut self) -> Self {
        let has_names = self.game().hosts.iter().any(|host| host.has_private_name);
        let has_programs = self.capture().knows_processes() && !self.game().hides_other_programs;
        if has_names || has_programs {
            let mut game = Game::clone(self.game());
            game.hides_other_programs = true;
            for (host, id) in game.hosts.iter_mut().zip(HostId::counting()) {
                if !self.may_name(id) {
                    host.forget_name();
                }
            }
            Arc::make_mut(&mut self.measurement).study.game = Arc::new(game);
        }
        // The findings of a server box take megabytes, so they are copied only to be changed.
        if has_names || self.judgement.has_quotes() {
            Arc::make_mut(&mut self.judgement).forget_quotes(&self.measurement.study.game);
        }
        self
    }
}
