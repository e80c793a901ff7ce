//! What operators that look their state up by key have in common.
//!
//! They take their input in order, a chunk of a fixed number of rows at a time, and spread each chunk's keys over the
//! threads by key group. So nothing that they do depends on the number of threads.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::concat_batches;
use tailrace_checkpoint::state::{KEY_GROUPS, Keys, RowCodec, Rows};

use super::BATCH_ROWS;
use super::key_index::KeyIndex;
use crate::Result;
use crate::connector::{Emit, Split};
use crate::exec::Workers;

const CHUNK_ROWS: usize = 8 * BATCH_ROWS;
/// A chunk of very wide rows ends early.
const CHUNK_BYTES: usize = 128 << 20;
/// Work on fewer rows than this is not worth a second thread, or a second output file.
const SMALL_ROWS: u64 = 2 * BATCH_ROWS as u64;

/// The key groups of one of `owners`: those for which `group * owners / KEY_GROUPS` is `owner`.
pub(super) fn key_groups(owner: usize, owners: usize) -> Range<usize> {
    (owner * KEY_GROUPS).div_ceil(owners)..((owner + 1) * KEY_GROUPS).div_ceil(owners)
}

/// All the key groups in order, in a range for each thread that work on `rows` rows deserves.
pub(super) fn key_group_ranges(workers: Workers, rows: u64) -> impl Iterator<Item = Range<usize>> {
    let owners = if rows < SMALL_ROWS { 1 } else { workers.threads.min(KEY_GROUPS) };
    (0..owners).map(move |owner| key_groups(owner, owners))
}

/// A split for each of [`key_group_ranges`].
pub(super) fn by_key_groups(
    workers: Workers,
    rows: u64,
    work: impl Fn(Range<usize>, &mut Emit<'_>) -> Result<()> + Send + Sync + 'static,
) -> impl Iterator<Item = Split> {
    let work = Arc::new(work);
    key_group_ranges(workers, rows).map(move |groups| {
        let work = work.clone();
        Split::new(move |emit| work(groups, emit))
    })
}

/// Runs the splits side by side, and hands their rows to `take` in order, a chunk at a time.
pub(super) fn in_chunks(
    workers: Workers,
    splits: Vec<Split>,
    mut take: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let (mut pieces, mut count, mut bytes) = (Vec::<RecordBatch>::new(), 0, 0);
    let mut flush = |pieces: Vec<RecordBatch>| {
        pieces.first().map_or(Ok(()), |first| take(concat_batches(first.schema_ref(), &pieces)?))
    };
    workers.ahead(splits, |rows| {
        let mut start = 0;
        while start < rows.num_rows() {
            let piece = rows.slice(start, (rows.num_rows() - start).min(CHUNK_ROWS - count));
            start += piece.num_rows();
            count += piece.num_rows();
            bytes += piece
                .columns()
                .iter()
                .map(|column| column.to_data().get_slice_memory_size().unwrap_or(0))
                .sum::<usize>();
            pieces.push(piece);
            if count == CHUNK_ROWS || bytes >= CHUNK_BYTES {
                flush(std::mem::take(&mut pieces))?;
                (count, bytes) = (0, 0);
            }
        }
        Ok(())
    })?;
    flush(pieces)
}

/// The split on a thread of its own, so that it works on its next chunk while its last rows are written.
pub(super) fn running_ahead(workers: Workers, split: Split) -> Split {
    Split::new(move |emit| workers.ahead(vec![split.in_pieces(|_| BATCH_ROWS)], emit))
}

/// Some rows of a chunk, by their key.
pub(super) struct Grouped {
    index: KeyIndex,
    /// The rows of key `n`, in order, are `rows[starts[n]..starts[n + 1]]`.
    starts: Vec<usize>,
    rows: Vec<u32>,
}

impl Grouped {
    /// Those of `rows` whose keys are in these key groups.
    pub(super) fn new(keys: &Keys, rows: impl Iterator<Item = u32>, groups: &Range<usize>) -> Self {
        // Numbering the keys group by group gives the order that is fastest for state, and the same for any range.
        let by_group = keys.by_group(rows, groups);
        let (count, most) = (by_group.iter().map(Vec::len).sum(), by_group.iter().map(Vec::len).max());
        let (mut index, mut numbers) =
            (KeyIndex::with_capacity(count, most.unwrap_or(0)), Vec::with_capacity(count));
        for rows in &by_group {
            numbers.extend(rows.iter().map(|&row| index.intern(keys.key(row as usize))));
            index.close_off();
        }
        // A counting sort: first where each key's rows end, then filled in backwards.
        let mut starts = vec![0; index.keys().len() + 1];
        numbers.iter().for_each(|&number| starts[number] += 1);
        (1..starts.len()).for_each(|number| starts[number] += starts[number - 1]);
        let mut rows = vec![0; numbers.len()];
        for (&row, &number) in by_group.iter().flatten().rev().zip(numbers.iter().rev()) {
            starts[number] -= 1;
            rows[starts[number]] = row;
        }
        Self { index, starts, rows }
    }

    /// The distinct keys.
    pub(super) fn keys(&self) -> &Keys {
        self.index.keys()
    }

    /// The rows that have the key at this index, of which there is at least one.
    pub(super) fn rows_of(&self, key: usize) -> &[u32] {
        &self.rows[self.starts[key]..self.starts[key + 1]]
    }
}

/// Keys with no time.
pub(super) fn timeless(rows: Rows) -> Keys {
    Keys::new(vec![0; rows.len()], rows)
}

/// How a join compares its keys.
pub(crate) struct JoinKeys {
    pub(crate) codec: RowCodec,
    pub(crate) nulls_match: bool,
}

impl JoinKeys {
    /// Whether each row's key can match at all.
    pub(super) fn usable(&self, columns: &[ArrayRef], count: usize) -> NullBuffer {
        let nulls = columns.iter().filter(|_| !self.nulls_match).map(|column| column.logical_nulls());
        let usable = nulls.fold(None, |all, nulls| NullBuffer::union(all.as_ref(), nulls.as_ref()));
        usable.unwrap_or_else(|| NullBuffer::new_valid(count))
    }
}
