//! What the sinks' tests share: a session in a folder of its own, an input stream, and a store that fails on demand.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::{fmt, fs};

use parking_lot::Mutex;
use tailrace_checkpoint::Access;
pub(crate) use tailrace_checkpoint::faults::Fault;
use tailrace_checkpoint::faults::FaultyStore;
use tailrace_engine::{Environment, Error, ErrorKind, Result, Session, StreamWriter, Trigger, Writer};
use tailrace_sql::json::rows_as_json;
use tailrace_sql::types::type_ddl;
use tempfile::TempDir;

use crate::MemoryStream;

pub(crate) struct Fixture {
    pub(crate) session: Session,
    pub(crate) input: MemoryStream,
    folder: TempDir,
    millis: Arc<AtomicI64>,
    store: FaultyStore,
    operations_taken: Mutex<usize>,
}

impl Fixture {
    /// A session with a stream of these columns, called `input`. Its clock stands still until it is set.
    pub(crate) fn new(columns: &str) -> Self {
        let (millis, folder) = (Arc::new(AtomicI64::new(0)), TempDir::new().unwrap());
        let (clock, store) = (Arc::clone(&millis), FaultyStore::new(&folder, 0));
        let environment = Environment::default()
            .with_clock(move || clock.load(Ordering::Relaxed) * 1000)
            .with_faults(&store);
        let (session, input) = (Session::bare(environment).unwrap(), MemoryStream::new(columns).unwrap());
        crate::formats().into_iter().for_each(|(name, format)| session.register_format(name, format));
        session.register_table("input", Arc::new(input.clone())).unwrap();
        Self { session, input, folder, millis, store, operations_taken: Mutex::new(0) }
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub(crate) fn set_clock(&self, millis: i64) {
        self.millis.store(millis, Ordering::Relaxed);
    }

    /// Adds rows, such as `(1, 'a'), (2, 'b')`, to the input. No text adds none, which still makes a batch.
    pub(crate) fn add(&self, values: &str) {
        let schema = tailrace_engine::connector::Table::schema(&self.input);
        let casts = (1..)
            .zip(schema.fields())
            .map(|(n, field)| format!("CAST(col{n} AS {})", type_ddl(field.data_type())));
        let select = format!("SELECT {} FROM VALUES {values}", itertools::join(casts, ", "));
        let batches = if values.is_empty() {
            Vec::new()
        } else {
            self.session.sql(&select).unwrap().collect().unwrap()
        };
        self.input.add(arrow::compute::concat_batches(&schema, &batches).unwrap()).unwrap();
    }

    /// A query that takes what there is, with its checkpoint in `checkpoint`.
    pub(crate) fn stream(&self, sql: &str) -> StreamWriter {
        let writer = self.session.sql(sql).unwrap().write_stream();
        writer.trigger(Trigger::AvailableNow).checkpoint_location(self.path("checkpoint"))
    }

    /// A query that copies the input in `format`.
    pub(crate) fn copy(&self, format: &str) -> StreamWriter {
        self.stream("SELECT * FROM STREAM input").format(format)
    }

    /// Runs a query into `out` until it ends.
    pub(crate) fn run(&self, query: StreamWriter) -> Result<()> {
        query.start(self.path("out"))?.await_termination()
    }

    pub(crate) fn write(&self, sql: &str, format: &str) -> Writer {
        self.session.sql(sql).unwrap().write().format(format)
    }

    /// The rows of a query as JSON with no double quotes, sorted. `OUT` stands for the path of `out`.
    pub(crate) fn rows(&self, sql: &str) -> Vec<String> {
        let sql = sql.replace("OUT", &format!("`{}`", self.path("out").display()));
        let batches = self.session.sql(&sql).unwrap().collect().unwrap();
        let mut rows: Vec<_> = batches
            .iter()
            .flat_map(|rows| rows_as_json(rows).unwrap())
            .map(|row| row.replace('"', ""))
            .collect();
        rows.sort();
        rows
    }

    /// The paths below `out` of the data files, hidden ones too, sorted.
    pub(crate) fn data_files(&self) -> Vec<String> {
        let out = self.session.locate(&self.path("out").to_string_lossy()).unwrap();
        let files = out.list_all().unwrap().into_iter().filter(|file| file.location.name().contains("part-"));
        itertools::sorted(files.map(|file| file.location.relative_to(&out).unwrap().to_owned())).collect()
    }

    pub(crate) fn copy_folder(&self, from: &str, to: &str) {
        fs::create_dir_all(self.path(to)).unwrap();
        for entry in fs::read_dir(self.path(from)).unwrap().map(Result::unwrap) {
            let [from, to] = [from, to].map(|folder| format!("{folder}/{}", entry.file_name().display()));
            if entry.path().is_dir() {
                self.copy_folder(&from, &to);
            } else {
                fs::copy(self.path(&from), self.path(&to)).unwrap();
            }
        }
    }

    /// Makes the next write whose path holds `part` go wrong.
    pub(crate) fn fail_write(&self, part: &'static str, fault: Fault) {
        self.fail_write_after(0, part, fault);
    }

    /// The same, once `spared` such writes have gone well.
    pub(crate) fn fail_write_after(&self, spared: usize, part: &'static str, fault: Fault) {
        let (waiting, seen) = (Mutex::new(Some(self.store.clone())), AtomicUsize::new(0));
        self.store.before_each(move |operation| {
            let is_such = operation.access == Access::Write && operation.path.contains(part);
            let is_the_one = |_: &mut _| is_such && seen.fetch_add(1, Ordering::Relaxed) == spared;
            waiting.lock().take_if(is_the_one).into_iter().for_each(|store| store.inject_after(0, fault));
        });
    }

    /// The operations on paths that hold `part`, since the last call.
    pub(crate) fn take_operations(&self, part: &str) -> Vec<Access> {
        let operations = self.store.operations();
        let new = &operations[std::mem::replace(&mut *self.operations_taken.lock(), operations.len())..];
        new.iter()
            .filter(|operation| operation.path.contains(part))
            .map(|operation| operation.access)
            .collect()
    }
}

#[track_caller]
pub(crate) fn assert_fails<T: fmt::Debug>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error: Error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}
