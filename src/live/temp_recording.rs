//! Where a recording lies until the user saves it or lets it go. One that nobody holds was left by a crash.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use crate::files;
use crate::formats::{self, Remark};

const LOCK: &str = ".lock";
/// Longer than opening the saved copy of a large capture takes.
const SECONDS_OF_TRYING: u32 = 300;

/// A recording's temporary file, until the user saves it or lets it go.
pub struct TempRecording {
    pub path: PathBuf,
    folder: PathBuf,
    /// The system lets go of it when we end, however we do.
    lock: File,
}

impl TempRecording {
    /// In a folder of its own under `root`, which only this user can read.
    pub fn create(root: &Path, name: &str) -> Result<Self> {
        let create = || -> Result<Self> {
            std::fs::create_dir_all(root)?;
            let mut builder = tempfile::Builder::new();
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
            let folder = builder.prefix("wiregrove-").tempdir_in(root)?.keep();
            let lock = File::create(folder.join(LOCK))?;
            lock.lock()?;
            Ok(Self {
                path: folder.join(name),
                folder,
                lock,
            })
        };
        create().with_context(|| format!("cannot keep the capture in {}", root.display()))
    }

    pub fn abandoned(root: &Path) -> Vec<Self> {
        let claim = |folder: PathBuf| {
            let lock = File::options().write(true).open(folder.join(LOCK)).ok()?;
            lock.try_lock().ok()?;
            let mut files = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
            Some(Self {
                path: files.find(|path| !path.ends_with(LOCK))?,
                folder,
                lock,
            })
        };
        let folders = root.read_dir().into_iter().flatten().flatten();
        folders.filter_map(|entry| claim(entry.path())).collect()
    }

    pub fn name(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string()
    }

    pub fn bytes(&self) -> u64 {
        self.path.metadata().map_or(0, |about| about.len())
    }

    /// The remarks go at the end of the file. On the same disk, saving takes no time and no room.
    pub fn save(from: &Path, to: &Path, remarks: &[Remark]) -> Result<()> {
        files::check_ending(to, &["pcapng"])?;
        // A format that came whole through a pipe is kept as it came, and has no place for them.
        let remarks = Remark::section(if formats::is_followable(from) {
            remarks
        } else {
            &[]
        });
        if std::fs::hard_link(from, to).is_ok() {
            let mut file = File::options().append(true).open(to)?;
            let len = file.metadata()?.len();
            return file.write_all(&remarks).map_err(|error| {
                file.set_len(len).and(std::fs::remove_file(to)).ok();
                anyhow!("cannot write {}: {error}", to.display())
            });
        }
        files::write(to, |file| {
            std::io::copy(&mut File::open(from)?, file)?;
            Ok(file.write_all(&remarks)?)
        })
    }

    /// Has it deleted if the process is ended early, since nobody would look for it.
    pub fn into_draft(self) -> Self {
        files::note_draft(&self.folder);
        self
    }

    /// For a draft that turns out to be all there is: moves it to the current folder, or else leaves it where it is.
    /// Returns where it lies.
    pub fn rescue(self) -> PathBuf {
        files::forget_draft(&self.folder);
        let now = jiff::ZonedDateTime::now();
        let name = format!("wiregrove-{}.pcapng", now.strftime("%Y-%m-%d-%H%M%S"));
        let path = std::path::absolute(&name).unwrap_or(name.into());
        if Self::save(&self.path, &path, &[]).is_err() {
            return self.path;
        }
        self.discard();
        path
    }

    pub fn discard(self) {
        drop(self.lock);
        let is_gone =
            move || std::fs::remove_dir_all(&self.folder).is_ok() || !self.folder.exists();
        // Windows may keep the folder until the window has let go of the capture in it.
        if !is_gone() {
            let tries_again = move |_: &u32| {
                std::thread::sleep(std::time::Duration::from_secs(1));
                is_gone()
            };
            std::thread::spawn(move || (0..SECONDS_OF_TRYING).find(tries_again));
        }
    }
}
