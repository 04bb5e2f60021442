//! The fixes that suit one type of message, each with the fields that it bears on. Warnings and the plan both take them from here.

use super::levers::{FieldFix, FieldLever};
use super::read_type::ReadType;
use super::tree::{ValueType, own_len};
use crate::base::units::{Nanos, share};

/// The plain cases, of which a report warns.
#[derive(Clone, Copy)]
pub enum Waste {
    Constants,
    LongFloats,
    Names,
}

impl ReadType {
    pub fn fixes_for(&self, waste: Waste) -> &[FieldFix] {
        self.fixes[waste as usize].get_or_init(|| match waste {
            // A message of which nothing changes should not be sent at all.
            Waste::Constants if self.entities.histories.iter().all(|it| it.changed == 0) => {
                Vec::new()
            }
            Waste::Constants => self
                .fix(FieldLever::ConstantsOnce, |it| self.is_constant(it))
                .into_iter()
                .collect(),
            Waste::LongFloats => self.roundings(|it| self.is_long_float(it)),
            Waste::Names => self
                .fix(FieldLever::TextAsNumbers, |it| self.is_name(it))
                .into_iter()
                .collect(),
        })
    }

    /// The bytes of a field's values in the sample, without those of the fields inside it.
    pub fn own_bytes(&self, field: usize) -> usize {
        self.fields[field]
            .values
            .iter()
            .map(|at| own_len(&self.nodes[at.message as usize], at.node as usize))
            .sum()
    }

    /// From its first message to its last, on the link that has them longest.
    pub fn watched(&self) -> Nanos {
        let by_link = self.messages.chunk_by(|a, b| a.link == b.link);
        by_link
            .map(|it| it[it.len() - 1].whole.time - it[0].whole.time)
            .max()
            .unwrap_or(0)
    }

    fn fix(&self, lever: FieldLever, is_meant: impl Fn(usize) -> bool) -> Option<FieldFix> {
        let mut fields: Vec<usize> = (1..self.fields.len()).filter(|&it| is_meant(it)).collect();
        fields.sort_by_cached_key(|&it| std::cmp::Reverse(self.own_bytes(it)));
        let mut paths: Vec<String> = fields
            .into_iter()
            .map(|it| self.fields[it].path.clone())
            .collect();
        paths.dedup();
        (!paths.is_empty()).then(|| FieldFix {
            message: Some(self.name.to_string()),
            lever,
            paths,
        })
    }

    /// It names the fields that change, but seldom.
    pub fn changed_only(&self) -> Option<FieldFix> {
        const MOST_CHANGING: f64 = 0.8;
        let is_often_same = |field: usize| {
            let history = self.entities.histories[field];
            history.changed > 0
                && share(history.changed as usize, history.compared as usize) <= MOST_CHANGING
        };
        self.fix(FieldLever::ChangedOnly, |it| {
            self.may_omit(it) && is_often_same(it)
        })
    }

    pub fn short_keys(&self) -> Option<FieldFix> {
        self.fix(FieldLever::ShortKeys, |it| {
            matches!(self.fields[it].step, super::table::Step::Word(_))
        })
    }

    /// Whether a number is written with far more digits than its changes call for: as a double, or in long text.
    fn is_long_float(&self, field: usize) -> bool {
        /// A sign and a point, and a few digits to spare.
        const SPARE_LETTERS: f64 = 6.0;
        let (own, range) = (&self.fields[field], || self.range(field));
        let lens = || {
            own.values
                .iter()
                .map(|&at| self.node(at))
                .filter(|it| it.kind == own.kind)
                .map(|it| (it.value_end - it.value_at) as usize)
        };
        let digits = || f64::from(range().bits.unwrap_or(64)) * 2_f64.log10();
        match own.kind {
            ValueType::Float(8) => range().step.is_some(),
            ValueType::Decimal => {
                range().step.is_some()
                    && share(lens().sum(), lens().count()) >= digits() + SPARE_LETTERS
            }
            _ => false,
        }
    }

    /// One for each field that passes the test, at the step that suits it.
    pub fn roundings(&self, is_meant: impl Fn(usize) -> bool) -> Vec<FieldFix> {
        let is_named = |field: usize| {
            self.fields[field]
                .key
                .as_deref()
                .is_none_or(|it| !it.starts_with('('))
        };
        let mut fields: Vec<usize> = (1..self.fields.len())
            .filter(|&it| self.fields[it].kind.is_fractional() && is_named(it) && is_meant(it))
            .collect();
        fields.sort_by_cached_key(|&it| std::cmp::Reverse(self.own_bytes(it)));
        let rounding = |field: usize| {
            self.fix(
                FieldLever::Quantise(self.fields[field].path.clone(), self.range(field).step?),
                |it| it == field,
            )
        };
        fields.into_iter().filter_map(rounding).collect()
    }

    /// It allows an error of about one tick's usual move, which is ten steps.
    pub fn dead_reckoning(&self) -> Option<FieldFix> {
        let group = (0..self.entities.groups.len())
            .find(|&it| self.may_skip(it) && !self.motion(it).velocity.is_empty())?;
        let position = &self.motion(group).position;
        let distance = 10.0
            * position
                .iter()
                .filter_map(|it| self.range(it.0).step)
                .reduce(f64::max)?;
        self.fix(
            FieldLever::DeadReckon {
                distance,
                refresh_seconds: 1.0,
            },
            |field| position.iter().any(|it| it.0 == field),
        )
    }
}
