//! The hot entries of one key group over a few seconds of time: their records, and a hash index.
//!
//! A record is a head, the key and the value, so one look at memory finds all three. A head is three bytes that hold
//! the status and the time within the bucket, then the lengths of the key and the value in a byte each. If the first
//! of those is [`LONG`], both follow in four bytes each.

use hashbrown::HashTable;

use super::Key;

/// A bucket spans 2^22 microseconds, about four seconds. Eviction drops whole buckets and sifts at most one.
const TIME_BITS: u32 = 22;
const TIME_MASK: u32 = (1 << TIME_BITS) - 1;
const HEAD_BYTES: usize = 5;
const LONG: u8 = u8::MAX;
const PLACE_BITS: u32 = 40;

/// The number of the bucket that holds a time.
#[inline]
pub(super) fn number_of(time: i64) -> i64 {
    time >> TIME_BITS
}

pub(super) struct Bucket {
    first_time: i64,
    /// No entry has an earlier time.
    earliest: i64,
    index: HashTable<Handle>,
    records: Vec<u8>,
    /// The bytes of `records` that nothing uses any more.
    garbage: usize,
}

/// Where a record starts, and above that part of its key's hash, so that the index grows with no look at the records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Handle(u64);

/// A record's head, and where its parts lie.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) time: i64,
    pub(super) status: Status,
    start: usize,
    key_start: usize,
    value_start: usize,
    end: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    /// RocksDB has the same value.
    Clean,
    /// RocksDB has another value, or none.
    Dirty,
    /// Deleted, but RocksDB may still have it.
    Tombstone,
    /// Out of the index, and waiting for compaction.
    Gone,
}

impl Handle {
    #[inline]
    fn new(key: Key<'_>, place: usize) -> Self {
        Self(key.index_hash() >> PLACE_BITS << PLACE_BITS | place as u64)
    }

    #[inline]
    fn place(self) -> usize {
        (self.0 & ((1 << PLACE_BITS) - 1)) as usize
    }

    /// The table uses both the highest and the lowest bits of a hash.
    #[inline]
    fn hash(&self) -> u64 {
        (self.0 >> PLACE_BITS).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    #[inline]
    fn may_be(self, other: Self) -> bool {
        (self.0 ^ other.0) >> PLACE_BITS == 0
    }
}

impl Bucket {
    pub(super) fn new(number: i64) -> Self {
        let (index, records) = Default::default();
        Self { first_time: number << TIME_BITS, earliest: i64::MAX, index, records, garbage: 0 }
    }

    /// From the index alone: the record that most likely has the key, or `None` if none has.
    #[inline]
    pub(super) fn guess(&self, key: Key<'_>) -> Option<Handle> {
        let wanted = Handle::new(key, 0);
        self.index.find(wanted.hash(), |handle| handle.may_be(wanted)).copied()
    }

    /// A byte of a record. Reading many in a row fetches them from memory side by side.
    #[inline]
    pub(super) fn touch(&self, handle: Handle) -> u8 {
        self.records[handle.place()]
    }

    /// The key's entry, given the [`guess`](Self::guess) for it.
    #[inline]
    pub(super) fn confirm(&self, guess: Handle, key: Key<'_>) -> Option<Entry> {
        Some(self.entry(guess.place())).filter(|entry| self.is(entry, key)).or_else(|| self.find(key))
    }

    #[inline(always)]
    pub(super) fn find(&self, key: Key<'_>) -> Option<Entry> {
        let (wanted, mut found) = (Handle::new(key, 0), None);
        self.index.find(wanted.hash(), |handle| {
            handle.may_be(wanted) && self.is(found.insert(self.entry(handle.place())), key)
        })?;
        found
    }

    #[inline]
    pub(super) fn key(&self, entry: &Entry) -> &[u8] {
        &self.records[entry.key_start..entry.value_start]
    }

    /// The entry's value, unless it is a tombstone.
    #[inline]
    pub(super) fn value(&self, entry: &Entry) -> Option<&[u8]> {
        Some(&self.records[entry.value_start..entry.end]).filter(|_| entry.status != Status::Tombstone)
    }

    /// Sets a key's value, or with `None` leaves a tombstone. Both must be shorter than 4 GiB.
    #[inline]
    pub(super) fn set(&mut self, key: Key<'_>, value: Option<&[u8]>) {
        let status = if value.is_some() { Status::Dirty } else { Status::Tombstone };
        let value = value.unwrap_or_default();
        match self.find(key) {
            Some(old) if old.end - old.value_start == value.len() => {
                self.records[old.value_start..old.end].copy_from_slice(value);
                self.set_status(&old, status);
            }
            Some(old) => {
                let (was, now) = (Handle::new(key, old.start), self.append(key, value, status));
                self.index.find_mut(was.hash(), |&handle| handle == was).into_iter().for_each(|it| *it = now);
                self.discard(&old);
                self.compact_if_wasteful();
            }
            None => self.insert(key, value, status),
        }
    }

    /// Gives the key an empty value unless it has one, and says whether it did.
    #[inline]
    pub(super) fn add_new(&mut self, key: Key<'_>) -> bool {
        match self.find(key) {
            None => self.insert(key, &[], Status::Dirty),
            Some(old) if old.status == Status::Tombstone => self.set_status(&old, Status::Dirty),
            Some(_) => return false,
        }
        true
    }

    /// Forgets a key with no tombstone.
    #[inline]
    pub(super) fn remove(&mut self, key: Key<'_>) {
        if let Some(entry) = self.find(key) {
            self.unlink(Handle::new(key, entry.start), &entry);
            self.compact_if_wasteful();
        }
    }

    /// Forgets the entries up to `through`.
    pub(super) fn remove_through(&mut self, through: i64) {
        if self.earliest <= through {
            self.retain(|entry| Some(entry.status).filter(|_| entry.time > through));
            self.earliest = through.saturating_add(1);
        }
    }

    /// Gives each entry the status that `keep` returns, or with `None` forgets it.
    pub(super) fn retain(&mut self, keep: impl Fn(&Entry) -> Option<Status>) {
        let mut place = 0;
        while place < self.records.len() {
            let entry = self.entry(place);
            place = entry.end;
            match (entry.status, keep(&entry)) {
                (Status::Gone, _) => {}
                (_, Some(status)) => self.set_status(&entry, status),
                (_, None) => self.unlink(self.handle(&entry), &entry),
            }
        }
        self.compact_if_wasteful();
    }

    /// Marks every entry clean, and gives a copy of those that were not. The copy has no index.
    pub(super) fn take_changes(&mut self) -> Self {
        let mut records = Vec::new();
        for entry in self.entries(i64::MAX).filter(|entry| entry.status != Status::Clean) {
            records.extend_from_slice(&self.records[entry.start..entry.end]);
        }
        if !records.is_empty() {
            self.retain(|entry| (entry.status != Status::Tombstone).then_some(Status::Clean));
        }
        Self { records, index: HashTable::new(), garbage: 0, ..*self }
    }

    /// The entries up to `through`, in no particular order.
    pub(super) fn entries(&self, through: i64) -> impl Iterator<Item = Entry> {
        let at = |place| (place < self.records.len()).then(|| self.entry(place));
        std::iter::successors(at(0).filter(|_| self.earliest <= through), move |entry| at(entry.end))
            .filter(move |entry| entry.status != Status::Gone && entry.time <= through)
    }

    /// These of its entries by time and then by key, as RocksDB orders them.
    pub(super) fn sorted(&self, entries: impl Iterator<Item = Entry>) -> impl Iterator<Item = Entry> {
        // Plain numbers sort fastest. Each holds the time, the key's first bytes and the record's place.
        let place_bits = usize::BITS - self.records.len().leading_zeros();
        let place = move |rank: u128| (rank & ((1 << place_bits) - 1)) as usize;
        let mut ranks = Vec::from_iter(entries.map(|entry| {
            let time = u128::from(entry.time as u32 & TIME_MASK) << (u128::BITS - TIME_BITS);
            time | self.prefix(&entry) >> (TIME_BITS + place_bits) << place_bits | entry.start as u128
        }));
        ranks.sort_unstable();
        for tied in ranks.chunk_by_mut(|a, b| (a ^ b) >> place_bits == 0).filter(|tied| tied.len() > 1) {
            tied.sort_by_cached_key(|&rank| self.key(&self.entry(place(rank))));
        }
        ranks.into_iter().map(move |rank| self.entry(place(rank)))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    /// The memory that it holds, in bytes.
    #[inline]
    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + self.index.allocation_size() + self.records.capacity()
    }

    #[inline(always)]
    fn entry(&self, start: usize) -> Entry {
        let head = &self.records[start..start + HEAD_BYTES];
        let stamp = u32::from_le_bytes([head[0], head[1], head[2], 0]);
        let (key_start, key_len, value_len) = if head[3] == LONG {
            let length =
                |at: usize| u32::from_le_bytes([0, 1, 2, 3].map(|byte| self.records[at + byte])) as usize;
            (start + HEAD_BYTES + 8, length(start + HEAD_BYTES), length(start + HEAD_BYTES + 4))
        } else {
            (start + HEAD_BYTES, head[3].into(), head[4].into())
        };
        Entry {
            time: self.first_time | i64::from(stamp & TIME_MASK),
            status: [Status::Clean, Status::Dirty, Status::Tombstone, Status::Gone]
                [stamp as usize >> TIME_BITS],
            start,
            key_start,
            value_start: key_start + key_len,
            end: key_start + key_len + value_len,
        }
    }

    #[inline(always)]
    fn is(&self, entry: &Entry, key: Key<'_>) -> bool {
        entry.time == key.time && self.key(entry) == key.bytes
    }

    #[inline]
    fn handle(&self, entry: &Entry) -> Handle {
        Handle::new(Key::new(entry.time, self.key(entry)), entry.start)
    }

    /// The first 16 bytes of the key, padded with zeros.
    #[inline]
    fn prefix(&self, entry: &Entry) -> u128 {
        let length = (entry.value_start - entry.key_start).min(16);
        let sixteen = self.records[entry.key_start..].first_chunk().copied().unwrap_or_else(|| {
            std::array::from_fn(|byte| self.records.get(entry.key_start + byte).copied().unwrap_or(0))
        });
        u128::from_be_bytes(sixteen) & !u128::MAX.unbounded_shr(8 * length as u32)
    }

    /// The key must have no entry.
    #[inline(always)]
    fn insert(&mut self, key: Key<'_>, value: &[u8], status: Status) {
        let handle = self.append(key, value, status);
        self.index.insert_unique(handle.hash(), handle, Handle::hash);
        self.earliest = self.earliest.min(key.time);
    }

    #[inline(always)]
    fn append(&mut self, key: Key<'_>, value: &[u8], status: Status) -> Handle {
        let (start, most) = (self.records.len(), HEAD_BYTES + 8 + key.bytes.len() + value.len());
        if self.records.capacity() - start < most {
            // Less than doubling, since spare room counts against the budget.
            self.records.reserve_exact(most + start / 2);
        }
        let [low, middle, high, _] =
            (key.time as u32 & TIME_MASK | (status as u32) << TIME_BITS).to_le_bytes();
        if key.bytes.len().max(value.len()) < LONG.into() {
            self.records.extend_from_slice(&[low, middle, high, key.bytes.len() as u8, value.len() as u8]);
        } else {
            self.records.extend_from_slice(&[low, middle, high, LONG, LONG]);
            self.records.extend([key.bytes, value].iter().flat_map(|part| (part.len() as u32).to_le_bytes()));
        }
        self.records.extend_from_slice(key.bytes);
        self.records.extend_from_slice(value);
        Handle::new(key, start)
    }

    #[inline]
    fn set_status(&mut self, entry: &Entry, status: Status) {
        let high = &mut self.records[entry.start + 2];
        *high = *high & (TIME_MASK >> 16) as u8 | (status as u8) << (TIME_BITS - 16);
    }

    #[inline]
    fn unlink(&mut self, handle: Handle, entry: &Entry) {
        if let Ok(slot) = self.index.find_entry(handle.hash(), |&other| other == handle) {
            slot.remove();
        }
        self.discard(entry);
    }

    #[inline]
    fn discard(&mut self, entry: &Entry) {
        self.set_status(entry, Status::Gone);
        self.garbage += entry.end - entry.start;
    }

    #[inline]
    fn compact_if_wasteful(&mut self) {
        if 2 * self.garbage > self.records.len() {
            self.compact();
        }
    }

    fn compact(&mut self) {
        let (count, mut place, mut kept) = (self.index.len(), 0, 0);
        self.index.clear();
        self.index.shrink_to(2 * count, Handle::hash);
        while place < self.records.len() {
            let entry = self.entry(place);
            place = entry.end;
            if entry.status != Status::Gone {
                let handle = Handle::new(Key::new(entry.time, self.key(&entry)), kept);
                self.index.insert_unique(handle.hash(), handle, Handle::hash);
                self.records.copy_within(entry.start..entry.end, kept);
                kept += entry.end - entry.start;
            }
        }
        self.records.truncate(kept);
        if self.records.capacity() > 4 * kept {
            self.records.shrink_to(2 * kept);
        }
        self.garbage = 0;
    }
}

#[cfg(test)]
mod tests;
