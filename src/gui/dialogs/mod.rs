//! What opens over the panes.

mod capture;
mod colour_rules;
mod corrections;
mod explanation;
mod files;
mod find;
mod help;
mod keep;
mod palette;
mod profile;
mod prompt;
mod protocol;
mod relay;
mod share;
mod unsaved;

use egui::{Context, Id, Ui};

use super::action::Dialog;
use super::keyboard;
use super::scene::{Actions, Scene};
use super::settings::Settings;
use super::state::ViewState;
use crate::analysis::Analysis;
use crate::live::TempRecording;
use crate::profile::Profile;

/// Every dialog, open or not.
#[derive(Default)]
pub(super) struct Dialogs {
    pub files: files::FileChooser,
    pub find: find::Find,
    prompt: Option<prompt::PromptBox>,
    protocol: Option<protocol::ProtocolEditor>,
    /// One that the user can keep open while they work.
    window: Option<Dialog>,
    explanation: explanation::ExplanationWindow,
    palette: Option<palette::Palette>,
    unsaved: Option<unsaved::Unsaved>,
    capture: capture::CaptureDialog,
    relay: relay::RelayDialog,
    share: Option<share::ShareDialog>,
    keep: Option<keep::SaveCaptureDialog>,
    pub abandoned: Vec<TempRecording>,
    /// Each with its title.
    messages: Vec<(&'static str, String)>,
}

impl Dialogs {
    pub(super) fn new(has_file_dialogs: bool) -> Self {
        Self {
            files: files::FileChooser::new(has_file_dialogs),
            ..Self::default()
        }
    }

    pub(super) fn open(&mut self, dialog: Dialog, capture: Option<(&Analysis, &ViewState)>) {
        match (dialog, capture) {
            (Dialog::Palette, _) => self.palette = Some(Default::default()),
            (Dialog::Capture, _) => self.capture.is_open = true,
            (Dialog::Relay, _) => self.relay.is_open = true,
            (Dialog::Share, Some(_)) => self.share = Some(Default::default()),
            (Dialog::Find, Some(_)) => self.find.open(),
            (Dialog::Protocol(link), Some(_)) => {
                self.protocol = Some(protocol::ProtocolEditor::new(link))
            }
            (Dialog::Ask(question), Some((analysis, state))) => {
                self.prompt = Some(prompt::PromptBox::new(question, analysis, state))
            }
            (dialog @ (Dialog::Rules | Dialog::Shortcuts | Dialog::About), _)
            | (dialog, Some(_)) => self.window = Some(dialog),
            (_, None) => {}
        }
    }

    /// Escape closes a window before it means anything else.
    pub(super) fn take_escape(&mut self, ctx: &Context) {
        let is_covered = ctx.memory(|memory| memory.top_modal_layer().is_some())
            || egui::Popup::is_any_open(ctx);
        if (self.find.is_open || self.window.is_some())
            && !is_covered
            && ctx.input_mut(|input| input.consume_key(egui::Modifiers::NONE, egui::Key::Escape))
        {
            self.window.take_if(|_| !self.find.is_open);
            self.find.is_open = false;
        }
    }

    pub(super) fn ask_to_save(&mut self, profile: &Profile, then: super::action::Action) {
        self.unsaved = Some(unsaved::Unsaved::new(profile, then));
    }

    pub(super) fn ask_to_keep(
        &mut self,
        kept: &TempRecording,
        then: Option<super::action::Action>,
    ) {
        self.keep = Some(keep::SaveCaptureDialog::new(kept, then));
    }

    /// Its text box takes a frame or two to get the focus, and what is typed meanwhile is no command.
    pub(super) fn asks_for_text(&self) -> bool {
        self.awaits_text() || self.files.is_open()
    }

    /// Whether a dialog of our own is open that is nothing but a text box.
    pub(super) fn awaits_text(&self) -> bool {
        self.prompt.is_some() || self.palette.is_some()
    }

    /// The open question, with its answer so far.
    pub(super) fn question(&self) -> Option<String> {
        self.prompt.as_ref().map(prompt::PromptBox::so_far)
    }

    pub(super) fn asks_to_keep(&self) -> bool {
        self.keep.is_some()
    }

    /// Whether one is open that would be wrong about a newer part of a live capture.
    pub(super) fn holds_ids(&self) -> bool {
        self.protocol.is_some() || self.find.is_open
    }

    pub(super) fn fail(&mut self, message: String) {
        self.say("That did not work", &message);
    }

    /// For what the user must not miss.
    pub(super) fn say(&mut self, title: &'static str, message: &str) {
        self.messages.push((title, super::jobs::unmarked(message)));
    }

    /// Drops what refers to the last capture's hosts and packets.
    pub(super) fn forget_capture(&mut self) {
        (self.prompt, self.find, self.protocol, self.explanation) = Default::default();
        self.window
            .take_if(|window| matches!(window, Dialog::Explanation(_)));
    }

    pub(super) fn show(
        &mut self,
        ctx: &Context,
        scene: Option<&Scene>,
        profile: &Profile,
        settings: &mut Settings,
        jobs: &super::jobs::Jobs,
        actions: &Actions,
    ) {
        let is_open = match (&self.window, scene) {
            (Some(Dialog::Rules), _) => window(ctx, "Rules", 560.0, help::rules),
            (Some(Dialog::Shortcuts), _) => window(ctx, "Shortcuts", 720.0, help::shortcuts),
            (Some(Dialog::About), _) => window(ctx, "About wiregrove", 380.0, help::about),
            (Some(Dialog::Notes), Some(scene)) => {
                window(ctx, "Notes", 520.0, |ui| help::notes(ui, scene))
            }
            (Some(Dialog::Corrections), Some(scene)) => {
                window(ctx, "Corrections", 560.0, |ui| corrections::show(ui, scene))
            }
            (&Some(Dialog::Explanation(moment)), Some(scene)) => window_at(
                ctx,
                "This moment",
                600.0,
                ctx.content_rect().center().y + 6.0,
                |ui| self.explanation.show(ui, moment, scene),
            ),
            (Some(Dialog::Profile), Some(scene)) => window(ctx, "Profile", 500.0, |ui| {
                profile::show(ui, profile, scene)
            }),
            (Some(Dialog::ColourRules), Some(scene)) => window(ctx, "Colour rules", 480.0, |ui| {
                colour_rules::show(ui, &mut settings.colour_rules, scene)
            }),
            _ => false,
        };
        self.window.take_if(|_| !is_open);
        if let Some(scene) = scene {
            self.find.show(ctx, scene);
            self.share.take_if(|share| !share.show(ctx, scene));
            self.protocol
                .take_if(|editor| !editor.show(ctx, scene, profile));
            self.prompt.take_if(|prompt| !prompt.show(ctx, scene));
        }
        self.palette
            .take_if(|palette| !palette.show(ctx, scene, settings, actions));
        self.unsaved.take_if(|unsaved| !unsaved.show(ctx, actions));
        self.capture.show(ctx, jobs, actions);
        self.relay.show(ctx, actions);
        self.keep.take_if(|keep| !keep.show(ctx, actions));
        keep::offer_abandoned(ctx, &mut self.abandoned, actions);
        self.files.show(ctx, actions);
        if let Some((title, message)) = self.messages.first() {
            let is_open = modal(ctx, title, |ui| {
                ui.add(egui::Label::new(message).selectable(true));
                ui.button("OK").clicked() || ui.input(|input| input.key_pressed(egui::Key::Enter))
            });
            self.messages.drain(..usize::from(!is_open));
        }
    }
}

/// Returns whether it stays open.
fn window(ctx: &Context, title: &str, width: f32, contents: impl FnOnce(&mut Ui)) -> bool {
    window_at(ctx, title, width, 96.0, contents)
}

/// The same for one that must leave the graph in sight.
fn window_at(
    ctx: &Context,
    title: &str,
    width: f32,
    top: f32,
    contents: impl FnOnce(&mut Ui),
) -> bool {
    let (mut is_open, screen) = (true, ctx.content_rect());
    let window = egui::Window::new(super::theme::title(title))
        .id(Id::unique(title))
        .open(&mut is_open)
        .collapsible(false)
        .resizable(false);
    window
        .default_pos([screen.center().x - width / 2.0, top])
        .show(ctx, |ui| {
            ui.set_width(width);
            ui.set_max_height(screen.height() - top - 94.0);
            keyboard::enter(ui, true);
            keyboard::scrolled(
                ui,
                egui::ScrollArea::vertical().auto_shrink([false, true]),
                contents,
            );
        });
    is_open
}

/// `contents` returns whether it is finished. Returns whether it stays open.
fn modal(ctx: &Context, title: &str, contents: impl FnOnce(&mut Ui) -> bool) -> bool {
    let frame = egui::Frame::window(&ctx.global_style());
    let shown = egui::Modal::new(Id::unique(title))
        .frame(frame)
        .show(ctx, |ui| {
            ui.set_width(460.0);
            ui.spacing_mut().item_spacing.y = 8.0;
            ui.heading(title);
            contents(ui)
        });
    !shown.inner && !shown.should_close()
}

/// A text box that keeps the focus. Returns whether Enter was pressed in it.
fn entry(ui: &mut Ui, name: &str, hint: &'static str, text: &mut String) -> bool {
    let mut output = egui::TextEdit::singleline(text)
        .hint_text(hint)
        .desired_width(f32::INFINITY)
        .margin(egui::vec2(6.0, 4.0))
        .show(ui);
    let response = output.response.response.accessible_name(name);
    let is_entered = response.lost_focus()
        && ui.input_mut(|input| input.consume_key(egui::Modifiers::NONE, egui::Key::Enter));
    if ui.memory(|memory| memory.focused().is_none()) {
        response.request_focus();
        output
            .state
            .cursor
            .set_char_range(Some(egui::text::CCursorRange::select_all(&output.galley)));
        output.state.store(ui.ctx(), response.id);
    }
    is_entered
}

/// Returns `Some(true)` for the first button, and `Some(false)` for Cancel.
fn buttons(ui: &mut Ui, confirm: &str) -> Option<bool> {
    match choose(ui, [confirm, "Cancel"]) {
        [false, false] => None,
        [confirms, _] => Some(confirms),
    }
}

/// A row of buttons. Returns which was clicked.
fn choose<const N: usize>(ui: &mut Ui, answers: [&str; N]) -> [bool; N] {
    ui.horizontal(|ui| answers.map(|name| ui.button(name).clicked()))
        .inner
}
