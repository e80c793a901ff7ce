//! Functions that make rows. Each gives an array, whose elements the plan then unnests.

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::Parameter::{Any, Array, Rest, Text};
use super::access::pack;
use super::entry::function;
use super::lists::{Lists, element_type};
use super::{Build, Call, Function, Generated, arrays, json, zips};
use crate::resolve::Typed;
use crate::{Error, Result, types};

pub(super) const FUNCTIONS: &[Function] = &[
    function("explode, explode_outer", &[Any], Build::Generator(|call| explode(call, false))),
    function("posexplode, posexplode_outer", &[Any], Build::Generator(|call| explode(call, true))),
    function(
        "inline, inline_outer",
        &[Array],
        Build::Generator(|mut call| match element_type(&call.type_of(0)) {
            DataType::Struct(_) => Ok(Generated { list: call.arguments.remove(0), is_struct: true }),
            _ => Err(call.mismatch()),
        }),
    ),
    function("json_tuple", &[Text, Text, Rest(&Text)], Build::Generator(json_tuple)),
    function("stack", &[Any, Any, Rest(&Any)], Build::Generator(stack)),
];

fn explode(mut call: Call, with_position: bool) -> Result<Generated> {
    let collection = call.type_of(0);
    let entry = types::map_types(&collection);
    let mut columns = match (&collection, entry) {
        (_, Some((key, value))) => vec![("key", key.clone()), ("value", value.clone())],
        (DataType::List(element), _) if with_position => vec![("col", element.data_type().clone())],
        (DataType::List(_), _) => return Ok(Generated { list: call.arguments.remove(0), is_struct: false }),
        _ => return Err(call.mismatch()),
    };
    if with_position {
        columns.insert(0, ("pos", DataType::Int32));
    }
    let is_map = entry.is_some();
    let list = call.kernel(types::list_of(types::struct_of(columns)), move |arguments| {
        let lists = Lists::of(&arguments.array(0)?)?;
        let mut columns =
            if is_map { vec![lists.field(0)?, lists.field(1)?] } else { vec![lists.elements.clone()] };
        if with_position {
            columns.insert(0, lists.positions());
        }
        lists.with_elements(pack(element_type(arguments.result_type()), columns)?).into_array()
    })?;
    Ok(Generated { list, is_struct: true })
}

/// The most rows that `stack` makes of one.
const MAX_STACKED_ROWS: usize = 10_000;

/// Deals the values out into a number of rows, and pads the end with nulls.
fn stack(mut call: Call) -> Result<Generated> {
    let count = call.arguments.remove(0);
    let rows = count.constant_integer()?.filter(|_| count.data_type == DataType::Int32);
    let rows =
        rows.and_then(|rows| usize::try_from(rows).ok()).filter(|rows| (1..=MAX_STACKED_ROWS).contains(rows));
    let rows = rows.ok_or_else(|| {
        Error::analysis(format!(
            "stack takes first a number of rows: a constant INT from 1 to {MAX_STACKED_ROWS}"
        ))
    })?;
    let width = call.arguments.len().div_ceil(rows);
    let mut columns = Vec::new();
    for first in 0..width {
        let mut cells: Vec<Typed> = call.arguments.iter().skip(first).step_by(width).cloned().collect();
        cells.resize(rows, Typed::null(&DataType::Null)?);
        if !cells.iter().map(|cell| &cell.data_type).filter(|it| !it.is_null()).all_equal() {
            return Err(Error::analysis(format!(
                "the values of column {} of stack differ in type; add a cast",
                first + 1
            )));
        }
        columns.push(arrays::array(call.other("array", cells))?);
    }
    let argument_names = (0..width).map(|index| Some(format!("col{index}"))).collect();
    let list = zips::arrays_zip(Call { argument_names, ..call.other("arrays_zip", columns) })?;
    Ok(Generated { list, is_struct: true })
}

/// One row, with a column for each key.
fn json_tuple(call: Call) -> Result<Generated> {
    let member =
        |key: &Typed| json::member(call.other("json_member", vec![call.arguments[0].again()?, key.clone()]));
    let members = call.arguments[1..].iter().map(member).collect::<Result<Vec<_>>>()?;
    let row_type = types::struct_of((0..members.len()).map(|index| (format!("c{index}"), DataType::Utf8)));
    let row = call
        .other("json_tuple", members)
        .kernel(row_type, |it| pack(it.result_type(), it.arrays_from(0)?))?;
    Ok(Generated { list: arrays::array(call.other("array", vec![row]))?, is_struct: true })
}
