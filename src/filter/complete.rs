//! What could follow the text typed so far.

use super::bind;
use super::fields::{FIELDS, ValueKind};
use super::quoted;
use super::tokens::{self, TokenKind};
use crate::capture::Capture;
use crate::game::{Class, Game};
use crate::rules::RULES;

/// A word that could come next in a filter.
#[derive(Clone, Debug, PartialEq)]
pub struct Completion {
    pub word: String,
    pub meaning: String,
    /// The whole filter with this word taken.
    pub filter: String,
}

const MAX_OFFERED: usize = 8;

pub fn complete(typed: &str, capture: &Capture, game: &Game) -> Vec<Completion> {
    let open_quote = typed
        .rfind('"')
        .filter(|_| typed.matches('"').count() % 2 == 1);
    let (before, start) =
        typed.split_at(open_quote.unwrap_or(typed.trim_end_matches(tokens::is_word_part).len()));
    let Ok(tokens) = tokens::split(before) else {
        return Vec::new();
    };
    let plain = |word: &str| (word.to_owned(), String::new());
    let candidates: Vec<(String, String)> = match &tokens[..] {
        [.., field, relation] if relation.is("eq") || relation.is("ne") => {
            let hosts = || game.hosts.iter().take(2000);
            match FIELDS
                .iter()
                .find(|known| field.is(known.name))
                .map(|known| known.value)
            {
                Some(ValueKind::Host(_)) => hosts()
                    .map(|host| (quoted(&host.name()), host.end.to_string()))
                    .collect(),
                Some(ValueKind::Address(_)) => {
                    let of_family =
                        hosts().filter(|host| host.end.address.is_v4() != field.text.contains('6'));
                    of_family
                        .map(|host| (host.end.address.ip().to_string(), host.name()))
                        .collect()
                }
                Some(ValueKind::Class) => Class::ALL.map(|class| plain(class.name())).into(),
                Some(ValueKind::Protocol) => bind::protocols(capture)
                    .iter()
                    .map(|name| plain(name))
                    .collect(),
                Some(ValueKind::Rule) => RULES
                    .iter()
                    .map(|rule| (rule.id.to_string(), rule.title.to_owned()))
                    .collect(),
                _ => Vec::new(),
            }
        }
        _ if start.is_empty() => Vec::new(),
        [.., last] if !["and", "or", "not", "("].iter().any(|word| last.is(word)) => {
            let words = if last.kind == TokenKind::Sign && !last.is(")") && !last.is("}") {
                &[][..]
            } else {
                &["and", "or", "contains", "in"]
            };
            words.iter().map(|word| plain(word)).collect()
        }
        _ => {
            let extra = bind::extra_names(capture)
                .into_iter()
                .map(|name| (name, "in this capture".to_owned()));
            FIELDS
                .iter()
                .map(|field| (field.name.to_owned(), field.meaning.to_owned()))
                .chain(extra)
                .collect()
        }
    };
    let stem = start.trim_start_matches('"').to_lowercase();
    let fits = |(word, _): &(String, String)| {
        word.trim_start_matches('"')
            .to_lowercase()
            .starts_with(&stem)
            && word != start
    };
    let complete = |(word, meaning): (String, String)| Completion {
        filter: format!("{before}{word} "),
        word,
        meaning,
    };
    candidates
        .into_iter()
        .filter(fits)
        .take(MAX_OFFERED)
        .map(complete)
        .collect()
}
