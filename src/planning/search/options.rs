//! The fixes that a plan can choose from.

use super::PlanSearch;
use crate::analysis::Heading;
use crate::base::units::{Nanos, from_seconds, millis, seconds};
use crate::capture::LinkId;
use crate::fields::{Waste, row_of};
use crate::fixes::Fix;
use crate::fixes::messages::MessageLever;
use crate::metrics::messages;
use crate::payloads::compress;
use crate::payloads::method::Method;
use crate::planning::FixKind;
use crate::rules::FindingGroup;

/// Of each direction's types, the costliest are tried.
const MOST_TYPES: usize = 8;

impl<'a> PlanSearch<'a> {
    pub(super) fn groups(
        &self,
        direction: Heading,
    ) -> impl Iterator<Item = &'a FindingGroup> + use<'a> {
        let analysis = self.analysis;
        analysis.judgement.groups.iter().filter(move |group| {
            let link = analysis.judgement.findings[group.members[0]].subject.link();
            link.is_some_and(|link| analysis.heading_of(link) == direction)
        })
    }

    pub(super) fn is_allowed(&self, direction: Heading, fix: &Fix) -> bool {
        !self.wanted.without.contains(&FixKind::of(fix)) && self.is_safe(direction, fix)
    }

    /// With one codec in place of the best for each link. WebSocket has its own, and elsewhere a simple one must be clearly beaten.
    pub(super) fn with_one_codec(&self, direction: Heading, mut fix: Fix) -> Fix {
        const MOST_LINKS: usize = 8;
        const LEAST_LEAD: f64 = 0.03;
        let trials = || {
            self.going(direction)
                .map(|it| &self.trials[it])
                .take(MOST_LINKS)
        };
        let saved = |method: Method| {
            let samples: Vec<_> = trials()
                .filter_map(|it| it.replay.sample().as_ref().ok())
                .collect();
            samples
                .iter()
                .map(|it| compress::run(it, method).saved_share)
                .sum::<f64>()
                / samples.len() as f64
        };
        if fix.compression == Some(Method::Best) {
            let is_websocket = trials().any(|it| {
                self.analysis
                    .capture()
                    .protocols(it.link)
                    .contains(&"websocket")
            });
            let scored = [Method::Lz4, Method::CodeTable, Method::Delta]
                .into_iter()
                .filter(|_| !is_websocket)
                .map(|it| (it, saved(it)));
            fix.compression = Some(
                scored
                    .reduce(|best, next| {
                        if next.1 > best.1 + LEAST_LEAD {
                            next
                        } else {
                            best
                        }
                    })
                    .map_or(Method::Stream, |it| it.0),
            );
        }
        fix
    }

    /// The costliest types that are known and not inferred, and any that has a budget.
    fn types(&self, direction: Heading) -> (Vec<LinkId>, Vec<&'a str>) {
        let analysis = self.analysis;
        let mut links: Vec<LinkId> = self
            .going(direction)
            .map(|it| self.trials[it].link)
            .collect();
        links.retain(|&link| !analysis.capture().is_inferred(link));
        let all = messages::costliest(analysis.scope(), &links, |link| {
            analysis.game().budgeted(link, self.range).collect()
        });
        let has_budget = |name: &str| {
            self.message_goals
                .iter()
                .any(|it| it.name.eq_ignore_ascii_case(name))
        };
        let names = all
            .into_iter()
            .enumerate()
            .filter(|(rank, it)| *rank < MOST_TYPES || has_budget(it.0))
            .map(|it| it.1.0)
            .collect();
        (links, names)
    }

    /// Every fix that delays nothing, in the order in which they are tried.
    pub(super) fn free_fixes(&self, direction: Heading) -> Vec<Fix> {
        /// Less is not worth the code that notices a change.
        const LEAST_UNCHANGED: f64 = 0.2;
        let (analysis, (links, names)) = (self.analysis, self.types(direction));
        let rows: Vec<_> = links
            .iter()
            .flat_map(|&it| analysis.play_message_rows(it))
            .collect();
        let mut fixes = Vec::new();
        for &name in &names {
            let own = || rows.iter().filter(|row| row.name == name);
            let (unchanged, count) = own().fold((0.0, 0.0), |sum, it| {
                (
                    sum.0 + f64::from(it.tally.unchanged),
                    sum.1 + f64::from(it.tally.count),
                )
            });
            fixes.extend(
                (unchanged > 0.0 && unchanged >= LEAST_UNCHANGED * count)
                    .then(|| Fix::on_message(name, MessageLever::OnChange)),
            );
        }
        let rank = |name: &str| {
            if row_of(name) == name {
                names.iter().position(|it| *it == name)
            } else {
                Some(0)
            }
        };
        let mut types: Vec<_> = self
            .scope
            .field_sample()
            .types
            .iter()
            .filter(|it| it.heading == direction && !it.is_inferred && rank(&it.name).is_some())
            .collect();
        types.sort_by_key(|it| rank(&it.name));
        for read in types {
            let of_wastes = [Waste::Constants, Waste::Names].map(|it| read.fixes_for(it).to_vec());
            // To round an input would change what the player did.
            let roundings = read.roundings(|_| direction != Heading::FromPlayers);
            let others = [
                read.changed_only(),
                read.short_keys(),
                read.dead_reckoning(),
            ]
            .into_iter()
            .flatten()
            .map(|it| vec![it]);
            fixes.extend(
                of_wastes
                    .into_iter()
                    .chain([roundings])
                    .chain(others)
                    .filter(|it| !it.is_empty())
                    .map(Fix::on_fields),
            );
        }
        let proposed = self
            .groups(direction)
            .filter_map(|it| analysis.judgement.findings[it.members[0]].fault.fix.clone());
        for fix in proposed
            .filter(|fix| fix.drop_repeats || fix.compression.is_some())
            .map(|it| self.with_one_codec(direction, it))
        {
            fixes.extend((!fixes.contains(&fix)).then_some(fix));
        }
        fixes.retain(|fix| self.is_allowed(direction, fix));
        fixes.sort_by_key(FixKind::of);
        fixes
    }

    /// What may be sent less often, each with its gap: some types, or with no name all.
    pub(super) fn thinnable(&self, direction: Heading) -> Vec<(Option<&'a str>, Nanos)> {
        let trials = || self.going(direction).map(|trial| &self.trials[trial]);
        if self.wanted.without.contains(&FixKind::Rate) {
            return Vec::new();
        }
        if self.is_all_state(direction) {
            let tick_hz = trials()
                .filter_map(|it| Some(self.analysis.health(it.link).tick?.hz))
                .reduce(f64::max);
            return tick_hz
                .map(|hz| (None, from_seconds(1.0 / hz)))
                .into_iter()
                .collect();
        }
        let gap = |name: &'a str| {
            Some((
                Some(name),
                trials()
                    .filter_map(|it| Some(it.cadence(name)?.gap))
                    .min()?,
            ))
        };
        self.types(direction)
            .1
            .into_iter()
            .filter(|name| self.is_state(direction, name))
            .filter_map(gap)
            .collect()
    }

    /// The fixes that gather packets for `hold_ms`, and let state grow older by `ageing_ms`.
    pub(super) fn timed_fixes(
        &self,
        thinnable: &[(Option<&str>, Nanos)],
        hold_ms: f64,
        ageing_ms: f64,
    ) -> Vec<Fix> {
        let slower = |&(name, gap): &(Option<&str>, Nanos)| {
            let hz = 1000.0 / (millis(gap) + ageing_ms);
            let hz = Some(if hz < 3.0 {
                (hz * 10.0).ceil() / 10.0
            } else {
                hz.ceil()
            })
            .filter(|&hz| hz < 0.95 / seconds(gap))?;
            Some(name.map_or(
                Fix {
                    send_hz: Some(hz),
                    keep_newest: true,
                    ..Fix::NONE
                },
                |name| Fix::on_message(name, MessageLever::AtMost(hz)),
            ))
        };
        let may_hold = hold_ms > 0.0 && !self.wanted.without.contains(&FixKind::Coalesce);
        let holding = may_hold.then_some(Fix {
            coalesce_ms: Some(hold_ms),
            ..Fix::NONE
        });
        holding
            .into_iter()
            .chain(thinnable.iter().filter_map(slower))
            .collect()
    }
}
