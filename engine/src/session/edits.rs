//! Statements that write a table, and reading one as it was.

use arrow::array::AsArray;
use tailrace_sql::edit::{Destination, Edit, Insert, Moment, TableName};

use super::{Definition, Session};
use crate::connector::{EditRequest, Options};
use crate::{DataFrame, Error, Result, SaveMode};

impl Session {
    pub(super) fn insert(&self, table: &TableName, insert: &Insert) -> Result<()> {
        let definition = self.definition_of(table)?;
        let opened = self.open(&definition, false)?.0;
        let table =
            Destination { columns: opened.schema().fields().clone(), generated: opened.generated_columns() };
        let rows = self.resolve_with(|tables| insert.rows(&table, tables, &self.dialect()))?;
        let mode = if insert.overwrites { SaveMode::Overwrite } else { SaveMode::Append };
        DataFrame::new(self.clone(), rows).write().mode(mode).save_at(definition)
    }

    pub(super) fn edit(&self, table: &TableName, edit: &Edit) -> Result<DataFrame> {
        let Definition { format, options, .. } = self.definition_of(table)?;
        let path = options
            .get("path")
            .ok_or_else(|| Error::invalid("this table has no files; give it a LOCATION"))?;
        self.format(&format)?.edit(&EditRequest {
            session: self,
            format: &format.to_lowercase(),
            path: self.locate(path)?,
            edit,
            checks_retention: self.0.settings.read().checks_retention,
        })
    }

    pub(crate) fn as_of(&self, moment: &Moment) -> Result<Options> {
        let rows = DataFrame::new(self.clone(), moment.value(&self.dialect())?).collect()?;
        let value = rows.iter().find_map(|rows| rows.column(0).as_string::<i32>().iter().next()).flatten();
        let value =
            value.ok_or_else(|| Error::invalid("AS OF is followed by NULL; give a version or a time"))?;
        Ok(Options::from_iter([(moment.option, value)]))
    }

    pub(super) fn definition_of(&self, table: &TableName) -> Result<Definition> {
        match table {
            TableName::Named(name) => self.definition(name),
            TableName::Path { format, path } => Ok(Definition::at(format, path)),
        }
    }
}
