//! The rates of one range and filter, and all that follows from rates alone.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};

use super::{Analysis, AppliedFilter, Study};
use crate::base::progress::{Cancelled, Progress};
use crate::base::show;
use crate::base::units::{TimeRange, ranges_between};
use crate::capture::{Capture, LinkId};
use crate::fields::Depth;
use crate::filter::Filter;
use crate::game::{Class, Game, Headcount, HostId, Session};
use crate::metrics::messages::MessageRow;
use crate::metrics::series::{Line, SeriesSpec};
use crate::metrics::{Direction, Excess, Layer, PacketSet, Play, Rates, Scope, Total, Traffic};

/// The rates of a study over one range and filter. It has no findings and no verdict until it is [judged](Self::judged).
#[derive(Clone)]
pub struct Measurement {
    pub study: Study,
    /// The range that was asked for, and the part of it that the capture covers.
    pub asked: Option<TimeRange>,
    pub range: TimeRange,
    pub shown: Option<Arc<AppliedFilter>>,
    pub rates: Arc<Rates>,
}

impl Measurement {
    /// The highest mean of a host's game and voice over the window of `over-budget`: what its budget is held against.
    pub fn sustained_kbit_s(&self, links: &[LinkId]) -> f64 {
        let loads = self.scope().loads(self.scope().budgeted(links));
        let window = self
            .scope()
            .sustained_window(self.study.profile.policy.sustained_seconds());
        Excess::find(loads, window, 0.0).map_or(0.0, |excess| excess.highest_kbit_s)
    }

    pub fn capture(&self) -> &Capture {
        &self.study.capture
    }

    pub fn game(&self) -> &Game {
        &self.study.game
    }

    pub fn scope(&self) -> Scope<'_> {
        self.study.scope(self.range, self.shown.as_deref())
    }

    /// Those with packets in scope: the game's first.
    pub fn hosts(&self) -> impl Iterator<Item = HostId> + Clone {
        HostId::first(self.game().hosts.len()).filter(|&host| self.rates.is_active(host))
    }

    pub fn cast(&self) -> impl Iterator<Item = HostId> + Clone {
        self.game()
            .cast()
            .filter(|&host| self.rates.is_active(host))
    }

    /// Hosts outside the game, the busiest first.
    pub fn bystanders(&self) -> Vec<HostId> {
        let mut hosts: Vec<HostId> = self
            .hosts()
            .filter(|host| !self.game().is_in_cast(*host))
            .collect();
        hosts.sort_by_key(|&host| {
            std::cmp::Reverse(
                Direction::BOTH
                    .iter()
                    .map(|&way| self.rates.host(host, way).ip_bytes)
                    .sum::<u64>(),
            )
        });
        hosts
    }

    pub fn links(&self) -> impl Iterator<Item = LinkId> + Clone {
        LinkId::first(self.capture().links.len()).filter(|&link| self.rates.link(link).packets > 0)
    }

    /// Game, then voice, each by sender and receiver.
    pub fn judged_links(&self) -> Vec<LinkId> {
        let mut links: Vec<LinkId> = self
            .game()
            .judged_links
            .iter()
            .copied()
            .filter(|&link| self.rates.link(link).packets > 0)
            .collect();
        links.sort_by_key(|&link| self.game().route(link).order());
        links
    }

    pub fn game_links(&self) -> impl Iterator<Item = LinkId> + Clone {
        self.game()
            .game_links()
            .filter(|&link| self.rates.link(link).packets > 0)
    }

    pub fn require_game(&self) -> Result<()> {
        ensure!(
            self.game().architecture.is_some(),
            "no game traffic was found in {}. If there is some, name it with `--game PORT`",
            self.capture().name
        );
        ensure!(
            self.game_links().next().is_some(),
            "the range and the filter leave no game traffic in {}",
            self.capture().name
        );
        ensure!(
            self.capture().epoch.is_some(),
            "{} has no times, so rates cannot be measured",
            self.capture().name
        );
        Ok(())
    }

    /// The bytes of play, game and voice, over the time in which anybody played.
    pub fn total(&self) -> Total {
        self.rates.play.total()
    }

    /// What the streams that only a guess keeps out of the game would add to its total.
    pub fn passed_over_kbit_s(&self) -> f64 {
        let is_passed_over = |link: &LinkId| {
            self.game()
                .classification(self.capture(), *link)
                .is_also_steady
        };
        let bytes = self
            .links()
            .filter(is_passed_over)
            .map(|link| self.rates.link(link).ip_bytes);
        self.rates.play.total_of(0, bytes.sum()).kbit_s
    }

    pub fn play(&self) -> Play {
        Play::measure(self.scope(), &self.rates.play)
    }

    /// Of those who play, and are sent more than keep-alives.
    pub fn attendance(&self) -> Headcount {
        let mut stretches = Vec::new();
        for (_, session) in self.sessions() {
            for play in session.plays.iter().map(|it| it.intersection(self.range)) {
                stretches
                    .extend(ranges_between(play, &session.starved).map(|it| (session.player, it)));
            }
        }
        Headcount::of(stretches)
    }

    /// Those with packets in scope, each with its position among the game's.
    pub fn sessions(&self) -> impl Iterator<Item = (usize, &Session)> + Clone {
        self.rates.play.sessions(self.scope())
    }

    /// What tables lead with: game and voice for the game's hosts, and everything for the others.
    pub fn leading(&self, host: HostId, direction: Direction) -> Traffic {
        let game = self
            .rates
            .game(host, direction)
            .filter(|_| self.game().host(host).role.is_in_game());
        game.unwrap_or(self.rates.host(host, direction))
    }

    /// What one of the game's hosts sends or gets besides game and voice, as a mean over its own time.
    pub fn other_kbit_s(&self, host: HostId, direction: Direction) -> f64 {
        let (all, game) = (
            self.rates.host(host, direction),
            self.leading(host, direction),
        );
        crate::base::units::kbit(
            all.per_second((all.ip_bytes - game.ip_bytes - game.join_bytes) as f64),
        )
    }

    /// The host's busiest second of play, as a share of its budget.
    pub fn budget_share(&self, host: HostId, direction: Direction) -> Option<f64> {
        Some(
            self.rates.host(host, direction).peak_play_kbit_s()
                / self.study.budget(host, direction)?,
        )
        .filter(|share| share.is_finite())
    }

    /// What its busiest second of play leaves of its budget, in kbit/s.
    pub fn headroom(&self, host: HostId, direction: Direction) -> Option<f64> {
        Some(
            self.study.budget(host, direction)?
                - self.rates.host(host, direction).peak_play_kbit_s(),
        )
    }

    pub fn message_rows(&self, link: LinkId) -> Vec<MessageRow> {
        crate::metrics::messages::rows(self.scope(), &self.rates, link)
    }

    /// The same for its play alone.
    pub fn play_message_rows(&self, link: LinkId) -> Vec<MessageRow> {
        crate::metrics::messages::rows_of(self.scope(), link, &self.rates.link_play(link))
    }

    /// The costliest first.
    pub fn message_names(&self, link: LinkId) -> Vec<String> {
        self.message_rows(link)
            .into_iter()
            .filter(|row| row.is_message)
            .map(|row| row.name)
            .collect()
    }

    /// In the direction that has less headroom.
    pub fn worst_budget_share(&self, host: HostId) -> Option<f64> {
        Direction::BOTH
            .into_iter()
            .filter_map(|direction| self.budget_share(host, direction))
            .reduce(f64::max)
    }

    /// All game links together, over the range.
    pub fn game_bandwidth(&self, columns: usize) -> Line {
        let line_of: Vec<Option<u8>> = self
            .game()
            .routes()
            .map(|(_, route)| (route.class == Class::Game).then_some(0))
            .collect();
        SeriesSpec::bandwidth(self.range, columns)
            .of_links(self.scope(), Layer::Ip, 1, &line_of)
            .remove(0)
    }
}

impl Study {
    pub fn scope<'a>(&'a self, range: TimeRange, shown: Option<&'a AppliedFilter>) -> Scope<'a> {
        Scope {
            capture: &self.capture,
            game: &self.game,
            range,
            shown: shown.map(|it| &it.packets),
            fields: &self.fields,
            depth: Depth::Glance,
        }
    }

    pub fn select(&self, filter: &Filter, progress: &Progress) -> Result<PacketSet, Cancelled> {
        let unfiltered = filter
            .needs_findings()
            .then(|| {
                self.measure(None, None)
                    .check_rules(&self.profile.policy, progress)
            })
            .transpose()?;
        let findings = unfiltered.map(|it| it.findings).unwrap_or_default();
        filter.select(&self.capture, &self.game, &findings, progress)
    }

    /// `None` for an empty filter.
    pub fn show(&self, text: &str, progress: &Progress) -> Result<Option<Arc<AppliedFilter>>> {
        if text.trim().is_empty() {
            return Ok(None);
        }
        let filter = Filter::compile(text, &self.capture, &self.game)
            .map_err(|error| anyhow!("in the filter, {}", error.pointing_at(text)))?;
        Ok(Some(Arc::new(AppliedFilter {
            filter: show::inert(text.trim()),
            packets: self.select(&filter, progress)?,
        })))
    }

    /// The rates alone, which come quickly. [`Measurement::judged`] adds the rest.
    pub fn measure(
        &self,
        asked: Option<TimeRange>,
        shown: Option<Arc<AppliedFilter>>,
    ) -> Measurement {
        let span = self.capture.span();
        let range = asked.unwrap_or(TimeRange::ALL).intersection(span);
        let range = TimeRange::new(range.start, range.end.max(range.start));
        let scope = self.scope(range, shown.as_deref());
        let is_whole = shown.is_none() && range == span;
        let rates = match self.whole.get().filter(|_| shown.is_none()) {
            Some(whole) if is_whole => whole.clone(),
            whole => Arc::new(Rates::measure(scope, whole.map(Arc::as_ref))),
        };
        if is_whole {
            self.whole.set(rates.clone()).ok();
        }
        Measurement {
            study: self.clone(),
            asked,
            range,
            shown,
            rates,
        }
    }

    pub fn analyse(
        &self,
        range: Option<TimeRange>,
        filter: &str,
        progress: &Progress,
    ) -> Result<Analysis> {
        self.measure(range, self.show(filter, progress)?)
            .judged(progress)
    }
}
