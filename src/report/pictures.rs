//! The report's graphs and its topology.

use super::Report;
use crate::analysis::Analysis;
use crate::base::show;
use crate::game::HostId;
use crate::metrics::series::SeriesSpec;
use crate::metrics::{Direction, Layer};
use crate::render::topology::Topology;
use crate::render::{Block, Chart, Page, Series, Tint};

const MAX_LINES: usize = 9;

pub(super) fn topology(analysis: &Analysis, page: &mut Page) {
    let game = analysis.game();
    let topology = Topology::of(analysis, false, None);
    let labels = topology
        .nodes
        .iter()
        .map(|node| [game.name(node.host), game.host(node.host).end.to_string()])
        .collect();
    let heading = if topology.folded_matches > 0 {
        "Topology of the busiest matches"
    } else {
        "Topology"
    };
    page.extend([
        Block::Heading(heading.to_owned()),
        Block::Topology(topology, labels),
    ]);
    page.push(Block::Remark("Each line has its sender's colour, and is wider for more kbit/s. Labels give kbit/s from the server, or the earlier player, and back.".to_owned()));
}

pub(super) fn bandwidth(report: &Report, page: &mut Page) {
    const MOST_MARKS: usize = 4;
    let (analysis, game) = (&report.analysis, report.analysis.game());

    let mut hosts: Vec<HostId> = analysis.cast().collect();
    if !game.has_cast() {
        hosts.extend(analysis.bystanders());
    }
    let (hubs, others): (Vec<HostId>, Vec<HostId>) = hosts
        .iter()
        .partition(|&&host| game.host(host).role.is_hub());
    let chart = |noun: &str, hosts: &[HostId], direction: Direction| {
        let drawn = &hosts[..hosts.len().min(MAX_LINES)];
        let line_of: Vec<Option<u8>> = game
            .routes()
            .map(|(_, route)| {
                drawn
                    .iter()
                    .position(|&host| host == direction.host_of(route))
                    .filter(|_| route.class.is_judged() || !game.has_cast())
                    .map(|line| line as u8)
            })
            .collect();
        let spec = SeriesSpec::bandwidth(analysis.range, 400);
        let lines = spec.of_links(analysis.scope(), Layer::Ip, drawn.len(), &line_of);
        let series = drawn
            .iter()
            .zip(lines)
            .map(|(&host, line)| Series::new(game.name(host), Tint::Host(game.hue(host)), line))
            .collect();
        let budget = analysis.study.budget(drawn[0], direction).filter(|&first| {
            drawn
                .iter()
                .all(|&host| analysis.study.budget(host, direction) == Some(first))
        });
        let part = if drawn.len() < hosts.len() {
            format!(", {} of {}", drawn.len(), show::count(hosts.len()))
        } else {
            String::new()
        };
        let title = format!("{noun} {}{part}", direction.noun());
        let mut chart = Chart::new(title, None, "kbit/s", series).with_budget(budget);
        chart.shade_joins(
            game,
            &spec,
            game.judged_links
                .iter()
                .copied()
                .filter(|link| line_of[link.index()].is_some()),
        );
        let is_drawn = |incident: &&crate::story::Incident| {
            drawn.contains(&direction.host_of(game.route(incident.link)))
        };
        let incidents = report
            .story
            .incidents
            .iter()
            .filter(is_drawn)
            .take(MOST_MARKS);
        chart.marks.extend(incidents.map(|incident| {
            (
                incident.title().to_lowercase(),
                crate::base::units::seconds(incident.range.start),
            )
        }));
        chart
    };
    let (other, what) = match game.has_cast() {
        true => ("Player", "Game and voice"),
        false => ("Host", "Bandwidth"),
    };
    let groups = [("Server", hubs), (other, others)];
    let charts = groups
        .iter()
        .filter(|(_, hosts)| !hosts.is_empty())
        .flat_map(|(noun, hosts)| Direction::BOTH.map(|direction| chart(noun, hosts, direction)));
    if analysis.capture().epoch.is_some() {
        page.push(Block::Heading(format!("{what} over a sliding second")));
        page.push(Block::Charts(charts.collect()));
    }
}
