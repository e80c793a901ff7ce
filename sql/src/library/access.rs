//! Building structs, and reading the fields of structs and the elements of arrays and maps.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StructArray, make_comparator};
use arrow::compute::{SortOptions, nullif};
use arrow::datatypes::{DataType, Field, Fields, Int32Type};

use super::Parameter::{Any, Array as AnArray, Int, Rest, Whole};
use super::entry::scalar;
use super::lists::{Lists, element_type, pick};
use super::{Call, Function, floats, kernel};
use crate::datetime::TimeZone;
use crate::resolve::{Typed, coerce, same_name, unknown_name};
use crate::types::{self, type_ddl};
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("struct", &[Rest(&Any)], |call| {
        let name =
            |(at, name): (usize, &Option<String>)| name.clone().unwrap_or_else(|| format!("col{}", at + 1));
        let names = call.argument_names.iter().enumerate().map(name).collect();
        build_struct(names, call)
    }),
    scalar("named_struct", &[Rest(&Any)], |mut call| {
        let names = (0..call.arguments.len()).step_by(2).map(|index| call.constant_text(index));
        let names =
            names.collect::<Result<Option<Vec<_>>>>()?.filter(|_| call.arguments.len().is_multiple_of(2));
        let names = names.ok_or_else(|| Error::analysis("named_struct takes pairs of a name and a value"))?;
        call.arguments = call.arguments.into_iter().skip(1).step_by(2).collect();
        build_struct(names, call)
    }),
    scalar("element_at, try_element_at", &[Any, Any], |call| match call.type_of(0) {
        DataType::Map(..) => map_value(call),
        _ => element(call.coerce(0, AnArray)?.coerce(1, Whole)?, Base::One),
    }),
    scalar("get", &[AnArray, Int], |call| element(call, Base::Zero)),
];

fn build_struct(names: Vec<String>, call: Call) -> Result<Typed> {
    if names.is_empty() {
        return Err(call.unsupported("with no fields"));
    }
    let result =
        types::struct_of(names.into_iter().zip(call.arguments.iter().map(|it| it.data_type.clone())));
    call.kernel(result, |arguments| pack(arguments.result_type(), arguments.arrays_from(0)?))
}

/// Structs of `data_type`, none of them null.
pub(crate) fn pack(data_type: &DataType, columns: Vec<ArrayRef>) -> Result<ArrayRef> {
    let fields = if let DataType::Struct(fields) = data_type { fields.clone() } else { Fields::empty() };
    Ok(Arc::new(StructArray::try_new(fields, columns, None)?))
}

/// A field of each struct, null where the struct is.
pub(super) fn child(structs: &ArrayRef, index: usize) -> Result<ArrayRef> {
    let column = structs.as_struct().column(index);
    Ok(match structs.nulls() {
        Some(nulls) if nulls.null_count() > 0 => nullif(column, &BooleanArray::new(!nulls.inner(), None))?,
        _ => column.clone(),
    })
}

pub(crate) fn struct_field(value: Typed, index: usize, field: &Field) -> Typed {
    let name = format!("field<{index}:{}>", field.name());
    kernel::call(&name, vec![value], field.data_type().clone(), move |arguments| {
        child(&arguments.array(0)?, index)
    })
}

/// `value.name`, and the name as it was declared.
pub(crate) fn field(value: Typed, name: &str, zone: &TimeZone) -> Result<(Typed, String)> {
    let data_type = value.data_type.clone();
    match (&data_type, element_type(&data_type)) {
        (DataType::Map(..), _) => Ok((item(value, Typed::literal(name), zone)?, name.to_owned())),
        (DataType::Struct(fields), _) => {
            let (index, field) = find_field(fields, name)?;
            Ok((struct_field(value, index, field), field.name().clone()))
        }
        (DataType::List(_), DataType::Struct(fields)) => {
            let (index, field) = find_field(fields, name)?;
            let (name, result) =
                (format!("fields<{index}:{}>", field.name()), types::list_of(field.data_type().clone()));
            let value = kernel::call(&name, vec![value], result, move |arguments| {
                let lists = Lists::of(&arguments.array(0)?)?;
                let fields = lists.field(index)?;
                lists.with_elements(fields).into_array()
            });
            Ok((value, field.name().clone()))
        }
        _ => Err(Error::analysis(format!("cannot take the field `{name}` of {}", type_ddl(&data_type)))),
    }
}

fn find_field<'a>(fields: &'a Fields, name: &str) -> Result<(usize, &'a Field)> {
    let mut matches = fields.iter().enumerate().filter(|(_, field)| same_name(field.name(), name));
    match (matches.next(), matches.next()) {
        (Some((index, field)), None) => Ok((index, field)),
        (Some(_), Some(_)) => Err(Error::analysis(format!("the struct has several fields called `{name}`"))),
        _ => Err(unknown_name("field", name, fields.iter().map(|field| field.name().as_str()))),
    }
}

/// `collection[key]`.
pub(crate) fn item(collection: Typed, key: Typed, zone: &TimeZone) -> Result<Typed> {
    let call = Call::new("[]", vec![collection, key], zone);
    match call.type_of(0) {
        DataType::Map(..) => map_value(call),
        _ => element(call.coerce(0, AnArray)?.coerce(1, Whole)?, Base::Zero),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Base {
    Zero,
    /// Negative indices count from the end.
    One,
}

fn element(call: Call, base: Base) -> Result<Typed> {
    let result = element_type(&call.type_of(0)).clone();
    let is_lenient = call.is_try() || call.name == "get";
    call.cast(1, &DataType::Int32)?.kernel(result, move |arguments| {
        let (lists, indices) = (Lists::of(&arguments.array(0)?)?, arguments.array(1)?);
        let picks = lists.ranges().zip(indices.as_primitive::<Int32Type>()).map(|pair| {
            let (Some(range), Some(index)) = pair else { return Ok(None) };
            let (length, distance) = (range.len(), index.unsigned_abs() as usize);
            let place = match (base, index.cmp(&0)) {
                (Base::Zero, Ordering::Less) => None,
                (Base::Zero, _) => Some(distance),
                (Base::One, Ordering::Equal) => return Err(Error::runtime("element_at counts from 1, so 0 is no index")),
                (Base::One, Ordering::Greater) => Some(distance - 1),
                (Base::One, Ordering::Less) => length.checked_sub(distance),
            };
            match place.filter(|place| *place < length) {
                None if !is_lenient => Err(Error::runtime(format!(
                    "the index {index} is outside an array of {length} elements; get() and try_element_at() give null instead"
                ))),
                place => Ok(place.map(|place| range.start + place)),
            }
        });
        pick(&lists.elements, picks.collect::<Result<Vec<_>>>()?)
    })
}

/// For each row, the first of its `candidates` that equals the row's value in `sought`.
pub(super) fn search(lists: &Lists, candidates: &ArrayRef, sought: &ArrayRef) -> Result<Vec<Option<usize>>> {
    let compare = make_comparator(
        &floats::normalize(candidates)?,
        &floats::normalize(sought)?,
        SortOptions::default(),
    )?;
    let missing = sought.logical_nulls();
    let find = |row| {
        let is_null = missing.as_ref().is_some_and(|nulls| nulls.is_null(row));
        lists.range(row).filter(|_| !is_null)?.find(|index| compare(*index, row).is_eq())
    };
    Ok((0..lists.rows()).map(find).collect())
}

/// Casts a map and a key so that they agree.
pub(super) fn agree_on_key(call: Call) -> Result<Call> {
    let map = call.type_of(0);
    let (key, value) = types::map_types(&map).ok_or_else(|| call.mismatch())?;
    let common =
        coerce::wider(key, &call.type_of(1)).filter(|common| *key != DataType::Utf8 || common == key);
    let key = common.unwrap_or_else(|| key.clone());
    call.cast(0, &types::map_of(key.clone(), value.clone()))?.cast(1, &key)
}

fn map_value(call: Call) -> Result<Typed> {
    let result = types::map_types(&call.type_of(0)).map_or(DataType::Null, |(_, value)| value.clone());
    agree_on_key(call)?.kernel(result, |arguments| {
        let maps = Lists::of(&arguments.array(0)?)?;
        pick(&maps.field(1)?, search(&maps, &maps.field(0)?, &arguments.array(1)?)?)
    })
}
