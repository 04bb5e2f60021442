//! The selected packet, host or link in full.

mod message_bar;
mod packet;
mod subject;
mod values;

use egui::Ui;

use crate::analysis::Analysis;
use crate::capture::PacketId;
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::state::{Selection, ViewChange};
use crate::gui::widgets;
use crate::headers::HeaderLayer;

/// The pane that shows the selected packet, host or link.
#[derive(Default)]
pub(crate) struct Inspector {
    packet: Option<packet::PacketView>,
    values: Latest<(ByAddress<Analysis>, PacketId), Vec<HeaderLayer>>,
}

impl Inspector {
    pub(crate) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        let (state, capture) = (scene.state, scene.capture());
        let packet_tab = state
            .packet
            .map(|id| format!("Packet {}", capture.number(id).unwrap_or(0)));
        let subject_tab = match state.selection {
            Selection::Nothing => None,
            Selection::Host(_) => Some("Host"),
            Selection::Link(_) => Some("Link"),
        };
        let tabs: Vec<(bool, &str)> = [true, false]
            .into_iter()
            .zip([packet_tab.as_deref(), subject_tab])
            .filter_map(|(tab, name)| Some((tab, name?)))
            .collect();
        let packet = state
            .packet
            .filter(|_| state.inspects_packet || subject_tab.is_none());
        let title = |ui: &mut Ui| match tabs[..] {
            [] => widgets::titled("Capture")(ui),
            [(_, only)] => widgets::titled(only)(ui),
            _ => widgets::tabs(ui, packet.is_some(), &tabs)
                .into_iter()
                .for_each(|tab| scene.act(ViewChange::InspectPacket(tab))),
        };
        widgets::pane_header(ui, title, |ui| {
            if let Some(packet) = packet.map(|id| capture.packet(id)) {
                let share = crate::base::show::percent(
                    f64::from(packet.header_len()) / f64::from(packet.ip_len()),
                );
                let brief = format!("{} IP bytes", crate::base::show::count(packet.ip_len()));
                ui.weak(if tabs.len() > 1 && ui.available_width() < 320.0 {
                    brief
                } else {
                    format!("{brief}, {share} headers")
                });
            }
        });
        match (packet, state.selection) {
            (Some(id), _) => {
                let (previous, key) = (self.packet.take(), (scene.judged.clone(), id));
                self.values.want(
                    scene.jobs,
                    "Reading values",
                    key.clone(),
                    |(analysis, id), _| Ok(values::layers(analysis.capture(), *id)),
                );
                let values = self
                    .values
                    .value()
                    .filter(|_| self.values.key() == Some(&key));
                self.packet
                    .insert(packet::PacketView::of(capture, id, previous))
                    .show(ui, scene, values.map_or(&[], Vec::as_slice));
            }
            (None, Selection::Host(host)) => subject::host(ui, host, scene),
            (None, Selection::Link(link)) => subject::link(ui, link, scene),
            (None, Selection::Nothing) => subject::capture(ui, scene),
        }
    }
}
