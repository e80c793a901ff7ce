//! Exact percentiles, for which every value is kept.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Float64Type};

use super::collect::Collector;
use super::fractions::Fractions;
use super::{Aggregation, only_sort_key, settle, tally};
use crate::Result;
use crate::library::lists::Lists;
use crate::library::{Call, Parameter, floats};
use crate::resolve::Typed;

/// `percentile(value, fractions, frequency)`.
pub(super) fn percentile(call: Call) -> Result<Aggregation> {
    if call.arguments[2].constant_integer()? == Some(1) {
        return unweighted(call, Method { is_discrete: false, descending: false });
    }
    let (fractions, mut call) = fractions(call.cast(2, &DataType::Int64)?)?;
    call.arguments.remove(1);
    let (call, result) = (settle(call, 2, &fractions), fractions.result_type());
    let finish = move |lists: &Lists, values: &ArrayRef, counts: &[i64]| {
        let values = values.as_primitive::<Float64Type>().values();
        fractions.results(lists.ranges().map(|range| {
            let (range, mut total) = (range?, 0);
            let running = counts[range.clone()].iter().map(|count| {
                total += *count as usize;
                total
            });
            let ends: Vec<usize> = running.collect();
            (total > 0).then_some(move |fraction| {
                interpolate(total, fraction, |rank| {
                    values[range.start + ends.partition_point(|end| *end <= rank)]
                })
            })
        }))
    };
    tally::collector(DataType::Float64, finish).define(result).apply(call)
}

pub(super) fn median(mut call: Call) -> Result<Aggregation> {
    call.arguments.push(Typed::literal(0.5));
    unweighted(call, Method { is_discrete: false, descending: false }).map(Aggregation::of_whole_partitions)
}

/// `percentile_cont` and `percentile_disc`.
pub(super) fn within_group(mut call: Call) -> Result<Aggregation> {
    let (value, descending) = only_sort_key(&mut call)?;
    call.arguments.insert(0, value);
    let is_discrete = call.name == "percentile_disc";
    unweighted(call, Method { is_discrete, descending }).map(Aggregation::of_whole_partitions)
}

pub(super) fn spell_direction(order: SortOptions) -> String {
    if order.descending { " DESC" } else { "" }.to_owned()
}

fn fractions(call: Call) -> Result<(Fractions, Call)> {
    match call.type_of(0) {
        interval @ (DataType::Duration(_) | DataType::Interval(_)) => Fractions::of(call, interval),
        _ => Fractions::of(call.coerce(0, Parameter::Double)?, DataType::Float64),
    }
}

#[derive(Debug, Clone, Copy)]
struct Method {
    /// Whether the answer is always one of the values.
    is_discrete: bool,
    descending: bool,
}

fn unweighted(call: Call, method: Method) -> Result<Aggregation> {
    let (fractions, call) = fractions(call)?;
    let (call, result) = (settle(call, 1, (&fractions, method)), fractions.result_type());
    let finish = move |lists: Lists| {
        let mut values = floats::normalize(&lists.elements)?.as_primitive::<Float64Type>().values().to_vec();
        for range in lists.ranges().flatten() {
            values[range.clone()].sort_unstable_by(f64::total_cmp);
            if method.descending {
                values[range].reverse();
            }
        }
        fractions.results(lists.ranges().map(|range| {
            let group = &values[range?];
            (!group.is_empty()).then_some(move |fraction: f64| match method.is_discrete {
                true => group[((group.len() as f64 * fraction).ceil() as usize).saturating_sub(1)],
                false => interpolate(group.len(), fraction, |rank| group[rank]),
            })
        }))
    };
    Collector::new(DataType::Float64, finish).define(result).apply(call)
}

/// The point between the two nearest of `count` sorted values.
fn interpolate(count: usize, fraction: f64, value_at: impl Fn(usize) -> f64) -> f64 {
    let place = (count - 1) as f64 * fraction;
    // A huge count can be rounded up.
    let [below, above] = [place.floor(), place.ceil()].map(|rank| value_at((rank as usize).min(count - 1)));
    if below == above { below } else { (place.ceil() - place) * below + (place - place.floor()) * above }
}
