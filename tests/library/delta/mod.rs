//! Streaming Delta tables: our own, and those that delta-spark wrote.

mod evolution;
mod first_commit;
mod source;
mod spark;
mod statements;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::Value;
use tailrace::{DataFrame, Result, SaveMode, Session, Writer};

use super::support::{Recorder, Scratch, files_below, rows};

pub(super) type Options<'a> = &'a [(&'a str, &'a str)];

/// A table in `in`, and a query of it with a checkpoint.
pub(super) struct Upstream {
    pub(super) scratch: Scratch,
    pub(super) session: Session,
}

/// `make interop` names tables that Spark has just written.
pub(super) fn fixtures() -> PathBuf {
    let kept = || Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/delta");
    std::env::var_os("TAILRACE_TEST_DELTA_TABLES").map_or_else(kept, PathBuf::from)
}

/// Copies what `to` lacks of one of delta-spark's tables, as it was at `version`.
pub(super) fn copy_fixture(name: &str, version: u64, to: &Path) {
    let table = fixtures().join(name);
    for file in files_below(&table) {
        let target = to.join(file.strip_prefix(&table).unwrap());
        let logged = file.file_name().unwrap().to_str().unwrap().split('.').next().unwrap().parse::<u64>();
        if !target.exists() && !file.ends_with("_last_checkpoint") && !logged.is_ok_and(|it| it > version) {
            fs::create_dir_all(target.parent().unwrap()).unwrap();
            fs::copy(&file, target).unwrap();
        }
    }
}

impl Upstream {
    pub(super) fn new() -> Self {
        Self { scratch: Scratch::new(), session: Session::new().unwrap() }
    }

    /// A table with a commit for each of these numbers, in the column `id`.
    pub(super) fn of(ids: impl IntoIterator<Item = i64>) -> Self {
        let table = Self::new();
        ids.into_iter().for_each(|id| table.append(id));
        table
    }

    /// One of delta-spark's tables as it was at `version`.
    pub(super) fn of_spark(name: &str, version: u64) -> Self {
        let table = Self::new();
        table.advance(name, version);
        table
    }

    pub(super) fn advance(&self, name: &str, version: u64) {
        copy_fixture(name, version, &self.path());
    }

    pub(super) fn path(&self) -> PathBuf {
        self.scratch.path("in")
    }

    pub(super) fn entry(&self, version: u64) -> PathBuf {
        self.path().join(format!("_delta_log/{version:020}.json"))
    }

    pub(super) fn set_commit_time(&self, version: u64, seconds: u64) {
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        File::open(self.entry(version)).unwrap().set_modified(time).unwrap();
    }

    pub(super) fn writer(&self, sql: &str) -> Writer {
        self.session.sql(sql).unwrap().write().format("delta").mode(SaveMode::Append)
    }

    pub(super) fn append(&self, id: i64) {
        self.writer(&format!("SELECT {id}L AS id")).save(self.path()).unwrap();
    }

    pub(super) fn stream(&self, options: Options<'_>) -> Result<DataFrame> {
        let reader = self.session.read_stream().format("delta");
        options.iter().fold(reader, |reader, (name, value)| reader.option(name, value)).load(self.path())
    }

    /// The rows of each batch of one run that has any.
    pub(super) fn drain(&self, options: Options<'_>) -> Result<Vec<Vec<Value>>> {
        let batches = Recorder::run(self.scratch.drain(&self.stream(options)?))?;
        Ok(batches.into_iter().map(|(_, rows)| rows).filter(|rows| !rows.is_empty()).collect())
    }

    /// The ids that one run reads, in order.
    pub(super) fn ids(&self, options: Options<'_>) -> Result<Vec<i64>> {
        Ok(ids_of(&self.drain(options)?.concat()))
    }

    fn read(&self) -> Vec<Value> {
        rows(&self.session.read().format("delta").load(self.path()).unwrap())
    }
}

pub(super) fn ids_of(rows: &[Value]) -> Vec<i64> {
    rows.iter().map(|row| row["id"].as_i64().unwrap()).collect()
}

#[track_caller]
pub(super) fn assert_says<T: std::fmt::Debug>(outcome: Result<T>, words: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    words.iter().for_each(|words| assert!(message.contains(words), "no '{words}' in: {message}"));
}
