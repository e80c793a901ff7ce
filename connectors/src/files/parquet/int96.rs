//! The old timestamps of Spark, Hive and Impala.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use itertools::Itertools;
use parquet::basic::Type as PhysicalType;
use parquet::schema::types::SchemaDescriptor;
use tailrace_sql::types::timestamp;

/// The schema with INT96 columns as `TIMESTAMP`, if it has any. The library's default of nanoseconds would
/// overflow outside the years 1677 to 2262.
pub(super) fn with_int96_as_micros(schema: &Schema, parquet: &SchemaDescriptor) -> Option<SchemaRef> {
    fn retype(field: &FieldRef, is_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
        let data_type = match field.data_type() {
            DataType::Struct(fields) => {
                DataType::Struct(fields.iter().map(|field| retype(field, is_int96)).collect())
            }
            DataType::List(item) => DataType::List(retype(item, is_int96)),
            DataType::Map(entry, sorted) => DataType::Map(retype(entry, is_int96), *sorted),
            _ if is_int96.next() == Some(true) => timestamp(),
            leaf => leaf.clone(),
        };
        Arc::new(Field::clone(field).with_data_type(data_type))
    }
    let mut is_int96 = parquet.columns().iter().map(|leaf| leaf.physical_type() == PhysicalType::INT96);
    is_int96.clone().contains(&true).then(|| {
        Arc::new(Schema::new(
            schema.fields().iter().map(|field| retype(field, &mut is_int96)).collect::<Fields>(),
        ))
    })
}
