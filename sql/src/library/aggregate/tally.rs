//! Aggregates whose state is each distinct value with the number of times it came, in ascending order.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::ScalarValue;

use super::collect::{Collector, Intake};
use super::{Aggregation, only_sort_key, settle};
use crate::library::lists::{Lists, pick, sort_keys};
use crate::library::{Call, access};
use crate::resolve::Typed;
use crate::{Error, Result, types};

/// For the arguments `(value, count)`. `finish` is given the lists, their values and their counts.
pub(super) fn collector(
    value: DataType,
    finish: impl Fn(&Lists, &ArrayRef, &[i64]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Collector {
    let element = types::struct_of([("value", value), ("count", DataType::Int64)]);
    let plain = Collector::new(element, move |lists| {
        finish(&lists, &lists.field(0)?, lists.field(1)?.as_primitive::<Int64Type>().values())
    });
    Collector { intake: Intake::Arguments { required: 0 }, shrink: Some(Arc::new(add_up)), ..plain }
}

fn add_up(lists: Lists) -> Result<Lists> {
    let (values, counts) = (lists.field(0)?, lists.field(1)?);
    let (keys, mut totals) = (sort_keys(&values)?, Vec::new());
    let counts: Vec<i64> = counts.as_primitive::<Int64Type>().iter().map(Option::unwrap_or_default).collect();
    let distinct = Lists::gather(&values, lists.rows(), |row, picks| {
        let mut order: Vec<usize> =
            lists.range(row).unwrap_or_default().filter(|at| counts[*at] != 0).collect();
        // No part of a sum overflows if the whole does not.
        let add = |sum: i64, at: &usize| sum.checked_add(counts[*at]).filter(|_| counts[*at] > 0);
        order.iter().try_fold(0, add).ok_or_else(|| {
            Error::runtime("a frequency must not be negative, and the sum of them must fit BIGINT")
        })?;
        order.sort_by_key(|at| keys.row(*at));
        for equal in order.chunk_by(|a, b| keys.row(*a) == keys.row(*b)) {
            picks.push(Some(equal[0]));
            totals.push(equal.iter().map(|at| counts[*at]).sum::<i64>());
        }
        Ok(Some(()))
    })?;
    let columns = vec![distinct.elements.clone(), Arc::new(Int64Array::from(totals))];
    Ok(distinct.with_elements(access::pack(lists.elements.data_type(), columns)?))
}

/// The most frequent value. Of several it is the lowest, unless the order is descending.
pub(super) fn mode(mut call: Call) -> Result<Aggregation> {
    let mut descending = false;
    if call.arguments.is_empty() {
        let value;
        (value, descending) = only_sort_key(&mut call)?;
        call.arguments.push(value);
    } else if call.distinct || !call.within_group.is_empty() {
        return Err(Error::analysis("mode with an argument takes neither DISTINCT nor WITHIN GROUP"));
    } else if call.arguments.len() > 1 && !matches!(call.constant(1)?, ScalarValue::Boolean(Some(_))) {
        return Err(Error::analysis("argument 2 of mode must be true or false"));
    }
    let mut call = settle(call, 1, descending);
    call.arguments.push(Typed::literal(1_i64));
    let value = call.arguments[0].clone().comparable()?.data_type;
    let finish = move |lists: &Lists, values: &ArrayRef, counts: &[i64]| {
        // Of equal counts, `max_by_key` gives the last.
        let winners = lists.ranges().map(|range| match descending {
            true => range?.max_by_key(|at| counts[*at]),
            false => range?.rev().max_by_key(|at| counts[*at]),
        });
        pick(values, winners)
    };
    collector(value.clone(), finish).define(value).apply(call)
}

pub(super) fn spell_mode(name: &str, arguments: &[&str]) -> String {
    match arguments {
        [value, "true"] => format!("{name}() WITHIN GROUP (ORDER BY {value} DESC)"),
        _ => format!("{name}({})", arguments.first().unwrap_or(&"")),
    }
}

/// Spark names `mode` with the opposite of its direction.
pub(super) fn spell_mode_order(order: SortOptions) -> String {
    super::percentile::spell_direction(!order)
}
