//! Declares a link's protocol on its real packets, and shows at once how well that fits.

mod fields;
mod packet;
mod types;

use egui::{Context, Id, RichText, Ui};

use crate::analysis::Analysis;
use crate::base::show;
use crate::capture::LinkId;
use crate::gui::action::Action;
use crate::gui::jobs::{ByAddress, Latest, sentence};
use crate::gui::scene::Scene;
use crate::gui::theme::{self, colours};
use crate::profile::{Profile, protocols};
use crate::tools::protocol::{DeclarationTrial, Draft, ParseCount};
use crate::transports::declared::Declaration;

const WIDTH: f32 = 980.0;
const PACKET_WIDTH: f32 = 440.0;
/// Of the part that scrolls, and of all the rest with a margin.
const HEIGHT: f32 = 520.0;
const AROUND: f32 = 210.0;

/// The dialog in which a link's protocol is declared.
pub(super) struct ProtocolEditor {
    link: LinkId,
    first_draft: Latest<(ByAddress<Analysis>, LinkId), Draft>,
    /// With the ports as typed.
    draft: Option<(Draft, String)>,
    packet: packet::PacketPicker,
    trial: Latest<(ByAddress<Analysis>, LinkId, Declaration), Option<DeclarationTrial>>,
}

impl ProtocolEditor {
    pub(super) fn new(link: LinkId) -> Self {
        Self {
            link,
            first_draft: Latest::default(),
            draft: None,
            packet: packet::PacketPicker::default(),
            trial: Latest::default(),
        }
    }

    /// Returns whether it stays open. A click beside it does not close it, since that would lose the work.
    pub(super) fn show(&mut self, ctx: &Context, scene: &Scene, profile: &Profile) -> bool {
        let modal = egui::Modal::new(Id::unique("Protocol"))
            .frame(egui::Frame::window(&ctx.global_style()));
        let shown = modal.show(ctx, |ui| {
            ui.set_width(WIDTH.min(ctx.content_rect().width() - 60.0));
            self.contents(ui, scene, profile)
        });
        shown.inner
    }

    fn contents(&mut self, ui: &mut Ui, scene: &Scene, profile: &Profile) -> bool {
        ui.heading(format!(
            "The protocol of {}",
            scene.game().link_name(self.link)
        ));
        if self.draft.is_none() {
            let key = (scene.judged.clone(), self.link);
            let draft = self.first_draft.want(
                scene.jobs,
                "Inferring",
                key,
                |(analysis, link), progress| Ok(Draft::of(analysis, *link, progress)?),
            );
            self.draft = draft.map(|draft| {
                let ports: Vec<String> =
                    draft.declaration.ports.iter().map(u16::to_string).collect();
                (draft.clone(), ports.join(", "))
            });
        }
        let Some((draft, ports)) = &mut self.draft else {
            ui.weak("Looking at the packets…");
            return !ui.button("Cancel").clicked();
        };
        ui.label(theme::remark(if draft.is_inferred {
            "This starts from what was inferred, so check it against your code. Drag over bytes or bits to add a field."
        } else {
            "Drag over bytes or bits of a packet to add a field. Then give it a name and a role."
        }));
        ui.separator();

        let trial = self.trial.value().and_then(Option::as_ref);
        let height = HEIGHT.min(ui.ctx().content_rect().height() - AROUND);
        let mut are_ports = true;
        ui.horizontal_top(|ui| {
            ui.set_height(height);
            ui.vertical(|ui| {
                ui.set_width(PACKET_WIDTH);
                ui.set_height(height);
                self.packet.show(ui, scene, self.link, draft, trial);
            });
            ui.separator();
            ui.vertical(|ui| {
                let area = egui::ScrollArea::vertical()
                    .max_height(height)
                    .auto_shrink(false);
                area.show(ui, |ui| {
                    are_ports = fields::identity(ui, &mut draft.declaration, ports);
                    fields::header(ui, &mut draft.declaration);
                    fields::messages(ui, &mut draft.declaration);
                    types::show(ui, &mut draft.declaration, trial);
                });
            });
        });
        ui.separator();

        let draft = draft.clone();
        let checked = if are_ports {
            protocols::checked(&draft.declaration)
        } else {
            Err("write ports as numbers, like 7777, 7778".to_owned())
        };
        let (replaces, declaration) = (draft.replaces, draft.declaration);
        let edit = move |file: &mut crate::profile::ProfileFile| {
            file.set_protocol(replaces.as_deref(), &declaration)
        };
        let checked = checked.and_then(|checked| match profile.edited(edit.clone()) {
            Ok(_) => Ok(checked),
            Err(error) => Err(error.to_string()),
        });
        let can_use = checked.is_ok();
        ui.scope(|ui| {
            ui.set_min_height(46.0);
            match checked {
                Ok(declaration) => self.outcome(ui, scene, declaration),
                Err(mistake) => drop(ui.colored_label(colours(ui).error, sentence(&mistake))),
            }
        });
        ui.horizontal(|ui| {
            let save = match &profile.path {
                Some(_) => format!("Save to {}", profile.name),
                None => "Save to a profile…".to_owned(),
            };
            let [saves, uses] = [&*save, "Use without saving"]
                .map(|name| ui.add_enabled(can_use, egui::Button::new(name)).clicked());
            if saves || uses {
                scene.act(Action::edit_profile(edit));
            }
            if saves {
                scene.act(super::profile::save(profile));
            }
            !(ui.button("Cancel").clicked() || saves || uses)
        })
        .inner
    }

    fn outcome(&mut self, ui: &mut Ui, scene: &Scene, declaration: Declaration) {
        let key = (scene.judged.clone(), self.link, declaration);
        let trial = self.trial.want(
            scene.jobs,
            "Trying the protocol",
            key,
            |(analysis, link, declaration), progress| {
                let trial = DeclarationTrial::of(analysis.capture(), *link, declaration, progress)?;
                analysis.capture().check_unchanged()?;
                Ok(trial)
            },
        );
        let trial = match trial {
            Some(Some(trial)) => trial,
            Some(None) => {
                return drop(
                    ui.colored_label(colours(ui).error, "This link has none of these ports."),
                );
            }
            None => return drop(ui.weak(self.trial.error().unwrap_or("Trying it…"))),
        };
        let mut line = |ui: &mut Ui, fit: &ParseCount, whose: &str| {
            let text = format!(
                "{} of {} packets {whose} parse to their end.",
                show::count(fit.parsed),
                show::count(fit.packets)
            );
            let colour = if fit.parsed == fit.packets {
                colours(ui).good
            } else {
                colours(ui).warning
            };
            ui.label(RichText::new(text).color(colour));
            if let Some((id, why)) = &fit.first_misfit {
                let number = show::count_if_known(scene.capture().number(*id).map(u64::from));
                if ui
                    .link(format!(
                        "The first that does not is packet {number}: {why}."
                    ))
                    .clicked()
                {
                    self.packet.go_to(scene.capture().packet(*id));
                }
            }
        };
        ui.horizontal_wrapped(|ui| {
            line(ui, &trial.link, "of this link");
            let lost = trial
                .lost
                .map(|lost| format!("{} lost.", show::count(lost)));
            let round_trip = trial
                .round_trip_ms
                .map(|ms| format!("Round trip {} ms.", show::decimal(ms)));
            lost.into_iter()
                .chain(round_trip)
                .for_each(|figure| drop(ui.weak(figure)));
        });
        if trial.others.packets > 0 {
            ui.horizontal_wrapped(|ui| line(ui, &trial.others, "of the other links"));
        }
    }
}

fn text_box(ui: &mut Ui, name: &str, hint: &str, text: &mut String, width: f32) -> bool {
    let edit = egui::TextEdit::singleline(text)
        .hint_text(hint.to_owned())
        .margin(egui::vec2(6.0, 3.0));
    ui.add_sized([width, 22.0], edit)
        .accessible_name(name)
        .changed()
}

fn section(ui: &mut Ui, title: &str, remark: &str) {
    ui.add_space(8.0);
    ui.horizontal(|ui| {
        ui.label(theme::title(title));
        ui.label(theme::remark(remark));
    });
}
