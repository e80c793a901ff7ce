//! The system calls of the real binary, against the order of writes and syncs that the model of power loss assumes.
//!
//! 1. A file gets its name only when all its bytes are synced, and is never written afterwards.
//! 2. The thread that changes a folder syncs it before its next change, and before the next log entry appears.
//! 3. Clean-up deletes nothing before its snapshot is synced, and finishes with one folder before it starts on another.
//! 4. A batch's plan comes first, then its data files, its commit, and its entry in the sink's log.
//!
//! Snapshots and clean-up run beside the batches, so each of the two waits only for its own changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use super::{BINARY, Finished, Scratch};

/// Enough for a compaction of the file sink's log, and a checkpoint of Delta's.
const BATCHES: u64 = 11;
const QUERY: &str = "CREATE TEMP VIEW events (k INT) USING json OPTIONS (maxFilesPerTrigger 1) LOCATION 'in'; \
    SELECT k FROM STREAM events";
/// With `?`, a call that this architecture lacks is no error.
const CALLS: &str = "trace=?open,?creat,openat,write,writev,pwrite64,pwritev,ftruncate,fsync,fdatasync,\
    ?link,linkat,?rename,?renameat,renameat2,?unlink,unlinkat,?mkdir,mkdirat";

/// A call that succeeded. Its paths are relative to the test's folder, which is the empty path.
#[derive(Clone, Debug)]
struct Call {
    thread: u32,
    action: Action,
    path: String,
}

#[derive(Clone, Debug, PartialEq)]
enum Action {
    Create,
    Write,
    Sync,
    NameFrom(String),
    MakeFolder,
    Delete,
}

impl Call {
    /// Reads a line of `strace -f -y`, unless it is about something other than the checkpoint and the sink.
    fn parse(line: &str, root: &str) -> Option<Self> {
        let (thread, call) = line.split_once(' ')?;
        let (name, arguments) = call.trim_start().split_once('(')?;
        let quoted = Vec::from_iter(arguments.split('"').skip(1).step_by(2));
        let descriptor = || Some(arguments.split_once('<')?.1.split_once('>')?.0);
        let relative = |path: &str| Some(path.strip_prefix(root)?.trim_start_matches('/').to_owned());
        let (action, path) = match name {
            "open" | "openat" if !arguments.contains("O_CREAT") => return None,
            "open" | "openat" | "creat" => (Action::Create, quoted[0]),
            "fsync" | "fdatasync" => (Action::Sync, descriptor()?),
            "link" | "linkat" | "rename" | "renameat" | "renameat2" => {
                (Action::NameFrom(relative(quoted[0])?), quoted[1])
            }
            "unlink" | "unlinkat" => (Action::Delete, quoted[0]),
            "mkdir" | "mkdirat" => (Action::MakeFolder, quoted[0]),
            _ => (Action::Write, descriptor()?),
        };
        let path = relative(path).filter(|path| !path.starts_with("c/cache") && path != "c/lock")?;
        Some(Self { thread: thread.parse().unwrap(), action, path })
    }

    fn folder(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap()
    }

    fn is_hidden(&self) -> bool {
        self.name().starts_with(".staged.")
    }

    fn is_upkeep(&self) -> bool {
        self.path.starts_with("c/state") || (self.action == Action::Delete && self.folder() != "c/epochs")
    }

    fn is_log_entry(&self) -> bool {
        matches!(self.action, Action::NameFrom(_)) && !matches!(self.folder(), "out" | "c/state/files")
    }

    /// The batch that a new file belongs to, and its place among the four steps of a batch.
    fn step(&self) -> Option<(u64, u8)> {
        let (number, step) = match self.folder() {
            "c/offsets" => (self.name(), 0),
            "out" => (self.name().split('-').nth(1)?, 1),
            "c/commits" => (self.name(), 2),
            "out/_delta_log" => (self.name().strip_suffix(".json")?, 3),
            "out/_spark_metadata" => (self.name().trim_end_matches(".compact"), 3),
            _ => return None,
        };
        Some((number.parse().ok()?, step)).filter(|_| matches!(self.action, Action::NameFrom(_)))
    }
}

/// Says which rule the calls break, if any.
fn check(calls: &[Call]) -> Result<(), String> {
    // For each hidden file, whether all its bytes are synced.
    let mut hidden = BTreeMap::new();
    let mut unsynced: Vec<&Call> = Vec::new();
    for call in calls {
        match &call.action {
            Action::Sync => {
                hidden.entry(&call.path).and_modify(|is_synced| *is_synced = true);
                unsynced.retain(|change| change.thread != call.thread || change.folder() != call.path);
            }
            Action::Create | Action::Write if call.is_hidden() => drop(hidden.insert(&call.path, false)),
            Action::Create | Action::Write => return Err(format!("{} is written in place", call.path)),
            Action::Delete if call.is_hidden() => {}
            Action::NameFrom(from) if hidden.remove(from) != Some(true) => {
                return Err(format!("{} is named before its bytes are synced", call.path));
            }
            Action::NameFrom(_) | Action::MakeFolder | Action::Delete => {
                let is_delete = call.action == Action::Delete;
                let must_wait_for = |earlier: &&&Call| {
                    let goes_with_it =
                        is_delete && earlier.action == Action::Delete && earlier.folder() == call.folder();
                    let builds_on_it =
                        (is_delete || call.is_log_entry()) && earlier.is_upkeep() == call.is_upkeep();
                    (earlier.thread == call.thread || builds_on_it) && !goes_with_it
                };
                if let Some(earlier) = unsynced.iter().find(must_wait_for) {
                    return Err(format!("{call:?} comes before the folder is synced for {earlier:?}"));
                }
                unsynced.push(call);
            }
        }
    }
    if let Some(call) = unsynced.first() {
        return Err(format!("the folder is never synced for {call:?}"));
    }
    if let Some(call) =
        calls.iter().find(|call| call.action == Action::Write && hidden.contains_key(&call.path))
    {
        return Err(format!("{} is written after it is named, or is never named", call.path));
    }
    let steps = Vec::from_iter(calls.iter().filter_map(Call::step));
    let expected = (0..BATCHES).flat_map(|batch| (0..4).map(move |step| (batch, step)));
    if steps.iter().copied().eq(expected) {
        Ok(())
    } else {
        Err(format!("the steps are out of order: {steps:?}"))
    }
}

/// Runs a query with snapshots and clean-up.
fn trace(format: &str) -> Vec<Call> {
    let scratch = Scratch::new();
    (0..BATCHES).for_each(|k| scratch.write(&format!("in/{k:02}.json"), format!("{{\"k\": {k}}}")));
    let root = fs::canonicalize(scratch.path("")).unwrap();
    let mut strace = Command::new("strace");
    // With `-z`, only calls that succeed are shown, each on one line when it returns.
    strace.args([
        "-f",
        "--seccomp-bpf",
        "-y",
        "-z",
        "-qq",
        "-s0",
        "-e",
        "signal=none",
        "-e",
        CALLS,
        "-o",
        "trace",
    ]);
    strace.args([BINARY, "stream", "-e", QUERY, "--trigger", "available-now", "--checkpoint", "c"]);
    strace.args([
        "--format",
        format,
        "--path",
        "out",
        "--conf",
        "spark.sql.streaming.stateStore.minDeltasForSnapshot=3",
    ]);
    Finished::from(strace.current_dir(&root).output().expect("run `make test`, or install strace"))
        .succeeded();

    let lines = fs::read_to_string(scratch.path("trace")).unwrap();
    let calls = Vec::from_iter(lines.lines().filter_map(|line| Call::parse(line, root.to_str().unwrap())));
    // No file got there by a call that the trace lacks.
    let named = calls.iter().filter(|call| matches!(call.action, Action::NameFrom(_)));
    let named = BTreeSet::from_iter(named.map(|call| call.path.clone()));
    for folder in ["c/offsets", "c/commits", "c/state/snapshots", "c/state/files", "out", log_of(format)] {
        let files = scratch.names_in(folder).into_iter().map(|name| format!("{folder}/{name}"));
        let files = Vec::from_iter(files.filter(|file| scratch.path(file).is_file()));
        assert!(!files.is_empty() && files.iter().all(|file| named.contains(file)), "{files:?}");
    }
    assert!(calls.iter().any(|call| call.action == Action::Delete && call.path == "c/commits/0"));
    calls
}

fn log_of(format: &str) -> &'static str {
    if format == "delta" { "out/_delta_log" } else { "out/_spark_metadata" }
}

fn keeps_the_order_and_would_fail_without_any_sync(format: &str) {
    let calls = trace(format);
    assert_eq!(check(&calls), Ok(()));

    for (index, sync) in calls.iter().enumerate().filter(|(_, call)| call.action == Action::Sync) {
        let without = [&calls[..index], &calls[index + 1..]].concat();
        assert!(check(&without).is_err(), "call {index} is not missed: {sync:?}");
    }
    // Each step is durable by itself here, but the batch is published before it is committed.
    let position = |step| calls.iter().position(|call| call.step() == Some((1, step))).unwrap();
    let (commit, publication) = (position(2), position(3));
    let is_of_commit =
        |call: &Call| call.path.starts_with("c/commits") && call.thread == calls[commit].thread;
    let end = publication
        + calls[publication..]
            .iter()
            .position(|call| call.action == Action::Sync && call.path == log_of(format))
            .unwrap();
    let mut reordered = calls.clone();
    reordered[commit..=end].sort_by_key(is_of_commit);
    assert!(check(&reordered).unwrap_err().contains("out of order"));
}

#[test]
fn a_delta_query_syncs_in_the_order_that_power_loss_needs() {
    keeps_the_order_and_would_fail_without_any_sync("delta");
}

#[test]
fn a_parquet_query_syncs_in_the_order_that_power_loss_needs() {
    keeps_the_order_and_would_fail_without_any_sync("parquet");
}
