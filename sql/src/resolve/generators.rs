//! Resolves the calls that make rows, such as `explode`.

use arrow::datatypes::DataType;

use super::calls::Parts;
use super::{Computed, Generator, Label, Resolved, Resolver, Typed};
use crate::column::{Column, Kind};
use crate::library::{self, Build, Generated};
use crate::{Error, Result};

impl Resolver<'_> {
    pub(crate) fn is_generator(column: &Column) -> bool {
        matches!(column.kind(), Kind::Call { name, .. }
            if library::built_in(name).is_some_and(|function| matches!(function.build, Build::Generator(_))))
    }

    /// The columns that a generator gives, under `names` if there are any.
    pub(crate) fn generate(&mut self, call: &Column, names: &[String], outer: bool) -> Result<Vec<Resolved>> {
        let columns = self.generator_columns(call, outer).and_then(|columns| match names.len() {
            0 => Ok(columns),
            given if given == columns.len() => {
                Ok(columns.into_iter().zip(names).map(|(it, name)| it.aliased(name)).collect())
            }
            given => {
                Err(Error::analysis(format!("this generator gives {} columns, not {given}", columns.len())))
            }
        });
        columns.map_err(|error| self.context.locate(error, call.position()))
    }

    fn generator_columns(&mut self, call: &Column, outer: bool) -> Result<Vec<Resolved>> {
        let parts = Parts::of(call, self.context.dialect)?;
        let Build::Generator(build) = parts.function.build else {
            return Err(Error::analysis(format!("{} is not a generator, such as explode", parts.name)));
        };
        let Generated { list, is_struct } = build(self.arguments(&parts)?.0)?;
        let outer = outer || parts.name.ends_with("_outer");
        let field = self.context.fresh_field("col");
        let element = Typed::column(&field, library::element_type(&list.data_type).clone());
        let list = if outer { library::null_if_empty(list) } else { list };
        self.found.generators.push(Generator { list: Computed { expr: list.expr, field }, outer });
        let column = |name: &str, value| Resolved::new(value, Label::new(name)).named(name);
        Ok(match &element.data_type {
            DataType::Struct(fields) if is_struct => (fields.iter().enumerate())
                .map(|(index, field)| {
                    column(field.name(), library::access::struct_field(element.clone(), index, field))
                })
                .collect(),
            _ => vec![column("col", element)],
        })
    }
}
