//! Running one query again and again under faults, and comparing its output with that of a clean run.

mod clean;
mod job;
mod kills;
mod pinned;
mod report;
mod search;
mod subject;
mod trial;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;

use job::Job;
pub use report::{Failure, Report};
use search::{Case, Search};
pub use subject::Trial;
use subject::{Scratch, Subject};

use super::{Fault, Schedule};
use crate::pipeline::{Pipeline, Update};
use crate::{Error, Result, StreamWriter};

type Kills<'a> = (u64, Box<dyn Fn(&Path) -> Command + Sync + 'a>);

/// A proof by trial that a query loses and repeats no row. `docs/faults.md` is its guide.
///
/// It runs the query clean, and lists the storage operations of its checkpoint and its sink. Then it runs it once for
/// each operation and each [`Fault`], restarting it until it ends. The output must equal the clean run's, and a reader
/// must only ever see the output as it is after some whole batch.
///
/// ```
/// use tailrace::testing::{Fault, Sweep};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # std::fs::write(folder.path().join("a.json"), r#"{"page": "/"}"#)?;
/// # let landing = folder.path();
/// let sweep = Sweep::new(|trial| {
///     let views = trial.session().read_stream().format("json").schema("page STRING").load(landing)?;
///     Ok(views.write_stream().format("delta").option("path", "tables/views"))
/// });
/// let report = sweep.faults([Fault::PowerLoss]).run()?;
/// assert_eq!(report.rows, 1);
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Sweep<'a> {
    subject: Subject<'a>,
    faults: Vec<Fault>,
    pins_input: bool,
    max_trials: usize,
    time_budget: Option<Duration>,
    kills: Option<Kills<'a>>,
    on_progress: Box<dyn Fn(&Report) + Sync + 'a>,
}

impl<'a> Sweep<'a> {
    /// A sweep of the query that `query` describes, on the [trial's session](Trial::session), at each start.
    ///
    /// Whatever it says of them, the checkpoint, the sink's path and the rejects table go to a scratch folder, and the
    /// trigger is `AvailableNow`. The clock stands still. There is one thread and a snapshot every other batch,
    /// unless `query` changes those settings.
    pub fn new(query: impl Fn(&Trial) -> Result<StreamWriter> + Sync + 'a) -> Self {
        Self::of(Job::Stream(Box::new(query)))
    }

    /// A sweep of these updates, one after another. Each is started again until it ends.
    ///
    /// The trial's session has a warehouse of its own, which is empty at first. The output is every dataset's table.
    pub fn of_pipeline(updates: impl Fn(&Trial) -> Result<Vec<(Pipeline, Update)>> + Sync + 'a) -> Self {
        Self::of(Job::Pipeline(Box::new(updates)))
    }

    fn of(job: Job<'a>) -> Self {
        Self {
            subject: Subject::new(job),
            faults: Fault::all().collect(),
            pins_input: false,
            max_trials: usize::MAX,
            time_budget: None,
            kills: None,
            on_progress: Box::new(|_| {}),
        }
    }

    /// For a sink of the caller's own: reads all that its readers would see now, which is nothing at first.
    ///
    /// Such a sink must keep each trial apart, by the [trial's folder](Trial::folder).
    pub fn read_sink(mut self, read: impl Fn(&Trial) -> Result<Vec<RecordBatch>> + Sync + 'a) -> Self {
        self.subject.read_sink = Some(Box::new(read));
        self
    }

    /// The faults to try. The default is all of them.
    pub fn faults(self, faults: impl IntoIterator<Item = Fault>) -> Self {
        Self { faults: faults.into_iter().collect(), ..self }
    }

    /// Decides the order of the trials, and every random choice in them. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.subject.seed = seed;
        self
    }

    /// Makes at most this many trials, chosen by the seed.
    pub fn limit(self, trials: usize) -> Self {
        Self { max_trials: trials, ..self }
    }

    /// Starts no further trial once this time has passed. Real kills do not count against it.
    pub fn time_budget(self, time: Duration) -> Self {
        Self { time_budget: Some(time), ..self }
    }

    /// Copies the files that the query reads at the start, so that no later change to them reaches a trial.
    pub fn pin_input(self) -> Self {
        Self { pins_input: true, ..self }
    }

    /// Also kills real processes, until this many have died in mid-run.
    ///
    /// `command` must start a process that calls [`run_as_victim`](Self::run_as_victim) with the folder, for the same query.
    pub fn kills(self, count: u64, command: impl Fn(&Path) -> Command + Sync + 'a) -> Self {
        Self { kills: Some((count, Box::new(command))), ..self }
    }

    /// Calls `show` with the figures so far, after each trial.
    pub fn on_progress(self, show: impl Fn(&Report) + Sync + 'a) -> Self {
        Self { on_progress: Box::new(show), ..self }
    }

    /// Gives up soon after `is_stopped` returns true, with an error of kind `Stopped`, and leaves no files behind.
    pub fn stop_when(mut self, is_stopped: impl Fn() -> bool + Sync + 'a) -> Self {
        self.subject.is_stopped = Box::new(is_stopped);
        self
    }

    /// Tries each fault at each operation. After each crash, a further trial adds a second fault in the recovery.
    ///
    /// # Errors
    /// If the query does not survive a trial, [`Failure::of`] the error says how. A query whose clean runs differ is
    /// refused as not deterministic, and so is one that reads or writes no rows.
    pub fn run(&self) -> Result<Report> {
        self.search(|search| search.every_fault(&self.faults))
    }

    /// Makes `trials` trials, each with a random sequence of up to `length` faults.
    pub fn simulate(&self, trials: usize, length: usize) -> Result<Report> {
        self.search(|search| search.random_sequences(&self.faults, trials, length))
    }

    /// Makes one trial, with the schedule of a [`Failure`]. The seed must be that failure's too.
    pub fn replay(&self, schedule: &Schedule) -> Result<Report> {
        let report =
            self.search(|_| vec![Case::Scheduled { schedule: schedule.clone(), follow_up: false }])?;
        match (report.fault_count(), schedule.0.len() as u64) {
            (_, 0) => {
                Err(Error::invalid("the schedule to replay is empty; give the one that a failure printed"))
            }
            (struck, all) if struck < all => Err(Error::invalid(format!(
                "{} of the faults in {schedule} never struck; use the query, the input and the settings that failed",
                all - struck
            ))),
            _ => Ok(report),
        }
    }

    /// Runs the query to its end on the real disk, in a folder that [`kills`](Self::kills) chose.
    pub fn run_as_victim(&self, folder: &Path) -> Result<()> {
        kills::run_as_victim(&self.subject, folder)
    }

    fn search(&self, cases: impl FnOnce(&Search<'_>) -> Vec<Case>) -> Result<Report> {
        let deadline = self.time_budget.and_then(|time| Instant::now().checked_add(time));
        let scratch = Scratch::new()?;
        scratch.in_new_folder(|folder| self.subject.check(folder))?;
        if self.pins_input {
            pinned::pin(&self.subject, &scratch)?;
        }
        let clean = clean::run(&self.subject, &scratch, self.time_budget)?;
        let search = Search::new(&self.subject, &scratch, &clean, &*self.on_progress);
        search.run(cases(&search), &self.faults, self.max_trials, deadline)?;
        if let Some((count, command)) = &self.kills {
            let outcome = kills::run(&search, *count, command);
            // The signal that stops the sweep may have ended a victim first.
            self.subject.check_stop().and(outcome)?;
        }
        Ok(search.finish())
    }
}
