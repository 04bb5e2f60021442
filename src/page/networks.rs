//! What the players felt, and their networks over time.

use std::cmp::Reverse;

use crate::analysis::Analysis;
use crate::base::show;
use crate::capture::LinkId;
use crate::game::HostId;
use crate::metrics::series::{Measure, SeriesSpec};
use crate::metrics::{Direction, Layer};
use crate::render::{Block, Chart, Page, Series, Tint};
use crate::rules::Finding;
use crate::story::{Incident, SignalKind};

const MOST_LINES: usize = 9;
const MOST_TOLD: usize = 4;
const COLUMNS: usize = 300;

/// Of one player, or of all. Among many, those with most findings are drawn.
pub(crate) fn page(analysis: &Analysis, incidents: &[Incident], player: Option<HostId>) -> Page {
    let game = analysis.game();
    let concerns =
        |finding: &Finding, host: HostId| finding.subject.hosts(game).contains(&Some(host));
    let felt: Vec<&Finding> = (analysis.judgement.findings.iter())
        .filter(|it| it.rule.id.is_felt() && player.is_none_or(|host| concerns(it, host)))
        .collect();
    // No rule tells of a backlog, or of trouble too short for a warning.
    let is_untold = |it: &&Incident| {
        let is_warned = |&host: &HostId| felt.iter().any(|it| concerns(it, host));
        it.is_beyond_rules() || it.kinds != [SignalKind::Spike] && !it.hosts.iter().all(is_warned)
    };
    let untold: Vec<&Incident> = (incidents.iter().filter(is_untold))
        .filter(|it| !it.is_repeat && player.is_none_or(|host| it.hosts.contains(&host)))
        .collect();
    let told = (felt.iter())
        .map(|it| format!("{}. {}", it.rule.title, it.message(game)))
        .chain(untold.iter().map(|it| it.message.clone()));
    let mut page: Page = told.take(MOST_TOLD).map(Block::Paragraph).collect();
    match felt.len() + untold.len() {
        0 => page.push(Block::Remark(format!(
            "No lag, loss or drop shows for {}.",
            player.map_or("any player".to_owned(), |it| game.name(it))
        ))),
        1..=MOST_TOLD => {}
        all => page.push(Block::Remark(format!(
            "And {} more, among the warnings.",
            show::count(all - MOST_TOLD)
        ))),
    }
    let is_meant =
        |host: &HostId| game.host(*host).role.is_player() && player.is_none_or(|it| it == *host);
    let mut players: Vec<HostId> = analysis.cast().filter(is_meant).collect();
    let all = players.len();
    players.sort_by_cached_key(|&host| {
        let incidents = untold.iter().filter(|it| it.hosts.contains(&host));
        Reverse(felt.iter().filter(|it| concerns(it, host)).count() + incidents.count())
    });
    players.truncate(MOST_LINES);
    players.sort_unstable();

    let own = |host, direction: Direction| direction.judged_links_of(game, host);
    // A round trip shows on the way from the capture point, and each loss in one direction. A mean would hide both.
    let worst = |host, figure: &dyn Fn(LinkId) -> Option<f64>| {
        let links = Direction::BOTH.into_iter().flat_map(|it| own(host, it));
        let figures = links.filter_map(|link| Some((figure(link)?, link)));
        Vec::from_iter(figures.max_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1))
    };
    let chart = |title, measure, links: &dyn Fn(HostId) -> Vec<LinkId>| {
        chart(analysis, title, measure, &players, links)
    };
    let charts = [
        chart("Time until acknowledged", Measure::RoundTrip, &|host| {
            worst(host, &|it| analysis.health(it).lag_weight())
        }),
        chart("Loss, the worse way", Measure::Loss, &|host| {
            worst(host, &|it| analysis.health(it).loss_share())
        }),
        chart("Download", Measure::Bandwidth, &|host| {
            own(host, Direction::In)
        }),
        chart("Upload", Measure::Bandwidth, &|host| {
            own(host, Direction::Out)
        }),
    ];
    page.push(Block::Charts(charts.into_iter().flatten().collect()));
    page.extend((all > MOST_LINES).then(|| {
        Block::Remark(format!(
            "The charts show {MOST_LINES} of {}. Select another to see theirs.",
            show::counted(all, "player")
        ))
    }));
    page
}

/// `None` where no player has such a link.
fn chart(
    analysis: &Analysis,
    title: &str,
    measure: Measure,
    players: &[HostId],
    links: &dyn Fn(HostId) -> Vec<LinkId>,
) -> Option<Chart> {
    let (game, spec) = (
        analysis.game(),
        SeriesSpec {
            measure,
            ..SeriesSpec::bandwidth(analysis.range, COLUMNS)
        },
    );
    // One by one, since a link between peers is that of two players.
    let series = |&host: &HostId| {
        let (links, mut line_of) = (links(host), vec![None; analysis.capture().links.len()]);
        links.iter().for_each(|it| line_of[it.index()] = Some(0));
        let line = || {
            spec.of_links(analysis.scope(), Layer::Ip, 1, &line_of)
                .remove(0)
        };
        (!links.is_empty())
            .then(|| Series::new(game.name(host), Tint::Host(game.hue(host)), line()))
    };
    let mut chart = Chart::new(
        title,
        None,
        measure.unit(),
        players.iter().filter_map(series).collect(),
    );
    chart.shade_joins(game, &spec, players.iter().flat_map(|&it| links(it)));
    (!chart.series.is_empty()).then_some(chart)
}
