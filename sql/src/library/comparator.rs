//! `array_sort` with a lambda that compares two elements.
//!
//! It is a stable merge sort in which all the merges of a batch advance together, so that one
//! evaluation of the lambda serves them all.

use std::ops::Range;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Int32Type};

use super::Call;
use super::lambdas::{Body, over_collections, require_variables};
use super::lists::{Lists, pick};
use crate::resolve::Typed;
use crate::types::type_ddl;
use crate::{Error, Result};

pub(super) fn sort(call: Call) -> Result<Typed> {
    require_variables(&call, 2)?;
    if call.type_of(1) != DataType::Int32 {
        let given = type_ddl(&call.type_of(1));
        return Err(Error::analysis(format!("the lambda of array_sort must give INT, not {given}")));
    }
    over_collections(&call, 1, call.type_of(0), |comparator, arguments| {
        let lists = Lists::of(&arguments.array(0)?)?;
        let longest = lists.offsets.lengths().max().unwrap_or(0);
        let mut order: Vec<usize> = (0..lists.elements.len()).collect();
        for width in (0..usize::BITS).map(|level| 1 << level).take_while(|width| *width < longest) {
            order = merge_runs(&lists, &order, width, comparator)?;
        }
        let sorted = pick(&lists.elements, order.into_iter().map(Some))?;
        lists.with_elements(sorted).into_array()
    })
}

/// What remains of two neighbouring sorted runs, and the place of the next element to be taken from them.
struct Merge {
    row: usize,
    left: Range<usize>,
    right: Range<usize>,
    next: usize,
}

impl Merge {
    fn all(lists: &Lists, width: usize) -> Vec<Self> {
        let of_row = |(row, range): (usize, Range<usize>)| {
            let end = range.end;
            range.step_by(2 * width).map(move |start| {
                let middle = end.min(start + width);
                Self { row, left: start..middle, right: middle..end.min(middle + width), next: start }
            })
        };
        lists.ranges().map(Option::unwrap_or_default).enumerate().flat_map(of_row).collect()
    }
}

/// From an order in which each row is sorted in runs of `width`, one with runs twice as long.
fn merge_runs(lists: &Lists, order: &[usize], width: usize, comparator: &Body) -> Result<Vec<usize>> {
    let (mut merges, mut merged) = (Merge::all(lists, width), vec![0; order.len()]);
    loop {
        for ended in merges.extract_if(.., |merge| merge.left.is_empty() || merge.right.is_empty()) {
            for (to, from) in (ended.next..).zip(ended.left.chain(ended.right)) {
                merged[to] = order[from];
            }
        }
        if merges.is_empty() {
            return Ok(merged);
        }
        let heads =
            |head: fn(&Merge) -> usize| pick(&lists.elements, merges.iter().map(|it| Some(order[head(it)])));
        let rows: Vec<usize> = merges.iter().map(|merge| merge.row).collect();
        let verdicts =
            comparator.apply(vec![heads(|it| it.right.start)?, heads(|it| it.left.start)?], &rows, None)?;
        if verdicts.null_count() > 0 {
            return Err(Error::runtime(
                "the lambda of array_sort gave null; it must order null elements too",
            ));
        }
        for (merge, verdict) in merges.iter_mut().zip(verdicts.as_primitive::<Int32Type>().values()) {
            let run = if *verdict < 0 { &mut merge.right } else { &mut merge.left };
            merged[merge.next] = order[run.start];
            run.start += 1;
            merge.next += 1;
        }
    }
}
