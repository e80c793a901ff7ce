//! Intervals made from numbers and taken apart, and calendar intervals added to timestamps.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, IntervalMonthDayNanoArray, TimestampMicrosecondArray};
use arrow::compute::kernels::numeric;
use arrow::compute::try_binary;
use arrow::datatypes::{
    DataType, DurationMicrosecondType, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
    IntervalUnit as ArrowUnit, IntervalYearMonthType, TimeUnit,
};
use arrow::error::ArrowError;
use datafusion::common::ScalarValue;

use super::Parameter::{Int, IntOr, Number, Optional};
use super::arithmetic::Operator;
use super::entry::scalar;
use super::rows::{self, Input, RowNumber};
use super::time_arithmetic::{Step, add_months, in_range};
use super::time_operators::scale_interval;
use super::{Call, Function};
use crate::cast::CastMode;
use crate::datetime::{MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, TimeZone};
use crate::interval::Interval;
use crate::resolve::{IntervalFields, IntervalUnit, Typed};
use crate::types::type_ddl;
use crate::{Error, Result};

pub(super) const CALENDAR: DataType = DataType::Interval(ArrowUnit::MonthDayNano);
pub(super) const DAY_TIME: DataType = DataType::Duration(TimeUnit::Microsecond);
pub(super) const YEAR_MONTH: DataType = DataType::Interval(ArrowUnit::YearMonth);

pub(super) const FUNCTIONS: &[Function] = &[
    scalar(
        "make_interval",
        &[IntOr(0), IntOr(0), IntOr(0), IntOr(0), IntOr(0), IntOr(0), Optional(&Number)],
        make_interval,
    )
    .spelled(|name, parts| spell_with_seconds(name, parts, 6)),
    scalar(
        "try_make_interval",
        &[Int, IntOr(0), IntOr(0), IntOr(0), IntOr(0), IntOr(0), Optional(&Number)],
        make_interval,
    )
    .spelled(|name, parts| spell_with_seconds(name, parts, 6)),
    scalar("make_ym_interval", &[IntOr(0), IntOr(0)], |call| {
        call.map::<(i32, i32), i32>(YEAR_MONTH, |(years, months)| {
            in_range((i64::from(years) * 12 + i64::from(months)).try_into().ok())
        })
    }),
    scalar("make_dt_interval", &[IntOr(0), IntOr(0), IntOr(0), Optional(&Number)], |call| {
        with_seconds(call, 3)?.map::<(i32, i32, i32, i128), i64>(
            DAY_TIME,
            |(days, hours, minutes, micros)| {
                let micros = i128::from(days) * i128::from(MICROS_PER_DAY) + clock(hours, minutes, micros);
                in_range(micros.try_into().ok())
            },
        )
    })
    .spelled(|name, parts| spell_with_seconds(name, parts, 3)),
];

/// Whether this is a day-time or a year-month interval.
pub(super) fn has_units(data_type: &DataType) -> bool {
    matches!(*data_type, DAY_TIME | YEAR_MONTH)
}

/// Makes the argument at `index`, which may be left out, a number of seconds counted in microseconds.
fn with_seconds(mut call: Call, index: usize) -> Result<Call> {
    if call.arguments.len() == index {
        call.arguments.push(Typed::literal(0));
    }
    call.cast(index, &DataType::Decimal128(18, 6))
}

fn spell_with_seconds(name: &str, arguments: &[&str], index: usize) -> String {
    let seconds = if arguments.len() == index { ", 0.000000" } else { "" };
    format!("{name}({}{seconds})", arguments.join(", "))
}

fn clock(hours: i32, minutes: i32, micros: i128) -> i128 {
    i128::from(i64::from(hours) * MICROS_PER_HOUR)
        + i128::from(i64::from(minutes) * MICROS_PER_MINUTE)
        + micros
}

fn make_interval(call: Call) -> Result<Typed> {
    type Dates = (i32, i32, i32, i32);
    type Clock = (i32, i32, i128);
    let is_try = call.is_try();
    with_seconds(call, 6)?.kernel(CALENDAR, move |arguments| {
        let (dates, clocks) = (Dates::reader(arguments, 0)?, Clock::reader(arguments, 4)?);
        let interval = |row| {
            let (years, months, weeks, days) = Dates::get(&dates, row);
            let (hours, minutes, micros) = Clock::get(&clocks, row);
            Some(IntervalMonthDayNano::new(
                years.checked_mul(12)?.checked_add(months)?,
                weeks.checked_mul(7)?.checked_add(days)?,
                (clock(hours, minutes, micros) * 1000).try_into().ok()?,
            ))
        };
        let nulls = arguments.nulls();
        let is_null = |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        let rows = (0..arguments.rows()).map(|row| match interval(row) {
            _ if is_null(row) => Ok(None),
            None if is_try => Ok(None),
            interval => in_range(interval),
        });
        Ok(Arc::new(rows.collect::<Result<IntervalMonthDayNanoArray>>()?))
    })
}

pub(crate) fn from_arrow(interval: IntervalMonthDayNano) -> Interval {
    Interval { months: interval.months, days: interval.days, micros: interval.nanoseconds / 1000 }
}

/// A column of intervals of any kind, or of `BIGINT` microseconds. What stands for a null is arbitrary.
pub(super) fn values(column: &ArrayRef) -> Result<Vec<Interval>> {
    let none = Interval::default();
    Ok(match *column.data_type() {
        CALENDAR => column
            .as_primitive::<IntervalMonthDayNanoType>()
            .values()
            .iter()
            .copied()
            .map(from_arrow)
            .collect(),
        YEAR_MONTH => {
            let months = column.as_primitive::<IntervalYearMonthType>().values();
            months.iter().map(|&months| Interval { months, ..none }).collect()
        }
        DAY_TIME => {
            let split = |it: &i64| Interval {
                days: (it / MICROS_PER_DAY) as i32,
                micros: it % MICROS_PER_DAY,
                ..none
            };
            column.as_primitive::<DurationMicrosecondType>().values().iter().map(split).collect()
        }
        DataType::Int64 => column
            .as_primitive::<Int64Type>()
            .values()
            .iter()
            .map(|&micros| Interval { micros, ..none })
            .collect(),
        ref other => return Err(Error::runtime(format!("expected intervals, not {other}"))),
    })
}

/// `extract` of the field called `name`, which must be among the units of the interval's type.
pub(super) fn part(call: Call, name: &str, unit: Option<IntervalUnit>) -> Result<Typed> {
    let (fields, zone) = (call.arguments[0].interval_fields(), call.zone);
    let Some(unit) = unit.filter(|unit| fields.is_none_or(|it| (it.start..=it.end).contains(unit))) else {
        let data_type = fields.map_or_else(|| type_ddl(&CALENDAR), IntervalFields::type_ddl);
        return Err(Error::analysis(format!("an {data_type} has no field {name}")));
    };
    let amount = move |Interval { months, days, micros }| match unit {
        IntervalUnit::Year => i64::from(months / 12),
        IntervalUnit::Month => i64::from(months % 12),
        IntervalUnit::Day => i64::from(days) + micros / MICROS_PER_DAY,
        IntervalUnit::Hour => micros % MICROS_PER_DAY / MICROS_PER_HOUR,
        IntervalUnit::Minute => micros % MICROS_PER_HOUR / MICROS_PER_MINUTE,
        IntervalUnit::Second => micros % MICROS_PER_MINUTE,
    };
    let (scale, result) = match unit {
        IntervalUnit::Year | IntervalUnit::Day => (0, DataType::Int32),
        IntervalUnit::Second => (6, DataType::Decimal128(8, 6)),
        _ => (0, DataType::Int8),
    };
    let exact = call.kernel(DataType::Decimal128(18, scale), move |arguments| {
        let intervals = values(&arguments.array(0)?)?;
        rows::map::<RowNumber, i128>(arguments, |row| Ok(Some(amount(intervals[row]).into())))
    });
    exact?.cast(&result, zone)
}

/// A number counts the last of the units, and an interval is cut short to them.
pub(crate) fn cast_to_interval(
    value: Typed,
    to: IntervalFields,
    mode: CastMode,
    zone: &TimeZone,
) -> Result<Typed> {
    let unit = to.end.size();
    let one = Typed::literal(if to.end <= IntervalUnit::Month {
        ScalarValue::IntervalYearMonth(Some(unit as i32))
    } else {
        ScalarValue::DurationMicrosecond(Some(unit))
    });
    let has_smallest_unit = matches!(to.end, IntervalUnit::Month | IntervalUnit::Second);
    let count = match &value.data_type {
        number if number.is_integer() || number.is_decimal() => value,
        DataType::Utf8 if !to.is_full() => {
            return Err(Error::unsupported(format!("a cast from STRING to INTERVAL {to} is not supported")));
        }
        same if *same == one.data_type && !has_smallest_unit => value.interval_count(to.end),
        _ => return Ok(value.cast_with(&one.data_type, mode, zone)?.with_fields(to)),
    };
    let name = if mode == CastMode::Try { "try_cast" } else { "cast" };
    Ok(scale_interval(Call::new(name, vec![one, count], zone), Operator::Multiply)?.with_fields(to))
}

/// Moves `time` by the months and days on the wall clock, and then by the rest in elapsed time, `times` over.
pub(super) fn shift(mut time: i64, interval: Interval, times: i64, zone: &TimeZone) -> Option<i64> {
    if interval.months != 0 {
        time = Step::Months(times).add(time, interval.months.into(), zone)?;
    }
    if interval.days != 0 {
        time = Step::Micros(MICROS_PER_DAY).add(time, times.checked_mul(interval.days.into())?, zone)?;
    }
    time.checked_add(interval.micros.checked_mul(times)?)
}

/// The sum or difference of two calendar intervals.
pub(super) fn combine(call: Call, operator: Operator) -> Result<Typed> {
    call.kernel(CALENDAR, move |arguments| {
        let combine = if operator == Operator::Add { numeric::add } else { numeric::sub };
        Ok(combine(&arguments.array(0)?, &arguments.array(1)?)?)
    })
}

/// A timestamp plus or minus a calendar interval.
pub(super) fn add_to_timestamp(call: Call, sign: i64) -> Result<Typed> {
    let (zone, result) = (call.zone_of(0), call.type_of(0));
    call.kernel(result, move |arguments| {
        let (times, intervals) = (arguments.array(0)?, arguments.array(1)?);
        let times: &TimestampMicrosecondArray = times.as_primitive();
        let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>();
        let shifted: TimestampMicrosecondArray = try_binary(times, intervals, |time, interval| {
            shift(time, from_arrow(interval), sign, &zone)
                .ok_or_else(|| ArrowError::ArithmeticOverflow("a timestamp is out of range".to_owned()))
        })?;
        Ok(Arc::new(shifted.with_data_type(arguments.result_type().clone())))
    })
}

/// A date plus or minus a calendar interval, which must be of whole days.
pub(super) fn add_to_date(call: Call, sign: i64) -> Result<Typed> {
    call.kernel(DataType::Date32, move |arguments| {
        let (dates, intervals) = (i32::reader(arguments, 0)?, values(&arguments.array(1)?)?);
        rows::map::<RowNumber, i32>(arguments, |row| {
            let Interval { months, days, micros: 0 } = intervals[row] else {
                return Err(Error::runtime(
                    "a date cannot be moved by hours, minutes or seconds; cast it to TIMESTAMP",
                ));
            };
            let date = add_months(i32::get(&dates, row), sign * i64::from(months));
            in_range(date.and_then(|date| (i64::from(date) + sign * i64::from(days)).try_into().ok()))
        })
    })
}
