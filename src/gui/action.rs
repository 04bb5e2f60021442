//! Everything that a pane, a menu or a key can ask for.

use crate::tools::share::ShareRequest;
use std::path::{Path, PathBuf};

use super::layout::{Pane, PaneLayout, Preset};
use super::settings::{Annotations, Theme};
use super::state::ViewChange;
use crate::base::progress::Progress;
use crate::base::units::{Nanos, TimeRange};
use crate::game::{Game, HostId, HostPattern};
use crate::live::{LiveSource, TempRecording};
use crate::profile::ProfileFile;

/// Something that the user asked for, which is carried out after the frame is drawn.
pub enum Action {
    Change(ViewChange),
    Open(Opening),
    /// Starts a live capture.
    Watch(LiveSource),
    Live(LiveAction),
    /// Drops a marker, and asks for its name.
    Mark,
    Reload,
    Close,
    CancelOpening,
    UseProfile(PathBuf),
    UseKeyLogs(Vec<PathBuf>),
    EditProfile(Box<dyn FnOnce(&mut ProfileFile)>),
    SaveProfile(PathBuf),
    /// Writes a profile that holds later runs to this one, and then uses it.
    PinRun(PathBuf),
    UsePinned(PathBuf),
    ReadProfileAgain,
    /// The answer to "save the profile first?", and what was about to be done.
    SaveThen(PathBuf, Box<Action>),
    DiscardThen(Box<Action>),
    RemoveRange(String),
    Annotate(Box<dyn FnOnce(&mut Annotations)>),
    CheckAgain,
    Show(Dialog),
    ChooseFile(FileRequest),
    Write(PathBuf, WriteJob),
    Share(PathBuf, ShareRequest),
    SaveImage(egui::Rect),
    CompareWith(Opening),
    /// The same match, captured at its other end.
    JoinWith(Vec<PathBuf>),
    /// Saved reports, or folders of them. With none, it closes the trend.
    ShowTrend(Vec<PathBuf>),
    StepIncident(isize),
    /// The moment under the pointer, or else the middle of the view.
    ExplainHere,
    ToggleTimeOfDay,
    ProjectWith(Vec<PathBuf>),
    /// Opens the editor on the selected link, or else on the busiest.
    DeclareProtocol,
    FindNext,
    FocusFilter,
    SetTheme(Theme),
    Undo,
    Redo,
    StepPane(isize),
    /// Or unfolds. With `None`, the focused pane.
    Fold(Option<Pane>),
    UsePreset(Preset),
    UseLayout(PaneLayout),
    RememberLayout(String),
    ForgetLayout(String),
    /// The focused pane, as an image.
    SavePane,
    ExportPlan,
    StartTutorial,
    Tell(String),
    Fail(String),
    Quit,
}

/// An action on a live capture.
pub enum LiveAction {
    /// Returns to the newest minute.
    Follow,
    Pause,
    /// Starts a named range, or ends it.
    ToggleRange,
    ToggleMonitor,
    Stop,
    /// These two end the recording, and then do what was waiting for the answer.
    Save(PathBuf, Option<Box<Action>>),
    Discard(Option<Box<Action>>),
    /// Opens a recording that a crash left behind.
    Recover(TempRecording),
}

impl From<LiveAction> for Action {
    fn from(action: LiveAction) -> Self {
        Self::Live(action)
    }
}

impl From<ViewChange> for Action {
    fn from(change: ViewChange) -> Self {
        Self::Change(change)
    }
}

/// The capture to open: files, or a built-in sample.
#[derive(Clone, Debug, PartialEq)]
pub enum Opening {
    /// One capture, or its parts.
    Files(Vec<PathBuf>),
    /// By its position among the built-in samples.
    Sample(usize),
}

/// A question with a one-line answer.
#[derive(Clone, Copy)]
pub enum Prompt {
    GoTo,
    Explain,
    LayoutName,
    Range,
    RangeName(TimeRange),
    MarkerName(Nanos),
    HostName(HostId),
    WhyIgnore(crate::rules::RuleId, HostId),
}

/// A window that can open over the panes.
pub enum Dialog {
    Ask(Prompt),
    Profile,
    /// The editor of this link's protocol.
    Protocol(crate::capture::LinkId),
    Explanation(Nanos),
    Capture,
    Relay,
    Share,
    Find,
    ColourRules,
    Corrections,
    Palette,
    Notes,
    Rules,
    Shortcuts,
    About,
}

/// The work of writing one file, once its path is chosen.
pub(super) type WriteJob = Box<dyn FnOnce(&Path, &Progress) -> anyhow::Result<()> + Send>;

/// A request for a path, with what to do once it is chosen.
pub struct FileRequest {
    pub title: &'static str,
    /// For a file to write, the name to offer.
    pub save_as: Option<String>,
    /// Asks for a typed path without trying the system's dialog.
    pub is_typed: bool,
    /// Gets one path at least.
    pub then: Box<dyn FnOnce(Vec<PathBuf>) -> Action>,
}

impl Action {
    pub fn pick(title: &'static str, then: impl FnOnce(Vec<PathBuf>) -> Self + 'static) -> Self {
        Self::ChooseFile(FileRequest {
            title,
            save_as: None,
            is_typed: false,
            then: Box::new(then),
        })
    }

    pub fn pick_new(
        title: &'static str,
        name: String,
        then: impl FnOnce(PathBuf) -> Self + 'static,
    ) -> Self {
        let then = Box::new(|mut paths: Vec<PathBuf>| then(paths.remove(0)));
        Self::ChooseFile(FileRequest {
            title,
            save_as: Some(name),
            is_typed: false,
            then,
        })
    }

    /// Asks where, then writes in the background.
    pub fn save(
        title: &'static str,
        name: String,
        write: impl FnOnce(&Path, &Progress) -> anyhow::Result<()> + Send + 'static,
    ) -> Self {
        Self::pick_new(title, name, |path| Self::Write(path, Box::new(write)))
    }

    /// Asks where to save the live capture.
    pub fn save_recording(name: String, then: Option<Box<Self>>) -> Self {
        Self::pick_new("Save the capture", name, |path| {
            LiveAction::Save(path, then).into()
        })
    }

    pub fn merge(game: &Game, host: HostId, into: HostId) -> Self {
        let (end, target) = (game.host(host).end, game.host(into).end);
        Self::annotate(move |annotations| {
            annotations.host_mut(end).same_as = Some(HostPattern(target))
        })
    }

    /// Keeps a phase as a named range, and makes it the range.
    pub fn keep_phase(phase: &crate::story::Phase) -> [Self; 2] {
        let (range, name) = (phase.range, phase.label.clone());
        [
            Self::annotate(move |annotations| annotations.name_range(range, Some(name))),
            ViewChange::Frame(Some(range)).into(),
        ]
    }

    pub fn annotate(edit: impl FnOnce(&mut Annotations) + 'static) -> Self {
        Self::Annotate(Box::new(edit))
    }

    pub fn edit_profile(edit: impl FnOnce(&mut ProfileFile) + 'static) -> Self {
        Self::EditProfile(Box::new(edit))
    }
}

impl From<Prompt> for Action {
    fn from(prompt: Prompt) -> Self {
        Self::Show(Dialog::Ask(prompt))
    }
}
