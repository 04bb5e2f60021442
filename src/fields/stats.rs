//! What one field's values are like: their range, and how finely they need be sent.

use foldhash::HashSet;

use super::message_fields::MessageFields;
use super::tree::{Change, ValueType};
use crate::base::units::quantile;

/// A text with more values is no name from a list.
pub(super) const MOST_NAMES: usize = 256;

/// The values of one field.
#[derive(Clone, Copy, Default)]
pub struct ValueRange {
    /// Of all its numbers.
    pub limits: Option<[f64; 2]>,
    /// For one that has fractions: a tenth of one of its smaller changes, as a power of ten.
    pub step: Option<f64>,
    /// For text, counted up to one more than [`MOST_NAMES`].
    pub distinct: usize,
    /// That tell its values apart, at that step.
    pub bits: Option<u32>,
}

pub(super) fn bits_for(values: f64) -> u32 {
    values.max(1.0).log2().ceil() as u32
}

impl MessageFields {
    pub(super) fn find_range(&self, position: usize) -> ValueRange {
        /// A step is at least a millionth of the range, and at most a 256th.
        const STEPS: [f64; 2] = [1e6, 256.0];
        /// For a value that is never seen to change.
        const USUAL_STEPS: f64 = 4096.0;
        /// A wider one holds a stand-in such as infinity, and no step suits it.
        const LARGEST_SPAN: f64 = 1e12;
        let field = &self.fields[position];
        if field.kind == ValueType::Text {
            let mut texts = HashSet::default();
            let all = field
                .values
                .iter()
                .filter_map(|&at| self.node(at).text(&self.whole(at).text));
            let distinct = all
                .filter(|&text| texts.insert(text))
                .take(MOST_NAMES + 1)
                .count();
            return ValueRange {
                distinct,
                bits: (distinct <= MOST_NAMES).then(|| bits_for(distinct as f64)),
                ..ValueRange::default()
            };
        }
        let (mut limits, mut changes, mut last) = (None::<[f64; 2]>, Vec::new(), Vec::new());
        last.resize(
            if field.kind.is_fractional() {
                self.entities.all.len()
            } else {
                0
            },
            f64::NAN,
        );
        for &at in &field.values {
            let (node, text) = (self.node(at), &self.whole(at).text);
            for number in node.numbers(text) {
                limits = Some(limits.map_or([number; 2], |[low, high]| {
                    [low.min(number), high.max(number)]
                }));
            }
            if let Some((last, number)) =
                last.get_mut(node.entity as usize).zip(node.number(text, 0))
            {
                let change = (number - std::mem::replace(last, number)).abs();
                changes.extend(
                    (node.change == Change::Changed && change > 0.0).then_some(change.to_bits()),
                );
            }
        }
        let span = limits.map_or(0.0, |[low, high]| high - low);
        let usual = quantile(&mut changes, 0.25)
            .map_or(span / USUAL_STEPS, |bits| f64::from_bits(bits) / 10.0);
        let step =
            (field.kind.is_fractional() && (1e-9..LARGEST_SPAN).contains(&span)).then(|| {
                10_f64.powi(
                    usual
                        .clamp(span / STEPS[0], span / STEPS[1])
                        .log10()
                        .floor() as i32,
                )
            });
        let bits = limits
            .filter(|_| step.is_some() || !field.kind.is_fractional() || span == 0.0)
            .map(|_| bits_for(span / step.unwrap_or(1.0) + 1.0) * field.kind.components() as u32);
        ValueRange {
            limits,
            step,
            distinct: 0,
            bits,
        }
    }
}
