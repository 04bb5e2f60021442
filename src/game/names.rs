//! Server, Player 1, Player 2; and services by the names that the capture itself gave them.

use super::{Game, Role};
use crate::capture::Capture;
use crate::units::show;

/// Platforms and game services. Clouds and content networks are not among them: their names hold their customers'.
const WELL_KNOWN: &[&str] = &[
    "accelbyte.io",
    "battle.net",
    "beamable.com",
    "discord.gg",
    "discord.media",
    "ea.com",
    "easyanticheat.net",
    "battleye.com",
    "edgegap.net",
    "epicgames.com",
    "epicgames.dev",
    "exitgames.com",
    "gameanalytics.com",
    "gog.com",
    "heroiclabs.com",
    "multiplay.com",
    "nintendo.com",
    "nintendo.net",
    "oculus.com",
    "photonengine.com",
    "photonengine.io",
    "playfab.com",
    "playfabapi.com",
    "playstation.com",
    "playstation.net",
    "steamcontent.com",
    "steampowered.com",
    "steamserver.net",
    "steamstatic.com",
    "ubi.com",
    "ubisoft.com",
    "unity.com",
    "unity3d.com",
    "unrealengine.com",
    "valve.net",
    "vivox.com",
    "xbox.com",
    "xboxlive.com",
    "xboxservices.com",
];

fn is_well_known(name: &str) -> bool {
    let name = name.trim_end_matches('.').to_ascii_lowercase();
    WELL_KNOWN.iter().any(|domain| {
        name.strip_suffix(domain)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    })
}

/// The hosts are already in joining order.
pub fn give(capture: &Capture, game: &mut Game) {
    let title = |role: Role| match role {
        Role::Server => Some(0),
        Role::Relay => Some(1),
        Role::Client | Role::Peer => Some(2),
        _ => None,
    };
    let mut totals = [0; 3];
    game.hosts
        .iter()
        .filter_map(|host| title(host.role))
        .for_each(|title| totals[title] += 1);
    let mut numbers = [0; 3];
    let judged_routes = game.judged_links.iter().map(|&link| game.route(link));
    let serves_game: foldhash::HashSet<_> = judged_routes
        .flat_map(|route| [route.from, route.to])
        .collect();
    for (host, id) in game.hosts.iter_mut().zip(super::HostId::counting()) {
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
        let given = game
            .corrections
            .about(host.end)
            .find_map(|correction| correction.name.as_deref())
            .map(show::inert);
        let is_from_capture =
            given.is_none() && title(host.role).is_none() && !serves_game.contains(&id);
        host.has_private_name =
            is_from_capture && guessed.as_deref().is_some_and(|name| !is_well_known(name));
        host.name = given.or(guessed);
    }
}
