//! What the user is looking at, and the one function that changes it.

mod change;
mod selection;
mod shared;

use serde::{Deserialize, Serialize};

pub use change::ViewChange;
pub use selection::Selection;
pub(crate) use shared::SharedView;

use super::layout::Pane;
use crate::analysis::{Analysis, Measurement};
use crate::base::units::{MICROSECOND, MILLISECOND, Nanos, SECOND, TimeRange};
use crate::capture::{LinkId, PacketId};
use crate::game::HostId;
use crate::planning::LinkSelection;
use crate::planning::whatif::WhatIf;
use crate::rules::{FindingGroup, Subject};
use crate::story::{Incident, SignalKind};

/// What fills the middle of the window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tab {
    #[default]
    Traffic,
    Players,
    Messages,
    Plan,
    Compare,
    Budget,
    Projection,
    Model,
}

impl Tab {
    pub const ALL: [(Self, &str); 5] = [
        (Self::Traffic, "Traffic"),
        (Self::Players, "Players"),
        (Self::Messages, "Messages"),
        (Self::Plan, "Plan"),
        (Self::Compare, "Compare"),
    ];
    /// From the Tools menu. Each has a tab only while it is open.
    pub const TOOLS: [(Self, &str); 3] = [
        (Self::Budget, "Budget worksheet"),
        (Self::Projection, "Projection"),
        (Self::Model, "Traffic model"),
    ];
}

/// What the Compare tab holds the capture against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CompareMode {
    #[default]
    Run,
    Phase,
    OtherEnd,
}

impl CompareMode {
    pub const ALL: [(Self, &str); 3] = [
        (Self::Run, "Another run"),
        (Self::Phase, "Two phases"),
        (Self::OtherEnd, "The other end"),
    ];
}

/// What the Messages tab shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FieldsView {
    Types,
    #[default]
    Costs,
    Map,
    Bytes,
}

/// How far the Messages tab has been opened. Each part counts only with the one before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FieldsFocus {
    pub view: FieldsView,
    pub direction: Option<crate::game::Heading>,
    pub message: Option<String>,
    pub path: Option<String>,
}

impl FieldsFocus {
    /// The table of all types.
    pub fn of_types() -> Self {
        Self {
            view: FieldsView::Types,
            ..Self::default()
        }
    }
}

/// The table under the timeline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum List {
    #[default]
    Packets,
    Links,
    Hosts,
    Ranges,
}

impl List {
    pub const ALL: [(Self, &str); 4] = [
        (Self::Packets, "Packets"),
        (Self::Links, "Links"),
        (Self::Hosts, "All hosts"),
        (Self::Ranges, "Ranges"),
    ];
}

/// A finding, named so that it is found again in another range.
pub(super) type FindingKey = (crate::rules::RuleId, Subject);

/// What the user is looking at: the selection, the range, the filter and the tabs.
#[derive(Clone, Debug, Default)]
pub struct ViewState {
    pub selection: Selection,
    pub packet: Option<PacketId>,
    /// Whether the inspector shows the packet, or the selection.
    pub inspects_packet: bool,
    pub warning: Option<FindingKey>,
    /// The packet list holds only what the open warning blames.
    pub lists_blamed: bool,
    /// What the graph and the timeline show.
    pub view: TimeRange,
    /// What the figures are for.
    pub range: Option<TimeRange>,
    pub filter: String,
    pub cursor: Option<Nanos>,
    pub playhead: Option<Nanos>,
    pub is_playing: bool,
    pub tab: Tab,
    pub list: List,
    /// The pane that has the keys. Its outline shows only while the keyboard is in use.
    focus: Pane,
    pub shows_focus: bool,
    /// The focused pane fills the window.
    pub is_filled: bool,
    pub against: CompareMode,
    /// The open incident's time, and what showed first in it.
    pub incident: Option<TimeRange>,
    pub incident_kind: Option<SignalKind>,
    pub fields: FieldsFocus,
    pub question: WhatIf,
    /// The Plan tab is to choose the steps.
    pub wants_plan: bool,
    /// Never remembered: each capture starts out private.
    pub exports_private: bool,
}

const SHORTEST_VIEW: Nanos = 50 * MICROSECOND;
/// Enough to show the level that it stands out from.
const AROUND_AN_INCIDENT: Nanos = 8 * SECOND;

/// The position that is so many after `current`, going round. With none, the first or the last.
pub(super) fn stepped(current: Option<usize>, step: isize, len: usize) -> Option<usize> {
    let from = current.map_or(if step > 0 { -1 } else { 0 }, |at| at as isize);
    (from + step)
        .checked_rem_euclid(len as isize)
        .map(|at| at as usize)
}

/// All of the capture's time, and never none.
pub(super) fn whole(analysis: &Measurement) -> TimeRange {
    let span = analysis.capture().span();
    TimeRange::new(span.start, span.end.max(span.start + MILLISECOND))
}

impl ViewState {
    pub fn new(analysis: &Analysis) -> Self {
        Self {
            view: whole(analysis),
            wants_plan: true,
            fields: FieldsFocus::of_types(),
            ..Self::default()
        }
    }

    pub fn pane(&self) -> Pane {
        if self.tab != Tab::Traffic && self.focus.is_central() {
            Pane::Graph
        } else {
            self.focus
        }
    }

    /// Whether the tab's charts over time run on this capture's clock.
    pub fn charts_own_time(&self) -> bool {
        matches!(self.tab, Tab::Plan | Tab::Players)
            || self.tab == Tab::Compare && self.against == CompareMode::OtherEnd
    }

    /// The open warning's group, and its finding's position.
    pub fn open_warning<'a>(&self, analysis: &'a Analysis) -> Option<(&'a FindingGroup, usize)> {
        let (key, judgement) = (self.warning?, &analysis.judgement);
        let at = judgement
            .findings
            .iter()
            .position(|finding| (finding.rule.id, finding.subject) == key)?;
        let holds_it =
            |group: &&FindingGroup| group.rule.id == key.0 && group.members.contains(&at);
        Some((judgement.groups.iter().find(holds_it)?, at))
    }

    /// The position of the group in whose entry the open warning is told.
    pub fn open_entry(&self, analysis: &Analysis) -> Option<usize> {
        let (group, _) = self.open_warning(analysis)?;
        let own = || {
            analysis
                .judgement
                .groups
                .iter()
                .position(|it| std::ptr::eq(it, group))
        };
        group.shown_with.or_else(own)
    }

    /// After a correction, or in a newer part of a live capture, the same ids stand for other things.
    pub fn carry_over(&mut self, old: &Analysis, new: &Analysis) {
        let (before, after) = (old.capture(), new.capture());
        let host = |host: HostId| {
            let (end, seat) = (old.game().host(host).end, old.game().host(host).seat);
            let hosts = || new.game().hosts.iter();
            let has_its_seat = || {
                hosts().position(|other| after.is_live() && seat.is_some() && other.seat == seat)
            };
            hosts()
                .position(|other| other.end == end)
                .or_else(has_its_seat)
                .map(HostId::new)
        };
        let link = |link: LinkId| {
            after
                .links
                .iter()
                .position(|other| other.key() == before.link(link).key())
                .map(LinkId::new)
        };
        let packet = |id: PacketId| {
            let moved =
                PacketId((id.0 + before.packets_before()).checked_sub(after.packets_before())?);
            (moved.index() < after.packet_count && after.number(moved) == before.number(id))
                .then_some(moved)
        };
        let selection = match self.selection {
            Selection::Nothing => None,
            Selection::Host(id) => host(id).map(Selection::Host),
            Selection::Link(id) => link(id).map(Selection::Link),
        };
        self.selection = selection.unwrap_or_default();
        self.packet = self.packet.and_then(packet);
        self.warning = self.warning.and_then(|(rule, subject)| match subject {
            Subject::Link(id) => Some((rule, Subject::Link(link(id)?))),
            Subject::Host(id, direction) => Some((rule, Subject::Host(host(id)?, direction))),
        });
        self.lists_blamed &= self.open_warning(new).is_some();
        for step in &mut self.question.steps {
            if let LinkSelection::Links(links) = &mut step.reach {
                *links = links.iter().copied().filter_map(link).collect();
                links.sort_unstable();
            }
        }
    }

    pub fn apply(&mut self, change: ViewChange, analysis: &Analysis) {
        let whole = whole(analysis);
        self.focus = change.pane().unwrap_or(self.focus);
        match change {
            ViewChange::Focus(pane) => {
                (self.focus, self.shows_focus) = (pane, true);
                if matches!(pane, Pane::Timeline | Pane::Tables) {
                    self.tab = Tab::Traffic;
                }
            }
            ViewChange::PointAt(pane) => (self.focus, self.shows_focus) = (pane, false),
            ViewChange::Fill(pane) => {
                (self.focus, self.is_filled) = (pane.unwrap_or(self.focus), !self.is_filled)
            }
            ViewChange::StepWarning(step) => self.step_warning(step, analysis),
            ViewChange::Nudge(share) => self.nudge(share),
            ViewChange::Select(selection) => self.select(selection, analysis),
            ViewChange::SelectPacket(id) => {
                (self.packet, self.inspects_packet) = (Some(id), true);
                let time = analysis.capture().packet(id).time;
                if !self.view.contains(time) {
                    self.set_view(time - self.view.len() / 2, self.view.len(), whole);
                }
            }
            ViewChange::RevealPacket(id) => {
                let link = analysis.capture().packet(id).link;
                if !self.selection.covers(analysis, link) {
                    self.apply(ViewChange::Select(Selection::Nothing), analysis);
                }
                (self.tab, self.list, self.lists_blamed) = (Tab::Traffic, List::Packets, false);
                self.apply(ViewChange::SelectPacket(id), analysis);
            }
            ViewChange::InspectPacket(inspects) => self.inspects_packet = inspects,
            ViewChange::OpenWarning(at) => self.open(at, analysis),
            ViewChange::OpenIncident(incident) => self.open_incident(&incident, analysis),
            ViewChange::ListBlamed => {
                (self.tab, self.list, self.lists_blamed) = (Tab::Traffic, List::Packets, true)
            }
            ViewChange::SetView(view) => self.set_view(view.start, view.len(), whole),
            ViewChange::Pan(share) => {
                let by = (self.view.len() as f64 * share) as Nanos;
                self.set_view(self.view.start + by, self.view.len(), whole);
            }
            ViewChange::Zoom(factor, around) => self.zoom(factor, around, analysis),
            ViewChange::SetRange(range) => {
                self.range = range
                    .map(|range| range.intersection(whole))
                    .filter(|range| range.end > range.start && *range != whole);
            }
            ViewChange::Frame(range) => {
                self.apply(ViewChange::SetRange(range), analysis);
                self.apply(ViewChange::SetView(self.range.unwrap_or(whole)), analysis);
            }
            ViewChange::SetFilter(filter) => self.filter = filter.trim().to_owned(),
            ViewChange::Point(time) => self.cursor = time,
            ViewChange::TogglePlay => {
                let range = self.range.unwrap_or(whole);
                let is_inside = |time: &Nanos| range.contains(*time) && *time < range.end;
                self.playhead = self.playhead.filter(is_inside).or(Some(range.start));
                self.is_playing = !self.is_playing;
            }
            ViewChange::Advance(elapsed) => {
                let end = self.range.unwrap_or(whole).end;
                let later = self.playhead.map(|time| time + elapsed);
                self.playhead = later.filter(|&time| time <= end);
                self.is_playing &= self.playhead.is_some();
            }
            ViewChange::Seek(time) => {
                (self.playhead, self.is_playing) = (time, self.is_playing && time.is_some())
            }
            ViewChange::ShowTab(tab) => self.tab = tab,
            ViewChange::ShowFields(focus) => (self.tab, self.fields) = (Tab::Messages, focus),
            ViewChange::ExportPrivate(exports) => self.exports_private = exports,
            ViewChange::ShowList(list) => (self.tab, self.list) = (Tab::Traffic, list),
            ViewChange::Compare(against) => (self.tab, self.against) = (Tab::Compare, against),
            ViewChange::Ask(question) => {
                (self.tab, self.question, self.wants_plan) = (Tab::Plan, question, false)
            }
            ViewChange::AddSteps(mut steps) => {
                steps.retain(|step| !self.question.steps.contains(step));
                self.question.steps.extend(steps);
                (self.tab, self.wants_plan) = (Tab::Plan, false);
            }
            ViewChange::MakePlan => (self.tab, self.wants_plan) = (Tab::Plan, true),
            ViewChange::Escape if self.is_filled => self.is_filled = false,
            ViewChange::Escape if self.playhead.is_some() => {
                self.apply(ViewChange::Seek(None), analysis)
            }
            ViewChange::Escape if self.selection != Selection::Nothing => {
                self.select(Selection::Nothing, analysis)
            }
            ViewChange::Escape => self.apply(ViewChange::Frame(None), analysis),
        }
    }

    fn step_warning(&mut self, step: isize, analysis: &Analysis) {
        let entries: Vec<_> = analysis.judgement.entries().collect();
        let open = self
            .open_entry(analysis)
            .and_then(|open| entries.iter().position(|it| it.0 == open));
        if let Some(next) = stepped(open, step, entries.len()) {
            self.open(entries[next].1.members[0], analysis);
        }
    }

    fn open_incident(&mut self, incident: &Incident, analysis: &Analysis) {
        let selection = match incident.hosts[..] {
            [_] => Selection::Link(incident.link),
            _ => Selection::Host(analysis.game().route(incident.link).from),
        };
        self.apply(ViewChange::Select(selection), analysis);
        (self.incident, self.incident_kind, self.tab) = (
            Some(incident.range),
            Some(incident.first_kind),
            Tab::Traffic,
        );
        let range = incident.range;
        self.range.take_if(|chosen| !chosen.contains(range.start));
        let packets = analysis.capture().packets_of(incident.link).within(range);
        self.packet = packets.iter().next().map(|packet| packet.id);
        let len = range.len() + 2 * AROUND_AN_INCIDENT;
        self.set_view(range.start - AROUND_AN_INCIDENT, len, whole(analysis));
    }

    fn zoom(&mut self, factor: f64, around: Option<Nanos>, analysis: &Analysis) {
        let whole = whole(analysis);
        let selected = self
            .packet
            .map(|id| analysis.capture().packet(id).time)
            .filter(|&time| self.view.contains(time));
        let around = around
            .or(selected)
            .unwrap_or(self.view.start + self.view.len() / 2);
        let len = ((self.view.len() as f64 * factor) as Nanos).clamp(SHORTEST_VIEW, whole.len());
        let before = (around - self.view.start) as f64 / self.view.len() as f64;
        self.set_view(around - (len as f64 * before) as Nanos, len, whole);
    }

    fn select(&mut self, selection: Selection, analysis: &Analysis) {
        // A table may still show the hosts from before a merge.
        if !matches!(selection, Selection::Host(host) if host.index() >= analysis.game().hosts.len())
        {
            (self.selection, self.inspects_packet) = (selection, selection == Selection::Nothing);
            (self.warning, self.incident, self.lists_blamed) = (None, None, false);
        }
    }

    /// Moves the playhead by a share of the view.
    fn nudge(&mut self, share: f64) {
        let from = self.playhead.filter(|&time| self.view.contains(time));
        let from = from.unwrap_or(self.view.start + self.view.len() / 2);
        let to = from + (self.view.len() as f64 * share) as Nanos;
        self.playhead = Some(to.clamp(self.view.start, self.view.end));
    }

    fn open(&mut self, at: usize, analysis: &Analysis) {
        let Some(finding) = analysis.judgement.findings.get(at) else {
            return;
        };
        self.selection = match finding.subject {
            Subject::Link(link) => Selection::Link(link),
            Subject::Host(host, _) => Selection::Host(host),
        };
        (self.warning, self.lists_blamed) = (Some((finding.rule.id, finding.subject)), false);
        self.incident = None;
        (self.packet, self.inspects_packet) = (finding.fault.examples.first().copied(), true);
        let range = finding.fault.range;
        let margin = (range.len() / 6).max(SECOND);
        let len = range.len().saturating_add(2 * margin);
        self.set_view(range.start - margin, len, whole(analysis));
    }

    fn set_view(&mut self, start: Nanos, len: Nanos, whole: TimeRange) {
        let len = len.clamp(SHORTEST_VIEW, whole.len());
        let start = start.clamp(whole.start, whole.end - len);
        self.view = TimeRange::new(start, start + len);
    }
}
