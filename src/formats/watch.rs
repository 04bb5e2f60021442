//! Notices a capture that is rewritten or cut while it is open. One that only grows is still good.

use std::hash::{BuildHasher, Hasher};
use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::fast::FixedState;

use super::disk::{DiskFile, read_as_much};

/// A file that is written anew differs in every timestamp, so a few short stretches tell.
const PROBES: u64 = 16;
const PROBE_BYTES: u64 = 512;

/// A file's length, time and fingerprint as it was opened.
#[derive(Clone)]
pub(super) struct Watch {
    file: Arc<DiskFile>,
    len: u64,
    modified: Option<SystemTime>,
    fingerprint: u64,
}

impl Watch {
    pub(super) fn new(file: Arc<DiskFile>) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let fingerprint = fingerprint(&file, metadata.len())?;
        Ok(Self {
            file,
            len: metadata.len(),
            modified: metadata.modified().ok(),
            fingerprint,
        })
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    pub(super) fn has_changed(&self) -> bool {
        let Ok(now) = self.file.metadata() else {
            return true;
        };
        if now.len() == self.len {
            return now.modified().ok() != self.modified;
        }
        now.len() < self.len || fingerprint(&self.file, self.len).ok() != Some(self.fingerprint)
    }
}

/// Of stretches spread from the first byte up to `len`.
fn fingerprint(file: &DiskFile, len: u64) -> io::Result<u64> {
    let mut hasher = FixedState::default().build_hasher();
    let mut probe = vec![0; PROBE_BYTES.min(len) as usize];
    for place in 0..=PROBES {
        let read = read_as_much(
            file,
            (len - probe.len() as u64) * place / PROBES,
            &mut probe,
        )?;
        hasher.write(&probe[..read]);
    }
    Ok(hasher.finish())
}
