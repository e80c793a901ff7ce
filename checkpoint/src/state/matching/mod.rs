//! Rows that wait to be matched by key, as one side of a join does.
//!
//! Most such rows expire within a few batches, and an index would cost them far more than it saves. So a key group's
//! newest rows stay in [blocks](recent), which are written once and searched by a scan. Rows that outlive those move
//! to a [`ListTable`]. When they move depends on the rows alone, and a key's rows are always found oldest first.

mod block;
mod recent;
mod search;

use std::ops::Range;

use super::{KEY_GROUPS, Keys, ListTable, NEVER, StateTable, StoredRow};
use crate::{Error, Result};
use recent::Recent;
pub use search::Candidates;
use search::Search;

/// Several rows for each key, each with a time at which it expires. Cheap to clone.
///
/// Keys given to it must have the time 0, and be sorted by key group.
#[derive(Clone)]
pub struct MatchTable {
    lists: ListTable,
    statuses: StateTable,
    blocks: StateTable,
}

/// What becomes of a row at its first match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnMatch {
    /// It stays, and is marked.
    Mark,
    /// It is removed.
    Remove,
}

impl MatchTable {
    /// How many state tables it is made of.
    pub const TABLES: u8 = 5;

    /// The rows in the tables that `table` gives. 0 to 2 are the lists, 3 is the statuses, and 4 is the blocks.
    pub fn open<E>(mut table: impl FnMut(u8) -> Result<StateTable, E>) -> Result<Self, E> {
        let lists = ListTable::new([table(0)?, table(1)?, table(2)?]);
        Ok(Self { lists, statuses: table(3)?, blocks: table(4)? })
    }

    /// Adds rows, and gives their number. The rows of one key must be neighbours.
    pub fn append<'a>(&self, rows: impl Iterator<Item = StoredRow<'a>>) -> Result<usize> {
        let (mut rows, mut of_group, mut added) = (rows.peekable(), Vec::new(), 0);
        while let Some(group) = rows.peek().map(|row| row.key.group()) {
            of_group.clear();
            of_group.extend(std::iter::from_fn(|| rows.next_if(|row| row.key.group() == group)));
            self.append_to_group(group, &of_group)?;
            added += of_group.len();
        }
        Ok(added)
    }

    /// Offers `visit` the rows of these distinct keys, some thousands at a time, and stores the marks that it sets.
    ///
    /// Gives the number of rows that matched for the first time.
    pub fn meet<E: From<Error>>(
        &self,
        keys: &Keys,
        on_match: OnMatch,
        mut visit: impl FnMut(&mut Candidates) -> Result<(), E>,
    ) -> Result<usize, E> {
        let (mut search, mut matched) = (Search::new(self, keys), 0);
        for (group, run) in keys.runs(0..keys.len()) {
            let is_last = run.end == keys.len();
            search.add(group, run)?;
            if is_last || search.is_full() {
                matched += search.offer(on_match, &mut visit)?;
            }
        }
        Ok(matched)
    }

    /// Removes each row of these key groups whose time is at most `through`, and gives their number.
    ///
    /// `unmarked` gets the bytes of those that never matched, in an order that depends only on what was stored.
    pub fn expire<E: From<Error>>(
        &self,
        groups: Range<usize>,
        through: i64,
        mut unmarked: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<usize, E> {
        let mut removed = 0;
        for group in groups {
            self.lists.expire(group..group + 1, through, |rows| {
                removed += rows.len();
                rows.iter().filter(|row| !row.marked).try_for_each(|row| unmarked(row.bytes))
            })?;
            let mut recent = Recent::load(self, group)?;
            removed += recent.expire(through, &mut unmarked)?;
            recent.save()?;
        }
        Ok(removed)
    }

    /// Whether any row may have a time of at most `through`.
    pub fn has_due(&self, through: i64) -> Result<bool> {
        let in_blocks = |found, group| Ok(found || Recent::load(self, group)?.has_due(through));
        (0..KEY_GROUPS).try_fold(self.lists.has_due(through)?, in_blocks)
    }

    /// Visits every row, some thousands at a time.
    pub fn scan<E: From<Error>>(
        &self,
        mut visit: impl FnMut(&[StoredRow<'_>]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.lists.scan(0..KEY_GROUPS, &mut visit)?;
        (0..KEY_GROUPS).try_for_each(|group| Recent::load(self, group)?.scan(&mut visit))
    }

    fn append_to_group(&self, group: usize, rows: &[StoredRow<'_>]) -> Result<()> {
        let (mut recent, size) = (Recent::load(self, group)?, block::size_for(rows));
        let skips_blocks = size > recent::MAX_BYTES || rows.iter().all(|row| row.time == NEVER);
        while !recent.is_empty() && (skips_blocks || !recent.has_room_for(size)) {
            recent.take_oldest(|rows| self.append_to_lists(rows))?;
        }
        if skips_blocks {
            self.append_to_lists(rows)?;
        } else {
            recent.push(rows, size)?;
        }
        recent.save()
    }

    fn append_to_lists(&self, rows: &[StoredRow<'_>]) -> Result<()> {
        let by_key = Vec::from_iter(rows.chunk_by(|a, b| a.key == b.key));
        let mut keys = Keys::with_capacity(by_key.len());
        by_key.iter().for_each(|rows| keys.push_key(rows[0].key));
        self.lists.append(&keys, |first, lists| {
            for list in 0..lists.keys().len() {
                by_key[first + list].iter().for_each(|row| lists.push(list, row.time, row.marked, row.bytes));
            }
        })
    }
}

fn malformed() -> Error {
    Error::Unstorable { problem: "a stored block of rows is malformed".into() }
}

#[cfg(test)]
mod tests;
