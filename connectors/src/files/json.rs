//! JSON files: a record a line, or with `multiLine` one document a file.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Fields, Schema, SchemaRef};
use tailrace_engine::connector::{Emit, FileInfo, OptionReader};
use tailrace_engine::{Error, Result};
use tailrace_sql::datetime::TimeZone;
use tailrace_sql::json::{self, Decoder, Flaw, ParseMode, ReadOptions};

use super::lines::{LineOptions, Part};
use super::reader::{
    BATCH_BYTES, BATCH_ROWS, Fault, Inference, Piece, Reader, Wanted, date_advice, format_hint, then_flush,
};

const MULTI_LINE_HINT: &str = "; if one document spans the lines, set 'multiLine' to true";

pub(super) struct JsonReader {
    lines: LineOptions,
    options: ReadOptions,
    is_multi_line: bool,
}

impl JsonReader {
    pub(super) fn new(options: &mut OptionReader<'_>, zone: &TimeZone) -> Result<Self> {
        options.refuse(&[
            "samplingRatio",
            "locale",
            "enableDateTimeParsingFallback",
            "singleVariantColumn",
        ])?;
        // A table's options serve its writers too.
        options.flag("ignoreNullFields")?;
        Ok(Self {
            lines: LineOptions::new(options)?,
            options: ReadOptions::new(options.lookup(ReadOptions::NAMES), zone)?,
            is_multi_line: options.flag("multiLine")?.unwrap_or(false),
        })
    }

    /// Gives `visit` each record, and the index of the line on which it starts.
    fn for_each_record(
        &self,
        part: &Part,
        mut visit: impl FnMut(&str, u64) -> Result<()>,
    ) -> Result<(), Fault> {
        if self.is_multi_line {
            return Ok(visit(&part.text()?, 0)?);
        }
        part.for_each_line(|line, index| Ok(ControlFlow::Continue(visit(line, index)?)))
    }

    fn read(&self, part: &Part, wanted: &Wanted, emit: &mut Emit<'_>) -> Result<(), Fault> {
        let rejects = wanted.rejects(self.options.mode());
        let mode = if rejects.is_some() { ParseMode::DropMalformed } else { self.options.mode() };
        let mut decoder = Decoder::new(Arc::clone(&wanted.schema), &self.options.clone().with_mode(mode))?;
        if wanted.rescues {
            decoder = decoder.rescuing();
        }
        let (mut bytes, mut checks_names) = (0, part.is_first());
        let outcome = self.for_each_record(part, |record, index| {
            match (decoder.push(record), rejects) {
                (None, _) => {}
                (Some(flaw), Some(rejects)) => part.reject(rejects, record, index, &flaw.to_string())?,
                (Some(flaw), None) => {
                    self.report(&flaw, wanted, || part.place(index + flaw.lines_before()))?
                }
            }
            let is_unknown = |(_, key): &(_, String)| wanted.file_schema.fields().find(key).is_none();
            if let Some((name, key)) = decoder.take_near_miss().filter(is_unknown) {
                wanted.warnings.once("names", || misspelled(&part.place(index), &name, &key));
            }
            if checks_names && !record.trim_start().is_empty() {
                checks_names = false;
                check_names(record, wanted, || part.place(index));
            }
            bytes += record.len();
            if decoder.rows() >= BATCH_ROWS || bytes >= BATCH_BYTES {
                bytes = 0;
                emit(finish(&mut decoder, wanted)?)?;
            }
            Ok(())
        });
        then_flush(outcome, || emit(finish(&mut decoder, wanted)?))
    }

    fn report(&self, flaw: &Flaw<'_>, wanted: &Wanted, place: impl FnOnce() -> String) -> Result<()> {
        if !flaw.is_malformed() {
            let remedy = "put each record on a line of its own, or all of them in one array";
            wanted.warnings.once("several records", || format!("{}: {flaw}; {remedy}", place()));
            return Ok(());
        }
        let (topic, hint) = match flaw.column() {
            Some(column) => (column.name().as_str(), format_hint(column.data_type())),
            None => ("not a record", if self.is_multi_line { "" } else { MULTI_LINE_HINT }),
        };
        wanted.warnings.malformed(self.options.mode(), topic, || format!("{}: {flaw}{hint}", place()))
    }
}

fn finish(decoder: &mut Decoder, wanted: &Wanted) -> Result<RecordBatch> {
    let rescued = wanted.rescues.then(|| Arc::new(decoder.take_rescued()) as ArrayRef);
    let (_, mut columns, rows) = decoder.finish()?.into_parts();
    columns.extend(rescued);
    wanted.batch(columns, rows)
}

/// Warns if a record has none of the schema's names.
fn check_names(record: &str, wanted: &Wanted, place: impl Fn() -> String) {
    let Some(keys) = json::object_keys(record.trim_start_matches(['[', ' ', '\t', '\r', '\n'])) else {
        return;
    };
    if let Some(key) =
        keys.first().filter(|_| keys.iter().all(|key| wanted.file_schema.fields().find(key).is_none()))
    {
        wanted.warnings.once("names", || {
            format!(
                "{}: every column is NULL, since the schema has none of the record's names, such as `{key}`",
                place()
            )
        });
    }
}

fn misspelled(place: &str, name: &str, key: &str) -> String {
    format!("{place}: `{name}` is NULL, since the record spells it `{key}`; match that in the schema")
}

impl Reader for JsonReader {
    fn corrupt_column(&self) -> Option<&str> {
        Some(self.options.corrupt_column())
    }

    fn inference(&self, _: &Fields) -> Box<dyn Inference + '_> {
        Box::new(JsonInference { reader: self, records: json::Inference::new(&self.options) })
    }

    fn check_schema(&self, schema: &SchemaRef) -> Result<()> {
        Ok(Decoder::new(Arc::clone(schema), &self.options).map(drop)?)
    }

    fn pieces(self: Arc<Self>, file: &FileInfo, wanted: &Wanted) -> Result<Vec<Piece>, Fault> {
        let reader = Arc::clone(&self);
        self.lines.pieces(file, wanted, !self.is_multi_line, move |part, wanted, emit| {
            reader.read(part, wanted, emit)
        })
    }
}

struct JsonInference<'a> {
    reader: &'a JsonReader,
    records: json::Inference,
}

impl Inference for JsonInference<'_> {
    fn add(&mut self, file: &FileInfo) -> Result<bool, Fault> {
        self.reader.for_each_record(&self.reader.lines.whole(file)?, |record, _| {
            self.records.push(record);
            Ok(())
        })?;
        Ok(true)
    }

    fn finish(&self) -> Result<Schema> {
        let schema = self.records.schema();
        if matches!(&schema.fields()[..], [only] if only.name() == self.reader.options.corrupt_column()) {
            let hint = if self.reader.is_multi_line { "; check the files' syntax" } else { MULTI_LINE_HINT };
            return Err(Error::invalid(format!("no record is a JSON object{hint}")));
        }
        Ok(schema)
    }

    fn advice(&self) -> Vec<String> {
        // JSON has no inferred dates, so a pattern of either kind is a timestamp's.
        let advise = |(column, text): (String, _)| date_advice(&column, text, "timestampFormat");
        self.records.first_strings().into_iter().filter_map(advise).collect()
    }
}
