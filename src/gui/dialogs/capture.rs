//! Chooses an interface and a capture filter.

use egui::Context;

use super::{buttons, entry, modal};
use crate::base::show;
use crate::gui::action::{Action, Dialog};
use crate::gui::jobs::{Jobs, Latest};
use crate::gui::scene::Actions;
use crate::gui::theme::{self, colours};
use crate::live::{self, CaptureRequest, LiveSource, NetworkInterface, Tool};

/// Each look at the interfaces runs the capture tool.
const SECONDS_BETWEEN_LOOKS: f64 = 3.0;

/// The dialog that starts a live capture.
#[derive(Default)]
pub(super) struct CaptureDialog {
    pub is_open: bool,
    /// It stays for the next capture.
    request: CaptureRequest,
    found: Latest<u64, (Tool, Vec<NetworkInterface>)>,
    /// When the look began, on egui's clock, and how many there were.
    looked: (f64, u64),
}

impl CaptureDialog {
    pub(super) fn show(&mut self, ctx: &Context, jobs: &Jobs, actions: &Actions) {
        if !self.is_open {
            return;
        }
        // On Windows, a tool that lacks rights may ask for them at every run.
        if self.found.fresh().is_some_and(Result::is_ok)
            && ctx.time() - self.looked.0 >= SECONDS_BETWEEN_LOOKS
            && !cfg!(windows)
        {
            self.looked = (ctx.time(), self.looked.1 + 1);
        }
        ctx.request_repaint_after_secs(SECONDS_BETWEEN_LOOKS as f32);
        self.found
            .want(jobs, "Listing the interfaces", self.looked.1, |_, _| {
                let tool = Tool::find()?;
                let interfaces = live::interfaces(&tool)?;
                Ok((tool, interfaces))
            });
        self.is_open = modal(ctx, "Capture", |ui| {
            let Some((tool, interfaces)) = self.found.value() else {
                ui.add(
                    egui::Label::new(self.found.error().unwrap_or("Listing the interfaces…"))
                        .selectable(true),
                );
                ui.label(theme::remark(
                    "A relay records a UDP game with no tool and no driver.",
                ));
                let [relays, looks, cancels] =
                    super::choose(ui, ["Use a relay…", "Look again", "Cancel"]);
                self.looked.1 += u64::from(looks);
                if relays {
                    actions.push(Action::Show(Dialog::Relay));
                }
                return relays || cancels;
            };
            if interfaces
                .iter()
                .all(|interface| interface.label() != self.request.interface)
            {
                let busiest = interfaces
                    .iter()
                    .rev()
                    .max_by_key(|interface| interface.pkt_s.unwrap_or(0.0) as u64);
                self.request.interface = busiest
                    .map(|interface| interface.label().to_owned())
                    .unwrap_or_default();
            }
            egui::ScrollArea::vertical()
                .max_height(260.0)
                .auto_shrink([false, true])
                .show(ui, |ui| {
                    egui::Grid::new("interfaces")
                        .num_columns(3)
                        .min_col_width(140.0)
                        .show(ui, |ui| {
                            interfaces.iter().for_each(|interface| {
                                row(ui, interface, &mut self.request.interface)
                            })
                        });
                });
            ui.label(theme::remark(
                "Capture filter, as tcpdump takes it. Empty for all packets.",
            ));
            let is_entered = entry(
                ui,
                "Capture filter",
                "udp port 7777",
                &mut self.request.filter,
            );
            ui.checkbox(
                &mut self.request.is_promiscuous,
                "Promiscuous: also other machines' packets, as from a mirror port",
            );
            ui.label(theme::remark(format!(
                "The packets are captured by {}.",
                tool.path.display()
            )));
            let answer = buttons(ui, "Start").or(is_entered.then_some(true));
            if answer == Some(true) {
                actions.push(Action::Watch(LiveSource::Interface(
                    tool.clone(),
                    self.request.clone(),
                )));
            }
            answer.is_some()
        });
    }
}

fn row(ui: &mut egui::Ui, interface: &NetworkInterface, chosen: &mut String) {
    ui.radio_value(
        chosen,
        interface.label().to_owned(),
        crate::gui::widgets::shortened(interface.label(), 26),
    );
    ui.weak(
        interface
            .addresses
            .first()
            .or(interface.description.as_ref())
            .map_or(String::new(), |text| {
                crate::gui::widgets::shortened(text, 24)
            }),
    );
    match interface.pkt_s.zip(interface.kbit_s) {
        Some((pkt_s, kbit_s)) if pkt_s > 0.0 => ui.colored_label(
            colours(ui).good,
            format!(
                "{} pkt/s, {} kbit/s",
                show::brief(pkt_s.round()),
                show::brief(kbit_s.round())
            ),
        ),
        Some(_) => ui.weak("quiet"),
        None => ui.weak(""),
    };
    ui.end_row();
}
