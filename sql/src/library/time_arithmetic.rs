//! Moving dates and timestamps, and measuring between them.
//!
//! Months and whole days follow the session's wall clock, and smaller units follow elapsed time.

use arrow::datatypes::{DataType, i256};

use super::Parameter::{self, BoolOr, Date as ADate, Instant, Int, Long, Text, Timestamp, Whole};
use super::arithmetic::{Failure, Operator, same_type};
use super::decimal::{Rounding, divide};
use super::entry::{Spelling, scalar};
use super::intervals::{self, CALENDAR, DAY_TIME, YEAR_MONTH, has_units};
use super::rows::{Input, Output, Str};
use super::{Call, Function};
use crate::datetime::{Date, DateTime, MICROS_PER_DAY, MICROS_PER_SECOND, TimeZone};
use crate::resolve::{IntervalFields, IntervalUnit, Resolved, Typed, coerce};
use crate::{Error, Result, types};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("date_add, dateadd", &[ADate, Whole], |call| add_days(call, 1))
        .spelled(|_, it| format!("date_add({})", it.join(", "))),
    scalar("date_sub", &[ADate, Whole], |call| add_days(call, -1)),
    scalar("add_months", &[ADate, Int], |call| {
        call.map::<(i32, i32), i32>(DataType::Date32, |(date, months)| {
            in_range(add_months(date, months.into()))
        })
    }),
    scalar("datediff, date_diff", &[ADate, ADate], |call| {
        call.map::<(i32, i32), i32>(DataType::Int32, |(end, start)| Ok(Some(end.wrapping_sub(start))))
    }),
    scalar("months_between", &[Instant, Instant, BoolOr(true)], |call| {
        let (zone, rounded) = (call.zone.clone(), call.constant(2)? == true.into());
        call.map::<(i64, i64), f64>(DataType::Float64, move |(end, start)| {
            let months = months_between(end, start, &zone);
            Ok(Some(if rounded { (months * 1e8 + 0.5).floor() / 1e8 } else { months }))
        })
    }),
    scalar("last_day", &[ADate], |call| {
        call.map::<i32, i32>(DataType::Date32, |days| {
            let date = Date::from_days(days);
            in_range(Date { day: date.days_in_month(), ..date }.to_days())
        })
    }),
    scalar("next_day", &[ADate, Text], |call| {
        call.map::<(i32, Str), i32>(DataType::Date32, |(days, name)| {
            let is_named =
                |day: &&str| [2, 3, day.len()].iter().any(|length| day[..*length].eq_ignore_ascii_case(name));
            let weekday = super::calendar::WEEKDAYS.iter().position(is_named);
            let weekday =
                weekday.ok_or_else(|| Error::runtime(format!("'{name}' is not a day of the week")))?;
            in_range(days.checked_add((weekday as i32 + 6 - Date::from_days(days).weekday() as i32) % 7 + 1))
        })
    }),
    scalar("timestampadd", &[Text, Long, Timestamp], |call| {
        let (step, zone, result) = (Step::of(&call)?, call.zone_of(2), call.type_of(2));
        call.map::<(Str, i64, i64), i64>(result, move |(_, count, time)| {
            in_range(step.add(time, count, &zone))
        })
    }),
    scalar("timestampdiff", &[Text, Instant, Instant], |call| {
        let (step, zone) = (Step::of(&call)?, call.zone.clone());
        call.map::<(Str, i64, i64), i64>(DataType::Int64, move |(_, start, end)| {
            in_range(step.count(zone.to_local(start), zone.to_local(end)))
        })
    }),
];

pub(super) fn in_range<T>(result: Option<T>) -> Result<Option<T>> {
    result.map(Some).ok_or_else(|| Error::runtime("overflow: a date, timestamp or interval is out of range"))
}

/// Like [`in_range`], but null in a `try_` function.
fn range_check<T>(call: &Call) -> fn(Option<T>) -> Result<Option<T>> {
    if call.is_try() { Ok } else { in_range }
}

fn add_days(call: Call, sign: i32) -> Result<Typed> {
    if call.type_of(1) == DataType::Int64 {
        return Err(call.mismatch());
    }
    let checked = range_check(&call);
    call.cast(1, &DataType::Int32)?.map::<(i32, i32), i32>(DataType::Date32, move |(date, days)| {
        checked(days.checked_mul(sign).and_then(|days| date.checked_add(days)))
    })
}

/// The same day of another month, or else that month's last.
pub(super) fn add_months(days: i32, months: i64) -> Option<i32> {
    let date = Date::from_days(days);
    let months = (i64::from(date.year) * 12 + i64::from(date.month) - 1).checked_add(months)?;
    let first = Date {
        year: months.div_euclid(12).try_into().ok()?,
        month: months.rem_euclid(12) as u32 + 1,
        day: 1,
    };
    Date { day: date.day.min(first.days_in_month()), ..first }.to_days()
}

/// Days since 1970, and microseconds since midnight.
pub(super) fn split(local: i64) -> (i32, i64) {
    (local.div_euclid(MICROS_PER_DAY) as i32, local.rem_euclid(MICROS_PER_DAY))
}

/// The instant at which the clock reads `local`. If it does so twice, the one with the offset of `near`.
pub(super) fn instant_near(local: i64, near: i64, zone: &TimeZone) -> i64 {
    let same_offset = local.saturating_sub(i64::from(zone.offset_seconds(near)) * MICROS_PER_SECOND);
    if zone.to_local(same_offset) == local { same_offset } else { zone.to_utc(local) }
}

fn add_day_time(time: i64, micros: i64, zone: &TimeZone) -> Option<i64> {
    let rest = micros % MICROS_PER_DAY;
    if zone.is_utc() || rest == micros {
        return time.checked_add(micros);
    }
    instant_near(zone.to_local(time).checked_add(micros - rest)?, time, zone).checked_add(rest)
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    Months(i64),
    Micros(i64),
}

impl Step {
    /// The unit that is the call's first argument.
    fn of(call: &Call) -> Result<Self> {
        let unit = call.constant_text(0)?.unwrap_or_default().to_uppercase();
        Ok(match (unit.as_str(), IntervalUnit::parse(&unit).filter(|_| !unit.ends_with('S'))) {
            ("QUARTER", _) => Self::Months(3),
            ("WEEK", _) => Self::Micros(7 * MICROS_PER_DAY),
            ("DAYOFYEAR", _) => Self::Micros(MICROS_PER_DAY),
            ("MILLISECOND", _) => Self::Micros(1000),
            ("MICROSECOND", _) => Self::Micros(1),
            (_, Some(unit)) if unit <= IntervalUnit::Month => Self::Months(unit.size()),
            (_, Some(unit)) => Self::Micros(unit.size()),
            _ => {
                return Err(Error::analysis(format!(
                    "{} takes a unit such as HOUR or DAY, not {unit}",
                    call.name
                )));
            }
        })
    }

    pub(super) fn add(self, time: i64, count: i64, zone: &TimeZone) -> Option<i64> {
        match self {
            Self::Months(size) => {
                let (days, micros) = split(zone.to_local(time));
                let midnight =
                    i64::from(add_months(days, count.checked_mul(size)?)?).checked_mul(MICROS_PER_DAY)?;
                Some(instant_near(midnight.checked_add(micros)?, time, zone))
            }
            Self::Micros(size) if size.abs() < MICROS_PER_DAY => time.checked_add(count.checked_mul(size)?),
            Self::Micros(size) => add_day_time(time, count.checked_mul(size)?, zone),
        }
    }

    /// The whole steps between two readings of a clock.
    pub(super) fn count(self, start: i64, end: i64) -> Option<i64> {
        match self {
            Self::Micros(size) => Some(end.checked_sub(start)? / size),
            Self::Months(size) => {
                let ((first, start_time), (mut last, end_time)) = (split(start), split(end));
                last += i32::from(last < first && end_time > start_time)
                    - i32::from(last > first && end_time < start_time);
                let packed = |date: Date| {
                    (i64::from(date.year) * 12 + i64::from(date.month)) * 32 + i64::from(date.day)
                };
                Some((packed(Date::from_days(last)) - packed(Date::from_days(first))) / 32 / size)
            }
        }
    }
}

/// Whole if the days of the month are the same, or both the last; otherwise in months of 31 days.
fn months_between(end: i64, start: i64, zone: &TimeZone) -> f64 {
    let [(end, end_seconds), (start, start_seconds)] = [end, start].map(|time| {
        let local = zone.to_local(time);
        let midnight = zone.to_utc(local.saturating_sub(split(local).1));
        (DateTime::from_micros(local).date, time.saturating_sub(midnight) / MICROS_PER_SECOND)
    });
    let months = f64::from((end.year - start.year) * 12 + end.month as i32 - start.month as i32);
    if end.day == start.day || (end.day == end.days_in_month() && start.day == start.days_in_month()) {
        return months;
    }
    let seconds = (i64::from(end.day) - i64::from(start.day)) * 86_400 + end_seconds - start_seconds;
    months + seconds as f64 / (31.0 * 86_400.0)
}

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
        Add | Subtract if left == CALENDAR || right == CALENDAR => {
            Err(call.unsupported("of a calendar interval and anything but a date or a timestamp"))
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
