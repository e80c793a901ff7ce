//! Casts written as calls, and questions about types.

use super::Function;
use super::Parameter::Operand;
use super::entry::scalar;
use crate::resolve::Typed;
use crate::types;

pub(super) const FUNCTIONS: &[Function] = &[
    scalar(
        "boolean, tinyint, smallint, int, bigint, float, double, decimal, string, binary, date, timestamp",
        &[Operand],
        |mut call| {
            let [value] = call.take()?;
            value.cast(&types::parse_type(&call.name)?, call.zone)
        },
    )
    .spelled(|_, value| value.concat()),
    scalar("typeof", &[Operand], |call| {
        let of_interval = call.arguments[0].narrow_interval.map(|units| units.type_ddl().to_lowercase());
        Ok(Typed::literal(of_interval.unwrap_or_else(|| simple_name(&call.type_of(0)))))
    }),
];

/// Spark's `catalogString`.
fn simple_name(data_type: &arrow::datatypes::DataType) -> String {
    use arrow::datatypes::DataType::{List, Struct};
    match (data_type, types::map_types(data_type)) {
        (_, Some((key, value))) => format!("map<{},{}>", simple_name(key), simple_name(value)),
        (List(element), _) => format!("array<{}>", simple_name(element.data_type())),
        (Struct(fields), _) => {
            let fields: Vec<_> =
                fields.iter().map(|it| format!("{}:{}", it.name(), simple_name(it.data_type()))).collect();
            format!("struct<{}>", fields.join(","))
        }
        _ => types::type_ddl(data_type).to_lowercase(),
    }
}
