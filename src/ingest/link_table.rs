//! Gives each link a number, in order of arrival.

use hashbrown::HashTable;

use crate::capture::{LinkId, LinkKey};

/// Several for each link of a busy server.
const SLOTS: usize = 1 << 15;

/// The table holds only numbers, so that it stays in the cache and no key is kept twice.
#[derive(Default)]
pub(super) struct LinkTable {
    ids: HashTable<LinkId>,
    /// By hash, the link that last had it. It answers nearly every packet, at half the cost of the table.
    latest: Vec<LinkId>,
    hasher: foldhash::fast::RandomState,
    pub values: Vec<LinkKey>,
}

impl LinkTable {
    #[inline(always)]
    pub(super) fn find_quickly(&self, key: LinkKey) -> Option<LinkId> {
        let id = *self
            .latest
            .get(key.hash_with(&self.hasher) as usize % SLOTS)?;
        self.values[id.index()].is(&key).then_some(id)
    }

    pub(super) fn remember(&mut self, id: LinkId) {
        self.latest.resize(SLOTS, id);
        self.latest[self.values[id.index()].hash_with(&self.hasher) as usize % SLOTS] = id;
    }

    pub(super) fn find(&self, key: LinkKey) -> Option<LinkId> {
        self.ids
            .find(key.hash_with(&self.hasher), |&id| {
                self.values[id.index()] == key
            })
            .copied()
    }

    /// The link must be new.
    pub(super) fn add(&mut self, key: LinkKey) -> LinkId {
        let id = LinkId::new(self.values.len());
        self.values.push(key);
        self.ids
            .insert_unique(key.hash_with(&self.hasher), id, |&id| {
                self.values[id.index()].hash_with(&self.hasher)
            });
        id
    }
}
