//! The `EXCEPT` list of a star.

use arrow::datatypes::DataType;

use super::{Resolved, Resolver, same_name, unknown_name};
use crate::library::{access, kernel};
use crate::{Error, Result, types};

/// The table, if one is named, then a column and the fields below it.
type Path<'a> = (Option<&'a str>, &'a [String]);

impl Resolver<'_> {
    /// `columns` without what `paths` lead to: a column, or a field at any depth.
    pub(super) fn without(&self, columns: Vec<Resolved>, paths: &[Path]) -> Result<Vec<Resolved>> {
        if let Some((_, names)) =
            paths.iter().find(|path| columns.iter().all(|it| rest_below(it, path).is_none()))
        {
            return Err(unknown_name("column", &names[0], columns.iter().map(Resolved::output_name)));
        }
        let mut kept = Vec::new();
        for column in columns {
            let name = column.output_name();
            let rests: Vec<&[String]> = paths.iter().filter_map(|path| rest_below(&column, path)).collect();
            match rests.as_slice() {
                [] => kept.push(column),
                [[]] => {}
                _ if rests.iter().any(|rest| rest.is_empty()) => {
                    return Err(Error::analysis(format!("EXCEPT leaves out `{name}`, and names it again")));
                }
                _ => kept.push(self.without_fields(&column, &rests)?),
            }
        }
        Ok(kept)
    }

    /// As in Spark, the struct is built anew, so one that was null becomes a struct of nulls.
    fn without_fields(&self, parent: &Resolved, paths: &[&[String]]) -> Result<Resolved> {
        let paths: Vec<Path> = paths.iter().map(|path| (None, *path)).collect();
        let fields = self.without(self.fields(parent)?, &paths)?;
        if fields.is_empty() {
            return Err(Error::unsupported(
                "EXCEPT of every field of a struct is not supported; leave out the struct",
            ));
        }
        let data_type =
            types::struct_of(fields.iter().map(|it| (it.output_name(), it.value.data_type.clone())));
        let values = fields.into_iter().map(|field| field.value).collect();
        let value = kernel::call("struct", values, data_type, |it| {
            access::pack(it.result_type(), it.arrays_from(0)?)
        });
        Ok(Resolved::new(value, parent.label.clone()).named(parent.output_name()))
    }

    /// Each field of a struct.
    pub(super) fn fields(&self, parent: &Resolved) -> Result<Vec<Resolved>> {
        let DataType::Struct(fields) = &parent.value.data_type else {
            let data_type = types::type_ddl(&parent.value.data_type);
            return Err(Error::analysis(format!(
                "`{}.*` needs a table or a struct, not {data_type}",
                parent.label
            )));
        };
        fields.iter().map(|field| parent.clone().field(field.name(), self.context.zone())).collect()
    }
}

/// What is left of a path that starts at `column`.
fn rest_below<'a>(column: &Resolved, (table, names): &Path<'a>) -> Option<&'a [String]> {
    let (name, rest) = names.split_first()?;
    let is_of = |table| column.qualifier.as_deref().is_some_and(|own| same_name(own, table));
    (same_name(column.output_name(), name) && table.is_none_or(is_of)).then_some(rest)
}
