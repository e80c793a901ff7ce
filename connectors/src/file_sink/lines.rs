//! The formats that are lines of UTF-8 text, plain or compressed.

use std::io::Write;
use std::mem;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use flate2::write::GzEncoder;
use parquet::file::metadata::ParquetMetaData;
use tailrace_engine::connector::{FileWriter, OptionReader};
use tailrace_engine::{Error, Result};
use tailrace_sql::datetime::TimeZone;
use tailrace_sql::json::{WriteOptions, write_lines};
use tailrace_sql::types::schema_ddl;

use crate::data_files::{Encoder, Encoding};

type PushRows = dyn Fn(&RecordBatch, &mut String) -> Result<()> + Send + Sync;

pub(super) struct Lines {
    extension: String,
    header: String,
    gzip: bool,
    push_rows: Arc<PushRows>,
}

pub(super) fn json(options: &mut OptionReader<'_>, zone: &TimeZone) -> Result<Lines> {
    let spelling = WriteOptions::new(options.lookup(WriteOptions::NAMES), zone)?;
    let separator = line_separator(options)?;
    Lines::new("json", String::new(), options, move |rows, out| {
        Ok(write_lines(rows, &spelling, &separator, out)?)
    })
}

pub(super) fn text(schema: &Schema, options: &mut OptionReader<'_>) -> Result<Lines> {
    if !matches!(&schema.fields()[..], [only] if only.data_type() == &DataType::Utf8) {
        return Err(Error::invalid(format!(
            "the text sink writes one STRING column, but the rows have {}; select one, or use csv or json",
            schema_ddl(schema)
        )));
    }
    let separator = line_separator(options)?;
    Lines::new("txt", String::new(), options, move |rows, out| {
        out.extend(
            rows.column(0).as_string::<i32>().iter().flat_map(|line| [line.unwrap_or_default(), &separator]),
        );
        Ok(())
    })
}

pub(super) fn line_separator(options: &mut OptionReader<'_>) -> Result<String> {
    let separator =
        options.parsed("lineSep", "one or more characters", |text| (!text.is_empty()).then_some(text))?;
    Ok(separator.unwrap_or("\n").to_owned())
}

impl Lines {
    pub(super) fn new(
        extension: &str,
        header: String,
        options: &mut OptionReader<'_>,
        push_rows: impl Fn(&RecordBatch, &mut String) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        for name in ["encoding", "charset"] {
            let is_utf8 =
                |text: &str| ["utf-8", "utf8"].contains(&text.to_lowercase().as_str()).then_some(());
            options.parsed(name, "UTF-8, the one encoding that is written", is_utf8)?;
        }
        let gzip =
            options.parsed("compression", "gzip or none", |text| match text.to_lowercase().as_str() {
                "gzip" => Some(true),
                "none" | "uncompressed" => Some(false),
                _ => None,
            })?;
        Ok(Self {
            extension: extension.to_owned(),
            header,
            gzip: gzip == Some(true),
            push_rows: Arc::new(push_rows),
        })
    }
}

impl Encoding for Lines {
    fn extension(&self) -> String {
        format!(".{}{}", self.extension, if self.gzip { ".gz" } else { "" })
    }

    fn begin(&self) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(LineEncoder {
            text: self.header.clone(),
            gzip: self.gzip.then(|| GzEncoder::new(Vec::new(), flate2::Compression::default())),
            push_rows: Arc::clone(&self.push_rows),
        }))
    }
}

struct LineEncoder {
    text: String,
    gzip: Option<GzEncoder<Vec<u8>>>,
    push_rows: Arc<PushRows>,
}

impl LineEncoder {
    fn drain(&mut self, file: &mut FileWriter) -> Result<()> {
        match &mut self.gzip {
            None => file.append(self.text.as_bytes())?,
            Some(gzip) => {
                gzip.write_all(self.text.as_bytes()).map_err(Error::external)?;
                file.append(&mem::take(gzip.get_mut()))?;
            }
        }
        self.text.clear();
        Ok(())
    }
}

impl Encoder for LineEncoder {
    fn write(&mut self, rows: &RecordBatch, file: &mut FileWriter) -> Result<()> {
        (self.push_rows)(rows, &mut self.text)?;
        self.drain(file)
    }

    fn finish(mut self: Box<Self>, file: &mut FileWriter) -> Result<Option<ParquetMetaData>> {
        self.drain(file)?;
        if let Some(gzip) = self.gzip {
            file.append(&gzip.finish().map_err(Error::external)?)?;
        }
        Ok(None)
    }
}
