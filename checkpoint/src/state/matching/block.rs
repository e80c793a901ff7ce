//! The bytes of a block of rows, which never change, and of its status, which does.
//!
//! A block is four columns, with numbers in little-endian order:
//!
//! | Column | For each row |
//! | --- | --- |
//! | tags | the top two bytes of its key's hash |
//! | times | eight bytes |
//! | ends | four bytes: where its record ends, from the start of the records |
//! | records | the key's length, the key, and the row's bytes |
//!
//! A status is the block's number of rows, how many of those are left, the block's size, a time at or before that of
//! the earliest that is left, and two bits for each row: its [`Fate`].

use super::StoredRow;
use crate::state::wire::{Cursor, put_int, put_length};

const COLUMN_BYTES: usize = size_of::<u16>() + size_of::<i64>() + size_of::<u32>();
const FATES_IN_A_BYTE: usize = 4;

/// About how many bytes a block of these rows takes.
pub(super) fn size_for(rows: &[StoredRow<'_>]) -> usize {
    rows.iter().map(|row| COLUMN_BYTES + 1 + row.key.bytes.len() + row.bytes.len()).sum()
}

pub(super) struct Block<'a> {
    tags: &'a [[u8; 2]],
    times: &'a [[u8; 8]],
    ends: &'a [[u8; 4]],
    records: &'a [u8],
}

impl<'a> Block<'a> {
    /// The rows must take less than 4 GiB.
    pub(super) fn write(rows: &[StoredRow<'_>], out: &mut Vec<u8>) {
        rows.iter().for_each(|row| out.extend_from_slice(&row.key.tag().to_le_bytes()));
        rows.iter().for_each(|row| out.extend_from_slice(&row.time.to_le_bytes()));
        let (ends, records) = (out.len(), out.len() + size_of::<u32>() * rows.len());
        out.resize(records, 0);
        for (row, end_at) in rows.iter().zip((ends..).step_by(size_of::<u32>())) {
            put_length(out, row.key.bytes.len());
            out.extend_from_slice(row.key.bytes);
            out.extend_from_slice(row.bytes);
            let end = ((out.len() - records) as u32).to_le_bytes();
            out[end_at..end_at + end.len()].copy_from_slice(&end);
        }
    }

    pub(super) fn read(bytes: &'a [u8], status: &Status) -> Option<Self> {
        fn column<'a, const N: usize>(bytes: &mut Cursor<'a>, count: usize) -> Option<&'a [[u8; N]]> {
            Some(bytes.bytes(count.checked_mul(N)?)?.as_chunks().0)
        }
        let (bytes, count) = (&mut Cursor(bytes), status.count);
        let (tags, times, ends) = (column(bytes, count)?, column(bytes, count)?, column(bytes, count)?);
        Some(Self { tags, times, ends, records: bytes.0 })
    }

    #[inline]
    pub(super) fn tags(&self) -> impl Iterator<Item = u16> {
        self.tags.iter().copied().map(u16::from_le_bytes)
    }

    #[inline]
    pub(super) fn times(&self) -> impl Iterator<Item = i64> {
        self.times.iter().copied().map(i64::from_le_bytes)
    }

    /// The key and the bytes of the row at `position`, which must exist.
    #[inline]
    pub(super) fn record(&self, position: usize) -> Option<(&'a [u8], &'a [u8])> {
        let end = |position: usize| u32::from_le_bytes(self.ends[position]) as usize;
        let mut record = Cursor(self.records.get(position.checked_sub(1).map_or(0, end)..end(position))?);
        let key_length = record.length()?;
        Some((record.bytes(key_length)?, record.0))
    }
}

/// What has become of a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Unmarked = 0,
    Marked = 1,
    Gone = 2,
}

pub(super) struct Status {
    count: usize,
    left: usize,
    pub(super) size: usize,
    pub(super) earliest: i64,
    fates: Vec<u8>,
}

impl Status {
    pub(super) fn of(rows: &[StoredRow<'_>], size: usize) -> Self {
        let mut status = Self {
            count: rows.len(),
            left: rows.len(),
            size,
            earliest: rows.iter().map(|row| row.time).fold(i64::MAX, i64::min),
            fates: vec![0; rows.len().div_ceil(FATES_IN_A_BYTE)],
        };
        let marked = rows.iter().enumerate().filter(|(_, row)| row.marked);
        marked.for_each(|(position, _)| status.set_fate(position, Fate::Marked));
        status
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        [self.count, self.left, self.size].into_iter().for_each(|number| put_length(out, number));
        put_int(out, self.earliest);
        out.extend_from_slice(&self.fates);
    }

    pub(super) fn read(bytes: &[u8]) -> Option<Self> {
        let mut bytes = Cursor(bytes);
        let (count, left, size, earliest) = (bytes.length()?, bytes.length()?, bytes.length()?, bytes.int()?);
        let fates = bytes.bytes(count.div_ceil(FATES_IN_A_BYTE))?.to_vec();
        Some(Self { count, left, size, earliest, fates })
    }

    /// How many rows are not gone.
    pub(super) fn left(&self) -> usize {
        self.left
    }

    #[inline]
    pub(super) fn fate(&self, position: usize) -> Fate {
        match (self.fates[position / FATES_IN_A_BYTE] >> Self::shift(position)) & 3 {
            0 => Fate::Unmarked,
            1 => Fate::Marked,
            _ => Fate::Gone,
        }
    }

    /// The row must not be gone yet.
    #[inline]
    pub(super) fn set_fate(&mut self, position: usize, fate: Fate) {
        let (byte, shift) = (&mut self.fates[position / FATES_IN_A_BYTE], Self::shift(position));
        *byte = *byte & !(3 << shift) | (fate as u8) << shift;
        self.left = self.left.saturating_sub(usize::from(fate == Fate::Gone));
    }

    #[inline]
    fn shift(position: usize) -> usize {
        2 * (position % FATES_IN_A_BYTE)
    }
}
