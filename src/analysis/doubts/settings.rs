//! Settings of the user's that apply to nothing.

use crate::analysis::{Doubt, DoubtKind, Measurement, Study};
use crate::base::show;
use crate::game::{HostId, Role};
use crate::metrics::Direction;

pub(super) fn doubts(measured: &Measurement) -> Vec<Doubt> {
    let mut messages = unmatched_budgets(measured);
    messages.extend(unmatched_join_limit(measured));
    messages.extend(unmatched_ranges(&measured.study));
    messages.extend(unmatched_messages(&measured.study));
    messages
        .iter()
        .map(|it| Doubt::new(DoubtKind::Unmatched, it))
        .collect()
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
