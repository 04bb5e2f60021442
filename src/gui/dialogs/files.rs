//! Asks for a file: through the system's dialog, or as a typed path where there is none.

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use egui::Context;

use super::{buttons, entry, modal};
use crate::gui::action::FileRequest;
use crate::gui::scene::Actions;
use crate::gui::theme;

/// rfd answers "no dialog here" as it does Cancel, but sooner than a person could.
const QUICKEST_CANCEL: Duration = Duration::from_millis(350);

enum ChooserStage {
    /// The system's dialog has yet to be started.
    Wanted,
    /// Gets the chosen paths, or `None` if no dialog appeared.
    Native(mpsc::Receiver<Option<Vec<PathBuf>>>),
    Typed(String),
}

/// The dialog that asks for a file.
#[derive(Default)]
pub(crate) struct FileChooser {
    has_dialogs: bool,
    pending: Option<(FileRequest, ChooserStage)>,
}

fn typed(request: &FileRequest) -> ChooserStage {
    let name = request.save_as.as_ref();
    let path = name.and_then(|name| std::path::absolute(name).ok());
    ChooserStage::Typed(path.unwrap_or_default().display().to_string())
}

impl FileChooser {
    pub(crate) fn new(has_dialogs: bool) -> Self {
        Self {
            has_dialogs,
            pending: None,
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.pending.is_some()
    }

    pub(crate) fn ask(&mut self, request: FileRequest) {
        let stage = if request.is_typed || !self.has_dialogs {
            typed(&request)
        } else {
            ChooserStage::Wanted
        };
        self.pending = Some((request, stage));
    }

    /// The dialog is modal only if it knows its window.
    pub(crate) fn start_wanted(&mut self, ctx: &Context, window: &eframe::Frame) {
        let Some((request, stage @ ChooserStage::Wanted)) = &mut self.pending else {
            return;
        };
        // Some systems need the dialog to start on this thread. The wait for it happens on another.
        let dialog = rfd::AsyncFileDialog::new()
            .set_title(request.title)
            .set_parent(window);
        let chosen: std::pin::Pin<Box<dyn Future<Output = Option<Vec<rfd::FileHandle>>> + Send>> =
            match &request.save_as {
                Some(name) => {
                    let file = dialog.set_file_name(name).save_file();
                    Box::pin(async { file.await.map(|file| vec![file]) })
                }
                None => Box::pin(dialog.pick_files()),
            };
        let ((send, receive), ctx, started) = (mpsc::channel(), ctx.clone(), Instant::now());
        std::thread::spawn(move || {
            let paths = pollster::block_on(chosen)
                .map(|files| files.iter().map(|file| file.path().to_owned()).collect());
            send.send(paths.or((started.elapsed() > QUICKEST_CANCEL).then(Vec::new)))
                .ok();
            ctx.request_repaint();
        });
        *stage = ChooserStage::Native(receive);
    }

    pub(crate) fn show(&mut self, ctx: &Context, actions: &Actions) {
        let Some((request, stage)) = &mut self.pending else {
            return;
        };
        let answer = match stage {
            ChooserStage::Native(chosen) => match chosen.try_recv() {
                Ok(None) => {
                    *stage = typed(request);
                    return ctx.request_repaint();
                }
                Ok(paths) => paths,
                // Not every desktop keeps the window from being used meanwhile.
                Err(_) => {
                    let is_open = modal(ctx, request.title, |ui| {
                        ui.weak("Choose the file in the system's dialog.");
                        ui.button("Cancel").clicked()
                    });
                    (!is_open).then(Vec::new)
                }
            },
            ChooserStage::Wanted => None,
            ChooserStage::Typed(text) => type_path(ctx, request, text),
        };
        if let Some(paths) = answer
            && let Some((request, _)) = self.pending.take()
            && !paths.is_empty()
        {
            actions.push((request.then)(paths));
        }
    }
}

/// `None` while the user is at it, and no paths if they cancel.
fn type_path(ctx: &Context, request: &FileRequest, text: &mut String) -> Option<Vec<PathBuf>> {
    let mut paths = Vec::new();
    let is_open = modal(ctx, request.title, |ui| {
        let is_entered = entry(ui, "Path", "Type or paste the file's path", text);
        // Explorer's "Copy as path" adds quotes.
        let typed = text.trim().trim_matches('"');
        let path = typed
            .strip_prefix("~/")
            .zip(std::env::home_dir())
            .map_or(PathBuf::from(typed), |(rest, home)| home.join(rest));
        let replaces = request.save_as.is_some() && path.is_file();
        if replaces {
            ui.label(theme::remark(
                "This file exists. Click Replace to write over it.",
            ));
        }
        let verb = if replaces {
            "Replace"
        } else if request.save_as.is_some() {
            "Save"
        } else {
            "Open"
        };
        let answer = buttons(ui, verb).or((is_entered && !replaces).then_some(true));
        paths.extend((answer == Some(true) && !typed.is_empty()).then_some(path));
        answer.is_some()
    });
    (!is_open).then_some(paths)
}
