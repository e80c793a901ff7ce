//! Building and taking apart maps.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, MapArray};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::Parameter::{Any, Array as AnArray, Map, Rest};
use super::access::{agree_on_key, pack, search};
use super::entry::scalar;
use super::lists::{Lists, element_type, sort_keys};
use super::{Call, Function, arrays};
use crate::resolve::{Typed, coerce};
use crate::{Error, Result, types};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("map", &[Rest(&Any)], |call| {
        if !call.arguments.len().is_multiple_of(2) {
            return Err(Error::analysis("map takes pairs of a key and a value"));
        }
        let every_other = |first| call.arguments.iter().skip(first).step_by(2).cloned().collect();
        let (keys, values) = (call.other("map", every_other(0)), call.other("map", every_other(1)));
        from_arrays(call.other("map_from_arrays", vec![arrays::array(keys)?, arrays::array(values)?]))
    }),
    scalar("map_from_arrays", &[AnArray, AnArray], from_arrays),
    scalar("map_from_entries", &[AnArray], |call| match element_type(&call.type_of(0)) {
        DataType::Struct(pair) if pair.len() == 2 => call.kernel(
            types::map_of(pair[0].data_type().clone(), pair[1].data_type().clone()),
            |arguments| {
                let entries = arrays::without_rows_holding_null(Lists::of(&arguments.array(0)?)?)?;
                assemble(entries.field(0)?, entries.field(1)?, entries)
            },
        ),
        _ => Err(call.mismatch()),
    }),
    scalar("map_concat", &[Map, Rest(&Map)], |call| {
        let call = call.unified()?;
        let result = call.type_of(0);
        call.kernel(result, |arguments| {
            let entries = arrays::concatenated(&arguments.arrays_from(0)?)?;
            assemble(entries.field(0)?, entries.field(1)?, entries)
        })
    }),
    scalar("map_keys", &[Map], |call| side(key_type(&call.type_of(0)), 0, call)),
    scalar("map_values", &[Map], |call| side(value_type(&call.type_of(0)), 1, call)),
    scalar("map_entries", &[Map], |call| {
        let entry =
            types::struct_of([("key", key_type(&call.type_of(0))), ("value", value_type(&call.type_of(0)))]);
        call.kernel(types::list_of(entry), |arguments| {
            let maps = Lists::of(&arguments.array(0)?)?;
            let entries = pack(element_type(arguments.result_type()), vec![maps.field(0)?, maps.field(1)?])?;
            maps.with_elements(entries).into_array()
        })
    }),
    scalar("map_contains_key", &[Map, Any], |call| {
        agree_on_key(call)?.kernel(DataType::Boolean, |arguments| {
            let maps = Lists::of(&arguments.array(0)?)?;
            let found = search(&maps, &maps.field(0)?, &arguments.array(1)?)?;
            Ok(Arc::new(BooleanArray::new(found.iter().map(Option::is_some).collect(), arguments.nulls())))
        })
    }),
];

pub(super) fn key_type(map: &DataType) -> DataType {
    types::map_types(map).map_or(DataType::Null, |(key, _)| key.clone())
}

pub(super) fn value_type(map: &DataType) -> DataType {
    types::map_types(map).map_or(DataType::Null, |(_, value)| value.clone())
}

fn side(element: DataType, index: usize, call: Call) -> Result<Typed> {
    call.kernel(types::list_of(element), move |arguments| {
        let maps = Lists::of(&arguments.array(0)?)?;
        let elements = maps.field(index)?;
        maps.with_elements(elements).into_array()
    })
}

fn from_arrays(call: Call) -> Result<Typed> {
    if !coerce::is_orderable(&call.type_of(0)) {
        let key = types::type_ddl(element_type(&call.type_of(0)));
        return Err(Error::analysis(format!("the key of a map cannot be {key}")));
    }
    let result =
        types::map_of(element_type(&call.type_of(0)).clone(), element_type(&call.type_of(1)).clone());
    call.kernel(result, |arguments| {
        let [keys, values] =
            [0, 1].map(|index| Lists::of(&arguments.array(index)?)?.with_nulls(arguments.nulls()));
        let (keys, values) = (keys?, values?);
        if !keys.offsets.lengths().eq(values.offsets.lengths()) {
            return Err(Error::runtime("a map needs as many values as keys"));
        }
        assemble(keys.elements, values.elements.clone(), values)
    })
}

/// Maps with as many entries as the rows of `shape` have elements. A null or repeated key is an error.
pub(super) fn assemble(keys: ArrayRef, values: ArrayRef, shape: Lists) -> Result<ArrayRef> {
    if keys.logical_null_count() > 0 {
        return Err(Error::runtime("the key of a map cannot be null"));
    }
    let (order, mut seen) = (sort_keys(&keys)?, HashSet::new());
    if let Some((index, _)) =
        shape.parents().enumerate().find(|(index, row)| !seen.insert((*row, order.row(*index))))
    {
        return Err(Error::runtime(format!(
            "a map has the key {} twice",
            ScalarValue::try_from_array(&keys, index)?
        )));
    }
    let DataType::Map(entry, sorted) = types::map_of(keys.data_type().clone(), values.data_type().clone())
    else {
        return Err(Error::runtime("expected the type of a map"));
    };
    let entries = pack(entry.data_type(), vec![keys, values])?.as_struct().clone();
    Ok(Arc::new(MapArray::try_new(entry, shape.offsets, entries, shape.nulls, sorted)?))
}
