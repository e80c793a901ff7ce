//! The entry point of the library.

mod catalog;
mod edits;
mod environment;
mod functions;
mod settings;
mod statements;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parking_lot::{Mutex, RwLock};
use tailrace_checkpoint::Storage;
use tailrace_sql::datetime::TimeZone;
use tailrace_sql::{Dialect, Statement, UserFunctions};

pub(crate) use catalog::Definition;
use catalog::{Catalog, Entry, RowsTable};
pub use environment::{Clock, Environment};
pub(crate) use settings::{Settings, WatermarkPolicy};

use crate::connector::{Format, Location, Table};
use crate::exec::Workers;
use crate::query::Registry;
use crate::statestore::{STATE_STORE, StateStoreFormat};
use crate::{DataFrame, Error, Listener, ListenerId, Reader, Result, StreamingQuery};

/// Tables, formats, settings and running queries. Cheap to clone; clones share all of those, and sessions share nothing.
///
/// Its methods block. They may be called from any thread, inside a tokio runtime or not.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    environment: Environment,
    storage: Storage,
    settings: RwLock<Settings>,
    formats: RwLock<BTreeMap<String, Arc<dyn Format>>>,
    functions: UserFunctions,
    catalog: Mutex<Catalog>,
    queries: Registry,
}

impl Session {
    /// A session that knows no format yet but `statestore`.
    pub fn bare(environment: Environment) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            storage: environment.storage()?,
            environment,
            settings: RwLock::default(),
            formats: RwLock::new([(STATE_STORE.into(), Arc::new(StateStoreFormat) as _)].into()),
            functions: UserFunctions::default(),
            catalog: Mutex::default(),
            queries: Registry::default(),
        })))
    }

    /// Starts describing a table to read once.
    pub fn read(&self) -> Reader {
        Reader::new(self.clone(), false)
    }

    /// Starts describing a stream to read.
    pub fn read_stream(&self) -> Reader {
        Reader::new(self.clone(), true)
    }

    /// Runs statements, separated by semicolons, and gives the result of the last. See [`script`](Self::script).
    pub fn sql(&self, statements: &str) -> Result<DataFrame> {
        let statements = tailrace_sql::parse(statements)?;
        if statements.iter().rev().skip(1).any(Statement::is_query) {
            return Err(Error::invalid(
                "only the last statement may be a query, since the others' rows would go nowhere",
            ));
        }
        let last = statements.into_iter().try_fold(None, |_, statement| self.run(statement).map(Some))?;
        last.ok_or_else(|| Error::invalid("there is no SQL statement to run"))
    }

    /// Parses statements, and runs each when the iterator reaches it.
    ///
    /// A query gives a DataFrame, which has read nothing yet. Any other statement takes effect, and gives its
    /// report, which for most has no columns.
    pub fn script(&self, statements: &str) -> Result<impl Iterator<Item = Result<DataFrame>> + use<>> {
        let session = self.clone();
        Ok(tailrace_sql::parse(statements)?.into_iter().map(move |statement| session.run(statement)))
    }

    /// The table or view of this name, to read once. A view of a stream stays a stream.
    pub fn table(&self, name: &str) -> Result<DataFrame> {
        self.read().table(name)
    }

    /// A DataFrame of rows that are already in memory. Each batch has the columns of `schema`.
    pub fn create_data_frame(&self, schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<DataFrame> {
        self.read().from_table(Arc::new(RowsTable::new(&schema, &batches)?))
    }

    /// Gives a table a name in this session, in place of any table or view of that name.
    pub fn register_table(&self, name: &str, table: Arc<dyn Table>) -> Result<()> {
        self.0.catalog.lock().insert(name, Entry::Table(table));
        Ok(())
    }

    /// Makes a format available under a name, in place of any other of that name.
    pub fn register_format(&self, name: &str, format: Arc<dyn Format>) {
        self.0.formats.write().insert(name.to_lowercase(), format);
    }

    /// Changes a setting, for DataFrames made and queries started afterwards. An unknown name is an error.
    pub fn set(&self, name: &str, value: impl ToString) -> Result<()> {
        let value = value.to_string();
        if self.0.storage.set(name, &value)? { Ok(()) } else { self.0.settings.write().set(name, &value) }
    }

    /// The queries that are running.
    pub fn active_queries(&self) -> Vec<StreamingQuery> {
        self.0.queries.active()
    }

    /// Tells `listener` of every query's events from now on.
    pub fn add_listener(&self, listener: impl Listener + 'static) -> ListenerId {
        self.0.queries.add_listener(Arc::new(listener))
    }

    /// Stops telling a listener of events.
    pub fn remove_listener(&self, id: ListenerId) {
        self.0.queries.remove_listener(id);
    }

    /// Resolves a path, a mounted path, or the URL of a file or of a place in a bucket. It need not exist.
    pub fn locate(&self, path: &str) -> Result<Location> {
        Ok(self.0.storage.locate(path)?)
    }

    /// The session's time zone, which is UTC unless `spark.sql.session.timeZone` is set.
    pub fn time_zone(&self) -> TimeZone {
        self.0.settings.read().time_zone.clone()
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.0.storage
    }

    pub(crate) fn environment(&self) -> &Environment {
        &self.0.environment
    }

    pub(crate) fn settings(&self) -> Settings {
        self.0.settings.read().clone()
    }

    pub(crate) fn workers(&self) -> Workers {
        Workers { threads: self.0.settings.read().threads }
    }

    pub(crate) fn dialect(&self) -> Dialect {
        Dialect::new(self.time_zone()).with_functions(self.0.functions.clone())
    }

    pub(crate) fn queries(&self) -> &Registry {
        &self.0.queries
    }

    pub(crate) fn format(&self, name: &str) -> Result<Arc<dyn Format>> {
        let formats = self.0.formats.read();
        formats.get(&name.to_lowercase()).cloned().ok_or_else(|| {
            let remedy = match tailrace_sql::nearest(name, formats.keys().map(String::as_str)) {
                Some(nearest) => format!("did you mean '{nearest}'?"),
                None => format!("use one of {}", itertools::join(formats.keys(), ", ")),
            };
            Error::invalid(format!("unknown format '{name}'; {remedy}"))
        })
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
