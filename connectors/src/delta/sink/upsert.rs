//! Update mode: taking the old rows of a batch's keys out of the table.
//!
//! The batch's own rows are written as for an append. Each file that holds one of their keys is then copied without
//! those rows, and one commit swaps them all. Files are copied one by one, so that settled rows are never merged into
//! a file that keeps changing.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, Rows, SortField};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tailrace_engine::{Error, ErrorKind, Result};

use super::skipping::KeyValues;
use crate::data_files::{Attempt, DataFile, Layout};
use crate::delta::actions::Identity;
use crate::delta::log::Log;
use crate::delta::scan::{Scanner, in_turn};
use crate::delta::shape::Shape;

/// The files that a staged batch takes out of the table. Checkpoints store this.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Replaced {
    /// The version in which they were found. The batch can only be the next one.
    pub(super) read_version: Option<u64>,
    pub(super) files: Vec<Identity>,
}

/// The keys of one batch.
pub(super) struct Touched {
    /// The table's columns, and the indices of the keys among them.
    schema: SchemaRef,
    columns: Vec<usize>,
    partition_columns: Vec<String>,
    converter: RowConverter,
    seen: Mutex<Seen>,
}

struct Seen {
    keys: Vec<Rows>,
    values: KeyValues,
}

impl Touched {
    pub(super) fn new(schema: &SchemaRef, columns: Vec<usize>, partition_columns: &[String]) -> Result<Self> {
        let fields = columns.iter().map(|&column| SortField::new(schema.field(column).data_type().clone()));
        Ok(Self {
            converter: RowConverter::new(fields.collect())?,
            schema: Arc::clone(schema),
            columns,
            partition_columns: partition_columns.to_vec(),
            seen: Mutex::new(Seen { keys: Vec::new(), values: KeyValues::default() }),
        })
    }

    /// Notes the keys of rows that have the table's columns.
    pub(super) fn add(&self, rows: &RecordBatch) -> Result<()> {
        let keys = rows.project(&self.columns)?;
        for (field, column) in keys.schema_ref().fields().iter().zip(keys.columns()) {
            let texts =
                column.as_string_opt::<i32>().filter(|_| self.partition_columns.contains(field.name()));
            if texts.is_some_and(|texts| texts.iter().any(|text| text == Some(""))) {
                let message = format!(
                    "Delta stores an empty string in partition column '{}' as null, which is another group's key; \
                     group by nullif of it and '', or partition by another column",
                    field.name()
                );
                return Err(Error::new(ErrorKind::Data, message));
            }
        }
        let encoded = self.converter.convert_columns(keys.columns())?;
        let mut seen = self.seen.lock();
        seen.keys.push(encoded);
        seen.values.add(&keys)
    }

    /// Finds the files of `version` that hold a key, and adds a copy of their other rows to `staged`.
    pub(super) fn replace(
        &self,
        log: &Log,
        version: Option<u64>,
        layout: &Layout,
        attempt: &Attempt,
        staged: &mut Vec<DataFile>,
    ) -> Result<Replaced> {
        let mut replaced = Replaced { read_version: version, files: Vec::new() };
        if version.is_none() {
            return Ok(replaced);
        }
        let snapshot = log.snapshot(version)?;
        let files = log.live_files(&snapshot)?;
        if self.columns.is_empty() {
            replaced.files = files.iter().map(Identity::of_live).collect();
            return Ok(replaced);
        }
        let seen = self.seen.lock();
        let keys: HashSet<_> = seen.keys.iter().flatten().map(|key| key.data()).collect();
        let is_kept = |rows: &RecordBatch| -> Result<BooleanArray> {
            let found = self.converter.convert_columns(rows.columns())?;
            Ok(found.iter().map(|key| !keys.contains(key.data())).collect::<Vec<_>>().into())
        };
        let shape = Shape::of_snapshot(&snapshot)?;
        let scanner = |schema| Scanner::new(log, &shape, schema, false).map(Arc::new);
        let key_scanner = scanner(Arc::new(self.schema.project(&self.columns)?))?;
        let row_scanner = scanner(Arc::clone(&self.schema))?;
        for file in files.iter().filter(|file| seen.values.may_be_in(&file.view)) {
            let read =
                |scanner: &Arc<Scanner>| scanner.whole_files(vec![Identity::of_live(file)]).map(in_turn);
            let (mut kept, mut dropped) = (0, 0);
            read(&key_scanner)?.run(&mut |keys| {
                let is_kept = is_kept(&keys)?;
                (kept, dropped) = (kept + is_kept.true_count(), dropped + is_kept.false_count());
                Ok(())
            })?;
            if dropped == 0 {
                continue;
            }
            if kept > 0 {
                let others = |rows: RecordBatch| {
                    Ok(filter_record_batch(&rows, &is_kept(&rows.project(&self.columns)?)?)?)
                };
                staged.extend(layout.write_copy(
                    attempt,
                    replaced.files.len(),
                    read(&row_scanner)?,
                    &others,
                )?);
            }
            replaced.files.push(Identity::of_live(file));
        }
        Ok(replaced)
    }
}
