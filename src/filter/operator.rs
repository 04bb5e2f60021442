//! One comparison as it was typed, and its values read as what its field needs.

use ipnet::IpNet;

use super::tokens::{Token, TokenKind};
use super::{Error, Test};
use crate::game::{Game, HostPattern};
use crate::headers::parse_network;
use crate::units::show;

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

pub(super) struct Operator<'a> {
    pub field: Token<'a>,
    pub relation: Relation,
    pub values: Vec<Token<'a>>,
}

impl Operator<'_> {
    fn allow(&self, relations: &[Relation], words: &str) -> Result<(), Error> {
        match relations.contains(&self.relation) {
            true => Ok(()),
            false => Err(Error::new(
                &self.field.span,
                format!("`{}` takes {words}", self.field.text),
            )),
        }
    }

    pub fn needle(&self) -> Result<Vec<u8>, Error> {
        self.allow(&[Relation::Contains], "`contains`")?;
        match &self.values[0] {
            Token {
                kind: TokenKind::Quoted(bytes),
                ..
            } => Ok(bytes.clone()),
            word => super::hex_bytes(word.text)
                .ok_or_else(|| Error::new(&word.span, "write text in quotes, or bytes like de:ad")),
        }
    }

    pub fn networks(&self, is_v4: bool) -> Result<Vec<IpNet>, Error> {
        self.allow(&[Relation::Equal, Relation::Unequal], "`==`, `!=` or `in`")?;
        let network = |token: &Token| {
            let text = token.value();

            let family = if is_v4 { "IPv4" } else { "IPv6" };
            parse_network(&text)
                .filter(|it| it.addr().is_ipv4() == is_v4)
                .ok_or_else(|| {
                    Error::new(&token.span, format!("`{text}` is not an {family} address"))
                })
        };
        self.values.iter().map(network).collect()
    }

    /// Whether a text is one of the values, or contains it, in any case.
    pub fn text_test(&self) -> Result<impl Fn(&str) -> bool + use<>, Error> {
        self.allow(
            &[
                Relation::Exists,
                Relation::Equal,
                Relation::Unequal,
                Relation::Contains,
            ],
            "`==`, `!=`, `in` or `contains`",
        )?;
        let (relation, values): (_, Vec<String>) = (
            self.relation,
            self.values
                .iter()
                .map(|value| value.value().to_lowercase())
                .collect(),
        );
        Ok(move |text: &str| match relation {
            Relation::Exists => true,
            Relation::Contains => text.to_lowercase().contains(&values[0]),
            _ => values.contains(&text.to_lowercase()),
        })
    }

    pub fn check_values(&self, known: &[&str], noun: &str) -> Result<(), Error> {
        let is_unknown = |value: &&Token| {
            self.relation != Relation::Contains
                && !known.contains(&value.value().to_lowercase().as_str())
        };
        match self.values.iter().find(is_unknown) {
            Some(value) => Err(Error::new(
                &value.span,
                format!(
                    "there is no {noun} `{}`. {}",
                    value.value(),
                    show::suggestion(&value.value(), known)
                ),
            )),
            None => Ok(()),
        }
    }

    /// For each host, whether it is meant.
    pub fn hosts(&self, game: &Game) -> Result<Vec<bool>, Error> {
        let matches = self.text_test()?;
        let is_unknown = |value: &&Token| {
            value.value().parse::<HostPattern>().is_err()
                && game.host_called(&value.value()).is_none()
        };
        if let Some(value) = self
            .values
            .iter()
            // Before the first packet, any name may be right.
            .filter(|_| self.relation != Relation::Contains && !game.hosts.is_empty())
            .find(is_unknown)
        {
            let names: Vec<String> = game
                .hosts
                .iter()
                .take(1000)
                .map(|host| host.name())
                .collect();
            let nearest = show::nearest(&value.value(), names.iter().map(String::as_str));
            let hint = nearest
                .map(|name| format!(". Did you mean {}?", super::quoted(name)))
                .unwrap_or_default();
            return Err(Error::new(
                &value.span,
                format!("there is no host `{}`{hint}", value.value()),
            ));
        }
        let patterns: Vec<HostPattern> = self
            .values
            .iter()
            .filter_map(|value| value.value().parse().ok())
            .collect();
        Ok(game
            .hosts
            .iter()
            .map(|host| {
                patterns.iter().any(|pattern| pattern.matches(host.end)) || matches(&host.name())
            })
            .collect())
    }

    /// The field counts in `1 / scale` of the unit that users type.
    pub fn number_test(
        &self,
        scale: i128,
        max: i128,
        by_name: impl Fn(&str) -> Option<i128>,
    ) -> Result<Test, Error> {
        let number = |token: &Token, text: &str| {
            // As in Wireshark, a leading zero makes a whole number octal. Times are decimal.
            let whole = match text.as_bytes() {
                [b'0', b'x' | b'X', ..] => i128::from_str_radix(&text[2..], 16),
                [b'0', b'b' | b'B', ..] => i128::from_str_radix(&text[2..], 2),
                [b'0', _, ..] if scale == 1 => i128::from_str_radix(text, 8),
                _ => text.parse(),
            };
            let whole = whole.ok();
            let fraction = || {
                text.parse::<f64>()
                    .ok()
                    .filter(|it| scale > 1 && it.is_finite())
                    .map(|it| (it * scale as f64).round() as i128)
            };
            let number = whole
                .map(|whole| whole.saturating_mul(scale))
                .or_else(fraction)
                .or_else(|| by_name(text));
            let kind = if scale > 1 { "number" } else { "whole number" };
            match number {
                Some(number) if number <= max => Ok(number),
                Some(_) => Err(Error::new(
                    &token.span,
                    format!("`{}` is at most {max}", self.field.text),
                )),
                None => Err(Error::new(&token.span, format!("`{text}` is not a {kind}"))),
            }
        };
        let range = |token: &Token| {
            let text = token.value();
            let (low, high) = text.split_once("..").unwrap_or((&text, &text));
            let (low, high) = (number(token, low)?, number(token, high)?);
            match self.relation {
                _ if low > high => Err(Error::new(
                    &token.span,
                    "a range goes from the lower number to the higher",
                )),
                Relation::Above | Relation::AtLeast | Relation::Below | Relation::AtMost
                    if low < high =>
                {
                    Err(Error::new(
                        &token.span,
                        "compare with one number, or write `in {1..5}`",
                    ))
                }
                Relation::Above => Ok(low.saturating_add(1)..=i128::MAX),
                Relation::AtLeast => Ok(low..=i128::MAX),
                Relation::Below => Ok(i128::MIN..=low.saturating_sub(1)),
                Relation::AtMost => Ok(i128::MIN..=low),
                Relation::Contains => Err(Error::new(
                    &self.field.span,
                    format!(
                        "`{}` is a number, so it cannot contain anything",
                        self.field.text
                    ),
                )),
                _ => Ok(low..=high),
            }
        };
        let ranges = self.values.iter().map(range).collect::<Result<_, _>>()?;
        Ok(Test {
            ranges,
            is_negated: matches!(self.relation, Relation::Unequal | Relation::Exists),
        })
    }
}
