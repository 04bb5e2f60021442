//! Writes a shared file, and shows one as its sender saw it.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::App;
use crate::gui::action::Action;
use crate::gui::state::SharedView;
use crate::tools::share::{self, ShareRequest};

impl App {
    pub(super) fn share(&mut self, path: PathBuf, mut request: ShareRequest) -> Result<()> {
        self.protect_inputs(&path)?;
        let session = self.session.as_ref().context("open a capture first")?;
        let view = SharedView::of(
            &session.state,
            &session.judged,
            self.workbench.graph.figure_name(),
        );
        request.view = serde_json::to_value(view)?;
        let study = session.judged.study.clone();
        self.sharing = Some(self.jobs.spawn("Sharing", move |progress| {
            let outcome = share::write(&study, &request, &path, progress)?;
            Ok((format!("Wrote {}.", path.display()), outcome.caution()))
        }));
        Ok(())
    }

    pub(super) fn take_shared(&mut self) {
        let Some(outcome) = self.sharing.as_ref().and_then(|it| it.take()) else {
            return;
        };
        let was_cancelled = self.sharing.take().is_some_and(|it| it.was_cancelled());
        match outcome {
            Ok((wrote, None)) => self.act(Action::Tell(wrote)),
            Ok((wrote, Some(caution))) => self
                .dialogs
                .say("Before you pass it on", &format!("{wrote} {caution}")),
            Err(_) if was_cancelled => {
                self.act(Action::Tell("Cancelled. Nothing was written.".to_owned()))
            }
            Err(message) => self.act(Action::Fail(message)),
        }
    }

    pub(super) fn show_shared_view(&mut self) {
        if let Some(session) = &mut self.session
            && let Some(shared) = &session.judged.capture().shared
            && let Ok(view) = serde_json::from_value::<SharedView>(shared.view.clone())
        {
            let figure = view.figure.clone();
            view.restore(&mut session.state, &session.judged);
            self.workbench
                .graph
                .show_figure(&figure, session.state.warning);
        }
    }
}
