//! The names of a session's tables and views. They last as long as the session.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use itertools::Itertools;
use tailrace_sql::Relation;
use tailrace_sql::functions::col;
use tailrace_sql::types::{canonical_column, conform_batch};

use super::Session;
use crate::batch::{Leaf, Role};
use crate::connector::{Options, Split, Table, TableRequest};
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Catalog(BTreeMap<String, Entry>);

#[derive(Clone)]
pub(super) enum Entry {
    /// Opened anew for each use, so that it shows the files of that moment.
    Defined(Definition),
    Table(Arc<dyn Table>),
    View(Relation),
}

/// Where a table's data is, and how to read or write it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Definition {
    pub(crate) format: String,
    pub(crate) schema: Option<SchemaRef>,
    /// With the `path`, if there is one.
    pub(crate) options: Options,
    pub(crate) partition_by: Vec<String>,
}

impl Definition {
    pub(super) fn at(format: &str, path: &str) -> Self {
        Self { format: format.into(), options: Options::from_iter([("path", path)]), ..Self::default() }
    }
}

impl Catalog {
    pub(super) fn contains(&self, name: &str) -> bool {
        self.0.contains_key(&name.to_lowercase())
    }

    pub(super) fn insert(&mut self, name: &str, entry: Entry) {
        self.0.insert(name.to_lowercase(), entry);
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.0.remove(&name.to_lowercase());
    }

    pub(super) fn get(&self, name: &str) -> Result<Entry> {
        self.0.get(&name.to_lowercase()).cloned().ok_or_else(|| {
            let remedy = match tailrace_sql::nearest(name, self.0.keys().map(String::as_str)) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => "declare it with CREATE TABLE ... USING ... LOCATION".to_owned(),
            };
            Error::invalid(format!("there is no table or view `{name}`; {remedy}"))
        })
    }
}

impl Session {
    /// The table or view of this name. `options` add to those of its definition.
    pub(crate) fn read_named(&self, name: &str, options: &Options, streaming: bool) -> Result<Relation> {
        let entry = self.0.catalog.lock().get(name)?;
        if !matches!(entry, Entry::Defined(_)) {
            options.reader(format!("`{name}`")).finish()?;
        }
        match entry {
            Entry::Defined(mut definition) => {
                definition.options.extend(options);
                self.read_defined(name, &definition, streaming)
            }
            Entry::Table(table) => self.read_table(name, table, streaming),
            Entry::View(view) if streaming && !view.is_streaming() => Err(Error::invalid(format!(
                "view `{name}` is not a stream; define it over STREAM, or read it as a batch"
            ))),
            Entry::View(view) => Ok(view.alias(name)?),
        }
    }

    pub(crate) fn read_defined(
        &self,
        name: &str,
        definition: &Definition,
        streaming: bool,
    ) -> Result<Relation> {
        let (table, options) = self.open(definition, streaming)?;
        self.leaf(name, table, if streaming { Role::Stream(options.fingerprint()) } else { Role::Static })
    }

    /// The table, and its options without the path.
    pub(super) fn open(&self, definition: &Definition, streaming: bool) -> Result<(Arc<dyn Table>, Options)> {
        let mut options = definition.options.clone();
        let path = options.remove("path");
        let schema_root = self.0.settings.read().schema_root.clone();
        let table = self.format(&definition.format)?.table(&TableRequest {
            session: self,
            format: &definition.format.to_lowercase(),
            path: path.as_deref(),
            schema: definition.schema.clone(),
            options: &options,
            schema_root: schema_root.map(|root| self.locate(&root)).transpose()?,
            streaming,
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

    /// The definition of a table that can be written.
    pub(crate) fn definition(&self, name: &str) -> Result<Definition> {
        match self.0.catalog.lock().get(name)? {
            Entry::Defined(definition) => Ok(definition),
            _ => Err(Error::invalid(format!(
                "`{name}` has no files of its own; name a table made by CREATE TABLE"
            ))),
        }
    }

    pub(crate) fn register_view(&self, name: &str, view: Relation) {
        self.0.catalog.lock().insert(name, Entry::View(view));
    }
}

/// The same columns in our spelling of their types. Nothing checks a table's promise that one has no nulls.
fn canonical_schema(schema: &Schema) -> Result<SchemaRef> {
    let fields = schema.fields().iter().map(|field| Ok(canonical_column(field)?));
    Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
}

/// Rows in memory.
pub(super) struct RowsTable {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl RowsTable {
    pub(super) fn new(schema: &Schema, batches: &[RecordBatch]) -> Result<Self> {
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

    fn read(&self, columns: &[usize]) -> Result<Vec<Split>> {
        Ok(vec![Split::of(self.batches.iter().map(|rows| rows.project(columns)).collect::<Result<_, _>>()?)])
    }
}
