//! Which lines the graph has, and their points.

use crate::analysis::Measurement;
use crate::capture::LinkId;
use crate::game::{Class, HostId, Role};
use crate::gui::state::Selection;
use crate::metrics::series::{Measure, Plan};
use crate::metrics::{Direction, Layer, messages};
use crate::page::{Chart, Series, Tint};
use crate::units::{Nanos, SECOND, TimeRange, show};

const MAX_LINES: usize = 9;

#[derive(Clone, Copy, PartialEq)]
pub enum Stack {
    Off,
    ByPeer,
    ByClass,
    ByMessage,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Options {
    pub measure: Measure,
    pub direction: Direction,
    /// A host's own graph has the other direction too.
    pub shows_both: bool,
    pub layer: Layer,
    pub window: Nanos,
    pub stack: Stack,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            measure: Measure::Bandwidth,
            direction: Direction::Out,
            shows_both: true,
            layer: Layer::Ip,
            window: SECOND,
            stack: Stack::Off,
        }
    }
}

pub struct Drawn {
    pub chart: Chart,
    pub is_stacked: bool,
    /// Each limit is that of the line in the same position.
    pub has_paired_limits: bool,
    /// Says what the lines are of.
    pub subject: String,
}

/// A line's name, colour and links.
type LineGroup = (String, Tint, Vec<LinkId>);

/// The links in `direction` of each host that `host_of` gives, the first hosts first, and then the rest as one.
fn by_host(
    analysis: &Measurement,
    links: impl Iterator<Item = LinkId>,
    host_of: impl Fn(LinkId) -> HostId,
    keeps_rest: bool,
) -> Vec<LineGroup> {
    let mut hosts: std::collections::BTreeMap<HostId, Vec<LinkId>> = Default::default();
    links.for_each(|link| hosts.entry(host_of(link)).or_default().push(link));
    let mut hosts: Vec<_> = hosts.into_iter().collect();
    let bytes = |links: &[LinkId]| {
        links
            .iter()
            .map(|&link| analysis.rates.link(link).ip_bytes)
            .sum::<u64>()
    };
    hosts.sort_by_cached_key(|(host, links)| {
        (!analysis.game().is_in_cast(*host)).then(|| std::cmp::Reverse(bytes(links)))
    });
    let rest = hosts.split_off(hosts.len().min(MAX_LINES));
    let others = (keeps_rest && !rest.is_empty()).then(|| {
        (
            show::counted(rest.len(), "other"),
            Tint::Before,
            rest.into_iter().flat_map(|it| it.1).collect(),
        )
    });
    hosts
        .into_iter()
        .map(|(host, links)| {
            (
                analysis.game().name(host),
                Tint::Host(analysis.game().hue(host)),
                links,
            )
        })
        .chain(others)
        .collect()
}

fn budget_line(
    analysis: &Measurement,
    host: HostId,
    direction: Direction,
) -> Option<(String, f64)> {
    let budget = analysis.study.budget(host, direction)?;
    Some((
        format!(
            "{}'s budget {}",
            analysis.game().name(host),
            show::brief(budget)
        ),
        budget,
    ))
}

/// The types that have a colour of their own, and then all the rest.
fn by_message(analysis: &Measurement, plan: &Plan, links: &[LinkId]) -> Chart {
    let (capture, scope) = (analysis.capture(), analysis.scope());
    let types = messages::costliest(scope, links, TimeRange::ALL);
    let names: Vec<&str> = types
        .into_iter()
        .map(|(name, _)| name)
        .filter(|name| Tint::of_message(capture, name) != Tint::Before)
        .collect();
    let lines = messages::lines(scope, plan, links, &names);
    let series = names
        .into_iter()
        .chain(["the rest"])
        .zip(lines)
        .map(|(name, points)| Series::new(name, Tint::of_message(capture, name), points));
    Chart::new(
        plan.measure.name(),
        None,
        plan.measure.unit(),
        series.collect(),
    )
}

pub fn draw(
    analysis: &Measurement,
    selection: Selection,
    options: Options,
    view: TimeRange,
    columns: usize,
) -> Drawn {
    let (
        game,
        Options {
            measure, direction, ..
        },
    ) = (analysis.game(), options);
    let host_of = |link: LinkId| direction.host_of(game.route(link));
    let peer_of = |link: LinkId| Direction::BOTH[1 - direction as usize].host_of(game.route(link));
    let is_stacked = measure.is_rate()
        && options.stack != Stack::Off
        && !matches!(selection, Selection::Link(_));
    let first = || {
        analysis
            .cast()
            .next()
            .or_else(|| analysis.bystanders().first().copied())
    };
    // A mean over a server's links would hide the one player who suffers.
    let focus = match selection {
        Selection::Host(host) => Some(host),
        _ => first()
            .filter(|&host| is_stacked || !measure.is_rate() && game.host(host).role.is_hub()),
    };
    // All of a host's links, not only those in the range: the view may reach beyond it.
    // The game's hosts are drawn by what their budgets count. Stacking by class shows the rest.
    let shows_all = !game.has_cast()
        || measure.is_rate()
            && (is_stacked && options.stack == Stack::ByClass
                || focus.is_some_and(|host| !game.is_in_cast(host)));
    let links = || {
        game.routes()
            .filter(|(_, route)| shows_all || route.class.is_judged())
            .map(|(link, _)| link)
    };
    let own = || links().filter(|&link| Some(host_of(link)) == focus);
    let way = match (direction, shows_all) {
        (Direction::Out, true) => "sent",
        (Direction::In, true) => "received",
        (Direction::Out, false) => "of game and voice sent",
        (Direction::In, false) => "of game and voice received",
    };
    if options.stack == Stack::ByMessage && measure == Measure::Bandwidth {
        let (subject, links) = match (selection, focus) {
            (Selection::Link(link), _) => (format!("from {}", game.link_name(link)), vec![link]),
            (_, Some(host)) => (format!("{way} by {}", game.name(host)), own().collect()),
            _ => (way.to_owned(), Vec::new()),
        };
        let plan = Plan {
            view,
            columns,
            window: options.window,
            measure,
            is_stacked: true,
        };
        let mut chart = by_message(analysis, &plan, &links);
        if !matches!(selection, Selection::Link(_)) {
            chart
                .limits
                .extend(focus.and_then(|host| budget_line(analysis, host, direction)));
        }
        return Drawn {
            chart,
            is_stacked: true,
            has_paired_limits: false,
            subject,
        };
    }
    let is_own_graph = matches!(selection, Selection::Host(_)) && measure.is_rate() && !is_stacked;
    let mut ways = vec![direction];
    ways.extend(
        (is_own_graph && options.shows_both).then_some(Direction::BOTH[1 - direction as usize]),
    );
    let (subject, groups): (String, Vec<LineGroup>) = match (selection, focus) {
        (Selection::Link(link), _) => {
            let both = analysis.capture().conversation_of(link).links();
            (
                "sent each way".to_owned(),
                both.map(|link| {
                    (
                        game.link_name(link),
                        Tint::Host(game.hue(game.route(link).from)),
                        vec![link],
                    )
                })
                .collect(),
            )
        }
        (_, Some(host)) if is_stacked && options.stack == Stack::ByClass => {
            let tints = [Tint::After, Tint::Message(2), Tint::Third, Tint::Before];
            let group = |class: Class| {
                (
                    class.name().to_owned(),
                    tints[class as usize],
                    own()
                        .filter(|&link| game.route(link).class == class)
                        .collect(),
                )
            };
            (
                format!("{way} by {}", game.name(host)),
                Class::ALL
                    .map(group)
                    .into_iter()
                    .filter(|group: &LineGroup| !group.2.is_empty())
                    .collect(),
            )
        }
        (_, Some(host)) if is_stacked || !measure.is_rate() => (
            format!("{way} by {}", game.name(host)),
            by_host(analysis, own(), peer_of, is_stacked),
        ),
        (_, Some(host)) => {
            let line = |way: Direction| {
                let tint = if way == direction {
                    Tint::Host(game.hue(host))
                } else {
                    Tint::Before
                };
                (
                    ["out", "in"][way as usize].to_owned(),
                    tint,
                    links()
                        .filter(|&link| way.host_of(game.route(link)) == host)
                        .collect(),
                )
            };
            (
                format!("of {}", game.name(host)),
                ways.iter().copied().map(line).collect(),
            )
        }
        (_, None)
            if game
                .cast()
                .filter(|&host| game.host(host).role.is_hub())
                .count()
                >= MAX_LINES =>
        {
            let side = |name: &str, tint: Tint, is_it: fn(Role) -> bool| {
                (
                    name.to_owned(),
                    tint,
                    links()
                        .filter(|&link| is_it(game.host(host_of(link)).role))
                        .collect(),
                )
            };
            (
                way.to_owned(),
                vec![
                    side("all servers", Tint::After, Role::is_hub),
                    side("all players", Tint::Third, Role::is_player),
                ],
            )
        }
        (_, None) => {
            let is_shown = |link: &LinkId| !game.has_cast() || game.is_in_cast(host_of(*link));
            let part = if game.cast_len() > MAX_LINES {
                format!(" by the first {MAX_LINES} hosts")
            } else {
                String::new()
            };
            (
                format!("{way}{part}"),
                by_host(analysis, links().filter(is_shown), host_of, false),
            )
        }
    };

    let mut line_of = vec![None; analysis.capture().links.len()];
    groups.iter().zip(0..).for_each(|(group, line)| {
        group
            .2
            .iter()
            .for_each(|&link| line_of[link.index()] = Some(line))
    });
    let plan = Plan {
        view,
        columns,
        window: options.window,
        measure,
        is_stacked,
    };
    let lines = plan.of_links(analysis.scope(), options.layer, groups.len(), &line_of);
    let series = groups
        .into_iter()
        .zip(lines)
        .map(|((name, tint, _), points)| Series { name, tint, points });
    let mut chart = Chart::new(measure.name(), None, measure.unit(), series.collect());
    let budgeted = focus.or_else(first).filter(|_| {
        measure == Measure::Bandwidth
            && options.layer == Layer::Ip
            && !matches!(selection, Selection::Link(_))
    });
    match budgeted {
        Some(host) if is_own_graph => {
            let limit = |way: &Direction| {
                analysis.study.budget(host, *way).map(|budget| {
                    (
                        format!(
                            "{} {}",
                            ["out budget", "in budget"][*way as usize],
                            show::brief(budget)
                        ),
                        budget,
                    )
                })
            };
            chart.limits.extend(ways.iter().filter_map(limit));
        }
        _ => chart
            .limits
            .extend(budgeted.and_then(|host| budget_line(analysis, host, direction))),
    }
    Drawn {
        has_paired_limits: is_own_graph
            && budgeted.is_some_and(|host| analysis.study.budget(host, direction).is_some()),
        chart,
        is_stacked,
        subject,
    }
}
