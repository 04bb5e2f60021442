//! The networks of a rehearsal. The ladder's own are cut to the game, by what its clean run showed.

use std::path::Path;

use anyhow::Result;

use super::Reaction;
use crate::base::units::{Nanos, SECOND};
use crate::relay::{Change, Schedule, Setting, Step};

pub const CLEAN: &str = "clean";
pub const LADDER: [&str; 5] = ["xbox-minimum", "heavy-loss", "cap", "outage", "port-change"];

/// A rung has this round trip throughout, since a transport's timers behave oddly at none.
const RTT_MS: f64 = 50.0;
/// The worst that Xbox LIVE's players had, and the least that Epic advises for a harsh test.
const HEAVY_LOSS: f64 = 10.0;
/// Of the busiest link's rate. Low enough to fill a queue in seconds, and high enough for a game that adapts.
const CAP_SHARE: f64 = 0.7;
/// A Wi-Fi roam or a change of cell takes up to so long.
const OUTAGE: Nanos = 3 * SECOND;
/// The rest of steady play is left for recovery.
const FAULT_SHARE: f64 = 0.4;
const LONGEST_FAULT: Nanos = 15 * SECOND;

/// A network to rehearse on, as the user named it.
pub struct Network {
    pub name: String,
    /// `None` for a rung that depends on the game.
    stated: Option<Schedule>,
}

impl Network {
    pub fn find(name_or_path: &Path) -> Result<Self> {
        let name = name_or_path.to_string_lossy().trim().to_owned();
        if let Some(rung) = LADDER[1..].iter().find(|it| it.eq_ignore_ascii_case(&name)) {
            return Ok(Self {
                name: (*rung).to_owned(),
                stated: None,
            });
        }
        let (path, stated) = (
            Path::new(&name),
            Some(Schedule::find(Path::new(&name), &LADDER[1..])?),
        );
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        Ok(Self {
            name: crate::base::show::inert(&if path.exists() {
                stem.into_owned()
            } else {
                stem.to_lowercase()
            }),
            stated,
        })
    }

    pub fn schedule(&self, clean: &Reaction) -> Schedule {
        match (&self.stated, self.name.as_str()) {
            (Some(stated), _) => timed_like(stated.clone(), clean),
            (_, "heavy-loss") => with_setting(Setting::Loss, HEAVY_LOSS, clean),
            (_, "cap") => with_setting(
                Setting::Link,
                (CAP_SHARE * clean.busiest_kbit_s()).round().max(1.0),
                clean,
            ),
            (_, "outage") => fault(Change::of(&[(Setting::Outage, 1.0)]), Some(OUTAGE), clean),
            _ => fault(
                Change {
                    new_port: true,
                    ..Change::default()
                },
                None,
                clean,
            ),
        }
    }
}

/// A rung on which one setting is at this value for a while.
pub(super) fn with_setting(setting: Setting, value: f64, clean: &Reaction) -> Schedule {
    const TENTH: Nanos = SECOND / 10;
    let length = ((clean.play.len() as f64 * FAULT_SHARE) as Nanos / TENTH * TENTH)
        .clamp(TENTH, LONGEST_FAULT);
    fault(Change::of(&[(setting, value)]), Some(length), clean)
}

fn fault(change: Change, length: Option<Nanos>, clean: &Reaction) -> Schedule {
    let steps = vec![Step {
        at: 0,
        length,
        change,
    }];
    timed_like(
        Schedule {
            steps,
            ..Schedule::of(Change::of(&[(Setting::RttMs, RTT_MS)]))
        },
        clean,
    )
}

/// So that a lobby or a download is not taken for play, and a playtest that is too short to settle still has its fault.
fn timed_like(schedule: Schedule, clean: &Reaction) -> Schedule {
    let start_after = schedule
        .start_after
        .or((!clean.was_steady).then_some(clean.time_to_play));
    Schedule {
        start_after,
        not_before: clean.time_to_play,
        usual_kbit_s: Some(clean.usual_kbit_s),
        ..schedule
    }
}
