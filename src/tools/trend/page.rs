//! A trend as a page, and as JSON.

use serde_json::{Value, json};

use super::{Creep, Trend, TrendLimits, TrendRun, TrendStep};
use crate::analysis::Heading;
use crate::base::show;
use crate::base::show::brief;
use crate::game::HostColour;
use crate::metrics::Direction;
use crate::page::parts::{MAX_ROWS, push_table};
use crate::render::{Block, Cell, Chart, Page, Series, Table, Tint};

const MOST_LINES: usize = 8;

fn cause(message: &Option<super::Culprit>) -> String {
    message.as_ref().map_or(String::new(), |it| {
        let field = it
            .field
            .as_ref()
            .map_or(String::new(), |field| format!(", mostly in {field}"));
        format!(
            " Of that, {} made up {} kbit/s{field}.",
            it.name,
            brief(it.kbit_s.abs())
        )
    })
}

/// Such as "each player's download crept up by 23%".
fn crept(creep: &Creep) -> String {
    let noun = creep.direction.map_or("bandwidth", Direction::noun);
    let way = if creep.percent > 0.0 { "up" } else { "down" };
    format!(
        "each player's {noun} crept {way} by {}%",
        show::decimal(creep.percent.abs())
    )
}

fn sentence(trend: &Trend, step: &TrendStep) -> String {
    let night = &trend.nights[step.night];
    let verb = if step.change_percent > 0.0 {
        "rose"
    } else {
        "fell"
    };
    let cause = cause(&step.message);
    let passing = if step.is_passing {
        " The next run was back at the old level."
    } else {
        ""
    };
    let size = format!("{}%", show::decimal(step.change_percent.abs()));
    format!(
        "In {}, each player's {} {verb} by {size}, from {} to {} kbit/s.{cause}{passing}",
        night.name,
        step.direction.map_or("bandwidth", Direction::noun),
        brief(step.kbit_s[0]),
        brief(step.kbit_s[1])
    )
}

/// The runs' names for an axis: without the words that all of them start or end with.
fn short_names(trend: &Trend) -> Vec<String> {
    const LONGEST: usize = 16;
    let mut names: Vec<&str> = trend.nights.iter().map(|it| it.name.as_str()).collect();
    let is_joint = |letter: char| !letter.is_alphanumeric();
    let shared = |names: &[&str], word: &dyn Fn(&str) -> Option<String>| {
        let first = word(names.first()?)?;
        names
            .iter()
            .all(|it| word(it).as_ref() == Some(&first) && it.len() > first.len())
            .then_some(first.len())
    };
    while let Some(len) = shared(&names, &|it| Some(it[it.rfind(is_joint)?..].to_owned())) {
        names.iter_mut().for_each(|it| *it = &it[..it.len() - len]);
    }
    while let Some(len) = shared(&names, &|it| {
        it.split_inclusive(is_joint)
            .next()
            .filter(|word| !word.starts_with(char::is_numeric))
            .map(str::to_owned)
    }) {
        names.iter_mut().for_each(|it| *it = &it[len..]);
    }
    names
        .into_iter()
        .map(|it| it.chars().take(LONGEST).collect())
        .collect()
}

fn charts(trend: &Trend) -> Vec<Chart> {
    let line = |name: &str, tint: Tint, value: &dyn Fn(&TrendRun) -> Option<f64>| {
        let nights = trend.nights.iter().zip(1_u32..);
        let points = nights.map(|(it, number)| [number.into(), value(it).unwrap_or(f64::NAN)]);
        Series::new(name, tint, points.collect())
    };
    let stops: Vec<_> = (1_u32..).map(f64::from).zip(short_names(trend)).collect();
    let chart = |title: &str, series: Vec<Series>| Chart {
        stops: stops.clone(),
        ..Chart::new(title, Some("build"), "kbit/s", series)
    };
    let mut mean = chart(
        "The mean player",
        vec![
            line("in and out", Tint::After, &|night| Some(night.per_player)),
            line("top of the usual spread", Tint::Before, &|night| {
                Some(night.level * (1.0 + trend.band))
            }),
            line("its bottom", Tint::Before, &|night| {
                Some(night.level / (1.0 + trend.band))
            }),
        ],
    );
    mean.marks.extend(trend.steps.iter().map(|step| {
        (
            show::change(Some(step.change_percent)),
            step.night as f64 + 1.0,
        )
    }));
    let seats = trend.nights.iter().map(|night| night.players.len()).max();
    let seats = seats.unwrap_or(0).min(MOST_LINES);
    let each_player = |way: Direction| {
        let own = |seat: usize| {
            line(
                &format!("Player {}", seat + 1),
                Tint::Host(HostColour::Player(seat as u32)),
                &|night| Some(night.players.get(seat)?[way as usize]),
            )
        };
        chart(
            &format!("Each player's {}", way.noun()),
            (0..seats).map(own).collect(),
        )
    };
    let peaks = chart(
        "The busiest second",
        vec![
            line("of a server", Tint::After, &|night| night.peaks[1]),
            line("of a player", Tint::Third, &|night| night.peaks[0]),
        ],
    );

    let mut costs: std::collections::BTreeMap<&(Heading, String), f64> = Default::default();
    for (name, kbit_s) in trend.nights.iter().flat_map(|night| &night.messages) {
        *costs.entry(name).or_default() += kbit_s;
    }
    let mut names: Vec<&(Heading, String)> = costs
        .keys()
        .copied()
        .filter(|name| !name.1.starts_with('('))
        .collect();
    names.sort_by(|a, b| costs[b].total_cmp(&costs[a]));
    let own = |(rank, name): (usize, &&(Heading, String))| {
        line(
            &format!("{} {}", name.1, name.0),
            Tint::Message(rank),
            &|night| {
                (!night.messages.is_empty())
                    .then(|| night.messages.get(*name).copied().unwrap_or(0.0))
            },
        )
    };
    let messages = chart(
        "The costliest messages, for each player",
        names.iter().take(5).enumerate().map(own).collect(),
    );
    [
        mean,
        messages,
        each_player(Direction::In),
        each_player(Direction::Out),
        peaks,
    ]
    .into_iter()
    .filter(|chart| !chart.series.is_empty())
    .collect()
}

fn headline(trend: &Trend) -> String {
    let runs = show::counted(trend.nights.len(), "run");
    let sound = trend.nights.iter().filter(|night| night.doubt.is_none());
    let stepped = match &trend.steps[..] {
        [] if sound.count() < 2 => {
            return format!("Of {runs}, fewer than two count, so there is no trend");
        }
        [] => "none".to_owned(),
        [only] => trend.nights[only.night].name.clone(),
        several => several.len().to_string(),
    };
    match trend.creeps.iter().find(|it| it.is_plain) {
        Some(creep) if trend.steps.is_empty() => format!("Over {runs}, {}", crept(creep)),
        Some(creep) => format!(
            "Of {runs}, {stepped} stepped out, and besides {}",
            crept(creep)
        ),
        None => format!("Of {runs}, {stepped} stepped out of the usual spread"),
    }
}

pub(crate) fn page(trend: &Trend, limits: TrendLimits) -> Page {
    let mut page = match trend.judge(limits) {
        Some((verdict, doubts)) => crate::page::parts::lead(verdict, headline(trend), &doubts),
        None => vec![Block::Headline(None, headline(trend))],
    };
    let is_told =
        |it: &&Creep| it.is_plain || limits.max_creep.is_some_and(|most| it.percent > most);
    for creep in trend
        .creeps
        .iter()
        .filter(|it| it.direction.is_some())
        .filter(is_told)
    {
        let words = format!(
            "{}, from the first run to the last.{}",
            crept(creep),
            cause(&creep.message)
        );
        page.push(Block::Paragraph(show::capitalised(&words)));
    }
    for step in &trend.steps {
        page.push(Block::Paragraph(sentence(trend, step)));
    }
    let band = show::percent(trend.band);
    page.push(Block::Remark(match trend.knows_spread {
        true => format!("The usual spread is {band} on each side of the level of the runs before."),
        false => format!("So few runs show no spread of their own, so {band} is assumed."),
    }));
    for (most, what) in [
        (limits.max_creep, "creep, in all and in each direction"),
        (limits.max_step, "a step that lasts"),
    ] {
        page.extend(
            most.map(|_| Block::Remark(format!("The limit is {} for {what}.", show::change(most)))),
        );
    }
    let doubtful = trend
        .nights
        .iter()
        .filter_map(|night| Some(format!("{} does not count: {}.", night.name, night.doubt?)));
    page.extend(doubtful.map(Block::Doubt));
    page.push(Block::Charts(charts(trend)));

    let row = |(position, night): (usize, &TrendRun)| {
        let start = night.start.map(|start| {
            start
                .to_zoned_datetime(jiff::tz::TimeZone::system())
                .strftime("%Y-%m-%d %H:%M")
                .to_string()
        });
        vec![
            Cell::count(position + 1),
            Cell::text(&night.name),
            Cell::text(start.unwrap_or_default()),
            Cell::count(night.players.len()),
            Cell::decimal(night.kbit_s),
            Cell::decimal(night.per_player),
            Cell::decimal(night.peaks[0]),
            trend
                .steps
                .iter()
                .find(|step| step.night == position)
                .map_or(Cell::Figures(String::new()), |step| {
                    Cell::Change(Some(step.change_percent))
                }),
        ]
    };
    let earlier = trend.nights.len().saturating_sub(MAX_ROWS);
    let newest = trend.nights.iter().enumerate().skip(earlier);
    let headers = [
        "Run",
        "Name",
        "Start",
        "Players",
        "All\nkbit/s",
        "Each\nkbit/s",
        "Player's peak\nkbit/s",
        "Step",
    ];
    push_table(
        &mut page,
        Table::new(&headers, newest.map(row)),
        trend.nights.len(),
        "earlier run",
    );
    page
}

pub(crate) fn json(trend: &Trend, limits: TrendLimits) -> Value {
    let run = |night: &TrendRun| {
        json!({
            "name": night.name, "start": night.start.map(|start| start.to_string()), "kbit_s": night.kbit_s, "player_kbit_s": night.per_player,
            "players": night.players.len(), "player_peak_kbit_s": night.peaks[0], "server_peak_kbit_s": night.peaks[1], "doubt": night.doubt,
        })
    };
    let step = |step: &TrendStep| {
        json!({
            "name": trend.nights[step.night].name, "direction": step.direction, "change_percent": step.change_percent,
            "message_type": step.message.as_ref().map(|it| &it.name), "field": step.message.as_ref().map(|it| &it.field), "message": sentence(trend, step),
        })
    };
    let creep = |creep: &Creep| {
        let (name, field) = creep
            .message
            .as_ref()
            .map(|it| (&it.name, &it.field))
            .unzip();
        json!({ "direction": creep.direction, "creep_percent": creep.percent, "message_type": name, "field": field })
    };
    let (both, each): (Vec<_>, Vec<_>) = trend.creeps.iter().partition(|it| it.direction.is_none());
    let (verdict, doubts) = trend.judge(limits).unzip();
    json!({
        "verdict": verdict,
        "doubts": doubts.unwrap_or_default(),
        "runs": trend.nights.iter().map(run).collect::<Vec<_>>(),
        "steps": trend.steps.iter().map(step).collect::<Vec<_>>(),
        "spread_percent": 100.0 * trend.band,
        "creep_percent": both.first().map(|it| it.percent),
        "creeps": each.into_iter().map(creep).collect::<Vec<_>>(),
    })
}
