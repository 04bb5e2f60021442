//! Pass, fail, or "cannot tell". Having nothing left to judge is never a pass.

use serde::{Deserialize, Serialize};

use super::{Analysis, Measurement, Study};
use crate::base::progress::{Cancelled, Progress};
use crate::base::show;
use crate::base::units::{Nanos, TimeRange, ranges_between, seconds};
use crate::capture::Capture;
use crate::game::{ClassSignal, GameSelection, Headcount, HostId, PLAYTEST_END, Role};
use crate::metrics::Direction;
use crate::rules::Severity;

/// The outcome of a gate: pass, fail, or cannot tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Inconclusive,
    Fail,
}

impl Verdict {
    pub fn of(fails: bool, doubts: &[Doubt]) -> Self {
        match (fails, doubts) {
            (true, _) => Self::Fail,
            (false, []) => Self::Pass,
            (false, _) => Self::Inconclusive,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Inconclusive => "inconclusive",
            Self::Fail => "fail",
        }
    }
}

/// The kind of reason for which a pass cannot be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DoubtKind {
    NoGame,
    Damaged,
    Incomplete,
    Unmatched,
    Expectation,
    Ambiguous,
    NotComparable,
}

impl DoubtKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoGame => "no-game",
            Self::Damaged => "damaged",
            Self::Incomplete => "incomplete",
            Self::Unmatched => "unmatched",
            Self::Expectation => "expectation",
            Self::Ambiguous => "ambiguous",
            Self::NotComparable => "not-comparable",
        }
    }

    pub fn summary(self) -> &'static str {
        match self {
            Self::NoGame => "no game traffic to check",
            Self::Damaged => "the file is damaged",
            Self::Incomplete => "the capture is incomplete",
            Self::Unmatched => "a setting matches nothing",
            Self::Expectation => "less play than expected",
            Self::Ambiguous => "unsure which is the game",
            Self::NotComparable => "the runs are not alike",
        }
    }
}

/// A reason not to trust a pass, and what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    pub kind: DoubtKind,
    pub message: String,
}

/// The doubts of one analysis.
#[derive(Clone)]
pub(super) struct Doubts {
    always: Vec<Doubt>,
    /// Where the game was a guess: the doubt, and the worst finding under each other guess.
    guess: Option<(Doubt, OtherOutcomes)>,
}

/// Of a file's bytes or a capture's packets, the share that may be lost before its verdict is in doubt.
const TOLERATED_LOSS: f64 = 0.01;
/// Damage at the very end may be one spoilt record, which is about this long at most.
const TOLERATED_TAIL: u64 = 2048;
/// Play runs from a first packet to a last, so it falls a tick or two short of the time that it took.
const SECONDS_OF_GRACE: f64 = 0.5;

impl Analysis {
    /// `fail_on` is the least severity that fails.
    pub fn verdict(&self, fail_on: Severity) -> Verdict {
        Verdict::of(
            self.judgement.worst() >= Some(fail_on),
            &self.doubts(fail_on),
        )
    }

    pub fn doubts(&self, fail_on: Severity) -> Vec<Doubt> {
        let fails = |worst: Option<Severity>| worst >= Some(fail_on);
        let mut doubts = self.doubts.always.clone();
        if let Some((doubt, others)) = &self.doubts.guess
            && others
                .iter()
                .any(|&worst| fails(worst) != fails(self.judgement.worst()))
        {
            doubts.push(doubt.clone());
        }
        doubts
    }
}

impl Doubts {
    /// `worst` is the severity of its gravest finding.
    pub(super) fn of(
        measured: &Measurement,
        worst: Option<Severity>,
        progress: &Progress,
    ) -> Result<Self, Cancelled> {
        let mut always = Vec::new();
        let mut doubt = |kind: DoubtKind, messages: &[String]| {
            always.extend(messages.iter().map(|message| Doubt {
                kind,
                message: show::inert(message),
            }));
        };
        let no_game = no_game(measured);
        doubt(DoubtKind::NoGame, no_game.as_slice());
        doubt(DoubtKind::Damaged, &damage(measured));
        doubt(DoubtKind::Incomplete, &missing_packets(measured.capture()));
        if measured.capture().is_partial() {
            let message = "Only the start of the file has been read so far.";
            doubt(DoubtKind::Damaged, &[message.to_owned()]);
        }
        let mut guess = None;
        if no_game.is_none() {
            doubt(DoubtKind::Unmatched, &unmatched_budgets(measured));
            doubt(
                DoubtKind::Unmatched,
                unmatched_join_limit(measured).as_slice(),
            );
            doubt(DoubtKind::Unmatched, &unmatched_ranges(&measured.study));
            doubt(DoubtKind::Unmatched, &unmatched_messages(&measured.study));
            doubt(DoubtKind::Expectation, expectation(measured).as_slice());
            guess = other_guesses(measured, worst, progress)?;
        }
        Ok(Self { always, guess })
    }
}

fn no_game(measured: &Measurement) -> Option<String> {
    let (capture, game) = (measured.capture(), measured.game());
    let named = &game.corrections.game;
    if measured.game_links().next().is_some() {
        let message = "The capture has no times, so no rate can be judged. Capture again with a tool that records them.";
        return capture.epoch.is_none().then(|| message.to_owned());
    }
    let vpn = capture
        .conversations
        .iter()
        .zip(game.classifications())
        .find(|(_, it)| it.evidence.has(ClassSignal::Vpn) && it.evidence.has(ClassSignal::Steady));
    Some(if capture.frames == 0 {
        "The capture has no packets. Check that the tool ran, and on the game's adapter. If it was made from a Windows \
         .etl trace, convert that with `pktmon etl2pcap` or etl2pcapng: other converters leave it empty."
            .to_owned()
    } else if game.architecture.is_some() {
        let end = show::clock(capture.duration, 1);
        format!(
            "The range and the filter leave no game traffic. The capture ends at {end}: widen the range, or loosen the filter."
        )
    } else if !named.processes.is_empty() && !capture.knows_processes() {
        "The game is named by its program, but this file names no programs. Give `--game` a port or an address."
            .to_owned()
    } else if !named.is_empty() {
        "No conversation matches what `--game` or [game] names. Check it against the list of links."
            .to_owned()
    } else if let Some((conversation, _)) = vpn {
        format!(
            "No game was found, but a VPN ({}) sends steadily. If the game runs inside it, capture on the VPN's own adapter.",
            capture.protocol_name(conversation.first)
        )
    } else if let Some(streams) = game.also_steady(capture) {
        format!(
            "No game was found, but this is steady: {streams}. {}",
            game.how_to_settle(capture)
        )
    } else {
        "No game was found. Check that the playtest ran, and that the capture is of its adapter. If the game is among \
         the links, name it with `--game PORT`."
            .to_owned()
    })
}

fn damage(measured: &Measurement) -> Vec<String> {
    let mut messages = Vec::new();
    for file in &measured.capture().files {
        let lost = file.lost_bytes as f64 / file.len as f64;
        let name = &file.name;
        if file.corruption.is_some() {
            messages.push(format!(
                "The archive {name} is damaged, so what it held may be wrong or missing. Copy it again."
            ));
        } else if lost > TOLERATED_LOSS {
            let share = show::percent(lost);
            messages.push(format!(
                "{share} of {name} could not be read, and may hide a fault. Copy the file again, or capture again."
            ));
        } else if file.lost_tail > TOLERATED_TAIL {
            messages.push(format!("{name} ends in damage, so there is no telling how much is missing. Copy the file again, or capture again."));
        }
    }
    messages
}

fn missing_packets(capture: &Capture) -> Vec<String> {
    let gap = capture.gap().map(|reason| {
        format!("The recording is incomplete: {reason}. What it lacks may hide a fault.")
    });
    let dropped = capture.dropped_by_tool as f64;
    let share = dropped / (dropped + capture.frames as f64);
    let drops = (share > TOLERATED_LOSS).then(|| {
        format!(
            "The capture tool dropped {} of the packets, which may hide a fault. Capture again, with a capture filter for the game's port.",
            show::percent(share)
        )
    });
    gap.into_iter().chain(drops).collect()
}

/// The budgets that the user wrote, or gave as flags, and that no host in scope is held to.
fn unmatched_budgets(measured: &Measurement) -> Vec<String> {
    let (game, file) = (measured.game(), &measured.study.profile.file);
    let any_plays = |direction: Direction, is_meant: &dyn Fn(HostId) -> bool| {
        game.cast().any(|host| {
            is_meant(host)
                && measured
                    .rates
                    .game(host, direction)
                    .is_some_and(|traffic| traffic.ip_bytes + traffic.join_bytes > 0)
        })
    };
    let mut messages = Vec::new();
    for direction in Direction::BOTH {
        let (way, noun) = (direction as usize, direction.noun());
        let by_role = [
            (
                "server",
                file.budget.server()[way],
                Role::is_hub as fn(Role) -> bool,
            ),
            ("player", file.budget.player()[way], Role::is_player),
        ];
        for (who, budget, is_meant) in by_role {
            if budget.is_some() && !any_plays(direction, &|host| is_meant(game.host(host).role)) {
                messages.push(format!(
                    "The budget for a {who}'s {noun} applies to nothing: there is no such traffic in scope. Remove it, or set \
                     the host's role under [[hosts]]."
                ));
            }
        }
        for own in file
            .hosts
            .iter()
            .filter(|own| [own.up, own.down][way].is_some())
        {
            if !any_plays(direction, &|host| own.address.matches(game.host(host).end)) {
                let address = own.address;
                messages.push(format!("The budget for the {noun} of {address} applies to nothing: no such host plays in scope. Check the address."));
            }
        }
    }
    messages
}

fn unmatched_join_limit(measured: &Measurement) -> Option<String> {
    let budget = &measured.study.profile.policy.budget;
    budget.max_join_seconds.or(budget.max_join_kb)?;
    let mut joins = measured
        .sessions()
        .filter_map(|(_, session)| session.join.as_ref());
    let has_join = joins.any(|join| !join.range.intersection(measured.range).is_empty());
    let message = "The limit on joining applies to nothing: nobody is seen to join. Start the capture before the players.";
    (!has_join && !measured.capture().is_live()).then(|| message.to_owned())
}

fn unmatched_messages(study: &Study) -> Vec<String> {
    let is_sent = |name: &&String| {
        let mut ledgers = study
            .game
            .judged_links
            .iter()
            .filter_map(|&link| study.capture.ledger(link));
        ledgers.any(|ledger| {
            ledger
                .kinds
                .messages()
                .any(|(_, known)| known.eq_ignore_ascii_case(name))
        })
    };
    let unmatched = study
        .profile
        .policy
        .message_budgets
        .keys()
        .filter(|name| !is_sent(name));
    unmatched.map(|name| format!("The message {name} has a budget, but the game sent none by that name. `wiregrove messages` lists the names.")).collect()
}

fn unmatched_ranges(study: &Study) -> Vec<String> {
    let has_game = |range| {
        study
            .game
            .game_links()
            .any(|link| !study.capture.packets_of(link).within(range).is_empty())
    };
    // One that was marked in this very capture cannot be a mistake, though it may be a menu with no game.
    let marked = study.capture.named_ranges();
    let empty = study
        .profile
        .file
        .ranges
        .iter()
        .filter(|named| marked.iter().all(|(name, _)| *name != named.name))
        .filter(|named| !study.capture.is_live() && !has_game(named.range()));
    let end = show::clock(study.capture.duration, 0);
    empty
        .map(|named| format!("The range {} ({}) holds no game traffic, and the capture ends at {end}. Check its times, and that the playtest lasted.", named.name, show::range(named.range())))
        .collect()
}

fn expectation(measured: &Measurement) -> Option<String> {
    let expect = measured.study.profile.file.expect;
    if expect == Default::default() {
        return None;
    }
    let (headcount, players) = (
        measured.rates.play.headcount(measured.scope()),
        expect.players.unwrap_or(1),
    );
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

/// The gravest finding under each other guess at the game.
type OtherOutcomes = Vec<Option<Severity>>;

/// Checks the rules again with the steady streams that were passed over.
fn other_guesses(
    measured: &Measurement,
    worst: Option<Severity>,
    progress: &Progress,
) -> Result<Option<(Doubt, OtherOutcomes)>, Cancelled> {
    let (capture, game) = (measured.capture(), measured.game());
    let Some(streams) = game.also_steady(capture) else {
        return Ok(None);
    };
    let mut selections = Vec::new();
    if worst < Some(Severity::Error) {
        selections.push(GameSelection::EverySteadyStream);
    }
    if worst >= Some(Severity::Warning) && !game.is_certain() {
        selections.push(GameSelection::OnlyTheOtherStreams);
    }
    let mut worsts = Vec::new();
    for game_selection in selections {
        let other = measured
            .study
            .with_selection(game_selection)
            .measure(measured.asked, measured.shown.clone());
        worsts.push(other.check_rules(progress)?.worst());
    }
    let message = format!(
        "The verdict turns on whether another steady stream is the game: {streams}. {}",
        game.how_to_settle(capture)
    );
    let kind = DoubtKind::Ambiguous;
    Ok(Some((Doubt { kind, message }, worsts)))
}
