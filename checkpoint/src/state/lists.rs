//! State that is looked up by key alone, holds several items a key, and expires item by item.
//!
//! Sessions and joins need this. It is three ordinary tables:
//!
//! | Table | Time | Value |
//! | --- | --- | --- |
//! | heads | 0 | the alarm, the next page number, a count of page numbers, those, and the newest items |
//! | pages | the page's number | older items, so that adding to a long list does not write it all again |
//! | alarms | a time at or before that of the key's earliest item | nothing; there is one entry a key |
//!
//! An item is its time, a byte that is 1 if it is marked, a length, and its bytes. An alarm is not moved when items
//! grow later. It goes off early, finds nothing due, and is set again, which costs less.

use std::ops::Range;

use smallvec::SmallVec;

use super::wire::{Cursor, put_int, put_length};
use super::{KEY_GROUPS, Key, Keys, Rows, StateTable};
use crate::{Error, Result};

const PAGE_ITEMS: usize = 128;
/// At most this many keys are in memory at a time, so that their lists stay in the processor's cache.
const PIECE_KEYS: usize = 1024;
/// And about this many items. One key's list is always loaded whole.
const PIECE_ITEMS: usize = 8192;
/// The page of an item that is in its list's head.
const HEAD: i64 = -1;

/// The time of an item that never expires.
pub const NEVER: i64 = i64::MAX;

/// A list of items for each key. Cheap to clone. The keys given to it must be distinct, and have the time 0.
#[derive(Clone)]
pub struct ListTable {
    heads: StateTable,
    pages: StateTable,
    alarms: StateTable,
    exact_alarms: bool,
}

/// One entry of a list.
#[derive(Clone, Copy, Debug)]
pub struct Item {
    /// When it expires.
    pub time: i64,
    /// A flag for the operator's use.
    pub marked: bool,
    /// Its row in [`Lists::rows`].
    pub row: usize,
    page: i64,
}

/// An item with its key and its bytes.
#[derive(Clone, Copy, Debug)]
pub struct StoredRow<'a> {
    /// What it is found by.
    pub key: Key<'a>,
    /// When it expires, or [`NEVER`].
    pub time: i64,
    /// A flag for the operator's use.
    pub marked: bool,
    /// Its columns.
    pub bytes: &'a [u8],
}

/// The lists of some keys, in memory. They are numbered from 0, in the order of the keys.
#[derive(Default)]
pub struct Lists {
    keys: Keys,
    lists: Vec<List>,
    rows: Rows,
}

struct List {
    items: SmallVec<[Item; 2]>,
    pages: Vec<i64>,
    next_page: i64,
    alarm: i64,
    changed: Changed,
}

/// What must be written again.
#[derive(Default)]
struct Changed {
    head: bool,
    pages: Vec<i64>,
}

impl Default for List {
    fn default() -> Self {
        Self {
            items: SmallVec::new(),
            pages: Vec::new(),
            next_page: 0,
            alarm: NEVER,
            changed: Changed::default(),
        }
    }
}

impl Changed {
    #[inline]
    fn add(&mut self, page: i64) {
        self.head = true;
        if page != HEAD && self.pages.last() != Some(&page) {
            self.pages.push(page);
        }
    }
}

impl Lists {
    /// The key of each list.
    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// The bytes of every item, by [`Item::row`].
    pub fn rows(&self) -> &Rows {
        &self.rows
    }

    /// A list's items, oldest first.
    #[inline]
    pub fn items(&self, list: usize) -> &[Item] {
        &self.lists[list].items
    }

    /// Adds an item to a list.
    #[inline]
    pub fn push(&mut self, list: usize, time: i64, marked: bool, bytes: &[u8]) {
        let list = &mut self.lists[list];
        list.items.push(Item { time, marked, row: self.rows.len(), page: HEAD });
        self.rows.push(bytes);
        list.changed.add(HEAD);
    }

    /// Marks the item at `position` in a list, and says whether it was unmarked.
    pub fn mark(&mut self, list: usize, position: usize) -> bool {
        let List { items, changed, .. } = &mut self.lists[list];
        let was_unmarked = !std::mem::replace(&mut items[position].marked, true);
        if was_unmarked {
            changed.add(items[position].page);
        }
        was_unmarked
    }

    /// Removes the items of a list that `unwanted` picks, and gives their number.
    pub fn remove(&mut self, list: usize, mut unwanted: impl FnMut(&Item) -> bool) -> usize {
        let List { items, changed, .. } = &mut self.lists[list];
        let before = items.len();
        items.retain(|item| {
            let goes = unwanted(item);
            if goes {
                changed.add(item.page);
            }
            !goes
        });
        before - items.len()
    }

    /// Every item, list by list.
    fn stored_rows(&self) -> impl Iterator<Item = StoredRow<'_>> {
        self.keys.iter().zip(&self.lists).flat_map(move |(key, list)| {
            list.items.iter().map(move |&Item { time, marked, row, .. }| StoredRow {
                key,
                time,
                marked,
                bytes: self.rows.row(row),
            })
        })
    }

    fn clear(&mut self) {
        self.keys.clear();
        self.lists.clear();
        self.rows.clear();
    }
}

impl ListTable {
    /// The lists that these three tables hold.
    pub fn new([heads, pages, alarms]: [StateTable; 3]) -> Self {
        Self { heads, pages, alarms, exact_alarms: false }
    }

    /// The same, with each alarm kept at its key's earliest item, so that [`due`](Self::due) is never early.
    ///
    /// Such lists must be changed only by [`update`](Self::update).
    #[must_use]
    pub fn with_exact_alarms(self) -> Self {
        Self { exact_alarms: true, ..self }
    }

    /// The keys of a key group whose alarms are set for `through` or earlier.
    pub fn due(&self, group: usize, through: i64) -> Result<Keys> {
        let mut due = Keys::default();
        self.add_due(group, through, &mut due).map(|()| due)
    }

    /// Whether any list may have an item whose time is at most `through`.
    pub fn has_due(&self, through: i64) -> Result<bool> {
        (0..KEY_GROUPS).try_fold(false, |found, group| Ok(found || !self.due(group, through)?.is_empty()))
    }

    /// Whether this key group may have any list. That takes no look at RocksDB.
    pub(super) fn may_have_keys(&self, group: usize) -> bool {
        self.heads.may_have_entries(group)
    }

    fn add_due(&self, group: usize, through: i64, due: &mut Keys) -> Result<()> {
        self.alarms.scan(group..group + 1, through, |keys, _| {
            keys.iter().for_each(|key| due.push_key(key.at(0)));
            Ok(())
        })
    }

    /// Loads the keys' lists a piece at a time, and stores what `change` does to them. It also gets the index in
    /// `keys` of the piece's first key.
    pub fn update<E: From<Error>>(
        &self,
        keys: &Keys,
        change: impl FnMut(usize, &mut Lists) -> Result<(), E>,
    ) -> Result<(), E> {
        self.change(keys, true, change)
    }

    /// As [`update`](Self::update), for a `change` that only pushes. It does not see a long list's older items.
    pub fn append(&self, keys: &Keys, mut change: impl FnMut(usize, &mut Lists)) -> Result<()> {
        self.change(keys, false, |first, lists| {
            change(first, lists);
            Ok(())
        })
    }

    /// Removes each item of these key groups whose time is at most `through`.
    ///
    /// `visit` first gets them, key by key, in an order that depends only on what was stored.
    pub fn expire<E: From<Error>>(
        &self,
        groups: Range<usize>,
        through: i64,
        mut visit: impl FnMut(&[StoredRow<'_>]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut due, mut first_group) = (Keys::default(), groups.start);
        for group in groups.clone() {
            self.add_due(group, through, &mut due)?;
            if due.is_empty() || (due.len() < PIECE_KEYS && group + 1 < groups.end) {
                continue;
            }
            self.alarms.evict(first_group..group + 1, through)?;
            self.update(&due, |_, lists| {
                let mut expired = Vec::with_capacity(lists.rows.len());
                expired.extend(lists.stored_rows().filter(|row| row.time <= through));
                if !expired.is_empty() {
                    visit(&expired)?;
                }
                for number in 0..lists.lists.len() {
                    lists.remove(number, |item| item.time <= through);
                    lists.lists[number].alarm = NEVER;
                    lists.lists[number].changed.add(HEAD);
                }
                Ok::<(), E>(())
            })?;
            due.clear();
            first_group = group + 1;
        }
        Ok(())
    }

    /// Visits every item of these key groups, key by key.
    pub fn scan<E: From<Error>>(
        &self,
        groups: Range<usize>,
        mut visit: impl FnMut(&[StoredRow<'_>]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.heads.scan(groups, 0, |keys, heads| {
            let heads = keys.iter().zip(heads.iter().map(Some));
            self.load(heads, true, &mut Lists::default(), |lists| visit(&Vec::from_iter(lists.stored_rows())))
        })
    }

    fn change<E: From<Error>>(
        &self,
        keys: &Keys,
        with_pages: bool,
        mut change: impl FnMut(usize, &mut Lists) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut lists, mut writes, mut first) = (Lists::default(), Default::default(), 0);
        while first < keys.len() {
            let part = first..keys.len().min(first + PIECE_KEYS);
            let found = self.heads.look_up_part(keys, part.clone())?;
            let heads = part.enumerate().map(|(number, index)| (keys.key(index), found.get(number)));
            self.load(heads, with_pages, &mut lists, |lists| {
                change(first, lists)?;
                first += lists.keys.len();
                Ok::<(), E>(self.store(lists, &mut writes)?)
            })?;
        }
        Ok(())
    }

    /// Fills `lists` from these keys and their heads, and hands them to `take` a piece at a time.
    fn load<'a, E: From<Error>>(
        &self,
        heads: impl Iterator<Item = (Key<'a>, Option<&'a [u8]>)>,
        with_pages: bool,
        lists: &mut Lists,
        mut take: impl FnMut(&mut Lists) -> Result<(), E>,
    ) -> Result<(), E> {
        for (key, head) in heads {
            lists.keys.push_key(key);
            let list = lists.lists.push_mut(List::default());
            if let Some(mut head) = head.map(Cursor) {
                read_head(&mut head, list).ok_or_else(malformed)?;
                if with_pages && !list.pages.is_empty() {
                    self.read_pages(key, list, &mut lists.rows)?;
                }
                read_items(head, HEAD, list, &mut lists.rows).ok_or_else(malformed)?;
            }
            if lists.rows.len() >= PIECE_ITEMS {
                take(lists)?;
                lists.clear();
            }
        }
        if !lists.keys.is_empty() {
            take(lists)?;
            lists.clear();
        }
        Ok(())
    }

    fn read_pages(&self, key: Key<'_>, list: &mut List, rows: &mut Rows) -> Result<()> {
        let mut wanted = Keys::default();
        list.pages.iter().for_each(|&page| wanted.push_key(key.at(page)));
        let found = self.pages.look_up(&wanted)?;
        let read = |(index, &page)| read_items(Cursor(found.get(index)?), page, list, rows);
        wanted.times().iter().enumerate().try_for_each(read).ok_or_else(malformed)
    }

    fn store(&self, Lists { keys, lists, rows }: &mut Lists, writes: &mut [Writes; 3]) -> Result<()> {
        let [heads, pages, alarms] = writes;
        for (index, list) in lists.iter_mut().enumerate().filter(|(_, list)| list.changed.head) {
            let key = keys.key(index);
            seal_full_pages(list);
            list.changed.pages.sort_unstable();
            // Items lie in the order of their pages, and those of the head come last.
            let (paged, newest) = list.items.split_at(list.items.partition_point(|item| item.page != HEAD));
            for page in list.changed.pages.chunk_by(i64::eq).map(|same| same[0]) {
                let items = &paged[paged.partition_point(|item| item.page < page)
                    ..paged.partition_point(|item| item.page <= page)];
                if items.is_empty() {
                    pages.deleted.push_key(key.at(page));
                    list.pages.retain(|&other| other != page);
                } else {
                    pages.put(key.at(page), |out| write_items(out, items, rows));
                }
            }

            let is_empty = list.items.is_empty() && list.pages.is_empty();
            let kept = if is_empty || self.exact_alarms { NEVER } else { list.alarm };
            let alarm = list.items.iter().map(|item| item.time).fold(kept, i64::min);
            if alarm != list.alarm {
                if list.alarm != NEVER {
                    alarms.deleted.push_key(key.at(list.alarm));
                }
                if alarm != NEVER {
                    alarms.put(key.at(alarm), |_| {});
                }
            }
            if is_empty {
                heads.deleted.push_key(key);
                continue;
            }
            heads.put(key, |out| {
                put_int(out, alarm);
                put_int(out, list.next_page);
                put_length(out, list.pages.len());
                list.pages.iter().for_each(|&page| put_int(out, page));
                write_items(out, newest, rows);
            });
        }
        heads.apply(&self.heads)?;
        pages.apply(&self.pages)?;
        alarms.apply(&self.alarms)
    }
}

/// Moves the head's items into new pages, while it has a page's worth.
#[inline]
fn seal_full_pages(list: &mut List) {
    if list.items.len() < PAGE_ITEMS {
        return;
    }
    let first = list.items.partition_point(|item| item.page != HEAD);
    for full in list.items[first..].chunks_exact_mut(PAGE_ITEMS) {
        full.iter_mut().for_each(|item| item.page = list.next_page);
        list.pages.push(list.next_page);
        list.changed.add(list.next_page);
        list.next_page += 1;
    }
}

#[inline]
fn read_head(head: &mut Cursor<'_>, list: &mut List) -> Option<()> {
    (list.alarm, list.next_page) = (head.int()?, head.int()?);
    (0..head.length()?).try_for_each(|_| head.int().map(|page| list.pages.push(page)))
}

#[inline]
fn read_items(mut bytes: Cursor<'_>, page: i64, list: &mut List, rows: &mut Rows) -> Option<()> {
    while !bytes.0.is_empty() {
        list.items.push(Item { time: bytes.int()?, marked: bytes.byte()? == 1, row: rows.len(), page });
        let length = bytes.length()?;
        rows.push(bytes.bytes(length)?);
    }
    Some(())
}

#[inline]
fn write_items(out: &mut Vec<u8>, items: &[Item], rows: &Rows) {
    for item in items {
        put_int(out, item.time);
        out.push(item.marked.into());
        put_length(out, rows.row(item.row).len());
        out.extend_from_slice(rows.row(item.row));
    }
}

fn malformed() -> Error {
    Error::Unstorable { problem: "a stored list is malformed".into() }
}

/// Changes to one table, gathered to be made at once.
#[derive(Default)]
struct Writes {
    keys: Keys,
    values: Rows,
    deleted: Keys,
}

impl Writes {
    #[inline]
    fn put(&mut self, key: Key<'_>, write: impl FnOnce(&mut Vec<u8>)) {
        self.keys.push_key(key);
        write(&mut self.values.bytes);
        self.values.end_row();
    }

    /// Makes the changes, and is then empty.
    fn apply(&mut self, table: &StateTable) -> Result<()> {
        table.delete(&self.deleted)?;
        table.put(&self.keys, &self.values)?;
        self.deleted.clear();
        self.keys.clear();
        self.values.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests;
