//! Arrays of `FLOAT` as vectors. Sums are kept as `DOUBLE`, and a null element makes the result null.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float32Array};
use arrow::datatypes::{DataType, Float32Type};

use super::Parameter::{Any, Optional};
use super::arrays::without_rows_holding_null;
use super::entry::scalar;
use super::kernel::Arguments;
use super::lists::Lists;
use super::{Call, Function};
use crate::resolve::Typed;
use crate::types::list_of;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("vector_inner_product", &[Any, Any], |call| of_pair(call, |a, b| Some(inner_product(a, b)))),
    scalar("vector_l2_distance", &[Any, Any], |call| {
        of_pair(call, |a, b| Some(sum_of_pairs(a, b, |x, y| (x - y) * (x - y)).sqrt()))
    }),
    scalar("vector_cosine_similarity", &[Any, Any], |call| {
        of_pair(call, |a, b| {
            let lengths = (inner_product(a, a) * inner_product(b, b)).sqrt();
            (lengths != 0.0).then(|| inner_product(a, b) / lengths)
        })
    }),
    scalar("vector_norm", &[Any, Optional(&Any)], |call| {
        with_degree(call)?.kernel(DataType::Float32, |arguments| Ok(floats(norms(arguments)?)))
    })
    .spelled(spell_with_degree),
    scalar("vector_normalize", &[Any, Optional(&Any)], |call| {
        with_degree(call)?.kernel(list_of(DataType::Float32), normalize)
    })
    .spelled(spell_with_degree),
];

fn spell_with_degree(name: &str, arguments: &[&str]) -> String {
    format!("{name}({}, {})", arguments[0], arguments.get(1).unwrap_or(&"2.0"))
}

/// Spark converts no argument of these functions.
fn require_types(call: Call, second: DataType) -> Result<Call> {
    if call.type_of(0) == list_of(DataType::Float32) && call.type_of(1) == second {
        return Ok(call);
    }
    Err(call.mismatch())
}

fn with_degree(mut call: Call) -> Result<Call> {
    if call.arguments.len() == 1 {
        call.arguments.push(Typed::literal(2.0_f32));
    }
    require_types(call, DataType::Float32)
}

fn floats(values: Vec<Option<f64>>) -> ArrayRef {
    Arc::new(values.into_iter().map(|value| Some(value? as f32)).collect::<Float32Array>())
}

fn vector(lists: &Lists, row: usize) -> Option<&[f32]> {
    Some(&lists.elements.as_primitive::<Float32Type>().values()[lists.range(row)?])
}

fn sum_of_pairs(a: &[f32], b: &[f32], term: impl Fn(f64, f64) -> f64) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (x, y)| sum + term(f64::from(*x), f64::from(*y)))
}

fn inner_product(a: &[f32], b: &[f32]) -> f64 {
    sum_of_pairs(a, b, |x, y| x * y)
}

fn of_pair(call: Call, measure: fn(&[f32], &[f32]) -> Option<f64>) -> Result<Typed> {
    require_types(call, list_of(DataType::Float32))?.kernel(DataType::Float32, move |arguments| {
        let (left, right) = (Lists::of(&arguments.array(0)?)?, Lists::of(&arguments.array(1)?)?);
        let mut pairs = left.ranges().zip(right.ranges()).filter_map(|(a, b)| Some((a?.len(), b?.len())));
        if let Some((a, b)) = pairs.find(|(a, b)| a != b) {
            return Err(Error::runtime(format!(
                "vectors must be of one length, but have {a} and {b} elements"
            )));
        }
        drop(pairs);
        let (left, right) = (without_rows_holding_null(left)?, without_rows_holding_null(right)?);
        Ok(floats((0..left.rows()).map(|row| measure(vector(&left, row)?, vector(&right, row)?)).collect()))
    })
}

fn norms(arguments: &Arguments) -> Result<Vec<Option<f64>>> {
    let (vectors, degrees) = (arguments.array(0)?, arguments.array(1)?);
    let lists = without_rows_holding_null(Lists::of(&vectors)?)?;
    let of_row = |(row, degree): (usize, Option<f32>)| {
        let norm: fn(&[f32]) -> f64 = match degree.filter(|_| vectors.is_valid(row)) {
            None => return Ok(None),
            Some(1.0) => |it| sum_of_pairs(it, it, |x, _| x.abs()),
            Some(2.0) => |it| inner_product(it, it).sqrt(),
            Some(f32::INFINITY) => {
                |it| it.iter().map(|x| x.abs()).max_by(f32::total_cmp).map_or(0.0, f64::from)
            }
            Some(other) => {
                return Err(Error::runtime(format!("the degree of a norm is 1, 2 or infinity, not {other}")));
            }
        };
        Ok(vector(&lists, row).map(norm))
    };
    degrees.as_primitive::<Float32Type>().iter().enumerate().map(of_row).collect()
}

fn normalize(arguments: &Arguments) -> Result<ArrayRef> {
    let (lists, norms) = (Lists::of(&arguments.array(0)?)?, norms(arguments)?);
    let is_defined = |(norm, length): (&Option<f64>, usize)| norm.is_some_and(|it| it != 0.0 || length == 0);
    let defined = norms.iter().zip(lists.offsets.lengths()).map(is_defined).collect();
    let lists = lists.with_nulls(Some(defined))?;
    let elements = lists.elements.as_primitive::<Float32Type>().values().iter().zip(lists.parents());
    let scaled = floats(elements.map(|(element, row)| Some(f64::from(*element) / norms[row]?)).collect());
    lists.with_elements(scaled).into_array()
}
