//! Folders of Avro, CSV, JSON, Parquet and text files, read once or as a stream. `docs/files.md` has the options.
//!
//! [`listing`] finds the files, a [`Reader`] for the format cuts each into pieces and decodes them, and [`scan`]
//! makes splits of those, adding the values of [`partitions`] and deciding what a bad file means. [`table`] and
//! [`source`] only choose which files to scan. Auto Loader is the same table with a schema from [`auto`].

mod auto;
mod avro;
mod clean;
mod csv;
mod json;
mod lines;
mod listing;
mod metadata;
pub(crate) mod parquet;
mod partitions;
mod picking;
mod reader;
mod scan;
mod source;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod typed;

use std::sync::Arc;

use tailrace_engine::Result;
use tailrace_engine::connector::{Format, OptionReader, Sink, SinkRequest, Table, TableRequest};
use tailrace_sql::datetime::TimeZone;

pub(crate) use auto::AutoLoader;
pub(crate) use reader::{BATCH_BYTES, BATCH_ROWS, Fault, Piece, batch_of};
use reader::{Habits, Reader};

/// The formats that keep rows in plain files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileFormat {
    /// Apache Avro's container files.
    Avro,
    /// Separated values.
    Csv,
    /// A JSON object a line.
    Json,
    /// Apache Parquet.
    Parquet,
    /// A string a line.
    Text,
}

impl FileFormat {
    const ALL: [Self; 5] = [Self::Avro, Self::Csv, Self::Json, Self::Parquet, Self::Text];

    fn name(self) -> &'static str {
        match self {
            Self::Avro => "avro",
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Parquet => "parquet",
            Self::Text => "text",
        }
    }

    fn reader(
        self,
        options: &mut OptionReader<'_>,
        zone: &TimeZone,
        habits: Habits,
    ) -> Result<Arc<dyn Reader>> {
        Ok(match self {
            Self::Avro => Arc::new(avro::AvroReader::new(options, habits)?),
            Self::Csv => Arc::new(csv::CsvReader::new(options, zone, habits)?),
            Self::Json => Arc::new(json::JsonReader::new(options, zone)?),
            Self::Parquet => Arc::new(parquet::ParquetReader::new(options, habits)?),
            Self::Text => Arc::new(text::TextReader::new(options)?),
        })
    }
}

impl Format for FileFormat {
    fn table(&self, request: &TableRequest<'_>) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(table::FileTable::open(*self, request)?))
    }

    fn sink(&self, request: &SinkRequest<'_>) -> Result<Box<dyn Sink>> {
        crate::file_sink::open(self.name(), request)
    }
}
