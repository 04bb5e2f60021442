//! The change in each type of message.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::analysis::Heading;
use crate::base::show;
use crate::game::{HostId, Role};
use crate::report::schema::JsonReport;
use crate::tools::change_percent;

/// One type's rate in two runs: that of the mean link of its direction, so that the number of players does not matter.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct MessageChange {
    pub direction: Heading,
    pub name: String,
    pub before_kbit_s: f64,
    pub after_kbit_s: f64,
    pub change_percent: Option<f64>,
    /// The one that makes up most of the change.
    pub field: Option<String>,
}

pub(crate) fn means(run: &JsonReport, by_play: bool) -> BTreeMap<(Heading, &str), f64> {
    let roles: BTreeMap<HostId, Role> = run.hosts.iter().map(|host| (host.id, host.role)).collect();
    let role = |host| roles.get(&host).copied().unwrap_or(Role::Other);
    let mut links: BTreeMap<Heading, f64> = BTreeMap::new();
    let mut sums: BTreeMap<(Heading, &str), f64> = BTreeMap::new();
    for link in run.links.iter().filter(|link| {
        link.message_types
            .iter()
            .any(|message| message.count.is_some())
    }) {
        let direction = Heading::of(role(link.from_host), role(link.to_host));
        *links.entry(direction).or_default() += 1.0;
        for message in &link.message_types {
            *sums.entry((direction, &message.name)).or_default() += message
                .play_kbit_s
                .filter(|_| by_play)
                .or(message.kbit_s)
                .unwrap_or(0.0);
        }
    }
    sums.into_iter()
        .map(|(key, sum)| (key, sum / links[&key.0]))
        .collect()
}

/// The largest change first. Empty unless both runs have types.
pub(super) fn changes(
    before: &JsonReport,
    after: &JsonReport,
    by_play: bool,
) -> Vec<MessageChange> {
    let fields = [before, after].map(|run| &run.fields[..]);
    let (before, after) = (means(before, by_play), means(after, by_play));
    if before.is_empty() || after.is_empty() {
        return Vec::new();
    }
    let change = |key: &(Heading, &str)| {
        let [before_kbit_s, after_kbit_s] =
            [&before, &after].map(|means| means.get(key).copied().unwrap_or(0.0));
        MessageChange {
            field: crate::report::fields::most_changed(
                key.0,
                key.1,
                [(fields[0], before_kbit_s), (fields[1], after_kbit_s)],
            ),
            direction: key.0,
            name: show::inert(key.1),
            before_kbit_s,
            after_kbit_s,
            change_percent: change_percent(before_kbit_s, after_kbit_s),
        }
    };
    let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let mut changes: Vec<MessageChange> = keys.into_iter().map(change).collect();
    let size = |change: &MessageChange| (change.after_kbit_s - change.before_kbit_s).abs();
    changes.sort_by(|a, b| size(b).total_cmp(&size(a)));
    changes
}
