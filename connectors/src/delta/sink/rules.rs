//! Making a query's rows into a table's: its generated columns, and its constraints.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use itertools::Itertools;
use tailrace_engine::connector::Formula;
use tailrace_engine::{Error, ErrorKind, Result, Session};
use tailrace_sql::display::shortened;
use tailrace_sql::json::rows_as_json;
use tailrace_sql::types::type_ddl;

use super::definition::Definition;
use crate::delta::columns::{Fit, position};

/// How much of a row an error shows.
const SHOWN_CHARACTERS: usize = 300;

/// SQL that the table holds each row to.
pub(super) struct Rule {
    /// Such as `the CHECK constraint 'positive'`.
    pub(super) title: String,
    pub(super) sql: String,
    /// The column whose value it gives. Without one, it must be true.
    pub(super) generates: Option<usize>,
}

pub(super) struct Conformer {
    fit: Fit,
    /// The generated columns that the query lacks.
    computed: Vec<(usize, Formula)>,
    /// Each with its description.
    checks: Vec<(String, Formula)>,
}

impl Conformer {
    pub(super) fn new(session: &Session, rows: &Schema, table: &Definition) -> Result<Self> {
        let is_computed =
            |&column: &usize| position(rows.fields(), table.schema.field(column).name()).is_none();
        let computed = table.rules.iter().filter_map(|rule| rule.generates).filter(is_computed);
        let computed = computed.map(|column| Arc::clone(&table.schema.fields()[column]));
        let fit = Fit::new(
            &Schema::new(rows.fields().iter().cloned().chain(computed).collect_vec()),
            &table.schema,
        )?;
        let (mut computed, mut checks) = (Vec::new(), Vec::new());
        for Rule { title, sql, generates } in &table.rules {
            let formula = |sql: &str, data_type: &DataType| {
                Formula::new(session, fit.schema(), sql, &type_ddl(data_type))
                    .map_err(|error| error.context(format_args!("cannot work out {title}")))
            };
            let description = format!("{title}, {sql},");
            match generates.map(|column| (column, fit.schema().field(column))) {
                None => checks.push((description, formula(sql, &DataType::Boolean)?)),
                Some((column, field)) if is_computed(&column) => {
                    computed.push((column, formula(sql, field.data_type())?))
                }
                Some((_, field)) => {
                    let (name, sql_type) = (field.name().replace('`', "``"), type_ddl(field.data_type()));
                    let agrees = format!("`{name}` <=> CAST(({sql}\n) AS {sql_type})");
                    checks.push((description, formula(&agrees, &DataType::Boolean)?));
                }
            }
        }
        Ok(Self { fit, computed, checks })
    }

    /// The table's columns.
    pub(super) fn schema(&self) -> &SchemaRef {
        self.fit.schema()
    }

    pub(super) fn apply(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let mut rows = self.fit.arrange(rows)?;
        for (index, formula) in &self.computed {
            let mut columns = rows.columns().to_vec();
            columns[*index] = formula.evaluate(&rows)?;
            rows = RecordBatch::try_new(rows.schema(), columns)?;
        }
        if self.fit.check_not_null(&rows).is_err() {
            for row in (0..rows.num_rows()).map(|row| rows.slice(row, 1)) {
                self.fit.check_not_null(&row).or_else(|error| Err(error.context(shown(&row)?)))?;
            }
        }
        for (description, formula) in &self.checks {
            // As in Spark's Delta, and unlike in standard SQL, a null breaks the rule.
            if let Some(row) =
                formula.evaluate(&rows)?.as_boolean().iter().position(|holds| holds != Some(true))
            {
                let message = format!(
                    "{description} of the Delta table does not hold for {}; \
                     filter such rows out, or correct them in the query",
                    shown(&rows.slice(row, 1))?
                );
                return Err(Error::new(ErrorKind::Data, message));
            }
        }
        Ok(rows)
    }
}

fn shown(row: &RecordBatch) -> Result<String> {
    Ok(format!("the row {}", shortened(&rows_as_json(row)?.concat(), SHOWN_CHARACTERS)))
}
