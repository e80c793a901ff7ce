//! The run with no faults, which says what every other run must give.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Sender, SyncSender, channel, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::subject::{Reader, Scratch, Subject};
use crate::testing::rows::Rows;
use crate::testing::{Access, FaultyStore, Operation, Schedule};
use crate::{Error, Result};

/// How far the clock of the second clean run is ahead of the first's.
const LATER_MICROS: i64 = 1_234_567;

/// A run hangs if it takes this many times as long as the clean one, and longer than the least patience.
const SLOWDOWN: u32 = 50;
pub(super) const LEAST_PATIENCE: Duration = Duration::from_secs(120);

pub(super) struct Clean<'a> {
    pub(super) reader: Reader<'a>,
    pub(super) operations: Vec<Operation>,
    pub(super) batches: u64,
    /// What each output holds at the end.
    pub(super) outputs: Vec<Rows>,
    /// How long a run may take before it counts as hanging.
    pub(super) patience: Duration,
    /// What the outputs held before the first batch, and after each.
    history: Vec<Glimpse>,
}

/// The fingerprint and the number of each output's rows.
type Glimpse = Vec<(u64, usize)>;

/// A reader that looks at one trial's output now and then.
pub(super) struct Watcher<'a> {
    clean: &'a Clean<'a>,
    folder: &'a Path,
    /// For each output, how many batches it has been seen to hold.
    seen: Vec<usize>,
}

/// A moment at which the query waits while its output is read.
enum Moment {
    Before(Operation),
    AfterBatch { input_rows: u64 },
}

/// Each moment comes with a channel that is dropped to let the query go on. `None` says that it has ended.
type Moments = Sender<Option<(Moment, SyncSender<()>)>>;

pub(super) fn run<'a>(
    subject: &'a Subject<'a>,
    scratch: &Scratch,
    budget: Option<Duration>,
) -> Result<Clean<'a>> {
    let clean = scratch.in_new_folder(|folder| watch(subject, folder, budget))?;
    scratch.in_new_folder(|folder| {
        let later = subject.now_micros + LATER_MICROS;
        let environment = subject.environment("second").with_clock(move || later);
        subject.run(environment, &FaultyStore::new(folder, subject.seed), folder, clean.patience)?; clean.check_end(folder).map_err(|difference| {
            Error::invalid(format!(
                "the query is not deterministic, so what a fault does to it cannot be told; leave out what varies, \
                 such as rand(), uuid() or current_timestamp(). In a second run with no faults, {difference}"
            ))
        })
    })?;
    Ok(clean)
}

/// Runs the query, and reads its output after each batch, and for half the `budget` after each write to it.
fn watch<'a>(subject: &'a Subject<'a>, folder: &Path, budget: Option<Duration>) -> Result<Clean<'a>> {
    let (began, budget) = (Instant::now(), budget.unwrap_or(Duration::MAX));
    let store = FaultyStore::new(folder, subject.seed);
    let job = subject.prepare(subject.environment("clean"), Some(&store), folder, true)?;
    let reader = subject.reader(job.outputs)?;
    let outputs = reader.read(folder)?;
    let history = vec![glimpse_of(&outputs)];
    let mut clean =
        Clean { reader, operations: Vec::new(), batches: 0, outputs, patience: LEAST_PATIENCE, history };

    let (moments, waiting) = channel();
    let (before_each, after_each) = (moments.clone(), moments.clone());
    store.before_each(move |operation| {
        if matches!(operation.access, Access::Write | Access::Delete) {
            wait_at(Moment::Before(operation.clone()), &before_each);
        }
    });
    let after_batch = Arc::new(move |input_rows| wait_at(Moment::AfterBatch { input_rows }, &after_each));
    let (mut glimpses, mut all_input_rows, mut may_have_changed) = (Vec::new(), 0, false);
    thread::scope(|scope| {
        let query = scope.spawn(move || {
            let outcome = (job.run)(after_batch);
            let _ = moments.send(None);
            outcome
        });
        for (moment, _hold) in waiting.into_iter().map_while(|moment| moment) {
            let in_time =
                if began.elapsed() < budget.max(LEAST_PATIENCE) { Ok(()) } else { Err(too_long(&clean)) };
            in_time.and_then(|()| subject.check_stop()).inspect_err(|_| store.crash())?;
            match moment {
                Moment::Before(_) if began.elapsed() > budget / 2 => {}
                Moment::Before(operation) => {
                    // A sink of the caller's own may change at any time, but ours change only by their operations.
                    let changes_sink = subject.read_sink.is_some() || subject.job.shows(&operation.path);
                    if std::mem::replace(&mut may_have_changed, changes_sink) {
                        glimpses.push((operation, clean.batches as usize, clean.glimpse(folder)));
                    }
                }
                Moment::AfterBatch { input_rows } => {
                    all_input_rows += input_rows;
                    clean.add_batch(folder)?;
                }
            }
        }
        query.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;

    for (operation, batches, seen) in glimpses {
        let problem = |problem| format!("with no fault, just before {operation}, {problem}");
        seen.and_then(|seen| clean.find(&seen, |_| batches..batches + 2))
            .map_err(|found| subject.failure(Schedule::default(), problem(found)))?;
    }
    if all_input_rows == 0 || clean.outputs.iter().all(|rows| rows.len() == 0) {
        return Err(Error::invalid(format!(
            "the query read {all_input_rows} rows and wrote none, so no fault could show; \
             give it input that is there at the start, and that closes a window if it has any"
        )));
    }
    Ok(Clean {
        operations: store.operations(),
        patience: LEAST_PATIENCE.max(began.elapsed() * SLOWDOWN),
        ..clean
    })
}

fn wait_at(moment: Moment, moments: &Moments) {
    let (hold, released) = sync_channel(0);
    if moments.send(Some((moment, hold))).is_ok() {
        let _ = released.recv();
    }
}

impl Watcher<'_> {
    /// Says what is wrong, unless each output is as it was after some whole batch, and has not gone back.
    ///
    /// A power cut may take back one batch, which was shown but not yet synced.
    pub(super) fn look(&mut self, after_power_loss: bool) -> Result<(), String> {
        let allowed = |output: usize| self.seen[output].saturating_sub(after_power_loss.into())..usize::MAX;
        self.seen = self.clean.find(&self.clean.glimpse(self.folder)?, allowed)?;
        Ok(())
    }
}

impl Clean<'_> {
    pub(super) fn watcher<'a>(&'a self, folder: &'a Path) -> Watcher<'a> {
        Watcher { clean: self, folder, seen: vec![0; self.outputs.len()] }
    }

    /// Says what is wrong, unless each output is as the clean run left it.
    pub(super) fn check_end(&self, folder: &Path) -> Result<(), String> {
        let found = self.reader.read(folder).map_err(unreadable)?;
        self.reader.names().zip(&self.outputs).zip(&found).try_for_each(|((name, expected), found)| {
            let differs = |difference| Err(format!("{name} differs from the clean run's: {difference}"));
            expected.difference(found).map_or(Ok(()), differs)
        })
    }

    fn add_batch(&mut self, folder: &Path) -> Result<()> {
        self.batches += 1;
        self.outputs = self.reader.read(folder)?;
        self.history.push(glimpse_of(&self.outputs));
        Ok(())
    }

    fn glimpse(&self, folder: &Path) -> Result<Glimpse, String> {
        self.reader.read(folder).map(|outputs| glimpse_of(&outputs)).map_err(unreadable)
    }

    /// For each output, the first of the `allowed` numbers of batches after which it was as it is `seen`.
    fn find(&self, seen: &Glimpse, allowed: impl Fn(usize) -> Range<usize>) -> Result<Vec<usize>, String> {
        let find = |(output, name): (usize, &str)| {
            let (allowed, (_, rows)) = (allowed(output), seen[output]);
            if !self.reader.has_one_history(output) {
                return Ok(allowed.start);
            }
            let mut alike = self.history.iter().positions(|then| then[output] == seen[output]);
            let wrong = match alike.clone().next() {
                Some(batches) => {
                    format!("as it was after {batches} batches, when it had shown {}", allowed.start)
                }
                None => "as it is after no whole batch".into(),
            };
            alike
                .find(|batches| allowed.contains(batches))
                .ok_or(format!("a reader saw {rows} rows in {name}, {wrong}"))
        };
        self.reader.names().enumerate().map(find).collect()
    }
}

fn glimpse_of(outputs: &[Rows]) -> Glimpse {
    outputs.iter().map(|rows| (rows.fingerprint(), rows.len())).collect()
}

fn too_long(clean: &Clean<'_>) -> Error {
    Error::invalid(format!(
        "the time budget ran out in the clean run, after {} batches; use less input, or raise the budget",
        clean.batches
    ))
}

fn unreadable(error: Error) -> String {
    format!("a reader failed: {error}")
}
