//! Finds any action, host or message by name.

use crate::gui::state::FieldsFocus;
use egui::{Context, Key, Modifiers};

use crate::base::show::inert;
use crate::filter;
use crate::game::HostId;
use crate::gui::action::{Action, Prompt};
use crate::gui::corrections::Correction;
use crate::gui::layout::{Pane, Preset};
use crate::gui::scene::{Actions, Scene};
use crate::gui::settings::Settings;
use crate::gui::state::{CompareMode, List, Selection, Tab, ViewChange};
use crate::gui::{commands, export};
use crate::planning::PlanStep;
use crate::report::ReportFormat;

const SHOWN: usize = 12;
/// Merges are offered among so many hosts. The inspector offers the rest.
const MOST_PAIRED: usize = 65;

struct PaletteEntry {
    name: String,
    /// Its keys, or what kind of thing it is.
    hint: String,
    actions: Vec<Action>,
}

/// The entries whose names hold every typed word.
struct PaletteSearch {
    words: Vec<String>,
    found: Vec<PaletteEntry>,
}

impl PaletteSearch {
    fn offer<A: IntoIterator<Item = Action>>(
        &mut self,
        name: String,
        hint: &str,
        actions: impl FnOnce() -> A,
    ) {
        /// A server's capture has thousands of hosts, and one more letter narrows them.
        const ENOUGH: usize = 300;
        let text = format!("{name} {hint}").to_lowercase();
        if self.found.len() < ENOUGH && self.words.iter().all(|word| text.contains(word)) {
            self.found.push(PaletteEntry {
                name,
                hint: hint.to_owned(),
                actions: actions().into_iter().collect(),
            });
        }
    }

    fn one<A: Into<Action>>(&mut self, name: String, hint: &str, action: impl FnOnce() -> A) {
        self.offer(name, hint, || [action().into()]);
    }

    fn in_window(&mut self, scene: &Scene, settings: &Settings) {
        for ((tab, name), number) in Tab::ALL.into_iter().zip(1..) {
            self.one(format!("Show {name}"), &format!("tab {number}"), || {
                ViewChange::ShowTab(tab)
            });
        }
        for (against, name) in CompareMode::ALL {
            self.one(format!("Compare: {}", name.to_lowercase()), "tab", || {
                ViewChange::Compare(against)
            });
        }
        for ((list, name), number) in List::ALL.into_iter().zip(1..) {
            self.one(
                format!("List {}", name.to_lowercase()),
                &format!("table Alt+{number}"),
                || ViewChange::ShowList(list),
            );
        }
        for pane in Pane::ALL {
            self.one(format!("Go to {}", pane.name()), "pane", || {
                ViewChange::Focus(pane)
            });
        }
        for (preset, name) in Preset::ALL {
            self.one(format!("{name} layout"), "", || Action::UsePreset(preset));
        }
        for (name, layout) in &settings.layouts {
            self.one(format!("{} layout", inert(name)), "yours", || {
                Action::UseLayout(layout.clone())
            });
        }
        for format in ReportFormat::ALL {
            self.one(
                format!("Export the report as {}…", format.name()),
                "",
                || export::report(scene, format),
            );
        }
        self.one("Export the shown packets…".to_owned(), "", || {
            export::packets(scene)
        });
        if let Some(range) = scene.state.range {
            self.one("Name the range…".to_owned(), "", || {
                Prompt::RangeName(range)
            });
        }
    }

    fn in_capture(&mut self, scene: &Scene) {
        let (analysis, game) = (scene.judged, scene.game());
        for name in analysis.capture().type_names() {
            let filter =
                || ViewChange::SetFilter(format!("message == {}", filter::quoted(name))).into();
            self.offer(inert(name), "message", || {
                [
                    filter(),
                    ViewChange::ShowFields(FieldsFocus::of_types()).into(),
                ]
            });
        }
        for group in &analysis.judgement.groups {
            let name = format!("{}: {}", group.rule.title, group.subject);
            let first = &analysis.judgement.findings[group.members[0]];
            self.one(name.clone(), "warning", || {
                ViewChange::OpenWarning(group.members[0])
            });
            if first.fault.can_be_tried() {
                self.one(format!("Try the fix for {name}"), "", || {
                    ViewChange::AddSteps(PlanStep::fixing(analysis, group))
                });
            }
        }
        for incident in scene.incidents() {
            let time = scene.clock.time(incident.range.start, 0);
            let name = format!("{} at {time}", incident.title());
            self.one(name, "incident", || {
                ViewChange::OpenIncident(incident.clone())
            });
        }
        for phase in scene.told.iter().flat_map(|told| &told.story.phases) {
            self.offer(phase.label.clone(), "phase", || Action::keep_phase(phase));
        }
        for named in &analysis.study.profile.file.ranges {
            self.one(inert(&named.name), "range", || {
                ViewChange::Frame(Some(named.range()))
            });
        }
        for correction in Correction::all(&analysis.study.profile.file) {
            self.offer(
                format!("Take back: {}", correction.words()),
                "correction",
                || {
                    let actions = Actions::default();
                    correction.take_back(&actions);
                    actions.take()
                },
            );
        }
        for host in HostId::first(game.hosts.len()) {
            self.one(
                game.name(host),
                &format!("host {}", game.host(host).end),
                || ViewChange::Select(Selection::Host(host)),
            );
        }
        for link in analysis.game_links() {
            self.one(game.link_name(link), "link", || {
                ViewChange::Select(Selection::Link(link))
            });
        }
    }

    fn for_selection(&mut self, scene: &Scene) {
        let game = scene.game();
        if let Some((group, at)) = scene.state.open_warning(scene.judged) {
            for host in scene.judged.judgement.findings[at]
                .subject
                .hosts(game)
                .into_iter()
                .flatten()
            {
                self.one(
                    format!("Ignore {} for {}…", group.rule.id, game.name(host)),
                    "",
                    || Prompt::WhyIgnore(group.rule.id, host),
                );
            }
        }
        match scene.state.selection {
            Selection::Nothing if self.words.is_empty() => {}
            Selection::Nothing => game
                .cast()
                .take(MOST_PAIRED)
                .for_each(|host| self.for_host(host, scene)),
            Selection::Link(_) => {}
            Selection::Host(host) => self.for_host(host, scene),
        }
    }

    fn for_host(&mut self, host: HostId, scene: &Scene) {
        // Only when asked for, since these would bury the hosts themselves.
        if scene.state.selection == Selection::Nothing
            && !["merge", "rename"]
                .iter()
                .any(|verb| verb.starts_with(&self.words[0]))
        {
            return;
        }
        let game = scene.game();
        self.one(format!("Rename {}…", game.name(host)), "", || {
            Prompt::HostName(host)
        });
        for other in game.cast().filter(|&other| other != host).take(MOST_PAIRED) {
            self.one(
                format!("Merge {} into {}", game.name(host), game.name(other)),
                "",
                || Action::merge(game, host, other),
            );
        }
    }
}

/// The command palette.
#[derive(Default)]
pub(super) struct Palette {
    text: String,
    highlighted: usize,
}

impl Palette {
    fn search(
        &self,
        ctx: &Context,
        scene: Option<&Scene>,
        settings: &Settings,
    ) -> Vec<PaletteEntry> {
        let typed = self.text.trim().to_lowercase();
        let mut search = PaletteSearch {
            words: typed.split_whitespace().map(str::to_owned).collect(),
            found: Vec::new(),
        };
        scene.inspect(|scene| search.for_selection(scene));
        for command in commands::all() {
            search.one(
                command.name.to_owned(),
                &command.keys_text(ctx),
                command.action,
            );
        }
        for name in crate::profile::built_in_names() {
            search.one(format!("Use the profile {name}"), "", || {
                Action::UseProfile(name.into())
            });
        }
        if let Some(scene) = scene {
            search.in_window(scene, settings);
            search.in_capture(scene);
        }
        search.found.sort_by_cached_key(|entry| {
            let name = entry.name.to_lowercase();
            (
                name != typed,
                !name.starts_with(&typed),
                !name.contains(&typed),
            )
        });
        search.found
    }

    /// Returns whether it stays open.
    pub(super) fn show(
        &mut self,
        ctx: &Context,
        scene: Option<&Scene>,
        settings: &Settings,
        actions: &Actions,
    ) -> bool {
        let id = egui::Id::unique("palette");
        let area = egui::Modal::default_area(id).anchor(egui::Align2::CENTER_TOP, [0.0, 70.0]);
        let shown = egui::Modal::new(id)
            .area(area)
            .frame(egui::Frame::window(&ctx.global_style()))
            .show(ctx, |ui| {
                ui.set_width(520.0);
                let presses = |key: Key| {
                    ui.input_mut(|input| input.count_and_consume_key(Modifiers::NONE, key))
                };
                self.highlighted = (self.highlighted + presses(Key::ArrowDown))
                    .saturating_sub(presses(Key::ArrowUp));
                let before = self.text.clone();
                let is_entered = super::entry(
                    ui,
                    "Command",
                    "An action, a host, a message, a warning",
                    &mut self.text,
                );
                let mut found = self.search(ctx, scene, settings);
                self.highlighted = if self.text == before {
                    self.highlighted.min(found.len().saturating_sub(1))
                } else {
                    0
                };
                let mut chosen = (is_entered && !found.is_empty()).then_some(self.highlighted);
                ui.spacing_mut().item_spacing.y = 1.0;
                ui.add_space(4.0);
                for (at, entry) in found
                    .iter()
                    .enumerate()
                    .skip((self.highlighted + 1).saturating_sub(SHOWN))
                    .take(SHOWN)
                {
                    let button = egui::Button::selectable(at == self.highlighted, &entry.name)
                        .shortcut_text(&entry.hint)
                        .truncate()
                        .sense(egui::Sense::CLICK);
                    chosen = chosen.or(ui
                        .add(button.min_size(egui::vec2(520.0, 24.0)))
                        .clicked()
                        .then_some(at));
                }
                if found.is_empty() {
                    ui.weak("Nothing has that name.");
                }
                for action in chosen
                    .into_iter()
                    .flat_map(|at| found.swap_remove(at).actions)
                {
                    actions.push(action);
                }
                chosen.is_some()
            });
        !shown.inner && !shown.should_close()
    }
}
