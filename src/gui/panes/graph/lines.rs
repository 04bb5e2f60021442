//! Which lines the graph has, and their points.

use crate::analysis::Measurement;
use crate::base::show;
use crate::base::units::{Nanos, SECOND, TimeRange};
use crate::capture::LinkId;
use crate::game::{Class, HostId, Role};
use crate::gui::state::Selection;
use crate::metrics::series::{Measure, SeriesSpec};
use crate::metrics::{Direction, Layer, messages};
use crate::render::{Chart, Series, Tint};

const MAX_LINES: usize = 9;

/// What the graph's stacked areas stand for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stack {
    Off,
    ByPeer,
    ByClass,
    ByMessage,
}

/// The settings of the graph's controls.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Options {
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

/// The graph's lines, ready to paint.
pub(super) struct GraphLines {
    pub chart: Chart,
    pub is_stacked: bool,
    /// Each limit is that of the line in the same position.
    pub has_paired_limits: bool,
    /// Says what the lines are of.
    pub subject: String,
}

/// A line's name, colour and links.
type LineGroup = (String, Tint, Vec<LinkId>);

/// A line for each host that has some of `links` in `direction`, the first hosts first, and then the rest as one.
fn by_host(
    analysis: &Measurement,
    links: Vec<LinkId>,
    direction: Direction,
    keeps_rest: bool,
) -> Vec<LineGroup> {
    let game = analysis.game();
    let mut hosts: std::collections::BTreeMap<HostId, Vec<LinkId>> = Default::default();
    for link in links {
        let host = direction.host_of(game.route(link));
        hosts.entry(host).or_default().push(link);
    }
    let mut hosts: Vec<_> = hosts.into_iter().collect();
    let bytes = |link: &LinkId| analysis.rates.link(*link).ip_bytes;
    hosts.sort_by_cached_key(|(host, links)| {
        (!game.is_in_cast(*host)).then(|| std::cmp::Reverse(links.iter().map(bytes).sum::<u64>()))
    });
    let rest = hosts.split_off(hosts.len().min(MAX_LINES));
    let others = (keeps_rest && !rest.is_empty()).then(|| {
        let name = show::counted(rest.len(), "other");
        let links = rest.into_iter().flat_map(|(_, links)| links);
        (name, Tint::Before, links.collect())
    });
    let line = |(host, links)| (game.name(host), Tint::Host(game.hue(host)), links);
    hosts.into_iter().map(line).chain(others).collect()
}

fn budget_line(
    analysis: &Measurement,
    host: HostId,
    direction: Direction,
) -> Option<(String, f64)> {
    let budget = analysis.study.budget(host, direction)?;
    let name = analysis.game().name(host);
    Some((format!("{name}'s budget {}", show::brief(budget)), budget))
}

/// The types that have a colour of their own, and then all the rest.
fn by_message(analysis: &Measurement, plan: &SeriesSpec, links: &[LinkId]) -> Chart {
    let (capture, scope) = (analysis.capture(), analysis.scope());
    let types = messages::costliest(scope, links, |link| {
        scope.game.budgeted(link, TimeRange::ALL).collect()
    });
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
    let measure = plan.measure;
    Chart::new(measure.name(), None, measure.unit(), series.collect())
}

/// What the graph is of, as the selection and the options decide it.
struct GraphSubject<'a> {
    measured: &'a Measurement,
    selection: Selection,
    options: Options,
    is_stacked: bool,
    /// The one host whose links are drawn.
    focus: Option<HostId>,
    /// Not only game and voice.
    shows_all: bool,
}

fn first_host(measured: &Measurement) -> Option<HostId> {
    let first = measured.cast().next();
    first.or_else(|| measured.bystanders().first().copied())
}

fn opposite(direction: Direction) -> Direction {
    Direction::BOTH[1 - direction as usize]
}

impl<'a> GraphSubject<'a> {
    fn new(measured: &'a Measurement, selection: Selection, options: Options) -> Self {
        let (game, is_rate) = (measured.game(), options.measure.is_rate());
        let is_stacked =
            is_rate && options.stack != Stack::Off && !matches!(selection, Selection::Link(_));
        // A mean over a server's links would hide the one player who suffers.
        let focus = match selection {
            Selection::Host(host) => Some(host),
            _ => first_host(measured)
                .filter(|&host| is_stacked || !is_rate && game.host(host).role.is_hub()),
        };
        // The game's hosts are drawn by what their budgets count. Stacking by class shows the rest.
        let shows_all = !game.has_cast()
            || is_stacked && options.stack == Stack::ByClass
            || is_rate && focus.is_some_and(|host| !game.is_in_cast(host));
        Self {
            measured,
            selection,
            options,
            is_stacked,
            focus,
            shows_all,
        }
    }

    /// All links of these hosts in one direction, not only those in the range: the view may reach beyond it.
    fn links(&self, way: Direction, is_meant: impl Fn(HostId) -> bool) -> Vec<LinkId> {
        let routes = self.measured.game().routes();
        routes
            .filter(|(_, route)| self.shows_all || route.class.is_judged())
            .filter(|(_, route)| is_meant(way.host_of(route)))
            .map(|(link, _)| link)
            .collect()
    }

    fn own_links(&self) -> Vec<LinkId> {
        self.links(self.options.direction, |host| Some(host) == self.focus)
    }

    fn words(&self) -> String {
        let what = if self.shows_all {
            ""
        } else {
            "of game and voice "
        };
        let verb = ["sent", "received"][self.options.direction as usize];
        match self.focus {
            Some(host) => format!("{what}{verb} by {}", self.measured.game().name(host)),
            None => format!("{what}{verb}"),
        }
    }

    /// The directions of a selected host's own graph. Empty for any other graph.
    fn own_ways(&self) -> Vec<Direction> {
        let Options {
            measure, direction, ..
        } = self.options;
        match self.selection {
            Selection::Host(_) if measure.is_rate() && !self.is_stacked => {
                match self.options.shows_both {
                    true => vec![direction, opposite(direction)],
                    false => vec![direction],
                }
            }
            _ => Vec::new(),
        }
    }

    /// The lines, and what they are of.
    fn groups(&self) -> (String, Vec<LineGroup>) {
        let (game, direction) = (self.measured.game(), self.options.direction);
        match (self.selection, self.focus) {
            (Selection::Link(link), _) => {
                let line = |link| {
                    let tint = Tint::Host(game.hue(game.route(link).from));
                    (game.link_name(link), tint, vec![link])
                };
                let both = self.measured.capture().conversation_of(link).links();
                ("sent each way".to_owned(), both.map(line).collect())
            }
            (_, None) => self.all_hosts(),
            _ if self.is_stacked && self.options.stack == Stack::ByClass => {
                (self.words(), self.by_class())
            }
            _ if self.is_stacked || !self.options.measure.is_rate() => {
                let (own, peers) = (self.own_links(), opposite(direction));
                (
                    self.words(),
                    by_host(self.measured, own, peers, self.is_stacked),
                )
            }
            (_, Some(host)) => {
                let line = |(way, tint)| {
                    let name = ["out", "in"][way as usize].to_owned();
                    (name, tint, self.links(way, |other| other == host))
                };
                let tints = [Tint::Host(game.hue(host)), Tint::Before];
                let lines = self.own_ways().into_iter().zip(tints).map(line);
                (format!("of {}", game.name(host)), lines.collect())
            }
        }
    }

    fn by_class(&self) -> Vec<LineGroup> {
        let tints = [Tint::After, Tint::Message(2), Tint::Third, Tint::Before];
        let group = |class: Class| {
            let mut links = self.own_links();
            links.retain(|&link| self.measured.game().route(link).class == class);
            (!links.is_empty()).then(|| (class.name().to_owned(), tints[class as usize], links))
        };
        Class::ALL.into_iter().filter_map(group).collect()
    }

    fn all_hosts(&self) -> (String, Vec<LineGroup>) {
        let (game, direction, mut words) =
            (self.measured.game(), self.options.direction, self.words());
        let hubs = game.cast().filter(|&host| game.host(host).role.is_hub());
        if hubs.count() >= MAX_LINES {
            let side = |name: &str, tint: Tint, is_it: fn(Role) -> bool| {
                let links = self.links(direction, |host| is_it(game.host(host).role));
                (name.to_owned(), tint, links)
            };
            let servers = side("all servers", Tint::After, Role::is_hub);
            let players = side("all players", Tint::Third, Role::is_player);
            return (words, vec![servers, players]);
        }
        if game.cast_len() > MAX_LINES {
            words += &format!(" by the first {MAX_LINES} hosts");
        }
        let links = self.links(direction, |host| !game.has_cast() || game.is_in_cast(host));
        (words, by_host(self.measured, links, direction, false))
    }

    fn by_message(&self, plan: &SeriesSpec) -> GraphLines {
        let (subject, links, budgeted) = match self.selection {
            Selection::Link(link) => {
                let name = self.measured.game().link_name(link);
                (format!("from {name}"), vec![link], None)
            }
            _ => (self.words(), self.own_links(), self.focus),
        };
        let mut chart = by_message(self.measured, plan, &links);
        chart.shade_joins(self.measured.game(), plan, links.into_iter());
        let limit = |host| budget_line(self.measured, host, self.options.direction);
        chart.limits.extend(budgeted.and_then(limit));
        GraphLines {
            chart,
            is_stacked: true,
            has_paired_limits: false,
            subject,
        }
    }

    /// Returns whether each is that of the line in the same position.
    fn add_budgets(&self, chart: &mut Chart) -> bool {
        let (study, options, ways) = (&self.measured.study, self.options, self.own_ways());
        let has_budget = options.measure == Measure::Bandwidth
            && options.layer == Layer::Ip
            && !matches!(self.selection, Selection::Link(_));
        let host = self.focus.or_else(|| first_host(self.measured));
        let Some(host) = host.filter(|_| has_budget) else {
            return false;
        };
        if ways.is_empty() {
            let limit = budget_line(self.measured, host, options.direction);
            chart.limits.extend(limit);
            return false;
        }
        chart.limits.extend(ways.into_iter().filter_map(|way| {
            let (name, budget) = (["out", "in"][way as usize], study.budget(host, way)?);
            Some((format!("{name} budget {}", show::brief(budget)), budget))
        }));
        study.budget(host, options.direction).is_some()
    }
}

pub(super) fn draw(
    measured: &Measurement,
    selection: Selection,
    options: Options,
    view: TimeRange,
    columns: usize,
) -> GraphLines {
    let graph = GraphSubject::new(measured, selection, options);
    let measure = options.measure;
    let is_by_message = options.stack == Stack::ByMessage && measure == Measure::Bandwidth;
    let is_stacked = graph.is_stacked || is_by_message;
    let plan = SeriesSpec {
        view,
        columns,
        window: options.window,
        measure,
        is_stacked,
    };
    if is_by_message {
        return graph.by_message(&plan);
    }
    let (subject, groups) = graph.groups();
    let mut line_of = vec![None; measured.capture().links.len()];
    for ((_, _, links), line) in groups.iter().zip(0..) {
        for link in links {
            line_of[link.index()] = Some(line);
        }
    }
    let lines = plan.of_links(measured.scope(), options.layer, groups.len(), &line_of);
    let series = std::iter::zip(groups, lines).map(|((name, tint, links), points)| {
        let rests_on_header = matches!(measure, Measure::Loss | Measure::RoundTrip);
        let is_inferred =
            rests_on_header && links.iter().any(|&it| measured.capture().is_inferred(it));
        let name = if is_inferred {
            format!("{name}, inferred")
        } else {
            name
        };
        Series { name, tint, points }
    });
    let mut chart = Chart::new(measure.name(), None, measure.unit(), series.collect());
    let judged = measured.game().judged_links.iter().copied();
    chart.shade_joins(
        measured.game(),
        &plan,
        judged.filter(|link| line_of[link.index()].is_some()),
    );
    GraphLines {
        has_paired_limits: graph.add_budgets(&mut chart),
        chart,
        is_stacked,
        subject,
    }
}
