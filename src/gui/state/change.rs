//! Every change to what the user is looking at.

use super::{CompareMode, List, Selection, Tab};
use crate::base::units::{Nanos, TimeRange};
use crate::capture::PacketId;
use crate::gui::layout::Pane;
use crate::planning::PlanStep;
use crate::planning::whatif::WhatIf;
use crate::story::Incident;

/// An action that changes only what is looked at.
pub enum ViewChange {
    Select(Selection),
    SelectPacket(PacketId),
    /// Selects it, and brings it into the list and the view.
    RevealPacket(PacketId),
    InspectPacket(bool),
    /// By its position among the findings.
    OpenWarning(usize),
    OpenIncident(Incident),
    StepWarning(isize),
    Focus(Pane),
    /// The same by a click.
    PointAt(Pane),
    /// Fills the window with a pane, by default the focused one, or comes back.
    Fill(Option<Pane>),
    /// Moves the playhead by a share of the view.
    Nudge(f64),
    ListBlamed,
    SetView(TimeRange),
    Pan(f64),
    /// By a factor on the length, around a time or else the selected packet or the middle.
    Zoom(f64, Option<Nanos>),
    SetRange(Option<TimeRange>),
    /// Sets both the range and the view.
    Frame(Option<TimeRange>),
    SetFilter(String),
    Point(Option<Nanos>),
    TogglePlay,
    Advance(Nanos),
    Seek(Option<Nanos>),
    ShowTab(Tab),
    ShowFields(super::FieldsFocus),
    ShowList(List),
    Compare(CompareMode),
    Ask(WhatIf),
    AddSteps(Vec<PlanStep>),
    MakePlan,
    ExportPrivate(bool),
    /// Lets go of the filled window, or else the playback, or else the selection, or else the range.
    Escape,
}

impl ViewChange {
    /// The pane in which it shows, which must not stay folded or hidden.
    pub fn pane(&self) -> Option<Pane> {
        match self {
            Self::ShowList(_) | Self::ListBlamed => Some(Pane::Tables),
            Self::StepWarning(_) => Some(Pane::Warnings),
            Self::ShowTab(_)
            | Self::ShowFields(_)
            | Self::Compare(_)
            | Self::AddSteps(_)
            | Self::MakePlan => Some(Pane::Graph),
            _ => None,
        }
    }

    /// Whether it looks at a time or a packet of its own, so that a live view must stop moving.
    pub fn holds_the_view(&self) -> bool {
        use ViewChange::*;
        matches!(
            self,
            SelectPacket(_)
                | RevealPacket(_)
                | SetView(_)
                | Pan(_)
                | Zoom(..)
                | SetRange(Some(_))
                | Frame(_)
        )
    }
}
