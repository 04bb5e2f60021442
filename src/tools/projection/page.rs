//! The game at other player counts, and its bill.

use crate::base::show;
use crate::base::show::brief;
use crate::metrics::budget::Budget;
use crate::render::{Block, Cell, Chart, Page, Series, Table, Tint};
use crate::tools::projection::{GrowthModel, ProjectedRow, Projection};

pub(crate) fn page(projection: &Projection, budget: Budget) -> Page {
    let (measured, chosen) = (projection.measured[0], projection.chosen);
    let [down, up] = projection.per_player.map(|[constant, each]| {
        format!(
            "{} + {} x players",
            show::decimal(constant),
            show::fixed(each, 2)
        )
    });
    let growth = match projection.growth {
        GrowthModel::Linear => {
            "Assumes linear growth: each player's link stays as measured, so a server's traffic grows as n.".to_owned()
        }
        GrowthModel::Quadratic => {
            format!("Assumes quadratic growth: snapshots describe every player, so a client gets {down} kbit/s.")
        }
        GrowthModel::Fitted => format!(
            "Growth is fitted to {} captures: a client gets {down} kbit/s and sends {up}.",
            projection.measured.len()
        ),
    };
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

    let (sender, destinations) = if measured.is_peer_to_peer {
        ("each peer", measured.players - 1)
    } else {
        ("the server", measured.players)
    };
    vec![
        Block::Headline(
            None,
            format!(
                "At {}, a server sends {} kbit/s, or each peer {}",
                show::counted(chosen.players, "player"),
                brief(chosen.server_up),
                brief(chosen.peer_each_way)
            ),
        ),
        Block::Paragraph(format!(
            "{growth} As peers, each player sends what a client sends to every other. A server is not one of the players. The figures are means, but a count is within budget only if its busiest stretch is, as in the verdict."
        )),
        Block::Table(Table::new(&headers, projection.rows.iter().map(row))),
        Block::Paragraph(format!(
            "In this match {sender} sends {} messages a second x {} x {} bytes = {} kbit/s.",
            brief(measured.down.pkt_s),
            show::counted(destinations, "destination"),
            brief(measured.down.kbit_s * 125.0 / measured.down.pkt_s.max(1e-9)),
            brief(measured.down.kbit_s * f64::from(destinations))
        )),
        Block::Paragraph(format!(
            "A server sends {} GB per player-hour. With {} concurrent players at ${} a GB, that is ${} a month.",
            show::fixed(projection.gb_per_player_hour, 4),
            brief(projection.concurrent),
            projection.price_per_gb,
            if projection.monthly_bill < 100.0 {
                show::fixed(projection.monthly_bill, 2)
            } else {
                brief(projection.monthly_bill)
            }
        )),
        Block::Charts(charts(projection, budget)),
    ]
}

fn charts(projection: &Projection, budget: Budget) -> Vec<Chart> {
    let line = |name: &str, tint: Tint, rate: fn(&ProjectedRow) -> f64| {
        let rows = projection.rows.iter();
        let points = rows.map(|it| [it.players.into(), rate(it)]);
        Series::new(name, tint, points.collect())
    };
    let chart = |title: &str, series| Chart::new(title, Some("players"), "kbit/s", series);
    let out = line("server out", Tint::After, |it| it.server_up);
    let r#in = line("server in", Tint::Third, |it| it.server_down);
    let peer = line("each peer, each way", Tint::After, |it| it.peer_each_way);
    vec![
        chart("Client-server", vec![out, r#in]).with_budget(budget.server_up),
        chart("Peer-to-peer", vec![peer]).with_budget(budget.player_up),
    ]
}
