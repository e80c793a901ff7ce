//! What the reader of one file format implements, and what it is given.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use parking_lot::Mutex;
use tailrace_engine::connector::{Emit, FileInfo, Location, Rejects};
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::datetime::patterns_that_read;
use tailrace_sql::json::ParseMode;

/// How many rows a reader collects before it hands them on.
pub(crate) const BATCH_ROWS: usize = 8192;
/// It hands them on sooner once they take about this many bytes.
pub(crate) const BATCH_BYTES: usize = 16 << 20;

/// Decodes the files of one format, under one set of options. It is never given an empty file.
pub(super) trait Reader: Send + Sync {
    /// Starts working out a schema from files. Any columns that are `known` already help to make sense of those.
    fn inference(&self, known: &Fields) -> Box<dyn Inference + '_>;

    /// Refuses a schema that the format cannot fill. It holds no partition columns.
    fn check_schema(&self, schema: &SchemaRef) -> Result<()>;

    /// The column that inference adds for the text of malformed records, if it does.
    fn corrupt_column(&self) -> Option<&str> {
        None
    }

    /// Cuts a file into pieces that can be decoded side by side. The cuts depend on the file alone.
    fn pieces(self: Arc<Self>, file: &FileInfo, wanted: &Wanted) -> Result<Vec<Piece>, Fault>;
}

/// What a reader does where its own options do not say. The default is as in Spark.
#[derive(Clone, Copy, Default)]
pub(super) struct Habits {
    pub(super) has_header: bool,
    pub(super) infers_types: bool,
    /// Whether files may differ in their columns, so that those are matched by name, and inferred from every file.
    pub(super) has_varying_columns: bool,
}

/// The schema of the files that it has been shown.
pub(super) trait Inference {
    /// Takes a file into account, and says whether further files could change the schema.
    fn add(&mut self, file: &FileInfo) -> Result<bool, Fault>;

    /// The schema, which is empty if no file had one.
    fn finish(&self) -> Result<Schema>;

    /// The options that would give columns better types, as a sentence for each.
    fn advice(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Decodes part of a file into batches of [`Wanted::schema`].
pub(crate) type Piece = Box<dyn FnOnce(&mut Emit<'_>) -> Result<(), Fault> + Send>;

/// Why a file was not read to its end.
#[derive(Debug)]
pub(crate) enum Fault {
    /// It is not a readable file of its format, for this reason. `ignoreCorruptFiles` passes over it.
    Corrupt(String),
    /// Anything else, such as a failure of storage or of the query that takes the rows.
    Other(Error),
}

impl<E: Into<Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

/// Hands on the last rows of a piece, also if they are those before some damage.
pub(super) fn then_flush(
    outcome: Result<(), Fault>,
    flush: impl FnOnce() -> Result<()>,
) -> Result<(), Fault> {
    if !matches!(outcome, Err(Fault::Other(_))) {
        flush()?;
    }
    outcome
}

/// The columns to decode from a file.
#[derive(Clone)]
pub(super) struct Wanted {
    /// All the columns that the file should hold.
    pub(super) file_schema: SchemaRef,
    /// Those of them that the query uses, in the same order.
    pub(super) schema: SchemaRef,
    pub(super) warnings: Warnings,
    pub(super) rejects: Option<Rejects>,
    /// Whether a text column may keep the dictionary that it is stored with.
    pub(super) takes_dictionaries: bool,
    /// Whether each batch ends with a further column, of a JSON object of the values that have no column or do not
    /// fit theirs. Those then make no record malformed, and `schema` is all of `file_schema`.
    pub(super) rescues: bool,
}

impl Wanted {
    /// Where malformed records go in place of the result, if the query has a rejects table and is not to fail on them.
    pub(super) fn rejects(&self, mode: ParseMode) -> Option<&Rejects> {
        self.rejects.as_ref().filter(|_| mode != ParseMode::FailFast)
    }

    pub(super) fn warn_of_absent(&self, column: &str, file: &Location) {
        self.warnings.once(column, || format!("{file} has no column `{column}`, so it is NULL in its rows"));
    }

    /// A batch of the wanted columns, of which there may be none.
    pub(super) fn batch(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        if !self.rescues {
            return batch_of(&self.schema, columns, rows);
        }
        let rescued = Arc::new(Field::new("", DataType::Utf8, true));
        batch_of(&Arc::new(Schema::new([&self.schema.fields()[..], &[rescued]].concat())), columns, rows)
    }
}

/// A batch of `schema`, in which a text column may have a dictionary.
pub(crate) fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let fields = schema.fields().iter().zip(&columns).map(|(field, column)| match column.data_type() {
        coded @ DataType::Dictionary(..) => Arc::new(Field::clone(field).with_data_type(coded.clone())),
        _ => Arc::clone(field),
    });
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
    Ok(RecordBatch::try_new_with_options(
        schema,
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

/// Gives one warning a topic, however many rows and files have the same trouble.
#[derive(Clone, Default)]
pub(super) struct Warnings {
    topics: Arc<Mutex<HashSet<String>>>,
    is_muted: bool,
}

impl Warnings {
    pub(super) fn muted() -> Self {
        Self { is_muted: true, ..Self::default() }
    }

    pub(super) fn once(&self, topic: &str, message: impl FnOnce() -> String) {
        let mut topics = self.topics.lock();
        if !self.is_muted && !topics.contains(topic) {
            topics.insert(topic.to_owned());
            drop(topics);
            tracing::warn!("{}", message());
        }
    }

    /// Fails on a malformed record, or warns of what becomes of it. `describe` says where it is and what is wrong.
    pub(super) fn malformed(
        &self,
        mode: ParseMode,
        topic: &str,
        describe: impl FnOnce() -> String,
    ) -> Result<()> {
        let consequence = match mode {
            ParseMode::Permissive => {
                "What cannot be read is NULL; set 'mode' to FAILFAST to stop at such records"
            }
            ParseMode::DropMalformed => "Such records are dropped, since 'mode' is DROPMALFORMED",
            ParseMode::FailFast => {
                let remedy = "Mend the file and run again, or set 'mode' to PERMISSIVE or DROPMALFORMED";
                return Err(Error::new(ErrorKind::Data, format!("{}. {remedy}", describe())));
            }
        };
        self.once(topic, || format!("{}. {consequence}", describe()));
        Ok(())
    }
}

/// How to get a value of this type read, as the end of a sentence, if an option could help.
pub(super) fn format_hint(data_type: &DataType) -> &'static str {
    match data_type {
        DataType::Date32 => "; 'dateFormat' sets its pattern",
        DataType::Timestamp(_, Some(_)) => "; 'timestampFormat' sets its pattern",
        DataType::Timestamp(_, None) => "; 'timestampNTZFormat' sets its pattern",
        _ => "",
    }
}

/// What to say of a column that `text` made a `STRING`, if that looks like a date or a time.
pub(super) fn date_advice(column: &str, text: &str, date_option: &str) -> Option<String> {
    let patterns = patterns_that_read(text);
    let option = if patterns.first()?.contains(':') { "timestampFormat" } else { date_option };
    let patterns = patterns.join("' or '");
    Some(format!(
        "`{column}` is inferred as a STRING, though it holds `{text}`; set '{option}' to '{patterns}'"
    ))
}
