//! Writes a folder of Parquet, JSON, CSV or text files.
//!
//! A stream lists its files in Spark's `_spark_metadata` log. A batch write has no log.

mod batch;
mod csv;
mod lines;
mod log;
mod stream;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tailrace_engine::connector::{OptionReader, OutputMode, Sink, SinkRequest, Staged, WriteMode};
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::datetime::TimeZone;

use crate::data_files::{DataFile, Encoding, Layout, Parquet, Partitioning, Spelling, target_folder};
use crate::record::read_record;
pub(crate) use log::{LOG_FOLDER, committed_files};

/// The sink for `format`, which is `parquet`, `json`, `csv` or `text`.
pub(crate) fn open(format: &str, request: &SinkRequest<'_>) -> Result<Box<dyn Sink>> {
    if let WriteMode::Stream(mode @ (OutputMode::Update | OutputMode::Complete)) = request.mode {
        let other = if mode == OutputMode::Complete { "the delta format" } else { "foreach_batch" };
        return Err(Error::invalid(format!(
            "the {format} sink can only add files, so it cannot take a stream in {mode} mode; \
             use append mode, or {other}"
        )));
    }
    let folder = target_folder(request)?;
    let mut options = request.options.reader(format!("the {format} sink"));
    options.refuse(&["retention", "partitionOverwriteMode"])?;
    let zone = match options.text("timeZone") {
        Some(zone) => TimeZone::parse(zone)?,
        None => request.session.time_zone(),
    };
    let partitioning =
        Partitioning::new(&request.schema, request.partition_by, Spelling::Local(zone.clone()))?;
    let encoding = encoding(format, &partitioning.stored_schema(), &mut options, &zone)?;
    let max_rows_per_file = options.count("maxRecordsPerFile")?;
    options.finish()?;

    let layout = Layout { folder, partitioning, encoding, max_rows_per_file, statistics: None };
    Ok(match request.mode {
        WriteMode::Stream(_) => Box::new(stream::StreamSink::new(layout, request.is_table)?),
        WriteMode::Batch(mode) => Box::new(batch::BatchSink::new(layout, mode)),
    })
}

fn encoding(
    format: &str,
    schema: &SchemaRef,
    options: &mut OptionReader<'_>,
    zone: &TimeZone,
) -> Result<Box<dyn Encoding>> {
    Ok(match format {
        "parquet" => Box::new(Parquet::new(Arc::clone(schema), Parquet::codec(options)?)?),
        "json" => Box::new(lines::json(options, zone)?),
        "csv" => Box::new(csv::lines(schema, options, zone)?),
        "text" => Box::new(lines::text(schema, options)?),
        _ => return Err(Error::unsupported(format!("format '{format}' cannot be written as files"))),
    })
}

/// The record of a staged batch. The variant's name is its format version.
#[derive(Serialize, Deserialize)]
enum Record {
    #[serde(rename = "files/1")]
    V1(Vec<DataFile>),
}

fn record(files: Vec<DataFile>) -> Staged {
    json!(Record::V1(files))
}

/// The staged files, or `None` if another kind of sink made the record.
fn recorded_files(staged: &Staged) -> Result<Option<Vec<DataFile>>> {
    Ok(read_record("files", staged)?.map(|Record::V1(files)| files))
}

fn foreign_record() -> Error {
    Error::new(ErrorKind::Checkpoint, "the last batch was not staged by this file sink")
}

#[cfg(test)]
mod tests;
