//! The leaf of a streaming plan.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use tailrace_sql::types::conform_batch;

use super::dictionary::{expandable_rows, typed_as};
use super::{Batch, Operator};
use crate::Result;
use crate::connector::Split;

/// Reads some columns of one source's slice.
pub(crate) struct Scan {
    pub(crate) source: usize,
    pub(crate) description: String,
    pub(crate) columns: Vec<usize>,
    pub(crate) schema: SchemaRef,
}

impl Scan {
    fn conformed(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        Ok(conform_batch(rows, &typed_as(&self.schema, rows.columns()))?)
    }
}

impl Operator for Scan {
    fn run(self: Arc<Self>, _: Vec<Vec<Split>>, batch: &mut Batch<'_>) -> Result<Vec<Split>> {
        let conformed = |split: Split| {
            let scan = self.clone();
            split.in_pieces(expandable_rows).then(move |rows, emit| {
                emit(scan.conformed(&rows).map_err(|error| error.context(&scan.description))?)
            })
        };
        Ok((batch.read_source)(self.source, &self.columns)?.into_iter().map(conformed).collect())
    }
}

impl fmt::Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Scan {}: {}",
            self.description,
            self.schema.fields().iter().map(|field| field.name()).format(", ")
        )
    }
}
