//! The offset log and the commit log, which together decide where a query resumes.
//!
//! # Invariants
//! 1. `offsets/N` is durable before batch N runs and never changes, so a replay sees the same input.
//! 2. `commits/N` holds or names batch N's state changes and staged output, all durable. Until it appears,
//!    N starts again from the state of N-1.
//! 3. The offset log leads the commit log by at most one batch. A wider gap is reported, never repaired.

mod envelope;
mod fence;
mod records;

use std::marker::PhantomData;

use bytes::Bytes;

pub(crate) use envelope::{Record, read, seal};
pub(crate) use fence::{Fence, lock_folder};
pub use records::{
    BatchId, ColumnRecord, Commit, Encoding, OperatorRecord, Plan, SourceRecord, TableRecord, Watermark,
};
pub(crate) use records::{CommitEntry, Metadata};

use crate::{Error, Location, Result};

/// A record that belongs to one batch.
pub(crate) trait Entry: Record {
    fn batch(&self) -> BatchId;
}

/// A folder with a file for each batch.
#[derive(Clone)]
pub(crate) struct Log<E> {
    folder: Location,
    entries: PhantomData<fn() -> E>,
}

impl<E: Entry> Log<E> {
    pub(crate) fn new(folder: Location) -> Self {
        Self { folder, entries: PhantomData }
    }

    pub(crate) fn folder(&self) -> &Location {
        &self.folder
    }

    pub(crate) fn file(&self, batch: BatchId) -> Result<Location> {
        self.folder.join(&batch.to_string())
    }

    /// Fails with [`Error::AlreadyExists`] if another run has logged this batch.
    pub(crate) fn append(&self, entry: &E, payload: Bytes) -> Result<()> {
        create_once(&self.file(entry.batch())?, entry, payload)
    }

    pub(crate) fn read(&self, batch: BatchId) -> Result<(E, Bytes)> {
        let file = self.file(batch)?;
        let (entry, payload) = read::<E>(&file)?;
        if entry.batch() != batch {
            return Err(Error::damaged(file, format!("holds batch {}", entry.batch())));
        }
        Ok((entry, payload))
    }

    pub(crate) fn latest(&self) -> Result<Option<BatchId>> {
        Ok(numbered_files(&self.folder)?.pop().map(|file| BatchId(file.number)))
    }
}

/// Creates a file that must be new.
pub(crate) fn create_once<R: Record>(file: &Location, record: &R, payload: Bytes) -> Result<()> {
    file.create(seal(record, payload)?)
}

/// A file whose name is a number, or a number, a dash and more.
pub(crate) struct NumberedFile {
    pub(crate) number: u64,
    pub(crate) location: Location,
}

/// The numbered files in a folder, lowest first. Others, such as an editor's backups, are not ours.
pub(crate) fn numbered_files(folder: &Location) -> Result<Vec<NumberedFile>> {
    let numbered = folder.list()?.files.into_iter().filter_map(|file| {
        let number = file.location.name().split('-').next()?.parse().ok()?;
        Some(NumberedFile { number, location: file.location })
    });
    let mut files: Vec<_> = numbered.collect();
    files.sort_by(|a, b| (a.number, a.location.name()).cmp(&(b.number, b.location.name())));
    Ok(files)
}

/// Deletes the numbered files that `unwanted` picks.
pub(crate) fn delete_numbered(folder: &Location, unwanted: impl Fn(&NumberedFile) -> bool) -> Result<()> {
    folder.delete_all(numbered_files(folder)?.into_iter().filter(unwanted).map(|file| file.location))
}
