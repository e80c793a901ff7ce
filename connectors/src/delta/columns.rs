//! Fits a query's rows to a table's columns: by name, at any depth, and keeping `NOT NULL`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray, new_null_array};
use arrow::compute::{filter, is_not_null};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::types::{canonical_type, type_ddl};

use crate::data_files::children;

/// `schema` in the project's spelling of each type, with no metadata.
pub(super) fn canonical_schema(schema: &Schema) -> Result<SchemaRef> {
    let field = |field: &FieldRef| Ok(Field::new(field.name(), canonical_type(field.data_type())?, true));
    Ok(Arc::new(Schema::new(schema.fields().iter().map(field).collect::<Result<Fields>>()?)))
}

/// The index of the field called `name`, in any letter case.
pub(super) fn position(fields: &[FieldRef], name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.name() == name);
    exact.or_else(|| fields.iter().position(|field| field.name().to_lowercase() == name.to_lowercase()))
}

/// Turns rows of one schema into rows of a table.
pub(super) struct Fit {
    table: SchemaRef,
    fitted: SchemaRef,
}

impl Fit {
    /// Fails unless the table has each column of `rows` with the same type, and needs no other.
    pub(super) fn new(rows: &Schema, table: &SchemaRef) -> Result<Self> {
        check_fields(rows.fields(), table.fields(), "")?;
        Ok(Self { table: Arc::clone(table), fitted: canonical_schema(table)? })
    }

    pub(super) fn schema(&self) -> &SchemaRef {
        &self.fitted
    }

    /// The rows with the table's columns. Those that they lack are null.
    pub(super) fn arrange(&self, rows: RecordBatch) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(
            Arc::clone(&self.fitted),
            arrange_fields(&rows.into(), self.fitted.fields())?,
        )?)
    }

    pub(super) fn check_not_null(&self, arranged: &RecordBatch) -> Result<()> {
        let mut columns = arranged.columns().iter().zip(self.table.fields());
        columns.try_for_each(|(column, field)| check_not_null(column, field, field.name()))
    }
}

fn check_fields(given: &[FieldRef], table: &[FieldRef], prefix: &str) -> Result<()> {
    for field in given {
        let path = format!("{prefix}{}", field.name());
        let Some(index) = position(table, field.name()) else {
            return Err(Error::invalid(format!(
                "it has no column '{path}'; leave that out of the query, or set 'mergeSchema' to true to add it"
            )));
        };
        check_type(field.data_type(), table[index].data_type(), &path)?;
    }
    match table.iter().find(|field| !field.is_nullable() && position(given, field.name()).is_none()) {
        Some(field) => Err(Error::invalid(format!(
            "its column '{prefix}{}' is NOT NULL, and the query has no such column; add it to the query",
            field.name()
        ))),
        None => Ok(()),
    }
}

fn check_type(given: &DataType, table: &DataType, path: &str) -> Result<()> {
    match (given, table) {
        (DataType::Null, _) => Ok(()),
        (DataType::Struct(given), DataType::Struct(table)) => check_fields(given, table, &format!("{path}.")),
        (DataType::List(_), DataType::List(_)) | (DataType::Map(..), DataType::Map(..)) => {
            let mut pairs = children(given).iter().zip(children(table));
            pairs.try_for_each(|(given, table)| check_type(given.data_type(), table.data_type(), path))
        }
        _ if *given == canonical_type(table)? => Ok(()),
        _ => Err(Error::invalid(format!(
            "its column '{path}' holds {}, but the query gives {}; cast it in the query",
            type_ddl(table),
            type_ddl(given)
        ))),
    }
}

fn arrange_fields(given: &StructArray, fields: &Fields) -> Result<Vec<ArrayRef>> {
    let column = |field: &FieldRef| match position(given.fields(), field.name()) {
        Some(index) => arrange(given.column(index), field.data_type()),
        None => Ok(new_null_array(field.data_type(), given.len())),
    };
    fields.iter().map(column).collect()
}

fn arrange(given: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(match (given.data_type(), to) {
        (DataType::Null, _) => new_null_array(to, given.len()),
        (from, _) if from == to => Arc::clone(given),
        (_, DataType::Struct(fields)) => {
            let columns = arrange_fields(given.as_struct(), fields)?;
            Arc::new(StructArray::try_new(fields.clone(), columns, given.nulls().cloned())?)
        }
        (_, DataType::List(item)) => {
            let (_, offsets, items, nulls) = given.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(
                Arc::clone(item),
                offsets,
                arrange(&items, item.data_type())?,
                nulls,
            )?)
        }
        (_, DataType::Map(entry, sorted)) => {
            let (_, offsets, entries, nulls, _) = given.as_map().clone().into_parts();
            let entries = arrange(&(Arc::new(entries) as ArrayRef), entry.data_type())?.as_struct().clone();
            Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, *sorted)?)
        }
        _ => Arc::clone(given),
    })
}

fn check_not_null(values: &ArrayRef, field: &Field, path: &str) -> Result<()> {
    if !field.is_nullable() && values.null_count() > 0 {
        return Err(null_in(path));
    }
    let inner = children(field.data_type());
    if !has_not_null(field.data_type()) {
        return Ok(());
    }
    // What lies under a null, or outside a slice, is not part of any row.
    let values = filter(values, &is_not_null(values)?)?;
    let used = |items: &ArrayRef, offsets: &[i32]| {
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        items.slice(first, last - first)
    };
    let columns = match values.data_type() {
        DataType::List(_) => vec![used(values.as_list::<i32>().values(), values.as_list::<i32>().offsets())],
        DataType::Map(..) => {
            let map = values.as_map();
            vec![used(map.keys(), map.offsets()), used(map.values(), map.offsets())]
        }
        _ => values.as_struct().columns().to_vec(),
    };
    let mut pairs = columns.iter().zip(inner);
    pairs.try_for_each(|(column, field)| check_not_null(column, field, &format!("{path}.{}", field.name())))
}

/// Whether anything inside the type is `NOT NULL`, other than the keys of a map, which never are null.
fn has_not_null(data_type: &DataType) -> bool {
    let keys = usize::from(matches!(data_type, DataType::Map(..)));
    let mut inner = children(data_type).iter().enumerate();
    inner.any(|(index, field)| (index >= keys && !field.is_nullable()) || has_not_null(field.data_type()))
}

pub(super) fn null_in(column: &str) -> Error {
    let message = format!(
        "column '{column}' of the Delta table is NOT NULL, and a row has a null there; \
         filter such rows out, or give them a value"
    );
    Error::new(ErrorKind::Data, message)
}
