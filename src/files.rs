//! Reading the files that users type, and writing files whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};

use crate::base::show;
use crate::formats;

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark, as Windows editors and PowerShell save it.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let read = || {
        let file = File::open(path)?;
        ensure!(
            file.metadata()?.len() <= max_bytes,
            "it is larger than the limit of {} bytes",
            show::count(max_bytes)
        );
        decode_text(file.take(max_bytes))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn decode_text(bytes: impl Read) -> Result<String> {
    let mut text = String::new();
    match encoding_rs_io::DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(bytes)
        .read_to_string(&mut text)
    {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            bail!("it is not UTF-8 text. Save it as UTF-8")
        }
        other => other?,
    };
    Ok(text)
}

/// Refuses an output that is one of the inputs, under whatever name or link.
pub fn protect_inputs<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    // Opening a pipe to compare it would wait for its writer.
    for input in inputs
        .into_iter()
        .filter(|input| output.is_file() && input.is_file())
    {
        ensure!(
            !same_file::is_same_file(output, input).unwrap_or(false),
            "cannot write {}: it is the input {}, and wiregrove never overwrites one. Choose another name",
            output.display(),
            input.display()
        );
    }
    Ok(())
}

/// Refuses a name that promises a format other than those in `writable`. Endings that promise none, like .log, pass.
pub fn check_ending(path: &Path, writable: &[&str]) -> Result<()> {
    const FORMATS: &[&str] = &[
        "json", "html", "htm", "csv", "xml", "md", "pdf", "xls", "xlsx", "docx", "tsv", "yaml",
        "yml", "toml", "png", "svg", "jpg", "pcap", "pcapng", "cap", "ncf", "ncfx", "etl", "gz",
        "zst", "lz4", "xz", "zip",
    ];
    let ending = path
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    ensure!(
        !FORMATS.contains(&&*ending) || writable.contains(&&*ending),
        "cannot write {}: this command writes no .{ending} file. End the name in .{}",
        path.display(),
        writable.join(", .")
    );
    Ok(())
}

/// The files that are being written.
fn drafts() -> MutexGuard<'static, Vec<PathBuf>> {
    static DRAFTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    DRAFTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Has a temporary file or folder removed if the process is ended early.
pub fn note_draft(path: &Path) {
    drafts().push(path.to_owned());
}

pub fn forget_draft(path: &Path) {
    drafts().retain(|draft| draft != path);
}

/// Ends the process, and leaves no half-written file behind.
pub fn exit_without_drafts(status: i32) -> ! {
    // The lock is held to the end, so that no new draft is begun.
    let drafts = drafts();
    for draft in drafts.iter() {
        std::fs::remove_file(draft)
            .or_else(|_| std::fs::remove_dir_all(draft))
            .ok();
    }
    std::process::exit(status)
}

/// A device, a pipe, or a name for something that the shell has opened, such as /dev/stdout.
fn is_stream(path: &Path) -> bool {
    const OPEN_FILES: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    let is_windows_null = cfg!(windows) && path.as_os_str().eq_ignore_ascii_case("NUL");
    is_windows_null
        || path.exists() && !path.is_file()
        || OPEN_FILES.iter().any(|name| path.starts_with(name))
}

/// The file that a write to `path` replaces, and its folder. Refuses one that must be left alone.
fn destination(path: &Path) -> Result<(PathBuf, PathBuf)> {
    ensure!(
        !formats::may_be_capture(path),
        "it is a capture or other binary data, and wiregrove never overwrites one. Choose another name"
    );
    let is_read_only = path.metadata().is_ok_and(|it| it.permissions().readonly());
    ensure!(!is_read_only, "it is read-only");
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = target.parent().filter(|it| !it.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new(".")).to_owned();
    ensure!(folder.is_dir(), "there is no folder {}", folder.display());
    Ok((target, folder))
}

/// Refuses now what [`write`] would refuse later.
pub fn check_writable(path: &Path) -> Result<()> {
    let attempt = || {
        ensure!(!path.is_dir(), "it is a folder");
        if !is_stream(path) {
            let draft = begin_draft(&destination(path)?.1)?;
            forget_draft(draft.path());
        }
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Writes beside `path` and renames, so that a failure leaves what was there. Refuses to replace a capture.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let attempt = || {
        if is_stream(path) {
            return fill(&mut File::options().append(true).open(path)?);
        }
        let (target, folder) = destination(path)?;
        let permissions = path.metadata().map(|about| about.permissions()).ok();
        let draft = begin_draft(&folder)?;
        let draft_path = draft.path().to_owned();
        let finish = || {
            if let Some(permissions) = permissions {
                draft.as_file().set_permissions(permissions)?;
            }
            let mut buffered = BufWriter::with_capacity(1 << 18, draft);
            fill(&mut buffered)?;
            buffered
                .into_inner()
                .map_err(io::IntoInnerError::into_error)?
                .persist(&target)
                .map_err(|failure| failure.error)
                .context("another program may have it open")?;
            Ok(())
        };
        let outcome = finish();
        forget_draft(&draft_path);
        outcome
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

fn begin_draft(folder: &Path) -> io::Result<tempfile::NamedTempFile> {
    let mut drafts = drafts();
    // Made by `create_new`, so that it gets the permissions of an ordinary file.
    let draft = tempfile::Builder::new()
        .prefix(".wiregrove")
        .make_in(folder, |path| File::create_new(path))?;
    drafts.push(draft.path().to_owned());
    Ok(draft)
}

pub fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    write(path, |file| Ok(file.write_all(bytes)?))
}
