//! The arithmetic and bitwise operators. Overflow and division by zero are errors, as in Spark's ANSI mode.

use std::fmt::Display;

use arrow::datatypes::{ArrowNativeTypeOp, DataType};
use datafusion::common::ScalarValue;

use super::Parameter::{Number, Operand, Whole};
use super::entry::scalar;
use super::rows::{Input, Output};
use super::{Call, Function, decimal, intervals, time_operators};
use crate::resolve::{Typed, coerce};
use crate::types::type_ddl;
use crate::{Error, Result};

/// Runs `$body` with `$native` standing for the Rust type of a Spark number, from among those listed.
macro_rules! by_type {
    ($call:expr, [$($variant:ident $rust:ty),*], $native:ident => $body:expr) => {
        match $call.type_of(0) {
            $(DataType::$variant { .. } => {
                type $native = $rust;
                $body
            })*
            _ => Err($call.mismatch()),
        }
    };
    ($call:expr, integers, $native:ident => $body:expr) => {
        by_type!($call, [Int8 i8, Int16 i16, Int32 i32, Int64 i64], $native => $body)
    };
}
pub(super) use by_type;

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("+", &[Operand, Operand], |call| arithmetic(call, Operator::Add)).infix(),
    scalar("-", &[Operand, Operand], |call| arithmetic(call, Operator::Subtract)).infix(),
    scalar("*", &[Operand, Operand], |call| arithmetic(call, Operator::Multiply)).infix(),
    scalar("/", &[Operand, Operand], |call| arithmetic(call, Operator::Divide)).infix(),
    scalar("%", &[Operand, Operand], |call| arithmetic(call, Operator::Remainder)).infix(),
    scalar("div", &[Operand, Operand], |call| arithmetic(call, Operator::Quotient))
        .spelled(|_, operands| format!("({})", operands.join(" div "))),
    scalar("mod, try_mod", &[Operand, Operand], |call| arithmetic(call, Operator::Remainder)),
    scalar("pmod", &[Operand, Operand], |call| arithmetic(call, Operator::PositiveRemainder)),
    scalar("try_add", &[Operand, Operand], |call| arithmetic(call, Operator::Add)),
    scalar("try_subtract", &[Operand, Operand], |call| arithmetic(call, Operator::Subtract)),
    scalar("try_multiply", &[Operand, Operand], |call| arithmetic(call, Operator::Multiply)),
    scalar("try_divide", &[Operand, Operand], |call| arithmetic(call, Operator::Divide)),
    scalar("unary -", &[Operand], |call| negate(call, false)).spelled(|_, it| format!("(- {})", it[0])),
    scalar("negative", &[Operand], |call| negate(call, false)),
    scalar("abs", &[Operand], |call| negate(call, true)),
    scalar("unary +, positive", &[Operand], |call| signed(call)?.take().map(|[value]| value))
        .spelled(|_, it| format!("(+ {})", it[0])),
    scalar("&, |, ^", &[Whole, Whole], |call| {
        let call = call.unified()?;
        let (result, operator) = (call.type_of(0), call.name.as_bytes()[0]);
        by_type!(call, integers, T => call.map::<(T, T), T>(result, move |(a, b)| {
            Ok(Some(match operator { b'&' => a & b, b'|' => a | b, _ => a ^ b }))
        }))
    })
    .infix(),
    scalar("unary ~", &[Whole], |call| {
        let result = call.type_of(0);
        by_type!(call, integers, T => call.map::<T, T>(result, |value| Ok(Some(!value))))
    })
    .spelled(|_, it| format!("~{}", it[0])),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `DIV`.
    Quotient,
    Remainder,
    /// `pmod`.
    PositiveRemainder,
}

impl Operator {
    pub(super) fn divides(self) -> bool {
        !matches!(self, Self::Add | Self::Subtract | Self::Multiply)
    }

    /// `None` on overflow. The divisor must not be zero.
    #[inline]
    pub(super) fn apply<T: ArrowNativeTypeOp>(self, a: T, b: T) -> Option<T> {
        match self {
            Self::Add => a.add_checked(b).ok(),
            Self::Subtract => a.sub_checked(b).ok(),
            Self::Multiply => a.mul_checked(b).ok(),
            Self::Divide | Self::Quotient => a.div_checked(b).ok(),
            Self::Remainder => Some(a.mod_wrapping(b)),
            Self::PositiveRemainder => {
                let remainder = a.mod_wrapping(b);
                Some(if remainder < T::ZERO { remainder.add_wrapping(b).mod_wrapping(b) } else { remainder })
            }
        }
    }
}

/// What becomes of a row that has no result: an error, or null in a `try_` function.
#[derive(Clone)]
pub(super) struct Failure {
    is_null: bool,
    operator: String,
    result: String,
}

impl Failure {
    pub(super) fn of(call: &Call, result: &DataType) -> Self {
        Self { is_null: call.is_try(), operator: call.name.clone(), result: type_ddl(result) }
    }

    #[cold]
    pub(super) fn overflow<T>(&self, operands: impl Display) -> Result<Option<T>> {
        let Self { operator, result, .. } = self;
        self.raise(format_args!(
            "overflow: `{operator}` of {operands} does not fit {result}; cast to a wider type"
        ))
    }

    #[cold]
    pub(super) fn division_by_zero<T>(&self) -> Result<Option<T>> {
        self.raise(format_args!(
            "division by zero in `{}`; try_divide and try_mod give null instead",
            self.operator
        ))
    }

    fn raise<T>(&self, message: std::fmt::Arguments) -> Result<Option<T>> {
        if self.is_null { Ok(None) } else { Err(Error::runtime(message.to_string())) }
    }
}

fn arithmetic(mut call: Call, operator: Operator) -> Result<Typed> {
    if call.arguments.iter().any(|operand| operand.data_type.is_temporal()) {
        return time_operators::operator(call, operator);
    }
    let common = match coerce::wider(&call.type_of(0), &call.type_of(1)) {
        Some(DataType::Null) if operator == Operator::Quotient => DataType::Int64,
        Some(DataType::Null) => DataType::Float64,
        Some(number) if number.is_numeric() => number,
        _ => return Err(call.mismatch()),
    };
    let operands = match (operator, common) {
        (_, common @ DataType::Decimal128(..)) => {
            if let Some(null) = call.arguments.iter().position(|operand| operand.data_type.is_null()) {
                call = call.cast(null, &common)?;
            }
            return decimal::operator(call, operator);
        }
        (Operator::Quotient, common) if common.is_floating() => return Err(call.mismatch()),
        (Operator::Quotient, _) => DataType::Int64,
        (Operator::Divide, _) => DataType::Float64,
        (_, common) => common,
    };
    let call = call.cast(0, &operands)?.cast(1, &operands)?;
    by_type!(call, [Int8 i8, Int16 i16, Int32 i32, Int64 i64, Float32 f32, Float64 f64], T => {
        same_type::<T>(call, operator)
    })
}

/// An operator whose operands and result have one type.
pub(super) fn same_type<T>(call: Call, operator: Operator) -> Result<Typed>
where
    T: for<'a> Input<Value<'a> = T> + Output + ArrowNativeTypeOp + Display,
{
    let result = call.type_of(0);
    let failure = Failure::of(&call, &result);
    call.map::<(T, T), T>(result, move |(a, b)| {
        if operator.divides() && b.is_zero() {
            return failure.division_by_zero();
        }
        operator
            .apply(a, b)
            .map_or_else(|| failure.overflow(format_args!("{a} and {b}")), |value| Ok(Some(value)))
    })
}

/// Coerces the operand of a sign to a number, unless it is an interval.
fn signed(call: Call) -> Result<Call> {
    if intervals::has_units(&call.type_of(0)) { Ok(call) } else { call.coerce(0, Number) }
}

fn negate(mut call: Call, only_if_negative: bool) -> Result<Typed> {
    if call.type_of(0) == intervals::CALENDAR && !only_if_negative {
        call.arguments.insert(0, Typed::literal(ScalarValue::new_interval_mdn(0, 0, 0)));
        return intervals::combine(call, Operator::Subtract);
    }
    let call = signed(call)?;
    let (result, narrow_interval) = (call.type_of(0), call.arguments[0].narrow_interval);
    let failure = Failure::of(&call, &result);
    let negated = by_type!(
        call,
        [Int8 i8, Int16 i16, Int32 i32, Int64 i64, Float32 f32, Float64 f64, Decimal128 i128, Duration i64, Interval i32],
        T => call.map::<T, T>(result, move |value| {
            // In this order of floats, -0.0 is negative.
            if only_if_negative && value.is_ge(T::ZERO) {
                return Ok(Some(value));
            }
            value.neg_checked().map_or_else(|_| failure.overflow(value), |negated| Ok(Some(negated)))
        })
    );
    Ok(negated?.with_units(narrow_interval))
}
