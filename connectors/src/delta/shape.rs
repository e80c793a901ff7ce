//! A table's columns as a reader needs them: what the query calls them, and what the files do.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use deltalake_core::kernel::engine::arrow_conversion::TryIntoArrow;
use deltalake_core::kernel::{Metadata, Snapshot};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailrace_engine::{Error, Result};
use tailrace_sql::catalog::Structure;
use tailrace_sql::types::{canonical_type, list_of, map_of, map_types, struct_of, type_ddl};

use super::columns::canonical_schema;
use super::structure::{Properties, structure_of};
use crate::data_files::children;

const READER_FEATURES: [&str; 8] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
];

/// What a `metaData` action says of reading the table.
#[derive(Clone)]
pub(super) struct Shape {
    pub(super) table_id: String,
    /// The columns as queries see them.
    pub(super) schema: SchemaRef,
    pub(super) partition_columns: Vec<String>,
    pub(super) has_change_feed: bool,
    /// The same columns with the log's metadata.
    fields: Fields,
    properties: Properties,
    mapping: Mapping,
}

/// How a column is found in a file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mapping {
    None,
    Name,
    Id,
}

/// A column, or a field of one, that holds no further fields. Checkpoints store this.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Leaf {
    /// Its path in the files, which a renaming keeps.
    pub(super) stored: Vec<String>,
    pub(super) name: Vec<String>,
    #[serde(rename = "type")]
    pub(super) sql_type: String,
}

impl Shape {
    /// It fails if the table has a feature that we would misread.
    pub(super) fn of_snapshot(snapshot: &Snapshot) -> Result<Self> {
        check_protocol(&json!(snapshot.protocol()))?;
        Self::of(snapshot.metadata())
    }

    pub(super) fn structure(&self) -> Structure {
        structure_of(&self.fields, &self.partition_columns, &self.properties)
    }

    pub(super) fn of(metadata: &Metadata) -> Result<Self> {
        let schema: Schema = (&metadata.parse_schema().map_err(Error::external)?).try_into_arrow()?;
        let has = |key: &str, value: &str| {
            metadata.configuration().get(key).is_some_and(|found| found.eq_ignore_ascii_case(value))
        };
        let modes = [("name", Mapping::Name), ("id", Mapping::Id)];
        let mapping = modes.into_iter().find(|(mode, _)| has("delta.columnMapping.mode", mode));
        Ok(Self {
            table_id: metadata.id().to_owned(),
            schema: canonical_schema(&schema)?,
            partition_columns: metadata.partition_columns().to_vec(),
            has_change_feed: has("delta.enableChangeDataFeed", "true"),
            fields: schema.fields,
            properties: metadata.configuration().clone().into_iter().collect(),
            mapping: mapping.map_or(Mapping::None, |(_, mapping)| mapping),
        })
    }

    /// Whether [`stored`](Self::stored) depends on the file.
    pub(super) fn maps_by_id(&self) -> bool {
        self.mapping == Mapping::Id
    }

    /// The column's key among a file's partition values.
    pub(super) fn physical_name(&self, column: usize) -> &str {
        self.stored_name(&self.fields[column], &[])
    }

    /// The column under the names that it has, at every depth, in a file whose columns are `in_file`.
    pub(super) fn stored(&self, column: usize, in_file: &[FieldRef]) -> Result<Field> {
        let (name, data_type) = self.stored_field(&self.fields[column], in_file)?;
        Ok(Field::new(name, data_type, true))
    }

    pub(super) fn leaves(&self) -> Vec<Leaf> {
        let (mut leaves, top) = (Vec::new(), Leaf { stored: vec![], name: vec![], sql_type: String::new() });
        self.fields.iter().for_each(|field| self.add_leaves(field, &top, &mut leaves));
        leaves
    }

    fn stored_name<'a>(&self, field: &'a Field, siblings: &'a [FieldRef]) -> &'a str {
        let id = field.metadata().get("delta.columnMapping.id").filter(|_| self.maps_by_id());
        let with_id = id.and_then(|id| {
            siblings.iter().find(|it| it.metadata().get(PARQUET_FIELD_ID_META_KEY) == Some(id))
        });
        let physical = field
            .metadata()
            .get("delta.columnMapping.physicalName")
            .filter(|_| self.mapping != Mapping::None);
        with_id.map(|found| found.name()).or(physical).unwrap_or(field.name())
    }

    fn stored_field<'a>(&self, field: &'a Field, siblings: &'a [FieldRef]) -> Result<(&'a str, DataType)> {
        let name = self.stored_name(field, siblings);
        let in_file = siblings.iter().find(|it| it.name() == name).map(|it| it.data_type());
        Ok((name, self.stored_type(field.data_type(), in_file)?))
    }

    fn stored_type(&self, data_type: &DataType, in_file: Option<&DataType>) -> Result<DataType> {
        let inner = in_file.map_or(&[][..], children);
        let part =
            |index: usize, of: &DataType| self.stored_type(of, inner.get(index).map(|it| it.data_type()));
        if let Some((key, value)) = map_types(data_type) {
            return Ok(map_of(part(0, key)?, part(1, value)?));
        }
        Ok(match data_type {
            DataType::List(item) => list_of(part(0, item.data_type())?),
            DataType::Struct(fields) => struct_of(
                fields.iter().map(|field| self.stored_field(field, inner)).collect::<Result<Vec<_>>>()?,
            ),
            plain => canonical_type(plain)?,
        })
    }

    fn add_leaves(&self, field: &Field, above: &Leaf, leaves: &mut Vec<Leaf>) {
        let mut leaf = above.clone();
        leaf.stored.push(self.stored_name(field, &[]).to_owned());
        leaf.name.push(field.name().clone());
        match children(field.data_type()) {
            [] => leaves.push(Leaf { sql_type: type_ddl(field.data_type()), ..leaf }),
            inner => inner.iter().for_each(|field| self.add_leaves(Arc::as_ref(field), &leaf, leaves)),
        }
    }
}

/// Refuses a `protocol` action that asks more of a reader than we do.
pub(super) fn check_protocol(protocol: &Value) -> Result<()> {
    let version = protocol["minReaderVersion"].as_u64().filter(|version| *version > 3);
    let mut features = protocol["readerFeatures"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let feature = features.find(|feature| !READER_FEATURES.contains(feature));
    let demand = (version.map(|version| format!("reader version {version}")))
        .or_else(|| feature.map(|feature| format!("the table feature '{feature}'")));
    demand.map_or(Ok(()), |demand| {
        Err(Error::unsupported(format!(
            "it has {demand}, which Tailrace cannot read; drop that, or copy the table"
        )))
    })
}
