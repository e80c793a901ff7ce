//! Reads real files through a session.

mod auto;
mod avro;
mod batch;
mod fuzz;
mod lines;
mod parquet;
mod stream;

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::{Arc, Once, mpsc};
use std::time::{Duration, UNIX_EPOCH};

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use tailrace_engine::{DataFrame, Environment, Error, Reader, Result, Session, Trigger};
use tailrace_sql::datetime::TimeZone;
use tailrace_sql::json::{WriteOptions, write_lines};
use tailrace_sql::types::schema_ddl;
use tempfile::TempDir;

/// Warnings come from worker threads, so all tests share one log, and each finds its own lines by their path.
static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct LogWriter;

impl std::io::Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        LOG.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// A path in a temporary folder. A schema is DDL, or empty to infer it; options are `name=value name=value`,
/// with `~` for a space.
struct Folder {
    scratch: Arc<TempDir>,
    path: PathBuf,
}

impl Folder {
    fn with<'a>(files: impl IntoIterator<Item = (&'a str, impl AsRef<[u8]>)>) -> Self {
        static LOGGING: Once = Once::new();
        LOGGING.call_once(|| tracing_subscriber::fmt().with_writer(|| LogWriter).init());
        let scratch = Arc::new(TempDir::new().unwrap());
        let folder = Self { path: scratch.path().join("in"), scratch };
        files.into_iter().for_each(|(name, contents)| folder.write(name, contents));
        folder
    }

    fn at(&self, relative: &str) -> Self {
        Self { scratch: Arc::clone(&self.scratch), path: self.path.join(relative) }
    }

    fn path(&self) -> &str {
        self.path.to_str().unwrap()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let file = self.path.join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, contents).unwrap();
    }

    fn set_modified(&self, name: &str, seconds: u64) {
        File::open(self.path.join(name))
            .unwrap()
            .set_modified(UNIX_EPOCH + Duration::from_secs(seconds))
            .unwrap();
    }

    fn load(
        &self,
        start: fn(&Session) -> Reader,
        format: &str,
        schema: &str,
        options: &str,
    ) -> Result<DataFrame> {
        let session = Session::bare(Environment::default())?;
        crate::formats().into_iter().for_each(|(name, format)| session.register_format(name, format));
        let mut reader = start(&session).format(format);
        if !schema.is_empty() {
            reader = reader.schema(schema);
        }
        let pairs = options.split_whitespace().map(|option| option.split_once('=').unwrap());
        pairs
            .fold(reader, |reader, (name, value)| reader.option(name, value.replace('~', " ")))
            .load(self.path())
    }

    fn schema(&self, format: &str, schema: &str, options: &str) -> String {
        schema_ddl(&self.load(Session::read, format, schema, options).unwrap().schema())
    }

    fn read(&self, format: &str, schema: &str, options: &str) -> Result<Vec<String>> {
        Ok(as_json(&self.load(Session::read, format, schema, options)?.collect()?))
    }

    /// The rows of each batch of a stream that runs until it has read what is there.
    fn run_stream(&self, format: &str, schema: &str, options: &str) -> Result<Vec<Vec<String>>> {
        let (sender, batches) = mpsc::channel();
        self.load(Session::read_stream, format, schema, options)?
            .write_stream()
            .trigger(Trigger::AvailableNow)
            .checkpoint_location(self.scratch.path().join("checkpoint").to_str())
            .foreach_batch(move |rows, _| sender.send(as_json(&rows.collect()?)).map_err(Error::external))
            .start(None)?
            .await_termination()?;
        Ok(batches.try_iter().collect())
    }

    #[track_caller]
    fn assert_fails(&self, format: &str, schema: &str, options: &str, expected: &str) {
        let error = self.read(format, schema, options).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }

    fn warnings(&self) -> String {
        String::from_utf8_lossy(&LOG.lock()).lines().filter(|line| line.contains(self.path())).collect()
    }

    #[track_caller]
    fn assert_warned(&self, expected: &str) {
        assert!(self.warnings().contains(expected), "no `{expected}` in: {}", self.warnings());
    }
}

/// An object for each row, without its nulls.
fn as_json(batches: &[RecordBatch]) -> Vec<String> {
    let (options, mut text) = (WriteOptions::new(|_| None, &TimeZone::default()).unwrap(), String::new());
    batches.iter().for_each(|batch| write_lines(batch, &options, "\n", &mut text).unwrap());
    text.lines().map(str::to_owned).collect()
}
