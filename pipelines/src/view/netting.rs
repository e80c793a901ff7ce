//! An update rewrites whole files, so most of the rows that it removes come back. A small difference is rid of those.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, not};
use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, Rows, SortField};
use itertools::Itertools;
use tailrace_engine::catalog::Caller;
use tailrace_engine::connector::{Split, Table};
use tailrace_engine::datasets::Difference;
use tailrace_engine::{Error, Result};

/// The stored size up to which a difference is read into memory.
pub(super) const SMALL_BYTES: u64 = 16 << 20;

/// The bytes that rows may still take in memory: at first a quarter of the budget.
pub(super) struct Room(usize);

impl Room {
    pub(super) fn of(caller: Caller<'_>) -> Self {
        Self(caller.resources().1 / 4)
    }

    pub(super) fn take(&mut self, rows: &RecordBatch) -> Result<()> {
        for column in rows.columns() {
            let left = self.0.checked_sub(column.to_data().get_slice_memory_size()?);
            self.0 = left.ok_or_else(|| Error::invalid("they are too many to hold in memory"))?;
        }
        Ok(())
    }
}

pub(super) fn netted(difference: Difference, mut room: Room) -> Result<Difference> {
    let schema = difference.kept.schema();
    let fields = schema.fields().iter().map(|field| SortField::new(field.data_type().clone())).collect_vec();
    let is_worth_it =
        difference.changed_and_all_bytes.0 <= SMALL_BYTES && RowConverter::supports_fields(&fields);
    let (Some(added), Some(removed), true) = (&difference.added, &difference.removed, is_worth_it) else {
        return Ok(difference);
    };
    let (converter, columns) = (RowConverter::new(fields)?, (0..schema.fields().len()).collect_vec());
    let mut read = |table: &Arc<dyn Table>| -> Result<Vec<(Rows, RecordBatch)>> {
        let mut batches = Vec::new();
        for split in table.read(&columns)? {
            split.run(&mut |rows| {
                room.take(&rows)?;
                batches.push((converter.convert_columns(rows.columns())?, rows));
                Ok(())
            })?;
        }
        Ok(batches)
    };
    // Any failure but that of room comes again when the difference itself is read.
    let Ok((added, removed)) = read(added).and_then(|added| Ok((added, read(removed)?))) else {
        return Ok(difference);
    };
    let ((come, stay), (go, _)) = (without(&added, &removed)?, without(&removed, &added)?);
    let table =
        |base, batches| Arc::new(Joined { schema: Arc::clone(&schema), base, batches }) as Arc<dyn Table>;
    let unless_empty = |batches: Vec<RecordBatch>| {
        batches.iter().any(|rows| rows.num_rows() > 0).then(|| table(None, batches))
    };
    Ok(Difference {
        kept: table(Some(difference.kept), stay),
        added: unless_empty(come),
        removed: unless_empty(go),
        ..difference
    })
}

/// The rows that `others` lack, counting copies, and the rest.
fn without(
    rows: &[(Rows, RecordBatch)],
    others: &[(Rows, RecordBatch)],
) -> Result<(Vec<RecordBatch>, Vec<RecordBatch>)> {
    let mut copies = HashMap::<&[u8], u64>::new();
    others
        .iter()
        .flat_map(|(encoded, _)| encoded)
        .for_each(|row| *copies.entry(row.data()).or_default() += 1);
    let (mut own, mut shared) = (Vec::new(), Vec::new());
    for (encoded, batch) in rows {
        let mut take =
            |row: &[u8]| copies.get_mut(row).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
        let is_shared = BooleanArray::from(encoded.iter().map(|row| take(row.data())).collect_vec());
        own.push(filter_record_batch(batch, &not(&is_shared)?)?);
        shared.push(filter_record_batch(batch, &is_shared)?);
    }
    Ok((own, shared))
}

/// The rows of a table, if there is one, and some in memory.
pub(super) struct Joined {
    pub(super) schema: SchemaRef,
    pub(super) base: Option<Arc<dyn Table>>,
    pub(super) batches: Vec<RecordBatch>,
}

impl Table for Joined {
    fn description(&self) -> String {
        "changed rows".to_owned()
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn stored_bytes(&self) -> Result<Option<u64>> {
        let held = self.batches.iter().map(|rows| rows.get_array_memory_size() as u64).sum::<u64>();
        Ok(self.base.as_ref().map_or(Ok(Some(0)), |base| base.stored_bytes())?.map(|stored| stored + held))
    }

    fn read(&self, columns: &[usize]) -> Result<Vec<Split>> {
        let mut splits = self.base.as_ref().map(|base| base.read(columns)).transpose()?.unwrap_or_default();
        splits.push(Split::of(self.batches.iter().map(|rows| rows.project(columns)).try_collect()?));
        Ok(splits)
    }
}
