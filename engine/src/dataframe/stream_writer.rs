//! Describing and starting a streaming query.

use std::fmt;
use std::time::Duration;

use super::foreach_batch::ForeachBatch;
use super::target::{CHECKPOINT_LOCATION, QUERY_NAME, Target};
use super::{DataFrame, IntoPath};
use crate::catalog::Right;
use crate::connector::{Location, Sink, WriteMode};
use crate::exec::Workers;
use crate::planner::StreamPlan;
use crate::query::{self, CheckpointFolder, Guards, Launch};
use crate::{BatchId, Error, OutputMode, Result, StreamingQuery, Trigger};

/// Describes a streaming query, and starts it.
#[must_use]
pub struct StreamWriter {
    pub(super) target: Target,
    mode: OutputMode,
    trigger: Trigger,
    pub(super) sink: Option<Box<dyn Sink>>,
    pub(super) rejects_table: Option<String>,
    guards: Guards,
    /// Whether the right to use the checkpoint is beyond doubt.
    owns_checkpoint: bool,
}

impl StreamWriter {
    pub(super) fn new(frame: DataFrame) -> Self {
        Self {
            target: Target::new(frame),
            mode: OutputMode::default(),
            trigger: Trigger::default(),
            sink: None,
            rejects_table: None,
            guards: Guards::default(),
            owns_checkpoint: false,
        }
    }

    /// The sink's format, such as `delta`, `csv`, `json`, `console` or `memory`. The default is `parquet`.
    pub fn format(mut self, format: &str) -> Self {
        self.target.format = Some(format.into());
        self
    }

    /// Which rows each batch writes. The default is append.
    pub fn output_mode(self, mode: OutputMode) -> Self {
        Self { mode, ..self }
    }

    /// When batches run. By default each starts as soon as there is new data.
    pub fn trigger(self, trigger: Trigger) -> Self {
        Self { trigger, ..self }
    }

    /// The folder in which the query records its progress and state, and from which it resumes.
    ///
    /// A sink with a path needs one. Any other gets a temporary one by default, and so starts afresh each time.
    pub fn checkpoint_location(mut self, path: impl IntoPath) -> Self {
        path.into_path().into_iter().for_each(|path| self.target.options.set(CHECKPOINT_LOCATION, path));
        self
    }

    /// The same for a folder inside a table that the user manages.
    #[doc(hidden)]
    pub fn own_checkpoint(self, folder: &Location) -> Self {
        Self { owns_checkpoint: true, ..self.checkpoint_location(folder.to_string()) }
    }

    /// A name that no other running query of the session has. It is also the name of the memory sink's table.
    pub fn query_name(self, name: &str) -> Self {
        self.option(QUERY_NAME, name)
    }

    /// Sets one of the format's options, by Spark's name for it in any letter case.
    pub fn option(mut self, name: &str, value: impl ToString) -> Self {
        self.target.options.set(name, value);
        self
    }

    /// Puts the rows in a folder for each value of these columns.
    pub fn partition_by<'a>(mut self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        self.target.partition_by = columns.into_iter().map(Into::into).collect();
        self
    }

    /// A Delta table for the rows that are dropped as late or as too far ahead, and for the records that a source
    /// cannot parse, which then no longer become rows of nulls. Each goes there exactly once, with its batch.
    pub fn rejects_table(self, path: impl IntoPath) -> Self {
        Self { rejects_table: path.into_path(), ..self }
    }

    /// Rejects a row whose event time is more than `bound` ahead of the clock, so that it cannot move the watermark.
    pub fn max_ahead(mut self, bound: Duration) -> Self {
        self.guards.max_ahead = Some(bound);
        self
    }

    /// An input that has had no rows for this long stops holding the watermark back. When all are idle, the watermark
    /// moves on as fast as the clock, in steps of this length, until there is nothing left to close.
    pub fn idle_after(mut self, time: Duration) -> Self {
        self.guards.idle_after = Some(time);
        self
    }

    /// With [`Trigger::AvailableNow`], closes every open window, session and outer-join row after the last data.
    /// In later runs, rows for what was closed are late.
    pub fn final_flush(mut self) -> Self {
        self.guards.final_flush = true;
        self
    }

    /// Writes to a sink of the caller's own, in place of a format.
    pub fn sink(self, sink: impl Sink + 'static) -> Self {
        Self { sink: Some(Box::new(sink)), ..self }
    }

    /// Calls `handle` with each batch's rows, held in memory, and its id, in place of a format.
    ///
    /// After a crash it may get the last batch again, so exactly-once output is up to `handle`: the id tells it.
    pub fn foreach_batch(
        self,
        handle: impl FnMut(DataFrame, BatchId) -> Result<()> + Send + 'static,
    ) -> Self {
        let frame = &self.target.frame;
        let sink = ForeachBatch { session: frame.session.clone(), schema: frame.schema(), handle };
        self.sink(sink)
    }

    /// Starts the query on threads of its own, writing to `path`.
    ///
    /// It returns once the query has been checked, and has recovered from its checkpoint.
    pub fn start(mut self, path: impl IntoPath) -> Result<StreamingQuery> {
        self.target.set_path(path);
        let (plan, rejects_table) = self.plan()?;
        self.guards.check(&plan, self.trigger)?;
        let (name, location) =
            (self.target.options.remove(QUERY_NAME), self.target.options.remove(CHECKPOINT_LOCATION));
        let sink = match self.sink.take() {
            None => {
                self.target.authorise(WriteMode::Stream(self.mode))?;
                self.target.open(WriteMode::Stream(self.mode), name.as_deref())?
            }
            Some(_) if self.target.format.is_some() || !self.target.partition_by.is_empty() => {
                return Err(Error::invalid(
                    "a query has one sink; remove either its own, or the format and partitions",
                ));
            }
            Some(sink) => self.target.options.reader(sink.description()).finish().map(|()| sink)?,
        };
        let checkpoint = self.checkpoint(location, name.as_deref())?;
        let DataFrame { session, relation } = self.target.frame;
        query::start(Launch {
            session,
            name,
            plan,
            schema: relation.schema(),
            sink,
            rejects_table,
            trigger: self.trigger,
            guards: self.guards,
            checkpoint,
        })
    }

    /// Writes to a table, in place of a format and a path. If there is none of that name, it is made now.
    pub fn table(mut self, name: &str) -> Result<Self> {
        let table = self.target.frame.session.table_name(name)?;
        self.target.create_table(&table, false)?;
        self.target.set_table(table)?;
        Ok(self)
    }

    /// Starts the query, writing to a [`table`](Self::table).
    pub fn to_table(self, name: &str) -> Result<StreamingQuery> {
        self.table(name)?.start(None)
    }

    /// Plans the query and checks its paths. It also gives the rejects table, if there is one.
    pub(super) fn plan(&self) -> Result<(StreamPlan, Option<Location>)> {
        let (logical, mode) = (self.target.frame.plan(), self.mode);
        let plan = Workers::with_deep_stack(|| StreamPlan::new(logical, mode))?;
        for folder in
            [CHECKPOINT_LOCATION, "path"].into_iter().filter_map(|name| self.target.options.get(name))
        {
            plan.check_does_not_read(&self.target.frame.session.locate(folder)?)?;
        }
        let rejects_table = self.locate_rejects_table()?;
        rejects_table.iter().try_for_each(|table| plan.check_does_not_read(table))?;
        Ok((plan, rejects_table))
    }

    fn locate_rejects_table(&self) -> Result<Option<Location>> {
        let (session, Some(path)) = (&self.target.frame.session, &self.rejects_table) else {
            return Ok(None);
        };
        session.require(Right::WriteFiles)?;
        let table = session.locate(path)?;
        let output =
            self.target.options.clone().remove("path").map(|path| session.locate(&path)).transpose()?;
        if output.as_ref() == Some(&table) {
            return Err(Error::invalid(format!(
                "{table} is both the sink and the rejects table; give each its own path"
            )));
        }
        Ok(Some(table))
    }

    fn checkpoint(&self, location: Option<String>, name: Option<&str>) -> Result<CheckpointFolder> {
        let session = &self.target.frame.session;
        let claimed = |folder: Location| {
            if session.has_catalog() && !self.owns_checkpoint {
                session.ask(|catalog, caller| catalog.claim_checkpoint(caller, &folder))?;
            }
            Ok(CheckpointFolder::at(folder))
        };
        match (location, session.settings().checkpoint_root, name) {
            (Some(location), ..) => claimed(session.locate(&location)?),
            (None, Some(root), Some(name)) => claimed(session.locate(&root)?.join(name)?),
            _ if self.target.options.contains("path") || self.rejects_table.is_some() => Err(Error::invalid(
                "a query that writes to a path needs a checkpoint, or a restart would write every row again; set checkpoint_location",
            )),
            _ => CheckpointFolder::temporary(session),
        }
    }
}

impl fmt::Debug for StreamWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamWriter")
            .field("mode", &self.mode)
            .field("trigger", &self.trigger)
            .finish_non_exhaustive()
    }
}
