//! What the window remembers between runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::layout::PaneLayout;
use crate::base::units::{Nanos, TimeRange, seconds};
use crate::capture::{Capture, Marker};
use crate::files;
use crate::formats::Remark;
use crate::game::{HostCorrection, LinkCorrection};
use crate::profile::{NamedRange, Profile};

const VERSION: u32 = 3;
const MAX_RECENT: usize = 10;

/// What the window remembers between runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    version: u32,
    pub theme: Theme,
    /// Of all text and panes, beyond the screen's own scale.
    pub zoom: f32,

    pub shows_time_of_day: bool,
    pub layout: PaneLayout,
    /// The user's own, by name.
    pub layouts: BTreeMap<String, PaneLayout>,
    /// The last that was chosen: a built-in profile's name, or a file.
    pub profile: Option<PathBuf>,
    /// The same for each capture that one was chosen for.
    pub profiles: BTreeMap<String, PathBuf>,
    pub recent: Vec<PathBuf>,
    pub colour_rules: Vec<ColourRule>,
    pub captures: BTreeMap<String, Annotations>,
    /// What captures brought in their own files, which is stored only once the user changes it.
    #[serde(skip)]
    pub adopted: BTreeMap<String, Annotations>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            version: VERSION,
            theme: Theme::Dark,
            zoom: 1.0,
            shows_time_of_day: false,
            layout: PaneLayout::default(),
            layouts: BTreeMap::new(),
            profile: None,
            recent: Vec::new(),
            colour_rules: Vec::new(),
            captures: BTreeMap::new(),
            profiles: BTreeMap::new(),
            adopted: BTreeMap::new(),
        }
    }
}

/// The choice of dark or light colours.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Theme {
    Dark,
    Light,
    System,
}

/// A filter, and the colour of the packets that pass it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColourRule {
    pub filter: String,
    pub colour: [u8; 3],
}

/// What the user said about one capture, whatever the profile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Annotations {
    pub hosts: Vec<HostCorrection>,
    pub links: Vec<LinkCorrection>,
    pub ranges: Vec<NamedRange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub markers: Vec<Marker>,
}

/// "Marker 3": the lowest number that no other has.
fn unused_name<'a>(noun: &str, taken: impl Iterator<Item = &'a String> + Clone) -> String {
    let mut names = (1_u32..).map(|number| format!("{noun} {number}"));
    names
        .find(|name| taken.clone().all(|other| other != name))
        .unwrap_or_default()
}

impl Annotations {
    pub fn host_mut(&mut self, end: crate::headers::Endpoint) -> &mut HostCorrection {
        HostCorrection::entry(&mut self.hosts, end)
    }

    /// Adds or renames the marker at this time. With no name, it gets a number.
    pub fn mark(&mut self, time: Nanos, name: Option<String>) {
        self.markers.retain(|marker| marker.time() != time);
        let name = name.unwrap_or_else(|| {
            unused_name("Marker", self.markers.iter().map(|marker| &marker.name))
        });
        self.markers.push(Marker {
            name,
            at: seconds(time),
        });
    }

    /// The same for a range.
    pub fn name_range(&mut self, range: TimeRange, name: Option<String>) {
        self.ranges
            .retain(|other| Some(&other.name) != name.as_ref() && other.range() != range);
        let name = name
            .unwrap_or_else(|| unused_name("Range", self.ranges.iter().map(|range| &range.name)));
        self.ranges.push(NamedRange::new(&name, range));
    }

    /// Takes the markers and ranges in the capture's file, unless the user has some of their own for it. Returns
    /// whether there were any.
    pub fn adopt(&mut self, capture: &Capture) -> bool {
        if !self.markers.is_empty() || !self.ranges.is_empty() {
            return false;
        }
        let ranges = capture.named_ranges().into_iter();
        self.ranges = ranges.map(|(name, it)| NamedRange::new(name, it)).collect();
        self.markers = capture.markers();
        !self.markers.is_empty() || !self.ranges.is_empty()
    }

    pub fn over(&self, profile: &Profile) -> Result<Profile> {
        profile.edited(|file| {
            for own in &self.hosts {
                let host = HostCorrection::entry(&mut file.hosts, own.address.0);
                (host.role, host.same_as) = (own.role.or(host.role), own.same_as.or(host.same_as));
                host.name = own.name.clone().or(host.name.take());
            }
            file.links.retain(|link| !self.links.contains(link));
            file.links.extend(self.links.iter().cloned());
            file.ranges
                .retain(|range| self.ranges.iter().all(|own| own.name != range.name));
            file.ranges.extend(self.ranges.iter().cloned());
        })
    }
}

/// Markers and ranges as a pcapng holds them, for a capture whose first packet came at `epoch`.
pub(super) fn remarks(epoch: Nanos, markers: &[Marker], ranges: &[NamedRange]) -> Vec<Remark> {
    let marker = |it: &Marker| Remark::Marker(epoch + it.time(), it.name.clone());
    let range = |it: &NamedRange| {
        let TimeRange { start, end } = it.range();
        let range = TimeRange::new(epoch + start, epoch.saturating_add(end));
        Remark::Range(range, it.name.clone())
    };
    let markers = markers.iter().map(marker);
    markers.chain(ranges.iter().map(range)).collect()
}

impl Settings {
    pub fn load(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        let parsed = serde_json::from_str::<Self>(&files::read_text(path, 64 << 20)?);
        let mut settings =
            parsed.with_context(|| format!("the settings in {} are damaged", path.display()))?;
        ensure!(
            settings.version <= VERSION,
            "the settings in {} are from a newer wiregrove",
            path.display()
        );
        // Until version 3, every capture had the one profile.
        if let Some(profile) = settings.profile.as_ref().filter(|_| settings.version < 3) {
            let recent = settings.recent.iter().map(|it| it.display().to_string());
            settings.profiles = recent
                .chain(settings.captures.keys().cloned())
                .map(|it| (it, profile.clone()))
                .collect();
        }
        Ok(Self {
            version: VERSION,
            ..settings
        })
    }

    /// `saved` is what this window last read or wrote. What another window has stored since stays.
    pub fn save(&self, path: &Path, saved: &Self) -> Result<()> {
        let mut merged = crate::base::merge::three_way(saved, self, &Self::load(path)?)?;
        // A blend of two layouts would be neither.
        if self.layout != saved.layout {
            merged.layout = self.layout.clone();
        }
        merged.captures.retain(|name, own| {
            *own != Annotations::default() && self.adopted.get(name) != Some(own)
        });
        path.parent().map(std::fs::create_dir_all).transpose()?;
        files::write_bytes(path, &serde_json::to_vec_pretty(&merged)?)
    }

    pub fn note_opened(&mut self, path: &Path) {
        self.recent.retain(|recent| recent != path);
        // JSON holds only Unicode paths.
        self.recent.splice(0..0, path.to_str().map(PathBuf::from));
        self.recent.truncate(MAX_RECENT);
    }
}
