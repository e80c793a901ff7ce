//! A session, as the keeper of datasets sees it. What takes a [`Definition`] here checks no privilege.

use std::sync::{Arc, Weak};

use arrow::datatypes::SchemaRef;
use tailrace_sql::catalog::{Name, NewTable};
use tailrace_sql::edit::TableName;
use tailrace_sql::pipeline::Schedule;
use tailrace_sql::{Query, Relation, Statement};

use super::{Extent, Kept, Overlay, Snapshot};
use crate::catalog::{Access, Caller, Definition, Origin};
use crate::connector::{Options, Output, Sink, SinkRequest, WriteMode};
use crate::exec::Workers;
use crate::{DataFrame, Result, Session};

impl Caller<'_> {
    /// Another session, which starts as this one is now. It has no query and no listener.
    pub fn fork(self) -> Session {
        self.0.fork(self.0.user(), None)
    }

    /// The same for a user, with no temporary name: those would let this one change what the other's SQL means.
    pub fn fork_as(self, user: &str) -> Session {
        let fork = self.0.fork(user, None);
        std::mem::take(&mut *fork.temporary());
        fork
    }

    /// One in which to resolve the view `title` for `reader`, with its overlay and its place for schemas.
    pub fn fork_within(self, reader: Caller<'_>, title: &str) -> Session {
        let fork = self.0.fork(self.0.user(), Some(reader.0));
        reader.0.note_zone(title, &fork.setting().time_zone);
        fork.keep_schemas(reader.0.settings().schema_root);
        fork
    }

    /// A text of all the time zones that have gone into the session's plans, which do not show them.
    pub fn zones(self) -> String {
        self.0.zones()
    }

    /// Has the session and its later forks look names up in `overlay` first, while that lives.
    pub fn overlay(self, overlay: Weak<dyn Overlay>) {
        self.0.set_overlay(overlay);
    }

    /// Where the session's streams keep the schemas that they infer. With none, they are only looked at, and not run.
    pub fn keep_schemas(self, folder: Option<String>) {
        self.0.keep_schemas(folder);
    }

    /// The session's number of threads, and its budget for state in bytes.
    pub fn resources(self) -> (usize, usize) {
        let settings = self.0.settings();
        (settings.threads, settings.state_memory_bytes)
    }

    /// Runs a statement.
    pub fn run(self, statement: Statement) -> Result<DataFrame> {
        self.0.run(statement)
    }

    /// The rows of a query that is stored as part of an object.
    pub fn stored_rows(self, origin: &Origin, query: &Query) -> Result<DataFrame> {
        Ok(self.frame(self.0.on_behalf_of(origin, |owner| owner.resolve(query))?.under(self.0.dialect())))
    }

    /// A DataFrame of the session.
    pub fn frame(self, rows: Relation) -> DataFrame {
        DataFrame::new(self.0.clone(), rows)
    }

    /// Runs `work` on a stack that the deepest plan fits.
    pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        Workers::with_deep_stack(work)
    }

    /// The dataset of this name, if there is one. It fails if that is something else, or the caller does not manage it.
    pub fn dataset(self, name: &Name) -> Result<Option<Kept>> {
        self.0.ask(|catalog, caller| catalog.dataset(caller, name))
    }

    /// Every dataset that the caller manages.
    pub fn datasets(self) -> Result<Vec<Kept>> {
        self.0.ask(|catalog, caller| catalog.datasets(caller))
    }

    /// Makes a dataset's table.
    pub fn create_dataset(self, table: NewTable) -> Result<()> {
        self.0.ask(|catalog, caller| catalog.create_table(caller, table, None))
    }

    /// Gives a dataset what the catalog holds of this. True if it keeps a filter or a mask that this lacks.
    pub fn redeclare(self, table: &NewTable, extent: Extent) -> Result<bool> {
        self.0.ask(|catalog, caller| catalog.redeclare(caller, table, extent))
    }

    /// Changes the schedule of a dataset that stands alone.
    pub fn reschedule(self, name: &Name, schedule: Option<&Schedule>) -> Result<()> {
        self.0.ask(|catalog, caller| catalog.reschedule(caller, name, schedule))
    }

    /// Where a table is that the caller may read.
    pub fn definition_of(self, name: &Name) -> Result<Definition> {
        Ok(self.0.locate_table(&TableName::Named(name.clone()), Access::Read)?.0)
    }

    /// A table's rows, whatever it hides.
    pub fn read(self, table: &Definition) -> Result<DataFrame> {
        self.0.read().from_table(self.0.open(table, false)?.0)
    }

    /// A table as it is now, if its format knows versions.
    pub fn snapshot(self, table: &Definition) -> Result<Option<Arc<dyn Snapshot>>> {
        self.0.open(table, false)?.0.snapshot()
    }

    /// The sink that writes rows of these columns to a table.
    pub fn sink(
        self,
        table: &Definition,
        schema: SchemaRef,
        mode: WriteMode,
        options: &Options,
    ) -> Result<Box<dyn Sink>> {
        self.0.format(&table.format)?.sink(&SinkRequest {
            session: self.0,
            format: &table.format,
            path: table.path().map(|path| self.0.locate(path)).transpose()?,
            schema,
            options,
            partition_by: &[],
            mode,
            query_name: None,
            is_table: true,
            plan: None,
        })
    }

    /// The rows of a query, as a sink gets them.
    pub fn output(self, rows: &DataFrame) -> Result<Output> {
        Ok(Output::new(vec![rows.rows()?], self.0.workers()))
    }

    /// Writes the rows of a query to a sink, as one batch.
    pub fn write_to(self, sink: &mut dyn Sink, rows: &DataFrame) -> Result<()> {
        rows.write_once(sink)
    }
}
