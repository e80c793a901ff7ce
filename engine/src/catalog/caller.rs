//! A session, as its catalog sees it.

use std::sync::Arc;

use tailrace_sql::Query;
use tailrace_sql::catalog::{FunctionDefinition, NewView, Policy, Structure};
use tailrace_sql::edit::{Edit, TableName};
use uuid::Uuid;

use super::{Definition, Origin, Right, Setting, View};
use crate::connector::{Format, Options};
use crate::{DataFrame, Result, SaveMode, Session};

/// The session that asks a [`Catalog`](super::Catalog). What takes a [`Definition`] here checks no privilege.
#[derive(Clone, Copy)]
pub struct Caller<'a>(pub(crate) &'a Session);

impl<'a> Caller<'a> {
    /// The session, which checks privileges as it does for its user.
    pub fn session(self) -> &'a Session {
        self.0
    }

    /// Whose rights count: the session's user, or the owner of the view or function that is being resolved.
    pub fn authority(self) -> &'a str {
        self.0.authority()
    }

    /// The stored view, function or policy that is being resolved, if any.
    pub fn origin(self) -> Option<&'a Origin> {
        self.0.origin().map(|(origin, _)| origin)
    }

    /// The catalog, schema and time zone in force.
    pub fn setting(self) -> Setting {
        self.0.setting()
    }

    /// Makes a schema the one in use.
    pub fn use_schema(self, catalog: &str, schema: &str) {
        self.0.use_schema(catalog, schema);
    }

    /// The names of the session's temporary views.
    pub fn temporary_views(self) -> Vec<String> {
        self.0.temporary().relations.keys().cloned().collect()
    }

    /// The names of the session's temporary functions.
    pub fn temporary_functions(self) -> Vec<String> {
        self.0.temporary().functions.keys().cloned().collect()
    }

    /// The structure of a table that is not the catalog's: a path, or a temporary view.
    pub fn structure_outside(self, table: &TableName) -> Result<Option<Structure>> {
        match table {
            TableName::Path { format, path } => {
                self.0.require(Right::ReadFiles)?;
                self.structure(&Definition::at(format, path)).map(Some)
            }
            TableName::Named(name) if self.0.temporary_relation(name).is_some() => {
                Ok(Some(Structure::of(&self.0.read_named(table, &Options::default(), false)?.schema())))
            }
            TableName::Named(_) => Ok(None),
        }
    }

    /// What a table records of itself.
    pub fn structure(self, table: &Definition) -> Result<Structure> {
        Ok(self.0.open(table, false)?.0.structure())
    }

    /// The session's format of this name.
    pub fn format(self, name: &str) -> Result<Arc<dyn Format>> {
        self.0.format(name)
    }

    /// Fails unless the caller may both read and write by path.
    pub fn require_any_file(self) -> Result<()> {
        self.0.require_any_file()
    }

    /// The rows of a statement's query.
    pub fn rows_of(self, query: &Query) -> Result<DataFrame> {
        Ok(DataFrame::new(self.0.clone(), self.0.resolve(query)?))
    }

    /// Makes or changes a Delta table. `rows` are those of a new one.
    pub fn edit(self, table: &Definition, edit: &Edit, rows: Option<&DataFrame>) -> Result<()> {
        self.0.edit_at(table, edit, rows, None).map(drop)
    }

    /// Writes rows that have a table's columns.
    pub fn write(self, table: Definition, rows: &DataFrame, mode: SaveMode) -> Result<()> {
        rows.write().mode(mode).save_at(table)
    }

    /// Resolves a new view as its readers will.
    pub fn define_view(self, origin: &Origin, view: &NewView) -> Result<View> {
        self.0.on_behalf_of(origin, |session| Ok(session.define_view(view)?.0))
    }

    /// Resolves a function as its callers will, and gives the type of its result unless that is a table.
    pub fn check_function(self, origin: &Origin, function: &FunctionDefinition) -> Result<Option<String>> {
        let routine =
            self.0.on_behalf_of(origin, |session| session.resolve_function(&origin.name, function, 0))?;
        Ok(routine.data_type().map(tailrace_sql::types::type_ddl))
    }

    /// Fails unless `policy` can be applied to a table of this structure.
    pub fn check_policy(self, origin: &Origin, policy: &Policy, structure: &Structure) -> Result<()> {
        let rows = self.0.create_data_frame(structure.schema()?.into(), Vec::new())?.into_relation();
        self.0.apply_policy(&rows, origin, policy, Vec::new()).map(drop)
    }

    /// The time, in microseconds since the Unix epoch.
    pub fn now_micros(self) -> i64 {
        self.0.environment().clock.now_micros()
    }

    /// An id that nothing else has.
    pub fn new_id(self) -> Uuid {
        self.0.environment().new_id()
    }
}
