//! Turns files into splits: adds their partition values, and decides what a bad or missing file means.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use itertools::Itertools;
use serde_json::json;
use tailrace_engine::connector::{FileInfo, Location, OptionReader, Position, Split};
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::datetime::TimeZone;
use tailrace_sql::display::shortened;

use super::listing::FileSet;
use super::reader::{Fault, Reader, Wanted, Warnings, batch_of};
use super::{metadata, partitions};

/// Everything needed to read any file of a table.
pub(super) struct Scanner {
    pub(super) files: FileSet,
    pub(super) reader: Arc<dyn Reader>,
    /// With the partition columns.
    pub(super) schema: SchemaRef,
    /// How many of its first columns were inferred from the files, which hold them even if their folders do too.
    pub(super) inferred_columns: usize,
    pub(super) rescue: Rescue,
    pub(super) zone: TimeZone,
    pub(super) tolerance: Tolerance,
}

/// Looks into a file that has values with no place in the schema, and fails if that should stop the query.
pub(super) type Review = Arc<dyn Fn(&FileInfo) -> Result<()> + Send + Sync>;

/// What becomes of values that have no column, or do not fit theirs.
#[derive(Default)]
pub(super) struct Rescue {
    /// The index in the schema of a column that gets them.
    pub(super) column: Option<usize>,
    pub(super) review: Option<Review>,
}

impl Scanner {
    /// The rows of `files`, in order, with the `columns` at these indices of the schema, which `_metadata` follows.
    ///
    /// A stream gives its position.
    pub(super) fn splits(
        &self,
        files: &[FileInfo],
        columns: &[usize],
        stream: Option<&Position<'_>>,
    ) -> Result<Vec<Split>> {
        let (mut splits, warnings) = (Vec::new(), Warnings::default());
        let with_metadata = Schema::new([&self.schema.fields()[..], &[metadata::column().into()]].concat());
        let schema = Arc::new(with_metadata.project(columns)?);
        for file in files.iter().filter(|file| file.size > 0) {
            let (wanted, origins) = self.lay_out(file, columns, &warnings, stream)?;
            let review = self.rescue.review.clone().map(|review| (review, OnceLock::new()));
            let rescue =
                self.rescue.column.map(|column| (self.schema.field(column).name().clone(), warnings.clone()));
            let layout =
                Arc::new(Layout { file: file.clone(), schema: Arc::clone(&schema), origins, review, rescue });
            let tolerance = self.tolerance;
            let pieces = tolerance.judge(&file.location, Arc::clone(&self.reader).pieces(file, &wanted))?;
            splits.extend(pieces.into_iter().flatten().map(|piece| {
                let layout = Arc::clone(&layout);
                Split::new(move |emit| {
                    let mut query_failure = None;
                    let outcome = piece(&mut |rows| {
                        emit(layout.complete(&rows)?).inspect_err(|error| query_failure = Some(error.clone()))
                    });
                    query_failure
                        .map_or_else(|| tolerance.judge(&layout.file.location, outcome).map(drop), Err)
                })
            }));
        }
        Ok(splits)
    }

    /// It is settled file by file, since a stream may start before the first partition folder exists.
    fn lay_out(
        &self,
        file: &FileInfo,
        columns: &[usize],
        warnings: &Warnings,
        stream: Option<&Position<'_>>,
    ) -> Result<(Wanted, Vec<Origin>)> {
        let from_folders = partitions::values(&self.files, &file.location, &self.schema, &self.zone)?;
        let rescues = self.rescue.column.is_some() || self.rescue.review.is_some();
        let is_stored = |&column: &usize| {
            Some(column) != self.rescue.column
                && (column < self.inferred_columns || from_folders[column].is_none())
        };
        let is_decoded =
            |column: &usize| rescues || (columns.contains(column) && from_folders[*column].is_none());
        let stored = (0..from_folders.len()).filter(is_stored).collect_vec();
        let decoded = stored.iter().copied().filter(is_decoded).collect_vec();
        let origin = |column: &usize| {
            Ok(match from_folders.get(*column) {
                None => Origin::Constant(metadata::value(file)?),
                Some(_) if Some(*column) == self.rescue.column => Origin::Rescued,
                Some(Some(value)) => Origin::Constant(value.clone()),
                Some(None) => Origin::Decoded(decoded.partition_point(|other| other < column)),
            })
        };
        let wanted = Wanted {
            file_schema: Arc::new(self.schema.project(&stored)?),
            schema: Arc::new(self.schema.project(&decoded)?),
            warnings: warnings.clone(),
            rejects: stream.and_then(|position| position.rejects).cloned(),
            takes_dictionaries: stream.is_some(),
            rescues,
        };
        Ok((wanted, columns.iter().map(origin).collect::<Result<_>>()?))
    }
}

/// Where each column that the query asked for comes from, in one file.
struct Layout {
    file: FileInfo,
    schema: SchemaRef,
    origins: Vec<Origin>,
    /// With its outcome, since it reads the whole file.
    review: Option<(Review, OnceLock<Result<()>>)>,
    /// The name of the column for rescued values, and where to tell of them.
    rescue: Option<(String, Warnings)>,
}

enum Origin {
    Decoded(usize),
    Constant(ScalarValue),
    Rescued,
}

impl Layout {
    fn complete(&self, decoded: &RecordBatch) -> Result<RecordBatch> {
        let rescued = || decoded.column(decoded.num_columns() - 1).as_string::<i32>();
        if let Some((review, outcome)) = &self.review
            && rescued().null_count() < decoded.num_rows()
        {
            outcome.get_or_init(|| review(&self.file)).clone()?;
        }
        if let Some((column, warnings)) = &self.rescue
            && let Some(first) = rescued().iter().flatten().next()
        {
            warnings.once("rescued values", || {
                format!(
                    "{} has values that fit no column and are only in `{column}`, such as {}; if they should fit, \
                     check the schema, 'dateFormat' and 'timestampFormat'",
                    self.file.location,
                    shortened(first, 80)
                )
            });
        }
        let columns = self.origins.iter().map(|origin| match origin {
            Origin::Decoded(index) => Ok(Arc::clone(decoded.column(*index))),
            Origin::Constant(value) => Ok(value.to_array_of_size(decoded.num_rows())?),
            Origin::Rescued => self.with_path(rescued()),
        });
        batch_of(&self.schema, columns.try_collect()?, decoded.num_rows())
    }

    /// Each of the objects, which are not empty, with the file's path as its last member.
    fn with_path(&self, objects: &StringArray) -> Result<ArrayRef> {
        let path = json!(metadata::path(&self.file)?);
        let extended = |object: &str| Some(format!("{},\"_file_path\":{path}}}", object.strip_suffix('}')?));
        Ok(Arc::new(objects.iter().map(|object| extended(object?)).collect::<StringArray>()))
    }
}

/// Which bad files are passed over with a warning.
#[derive(Clone, Copy)]
pub(super) struct Tolerance {
    pub(super) ignores_corrupt: bool,
    ignores_missing: bool,
}

impl Tolerance {
    pub(super) fn new(options: &mut OptionReader<'_>) -> Result<Self> {
        Ok(Self {
            ignores_corrupt: options.flag("ignoreCorruptFiles")?.unwrap_or(false),
            ignores_missing: options.flag("ignoreMissingFiles")?.unwrap_or(false),
        })
    }

    /// The outcome of reading a file, or `None` if it failed in a way that is tolerated.
    pub(super) fn judge<T>(self, file: &Location, outcome: Result<T, Fault>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(_) if matches!(file.info(), Ok(None)) => self.missing(file).map(|()| None),
            Err(Fault::Other(error)) => Err(error),
            Err(Fault::Corrupt(reason)) if self.ignores_corrupt => {
                tracing::warn!("skipping what cannot be read of {file}: {reason}");
                Ok(None)
            }
            Err(Fault::Corrupt(reason)) => Err(Error::new(
                ErrorKind::Data,
                format!(
                    "cannot read {file}: {reason}. Replace the file and run again, \
                     or set 'ignoreCorruptFiles' to true to skip it"
                ),
            )),
        }
    }

    /// Deals with a file that was listed and has gone.
    pub(super) fn missing(self, file: &Location) -> Result<()> {
        if self.ignores_missing {
            tracing::warn!("skipping {file}, which no longer exists");
            return Ok(());
        }
        let message = format!(
            "{file} was due to be read and no longer exists. Put it back and run again, \
             or set 'ignoreMissingFiles' to true to skip it"
        );
        Err(Error::new(ErrorKind::Storage, message))
    }
}
