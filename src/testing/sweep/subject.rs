//! The query under test: starting it in a scratch folder, and reading what it wrote there.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::channel;
use std::time::Duration;
use std::{fs, thread};

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use tailrace_checkpoint::faults::Dice;
use tailrace_checkpoint::threads::spawn_detached;
use tailrace_engine::Destination;
use tailrace_sql::catalog::Name;
use tempfile::TempDir;

use super::job::{Job, Output, Prepared, WAREHOUSE};
use super::{Failure, pinned};
use crate::testing::rows::Rows;
use crate::testing::{FaultyStore, Schedule};
use crate::{Environment, Error, ErrorKind, Result, Session};

pub(super) const CHECKPOINT: &str = "checkpoint";

/// One start of the query under test, or one look at its sink.
#[derive(Debug)]
pub struct Trial {
    session: Session,
    folder: PathBuf,
    store: Option<FaultyStore>,
}

impl Trial {
    fn new(environment: Environment, store: Option<&FaultyStore>, folder: &Path) -> Result<Self> {
        let environment = store.into_iter().fold(environment, Environment::with_faults);
        let session = Session::with_environment(pinned::confined(environment, folder))?;
        session.set("spark.sql.streaming.stateStore.minDeltasForSnapshot", 2)?;
        // With more, the number of files in a batch depends on timing, and a schedule may not repeat.
        session.set("tailrace.threads", 1)?;
        session.set("tailrace.schemaLocation", folder.join(CHECKPOINT).display())?;
        Ok(Self { session, folder: folder.to_owned(), store: store.cloned() })
    }

    /// A new session, which stands for a new process.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The trial's own folder, which is empty at its first start. Faults strike what the session does below it.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The machine that the session runs on. There is none for a reader, or in a process that is really killed.
    pub fn store(&self) -> Option<&FaultyStore> {
        self.store.as_ref()
    }
}

pub(super) type Describe<'a, T> = Box<dyn Fn(&Trial) -> Result<T> + Sync + 'a>;

pub(super) struct Subject<'a> {
    pub(super) job: Job<'a>,
    pub(super) read_sink: Option<Describe<'a, Vec<RecordBatch>>>,
    pub(super) seed: u64,
    /// The reading of the clock, which stands still.
    pub(super) now_micros: i64,
    pub(super) is_stopped: Box<dyn Fn() -> bool + Sync + 'a>,
}

/// A folder with a folder in it for each trial.
pub(super) struct Scratch {
    root: TempDir,
    trials: AtomicU64,
}

/// Looks at the output of trials, as another process would.
pub(super) struct Reader<'a> {
    subject: &'a Subject<'a>,
    session: Session,
    outputs: Vec<Output>,
}

impl<'a> Subject<'a> {
    pub(super) fn new(job: Job<'a>) -> Self {
        Self {
            job,
            read_sink: None,
            seed: 0,
            now_micros: chrono::Utc::now().timestamp_micros(),
            is_stopped: Box::new(|| false),
        }
    }

    /// A world in which a run repeats exactly. Runs with another `name` draw other ids.
    pub(super) fn environment(&self, name: &str) -> Environment {
        let (now, dice) = (self.now_micros, Mutex::new(Dice::new(self.seed, name)));
        let new_id = move || {
            let mut dice = dice.lock();
            u128::from(dice.throw()) << 64 | u128::from(dice.throw())
        };
        Environment::default().with_clock(move || now).with_ids(new_id).with_spawner(|job| job())
    }

    /// A new process's job, aimed at `folder` and ready to start.
    pub(super) fn prepare(
        &self,
        environment: Environment,
        store: Option<&FaultyStore>,
        folder: &Path,
        checks: bool,
    ) -> Result<Prepared> {
        let environment = match self.job {
            Job::Stream(_) => environment,
            Job::Pipeline(_) => environment.with_warehouse(folder.join(WAREHOUSE)),
        };
        self.job.prepare(&Trial::new(environment, store, folder)?, checks)
    }

    /// Refuses a job that could not run with its own paths, or whose sink cannot be read back.
    pub(super) fn check(&self, folder: &Path) -> Result<()> {
        let store = FaultyStore::new(folder, self.seed);
        self.reader(self.prepare(self.environment("check"), Some(&store), folder, true)?.outputs).map(drop)
    }

    /// Starts a process, and waits for its query to end. One that outlasts `patience` is left behind, crashed.
    pub(super) fn run(
        &self,
        environment: Environment,
        store: &FaultyStore,
        folder: &Path,
        patience: Duration,
    ) -> Result<()> {
        let (job, (ended, end)) = (self.prepare(environment, Some(store), folder, false)?, channel());
        let query = move || drop(ended.send(job.run_unwatched()));
        spawn_detached(thread::Builder::new(), query).map_err(Error::external)?;
        end.recv_timeout(patience).unwrap_or_else(|_| {
            store.crash();
            Err(Error::new(ErrorKind::Internal, format!("it did not end within {} s", patience.as_secs())))
        })
    }

    pub(super) fn check_stop(&self) -> Result<()> {
        if (self.is_stopped)() {
            Err(Error::new(ErrorKind::Stopped, "stopped before there was a verdict"))
        } else {
            Ok(())
        }
    }

    pub(super) fn reader(&self, mut outputs: Vec<Output>) -> Result<Reader<'_>> {
        let is_rejects = |output: &Output| matches!(output, Output::Stored(it) if it.is_rejects);
        if self.read_sink.is_some() {
            outputs.retain(is_rejects);
        } else if outputs.iter().all(is_rejects) {
            return Err(Error::invalid(
                "the sink has no path, so it cannot be sent to a scratch folder and read back; \
                 write to Delta or files, or for a sink of your own give the sweep read_sink",
            ));
        }
        Ok(Reader { subject: self, session: Session::new()?, outputs })
    }

    pub(super) fn failure(&self, schedule: Schedule, problem: String) -> Error {
        Error::external(Failure { seed: self.seed, schedule, problem })
    }
}

impl Scratch {
    pub(super) fn new() -> Result<Self> {
        let root = tempfile::Builder::new().prefix("tailrace-sweep-").tempdir().map_err(no_room)?;
        Ok(Self { root, trials: AtomicU64::new(0) })
    }

    pub(super) fn root(&self) -> &Path {
        self.root.path()
    }

    /// Gives `work` a new, empty folder, and deletes that afterwards.
    pub(super) fn in_new_folder<T>(&self, work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        // Names of one length, since logs hold them and the place of a torn write depends on their size.
        let folder = self.root().join(format!("{:09}", self.trials.fetch_add(1, Relaxed)));
        fs::create_dir(&folder).map_err(no_room)?;
        let outcome = work(&folder);
        // Whatever stays goes with the root.
        let _ = fs::remove_dir_all(&folder);
        outcome
    }
}

pub(super) fn no_room(error: std::io::Error) -> Error {
    let message = format!("cannot use a scratch folder: {error}; set TMPDIR to a folder with room");
    Error::new(ErrorKind::Storage, message)
}

impl Reader<'_> {
    /// The name of each output, in the order of [`read`](Self::read).
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let others = self.outputs.iter().map(|output| match output {
            Output::Stored(destination) if destination.is_rejects => "the rejects table",
            Output::Stored(_) => "the sink",
            Output::Dataset { name, .. } => name.as_str(),
        });
        self.subject.read_sink.iter().map(|_| "the sink").chain(others)
    }

    /// Whether an output can only go through the states of the clean run.
    pub(super) fn has_one_history(&self, output: usize) -> bool {
        let other =
            output.checked_sub(self.subject.read_sink.iter().len()).and_then(|it| self.outputs.get(it));
        !matches!(other, Some(Output::Dataset { has_one_flow: false, .. }))
    }

    /// What each output holds now.
    pub(super) fn read(&self, folder: &Path) -> Result<Vec<Rows>> {
        let trial = Trial { session: self.session.clone(), folder: folder.to_owned(), store: None };
        let own = self.subject.read_sink.iter().map(|read| read(&trial));
        let stored = self.outputs.iter().map(|output| match output {
            Output::Stored(destination) => self.read_stored(destination, folder),
            Output::Dataset { name, .. } => read_dataset(name, folder),
        });
        own.chain(stored).map(|batches| Rows::of(&batches?)).collect()
    }

    fn read_stored(&self, destination: &Destination, folder: &Path) -> Result<Vec<RecordBatch>> {
        let (path, reader) = (folder.join(destination.folder), self.session.read());
        let has_files = |path: &Path| {
            let is_visible = |entry: fs::DirEntry| !entry.file_name().to_string_lossy().starts_with('.');
            fs::read_dir(path).into_iter().flatten().flatten().any(is_visible)
        };
        let reader = match destination.format.as_str() {
            "delta" if !has_files(&path.join("_delta_log")) => return Ok(Vec::new()),
            _ if !has_files(&path) => return Ok(Vec::new()),
            // As lines, so that the sink's options need not be turned into a reader's.
            "csv" | "json" | "text" => reader.format("text"),
            "parquet" => reader.format("parquet").schema(&destination.columns),
            other => reader.format(other),
        };
        reader.load(path)?.collect()
    }
}

/// Nothing until its table is made, and then all its rows, whatever it hides.
fn read_dataset(name: &str, folder: &Path) -> Result<Vec<RecordBatch>> {
    let session = Session::with_environment(Environment::default().with_warehouse(folder.join(WAREHOUSE)))?;
    let table = session.caller().dataset(&Name::parse(name)?)?;
    table.map_or(Ok(Vec::new()), |kept| session.caller().read(&kept.definition)?.collect())
}
