//! The process at each end of a conversation, where the capture's files say.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::{ConversationId, Link};
use crate::base::show;
use crate::base::side::Side;
use crate::formats::SocketOwner;
use crate::headers::{Endpoint, Transport};

/// One run of a program on the machine that captured.
#[derive(Debug)]
pub struct Process {
    pub id: u32,
    pub program: String,
}

/// For each conversation of which any is known, by the side that sends.
pub(super) type ProcessTable = BTreeMap<ConversationId, [Option<Arc<Process>>; 2]>;

pub(super) fn table(owners: &[SocketOwner], links: &[Link]) -> ProcessTable {
    let mut by_socket = HashMap::default();
    for owner in owners {
        let key = (
            Endpoint::from(owner.socket),
            owner.remote.map(Endpoint::from),
            owner.is_tcp,
        );
        let (id, program) = (owner.process_id, show::inert(&owner.program));
        by_socket.insert(key, Arc::new(Process { id, program }));
    }
    let mut table = ProcessTable::new();
    for link in links.iter().filter(|_| !owners.is_empty()) {
        let is_tcp = link.transport == Transport::TCP;
        let owner = |own: Endpoint, remote: Endpoint| {
            let connected = by_socket.get(&(own, Some(remote), None));
            (connected.or_else(|| by_socket.get(&(own, None, Some(is_tcp))))).cloned()
        };
        let mut ends = [owner(link.from, link.to), owner(link.to, link.from)];
        if link.side == Side::Second {
            ends.reverse();
        }
        if ends.iter().any(Option::is_some) {
            table.insert(link.conversation, ends);
        }
    }
    table
}
