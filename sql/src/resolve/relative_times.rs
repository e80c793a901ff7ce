//! String literals that name a time without giving its date, such as `'yesterday'` or `'10:30'`.

use arrow::datatypes::DataType;

use super::Typed;
use crate::cast::trim;
use crate::datetime::{Date, TimeZone, parse_timestamp};
use crate::library::kernel;
use crate::plan::Placeholder;
use crate::{Result, types};

/// What `text` means as a date or timestamp of type `to`, if it is such a literal.
pub(super) fn resolve(text: &str, to: &DataType, zone: &TimeZone) -> Result<Option<Typed>> {
    let is_instant = *to == types::timestamp();
    let value = match trim(text).to_ascii_lowercase().as_str() {
        "epoch" => Typed::literal("1970-01-01 00:00:00Z"),
        "now" => Placeholder::Now.call(),
        "yesterday" => from_today(-1, zone)?,
        "today" => from_today(0, zone)?,
        "tomorrow" => from_today(1, zone)?,
        _ if is_instant && text.contains(':') => return time_today(trim(text), zone),
        _ => return Ok(None),
    };
    value.cast(to, zone).map(Some)
}

fn from_today(days: i32, zone: &TimeZone) -> Result<Typed> {
    let arguments = vec![Placeholder::Now.call().cast(&DataType::Date32, zone)?, Typed::literal(days)];
    Ok(kernel::map::<(i32, i32), i32>("from_today", arguments, DataType::Date32, |(today, days)| {
        Ok(today.checked_add(days))
    }))
}

fn time_today(text: &str, zone: &TimeZone) -> Result<Option<Typed>> {
    let (time, own_zone) = (text.strip_prefix('T').unwrap_or(text).to_owned(), zone.clone());
    let on = move |day| parse_timestamp(&format!("{} {time}", Date::from_days(day)), &own_zone);
    if on(0).is_none() {
        return Ok(None);
    }
    let (name, today) = (format!("today_at<{text}>"), vec![from_today(0, zone)?]);
    Ok(Some(kernel::map::<i32, i64>(&name, today, types::timestamp(), move |day| Ok(on(day)))))
}
