//! Notes which process owns each local socket that a recording has packets of.
//!
//! The system lists every socket of the machine. Only those in the capture are written, so that a recording which is
//! passed on tells nothing of what else was running.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use listeners::{Process, Protocol};

use super::status::{RecordingState, lock};
use crate::formats::{LinkType, SocketOwner};
use crate::headers::{self, Transport};

/// A socket that lives for less than this may be missed.
const LEAST_REST: Duration = Duration::from_millis(250);
/// Listing is slow on a machine with many processes, and may take only this share of one core.
const CORE_SHARE: f64 = 0.05;
/// Past this, the sockets that were seen or listed are forgotten, so that a long soak does not grow.
const MOST_SOCKETS: usize = 200_000;
/// A capture tool may hold a packet back so long, and the system may list a socket so long after its first packet.
const PATIENCE: Duration = Duration::from_secs(5);

/// A socket, and whether it is TCP's.
type Socket = (SocketAddr, bool);

/// The search for the owners of one recording's sockets.
pub(super) struct OwnerSearch {
    /// The sockets of the packets since the last look.
    seen: Arc<Mutex<HashSet<Socket>>>,
}

/// What the system has listed, and what of that the recording holds.
#[derive(Default)]
struct OwnerTable {
    listed: HashMap<Socket, (Process, Instant)>,
    /// Seen, and not yet listed.
    waiting: HashMap<Socket, Instant>,
    written: HashMap<Socket, u32>,
}

impl OwnerSearch {
    pub(super) fn start(recording: &RecordingState) -> Self {
        let seen: Arc<Mutex<HashSet<Socket>>> = Arc::default();
        let sockets = seen.clone();
        let observer = move |link_type: LinkType, frame: &[u8]| {
            if let Ok(datagram) = headers::decode(link_type, frame, frame.len(), true) {
                let is_tcp = datagram.transport == Transport::TCP;
                let socket = |end: headers::Endpoint| {
                    Some((SocketAddr::new(end.address.ip(), end.port?), is_tcp))
                };
                lock(&sockets).extend([datagram.from, datagram.to].into_iter().filter_map(socket));
            }
        };
        let observe = |spool: &mut crate::formats::Spool| {
            spool.observe(Box::new(observer));
            Ok(())
        };
        recording.write(observe).ok();
        Self { seen }
    }

    /// Returns when the feed has ended.
    pub(super) fn run(self, recording: &RecordingState) {
        let networks = sysinfo::Networks::new_with_refreshed_list();
        let addresses = networks
            .iter()
            .flat_map(|it| it.values())
            .flat_map(|it| it.ip_networks());
        let local: HashSet<IpAddr> = addresses.map(|it| it.addr).collect();
        let (mut table, mut rest) = (OwnerTable::default(), LEAST_REST);
        loop {
            let has_ended = recording
                .wait(Some(rest), |it| it.has_feed_ended)
                .has_feed_ended;
            let started = Instant::now();
            table.list(started);
            let seen = std::mem::take(&mut *lock(&self.seen)).into_iter();
            let own = seen.filter(|(it, _)| it.ip().is_loopback() || local.contains(&it.ip()));
            let owners = table.new_owners(own, started);
            if !owners.is_empty() {
                recording.write(|spool| spool.note_owners(owners)).ok();
            }
            if has_ended {
                return;
            }
            rest = started.elapsed().div_f64(CORE_SHARE).max(LEAST_REST);
        }
    }
}

impl OwnerTable {
    fn list(&mut self, now: Instant) {
        self.listed.retain(|_, (_, at)| now - *at < PATIENCE);
        // Where the system refuses, the recording only lacks its owners.
        for listener in listeners::get_all().unwrap_or_default() {
            let address = listener.socket.ip().to_canonical();
            let socket = SocketAddr::new(address, listener.socket.port());
            let key = (socket, listener.protocol == Protocol::TCP);
            // Windows lists closed connections under process 0.
            let is_current = listener.process.pid != 0;
            // A socket that a parent shares with its children is the parent's, which has the lowest id as a rule.
            let known = self.listed.get(&key);
            if is_current && known.is_none_or(|it| it.1 < now || it.0.pid > listener.process.pid) {
                self.listed.insert(key, (listener.process, now));
            }
        }
    }

    fn new_owners(&mut self, seen: impl Iterator<Item = Socket>, now: Instant) -> Vec<SocketOwner> {
        if self.written.len() > MOST_SOCKETS {
            self.written.clear();
        }
        self.waiting.extend(seen.map(|socket| (socket, now)));
        let mut owners = Vec::new();
        self.waiting.retain(|&(socket, is_tcp), since| {
            let bound = [socket.ip(), [0_u8; 4].into(), [0_u8; 16].into()];
            let key = |address| (SocketAddr::new(address, socket.port()), is_tcp);
            let Some((process, _)) = bound.into_iter().find_map(|it| self.listed.get(&key(it)))
            else {
                return now - *since < PATIENCE;
            };
            if self.written.insert((socket, is_tcp), process.pid) != Some(process.pid) {
                owners.push(SocketOwner {
                    socket,
                    remote: None,
                    is_tcp: Some(is_tcp),
                    process_id: process.pid,
                    program: program(process),
                });
            }
            false
        });
        owners
    }
}

/// The name by which the process was started, or that of its file where Linux has cut the former off.
fn program(process: &Process) -> String {
    const LINUX_NAME_BYTES: usize = 15;
    let file = std::path::Path::new(&process.path).file_name();
    let file = file.map(|it| it.to_string_lossy().into_owned());
    file.filter(|it| process.name.len() == LINUX_NAME_BYTES && it.starts_with(&process.name))
        .unwrap_or_else(|| process.name.clone())
}
