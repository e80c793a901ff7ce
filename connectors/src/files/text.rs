//! Text files: a string for each line, or for each file.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayBuilder, StringBuilder, new_null_array};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use tailrace_engine::connector::{Emit, FileInfo, OptionReader};
use tailrace_engine::{Error, Result};

use super::lines::{LineOptions, Part};
use super::reader::{BATCH_BYTES, BATCH_ROWS, Fault, Inference, Piece, Reader, Wanted, then_flush};

pub(super) struct TextReader {
    lines: LineOptions,
    is_whole_text: bool,
}

impl TextReader {
    pub(super) fn new(options: &mut OptionReader<'_>) -> Result<Self> {
        Ok(Self {
            lines: LineOptions::new(options)?,
            is_whole_text: options.flag("wholetext")?.unwrap_or(false),
        })
    }

    fn read(&self, part: &Part, wanted: &Wanted, emit: &mut Emit<'_>) -> Result<(), Fault> {
        let mut flush = |values: &mut StringBuilder| {
            let (rows, values) = (values.len(), ArrayBuilder::finish(values));
            let mut columns = vec![values; wanted.schema.fields().len()];
            columns.extend(wanted.rescues.then(|| new_null_array(&DataType::Utf8, rows)));
            emit(wanted.batch(columns, rows)?)
        };
        let mut values = StringBuilder::new();
        let outcome = if self.is_whole_text {
            part.text().map(|text| values.append_value(text))
        } else {
            part.for_each_line(|line, _| {
                values.append_value(line);
                if values.len() >= BATCH_ROWS || values.values_slice().len() >= BATCH_BYTES {
                    flush(&mut values)?;
                }
                Ok(ControlFlow::Continue(()))
            })
        };
        then_flush(outcome, || flush(&mut values))
    }
}

impl Reader for TextReader {
    fn inference(&self, _: &Fields) -> Box<dyn Inference + '_> {
        Box::new(FixedSchema)
    }

    // Further columns may be those of partition folders that do not exist yet, so they are refused file by file.
    fn check_schema(&self, schema: &SchemaRef) -> Result<()> {
        let has_string = schema.fields().iter().any(|field| field.data_type() == &DataType::Utf8);
        if has_string { Ok(()) } else { Err(wrong_schema()) }
    }

    fn pieces(self: Arc<Self>, file: &FileInfo, wanted: &Wanted) -> Result<Vec<Piece>, Fault> {
        if !matches!(&wanted.file_schema.fields()[..], [only] if only.data_type() == &DataType::Utf8) {
            return Err(wrong_schema().into());
        }
        let reader = Arc::clone(&self);
        self.lines.pieces(file, wanted, !self.is_whole_text, move |part, wanted, emit| {
            reader.read(part, wanted, emit)
        })
    }
}

fn wrong_schema() -> Error {
    Error::invalid("text files hold one STRING column; leave out the schema, or read them as csv")
}

struct FixedSchema;

impl Inference for FixedSchema {
    fn add(&mut self, _: &FileInfo) -> Result<bool, Fault> {
        Ok(false)
    }

    fn finish(&self) -> Result<Schema> {
        Ok(Schema::new(vec![Field::new("value", DataType::Utf8, true)]))
    }
}
