//! Cuts a page down to what fits on one screen, the least important first.

use crate::base::show;
use crate::render::{Block, Cell, Page, Table, text};
use crate::rules::Severity;

/// A tall terminal shows so many at once.
pub const MOST_LINES: usize = 70;
/// No section could keep more, so no more need be made.
pub(crate) const MOST_ITEMS: usize = 24;

/// A row of the section's table, or a block.
enum Item {
    Row(Vec<Cell>),
    Block(Block),
}

/// A part of a page whose items can be left out one by one.
pub(crate) struct Section {
    heading: Option<String>,
    headers: Vec<String>,
    /// Each with its rank. The highest rank goes first, and the last item never.
    items: Vec<(usize, Item)>,
    noun: &'static str,
    left_out: usize,
    /// The rules of the warnings that were left out.
    rules_left_out: Vec<String>,
    errors_left_out: usize,
    ending: Page,
    /// Its claim on the lines, against that of other sections.
    weight: usize,
}

impl Section {
    /// It is never cut.
    pub(crate) fn whole(page: Page) -> Self {
        Self::of_blocks([], "").ending_with(page)
    }

    /// The most important first.
    pub(crate) fn of_blocks(blocks: impl IntoIterator<Item = Block>, noun: &'static str) -> Self {
        Self {
            heading: None,
            headers: Vec::new(),
            items: blocks.into_iter().map(Item::Block).enumerate().collect(),
            noun,
            left_out: 0,
            rules_left_out: Vec::new(),
            errors_left_out: 0,
            ending: Vec::new(),
            weight: 2,
        }
    }

    /// A row for each id, in the order given. Those of the lowest `rank` stay longest.
    pub(crate) fn of_rows<Id: Copy, Rank: Ord>(
        ids: &[Id],
        noun: &'static str,
        rank: impl Fn(Id) -> Rank,
        table: impl FnOnce(Vec<Id>) -> Table,
    ) -> Self {
        let mut positions: Vec<usize> = (0..ids.len()).collect();
        positions.sort_by_cached_key(|&at| rank(ids[at]));
        let mut kept: Vec<(usize, usize)> =
            positions.into_iter().take(MOST_ITEMS).zip(0..).collect();
        kept.sort_unstable();
        let Table { headers, rows } = table(kept.iter().map(|it| ids[it.0]).collect());
        Self {
            headers,
            items: kept
                .iter()
                .map(|it| it.1)
                .zip(rows.into_iter().map(Item::Row))
                .collect(),
            left_out: ids.len() - kept.len(),
            ..Self::of_blocks([], noun)
        }
    }

    pub(crate) fn headed(self, heading: impl ToString) -> Self {
        Self {
            heading: Some(heading.to_string()),
            ..self
        }
    }

    pub(crate) fn ending_with(self, ending: Page) -> Self {
        Self { ending, ..self }
    }

    /// The usual weight is 2.
    pub(crate) fn weighing(self, weight: usize) -> Self {
        Self { weight, ..self }
    }

    fn page(&self) -> Page {
        let heading = self.heading.clone().filter(|_| !self.items.is_empty());
        let (mut page, mut rows): (Page, _) = (
            heading.map(Block::Heading).into_iter().collect(),
            Vec::new(),
        );
        for (_, item) in &self.items {
            match item {
                Item::Row(row) => rows.push(row.clone()),
                Item::Block(block) => page.push(block.clone()),
            }
        }
        page.extend((!rows.is_empty()).then(|| {
            Block::Table(Table {
                headers: self.headers.clone(),
                rows,
            })
        }));
        let counts = [
            (self.errors_left_out, "error"),
            (self.left_out - self.errors_left_out, self.noun),
        ];
        let counts = counts.iter().filter(|it| it.0 > 0);
        let more = show::listed(&Vec::from_iter(
            counts.map(|(count, noun)| show::counted(*count, &format!("more {noun}"))),
        ));
        page.extend((self.left_out > 0).then(|| {
            Block::Remark(match &self.rules_left_out[..] {
                [] => format!("And {more}."),
                rules => format!("And {more}: {}.", rules.join(", ")),
            })
        }));
        page.extend(self.ending.iter().cloned());
        page
    }

    fn cut(&mut self) {
        let last = (0..self.items.len()).max_by_key(|&at| self.items[at].0);
        if let Some((_, Item::Block(Block::Entry(entry)))) = last.map(|at| self.items.remove(at)) {
            self.errors_left_out += usize::from(entry.severity == Severity::Error);
            for rule in entry.rule.rsplit(", ") {
                self.rules_left_out.retain(|it| it != rule);
                self.rules_left_out.insert(0, rule.to_owned());
            }
        }
        self.left_out += 1;
    }
}

/// The sections in a row, of which the longest for its weight gives way until all fit.
pub(crate) fn fit(mut sections: Vec<Section>) -> Page {
    let lines = |page: &Page| text(page, false).lines().count();
    for section in &mut sections {
        while section.items.len() > MOST_ITEMS {
            section.cut();
        }
    }
    loop {
        let page: Page = sections.iter().flat_map(Section::page).collect();
        if lines(&page) <= MOST_LINES {
            return page;
        }
        let cuttable = sections.iter_mut().filter(|it| it.items.len() > 1);
        match cuttable.max_by_key(|it| 100 * lines(&it.page()) / it.weight) {
            Some(longest) => longest.cut(),
            None => return page,
        }
    }
}
