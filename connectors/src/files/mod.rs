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

use tailrace_engine::connector::{
    Format, Home, OptionReader, OptionRole, Sink, SinkRequest, Table, TableRequest,
};
use tailrace_engine::{Error, Result};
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
        if let Some(path) = request.path.as_ref().filter(|_| request.is_table)
            && listing::is_glob(request.session, &path.to_string())?
        {
            return Err(Error::invalid(format!(
                "the table's path, {path}, is a pattern; write to a table of one folder"
            )));
        }
        crate::file_sink::open(self.name(), request)
    }

    fn home(&self) -> Home {
        if *self == Self::Avro { Home::Elsewhere } else { Home::Folder }
    }

    fn role_of(&self, option: &str) -> OptionRole {
        // A CSV writer quotes line breaks in any case, whereas JSON is always written a record a line.
        if *self == Self::Csv && option == "multiline" { OptionRole::Reads } else { role_of(option) }
    }
}

/// What an option of any file source does.
fn role_of(option: &str) -> OptionRole {
    match option.strip_prefix("cloudfiles.").unwrap_or(option) {
        "maxbytespertrigger" | "maxfilespertrigger" => OptionRole::Paces,
        "enforceschema" | "inferschema" | "latestfirst" | "mode" | "recursivefilelookup" => OptionRole::Reads,
        "basepath" => OptionRole::ReadsElsewhere,
        "cleansource" | "cleansource.movedestination" | "schemalocation" | "sourcearchivedir" => {
            OptionRole::WritesFiles
        }
        _ => OptionRole::Other,
    }
}
