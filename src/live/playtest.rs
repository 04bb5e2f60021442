//! The user's command that `record`, `relay` and `rehearse` run, and ending it with all that it started.

use std::ffi::OsString;
use std::io;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate};
use sysinfo::{Signal, System, UpdateKind};

/// Every process of the playtest inherits this variable, so a bot is found even when the script that started it has
/// ended. A process group would cut the command off from the terminal, and so from a prompt for a password.
const TAG: &str = "WIREGROVE_PLAYTEST";
/// For a server to say goodbye and write its log. Job runners allow some ten seconds in all.
const TIME_TO_END: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(50);

/// A running playtest.
pub struct Playtest {
    command: Child,
    /// The variable with its value.
    tag: OsString,
}

impl Playtest {
    /// Its output goes to standard error, since the report goes to standard output.
    pub fn start(
        program: &OsString,
        arguments: &[OsString],
        variables: &[(&str, String)],
    ) -> io::Result<Self> {
        let id = format!("{:016x}", fastrand::u64(..));
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env(TAG, &id)
            .envs(variables.iter().cloned())
            .stdout(io::stderr());
        Ok(Self {
            command: command.spawn()?,
            tag: format!("{TAG}={id}").into(),
        })
    }

    /// Waits until it ends. If it `must_stop` first, it is ended, and there is no status.
    pub fn wait(&mut self, must_stop: impl Fn() -> bool) -> io::Result<Option<ExitStatus>> {
        while !must_stop() {
            let status = self.command.try_wait()?;
            // Also after its end: a terminal's Ctrl-C may have reached it a moment before us.
            std::thread::sleep(POLL);
            if status.is_some() && !must_stop() {
                return Ok(status);
            }
        }
        // Where processes cannot be listed, only the command itself can be ended.
        self.end().ok();
        self.command.kill().and_then(|()| self.command.wait()).ok();
        Ok(None)
    }

    /// Asks each process to end, and kills those that do not. Windows has no way to ask.
    pub fn end(&mut self) -> Result<(), sysinfo::Error> {
        let (mut system, started) = (System::new()?, Instant::now());
        let mut asked: Vec<Pid> = Vec::new();
        while started.elapsed() < 2 * TIME_TO_END {
            let processes = self.processes(&mut system, &asked);
            if processes.is_empty() {
                break;
            }
            for process in processes {
                let is_new = !asked.contains(&process.pid());
                let cannot_ask = is_new && process.kill_with(Signal::Term).is_none();
                if cannot_ask || started.elapsed() > TIME_TO_END {
                    process.kill();
                }
                asked.extend(is_new.then_some(process.pid()));
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    /// The command, those `known` to be its own, all that carry its tag, and their descendants.
    fn processes<'a>(&mut self, system: &'a mut System, known: &[Pid]) -> Vec<&'a Process> {
        let is_running = matches!(self.command.try_wait(), Ok(None));
        let command = is_running.then(|| Pid::from_u32(self.command.id()));
        let wanted = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_environ(UpdateKind::OnlyIfNotSet);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let system = &*system;
        let is_marked = |process: &Process| {
            Some(process.pid()) == command
                || known.contains(&process.pid())
                || process.environ().contains(&self.tag)
        };
        // Windows keeps the id of a parent that has ended, and may since have given it to a younger process.
        let parent = |child: &&'a Process| {
            let parent = system.process(child.parent()?)?;
            (parent.start_time() <= child.start_time()).then_some(parent)
        };
        let is_ours = |process: &&'a Process| {
            let line = std::iter::successors(Some(*process), parent);
            process.status() != ProcessStatus::Zombie
                && line.take(system.processes().len()).any(is_marked)
        };
        system.processes().values().filter(is_ours).collect()
    }
}
