//! The schema that Spark gives a value that is written without one.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::schema::{Field, Record, Schema, Type, decimal_bytes};
use crate::types::{map_types, type_ddl};
use crate::{Error, Result};

impl Schema {
    /// What may be null becomes a union, which changes its bytes. Only literals and constructors are known not to be.
    pub(crate) fn of(value: &Expr, data_type: &DataType) -> Result<Self> {
        derive(Some(vec![value]), data_type).map(Self)
    }
}

/// The type for all of `values`, which are `None` if they are not known.
fn derive(values: Option<Vec<&Expr>>, data_type: &DataType) -> Result<Type> {
    let calls: Option<Vec<_>> = values.as_ref().and_then(|all| all.iter().copied().map(parts_of).collect());
    let parts = |first: usize, step: usize| {
        Some(calls.as_ref()?.iter().flat_map(|parts| parts.iter().skip(first).step_by(step)).collect())
    };
    let kind = match data_type {
        DataType::Null => return Ok(Type::Null),
        DataType::Boolean => Type::Boolean,
        DataType::Int8 | DataType::Int16 | DataType::Int32 => Type::Int,
        DataType::Int64 => Type::Long,
        DataType::Float32 => Type::Float,
        DataType::Float64 => Type::Double,
        DataType::Utf8 => Type::String,
        DataType::Binary => Type::Bytes,
        DataType::Date32 => Type::Date,
        DataType::Timestamp(_, zone) => Type::Timestamp { micros_per_unit: 1, is_local: zone.is_none() },
        &DataType::Decimal128(precision, scale) => {
            Type::Decimal { precision, scale, size: Some(decimal_bytes(precision)) }
        }
        DataType::List(item) => Type::Array(Arc::new(derive(parts(0, 1), item.data_type())?)),
        _ if let Some((DataType::Utf8, value)) = map_types(data_type) => {
            let lists = parts(1, 2)
                .and_then(|lists: Vec<_>| lists.into_iter().map(parts_of).collect::<Option<Vec<_>>>());
            Type::Map(Arc::new(derive(lists.map(|lists| lists.into_iter().flatten().collect()), value)?))
        }
        DataType::Struct(fields) => {
            let fields = fields.iter().enumerate().map(|(index, field)| {
                let kind = derive(parts(index, fields.len()), field.data_type())?;
                Ok::<_, Error>(Field { name: field.name().clone(), kind, aliases: Vec::new(), default: None })
            });
            Type::Record(Arc::new(Record {
                name: String::new(),
                aliases: Vec::new(),
                fields: fields.try_collect()?,
            }))
        }
        other => return Err(Error::analysis(format!("Avro has no type for {}; cast it", type_ddl(other)))),
    };
    let is_set = |value: &&Expr| value.as_literal().map_or(parts_of(value).is_some(), |it| !it.is_null());
    Ok(if values.is_some_and(|all| all.iter().all(is_set)) {
        kind
    } else {
        Type::union(vec![kind, Type::Null])
    })
}

/// The arguments of a call that builds a struct, an array or a map.
fn parts_of(value: &Expr) -> Option<&[Expr]> {
    match value {
        Expr::ScalarFunction(call)
            if ["struct", "named_struct", "array", "map_from_arrays"].contains(&call.name()) =>
        {
            Some(&call.args)
        }
        _ => None,
    }
}
