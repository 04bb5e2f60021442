//! What changed at one moment, against the seconds before.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::Story;
use crate::analysis::Analysis;
use crate::base::show;
use crate::base::show::brief;
use crate::base::units::{Nanos, SECOND, TimeRange, kbit, seconds};
use crate::capture::LinkId;
use crate::metrics::messages;

/// How much of the time before a moment stands for what is usual.
pub(super) const LEAD_IN: Nanos = 5 * SECOND;

/// The rate of one type of message on one link, before and during a moment.
pub struct RateChange {
    pub link: LinkId,
    /// `None` for headers and what cannot be read, which may be all.
    pub message_type: Option<String>,
    pub before_kbit_s: f64,
    pub during_kbit_s: f64,
}

impl RateChange {
    pub fn rise(&self) -> f64 {
        self.during_kbit_s - self.before_kbit_s
    }
}

/// What changed at one moment.
pub struct Explanation {
    pub message: String,
    pub before: TimeRange,
    pub during: TimeRange,
    /// The largest rise first.
    pub changes: Vec<RateChange>,
}

fn kbit_s(analysis: &Analysis, link: LinkId, range: TimeRange) -> f64 {
    let scope = analysis.scope();
    let shown = scope
        .capture
        .packets_of(link)
        .within(range)
        .iter()
        .filter(|packet| scope.shows(packet.id));
    kbit(shown.map(|packet| f64::from(packet.ip_len())).sum()) / seconds(range.len().max(1))
}

pub(super) fn changes(
    analysis: &Analysis,
    links: &[LinkId],
    before: TimeRange,
    during: TimeRange,
) -> Vec<RateChange> {
    /// Less would print as no change.
    const LEAST_KBIT_S: f64 = 0.05;
    let mut changes = Vec::new();
    for &link in links {
        let mut rates: BTreeMap<Option<&str>, [f64; 2]> = BTreeMap::new();
        for (when, range) in [before, during].into_iter().enumerate() {
            let mut rest = kbit_s(analysis, link, range);
            for (name, bits) in messages::costliest(analysis.scope(), &[link], |_| vec![range]) {
                let own = bits as f64 / 1000.0 / seconds(range.len().max(1));
                rates.entry(Some(name)).or_default()[when] = own;
                rest -= own;
            }
            rates.entry(None).or_default()[when] = rest.max(0.0);
        }
        changes.extend(
            rates
                .into_iter()
                .map(|(name, [before_kbit_s, during_kbit_s])| RateChange {
                    link,
                    message_type: name.map(str::to_owned),
                    before_kbit_s,
                    during_kbit_s,
                }),
        );
    }
    changes.retain(|change| change.rise().abs() >= LEAST_KBIT_S);
    changes.sort_by(|a, b| b.rise().total_cmp(&a.rise()));
    changes
}

fn why_no_incident(analysis: &Analysis, at: Nanos) -> &'static str {
    if !analysis.range.contains(at) {
        "incidents were not looked for outside the range"
    } else if analysis.require_game().is_err() {
        "there is no game traffic to look for incidents in"
    } else if analysis.shown.is_some() {
        "there was no incident in what the filter shows"
    } else {
        "there was no incident"
    }
}

/// `story` is that of the analysis.
pub fn explain(analysis: &Analysis, story: &Story, at: Nanos) -> Result<Explanation> {
    /// Of a capture's links, those that changed most are split by message.
    const MOST_LINKS: usize = 64;
    /// People note the time of a hitch a little after it.
    const NEAR: Nanos = 3 * SECOND;
    /// A smaller change of a link is that of ordinary play.
    const TELLING_SHARE: f64 = 0.3;
    const TELLING_KBIT_S: f64 = 5.0;
    /// Over less, one packet more or fewer passes for a change of rate.
    const SHORTEST_LEAD_IN: Nanos = SECOND - 1;
    let (capture, span) = (analysis.capture(), analysis.capture().span());
    let Some(wall) = capture.wall_clock() else {
        anyhow::bail!("{} has no times", capture.name)
    };
    ensure!(
        span.contains(at),
        "that moment is outside the capture, which runs for {}, from {} to {}",
        show::clock(span.end, 0),
        wall.date(span.start),
        wall.time(span.end, 0)
    );

    let distance = |range: TimeRange| (range.start - at).max(at - range.end).max(0);
    let incident = story
        .incidents
        .iter()
        .filter(|it| distance(it.range) <= NEAR)
        .min_by_key(|it| distance(it.range));
    // Near an incident, the second that is shown lies inside it.
    let middle = incident.map_or(at, |it| {
        at.min(it.range.end - SECOND / 2)
            .max(it.range.start + SECOND / 2)
    });
    let during = TimeRange::new(middle - SECOND / 2, middle + SECOND / 2 - 1).intersection(span);
    // An incident's first packets may come in the half second before it.
    let calm_until = incident.map_or(during.start, |it| it.range.start - SECOND / 2);
    let before = Some(TimeRange::new(calm_until - LEAD_IN, calm_until - 1).intersection(span))
        .filter(|before| before.len() >= SHORTEST_LEAD_IN)
        .unwrap_or(TimeRange::NEVER);

    let totals = |link: LinkId| [before, during].map(|range| kbit_s(analysis, link, range));
    let mut links: Vec<(LinkId, [f64; 2])> = LinkId::first(capture.links.len())
        .map(|link| (link, totals(link)))
        .filter(|(_, both)| !before.is_empty() && *both != [0.0; 2])
        .collect();
    links.sort_by(|(_, a), (_, b)| (b[1] - b[0]).abs().total_cmp(&(a[1] - a[0]).abs()));
    links.truncate(MOST_LINKS);
    let ids: Vec<LinkId> = links.iter().map(|&(link, _)| link).collect();
    let changes = changes(analysis, &ids, before, during);

    let moment = format!("{} ({})", show::clock(at, 1), wall.time(at, 1));
    let telling = links
        .iter()
        .find(|(_, [was, is])| (is - was).abs() >= TELLING_KBIT_S.max(TELLING_SHARE * was));
    let no_incident = why_no_incident(analysis, at);
    let message = match (incident, telling) {
        (Some(incident), _) if distance(incident.range) == 0 => {
            format!("{moment} lies in an incident. {}", incident.message)
        }
        (Some(incident), _) => format!(
            "{moment} is {} from an incident. {}",
            show::duration(distance(incident.range)),
            incident.message
        ),
        (None, _) if before.is_empty() => {
            format!("{moment} is the start of the capture, so there is nothing to hold it against.")
        }
        (None, Some(&(link, [was, is]))) => {
            let own = changes
                .iter()
                .filter(|change| change.link == link)
                .max_by(|a, b| (a.rise() / (is - was)).total_cmp(&(b.rise() / (is - was))));
            let cause = own
                .and_then(|change| change.message_type.as_ref())
                .map_or(String::new(), |name| format!(", mostly by {name}"));
            let verb = if is > was { "rose" } else { "fell" };
            format!(
                "At {moment}, {} {verb} from {} to {} kbit/s{cause}. {}.",
                analysis.game().link_name(link),
                brief(was),
                brief(is),
                show::capitalised(no_incident)
            )
        }
        (None, None) => format!(
            "At {moment}, no link changed by more than ordinary play does, and {no_incident}."
        ),
    };
    capture.check_unchanged()?;
    Ok(Explanation {
        message,
        before,
        during,
        changes,
    })
}
