//! Gives each distinct value a number, in order of arrival.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;

/// The table holds only numbers, so that it stays in the cache and no value is kept twice.
pub struct Interner<T> {
    ids: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
    pub values: Vec<T>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { ids: HashTable::new(), hasher: Default::default(), values: Vec::new() }
    }
}

impl<T: Copy + Eq + Hash> Interner<T> {
    #[inline]
    pub fn id(&mut self, value: &T) -> u32 {
        self.find(value).unwrap_or_else(|| self.add(value))
    }

    #[inline(always)]
    pub fn find(&self, value: &T) -> Option<u32> {
        self.ids.find(self.hasher.hash_one(value), |&id| self.values[id as usize] == *value).copied()
    }

    #[cold]
    fn add(&mut self, value: &T) -> u32 {
        let id = self.values.len() as u32;
        self.values.push(*value);
        self.ids.insert_unique(self.hasher.hash_one(value), id, |&id| self.hasher.hash_one(self.values[id as usize]));
        id
    }
}
