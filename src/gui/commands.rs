//! Each command once, for the menus, the keys, the palette and the list of shortcuts.

use egui::{Key, KeyboardShortcut, Modifiers, Ui};

use super::action::{Action, Dialog, FileRequest, LiveAction, Opening, Prompt};
use super::layout::Pane;
use super::scene::Actions;
use super::settings::Theme;
use super::state::{List, Tab, ViewChange};

/// An action with a name and keys, for the menus and the palette.
pub(super) struct MenuCommand {
    pub name: &'static str,
    pub keys: Option<KeyboardShortcut>,
    pub action: fn() -> Action,
}

const fn with(
    modifiers: Modifiers,
    name: &'static str,
    key: Key,
    action: fn() -> Action,
) -> MenuCommand {
    MenuCommand {
        name,
        keys: Some(KeyboardShortcut::new(modifiers, key)),
        action,
    }
}

const fn ctrl(name: &'static str, key: Key, action: fn() -> Action) -> MenuCommand {
    with(Modifiers::COMMAND, name, key, action)
}

const fn shifted(name: &'static str, key: Key, action: fn() -> Action) -> MenuCommand {
    with(Modifiers::SHIFT, name, key, action)
}

const fn bare(name: &'static str, key: Key, action: fn() -> Action) -> MenuCommand {
    with(Modifiers::NONE, name, key, action)
}

const fn keyless(name: &'static str, action: fn() -> Action) -> MenuCommand {
    MenuCommand {
        name,
        keys: None,
        action,
    }
}

fn open(is_typed: bool) -> Action {
    Action::ChooseFile(FileRequest {
        title: "Open a capture",
        save_as: None,
        is_typed,
        then: Box::new(|paths| Action::Open(Opening::Files(paths))),
    })
}

pub(super) fn pin_run() -> Action {
    Action::pick_new(
        "Make a profile of this run",
        crate::profile::USUAL_NAME.to_owned(),
        Action::PinRun,
    )
}

const CTRL_SHIFT: Modifiers = Modifiers::COMMAND.plus(Modifiers::SHIFT);

pub(super) const OPEN: MenuCommand = ctrl("Open…", Key::O, || open(false));
pub(super) const OPEN_PROFILE: MenuCommand = keyless("Open a profile…", || {
    Action::pick("Open a profile", |mut paths| {
        Action::UseProfile(paths.remove(0))
    })
});
pub(super) const PIN_RUN: MenuCommand = keyless("Make a profile of this run…", pin_run);
pub(super) const PROFILE: MenuCommand = ctrl("Edit the profile…", Key::P, || {
    Action::Show(Dialog::Profile)
});
pub(super) const PALETTE: MenuCommand =
    with(CTRL_SHIFT, "Find anything by name…", Key::P, || {
        Action::Show(Dialog::Palette)
    });
pub(super) const SHARE: MenuCommand = keyless("Share…", || Action::Show(Dialog::Share));
pub(super) const UNDO: MenuCommand = ctrl("Undo", Key::Z, || Action::Undo);
pub(super) const REDO: MenuCommand = ctrl("Redo", Key::Y, || Action::Redo);
pub(super) const MONITOR: MenuCommand = ctrl("Show or hide the monitor", Key::M, || {
    LiveAction::ToggleMonitor.into()
});
pub(super) const LIVE_RANGE: MenuCommand = bare("Start or end a range, live", Key::R, || {
    LiveAction::ToggleRange.into()
});
pub(super) const MARK: MenuCommand = bare("Drop a marker", Key::M, || Action::Mark);
pub(super) const PLAY: MenuCommand = bare("Play or pause", Key::Space, || {
    ViewChange::TogglePlay.into()
});
pub(super) const FOLLOW: MenuCommand = bare("Back to the newest minute", Key::L, || {
    LiveAction::Follow.into()
});

pub(super) const OPENING: &[MenuCommand] = &[
    OPEN,
    ctrl("Open a typed path…", Key::L, || open(true)),
    ctrl("Capture…", Key::E, || Action::Show(Dialog::Capture)),
    keyless("Relay through a bad network…", || {
        Action::Show(Dialog::Relay)
    }),
    keyless("Open nightly reports as a trend…", || {
        Action::pick("Choose the JSON reports", Action::ShowTrend)
    }),
    keyless("Use a key log…", || {
        Action::pick("Choose a TLS key log", Action::UseKeyLogs)
    }),
];
pub(super) const SAMPLES: &[MenuCommand] = &[
    keyless("Sample: a match with faults", || {
        Action::Open(Opening::Sample(0))
    }),
    keyless("Sample: the same match, fixed", || {
        Action::Open(Opening::Sample(1))
    }),
];
pub(super) const LEAVING: &[MenuCommand] = &[
    ctrl("Reload", Key::R, || Action::Reload),
    ctrl("Close", Key::W, || Action::Close),
    ctrl("Quit", Key::Q, || Action::Quit),
];
pub(super) const EDITING: &[MenuCommand] = &[
    keyless("Corrections…", || Action::Show(Dialog::Corrections)),
    PROFILE,
    PIN_RUN,
    keyless("Colour rules…", || Action::Show(Dialog::ColourRules)),
];
pub(super) const FINDING: &[MenuCommand] = &[
    PALETTE,
    ctrl("Type a filter", Key::K, || Action::FocusFilter),
    ctrl("Find a packet…", Key::F, || Action::Show(Dialog::Find)),
    bare("Find the next", Key::F3, || Action::FindNext),
    ctrl("Go to a packet…", Key::G, || Prompt::GoTo.into()),
];
pub(super) const REVIEWING: &[MenuCommand] = &[
    bare("Next warning", Key::N, || ViewChange::StepWarning(1).into()),
    shifted("Previous warning", Key::N, || {
        ViewChange::StepWarning(-1).into()
    }),
    bare("Next incident", Key::I, || Action::StepIncident(1)),
    shifted("Previous incident", Key::I, || Action::StepIncident(-1)),
    bare("Explain this moment", Key::X, || Action::ExplainHere),
    shifted("Explain a typed time…", Key::X, || Prompt::Explain.into()),
    bare("Make a plan", Key::P, || ViewChange::MakePlan.into()),
    keyless("Export the plan…", || Action::ExportPlan),
    keyless("Notes on the capture", || Action::Show(Dialog::Notes)),
];
pub(super) const TIME: &[MenuCommand] = &[
    ctrl("Type a range…", Key::T, || Prompt::Range.into()),
    bare("Zoom in", Key::W, || ViewChange::Zoom(0.6, None).into()),
    bare("Zoom out", Key::S, || {
        ViewChange::Zoom(1.0 / 0.6, None).into()
    }),
    bare("Pan left", Key::A, || ViewChange::Pan(-0.2).into()),
    bare("Pan right", Key::D, || ViewChange::Pan(0.2).into()),
    bare("Whole capture", Key::F, || ViewChange::Frame(None).into()),
    PLAY,
    MARK,
    bare("Show or hide the time of day", Key::T, || {
        Action::ToggleTimeOfDay
    }),
];
pub(super) const PANES: &[MenuCommand] = &[
    bare("Next pane", Key::F6, || Action::StepPane(1)),
    shifted("Previous pane", Key::F6, || Action::StepPane(-1)),
    bare("Fill the window, or come back", Key::Z, || {
        ViewChange::Fill(None).into()
    }),
    bare("Fold or unfold the pane", Key::C, || Action::Fold(None)),
    keyless("Save the pane as an image…", || Action::SavePane),
    keyless("Remember this layout as…", || Prompt::LayoutName.into()),
];
pub(super) const THEMES: &[MenuCommand] = &[
    keyless("Dark theme", || Action::SetTheme(Theme::Dark)),
    keyless("Light theme", || Action::SetTheme(Theme::Light)),
    keyless("The system's theme", || Action::SetTheme(Theme::System)),
];
pub(super) const TOOLS: &[MenuCommand] = &[
    keyless("Budget worksheet", || {
        ViewChange::ShowTab(Tab::Budget).into()
    }),
    keyless("Projection to other player counts", || {
        ViewChange::ShowTab(Tab::Projection).into()
    }),
    keyless("Traffic model", || ViewChange::ShowTab(Tab::Model).into()),
    keyless("Declare the protocol…", || Action::DeclareProtocol),
];
pub(super) const HELP: &[MenuCommand] = &[
    keyless("Tutorial", || Action::StartTutorial),
    bare("Shortcuts", Key::F1, || Action::Show(Dialog::Shortcuts)),
    keyless("Rules", || Action::Show(Dialog::Rules)),
    keyless("About", || Action::Show(Dialog::About)),
];
/// These are in no menu's list.
const OTHERS: &[MenuCommand] = &[
    UNDO,
    REDO,
    OPEN_PROFILE,
    SHARE,
    FOLLOW,
    LIVE_RANGE,
    MONITOR,
    bare("Move the playhead back", Key::ArrowLeft, || {
        ViewChange::Nudge(-0.01).into()
    }),
    bare("Move the playhead on", Key::ArrowRight, || {
        ViewChange::Nudge(0.01).into()
    }),
    bare("Let go, a step at a time", Key::Escape, || {
        ViewChange::Escape.into()
    }),
    keyless("Clear the filter", || {
        ViewChange::SetFilter(String::new()).into()
    }),
];
/// These ask for a name, which the user may start typing at once.
pub(super) const ASKING: [&MenuCommand; 3] = [&MARK, &LIVE_RANGE, &PALETTE];
/// The other usual spelling.
const ALSO_REDO: MenuCommand = with(CTRL_SHIFT, "Redo", Key::Z, || Action::Redo);

pub(super) fn all() -> impl Iterator<Item = &'static MenuCommand> {
    [
        REVIEWING, FINDING, TIME, PANES, OPENING, SAMPLES, EDITING, TOOLS, OTHERS, THEMES, HELP,
        LEAVING,
    ]
    .into_iter()
    .flatten()
}

/// Which keys are not the business of a widget, a menu or a dialog.
#[derive(Clone, Copy)]
pub(super) struct Free {
    pub letters: bool,
    pub all: bool,
}

pub(super) fn take_keys(ctx: &egui::Context, free: Free, actions: &Actions) {
    let take = |keys: KeyboardShortcut| {
        let is_ours = match keys.logical_key {
            Key::Space | Key::Escape | Key::ArrowLeft | Key::ArrowRight => free.all,
            Key::F1 | Key::F3 | Key::F6 => true,
            // A text box has an undo of its own.
            Key::Z | Key::Y => free.letters,
            _ => free.letters || keys.modifiers.command,
        };
        is_ours && ctx.input_mut(|input| input.consume_shortcut(&keys))
    };
    // egui takes Shift+N for N too, so the keys with Shift get the first turn.
    for (has_ctrl, has_shift) in [(true, true), (true, false), (false, true), (false, false)] {
        let is_in_turn = |keys: KeyboardShortcut| {
            (keys.modifiers.command, keys.modifiers.shift) == (has_ctrl, has_shift)
        };
        for command in all().chain([&ALSO_REDO]).filter(|command| {
            command
                .keys
                .is_some_and(|keys| is_in_turn(keys) && take(keys))
        }) {
            actions.push((command.action)());
            // In a slow frame, the letters that follow were meant for the dialog that this opens.
            if has_ctrl {
                return;
            }
        }
    }
    let digits = [Key::Num1, Key::Num2, Key::Num3, Key::Num4, Key::Num5];
    let lists = List::ALL
        .into_iter()
        .zip(digits)
        .filter(|&(_, key)| take(KeyboardShortcut::new(Modifiers::ALT, key)));
    lists.for_each(|((list, _), _)| {
        [ViewChange::ShowList(list), ViewChange::Focus(Pane::Tables)]
            .into_iter()
            .for_each(|change| actions.push(change))
    });
    let tabs = Tab::ALL
        .into_iter()
        .zip(digits)
        .filter(|&(_, key)| take(KeyboardShortcut::new(Modifiers::NONE, key)));
    tabs.for_each(|((tab, _), _)| actions.push(ViewChange::ShowTab(tab)));
}

impl MenuCommand {
    pub(super) fn keys_text(&self, ctx: &egui::Context) -> String {
        self.keys
            .map(|keys| ctx.format_shortcut(&keys))
            .unwrap_or_default()
    }

    pub(super) fn menu_item(&self, ui: &mut Ui, actions: &Actions) {
        self.menu_item_as(ui, self.name, actions);
    }

    pub(super) fn menu_item_as(&self, ui: &mut Ui, name: &str, actions: &Actions) {
        if ui
            .add(egui::Button::new(name).shortcut_text(self.keys_text(ui.ctx())))
            .clicked()
        {
            actions.push((self.action)());
        }
    }
}
