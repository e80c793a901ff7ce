//! What a stream does about a column that it has not seen before.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use itertools::Itertools;
use tailrace_engine::connector::FileInfo;
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::types::list_of;

use super::hints::Hints;
use super::store::SchemaStore;
use crate::data_files::children;
use crate::files::FileFormat;
use crate::files::reader::Reader;
use crate::files::scan::{Review, Tolerance};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    AddNewColumns,
    Rescue,
    FailOnNewColumns,
    None,
}

impl Mode {
    pub(super) const NAMES: &str = "addNewColumns, rescue, failOnNewColumns or none";

    pub(super) fn parse(text: &str) -> Option<Self> {
        match text.trim().to_lowercase().as_str() {
            "addnewcolumns" => Some(Self::AddNewColumns),
            "rescue" => Some(Self::Rescue),
            "failonnewcolumns" => Some(Self::FailOnNewColumns),
            "none" => Some(Self::None),
            _ => None,
        }
    }
}

pub(super) struct Evolution {
    pub(super) reader: Arc<dyn Reader>,
    pub(super) format: FileFormat,
    pub(super) known: Fields,
    pub(super) hints: Hints,
    pub(super) rescued_column: Option<String>,
    pub(super) takes_strings: bool,
    /// Where new columns are added, if they are.
    pub(super) store: Option<SchemaStore>,
}

impl Evolution {
    /// It stops a query only over columns that it has inferred, so a restart with those always gets further.
    pub(super) fn into_review(self, tolerance: Tolerance) -> Review {
        Arc::new(move |file| {
            let mut inference = self.reader.inference(&self.known);
            tolerance.judge(&file.location, inference.add(file))?;
            let found = as_inferred(&inference.finish()?, self.takes_strings, self.rescued_column.as_deref());
            let is_data = |field: &&FieldRef| Some(field.name().as_str()) != self.reader.corrupt_column();
            self.judge(file, &found.iter().filter(is_data).cloned().collect())
        })
    }

    fn judge(&self, file: &FileInfo, found: &Fields) -> Result<()> {
        let (before, after) = (paths(&self.known), paths(&self.hints.apply(&widened(&self.known, found))?));
        let new =
            after.iter().filter(|path| !before.contains(path)).map(|path| format!("`{path}`")).join(", ");
        if new.is_empty() {
            return Ok(());
        }
        let remedy = match &self.store {
            Some(store) => {
                store.widen(self.format, found)?;
                "They are now in the stored schema, so restart the query to read them. No row is lost"
            }
            None => {
                "Add them to the schema or to 'schemaHints', or choose another 'schemaEvolutionMode', and restart"
            }
        };
        Err(Error::new(ErrorKind::Data, format!("{} has new columns: {new}. {remedy}", file.location)))
    }
}

/// The columns that a reader inferred, with one spelling of each name, and without one for rescued values.
pub(super) fn as_inferred(found: &Schema, takes_strings: bool, rescued_column: Option<&str>) -> Fields {
    let columns = found.fields().iter().unique_by(|field| field.name().to_lowercase());
    let columns =
        columns.filter(|field| rescued_column.is_none_or(|name| !field.name().eq_ignore_ascii_case(name)));
    let typed = |field: &FieldRef| {
        if takes_strings { Field::new(field.name(), DataType::Utf8, true) } else { Field::clone(field) }
    };
    columns.map(typed).collect()
}

/// The `known` fields, which keep their types, with those that only `found` has, at any depth and in any letter case.
pub(super) fn widened(known: &Fields, found: &Fields) -> Fields {
    let namesake = |among: &Fields, field: &Field| {
        among.iter().find(|other| other.name().to_lowercase() == field.name().to_lowercase()).cloned()
    };
    let old = known.iter().map(|field| match namesake(found, field) {
        Some(other) => {
            Arc::new(Field::new(field.name(), widened_type(field.data_type(), other.data_type()), true))
        }
        None => Arc::clone(field),
    });
    old.chain(found.iter().filter(|field| namesake(known, field).is_none()).cloned()).collect()
}

fn widened_type(known: &DataType, found: &DataType) -> DataType {
    match (known, found) {
        (DataType::Struct(known), DataType::Struct(found)) => DataType::Struct(widened(known, found)),
        (DataType::List(known), DataType::List(found)) => {
            list_of(widened_type(known.data_type(), found.data_type()))
        }
        _ => known.clone(),
    }
}

/// The dotted path of each field, at every depth.
fn paths(fields: &[FieldRef]) -> Vec<String> {
    let of_field = |field: &FieldRef| {
        let below = match field.data_type() {
            // As hints spell it.
            DataType::List(item) => vec![Field::clone(item).with_name("element").into()],
            other => children(other).to_vec(),
        };
        let inner = paths(&below).into_iter().map(|path| format!("{}.{path}", field.name()));
        std::iter::once(field.name().clone()).chain(inner).collect_vec()
    };
    fields.iter().flat_map(of_field).collect()
}
