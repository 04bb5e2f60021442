//! Starts `wiregrove` without a console, for shortcuts and file associations on Windows.
//! One executable there can have a console that prints or none at all, but not both.

#![windows_subsystem = "windows"]

use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let run = || {
        let mut command = Command::new(
            std::env::current_exe()?
                .with_file_name(format!("wiregrove{}", std::env::consts::EXE_SUFFIX)),
        );
        #[cfg(windows)]
        {
            const CREATE_NO_WINDOW: u32 = 0x0800_0000;
            std::os::windows::process::CommandExt::creation_flags(&mut command, CREATE_NO_WINDOW);
        }
        command.args(std::env::args_os().skip(1)).output()
    };
    let complaint = match run() {
        Ok(output) if output.status.success() => return ExitCode::SUCCESS,
        Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Err(error) => format!("Cannot start wiregrove, which must be in the same folder: {error}"),
    };
    eprintln!("{}", complaint.trim_end());
    #[cfg(windows)]
    rfd::MessageDialog::new()
        .set_title("wiregrove")
        .set_description(complaint)
        .set_level(rfd::MessageLevel::Error)
        .show();
    ExitCode::from(2)
}
