//! A test on a field of a message, which may hold a number with fractions, or text.

use super::FilterError;
use super::operator::{FilterComparison, Relation};
use super::tokens::{Token, TokenKind};
use crate::fields::FieldValue;

/// What a filter's name for a field of a message starts with.
pub const PREFIX: &str = "field.";

/// A comparison, with its values read both ways.
pub(super) struct ValueTest {
    relation: Relation,
    ranges: Vec<[f64; 2]>,
    /// In lower case.
    texts: Vec<String>,
}

impl ValueTest {
    pub(super) fn new(comparison: &FilterComparison) -> Result<Self, FilterError> {
        let number = |text: &str| {
            text.parse()
                .ok()
                .or(text.parse::<bool>().ok().map(|it| u8::from(it).into()))
                .filter(|it: &f64| it.is_finite())
        };
        let range = |token: &Token| {
            let (low, high) = Some(
                token
                    .text
                    .split_once("..")
                    .unwrap_or((token.text, token.text)),
            )
            .filter(|_| token.kind == TokenKind::Word)?;
            Some([number(low)?, number(high)?])
        };
        let needs_number = matches!(
            comparison.relation,
            Relation::Above | Relation::AtLeast | Relation::Below | Relation::AtMost
        );
        if let Some(token) = comparison
            .values
            .iter()
            .find(|it| needs_number && range(it).is_none_or(|[low, high]| low != high))
        {
            return Err(token.error(format!("`{}` is not a number", token.value())));
        }
        let texts = comparison
            .values
            .iter()
            .map(|it| it.value().to_lowercase())
            .collect();
        Ok(Self {
            relation: comparison.relation,
            ranges: comparison.values.iter().filter_map(range).collect(),
            texts,
        })
    }

    pub(super) fn passes(&self, value: FieldValue) -> bool {
        let is_unequal = self.relation == Relation::Unequal;
        match (value, self.relation) {
            (_, Relation::Exists) => true,
            (FieldValue::Number(number), relation) => {
                // A 32-bit float is the nearest to what was typed, and not that itself.
                let is_in = |&[low, high]: &[f64; 2]| {
                    (low..=high).contains(&number)
                        || number.fract() != 0.0 && low as f32 == number as f32
                };
                let beside = |test: fn(&f64, &f64) -> bool| {
                    self.ranges.iter().any(|it| test(&number, &it[0]))
                };
                match relation {
                    Relation::Above => beside(f64::gt),
                    Relation::AtLeast => beside(f64::ge),
                    Relation::Below => beside(f64::lt),
                    Relation::AtMost => beside(f64::le),
                    Relation::Contains => false,
                    _ => self.ranges.iter().any(is_in) != is_unequal,
                }
            }
            (FieldValue::Text(text), Relation::Contains) => String::from_utf8_lossy(text)
                .to_lowercase()
                .contains(&self.texts[0]),
            (FieldValue::Text(text), Relation::Equal | Relation::Unequal) => {
                self.texts
                    .contains(&String::from_utf8_lossy(text).to_lowercase())
                    != is_unequal
            }
            _ => false,
        }
    }
}
