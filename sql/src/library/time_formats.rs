//! The clock, and dates and timestamps to and from text, numbers and other time zones.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, Date32, Int32, Int64, Utf8};

use super::Parameter::{Any, Date, Instant, Int, Long, Number, Optional, Text, TextOr, Timestamp, Whole};
use super::entry::scalar;
use super::rows::{self, Compiled, Str};
use super::time_arithmetic::{in_range, split};
use super::{Call, Function};
use crate::cast::CastMode;
use crate::datetime::{MICROS_PER_SECOND, Pattern, TimeZone};
use crate::plan::Placeholder;
use crate::resolve::Typed;
use crate::types::{timestamp, timestamp_ntz};
use crate::{Error, Result};

const DEFAULT_FORMAT: &str = "yyyy-MM-dd HH:mm:ss";

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("current_timestamp, now", &[], |_| Ok(Placeholder::Now.call())),
    scalar("current_date, curdate", &[], |call| Placeholder::Now.call().cast(&Date32, call.zone))
        .spelled(|_, _| "current_date()".to_owned()),
    scalar("localtimestamp", &[], |call| Placeholder::Now.call().cast(&timestamp_ntz(), call.zone)),
    scalar("current_timezone", &[], |call| Ok(Typed::literal(call.zone.to_string().as_str()))),
    scalar("date_format", &[Timestamp, Text], format),
    scalar("from_unixtime", &[Long, TextOr(DEFAULT_FORMAT)], |mut call| {
        let seconds = call.arguments.remove(0);
        call.arguments
            .insert(0, from_count(call.other("timestamp_seconds", vec![seconds]), MICROS_PER_SECOND)?);
        format(call)
    }),
    scalar("to_date, try_to_date", &[Any, Optional(&Text)], |call| convert(call, Date32)),
    scalar("to_timestamp, try_to_timestamp, to_timestamp_ltz", &[Any, Optional(&Text)], |call| {
        convert(call, timestamp())
    }),
    scalar("to_timestamp_ntz", &[Any, Optional(&Text)], |call| convert(call, timestamp_ntz())),
    scalar("unix_timestamp, to_unix_timestamp", &[Optional(&Any), TextOr(DEFAULT_FORMAT)], |call| {
        let now = call.arguments.is_empty().then(|| Placeholder::Now.call());
        let seconds = call.other("unix_timestamp", Vec::new());
        let time = now.map_or_else(|| convert(call, timestamp()), Ok)?;
        // Unlike unix_seconds, it rounds towards zero.
        Call { arguments: vec![time], ..seconds }
            .map::<i64, i64>(Int64, |time| Ok(Some(time / MICROS_PER_SECOND)))
    }),
    scalar("timestamp_seconds", &[Number], |mut call| match call.type_of(0).is_integer() {
        true => from_count(call, MICROS_PER_SECOND),
        false if call.type_of(0).is_decimal() => call.arguments.remove(0).cast(&timestamp(), call.zone),
        false => call.cast(0, &DataType::Float64)?.map::<f64, i64>(timestamp(), |seconds| {
            Ok(seconds.is_finite().then_some((seconds * MICROS_PER_SECOND as f64) as i64))
        }),
    }),
    scalar("timestamp_millis", &[Whole], |call| from_count(call, 1000)),
    scalar("timestamp_micros", &[Whole], |call| from_count(call, 1)),
    scalar("unix_seconds", &[Instant], |call| to_count(call, MICROS_PER_SECOND)),
    scalar("unix_millis", &[Instant], |call| to_count(call, 1000)),
    scalar("unix_micros", &[Instant], |call| to_count(call, 1)),
    scalar("unix_date", &[Date], |call| call.map::<i32, i32>(Int32, |days| Ok(Some(days)))),
    scalar("date_from_unix_date", &[Int], |call| call.map::<i32, i32>(Date32, |days| Ok(Some(days)))),
    scalar("from_utc_timestamp", &[Instant, Text], |call| shift(call, TimeZone::to_local)),
    scalar("to_utc_timestamp", &[Instant, Text], |call| shift(call, TimeZone::to_utc)),
    scalar("convert_timezone", &[Text, Any, Optional(&Any)], |mut call| {
        if call.arguments.len() == 2 {
            call.arguments.insert(0, Typed::literal(call.zone.to_string().as_str()));
        }
        let [from, to, local] = call.take()?;
        let (to, local) = (to.cast(&Utf8, call.zone)?, local.cast(&timestamp_ntz(), call.zone)?);
        let utc = shift(call.other("to_utc_timestamp", vec![local, from]), TimeZone::to_utc)?;
        shift(call.other("from_utc_timestamp", vec![utc, to]), TimeZone::to_local)
    })
    .spelled(|name, it| {
        format!("{name}({}{})", if it.len() == 2 { "current_timezone(), " } else { "" }, it.join(", "))
    }),
];

fn from_count(call: Call, unit_micros: i64) -> Result<Typed> {
    call.cast(0, &Int64)?.map::<i64, i64>(timestamp(), move |count| in_range(count.checked_mul(unit_micros)))
}

fn to_count(call: Call, unit_micros: i64) -> Result<Typed> {
    call.map::<i64, i64>(Int64, move |time| Ok(Some(time.div_euclid(unit_micros))))
}

/// The arguments are a timestamp and the name of a zone.
fn shift(call: Call, convert: fn(&TimeZone, i64) -> i64) -> Result<Typed> {
    let (ahead, result) = (Compiled::ahead(&call.arguments[1], TimeZone::parse)?, call.type_of(0));
    call.kernel(result, move |arguments| {
        let mut zones = ahead.clone();
        rows::map::<(i64, Str), i64>(arguments, |(time, zone)| {
            Ok(Some(convert(zones.get(zone, TimeZone::parse)?, time)))
        })
    })
}

pub(super) fn format(call: Call) -> Result<Typed> {
    let compile = |pattern: &str| Pattern::for_formatting(pattern).map(Arc::new);
    let (ahead, zone) = (Compiled::ahead(&call.arguments[1], compile)?, call.zone.clone());
    call.cast(0, &timestamp())?.kernel(Utf8, move |arguments| {
        let mut patterns = ahead.clone();
        rows::text::<(i64, Str)>(arguments, |(time, pattern), out| {
            patterns.get(pattern, compile)?.format(time, &zone, out);
            Ok(true)
        })
    })
}

/// Reads text by a pattern if there is one, and otherwise casts.
fn convert(mut call: Call, result: DataType) -> Result<Typed> {
    let (is_try, zone) = (call.is_try(), call.zone.clone());
    if call.arguments.len() == 1 || call.type_of(0).is_temporal() {
        let mode = if is_try { CastMode::Try } else { CastMode::Ansi };
        call = if result == Date32 && call.type_of(0).is_numeric() { call.coerce(0, Text)? } else { call };
        return call.arguments.remove(0).cast_with(&result, mode, &zone);
    }
    let compile = |pattern: &str| Pattern::for_parsing(pattern).map(Arc::new);
    let ahead = Compiled::ahead(&call.arguments[1], compile)?;
    call.coerce(0, Text)?.kernel(result, move |arguments| {
        let (mut patterns, is_local) = (ahead.clone(), *arguments.result_type() == timestamp_ntz());
        let mut parse = |text: &str, format: &str| {
            let pattern = patterns.get(format, compile)?;
            match if is_local { pattern.parse_timestamp_ntz(text) } else { pattern.parse_timestamp(text, &zone) } {
                None if !is_try => Err(Error::runtime(format!(
                    "'{text:.100}' is not a time of the form '{format}'; try_to_timestamp and try_to_date give null instead"
                ))),
                parsed => Ok(parsed),
            }
        };
        if *arguments.result_type() != Date32 {
            return rows::map::<(Str, Str), i64>(arguments, |(text, format)| parse(text, format));
        }
        rows::map::<(Str, Str), i32>(arguments, |(text, format)| Ok(parse(text, format)?.map(|it| split(zone.to_local(it)).0)))
    })
}
