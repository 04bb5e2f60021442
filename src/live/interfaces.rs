//! The interfaces that the capture tool offers, and how busy each is.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;

use super::tool::{Tool, in_background};
use crate::base::show;
use crate::base::units::kbit;

/// Long enough to catch a few ticks of a game, and short enough not to be waited for.
const LOOK: Duration = Duration::from_millis(500);

/// The tools list these buses and queues too.
const WITHOUT_GAMES: [&str; 5] = ["bluetooth", "dbus-", "nflog", "nfqueue", "usbmon"];

/// A network interface that can be captured on.
#[derive(Clone, Debug, Serialize)]
pub struct NetworkInterface {
    /// What the tool calls it.
    pub name: String,
    /// What the system's settings call it, where that differs.
    pub description: Option<String>,
    pub addresses: Vec<String>,
    /// In both directions together. `None` where the system does not count them.
    pub pkt_s: Option<f64>,
    pub kbit_s: Option<f64>,
}

impl NetworkInterface {
    /// What a person would call it, and the tool takes too. Windows has an id for a name.
    pub fn label(&self) -> &str {
        self.description
            .as_deref()
            .filter(|_| self.name.starts_with(r"\Device\NPF_{"))
            .unwrap_or(&self.name)
    }
}

/// `1. \Device\NPF_{…} (Ethernet)` from dumpcap, or `1.eth0 [Up, Running]` from tcpdump.
fn parse(line: &str) -> Option<NetworkInterface> {
    let (_, rest) = line
        .split_once('.')
        .filter(|(number, _)| number.trim().parse::<u32>().is_ok())?;
    let rest = show::inert(rest.split(" [").next()?.trim());
    let (name, description) = rest
        .split_once(" (")
        .map_or((&*rest, None), |(name, rest)| {
            (name, rest.strip_suffix(')'))
        });
    Some(NetworkInterface {
        name: name.to_owned(),
        description: description.map(str::to_owned),
        addresses: Vec::new(),
        pkt_s: None,
        kbit_s: None,
    })
}

/// Takes half a second, to see their activity.
pub fn interfaces(tool: &Tool) -> Result<Vec<NetworkInterface>> {
    let (mut networks, started) = (
        sysinfo::Networks::new_with_refreshed_list().ok(),
        Instant::now(),
    );
    let output = in_background(&tool.path)
        .arg("-D")
        .output()
        .map_err(|error| anyhow!(tool.explain(&error.to_string())))?;
    let mut interfaces: Vec<NetworkInterface> = String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(parse)
        .collect();
    interfaces.retain(|interface| {
        !WITHOUT_GAMES
            .iter()
            .any(|start| interface.name.starts_with(start))
    });
    ensure!(
        !interfaces.is_empty(),
        "{}",
        show::inert(&tool.explain(&String::from_utf8_lossy(&output.stderr)))
    );

    std::thread::sleep(LOOK.saturating_sub(started.elapsed()));
    let Some(networks) = &mut networks else {
        return Ok(interfaces);
    };
    networks.refresh(true);
    let seconds = started.elapsed().as_secs_f64();
    for interface in &mut interfaces {
        let Some(network) = networks.get(std::ffi::OsStr::new(interface.label())) else {
            continue;
        };
        let addresses = network.ip_networks().iter().map(|network| network.addr);
        // Loopback counts each packet as sent and as received.
        let counted = if addresses.clone().any(|address| address.is_loopback()) {
            2.0
        } else {
            1.0
        };
        let mut addresses: Vec<_> = addresses.collect();
        addresses.sort_unstable();
        interface.addresses = addresses.iter().map(ToString::to_string).collect();
        interface.pkt_s = Some(
            (network.packets_received() + network.packets_transmitted()) as f64 / counted / seconds,
        );
        interface.kbit_s =
            Some(kbit((network.received() + network.transmitted()) as f64) / counted / seconds);
    }
    interfaces.sort_by_key(|interface| interface.pkt_s.is_none());
    Ok(interfaces)
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_tools_lists_are_read() {
        let read = |line| super::parse(line).map(|it| (it.name, it.description));
        assert_eq!(
            read("2.eth0.100 [Up, Running]"),
            Some(("eth0.100".into(), None))
        );
        assert_eq!(
            read(r"10. \Device\NPF_{1F} (vEthernet (WSL))"),
            Some((r"\Device\NPF_{1F}".into(), Some("vEthernet (WSL)".into())))
        );
        assert_eq!(read("dumpcap: failed. Try again"), None);
    }
}
