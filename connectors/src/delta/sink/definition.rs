//! What a table demands of its writers: columns, partitioning, properties and features.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use delta_kernel::table_properties::TableProperties;
use deltalake_core::kernel::engine::arrow_conversion::TryIntoArrow;
use deltalake_core::kernel::{Snapshot, StructType};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use tailrace_engine::connector::WriteMode;
use tailrace_engine::datasets::change_columns;
use tailrace_engine::{Error, Result};
use tailrace_sql::types::{length_rule, varchar_length};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::rules::Rule;
use super::spelling::{add_fields, check_storable, fields_within, struct_json};
use super::statistics::Indexed;
use crate::delta::columns::position;
use crate::delta::structure::{CONSTRAINT_PREFIX, GENERATION_KEY, LENGTH_KEY, Properties};

pub(super) const PARQUET_VERSION: &str = "delta.parquet.format.version";
pub(super) const FIRST_PARQUET: &str = "1.0.0";
const NTZ_FEATURE: &str = "timestampNtz";
/// Commits between log checkpoints. A statement replays the log, so its figure is Spark's. A stream replays it only once.
const STATEMENT_CHECKPOINT_INTERVAL: u64 = 10;
const STREAM_CHECKPOINT_INTERVAL: u64 = 100;

/// The writer features that we keep, that ask nothing of a writer that only adds and removes whole files, or whose use
/// is refused where the table makes it.
const FEATURES: [&str; 12] = [
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "columnMapping",
    "deletionVectors",
    "generatedColumns",
    "identityColumns",
    "invariants",
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
];

pub(super) struct Definition {
    protocol: Value,
    metadata: Value,
    /// The actions that the next commit must hold, since the log has another definition or none.
    pub(super) unlogged: Vec<(&'static str, Value)>,
    pub(super) delta_schema: StructType,
    /// The schema with its `NOT NULL`s, at any depth.
    pub(super) schema: SchemaRef,
    pub(super) partition_columns: Vec<String>,
    pub(super) properties: Properties,
    pub(super) rules: Vec<Rule>,
    pub(super) indexed: Indexed,
    checkpoint_interval: Option<u64>,
}

impl Definition {
    pub(super) fn is_checkpoint_due(&self, version: u64, mode: WriteMode) -> bool {
        let is_stream = matches!(mode, WriteMode::Stream(_));
        let default = if is_stream { STREAM_CHECKPOINT_INTERVAL } else { STATEMENT_CHECKPOINT_INTERVAL };
        version > 0 && version.is_multiple_of(self.checkpoint_interval.unwrap_or(default))
    }

    /// That of a new table for rows of `schema`. As in Spark, all its columns are nullable.
    pub(super) fn for_new_table(id: Uuid, schema: &Schema, partition_by: &[usize]) -> Result<Self> {
        check_storable(schema)?;
        let features = [NTZ_FEATURE];
        let protocol = match has_ntz(schema) {
            true => {
                json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features})
            }
            false => json!({"minReaderVersion": 1, "minWriterVersion": 2}),
        };
        let metadata = json!({
            "id": id,
            "format": {"provider": "parquet", "options": {}},
            "schemaString": struct_json(schema.fields()).to_string(),
            "partitionColumns": names(schema, partition_by),
            "configuration": {},
            "createdTime": chrono::Utc::now().timestamp_millis(),
        });
        let mut definition = Self::parse(protocol, metadata)?;
        definition.log_all();
        Ok(definition)
    }

    /// That of an existing table. It fails if the table has a rule that we would not keep.
    pub(super) fn of(snapshot: &Snapshot) -> Result<Self> {
        Self::parse(json!(snapshot.protocol()), json!(snapshot.metadata()))
    }

    /// The same with the columns of `rows` that it lacks, at any depth, after its own.
    pub(super) fn with_more_columns(self, rows: &Schema) -> Result<Self> {
        let mut spelled = self.spelled();
        for column in rows.fields() {
            let column = Schema::new(vec![Arc::clone(column)]);
            if add_fields(&mut spelled, &struct_json(column.fields())) {
                check_storable(&column)?;
            }
        }
        let partition_columns = self.partition_columns.clone();
        self.with_columns(&spelled, partition_columns)
    }

    /// The same with the columns and the partitioning of a new table.
    pub(super) fn with_other_columns(self, rows: &Schema, partition_by: &[usize]) -> Result<Self> {
        check_storable(rows)?;
        self.with_columns(&struct_json(rows.fields()), names(rows, partition_by))
    }

    /// Its columns, as the log spells them.
    pub(super) fn columns(&self) -> Vec<Value> {
        self.spelled()["fields"].as_array().cloned().unwrap_or_default()
    }

    /// The same table with these columns, partitions and properties.
    pub(super) fn with_all(
        &self,
        columns: Vec<Value>,
        partition_columns: Vec<String>,
        properties: &Properties,
    ) -> Result<Self> {
        let mut metadata = self.metadata.clone();
        metadata["schemaString"] = json!({"type": "struct", "fields": columns}).to_string().into();
        metadata["partitionColumns"] = partition_columns.into();
        metadata["configuration"] = json!(properties);
        let changed = self.with_metadata(metadata)?;
        if has_ntz(&changed.schema) && !writer_features(&changed.protocol).contains(&NTZ_FEATURE) {
            return Err(Error::invalid(format!(
                "a TIMESTAMP_NTZ column needs the table feature '{NTZ_FEATURE}', which older readers lack; \
                 enable that first, or cast the column to TIMESTAMP"
            )));
        }
        Ok(changed)
    }

    /// Has the next commit hold all of it, as a table's first must.
    pub(super) fn log_all(&mut self) {
        self.unlogged = vec![("protocol", self.protocol.clone()), ("metaData", self.metadata.clone())];
    }

    /// The same table under another `metaData` action, with the writer features that its properties need.
    pub(super) fn with_metadata(&self, metadata: Value) -> Result<Self> {
        let mut changed = Self::parse(self.protocol.clone(), metadata)?;
        let has_checks = changed.properties.keys().any(|key| key.starts_with(CONSTRAINT_PREFIX));
        let features = [
            ("appendOnly", 2, changed.has("delta.appendOnly")),
            ("invariants", 2, changed.schema.fields().iter().any(|field| !field.is_nullable())),
            ("checkConstraints", 3, has_checks),
            ("generatedColumns", 4, changed.rules.iter().any(|rule| rule.generates.is_some())),
            ("changeDataFeed", 4, changed.has("delta.enableChangeDataFeed")),
        ];
        for (feature, version, _) in features.into_iter().filter(|(.., is_used)| *is_used) {
            require_feature(&mut changed.protocol, feature, version);
        }
        changed
            .unlogged
            .extend((changed.protocol != self.protocol).then(|| ("protocol", changed.protocol.clone())));
        changed
            .unlogged
            .extend((changed.metadata != self.metadata).then(|| ("metaData", changed.metadata.clone())));
        let mut reserved = change_columns().into_iter().filter(|_| changed.has("delta.enableChangeDataFeed"));
        match reserved.find(|it| position(changed.schema.fields(), it.name()).is_some()) {
            Some(column) => Err(Error::invalid(format!(
                "its change feed has a column '{}'; rename the query's with AS",
                column.name()
            ))),
            None => Ok(changed),
        }
    }

    /// A table that names Parquet's first version gets only the encodings of that.
    pub(super) fn may_pack_steps(&self) -> bool {
        self.properties.get(PARQUET_VERSION).is_none_or(|version| version != FIRST_PARQUET)
    }

    /// Whether a table property is `true`.
    pub(super) fn has(&self, property: &str) -> bool {
        self.properties.get(property).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// A hash of all that a staged file was checked against. Checkpoints store this.
    pub(super) fn fingerprint(&self) -> u64 {
        let mut parts = vec![self.metadata["schemaString"].clone(), json!(self.partition_columns)];
        parts.extend(self.rules.iter().map(|rule| json!(rule.sql)));
        xxh3_64(json!(parts).to_string().as_bytes())
    }

    fn spelled(&self) -> Value {
        self.metadata["schemaString"]
            .as_str()
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    fn with_columns(self, spelled: &Value, partition_columns: Vec<String>) -> Result<Self> {
        if *spelled == self.spelled() && partition_columns == self.partition_columns {
            return Ok(self);
        }
        self.with_all(
            spelled["fields"].as_array().cloned().unwrap_or_default(),
            partition_columns,
            &self.properties,
        )
    }

    fn parse(protocol: Value, metadata: Value) -> Result<Self> {
        let delta_schema: StructType =
            serde_json::from_str(metadata["schemaString"].as_str().unwrap_or_default()).map_err(|error| {
                Error::invalid(format!("a Delta table cannot have these columns: {error}"))
            })?;
        let schema: Schema = (&delta_schema).try_into_arrow()?;
        let properties = BTreeMap::deserialize(&metadata["configuration"]).map_err(Error::external)?;
        if let Some(rule) = unsupported_rule(&protocol, &properties, &schema) {
            return Err(Error::unsupported(format!(
                "it has {rule}, which Tailrace cannot honour when it writes; drop that, or write another table"
            )));
        }
        let known = TableProperties::from(&properties);
        let indexed =
            match (known.data_skipping_stats_columns, properties.get("delta.dataSkippingNumIndexedCols")) {
                (Some(columns), _) => {
                    Indexed::Named(columns.iter().map(|column| column.path().to_vec()).collect())
                }
                // The one negative count, -1, means all.
                (None, Some(count)) => Indexed::First(count.parse().unwrap_or(usize::MAX)),
                (None, None) => Indexed::default(),
            };
        Ok(Self {
            partition_columns: Vec::deserialize(&metadata["partitionColumns"]).map_err(Error::external)?,
            rules: rules(&properties, &schema),
            checkpoint_interval: known.checkpoint_interval.map(u64::from),
            schema: Arc::new(schema),
            unlogged: Vec::new(),
            protocol,
            metadata,
            properties,
            delta_schema,
            indexed,
        })
    }
}

fn names(schema: &Schema, columns: &[usize]) -> Vec<String> {
    columns.iter().map(|&column| schema.field(column).name().clone()).collect()
}

fn has_ntz(schema: &Schema) -> bool {
    fields_within(schema.fields())
        .iter()
        .any(|field| matches!(field.data_type(), DataType::Timestamp(_, None)))
}

/// A protocol either lists its features, or has all those up to its version.
fn require_feature(protocol: &mut Value, feature: &str, version: u64) {
    match protocol.get_mut("writerFeatures").and_then(Value::as_array_mut) {
        Some(features) if features.contains(&json!(feature)) => {}
        Some(features) => features.push(feature.into()),
        None => {
            protocol["minWriterVersion"] = protocol["minWriterVersion"].as_u64().max(Some(version)).into()
        }
    }
}

fn writer_features(protocol: &Value) -> impl Iterator<Item = &str> {
    protocol["writerFeatures"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn rules(properties: &BTreeMap<String, String>, schema: &Schema) -> Vec<Rule> {
    let rule = |title, sql: &str, generates| Rule { title, sql: sql.to_owned(), generates };
    let generated = schema.fields().iter().enumerate().filter_map(|(column, field)| {
        let sql = field.metadata().get(GENERATION_KEY)?;
        Some(rule(format!("the rule of generated column '{}'", field.name()), sql, Some(column)))
    });
    let invariants = fields_within(schema.fields()).into_iter().filter_map(|field| {
        let invariant: Value =
            serde_json::from_str(field.metadata().get("delta.invariants")?).unwrap_or_default();
        let sql = invariant["expression"]["expression"].as_str().unwrap_or_default();
        Some(rule(format!("the invariant on column '{}'", field.name()), sql, None))
    });
    let checks = properties.iter().filter_map(|(key, sql)| {
        Some(rule(format!("the CHECK constraint '{}'", key.strip_prefix(CONSTRAINT_PREFIX)?), sql, None))
    });
    let lengths = schema.fields().iter().filter_map(|field| {
        let sql = length_rule(field.name(), field.metadata().get(LENGTH_KEY)?)?;
        Some(rule(format!("the length of column '{}'", field.name()), &sql, None))
    });
    generated.chain(invariants).chain(checks).chain(lengths).collect()
}

fn unsupported_rule(
    protocol: &Value,
    properties: &BTreeMap<String, String>,
    schema: &Schema,
) -> Option<String> {
    if let Some(version) = protocol["minWriterVersion"].as_u64().filter(|version| *version > 7) {
        return Some(format!("writer version {version}"));
    }
    if let Some(feature) = writer_features(protocol).find(|feature| !FEATURES.contains(feature)) {
        return Some(format!("the table feature '{feature}'"));
    }
    let of_property = |(key, value): (&String, &String)| match key.as_str() {
        "delta.columnMapping.mode" if !value.eq_ignore_ascii_case("none") => {
            Some("column mapping".to_owned())
        }
        // It lets the record of a query's last batch expire, and with it the guard against writing that twice.
        "delta.setTransactionRetentionDuration" => Some(format!("the property '{key}'")),
        _ => None,
    };
    let is_identity = |field: &&Field| field.metadata().keys().any(|key| key.starts_with("delta.identity."));
    let identity = fields_within(schema.fields()).into_iter().find(is_identity);
    let has_other_length = |field: &&Field| {
        let is_column = schema.fields().iter().any(|column| std::ptr::eq(&**column, *field));
        field
            .metadata()
            .get(LENGTH_KEY)
            .is_some_and(|sql_type| !is_column || varchar_length(sql_type).is_none())
    };
    let length = fields_within(schema.fields()).into_iter().find(has_other_length);
    (properties.iter().find_map(of_property))
        .or(identity.map(|field| format!("identity column '{}'", field.name())))
        .or(length
            .map(|field| format!("a CHAR length, or a VARCHAR inside a type, on column '{}'", field.name())))
}
