//! The column `_metadata`, which says of each row what file it came from.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray, StructArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::ScalarValue;
use tailrace_engine::Result;
use tailrace_engine::connector::FileInfo;
use tailrace_sql::types::timestamp;

fn fields() -> Fields {
    let fields = [
        ("file_path", DataType::Utf8),
        ("file_name", DataType::Utf8),
        ("file_size", DataType::Int64),
        ("file_block_start", DataType::Int64),
        ("file_block_length", DataType::Int64),
        ("file_modification_time", timestamp()),
    ];
    fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

pub(super) fn column() -> Field {
    Field::new_struct("_metadata", fields(), true)
}

/// The file's path as Spark spells it: a URI, with no empty host.
pub(super) fn path(file: &FileInfo) -> Result<String> {
    Ok(file.location.url()?.as_str().replacen(":///", ":/", 1))
}

/// The whole file counts as one block, however it is read.
pub(super) fn value(file: &FileInfo) -> Result<ScalarValue> {
    let text = |text: &str| Arc::new(StringArray::from(vec![text])) as ArrayRef;
    let number = |number: u64| Arc::new(Int64Array::from(vec![number as i64])) as ArrayRef;
    let modified = TimestampMicrosecondArray::from(vec![file.modified_micros.div_euclid(1000) * 1000]);
    let path = path(file)?;
    let columns = vec![
        text(&path),
        text(path.rsplit('/').next().unwrap_or_default()),
        number(file.size),
        number(0),
        number(file.size),
        Arc::new(modified.with_data_type(timestamp())),
    ];
    Ok(ScalarValue::Struct(Arc::new(StructArray::try_new(fields(), columns, None)?)))
}
