//! Timestamps made from their fields, and the buckets that they fall into.

use arrow::datatypes::DataType;

use super::Parameter::{Any, Int, Number, Operand, Optional, Text};
use super::entry::{Spelling, scalar};
use super::intervals::{DAY_TIME, YEAR_MONTH};
use super::rows::{self, Compiled, Input, RowNumber, Str};
use super::time_arithmetic::{Step, in_range};
use super::{Call, Function};
use crate::datetime::{Date, DateTime, MICROS_PER_MINUTE, TimeZone};
use crate::resolve::coerce::decimal;
use crate::resolve::{IntervalUnit, Resolved, Typed};
use crate::{Error, Result, types};

/// The fields from the year to the microseconds of the minute.
type Fields = (i32, i32, i32, i32, i32, i128);

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("make_timestamp", DATE_OR_FIELDS, from_date_or_fields),
    // Spark leaves the zone out of the name of this one.
    scalar("try_make_timestamp", DATE_OR_FIELDS, from_date_or_fields)
        .spelled(|name, it| format!("{name}({})", it[..it.len().min(6)].join(", "))),
    scalar(
        "make_timestamp_ltz, try_make_timestamp_ltz",
        &[Int, Int, Int, Int, Int, Number, Optional(&Text)],
        |call| from_fields(call, types::timestamp()),
    ),
    scalar("make_timestamp_ntz, try_make_timestamp_ntz", &[Int, Int, Int, Int, Int, Number], |call| {
        from_fields(call, types::timestamp_ntz())
    }),
    scalar("time_bucket", &[Operand, Any, Optional(&Any)], time_bucket),
];

const DATE_OR_FIELDS: &[super::Parameter] = &[
    Any,
    Optional(&Int),
    Optional(&Int),
    Optional(&Int),
    Optional(&Int),
    Optional(&Number),
    Optional(&Text),
];

fn from_date_or_fields(mut call: Call) -> Result<Typed> {
    match (call.arguments.len(), call.type_of(0)) {
        (1, DataType::Date32 | DataType::Null) => {
            call.arguments.remove(0).cast(&types::timestamp(), call.zone)
        }
        (6.., _) => from_fields(call.coerce(0, Int)?, types::timestamp()),
        _ => Err(Error::analysis(format!(
            "{} takes a DATE, or a year, month, day, hour, minute, second and optional zone",
            call.name
        ))),
    }
}

fn from_fields(call: Call, result: DataType) -> Result<Typed> {
    let default_zone = if result == types::timestamp() { call.zone.clone() } else { TimeZone::default() };
    let named_zones = call.arguments.get(6).map(|zone| Compiled::ahead(zone, TimeZone::parse)).transpose()?;
    let is_try = call.is_try();
    call.cast(5, &decimal(16, 6))?.kernel(result, move |arguments| {
        let fields = Fields::reader(arguments, 0)?;
        let mut zones = named_zones
            .clone()
            .map(|zones| Str::reader(arguments, 6).map(|names| (zones, names)))
            .transpose()?;
        rows::map::<RowNumber, i64>(arguments, |row| {
            let zone = match &mut zones {
                Some((zones, names)) => zones.get(Str::get(names, row), TimeZone::parse)?,
                None => &default_zone,
            };
            match local_micros(Fields::get(&fields, row)) {
                None if !is_try => {
                    Err(Error::runtime("make_timestamp was given a field that is out of range"))
                }
                local => Ok(local.map(|local| zone.to_utc(local))),
            }
        })
    })
}

fn local_micros((year, month, day, hour, minute, micros): Fields) -> Option<i64> {
    let [month, day, hour, minute] = [month, day, hour, minute].map(i32::cast_unsigned);
    let start =
        DateTime { date: Date { year, month, day }, hour, minute, second: 0, micro: 0 }.to_micros()?;
    // Exactly 60 seconds is allowed, for a leap second.
    start.checked_add(i64::try_from(micros).ok().filter(|micros| (0..=MICROS_PER_MINUTE).contains(micros))?)
}

/// The default origin shows in the name, with the type of the time.
pub(super) fn bucket_spelling(arguments: &[Resolved]) -> Option<Spelling> {
    let [_, time] = arguments else { return None };
    Some(if time.value.data_type == types::timestamp_ntz() {
        |name, it| format!("{name}({}, TIMESTAMP_NTZ '1970-01-01 00:00:00')", it.join(", "))
    } else {
        |name, it| format!("{name}({}, TIMESTAMP '1970-01-01 00:00:00')", it.join(", "))
    })
}

fn time_bucket(mut call: Call) -> Result<Typed> {
    let result = match (call.type_of(1), call.type_of(2)) {
        (DataType::Null, DataType::Null) => types::timestamp(),
        (time, DataType::Null) | (DataType::Null, time) => time,
        (time, origin) if time == origin => time,
        _ => return Err(call.mismatch()),
    };
    if !matches!(result, DataType::Timestamp(..)) {
        return Err(call.mismatch());
    }
    let Some(step) = bucket_size(&call)? else { return Typed::null(&result) };
    if call.arguments.len() == 2 {
        call.arguments.push(Typed::literal("1970-01-01"));
    }
    call.constant(2)?;
    call.arguments.rotate_left(1);
    let call = call.cast(0, &result)?.cast(1, &result)?;
    let zone = call.zone_of(0);
    call.map::<(i64, i64), i64>(result, move |(time, origin)| {
        in_range(bucket_start(time, origin, step, &zone))
    })
}

fn bucket_size(call: &Call) -> Result<Option<Step>> {
    let size = call.constant(0)?;
    let step = match call.type_of(0) {
        DAY_TIME => Step::Micros,
        YEAR_MONTH => Step::Months,
        DataType::Null => return Ok(None),
        _ => return Err(call.mismatch()),
    };
    match IntervalUnit::amount(&size) {
        Some(..=0) => Err(Error::analysis("time_bucket takes an interval longer than zero")),
        amount => Ok(amount.map(step)),
    }
}

fn bucket_start(time: i64, origin: i64, step: Step, zone: &TimeZone) -> Option<i64> {
    let start_of = |bucket| step.add(origin, bucket, zone);
    let mut bucket = step.count(origin, time)?;
    // The count goes towards zero and ignores changes of the clocks, so it may be a step out either way.
    while start_of(bucket.checked_add(1)?).is_some_and(|next| next <= time) {
        bucket += 1;
    }
    while start_of(bucket)? > time {
        bucket = bucket.checked_sub(1)?;
    }
    start_of(bucket)
}
