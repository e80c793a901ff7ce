//! The database's file, and its transactions.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, Transaction, TransactionBehavior};
use tailrace_engine::{Error, ErrorKind, Result};

use crate::database::Database;

/// The version of `schema.sql`, and of the JSON in it.
pub(crate) const VERSION: i64 = 1;
const SCHEMA: &str = include_str!("schema.sql");
/// No transaction waits for anything but the disk, so only a process that is paused holds the lock this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Store {
    /// Without one, the catalog is in memory.
    file: Option<PathBuf>,
    connections: Mutex<Connections>,
}

#[derive(Default)]
struct Connections {
    /// A new catalog, which stands in for a file that is not there yet.
    memory: Option<Connection>,
    file: Option<Connection>,
}

impl Store {
    pub(crate) fn at(file: Option<PathBuf>) -> Self {
        Self { file, connections: Mutex::default() }
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(Database<'_>) -> Result<T>) -> Result<T> {
        let connections = &mut *self.connections.lock();
        if let Some(file) = self.file.as_deref().filter(|file| is_there(file)) {
            let transaction =
                self.begin(self.connect(&mut connections.file, file)?, TransactionBehavior::Deferred)?;
            if self.is_made(&transaction)? {
                return look(self.database(&transaction));
            }
        }
        look(self.database(self.in_memory(&mut connections.memory)?))
    }

    /// Makes all of a change or none. While there is no file it is tried first, so that one that fails or changes
    /// nothing makes no file.
    pub(crate) fn write<T>(&self, change: impl Fn(Database<'_>) -> Result<T>) -> Result<T> {
        let connections = &mut *self.connections.lock();
        let Some(file) = &self.file else {
            return self.commit(self.in_memory(&mut connections.memory)?, change);
        };
        if !is_there(file) {
            let trial =
                self.begin(self.in_memory(&mut connections.memory)?, TransactionBehavior::Immediate)?;
            let (before, outcome) = (trial.total_changes(), change(self.database(&trial))?);
            if trial.total_changes() == before {
                return Ok(outcome);
            }
            file.parent().map_or(Ok(()), make_folder).map_err(|error| self.failed(error))?;
        }
        self.commit(self.connect(&mut connections.file, file)?, change)
    }

    fn commit<T>(
        &self,
        connection: &mut Connection,
        change: impl Fn(Database<'_>) -> Result<T>,
    ) -> Result<T> {
        let transaction = self.begin(connection, TransactionBehavior::Immediate)?;
        if !self.is_made(&transaction)? {
            transaction.execute_batch(SCHEMA).map_err(|error| self.failed(error))?;
        }
        let outcome = change(self.database(&transaction))?;
        transaction.commit().map_err(|error| self.failed(error)).map(|()| outcome)
    }

    fn begin<'a>(&self, connection: &'a mut Connection, how: TransactionBehavior) -> Result<Transaction<'a>> {
        connection.transaction_with_behavior(how).map_err(|error| self.failed(error))
    }

    fn database<'a>(&'a self, connection: &'a Connection) -> Database<'a> {
        Database { connection, store: self }
    }

    /// False while the file is empty, as a process that died in its first statement leaves it.
    fn is_made(&self, connection: &Connection) -> Result<bool> {
        match connection.pragma_query_value(None, "user_version", |row| row.get(0)) {
            Ok(0) => Ok(false),
            Ok(VERSION) => Ok(true),
            Ok(newer) => Err(self
                .failed(format!("its format is version {newer}, from a newer Tailrace; upgrade this one"))),
            Err(error) => Err(self.failed(error)),
        }
    }

    fn connect<'a>(&self, slot: &'a mut Option<Connection>, file: &Path) -> Result<&'a mut Connection> {
        let open = || {
            let connection = Connection::open(file)?;
            connection.busy_timeout(PATIENCE)?;
            // `EXTRA` also syncs the deletion of the journal, which is the commit.
            connection
                .execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA")
                .map(|()| connection)
        };
        self.opened(slot, open)
    }

    fn in_memory<'a>(&self, slot: &'a mut Option<Connection>) -> Result<&'a mut Connection> {
        self.opened(slot, || {
            let connection = Connection::open_in_memory()?;
            connection
                .execute_batch("PRAGMA foreign_keys = ON")
                .and_then(|()| connection.execute_batch(SCHEMA))?;
            Ok(connection)
        })
    }

    fn opened<'a>(
        &self,
        slot: &'a mut Option<Connection>,
        open: impl FnOnce() -> rusqlite::Result<Connection>,
    ) -> Result<&'a mut Connection> {
        let connection = slot.take().map_or_else(open, Ok).map_err(|error| self.failed(error))?;
        Ok(slot.insert(connection))
    }

    pub(crate) fn failed(&self, problem: impl std::fmt::Display) -> Error {
        let place = self.file.as_ref().map_or("in memory".into(), |file| file.display().to_string());
        Error::new(ErrorKind::Storage, format!("cannot use the catalog {place}: {problem}"))
    }
}

/// If that cannot be told, opening it says why.
fn is_there(file: &Path) -> bool {
    file.try_exists().unwrap_or(true)
}

/// SQLite syncs the folder of its file, and this syncs those above it.
pub(crate) fn make_folder(folder: &Path) -> std::io::Result<()> {
    let missing = folder.ancestors().take_while(|above| !above.exists()).count();
    fs::create_dir_all(folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(|above| fs::File::open(above)?.sync_all())
}
