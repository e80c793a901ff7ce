//! Which text columns of a row group are read with the dictionary that they are stored with.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

/// As stored. A larger dictionary saves little, and its writer may have given it up partway through the column.
const MAX_DICTIONARY_BYTES: i64 = 64 << 10;
/// In a smaller row group there is little work to save.
const MIN_ROWS: i64 = 2048;

/// The footer with which to read `group` so that those of `roots` that have a small dictionary keep it, if any do.
pub(super) fn keeping(
    footer: &ArrowReaderMetadata,
    group: &RowGroupMetaData,
    roots: &[usize],
) -> Result<Option<ArrowReaderMetadata>> {
    let (mut fields, mut keeps_any) = (footer.schema().fields().to_vec(), false);
    for (leaf, chunk) in group.columns().iter().enumerate().filter(|_| group.num_rows() >= MIN_ROWS) {
        let root = footer.parquet_schema().get_column_root_idx(leaf);
        if roots.contains(&root) && *fields[root].data_type() == DataType::Utf8 && has_small_dictionary(chunk)
        {
            let coded = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
            fields[root] = Arc::new(Field::clone(&fields[root]).with_data_type(coded));
            keeps_any = true;
        }
    }
    let options = || ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    keeps_any.then(|| ArrowReaderMetadata::try_new(Arc::clone(footer.metadata()), options())).transpose()
}

fn has_small_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    let size = chunk.dictionary_page_offset().map(|start| chunk.data_page_offset().saturating_sub(start));
    size.is_some_and(|size| (1..=MAX_DICTIONARY_BYTES).contains(&size))
}
