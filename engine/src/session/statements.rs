//! Running SQL statements against a session.

use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use tailrace_sql::catalog::Structure;
use tailrace_sql::edit::{Moment, TableName};
use tailrace_sql::{Query, Relation, Statement, TableCall, Tables};

use super::Session;
use crate::catalog::{Definition, Right};
use crate::connector::{Options, Report};
use crate::statestore::STATE_STORE;
use crate::{DataFrame, Error, ErrorKind, Result};

impl Session {
    pub(crate) fn run(&self, statement: Statement) -> Result<DataFrame> {
        match statement {
            Statement::Query(query) => return Ok(DataFrame::new(self.clone(), self.resolve(&query)?)),
            Statement::Explain(query) => {
                let plan =
                    StringArray::from(vec![DataFrame::new(self.clone(), self.resolve(&query)?).explain()?]);
                let row = RecordBatch::try_from_iter([("plan", Arc::new(plan) as _)])?;
                return self.create_data_frame(row.schema(), vec![row]);
            }
            Statement::Describe(query) => {
                return Report::of_columns(&Structure::of(&self.resolve(&query)?.schema()).columns)
                    .into_frame(self);
            }
            Statement::Catalog(command) => {
                if let Some(command) = self.run_if_temporary(command)? {
                    return self.ask(|catalog, caller| catalog.run(caller, command));
                }
            }
            Statement::Dataset(statement) => return self.datasets()?.run(self.caller(), statement),
            Statement::Insert { table, insert } => self.insert(&table, &insert)?,
            Statement::Edit { table, edit } => return self.edit(&table, &edit),
            Statement::Set { key, value } => {
                // Others, such as the mounts, can lead a table's path elsewhere.
                if !key.to_lowercase().starts_with("spark.sql.") {
                    self.require(Right::WriteFiles)
                        .map_err(|error| error.context(format_args!("cannot set '{key}'")))?;
                }
                self.set(&key, value)?;
            }
        }
        Report::default().into_frame(self)
    }

    pub(crate) fn resolve(&self, query: &Query) -> Result<Relation> {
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
    fn hand_over(&self, relation: Result<Relation>) -> tailrace_sql::Result<Relation> {
        relation.map_err(|error| {
            self.failure.replace(Some(error.kind()));
            tailrace_sql::Error::analysis(error.to_string())
        })
    }
}

impl Tables for SessionTables<'_> {
    fn table(&self, table: &TableName, streaming: bool) -> tailrace_sql::Result<Relation> {
        self.hand_over(self.session.read_named(table, &Options::default(), streaming))
    }

    fn past(&self, table: &TableName, moment: &Moment) -> tailrace_sql::Result<Relation> {
        self.hand_over(
            self.session.as_of(moment).and_then(|options| self.session.read_named(table, &options, false)),
        )
    }

    fn function(&self, call: &TableCall) -> tailrace_sql::Result<Relation> {
        let (session, streaming) = (self.session, call.streaming);
        self.hand_over(match (call.name.as_str(), &call.unnamed[..]) {
            ("table", [name]) => TableName::parse(name).map_err(Error::from).and_then(|table| {
                session.read_named(&table, &call.named.iter().cloned().collect(), streaming)
            }),
            ("table_changes", _) => {
                change_feed(call).and_then(|(table, options)| session.read_named(&table, &options, streaming))
            }
            ("event_log", _) => session
                .datasets()
                .and_then(|it| it.event_log(session.caller(), call))
                .map(DataFrame::into_relation),
            _ => definition_of(call).and_then(|it| session.read_path(&call.name, &it, streaming)),
        })
    }
}

/// A table function reads a format. Its one unnamed argument is the path, and the others are options.
fn definition_of(call: &TableCall) -> Result<Definition> {
    let name = &call.name;
    let (format, has_path) = match name.as_str() {
        "read_files" => ("read_files", true),
        "cloud_files" => ("cloudfiles", true),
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
