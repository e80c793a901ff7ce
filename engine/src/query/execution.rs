//! One run of a query, batch by batch. [`Execution::run_batch`] is the commit protocol.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use tailrace_checkpoint::{
    self as checkpoint, Checkpoint, Commit, OperatorRecord, Plan, Recovered, Watermark,
};

use super::control::Control;
use super::handle::Identity;
use super::rejects::RejectsTable;
use super::report::{Measures, Reporter};
use super::sources::Sources;
use super::{CheckpointFolder, Guards, Launch, Status, StreamingQuery, resume, watermarks};
use crate::connector::{Output, RateLimit, Rejects, Sink, Split, Staged};
use crate::exec::Workers;
use crate::operators::{Batch, Counter, Placement, batch_of};
use crate::planner::StreamPlan;
use crate::session::Settings;
use crate::{BatchId, Error, Result, Session};

pub(super) struct Execution {
    session: Session,
    settings: Settings,
    query: StreamingQuery,
    reporter: Reporter,
    plan: StreamPlan,
    schema: SchemaRef,
    sources: Sources,
    sink: Box<dyn Sink>,
    rejects: Option<RejectsTable>,
    guards: Guards,
    has_fixed_end: bool,
    committed: Option<Commit>,
    /// A batch that an earlier run planned and did not commit.
    pending: Option<Plan>,
    checkpoint: Checkpoint,
    /// After the checkpoint, so that a temporary folder is deleted last.
    _folder: CheckpointFolder,
}

impl Execution {
    pub(super) fn open(launch: Launch, control: Arc<Control>) -> Result<Self> {
        let Launch {
            session, name, plan, schema, mut sink, rejects_table, guards, checkpoint: folder, ..
        } = launch;
        let (settings, environment) = (session.settings(), session.environment());
        let run_id = environment.new_id();
        let mut checkpoint = Checkpoint::open(
            &folder.location,
            checkpoint::Settings {
                new_query_id: environment.new_id(),
                run_id,
                state_memory_bytes: settings.state_memory_bytes,
                snapshot_interval: settings.snapshot_interval,
            },
        )?;
        let recovered = resume::resume(
            &mut checkpoint,
            &folder.location,
            &plan,
            sink.as_mut(),
            &session,
            rejects_table.as_ref(),
        )
        .map_err(|error| checkpoint.blame(error))?;
        let rejects = rejects_table
            .map(|table| RejectsTable::open(&session, &table, &checkpoint, &recovered))
            .transpose()
            .map_err(|error| checkpoint.blame(error))?;
        let Recovered { commit: committed, pending } = recovered;
        let sources = Sources::open(
            &plan.sources,
            checkpoint.state(),
            committed.as_ref().map_or(&[], |commit| &commit.sources),
        )?;
        for (spec, Placement { id, .. }) in plan.states.iter().filter(|(spec, _)| spec.bound.is_none()) {
            tracing::warn!(
                "state {id} ({}) can only grow, since no watermark bounds it; it moves to disk when over its budget",
                spec.name
            );
        }
        let identity = Identity { id: checkpoint.query_id(), run_id, name, explanation: plan.explain() };
        let query = StreamingQuery { identity: Arc::new(identity), control };
        let reporter = Reporter::new(session.clone(), query.clone(), sink.description(), settings.threads);
        Ok(Self {
            session,
            settings,
            query,
            reporter,
            plan,
            schema,
            sources,
            sink,
            rejects,
            guards,
            has_fixed_end: false,
            committed,
            pending,
            checkpoint,
            _folder: folder,
        })
    }

    /// Runs the next batch, if there is one to run, and says whether there was.
    pub(super) fn run_batch(&mut self, limit: RateLimit) -> Result<bool> {
        self.query.control.check_stop()?;
        self.query.control.set_status(Status::active("Getting offsets", false));
        let mut measures = Measures::new(self.now_micros(), &self.plan, self.committed.as_ref());

        let plan = if let Some(logged) = self.pending.take() {
            self.checkpoint.resume_plan(&logged);
            logged
        } else if let Some(plan) = measures.time("latestOffset", || self.next_plan(limit))? {
            measures.time("walCommit", || self.checkpoint.log_plan(&plan))?;
            plan
        } else {
            self.reporter.idle();
            return Ok(false);
        };
        let staged = self.stage(&plan, &mut measures)?; // Readers of the sinks see nothing yet.
        let commit = self.commit_of(&plan, staged, &measures);
        measures.time("commitOffsets", || self.checkpoint.log_commit(&commit))?; // This write decides the batch.
        measures.time("addBatch", || self.publish(&commit))?;

        let progress = self.reporter.progress(&plan, &commit, self.sources.positions(), &measures);
        self.committed = Some(commit);
        self.reporter.announce(progress);
        self.sources.advance(&plan)?; // No replay can need this input now.
        self.checkpoint.maintain(plan.batch)?;
        Ok(true)
    }

    /// The next batch: new input, or none but a watermark that has moved or a timer that is due.
    fn next_plan(&mut self, limit: RateLimit) -> Result<Option<Plan>> {
        let clock_micros = self.now_micros();
        let (sources, slices) = self.sources.plan(clock_micros, limit)?;
        let last = self.committed.as_ref();
        let (late_watermark, watermark) =
            last.map(|commit| (commit.watermark, commit.next_watermark)).unwrap_or_default();
        let batch = last.map_or(BatchId(0), |commit| commit.batch.next());
        let guarded = if slices.is_empty() { self.guarded_watermark(clock_micros)? } else { None };
        let epoch = self.checkpoint.epoch();
        let plan = Plan {
            batch,
            epoch,
            clock_micros,
            late_watermark,
            watermark: guarded.unwrap_or(watermark),
            sources,
            slices,
            ..Plan::default()
        };
        if plan.slices.is_empty()
            && guarded.is_none()
            && !(self.settings.no_data_batches && self.plan.root.wants(&plan, self.checkpoint.state())?)
        {
            return Ok(None);
        }
        Ok(Some(Plan {
            seed: self.session.environment().new_seed(),
            static_versions: self.static_versions()?,
            max_event_time_micros: self.guards.max_event_time(clock_micros),
            idle_since_micros: self.guards.idle_since(clock_micros),
            ..plan
        }))
    }

    /// Where a guard moves the watermark now that there is no input, if one does.
    fn guarded_watermark(&mut self, clock_micros: i64) -> Result<Option<Watermark>> {
        let Some(last) = &self.committed else { return Ok(None) };
        let idle = self.guards.when_idle(&self.plan, last, self.checkpoint.state(), clock_micros)?;
        // A run that is to end does not wait for the clock: it follows it once.
        if self.has_fixed_end {
            self.guards.idle_after = None;
        }
        Ok(idle.max(self.guards.to_flush(&self.plan, last, self.checkpoint.state())?))
    }

    /// Runs the batch, and gives each sink's record of what it has staged.
    fn stage(&mut self, plan: &Plan, measures: &mut Measures) -> Result<Vec<Staged>> {
        let Some(mut table) = self.rejects.take() else {
            return Ok(vec![self.execute(plan, measures, None)?]);
        };
        let count = measures.rejected_rows.insert(Arc::default()).clone();
        let staged =
            table.stage_during(plan.batch, count, |rejects| self.execute(plan, measures, Some(rejects)));
        self.rejects = Some(table);
        staged.map(|(output, rejects)| vec![output, rejects])
    }

    fn publish(&mut self, commit: &Commit) -> Result<()> {
        self.rejects.iter_mut().try_for_each(|table| table.publish(commit))?;
        self.sink.publish(commit.batch, &commit.staged[0])
    }

    /// Runs the operators, which change the state, and has the sink stage their output.
    fn execute(&mut self, plan: &Plan, measures: &mut Measures, rejects: Option<&Rejects>) -> Result<Staged> {
        let has_data = !plan.slices.is_empty();
        let doing = if has_data { "Processing new data" } else { "No new data but cleaning up state" };
        self.query.control.set_status(Status::active(doing, has_data));
        // A replay joins the static tables as they are now, since its state and output will be its own too.
        let replayed = plan.epoch != self.checkpoint.epoch();
        let static_versions = if replayed { self.static_versions()? } else { plan.static_versions.clone() };

        let Measures { input_rows, output_rows, counters, event_times, .. } = measures.clone();
        let (control, workers) = (&self.query.control, Workers { threads: self.settings.threads });
        measures.time("addBatch", || {
            let mut read_source = |place: usize, columns: &[usize]| {
                let splits = self.sources.read(plan, place, columns, rejects)?;
                Ok(splits.into_iter().map(|split| watched(split, control, &input_rows[place])).collect())
            };
            let splits = self.plan.root.run(&mut Batch {
                plan,
                workers,
                storage: self.session.storage(),
                state: self.checkpoint.state(),
                static_versions: &static_versions,
                read_source: &mut read_source,
                counters: &counters,
                event_times: &event_times,
                rejects,
                seeds_drawn: 0,
            })?;
            let named = splits.into_iter().map(|split| {
                let schema = self.schema.clone();
                let split = split.then(move |rows, emit| {
                    emit(batch_of(&schema, rows.columns().to_vec(), rows.num_rows())?)
                });
                watched(split, control, &output_rows)
            });
            let mut output = Output::new(named.collect(), workers);
            output.rejects = rejects.cloned();
            let staged = self.sink.stage(plan.batch, &mut output)?;
            output.finish().map(|()| staged)
        })
    }

    fn commit_of(&self, plan: &Plan, staged: Vec<Staged>, measures: &Measures) -> Commit {
        let before = self.committed.as_ref().map(|commit| &commit.input_watermarks);
        let input_watermarks = watermarks::of_inputs(&self.plan.watermarks, before, &measures.seen());
        let before = self.committed.as_ref().map(|commit| &commit.last_rows_micros);
        let last_rows_micros =
            watermarks::last_rows(&self.plan.watermarks, before, &measures.seen(), plan.clock_micros);
        let operators =
            self.plan.states.iter().zip(&measures.counters).map(|((spec, _), counters)| OperatorRecord {
                name: spec.name.into(),
                layout: spec.layout.clone(),
                rows: counters.rows(),
                tables: spec.tables.clone(),
            });
        Commit {
            batch: plan.batch,
            sources: plan.sources.clone(),
            watermark: plan.watermark,
            next_watermark: watermarks::of_query(
                plan,
                &input_watermarks,
                &last_rows_micros,
                self.settings.watermark_policy,
            ),
            input_watermarks,
            last_rows_micros,
            operators: operators.collect(),
            staged,
        }
    }

    fn static_versions(&self) -> Result<Vec<String>> {
        self.plan.static_tables.iter().map(|table| table.version()).collect()
    }

    pub(super) fn fix_end(&mut self) -> Result<()> {
        self.has_fixed_end = true;
        self.sources.fix_end(self.now_micros())
    }

    pub(super) fn now_micros(&self) -> i64 {
        self.session.environment().clock.now_micros()
    }

    pub(super) fn polling_delay(&self) -> Duration {
        self.settings.polling_delay
    }

    pub(super) fn handle(&self) -> StreamingQuery {
        self.query.clone()
    }

    /// The error to report for a failure of this run.
    pub(super) fn blame(&self, failure: Error) -> Error {
        self.checkpoint.blame(failure)
    }

    pub(super) fn close(self) -> Result<()> {
        // Their background work must end while the checkpoint is still locked.
        drop((self.sink, self.rejects));
        Ok(self.checkpoint.close()?)
    }
}

/// The split, counting its rows and giving up when the query is stopped.
fn watched(split: Split, control: &Arc<Control>, count: &Arc<Counter>) -> Split {
    let (control, count) = (control.clone(), count.clone());
    split.then(move |rows, emit| {
        control.check_stop()?;
        count.add(rows.num_rows());
        emit(rows)
    })
}
