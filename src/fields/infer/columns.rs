//! What the bytes of records of one size hold: an id, text, floats, and the rest.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::floats;
use crate::base::bytes::{be, le};
use crate::base::units::share;
use crate::messages::schemas::{Amount, ByteOrder, LayoutField, Scalar, ValueRole};

/// The name of the field that counts a message's records.
pub(super) const COUNT: &str = "count";
/// A longer record is no struct of a game's state, and would take long.
const LONGEST: usize = 512;

/// One record, with the number of the send that held it.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub bytes: &'a [u8],
    pub send: u32,
}

/// The positions of one entity's successive rows.
type Pairs = Vec<(usize, usize)>;

/// Some rows, with what has been found in them.
pub(super) struct Columns<'a> {
    rows: &'a [Row<'a>],
    len: usize,
    id: Option<Range<usize>>,
    pairs: Pairs,
    texts: Vec<Range<usize>>,
    /// For each byte order, the best tiling with its score.
    floats: [(f64, Vec<Range<usize>>); 2],
}

/// An id does not repeat within a send, and rows that share one are alike.
fn find_id(rows: &[Row]) -> Option<(Range<usize>, Pairs)> {
    const MOST_REPEATED: f64 = 0.02;
    const LEAST_PAIRED: f64 = 0.5;
    const LEAST_PER_SEND: f64 = 1.5;
    /// In equal bytes, over rows that only follow each other.
    const LEAST_LEAD: f64 = 0.7;
    let sends = rows.chunk_by(|a, b| a.send == b.send).count();
    let pair_by = |bytes: Range<usize>| {
        let (mut last, mut pairs, mut repeated) = (HashMap::default(), Pairs::new(), 0);
        for (at, row) in rows.iter().enumerate() {
            if let Some(earlier) = last.insert(row.bytes.get(bytes.clone())?, at) {
                repeated += usize::from(rows[earlier].send == row.send);
                (share(repeated, rows.len()) <= MOST_REPEATED)
                    .then(|| pairs.push((earlier, at)))?;
            }
        }
        let alike = |&(old, new): &(usize, usize)| {
            rows[old]
                .bytes
                .iter()
                .zip(rows[new].bytes)
                .filter(|(a, b)| a == b)
                .count()
        };
        // Squares favour a few true pairs over many that are a little alike.
        let score: usize = pairs.iter().map(|it| alike(it).pow(2)).sum();
        (share(pairs.len(), rows.len()) >= LEAST_PAIRED).then_some((score, bytes, pairs))
    };
    let places = [1, 2, 4]
        .into_iter()
        .flat_map(|width| (0..rows[0].bytes.len()).map(move |at| at..at + width));
    let places = places.filter(|_| share(rows.len(), sends) >= LEAST_PER_SEND);
    let (_, bytes, pairs) = places
        .filter_map(pair_by)
        .min_by_key(|it| std::cmp::Reverse(it.0))?;
    // Noise beside a counter is unique within a send too, and pairs rows that are no more alike than any.
    let alike = |pairs: &mut dyn Iterator<Item = (usize, usize)>| {
        let equal = pairs.map(|(old, new)| {
            (0..rows[0].bytes.len())
                .filter(|it| !bytes.contains(it) && rows[old].bytes[*it] == rows[new].bytes[*it])
                .count()
        });
        let (sum, count) = equal.fold((0, 0), |(sum, count), it| (sum + it, count + 1));
        share(sum, count)
    };
    let (paired, neighbours) = (
        alike(&mut pairs.iter().copied()),
        alike(&mut (1..rows.len()).map(|at| (at - 1, at))),
    );
    (paired >= neighbours + LEAST_LEAD).then_some((bytes, pairs))
}

impl<'a> Columns<'a> {
    pub(super) fn of(rows: &'a [Row<'a>]) -> Option<Self> {
        let len = Some(rows.first()?.bytes.len()).filter(|len| (1..=LONGEST).contains(len))?;
        let (id, pairs) = find_id(rows).unzip();
        let in_turn = || (1..rows.len()).map(|at| (at - 1, at)).collect();
        let mut columns = Self {
            rows,
            len,
            id,
            pairs: pairs.unwrap_or_else(in_turn),
            texts: Vec::new(),
            floats: Default::default(),
        };
        // Text comes first, because letters read as sane floats.
        columns.texts = columns.find_texts();
        columns.floats =
            [ByteOrder::Big, ByteOrder::Little].map(|order| columns.find_floats(order));
        Some(columns)
    }

    fn column(&self, at: usize) -> impl Iterator<Item = u8> {
        self.rows.iter().map(move |row| row.bytes[at])
    }

    fn changes(&self, at: usize) -> impl Iterator<Item = bool> {
        self.pairs
            .iter()
            .map(move |&(old, new)| self.rows[old].bytes[at] != self.rows[new].bytes[at])
    }

    fn change_share(&self, at: usize) -> f64 {
        share(self.changes(at).filter(|&it| it).count(), self.pairs.len())
    }

    fn is_constant(&self, at: usize) -> bool {
        self.column(at).all(|byte| byte == self.rows[0].bytes[at])
    }

    fn find_texts(&self) -> Vec<Range<usize>> {
        const SHORTEST: usize = 3;
        const LEAST_LETTERS: f64 = 0.8;
        const MOST_CHANGING: f64 = 0.1;
        let is_printable = |at: usize| {
            self.column(at)
                .all(|it| it == 0 || it == b' ' || it.is_ascii_graphic())
        };
        let is_wordy = |at: usize| {
            let letters = self.column(at).filter(u8::is_ascii_alphabetic).count();
            is_printable(at)
                && share(letters, self.rows.len()) >= LEAST_LETTERS
                && self.change_share(at) <= MOST_CHANGING
        };
        let goes_on = |&at: &usize| {
            is_printable(at)
                && self
                    .rows
                    .iter()
                    .all(|row| row.bytes[at - 1] != 0 || row.bytes[at] == 0)
        };
        let (mut texts, mut at) = (Vec::new(), 0);
        while at + SHORTEST <= self.len {
            if (at..at + SHORTEST).all(is_wordy) {
                let end = at + SHORTEST + (at + SHORTEST..self.len).take_while(goes_on).count();
                // Zeros past its first may as well be the next field's.
                let end = (at..end)
                    .find(|&it| self.column(it).all(|byte| byte == 0))
                    .map_or(end, |it| it + 1);
                texts.push(at..end);
                at = end;
            } else {
                at += 1;
            }
        }
        texts
    }

    fn is_taken(&self, bytes: &Range<usize>) -> bool {
        self.texts
            .iter()
            .chain(&self.id)
            .any(|it| it.start < bytes.end && bytes.start < it.end)
    }

    fn find_floats(&self, order: ByteOrder) -> (f64, Vec<Range<usize>>) {
        /// Two floats may pass for a double, and a double's upper half for a float. So a double is worth between one and two.
        const WORTH: [(usize, f64); 2] = [(4, 1.0), (8, 1.45)];
        let read = if order == ByteOrder::Big { be } else { le };
        // For each length, the best tiling of so many bytes.
        let mut best = vec![(0.0, Vec::new())];
        for end in 1..=self.len {
            let mut own = best[end - 1].clone();
            for (width, worth) in WORTH
                .into_iter()
                .filter(|it| it.0 <= end && !self.is_taken(&(end - it.0..end)))
            {
                let bits: Vec<u64> = self
                    .rows
                    .iter()
                    .filter_map(|row| read(row.bytes, end - width, width))
                    .collect();
                let (score, before) = &best[end - width];
                if let Some(score) = floats::likeness(&bits, width, &self.pairs)
                    .map(|it| score + it * worth)
                    .filter(|&it| it > own.0)
                {
                    own = (
                        score,
                        before
                            .iter()
                            .cloned()
                            .chain(std::iter::once(end - width..end))
                            .collect(),
                    );
                }
            }
            best.push(own);
        }
        best.swap_remove(self.len)
    }

    pub(super) fn likelier_order(&self) -> ByteOrder {
        if self.floats[0].0 > self.floats[1].0 {
            ByteOrder::Big
        } else {
            ByteOrder::Little
        }
    }

    pub(super) fn has_id(&self) -> bool {
        self.id.is_some()
    }

    /// Round numbers alone could be small integers.
    pub(super) fn shows_structure(&self, order: ByteOrder) -> bool {
        let (score, floats) = &self.floats[order as usize];
        self.id.is_some() || *score > 0.6 * floats.len() as f64 && !floats.is_empty()
    }

    fn is_random(&self, at: usize) -> bool {
        let values = self.column(at).collect::<HashSet<_>>().len();
        let is_far = |&&(old, new): &&(usize, usize)| {
            (self.rows[new].bytes[at].wrapping_sub(self.rows[old].bytes[at]) as i8).unsigned_abs()
                > 64
        };
        let far = share(self.pairs.iter().filter(is_far).count(), self.pairs.len());
        values * 2 > self.rows.len().min(256) && (0.35..0.65).contains(&far)
    }

    /// Whether the byte at `high` changes only when the one at `low` does, and less often.
    fn carries(&self, low: usize, high: usize) -> bool {
        let alone = self
            .changes(high)
            .zip(self.changes(low))
            .filter(|&(high, low)| high && !low)
            .count();
        let (of_high, of_low) = (self.change_share(high), self.change_share(low));
        of_high > 0.0 && of_high < 0.9 * of_low && share(alone, self.pairs.len()) <= 0.02 * of_high
    }

    /// Whether its highest byte is all ones at times, and never at the middle of its range.
    fn is_signed(&self, at: usize, width: usize, order: ByteOrder) -> bool {
        let highest = || {
            self.column(if order == ByteOrder::Big {
                at
            } else {
                at + width - 1
            })
        };
        highest().any(|it| it == 0xff) && !highest().any(|it| it == 0x80)
    }

    /// What lies between the texts, the floats and the id, from `at` on.
    fn plain(&self, at: usize, end: usize, order: ByteOrder) -> (&'static str, Scalar, usize) {
        let run = |test: &dyn Fn(usize) -> bool| (at..end).take_while(|&it| test(it)).count();
        let joins = |at: usize| {
            at + 1 < end
                && if order == ByteOrder::Big {
                    self.carries(at + 1, at)
                } else {
                    self.carries(at, at + 1)
                }
        };
        match (
            run(&|it| self.is_constant(it)),
            run(&|it| self.is_random(it)),
            1 + run(&joins),
        ) {
            (len @ 1.., _, _) => ("constant", Scalar::Bytes, len),
            (_, len @ 2.., _) => ("random", Scalar::Bytes, len),
            (_, _, 4..) => (
                "int",
                if self.is_signed(at, 4, order) {
                    Scalar::I32
                } else {
                    Scalar::U32
                },
                4,
            ),
            (_, _, 2..) => (
                "int",
                if self.is_signed(at, 2, order) {
                    Scalar::I16
                } else {
                    Scalar::U16
                },
                2,
            ),
            _ if self.column(at).all(|it| it <= 1) => ("bool", Scalar::Bool, 1),
            _ => ("int", Scalar::U8, 1),
        }
    }

    /// Each is named by what it is and by its offset.
    pub(super) fn fields(&self, order: ByteOrder, count_at: Option<usize>) -> Vec<LayoutField> {
        let mut known: Vec<(Range<usize>, &str, Scalar)> = Vec::new();
        known.extend(count_at.map(|at| (at..at + 1, COUNT, Scalar::U8)));
        known.extend(self.id.clone().map(|it| {
            (
                it.clone(),
                "id",
                [Scalar::U8, Scalar::U16, Scalar::U32][it.len().ilog2() as usize],
            )
        }));
        let texts = self
            .texts
            .iter()
            .map(|it| (it.clone(), "text", Scalar::Text));
        let floats = self.floats[order as usize].1.iter().map(|it| {
            (
                it.clone(),
                "float",
                if it.len() == 4 {
                    Scalar::F32
                } else {
                    Scalar::F64
                },
            )
        });
        for field in texts.chain(floats) {
            if known
                .iter()
                .all(|it| it.0.end <= field.0.start || field.0.end <= it.0.start)
            {
                known.push(field);
            }
        }
        let (mut fields, mut at) = (Vec::new(), 0);
        while at < self.len {
            let next = known
                .iter()
                .filter(|it| it.0.start >= at)
                .min_by_key(|it| it.0.start);
            let (stem, scalar, len) = match next {
                Some((bytes, stem, scalar)) if bytes.start == at => (*stem, *scalar, bytes.len()),
                _ => self.plain(at, next.map_or(self.len, |it| it.0.start), order),
            };
            fields.push(LayoutField {
                name: if matches!(stem, "id" | COUNT) {
                    stem.to_owned()
                } else {
                    format!("{stem}_{at}")
                },
                scalar: Some(scalar),
                width: matches!(scalar, Scalar::Text | Scalar::Bytes).then_some(Amount::Fixed(len)),
                role: (stem == "id").then_some(ValueRole::Id),
                ..LayoutField::default()
            });
            at += len;
        }
        fields
    }
}
