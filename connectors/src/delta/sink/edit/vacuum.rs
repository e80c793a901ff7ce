//! `VACUUM`: deleting the files that no recent version needs.

use std::collections::HashSet;
use std::time::Duration;

use delta_kernel::table_properties::TableProperties;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;
use tailrace_engine::connector::Location;
use tailrace_engine::connector::Report;
use tailrace_engine::{Error, Result};

use super::feed;
use super::transaction::Transaction;
use crate::delta::actions::Identity;

const DEFAULT_RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

pub(super) fn run(transaction: &Transaction<'_>, hours: Option<f64>, is_dry_run: bool) -> Result<Report> {
    let retention_micros = retention_hours(transaction, hours)? * 3.6e9;
    let cutoff_micros = chrono::Utc::now().timestamp_micros().saturating_sub(retention_micros as i64);
    let table = &transaction.log.table;
    // The files are listed first, so each that has been committed by then is known below.
    let found = table.list_all()?;
    let needed = needed_since(transaction, cutoff_micros)?;
    let old = found.into_iter().filter(|file| file.modified_micros < cutoff_micros).map(|file| file.location);
    let unneeded = old
        .filter(|file| {
            is_tables_own(file, table, &transaction.shape.partition_columns)
                && !needed.contains(&file.to_string())
        })
        .collect_vec();
    let paths = if is_dry_run {
        unneeded.iter().map(Location::to_string).sorted().collect()
    } else {
        unneeded.iter().try_for_each(Location::delete)?;
        vec![table.to_string()]
    };
    Ok(Report {
        columns: "path STRING".into(),
        rows: paths.iter().map(|path| json!({"path": path})).collect(),
    })
}

fn retention_hours(transaction: &Transaction<'_>, asked: Option<f64>) -> Result<f64> {
    let of_table =
        TableProperties::from(&transaction.head.definition.properties).deleted_file_retention_duration;
    let least = of_table.unwrap_or(DEFAULT_RETENTION).as_secs_f64() / 3600.0;
    if transaction.request.checks_retention && asked.is_some_and(|hours| hours < least) {
        return Err(Error::invalid(format!(
            "keeping less than the table's {least} hours can delete files that a running query still needs; stop all \
             its readers and writers, and set spark.databricks.delta.retentionDurationCheck.enabled to false"
        )));
    }
    Ok(asked.unwrap_or(least))
}

/// The files of the version that was read, and all that a later or a recent commit names.
fn needed_since(transaction: &Transaction<'_>, cutoff_micros: i64) -> Result<HashSet<String>> {
    let log = transaction.log;
    let mut files = transaction.files.iter().map(Identity::of_live).collect_vec();
    for (version, entry) in log.entries()? {
        if version > transaction.version || entry.modified_micros >= cutoff_micros {
            for action in log.actions(&entry.location)? {
                let named = ["add", "remove", "cdc"].into_iter().filter_map(|kind| action.get(kind));
                files.extend(
                    named
                        .map(Identity::deserialize)
                        .collect::<Result<Vec<_>, _>>()
                        .map_err(|it| log.unreadable(it))?,
                );
            }
        }
    }
    files.iter().map(|file| log.locations(file)).flatten_ok().map_ok(|file| file.to_string()).collect()
}

/// Users keep checkpoints and other tables in a table's folder, so only what looks like its own data may go.
fn is_tables_own(file: &Location, table: &Location, partition_columns: &[String]) -> bool {
    let is_partition = |folder: &str| {
        folder.split_once('=').is_some_and(|(key, _)| partition_columns.iter().any(|it| it == key))
    };
    let name = file.name();
    let is_data =
        name.ends_with(".parquet") || (name.starts_with("deletion_vector_") && name.ends_with(".bin"));
    let mut folders = file.relative_to(table).unwrap_or_default().split('/').rev().skip(1);
    is_data
        && !name.starts_with(['_', '.'])
        && folders.all(|folder| is_partition(folder) || folder == feed::FOLDER)
}
