//! Runs dumpcap or tcpdump, so that wiregrove needs neither privileges nor a capture library.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::GUARD_COMMAND;
use super::owners::OwnerSearch;
use super::status::{CaptureEnding, PIECE_BYTES, RecordingState};

/// The kernel's buffer. It holds over a second of 100,000 game packets a second.
const BUFFER_MIB: u32 = 64;
/// A tool loses the packets that it holds when it is ended. dumpcap hands them on every quarter of a second, and tcpdump
/// every second. With `--immediate-mode` it would not wait, but would give each packet room for the longest there can
/// be, so that a burst of 128 fills the buffer.
const DUMPCAP_LAST_PACKETS: Duration = Duration::from_millis(600);
const TCPDUMP_LAST_PACKETS: Duration = Duration::from_millis(1400);

const HOW_TO_INSTALL: &str = if cfg!(windows) {
    "Install Wireshark from wireshark.org, with Npcap ticked"
} else if cfg!(target_os = "macos") {
    "Install Wireshark from wireshark.org, with its ChmodBPF package"
} else {
    "Install dumpcap: `sudo apt install wireshark-common` on Debian and Ubuntu, or `sudo dnf install wireshark-cli` on Fedora"
};

/// What the capture tool is asked to capture.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CaptureRequest {
    pub interface: String,
    /// In BPF, as tcpdump takes it. Empty for all packets.
    pub filter: String,
    pub is_promiscuous: bool,
}

/// The capture program: dumpcap or tcpdump.
#[derive(Clone, Debug)]
pub struct Tool {
    pub path: PathBuf,
    is_dumpcap: bool,
}

/// The PATH, then where the tools' installers put them.
fn folders() -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = std::env::var_os("PATH")
        .iter()
        .flat_map(std::env::split_paths)
        .collect();
    if cfg!(windows) {
        let roots = ["ProgramW6432", "ProgramFiles", "ProgramFiles(x86)"]
            .into_iter()
            .filter_map(std::env::var_os);
        folders.extend(roots.map(|root| PathBuf::from(root).join("Wireshark")));
    } else {
        folders
            .extend(["/Applications/Wireshark.app/Contents/MacOS", "/usr/sbin"].map(PathBuf::from));
    }
    // An empty or relative entry would run whatever lies beside a capture.
    folders.retain(|folder| folder.is_absolute());
    folders
}

/// A command that opens no console window, and that a terminal's Ctrl-C does not reach: we end it ourselves.
pub(super) fn in_background(program: &std::path::Path) -> Command {
    let mut command = Command::new(program);
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    #[cfg(windows)]
    {
        const CREATE_NO_WINDOW: u32 = 0x0800_0000;
        std::os::windows::process::CommandExt::creation_flags(&mut command, CREATE_NO_WINDOW);
    }
    command
}

impl Tool {
    pub fn find() -> Result<Self> {
        let find = |name: &str| {
            let file = format!("{name}{}", std::env::consts::EXE_SUFFIX);
            let path = folders()
                .into_iter()
                .map(|folder| folder.join(&file))
                .find(|path| path.is_file())?;
            Some(Self {
                path,
                is_dumpcap: name == "dumpcap",
            })
        };
        find("dumpcap")
            .or_else(|| find("tcpdump"))
            .with_context(|| {
                format!(
                    "capturing needs dumpcap or tcpdump, and neither was found. {HOW_TO_INSTALL}"
                )
            })
    }

    pub fn name(&self) -> &'static str {
        if self.is_dumpcap {
            "dumpcap"
        } else {
            "tcpdump"
        }
    }

    fn arguments(&self, request: &CaptureRequest) -> Vec<OsString> {
        let mut arguments = vec!["-i", &request.interface, "-w", "-"];
        arguments.extend((!request.is_promiscuous).then_some("-p"));
        let buffer = if self.is_dumpcap {
            BUFFER_MIB
        } else {
            BUFFER_MIB << 10
        }
        .to_string();
        arguments.extend(["-B", &buffer]);
        arguments.push(if self.is_dumpcap { "-q" } else { "-U" });
        if !request.filter.trim().is_empty() {
            arguments.extend([if self.is_dumpcap { "-f" } else { "--" }, &request.filter]);
        }
        arguments.into_iter().map(OsString::from).collect()
    }

    fn how_to_get_rights(&self) -> String {
        let path = self.path.display();
        if cfg!(windows) {
            "Install Npcap from npcap.com without its option \"Restrict access to Administrators only\", or run wiregrove as an administrator".to_owned()
        } else if cfg!(target_os = "macos") {
            "Install ChmodBPF from Wireshark's disk image, then log out and in".to_owned()
        } else if self.is_dumpcap {
            format!(
                "Run `sudo usermod -aG wireshark $USER`, then log out and in. On Debian and Ubuntu, first answer Yes to \
                 `sudo dpkg-reconfigure wireshark-common`. Without that group, run `sudo setcap cap_net_raw,cap_net_admin=eip {path}`"
            )
        } else {
            format!("Run `sudo setcap cap_net_raw,cap_net_admin=eip {path}`")
        }
    }

    /// Why it ended, from what it printed.
    pub(super) fn explain(&self, words: &str) -> String {
        let (name, lower) = (self.name(), words.to_lowercase());
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let is_chatter = |line: &&str| {
            let line = line.to_lowercase();
            line.is_empty()
                || [
                    "capturing on",
                    "file:",
                    "listening on",
                    "packets",
                    "packet captured",
                    "please ",
                ]
                .iter()
                .any(|start| line.contains(start))
        };
        let telling: Vec<&str> = words
            .lines()
            .map(str::trim)
            .filter(|line| !is_chatter(line))
            .take(3)
            .collect();
        let quoted = if telling.is_empty() {
            String::new()
        } else {
            format!(" It said: {}", telling.join(" "))
        };
        if says(&["no longer", "went down", "disappeared"]) {
            "the interface was unplugged or turned off".to_owned()
        } else if says(&["no such device", "there is no device", "no interface with"]) {
            "there is no such interface. `wiregrove interfaces` lists them".to_owned()
        } else if says(&[
            "permission",
            "not permitted",
            "access is denied",
            "npcap",
            "wpcap",
        ]) {
            format!(
                "{name} lacks the right to capture. {}",
                self.how_to_get_rights()
            )
        } else if says(&["capture filter", "filter expression", "syntax error"]) {
            format!(
                "{name} does not take that capture filter. Write it as tcpdump does, like `udp port 7777`.{quoted}"
            )
        } else {
            format!("{name} ended by itself.{quoted}")
        }
    }
}

/// A capture tool that has been started.
pub(super) struct CaptureProcess {
    tool: Tool,
    guardian: Child,
}

impl CaptureProcess {
    pub(super) fn start(tool: Tool, request: CaptureRequest) -> Result<Self> {
        let is_remote = request.interface.contains("://")
            || request.interface.to_uppercase().starts_with("TCP@");
        ensure!(
            !is_remote,
            "wiregrove opens no connection. For another machine, use a pipe: `ssh HOST tcpdump -U -w - udp | wiregrove -`"
        );
        let mut command = in_background(&std::env::current_exe()?);
        command
            .args([GUARD_COMMAND, "--"])
            .arg(&tool.path)
            .args(tool.arguments(&request));
        let guardian = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        Ok(Self {
            guardian: guardian.with_context(|| format!("cannot start {}", tool.name()))?,
            tool,
        })
    }

    pub(super) fn run(mut self, shared: &RecordingState) -> Result<CaptureEnding, String> {
        let (Some(lifeline), Some(mut packets), Some(messages)) = (
            self.guardian.stdin.take(),
            self.guardian.stdout.take(),
            self.guardian.stderr.take(),
        ) else {
            return Err(format!("{} has no pipes", self.tool.name()));
        };
        let last_packets = if self.tool.is_dumpcap {
            DUMPCAP_LAST_PACKETS
        } else {
            TCPDUMP_LAST_PACKETS
        };
        let owners = OwnerSearch::start(shared);
        let (copied, was_asked, words) = std::thread::scope(|scope| {
            scope.spawn(|| owners.run(shared));
            scope.spawn(move || {
                shared.wait(None, |status| status.is_stopping);
                shared.wait(Some(last_packets), |status| status.has_feed_ended);
                drop(lifeline);
            });
            let words = scope.spawn(|| {
                let mut words = String::new();
                for line in BufReader::new(messages).split(b'\n').map_while(Result::ok) {
                    let line = String::from_utf8_lossy(&line);
                    // Some versions of tcpdump hold their file's header back until the first packet.
                    shared.change(|status| status.is_ready |= line.contains("listening on"));
                    words += &format!("{line}\n");
                }
                words
            });
            let copied = shared.copy(&mut packets, &mut vec![0; PIECE_BYTES]);
            drop(packets);
            let was_asked = shared.status().is_stopping;
            shared.change(|status| (status.is_stopping, status.has_feed_ended) = (true, true));
            (copied, was_asked, words.join().unwrap_or_default())
        });
        self.guardian.wait().ok();
        copied?;
        let drops = words
            .lines()
            .filter(|line| line.contains(" dropped by "))
            .filter_map(|line| line.split(' ').next()?.parse::<u64>().ok());
        if let drops @ 1.. = drops.sum() {
            shared.write(|spool| spool.note_drops(drops))?;
        }
        if was_asked {
            Ok(CaptureEnding::Stopped)
        } else {
            Err(self.tool.explain(&words))
        }
    }
}
