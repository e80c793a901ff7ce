//! Parquet files: a piece for each row group, read a page at a time.

mod adapt;
mod dictionaries;
mod rescue;
mod stored;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::ParquetStatisticsPolicy;
use tailrace_engine::connector::{Emit, FileInfo, OptionReader};
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::types::{canonical_type, type_ddl};

use super::reader::{BATCH_BYTES, BATCH_ROWS, Fault, Habits, Inference, Piece, Reader, Wanted, Warnings};
use stored::StoredFile;

/// A file up to this size is one piece, and is fetched in one request by the thread that decodes it.
const SMALL_FILE_BYTES: u64 = 256 << 10;
const NARROW_ROW_BYTES: i64 = 32;

pub(super) struct ParquetReader {
    merges_schemas: bool,
    has_varying_columns: bool,
}

impl ParquetReader {
    pub(super) fn new(options: &mut OptionReader<'_>, habits: Habits) -> Result<Self> {
        for name in ["datetimeRebaseMode", "int96RebaseMode"] {
            let expected = "CORRECTED, since dates are never converted from the Julian calendar";
            options.parsed(name, expected, |mode| mode.eq_ignore_ascii_case("CORRECTED").then_some(()))?;
        }
        let Habits { has_varying_columns, .. } = habits;
        Ok(Self {
            merges_schemas: options.flag("mergeSchema")?.unwrap_or(has_varying_columns),
            has_varying_columns,
        })
    }
}

impl Reader for ParquetReader {
    fn inference(&self, _: &Fields) -> Box<dyn Inference + '_> {
        Box::new(Footers { reader: self, columns: Vec::new() })
    }

    fn check_schema(&self, _: &SchemaRef) -> Result<()> {
        Ok(())
    }

    fn pieces(self: Arc<Self>, file: &FileInfo, wanted: &Wanted) -> Result<Vec<Piece>, Fault> {
        if file.size <= SMALL_FILE_BYTES {
            let (file, wanted) = (file.clone(), wanted.clone());
            return Ok(vec![Box::new(move |emit| {
                let file = OpenFile::new(StoredFile::fetched(file)?, wanted)?;
                (0..file.row_groups()).try_for_each(|group| file.read(group, emit))
            })]);
        }
        let file = Arc::new(OpenFile::new(StoredFile::new(file.clone()), wanted.clone())?);
        let piece = |group| -> Piece {
            let file = Arc::clone(&file);
            Box::new(move |emit| file.read(group, emit))
        };
        Ok((0..file.row_groups()).map(piece).collect())
    }
}

/// The pieces of a file of a table whose columns come and go, so that one that the file lacks is no surprise.
pub(crate) fn pieces(
    file: &FileInfo,
    schema: SchemaRef,
    takes_dictionaries: bool,
) -> Result<Vec<Piece>, Fault> {
    let (file_schema, warnings) = (Arc::clone(&schema), Warnings::muted());
    let wanted = Wanted { file_schema, schema, warnings, rejects: None, takes_dictionaries, rescues: false };
    Arc::new(ParquetReader { merges_schemas: false, has_varying_columns: false }).pieces(file, &wanted)
}

/// The file's own columns, with their field ids.
pub(crate) fn stored_schema(file: &FileInfo) -> Result<SchemaRef, Fault> {
    Ok(Arc::clone(read_footer(&StoredFile::new(file.clone()))?.schema()))
}

/// A file whose footer has been read.
struct OpenFile {
    bytes: StoredFile,
    footer: ArrowReaderMetadata,
    wanted: Wanted,
    projection: ProjectionMask,
    /// For each wanted column that the file has, its index in a decoded batch.
    decoded_at: Vec<Option<usize>>,
    /// The file's columns that are wanted as text, and may keep a dictionary.
    text_roots: Vec<usize>,
}

impl OpenFile {
    fn new(bytes: StoredFile, wanted: Wanted) -> Result<Self, Fault> {
        let footer = read_footer(&bytes)?;
        let mut roots = Vec::new();
        for name in wanted.schema.fields().iter().map(|field| field.name()) {
            let root = adapt::position(footer.schema().fields(), name);
            if root.is_none() {
                let file = bytes.location();
                wanted
                    .warnings
                    .once(name, || format!("{file} has no column `{name}`, so it is NULL in its rows"));
            }
            roots.push(root);
        }
        let others = (0..footer.schema().fields().len()).filter(|_| wanted.rescues);
        let present = roots.iter().flatten().copied().chain(others).sorted().dedup().collect_vec();
        let decoded_at = roots.iter().map(|root| present.binary_search(root.as_ref()?).ok()).collect();
        let projection = ProjectionMask::roots(footer.parquet_schema(), present);
        let types = roots.iter().zip(wanted.schema.fields()).map(|(root, field)| (*root, field.data_type()));
        let text_roots =
            types.filter(|(_, it)| wanted.takes_dictionaries && !wanted.rescues && **it == DataType::Utf8);
        let text_roots = text_roots.filter_map(|(root, _)| root).collect();
        Ok(Self { bytes, footer, wanted, projection, decoded_at, text_roots })
    }

    fn row_groups(&self) -> usize {
        self.footer.metadata().num_row_groups()
    }

    fn read(&self, row_group: usize, emit: &mut Emit<'_>) -> Result<(), Fault> {
        let group = self.footer.metadata().row_group(row_group);
        let row_bytes = group.total_byte_size().checked_div(group.num_rows()).unwrap_or(0).max(1);
        // Only a gain in speed is lost. Any damage shows in the reading.
        let coded = decoding(&self.bytes, || dictionaries::keeping(&self.footer, group, &self.text_roots))
            .ok()
            .flatten();
        // Work on a dictionary is done once a batch, so longer batches pay where rows are narrow.
        let is_long = coded.is_some() && row_bytes <= NARROW_ROW_BYTES;
        let most_rows = if is_long { 4 * BATCH_ROWS } else { BATCH_ROWS };
        let footer = coded.unwrap_or_else(|| self.footer.clone());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.bytes.clone(), footer)
            .with_row_groups(vec![row_group])
            .with_projection(self.projection.clone())
            .with_batch_size((BATCH_BYTES / row_bytes as usize).clamp(1, most_rows));
        let mut batches = decoding(&self.bytes, || builder.build())?;
        while let Some(decoded) = decoding(&self.bytes, || batches.next().transpose())? {
            if self.wanted.rescues {
                let columns = rescue::columns(&decoded, self.wanted.schema.fields(), &self.decoded_at)?;
                emit(self.wanted.batch(columns, decoded.num_rows())?)?;
                continue;
            }
            let columns =
                self.wanted.schema.fields().iter().zip(&self.decoded_at).map(|(field, index)| match index {
                    Some(index) => adapt::column(decoded.column(*index), field)
                        .map_err(|e| e.context(self.bytes.location())),
                    None => Ok(new_null_array(field.data_type(), decoded.num_rows())),
                });
            emit(self.wanted.batch(columns.try_collect()?, decoded.num_rows())?)?;
        }
        Ok(())
    }
}

/// As in Spark, types come from Parquet's own schema and not from an Arrow schema stored beside it.
fn read_footer(bytes: &StoredFile) -> Result<ArrowReaderMetadata, Fault> {
    decoding(bytes, || {
        let options = ArrowReaderOptions::new()
            .with_skip_arrow_metadata(true)
            .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let footer = ArrowReaderMetadata::load(bytes, options)?;
        match adapt::with_int96_as_micros(footer.schema(), footer.parquet_schema()) {
            Some(schema) => ArrowReaderMetadata::try_new(
                Arc::clone(footer.metadata()),
                ArrowReaderOptions::new().with_schema(schema),
            ),
            None => Ok(footer),
        }
    })
}

/// Runs a step of the Parquet library, which panics on some damaged files.
fn decoding<T, E: ToString>(bytes: &StoredFile, step: impl FnOnce() -> Result<T, E>) -> Result<T, Fault> {
    let reason = match catch_unwind(AssertUnwindSafe(step)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "it is inconsistent".to_owned(),
    };
    Err(match bytes.storage_failure() {
        Some(error) => Fault::Other(error),
        None => {
            let reason = reason.rsplit_once("Parquet error: ").map_or(reason.as_str(), |(_, cause)| cause);
            Fault::Corrupt(format!("it is damaged, cut short or not Parquet ({reason})"))
        }
    })
}

/// The columns of the first file, or with `mergeSchema` of all.
struct Footers<'a> {
    reader: &'a ParquetReader,
    columns: Vec<Field>,
}

impl Inference for Footers<'_> {
    fn add(&mut self, file: &FileInfo) -> Result<bool, Fault> {
        let footer = read_footer(&StoredFile::new(file.clone()))?;
        for field in footer.schema().fields() {
            let (location, name) = (&file.location, field.name());
            let found = canonical_type(field.data_type()).map_err(|error| {
                Error::unsupported(format!(
                    "{location}: cannot read `{name}`: {error}; give a schema without it"
                ))
            })?;
            let Some(known) = self.columns.iter_mut().find(|known| known.name() == name) else {
                self.columns.push(Field::new(name, found, true));
                continue;
            };
            // Auto Loader keeps the first type, as it would if the file came later. A hint may then override it.
            let first = self.reader.has_varying_columns.then(|| known.data_type().clone());
            let merged = adapt::merged(known.data_type(), &found).or(first).ok_or_else(|| {
                let (found, known) = (type_ddl(&found), type_ddl(known.data_type()));
                let message = format!(
                    "`{name}` is {found} in {location} and {known} in earlier files; give the schema"
                );
                Error::new(ErrorKind::Data, message)
            })?;
            known.set_data_type(merged);
        }
        Ok(self.reader.merges_schemas)
    }

    fn finish(&self) -> Result<Schema> {
        Ok(Schema::new(self.columns.clone()))
    }
}
