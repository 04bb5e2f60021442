//! By custom, a message starts with its type. That may be wider than a byte, or follow a length or a counter.

use std::collections::{BTreeMap, BTreeSet};

use super::plain::apart;
use super::{Engine, MessageParts, Unit};
use crate::base::bytes::{be, le};
use crate::base::side::Side;
use crate::base::units::share;

/// The reader that takes a big-endian number at a fixed place for the type, if it behaves like one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct ByLeadingNumber {
    pub offset: usize,
    pub width: usize,
}

type Read = fn(&[u8], usize, usize) -> Option<u64>;

/// The width of a length or a counter that all messages start with.
fn prefix_len(units: &[Unit]) -> Option<usize> {
    const LEAST_AGREEING: f64 = 0.7;
    let is_prefix = |width: usize, read: Read| {
        let number = |unit: &Unit| read(unit.bytes, 0, width).map(|it| it as usize);
        let lengths = units
            .iter()
            .filter(|it| number(it).is_some_and(|len| len == it.len || len + width == it.len))
            .count();
        let steps = Side::BOTH.map(|side| {
            let numbers: Vec<usize> = units
                .iter()
                .filter(|it| it.side == side)
                .filter_map(number)
                .collect();
            numbers.windows(2).filter(|it| it[1] == it[0] + 1).count()
        });
        let has_sizes = units.iter().any(|it| it.len != units[0].len);
        // A first byte that stays and is not zero is a type, though it passes for the top of the counter that follows it.
        let starts_with_type = !has_many(units, |it| be(it.bytes, 0, 1).map(|it| it as usize))
            && units.iter().any(|it| it.bytes.first() > Some(&0));
        has_sizes && share(lengths, units.len()) >= LEAST_AGREEING
            || share(steps.iter().sum(), units.len()) >= LEAST_AGREEING
                && has_many(units, number)
                && !starts_with_type
    };
    [4, 2]
        .into_iter()
        .find(|&width| is_prefix(width, be) || is_prefix(width, le))
}

/// A type has few values in a sample, and a counter has one for each message.
fn has_many(units: &[Unit], number: impl Fn(&Unit) -> Option<usize>) -> bool {
    units
        .iter()
        .map(|it| (it.side, number(it)))
        .collect::<BTreeSet<_>>()
        .len()
        * 3
        > units.len()
}

impl ByLeadingNumber {
    pub(crate) const FIRST_BYTE: Self = Self {
        offset: 0,
        width: 1,
    };

    fn number(self, unit: &Unit) -> Option<usize> {
        be(unit.bytes, self.offset, self.width).map(|it| it as usize)
    }

    /// Whether one first byte stands for messages of very different sizes, which the second byte tells apart.
    fn needs_second_byte(self, units: &[Unit]) -> bool {
        /// A count of entities takes more values, and their sizes lie closer.
        const MOST_KINDS: usize = 3;
        const LEAST_CONTRAST: usize = 4;
        let mut sizes = BTreeMap::<_, BTreeMap<u8, usize>>::new();
        for unit in units {
            let Some(&[first, second @ 1..=u8::MAX]) = unit.bytes.get(self.offset..self.offset + 2)
            else {
                return false;
            };
            sizes
                .entry((unit.side, first))
                .or_default()
                .insert(second, unit.len);
        }
        let differs = |it: &BTreeMap<u8, usize>| {
            it.values().max() >= it.values().min().map(|len| len * LEAST_CONTRAST).as_ref()
        };
        sizes.values().all(|it| it.len() <= MOST_KINDS) && sizes.values().any(differs)
    }

    pub(crate) fn find(units: &[Unit]) -> Self {
        /// Fewer may agree by chance.
        const FEWEST: usize = 12;
        let first = Self {
            offset: prefix_len(units)
                .filter(|_| units.len() >= FEWEST)
                .unwrap_or(0),
            width: 1,
        };
        let is_number = |wide: &Self| {
            let numbers = || units.iter().filter_map(|it| wide.number(it));
            numbers().all(|it| it <= u8::MAX.into())
                && numbers().any(|it| it > 0)
                && !has_many(units, |it| wide.number(it))
        };
        let mut wide = [2, 4].into_iter().map(|width| Self { width, ..first });
        match wide
            .find(is_number)
            .filter(|_| units.iter().all(|it| first.number(it) == Some(0)))
        {
            Some(wide) => wide,
            None if units.len() >= FEWEST && first.needs_second_byte(units) => {
                Self { width: 2, ..first }
            }
            None => first,
        }
    }
}

impl Engine for ByLeadingNumber {
    fn layer(&self) -> Option<&'static str> {
        None
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        let (number, noun) = (
            self.number(unit)?,
            if *self == Self::FIRST_BYTE {
                "type"
            } else {
                "opcode"
            },
        );
        let kind = parts.kinds.guess((unit.side, number), || {
            (
                format!("{noun} {number}"),
                apart("untyped".to_owned(), unit.side),
            )
        });
        parts.all(kind, self.offset + self.width)
    }
}
