//! Where the rows that a batch cannot use are handed in.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Schema};
use crossbeam_channel::Sender;
use tailrace_sql::json::rows_as_json;
use tailrace_sql::plan::spark_name;

use crate::operators::{Counter, batch_of, plain_rows};
use crate::{Error, ErrorKind, Result};

/// Takes one batch's rejected rows to the query's rejects table. They commit with the batch, or are lost with it.
#[derive(Clone)]
pub struct Rejects {
    /// `None` in the queue ends the batch.
    pub(crate) queue: Sender<Option<Reject>>,
    pub(crate) count: Arc<Counter>,
}

/// A row of the rejects table.
pub(crate) struct Reject {
    pub(crate) reason: &'static str,
    pub(crate) detail: Arc<str>,
    pub(crate) row: String,
    pub(crate) source: Option<String>,
    pub(crate) line: Option<u64>,
}

impl Rejects {
    /// Hands in the `text` of a record that cannot be parsed, in place of a row. `source` is the file or the like that
    /// holds it, `line` counts from 1, and `detail` says what is wrong. It waits while the table's writer is behind.
    pub fn unparseable(&self, text: &str, source: &str, line: Option<u64>, detail: &str) -> Result<()> {
        let source = Some(source.to_owned());
        self.send(Reject { reason: "unparseable", detail: detail.into(), row: text.into(), source, line })
    }

    /// Hands in the rows of an operator that it has not `kept`, as JSON under the user's names.
    #[doc(hidden)]
    pub fn all_but(
        &self,
        kept: &BooleanArray,
        rows: &RecordBatch,
        reason: &'static str,
        detail: &str,
    ) -> Result<()> {
        let rows = plain_rows(&filter_record_batch(rows, &arrow::compute::not(kept)?)?)?;
        let mut taken = HashSet::new();
        let fields = rows.schema_ref().fields().iter().map(|field| {
            // The two sides of a join may each have a column of one name.
            let mut name = spark_name(field.name()).to_owned();
            while !taken.insert(name.clone()) {
                name.push('_');
            }
            Field::new(name, field.data_type().clone(), true)
        });
        let named = Arc::new(Schema::new(Vec::from_iter(fields)));
        let detail = Arc::<str>::from(detail);
        rows_as_json(&batch_of(&named, rows.columns().to_vec(), rows.num_rows())?)?.into_iter().try_for_each(
            |row| self.send(Reject { reason, detail: detail.clone(), row, source: None, line: None }),
        )
    }

    fn send(&self, reject: Reject) -> Result<()> {
        self.count.add(1);
        let gone = |_| Error::new(ErrorKind::Stopped, "the rejects table takes no more rows of this batch");
        self.queue.send(Some(reject)).map_err(gone)
    }
}
