//! Fits the columns that a file stores to those that the schema declares.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::datatypes::{DataType, Field, Fields, IntervalUnit};
use itertools::Itertools;
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::cast::{CastMode, cast};
use tailrace_sql::datetime::TimeZone;
use tailrace_sql::types::{canonical_type, conform, list_of, map_of, map_types, struct_of, type_ddl};

/// The field that has exactly this name, or else has it in another letter case.
pub(super) fn position(fields: &Fields, name: &str) -> Option<usize> {
    let in_any_case = || fields.iter().position(|field| field.name().to_lowercase() == name.to_lowercase());
    fields.find(name).map(|(index, _)| index).or_else(in_any_case)
}

/// A stored column as the declared one. Fields of structs are matched by name, and types may only widen.
pub(super) fn column(stored: &ArrayRef, declared: &Field) -> Result<ArrayRef> {
    adapt(stored, declared.data_type(), declared.name())
}

fn adapt(stored: &ArrayRef, to: &DataType, column: &str) -> Result<ArrayRef> {
    let nulls = || stored.nulls().cloned();
    Ok(match (stored.data_type(), to) {
        (from, _) if from == to => Arc::clone(stored),
        (DataType::Dictionary(..), DataType::Utf8) => Arc::clone(stored),
        (DataType::Struct(stored_fields), DataType::Struct(fields)) => {
            let children = fields.iter().map(|field| match position(stored_fields, field.name()) {
                Some(index) => adapt(stored.as_struct().column(index), field.data_type(), column),
                None => Ok(new_null_array(field.data_type(), stored.len())),
            });
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                children.try_collect()?,
                nulls(),
                stored.len(),
            )?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let lists = stored.as_list::<i32>();
            let values = adapt(lists.values(), item.data_type(), column)?;
            Arc::new(ListArray::try_new(Arc::clone(item), lists.offsets().clone(), values, nulls())?)
        }
        (DataType::Map(..), DataType::Map(entry, sorted))
            if let DataType::Struct(pair) = entry.data_type() =>
        {
            let maps = stored.as_map();
            let children = maps
                .entries()
                .columns()
                .iter()
                .zip(pair)
                .map(|(child, to)| adapt(child, to.data_type(), column));
            let entries = StructArray::try_new(pair.clone(), children.try_collect()?, None)?;
            Arc::new(MapArray::try_new(Arc::clone(entry), maps.offsets().clone(), entries, nulls(), *sorted)?)
        }
        (from, _) => match canonical_type(from)? {
            from if from == *to || is_respelling(&from, to) => conform(stored, to)?,
            from if widens(&from, to) => {
                cast(&conform(stored, &from)?, to, CastMode::Ansi, &TimeZone::default())?
            }
            from => {
                let (from, to) = (type_ddl(&from), type_ddl(to));
                let message = format!(
                    "`{column}` holds {from} where the schema has {to}; \
                     declare the stored type and cast it in the query, or replace the file"
                );
                return Err(Error::new(ErrorKind::Data, message));
            }
        },
    })
}

/// Whether the stored numbers are those of the declared type, and only the file's annotation differs.
fn is_respelling(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    matches!(
        (from, to),
        (Null, _)
            | (Timestamp(..), Timestamp(..))
            | (Int64, Duration(_))
            | (Int32, Interval(IntervalUnit::YearMonth))
    )
}

fn widens(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Int8, Int16) | (Int8 | Int16, Int32) | (Int8 | Int16 | Int32, Int64) => true,
        (Int8 | Int16 | Int32 | Float32, Float64) => true,
        (Int8 | Int16 | Int32 | Int64, Decimal128(..)) => true,
        (Decimal128(_, from_scale), Decimal128(_, scale)) => from_scale <= scale,
        (Binary, Utf8) | (Utf8, Binary) | (Date32, Timestamp(_, None)) => true,
        _ => false,
    }
}

/// The type that has the fields of both, or `None` if they differ in more than that.
pub(super) fn merged(left: &DataType, right: &DataType) -> Option<DataType> {
    if let (Some(left), Some(right)) = (map_types(left), map_types(right)) {
        return Some(map_of(merged(left.0, right.0)?, merged(left.1, right.1)?));
    }
    match (left, right) {
        (DataType::Null, other) | (other, DataType::Null) => Some(other.clone()),
        (DataType::List(left), DataType::List(right)) => {
            merged(left.data_type(), right.data_type()).map(list_of)
        }
        (DataType::Struct(left), DataType::Struct(right)) => {
            let type_in = |fields: &Fields, name| {
                fields.find(name).map_or(DataType::Null, |(_, f)| f.data_type().clone())
            };
            let names = left.iter().chain(right).map(|field| field.name().as_str()).unique();
            let fields = names.map(|name| Some((name, merged(&type_in(left, name), &type_in(right, name))?)));
            Some(struct_of(fields.collect::<Option<Vec<_>>>()?))
        }
        _ => (left == right).then(|| left.clone()),
    }
}
