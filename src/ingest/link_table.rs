//! Gives each link a number, in order of arrival.

use hashbrown::HashTable;

use crate::capture::{LinkId, LinkKey};

/// The table holds only numbers, so that it stays in the cache and no key is kept twice.
#[derive(Default)]
pub struct LinkTable {
    ids: HashTable<LinkId>,
    hasher: foldhash::fast::RandomState,
    pub values: Vec<LinkKey>,
}

impl LinkTable {
    #[inline(always)]
    pub fn find(&self, key: LinkKey) -> Option<LinkId> {
        self.ids.iter_hash(key.hash_with(&self.hasher)).copied().find(|&id| self.values[id as usize].is(&key))
    }

    /// The link must be new.
    pub fn add(&mut self, key: LinkKey) -> LinkId {
        let id = self.values.len() as LinkId;
        self.values.push(key);
        self.ids.insert_unique(key.hash_with(&self.hasher), id, |&id| self.values[id as usize].hash_with(&self.hasher));
        id
    }
}
