//! Functions that pair up the elements of arrays by place, or the entries of maps by key.

use std::collections::HashMap;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;

use super::Parameter::{Array, Lambda, Map, Rest};
use super::access::pack;
use super::entry::scalar;
use super::kernel::Arguments;
use super::lambdas::{element, over_collections, require_variables};
use super::lists::{Lists, element_type, offset, pick, sort_keys};
use super::maps::{self, key_type, value_type};
use super::{Call, Function, arrays};
use crate::Result;
use crate::resolve::{Typed, coerce};
use crate::types::{list_of, map_of, map_types, struct_of};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("arrays_zip", &[Rest(&Array)], arrays_zip),
    scalar("zip_with", &[Array, Array, Lambda], zip_with)
        .with_lambda(|earlier| Some([element(earlier)?, element(&earlier[1..])?].concat())),
    scalar("map_zip_with", &[Map, Map, Lambda], map_zip_with).with_lambda(|earlier| {
        let (left, right) = (map_types(earlier[0])?, map_types(earlier[1])?);
        Some(vec![coerce::wider(left.0, right.0)?, left.1.clone(), right.1.clone()])
    }),
];

/// The elements of the first `count` arguments, each row's padded with nulls to the longest, and the rows' shape.
fn aligned(arguments: &Arguments, count: usize) -> Result<(Vec<ArrayRef>, Lists)> {
    let inputs = (0..count).map(|index| Lists::of(&arguments.array(index)?)).collect::<Result<Vec<_>>>()?;
    let longest = |row| inputs.iter().try_fold(0, |longest, it| Some(it.range(row)?.len().max(longest)));
    let lengths: Vec<Option<usize>> = (0..arguments.rows()).map(longest).collect();
    offset(lengths.iter().flatten().sum())?;
    let padded = |input: &Lists| {
        let rows = input.ranges().zip(&lengths).filter_map(|(range, length)| range.zip(*length));
        pick(&input.elements, rows.flat_map(|(mut range, length)| (0..length).map(move |_| range.next())))
    };
    let shape = Lists {
        elements: new_empty_array(&DataType::Null),
        offsets: OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0))),
        nulls: Some(lengths.iter().map(Option::is_some).collect::<NullBuffer>()),
    };
    Ok((inputs.iter().map(padded).collect::<Result<_>>()?, shape))
}

pub(super) fn arrays_zip(call: Call) -> Result<Typed> {
    let count = call.arguments.len();
    let name = |index: usize| call.argument_names[index].clone().unwrap_or_else(|| index.to_string());
    let row = struct_of((0..count).map(|index| (name(index), element_type(&call.type_of(index)).clone())));
    call.kernel(list_of(row.clone()), move |arguments| {
        let (columns, shape) = aligned(arguments, count)?;
        let rows = if count == 0 { new_empty_array(&row) } else { pack(&row, columns)? };
        shape.with_elements(rows).into_array()
    })
}

fn zip_with(call: Call) -> Result<Typed> {
    require_variables(&call, 2)?;
    over_collections(&call, 2, list_of(call.type_of(2)), |lambda, arguments| {
        let (columns, shape) = aligned(arguments, 2)?;
        let results = lambda.apply_to_elements(columns, &shape)?;
        shape.with_elements(results).into_array()
    })
}

fn map_zip_with(call: Call) -> Result<Typed> {
    require_variables(&call, 3)?;
    let (left, right) = (call.type_of(0), call.type_of(1));
    let key = coerce::wider(&key_type(&left), &key_type(&right)).ok_or_else(|| call.mismatch())?;
    let with_key = |map| map_of(key.clone(), value_type(map));
    let call = call.cast(0, &with_key(&left))?.cast(1, &with_key(&right))?;
    over_collections(&call, 2, map_of(key, call.type_of(2)), |lambda, arguments| {
        let (left, right) = (Lists::of(&arguments.array(0)?)?, Lists::of(&arguments.array(1)?)?);
        let keys = arrays::distinct(&arrays::concatenated(&[keys_of(&left)?, keys_of(&right)?])?)?;
        let offered = vec![keys.elements.clone(), values_at(&left, &keys)?, values_at(&right, &keys)?];
        let values = lambda.apply_to_elements(offered, &keys)?;
        maps::assemble(keys.elements.clone(), values, keys)
    })
}

fn keys_of(maps: &Lists) -> Result<ArrayRef> {
    Lists { elements: maps.field(0)?, offsets: maps.offsets.clone(), nulls: maps.nulls.clone() }.into_array()
}

/// For each of a row's `keys`, its value in that row's map.
fn values_at(maps: &Lists, keys: &Lists) -> Result<ArrayRef> {
    let (present, sought) = (sort_keys(&maps.field(0)?)?, sort_keys(&keys.elements)?);
    let places: HashMap<_, usize> = maps.parents().zip(&present).zip(0..).collect();
    pick(&maps.field(1)?, keys.parents().zip(&sought).map(|key| places.get(&key).copied()))
}
