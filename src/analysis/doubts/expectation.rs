//! Whether as many played, and for as long, as the user expects.

use crate::analysis::{Doubt, DoubtKind, Measurement};
use crate::base::show;
use crate::base::units::{Nanos, TimeRange, ranges_between, seconds};
use crate::game::{Headcount, PLAYTEST_END};

/// Play runs from a first packet to a last, so it falls a tick or two short of the time that it took.
const SECONDS_OF_GRACE: f64 = 0.5;

pub(super) fn doubt(measured: &Measurement) -> Option<Doubt> {
    let mut message = shortfall(measured)?;
    let mut sessions = measured.sessions().map(|it| it.1);
    if let Some((player, time)) = sessions.find_map(|it| Some((it.player, *it.starved.first()?))) {
        let (name, time) = (measured.game().name(player), show::range(time));
        message += &format!(" {name} was sent only keep-alives at {time}, which does not count.");
    }
    Some(Doubt::new(DoubtKind::Expectation, &message))
}

fn shortfall(measured: &Measurement) -> Option<String> {
    let expect = measured.study.profile.file.expect;
    if expect == Default::default() {
        return None;
    }
    let (headcount, players) = (measured.attendance(), expect.players.unwrap_or(1));
    if headcount.most_at_once() < players {
        let (seen, expected) = (
            show::counted(headcount.most_at_once(), "player"),
            show::count(players),
        );
        return Some(format!(
            "At most {seen} played at once, of {expected} expected. See in the Players table why the others did not, and run the playtest again."
        ));
    }
    let Some(expected) = expect.seconds else {
        let loss = lost_player(measured, &headcount, players)?;
        return Some(format!(
            "{loss}, before the playtest's end. See the Players table, and run the playtest again."
        ));
    };
    // A live capture holds only its newest minute.
    let lasted = seconds(measured.capture().start + headcount.time_with(players));
    let who = if players > 1 {
        format!("{players} players played at once")
    } else {
        "Play went on".to_owned()
    };
    (lasted + SECONDS_OF_GRACE < expected).then(|| format!(
        "{who} for {} s, of {} expected. Look for a crash, a slow join or players who dropped, and run the playtest again.",
        show::brief(lasted),
        show::brief(expected)
    ))
}

/// In words, a player who was dropped, or the time from which too few played on.
fn lost_player(measured: &Measurement, headcount: &Headcount, players: u32) -> Option<String> {
    let mut sessions = measured.sessions().map(|it| it.1);
    if let Some(lost) =
        sessions.find(|it| it.outcome.is_dropped && measured.range.contains(it.outcome.end))
    {
        let (name, time) = (
            measured.game().name(lost.player),
            show::clock(lost.outcome.end, 0),
        );
        return Some(format!("{name} was lost at {time}"));
    }
    let (enough, anybody) = (headcount.with(players), headcount.with(1));
    let since_all_came = TimeRange::new(enough.first()?.start, anybody.last()?.end);
    let played = |lack: &TimeRange| {
        anybody
            .iter()
            .map(|it| it.intersection(*lack).len())
            .sum::<Nanos>()
    };
    let lack = ranges_between(since_all_came, &enough).find(|lack| played(lack) > PLAYTEST_END)?;
    Some(format!(
        "Fewer than {players} played from {} on",
        show::clock(lack.start, 0)
    ))
}
