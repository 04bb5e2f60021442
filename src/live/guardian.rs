//! A second process of ours between wiregrove and the capture tool. Its standard input closes however wiregrove ends,
//! by a crash too, and it then ends the tool. A tool on a quiet interface would not notice for hours.

use std::ffi::OsString;
use std::io;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use send_ctrlc::{Interruptible, InterruptibleCommand};

/// The hidden command that runs a [`Guardian`].
pub const GUARD_COMMAND: &str = "guard-capture";
/// For the tool to write its last packets and its count of drops.
const TIME_TO_FINISH: Duration = Duration::from_secs(3);

enum Event {
    ToolEnded,
    MustEnd,
}

/// The process that runs the capture tool, and sees that it ends.
pub struct Guardian {
    send: mpsc::Sender<Event>,
    events: mpsc::Receiver<Event>,
}

impl Default for Guardian {
    fn default() -> Self {
        let (send, events) = mpsc::channel();
        Self { send, events }
    }
}

impl Guardian {
    /// A call that ends the tool.
    pub fn stopper(&self) -> impl FnOnce() + Send + use<> {
        let send = self.send.clone();
        move || drop(send.send(Event::MustEnd))
    }

    /// Runs the tool on our own standard output and error. Returns whether it ended well.
    pub fn run(self, program: &OsString, arguments: &[OsString]) -> Result<bool> {
        let mut tool = Command::new(program)
            .args(arguments)
            .stdin(Stdio::null())
            .stderr(Stdio::piped())
            .spawn_interruptible()
            .with_context(|| format!("cannot run {}", program.display()))?;
        let mut words = tool
            .stderr
            .take()
            .context("the tool has no standard error")?;
        let (send, stop) = (self.send.clone(), self.stopper());
        std::thread::spawn(move || {
            io::copy(&mut words, &mut io::stderr()).ok();
            send.send(Event::ToolEnded).ok();
        });
        std::thread::spawn(move || {
            io::copy(&mut io::stdin(), &mut io::sink()).ok();
            stop();
        });
        if let Ok(Event::MustEnd) = self.events.recv() {
            // SIGTERM, or on Windows Ctrl-Break, in the hidden console that only we and the tool share.
            tool.terminate().ok();
            while let Ok(Event::MustEnd) = self.events.recv_timeout(TIME_TO_FINISH) {}
            tool.kill().ok();
        }
        Ok(tool.wait()?.success())
    }
}
