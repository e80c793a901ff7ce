//! The change files of a statement, for a table that has a change feed.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::compute::{filter_record_batch, is_not_null};
use arrow::datatypes::{Schema, SchemaRef};
use parking_lot::Mutex;
use tailrace_engine::Result;
use tailrace_engine::connector::Split;
use tailrace_engine::datasets::change_columns;
use tailrace_sql::edit::Effect;

use super::transaction::Transaction;
use crate::data_files::{DataFile, Layout, Parquet, Partitioning, Spelling};
use crate::delta::columns::position;

pub(super) const FOLDER: &str = "_change_data";

/// It does nothing for a table that has none.
#[derive(Clone)]
pub(super) struct Feed {
    /// The table's columns, and then the kind of change.
    schema: SchemaRef,
    changes: Option<Arc<Mutex<Vec<RecordBatch>>>>,
}

impl Feed {
    pub(super) fn new(transaction: &Transaction<'_>) -> Self {
        let [kind, ..] = change_columns();
        let schema = Arc::new(Schema::new([&transaction.shape.schema.fields()[..], &[kind.into()]].concat()));
        Self { schema, changes: transaction.shape.has_change_feed.then(Arc::default) }
    }

    pub(super) fn note_new(&self, rows: &RecordBatch, effects: impl Iterator<Item = Effect>) -> Result<()> {
        self.note(
            rows,
            effects.map(|it| Some(if it == Effect::Insert { "insert" } else { "update_postimage" })),
        )
    }

    pub(super) fn note_old(&self, rows: &RecordBatch, fates: &[Option<Effect>]) -> Result<()> {
        let kind = |effect| if effect == Effect::Delete { "delete" } else { "update_preimage" };
        self.note(rows, fates.iter().map(|fate| fate.map(kind)))
    }

    fn note(&self, rows: &RecordBatch, kinds: impl Iterator<Item = Option<&'static str>>) -> Result<()> {
        let Some(changes) = &self.changes else { return Ok(()) };
        let kinds = StringArray::from_iter(kinds);
        let is_change = is_not_null(&kinds)?;
        let rows =
            RecordBatch::try_new(Arc::clone(&self.schema), [rows.columns(), &[Arc::new(kinds)]].concat())?;
        changes.lock().push(filter_record_batch(&rows, &is_change)?);
        Ok(())
    }

    /// The files' paths start at the table's folder.
    pub(super) fn write(self, transaction: &Transaction<'_>) -> Result<Vec<DataFile>> {
        let Some(changes) = self.changes else { return Ok(Vec::new()) };
        let keys = transaction
            .shape
            .partition_columns
            .iter()
            .filter_map(|name| position(self.schema.fields(), name));
        let partitioning = Partitioning::new(&self.schema, &Vec::from_iter(keys), Spelling::Iso)?;
        let layout = Layout {
            folder: transaction.log.table.join(FOLDER)?,
            encoding: Box::new(Parquet::new(partitioning.stored_schema(), transaction.settings.codec)?),
            partitioning,
            max_rows_per_file: None,
            statistics: None,
        };
        let changes = Split::of(std::mem::take(&mut changes.lock()));
        let files = layout.write_copy(&transaction.attempt, 0, changes, &Ok)?;
        Ok(files
            .into_iter()
            .map(|file| DataFile { path: format!("{FOLDER}/{}", file.path), ..file })
            .collect())
    }
}
