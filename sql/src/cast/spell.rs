//! Spells values as text, for casts to `STRING` and for tables.

use std::fmt::{Debug, Display, UpperExp, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::*;

use crate::datetime::{Date, DateTime, TimeZone};
use crate::interval::Interval;
use crate::resolve::IntervalFields;
use crate::types::type_ddl;
use crate::{Error, Result};

/// Appends the value in one row of the array that it was made for.
pub(crate) type Speller<'a> = Box<dyn Fn(usize, &mut String) + 'a>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// As in `CAST(x AS STRING)`.
    Cast,
    /// As in `show()`: `NULL` in capitals, and binary in hexadecimal.
    Table,
}

impl Style {
    fn null(self) -> &'static str {
        if self == Self::Table { "NULL" } else { "null" }
    }
}

/// Like a cast to `STRING`, except that a decimal below a millionth has an exponent, as in Java.
pub(crate) fn java_speller<'a>(array: &'a ArrayRef, zone: &'a TimeZone) -> Result<Speller<'a>> {
    let DataType::Decimal128(_, scale) = *array.data_type() else { return speller(array, Style::Cast, zone) };
    Ok(primitive::<Decimal128Type>(array, move |out, unscaled| {
        let later_digits = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as i8;
        if later_digits - scale >= -6 {
            return push_decimal(out, unscaled, scale);
        }
        push_decimal(out, unscaled, later_digits);
        push(out, format_args!("E{}", later_digits - scale));
    }))
}

pub(crate) fn speller<'a>(array: &'a dyn Array, style: Style, zone: &'a TimeZone) -> Result<Speller<'a>> {
    let value: Speller = match array.data_type() {
        DataType::Null => Box::new(|_, _| {}),
        DataType::Boolean => Box::new(|row, out| push(out, array.as_boolean().value(row))),
        DataType::Int8 => primitive::<Int8Type>(array, push),
        DataType::Int16 => primitive::<Int16Type>(array, push),
        DataType::Int32 => primitive::<Int32Type>(array, push),
        DataType::Int64 => primitive::<Int64Type>(array, push),
        DataType::Float32 => primitive::<Float32Type>(array, push_float),
        DataType::Float64 => primitive::<Float64Type>(array, push_float),
        DataType::Decimal128(_, scale) => {
            primitive::<Decimal128Type>(array, |out, v| push_decimal(out, v, *scale))
        }
        DataType::Utf8 => Box::new(|row, out| out.push_str(array.as_string::<i32>().value(row))),
        DataType::Binary => {
            Box::new(move |row, out| push_binary(out, array.as_binary::<i32>().value(row), style))
        }
        DataType::Date32 => primitive::<Date32Type>(array, |out, days| push(out, Date::from_days(days))),
        DataType::Timestamp(TimeUnit::Microsecond, has_zone) => {
            primitive::<TimestampMicrosecondType>(array, |out, micros| {
                push(
                    out,
                    DateTime::from_micros(if has_zone.is_some() { zone.to_local(micros) } else { micros }),
                );
            })
        }
        DataType::Duration(TimeUnit::Microsecond) => interval_speller(array, IntervalFields::DAY_TIME),
        DataType::Interval(IntervalUnit::YearMonth) => interval_speller(array, IntervalFields::YEAR_MONTH),
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            primitive::<IntervalMonthDayNanoType>(array, |out, v| {
                push(out, Interval { months: v.months, days: v.days, micros: v.nanoseconds / 1000 });
            })
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            sequence(lists.offsets(), ["[", ", ", "]"], speller(lists.values(), style, zone)?)
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let (key, value) = (speller(maps.keys(), style, zone)?, speller(maps.values(), style, zone)?);
            let entry = move |row, out: &mut String| {
                key(row, out);
                out.push_str(" -> ");
                value(row, out);
            };
            sequence(maps.offsets(), ["{", ", ", "}"], Box::new(entry))
        }
        DataType::Struct(_) => {
            let columns = array.as_struct().columns().iter();
            let fields = columns.map(|column| speller(column, style, zone)).collect::<Result<Vec<_>>>()?;
            Box::new(move |row, out| {
                push_all(out, ["{", ", ", "}"], &fields, |field, out| field(row, out));
            })
        }
        other => return Err(Error::unsupported(format!("cannot spell values of type {}", type_ddl(other)))),
    };
    Ok(or_null(array, style.null(), value))
}

/// Like [`speller`], and with the units that `column` gives to an interval.
pub(crate) fn column_speller<'a>(
    column: &Field,
    array: &'a dyn Array,
    style: Style,
    zone: &'a TimeZone,
) -> Result<Speller<'a>> {
    match IntervalFields::of_column(column).filter(|_| column.data_type() == array.data_type()) {
        Some(units) => Ok(or_null(array, style.null(), interval_speller(array, units))),
        None => speller(array, style, zone),
    }
}

pub(crate) fn interval_speller(array: &dyn Array, units: IntervalFields) -> Speller<'_> {
    if matches!(array.data_type(), DataType::Duration(_)) {
        primitive::<DurationMicrosecondType>(array, move |out, micros| units.push_literal(out, micros))
    } else {
        primitive::<IntervalYearMonthType>(array, move |out, months| units.push_literal(out, months.into()))
    }
}

/// Spells nulls as `null`, and leaves the other rows to `value`.
pub(crate) fn or_null<'a>(array: &dyn Array, null: &'static str, value: Speller<'a>) -> Speller<'a> {
    match array.logical_nulls() {
        Some(nulls) => {
            Box::new(move |row, out| if nulls.is_null(row) { out.push_str(null) } else { value(row, out) })
        }
        None => value,
    }
}

pub(crate) fn primitive<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    spell: impl Fn(&mut String, T::Native) + 'a,
) -> Speller<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row, out| spell(out, values[row]))
}

/// Spells the elements of a list or map, given its opening, separator and closing.
pub(crate) fn sequence<'a>(
    offsets: &'a [i32],
    marks: [&'static str; 3],
    element: Speller<'a>,
) -> Speller<'a> {
    Box::new(move |row, out| push_all(out, marks, offsets[row] as usize..offsets[row + 1] as usize, &element))
}

pub(crate) fn push_all<T>(
    out: &mut String,
    [opening, separator, closing]: [&str; 3],
    items: impl IntoIterator<Item = T>,
    spell: impl Fn(T, &mut String),
) {
    out.push_str(opening);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push_str(separator);
        }
        spell(item, out);
    }
    out.push_str(closing);
}

/// Spells every row of `array` that is not null.
pub(crate) fn collect_strings(array: &dyn Array, spell: &Speller) -> Result<ArrayRef> {
    let (mut text, mut offsets) = (String::new(), Vec::with_capacity(array.len() + 1));
    offsets.push(0);
    for row in 0..array.len() {
        if array.is_valid(row) {
            spell(row, &mut text);
        }
        let too_long = |_| Error::runtime("the strings of one batch exceed 2 GiB; use smaller values");
        offsets.push(i32::try_from(text.len()).map_err(too_long)?);
    }
    let offsets = OffsetBuffer::new(offsets.into());
    Ok(Arc::new(StringArray::try_new(offsets, text.into_bytes().into(), array.nulls().cloned())?))
}

/// Appends a value to a string, which cannot fail.
pub(crate) fn push(out: &mut String, value: impl Display) {
    let _ = write!(out, "{value}");
}

/// Java's spelling: plain from 0.001 up to ten million, and like `1.0E7` beyond.
pub(crate) fn push_float<Float: Copy + Debug + UpperExp + Into<f64>>(out: &mut String, value: Float) {
    let wide: f64 = value.into();
    if wide.is_infinite() {
        out.push_str(if wide < 0.0 { "-Infinity" } else { "Infinity" });
    } else if wide.is_nan() || wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        push(out, format_args!("{value:?}"));
    } else {
        let start = out.len();
        push(out, format_args!("{value:E}"));
        if !out[start..].contains('.') {
            out.truncate(start);
            push(out, format_args!("{value:.1E}"));
        }
    }
}

pub(crate) fn push_decimal(out: &mut String, unscaled: i128, scale: i8) {
    let scale = scale.max(0) as usize;
    let sign = if unscaled < 0 { "-" } else { "" };
    push(out, format_args!("{sign}{:0width$}", unscaled.unsigned_abs(), width = scale + 1));
    if scale > 0 {
        out.insert(out.len() - scale, '.');
    }
}

fn push_binary(out: &mut String, bytes: &[u8], style: Style) {
    match style {
        Style::Cast => out.push_str(&String::from_utf8_lossy(bytes)),
        Style::Table => {
            push_all(out, ["[", " ", "]"], bytes, |byte, out| push(out, format_args!("{byte:02X}")))
        }
    }
}
