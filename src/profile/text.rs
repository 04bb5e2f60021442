//! Parses a profile, and tells each mistake by its line.

use toml::de::{DeTable, DeValue};

use super::{Problem, ProfileFile, VERSION};
use crate::base::show;

fn on_line(text: &str, offset: usize, message: &str) -> String {
    let line = text.as_bytes()[..offset.min(text.len())]
        .iter()
        .filter(|&&byte| byte == b'\n')
        .count()
        + 1;
    format!("line {line}: {}", show::inert(message.trim_end()))
}

pub(crate) fn parse_toml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    toml::from_str(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = text.get(..offset).and_then(|before| {
            text[before.rfind('\n').map_or(0, |end| end + 1)..]
                .lines()
                .next()
        });
        on_line(
            text,
            offset,
            &plain_words(error.message(), line.unwrap_or_default()),
        )
    })
}

pub(super) fn parse(text: &str) -> Result<ProfileFile, String> {
    // The version comes first: a newer file's keys would be taken for mistakes.
    let table: toml::Table = parse_toml(text)?;
    match table.get("version").and_then(toml::Value::as_integer) {
        Some(version) if version != i64::from(VERSION) => {
            let advice = if version > i64::from(VERSION) {
                " Update wiregrove"
            } else {
                ""
            };
            let message = format!(
                "the profile has version {version}, and this wiregrove reads version {VERSION}.{advice}"
            );
            Err(Problem::at(&[&"version"], message).located(text))
        }
        _ => parse_toml(text),
    }
}

/// Serde lists the known names in backticks, after the unknown one.
fn plain_words(message: &str, line: &str) -> String {
    let names: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    match &names[..] {
        [typed, known @ ..] if message.starts_with("unknown field") => {
            format!("unknown key `{typed}`. {}", show::suggestion(typed, known))
        }
        [typed, known @ ..] if message.starts_with("unknown variant") => {
            format!(
                "unknown value `{typed}`. {}",
                show::suggestion(typed, known)
            )
        }
        [key] if message.starts_with("missing field") => format!("this entry needs `{key}`"),
        _ if line.contains(['\u{201c}', '\u{201d}', '\u{2018}', '\u{2019}']) => {
            "these are curly quotes. Use straight ones: \"".to_owned()
        }
        _ if line.contains('\u{a0}') => {
            "this line has a no-break space. Use an ordinary one".to_owned()
        }
        _ if message.ends_with("expected a sequence") && line.trim_start().starts_with('[') => {
            "this section is a list. Write its name in double brackets".to_owned()
        }
        _ => {
            let words = [
                ("f64", "a number"),
                ("u32", "a whole number"),
                ("u64", "a whole number"),
                ("usize", "a whole number"),
                ("u16", "a port from 0 to 65535"),
            ];
            let message = words
                .iter()
                .fold(message.to_owned(), |text, (kind, words)| {
                    text.replace(&format!("expected {kind}"), &format!("expected {words}"))
                });
            format!(
                "{message}, in `{}`",
                line.trim().chars().take(80).collect::<String>()
            )
        }
    }
}

impl Problem {
    /// With the line of the deepest step of its path that the text has.
    pub(crate) fn located(&self, text: &str) -> String {
        let root = DeTable::parse(text).map(|table| DeValue::Table(table.into_inner()));
        let (mut value, mut offset) = (root.as_ref().ok(), 0);
        for step in &self.path {
            let next = value.and_then(|value| {
                value
                    .get(step.as_str())
                    .or_else(|| value.get(step.parse::<usize>().ok()?))
            });
            offset = next.map_or(offset, |next| next.span().start);
            value = next.map(|next| next.get_ref());
        }
        on_line(text, offset, &self.message)
    }
}
