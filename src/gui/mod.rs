//! The window. Panes read one [`scene::Scene`] and answer with actions, which are applied after drawing.

mod action;
mod app;
mod arrangement;
mod clock;
mod commands;
mod corrections;
mod dialogs;
mod export;
mod history;
mod jobs;
mod keyboard;
mod launch;
mod layout;
mod live;
mod panes;
mod picture;
mod redaction;
mod scene;
mod session;
mod settings;
mod state;
mod tabs;
mod theme;
mod tutorial;
mod typed_ahead;
mod widgets;
mod workbench;

use std::path::PathBuf;

pub use action::{Action, LiveAction, Opening};
pub use app::App;
pub use launch::run;
pub use layout::Pane;
pub use settings::Settings;
pub use state::{List, Selection, Tab, ViewChange, ViewState};

use crate::profile::Profile;

const APP_ID: &str = "wiregrove";

/// What the window opens with.
#[derive(Default)]
pub struct Start {
    pub captures: Vec<PathBuf>,
    /// By default, the one that was last used.
    pub profile: Option<Profile>,
    pub key_logs: Vec<PathBuf>,
    pub sample: bool,
    pub tutorial: bool,
}

/// What the window may use of the machine. The default uses nothing.
#[derive(Default)]
pub struct Desktop {
    pub settings_file: Option<PathBuf>,
    /// Where live captures wait to be saved. By default the temporary folder, from which none is recovered.
    pub recordings: Option<PathBuf>,
    pub has_file_dialogs: bool,
}
