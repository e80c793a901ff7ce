//! One key group's newest rows: a queue of [blocks](super::block), each of which came in one append.
//!
//! A block and its status are an entry each, in two tables. Their key is [the group's own](Key::of_group), and their
//! time is the block's place in the queue. So the front of the queue goes by eviction.

use super::block::{Block, Fate, Status};
use super::{MatchTable, StoredRow, malformed};
use crate::state::{Key, Keys, Rows, StateTable};
use crate::{Error, Result};

/// These two bound the scan that each search makes.
const MAX_BLOCKS: usize = 32;
pub(super) const MAX_BYTES: usize = 1 << 20;
/// Places this far apart have hot memory of their own, which eviction frees without moving any other.
const PLACE_STEP: i64 = 1 << 22;

/// Changes to it take effect when it is [saved](Self::save).
pub(super) struct Recent<'t> {
    table: &'t MatchTable,
    key: Key<'static>,
    queue: Vec<Queued>,
    /// The place of the last block that has left the queue since it was loaded.
    dropped_through: Option<i64>,
}

struct Queued {
    place: i64,
    status: Status,
    is_changed: bool,
}

impl<'t> Recent<'t> {
    pub(super) fn load(table: &'t MatchTable, group: usize) -> Result<Self> {
        let mut queue = Vec::new();
        table.statuses.scan(group..group + 1, i64::MAX, |keys, statuses| -> Result<()> {
            for (&place, status) in keys.times().iter().zip(statuses.iter()) {
                let status = Status::read(status).ok_or_else(malformed)?;
                queue.push(Queued { place, status, is_changed: false });
            }
            Ok(())
        })?;
        Ok(Self { table, key: Key::of_group(group), queue, dropped_through: None })
    }

    pub(super) fn save(mut self) -> Result<()> {
        // An emptied block behind one that is not stays until it comes to the front.
        self.drop_front(self.queue.iter().take_while(|block| block.status.left() == 0).count());
        if let Some(place) = self.dropped_through {
            let group = self.key.group();
            let evict = |table: &StateTable| table.evict(group..group + 1, place);
            [&self.table.statuses, &self.table.blocks].into_iter().try_for_each(evict)?;
        }
        let (mut keys, mut statuses) = (Keys::default(), Rows::default());
        for block in self.queue.iter().filter(|block| block.is_changed) {
            keys.push_key(self.key.at(block.place));
            block.status.write(&mut statuses.bytes);
            statuses.end_row();
        }
        self.table.statuses.put(&keys, &statuses)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(super) fn has_room_for(&self, size: usize) -> bool {
        let taken: usize = self.queue.iter().map(|block| block.status.size).sum();
        self.queue.len() < MAX_BLOCKS && taken + size <= MAX_BYTES
    }

    pub(super) fn has_due(&self, through: i64) -> bool {
        self.queue.iter().any(|block| block.is_due(through))
    }

    /// Adds a block of rows, of which `size` is the [`size_for`](super::block::size_for).
    pub(super) fn push(&mut self, rows: &[StoredRow<'_>], size: usize) -> Result<()> {
        let last = self.queue.last().map(|block| block.place).or(self.dropped_through);
        let (place, mut block) = (last.map_or(0, |last| last + PLACE_STEP), Rows::default());
        block.bytes.reserve(size);
        Block::write(rows, &mut block.bytes);
        block.end_row();
        self.queue.push(Queued { place, status: Status::of(rows, size), is_changed: true });
        self.table.blocks.put(&self.keys_of([place]), &block)
    }

    /// Hands `take` the rows of the oldest block, which must exist, and drops that.
    pub(super) fn take_oldest(&mut self, take: impl FnOnce(&[StoredRow<'_>]) -> Result<()>) -> Result<()> {
        self.with_rows(&self.queue[0], take)?;
        self.drop_front(1);
        Ok(())
    }

    pub(super) fn scan<E: From<Error>>(
        &self,
        mut visit: impl FnMut(&[StoredRow<'_>]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.queue.iter().try_for_each(|block| self.with_rows(block, &mut visit))
    }

    /// Calls `search` with each block that has rows left, its number in the queue and its status, in no particular
    /// order. The block is not copied, so `search` must not use the table. It gives `None` if the block is malformed.
    pub(super) fn search(
        &self,
        mut search: impl FnMut(usize, Block<'_>, &Status) -> Option<()>,
    ) -> Result<()> {
        let wanted =
            Vec::from_iter(self.queue.iter().enumerate().filter(|(_, block)| block.status.left() > 0));
        let mut searched = 0;
        self.table.blocks.get(
            &self.keys_of(wanted.iter().map(|(_, block)| block.place)),
            |index, bytes| {
                let (number, Queued { status, .. }) = wanted[index];
                let result = Block::read(bytes, status).and_then(|block| search(number, block, status));
                searched += usize::from(result.is_some());
            },
        )?;
        if searched == wanted.len() { Ok(()) } else { Err(malformed()) }
    }

    /// Sets the fate of a row that a [`search`](Self::search) has found.
    pub(super) fn set_fate(&mut self, number: usize, position: usize, fate: Fate) {
        self.queue[number].status.set_fate(position, fate);
        self.queue[number].is_changed = true;
    }

    pub(super) fn expire<E: From<Error>>(
        &mut self,
        through: i64,
        mut unmarked: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<usize, E> {
        let due =
            self.keys_of(self.queue.iter().filter(|block| block.is_due(through)).map(|block| block.place));
        let (found, mut removed) = (self.table.blocks.look_up(&due)?, 0);
        for (index, Queued { status, is_changed, .. }) in
            self.queue.iter_mut().filter(|block| block.is_due(through)).enumerate()
        {
            let block =
                found.get(index).and_then(|bytes| Block::read(bytes, status)).ok_or_else(malformed)?;
            (status.earliest, *is_changed) = (i64::MAX, true);
            for (position, time) in block.times().enumerate() {
                match status.fate(position) {
                    Fate::Gone => {}
                    _ if time > through => status.earliest = status.earliest.min(time),
                    fate => {
                        if fate == Fate::Unmarked {
                            unmarked(block.record(position).ok_or_else(malformed)?.1)?;
                        }
                        status.set_fate(position, Fate::Gone);
                        removed += 1;
                    }
                }
            }
        }
        Ok(removed)
    }

    /// Calls `visit` with the rows that a block has left, unless there are none.
    fn with_rows<E: From<Error>>(
        &self,
        Queued { place, status, .. }: &Queued,
        visit: impl FnOnce(&[StoredRow<'_>]) -> Result<(), E>,
    ) -> Result<(), E> {
        if status.left() == 0 {
            return Ok(());
        }
        let found = self.table.blocks.look_up(&self.keys_of([*place]))?;
        let block = found.get(0).and_then(|bytes| Block::read(bytes, status)).ok_or_else(malformed)?;
        let left = block.times().enumerate().filter(|&(position, _)| status.fate(position) != Fate::Gone);
        let rows = left.map(|(position, time)| {
            let (key, bytes) = block.record(position)?;
            Some(StoredRow {
                key: Key::new(0, key),
                time,
                marked: status.fate(position) == Fate::Marked,
                bytes,
            })
        });
        visit(&rows.collect::<Option<Vec<_>>>().ok_or_else(malformed)?)
    }

    fn drop_front(&mut self, count: usize) {
        let last = self.queue.drain(..count).next_back();
        self.dropped_through = last.map(|block| block.place).or(self.dropped_through);
    }

    fn keys_of(&self, places: impl IntoIterator<Item = i64>) -> Keys {
        let mut keys = Keys::default();
        places.into_iter().for_each(|place| keys.push_key(self.key.at(place)));
        keys
    }
}

impl Queued {
    fn is_due(&self, through: i64) -> bool {
        self.status.left() > 0 && self.status.earliest <= through
    }
}
