//! Server, Player 1, Player 2; and services by the names that the capture itself gave them.

use super::{Game, Role};
use crate::model::Capture;
use crate::units::show;

/// The hosts are already in joining order.
pub fn give(capture: &Capture, game: &mut Game) {
    let title = |role: Role| match role {
        Role::Server => Some(0),
        Role::Relay => Some(1),
        Role::Client | Role::Peer => Some(2),
        _ => None,
    };
    let mut totals = [0; 3];
    game.hosts.iter().filter_map(|host| title(host.role)).for_each(|title| totals[title] += 1);
    let mut numbers = [0; 3];
    for host in &mut game.hosts {
        let guessed = match title(host.role) {
            Some(title) => {
                numbers[title] += 1;
                let word = ["Server", "Relay", "Player"][title];
                Some(if totals[title] == 1 && host.role.is_hub() {
                    word.to_owned()
                } else {
                    format!("{word} {}", numbers[title])
                })
            }
            None => capture.host_names.get(&host.end.address).cloned(),
        };
        host.name = game
            .corrections
            .about(host.end)
            .find_map(|correction| correction.name.as_deref())
            .map(show::inert)
            .or(guessed);
    }
}
