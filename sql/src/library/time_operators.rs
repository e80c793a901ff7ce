//! The arithmetic operators on dates, timestamps and intervals.

use arrow::datatypes::{DataType, i256};

use super::Call;
use super::Parameter::{self, Timestamp};
use super::arithmetic::{Failure, Operator, same_type};
use super::decimal::{Rounding, divide};
use super::entry::Spelling;
use super::intervals::{self, CALENDAR, DAY_TIME, YEAR_MONTH, has_units};
use super::rows::{Input, Output};
use super::time_arithmetic::{Step, add_day_time, add_days, add_months, range_check};
use crate::datetime::MICROS_PER_DAY;
use crate::resolve::{IntervalFields, Resolved, Typed, coerce};
use crate::{Result, types};

/// An arithmetic operator with a date, a timestamp or an interval on either side.
pub(super) fn operator(mut call: Call, operator: Operator) -> Result<Typed> {
    use DataType::{Date32, Null, Utf8};
    use Operator::{Add, Divide, Multiply, Subtract};
    let is_time = |data_type: &DataType| matches!(data_type, Date32 | DataType::Timestamp(..));
    let swapped = match operator {
        Add => is_time(&call.type_of(1)) || has_units(&call.type_of(0)),
        Multiply => has_units(&call.type_of(1)),
        _ => false,
    };
    if swapped {
        call.arguments.reverse();
    }
    let (left, right) = (call.type_of(0), call.type_of(1));
    let sign = if operator == Subtract { -1 } else { 1 };
    match operator {
        _ if call.is_try() && (left == Utf8 || right == CALENDAR) => Err(call.unsupported("of these types")),
        Add | Subtract if has_units(&left) && right == Null || left == Null && has_units(&right) => {
            add_intervals(call.unified()?, operator)
        }
        Add if is_time(&left) && right == Null => add_interval(call.cast(1, &DAY_TIME)?, sign),
        Add | Subtract if has_units(&left) && left == right => add_intervals(call, operator),
        Multiply | Divide if has_units(&left) => scale_interval(call, operator),
        Operator::Quotient if has_units(&left) && left == right => {
            call.arguments = call.arguments.into_iter().map(Typed::interval_amount).collect();
            same_type::<i64>(call, operator)
        }
        Add | Subtract if left == CALENDAR && right == CALENDAR => intervals::combine(call, operator),
        Add | Subtract if left == Date32 && right == CALENDAR => intervals::add_to_date(call, sign.into()),
        Add | Subtract if left == Date32 && right.is_integer() => add_days(call, sign),
        Add | Subtract if left == Utf8 && right == DAY_TIME => {
            let zone = call.zone;
            add_interval(call.cast(0, &types::timestamp())?, sign)?.cast(&Utf8, zone)
        }
        Add | Subtract if is_time(&left) && has_units(&right) => add_interval(call, sign),
        Add | Subtract if matches!(left, DataType::Timestamp(..)) && right == CALENDAR => {
            intervals::add_to_timestamp(call, sign.into())
        }
        _ if left == CALENDAR || right == CALENDAR => {
            Err(call.unsupported("of a calendar interval and this other type"))
        }
        Subtract if coerce::wider(&left, &right).as_ref().is_some_and(is_time) => difference(call.unified()?),
        _ => Err(call.mismatch()),
    }
}

/// The names that depend on types. Spark names a sum with a time after the function that it turns into.
pub(super) fn spelling(operator: &str, operands: &[Resolved]) -> Option<Spelling> {
    match (operator, operands) {
        ("time_bucket", _) => super::timestamps::bucket_spelling(operands),
        ("+", [left, right]) => sum_spelling::<0, 1>(&left.value, &right.value)
            .or_else(|| sum_spelling::<1, 0>(&right.value, &left.value)),
        ("-", [time, step]) if !step.value.data_type.is_null() => {
            sum_spelling::<0, 1>(&time.value, &step.value)
        }
        ("*", [_, factor]) if has_units(&factor.value.data_type) => {
            Some(|_, it| format!("({} * {})", it[1], it[0]))
        }
        _ => None,
    }
}

/// `TIME` and `STEP` are the places of the two among the operands.
fn sum_spelling<const TIME: usize, const STEP: usize>(time: &Typed, step: &Typed) -> Option<Spelling> {
    use DataType::{Date32, Duration, Interval, Null, Timestamp, Utf8};
    Some(match (&time.data_type, &step.data_type) {
        (Date32, days) if days.is_integer() => {
            |sign, it| format!("date_{}({}, {})", if sign == "+" { "add" } else { "sub" }, it[TIME], it[STEP])
        }
        (Date32, _) if step.narrow_interval == Some(IntervalFields::DAYS) => |sign, it| {
            let days = format!("extractansiintervaldays({})", it[STEP]);
            format!("date_add({}, {})", it[TIME], if sign == "+" { days } else { format!("(- {days})") })
        },
        (Date32 | Timestamp(..) | Utf8, Duration(_) | Interval(_)) | (Date32 | Timestamp(..), Null) => {
            |sign, it| format!("{} {sign} {}", it[TIME], it[STEP])
        }
        _ => return None,
    })
}

fn add_interval(mut call: Call, sign: i32) -> Result<Typed> {
    let (is_date, is_months) = (call.type_of(0) == DataType::Date32, call.type_of(1) == YEAR_MONTH);
    let (sign, checked_date, checked) = (i64::from(sign), range_check(&call), range_check(&call));
    if is_date && is_months {
        return call.map::<(i32, i32), i32>(DataType::Date32, move |(date, months)| {
            checked_date(add_months(date, sign * i64::from(months)))
        });
    }
    if is_date && call.arguments[1].narrow_interval == Some(IntervalFields::DAYS) {
        return add_days(call, sign as i32);
    }
    call = call.coerce(0, Timestamp)?;
    let (zone, result) = (call.zone_of(0), call.type_of(0));
    if is_months {
        call.map::<(i64, i32), i64>(result, move |(time, months)| {
            checked(Step::Months(sign).add(time, months.into(), &zone))
        })
    } else {
        call.map::<(i64, i64), i64>(result, move |(time, micros)| {
            checked(micros.checked_mul(sign).and_then(|micros| add_day_time(time, micros, &zone)))
        })
    }
}

fn difference(call: Call) -> Result<Typed> {
    let checked = range_check(&call);
    if call.type_of(0) == DataType::Date32 {
        let days = call.map::<(i32, i32), i64>(DAY_TIME, move |(end, start)| {
            checked((i64::from(end) - i64::from(start)).checked_mul(MICROS_PER_DAY))
        });
        return Ok(days?.with_fields(IntervalFields::DAYS));
    }
    let zone = call.zone_of(0);
    call.map::<(i64, i64), i64>(DAY_TIME, move |(end, start)| {
        checked(zone.to_local(end).checked_sub(zone.to_local(start)))
    })
}

fn add_intervals(call: Call, operator: Operator) -> Result<Typed> {
    let units = coerce::common_units(&call.arguments);
    let add = if call.type_of(0) == DAY_TIME { same_type::<i64> } else { same_type::<i32> };
    Ok(add(call, operator)?.with_units(units))
}

/// An interval times, or divided by, a number. Half a month or half a microsecond is rounded away from zero.
pub(super) fn scale_interval(call: Call, operator: Operator) -> Result<Typed> {
    let call = call.coerce(1, Parameter::Number)?;
    if call.type_of(0) == DAY_TIME { scale::<i64>(call, operator) } else { scale::<i32>(call, operator) }
}

fn scale<T>(call: Call, operator: Operator) -> Result<Typed>
where
    T: for<'a> Input<Value<'a> = T> + Output + Into<i64> + TryFrom<i128>,
{
    let result = call.type_of(0);
    let (failure, divides) = (Failure::of(&call, &result), operator.divides());
    let finish = move |scaled: Option<i128>, by_zero: bool| match scaled.and_then(|it| T::try_from(it).ok()) {
        None if by_zero => failure.division_by_zero(),
        None => failure.overflow("an interval and a number"),
        scaled => Ok(scaled),
    };
    let Some((precision, scale)) = coerce::decimal_digits(&call.type_of(1)) else {
        return call.cast(1, &DataType::Float64)?.map::<(T, f64), T>(result, move |(amount, factor)| {
            let amount = amount.into() as f64;
            let scaled = if divides { amount / factor } else { amount * factor }.round();
            finish(scaled.is_finite().then_some(scaled as i128), factor == 0.0)
        });
    };
    let one = i256::from_i128(10_i128.pow(scale.unsigned_abs()));
    call.cast(1, &coerce::decimal(precision, scale))?.map::<(T, i128), T>(result, move |(amount, factor)| {
        let (amount, by) = (i256::from(amount.into()), i256::from_i128(factor));
        let (multiplier, divisor) = if divides { (one, by) } else { (by, one) };
        finish(
            divide(amount.wrapping_mul(multiplier), divisor, Rounding::HalfUp).and_then(i256::to_i128),
            factor == 0,
        )
    })
}
