//! Which file a capture tool went on to, when it writes a ring buffer. A name only makes a file a candidate: its
//! packets must continue the last part's in time.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use foldhash::HashMap;

use super::{CaptureSource, Files};
use crate::base::progress::{Cancelled, Progress};
use crate::base::units::{HOUR, MINUTE, Nanos, SECOND};

/// A tool that reads several interfaces writes a little out of order, across parts too.
const OVERLAP: Nanos = SECOND;

/// What follows a part.
#[derive(Debug, PartialEq)]
pub enum NextPart {
    Continues(PathBuf),
    /// The tool has deleted or written over packets in between.
    AfterGap(PathBuf),
    /// It is named as a next part would be, but starts too much later.
    Unrelated(PathBuf),
}

/// How a name can follow from another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RingNaming {
    /// `dumpcap -b`: the number is so many higher.
    Numbered { step: u32 },
    /// `tcpdump -C`: a counter at the end, which with `-W` starts again. Nobody else puts one after `.pcap`.
    Counted { follows_ending: bool },
    /// `tcpdump -G`: a time. The more of the name stays the same, the nearer it is.
    Dated { same_letters: Reverse<usize> },
}

impl RingNaming {
    /// A longer silence between two parts is taken for the pause between two playtests. The less a name proves, the
    /// shorter it is.
    fn longest_silence(self) -> Nanos {
        match self {
            Self::Numbered { .. }
            | Self::Counted {
                follows_ending: true,
            } => HOUR,
            Self::Dated { .. } => MINUTE,
            Self::Counted { .. } => 10 * SECOND,
        }
    }

    fn between(own: &str, other: &str) -> Option<Self> {
        if let Some((ring, number)) = dumpcap_part(own) {
            let (other_ring, later) = dumpcap_part(other)?;
            let step = later.checked_sub(number).filter(|&step| step > 0)?;
            return (ring == other_ring).then_some(Self::Numbered { step });
        }
        let ((stem, number), (other_stem, next)) = (counter(own), counter(other));
        if stem == other_stem && (next == number.saturating_add(1) || next == 0) {
            let follows_ending = stem.ends_with("cap") && stem.contains('.');
            return Some(Self::Counted { follows_ending });
        }
        let same = own.bytes().zip(other.bytes()).take_while(|(a, b)| a == b);
        let same_letters = Reverse(same.count());
        (differ_in_time(own, other) || next == 0 && differ_in_time(stem, other_stem))
            .then_some(Self::Dated { same_letters })
    }
}

/// The ring and the number of `match_00007_20270102061500.pcapng`. Wireshark from 4.4 on may put the date first. The
/// date says nothing of the order, since it goes back when summer time ends.
fn dumpcap_part(name: &str) -> Option<([&str; 2], u32)> {
    const DATE_DIGITS: usize = 14;
    let (stem, ending) = name
        .rsplit_once('.')
        .filter(|(_, ending)| !ending.contains('_'))
        .unwrap_or((name, ""));
    let (rest, last) = stem.rsplit_once('_')?;
    let (prefix, middle) = rest.rsplit_once('_')?;
    let (number, date) = if last.len() == DATE_DIGITS {
        (middle, last)
    } else {
        (last, middle)
    };
    (date.len() == DATE_DIGITS && date.parse::<u64>().is_ok())
        .then_some(([prefix, ending], number.parse().ok()?))
}

/// A name without the number at its end, and that number or 0.
fn counter(name: &str) -> (&str, u64) {
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    (stem, name[stem.len()..].parse().unwrap_or(0))
}

/// Whether only numbers of two digits or more differ, as the parts of a date and a time are.
fn differ_in_time(own: &str, other: &str) -> bool {
    let (own, other) = (own.as_bytes(), other.as_bytes());
    let is_digit = |at: usize| own.get(at).is_some_and(u8::is_ascii_digit);
    let is_in_number =
        |at: usize| is_digit(at) && (is_digit(at.wrapping_sub(1)) || is_digit(at + 1));
    own.len() == other.len()
        && own != other
        && (0..own.len())
            .all(|at| own[at] == other[at] || is_in_number(at) && other[at].is_ascii_digit())
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

/// The files of the same folder, with their names.
fn neighbours(path: &Path) -> impl Iterator<Item = (String, PathBuf)> {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
    let entries = folder.unwrap_or(Path::new(".")).read_dir();
    let names = entries.into_iter().flatten().flatten();
    names
        .filter_map(|entry| entry.file_name().into_string().ok())
        .map(|name| (name.clone(), path.with_file_name(name)))
}

/// The time of a file's first packet, since 1970.
pub fn first_time(path: &Path) -> Option<Nanos> {
    /// Headers, and a packet of any usual size.
    const FIRST_BYTES: u64 = 1 << 17;
    // Opening a pipe would wait for its writer.
    let source = CaptureSource::Path(Some(path).filter(|path| path.is_file())?.to_owned());
    let files = Files::open(&[source], Some(FIRST_BYTES), &Progress::default()).ok()?;
    let mut time = None;
    let read = files.read(&|_| Ok(()), &mut |batch| {
        time = batch.frames.first().map(|frame| frame.time);
        Err(Cancelled)
    });
    read.err().and(time)
}

/// A search for the parts of another tool's ring buffer. It remembers where files start, so it can be asked often.
#[derive(Default)]
pub struct RingFinder {
    starts: HashMap<PathBuf, (Option<SystemTime>, Nanos)>,
}

impl RingFinder {
    /// Where a file started when it was last looked at.
    pub fn known_start(&self, path: &Path) -> Option<Nanos> {
        Some(self.starts.get(path)?.1)
    }

    /// As [`first_time`], but remembered.
    pub fn start(&mut self, path: &Path) -> Option<Nanos> {
        let modified = modified(path);
        match self.starts.get(path) {
            Some(&(then, start)) if then == modified => Some(start),
            _ => {
                self.starts.remove(path);
                let start = first_time(path)?;
                self.starts.insert(path.to_owned(), (modified, start));
                Some(start)
            }
        }
    }

    /// What follows `current`, if that has been read to its end. `last` is the time of the last packet so far.
    pub fn next(&mut self, current: &Path, last: Option<Nanos>) -> Option<NextPart> {
        let name = current.file_name()?.to_str()?;
        let own_start = self.known_start(current).filter(|_| !current.exists());
        let own_start = own_start.or_else(|| self.start(current));
        let mut candidates = Vec::new();
        for (other, path) in neighbours(current).filter(|(other, _)| other != name) {
            let Some(naming) = RingNaming::between(name, &other) else {
                continue;
            };
            let start = self.start(&path);
            let is_later = match (start, naming) {
                (Some(start), _) if last.is_some() => {
                    Some(start) >= own_start && Some(start + OVERLAP) >= last
                }
                // A quiet ring has parts with no packets. An earlier run into the same folder has higher numbers too.
                (_, RingNaming::Numbered { .. }) | (Some(_), RingNaming::Dated { .. }) => {
                    modified(&path) >= modified(current)
                }
                _ => false,
            };
            // A copy starts at the same time, and is no next part.
            if is_later && (start.is_none() || start != own_start) {
                candidates.push((naming, start, path));
            }
        }
        let (naming, start, path) = candidates.into_iter().min()?;
        let silence = start.zip(last).map(|(start, last)| start - last);
        let is_own_empty = own_start.is_none();
        let own_length = last.zip(own_start).map(|(last, start)| last - start);
        Some(match naming {
            // `tcpdump -z` packs or moves each part away, the oldest first. This silence has room for one.
            RingNaming::Dated { .. }
                if !current.exists() && silence > own_length.max(Some(OVERLAP)) =>
            {
                NextPart::AfterGap(path)
            }
            // dumpcap deletes the oldest part first.
            RingNaming::Numbered { step: 2.. } if !current.exists() => NextPart::AfterGap(path),
            RingNaming::Numbered { step: 2.. } if silence > Some(naming.longest_silence()) => {
                NextPart::Unrelated(path)
            }
            RingNaming::Numbered { step: 2.. } => NextPart::AfterGap(path),
            RingNaming::Numbered { .. } if is_own_empty => NextPart::Continues(path),
            _ if silence > Some(naming.longest_silence()) => NextPart::Unrelated(path),
            _ => NextPart::Continues(path),
        })
    }

    /// Where to go on when tcpdump has written over the part that was being read: the oldest of those that are new.
    pub fn after_lap(&mut self, current: &Path, last: Option<Nanos>) -> Option<PathBuf> {
        let stem = counter(current.file_name()?.to_str()?).0;
        let ring: Vec<PathBuf> = neighbours(current)
            .filter(|(name, _)| name != stem && counter(name).0 == stem)
            .map(|(_, path)| path)
            .collect();
        let starts = ring
            .iter()
            .filter_map(|path| Some((self.start(path)?, path)));
        let (_, path) = starts.filter(|(start, _)| Some(*start) >= last).min()?;
        (ring.len() > 1).then(|| path.clone())
    }
}
