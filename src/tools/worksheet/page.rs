//! The budget worksheet.

use crate::analysis::Measurement;

use crate::base::show;
use crate::base::show::brief;
use crate::page::tables;
use crate::render::{Block, Cell, Page, Table};
use crate::tools::worksheet::Worksheet;

fn population(share: Option<f64>) -> String {
    share.map_or("under 10%".to_owned(), |share| {
        format!("{}%", brief(100.0 * share))
    })
}

pub(crate) fn page(sheet: &Worksheet, analysis: Option<&Measurement>) -> Page {
    let link = brief(sheet.link_kbit_s);
    let mut page = vec![
        Block::Headline(
            None,
            format!(
                "{} kbit/s per client",
                show::fixed(sheet.per_client_kbit_s, 2)
            ),
        ),
        Block::Paragraph(format!(
            "A link of {link} kbit/s, less {} reserved, shared among the host's {}. Of Xbox LIVE consoles in 2007, {} had a faster uplink.",
            brief(sheet.reserve_kbit_s),
            show::counted(sheet.players - 1, "client"),
            population(sheet.population_share)
        )),
    ];
    if let Some(fit) = sheet.measured {
        page.push(Block::Paragraph(format!(
            "This game sends each client a mean of {} kbit/s, and {} in its busiest stretch, which is what the verdict takes. So at most {} fit, the host included. Hosting {} takes {} kbit/s up and {} down with the reserve: \
             {} of the 2007 consoles could host it.",
            show::decimal(fit.per_client_kbit_s),
show::decimal(fit.busiest_kbit_s),
            show::counted(fit.most_players, "player"),
            sheet.players,
            brief(fit.host_up_kbit_s),
            brief(fit.host_down_kbit_s),
            population(fit.population_share)
        )));
    }
    let row = |name: &str, cell: &dyn Fn(f64) -> Cell| {
        [Cell::text(name)]
            .into_iter()
            .chain(sheet.by_players.iter().map(|it| cell(it.1)))
            .collect()
    };
    let mut rows = vec![row("kbit/s each", &|share| Cell::Figure(share, 2))];
    rows.extend(sheet.measured.map(|fit| {
        row("Busiest uses", &|share| {
            Cell::Load(Some(fit.busiest_kbit_s / share))
        })
    }));
    page.push(Block::Table(Table {
        headers: ["Players".to_owned()]
            .into_iter()
            .chain(sheet.by_players.iter().map(|it| it.0.to_string()))
            .collect(),
        rows,
    }));
    if let Some(analysis) = analysis {
        page.push(Block::Heading(format!(
            "Headroom in the busiest second of play, by profile {}",
            analysis.study.profile.description()
        )));
        let cast: Vec<_> = analysis.cast().collect();
        tables::push(&mut page, analysis, tables::HEADROOM, &cast, "host");
    }
    page
}
