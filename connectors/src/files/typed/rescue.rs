//! Keeping, as JSON, the stored columns that the schema has no place for.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field, Fields};
use itertools::Itertools;
use serde_json::{Map, Value};
use tailrace_engine::{Error, Result};
use tailrace_sql::json::rows_as_json;
use tailrace_sql::types::{canonical_type, conform};

use super::adapt;
use crate::data_files::children;

/// The `declared` columns, each from its place in `stored`, and then one of what they leave out.
pub(super) fn columns(
    stored: &RecordBatch,
    declared: &Fields,
    places: &[Option<usize>],
) -> Result<Vec<ArrayRef>> {
    let (mut columns, mut is_kept) = (Vec::new(), vec![false; stored.num_columns()]);
    for (field, place) in declared.iter().zip(places) {
        let adapted = place.and_then(|place| {
            let adapted = adapt::column(stored.column(place), field).ok()?;
            is_kept[place] = has_every_field(field.data_type(), stored.column(place).data_type());
            Some(adapted)
        });
        columns.push(adapted.unwrap_or_else(|| new_null_array(field.data_type(), stored.num_rows())));
    }
    let lost = is_kept.iter().positions(|is_kept| !is_kept).collect_vec();
    columns.push(if lost.is_empty() {
        new_null_array(&DataType::Utf8, stored.num_rows())
    } else {
        as_objects(&stored.project(&lost)?)?
    });
    Ok(columns)
}

fn has_every_field(declared: &DataType, stored: &DataType) -> bool {
    let counterpart = |index: usize, field: &Field| match declared {
        DataType::Struct(fields) => fields.get(adapt::position(fields, field.name())?),
        _ => children(declared).get(index),
    };
    children(stored).iter().enumerate().all(|(index, field)| {
        counterpart(index, field)
            .is_some_and(|declared| has_every_field(declared.data_type(), field.data_type()))
    })
}

/// An object of each row's values that are not null, or null if it has none.
fn as_objects(rows: &RecordBatch) -> Result<ArrayRef> {
    let mut columns = Vec::new();
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        columns.push((field.name(), conform(column, &canonical_type(field.data_type())?)?));
    }
    let without_nulls = |object: String| {
        let mut members: Map<_, _> = serde_json::from_str(&object).map_err(Error::external)?;
        members.retain(|_, value| !value.is_null());
        Ok((!members.is_empty()).then(|| Value::Object(members).to_string()))
    };
    let objects = rows_as_json(&RecordBatch::try_from_iter(columns)?)?.into_iter().map(without_nulls);
    Ok(Arc::new(objects.collect::<Result<StringArray>>()?))
}
