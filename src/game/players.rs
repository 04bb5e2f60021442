//! Which sockets of one machine are one player's.
//!
//! Bots share a machine, and players a NAT. But one player may also have a socket for each of a few jobs.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::readings::{Reading, RunnerUp};
use super::served::ServedFlow;
use super::{Corrections, ports};
use crate::base::show;
use crate::base::units::{MILLISECOND, Nanos, SECOND, TimeRange, median};
use crate::capture::Capture;
use crate::headers::{Address, Endpoint, Transport};

/// A player has at most so many sockets at once, such as for state, events and voice.
const MOST_SOCKETS: usize = 3;
/// One player opens its sockets within this time. Players come further apart.
const OPENED_TOGETHER: Nanos = 100 * MILLISECOND;
/// A game that was already running sends within this time of the capture's start.
const LONGEST_TICK: Nanos = 600 * MILLISECOND;
/// The most that one bot gets against another, and the same for how often it sends and is sent to.
const ALIKE_BYTES: f64 = 1.25;
const ALIKE_PACE: f64 = 1.1;
/// Sockets whose paces differ by this factor have different jobs.
const UNLIKE_PACE: f64 = 1.5;

/// Two conversations that share less time than this followed one another.
pub(super) fn least_overlap(capture: &Capture) -> Nanos {
    (2 * SECOND).min(capture.span().len() / 2).max(1)
}

/// The players of the machines that have several.
#[derive(Default)]
pub(super) struct Players {
    /// The addresses at which several play at once.
    pub shared: HashSet<Address>,
    /// Each later socket of a player, with its first.
    pub first_sockets: HashMap<Endpoint, Endpoint>,
    pub runner_ups: Vec<RunnerUp>,
}

/// One socket of a machine that plays.
#[derive(Clone, Copy)]
struct Socket<'a> {
    flow: &'a ServedFlow,
    /// While the player's end was heard.
    span: TimeRange,
    /// Sockets that talk to the same socket of a server have the same.
    job: usize,
}

/// The sockets of one address, or of one process where the capture knows it.
struct Machine<'a> {
    address: Address,
    is_process: bool,
    sockets: Vec<Socket<'a>>,
    /// The most at one time, and the same for each job.
    at_once: usize,
    at_once_by_job: Vec<usize>,
    least_overlap: Nanos,
}

/// How many sockets a player has: the best guess, and the next best.
type SocketCounts = (usize, Option<usize>);

pub(super) fn find(
    capture: &Capture,
    flows: &[ServedFlow],
    corrections: &Corrections,
    reading: Reading,
) -> Players {
    let mut machines = machines(capture, flows);
    let mut like_machines: HashMap<usize, usize> = HashMap::default();
    for machine in &machines {
        let sockets_a_player = machine.at_once_by_job.len().max(machine.at_once.min(2));
        *like_machines.entry(sockets_a_player).or_default() += 1;
    }
    let all_have_two = machines.len() > 1 && machines.iter().all(|it| it.at_once == 2);
    let mut players = Players::default();
    let mut stays: HashMap<Address, Vec<TimeRange>> = HashMap::default();
    for machine in &mut machines {
        let has_fellows = like_machines.get(&machine.at_once) > Some(&1);
        let (mut count, other) = match corrections.game.sockets_per_player {
            Some(stated) => (stated as usize, None),
            None => machine.guess(has_fellows, all_have_two),
        };
        if let Some(other) = other {
            let runner_up = machine.runner_up(count, other);
            if reading.contains(runner_up.reading) {
                count = other;
            } else if (players.runner_ups.iter()).all(|it| it.reading != runner_up.reading) {
                players.runner_ups.push(runner_up);
            }
        }
        for group in machine.groups(count) {
            let first = group[0].flow.player;
            let later = group[1..].iter().map(|it| (it.flow.player, first));
            players.first_sockets.extend(later);
            let span = group.iter().map(|it| it.span).reduce(TimeRange::union);
            stays.entry(machine.address).or_default().extend(span);
        }
    }
    let least_overlap = least_overlap(capture);
    stays.retain(|_, spans| most_at_once(spans.iter().copied(), least_overlap) > 1);
    players.shared = stays.into_keys().collect();
    players
}

fn machines<'a>(capture: &Capture, flows: &'a [ServedFlow]) -> Vec<Machine<'a>> {
    type Job = (Endpoint, Transport);
    // Where only one direction was captured, a port that never speaks is a player all the same.
    let has_answers = flows.iter().any(|it| it.is_two_way);
    let mut by_machine: BTreeMap<_, (Vec<Socket>, HashMap<Job, usize>)> = BTreeMap::new();
    let mut positions: HashMap<Endpoint, usize> = HashMap::default();
    for flow in flows.iter().filter(|it| !it.is_proxied) {
        // A server goes on sending datagrams to a player who is gone, but a connection is open at both ends.
        let is_tcp = flow.transport == Transport::TCP;
        let heard = if is_tcp { Some(flow.span) } else { flow.heard };
        let Some(span) = heard.or((!has_answers).then_some(flow.span)) else {
            continue;
        };
        let key = (flow.player.address, flow.player_process);
        let (sockets, jobs) = by_machine.entry(key).or_default();
        let known = positions.get(&flow.player);
        let known = known.and_then(|&at| sockets.get_mut(at));
        if let Some(socket) = known.filter(|it| it.flow.player == flow.player) {
            socket.span = socket.span.union(span);
            continue;
        }
        let next_job = jobs.len();
        let job = *jobs
            .entry((flow.server, flow.transport))
            .or_insert(next_job);
        positions.insert(flow.player, sockets.len());
        sockets.push(Socket { flow, span, job });
    }
    let least_overlap = least_overlap(capture);
    let mut machines = Vec::new();
    for ((address, process), (mut sockets, jobs)) in by_machine {
        sockets.sort_by_key(|it| it.span.start);
        let mut by_job = vec![Vec::new(); jobs.len()];
        sockets.iter().for_each(|it| by_job[it.job].push(it.span));
        let at_once = |spans: Vec<TimeRange>| most_at_once(spans.into_iter(), least_overlap);
        machines.push(Machine {
            address,
            is_process: process.is_some(),
            at_once: most_at_once(sockets.iter().map(|it| it.span), least_overlap),
            at_once_by_job: by_job.into_iter().map(at_once).collect(),
            sockets,
            least_overlap,
        });
    }
    machines
}

/// The most that all share `least_overlap`. At least one.
fn most_at_once(spans: impl Iterator<Item = TimeRange>, least_overlap: Nanos) -> usize {
    let long = spans.filter(|span| span.len() >= least_overlap);
    let mut changes: Vec<(Nanos, i32)> = long
        .flat_map(|span| [(span.start, 1), (span.end - least_overlap + 1, -1)])
        .collect();
    changes.sort_unstable();
    let (mut present, mut most) = (0, 1);
    for (_, change) in changes {
        present += change;
        most = most.max(present);
    }
    most as usize
}

fn is_within(a: f64, b: f64, factor: f64) -> bool {
    a.max(b) <= a.min(b) * factor
}

impl<'a> Machine<'a> {
    fn serves_itself(&self) -> bool {
        self.sockets[0].flow.server.address == self.address
    }

    /// `has_fellows`: another machine has as many sockets, so that this is how a player connects.
    fn guess(&mut self, has_fellows: bool, all_have_two: bool) -> SocketCounts {
        let most_of_a_job = self.at_once_by_job.iter().copied().max().unwrap_or(1);
        if self.at_once == 1 {
            (1, None)
        } else if self.is_process && self.at_once <= MOST_SOCKETS {
            // A process whose sockets are alike may be a harness that runs several bots.
            let may_be_harness =
                (!has_fellows || most_of_a_job > 1) && self.most_alike() == self.at_once;
            (self.at_once, may_be_harness.then_some(1))
        } else if most_of_a_job == 1 {
            self.guess_with_own_jobs(has_fellows)
        } else {
            self.guess_with_several_players(most_of_a_job, all_have_two)
        }
    }

    /// Each socket talks to another socket of a server. Bots do so alike, and one player's sockets seldom.
    fn guess_with_own_jobs(&self, has_fellows: bool) -> SocketCounts {
        let (all, alike) = (self.at_once, self.most_alike());
        let server = |it: &Socket| it.flow.server;
        let mut servers = self.sockets.iter().map(server);
        let first_server = server(&self.sockets[0]).address;
        let has_one_server = servers.clone().all(|it| it.address == first_server);
        // Such a server opens a socket for each who calls, as WebRTC does.
        let has_no_fixed_port = servers.all(ports::is_ephemeral);
        let could_be_one = (all <= MOST_SOCKETS).then_some(all);
        if has_fellows && could_be_one.is_some() {
            (all, None)
        } else if self.serves_itself() && has_no_fixed_port {
            (1, could_be_one.filter(|_| alike < all))
        } else if has_one_server && (alike > 2 || self.serves_itself()) {
            (1, could_be_one)
        } else {
            let may_be_bots = alike > 2 || has_one_server && (alike == 2 || all > MOST_SOCKETS);
            (all, may_be_bots.then_some(1))
        }
    }

    /// Several sockets have the same job, so they are several players unless a sign says otherwise.
    fn guess_with_several_players(
        &mut self,
        most_of_a_job: usize,
        all_have_two: bool,
    ) -> SocketCounts {
        let by_job = self.at_once_by_job.iter();
        let common_jobs = by_job.filter(|&&it| it * 2 > most_of_a_job).count();
        let jobs = common_jobs.min(self.at_once.div_ceil(most_of_a_job));
        let opened_together = self.opened_together();
        match jobs {
            // As many players with several jobs, or several matches.
            2..=MOST_SOCKETS if opened_together == Some(jobs) => (jobs, Some(1)),
            2..=MOST_SOCKETS => (1, Some(jobs)),
            1 if self.split_jobs_by_pace() || all_have_two => (1, opened_together.or(Some(2))),
            _ => (1, opened_together),
        }
    }

    /// The most sockets that play like one of them, and while it does.
    fn most_alike(&self) -> usize {
        /// Enough to tell bots from one player.
        const LOOKED_AT: usize = 16;
        let sockets = &self.sockets[..self.sockets.len().min(LOOKED_AT)];
        let are_alike = |a: &Socket, b: &Socket| {
            let mut paces = std::iter::zip(a.flow.sends_s, b.flow.sends_s);
            a.span.intersection(b.span).len() >= self.least_overlap
                && (is_within(a.flow.bytes_s, b.flow.bytes_s, ALIKE_BYTES)
                    || paces.all(|(a, b)| is_within(a, b, ALIKE_PACE)))
        };
        let like = |own: &Socket| sockets.iter().filter(|it| are_alike(own, it)).count();
        sockets.iter().map(like).max().unwrap_or(0)
    }

    /// How many sockets open at a time, if all open in like groups with pauses between.
    fn opened_together(&self) -> Option<usize> {
        /// A pause between two players against the time in which one opens its sockets.
        const CLEARLY_LONGER: Nanos = 10;
        let starts: Vec<Nanos> = self.sockets.iter().map(|it| it.span.start).collect();
        let fits = |&count: &usize| {
            let groups = || starts.chunks_exact(count);
            let mut spreads: Vec<Nanos> = groups().map(|it| it[count - 1] - it[0]).collect();
            let pauses = std::iter::zip(groups(), groups().skip(1));
            let mut pauses: Vec<Nanos> = pauses.map(|(a, b)| b[0] - a[count - 1]).collect();
            let spread = median(&mut spreads).unwrap_or(0);
            starts.len().is_multiple_of(count)
                && spreads.iter().all(|&it| it <= OPENED_TOGETHER)
                && median(&mut pauses) > Some(OPENED_TOGETHER.max(CLEARLY_LONGER * spread))
        };
        (2..=MOST_SOCKETS).find(fits)
    }

    /// Where half of the sockets keep one pace and half another, gives the halves a job each.
    fn split_jobs_by_pace(&mut self) -> bool {
        if !self.sockets.len().is_multiple_of(2) {
            return false;
        }
        for way in 0..2 {
            let mut paces: Vec<f64> = self.sockets.iter().map(|it| it.flow.sends_s[way]).collect();
            paces.sort_by(f64::total_cmp);
            let (slow, fast) = paces.split_at(paces.len() / 2);
            let is_even = |half: &[f64]| is_within(half[0], half[half.len() - 1], UNLIKE_PACE);
            // One round may be busier than the next, so the halves must play at the same time.
            let fast_ones = self
                .sockets
                .iter()
                .filter(|it| it.flow.sends_s[way] >= fast[0]);
            let are_side_by_side =
                2 * most_at_once(fast_ones.map(|it| it.span), self.least_overlap) == self.at_once;
            let are_unlike = fast[0] > slow[slow.len() - 1] * UNLIKE_PACE;
            if is_even(slow) && is_even(fast) && are_unlike && are_side_by_side {
                for socket in &mut self.sockets {
                    socket.job = usize::from(socket.flow.sends_s[way] >= fast[0]);
                }
                return true;
            }
        }
        false
    }

    fn runner_up(&self, best: usize, other: usize) -> RunnerUp {
        let sockets = show::counted(self.at_once, "socket");
        let [few, many] = [best.max(other), best.min(other)].map(|it| self.at_once.div_ceil(it));
        RunnerUp {
            reading: match other > best {
                true => Reading::FEWER_PLAYERS,
                false => Reading::MORE_PLAYERS,
            },
            question: format!(
                "the {sockets} of {} are {} or {many}",
                self.address,
                show::counted(few, "player")
            ),
            remedy: format!(
                "Say how many a player has: `--sockets-per-player {}` or `--sockets-per-player 1`.",
                best.max(other)
            ),
        }
    }

    /// The sockets of each player, in the order of their starts.
    fn groups(&self, count: usize) -> Vec<Vec<Socket<'a>>> {
        /// A socket's fellows are looked for among so many that open after it.
        const NEAREST: usize = 64;
        if self.at_once <= count && (self.is_process || !self.serves_itself()) {
            return vec![self.sockets.clone()];
        }
        // Where their starts tell nothing, the heaviest go together, so that no load is hidden.
        let early = self
            .sockets
            .partition_point(|it| it.span.start < LONGEST_TICK);
        let under_way = if early >= self.at_once { early } else { 0 };
        let mut waiting = self.sockets.clone();
        waiting[..under_way].sort_by(|a, b| b.flow.bytes_s.total_cmp(&a.flow.bytes_s));
        let mut waiting = std::collections::VecDeque::from(waiting);
        let has_job_for_each = self.sockets.iter().any(|it| it.job + 1 >= count);
        let mut groups = Vec::new();
        while let Some(first) = waiting.pop_front() {
            let mut group = vec![first];
            while group.len() < count {
                let fits = |it: &Socket| {
                    it.span.intersection(first.span).len() >= self.least_overlap
                        && !(has_job_for_each && group.iter().any(|own| own.job == it.job))
                };
                let candidates = waiting.iter().enumerate().take(NEAREST);
                let fellow = candidates
                    .filter(|(_, it)| fits(it))
                    .min_by_key(|(_, it)| (it.span.end - first.span.end).abs() > SECOND);
                let Some((position, _)) = fellow else { break };
                group.extend(waiting.remove(position));
            }
            group.sort_by_key(|it| it.span.start);
            groups.push(group);
        }
        groups
    }
}
