//! The Players table: a row for each session, with each player's together.

use std::cmp::Reverse;

use super::brief::Section;
use super::parts::{MAX_ROWS, push_table};
use super::tables::host_cell;
use crate::analysis::Analysis;
use crate::base::show;
use crate::base::units::{SECOND, seconds};
use crate::game::Session;
use crate::render::{Block, Cell, Page, Table};

pub(crate) const HEADERS: [&str; 10] = [
    "Player",
    "Session",
    "Joined",
    "To play\ns",
    "Join\nkB",
    "RTT\nms",
    "Network\nms",
    "Loss\n%",
    "Budget\n%",
    "Left",
];

/// Positions among the game's sessions, by player and then by time.
pub(crate) fn rows(analysis: &Analysis) -> Vec<usize> {
    let mut sessions: Vec<_> = analysis.sessions().collect();
    sessions.sort_by_key(|(_, session)| session.player);
    sessions.into_iter().map(|(position, _)| position).collect()
}

pub(crate) fn row(analysis: &Analysis, position: usize) -> Vec<Cell> {
    let session = &analysis.game().sessions[position];
    let join = session.join.as_ref();
    let to_play = join
        .and(session.play_start())
        .map(|time| seconds(time - session.span.start));
    let figure = |value: Option<f64>, places| Cell::Figure(value.unwrap_or(f64::NAN), places);
    let healths = || session.all_links().map(|link| analysis.health(link));
    let loss = healths().filter_map(|it| it.loss_share()).reduce(f64::max);
    let share = analysis
        .game()
        .is_in_cast(session.player)
        .then(|| analysis.worst_budget_share(session.player));
    vec![
        host_cell(analysis, session.player),
        Cell::count(position as u32 + 1),
        Cell::Figures(join.map_or("before".to_owned(), |it| show::clock(it.range.start, 1))),
        figure(to_play, 1),
        figure(join.map(|it| it.bytes as f64 / 1000.0), 1),
        figure(analysis.rtt_ms(session.player), 1),
        Cell::Figures(
            analysis
                .healths
                .network_rtt_ms(session.player)
                .map_or(show::NOT_MEASURED.to_owned(), network_words),
        ),
        figure(loss.map(|it| 100.0 * it), 1),
        figure(share.flatten().map(|it| 100.0 * it), 0),
        Cell::Text(left(session)),
    ]
}

/// Rounded outward, so that it still holds the truth.
pub(crate) fn network_words([least, most]: [f64; 2]) -> String {
    format!(
        "{}-{}",
        show::fixed(least.floor(), 0),
        show::fixed(most.ceil(), 0)
    )
}

/// When and how it ended, and whether it played at all.
fn left(session: &Session) -> String {
    let idled = session.plays.is_empty() && !session.outcome.has_failed;
    let how = session.ending_words() + if idled { ", never played" } else { "" };
    match session.outcome.ending {
        crate::game::Ending::Open => how,
        _ => format!("{}, {how}", show::clock(session.outcome.end, 1)),
    }
}

/// A sentence on the longest download, and what bounded it, unless that took under a second.
pub(crate) fn longest_join(analysis: &Analysis) -> Option<String> {
    let joins = analysis
        .sessions()
        .filter_map(|(_, it)| Some((it, it.join.as_ref()?.duration(), it.download()?)));
    let (session, took, download) = joins.filter(|it| it.1 >= SECOND).max_by_key(|it| it.1)?;
    let costliest = crate::metrics::messages::costliest_of_join(analysis.scope(), session);
    let names: Vec<String> = costliest.into_iter().map(|it| it.0.to_owned()).collect();
    let types = if names.is_empty() {
        String::new()
    } else {
        format!(" Costliest: {}.", show::listed(&names))
    };
    Some(format!(
        "The longest join, {}'s, took {}, bounded by {}.{types}",
        analysis.game().name(session.player),
        show::duration(took),
        download.bound
    ))
}

/// Who was dropped or turned away comes first, and then who lost most or waited longest.
fn rank(analysis: &Analysis, position: usize) -> impl Ord + use<> {
    let session = &analysis.game().sessions[position];
    let loss = session
        .all_links()
        .filter_map(|it| analysis.health(it).loss_share());
    let percent = (100.0 * loss.fold(0.0, f64::max)) as u32;
    let round_trip = analysis.rtt_ms(session.player).unwrap_or(0.0) as u32;
    Reverse((
        session.outcome.is_dropped || session.outcome.has_failed,
        percent,
        round_trip,
    ))
}

fn table(analysis: &Analysis, sessions: Vec<usize>) -> Table {
    Table::new(&HEADERS, sessions.into_iter().map(|at| row(analysis, at)))
}

pub(crate) fn section(analysis: &Analysis) -> Section {
    const INFERRED: &str = "Loss and round trips rest on an inferred header.";
    let is_inferred = analysis
        .game_links()
        .any(|it| analysis.health(it).is_inferred);
    let rank = |at| rank(analysis, at);
    Section::of_rows(&rows(analysis), "session", rank, |it| table(analysis, it))
        .headed("Players")
        .ending_with(Vec::from_iter(
            is_inferred.then(|| Block::Remark(INFERRED.to_owned())),
        ))
}

/// Where there are too many to list, the worst off come first.
pub(crate) fn push(page: &mut Page, analysis: &Analysis) {
    let mut sessions = rows(analysis);
    let all = sessions.len();
    if all == 0 {
        return;
    }
    if all > MAX_ROWS {
        sessions.sort_by_cached_key(|&at| rank(analysis, at));
        sessions.truncate(MAX_ROWS);
    }
    page.push(Block::Heading("Players".to_owned()));
    push_table(page, table(analysis, sessions), all, "session");
    page.extend(longest_join(analysis).map(Block::Remark));
}
