//! `OPTIMIZE`.

use serde_json::json;
use tailrace_engine::Result;

use super::Report;
use super::transaction::{Passes, Transaction};
use crate::delta::sink::compact::{by_target_size, copy, small_files};

pub(super) fn run(transaction: &mut Transaction<'_>) -> Result<Report> {
    let partitions = small_files(&transaction.files, &transaction.settings, &transaction.head);
    let merges = Vec::from_iter(partitions.into_iter().flat_map(by_target_size));
    transaction.written =
        copy(&merges, &transaction.scanner()?, &transaction.head.layout, &transaction.attempt)?;
    let (removed, added) = (merges.concat(), transaction.written.len());
    if !removed.is_empty() {
        let info = json!({"operation": "OPTIMIZE", "operationParameters": {"auto": "false"}});
        transaction.propose(info, &removed, Passes::OtherFiles);
    }
    let metrics = json!({"numFilesAdded": added, "numFilesRemoved": removed.len()});
    Ok(Report {
        columns: "path STRING, metrics STRUCT<numFilesAdded: BIGINT, numFilesRemoved: BIGINT>".into(),
        rows: vec![json!({"path": transaction.log.table.to_string(), "metrics": metrics})],
    })
}
