//! Key logs, as `SSLKEYLOGFILE` makes them (RFC 9850).

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::hello::Random;
use crate::files;

/// A browser that logs for a year stays below this.
const MOST_BYTES: u64 = 256 << 20;

/// Which of a connection's secrets a line of a key log holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum KeyLabel {
    /// TLS 1.2 has one secret for both directions.
    Master,
    Handshake {
        of_client: bool,
    },
    Traffic {
        of_client: bool,
    },
}

/// Secrets by connection. It has neither `Debug` nor `Serialize`, so that none can be printed or saved.
#[derive(Clone, Default)]
pub struct Keys {
    secrets: Arc<HashMap<(Random, KeyLabel), Vec<u8>>>,
    /// Whether there was a key log at all, however empty.
    pub are_given: bool,
}

/// Only a clone is equal.
impl PartialEq for Keys {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.secrets, &other.secrets)
    }
}

fn entry(line: &str) -> Option<((Random, KeyLabel), Vec<u8>)> {
    let mut words = words(line);
    let label = match words.next()? {
        "CLIENT_RANDOM" => KeyLabel::Master,
        "CLIENT_HANDSHAKE_TRAFFIC_SECRET" => KeyLabel::Handshake { of_client: true },
        "SERVER_HANDSHAKE_TRAFFIC_SECRET" => KeyLabel::Handshake { of_client: false },
        "CLIENT_TRAFFIC_SECRET_0" => KeyLabel::Traffic { of_client: true },
        "SERVER_TRAFFIC_SECRET_0" => KeyLabel::Traffic { of_client: false },
        _ => return None,
    };
    let random = const_hex::decode_to_array(words.next()?).ok()?;
    let secret = const_hex::decode(words.next()?).ok()?;
    // Any other length is a line that was still being written.
    matches!(secret.len(), 32 | 48).then_some(((random, label), secret))
}

/// Logs that were joined have a byte order mark in the middle.
fn words(line: &str) -> impl Iterator<Item = &str> {
    line.trim_start_matches('\u{feff}').split_whitespace()
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r'])
}

fn has_label(line: &str) -> bool {
    words(line)
        .next()
        .is_some_and(|word| word == "CLIENT_RANDOM" || word.contains("_SECRET"))
}

impl Keys {
    /// No error quotes a file, since any line of it may be a secret.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut keys = Self::default();
        for path in paths {
            ensure!(
                !(path.is_file() && crate::formats::is_capture(path)),
                "{} is a capture, not a key log. Secrets inside a pcapng file are used without being asked for",
                path.display()
            );
            let text = files::read_text(path, MOST_BYTES)?;
            let is_blank = |line| words(line).next().is_none_or(|word| word.starts_with('#'));
            ensure!(
                lines(&text).any(has_label) || lines(&text).all(is_blank),
                "{} is not a key log: no line starts with a label such as CLIENT_TRAFFIC_SECRET_0 or CLIENT_RANDOM. \
                 Set SSLKEYLOGFILE to get one. A certificate's private key cannot be used",
                path.display()
            );
            keys.add(&text);
        }
        Ok(keys)
    }

    /// Judges by the start of the file.
    pub fn is_log(path: &Path) -> bool {
        const HEAD_BYTES: u64 = 1 << 14;
        let head = || files::decode_text(std::fs::File::open(path).ok()?.take(HEAD_BYTES)).ok();
        path.is_file()
            && !crate::formats::is_capture(path)
            && head().is_some_and(|head| lines(&head).any(has_label))
    }

    /// Lines that hold no secret of use are passed over.
    pub fn add(&mut self, out: &str) {
        self.are_given = true;
        let secrets = Arc::make_mut(&mut self.secrets);
        for (key, secret) in lines(out).filter_map(entry) {
            // A long secret that was cut may look like a short one.
            let known = secrets.entry(key).or_default();
            if secret.len() >= known.len() {
                *known = secret;
            }
        }
    }

    /// These and the others together.
    pub fn and(mut self, others: &Self) -> Self {
        if others.are_given {
            self.are_given = true;
            Arc::make_mut(&mut self.secrets).extend(HashMap::clone(&others.secrets));
        }
        self
    }

    pub(super) fn get(&self, client_random: Random, label: KeyLabel) -> Option<&[u8]> {
        self.secrets.get(&(client_random, label)).map(Vec::as_slice)
    }
}
