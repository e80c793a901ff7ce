//! The definition of a table.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field, Schema};
use serde::{Deserialize, Serialize};

use super::{Name, NewObject};
use crate::pipeline::Upkeep;
use crate::types::{column_type_ddl, map_types, parse_type, type_ddl};
use crate::{Query, Result};

/// `CREATE TABLE`.
#[derive(Debug, Clone)]
pub struct NewTable {
    /// Its name and its comment.
    pub object: NewObject,
    /// It has no columns if none were given.
    pub structure: Structure,
    /// What follows `USING`, in lower case.
    pub format: Option<String>,
    /// What follows `OPTIONS`, in order, and then the `LOCATION` as `path`.
    pub options: Vec<(String, String)>,
    /// Its primary and foreign keys.
    pub keys: Vec<Key>,
    /// Its row filter and masks.
    pub policy: Policy,
    /// What follows `AS`.
    pub query: Option<Query>,
    /// Set if it is a dataset.
    pub upkeep: Option<Upkeep>,
}

impl NewTable {
    /// One that has nothing else yet.
    pub fn named(object: NewObject) -> Self {
        let (structure, options, keys, policy) = Default::default();
        Self { object, structure, format: None, options, keys, policy, query: None, upkeep: None }
    }
}

/// What a Delta table records of itself. Catalogs store this for other tables.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Structure {
    /// In their order.
    pub columns: Vec<ColumnDefinition>,
    /// The columns after `PARTITIONED BY`.
    pub partition_by: Vec<String>,
    /// The columns after `CLUSTER BY`.
    pub cluster_by: Vec<String>,
    /// The condition of each `CHECK` constraint, by its name.
    pub checks: BTreeMap<String, String>,
    /// What follows `TBLPROPERTIES`.
    pub properties: BTreeMap<String, String>,
    /// The `CREATE TABLE` that gave a Delta table this definition, if a catalog had to be able to tell.
    #[serde(skip)]
    pub statement_id: Option<String>,
}

/// A column, as a statement declares it. Catalogs store this.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnDefinition {
    /// In the letter case that it was given in.
    pub name: String,
    /// As it was written, so with any length.
    pub sql_type: String,
    /// Whether it is `NOT NULL`.
    pub is_required: bool,
    /// What follows `COMMENT`.
    pub comment: Option<String>,
    /// What follows `GENERATED ALWAYS AS`.
    pub generated: Option<String>,
}

/// A primary or a foreign key, which is recorded and not enforced. Catalogs store this.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key {
    /// The constraint's name, in lower case.
    pub name: String,
    /// The table's own.
    pub columns: Vec<String>,
    /// For a foreign key, the other table and its columns, which may be left out.
    pub references: Option<(Name, Vec<String>)>,
}

/// What a table hides. Catalogs store this.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// True of the rows that can be seen.
    pub row_filter: Option<PolicyCall>,
    /// What is shown of a column, by its name in lower case.
    pub masks: BTreeMap<String, PolicyCall>,
}

/// A call of a SQL function over a table's row. Catalogs store this.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyCall {
    /// Its name.
    pub function: Name,
    /// Each as SQL. A mask's first is its column.
    pub arguments: Vec<String>,
}

impl Structure {
    /// That of a table with these columns and nothing else.
    pub fn of(schema: &Schema) -> Self {
        Self {
            columns: schema.fields().iter().map(|it| ColumnDefinition::of(it)).collect(),
            ..Self::default()
        }
    }

    /// The columns' names and types.
    pub fn schema(&self) -> Result<Schema> {
        Ok(Schema::new(self.columns.iter().map(ColumnDefinition::field).collect::<Result<Vec<_>>>()?))
    }

    /// The place of the column of this name, in any letter case.
    pub fn position(&self, name: &str) -> Result<usize> {
        let names = || self.columns.iter().map(|column| column.name.as_str());
        let place = names().position(|known| crate::resolve::same_name(known, name));
        place.ok_or_else(|| crate::resolve::unknown_name("column", name, names()))
    }
}

impl ColumnDefinition {
    /// That of a query's column.
    pub fn of(field: &Field) -> Self {
        Self { name: field.name().clone(), sql_type: column_type_ddl(field), ..Self::default() }
    }

    /// Its type as `DESCRIBE` shows it, such as `map<string,int>`.
    pub fn shown_type(&self) -> String {
        let is_text = |data_type: &DataType| *data_type == DataType::Utf8;
        match parse_type(&self.sql_type) {
            Ok(data_type) if !is_text(&data_type) => simple_type(&data_type),
            _ => self.sql_type.to_lowercase().replace(' ', ""),
        }
    }

    /// Its name and its type.
    pub fn field(&self) -> Result<Field> {
        Ok(Field::new(&self.name, parse_type(&self.sql_type)?, !self.is_required))
    }
}

impl Policy {
    /// Whether it hides nothing.
    pub fn is_empty(&self) -> bool {
        self.calls().next().is_none()
    }

    /// Takes on the row filter and the masks of another, in place of its own of the same rows or columns.
    pub fn add(&mut self, other: Self) {
        self.row_filter = other.row_filter.or(self.row_filter.take());
        self.masks.extend(other.masks);
    }

    /// The row filter and the masks.
    pub fn calls(&self) -> impl Iterator<Item = &PolicyCall> {
        self.row_filter.iter().chain(self.masks.values())
    }
}

impl PolicyCall {
    /// The call as an expression.
    pub fn sql(&self) -> String {
        format!("{}({})", self.function, self.arguments.join(", "))
    }
}

/// Only the names of fields keep their letter case.
fn simple_type(data_type: &DataType) -> String {
    match (data_type, map_types(data_type)) {
        (_, Some((key, value))) => format!("map<{},{}>", simple_type(key), simple_type(value)),
        (DataType::List(item), _) => format!("array<{}>", simple_type(item.data_type())),
        (DataType::Struct(fields), _) => {
            let fields =
                fields.iter().map(|field| format!("{}:{}", field.name(), simple_type(field.data_type())));
            format!("struct<{}>", itertools::join(fields, ","))
        }
        _ => type_ddl(data_type).to_lowercase(),
    }
}
