//! For an overnight soak: keeps a recording's newest minutes on disk, and the minute around each incident.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::analysis::Analysis;
use crate::base::units::{Nanos, SECOND, TimeRange};
use crate::formats::{RecordingPart, RecordingParts};
use crate::rules::Severity;
use crate::story::Story;

/// So much is kept before an incident's start, and as much after it.
const AROUND: Nanos = 30 * SECOND;
/// Incidents cost more to find than an update does, so they are looked for this seldom.
const LOOK_EVERY: Nanos = 10 * SECOND;
/// A spike is one only when it has passed, and a budget is broken only after its window.
const TIME_TO_SHOW: Nanos = 15 * SECOND;
/// A night that is bad throughout must not fill the disk after all.
const MOST_INCIDENTS: usize = 100;

/// The policy for what becomes of each part of a recording that is made as a ring.
pub(super) struct Ring {
    parts: Arc<RecordingParts>,
    /// What the parts and the incidents' files are named after.
    name: PathBuf,
    length: Nanos,
    /// An offset in the recording for each second that has packets, with its time.
    seconds: VecDeque<(u64, Nanos)>,
    incidents: Vec<Nanos>,
    /// The rules that have failed the verdict, each of which counts as an incident once.
    failed_rules: BTreeSet<crate::rules::RuleId>,
    looked_at: Nanos,
    /// The parts before this offset have been copied, if they are near an incident.
    reviewed_until: u64,
    /// The file that the last part was copied to.
    incident_file: Option<File>,
}

impl Ring {
    pub(super) fn new(parts: Arc<RecordingParts>, name: &Path, length: Nanos) -> Self {
        Self {
            parts,
            name: name.to_owned(),
            length,
            seconds: VecDeque::new(),
            incidents: Vec::new(),
            failed_rules: BTreeSet::new(),
            looked_at: 0,
            reviewed_until: 0,
            incident_file: None,
        }
    }

    /// A frame at this offset has this time on the capture's clock.
    #[inline]
    pub(super) fn note(&mut self, offset: u64, time: Nanos) {
        let is_new =
            |&(last_offset, last): &(u64, Nanos)| time >= last + SECOND && offset > last_offset;
        if self.seconds.back().is_none_or(is_new) {
            self.seconds.push_back((offset, time));
        }
    }

    /// Takes the newest minute's analysis. Returns what the user should be told.
    pub(super) fn turn(
        &mut self,
        analysis: &Analysis,
        fail_on: Severity,
        is_last: bool,
    ) -> io::Result<Vec<String>> {
        let now = analysis.capture().duration;
        if !is_last && now < self.looked_at + LOOK_EVERY {
            return Ok(Vec::new());
        }
        self.looked_at = now;
        self.find_incidents(analysis, fail_on);

        let (parts, mut news) = (self.parts.list(), Vec::new());
        let mut may_delete = true;
        for (position, part) in parts.iter().enumerate() {
            let end = parts.get(position + 1).map_or(u64::MAX, |next| next.start);
            let time = self.time_between(part.start, end);
            if end > self.reviewed_until {
                if !is_last && (end == u64::MAX || time.end + AROUND + TIME_TO_SHOW > now) {
                    break;
                }
                self.reviewed_until = end;
                news.extend(self.review(part, time)?);
            }
            may_delete &= end != u64::MAX && time.end + self.length <= now;
            if may_delete {
                self.parts.delete_oldest()?;
                let gone = self.seconds.partition_point(|second| second.0 < end);
                self.seconds.drain(..gone.saturating_sub(1));
            }
        }
        Ok(news)
    }

    fn find_incidents(&mut self, analysis: &Analysis, fail_on: Severity) {
        let findings = analysis.judgement.findings.iter();
        let failures = findings
            .filter(|it| it.severity >= fail_on && self.failed_rules.insert(it.rule.id))
            .map(|it| (it.fault.range.start, true));
        // An excerpt's start cuts through whatever began before it.
        let whole_from = match analysis.capture().start {
            0 => 0,
            start => start + TIME_TO_SHOW,
        };
        let story = Story::of(analysis);
        let incidents = story.incidents.iter().map(|it| (it.range.start, false));
        for (start, fails) in failures.chain(incidents.filter(|it| it.0 >= whole_from)) {
            let is_known = |known: &Nanos| (known - start).abs() < LOOK_EVERY;
            let has_room = fails || self.incidents.len() < MOST_INCIDENTS;
            if has_room && !self.incidents.iter().any(is_known) {
                self.incidents.push(start);
            }
        }
    }

    /// Of the packets between two offsets, to within a second.
    fn time_between(&self, start: u64, end: u64) -> TimeRange {
        let [first, after] = [start, end].map(|at| self.seconds.partition_point(|it| it.0 < at));
        let last = after.checked_sub(1).map_or(0, |last| self.seconds[last].1);
        let first = self.seconds.get(first).map_or(last, |it| it.1.min(last));
        TimeRange::new(first - SECOND, last + SECOND)
    }

    /// Copies a part that is near an incident. Parts in a row share a file.
    fn review(&mut self, part: &RecordingPart, time: TimeRange) -> io::Result<Option<String>> {
        let near = TimeRange::new(time.start - AROUND, time.end + AROUND);
        let Some(&incident) = self.incidents.iter().filter(|&&it| near.contains(it)).min() else {
            self.incident_file = None;
            return Ok(None);
        };
        let mut news = None;
        let file = match &mut self.incident_file {
            Some(file) => file,
            None => {
                let path = incident_path(&self.name, incident);
                news = Some(format!("An incident is kept in {}.", path.display()));
                self.incident_file.insert(File::create_new(path)?)
            }
        };
        io::copy(&mut File::open(&part.path)?, file)?;
        Ok(news)
    }
}

/// `soak-at-1h23m10s.pcapng`, by the time in the report.
fn incident_path(name: &Path, time: Nanos) -> PathBuf {
    let seconds = time / SECOND;
    let (hours, minutes, seconds) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    let stem = name.file_stem().unwrap_or_default().display();
    name.with_file_name(format!(
        "{stem}-at-{hours}h{minutes:02}m{seconds:02}s.pcapng"
    ))
}

/// Moves the parts that are left into the file `name`, one by one, so that it takes no more room.
pub(super) fn join_parts(parts: &RecordingParts, name: &Path) -> io::Result<()> {
    let mut file = File::options().write(true).open(name)?;
    for part in parts.list() {
        let len = file.metadata()?.len();
        io::copy(&mut File::open(part.path)?, &mut file).inspect_err(|_| _ = file.set_len(len))?;
        parts.delete_oldest()?;
    }
    Ok(())
}
