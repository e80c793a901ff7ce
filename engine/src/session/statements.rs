//! Running SQL statements against a session.

use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::Schema;
use tailrace_sql::edit::{Moment, TableName};
use tailrace_sql::{Query, Relation, Statement, TableCall, Tables};

use super::{Definition, Entry, Session};
use crate::connector::Options;
use crate::statestore::STATE_STORE;
use crate::{DataFrame, Error, ErrorKind, Result};

impl Session {
    pub(super) fn run(&self, statement: Statement) -> Result<DataFrame> {
        match statement {
            Statement::Query(query) => return Ok(DataFrame::new(self.clone(), self.resolve(&query)?)),
            Statement::Explain(query) => {
                let plan =
                    StringArray::from(vec![DataFrame::new(self.clone(), self.resolve(&query)?).explain()?]);
                let row = RecordBatch::try_from_iter([("plan", Arc::new(plan) as _)])?;
                return self.create_data_frame(row.schema(), vec![row]);
            }
            Statement::CreateTable {
                name,
                if_not_exists,
                or_replace,
                schema,
                format,
                options,
                partition_by,
                location,
            } => {
                let mut options = Options::from_iter(options);
                location.into_iter().for_each(|location| options.set("path", location));
                if format.is_none() && !options.contains("path") {
                    return Err(Error::unsupported(format!(
                        "table `{name}` has no place for its data; add USING and LOCATION"
                    )));
                }
                let format = format.unwrap_or_else(|| "delta".to_owned());
                self.format(&format)?;
                let definition = Definition { format, schema: schema.map(Arc::new), options, partition_by };
                self.create(&name, Entry::Defined(definition), if_not_exists, or_replace)?;
            }
            Statement::CreateView { name, or_replace, if_not_exists, query } => {
                self.create(&name, Entry::View(self.resolve(&query)?), if_not_exists, or_replace)?;
            }
            Statement::Drop { name, if_exists } => {
                let mut catalog = self.0.catalog.lock();
                if !if_exists {
                    catalog.get(&name)?;
                }
                catalog.remove(&name);
            }
            Statement::Insert { table, insert } => self.insert(&table, &insert)?,
            Statement::Edit { table, edit } => return self.edit(&table, &edit),
            Statement::Set { key, value } => self.set(&key, value)?,
        }
        self.create_data_frame(Arc::new(Schema::empty()), Vec::new())
    }

    fn create(&self, name: &str, entry: Entry, if_not_exists: bool, or_replace: bool) -> Result<()> {
        let mut catalog = self.0.catalog.lock();
        if or_replace || !catalog.contains(name) {
            catalog.insert(name, entry);
        } else if !if_not_exists {
            let message =
                format!("`{name}` already exists; drop it first, or add IF NOT EXISTS or OR REPLACE");
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        Ok(())
    }

    fn resolve(&self, query: &Query) -> Result<Relation> {
        self.resolve_with(|tables| query.resolve(tables, &self.dialect()))
    }

    pub(crate) fn resolve_with<T>(
        &self,
        resolve: impl FnOnce(&dyn Tables) -> tailrace_sql::Result<T>,
    ) -> Result<T> {
        let tables = SessionTables { session: self, failure: RefCell::default() };
        resolve(&tables).map_err(|error| match tables.failure.take() {
            Some(kind) => Error::new(kind, error.to_string()),
            None => error.into(),
        })
    }
}

struct SessionTables<'a> {
    session: &'a Session,
    /// The kind of a table's own error, which has no equal among the resolver's kinds.
    failure: RefCell<Option<ErrorKind>>,
}

impl SessionTables<'_> {
    fn read_with(&self, table: &TableName, options: &Options, streaming: bool) -> Result<Relation> {
        let mut definition = self.session.definition_of(table)?;
        // The columns may have been others then.
        definition.schema = None;
        definition.options.extend(options);
        self.session.read_defined(&definition.format, &definition, streaming)
    }

    fn hand_over(&self, relation: Result<Relation>) -> tailrace_sql::Result<Relation> {
        relation.map_err(|error| {
            self.failure.replace(Some(error.kind()));
            tailrace_sql::Error::analysis(error.to_string())
        })
    }
}

impl Tables for SessionTables<'_> {
    fn table(&self, name: &str, streaming: bool) -> tailrace_sql::Result<Relation> {
        self.hand_over(self.session.read_named(name, &Options::default(), streaming))
    }

    fn path(&self, format: &str, path: &str, streaming: bool) -> tailrace_sql::Result<Relation> {
        self.hand_over(self.session.read_defined(format, &Definition::at(format, path), streaming))
    }

    fn past(&self, table: &TableName, moment: &Moment) -> tailrace_sql::Result<Relation> {
        self.hand_over(self.session.as_of(moment).and_then(|options| self.read_with(table, &options, false)))
    }

    fn function(&self, call: &TableCall) -> tailrace_sql::Result<Relation> {
        if call.name == "table_changes" {
            return self.hand_over(
                change_feed(call)
                    .and_then(|(table, options)| self.read_with(&table, &options, call.streaming)),
            );
        }
        let definition = definition_of(call);
        self.hand_over(definition.and_then(|it| self.session.read_defined(&call.name, &it, call.streaming)))
    }
}

/// A table function reads a format. Its one unnamed argument is the path, and the others are options.
fn definition_of(call: &TableCall) -> Result<Definition> {
    let name = &call.name;
    let (format, has_path) = match name.as_str() {
        "read_files" => ("read_files", true),
        "read_kafka" => ("kafka", false),
        "read_statestore" => (STATE_STORE, true),
        _ => {
            return Err(Error::unsupported(format!(
                "the table function {name} is not supported; declare a table with CREATE TABLE"
            )));
        }
    };
    let mut options = Options::from_iter(call.named.iter().cloned());
    match (&call.unnamed[..], has_path && !options.contains("path")) {
        ([path], true) => options.set("path", path),
        ([], false) => {}
        _ => {
            let path = if has_path { "one path, and then" } else { "only" };
            return Err(Error::invalid(format!("{name} takes {path} options as name => value")));
        }
    }
    Ok(Definition { format: format.into(), options, ..Definition::default() })
}

/// The table and the options that `table_changes(name, start [, end])` stands for.
fn change_feed(call: &TableCall) -> Result<(TableName, Options)> {
    let ([name, bounds @ ..], 2..=3, true) = (&call.unnamed[..], call.unnamed.len(), call.named.is_empty())
    else {
        return Err(Error::invalid(
            "table_changes takes a table's name, a first version or time, and perhaps a last",
        ));
    };
    let mut options = Options::from_iter([("readChangeFeed", "true")]);
    for (side, bound) in ["starting", "ending"].into_iter().zip(bounds) {
        let kind = if bound.parse::<i64>().is_ok() { "Version" } else { "Timestamp" };
        options.set(format!("{side}{kind}"), bound);
    }
    Ok((TableName::parse(name)?, options))
}
