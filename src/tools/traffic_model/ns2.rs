//! The files of the 2001 ns-2 generator: size buckets, time buckets and a trace.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::buckets::Buckets;
use super::fidelity::real_packets;
use super::fit::ModelledLinks;
use super::model::{MAX_PAYLOAD, ModelTransport};
use super::{SendPattern, TrafficSource};
use crate::analysis::Analysis;
use crate::base::show;
use crate::base::units::{MICROSECOND, Nanos, SECOND, from_seconds, seconds};
use crate::files;
use crate::metrics::distribution::{Distribution, rounded_gap};

const SIZES: &str = "size.bkt";
const TIMES: &str = "time.bkt";
const TRACE: &str = "trace.txt";
/// The server's files are at the top, and the client's in this folder.
const CLIENT: &str = "client";
/// The files name no port. This is that of Counter-strike, for which they were made.
const PORT: u16 = 27015;
const MAX_BYTES: u64 = 256 << 20;

/// The times and payload lengths of the server's and the client's links. The trace is that of the first link.
pub(crate) struct Ns2Trace([Vec<Vec<(Nanos, u32)>>; 2]);

impl Ns2Trace {
    pub(crate) fn of_capture(analysis: &Analysis, selection: &ModelledLinks) -> Self {
        let link = |link| {
            real_packets(analysis, link)
                .into_iter()
                .map(|(time, payload, _)| (time, payload))
                .collect()
        };
        Self([0, 1].map(|sender| selection.links(sender).into_iter().map(link).collect()))
    }

    pub(crate) fn of_model(source: &TrafficSource, seed: u64) -> Self {
        Self([0, 1].map(|sender| {
            vec![
                source
                    .packets(sender, 0, seed, 600 * SECOND)
                    .take(2_000_000)
                    .collect(),
            ]
        }))
    }

    /// Replaces any model that the folder holds, whole.
    pub(crate) fn export(&self, folder: &Path) -> Result<()> {
        for (links, folder) in self.0.iter().zip([folder.to_owned(), folder.join(CLIENT)]) {
            let Some(first) = links.first().filter(|link| link.len() > 1) else {
                for stale in [SIZES, TIMES, TRACE]
                    .map(|name| folder.join(name))
                    .iter()
                    .filter(|file| file.is_file())
                {
                    std::fs::remove_file(stale)
                        .with_context(|| format!("cannot remove {}", stale.display()))?;
                }
                if folder.ends_with(CLIENT) {
                    // It stays if the user keeps anything else in it.
                    std::fs::remove_dir(&folder).ok();
                }
                continue;
            };
            std::fs::create_dir_all(&folder)
                .with_context(|| format!("cannot make the folder {}", folder.display()))?;
            let sizes: Distribution = links
                .iter()
                .flatten()
                .map(|packet| packet.1.into())
                .collect();
            let gaps: Distribution = links
                .iter()
                .flat_map(|link| link.windows(2))
                .map(|pair| rounded_gap(pair[1].0 - pair[0].0))
                .collect();
            let next_times = first.iter().skip(1).chain(first.last());
            let files: [(&str, String); 3] = [
                (
                    SIZES,
                    sizes
                        .counts
                        .iter()
                        .map(|(size, count)| format!("{size}, {count}\n"))
                        .collect(),
                ),
                (
                    TIMES,
                    gaps.counts
                        .iter()
                        .map(|&(gap, count)| {
                            format!("{}, {count}\n", in_seconds(gap as Nanos * MICROSECOND))
                        })
                        .collect(),
                ),
                (
                    TRACE,
                    first
                        .iter()
                        .zip(next_times)
                        .map(|(packet, next)| {
                            format!("{}, {}\n", packet.1, in_seconds(next.0 - packet.0))
                        })
                        .collect(),
                ),
            ];
            files.iter().try_for_each(|(name, text)| {
                files::write_bytes(&folder.join(name), text.as_bytes())
            })?;
        }
        Ok(())
    }
}

/// The files of the model in a folder, or beside a bucket file.
pub(crate) fn files_of(path: &Path) -> Vec<PathBuf> {
    if is_buckets(path) {
        return [SIZES, TIMES].map(|name| path.with_file_name(name)).into();
    }
    let folders = [path.to_owned(), path.join(CLIENT)];
    folders
        .iter()
        .flat_map(|folder| [SIZES, TIMES, TRACE].map(|name| folder.join(name)))
        .collect()
}

fn is_buckets(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("bkt"))
}

fn in_seconds(time: Nanos) -> String {
    let text = format!("{:.6}", seconds(time));
    let short = text.trim_end_matches('0');
    if short.ends_with('.') {
        format!("{short}0")
    } else {
        short.to_owned()
    }
}

/// Whether the path is a folder, or a file whose first or second line starts with a number, which no model's does.
pub(crate) fn is_ns2(path: &Path) -> bool {
    let is_table = |text: String| {
        !text.trim_start().starts_with(['{', '['])
            && text
                .lines()
                .filter(|line| !line.trim().is_empty())
                .take(2)
                .any(starts_with_number)
    };
    path.is_dir() || files::read_text(path, MAX_BYTES).is_ok_and(is_table)
}

fn starts_with_number(line: &str) -> bool {
    line.trim_start()
        .starts_with(|first: char| first.is_ascii_digit() || first == '.' || first == '-')
}

/// A folder or one of its bucket files gives independent draws. A trace is played in a loop.
pub(crate) fn import(path: &Path) -> Result<TrafficSource> {
    let folder = if path.is_dir() {
        path
    } else {
        path.parent().unwrap_or(Path::new("."))
    };

    let patterns = if path.is_dir() {
        let client = folder.join(CLIENT);
        let in_folder = |folder: &Path| {
            if folder.join(TIMES).exists() || !folder.join(TRACE).exists() {
                buckets(folder, None)
            } else {
                trace(&folder.join(TRACE))
            }
        };
        let has_client = [TIMES, TRACE].iter().any(|name| client.join(name).exists());
        let client = has_client.then(|| in_folder(&client)).transpose()?;
        let has_server =
            client.is_none() || [TIMES, TRACE].iter().any(|name| folder.join(name).exists());
        [has_server.then(|| in_folder(folder)).transpose()?, client]
    } else if is_buckets(path) {
        [
            Some(buckets(
                folder,
                Some(path).filter(|path| !path.ends_with(TIMES)),
            )?),
            None,
        ]
    } else {
        [Some(trace(path)?), None]
    };
    Ok(TrafficSource {
        transport: ModelTransport::Udp,
        ipv6: false,
        port: PORT,
        is_mesh: false,
        patterns,
    })
}

fn rows(path: &Path, shape: &str, is_valid: impl Fn(f64, f64) -> bool) -> Result<Vec<(f64, f64)>> {
    let text = files::read_text(path, MAX_BYTES)?;
    let row = |(line, number): (&str, u64)| {
        let pair = line
            .trim()
            .split_once(['\t', ';'])
            .or_else(|| line.split_once(','))
            .or_else(|| line.trim().split_once(' '))
            .and_then(|(a, b)| Some((a.trim().parse().ok()?, b.trim().parse().ok()?)));
        let shown = || show::inert(line).chars().take(40).collect::<String>();
        pair.filter(|&(a, b)| is_valid(a, b)).ok_or_else(|| {
            anyhow!(
                "{}, line {number}: expected {shape}, not `{}`",
                path.display(),
                shown()
            )
        })
    };
    let mut lines = text
        .lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty())
        .peekable();
    // A spreadsheet's header row.
    lines.next_if(|(line, _)| !starts_with_number(line));
    lines.map(row).collect()
}

fn is_size(bytes: f64) -> bool {
    (0.0..=MAX_PAYLOAD.into()).contains(&bytes) && bytes.fract() == 0.0
}

fn is_gap(seconds: f64) -> bool {
    (0.0..=3600.0).contains(&seconds)
}

fn buckets(folder: &Path, sizes: Option<&Path>) -> Result<SendPattern> {
    let read = |path: &Path, shape: &str, is_value: fn(f64) -> bool, scale: f64| {
        let rows = rows(path, shape, |value, count| {
            is_value(value) && (0.0..1e15).contains(&count) && count.fract() == 0.0
        })?;
        let bucket = |(value, count): (f64, f64)| {
            (
                (value * scale).round() as u32,
                (value * scale).round() as u32,
                count as u64,
            )
        };
        Buckets::new(rows.into_iter().map(bucket))
            .with_context(|| format!("{} has no counts", path.display()))
    };
    let sizes = read(
        sizes.unwrap_or(&folder.join(SIZES)),
        "payload bytes and a count, like `132, 36614`",
        is_size,
        1.0,
    )?;
    let gaps = read(
        &folder.join(TIMES),
        "seconds and a count, like `0.05, 1200`",
        is_gap,
        1e6,
    )?;
    ensure!(
        gaps.mean() >= 1.0,
        "the gaps in {TIMES} are all zero, so time would never pass"
    );
    Ok(SendPattern::Independent { sizes, gaps })
}

fn trace(path: &Path) -> Result<SendPattern> {
    let rows = rows(
        path,
        "payload bytes and seconds, like `132, 0.05`",
        |size, gap| is_size(size) && is_gap(gap),
    )?;
    ensure!(
        rows.iter().any(|row| row.1 >= 1e-6),
        "the gaps in {} are all zero, so time would never pass",
        path.display()
    );
    Ok(SendPattern::Trace(
        rows.into_iter()
            .map(|(size, gap)| (size as u32, from_seconds(gap)))
            .collect(),
    ))
}
