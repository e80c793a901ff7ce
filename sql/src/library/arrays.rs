//! Building, searching and reshaping arrays.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int32Array, Int64Array, new_empty_array};
use arrow::buffer::NullBuffer;
use arrow::compute::concat;
use arrow::datatypes::{DataType, Int32Type};
use datafusion::common::ScalarValue;

use super::Parameter::{Any, Array as AnArray, BoolOr, Int, Optional, Rest, Text};
use super::access::search;
use super::entry::scalar;
use super::lists::{Lists, element_type, pick, sort_keys};
use super::rows;
use super::{Call, Function, comparator};
use crate::resolve::{Typed, coerce};
use crate::types::list_of;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("array", &[Rest(&Any)], array),
    scalar("size, cardinality, array_size", &[Any], |mut call| {
        if call.name == "array_size" || !matches!(call.type_of(0), DataType::Map(..)) {
            call = call.coerce(0, AnArray)?;
        }
        call.kernel(DataType::Int32, |arguments| {
            let lists = Lists::of(&arguments.array(0)?)?;
            Ok(Arc::new(lists.ranges().map(|range| Some(range?.len() as i32)).collect::<Int32Array>()))
        })
    }),
    scalar("array_contains", &[AnArray, Any], |call| {
        agree_on_element(call)?.kernel(DataType::Boolean, |arguments| {
            let lists = Lists::of(&arguments.array(0)?)?.with_nulls(arguments.nulls())?;
            let (found, is_null) = (search(&lists, &lists.elements, &arguments.array(1)?)?, null_test(&lists.elements));
            // A null element might have been the value sought.
            let verdict = |row: usize| found[row].map(|_| true).or((!lists.range(row)?.any(&is_null)).then_some(false));
            Ok(Arc::new((0..lists.rows()).map(verdict).collect::<BooleanArray>()))
        })
    }),
    scalar("array_position", &[AnArray, Any], |call| {
        agree_on_element(call)?.kernel(DataType::Int64, |arguments| {
            let lists = Lists::of(&arguments.array(0)?)?;
            let found = search(&lists, &lists.elements, &arguments.array(1)?)?;
            let places = found.iter().zip(lists.offsets.iter()).map(|(at, start)| at.map_or(0, |at| at as i64 - i64::from(*start) + 1));
            Ok(Arc::new(Int64Array::new(places.collect(), arguments.nulls())))
        })
    }),
    scalar("array_min, array_max", &[AnArray], |call| {
        let (result, wants_max) = (element_type(&orderable(&call)?).clone(), call.name == "array_max");
        call.kernel(result, move |arguments| {
            let lists = Lists::of(&arguments.array(0)?)?;
            let (keys, is_null) = (sort_keys(&lists.elements)?, null_test(&lists.elements));
            let extremes = lists.ranges().map(|range| {
                let present = range?.filter(|index| !is_null(*index));
                if wants_max { present.max_by_key(|at| keys.row(*at)) } else { present.min_by_key(|at| keys.row(*at)) }
            });
            pick(&lists.elements, extremes)
        })
    }),
    scalar("sort_array", &[AnArray, BoolOr(true)], |call| {
        match call.constant(1)? {
            ScalarValue::Boolean(Some(ascending)) => sort(call, !ascending, false),
            _ => Typed::null(&call.type_of(0)),
        }
    }),
    scalar("array_sort", &[AnArray, Optional(&super::Parameter::Lambda)], |call| {
        if call.arguments.len() > 1 { comparator::sort(call) } else { sort(call, false, true) }
    })
    .with_lambda(|earlier| Some(vec![element_type(earlier[0]).clone(); 2]))
    .spelled(|name, arguments| {
        let [array] = arguments else { return format!("{name}({})", arguments.join(", ")) };
        let x = "namedlambdavariable()";
        let order = format!("(IF(({x} < {x}), -1, (IF(({x} > {x}), 1, 0))))");
        let nulls = format!("(IF((({x} IS NULL) AND ({x} IS NULL)), 0, (IF(({x} IS NULL), 1, (IF(({x} IS NULL), -1, {order}))))))");
        format!("{name}({array}, lambdafunction({nulls}, {x}, {x}))")
    }),
    scalar("array_distinct", &[AnArray], |call| {
        orderable(&call)?;
        reshape(call, |lists| distinct(&lists))
    }),
    scalar("array_compact", &[AnArray], |call| {
        reshape(call, |lists| {
            let is_null = null_test(&lists.elements);
            lists.retain(|_, index| !is_null(index))
        })
    }),
    scalar("array_remove", &[AnArray, Any], |call| {
        let call = agree_on_element(call)?;
        let result = orderable(&call)?;
        call.kernel(result, |arguments| {
            let lists = Lists::of(&arguments.array(0)?)?.with_nulls(arguments.nulls())?;
            let (keys, unwanted) = (sort_keys(&lists.elements)?, sort_keys(&arguments.array(1)?)?);
            lists.retain(|row, index| keys.row(index) != unwanted.row(row))?.into_array()
        })
    }),
    scalar("array_append, array_prepend", &[AnArray, Any], |call| {
        let mut call = agree_on_element(call)?;
        let [list, element] = call.take()?;
        let single = array(call.other("array", vec![element]))?;
        call.arguments = if call.name == "array_append" { vec![list, single] } else { vec![single, list] };
        join_arrays(call)
    }),
    scalar("array_union", &[AnArray, AnArray], |call| {
        let call = as_sets(call)?;
        let result = call.type_of(0);
        call.kernel(result, |arguments| distinct(&concatenated(&arguments.arrays_from(0)?)?)?.into_array())
    }),
    scalar("array_intersect, array_except", &[AnArray, AnArray], |call| {
        let call = as_sets(call)?;
        let (result, keeps_shared) = (call.type_of(0), call.name == "array_intersect");
        call.kernel(result, move |arguments| {
            let left = distinct(&Lists::of(&arguments.array(0)?)?.with_nulls(arguments.nulls())?)?;
            let right = Lists::of(&arguments.array(1)?)?;
            let (keys, other_keys) = (sort_keys(&left.elements)?, sort_keys(&right.elements)?);
            let others: HashSet<_> = right.parents().zip(&other_keys).collect();
            left.retain(|row, index| others.contains(&(row, keys.row(index))) == keeps_shared)?.into_array()
        })
    }),
    scalar("arrays_overlap", &[AnArray, AnArray], |call| {
        as_sets(call)?.kernel(DataType::Boolean, |arguments| overlap(&Lists::of(&arguments.array(0)?)?, &Lists::of(&arguments.array(1)?)?))
    }),
    scalar("flatten", &[AnArray], |call| match element_type(&call.type_of(0)) {
        result @ DataType::List(_) => call.kernel(result.clone(), |arguments| {
            let outer = without_rows_holding_null(Lists::of(&arguments.array(0)?)?)?;
            let inner = Lists::of(&outer.elements)?;
            let flat = Lists::gather(&inner.elements, outer.rows(), |row, picks| {
                Ok(outer.range(row).map(|lists| picks.extend(lists.filter_map(|it| inner.range(it)).flatten().map(Some))))
            });
            flat?.into_array()
        }),
        _ => Err(call.mismatch()),
    }),
    scalar("slice", &[AnArray, Int, Int], |call| {
        let result = call.type_of(0);
        call.kernel(result, |arguments| slice(&Lists::of(&arguments.array(0)?)?, &arguments.array(1)?, &arguments.array(2)?))
    }),
    scalar("array_join", &[AnArray, Text, Optional(&Text)], |call| {
        call.cast(0, &list_of(DataType::Utf8))?.kernel(DataType::Utf8, |arguments| {
            let (lists, others) = (Lists::of(&arguments.array(0)?)?, arguments.arrays_from(1)?);
            let (texts, separators) = (lists.elements.as_string::<i32>(), others[0].as_string::<i32>());
            rows::text::<rows::RowNumber>(arguments, |row, out| {
                let for_null = others.get(1).map(|texts| texts.as_string::<i32>().value(row));
                let parts = lists.range(row).into_iter().flatten();
                let parts = parts.filter_map(|at| if texts.is_valid(at) { Some(texts.value(at)) } else { for_null });
                out.extend(itertools::Itertools::intersperse(parts, separators.value(row)));
                Ok(true)
            })
        })
    }),
];

pub(super) fn array(call: Call) -> Result<Typed> {
    let call = call.unified()?;
    let result = list_of(call.type_of(0));
    call.kernel(result, |arguments| {
        let (columns, rows) = (arguments.arrays_from(0)?, arguments.rows());
        let elements = if columns.is_empty() { new_empty_array(&DataType::Null) } else { stacked(&columns)? };
        let fill = |row, picks: &mut Vec<_>| {
            picks.extend((0..columns.len()).map(|at| Some(at * rows + row)));
            Ok(Some(()))
        };
        Lists::gather(&elements, rows, fill)?.into_array()
    })
}

pub(super) fn stacked(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(concat(&arrays.iter().map(ArrayRef::as_ref).collect::<Vec<_>>())?)
}

/// Each row's arrays, or maps, end to end. Null if any of them is.
pub(super) fn concatenated(columns: &[ArrayRef]) -> Result<Lists> {
    let (all, rows) = (Lists::of(&stacked(columns)?)?, columns[0].len());
    Lists::gather(&all.elements, rows, |row, picks| {
        Ok((0..columns.len())
            .try_for_each(|at| all.range(at * rows + row).map(|range| picks.extend(range.map(Some)))))
    })
}

/// `concat` of arrays.
pub(super) fn join_arrays(call: Call) -> Result<Typed> {
    let call = call.unified()?;
    let result = call.type_of(0);
    call.kernel(result, |arguments| concatenated(&arguments.arrays_from(0)?)?.into_array())
}

pub(super) fn reverse(call: Call) -> Result<Typed> {
    reshape(call, |lists| {
        Lists::gather(&lists.elements, lists.rows(), |row, picks| {
            Ok(lists.range(row).map(|it| picks.extend(it.rev().map(Some))))
        })
    })
}

pub(super) fn without_rows_holding_null(lists: Lists) -> Result<Lists> {
    let is_null = null_test(&lists.elements);
    let complete: NullBuffer =
        lists.ranges().map(|range| range.is_some_and(|mut range| !range.any(&is_null))).collect();
    lists.with_nulls(Some(complete))
}

fn null_test(elements: &ArrayRef) -> impl Fn(usize) -> bool + use<> {
    let nulls = elements.logical_nulls();
    move |index| nulls.as_ref().is_some_and(|nulls| nulls.is_null(index))
}

/// A function from one array to another of the same type.
fn reshape(call: Call, change: impl Fn(Lists) -> Result<Lists> + Send + Sync + 'static) -> Result<Typed> {
    let result = call.type_of(0);
    call.kernel(result, move |arguments| change(Lists::of(&arguments.array(0)?)?)?.into_array())
}

/// The type of the array, if its elements can be compared.
fn orderable(call: &Call) -> Result<DataType> {
    Some(call.type_of(0)).filter(coerce::is_orderable).ok_or_else(|| call.mismatch())
}

/// The type that both the first argument's elements and `other` convert to. Here Spark does not convert text.
fn common_element(call: &Call, other: &DataType) -> Result<DataType> {
    let own = element_type(&call.type_of(0)).clone();
    let keeps_text =
        |common: &DataType| *common == DataType::Utf8 || ![&own, other].contains(&&DataType::Utf8);
    coerce::wider(&own, other).filter(keeps_text).ok_or_else(|| call.mismatch())
}

/// Casts two arrays to one type, whose elements can be compared.
fn as_sets(call: Call) -> Result<Call> {
    common_element(&call, element_type(&call.type_of(1)))?;
    let call = call.unified()?;
    orderable(&call)?;
    Ok(call)
}

/// Casts an array and a value so that the value could be an element.
pub(super) fn agree_on_element(call: Call) -> Result<Call> {
    let element = common_element(&call, &call.type_of(1))?;
    call.cast(0, &list_of(element.clone()))?.cast(1, &element)
}

pub(super) fn distinct(lists: &Lists) -> Result<Lists> {
    let (keys, mut seen) = (sort_keys(&lists.elements)?, HashSet::new());
    lists.retain(|row, index| seen.insert((row, keys.row(index))))
}

/// Null where two arrays share no value, but a null in one might have been an element of the other.
fn overlap(left: &Lists, right: &Lists) -> Result<ArrayRef> {
    let (keys, other_keys) = (sort_keys(&left.elements)?, sort_keys(&right.elements)?);
    let (is_null, other_is_null) = (null_test(&left.elements), null_test(&right.elements));
    let others: HashSet<_> = right.parents().zip(&other_keys).collect();
    let verdict = |row: usize| {
        let (mut own, mut other) = (left.range(row)?, right.range(row)?);
        if own.clone().any(|index| !is_null(index) && others.contains(&(row, keys.row(index)))) {
            return Some(true);
        }
        (own.is_empty() || other.is_empty() || !(own.any(&is_null) || other.any(&other_is_null)))
            .then_some(false)
    };
    Ok(Arc::new((0..left.rows()).map(verdict).collect::<BooleanArray>()))
}

/// Null is the smallest value, unless `nulls_last`.
fn sort(call: Call, descending: bool, nulls_last: bool) -> Result<Typed> {
    orderable(&call)?;
    reshape(call, move |lists| {
        let (keys, is_null) = (sort_keys(&lists.elements)?, null_test(&lists.elements));
        Lists::gather(&lists.elements, lists.rows(), |row, picks| {
            let Some(range) = lists.range(row) else { return Ok(None) };
            let start = picks.len();
            picks.extend(range.map(Some));
            picks[start..]
                .sort_by_key(|index| index.map(|index| (nulls_last && is_null(index), keys.row(index))));
            if descending {
                picks[start..].reverse();
            }
            Ok(Some(()))
        })
    })
}

fn slice(lists: &Lists, starts: &ArrayRef, lengths: &ArrayRef) -> Result<ArrayRef> {
    let mut bounds = starts.as_primitive::<Int32Type>().iter().zip(lengths.as_primitive::<Int32Type>());
    let slices = Lists::gather(&lists.elements, lists.rows(), |row, picks| {
        let (Some((Some(start), Some(length))), Some(range)) = (bounds.next(), lists.range(row)) else {
            return Ok(None);
        };
        let (Ok(length), false) = (usize::try_from(length), start == 0) else {
            return Err(Error::runtime("slice counts from 1 and takes a length of zero or more"));
        };
        let distance = start.unsigned_abs() as usize;
        let skipped =
            if start > 0 { distance - 1 } else { range.len().checked_sub(distance).unwrap_or(range.len()) };
        picks.extend(range.skip(skipped).take(length).map(Some));
        Ok(Some(()))
    });
    slices?.into_array()
}
