//! Taking dates and timestamps apart, cutting them short, and putting them together.

use arrow::datatypes::DataType::{self, Date32, Int32};

use super::Parameter::{Date as ADate, Instant, Int, Operand, Text, Timestamp};
use super::entry::scalar;
use super::rows::{self, Compiled, Str};
use super::time_arithmetic::{in_range, instant_near, split};
use super::{Call, Function, intervals};
use crate::datetime::{
    Date, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, TimeZone,
};
use crate::resolve::coerce::decimal;
use crate::resolve::{IntervalUnit, Typed};
use crate::{Error, Result, types};

pub(super) const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("year", &[ADate], |call| part(call, "YEAR")),
    scalar("quarter", &[ADate], |call| part(call, "QUARTER")),
    scalar("month", &[ADate], |call| part(call, "MONTH")),
    scalar("weekofyear", &[ADate], |call| part(call, "WEEK")),
    scalar("day, dayofmonth", &[ADate], |call| part(call, "DAY")),
    scalar("dayofweek", &[ADate], |call| part(call, "DAYOFWEEK")),
    scalar("dayofyear", &[ADate], |call| part(call, "DOY")),
    scalar("weekday", &[ADate], |call| of_date(call, |date| date.weekday() as i32)),
    scalar("hour", &[Timestamp], |call| part(call, "HOUR")),
    scalar("minute", &[Timestamp], |call| part(call, "MINUTE")),
    scalar("second", &[Timestamp], |call| of_time(call, MICROS_PER_MINUTE, MICROS_PER_SECOND)),
    scalar("dayname", &[ADate], |call| {
        call.text::<i32>(|days, out| out.push_str(&WEEKDAYS[Date::from_days(days).weekday() as usize][..3]))
    }),
    scalar("monthname", &[ADate], |call| {
        call.text::<i32>(|days, out| out.push_str(MONTHS[Date::from_days(days).month as usize - 1]))
    }),
    scalar("extract", &[Text, Operand], extract)
        .spelled(|_, it| format!("extract({} FROM {})", it[0], it[1])),
    scalar("date_part, datepart", &[Text, Operand], extract),
    scalar("date_trunc", &[Text, Instant], |call| {
        let zone = call.zone.clone();
        call.kernel(types::timestamp(), move |arguments| {
            let mut units = Compiled::default();
            rows::map::<(Str, i64), i64>(arguments, |(unit, time)| {
                match units.get(unit, |it| Ok(Unit::parse(it)))? {
                    Some(unit) => in_range(unit.truncate(time, &zone)),
                    None => Ok(None),
                }
            })
        })
    }),
    scalar("trunc", &[ADate, Text], |call| {
        call.kernel(Date32, |arguments| {
            let mut units = Compiled::default();
            rows::map::<(i32, Str), i32>(arguments, |(days, unit)| {
                match units.get(unit, |it| Ok(Unit::parse(it)))? {
                    Some(unit @ (Unit::Week | Unit::Months(_))) => in_range(unit.first_day(days)),
                    _ => Ok(None),
                }
            })
        })
    }),
    scalar("make_date", &[Int, Int, Int], |call| {
        call.map::<(i32, i32, i32), i32>(Date32, |(year, month, day)| {
            let days = Date { year, month: month.cast_unsigned(), day: day.cast_unsigned() }.to_days();
            days.map(Some).ok_or_else(|| Error::runtime(format!("{year}-{month:02}-{day:02} is not a date")))
        })
    }),
];

fn extract(mut call: Call) -> Result<Typed> {
    let Some(field) = call.constant_text(0)? else { return Typed::null(&DataType::Float64) };
    call.arguments.remove(0);
    call.name = format!("extract<{}>", field.to_uppercase());
    if matches!(call.type_of(0), DataType::Duration(_) | DataType::Interval(_)) {
        return intervals::part(call, &field, unit_of_field(&field.to_uppercase()));
    }
    part(call, &field.to_uppercase())
}

/// The fields that an interval has too.
fn unit_of_field(field: &str) -> Option<IntervalUnit> {
    Some(match field {
        "YEAR" | "Y" | "YEARS" | "YR" | "YRS" => IntervalUnit::Year,
        "MONTH" | "MON" | "MONS" | "MONTHS" => IntervalUnit::Month,
        "DAY" | "D" | "DAYS" => IntervalUnit::Day,
        "HOUR" | "H" | "HOURS" | "HR" | "HRS" => IntervalUnit::Hour,
        "MINUTE" | "M" | "MIN" | "MINS" | "MINUTES" => IntervalUnit::Minute,
        "SECOND" | "S" | "SEC" | "SECONDS" | "SECS" => IntervalUnit::Second,
        _ => return None,
    })
}

fn part(call: Call, field: &str) -> Result<Typed> {
    use IntervalUnit::{Day, Hour, Minute, Month, Second, Year};
    match (unit_of_field(field), field) {
        (Some(Year), _) => of_date(call, |date| date.year),
        (_, "YEAROFWEEK") => of_date(call, |date| thursday_of_week(date).year),
        (_, "QUARTER" | "QTR") => of_date(call, |date| date.month.div_ceil(3) as i32),
        (Some(Month), _) => of_date(call, |date| date.month as i32),
        (_, "WEEK" | "W" | "WEEKS") => {
            of_date(call, |date| thursday_of_week(date).day_of_year().div_ceil(7) as i32)
        }
        (Some(Day), _) => of_date(call, |date| date.day as i32),
        (_, "DAYOFWEEK" | "DOW") => of_date(call, |date| (date.weekday() as i32 + 1) % 7 + 1),
        (_, "DAYOFWEEK_ISO" | "DOW_ISO") => of_date(call, |date| date.weekday() as i32 + 1),
        (_, "DOY") => of_date(call, |date| date.day_of_year() as i32),
        (Some(Hour), _) => of_time(call, MICROS_PER_DAY, MICROS_PER_HOUR),
        (Some(Minute), _) => of_time(call, MICROS_PER_HOUR, MICROS_PER_MINUTE),
        (Some(Second), _) => {
            let call = call.coerce(0, Timestamp)?;
            let zone = call.zone_of(0);
            call.map::<i64, i128>(decimal(8, 6), move |time| {
                Ok(Some(zone.to_local(time).rem_euclid(MICROS_PER_MINUTE).into()))
            })
        }
        _ => Err(Error::analysis(format!(
            "a date has no field {field}; try YEAR, MONTH, WEEK, DAY, DOW, HOUR or SECOND"
        ))),
    }
}

fn of_date(call: Call, field: impl Fn(Date) -> i32 + Send + Sync + 'static) -> Result<Typed> {
    call.coerce(0, ADate)?.map::<i32, i32>(Int32, move |days| Ok(Some(field(Date::from_days(days)))))
}

/// The number of `unit`s since the last whole `period` on the clock.
fn of_time(call: Call, period: i64, unit: i64) -> Result<Typed> {
    let call = call.coerce(0, Timestamp)?;
    let zone = call.zone_of(0);
    call.map::<i64, i32>(Int32, move |time| Ok(Some((zone.to_local(time).rem_euclid(period) / unit) as i32)))
}

/// An ISO week belongs to the year of its Thursday.
fn thursday_of_week(date: Date) -> Date {
    date.to_days().map_or(date, |days| Date::from_days(days.saturating_add(3 - date.weekday() as i32)))
}

#[derive(Clone, Copy)]
enum Unit {
    Micros(i64),
    Week,
    Months(u32),
}

impl Unit {
    fn parse(name: &str) -> Option<Self> {
        Some(match name.to_uppercase().as_str() {
            "MICROSECOND" => Self::Micros(1),
            "MILLISECOND" => Self::Micros(1000),
            "SECOND" => Self::Micros(MICROS_PER_SECOND),
            "MINUTE" => Self::Micros(MICROS_PER_MINUTE),
            "HOUR" => Self::Micros(MICROS_PER_HOUR),
            "DAY" | "DD" => Self::Micros(MICROS_PER_DAY),
            "WEEK" => Self::Week,
            "MONTH" | "MON" | "MM" => Self::Months(1),
            "QUARTER" => Self::Months(3),
            "YEAR" | "YYYY" | "YY" => Self::Months(12),
            _ => return None,
        })
    }

    fn first_day(self, days: i32) -> Option<i32> {
        let date = Date::from_days(days);
        match self {
            Self::Micros(_) => Some(days),
            Self::Week => days.checked_sub(date.weekday() as i32),
            Self::Months(months) => {
                Date { month: (date.month - 1) / months * months + 1, day: 1, ..date }.to_days()
            }
        }
    }

    fn truncate(self, time: i64, zone: &TimeZone) -> Option<i64> {
        let local = zone.to_local(time);
        match self {
            Self::Micros(size) => Some(instant_near(local.checked_sub(local.rem_euclid(size))?, time, zone)),
            _ => Some(zone.to_utc(i64::from(self.first_day(split(local).0)?).checked_mul(MICROS_PER_DAY)?)),
        }
    }
}
