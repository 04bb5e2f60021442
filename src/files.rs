//! Reading the files that users type, and writing files whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::capture;
use crate::units::show;

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark, as Windows editors and PowerShell save it.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let read = || {
        let file = File::open(path)?;
        ensure!(file.metadata()?.len() <= max_bytes, "it is larger than the limit of {} bytes", show::count(max_bytes));
        let mut text = String::new();
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file.take(max_bytes));
        match decoder.read_to_string(&mut text) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => bail!("it is not UTF-8 text. Save it as UTF-8"),
            other => other?,
        };
        Ok(text)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Writes beside `path` and renames, so that a failure leaves what was there. Refuses to replace a capture.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let attempt = || {
        if path.exists() && !path.is_file() {
            // A device or a pipe, such as /dev/null, must not be replaced.
            return fill(&mut File::create(path)?);
        }
        ensure!(!capture::is_capture(path), "it is a capture, and wiregrove never overwrites one. Choose another name");
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        ensure!(folder.is_dir(), "there is no folder {}", folder.display());
        // Made by `create_new`, so that it gets the permissions of an ordinary file.
        let draft = tempfile::Builder::new().prefix(".wiregrove").make_in(folder, |path| File::create_new(path))?;
        let mut buffered = BufWriter::with_capacity(1 << 18, draft);
        fill(&mut buffered)?;
        buffered.into_inner().map_err(io::IntoInnerError::into_error)?.persist(target)?;
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    write(path, |file| Ok(file.write_all(bytes)?))
}
