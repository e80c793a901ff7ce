//! Describing what to read.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::{DataFrame, IntoPath};
use crate::catalog::Definition;
use crate::connector::{Options, Table};
use crate::{Error, Result, Session};

/// Describes a table to read once ([`Session::read`]) or as a stream ([`Session::read_stream`]).
#[derive(Clone, Debug)]
#[must_use]
pub struct Reader {
    session: Session,
    streaming: bool,
    format: Option<String>,
    schema: Result<Option<SchemaRef>>,
    options: Options,
}

impl Reader {
    pub(crate) fn new(session: Session, streaming: bool) -> Self {
        Self { session, streaming, format: None, schema: Ok(None), options: Options::default() }
    }

    /// The format, such as `csv`, `json`, `text`, `delta` or `rate`. The default is `parquet`.
    pub fn format(self, format: &str) -> Self {
        Self { format: Some(format.into()), ..self }
    }

    /// The columns, as in `"ts TIMESTAMP, page STRING"`.
    pub fn schema(self, ddl: &str) -> Self {
        let schema = tailrace_sql::types::parse_schema(ddl).map(|schema| Some(Arc::new(schema)));
        Self { schema: schema.map_err(Into::into), ..self }
    }

    /// Sets one of the format's options, by Spark's name for it in any letter case.
    pub fn option(mut self, name: &str, value: impl ToString) -> Self {
        self.options.set(name, value);
        self
    }

    /// Reads the file, folder or glob at `path`.
    pub fn load(mut self, path: impl IntoPath) -> Result<DataFrame> {
        path.into_path().into_iter().for_each(|path| self.options.set("path", path));
        let format = self.format.unwrap_or_else(|| "parquet".into());
        let definition =
            Definition { format, schema: self.schema?, options: self.options, partition_by: Vec::new() };
        let relation = self.session.read_path(&definition.format, &definition, self.streaming)?;
        Ok(DataFrame::new(self.session, relation))
    }

    /// Reads the table or view of this name.
    pub fn table(self, name: &str) -> Result<DataFrame> {
        self.refuse_format_and_schema()?;
        let relation =
            self.session.read_named(&self.session.table_name(name)?, &self.options, self.streaming)?;
        Ok(DataFrame::new(self.session, relation))
    }

    /// Reads a table of the caller's own.
    pub fn from_table(self, table: Arc<dyn Table>) -> Result<DataFrame> {
        self.refuse_format_and_schema()?;
        self.options.reader(table.description()).finish()?;
        let relation = self.session.read_table("table", table, self.streaming)?;
        Ok(DataFrame::new(self.session, relation))
    }

    fn refuse_format_and_schema(&self) -> Result<()> {
        match (&self.format, &self.schema) {
            (None, Ok(None)) => Ok(()),
            _ => Err(Error::invalid(
                "a table has its own format and schema; remove those calls, or use load with a path",
            )),
        }
    }
}
