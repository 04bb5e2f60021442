//! The ways to send a message's fields more cheaply.

use crate::base::show;

/// A change to how fields are sent.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FieldLever {
    /// A field that never changes for an entity goes only with its first send.
    ConstantsOnce,
    /// An entity's id, and the fields that changed.
    ChangedOnly,
    ShortKeys,
    /// A text that has few values becomes a small number.
    TextAsNumbers,
    /// The fields that a pattern covers, or `position`, to a step.
    Quantise(String, f64),
    /// An entity is sent when the prediction is off by the distance, or after so many seconds.
    DeadReckon {
        distance: f64,
        refresh_seconds: f64,
    },
    /// Only entities within the radius of the player's own.
    Interest(f64, OwnEntity),
}

/// Which entity is the player's. A capture does not say.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OwnEntity {
    /// Its id, or the field that tells each player its id.
    Named(String),
    /// Of the likely ones, that with most others near it, or that with fewest.
    MostCrowded,
    LeastCrowded,
}

/// A lever on one type of message, or with no name on all.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct FieldFix {
    pub message: Option<String>,
    pub lever: FieldLever,
    /// The paths of the fields that it bears on, the costliest first. They serve only to word it.
    pub paths: Vec<String>,
}

impl From<FieldLever> for FieldFix {
    fn from(lever: FieldLever) -> Self {
        Self {
            message: None,
            lever,
            paths: Vec::new(),
        }
    }
}

/// A path without the list or the table that all of an entity's fields are in.
pub fn short_name(path: &str) -> &str {
    path.rsplit_once("[].")
        .or(path.rsplit_once("*."))
        .map_or(path, |it| it.1)
}

/// "x, y and 3 more".
pub fn listed_fields(paths: &[String]) -> String {
    listed_up_to(4, paths)
}

/// Each field has a step of its own, so a ticket to round them names all that fit a few lines.
fn rounded_fields(paths: &[String]) -> String {
    listed_up_to(16, paths)
}

fn listed_up_to(most: usize, paths: &[String]) -> String {
    // Two lists may each have an `x`, and then only the whole path tells them apart.
    let name = |path: &String| {
        let alike = paths.iter().filter(|it| short_name(it) == short_name(path));
        if alike.count() > 1 {
            path.clone()
        } else {
            short_name(path).to_owned()
        }
    };
    let more = (paths.len() > most).then(|| format!("{} more", paths.len() - most + 1));
    let named = paths
        .iter()
        .take(most - usize::from(more.is_some()))
        .map(name);
    show::listed(&named.chain(more).collect::<Vec<_>>())
}

impl FieldFix {
    pub fn applies_to(&self, name: &str) -> bool {
        self.message
            .as_ref()
            .is_none_or(|own| own.eq_ignore_ascii_case(name))
    }

    /// "send kind and image of snapshot only once for each entity".
    fn words(&self) -> String {
        let within = self
            .message
            .as_ref()
            .map_or(String::new(), |it| format!(" of {}", show::inert(it)));
        let fields = |otherwise: &str| {
            if self.paths.is_empty() {
                otherwise.to_owned()
            } else {
                listed_fields(&self.paths)
            }
        };
        match &self.lever {
            FieldLever::ConstantsOnce => format!(
                "send {}{within} once, and again only on a change",
                fields("the constant fields")
            ),
            FieldLever::ChangedOnly => {
                format!("send only the entities and fields{within} that changed")
            }
            FieldLever::ShortKeys => format!("give the keys{within} one letter each"),
            FieldLever::TextAsNumbers => format!(
                "send {}{within} as a number",
                fields("each recurring string")
            ),
            FieldLever::Quantise(pattern, step) => {
                let fields = if self.paths.is_empty() {
                    show::inert(pattern)
                } else {
                    rounded_fields(&self.paths)
                };
                format!("round {fields}{within} to {step}")
            }
            FieldLever::DeadReckon { distance, .. } => format!(
                "send an entity{within} only when its predicted {} is off by {distance}",
                fields("position")
            ),
            FieldLever::Interest(radius, _) => {
                format!("send only the entities{within} within {radius} of the player")
            }
        }
    }

    fn error(&self) -> Option<String> {
        Some(match &self.lever {
            FieldLever::Quantise(pattern, step) => {
                let fields = if self.paths.is_empty() {
                    show::inert(pattern)
                } else {
                    listed_fields(&self.paths)
                };
                format!(
                    "{} off by up to {}",
                    if fields == "*" { "numbers" } else { &fields },
                    step / 2.0
                )
            }
            FieldLever::DeadReckon {
                distance,
                refresh_seconds,
            } => {
                format!(
                    "positions off by up to {distance}, and fields that change in most sends up to {refresh_seconds} s old"
                )
            }
            FieldLever::Interest(radius, _) => format!("nothing known beyond {radius}"),
            _ => return None,
        })
    }

    /// The first fault in its figures.
    pub fn check(&self) -> Result<(), &'static str> {
        let is_sound = |figure: f64| (1e-9..=1e9).contains(&figure);
        match self.lever {
            FieldLever::Quantise(_, step) if !is_sound(step) => {
                Err("a step must be above 0, and at most 1,000,000,000")
            }
            FieldLever::DeadReckon { distance, .. } | FieldLever::Interest(distance, _)
                if !is_sound(distance) =>
            {
                Err("a distance must be above 0, and at most 1,000,000,000")
            }
            FieldLever::DeadReckon {
                refresh_seconds, ..
            } if !(0.01..=3600.0).contains(&refresh_seconds) => {
                Err("the time between refreshes must be from 0.01 to 3,600 s")
            }
            _ => Ok(()),
        }
    }
}

/// Those that differ only in their fields, such as the roundings of x and y to one step, as one.
fn gathered(fixes: &[FieldFix]) -> Vec<FieldFix> {
    let step = |it: &FieldFix| {
        if let FieldLever::Quantise(_, step) = it.lever {
            (!it.paths.is_empty()).then_some(step)
        } else {
            None
        }
    };
    let mut all: Vec<FieldFix> = Vec::new();
    for fix in fixes {
        match all
            .iter_mut()
            .find(|it| it.message == fix.message && step(it).is_some() && step(it) == step(fix))
        {
            Some(like) => like.paths.extend_from_slice(&fix.paths),
            None => all.push(fix.clone()),
        }
    }
    all
}

/// "round x and y of snapshot to 0.1; angle to 0.001".
pub fn words(fixes: &[FieldFix]) -> Option<String> {
    let all = gathered(fixes);
    let part = |(at, fix): (usize, &FieldFix)| match (&fix.lever, all[..at].last()) {
        (
            FieldLever::Quantise(_, step),
            Some(FieldFix {
                lever: FieldLever::Quantise(..),
                message,
                ..
            }),
        ) if *message == fix.message && !fix.paths.is_empty() => {
            format!("{} to {step}", rounded_fields(&fix.paths))
        }
        _ => fix.words(),
    };
    (!all.is_empty()).then(|| {
        all.iter()
            .enumerate()
            .map(part)
            .collect::<Vec<_>>()
            .join("; ")
    })
}

/// What the fixes give up. `None` where they lose nothing.
pub fn error(fixes: &[FieldFix]) -> Option<String> {
    Some(
        gathered(fixes)
            .iter()
            .filter_map(FieldFix::error)
            .collect::<Vec<_>>()
            .join("; "),
    )
    .filter(|it| !it.is_empty())
}
