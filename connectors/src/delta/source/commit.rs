//! One log entry, and the rows that it means to a stream.

use std::collections::HashMap;

use deltalake_core::kernel::Metadata;
use serde::Deserialize;
use serde_json::Value;
use tailrace_engine::{Error, ErrorKind, Result};

use super::options::OnRemoval;
use crate::delta::actions::Identity;
use crate::delta::log::{Log, Stamp};
use crate::delta::scan::{Change, Part};
use crate::delta::shape::Shape;

#[derive(Default)]
pub(in crate::delta) struct Commit {
    pub(super) version: u64,
    pub(super) stamp: Stamp,
    pub(in crate::delta) shape: Option<Shape>,
    pub(super) protocol: Option<Value>,
    /// Only the files that change the table's rows, so none of a compaction's.
    pub(in crate::delta) added: Vec<Identity>,
    removed: Vec<Identity>,
    change_files: Vec<Identity>,
    pub(in crate::delta) info: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    add: Option<FileAction>,
    remove: Option<FileAction>,
    cdc: Option<Identity>,
    meta_data: Option<Metadata>,
    protocol: Option<Value>,
    commit_info: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileAction {
    #[serde(flatten)]
    file: Identity,
    data_change: bool,
}

impl Commit {
    /// `None` if the log has no such entry.
    pub(in crate::delta) fn read(log: &Log, version: u64) -> Result<Option<Self>> {
        let Some(stamp) = log.stamp(version)? else { return Ok(None) };
        let (entry, mut commit) =
            (log.entry(version)?, Self { version, stamp: Some(stamp), ..Self::default() });
        let damaged = |problem: &dyn std::fmt::Display| {
            log.unreadable(format!("the log entry of version {version}, {entry}, is damaged ({problem})"))
        };
        let bytes = entry.read()?;
        if bytes.trim_ascii().is_empty() {
            return Err(damaged(&"it is empty"));
        }
        for action in serde_json::Deserializer::from_slice(&bytes).into_iter::<Action>() {
            let action = action.map_err(|error| damaged(&error))?;
            let changing = |action: Option<FileAction>| action.filter(|it| it.data_change).map(|it| it.file);
            commit.added.extend(changing(action.add));
            commit.removed.extend(changing(action.remove));
            commit.change_files.extend(action.cdc);
            let shape =
                action.meta_data.map(|it| Shape::of(&it).map_err(|error| damaged(&error))).transpose()?;
            commit.shape = shape.or(commit.shape);
            commit.protocol = action.protocol.or(commit.protocol);
            commit.info = action.commit_info.unwrap_or(commit.info);
        }
        Ok(Some(commit))
    }

    /// When it was committed, in milliseconds since the Unix epoch.
    pub(in crate::delta) fn millis(&self) -> i64 {
        let of_file = self.stamp.map_or(0, |(_, modified_micros)| modified_micros.div_euclid(1000));
        self.info["inCommitTimestamp"].as_i64().unwrap_or(of_file)
    }

    /// Whether it adds files and does nothing else to the rows.
    pub(in crate::delta) fn only_appends(&self) -> bool {
        self.removed.is_empty() && self.change_files.is_empty()
    }

    /// The files that it adds, or the reason why a stream of new rows cannot pass it.
    pub(super) fn new_rows(self, log: &Log, on_removal: OnRemoval) -> Result<Vec<Part>> {
        let (what, choices) = match (on_removal, self.removed.is_empty(), self.added.is_empty()) {
            (_, true, _) | (OnRemoval::ReadAdded, ..) | (OnRemoval::PassDeletes, _, true) => {
                return Ok(self.added.into_iter().map(Part::from).collect());
            }
            (OnRemoval::Skip, ..) => return Ok(Vec::new()),
            (_, _, true) => {
                ("deleted", "Set 'ignoreDeletes' or 'skipChangeCommits' to true to go on without that")
            }
            (_, _, false) => (
                "updated or deleted",
                "Set 'skipChangeCommits' to true to leave the whole commit out, with any rows that it added, \
                 or 'ignoreChanges' to read its new files, which repeats the unchanged rows in them",
            ),
        };
        let operation = self.info["operation"].as_str().map(|name| format!(" ({name})")).unwrap_or_default();
        let message = format!(
            "version {}{operation} of Delta table {} {what} rows, and a stream can only add rows to its sink. \
             {choices}. To get the changes, read the table with 'readChangeFeed', or start again with a new \
             checkpoint location and an empty sink",
            self.version, log.table
        );
        Err(Error::new(ErrorKind::Data, message))
    }

    /// Its rows in the change feed.
    pub(in crate::delta) fn changes(self) -> Vec<Part> {
        let (version, millis) = (self.version, self.millis());
        let part = |file, within, kind| Part { file, within, change: Some(Change { kind, version, millis }) };
        if !self.change_files.is_empty() {
            return self.change_files.into_iter().map(|file| part(file, None, None)).collect();
        }
        if self.is_idle_merge() {
            return Vec::new();
        }
        // A file on both sides has had its deletion vector replaced, and only the difference is a change.
        let side = |files: &[Identity], others: &[Identity], kind| {
            let others: HashMap<_, _> = others.iter().map(|it| (&it.path, &it.deletion_vector)).collect();
            Vec::from_iter(files.iter().filter_map(|file| match others.get(&file.path) {
                None => Some(part(file.clone(), None, Some(kind))),
                Some(&vector) => Some(part(file.clone(), Some(vector.clone()?), Some(kind))),
            }))
        };
        let mut parts = side(&self.removed, &self.added, "delete");
        parts.extend(side(&self.added, &self.removed, "insert"));
        parts
    }

    /// Spark may rewrite files in a `MERGE` that changes no row, and then writes no change file.
    fn is_idle_merge(&self) -> bool {
        let counts = ["numTargetRowsInserted", "numTargetRowsUpdated", "numTargetRowsDeleted"];
        self.info["operation"] == "MERGE"
            && counts.iter().all(|name| self.info["operationMetrics"][name] == "0")
    }
}
