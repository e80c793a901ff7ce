//! The result of a statement.

use arrow::datatypes::Schema;
use serde_json::Value;
use tailrace_sql::catalog::ColumnDefinition;
use tailrace_sql::json::{Decoder, ReadOptions};
use tailrace_sql::types::parse_schema;

use crate::{DataFrame, Result, Session};

/// A few rows that a statement gives. The default has no columns.
#[derive(Default)]
pub struct Report {
    /// As DDL.
    pub columns: String,
    /// Each is an object, or an array in the order of the columns.
    pub rows: Vec<Value>,
}

impl Report {
    /// One with these columns, as DDL, and these rows.
    pub fn new(columns: &str, rows: impl IntoIterator<Item = Value>) -> Self {
        Self { columns: columns.into(), rows: rows.into_iter().collect() }
    }

    /// One row of `BIGINT`s.
    pub fn of_counts(counts: &[(&str, u64)]) -> Self {
        let columns = itertools::join(counts.iter().map(|(name, _)| format!("{name} BIGINT")), ", ");
        Self { columns, rows: vec![counts.iter().copied().collect()] }
    }

    /// What `DESCRIBE` says of these columns.
    pub fn of_columns(columns: &[ColumnDefinition]) -> Self {
        let row = |it: &ColumnDefinition| serde_json::json!([it.name, it.shown_type(), it.comment]);
        Self::new("col_name STRING, data_type STRING, comment STRING", columns.iter().map(row))
    }

    /// The rows in their types. A value of another type, such as another writer may have logged, is null.
    pub fn into_frame(self, session: &Session) -> Result<DataFrame> {
        if self.columns.is_empty() {
            return session.create_data_frame(Schema::empty().into(), Vec::new());
        }
        let (schema, options) =
            (parse_schema(&self.columns)?, ReadOptions::new(|_| None, &session.time_zone())?);
        let mut decoder = Decoder::new(schema.clone().into(), &options)?;
        for row in self.rows {
            let row = match row {
                Value::Array(values) => {
                    schema.fields().iter().map(|it| it.name().clone()).zip(values).collect()
                }
                object => object,
            };
            let _ = decoder.push(&row.to_string());
        }
        let rows = decoder.finish()?;
        session.create_data_frame(rows.schema(), vec![rows])
    }
}
