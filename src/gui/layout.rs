//! Which pane stands where, and how much room it gets.

use serde::{Deserialize, Serialize};

/// One part of the window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pane {
    Warnings,
    Inspector,
    /// On every tab but Traffic, that tab takes its place and those of the next two.
    #[default]
    Graph,
    Timeline,
    Tables,
    Topology,
    Hosts,
}

impl Pane {
    pub const ALL: [Self; 7] = [
        Self::Warnings,
        Self::Inspector,
        Self::Graph,
        Self::Timeline,
        Self::Tables,
        Self::Topology,
        Self::Hosts,
    ];

    pub fn name(self) -> &'static str {
        [
            "Warnings",
            "Inspector",
            "Graph",
            "Timeline",
            "Tables",
            "Topology",
            "Hosts",
        ][self as usize]
    }

    /// Whether it lies under the tabs.
    pub fn is_central(self) -> bool {
        matches!(self, Self::Graph | Self::Timeline | Self::Tables)
    }
}

/// A pane's place in its column.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PaneSlot {
    pub pane: Pane,
    /// Of its column's height.
    pub share: f32,
    pub is_folded: bool,
}

/// A stack of panes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PaneColumn {
    /// Of the window's width.
    pub share: f32,
    pub slots: Vec<PaneSlot>,
    /// The user set its heights, so no pane gives up room by itself.
    pub is_sized: bool,
}

impl PaneColumn {
    pub fn is_central(&self) -> bool {
        self.slots.iter().any(|slot| slot.pane.is_central())
    }
}

/// The columns of panes, and their sizes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored")]
pub struct PaneLayout {
    pub columns: Vec<PaneColumn>,
}

/// A built-in layout for one of the main jobs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Preset {
    Review,
    Packets,
    Messages,
    Live,
}

/// A share of 0 stands for a folded pane.
fn column(share: f32, panes: &[(Pane, f32)]) -> PaneColumn {
    const WHEN_UNFOLDED: f32 = 0.35;
    let slot = |&(pane, share): &(Pane, f32)| PaneSlot {
        pane,
        share: if share > 0.0 { share } else { WHEN_UNFOLDED },
        is_folded: share == 0.0,
    };
    PaneColumn {
        share,
        slots: panes.iter().map(slot).collect(),
        is_sized: false,
    }
}

impl Preset {
    pub const ALL: [(Self, &str); 4] = [
        (Self::Review, "Review"),
        (Self::Packets, "Packets"),
        (Self::Messages, "Messages"),
        (Self::Live, "Live"),
    ];

    pub fn layout(self) -> PaneLayout {
        use Pane::*;
        let columns = match self {
            Self::Review => vec![
                column(0.235, &[(Warnings, 0.64), (Inspector, 0.36)]),
                column(0.505, &[(Graph, 0.38), (Timeline, 0.28), (Tables, 0.34)]),
                column(0.26, &[(Topology, 0.58), (Hosts, 0.42)]),
            ],
            Self::Packets => vec![
                column(0.22, &[(Warnings, 0.0), (Topology, 0.0), (Hosts, 0.0)]),
                column(0.52, &[(Graph, 0.0), (Timeline, 0.3), (Tables, 0.7)]),
                column(0.26, &[(Inspector, 1.0)]),
            ],
            Self::Messages => vec![
                column(
                    0.25,
                    &[
                        (Warnings, 0.65),
                        (Hosts, 0.35),
                        (Topology, 0.0),
                        (Inspector, 0.0),
                    ],
                ),
                column(0.75, &[(Graph, 0.45), (Timeline, 0.0), (Tables, 0.55)]),
            ],
            Self::Live => vec![
                column(0.235, &[(Warnings, 0.64), (Inspector, 0.0)]),
                column(0.505, &[(Graph, 0.6), (Timeline, 0.4), (Tables, 0.0)]),
                column(0.26, &[(Topology, 0.58), (Hosts, 0.42)]),
            ],
        };
        PaneLayout { columns }
    }
}

impl Default for PaneLayout {
    fn default() -> Self {
        Preset::Review.layout()
    }
}

impl PaneLayout {
    /// Stands in for the default one where the side panes have too little to show for two columns.
    pub fn sparse() -> Self {
        use Pane::*;
        let side = column(
            0.25,
            &[
                (Warnings, 0.35),
                (Topology, 0.25),
                (Hosts, 0.2),
                (Inspector, 0.3),
            ],
        );
        Self {
            columns: vec![
                side,
                PaneColumn {
                    share: 0.75,
                    ..Self::default().columns.swap_remove(1)
                },
            ],
        }
    }

    fn slots(&self) -> impl Iterator<Item = &PaneSlot> {
        self.columns.iter().flat_map(|column| &column.slots)
    }

    /// In reading order.
    pub fn panes(&self) -> Vec<Pane> {
        self.slots().map(|slot| slot.pane).collect()
    }

    pub fn is_folded(&self, pane: Pane) -> bool {
        self.slots().any(|slot| slot.pane == pane && slot.is_folded)
    }

    pub fn set_folded(&mut self, pane: Pane, is_folded: bool) {
        let slots = self.columns.iter_mut().flat_map(|column| &mut column.slots);
        slots
            .filter(|slot| slot.pane == pane)
            .for_each(|slot| slot.is_folded = is_folded);
    }

    /// A settings file may have been edited by hand.
    fn is_sound(&self) -> bool {
        let mut shares = self
            .slots()
            .map(|slot| slot.share)
            .chain(self.columns.iter().map(|column| column.share));
        let is_centre = |column: &PaneColumn| {
            column.slots.len() == 3 && column.slots.iter().all(|slot| slot.pane.is_central())
        };
        self.slots().count() == Pane::ALL.len()
            && Pane::ALL.iter().all(|pane| self.panes().contains(pane))
            && self.columns.iter().any(is_centre)
            && self.columns.iter().all(|column| !column.slots.is_empty())
            && shares.all(|share| share > 0.0 && share <= 1.0)
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Columns { columns: Vec<PaneColumn> },
    Version1(Splits),
}

/// Settings of version 1 have six nested splits, each with the share of its first part.
#[derive(PartialEq, Deserialize)]
#[serde(default)]
struct Splits {
    left: f32,
    centre: f32,
    topology: f32,
    warnings: f32,
    graph: f32,
    timeline: f32,
}

impl Default for Splits {
    fn default() -> Self {
        Self {
            left: 0.27,
            centre: 0.675,
            topology: 0.58,
            warnings: 0.57,
            graph: 0.35,
            timeline: 0.46,
        }
    }
}

impl From<Stored> for PaneLayout {
    fn from(stored: Stored) -> Self {
        use Pane::*;
        let columns = match stored {
            Stored::Columns { columns } => columns,
            Stored::Version1(splits) if splits == Splits::default() => return Self::default(),
            Stored::Version1(Splits {
                left,
                centre,
                topology,
                warnings,
                graph,
                timeline,
            }) => [
                column(left, &[(Topology, topology), (Hosts, 1.0 - topology)]),
                column(
                    (1.0 - left) * centre,
                    &[
                        (Graph, graph),
                        (Timeline, (1.0 - graph) * timeline),
                        (Tables, (1.0 - graph) * (1.0 - timeline)),
                    ],
                ),
                column(
                    (1.0 - left) * (1.0 - centre),
                    &[(Warnings, warnings), (Inspector, 1.0 - warnings)],
                ),
            ]
            .map(|column| PaneColumn {
                is_sized: true,
                ..column
            })
            .to_vec(),
        };
        Some(Self { columns })
            .filter(Self::is_sound)
            .unwrap_or_default()
    }
}
