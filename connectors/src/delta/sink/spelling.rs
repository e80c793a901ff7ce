//! A schema as a table's log spells it.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use serde_json::{Value, json};
use tailrace_engine::{Error, Result};
use tailrace_sql::types::map_types;

use crate::data_files::{check_types, children};

/// Refuses the types and the names that a table cannot have.
pub(in crate::delta) fn check_storable(schema: &Schema) -> Result<()> {
    check_types("delta", schema, |data_type| data_type.is_nested() || type_name(data_type).is_some())?;
    let is_unfit = |field: &&Field| field.name().contains(|c| " ,;{}()\n\t=".contains(c));
    fields_within(schema.fields()).into_iter().find(is_unfit).map_or(Ok(()), |field| {
        Err(Error::invalid(format!(
            "a Delta column cannot be named '{}', since names may hold no space and none of ,;{{}}()=; \
             rename it with AS",
            field.name()
        )))
    })
}

/// The fields at every depth, each before those that it holds.
pub(super) fn fields_within(fields: &[FieldRef]) -> Vec<&Field> {
    fields
        .iter()
        .flat_map(|field| [vec![&**field], fields_within(children(field.data_type()))].concat())
        .collect()
}

/// Adds to one spelled type the fields of another that it lacks, at any depth, and says whether there were any.
pub(super) fn add_fields(to: &mut Value, from: &Value) -> bool {
    let mut is_changed = false;
    for part in ["elementType", "keyType", "valueType"] {
        is_changed |= to.get_mut(part).is_some_and(|inner| add_fields(inner, &from[part]));
    }
    let Some(known) = to.get_mut("fields").and_then(Value::as_array_mut) else { return is_changed };
    let name = |field: &Value| field["name"].as_str().map(str::to_lowercase);
    for field in from["fields"].as_array().into_iter().flatten() {
        if let Some(namesake) = known.iter_mut().find(|known| name(known) == name(field)) {
            is_changed |= add_fields(&mut namesake["type"], &field["type"]);
        } else {
            known.push(field.clone());
            is_changed = true;
        }
    }
    is_changed
}

pub(in crate::delta) fn struct_json(fields: &Fields) -> Value {
    let field = |field: &Arc<Field>| json!({"name": field.name(), "type": type_json(field.data_type()), "nullable": true, "metadata": {}});
    json!({"type": "struct", "fields": fields.iter().map(field).collect::<Vec<_>>()})
}

fn type_json(data_type: &DataType) -> Value {
    if let Some((key, value)) = map_types(data_type) {
        let (key, value) = (type_json(key), type_json(value));
        return json!({"type": "map", "keyType": key, "valueType": value, "valueContainsNull": true});
    }
    match data_type {
        DataType::Struct(fields) => struct_json(fields),
        DataType::List(item) => {
            json!({"type": "array", "elementType": type_json(item.data_type()), "containsNull": true})
        }
        other => json!(type_name(other)),
    }
}

fn type_name(data_type: &DataType) -> Option<String> {
    let name = match data_type {
        DataType::Boolean => "boolean",
        DataType::Int8 => "byte",
        DataType::Int16 => "short",
        DataType::Int32 => "integer",
        DataType::Int64 => "long",
        DataType::Float32 => "float",
        DataType::Float64 => "double",
        DataType::Utf8 => "string",
        DataType::Binary => "binary",
        DataType::Date32 => "date",
        DataType::Timestamp(_, Some(_)) => "timestamp",
        DataType::Timestamp(_, None) => "timestamp_ntz",
        DataType::Decimal128(precision, scale) => return Some(format!("decimal({precision},{scale})")),
        _ => return None,
    };
    Some(name.to_owned())
}
