//! Killing real processes, which also stops what no store sees: RocksDB, locks and half-done system calls.

use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use super::search::{Search, Turn, first_on_any_core};
use super::subject::{Subject, no_room};
use crate::testing::Schedule;
use crate::{Environment, Error, Result};

/// A process makes this file when it starts its query, so that kills are not spent on its start-up.
const STARTED: &str = "started";
/// The reading of the sweep's clock, on which a result may depend.
const CLOCK: &str = "clock";
const ERRORS: &str = "errors";
const POLL: Duration = Duration::from_micros(200);

pub(super) fn run_as_victim(subject: &Subject<'_>, folder: &Path) -> Result<()> {
    let now = fs::read_to_string(folder.join(CLOCK)).ok().and_then(|text| text.parse::<i64>().ok());
    let now = now.ok_or_else(|| {
        Error::invalid(format!("{} is not a folder that a sweep made for a kill", folder.display()))
    })?;
    let job = subject.prepare(Environment::default().with_clock(move || now), None, folder, false)?;
    fs::write(folder.join(STARTED), "").map_err(no_room)?;
    job.run_unwatched()
}

/// Runs the query to its end again and again, each time through several kills, until there have been `count`.
pub(super) fn run(
    search: &Search<'_>,
    count: u64,
    command: &(dyn Fn(&Path) -> Command + Sync),
) -> Result<()> {
    let (clean, dice) = (search.clean, parking_lot::Mutex::new(search.dice("kills")));
    let fail = |problem| search.subject.failure(Schedule::default(), format!("after real kills, {problem}"));
    let whole_run = search.scratch.in_new_folder(|folder| {
        let mut victim = Victim::start(search, command(folder), folder)?;
        let began = Instant::now();
        victim.wait().map(|()| began.elapsed())
    })?;
    let is_done = || search.record(|report| report.kills >= count);
    let job = |folder: &Path| {
        let mut watcher = clean.watcher(folder);
        // The time allowed grows, so that the job ends even if recovery has become slow.
        for kills in 0.. {
            let share = dice.lock().below(1000) as f64 / 1000.0 * (0.4 + f64::from(kills) * 0.02);
            let mut victim = Victim::start(search, command(folder), folder)?;
            if !victim
                .kill_after((!is_done()).then(|| whole_run.mul_f64(share)))
                .map_err(|it| fail(it.to_string()))?
            {
                break;
            }
            if search.subject.job.was_under_way(folder, clean.batches) {
                search.record(|report| report.kills += 1);
            }
            watcher.look(false).map_err(fail)?;
        }
        clean.check_end(folder).map_err(fail)
    };
    first_on_any_core::<()>(|| {
        if is_done() { Ok(Turn::Last) } else { search.scratch.in_new_folder(job).map(|()| Turn::Next) }
    })
    .map(drop)
}

struct Victim {
    process: Child,
    errors: fs::File,
    patience: Duration,
}

impl Victim {
    /// Returns when the process has started its query, or has ended.
    fn start(search: &Search<'_>, mut command: Command, folder: &Path) -> Result<Self> {
        search.subject.check_stop()?;
        fs::write(folder.join(CLOCK), search.subject.now_micros.to_string()).map_err(no_room)?;
        let (started, errors) = (folder.join(STARTED), folder.join(ERRORS));
        let _ = fs::remove_file(&started);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(fs::File::create(&errors).map_err(no_room)?);
        let errors = fs::File::open(errors).map_err(no_room)?;
        let mut victim =
            Self { process: command.spawn().map_err(cannot_run)?, errors, patience: search.clean.patience };
        while !started.exists() && victim.process.try_wait().map_err(cannot_run)?.is_none() {
            thread::sleep(POLL);
        }
        Ok(victim)
    }

    /// Says whether it was killed. If it ends by itself, as it must with no `time`, it must end well.
    fn kill_after(&mut self, time: Option<Duration>) -> Result<bool> {
        let Some(time) = time else { return self.wait().map(|()| false) };
        thread::sleep(time);
        if self.process.try_wait().map_err(cannot_run)?.is_some() {
            return self.wait().map(|()| false);
        }
        let status = self.process.kill().and_then(|()| self.process.wait()).map_err(cannot_run)?;
        // An exit code means that it ended just before the kill.
        if status.code().is_none() { Ok(true) } else { self.wait().map(|()| false) }
    }

    /// Waits for its end, and gives its own words if it failed.
    fn wait(&mut self) -> Result<()> {
        let began = Instant::now();
        while self.process.try_wait().map_err(cannot_run)?.is_none() {
            if began.elapsed() > self.patience {
                self.process.kill().and_then(|()| self.process.wait()).map_err(cannot_run)?;
                return Err(Error::external(format!(
                    "the process did not end within {} s",
                    self.patience.as_secs()
                )));
            }
            thread::sleep(POLL);
        }
        let status = self.process.wait().map_err(cannot_run)?;
        let mut words = String::new();
        self.errors.read_to_string(&mut words).map_err(no_room)?;
        if status.success() {
            Ok(())
        } else {
            Err(Error::external(format!("the process ended with {status}: {words}")))
        }
    }
}

fn cannot_run(error: io::Error) -> Error {
    Error::external(format!("cannot run the process to kill: {error}; check its command"))
}
