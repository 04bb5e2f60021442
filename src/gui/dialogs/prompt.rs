//! Questions with a one-line answer.

use egui::Context;

use super::{buttons, entry, modal};
use crate::analysis::Analysis;
use crate::base::show;
use crate::base::units::TimeRange;
use crate::base::wall::Moment;
use crate::gui::action::{Action, Dialog, Prompt};
use crate::gui::jobs::sentence;
use crate::gui::scene::Scene;
use crate::gui::state::{ViewChange, ViewState};
use crate::gui::theme::colours;
use crate::headers::Endpoint;
use crate::rules::Ignore;

/// The dialog that asks a [`Prompt`].
pub(super) struct PromptBox {
    question: Prompt,
    title: String,
    hint: &'static str,
    /// The host that it is about, which an id would not name for long.
    host: Endpoint,
    text: String,
    mistake: Option<String>,
}

impl PromptBox {
    pub(super) fn new(question: Prompt, analysis: &Analysis, state: &ViewState) -> Self {
        let game = analysis.game();
        let (title, hint) = match question {
            Prompt::GoTo => ("Go to a packet".into(), "Its number in the file"),
            Prompt::LayoutName => ("Remember this layout".into(), "Its name in the View menu"),
            Prompt::Explain => (
                "Explain a moment".into(),
                "69, 1:09, or a time of day like 14:14:30",
            ),
            Prompt::Range => (
                "Choose a range".into(),
                "30 to 40, 1:15 to 1:25, or 14:14:20 to 14:14:40",
            ),
            Prompt::RangeName(range) => (
                format!("Name {}", show::range(range)),
                "Lobby, standing still, battle",
            ),
            Prompt::MarkerName(time) => (
                format!("Name the marker at {}", show::clock(time, 1)),
                "Lag here",
            ),
            Prompt::HostName(host) => (
                format!("Rename {}", game.host(host).end),
                "Leave it empty for the usual name",
            ),
            Prompt::WhyIgnore(rule, host) => (
                format!("Ignore {rule} for {}", game.name(host)),
                "The reason, which reports show",
            ),
        };
        let text = match question {
            Prompt::Range => state.range.map(show::range).unwrap_or_default(),
            Prompt::HostName(host) => game.name(host),
            _ => String::new(),
        };
        let host = match question {
            Prompt::HostName(host) | Prompt::WhyIgnore(_, host) => game.host(host).end,
            _ => Endpoint::default(),
        };
        Self {
            question,
            title,
            hint,
            host,
            text,
            mistake: None,
        }
    }

    pub(super) fn so_far(&self) -> String {
        format!("{}: {}", self.title, self.text)
    }

    /// Returns whether it stays open.
    pub(super) fn show(&mut self, ctx: &Context, scene: &Scene) -> bool {
        modal(ctx, &self.title.clone(), |ui| {
            let is_entered = entry(ui, "Answer", self.hint, &mut self.text);
            if let Some(mistake) = &self.mistake {
                ui.colored_label(colours(ui).error, mistake);
            }
            match buttons(ui, "OK").or(is_entered.then_some(true)) {
                Some(true) => self
                    .answer(scene)
                    .inspect_err(|mistake| self.mistake = Some(mistake.clone()))
                    .is_ok(),
                answer => answer.is_some(),
            }
        })
    }

    fn answer(&self, scene: &Scene) -> Result<(), String> {
        let text = self.text.trim().to_owned();
        let host = self.host;
        let capture = scene.capture();
        let wall = capture.wall_clock();
        match self.question {
            Prompt::HostName(_) => scene.act(Action::annotate(move |annotations| {
                annotations.host_mut(host).name = Some(text).filter(|name| !name.is_empty())
            })),
            _ if text.is_empty() => return Err("Type something first.".to_owned()),
            Prompt::GoTo => {
                let number: u32 = text
                    .replace(',', "")
                    .parse()
                    .map_err(|_| "Type a whole number.")?;
                let id = capture.find_number(number).ok_or(format!(
                    "There is no IP packet from {number} on. The file has {}.",
                    show::counted(capture.frames, "packet")
                ))?;
                if capture.number(id) != Some(number) {
                    scene.act(Action::Tell(format!(
                        "Packet {number} has no IP, or is a duplicate. This is the next."
                    )));
                } else if !scene.measured.scope().shows(id)
                    || !scene.measured.range.contains(capture.packet(id).time)
                {
                    scene.act(Action::Tell(format!(
                        "The filter or the range keeps packet {number} out of the list."
                    )));
                }
                scene.act(ViewChange::RevealPacket(id));
            }
            Prompt::LayoutName => scene.act(Action::RememberLayout(text)),
            Prompt::Explain => {
                let moment = text.parse::<Moment>().map_err(sentence)?;
                let time = moment
                    .on(wall.as_ref(), capture.duration)
                    .ok_or("The capture has no times.")?;
                scene.act(Action::Show(Dialog::Explanation(time)));
            }
            Prompt::Range => {
                let ends: Vec<_> = text
                    .split([' ', '-', '–'])
                    .filter(|word| !["", "to", "s"].contains(word))
                    .map(str::parse::<Moment>)
                    .collect();
                let [Ok(start), Ok(end)] = &ends[..] else {
                    return Err("Type two times, like 30 to 40 or 1:15 to 1:25.".to_owned());
                };
                let range = start.on(wall.as_ref(), capture.duration).zip(end.as_end(
                    Some(start),
                    wall.as_ref(),
                    capture.duration,
                ));
                let Some((start, end)) =
                    range.filter(|&(start, end)| start.max(0) < end.min(capture.duration))
                else {
                    return Err(format!(
                        "The start must be before the end, and within {}.",
                        scene.clock.range(capture.span())
                    ));
                };
                scene.act(ViewChange::Frame(Some(TimeRange::new(start, end))));
            }
            Prompt::RangeName(range) => scene.act(Action::annotate(move |annotations| {
                annotations.name_range(range, Some(text))
            })),
            Prompt::MarkerName(time) => scene.act(Action::annotate(move |annotations| {
                annotations.mark(time, Some(text))
            })),
            Prompt::WhyIgnore(rule, _) => {
                scene.act(Action::edit_profile(move |file| {
                    file.ignore.push(Ignore {
                        rule: rule.to_string(),
                        host: host.to_string(),
                        reason: text,
                    })
                }));
            }
        }
        Ok(())
    }
}
