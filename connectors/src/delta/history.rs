//! A table's past: the version of some moment, a row for each commit, and the changes between two.

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::TimestampMicrosecondType;
use chrono::DateTime;
use serde_json::json;
use tailrace_engine::connector::{OptionReader, Report};
use tailrace_engine::{Error, Result};
use tailrace_sql::cast::{CastMode, cast};
use tailrace_sql::datetime::TimeZone;
use tailrace_sql::types::timestamp;

use super::log::Log;
use super::scan::Part;
use super::shape::Shape;
use super::source::{Commit, Start};

const COLUMNS: &str = "version BIGINT, timestamp TIMESTAMP, userId STRING, userName STRING, operation STRING, \
    operationParameters MAP<STRING, STRING>, readVersion BIGINT, isolationLevel STRING, isBlindAppend BOOLEAN, \
    operationMetrics MAP<STRING, STRING>, userMetadata STRING, engineInfo STRING";

const DETAIL_COLUMNS: &str = "format STRING, id STRING, location STRING, createdAt TIMESTAMP, lastModified TIMESTAMP, \
    partitionColumns ARRAY<STRING>, clusteringColumns ARRAY<STRING>, numFiles BIGINT, sizeInBytes BIGINT, \
    properties MAP<STRING, STRING>, minReaderVersion INT, minWriterVersion INT";

/// `DESCRIBE HISTORY`: the newest commit comes first.
pub(super) fn describe(log: &Log, limit: Option<u64>) -> Result<Report> {
    let mut rows = Vec::new();
    for (version, _) in log.entries()?.into_iter().rev().take(limit.map_or(usize::MAX, |it| it as usize)) {
        let Some(commit) = Commit::read(log, version)? else { break };
        let time = DateTime::from_timestamp_millis(commit.millis());
        let mut row = commit.info.as_object().cloned().unwrap_or_default();
        row.extend([("version".into(), json!(version)), ("timestamp".into(), json!(time))]);
        rows.push(row.into());
    }
    Ok(Report { columns: COLUMNS.into(), rows })
}

/// `DESCRIBE DETAIL`.
pub(super) fn detail(log: &Log) -> Result<Report> {
    let snapshot = log.snapshot(None)?;
    let (shape, files, protocol) =
        (Shape::of_snapshot(&snapshot)?, log.live_files(&snapshot)?, json!(snapshot.protocol()));
    let (structure, modified) =
        (shape.structure(), Commit::read(log, snapshot.version())?.map(|it| it.millis()));
    let time = |millis: Option<i64>| millis.and_then(DateTime::from_timestamp_millis);
    let row = json!([
        "delta",
        shape.table_id,
        log.table.to_string(),
        time(snapshot.metadata().created_time()),
        time(modified),
        structure.partition_by,
        structure.cluster_by,
        files.len(),
        files.iter().map(|file| file.view.size()).sum::<i64>(),
        structure.properties,
        protocol["minReaderVersion"],
        protocol["minWriterVersion"],
    ]);
    Ok(Report::new(DETAIL_COLUMNS, [row]))
}

/// The change feed from `start` up to and with version `last`.
pub(super) fn changes_between(log: &Log, start: Start, last: u64) -> Result<Vec<Part>> {
    let first = match start {
        Start::Version(version) => Some(version),
        Start::Millis(millis) => log.version_from(millis)?,
        Start::Snapshot | Start::Latest => None,
    };
    let unread = |reason: String| {
        Error::invalid(format!("cannot read the changes of Delta table {}: {reason}", log.table))
    };
    let first = first
        .filter(|first| *first <= last)
        .ok_or_else(|| unread(format!("they must start by version {last}")))?;
    let (mut shape, mut parts) = (Shape::of_snapshot(&*log.snapshot(Some(first))?)?, Vec::new());
    for version in first..=last {
        let mut commit = Commit::read(log, version)?
            .ok_or_else(|| unread(format!("version {version} has left its log")))?;
        shape = commit.shape.take().unwrap_or(shape);
        if !shape.has_change_feed {
            return Err(unread(format!(
                "version {version} does not have 'delta.enableChangeDataFeed'; start after it"
            )));
        }
        parts.extend(commit.changes());
    }
    Ok(parts)
}

/// The version that `versionAsOf` or `timestampAsOf` chooses.
pub(super) fn version_as_of(
    log: &Log,
    options: &mut OptionReader<'_>,
    zone: &TimeZone,
) -> Result<Option<u64>> {
    last_version(log, options, zone, ["versionAsOf", "timestampAsOf"])
}

/// The version in the first of two options, or the last that was committed by the time in the second.
pub(super) fn last_version(
    log: &Log,
    options: &mut OptionReader<'_>,
    zone: &TimeZone,
    [by_number, by_time]: [&'static str; 2],
) -> Result<Option<u64>> {
    let number: Option<u64> =
        options.parsed(by_number, "a version number", |text| text.trim().parse().ok())?;
    let latest = || log.latest_version()?.ok_or_else(|| log.missing());
    let table = &log.table;
    let version = match (number, millis(options, by_time, zone)?) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => {
            return Err(Error::invalid(format!("'{by_number}' and '{by_time}' are both set; keep one")));
        }
        (Some(version), None) => Some(version),
        (None, Some(millis)) => {
            log.version_from(millis.saturating_add(1))?.map_or(Some(latest()?), |next| next.checked_sub(1))
        }
    };
    match version {
        Some(version) if version <= latest()? && log.can_rebuild(version)? => Ok(Some(version)),
        _ => Err(Error::invalid(format!(
            "Delta table {table} has no such version: its latest is {}, and DESCRIBE HISTORY lists those that are left",
            latest()?
        ))),
    }
}

/// An option that is a time, in milliseconds since the Unix epoch.
pub(super) fn millis(
    options: &mut OptionReader<'_>,
    name: &'static str,
    zone: &TimeZone,
) -> Result<Option<i64>> {
    options.parsed(name, "a date or a time, such as 2024-05-01 10:00:00", |text| {
        let text: ArrayRef = std::sync::Arc::new(StringArray::from(vec![text]));
        let time = cast(&text, &timestamp(), CastMode::Ansi, zone).ok()?;
        Some(time.as_primitive_opt::<TimestampMicrosecondType>()?.iter().next()??.div_euclid(1000))
    })
}
