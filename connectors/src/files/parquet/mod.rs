//! Parquet files: a piece for each row group, read a page at a time.

mod dictionaries;
mod int96;
mod stored;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::datatypes::{DataType, Fields, SchemaRef};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::ParquetStatisticsPolicy;
use tailrace_engine::Result;
use tailrace_engine::connector::{Emit, FileInfo, OptionReader};

use super::reader::{BATCH_BYTES, BATCH_ROWS, Fault, Habits, Inference, Piece, Reader, Wanted, Warnings};
use super::typed::{self, Merging};
use stored::StoredFile;

/// A file up to this size is one piece, and is fetched in one request by the thread that decodes it.
const SMALL_FILE_BYTES: u64 = 256 << 10;
const NARROW_ROW_BYTES: i64 = 32;

pub(super) struct ParquetReader(Merging);

impl ParquetReader {
    pub(super) fn new(options: &mut OptionReader<'_>, habits: Habits) -> Result<Self> {
        typed::refuse_rebasing(options, &["datetimeRebaseMode", "int96RebaseMode"])?;
        Ok(Self(Merging::new(options, habits)?))
    }
}

impl Reader for ParquetReader {
    fn inference(&self, _: &Fields) -> Box<dyn Inference + '_> {
        self.0.inference(|file| Ok(stored_schema(file)?.fields().clone()))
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
    Arc::new(ParquetReader(Merging::default())).pieces(file, &wanted)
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
        let roots = typed::places(footer.schema().fields(), &wanted, bytes.location());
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
            emit(typed::fit(&decoded, &self.decoded_at, &self.wanted, self.bytes.location())?)?;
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
        match int96::with_int96_as_micros(footer.schema(), footer.parquet_schema()) {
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
