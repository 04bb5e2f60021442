//! One comparison as it was typed, and its values read as what its field needs.

use std::ops::RangeInclusive;

use ipnet::IpNet;

use super::tokens::{Token, TokenKind};
use super::{FilterError, Test};
use crate::base::show;
use crate::game::{Game, Host, HostPattern};
use crate::headers::parse_network;

/// How a comparison relates its field to its values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Relation {
    Exists,
    /// To any of the values.
    Equal,
    /// To all of the values. As in Wireshark, the field must exist.
    Unequal,
    Above,
    AtLeast,
    Below,
    AtMost,
    Contains,
}

/// One comparison, as it was typed.
pub(super) struct FilterComparison<'a> {
    pub field: Token<'a>,
    pub relation: Relation,
    pub values: Vec<Token<'a>>,
}

impl FilterComparison<'_> {
    fn allow(&self, relations: &[Relation], words: &str) -> Result<(), FilterError> {
        match relations.contains(&self.relation) {
            true => Ok(()),
            false => Err(self
                .field
                .error(format!("`{}` takes {words}", self.field.text))),
        }
    }

    fn texts(&self) -> impl Iterator<Item = String> {
        self.values.iter().map(Token::value)
    }

    /// The values that must each name something. A part of a name need not.
    pub(super) fn whole_names(&self) -> &[Token<'_>] {
        if self.relation == Relation::Contains {
            &[]
        } else {
            &self.values
        }
    }

    pub(super) fn needle(&self) -> Result<Vec<u8>, FilterError> {
        self.allow(&[Relation::Contains], "`contains`")?;
        let value = &self.values[0];
        match &value.kind {
            TokenKind::Quoted(bytes) => Ok(bytes.clone()),
            _ => super::hex_bytes(value.text)
                .ok_or_else(|| value.error("write text in quotes, or bytes like de:ad")),
        }
    }

    pub(super) fn networks(&self, is_v4: bool) -> Result<Vec<IpNet>, FilterError> {
        self.allow(&[Relation::Equal, Relation::Unequal], "`==`, `!=` or `in`")?;
        let network = |token: &Token| {
            let text = token.value();
            let family = if is_v4 { "IPv4" } else { "IPv6" };
            parse_network(&text)
                .filter(|it| it.addr().is_ipv4() == is_v4)
                .ok_or_else(|| token.error(format!("`{text}` is not an {family} address")))
        };
        self.values.iter().map(network).collect()
    }

    /// Whether a text is one of the values, or contains it, in any case.
    pub(super) fn text_test(&self) -> Result<impl Fn(&str) -> bool + use<>, FilterError> {
        use Relation::{Contains, Equal, Exists, Unequal};
        self.allow(
            &[Exists, Equal, Unequal, Contains],
            "`==`, `!=`, `in` or `contains`",
        )?;
        let relation = self.relation;
        let values: Vec<String> = self.texts().map(|text| text.to_lowercase()).collect();
        Ok(move |text: &str| match relation {
            Relation::Exists => true,
            Relation::Contains => text.to_lowercase().contains(&values[0]),
            _ => values.contains(&text.to_lowercase()),
        })
    }

    pub(super) fn check_values(&self, known: &[&str], noun: &str) -> Result<(), FilterError> {
        for value in self.whole_names() {
            let text = value.value();
            if !known.contains(&text.to_lowercase().as_str()) {
                let hint = show::suggestion(&text, known);
                return Err(value.error(format!("there is no {noun} `{text}`. {hint}")));
            }
        }
        Ok(())
    }

    /// For each host, whether it is meant.
    pub(super) fn hosts(&self, game: &Game) -> Result<Vec<bool>, FilterError> {
        /// Bounds the search for a near name.
        const MOST_COMPARED: usize = 1000;
        let matches = self.text_test()?;
        // Before the first packet, any name may be right.
        for value in self.whole_names().iter().filter(|_| !game.hosts.is_empty()) {
            let text = value.value();
            if text.parse::<HostPattern>().is_err() && game.host_called(&text).is_none() {
                let names: Vec<_> = game
                    .hosts
                    .iter()
                    .take(MOST_COMPARED)
                    .map(Host::name)
                    .collect();
                let hint = show::nearest(&text, names.iter().map(String::as_str))
                    .map(|name| format!(". Did you mean {}?", super::quoted(name)))
                    .unwrap_or_default();
                return Err(value.error(format!("there is no host `{text}`{hint}")));
            }
        }
        let patterns: Vec<HostPattern> = self.texts().filter_map(|it| it.parse().ok()).collect();
        let is_meant =
            |host: &Host| patterns.iter().any(|it| it.matches(host.end)) || matches(&host.name());
        Ok(game.hosts.iter().map(is_meant).collect())
    }

    /// The field counts in `1 / scale` of the unit that users type.
    pub(super) fn number_test(
        &self,
        scale: i128,
        max: i128,
        by_name: impl Fn(&str) -> Option<i128>,
    ) -> Result<Test, FilterError> {
        let kind = if scale > 1 { "number" } else { "whole number" };
        let mut ranges = Vec::new();
        for token in &self.values {
            let number = |text: &str| match scaled(text, scale).or_else(|| by_name(text)) {
                Some(number) if number <= max => Ok(number),
                Some(_) => Err(token.error(format!("`{}` is at most {max}", self.field.text))),
                None => Err(token.error(format!("`{text}` is not a {kind}"))),
            };
            let text = token.value();
            let (low, high) = text.split_once("..").unwrap_or((&text, &text));
            ranges.push(self.passing(token, number(low)?, number(high)?)?);
        }
        let is_negated = matches!(self.relation, Relation::Unequal | Relation::Exists);
        Ok(Test { ranges, is_negated })
    }

    /// The numbers that stand in the relation to a value, which may be a range.
    fn passing(
        &self,
        token: &Token,
        low: i128,
        high: i128,
    ) -> Result<RangeInclusive<i128>, FilterError> {
        match self.relation {
            _ if low > high => Err(token.error("a range goes from the lower number to the higher")),
            Relation::Exists | Relation::Equal | Relation::Unequal => Ok(low..=high),
            Relation::Contains => Err(self.field.error(format!(
                "`{}` is a number, so it cannot contain anything",
                self.field.text
            ))),
            _ if low < high => Err(token.error("compare with one number, or write `in {1..5}`")),
            Relation::Above => Ok(low.saturating_add(1)..=i128::MAX),
            Relation::AtLeast => Ok(low..=i128::MAX),
            Relation::Below => Ok(i128::MIN..=low.saturating_sub(1)),
            Relation::AtMost => Ok(i128::MIN..=low),
        }
    }
}

/// A typed number, times `scale`. As in Wireshark, a leading zero makes a whole number octal. Times are decimal.
fn scaled(text: &str, scale: i128) -> Option<i128> {
    let whole = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => i128::from_str_radix(&text[2..], 16),
        [b'0', b'b' | b'B', ..] => i128::from_str_radix(&text[2..], 2),
        [b'0', _, ..] if scale == 1 => i128::from_str_radix(text, 8),
        _ => text.parse(),
    };
    if let Ok(whole) = whole {
        return Some(whole.saturating_mul(scale));
    }
    let fraction: f64 = text.parse().ok()?;
    (scale > 1 && fraction.is_finite()).then(|| (fraction * scale as f64).round() as i128)
}
