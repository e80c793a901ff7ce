//! Where rows go: a [`Sink`], which stages a batch and then publishes it.

use std::fmt;
use std::str::FromStr;

use arrow::array::RecordBatch;
use serde_json::Value;
use tailrace_checkpoint::Checkpoint;
use uuid::Uuid;

use super::{BatchId, Rejects, Split};
use crate::exec::Workers;
use crate::{Error, ErrorKind, Result};

/// The destination of a query's rows.
///
/// For each batch the engine calls [`stage`](Self::stage), logs its result in the commit that decides the batch,
/// and calls [`publish`](Self::publish). A sink that shows nothing before `publish`, and skips a batch that it
/// already holds, gets each row exactly once. One that acts in `stage` may see a batch again after a crash.
///
/// A batch write is a query of one batch, with an id of its own.
pub trait Sink: Send {
    /// What it is, for progress reports.
    fn description(&self) -> String;

    /// Called once, before any batch. The sink checks that what it holds fits the checkpoint.
    fn open(&mut self, run: &Run<'_>) -> Result<Resume> {
        let _ = run;
        Ok(Resume::Publish)
    }

    /// Writes the batch durably where no reader sees it, and says where.
    fn stage(&mut self, batch: BatchId, output: &mut Output) -> Result<Staged>;

    /// Shows the whole batch at once, tagged with the query's id and `batch`. Does nothing if it has that tag.
    fn publish(&mut self, batch: BatchId, staged: &Staged) -> Result<()> {
        let _ = (batch, staged);
        Ok(())
    }
}

/// A sink's own record of a staged batch, kept in the commit log.
pub type Staged = Value;

/// The run of a query that a sink is about to serve.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Run<'a> {
    /// The same for every run on one checkpoint.
    pub query_id: Uuid,
    /// Higher than that of any earlier run. In file names it keeps the attempts at a batch apart.
    pub epoch: u64,
    /// Different for every run, even from two copies of a checkpoint, which share their epochs.
    pub run_id: Uuid,
    /// The last batch that was committed, which may not be published yet. All earlier ones are.
    /// An earlier run may have used another kind of sink, so do not assume that the record is yours.
    pub last_commit: Option<(BatchId, &'a Staged)>,
}

/// What becomes of the last committed batch when a query restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resume {
    /// The sink holds it or can publish it. The engine calls [`Sink::publish`] for it.
    Publish,
    /// It was never published and its staged output has gone. The engine runs it again.
    RunAgain,
}

/// Which rows of its result a streaming query writes in each batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputMode {
    /// Each row once, when it can no longer change.
    #[default]
    Append,
    /// The rows that the batch touched.
    Update,
    /// The whole result.
    Complete,
}

impl fmt::Display for OutputMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Append => "append",
            Self::Update => "update",
            Self::Complete => "complete",
        })
    }
}

impl FromStr for OutputMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        [Self::Append, Self::Update, Self::Complete]
            .into_iter()
            .find(|mode| text.eq_ignore_ascii_case(&mode.to_string()))
            .ok_or_else(|| {
                Error::invalid(format!("unknown output mode '{text}'; use append, update or complete"))
            })
    }
}

/// One thread's share of a batch, for [`Output::write_parallel`].
pub trait OutputWriter: Send {
    /// Takes some rows, never none.
    fn write(&mut self, rows: RecordBatch) -> Result<()>;

    /// Called on the same thread after the last rows, to make them durable.
    fn finish(&mut self) -> Result<()>;
}

/// The rows of one batch. They are computed while the sink takes them, so they can be taken once.
///
/// If the sink does not take them, the engine computes them all the same, since that advances the state.
pub struct Output {
    splits: Vec<Split>,
    workers: Workers,
    failure: Option<Error>,
    pub(crate) rejects: Option<Rejects>,
}

impl Output {
    pub(crate) fn new(splits: Vec<Split>, workers: Workers) -> Self {
        Self { splits, workers, failure: None, rejects: None }
    }

    /// Sends the rows through `change` on their way. It also gets the query's rejects table, if there is one.
    #[doc(hidden)]
    pub fn change(
        &mut self,
        change: impl Fn(RecordBatch, Option<&Rejects>) -> Result<RecordBatch> + Clone + Send + 'static,
    ) {
        let changed = std::mem::take(&mut self.splits).into_iter().map(|split| {
            let (change, rejects) = (change.clone(), self.rejects.clone());
            split.then(move |rows, emit| emit(change(rows, rejects.as_ref())?))
        });
        self.splits = changed.collect();
    }

    /// Hands the rows to `take` in order, on the calling thread.
    pub fn for_each(&mut self, take: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        self.run(|workers, splits| workers.in_order(splits, take))
    }

    /// All the rows, in order.
    pub fn collect(&mut self) -> Result<Vec<RecordBatch>> {
        self.run(Workers::collect)
    }

    /// Spreads the rows over writers, one a thread, and returns those when they have finished.
    ///
    /// `open` makes a writer when a thread has its first rows, from a number that no other writer of the batch
    /// has. A sorted result goes to one writer, in order.
    pub fn write_parallel<W: OutputWriter>(
        &mut self,
        open: impl Fn(usize) -> Result<W> + Sync,
    ) -> Result<Vec<W>> {
        self.run(|workers, splits| {
            let writers = workers.share(splits, |number, splits| {
                let mut writer = None;
                for split in splits {
                    split.run(&mut |rows| match &mut writer {
                        Some(writer) => W::write(writer, rows),
                        none => none.insert(open(number)?).write(rows),
                    })?;
                }
                writer.iter_mut().try_for_each(W::finish)?;
                Ok(writer)
            })?;
            Ok(writers.into_iter().flatten().collect())
        })
    }

    /// Computes whatever the sink left, and fails if the sink ignored a failure: the state would be incomplete.
    pub(crate) fn finish(mut self) -> Result<()> {
        self.for_each(|_| Ok(()))
    }

    fn run<T>(&mut self, work: impl FnOnce(&Workers, Vec<Split>) -> Result<T>) -> Result<T> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        work(&self.workers, std::mem::take(&mut self.splits))
            .inspect_err(|error| self.failure = Some(error.clone()))
    }
}

impl Run<'_> {
    /// The run that holds `checkpoint`, as if nothing were committed.
    pub(crate) fn of(checkpoint: &Checkpoint) -> Self {
        Self {
            query_id: checkpoint.query_id(),
            epoch: checkpoint.epoch(),
            run_id: checkpoint.run_id(),
            last_commit: None,
        }
    }

    /// Decides how to resume from the last batch of this query that the sink holds.
    ///
    /// For a sink that tags every batch, empty ones too. `staged_output_exists` is asked only when the last
    /// commit is still to be published. A sink that is ahead of the checkpoint, or further behind, is an error.
    pub fn resume_from(
        &self,
        sink: &str,
        published: Option<BatchId>,
        staged_output_exists: impl FnOnce(&Staged) -> Result<bool>,
    ) -> Result<Resume> {
        let committed = self.last_commit.map(|(batch, _)| batch);
        if published == committed {
            return Ok(Resume::Publish);
        }
        if let Some((_, staged)) = self.last_commit.filter(|(batch, _)| batch.previous() == published) {
            return Ok(if staged_output_exists(staged)? { Resume::Publish } else { Resume::RunAgain });
        }
        let through =
            |batch: Option<BatchId>| batch.map_or("no batch".into(), |batch| format!("batches 0 to {batch}"));
        let remedy = match published.filter(|_| published > committed) {
            Some(last) => {
                format!("going on would repeat rows. Restore the checkpoint that has commits/{last}")
            }
            None => "going on would leave rows out. Use the sink that this checkpoint wrote".into(),
        };
        Err(Error::new(
            ErrorKind::Checkpoint,
            format!(
                "{sink} holds {} of query {}, but the checkpoint has committed {}, so {remedy}, \
                 or start again with a new checkpoint location and an empty sink",
                through(published),
                self.query_id,
                through(committed),
            ),
        ))
    }
}
