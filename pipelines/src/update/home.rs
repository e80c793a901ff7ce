//! The table in whose folder an update has its lock and its journal: a pipeline's event log, or a dataset that stands alone.

use tailrace_engine::catalog::Definition;
use tailrace_engine::connector::FileLock;
use tailrace_engine::{Error, ErrorKind, Result, Session};
use tailrace_sql::catalog::Name;
use tailrace_sql::pipeline::Keeper;

use super::journal::Journal;
use crate::events::{EventLog, log_table};
use crate::folders::Folders;
use crate::graph::Graph;

pub(super) struct Home {
    /// That of the pipeline, or of the dataset.
    pub(super) name: String,
    session: Session,
    table: Name,
    is_log: bool,
    /// Once the table is there.
    pub(super) folders: Option<Folders>,
    _lock: Option<FileLock>,
}

impl Home {
    /// It takes the lock if the table is there, and makes no table.
    pub(super) fn find(graph: &Graph) -> Result<Self> {
        let (name, table, is_log) = match &graph.keeper {
            Keeper::Pipeline(name) => (name.last().to_owned(), log_table(name)?.object.name, true),
            Keeper::Statement { .. } => (graph.nodes[0].title.clone(), graph.nodes[0].name.clone(), false),
        };
        let mut home =
            Self { name, session: graph.session.clone(), table, is_log, folders: None, _lock: None };
        if let Some(table) = home.definition()? {
            let folders = Folders::of(graph.session.caller(), &table)?;
            (home._lock, home.folders) = (home.lock(&folders)?, Some(folders));
        }
        Ok(home)
    }

    /// Makes a pipeline's log if this is its first update.
    pub(super) fn make(&mut self, graph: &Graph) -> Result<()> {
        if let (None, Keeper::Pipeline(name)) = (&self.folders, &graph.keeper) {
            self.session.caller().create_dataset(log_table(name)?)?;
            *self = Self::find(graph)?;
        }
        Ok(())
    }

    pub(super) fn journal(&self) -> Result<Journal> {
        self.folders.as_ref().map_or_else(|| Ok(Journal::default()), Journal::read)
    }

    pub(super) fn store(&self, events: &EventLog) {
        let log = |table: Definition| {
            if self.is_log {
                Some(table)
            } else {
                Folders::of(self.session.caller(), &table).ok()?.events().ok()
            }
        };
        self.definition().ok().flatten().and_then(log).iter().for_each(|table| events.store(table));
    }

    fn definition(&self) -> Result<Option<Definition>> {
        Ok(self.session.caller().dataset(&self.table)?.map(|kept| kept.definition))
    }

    /// A bucket has no locks. There, checkpoints and conditional commits still keep two updates from repeating a row.
    fn lock(&self, folders: &Folders) -> Result<Option<FileLock>> {
        let Some(path) = folders.lock()?.local_path() else { return Ok(None) };
        let failed =
            |error| Error::new(ErrorKind::Storage, format!("cannot lock {}: {error}", path.display()));
        FileLock::try_exclusive(&path).map_err(failed)?.map(Some).ok_or_else(|| {
            let message = format!("another update of `{}` is running; wait for it, or stop it", self.name);
            Error::new(ErrorKind::ConcurrentRun, message)
        })
    }
}
