//! What every pane gets for one frame.

use std::cell::RefCell;
use std::sync::Arc;

use super::action::Action;
use super::clock::TimeFormat;
use super::jobs::{ByAddress, Jobs, unmarked};
use super::live::Live;
use super::state::{Selection, ViewState};
use crate::analysis::{Analysis, Doubt, Measurement, Verdict};
use crate::base::progress::{Cancelled, Progress};
use crate::base::show;
use crate::capture::{Capture, LinkId, Marker, PacketId};
use crate::filter::{self, Filter};
use crate::game::{Game, HostId};
use crate::metrics::PacketSet;
use crate::profile::Profile;
use crate::rules::Severity;
use crate::story::{Incident, Story};

/// The queue of actions that a frame has asked for.
#[derive(Default)]
pub(super) struct Actions(RefCell<Vec<Action>>);

impl Actions {
    pub(super) fn push(&self, action: impl Into<Action>) {
        self.0.borrow_mut().push(action.into());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub(super) fn take(&self) -> Vec<Action> {
        self.0.take()
    }
}

/// The packets of each colour rule, the first rule first.
#[derive(Default)]
pub(super) struct Colouring(pub Vec<(egui::Color32, PacketSet)>);

impl Colouring {
    pub(super) fn of(&self, id: PacketId) -> Option<egui::Color32> {
        self.0
            .iter()
            .find(|(_, packets)| packets.contains(id.index()))
            .map(|(colour, _)| *colour)
    }
}

/// The phases and incidents of the whole capture, whatever the range and the filter.
pub(super) struct CaptureStory {
    pub analysis: ByAddress<Analysis>,
    pub story: Story,
}

/// What a page needs, which may have no capture behind it.
#[derive(Clone, Copy)]
pub(super) struct PageContext<'a> {
    pub actions: &'a Actions,
    pub scene: Option<&'a Scene<'a>>,
}

impl<'a> From<&'a Scene<'a>> for PageContext<'a> {
    fn from(scene: &'a Scene<'a>) -> Self {
        Self {
            actions: scene.actions,
            scene: Some(scene),
        }
    }
}

/// What panes would otherwise work out from the judged analysis at every frame.
pub(super) struct Digest {
    pub analysis: ByAddress<Analysis>,
    pub doubts: Vec<Doubt>,
    /// What was judged, where only weak signs say that it is the game.
    pub weak_guess: Option<String>,
    pub notes: Vec<String>,
    /// The notes in one line.
    pub notes_line: String,
}

impl Digest {
    pub(super) fn of(analysis: &ByAddress<Analysis>) -> Self {
        let notes: Vec<String> = analysis
            .notes()
            .iter()
            .map(|note| unmarked(&note.message))
            .collect();
        let notes_line = match &notes[..] {
            [] => "The capture is sound: whole packets, no duplicates, no drops.".to_owned(),
            [only] => only.clone(),
            [first, ..] => format!("{}. {first}", show::counted(notes.len(), "note")),
        };
        Self {
            analysis: analysis.clone(),
            doubts: analysis.doubts(Severity::Error),
            weak_guess: analysis.game().weak_guess(analysis.capture()),
            notes,
            notes_line,
        }
    }
}

/// All that a pane reads in one frame.
pub(super) struct Scene<'a> {
    /// Has the rates of the current range and filter as soon as there are any.
    pub measured: &'a ByAddress<Measurement>,
    /// Has findings and link health too. It may lag behind, but its hosts are always the same.
    pub judged: &'a ByAddress<Analysis>,
    pub digest: &'a Digest,
    /// The last one that had no range and no filter. Its hosts may be others.
    pub whole: &'a ByAddress<Analysis>,
    /// `measured` is not yet that of the current range, filter and profile.
    pub is_measuring: bool,
    /// The profile of the capture before, which this one did not inherit.
    pub passed_over: Option<&'a std::path::Path>,
    pub next_undo: Option<&'static str>,
    /// Why it will not catch up.
    pub judging_error: Option<&'a str>,
    /// `None` until it is worked out, and while a live capture is followed.
    pub told: Option<&'a ByAddress<CaptureStory>>,
    pub clock: TimeFormat,
    pub has_changed_on_disk: bool,
    pub state: &'a ViewState,
    pub markers: &'a [Marker],
    pub live: Option<&'a Live>,
    pub colouring: &'a ByAddress<Colouring>,
    pub jobs: &'a Jobs,
    pub actions: &'a Actions,
}

impl Scene<'_> {
    pub(super) fn act(&self, action: impl Into<Action>) {
        self.actions.push(action);
    }

    pub(super) fn on_click(&self, response: egui::Response, action: impl Into<Action>) {
        if response.clicked() {
            self.act(action);
        }
    }

    /// `measured` and `judged` share the capture and the game.
    pub(super) fn capture(&self) -> &Capture {
        self.judged.capture()
    }

    pub(super) fn game(&self) -> &Game {
        self.judged.game()
    }

    /// The one that the findings are by.
    pub(super) fn profile(&self) -> &Arc<Profile> {
        &self.judged.study.profile
    }

    /// How a live capture stands, while the view follows it.
    pub(super) fn standing(&self) -> Option<&crate::live::LiveSummary> {
        let live = self.live.filter(|live| live.is_following)?;
        Some(&live.update.as_ref()?.standing)
    }

    pub(super) fn incidents(&self) -> &[Incident] {
        self.told.map_or(&[], |told| &told.story.incidents)
    }

    pub(super) fn is_judging(&self) -> bool {
        self.is_measuring || !Arc::ptr_eq(&self.measured.rates, &self.judged.rates)
    }

    pub(super) fn is_filtering(&self) -> bool {
        let shown = self.measured.shown.as_ref();
        self.is_measuring && shown.map_or("", |shown| &shown.filter) != self.state.filter
    }

    pub(super) fn verdict(&self) -> Verdict {
        let fails = self.judged.judgement.worst() == Some(Severity::Error);
        Verdict::of(fails, &self.digest.doubts)
    }

    /// The capture's name without its extension, for the files that come of it.
    pub(super) fn stem(&self) -> String {
        let mut parts = self.capture().name.split('.');
        parts.next().unwrap_or_default().to_owned()
    }

    pub(super) fn host_filter(&self, field: &str, host: HostId) -> String {
        format!("{field} == {}", filter::quoted(&self.game().name(host)))
    }

    pub(super) fn link_filter(&self, id: LinkId) -> String {
        let link = self.measured.capture().link(id);
        let ip = if link.from.address.is_v4() {
            "ip"
        } else {
            "ipv6"
        };
        let mut filter = format!(
            "{ip}.src == {} && {ip}.dst == {}",
            link.from.address.ip(),
            link.to.address.ip()
        );
        if let Some((from, to)) = link.from.port.zip(link.to.port) {
            filter += &format!(
                " && {0}.srcport == {from} && {0}.dstport == {to}",
                link.transport
            );
        }
        filter
    }
}

/// The packets that the list holds: of those that the filter shows, the selection's, or those that some findings blame.
pub(super) fn listed_packets(
    analysis: &Analysis,
    selection: Selection,
    blaming: &[usize],
    progress: &Progress,
) -> Result<PacketSet, Cancelled> {
    let findings: Vec<_> = blaming
        .iter()
        .map(|&at| analysis.judgement.findings[at].clone())
        .collect();
    let filter = match findings.first() {
        Some(finding) => Filter::blamed_by(finding.rule),
        None => {
            let links = analysis.game().routes().map(|(link, _)| link);
            Filter::on_links(links.map(|it| selection.covers(analysis, it)).collect())
        }
    };
    let packets = filter.select(analysis.capture(), analysis.game(), &findings, progress)?;
    Ok(packets.among(analysis.scope().shown))
}
