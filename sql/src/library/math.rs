//! Rounding, powers, logarithms and trigonometry.

use std::f64::consts;
use std::fmt::Write;

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::Parameter::{Double, Int, IntOr, Long, Number, Operand, Optional};
use super::arithmetic::{Failure, by_type};
use super::decimal::{Rounding, divide};
use super::entry::scalar;
use super::{Call, Function, intervals, rows};
use crate::resolve::Typed;
use crate::resolve::coerce::{decimal, decimal_digits};
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("round", &[Number, IntOr(0)], |call| round(call, Rounding::HalfUp)),
    scalar("bround", &[Number, IntOr(0)], |call| round(call, Rounding::HalfEven)),
    scalar("floor", &[Number, Optional(&Int)], |call| floor_or_ceiling(call, Rounding::Floor))
        .spelled(rounded_name),
    scalar("ceil, ceiling", &[Number, Optional(&Int)], |call| floor_or_ceiling(call, Rounding::Ceiling))
        .spelled(rounded_name),
    scalar("rint", &[Double], |call| real(call, f64::round_ties_even)),
    scalar("signum", &[Operand], sign).in_capitals(),
    scalar("sign", &[Operand], sign),
    scalar("sqrt", &[Double], |call| real(call, f64::sqrt)).in_capitals(),
    scalar("cbrt", &[Double], |call| real(call, f64::cbrt)).in_capitals(),
    scalar("exp", &[Double], |call| real(call, f64::exp)).in_capitals(),
    scalar("expm1", &[Double], |call| real(call, f64::exp_m1)).in_capitals(),
    scalar("power", &[Double, Double], |call| binary(call, power)).in_capitals(),
    scalar("pow", &[Double, Double], |call| binary(call, power)),
    scalar("ln", &[Double], |call| logarithm(call, 0.0, f64::ln)),
    scalar("log10", &[Double], |call| logarithm(call, 0.0, f64::log10)).in_capitals(),
    scalar("log2", &[Double], |call| logarithm(call, 0.0, |value| value.ln() / consts::LN_2)).in_capitals(),
    scalar("log1p", &[Double], |call| logarithm(call, -1.0, f64::ln_1p)).in_capitals(),
    scalar("log", &[Double, Optional(&Double)], |call| match call.arguments.len() {
        1 => logarithm(call, 0.0, f64::ln),
        _ => call.map::<(f64, f64), f64>(DataType::Float64, |(base, value)| {
            Ok(if base <= 0.0 || value <= 0.0 { None } else { Some(value.ln() / base.ln()) })
        }),
    })
    .spelled(|_, it| format!("LOG({}{})", if it.len() == 1 { "E(), " } else { "" }, it.join(", "))),
    scalar("sin", &[Double], |call| real(call, f64::sin)).in_capitals(),
    scalar("cos", &[Double], |call| real(call, f64::cos)).in_capitals(),
    scalar("tan", &[Double], |call| real(call, f64::tan)).in_capitals(),
    scalar("asin", &[Double], |call| real(call, f64::asin)).in_capitals(),
    scalar("acos", &[Double], |call| real(call, f64::acos)).in_capitals(),
    scalar("atan", &[Double], |call| real(call, f64::atan)).in_capitals(),
    scalar("atan2", &[Double, Double], |call| binary(call, |y, x| (y + 0.0).atan2(x + 0.0))).in_capitals(),
    scalar("cot", &[Double], |call| real(call, |angle| angle.tan().recip())).in_capitals(),
    scalar("sec", &[Double], |call| real(call, |angle| angle.cos().recip())).in_capitals(),
    scalar("csc", &[Double], |call| real(call, |angle| angle.sin().recip())).in_capitals(),
    scalar("sinh", &[Double], |call| real(call, f64::sinh)).in_capitals(),
    scalar("cosh", &[Double], |call| real(call, f64::cosh)).in_capitals(),
    scalar("tanh", &[Double], |call| real(call, f64::tanh)).in_capitals(),
    scalar("asinh", &[Double], |call| real(call, |value| inverse_hyperbolic(value, f64::asinh)))
        .in_capitals(),
    scalar("acosh", &[Double], |call| real(call, |value| inverse_hyperbolic(value, f64::acosh)))
        .in_capitals(),
    scalar("atanh", &[Double], |call| real(call, f64::atanh)).in_capitals(),
    scalar("hypot", &[Double, Double], |call| binary(call, f64::hypot)).in_capitals(),
    scalar("degrees", &[Double], |call| real(call, f64::to_degrees)).in_capitals(),
    scalar("radians", &[Double], |call| real(call, f64::to_radians)).in_capitals(),
    scalar("pi", &[], |_| Ok(Typed::literal(consts::PI))).in_capitals(),
    scalar("e", &[], |_| Ok(Typed::literal(consts::E))).in_capitals(),
    scalar("factorial", &[Int], |call| {
        call.map::<i32, i64>(DataType::Int64, |n| {
            Ok((0..=20).contains(&n).then(|| (1..=i64::from(n)).product()))
        })
    }),
    scalar("width_bucket", &[Operand, Operand, Operand, Long], width_bucket),
];

fn real(call: Call, function: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Result<Typed> {
    call.map::<f64, f64>(DataType::Float64, move |value| Ok(Some(function(value))))
}

fn binary(call: Call, function: fn(f64, f64) -> f64) -> Result<Typed> {
    call.map::<(f64, f64), f64>(DataType::Float64, move |(a, b)| Ok(Some(function(a, b))))
}

fn sign(call: Call) -> Result<Typed> {
    real(measured(call, 0)?, |value| if value == 0.0 { value } else { value.signum() })
}

/// Makes an argument a `DOUBLE`. An interval is measured in months or microseconds.
fn measured(mut call: Call, index: usize) -> Result<Call> {
    if intervals::has_units(&call.type_of(index)) {
        call.arguments[index] = call.arguments[index].clone().interval_amount();
    }
    call.coerce(index, Double)
}

fn width_bucket(call: Call) -> Result<Typed> {
    let kinds = [0, 1, 2].map(|index| call.type_of(index));
    if kinds.iter().any(intervals::has_units) && !kinds.iter().filter(|it| !it.is_null()).all_equal() {
        return Err(call.mismatch());
    }
    let call = (0..3).try_fold(call, measured)?;
    call.map::<(f64, f64, f64, i64), i64>(DataType::Int64, |(value, first, last, buckets)| {
        let has_range = first.is_finite() && last.is_finite() && first != last;
        if !has_range || value.is_nan() || !(1..i64::MAX).contains(&buckets) {
            return Ok(None);
        }
        let [value, first, last] = [value, first, last].map(|it| if first < last { it } else { -it });
        Ok(Some(match value {
            _ if value < first => 0,
            _ if value >= last => buckets + 1,
            _ => ((buckets as f64 * (value - first) / (last - first)) as i64).saturating_add(1),
        }))
    })
}

/// Java's `pow`, for which 1 to the power of NaN or infinity is NaN.
fn power(base: f64, exponent: f64) -> f64 {
    if base.abs() == 1.0 && !exponent.is_finite() { f64::NAN } else { base.powf(exponent) }
}

/// The standard library's `asinh` and `acosh` overflow near the largest `DOUBLE`, where they grow as the logarithm does.
fn inverse_hyperbolic(value: f64, function: fn(f64) -> f64) -> f64 {
    if value.abs() > f64::MAX / 4.0 {
        function(value / 4.0) + 4_f64.ln().copysign(value)
    } else {
        function(value)
    }
}

/// Null at and below `asymptote`.
fn logarithm(call: Call, asymptote: f64, function: fn(f64) -> f64) -> Result<Typed> {
    call.map::<f64, f64>(DataType::Float64, move |value| {
        Ok(if value <= asymptote { None } else { Some(function(value)) })
    })
}

fn rounded_name(name: &str, arguments: &[&str]) -> String {
    let name = if arguments.len() == 1 && name != "ceiling" { name.to_uppercase() } else { name.to_owned() };
    format!("{name}({})", arguments.join(", "))
}

fn floor_or_ceiling(mut call: Call, rounding: Rounding) -> Result<Typed> {
    let data_type = call.type_of(0);
    if call.arguments.len() == 2 {
        let as_float = if data_type == DataType::Float32 { (14, 7) } else { (30, 15) };
        let (precision, scale) = decimal_digits(&data_type).unwrap_or(as_float);
        return round(call.cast(0, &decimal(precision, scale))?, rounding);
    }
    match data_type {
        DataType::Decimal128(_, 0) => Ok(call.arguments.remove(0)),
        DataType::Decimal128(..) => round_decimal(call, 0, rounding),
        _ if data_type.is_integer() => call.arguments.remove(0).cast(&DataType::Int64, call.zone),
        _ => {
            let failure = Failure::of(&call, &DataType::Int64);
            call.cast(0, &DataType::Float64)?.map::<f64, i64>(DataType::Int64, move |value| {
                let whole = if rounding == Rounding::Floor { value.floor() } else { value.ceil() };
                i64::try_from(whole as i128)
                    .map_or_else(|_| failure.overflow(format_args!("{value:e}")), |it| Ok(Some(it)))
            })
        }
    }
}

fn round(call: Call, rounding: Rounding) -> Result<Typed> {
    let result = call.type_of(0);
    let Some(places) = call.arguments[1].constant_integer()? else {
        call.constant(1)?;
        let whole = decimal_digits(&result)
            .filter(|_| result.is_decimal())
            .map(|(all, scale)| decimal(all - scale + 1, 0));
        return Typed::null(&whole.unwrap_or(result));
    };
    // Beyond this, every number is either unchanged or zero.
    let places = places.clamp(-400, 400) as i32;
    match result {
        DataType::Decimal128(..) => round_decimal(call, places, rounding),
        DataType::Float32 | DataType::Float64 => call.kernel(result, move |arguments| {
            let mut text = String::new();
            let mut round = |value| round_float(value, places, rounding, &mut text);
            match arguments.result_type() {
                DataType::Float32 => {
                    rows::map::<f32, f32>(arguments, |it| Ok(Some(round(it.into())? as f32)))
                }
                _ => rows::map::<f64, f64>(arguments, |value| round(value).map(Some)),
            }
        }),
        _ => {
            let failure = Failure::of(&call, &result);
            by_type!(call, integers, T => call.map::<T, T>(result, move |value| {
                let rounded = rescale(value.into(), -places.min(0), -places.min(0), rounding);
                rounded.and_then(|it| T::try_from(it).ok()).map_or_else(|| failure.overflow(value), |it| Ok(Some(it)))
            }))
        }
    }
}

/// Rounds off the last `dropped` digits, then appends `zeros` zeros.
fn rescale(value: i128, dropped: i32, zeros: i32, rounding: Rounding) -> Option<i128> {
    let kept = match 10_i128.checked_pow(dropped.unsigned_abs()) {
        Some(divisor) => divide(value, divisor, rounding)?,
        None => divide(value.signum(), 10, rounding)?,
    };
    if kept == 0 { Some(0) } else { kept.checked_mul(10_i128.checked_pow(zeros.unsigned_abs())?) }
}

fn round_decimal(call: Call, places: i32, rounding: Rounding) -> Result<Typed> {
    let (precision, scale) = decimal_digits(&call.type_of(0)).ok_or_else(|| call.mismatch())?;
    let (whole, new_scale) = ((precision - scale + 1).max(1 - places), places.clamp(0, scale));
    let result = decimal(whole + new_scale, new_scale);
    let limit = 10_u128.pow(decimal_digits(&result).map_or(0, |(precision, _)| precision.unsigned_abs()));
    let failure = Failure::of(&call, &result);
    call.map::<i128, i128>(result, move |value| {
        match rescale(value, (scale - places).max(0), (-places).max(0), rounding) {
            Some(rounded) if rounded.unsigned_abs() < limit => Ok(Some(rounded)),
            _ => failure.overflow("a decimal"),
        }
    })
}

/// Rounds the digits that the number is printed with, as Spark does: 2.675 becomes 2.68, though its binary value is lower.
fn round_float(value: f64, places: i32, rounding: Rounding, text: &mut String) -> Result<f64> {
    if !value.is_finite() {
        return Ok(value);
    }
    let mut round = || {
        text.clear();
        write!(text, "{value:e}").ok()?;
        let (mantissa, exponent) = text.split_once('e')?;
        let digits = mantissa.bytes().filter(u8::is_ascii_digit);
        let dropped = digits.clone().count() as i32 - 1 - exponent.parse::<i32>().ok()? - places;
        if dropped <= 0 {
            return Some(value + 0.0);
        }
        let magnitude = digits.fold(0, |number, digit| number * 10 + i128::from(digit - b'0'));
        let kept = rescale(if value < 0.0 { -magnitude } else { magnitude }, dropped, 0, rounding)?;
        text.clear();
        write!(text, "{kept}e{}", -places).ok()?;
        text.parse().ok()
    };
    round().ok_or_else(|| Error::runtime(format!("{value} cannot be rounded")))
}
