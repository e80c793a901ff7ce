//! What a sweep runs: one streaming query, or some updates of a pipeline.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use tailrace_engine::Destination;

use super::subject::{CHECKPOINT, Describe, Trial, no_room};
use crate::pipeline::{EventKind, Pipeline, Update};
use crate::{QueryEvent, Result, StreamWriter, StreamingQuery, Trigger};

pub(super) const WAREHOUSE: &str = "warehouse";
/// It has a byte for each update that has ended, as the person who runs them would remember.
const UPDATES_DONE: &str = "updates";

pub(super) enum Job<'a> {
    Stream(Describe<'a, StreamWriter>),
    Pipeline(Describe<'a, Vec<(Pipeline, Update)>>),
}

/// Something that a job writes, and a reader can look at.
pub(super) enum Output {
    Stored(Destination),
    Dataset {
        /// In the catalog.
        name: String,
        /// If one of several fails, the others go on, so their batches may come in another order.
        has_one_flow: bool,
    },
}

/// Hears of each commit, with the number of rows that went into it.
pub(super) type AfterBatch = Arc<dyn Fn(u64) + Send + Sync>;

/// One process's job, aimed at the trial's folder and ready to start.
pub(super) struct Prepared {
    pub(super) run: Box<dyn FnOnce(AfterBatch) -> Result<()> + Send>,
    pub(super) outputs: Vec<Output>,
}

impl Prepared {
    pub(super) fn run_unwatched(self) -> Result<()> {
        (self.run)(Arc::new(drop))
    }
}

impl Job<'_> {
    /// If it `checks`, it refuses a job that could not run with its own paths, and finds all its outputs.
    pub(super) fn prepare(&self, trial: &Trial, checks: bool) -> Result<Prepared> {
        match self {
            Self::Stream(describe) => stream(describe(trial)?, trial, checks),
            Self::Pipeline(describe) => updates(describe(trial)?, trial, checks),
        }
    }

    /// Whether a process that was killed had begun to write, and had not committed the last of its `batches`.
    pub(super) fn was_under_way(&self, folder: &Path, batches: u64) -> bool {
        match self {
            Self::Stream(_) => {
                let checkpoint = folder.join(CHECKPOINT);
                checkpoint.join("offsets").exists()
                    && !checkpoint.join(format!("commits/{}", batches - 1)).exists()
            }
            Self::Pipeline(_) => folder.join(WAREHOUSE).join("tables").exists(),
        }
    }

    /// Whether an operation on this path may change what a reader sees.
    pub(super) fn shows(&self, path: &str) -> bool {
        match self {
            Self::Stream(_) => !path.starts_with(CHECKPOINT),
            Self::Pipeline(_) => path.contains("_delta_log"),
        }
    }
}

fn stream(writer: StreamWriter, trial: &Trial, checks: bool) -> Result<Prepared> {
    if checks {
        writer.check_paths()?;
    }
    let ((writer, destinations), session) = (writer.redirect(trial.folder()), trial.session().clone());
    let writer = writer.trigger(Trigger::AvailableNow).checkpoint_location(trial.folder().join(CHECKPOINT));
    let run = move |after_batch: AfterBatch| {
        session.add_listener(move |_: &StreamingQuery, event: &QueryEvent<'_>| {
            if let QueryEvent::Progress(batch) = event {
                after_batch(batch.num_input_rows);
            }
        });
        writer.start(None)?.await_termination()
    };
    Ok(Prepared { run: Box::new(run), outputs: destinations.into_iter().map(Output::Stored).collect() })
}

fn updates(described: Vec<(Pipeline, Update)>, trial: &Trial, checks: bool) -> Result<Prepared> {
    let (session, record) = (trial.session().clone(), trial.folder().join(UPDATES_DONE));
    let (done, mut updates, mut tables) =
        (fs::metadata(&record).ok().map(|file| file.len() as usize), Vec::new(), Vec::new());
    for (pipeline, update) in described {
        let pipeline = pipeline.redirect(&session, done.is_none(), &trial.folder().join("rejects"))?;
        if checks {
            tables.extend(
                pipeline
                    .validate(&session)?
                    .into_iter()
                    .filter_map(|it| Some((it.table?, it.flows.len() == 1))),
            );
        }
        updates.push((pipeline, update));
    }
    let run = move |after_batch: AfterBatch| {
        let note =
            |count: usize| fs::File::options().create(true).append(true).open(&record)?.set_len(count as u64);
        note(done.unwrap_or(0)).map_err(no_room)?;
        for (index, (pipeline, update)) in updates.into_iter().enumerate().skip(done.unwrap_or(0)) {
            let after_batch = Arc::clone(&after_batch);
            let update = update.on_event(move |event| match &event.kind {
                EventKind::Rows(quality) => after_batch(quality.rows_written + quality.rows_dropped),
                EventKind::Reset | EventKind::Planned { .. } => after_batch(0),
                _ => {}
            });
            pipeline.run(&session, &update).and_then(|()| note(index + 1).map_err(no_room))?;
        }
        Ok(())
    };
    tables.sort();
    tables.dedup_by(|(later, _), (name, _)| later == name);
    let outputs =
        tables.into_iter().map(|(name, has_one_flow)| Output::Dataset { name, has_one_flow }).collect();
    Ok(Prepared { run: Box::new(run), outputs })
}
