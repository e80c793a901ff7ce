//! `OPTIMIZE`.

use std::sync::Arc;

use serde_json::json;
use tailrace_engine::Result;
use tailrace_engine::connector::{Report, Split};
use tailrace_sql::functions::col;
use tailrace_sql::types::quote_name;

use super::transaction::{Passes, Transaction};
use crate::delta::sink::compact::{by_target_size, copy, small_files};
use crate::delta::structure::own_names;

pub(super) fn run(transaction: &mut Transaction<'_>, order_by: &[String]) -> Result<Report> {
    let (session, structure) = (transaction.request.session, transaction.shape.structure());
    let order = own_names(&structure, if order_by.is_empty() { &structure.cluster_by } else { order_by })?;
    let sorted = |rows: Split| {
        if order.is_empty() {
            return Ok(rows);
        }
        let rows = session.create_data_frame(Arc::clone(&transaction.shape.schema), rows.collect()?)?;
        Ok(Split::of(rows.order_by(order.iter().map(|name| col(&quote_name(name))))?.collect()?))
    };
    let partitions = small_files(&transaction.files, &transaction.settings, &transaction.head);
    let merges = Vec::from_iter(partitions.into_iter().flat_map(by_target_size));
    transaction.written =
        copy(&merges, &transaction.scanner()?, &transaction.head.layout, &transaction.attempt, &sorted)?;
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
