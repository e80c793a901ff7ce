//! What the source stores: its offsets, the contents of its slices, and the columns that it last read by.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailrace_engine::connector::SourceMemory;
use tailrace_engine::{Error, ErrorKind, Result};

use crate::delta::shape::{Leaf, Shape};

/// The version of all three.
const FORMAT_VERSION: u8 = 1;
const COLUMNS_KEY: &str = "columns";

/// A place in a table's history, spelled as Spark's offsets are. A slice's contents are the one at which it starts.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Cursor {
    source_version: u8,
    #[serde(rename = "reservoirId")]
    pub(super) table_id: String,
    /// The version that is being read, or is the next to be.
    #[serde(rename = "reservoirVersion")]
    pub(super) version: u64,
    /// The last of its files that has been read, or -1.
    index: i64,
    /// Whether those are all the table's files at that version, and not those of its commit.
    #[serde(rename = "isStartingVersion")]
    pub(super) is_snapshot: bool,
}

impl Cursor {
    /// Before the first file of a commit, or of a snapshot.
    pub(super) fn before(table_id: &str, version: u64, is_snapshot: bool) -> Self {
        Self {
            source_version: FORMAT_VERSION,
            table_id: table_id.to_owned(),
            version,
            index: -1,
            is_snapshot,
        }
    }

    pub(super) fn read(stored: &Value) -> Result<Self> {
        of_this_release(stored, "sourceVersion")
    }

    pub(super) fn files_read(&self) -> usize {
        usize::try_from(self.index.saturating_add(1)).unwrap_or(0)
    }

    pub(super) fn after_files(self, count: usize) -> Self {
        Self { index: count as i64 - 1, ..self }
    }
}

/// The columns by which the last committed batch was read.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct KnownColumns {
    version: u8,
    pub(super) table_id: String,
    pub(super) leaves: Vec<Leaf>,
    pub(super) reads_changes: bool,
}

impl KnownColumns {
    pub(super) fn of(shape: &Shape, reads_changes: bool) -> Self {
        Self {
            version: FORMAT_VERSION,
            table_id: shape.table_id.clone(),
            leaves: shape.leaves(),
            reads_changes,
        }
    }

    pub(super) fn recall(memory: &SourceMemory) -> Result<Option<Self>> {
        let stored = memory.get([COLUMNS_KEY])?.pop().flatten();
        stored
            .map(|it| of_this_release(&serde_json::from_slice(&it).unwrap_or_default(), "version"))
            .transpose()
    }

    pub(super) fn remember(&self, memory: &SourceMemory) -> Result<()> {
        memory.put([(COLUMNS_KEY, serde_json::to_vec(self).map_err(Error::external)?)])
    }
}

fn of_this_release<T: DeserializeOwned>(stored: &Value, version_key: &str) -> Result<T> {
    T::deserialize(stored).ok().filter(|_| stored[version_key] == FORMAT_VERSION).ok_or_else(|| {
        let message = format!(
            "the checkpoint's record {stored} was not written by this release's Delta source; \
             upgrade Tailrace, or use a new checkpoint location"
        );
        Error::new(ErrorKind::Checkpoint, message)
    })
}
