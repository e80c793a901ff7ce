//! The lines of a log entry.

use std::collections::BTreeMap;

use bytes::Bytes;
use deltalake_core::kernel::DeletionVectorDescriptor;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailrace_engine::BatchId;

use super::log::LiveFile;
use crate::data_files::{DataFile, url_encode};

/// A log entry being put together.
pub(super) struct Entry {
    lines: String,
    now_millis: i64,
    changes_rows: bool,
}

impl Entry {
    /// An entry that starts with `commit_info`, to which the time and our name are added.
    pub(super) fn new(mut commit_info: Value) -> Self {
        let mut entry = Self {
            lines: String::new(),
            now_millis: chrono::Utc::now().timestamp_millis(),
            changes_rows: true,
        };
        commit_info["timestamp"] = entry.now_millis.into();
        commit_info["engineInfo"] = concat!("Tailrace/", env!("CARGO_PKG_VERSION")).into();
        entry.push("commitInfo", &commit_info);
        entry
    }

    /// The same for a commit that only moves rows between files, which streams pass over.
    pub(super) fn changing_no_row(self) -> Self {
        Self { changes_rows: false, ..self }
    }

    pub(super) fn transaction(&mut self, app_id: &str, version: BatchId) {
        self.push("txn", &json!({"appId": app_id, "version": version.0, "lastUpdated": self.now_millis}));
    }

    pub(super) fn add(&mut self, file: &DataFile, partition_columns: &[String]) {
        self.add_file(
            &Identity::of_staged(file, partition_columns),
            file.modified_millis,
            file.statistics.as_deref(),
        );
    }

    /// Adds a file of an earlier version.
    pub(super) fn add_again(&mut self, file: &LiveFile) {
        self.add_file(&Identity::of_live(file), file.view.modification_time(), file.view.stats().as_deref());
    }

    fn add_file(&mut self, file: &Identity, modified_millis: i64, statistics: Option<&str>) {
        let mut add = json!(file);
        add["modificationTime"] = modified_millis.into();
        add["dataChange"] = self.changes_rows.into();
        add["stats"] = json!(statistics);
        self.push("add", &add);
    }

    /// Adds a file of the change feed.
    pub(super) fn add_changes(&mut self, file: &DataFile, partition_columns: &[String]) {
        let mut cdc = json!(Identity::of_staged(file, partition_columns));
        cdc["dataChange"] = false.into();
        self.push("cdc", &cdc);
    }

    pub(super) fn remove(&mut self, file: &Identity) {
        let mut remove = json!(file);
        remove["deletionTimestamp"] = self.now_millis.into();
        remove["dataChange"] = self.changes_rows.into();
        remove["extendedFileMetadata"] = true.into();
        self.push("remove", &remove);
    }

    pub(super) fn into_bytes(self) -> Bytes {
        self.lines.into()
    }

    pub(super) fn push(&mut self, action: &str, body: &Value) {
        self.lines += &format!("{{\"{action}\":{body}}}\n");
    }
}

/// What the `add` of a file and its `remove` have in common. Checkpoints store this.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Identity {
    /// A URI, which is usually relative to the table.
    pub(super) path: String,
    /// Only a `remove` may lack these two.
    pub(super) partition_values: Option<BTreeMap<String, Option<String>>>,
    pub(super) size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) deletion_vector: Option<DeletionVectorDescriptor>,
}

impl Identity {
    pub(super) fn of_staged(file: &DataFile, partition_columns: &[String]) -> Self {
        let values = partition_columns.iter().cloned().zip(file.partition_values.iter().cloned());
        Self {
            path: url_encode(&file.path),
            partition_values: Some(values.collect()),
            size: Some(file.size),
            deletion_vector: None,
        }
    }

    pub(super) fn of_live(LiveFile { path, view }: &LiveFile) -> Self {
        Self {
            path: path.clone(),
            partition_values: Some(view.partition_values_map().into_iter().collect()),
            size: view.size().try_into().ok(),
            deletion_vector: view.deletion_vector_descriptor(),
        }
    }
}

/// Whether another writer's entry leaves alone both the table's definition and the transaction of `app_id`.
pub(super) fn only_changes_files(entry: &[u8], app_id: Option<&str>) -> bool {
    serde_json::Deserializer::from_slice(entry).into_iter::<Value>().all(|action| {
        action.is_ok_and(|action| {
            action["metaData"].is_null()
                && action["protocol"].is_null()
                && app_id.is_none_or(|app_id| action["txn"]["appId"] != app_id)
        })
    })
}
