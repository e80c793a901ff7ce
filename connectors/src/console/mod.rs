//! The `console` sink: prints each batch on standard output as Spark does.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use tailrace_engine::connector::{BatchId, Format, Home, Output, Sink, SinkRequest, Staged, WriteMode};
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::datetime::TimeZone;
use tailrace_sql::display;

const DEFAULT_ROWS: usize = 20;
const TRUNCATED_WIDTH: usize = 20;

pub(crate) struct ConsoleFormat;

impl Format for ConsoleFormat {
    fn home(&self) -> Home {
        Home::Session
    }

    fn sink(&self, request: &SinkRequest<'_>) -> Result<Box<dyn Sink>> {
        crate::refuse_storage_settings(request)?;
        let mut options = request.options.reader("the console sink");
        let max_rows = options.parsed("numRows", "a whole number", |text| text.trim().parse().ok())?;
        let truncate = options.flag("truncate")?.unwrap_or(true).then_some(TRUNCATED_WIDTH);
        options.finish()?;
        Ok(Box::new(Console {
            schema: Arc::clone(&request.schema),
            zone: request.session.time_zone(),
            max_rows: max_rows.unwrap_or(DEFAULT_ROWS),
            truncate,
            is_stream: matches!(request.mode, WriteMode::Stream(_)),
        }))
    }
}

struct Console {
    schema: SchemaRef,
    zone: TimeZone,
    max_rows: usize,
    truncate: Option<usize>,
    is_stream: bool,
}

impl Console {
    fn render(&self, batch: BatchId, rows: &[RecordBatch]) -> Result<String> {
        let table = display::table(&self.schema, rows, self.max_rows, self.truncate, &self.zone)?;
        let rule = "-".repeat(43);
        Ok(if self.is_stream { format!("{rule}\nBatch: {batch}\n{rule}\n{table}\n") } else { table + "\n" })
    }
}

impl Sink for Console {
    fn description(&self) -> String {
        format!("ConsoleSink[numRows={}, truncate={}]", self.max_rows, self.truncate.is_some())
    }

    fn stage(&mut self, batch: BatchId, output: &mut Output) -> Result<Staged> {
        // One row more than is shown tells the table that there are others.
        let (mut shown, mut count) = (Vec::new(), 0);
        output.for_each(|rows| {
            if count <= self.max_rows {
                count += rows.num_rows();
                shown.push(rows);
            }
            Ok(())
        })?;
        let text = self.render(batch, &shown)?;
        let mut stdout = io::stdout().lock();
        stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(|error| {
            Error::new(ErrorKind::Storage, format!("cannot print batch {batch} on standard output: {error}"))
        })?;
        Ok(Staged::Null)
    }
}
