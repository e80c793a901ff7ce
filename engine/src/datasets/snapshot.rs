//! One version of a table that knows its past.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use tailrace_sql::catalog::Structure;

use crate::connector::{Output, Table};
use crate::{Result, Session};

/// One version of a table.
pub trait Snapshot: Send + Sync {
    /// A text that no other version of any table has.
    fn id(&self) -> String;

    /// What was asked for: the table, its columns and any version. Two that agree in it differ only in when they were taken.
    fn request(&self) -> String;

    /// Its rows, which stay as they are whatever becomes of the table.
    fn rows(&self) -> Arc<dyn Table>;

    /// Whether no commit since the version of that id has changed a row.
    fn has_rows_of(&self, id: &str) -> Result<bool>;

    /// How it differs from the version of that id. `None` if that cannot be told any more, or is another table's.
    fn since(&self, id: &str) -> Result<Option<Difference>>;

    /// The note of the [`rewrite`](Self::rewrite) that gave it its rows, unless something else has changed them since.
    fn note(&self) -> Result<Option<String>>;

    /// Makes this version durable, if its writer died before it could.
    fn settle(&self) -> Result<()>;

    /// Writes the files of the next version, which no reader sees yet.
    fn rewrite(&self, session: &Session, rewrite: Rewrite) -> Result<Commit>;
}

/// Commits a version. It fails if another writer has taken that, and after any other failure it may have had its effect.
pub type Commit = Box<dyn FnOnce() -> Result<()>>;

/// Two versions of a table, in three parts. A row that was only moved to another file may be both added and removed.
#[derive(Clone)]
pub struct Difference {
    /// The rows of both.
    pub kept: Arc<dyn Table>,
    /// Those of the later one alone, if there are any.
    pub added: Option<Arc<dyn Table>>,
    /// Those of the earlier one alone, if there are any.
    pub removed: Option<Arc<dyn Table>>,
    /// If some were removed, the stored size of those and the added ones, and that of the later version.
    pub changed_and_all_bytes: (u64, u64),
}

/// A change to a table that is all one commit.
pub struct Rewrite {
    /// The rows that go.
    pub removal: Removal,
    /// The rows that come.
    pub rows: Output,
    /// Their columns.
    pub schema: SchemaRef,
    /// What the commit is to record for [`Snapshot::note`].
    pub note: String,
}

/// The rows that a [`Rewrite`] takes out. A batch here has some of the table's columns, by name.
pub enum Removal {
    /// All, and the table gets this definition.
    All(Structure),
    /// Every row that equals one of these.
    Every(Vec<RecordBatch>),
    /// One row for each of these. It is an error if there is none.
    OneOfEach(Vec<RecordBatch>),
}
