//! The rejects table: a second sink, whose record is the second of a commit's staged ones.
//!
//! # Invariants
//! 1. The sink sees a query of its own, whose id says at which batch the table was turned on. Its batches, called
//!    writes here, count from 0. After the first, only a batch that rejects something makes one.
//! 2. A batch's rejects are published before its output. So when either's staged files have gone, the output is
//!    unpublished, and the batch can run again.
//! 3. If a batch runs again after its rejects were published, those stand and the new ones are thrown away.

use std::sync::Arc;
use std::thread;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use crossbeam_channel::{Receiver, bounded};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tailrace_checkpoint::{Checkpoint, Commit, Recovered};
use tailrace_sql::types::parse_schema;
use uuid::Uuid;

use crate::connector::{
    Location, Options, Output, Reject, Rejects, Resume, Run, Sink, SinkRequest, Split, Staged, WriteMode,
};
use crate::exec::{Workers, catch_panic};
use crate::operators::Counter;
use crate::{BatchId, Error, ErrorKind, OutputMode, Result, Session};

const COLUMNS: &str =
    "batch_id BIGINT, reason STRING, detail STRING, record STRING, source STRING, line BIGINT";
/// How many rows may wait for the table's writer.
const QUEUE_ROWS: usize = 256;
/// The writer takes this many rows at a time, or fewer if their text is this long.
const CHUNK_ROWS: usize = 8192;
const CHUNK_BYTES: usize = 16 << 20;

/// What a commit says of the table.
#[derive(Serialize, Deserialize)]
struct Record {
    table: String,
    id: Uuid,
    /// The last write so far.
    write: BatchId,
    /// The sink's record of it, or null if that was published before this commit.
    staged: Staged,
}

/// The record as it is stored. The variant's name is its format version, which rises with the Delta sink's.
#[derive(Serialize, Deserialize)]
enum Stored {
    #[serde(rename = "rejects/1")]
    V1(Record),
}

impl Record {
    fn of(commit: &Commit) -> Result<Option<Self>> {
        let unreadable = |error| {
            let message = format!("the checkpoint's record of its rejects table cannot be read: {error}");
            Error::new(ErrorKind::Checkpoint, format!("{message}; upgrade Tailrace"))
        };
        let stored = commit.staged.get(1).map(Stored::deserialize).transpose().map_err(unreadable)?;
        Ok(stored.map(|Stored::V1(record)| record))
    }
}

/// The rejects of the last commit, which a crash may have left unpublished.
pub(super) struct LastRejects {
    sink: Box<dyn Sink>,
    record: Record,
    /// Whether the table lacks them, and their files have gone.
    pub(super) are_lost: bool,
}

impl LastRejects {
    /// They belong in the table that their batch ran with, even if the query now has another `table`, or none.
    pub(super) fn find(
        session: &Session,
        table: Option<&Location>,
        recovered: &Recovered,
        checkpoint: &Checkpoint,
    ) -> Result<Option<Self>> {
        // A later plan is logged only after the batch was published.
        let Recovered { commit: Some(commit), pending: None } = recovered else { return Ok(None) };
        let Some(record) = Record::of(commit)?.filter(|record| !record.staged.is_null()) else {
            return Ok(None);
        };
        let run = Run {
            query_id: record.id,
            last_commit: Some((record.write, &record.staged)),
            ..Run::of(checkpoint)
        };
        let current = table.filter(|table| table.to_string() == record.table);
        let location = current.cloned().map_or_else(|| session.locate(&record.table), Ok);
        match location.and_then(|location| open_sink(session, &location, &run)) {
            Ok((sink, resume)) if current.is_some() || resume == Resume::Publish => {
                Ok(Some(Self { sink, record, are_lost: resume == Resume::RunAgain }))
            }
            Err(error) if current.is_some() || error.kind() == ErrorKind::Storage => Err(error),
            _ => {
                tracing::warn!("the former rejects table {} lacks batch {}", record.table, commit.batch);
                Ok(None)
            }
        }
    }

    pub(super) fn publish(mut self) -> Result<()> {
        self.sink.publish(self.record.write, &self.record.staged)
    }

    pub(super) fn misfit(&self) -> Error {
        misfit(&self.record.table)
    }
}

pub(super) struct RejectsTable {
    sink: Box<dyn Sink>,
    table: String,
    id: Uuid,
    next_write: BatchId,
    /// Whether the table already holds the rejects of the batch that runs next.
    holds_next: bool,
}

impl RejectsTable {
    /// Call it once the last commit is published.
    pub(super) fn open(
        session: &Session,
        location: &Location,
        checkpoint: &Checkpoint,
        recovered: &Recovered,
    ) -> Result<Self> {
        let (table, last) = (location.to_string(), recovered.commit.as_ref());
        let (id, next_write) = match last.map(Record::of).transpose()?.flatten() {
            Some(record) if record.table == table => (record.id, record.write.next()),
            _ => {
                let first_batch = last.map_or(0, |commit| commit.batch.next().0);
                let hash =
                    xxhash_rust::xxh3::xxh3_128_with_seed(checkpoint.query_id().as_bytes(), first_batch);
                (Uuid::from_u128(hash), BatchId(0))
            }
        };
        // Offered the next write with nothing staged, a sink can publish it only if it holds it already.
        let run = Run { query_id: id, last_commit: Some((next_write, &Staged::Null)), ..Run::of(checkpoint) };
        let (sink, resume) = open_sink(session, location, &run)?;
        let holds_next = resume == Resume::Publish;
        if holds_next && recovered.pending.is_none() {
            return Err(misfit(&table));
        }
        Ok(Self { sink, table, id, next_write, holds_next })
    }

    /// Runs a batch, staging on another thread what it rejects. Gives its result, and the record for its commit.
    pub(super) fn stage_during<T>(
        &mut self,
        batch: BatchId,
        count: Arc<Counter>,
        run: impl FnOnce(&Rejects) -> Result<T>,
    ) -> Result<(T, Staged)> {
        let (queue, waiting) = bounded(QUEUE_ROWS);
        let rejects = Rejects { queue, count };
        thread::scope(|scope| {
            let writer = Workers::thread("tailrace-rejects")
                .spawn_scoped(scope, || catch_panic(|| self.stage(batch, waiting)))
                .map_err(Error::external)?;
            let outcome = catch_panic(|| run(&rejects));
            // If the writer has gone, its own failure is the one to report.
            let _ = rejects.queue.send(None);
            let record = writer.join().map_err(|_| Error::internal("the writer of rejects panicked"))??;
            Ok((outcome?, json!(Stored::V1(record))))
        })
    }

    fn stage(&mut self, batch: BatchId, waiting: Receiver<Option<Reject>>) -> Result<Record> {
        let mut rejects = waiting.into_iter().map_while(|reject| reject).fuse().peekable();
        let (write, staged) = match self.next_write.previous() {
            _ if std::mem::take(&mut self.holds_next) => {
                rejects.for_each(drop);
                (self.next_write, Staged::Null)
            }
            Some(last) if rejects.peek().is_none() => (last, Staged::Null),
            _ => {
                let mut output = Output::new(vec![in_chunks(batch, rejects)], Workers { threads: 1 });
                let staged = self.sink.stage(self.next_write, &mut output)?;
                output.finish().map(|()| (self.next_write, staged))?
            }
        };
        self.next_write = write.next();
        Ok(Record { table: self.table.clone(), id: self.id, write, staged })
    }

    pub(super) fn publish(&mut self, commit: &Commit) -> Result<()> {
        let record = Record::of(commit)?.filter(|record| !record.staged.is_null());
        record.map_or(Ok(()), |record| self.sink.publish(record.write, &record.staged))
    }
}

fn schema() -> Result<SchemaRef> {
    Ok(Arc::new(parse_schema(COLUMNS)?))
}

fn open_sink(session: &Session, table: &Location, run: &Run<'_>) -> Result<(Box<dyn Sink>, Resume)> {
    let mut sink = session.format("delta")?.sink(&SinkRequest {
        session,
        format: "delta",
        path: Some(table.clone()),
        schema: schema()?,
        options: &Options::default(),
        partition_by: &[],
        mode: WriteMode::Stream(OutputMode::Append),
        query_name: None,
        is_table: false,
        plan: None,
    })?;
    match sink.open(run) {
        Ok(resume) => Ok((sink, resume)),
        // The sink's own words would name writes as if they were the query's batches.
        Err(error) if error.kind() == ErrorKind::Checkpoint => Err(misfit(&table.to_string())),
        Err(error) => Err(error.context("the rejects table")),
    }
}

fn misfit(table: &str) -> Error {
    let message = format!(
        "rejects table {table} does not hold the batches that the checkpoint wrote to it; \
         restore it, or give the query a rejects table at another path"
    );
    Error::new(ErrorKind::Checkpoint, message)
}

fn in_chunks(batch: BatchId, rejects: impl Iterator<Item = Reject> + Send + 'static) -> Split {
    Split::new(move |emit| {
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        for reject in rejects {
            bytes += reject.row.len();
            chunk.push(reject);
            if chunk.len() == CHUNK_ROWS || bytes >= CHUNK_BYTES {
                emit(as_rows(batch, &std::mem::take(&mut chunk))?)?;
                bytes = 0;
            }
        }
        emit(as_rows(batch, &chunk)?)
    })
}

fn as_rows(batch: BatchId, rejects: &[Reject]) -> Result<RecordBatch> {
    let texts = |text: fn(&Reject) -> Option<&str>| -> ArrayRef {
        Arc::new(rejects.iter().map(text).collect::<StringArray>())
    };
    let columns = vec![
        Arc::new(Int64Array::from_value(batch.0 as i64, rejects.len())),
        texts(|reject| Some(reject.reason)),
        texts(|reject| Some(&reject.detail)),
        texts(|reject| Some(&reject.row)),
        texts(|reject| reject.source.as_deref()),
        Arc::new(rejects.iter().map(|reject| reject.line.map(|line| line as i64)).collect::<Int64Array>()),
    ];
    Ok(RecordBatch::try_new(schema()?, columns)?)
}
