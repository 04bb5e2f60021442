//! The game at other player counts, and its bill.

use super::growth::ObservedGrowth;
use crate::base::show;
use crate::base::show::brief;
use crate::metrics::budget::Budget;
use crate::render::{Block, Cell, Chart, Page, Series, Table, Tint};
use crate::tools::projection::{GrowthModel, ProjectedRow, Projection};

/// What the growth rests on.
fn basis(projection: &Projection) -> String {
    let [down, up] = projection.per_player.map(|[constant, each]| {
        format!(
            "{} + {} x players",
            show::decimal(constant),
            show::fixed(each, 2)
        )
    });
    let (captures, measured) = (projection.measured.len(), projection.measured[0]);
    match projection.growth {
        GrowthModel::Linear if projection.is_open && measured.match_size.is_none() => {
            "The capture shows one player's link, and not how many were in its match. These figures keep that link as it is, \
             which is the least that a larger match needs. `--match-players N` gives the rest.".to_owned()
        }
        GrowthModel::Linear if projection.is_open => {
            "The capture does not show how a player's link grows. It stays as measured with linear growth, and grows with \
             the players if snapshots describe them all. Captures at two player counts settle it.".to_owned()
        }
        GrowthModel::Linear => {
            "Assumes linear growth: each player's link stays as measured, so a server's traffic grows as n.".to_owned()
        }
        GrowthModel::Quadratic if matches!(measured.observed, Some(ObservedGrowth::Messages { .. })) => {
            format!("Growth is quadratic: each tick brings a message for each player, so a client gets {down} kbit/s.")
        }
        GrowthModel::Quadratic => {
            format!("Assumes quadratic growth: snapshots describe every player, so a client gets {down} kbit/s.")
        }
        GrowthModel::Fitted if captures == 1 => {
            format!("Growth is fitted to the player counts within the capture: a client gets {down} kbit/s.")
        }
        GrowthModel::Fitted => {
            format!("Growth is fitted to {captures} captures: a client gets {down} kbit/s and sends {up}.")
        }
    }
}

fn table(projection: &Projection) -> Block {
    let fits = |fits: Option<bool>| {
        Cell::text(fits.map_or(show::NOT_MEASURED, |fits| if fits { "yes" } else { "no" }))
    };
    let row = |it: &ProjectedRow| {
        let rates = [it.server_up, it.server_down, it.client_up, it.client_down].map(Cell::decimal);
        [Cell::count(it.players)]
            .into_iter()
            .chain(rates)
            .chain([
                fits(it.client_server_fits),
                Cell::decimal(it.peer_each_way),
                fits(it.peer_to_peer_fits),
            ])
            .collect()
    };
    let headers = [
        "Players",
        "Server out\nkbit/s",
        "Server in\nkbit/s",
        "Client out\nkbit/s",
        "Client in\nkbit/s",
        "Within\nbudget",
        "As peers\nkbit/s",
        "Within\nbudget",
    ];
    Block::Table(Table::new(&headers, projection.rows.iter().map(row)))
}

/// One figure, or where the growth is open, the range from linear to quadratic.
fn either(
    projection: &Projection,
    figure: impl Fn(&Projection) -> f64,
    show: impl Fn(f64) -> String,
) -> String {
    let own = figure(projection);
    let other = projection.if_quadratic.as_deref().map_or(own, figure);
    match [own.min(other), own.max(other)].map(show) {
        [least, most] if least == most => least,
        [least, most] => format!("{least} to {most}"),
    }
}

pub(crate) fn page(projection: &Projection, budget: Budget) -> Page {
    let (measured, chosen) = (projection.measured[0], projection.chosen);
    let (sender, destinations) = if measured.is_peer_to_peer {
        ("each peer", measured.players - 1)
    } else {
        ("the server", measured.players)
    };
    let is_unsized = projection.is_open && measured.match_size.is_none();
    let headline = match chosen.players {
        1 if is_unsized => format!(
            "For each player like this one, a server sends {} kbit/s",
            brief(chosen.server_up)
        ),
        players => format!(
            "At {}, a server sends {}{} kbit/s, or each peer {}",
            show::counted(players, "player"),
            if is_unsized { "at least " } else { "" },
            either(projection, |it| it.chosen.server_up, brief),
            brief(chosen.peer_each_way)
        ),
    };
    let mut page = vec![
        Block::Headline(None, headline),
        Block::Paragraph(format!(
            "{} As peers, each player sends what a client sends to every other. A server is not one of the players. The figures are means, but a count is within budget only if its busiest stretch is, as in the verdict.",
            basis(projection)
        )),
    ];
    match &projection.if_quadratic {
        Some(other) => page.extend([
            Block::Heading("With linear growth".to_owned()),
            table(projection),
            Block::Heading("With quadratic growth".to_owned()),
            table(other),
        ]),
        None => page.push(table(projection)),
    }
    page.extend([
        Block::Paragraph(format!(
            "In this match {sender} sends {} messages a second x {} x {} bytes = {} kbit/s.",
            brief(measured.down.pkt_s),
            show::counted(destinations, "destination"),
            brief(measured.down.kbit_s * 125.0 / measured.down.pkt_s.max(1e-9)),
            brief(measured.down.kbit_s * f64::from(destinations))
        )),
        Block::Paragraph(format!(
            "A server sends {} GB per player-hour. With {} concurrent players at ${} a GB, that is {} a month.",
            either(projection, |it| it.gb_per_player_hour, |gb| show::fixed(gb, 4)),
            brief(projection.concurrent),
            projection.price_per_gb,
            either(projection, |it| it.monthly_bill, show::dollars),
        )),
        Block::Charts(charts(projection, budget)),
    ]);
    page
}

fn charts(projection: &Projection, budget: Budget) -> Vec<Chart> {
    let line = |name: &str, tint: Tint, rate: fn(&ProjectedRow) -> f64| {
        let rows = projection.rows.iter();
        let points = rows.map(|it| [it.players.into(), rate(it)]);
        Series::new(name, tint, points.collect())
    };
    let counts = || {
        projection
            .rows
            .iter()
            .map(|it| (it.players.into(), it.players.to_string()))
    };
    let chart = |title: &str, series| Chart {
        stops: counts().collect(),
        ..Chart::new(title, Some("players"), "kbit/s", series)
    };
    let out = line("server out", Tint::After, |it| it.server_up);
    let r#in = line("server in", Tint::Third, |it| it.server_down);
    let peer = line("each peer, each way", Tint::After, |it| it.peer_each_way);
    let mut of_server = vec![out, r#in];
    of_server.extend(projection.if_quadratic.as_ref().map(|other| {
        let points = other
            .rows
            .iter()
            .map(|it| [it.players.into(), it.server_up]);
        Series::new("server out, if quadratic", Tint::Before, points.collect())
    }));
    vec![
        chart("Client-server", of_server).with_budget(budget.server_up),
        chart("Peer-to-peer", vec![peer]).with_budget(budget.player_up),
    ]
}
