//! How a table's log records its rules: in the metadata of its columns, and among its properties.

use std::collections::BTreeMap;

use arrow::datatypes::{Field, Fields, Schema};
use serde_json::{Value, json};
use tailrace_engine::{Error, Result};
use tailrace_sql::catalog::{ColumnDefinition, Structure};
use tailrace_sql::types::varchar_length;

use super::sink::spelling::{check_storable, struct_json};

/// Keys in a column's metadata.
pub(super) const GENERATION_KEY: &str = "delta.generationExpression";
pub(super) const LENGTH_KEY: &str = "__CHAR_VARCHAR_TYPE_STRING";
const COMMENT_KEY: &str = "comment";

/// Keys among a table's properties.
pub(super) const CONSTRAINT_PREFIX: &str = "delta.constraints.";
/// A JSON array. Delta's own clustering is a table feature, with duties that we do not keep.
pub(super) const CLUSTER_BY: &str = "tailrace.clusterBy";
pub(super) const STATEMENT_ID: &str = "tailrace.statementId";
/// As users name it, and as it is stored. Changes are traced by files, so the table feature is not declared.
pub(super) const ROW_TRACKING: (&str, &str) = ("delta.enableRowTracking", "tailrace.enableRowTracking");

pub(super) type Properties = BTreeMap<String, String>;

pub(super) fn shown_key(stored: &str) -> &str {
    if stored == ROW_TRACKING.1 { ROW_TRACKING.0 } else { stored }
}

pub(super) fn structure_of(fields: &Fields, partition_by: &[String], properties: &Properties) -> Structure {
    let column = |field: &Field| {
        let (noted, plain) = (|key| field.metadata().get(key).cloned(), ColumnDefinition::of(field));
        ColumnDefinition {
            sql_type: noted(LENGTH_KEY).map_or(plain.sql_type, |text| text.to_uppercase()),
            is_required: !field.is_nullable(),
            comment: noted(COMMENT_KEY),
            generated: noted(GENERATION_KEY),
            name: plain.name,
        }
    };
    let mut structure = Structure {
        columns: fields.iter().map(|field| column(field)).collect(),
        partition_by: partition_by.to_vec(),
        ..Structure::default()
    };
    for (key, value) in properties {
        match key.strip_prefix(CONSTRAINT_PREFIX) {
            Some(name) => drop(structure.checks.insert(name.to_owned(), value.clone())),
            None if key == CLUSTER_BY => {
                structure.cluster_by = serde_json::from_str(value).unwrap_or_default()
            }
            None if key == STATEMENT_ID => structure.statement_id = Some(value.clone()),
            None => drop(structure.properties.insert(shown_key(key).to_owned(), value.clone())),
        }
    }
    structure
}

/// A column as a `metaData` action spells it.
pub(super) fn column_json(column: &ColumnDefinition) -> Result<Value> {
    let (schema, length) = (Schema::new(vec![column.field()?]), varchar_length(&column.sql_type));
    check_storable(&schema)?;
    let written = column.sql_type.to_uppercase().replace(' ', "");
    if length.is_none() && ["CHAR(", "CHARACTER(", "NOTNULL"].iter().any(|rule| written.contains(rule)) {
        return Err(Error::unsupported(format!(
            "the column `{}` is {}, but a table can enforce neither CHAR, nor VARCHAR or NOT NULL inside a type; \
             use STRING, and a CHECK constraint",
            column.name, column.sql_type
        )));
    }
    let mut spelled = struct_json(schema.fields())["fields"][0].take();
    spelled["nullable"] = (!column.is_required).into();
    let length = length.map(|length| format!("varchar({length})"));
    for (key, value) in [(GENERATION_KEY, &column.generated), (LENGTH_KEY, &length)] {
        value.iter().for_each(|value| spelled["metadata"][key] = json!(value));
    }
    set_comment(&mut spelled, column.comment.as_deref());
    Ok(spelled)
}

pub(super) fn set_comment(column: &mut Value, comment: Option<&str>) {
    match (comment, column["metadata"].as_object_mut()) {
        (Some(comment), _) => column["metadata"][COMMENT_KEY] = comment.into(),
        (None, metadata) => drop(metadata.and_then(|metadata| metadata.remove(COMMENT_KEY))),
    }
}

/// The columns of these names, in the table's letter case.
pub(super) fn own_names(structure: &Structure, names: &[String]) -> Result<Vec<String>> {
    names.iter().map(|name| Ok(structure.columns[structure.position(name)?].name.clone())).collect()
}

/// Records the columns by which `OPTIMIZE` sorts, of which there may be none.
pub(super) fn set_clustering(
    properties: &mut Properties,
    structure: &Structure,
    names: &[String],
) -> Result<()> {
    properties.remove(CLUSTER_BY);
    if !names.is_empty() {
        properties.insert(CLUSTER_BY.to_owned(), json!(own_names(structure, names)?).to_string());
    }
    Ok(())
}
