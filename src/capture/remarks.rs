//! What was written into the capture's files beside the packets, on the capture's own clock.

use serde::{Deserialize, Serialize};

use super::Capture;
use crate::base::units::{Nanos, TimeRange, from_seconds, seconds};
use crate::formats::{FileMetadata, Remark};

/// A named moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    pub name: String,
    /// In seconds from the first packet.
    pub at: f64,
}

impl Marker {
    pub fn time(&self) -> Nanos {
        from_seconds(self.at)
    }
}

impl Capture {
    fn remarks(&self) -> impl Iterator<Item = &Remark> {
        self.files.iter().flat_map(|file| &file.remarks)
    }

    pub fn is_from_relay(&self) -> bool {
        self.remarks().any(|it| *it == Remark::Relay)
    }

    /// Why the recording lacks packets, if it says that it does.
    pub fn gap(&self) -> Option<&str> {
        self.remarks().find_map(|remark| match remark {
            Remark::Unfinished => Some("it is still being made, or wiregrove was killed"),
            Remark::Incomplete(reason) => Some(reason),
            _ => None,
        })
    }

    /// For a recording of our own, whose state we know better than its file can say: it may still run, or be in a
    /// format that takes no remark.
    pub fn set_gap(&mut self, reason: Option<String>) {
        for file in &mut self.files {
            file.remarks.retain(|remark| *remark != Remark::Unfinished);
        }
        if let Some(reason) = reason.filter(|_| self.gap().is_none()) {
            self.files.push(FileMetadata {
                remarks: vec![Remark::Incomplete(reason)],
                ..FileMetadata::default()
            });
        }
    }

    /// In order of time.
    pub fn markers(&self) -> Vec<Marker> {
        let marker = |remark: &Remark| match remark {
            Remark::Marker(time, name) => Some(Marker {
                name: name.clone(),
                at: seconds((time - self.epoch?).max(0)),
            }),
            _ => None,
        };
        let mut markers: Vec<Marker> = self.remarks().filter_map(marker).collect();
        markers.sort_by_key(Marker::time);
        markers.dedup();
        markers
    }

    /// Those that end after the first packet, by name.
    pub fn named_ranges(&self) -> Vec<(&str, TimeRange)> {
        /// Each costs a whole analysis in a report. Nobody names this many by hand.
        const MOST: usize = 200;
        let mut ranges: Vec<(&str, TimeRange)> = Vec::new();
        for remark in self.remarks() {
            if let (Remark::Range(range, name), Some(epoch)) = (remark, self.epoch)
                && range.end > epoch
                && ranges.len() < MOST
                && ranges.iter().all(|(other, _)| other != name)
            {
                let range = TimeRange::new((range.start - epoch).max(0), range.end - epoch);
                ranges.push((name, range));
            }
        }
        ranges
    }
}
