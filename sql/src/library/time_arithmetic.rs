//! Moving dates and timestamps, and measuring between them.
//!
//! Months and whole days follow the session's wall clock, and smaller units follow elapsed time.

use arrow::datatypes::DataType;

use super::Parameter::{BoolOr, Date as ADate, Instant, Int, Long, Text, Timestamp, Whole};
use super::entry::scalar;
use super::rows::Str;
use super::{Call, Function};
use crate::datetime::{Date, DateTime, MICROS_PER_DAY, MICROS_PER_SECOND, TimeZone};
use crate::resolve::{IntervalUnit, Typed};
use crate::{Error, Result};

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
pub(super) fn range_check<T>(call: &Call) -> fn(Option<T>) -> Result<Option<T>> {
    if call.is_try() { Ok } else { in_range }
}

pub(super) fn add_days(call: Call, sign: i32) -> Result<Typed> {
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

pub(super) fn add_day_time(time: i64, micros: i64, zone: &TimeZone) -> Option<i64> {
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
