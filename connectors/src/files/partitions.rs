//! Columns whose values are in the names of folders, as in `day=2024-03-05/part-0.parquet`.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ScalarValue;
use percent_encoding::percent_decode_str;
use tailrace_engine::connector::{FileInfo, Location};
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::cast::{CastMode, cast};
use tailrace_sql::datetime::{Formats, TimeZone};
use tailrace_sql::types::{type_ddl, wider_inferred_type};

use super::listing::FileSet;
use tailrace_sql::csv::infer_type;

const NULL_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// The partition columns of these files, outermost first, with the narrowest types that fit their values.
pub(super) fn discover(set: &FileSet, files: &[FileInfo]) -> Vec<Field> {
    let (formats, mut columns) = (Formats::default(), Vec::<Field>::new());
    for (key, value) in files.iter().flat_map(|file| set.partition_folders(&file.location)) {
        let found = match unescape_value(value).map(|value| (infer_type(&value, &formats, true), value)) {
            None => DataType::Null,
            Some((DataType::Boolean, _)) => DataType::Utf8,
            // In the name of a folder, `2024-03` is a month and not its first moment.
            Some((DataType::Timestamp(..), value)) if !value.contains(':') => DataType::Utf8,
            Some((data_type, _)) => data_type,
        };
        let name = unescape(key);
        match columns.iter_mut().find(|column| column.name().eq_ignore_ascii_case(&name)) {
            Some(column) => column.set_data_type(wider_inferred_type(column.data_type(), &found)),
            None => columns.push(Field::new(name, found, true)),
        }
    }
    for column in columns.iter_mut().filter(|column| column.data_type().is_null()) {
        column.set_data_type(DataType::Utf8);
    }
    columns
}

/// For each column of `schema`, the value that the file's folders give it, if they do.
pub(super) fn values(
    set: &FileSet,
    file: &Location,
    schema: &Schema,
    zone: &TimeZone,
) -> Result<Vec<Option<ScalarValue>>> {
    let mut values = vec![None; schema.fields().len()];
    for (key, value) in set.partition_folders(file) {
        let name = unescape(key);
        let Some(index) = schema.fields().iter().position(|field| field.name().eq_ignore_ascii_case(&name))
        else {
            continue;
        };
        let to = schema.field(index).data_type();
        let text: ArrayRef = Arc::new(StringArray::from_iter([unescape_value(value)]));
        let typed = cast(&text, to, CastMode::Ansi, zone).map_err(|_| {
            let message = format!(
                "{file} lies in the folder `{key}={value}`, which is not a valid {}; \
                 give `{name}` another type in the schema",
                type_ddl(to)
            );
            Error::new(ErrorKind::Data, message)
        })?;
        values[index] = Some(ScalarValue::try_from_array(&typed, 0)?);
    }
    Ok(values)
}

pub(super) fn unescape(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8().unwrap_or(Cow::Borrowed(text))
}

fn unescape_value(text: &str) -> Option<Cow<'_, str>> {
    (!text.is_empty() && text != NULL_VALUE).then(|| unescape(text))
}
