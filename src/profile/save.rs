//! Writes a profile back, keeping the user's comments and layout.

use std::path::Path;

use anyhow::Result;
use toml::Value;
use toml_edit::{DocumentMut, Item, TableLike};

use super::{Profile, ProfileFile, text};
use crate::files;

impl Profile {
    /// Keeps what was changed on disk since it was read. Returns the profile under its new name.
    pub fn save(&self, path: &Path) -> Result<Self> {
        let is_own_file = self
            .path
            .as_ref()
            .is_some_and(|own| same_file::is_same_file(own, path).unwrap_or(false));
        let current = match self.read_again() {
            Err(error) if is_own_file => {
                return Err(error.context(
                    "the profile was changed on disk, and was left as it is. Mend it, or save under another name",
                ));
            }
            outcome => outcome.unwrap_or_else(|_| self.clone()),
        };
        let original = self
            .path
            .as_ref()
            .and_then(|path| Self::read_text(path).ok());
        files::write_bytes(
            path,
            current
                .file
                .to_toml(original.as_deref().unwrap_or_default())?
                .as_bytes(),
        )?;
        Self::load(path)
    }
}

impl ProfileFile {
    /// Changes in `original` only what differs.
    pub fn to_toml(&self, original: &str) -> Result<String> {
        let mut document: DocumentMut = original.parse().unwrap_or_default();
        let before = text::parse(original)
            .ok()
            .filter(|_| !document.is_empty())
            .map(|file| tidy(&file))
            .transpose()?;
        let after = tidy(self)?;
        let mut fresh: DocumentMut = toml::to_string(&after)?.parse()?;
        super::protocols::put_fields_on_lines(&mut fresh);
        merge(
            document.as_table_mut(),
            fresh.as_table(),
            before.as_ref(),
            &after,
        );
        let merged = document.to_string();
        let text =
            if text::parse(&merged).is_ok_and(|file| tidy(&file).is_ok_and(|file| file == after)) {
                merged
            } else {
                fresh.to_string()
            };
        Ok(if original.contains("\r\n") {
            text.replace("\r\n", "\n").replace('\n', "\r\n")
        } else {
            text
        })
    }
}

/// Without empty sections, and with whole numbers written as such.
fn tidy(file: &ProfileFile) -> Result<Value> {
    fn tidy(value: &mut Value) {
        match value {
            Value::Float(number) if number.fract() == 0.0 => {
                *value = Value::Integer(*number as i64)
            }
            Value::Array(items) => items.iter_mut().for_each(tidy),
            Value::Table(table) => table.retain(|_, value| {
                tidy(value);
                !value.as_array().is_some_and(Vec::is_empty)
                    && !value.as_table().is_some_and(toml::Table::is_empty)
            }),
            _ => {}
        }
    }
    let mut value = Value::try_from(file)?;
    tidy(&mut value);
    Ok(value)
}

fn merge(kept: &mut dyn TableLike, fresh: &dyn TableLike, before: Option<&Value>, after: &Value) {
    let gone: Vec<String> = kept
        .iter()
        .map(|(key, _)| key.to_owned())
        .filter(|key| !fresh.contains_key(key))
        .collect();
    gone.iter().for_each(|key| drop(kept.remove(key)));
    for (key, item) in fresh.iter() {
        let (before, after) = (before.and_then(|before| before.get(key)), &after[key]);
        match (kept.get_mut(key), item) {
            (Some(_), _) if before == Some(after) => {}
            (Some(Item::Table(kept)), Item::Table(fresh)) => merge(kept, fresh, before, after),
            (Some(Item::ArrayOfTables(kept)), Item::ArrayOfTables(fresh)) => {
                let mut old: Vec<_> = kept
                    .iter()
                    .cloned()
                    .zip(before.and_then(Value::as_array).into_iter().flatten())
                    .collect();
                kept.clear();
                for (position, fresh) in fresh.iter().enumerate() {
                    // An entry is the same one if it is unchanged, or has the same address, or else the same name.
                    let after = &after[position];
                    let identity = if after.get("address").is_some() {
                        "address"
                    } else {
                        "name"
                    };
                    let is_same = |before: &Value| {
                        before == after
                            || before
                                .get(identity)
                                .is_some_and(|it| Some(it) == after.get(identity))
                    };
                    let (mut table, before) = old
                        .iter()
                        .position(|(_, before)| is_same(before))
                        .map(|at| old.remove(at))
                        .unzip();
                    let table = table.get_or_insert_default();
                    merge(table, fresh, before, after);
                    kept.push(table.clone());
                }
            }
            (Some(Item::Value(kept)), Item::Value(fresh)) => {
                let decor = kept.decor().clone();
                *kept = fresh.clone();
                *kept.decor_mut() = decor;
            }
            _ => drop(kept.insert(key, unplaced(item.clone()))),
        }
    }
}

/// A table that remembers its place in another document would be printed out of order in this one.
fn unplaced(mut item: Item) -> Item {
    fn unplace(table: &mut toml_edit::Table) {
        table.set_position(None);
        table
            .iter_mut()
            .for_each(|(_, item)| *item = unplaced(std::mem::take(item)));
    }
    match &mut item {
        Item::Table(table) => unplace(table),
        Item::ArrayOfTables(tables) => tables.iter_mut().for_each(unplace),
        _ => {}
    }
    item
}
