//! What the network is like from the start, and what happens to it once play is steady.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use strum::VariantArray;
use toml::{Table, Value};

use super::{Change, Preset, Setting};
use crate::base::show;
use crate::base::units::{Nanos, from_seconds};
use crate::formats::Way;
use crate::profile::{Problem, parse_toml};

const MOST_BYTES: u64 = 1 << 20;
/// A week.
const LATEST_SECONDS: f64 = 604_800.0;

/// A change at a time after play has become steady.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub at: Nanos,
    /// `None` until the end.
    pub length: Option<Nanos>,
    pub change: Change,
}

/// All that a relay is to impose.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule {
    /// In force from the first datagram. Later ones lie over earlier ones.
    pub start: Vec<Change>,
    pub steps: Vec<Step>,
    /// When play counts as steady, from the server's first answer, in place of finding that out.
    pub start_after: Option<Nanos>,
    /// Play is not found to be steady sooner than this after that answer.
    pub not_before: Nanos,
    /// The whole game's rate in play, where that is known. It tells play from a lobby or a download.
    pub usual_kbit_s: Option<f64>,
    pub seed: u64,
}

impl Schedule {
    pub fn of(change: Change) -> Self {
        Self {
            start: vec![change],
            ..Self::default()
        }
    }

    /// A preset's name, or else a file. `others` are more names that the caller knows.
    pub fn find(name_or_path: &Path, others: &[&str]) -> Result<Self> {
        let name = name_or_path.to_string_lossy();
        if let preset @ Some(_) = Preset::named(&name) {
            return Ok(Self::of(Change {
                preset,
                ..Change::default()
            }));
        }
        if !name_or_path.exists() && name_or_path.extension().is_none() {
            bail!(Preset::unknown(&name, others));
        }
        let text = crate::files::read_text(name_or_path, MOST_BYTES)?;
        Self::parse(&text).map_err(|message| anyhow!("{name}, {message}"))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let table: Table = parse_toml(text)?;
        // A failed checkout leaves one, and the game would then be rehearsed on a perfect network.
        if table.is_empty() {
            return Err(
                "the file is empty. For a perfect network, write `network = \"clean\"` in it"
                    .to_owned(),
            );
        }
        Self::read(&Entry {
            table: &table,
            path: Vec::new(),
        })
        .map_err(|problem| problem.located(text))
    }

    fn read(root: &Entry) -> Result<Self, Problem> {
        let mut start = vec![root.change(&["seed", "start_after", "players", "steps"])?];
        for entry in root.list("players")? {
            entry.need("player")?;
            start.push(entry.change(&[])?);
        }
        let step = |entry: Entry| {
            entry.need("at")?;
            let change = entry.change(&["at", "seconds", "new_port"])?;
            match change.is_empty() {
                true => Err(entry.problem(
                    "at",
                    "this step changes nothing. For a perfect network, write `network = \"clean\"`",
                )),
                false => Ok(Step {
                    at: entry.time("at")?.unwrap_or(0),
                    length: entry.time("seconds")?,
                    change,
                }),
            }
        };
        let steps = root
            .list("steps")?
            .into_iter()
            .map(step)
            .collect::<Result<_, _>>()?;
        let seed = root.get("seed", "a whole number from 0 up", |it| {
            u64::try_from(it.as_integer()?).ok()
        })?;
        Ok(Self {
            start,
            steps,
            start_after: root.time("start_after")?,
            not_before: 0,
            usual_kbit_s: None,
            seed: seed.unwrap_or(0),
        })
    }

    /// "xbox-minimum, then an outage".
    pub fn words(&self) -> String {
        let of = |changes: Vec<&Change>| {
            changes
                .into_iter()
                .filter(|it| !it.is_empty())
                .map(Change::words)
                .collect::<Vec<_>>()
                .join("; ")
        };
        match (
            of(self.start.iter().collect()),
            of(self.steps.iter().map(|it| &it.change).collect()),
        ) {
            (start, steps) if start.is_empty() && steps.is_empty() => "clean".to_owned(),
            (start, steps) if start.is_empty() || steps.is_empty() => start + &steps,
            (start, steps) => format!("{start}, then {steps}"),
        }
    }
}

/// A table of the file, and the keys that lead to it.
struct Entry<'a> {
    table: &'a Table,
    path: Vec<String>,
}

fn number(value: &Value) -> Option<f64> {
    value.as_float().or(value.as_integer().map(|it| it as f64))
}

impl<'a> Entry<'a> {
    fn problem(&self, key: &str, message: impl Into<String>) -> Problem {
        Problem {
            path: self.path_to(&[key]),
            message: message.into(),
        }
    }

    fn path_to(&self, keys: &[&str]) -> Vec<String> {
        self.path
            .iter()
            .cloned()
            .chain(keys.iter().map(|&it| it.to_owned()))
            .collect()
    }

    fn need(&self, key: &str) -> Result<(), Problem> {
        self.table
            .get(key)
            .map(drop)
            .ok_or_else(|| self.problem(key, format!("this entry needs `{key}`")))
    }

    fn get<T>(
        &self,
        key: &str,
        wanted: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, Problem> {
        let checked =
            |value| read(value).ok_or_else(|| self.problem(key, format!("`{key}` takes {wanted}")));
        self.table.get(key).map(checked).transpose()
    }

    fn time(&self, key: &str) -> Result<Option<Nanos>, Problem> {
        self.get(key, "seconds from 0 up, without quotes or a unit", |it| {
            number(it)
                .filter(|it| (0.0..=LATEST_SECONDS).contains(it))
                .map(from_seconds)
        })
    }

    fn list(&self, key: &str) -> Result<Vec<Self>, Problem> {
        let entry = |(at, value): (usize, &'a Value)| {
            Some(Self {
                table: value.as_table()?,
                path: self.path_to(&[key, &at.to_string()]),
            })
        };
        let all = self.get(
            key,
            &format!("a list. Write each entry under [[{key}]]"),
            |it| it.as_array()?.iter().enumerate().map(entry).collect(),
        );
        Ok(all?.unwrap_or_default())
    }

    /// `others` are the keys that its caller reads.
    fn settings(
        &self,
        way: Option<Way>,
        others: &[&str],
    ) -> Result<Vec<(Option<Way>, Setting, f64)>, Problem> {
        let known: Vec<&str> = Setting::VARIANTS
            .iter()
            .map(|it| it.key())
            .chain(others.iter().copied())
            .collect();
        if let Some(key) = self.table.keys().find(|it| !known.contains(&it.as_str())) {
            return Err(self.problem(
                key,
                format!("unknown key `{key}`. {}", show::suggestion(key, &known)),
            ));
        }
        let mut settings = Vec::new();
        for &setting in Setting::VARIANTS {
            let key = setting.key();
            let value = match setting {
                Setting::Outage => self.get(
                    key,
                    "true or false. A step's `seconds` say how long it lasts",
                    |it| it.as_bool().map(f64::from),
                )?,
                _ => self.get(key, "a number, without quotes or a unit", number)?,
            };
            let checked = value
                .map(|it| setting.check(it))
                .transpose()
                .map_err(|advice| self.problem(key, format!("for `{key}`, {advice}")))?;
            settings.extend(checked.map(|value| (way, setting, value)));
        }
        Ok(settings)
    }

    fn change(&self, others: &[&str]) -> Result<Change, Problem> {
        let mut settings = self.settings(
            None,
            &[&["network", "player", "up", "down"], others].concat(),
        )?;
        for way in Way::BOTH {
            let key = way.to_string();
            if let Some(table) =
                self.get(&key, "settings, such as { loss = 5 }", Value::as_table)?
            {
                settings.extend(
                    Self {
                        table,
                        path: self.path_to(&[&key]),
                    }
                    .settings(Some(way), &[])?,
                );
            }
        }
        let preset = |name: &str| {
            Preset::named(name).ok_or_else(|| self.problem("network", Preset::unknown(name, &[])))
        };
        Ok(Change {
            player: self.get("player", "a player's number, from 1", |it| {
                u32::try_from(it.as_integer()?).ok().filter(|&it| it > 0)
            })?,
            preset: self
                .get("network", "a name in quotes", Value::as_str)?
                .map(preset)
                .transpose()?,
            settings,
            new_port: self
                .get("new_port", "true or false", Value::as_bool)?
                .unwrap_or(false),
        })
    }
}
