//! Making values into a table's rows.

use arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::common::ScalarValue;

use crate::cast::CastMode;
use crate::catalog::Structure;
use crate::column::{Column, Kind};
use crate::functions::expr;
use crate::relation::{Relation, Select};
use crate::resolve::Context;
use crate::types::{map_types, type_ddl};
use crate::{Error, Result, nearest};

/// The columns of a table that is written.
pub struct Destination {
    pub(super) columns: Fields,
    /// The names of those that are generated, and their expressions.
    pub(super) generated: Vec<(String, String)>,
}

/// For each column of a destination, its value if one was given.
pub(super) type Values = Vec<Option<Column>>;

pub(super) fn column_called(parts: &[&str]) -> Column {
    Column::leaf(Kind::Name(parts.iter().map(|part| (*part).to_owned()).collect()))
}

impl Destination {
    /// That of a table with these `columns`, whose structure says which are generated.
    pub fn new(columns: Fields, structure: &Structure) -> Self {
        let generated =
            structure.columns.iter().filter_map(|it| Some((it.name.clone(), it.generated.clone()?)));
        Self { columns, generated: generated.collect() }
    }

    pub(super) fn expression_of(&self, column: &FieldRef) -> Option<&str> {
        self.generated.iter().find(|(name, _)| name == column.name()).map(|(_, sql)| sql.as_str())
    }

    /// Puts each value in the place of the column that it names.
    pub(super) fn place<'a>(&self, named: impl Iterator<Item = (&'a str, Column)>) -> Result<Values> {
        let names = || self.columns.iter().map(|column| column.name().as_str());
        let mut values = vec![None; self.columns.len()];
        for (name, value) in named {
            let Some(index) = names().position(|known| known.to_lowercase() == name.to_lowercase()) else {
                let hint = nearest(name, names()).map(|near| format!("; did you mean `{near}`?"));
                return Err(Error::analysis(format!(
                    "the table has no column `{name}`{}",
                    hint.unwrap_or_default()
                )));
            };
            if values[index].replace(value).is_some() {
                return Err(Error::analysis(format!("the column `{name}` is given two values; remove one")));
            }
        }
        Ok(values)
    }

    /// The table's columns, and then `further` ones. One with no value is generated, or else null.
    pub(super) fn rows(
        &self,
        context: &Context,
        input: &Relation,
        values: &Values,
        further: Vec<Column>,
        matches_by_name: bool,
    ) -> Result<Relation> {
        let project =
            |input: &Relation, items| input.evaluate(context, &Select { items, ..Select::default() }, &[]);
        let cast = |value, column: &FieldRef| {
            Column::new(Kind::Cast(column.data_type().clone(), CastMode::Ansi), vec![value])
                .alias(column.name())
        };
        let at = |index| Column::leaf(Kind::Index(index));
        let rest = (self.columns.len()..self.columns.len() + further.len()).map(at);

        let null = || Column::leaf(Kind::Literal(ScalarValue::Null));
        let given = values.iter().map(|value| value.clone().unwrap_or_else(null)).chain(further);
        // A value must not see another under its column's name.
        let given = project(
            input,
            given.enumerate().map(|(index, it)| it.alias(&format!("value {index}"))).collect(),
        )?;
        for (value, column) in given.schema().fields().iter().zip(&self.columns) {
            if matches_by_name && !has_same_names(value.data_type(), column.data_type()) {
                return Err(Error::unsupported(format!(
                    "the column `{}` is {}, and its value is {}; give it the same fields in the same order",
                    column.name(),
                    type_ddl(column.data_type()),
                    type_ddl(value.data_type())
                )));
            }
        }
        let typed = self.columns.iter().enumerate().map(|(index, column)| cast(at(index), column));
        let typed = project(&given, typed.chain(rest.clone()).collect())?;
        let completed = self.columns.iter().enumerate().map(|(index, column)| {
            let sql = self.expression_of(column).filter(|_| values[index].is_none());
            sql.map_or_else(|| at(index), |sql| cast(expr(sql), column))
        });
        project(&typed, completed.chain(rest).collect())
    }
}

/// Whether a cast, which matches the fields of structs by position, also matches them by name.
fn has_same_names(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Struct(from), DataType::Struct(to)) => from.iter().zip(to).all(|(from, to)| {
            from.name().eq_ignore_ascii_case(to.name()) && has_same_names(from.data_type(), to.data_type())
        }),
        (DataType::List(from), DataType::List(to)) => has_same_names(from.data_type(), to.data_type()),
        _ => map_types(from)
            .zip(map_types(to))
            .is_none_or(|(from, to)| has_same_names(from.0, to.0) && has_same_names(from.1, to.1)),
    }
}
