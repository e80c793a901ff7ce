//! Tables as the leaves of plans.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use itertools::Itertools;
use tailrace_sql::Relation;
use tailrace_sql::functions::col;
use tailrace_sql::types::{canonical_column, conform_batch};

use super::{Session, Settings};
use crate::Result;
use crate::batch::{Leaf, Role};
use crate::catalog::Definition;
use crate::connector::{Options, Split, Table, TableRequest};

impl Session {
    /// The table, and its options without the path.
    pub(crate) fn open(&self, definition: &Definition, streaming: bool) -> Result<(Arc<dyn Table>, Options)> {
        let mut options = definition.options.clone();
        let path = options.remove("path");
        let Settings { schema_root, only_looks, .. } = self.settings();
        let table = self.format(&definition.format)?.table(&TableRequest {
            session: self,
            format: &definition.format.to_lowercase(),
            path: path.as_deref(),
            schema: definition.schema.clone(),
            options: &options,
            schema_root: schema_root.map(|root| self.locate(&root)).transpose()?,
            streaming,
            is_look: only_looks,
        })?;
        Ok((table, options))
    }

    pub(crate) fn read_table(&self, name: &str, table: Arc<dyn Table>, streaming: bool) -> Result<Relation> {
        self.leaf(name, table, if streaming { Role::Stream(0) } else { Role::Static })
    }

    pub(crate) fn leaf(&self, name: &str, table: Arc<dyn Table>, role: Role) -> Result<Relation> {
        let (own, metadata) = (table.schema(), table.metadata_columns());
        let schema = canonical_schema(&Schema::new([&own.fields()[..], &metadata].concat()))?;
        let scan = |schema| {
            let leaf = Leaf { schema, table, role };
            let streaming = leaf.is_streaming();
            Relation::scan(name, Arc::new(leaf), streaming, &self.dialect())
        };
        if schema.fields().iter().map(|field| field.name()).all_unique() {
            return Ok(scan(schema)?.with_metadata_columns(metadata.len())?);
        }
        // A result may have a name twice, as after a join, but a leaf of a plan may not.
        let numbered = schema
            .fields()
            .iter()
            .enumerate()
            .map(|(index, field)| field.as_ref().clone().with_name(format!("c{index}")));
        let renamed = schema
            .fields()
            .iter()
            .enumerate()
            .map(|(index, field)| col(&format!("c{index}")).alias(field.name()));
        Ok(scan(Arc::new(Schema::new(numbered.collect_vec())))?
            .select(renamed.take(own.fields().len()).collect())?
            .alias(name)?)
    }
}

/// The same columns in our spelling of their types. Nothing checks a table's promise that one has no nulls.
fn canonical_schema(schema: &Schema) -> Result<SchemaRef> {
    let fields = schema.fields().iter().map(|field| Ok(canonical_column(field)?));
    Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
}

/// Rows in memory.
pub(crate) struct RowsTable {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl RowsTable {
    pub(crate) fn new(schema: &Schema, batches: &[RecordBatch]) -> Result<Self> {
        let schema = canonical_schema(schema)?;
        let batches = batches.iter().map(|rows| conform_batch(rows, &schema)).collect::<Result<_, _>>()?;
        Ok(Self { schema, batches })
    }
}

impl Table for RowsTable {
    fn description(&self) -> String {
        "rows in memory".into()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn stored_bytes(&self) -> Result<Option<u64>> {
        Ok(Some(self.batches.iter().map(|rows| rows.get_array_memory_size() as u64).sum()))
    }

    fn read(&self, columns: &[usize]) -> Result<Vec<Split>> {
        Ok(vec![Split::of(self.batches.iter().map(|rows| rows.project(columns)).collect::<Result<_, _>>()?)])
    }
}
