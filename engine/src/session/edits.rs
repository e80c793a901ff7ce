//! Statements that write a table, and reading one as it was.

use std::sync::Arc;

use arrow::array::AsArray;
use tailrace_sql::catalog::{Policy, Structure};
use tailrace_sql::edit::{Destination, Edit, Insert, Moment, TableName, Target};
use tailrace_sql::functions::col;
use tailrace_sql::types::quote_name;

use super::Session;
use crate::catalog::{Access, Definition, Origin};
use crate::connector::{EditRequest, Home, Options, Table};
use crate::sealed::conceal;
use crate::{DataFrame, Error, Result, SaveMode};

impl Session {
    pub(super) fn insert(&self, table: &TableName, insert: &Insert) -> Result<()> {
        let (access, mode) = if insert.overwrites {
            (Access::Rewrite, SaveMode::Overwrite)
        } else {
            (Access::Append, SaveMode::Append)
        };
        let (definition, _) = self.locate_table(table, access)?;
        let table = match &definition.schema {
            // Its folder may not exist yet.
            Some(declared) if self.home_of(&definition.format) != Home::DescribedFolder => {
                Destination::new(declared.fields().clone(), &Structure::default())
            }
            _ => {
                let opened = self.open(&definition, false)?.0;
                Destination::new(opened.schema().fields().clone(), &opened.structure())
            }
        };
        let rows = self.resolve_with(|tables| insert.rows(&table, tables, &self.dialect()))?;
        DataFrame::new(self.clone(), rows).write().mode(mode).save_at(definition)
    }

    pub(super) fn edit(&self, table: &TableName, edit: &Edit) -> Result<DataFrame> {
        let access = match edit {
            Edit::Rows(_) => Access::Change,
            Edit::Alter(_) | Edit::Restore(_) => Access::Redefine,
            Edit::History(_) | Edit::Detail => Access::Inspect,
            Edit::Optimize { .. } | Edit::Vacuum { .. } => Access::Tidy,
            Edit::Create(..) | Edit::Truncate => Access::Rewrite,
        };
        let (definition, policy) = self.locate_table(table, access)?;
        self.edit_at(&definition, edit, None, policy.as_ref()).map_err(|error| match &policy {
            // An updated row holds the stored values of its masked columns.
            Some((origin, policy)) if !policy.masks.is_empty() => conceal(error, origin),
            _ => error,
        })
    }

    pub(crate) fn edit_at(
        &self,
        Definition { format, options, .. }: &Definition,
        edit: &Edit,
        rows: Option<&DataFrame>,
        policy: Option<&(Origin, Policy)>,
    ) -> Result<DataFrame> {
        let path = options
            .get("path")
            .ok_or_else(|| Error::invalid("this table has no files; give it a LOCATION"))?;
        if options.contains("versionAsOf") || options.contains("timestampAsOf") {
            return Err(Error::unsupported(
                "a table that is declared as of some version takes no statement but a query",
            ));
        }
        let checks_retention = self.shared.settings.read().checks_retention;
        self.format(format)?.edit(&EditRequest {
            session: self,
            format: &format.to_lowercase(),
            path: self.locate(path)?,
            edit,
            rows,
            checks_retention,
            policy,
        })
    }

    /// The rows that a statement may change. The last column of `numbered` is each row's id.
    pub(crate) fn target(
        &self,
        numbered: Arc<dyn Table>,
        policy: Option<&(Origin, Policy)>,
    ) -> Result<Target> {
        let (schema, secret) = (numbered.schema(), self.environment().new_id().simple());
        let mut names = Vec::from_iter(schema.fields().iter().map(|field| field.name().clone()));
        let (id_column, id) = (names.pop().unwrap_or_default(), format!("id {secret}"));
        let own = Vec::from_iter(names.iter().map(|name| col(&quote_name(name))));
        let (mut copies, mut unseen) = (Vec::new(), vec![col(&quote_name(&id_column)).alias(&id)]);
        for name in &mut names {
            if policy.is_some_and(|(_, policy)| policy.masks.contains_key(&name.to_lowercase())) {
                let column = col(&quote_name(name));
                *name = format!("stored {} {secret}", copies.len());
                copies.push(column.alias(name));
                unseen.push(col(&quote_name(name)));
            }
        }
        let table = match policy {
            Some((origin, policy)) => Arc::new(self.guarded(numbered, origin, policy, copies)?),
            None => numbered,
        };
        let count = unseen.len();
        let rows = self.read_table("target", table, false)?.select([own, unseen].concat())?;
        Ok(Target { rows: rows.with_metadata_columns(count)?, id, stored: names })
    }

    pub(crate) fn as_of(&self, moment: &Moment) -> Result<Options> {
        let rows = DataFrame::new(self.clone(), moment.value(&self.dialect())?).collect()?;
        let value = rows.iter().find_map(|rows| rows.column(0).as_string::<i32>().iter().next()).flatten();
        let value =
            value.ok_or_else(|| Error::invalid("AS OF is followed by NULL; give a version or a time"))?;
        Ok(Options::from_iter([(moment.option, value)]))
    }
}
