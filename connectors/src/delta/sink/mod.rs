//! The Delta sink.
//!
//! # Invariants
//! 1. Every batch of a stream, even an empty one, is one commit, whose `txn` is (query id, batch id).
//! 2. A commit is a put-if-absent of the version after the [`Head`], and the head accounts for every version up to
//!    its own. So no commit lands on a table whose `txn` or definition we have not seen.
//! 3. Staged files are published only to the columns, partitioning and constraints that they were checked against.
//! 4. A batch that replaces rows by key is published only as the version after the one in which it looked for them.
//!    An overwrite that reads the table is published only as the version after the one that the sink opened.

mod compact;
mod definition;
pub(super) mod edit;
mod head;
mod rules;
mod settings;
mod skipping;
pub(super) mod spelling;
mod statistics;
mod upsert;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tailrace_engine::connector::{Background, BatchId, Output, Resume, Run, Sink, SinkRequest, Staged};
use tailrace_engine::{Error, ErrorKind, Result};

use super::actions::{Entry, Identity};
use crate::data_files::{Attempt, DataFile, Leftovers, all_exist, discard};
use crate::record::read_record;
use compact::Compactor;
use head::Head;
use settings::Settings;
use upsert::Replaced;

/// How many races for the next version one commit may lose.
const MAX_LOST_RACES: usize = 100;

pub(super) struct DeltaSink {
    settings: Settings,
    attempt: Attempt,
    /// The table as of the last commit seen, once the sink is open.
    head: Option<Head>,
    leftovers: Leftovers,
    compactor: Compactor,
    /// It may clean the log up, so it is dropped, which waits for it, before the sink reads the log.
    log_checkpoint: Option<Background<()>>,
}

/// The record of a staged batch. The variant's name is its format version.
#[derive(Serialize, Deserialize)]
enum Record {
    #[serde(rename = "delta/1")]
    V1 {
        shape: u64,
        files: Vec<DataFile>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replaced: Option<Replaced>,
    },
}

impl Record {
    fn of(staged: &Staged) -> Result<Option<Self>> {
        read_record("delta", staged)
    }
}

impl DeltaSink {
    pub(super) fn new(request: &SinkRequest<'_>) -> Result<Self> {
        Ok(Self {
            settings: Settings::new(request)?,
            attempt: Attempt::default(),
            head: None,
            leftovers: Leftovers::default(),
            compactor: Compactor::default(),
            log_checkpoint: None,
        })
    }

    fn holds(&self, batch: BatchId) -> bool {
        self.head.as_ref().is_some_and(|head| head.published >= Some(self.settings.tag(batch)))
    }

    fn commit(
        &mut self,
        batch: BatchId,
        shape: u64,
        files: &[DataFile],
        replaced: Option<&Replaced>,
    ) -> Result<()> {
        let (settings, attempt) = (&self.settings, self.attempt.at(batch));
        let (log, head) = (&settings.log, self.head.as_mut().ok_or_else(not_open)?);
        head.reload_if_replaced(settings, attempt.query_id)?;
        for _ in 0..MAX_LOST_RACES {
            head.check_shape(shape, batch)?;
            if !head.can_replace(replaced) {
                let message = format!(
                    "another writer changed Delta table {} while batch {batch} replaced rows in it; \
                     start the query again, and the batch runs again",
                    log.table
                );
                return Err(Error::new(ErrorKind::Storage, message));
            }
            if head.commit(log, entry(settings, head, &attempt, files, replaced))? {
                head.published = Some(settings.tag(batch));
                if settings.replaces() {
                    let columns = &head.definition.partition_columns;
                    head.files = files.iter().map(|file| Identity::of_staged(file, columns)).collect();
                }
                self.checkpoint_log_if_due();
                return Ok(());
            }
            if settings.reads_table && settings.replaces() {
                let message = format!(
                    "another writer changed Delta table {} while this write, which reads it, was to replace it; \
                     nothing was written, so run it again",
                    log.table
                );
                return Err(Error::new(ErrorKind::ConcurrentRun, message));
            }
            self.log_checkpoint = None;
            head.catch_up(settings, attempt.query_id)?;
        }
        let message = format!(
            "other writers took the next version of Delta table {} {MAX_LOST_RACES} times in a row; \
             start the query again when the table is less busy",
            log.table
        );
        Err(Error::new(ErrorKind::Storage, message))
    }

    /// It takes longer as the table grows, so no batch waits for it, and two never run at once.
    fn checkpoint_log_if_due(&mut self) {
        if let Some(Head { version: Some(version), definition, .. }) = &self.head
            && definition.is_checkpoint_due(*version, self.settings.mode)
            && self.log_checkpoint.as_mut().is_none_or(Background::has_ended)
        {
            self.log_checkpoint = Some(self.settings.log.checkpoint_in_background(*version));
        }
    }

    /// A failure costs no row, so it is only a warning.
    fn compact_if_due(&mut self, batch: BatchId, added: &[DataFile]) {
        let Some(head) = &mut self.head else { return };
        if !self.compactor.is_due(&self.settings, head, added) {
            return;
        }
        self.log_checkpoint = None;
        match self.compactor.compact(&self.settings, head, &self.attempt.at(batch)) {
            Ok(true) => self.checkpoint_log_if_due(),
            Ok(false) => {}
            Err(error) => {
                tracing::warn!("batch {batch} is committed, but its table was not compacted: {error}")
            }
        }
    }
}

fn entry(
    settings: &Settings,
    head: &Head,
    attempt: &Attempt,
    files: &[DataFile],
    replaced: Option<&Replaced>,
) -> Entry {
    let partition_columns = &head.definition.partition_columns;
    let mut entry = head.entry(settings.commit_info(partition_columns, attempt));
    if let Some(app_id) = settings.app_id(attempt.query_id) {
        entry.transaction(&app_id, settings.tag(BatchId(attempt.batch)));
    }
    head.files
        .iter()
        .chain(replaced.into_iter().flat_map(|it| &it.files))
        .for_each(|file| entry.remove(file));
    files.iter().for_each(|file| entry.add(file, partition_columns));
    entry
}

impl Sink for DeltaSink {
    fn description(&self) -> String {
        format!("DeltaSink[{}]", self.settings.log.table)
    }

    fn open(&mut self, run: &Run<'_>) -> Result<Resume> {
        let table = &self.settings.log.table;
        table.require_conditional_writes()?;
        self.attempt = Attempt::of(run);
        let head = self.head.insert(Head::load(&self.settings, run.query_id)?);
        if !self.settings.is_stream() {
            return Ok(Resume::Publish);
        }
        let resume = run.resume_from(&format!("Delta table {table}"), head.published, |staged| {
            match Record::of(staged)? {
                Some(Record::V1 { shape, files, replaced })
                    if shape == head.shape && head.can_replace(replaced.as_ref()) =>
                {
                    all_exist(table, &files)
                }
                _ => Ok(false),
            }
        })?;
        self.leftovers = Leftovers::find(table, run)?;
        Ok(resume)
    }

    fn stage(&mut self, batch: BatchId, output: &mut Output) -> Result<Staged> {
        if !self.settings.is_stream() && self.holds(batch) {
            return Ok(Staged::Null);
        }
        let (settings, attempt) = (&self.settings, self.attempt.at(batch));
        let head = self.head.as_mut().ok_or_else(not_open)?;
        let (shape, touched) = (head.shape, head.touched(settings)?);
        let mut files = head.layout.write(&attempt, output, &|rows| {
            let rows = head.conformer.apply(rows)?;
            touched.iter().try_for_each(|touched| touched.add(&rows)).map(|()| rows)
        })?;
        head.check_partition_values(&files).inspect_err(|_| discard(&head.layout.folder, &files))?;
        let mut replaced = None;
        if let Some(touched) = touched.filter(|_| !files.is_empty()) {
            self.log_checkpoint = None;
            head.reload_if_replaced(settings, attempt.query_id)?;
            head.catch_up(settings, attempt.query_id)?;
            head.check_shape(shape, batch)?;
            replaced =
                Some(touched.replace(&settings.log, head.version, &head.layout, &attempt, &mut files)?);
        }
        Ok(json!(Record::V1 { shape, files, replaced }))
    }

    fn publish(&mut self, batch: BatchId, staged: &Staged) -> Result<()> {
        let is_held = self.holds(batch);
        let Some(Record::V1 { shape, files, replaced }) = Record::of(staged)? else {
            let foreign =
                Error::new(ErrorKind::Checkpoint, "the last batch was not staged by the delta sink");
            return if is_held { Ok(()) } else { Err(foreign) };
        };
        if !is_held {
            self.commit(batch, shape, &files, replaced.as_ref()).inspect_err(|error| {
                // A batch write that was refused is never resumed. After a storage error it may have been committed.
                if !self.settings.is_stream() && error.kind() != ErrorKind::Storage {
                    discard(&self.settings.log.table, &files);
                }
            })?;
        }
        let log = &self.settings.log;
        self.leftovers.remove(batch, &files, || {
            self.log_checkpoint = None;
            Ok(log.live_files(&*log.snapshot(None)?)?.into_iter().map(|file| file.path).collect())
        })?;
        self.compact_if_due(batch, &files);
        Ok(())
    }
}

fn not_open() -> Error {
    Error::new(ErrorKind::Internal, "the delta sink was used before it was opened")
}
