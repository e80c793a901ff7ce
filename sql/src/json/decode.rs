//! Turns JSON records into Arrow rows, for files and for `from_json`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{DataType, Field, SchemaRef};

use super::column::{Column, Context, Mismatch};
use super::scanner::{Scan, Scanner, SyntaxError};
use super::{ParseMode, ReadOptions};
use crate::display::shortened;
use crate::types::{struct_of, type_ddl};
use crate::{Error, Result};

/// What is wrong with a record. It displays as a sentence for the user.
#[derive(Debug)]
pub struct Flaw<'a> {
    record: &'a str,
    kind: FlawKind,
}

#[derive(Debug)]
enum FlawKind {
    Syntax { error: SyntaxError, position: usize },
    NotARecord,
    Mismatch(Mismatch),
    FurtherRecords,
}

impl Flaw<'_> {
    /// The column that a value did not fit, or `None` if the record as a whole is at fault.
    pub fn column(&self) -> Option<&Field> {
        match &self.kind {
            FlawKind::Mismatch(mismatch) => Some(&mismatch.column),
            _ => None,
        }
    }

    /// How many lines of the record come before the flaw.
    pub fn lines_before(&self) -> u64 {
        let position = match &self.kind {
            FlawKind::Syntax { position, .. } => *position,
            FlawKind::Mismatch(mismatch) => mismatch.span.start,
            _ => 0,
        };
        self.record.bytes().take(position).filter(|byte| *byte == b'\n').count() as u64
    }

    /// False if the record itself was read in full, and only further records on its line were passed over.
    pub fn is_malformed(&self) -> bool {
        !matches!(self.kind, FlawKind::FurtherRecords)
    }
}

impl fmt::Display for Flaw<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let record = shortened(self.record.trim(), 80);
        let record = record.escape_debug();
        match &self.kind {
            FlawKind::Syntax { error, position } => {
                write!(f, "`{record}` is not JSON: at byte {}, {error}", position + 1)
            }
            FlawKind::NotARecord => write!(f, "`{record}` does not have the shape of the schema"),
            FlawKind::Mismatch(Mismatch { column, span }) => {
                let (value, type_ddl) =
                    (shortened(&self.record[span.clone()], 80), type_ddl(column.data_type()));
                write!(f, "the value {value} of `{}` is not a valid {type_ddl}", column.name())
            }
            FlawKind::FurtherRecords => {
                write!(f, "`{record}` holds several records, and only the first is read")
            }
        }
    }
}

/// Collects the records of a JSON file into batches. Members that the schema lacks are skipped unparsed.
///
/// ```
/// use tailrace_sql::json::{Decoder, ReadOptions, rows_as_json};
/// use tailrace_sql::{datetime::TimeZone, types::parse_schema};
///
/// let options = ReadOptions::new(|_| None, &TimeZone::default())?;
/// let mut decoder = Decoder::new(parse_schema("id INT, name STRING")?.into(), &options)?;
/// assert!(decoder.push(r#"{"id": "one", "name": "Ann"}"#).is_some());
/// assert_eq!(rows_as_json(&decoder.finish()?)?, [r#"{"id":null,"name":"Ann"}"#]);
/// # Ok::<(), tailrace_sql::Error>(())
/// ```
pub struct Decoder {
    schema: SchemaRef,
    records: Records,
}

impl Decoder {
    /// A decoder of records that have `schema`.
    pub fn new(schema: SchemaRef, options: &ReadOptions) -> Result<Self> {
        let row_type =
            struct_of(schema.fields().iter().map(|field| (field.name(), field.data_type().clone())));
        Ok(Self { records: Records::new(&row_type, options, true)?, schema })
    }

    /// The same, keeping aside each member that has no column or does not fit it. Such a record is not malformed.
    #[must_use]
    pub fn rescuing(mut self) -> Self {
        self.records.rescued = Some(BTreeMap::new());
        self
    }

    /// For each of the rows that [`Self::finish`] is about to give, an object of what was kept aside, or null.
    pub fn take_rescued(&mut self) -> StringArray {
        let mut rescued = self.records.rescued.as_mut().map(std::mem::take).unwrap_or_default();
        (0..self.rows()).map(|row| rescued.remove(&row)).collect()
    }

    /// Adds a row for an object, one for each element of an array, or none for blank text.
    ///
    /// A malformed record is kept only in [`ParseMode::Permissive`]. Failing is up to the caller, who knows
    /// where the record came from.
    pub fn push<'a>(&mut self, record: &'a str) -> Option<Flaw<'a>> {
        self.records.push(record, |records, scanner| match scanner.peek() {
            None => Ok(true),
            Some(b'[') => {
                scanner.token()?;
                let mut all_fit = true;
                while scanner.next_element()? {
                    all_fit &= records.read_row(scanner)?;
                }
                Ok(all_fit)
            }
            Some(_) => records.read_row(scanner),
        })
    }

    /// A column's name and a member's, if one was passed over for its spelling since the last call.
    #[inline]
    pub fn take_near_miss(&mut self) -> Option<(String, String)> {
        self.records.context.near_miss.take()
    }

    /// How many rows [`Self::finish`] would give.
    pub fn rows(&self) -> usize {
        self.records.root.len()
    }

    /// Hands over the rows so far. The decoder can go on with the next batch.
    pub fn finish(&mut self) -> Result<RecordBatch> {
        let rows = self.records.root.finish()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(&self.schema),
            rows.as_struct().columns().to_vec(),
            &options,
        )?)
    }
}

/// Spark's `from_json`. `to` is a struct, array or map type; passing an empty array checks it and the options.
pub fn from_json(documents: &StringArray, to: &DataType, options: &ReadOptions) -> Result<ArrayRef> {
    if !to.is_nested() {
        return Err(Error::analysis(format!("from_json gives a struct, array or map, not {}", type_ddl(to))));
    }
    if options.mode == ParseMode::DropMalformed {
        return Err(Error::analysis("from_json cannot drop rows; set `mode` to PERMISSIVE or FAILFAST"));
    }
    let wants_structs = matches!(to, DataType::List(item) if matches!(item.data_type(), DataType::Struct(_)));
    let mut records = Records::new(to, options, false)?;
    let mut bracketed = String::new();
    for document in documents {
        let mut document = document.unwrap_or_default();
        let mut scanner = Scanner::new(document, options.syntax);
        match scanner.peek() {
            None => {
                records.root.push_null();
                continue;
            }
            // One object stands for an array of one.
            Some(b'{') if wants_structs && scanner.skip_value().is_ok() => {
                bracketed.clear();
                bracketed.extend(["[", scanner.since(0), "]"]);
                document = &bracketed;
            }
            Some(_) => {}
        }
        let flaw = records.push(document, Records::read_row);
        if let Some(flaw) = flaw.filter(|flaw| flaw.is_malformed() && options.mode == ParseMode::FailFast) {
            return Err(Error::runtime(format!(
                "[MALFORMED_RECORD_IN_PARSING] from_json: {flaw}; set `mode` to PERMISSIVE to get NULL in its place"
            )));
        }
    }
    records.root.finish()
}

/// The rows read so far, and the rules for malformed records.
struct Records {
    root: Column,
    /// Which field of the root takes the text of malformed records.
    corrupt_field: Option<usize>,
    /// By row, if that was asked for.
    rescued: Option<BTreeMap<usize, String>>,
    context: Context,
}

impl Records {
    fn new(row_type: &DataType, options: &ReadOptions, reads_a_file: bool) -> Result<Self> {
        let mut root = Column::new("", row_type)?;
        let corrupt =
            if let DataType::Struct(fields) = row_type { fields.find(&options.corrupt_column) } else { None };
        if let Some((index, field)) = corrupt {
            if field.data_type() != &DataType::Utf8 {
                let name = field.name();
                return Err(Error::analysis(format!(
                    "`{name}` receives malformed records, so it must be a STRING"
                )));
            }
            root.reserved_member(index);
        }
        let context = Context {
            options: options.clone(),
            reads_a_file,
            mismatch: None,
            has_skipped: false,
            near_miss: None,
            scratch: String::new(),
        };
        Ok(Self { root, corrupt_field: corrupt.map(|(index, _)| index), rescued: None, context })
    }

    /// False if the next value is not of the root's kind.
    fn read_row(&mut self, scanner: &mut Scanner) -> Scan<bool> {
        let is_null = scanner.peek() == Some(b'n');
        let Some(rescued) = &mut self.rescued else {
            return Ok(self.root.read(scanner, &mut self.context)? && !is_null);
        };
        let (mut again, row, mut lost) = (*scanner, self.root.len(), String::new());
        let fits = self.root.read(scanner, &mut self.context)? && !is_null;
        if self.context.take_losses() && fits && self.root.rescue(&mut again, &mut self.context, &mut lost)? {
            rescued.insert(row, lost);
        }
        Ok(fits)
    }

    #[inline]
    fn push<'a>(
        &mut self,
        record: &'a str,
        read: impl FnOnce(&mut Self, &mut Scanner) -> Scan<bool>,
    ) -> Option<Flaw<'a>> {
        let first_row = self.root.len();
        let mut scanner = Scanner::new(record, self.context.options.syntax);
        let kind = match (read(self, &mut scanner), self.context.mismatch.take()) {
            (Ok(true), None) if scanner.peek().is_none() => return None,
            (Ok(true), None) => {
                let has_more =
                    record[scanner.position()..].trim_start_matches([',', ' ']).starts_with(['{', '[']);
                return has_more.then_some(Flaw { record, kind: FlawKind::FurtherRecords });
            }
            (Ok(true), Some(mismatch)) => FlawKind::Mismatch(mismatch),
            (Ok(false), _) => FlawKind::NotARecord,
            (Err(error), _) => FlawKind::Syntax { error, position: scanner.position() },
        };
        self.settle_malformed(record, first_row, matches!(kind, FlawKind::Mismatch(_)));
        Some(Flaw { record, kind })
    }

    fn settle_malformed(&mut self, record: &str, first_row: usize, is_partly_read: bool) {
        self.rescued.iter_mut().for_each(|rescued| drop(rescued.split_off(&first_row)));
        if self.context.options.mode != ParseMode::Permissive {
            return self.root.truncate(first_row);
        }
        if !is_partly_read {
            self.root.truncate(first_row);
            self.root.push_blank();
        }
        let rows = self.root.len();
        if let Some(corrupt) = self.corrupt_field.and_then(|index| self.root.reserved_member(index)) {
            corrupt.truncate(first_row);
            // As in Spark each row gets the whole record, but only while that is a bearable amount of text.
            let copies = (first_row..rows).len().min(1 + MAX_REPEATED_BYTES / record.len().max(1));
            (0..copies).for_each(|_| corrupt.push_text(record));
            (first_row + copies..rows).for_each(|_| corrupt.push_text(&shortened(record, 80)));
        }
    }
}

/// How much text one array of records may repeat in the column of malformed records.
const MAX_REPEATED_BYTES: usize = 16 << 20;
