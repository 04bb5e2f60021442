//! What ports and addresses hint at. No list of game ports is used.

use crate::capture::{Capture, Conversation, Link};
use crate::headers::{Address, Endpoint, Transport};

/// Remote desktops, shells, file shares, brokers and databases are as steady as a game.
const TCP_SERVICES: &[u16] = &[
    20, 21, 22, 23, 25, 53, 88, 110, 111, 135, 139, 143, 179, 389, 445, 465, 514, 554, 587, 636,
    853, 873, 993, 995, 1433, 1883, 1935, 2049, 3260, 3306, 3389, 5432, 5671, 5672, 5900, 5938,
    5985, 6379, 8883, 9092, 27017,
];
const UDP_SERVICES: &[u16] = &[
    53, 67, 68, 69, 88, 111, 123, 137, 138, 161, 162, 389, 514, 546, 547, 853, 1900, 2049, 3389,
    3702, 5353, 5355, 5938,
];
/// Games do use these, to get through firewalls.
const WEB: &[u16] = &[80, 443];
/// Systems give their callers ports from here up.
const FIRST_EPHEMERAL: u16 = 32_768;

fn is_among(end: Endpoint, ports: &[u16]) -> bool {
    end.port.is_some_and(|port| ports.contains(&port))
}

fn services(transport: Transport) -> &'static [u16] {
    if transport == Transport::TCP {
        TCP_SERVICES
    } else {
        UDP_SERVICES
    }
}

pub fn has_service_port(link: &Link) -> bool {
    is_among(link.from, services(link.transport)) || is_among(link.to, services(link.transport))
}

/// Whether its first packet opens a connection, so that the receiver is known to listen.
pub(super) fn was_called(capture: &Capture, conversation: &Conversation) -> bool {
    let packets = capture.packets_of(conversation.first);
    packets.at(0).opens_connection()
}

/// The port of an end that was seen to call says nothing: a NAT may give it any.
pub(super) fn is_service(capture: &Capture, conversation: &Conversation) -> bool {
    let link = capture.link(conversation.first);
    match was_called(capture, conversation) {
        // An FTP server calls its client back from port 20.
        true => is_among(link.to, TCP_SERVICES) || link.from.port == Some(20),
        false => has_service_port(link),
    }
}

/// Its two addresses, the same for both directions.
pub(super) fn machines(link: &Link) -> (Address, Address) {
    let (from, to) = (link.from.address, link.to.address);
    (from.min(to), from.max(to))
}

pub(super) fn is_web(link: &Link) -> bool {
    is_among(link.from, WEB) || is_among(link.to, WEB)
}

/// Whether its port is one that systems give to callers.
pub fn is_ephemeral(end: Endpoint) -> bool {
    end.port.is_some_and(|port| port >= FIRST_EPHEMERAL)
}

/// The end that seems to listen: the one that was called, or else the one with the lower port.
pub(super) fn listener(capture: &Capture, conversation: &Conversation) -> Endpoint {
    let link = capture.link(conversation.first);
    if was_called(capture, conversation) || link.to.port <= link.from.port {
        link.to
    } else {
        link.from
    }
}

/// Also to the broadcast address of a /24 network, where that never sends.
pub(super) fn is_broadcast(capture: &Capture, link: &Link) -> bool {
    let is_last_of_network = |address: Address| matches!(address.ip(), std::net::IpAddr::V4(ip) if ip.octets()[3] == 255);
    link.to.address.is_group()
        || is_last_of_network(link.to.address)
            && link.transport == Transport::UDP
            && link.from.address.is_private() == link.to.address.is_private()
            && capture.conversations[link.conversation.index()]
                .answer
                .is_none()
}
