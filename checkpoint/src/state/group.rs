//! One key group of one table: its hot entries, laid over its part of RocksDB.
//!
//! # Invariants
//! 1. A hot entry, live or a tombstone, overrides RocksDB.
//! 2. A live entry that is not hot has a time in `cold_only`, and RocksDB holds nothing stale in that span that a hot
//!    entry does not override. So a key outside the span needs no lookup, which is the usual case.
//! 3. RocksDB holds nothing of this group outside `stored`.

use std::collections::BTreeMap;

use super::bucket::{Bucket, Status, number_of};
use super::cold::{ColdStore, Prefix, Unwritten};
use super::{Key, Keys};
use crate::{Error, Result};

/// How many keys are looked up side by side, so that their waits for memory overlap.
const BLOCK_KEYS: usize = 64;

pub(super) struct Group {
    prefix: Prefix,
    buckets: BTreeMap<i64, Bucket>,
    size: usize,
    cold_only: Span,
    stored: Span,
    /// An eviction that RocksDB has yet to hear of. Putting it off keeps range tombstones few.
    evicted_through: Option<i64>,
}

/// The times from `first` to `last`, both included.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) first: i64,
    pub(super) last: i64,
}

impl Span {
    const EMPTY: Self = Self { first: i64::MAX, last: i64::MIN };

    fn contains(self, time: i64) -> bool {
        self.first <= time && time <= self.last
    }

    fn is_empty(self) -> bool {
        self.first > self.last
    }

    fn joined(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    fn after(self, time: i64) -> Self {
        if time >= self.last { Self::EMPTY } else { Self { first: self.first.max(time + 1), ..self } }
    }
}

impl Group {
    pub(super) fn open(prefix: Prefix, cold: &ColdStore) -> Result<Self> {
        let stored = cold.span(prefix)?.unwrap_or(Span::EMPTY);
        Ok(Self {
            prefix,
            buckets: BTreeMap::new(),
            size: 0,
            cold_only: stored,
            stored,
            evicted_through: None,
        })
    }

    /// The memory that its hot entries hold, in bytes.
    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn may_have_entries(&self) -> bool {
        !(self.buckets.is_empty() && self.cold_only.is_empty())
    }

    /// Calls `found` for each of these keys that has a value, in no particular order.
    pub(super) fn get(
        &self,
        keys: &Keys,
        indices: impl Iterator<Item = usize>,
        cold: &ColdStore,
        found: &mut impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        let (mut misses, mut guesses) = (Vec::new(), Vec::with_capacity(BLOCK_KEYS));
        let mut missed = |index: usize| {
            if self.cold_only.contains(keys.times()[index]) {
                misses.push(index);
            }
        };
        let (mut indices, mut last) = (indices.peekable(), None);
        while indices.peek().is_some() {
            for index in indices.by_ref().take(BLOCK_KEYS) {
                let key = keys.key(index);
                let number = number_of(key.time);
                let same = last.filter(|&(other, _)| other == number);
                let (_, bucket) = *last.insert(same.unwrap_or_else(|| (number, self.buckets.get(&number))));
                match bucket.and_then(|bucket| Some((index, bucket, bucket.guess(key)?))) {
                    Some(guess) => guesses.push(guess),
                    None => missed(index),
                }
            }
            std::hint::black_box(
                guesses.iter().fold(0, |all, (_, bucket, guess)| all ^ bucket.touch(*guess)),
            );
            for (index, bucket, guess) in guesses.drain(..) {
                match bucket.confirm(guess, keys.key(index)) {
                    Some(entry) => bucket.value(&entry).into_iter().for_each(|value| found(index, value)),
                    None => missed(index),
                }
            }
        }
        cold.get(self.prefix, keys, &misses, found)
    }

    /// Gives an empty value to each of these keys that has none, and calls `added` with its index.
    pub(super) fn add_new(
        &mut self,
        keys: &Keys,
        indices: &[u32],
        cold: &ColdStore,
        mut added: impl FnMut(u32),
    ) -> Result<()> {
        let mut stored = Vec::new();
        if !self.cold_only.is_empty() {
            self.get(keys, indices.iter().map(|&index| index as usize), cold, &mut |index, _| {
                stored.push(index)
            })?;
            stored.sort_unstable();
        }
        for &index in indices.iter().filter(|&&index| stored.binary_search(&(index as usize)).is_err()) {
            let key = keys.key(index as usize);
            let number = number_of(key.time);
            let bucket = self.buckets.entry(number).or_insert_with(|| {
                self.size += size_of::<Bucket>();
                Bucket::new(number)
            });
            self.size -= bucket.size();
            if bucket.add_new(key) {
                added(index);
            }
            self.size += bucket.size();
        }
        Ok(())
    }

    /// Sets each key's value, or deletes it with `None`.
    #[inline]
    pub(super) fn set<'a>(&mut self, changes: impl Iterator<Item = (Key<'a>, Option<&'a [u8]>)>) {
        let mut changes = changes.peekable();
        while let Some(number) = changes.peek().map(|(key, _)| number_of(key.time)) {
            let bucket = self.buckets.entry(number).or_insert_with(|| {
                self.size += size_of::<Bucket>();
                Bucket::new(number)
            });
            self.size -= bucket.size();
            while let Some((key, value)) = changes.next_if(|(key, _)| number_of(key.time) == number) {
                if value.is_some() || self.stored.contains(key.time) {
                    bucket.set(key, value);
                } else {
                    bucket.remove(key);
                }
            }
            if bucket.is_empty() {
                self.buckets.remove(&number);
            } else {
                self.size += bucket.size();
            }
        }
    }

    /// Visits the time, key and value of each entry up to `through`, by time and then by key.
    pub(super) fn scan<E: From<Error>>(
        &self,
        through: i64,
        cold: &ColdStore,
        mut visit: impl FnMut(i64, &[u8], &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let span = Span { last: self.cold_only.last.min(through), ..self.cold_only };
        let mut below = cold.scan(self.prefix, Some(span).filter(|span| !span.is_empty()))?;
        for (_, bucket) in self.buckets.range(..=number_of(through)) {
            for entry in bucket.sorted(bucket.entries(through)) {
                let hot = (entry.time, bucket.key(&entry));
                while let Some((time, key, value)) =
                    below.peek()?.filter(|&(time, key, _)| (time, key) <= hot)
                {
                    if (time, key) < hot {
                        visit(time, key, value)?;
                    }
                    below.advance();
                }
                if let Some(value) = bucket.value(&entry) {
                    visit(hot.0, hot.1, value)?;
                }
            }
        }
        while let Some((time, key, value)) = below.peek()? {
            visit(time, key, value)?;
            below.advance();
        }
        Ok(())
    }

    /// How many entries there are up to `through`. Hot ones alone need no sorting for that.
    pub(super) fn count(&self, through: i64, cold: &ColdStore) -> Result<usize> {
        if self.cold_only.is_empty() || self.cold_only.first > through {
            let entries =
                self.buckets.range(..=number_of(through)).flat_map(|(_, bucket)| bucket.entries(through));
            return Ok(entries.filter(|entry| entry.status != Status::Tombstone).count());
        }
        let mut count = 0;
        let add_one = |_, _: &[u8], _: &[u8]| {
            count += 1;
            Ok(())
        };
        self.scan(through, cold, add_one).map(|()| count)
    }

    /// Deletes every entry up to `through`.
    pub(super) fn evict(&mut self, through: i64) {
        let boundary = number_of(through);
        while let Some(first) = self.buckets.first_entry().filter(|first| *first.key() <= boundary) {
            let (slot, mut bucket) = first.remove_entry();
            self.size -= bucket.size();
            if slot == boundary {
                bucket.remove_through(through);
                if !bucket.is_empty() {
                    self.size += bucket.size();
                    self.buckets.insert(slot, bucket);
                }
                break;
            }
        }
        self.cold_only = self.cold_only.after(through);
        if self.stored.first <= through && !self.stored.is_empty() {
            self.evicted_through = self.evicted_through.max(Some(through));
        }
    }

    /// What RocksDB lacks, which the caller must have it write before the group is used again. The entries stay hot.
    pub(super) fn take_unwritten(&mut self) -> Unwritten {
        let evicted_through = self.evicted_through.take();
        self.stored = evicted_through.map_or(self.stored, |through| self.stored.after(through));
        let changes = Vec::from_iter(self.buckets.values_mut().map(Bucket::take_changes));
        let times = changes.iter().flat_map(|bucket| bucket.entries(i64::MAX)).map(|entry| entry.time);
        self.stored = times.fold(self.stored, |span, time| span.joined(Span { first: time, last: time }));
        self.buckets.retain(|_, bucket| !bucket.is_empty());
        self.size = self.buckets.values().map(Bucket::size).sum();
        Unwritten { prefix: self.prefix, evicted_through, changes }
    }

    /// Moves every entry to RocksDB, and frees the memory.
    pub(super) fn spill(&mut self, cold: &ColdStore) -> Result<()> {
        cold.write(&self.take_unwritten())?;
        self.buckets.clear();
        self.size = 0;
        self.cold_only = self.stored;
        Ok(())
    }
}
