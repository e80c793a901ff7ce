//! What the formats share whose files declare their own columns: merging those, and fitting them to the table's.

mod adapt;
mod rescue;

use std::iter::zip;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use itertools::Itertools;
use tailrace_engine::connector::{FileInfo, Location, OptionReader};
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::types::{canonical_type, type_ddl};

use super::reader::{Fault, Habits, Inference, Wanted};
use crate::data_files::children;

pub(super) fn refuse_rebasing(options: &mut OptionReader<'_>, names: &[&'static str]) -> Result<()> {
    let expected = "CORRECTED, since dates are never converted from the Julian calendar";
    let is_corrected = |mode: &str| mode.eq_ignore_ascii_case("CORRECTED").then_some(());
    names.iter().try_for_each(|name| options.parsed(name, expected, is_corrected).map(drop))
}

/// For each wanted column, its index among the `stored` ones of a file, if it has one.
pub(super) fn places(stored: &Fields, wanted: &Wanted, file: &Location) -> Vec<Option<usize>> {
    absent(stored, wanted.schema.fields()).iter().for_each(|path| wanted.warn_of_absent(path, file));
    wanted.schema.fields().iter().map(|field| adapt::position(stored, field.name())).collect()
}

/// The dotted path of each field, at any depth, that is wanted and not stored.
fn absent(stored: &Fields, wanted: &Fields) -> Vec<String> {
    fn within(stored: &DataType, wanted: &DataType) -> Vec<String> {
        match (stored, wanted) {
            (DataType::Struct(stored), DataType::Struct(wanted)) => absent(stored, wanted),
            _ => zip(children(stored), children(wanted))
                .flat_map(|(a, b)| within(a.data_type(), b.data_type()))
                .collect(),
        }
    }
    let of_field = |field: &FieldRef| match adapt::position(stored, field.name()) {
        None => vec![field.name().clone()],
        Some(place) => {
            let inner = within(stored[place].data_type(), field.data_type());
            inner.iter().map(|path| format!("{}.{path}", field.name())).collect()
        }
    };
    wanted.iter().flat_map(of_field).collect()
}

/// The wanted columns, each from its place in the `stored` rows of a file.
pub(super) fn fit(
    stored: &RecordBatch,
    places: &[Option<usize>],
    wanted: &Wanted,
    file: &Location,
) -> Result<RecordBatch> {
    if wanted.rescues {
        return wanted.batch(rescue::columns(stored, wanted.schema.fields(), places)?, stored.num_rows());
    }
    let columns = wanted.schema.fields().iter().zip(places).map(|(field, place)| match place {
        Some(place) => adapt::column(stored.column(*place), field).map_err(|error| error.context(file)),
        None => Ok(new_null_array(field.data_type(), stored.num_rows())),
    });
    wanted.batch(columns.try_collect()?, stored.num_rows())
}

/// Whether a table has the columns of its first file, or with `mergeSchema` of all.
#[derive(Clone, Copy, Default)]
pub(super) struct Merging {
    takes_all_files: bool,
    has_varying_columns: bool,
}

impl Merging {
    pub(super) fn new(options: &mut OptionReader<'_>, habits: Habits) -> Result<Self> {
        let Habits { has_varying_columns, .. } = habits;
        Ok(Self {
            takes_all_files: options.flag("mergeSchema")?.unwrap_or(has_varying_columns),
            has_varying_columns,
        })
    }

    pub(super) fn inference<'a>(
        self,
        columns_of: impl Fn(&FileInfo) -> Result<Fields, Fault> + 'a,
    ) -> Box<dyn Inference + 'a> {
        Box::new(Merged { merging: self, columns_of, columns: Vec::new() })
    }
}

struct Merged<F> {
    merging: Merging,
    columns_of: F,
    columns: Vec<Field>,
}

impl<F: Fn(&FileInfo) -> Result<Fields, Fault>> Inference for Merged<F> {
    fn add(&mut self, file: &FileInfo) -> Result<bool, Fault> {
        for field in &(self.columns_of)(file)? {
            let (location, name) = (&file.location, field.name());
            let found = canonical_type(field.data_type()).map_err(|error| {
                Error::unsupported(format!(
                    "{location}: cannot read `{name}`: {error}; give a schema without it"
                ))
            })?;
            let Some(known) = self.columns.iter_mut().find(|known| known.name() == name) else {
                self.columns.push(Field::new(name, found, true));
                continue;
            };
            // Auto Loader keeps the first type, as it would if the file came later. A hint may then override it.
            let first = self.merging.has_varying_columns.then(|| known.data_type().clone());
            let merged = adapt::merged(known.data_type(), &found).or(first).ok_or_else(|| {
                let (found, known) = (type_ddl(&found), type_ddl(known.data_type()));
                let message = format!(
                    "`{name}` is {found} in {location} and {known} in earlier files; give the schema"
                );
                Error::new(ErrorKind::Data, message)
            })?;
            known.set_data_type(merged);
        }
        Ok(self.merging.takes_all_files)
    }

    fn finish(&self) -> Result<Schema> {
        Ok(Schema::new(self.columns.clone()))
    }
}
