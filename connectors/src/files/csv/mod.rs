//! CSV files.

mod diagnose;
mod header;
mod infer;
mod rows;

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Fields, SchemaRef};
use tailrace_engine::connector::{Emit, FileInfo, OptionReader};
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::csv::{Manner, Record, Spellings, Syntax};
use tailrace_sql::datetime::{Formats, TimeZone};
use tailrace_sql::json::ParseMode;

use super::lines::{LineOptions, MAX_RECORD_BYTES, Part, too_long};
use super::reader::{Fault, Habits, Inference, Piece, Reader, Wanted, then_flush};
use header::Layout;
use rows::Rows;

pub(super) struct CsvReader {
    lines: LineOptions,
    syntax: Syntax,
    spellings: Spellings,
    has_header: bool,
    /// If it is set, columns go by position. If it is false, a header that differs from the schema is an error.
    enforces_schema: Option<bool>,
    has_varying_columns: bool,
    is_multi_line: bool,
    skip_rows: Option<u64>,
    mode: ParseMode,
    corrupt_column: String,
    infers_types: bool,
}

impl CsvReader {
    pub(super) fn new(options: &mut OptionReader<'_>, zone: &TimeZone, habits: Habits) -> Result<Self> {
        options.refuse(&[
            "charToEscapeQuoteEscaping",
            "columnPruning",
            "enableDateTimeParsingFallback",
            "locale",
            "maxCharsPerColumn",
            "samplingRatio",
            "singleVariantColumn",
            "unescapedQuoteHandling",
        ])?;
        options.no_effect(&["inputBufferSize", "maxColumns"]);
        // A table's options serve its writers too.
        options.flag("quoteAll")?;
        options.flag("escapeQuotes")?;
        let spelling = options.lookup(&[&Spellings::OPTIONS[..], &Formats::OPTIONS].concat());
        let enforces_schema = options.flag("enforceSchema")?;
        Ok(Self {
            lines: LineOptions::new(options)?,
            syntax: Syntax::new(options.lookup(&Syntax::OPTIONS), Manner::Forgiving)?,
            spellings: Spellings::new(spelling, zone, Manner::Forgiving)?,
            has_header: options.flag("header")?.unwrap_or(habits.has_header),
            enforces_schema,
            has_varying_columns: habits.has_varying_columns && enforces_schema.is_none(),
            is_multi_line: options.flag("multiLine")?.unwrap_or(false),
            skip_rows: options.parsed("skipRows", "a number of lines", |text| text.parse().ok())?,
            mode: options.text("mode").map(ParseMode::parse).transpose()?.unwrap_or_default(),
            corrupt_column: options.text("columnNameOfCorruptRecord").unwrap_or("_corrupt_record").to_owned(),
            infers_types: options.flag("inferSchema")?.unwrap_or(habits.infers_types),
        })
    }

    /// Gives `visit` each record, the header included, and the index of the line on which it starts.
    fn for_each_record(
        &self,
        part: &Part,
        layout: &Layout,
        mut visit: impl FnMut(&Record, u64) -> Result<ControlFlow<()>>,
    ) -> Result<(), Fault> {
        let (mut record, mut first_line, mut is_unfinished) = (Record::default(), 0, false);
        part.for_each_line(|line, index| {
            if is_unfinished {
                record.add_line(line, &layout.syntax);
            } else if index < layout.skip_rows
                || is_blank(line)
                || self.syntax.comment().is_some_and(|c| line.starts_with(c))
            {
                return Ok(ControlFlow::Continue(()));
            } else {
                record.start(line, &layout.syntax);
                first_line = index;
            }
            is_unfinished = self.is_multi_line && record.has_open_quote();
            if record.raw().len() > MAX_RECORD_BYTES {
                return Err(too_long(&format!("the record at {}", part.place(first_line))));
            }
            Ok(if is_unfinished { ControlFlow::Continue(()) } else { visit(&record, first_line)? })
        })?;
        if is_unfinished {
            let _ = visit(&record, first_line)?;
        }
        Ok(())
    }

    /// The columns that each record should have.
    fn names<'a>(&self, wanted: &'a Wanted) -> Vec<&'a str> {
        let all = wanted.file_schema.fields().iter().map(|field| field.name().as_str());
        all.filter(|name| *name != self.corrupt_column).collect()
    }

    fn read(&self, part: &Part, layout: &Layout, wanted: &Wanted, emit: &mut Emit<'_>) -> Result<(), Fault> {
        let mut rows = Rows::new(self, wanted, layout)?;
        rows.absent_columns().for_each(|name| wanted.warn_of_absent(name, part.location()));
        let mut is_first = part.is_first();
        let outcome = self.for_each_record(part, layout, |record, line| {
            if std::mem::take(&mut is_first) {
                if layout.header.is_none() {
                    self.check_first_record(record, &self.names(wanted), wanted, || part.place(line))?;
                }
                if self.has_header {
                    return Ok(ControlFlow::Continue(()));
                }
            }
            rows.push(record, part, line)?;
            if rows.is_full() {
                rows.flush(emit)?;
            }
            Ok(ControlFlow::Continue(()))
        });
        then_flush(outcome, || rows.flush(emit))
    }

    fn check_first_record(
        &self,
        record: &Record,
        names: &[&str],
        wanted: &Wanted,
        place: impl Fn() -> String,
    ) -> Result<()> {
        match diagnose::first_record(record, names, self.has_header) {
            Some(problem) if self.has_header && self.enforces_schema == Some(false) => {
                return Err(Error::new(ErrorKind::Data, format!("{}: {problem}", place())));
            }
            Some(problem) => wanted.warnings.once("the header", || format!("{}: {problem}", place())),
            None => {}
        }
        Ok(())
    }
}

impl Reader for CsvReader {
    fn inference(&self, known: &Fields) -> Box<dyn Inference + '_> {
        Box::new(infer::CsvInference::new(self, known))
    }

    fn check_schema(&self, schema: &SchemaRef) -> Result<()> {
        if let Some((_, field)) = schema.fields().find(&self.corrupt_column)
            && field.data_type() != &DataType::Utf8
        {
            let name = field.name();
            return Err(Error::invalid(format!(
                "`{name}` receives malformed records, so it must be a STRING"
            )));
        }
        schema.fields().iter().try_for_each(|field| self.spellings.column(field, false).map(drop))?;
        Ok(())
    }

    fn pieces(self: Arc<Self>, file: &FileInfo, wanted: &Wanted) -> Result<Vec<Piece>, Fault> {
        let layout = Arc::new(self.layout(file, &self.names(wanted))?);
        // Skipped lines and comments could push the header out of the first part.
        let lines_stand_alone =
            !self.is_multi_line && layout.skip_rows == 0 && self.syntax.comment().is_none();
        let reader = Arc::clone(&self);
        self.lines.pieces(file, wanted, lines_stand_alone, move |part, wanted, emit| {
            reader.read(part, &layout, wanted, emit)
        })
    }
}

fn is_blank(line: &str) -> bool {
    line.bytes().all(|byte| byte <= b' ')
}
