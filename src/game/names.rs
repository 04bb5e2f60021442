//! Server, Player 1, Player 2; and services by the names that the capture itself gave them.

use foldhash::HashSet;

use super::{Corrections, Game, HostColour, HostId, Reading, Role};
use crate::base::show;
use crate::base::units::{Nanos, SECOND};
use crate::capture::{Capture, Seat, Seats, Title};
use crate::headers::Endpoint;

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

fn title(role: Role) -> Option<Title> {
    match role {
        Role::Server => Some(Title::Server),
        Role::Relay => Some(Title::Relay),
        Role::Client | Role::Peer => Some(Title::Player),
        _ => None,
    }
}

impl Game {
    /// What a host is known by from one minute to the next: its game sockets, and its address unless it shares that.
    fn marks_of(&self, capture: &Capture, host: HostId) -> impl Iterator<Item = Endpoint> {
        let judged = self
            .links_from(host)
            .iter()
            .filter(|&&link| self.route(link).class.is_judged());
        judged
            .map(|&link| capture.link(link).from)
            .chain([self.host(host).end])
    }

    /// The numbers that the players would have without any merge, so that a merge changes nobody else's.
    pub(super) fn seats_before_merges(capture: &Capture, corrections: &Corrections) -> Seats {
        let (mut seats, mut apart) = (capture.seats.clone(), corrections.clone());
        apart
            .hosts
            .retain_mut(|it| it.same_as.take().is_none() || it.role.is_some());
        if apart != *corrections && !capture.is_live() {
            for host in Self::find(capture, &apart, Reading::BEST).hosts {
                let seat = host.seat.filter(|it| it.title == Title::Player);
                seat.into_iter().for_each(|seat| seats.give(host.end, seat));
            }
        }
        seats
    }

    /// Reserves the number of each host that has played long enough to be no passing guess.
    pub fn keep_seats(&self, capture: &Capture, seats: &mut Seats) {
        const SETTLED: Nanos = 3 * SECOND;
        for host in self.cast() {
            let mut links = self.links_from(host).iter().chain(self.links_to(host));
            if let Some(seat) = self.host(host).seat
                && links.any(|&link| self.route(link).play.len() >= SETTLED)
            {
                self.marks_of(capture, host)
                    .for_each(|end| seats.give(end, seat));
            }
        }
    }
}

/// Each of the cast keeps the number that it has, or else gets the lowest that is free.
fn seat_the_cast(capture: &Capture, seats: &Seats, game: &mut Game) {
    let mut claimed = HashSet::default();
    let mut last_numbers = [0; 3];
    for host in game.cast() {
        let Some(title) = title(game.host(host).role) else {
            continue;
        };
        let mut held = game
            .marks_of(capture, host)
            .filter_map(|end| seats.of(end, title));
        let own = held.find(|&seat| claimed.insert(seat));
        drop(held);
        let last = &mut last_numbers[title as usize];
        let free = || {
            let mut later = (*last + 1..).map(|number| Seat { title, number });
            later
                .find(|&seat| !seats.is_taken(seat))
                .inspect(|seat| *last = seat.number)
        };
        game.hosts[host.index()].seat = own.or_else(free);
    }
}

/// The hosts are already in joining order.
pub(super) fn give(capture: &Capture, seats: &Seats, game: &mut Game) {
    seat_the_cast(capture, seats, game);
    let seats = game.hosts.iter().filter_map(|host| host.seat);
    let several: HashSet<Title> = seats
        .filter(|seat| seat.number > 1)
        .map(|seat| seat.title)
        .collect();
    let has_cast = game.has_cast();
    let judged_routes = game.judged_links.iter().map(|&link| game.route(link));
    let serves_game: HashSet<_> = judged_routes
        .flat_map(|route| [route.from, route.to])
        .collect();
    for (host, id) in game.hosts.iter_mut().zip(HostId::counting()) {
        host.hue = match host.seat {
            Some(seat) if seat.title == Title::Player => HostColour::Player(seat.number - 1),
            Some(_) => HostColour::Hub(id.0),
            None if has_cast => HostColour::Other(id.0),
            // With no players to be mistaken for, other hosts may as well be told apart.
            None => HostColour::Player(id.0),
        };
        let guessed = match host.seat {
            Some(seat) => {
                let word = ["Server", "Relay", "Player"][seat.title as usize];
                let was_first = seat.number == 1 && capture.seats.is_taken(seat);
                let is_bare = host.role.is_hub() && (was_first || !several.contains(&seat.title));
                Some(if is_bare {
                    word.to_owned()
                } else {
                    format!("{word} {}", seat.number)
                })
            }
            None => capture.host_names.get(&host.end.address).cloned(),
        };
        let given = game
            .corrections
            .about(host.end)
            .find_map(|correction| correction.name.as_deref())
            .map(show::inert);
        let is_from_capture = given.is_none() && host.seat.is_none() && !serves_game.contains(&id);
        host.has_private_name =
            is_from_capture && guessed.as_deref().is_some_and(|name| !is_well_known(name));
        host.name = given.or(guessed);
    }
}
