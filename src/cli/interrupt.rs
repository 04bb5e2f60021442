//! Ctrl-C, a request to terminate, and a console that closes. They end the program, unless a command has asked to
//! wind down by itself.

use std::sync::{Mutex, PoisonError};

/// What shells report for a program that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

type Handler = Box<dyn FnOnce() + Send>;

static WIND_DOWN: Mutex<Option<Handler>> = Mutex::new(None);

/// Returns false if nobody is waiting to hear of it.
fn wind_down() -> bool {
    let handler = WIND_DOWN
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .take();
    handler.map(|handler| handler()).is_some()
}

fn on_ctrl_c() {
    if !wind_down() {
        crate::files::exit_without_drafts(INTERRUPTED);
    }
}

/// The first request of any kind calls `handler`. Only a second Ctrl-C then ends the program at once: shells and job
/// runners often send the other signals twice.
pub(super) fn wind_down_with(handler: impl FnOnce() + Send + 'static) {
    *WIND_DOWN.lock().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(handler));
    system::catch_termination().ok();
}

pub(super) use system::install;

#[cfg(unix)]
mod system {
    use std::io::{self, Read};
    use std::process::Command;

    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

    pub(crate) fn install() {
        on_signals(&[SIGINT], super::on_ctrl_c).ok();
    }

    pub(super) fn catch_termination() -> io::Result<()> {
        // A limit on a file's size then fails the write, as a full disk does, and does not kill us.
        on_signals(&[SIGXFSZ], || {})?;
        let signals: &[i32] = if ignores_hangup() {
            &[SIGTERM]
        } else {
            &[SIGTERM, SIGHUP]
        };
        on_signals(signals, || _ = super::wind_down())
    }

    /// `nohup` asks for a capture to outlive its terminal. A child inherits that, and shows it with no unsafe call.
    fn ignores_hangup() -> bool {
        let shell = Command::new("/bin/sh")
            .args(["-c", "kill -HUP $$"])
            .status();
        shell.is_ok_and(|status| status.success())
    }

    fn on_signals(signals: &[i32], handle: fn()) -> io::Result<()> {
        let (mut reader, writer) = io::pipe()?;
        for &signal in signals {
            signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
        }
        std::thread::spawn(move || {
            while reader.read_exact(&mut [0]).is_ok() {
                handle();
            }
        });
        Ok(())
    }
}

/// Windows ends a program as soon as its handler for a closed console returns. tokio's waits, which leaves five seconds.
#[cfg(windows)]
mod system {
    use std::io;

    use tokio::signal::windows;

    macro_rules! on_event {
        ($event:ident, $handle:expr) => {
            windows::$event().map(|mut events| {
                std::thread::spawn(move || {
                    while pollster::block_on(events.recv()).is_some() {
                        $handle;
                    }
                });
            })
        };
    }

    pub(crate) fn install() {
        on_event!(ctrl_c, super::on_ctrl_c()).ok();
        on_event!(ctrl_break, super::on_ctrl_c()).ok();
    }

    pub(super) fn catch_termination() -> io::Result<()> {
        on_event!(ctrl_close, super::wind_down())?;
        on_event!(ctrl_shutdown, super::wind_down())
    }
}
