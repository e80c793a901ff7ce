//! Writes Arrow values as JSON, for files and for `to_json`.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, TimeUnit,
    TimestampMicrosecondType,
};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::WriteOptions;
use super::scanner::plain_length;
use crate::Result;
use crate::cast::spell::{self, Speller, Style, or_null, primitive, push, push_all, sequence};
use crate::datetime::TimeZone;
use crate::resolve::IntervalFields;

/// Spark's `to_json`: a string for each value that is not null.
pub fn to_json(array: &ArrayRef, options: &WriteOptions) -> Result<ArrayRef> {
    spell::collect_strings(array, &encoder(array, options)?)
}

/// Appends each row of a batch as an object, followed by `line_end`.
pub fn write_lines(
    batch: &RecordBatch,
    options: &WriteOptions,
    line_end: &str,
    out: &mut String,
) -> Result<()> {
    let rows = StructArray::from(batch.clone());
    let encode = encoder(&rows, options)?;
    for row in 0..rows.len() {
        encode(row, out);
        out.push_str(line_end);
    }
    Ok(())
}

/// An object for each row, losing nothing: nulls are kept, timestamps are in UTC with microseconds, and decimals
/// are strings.
pub fn rows_as_json(batch: &RecordBatch) -> Result<Vec<String>> {
    let option = |name: &str| match name {
        "ignoreNullFields" => Some("false"),
        "timestampFormat" => Some("yyyy-MM-dd'T'HH:mm:ss.SSSSSS'Z'"),
        "timestampNTZFormat" => Some("yyyy-MM-dd'T'HH:mm:ss.SSSSSS"),
        _ => None,
    };
    let options =
        WriteOptions { decimals_as_strings: true, ..WriteOptions::new(option, &TimeZone::default())? };
    let mut lines = String::new();
    write_lines(batch, &options, "\n", &mut lines)?;
    Ok(lines.lines().map(str::to_owned).collect())
}

fn encoder<'a>(array: &'a dyn Array, options: &'a WriteOptions) -> Result<Speller<'a>> {
    let formats = &options.formats;
    let plain = || spell::speller(array, Style::Cast, formats.zone());
    let value: Speller = match array.data_type() {
        DataType::Utf8 => {
            let strings = array.as_string::<i32>();
            Box::new(|row, out| push_quoted(out, strings.value(row)))
        }
        DataType::Float32 => float::<Float32Type>(array, plain()?),
        DataType::Float64 => float::<Float64Type>(array, plain()?),
        DataType::Decimal128(..) if options.decimals_as_strings => quoted(plain()?),
        DataType::Decimal128(_, scale) => {
            primitive::<Decimal128Type>(array, |out, v| push_decimal(out, v, *scale))
        }
        DataType::Binary => quoted(Box::new(|row, out| {
            BASE64_STANDARD.encode_string(array.as_binary::<i32>().value(row), out)
        })),
        DataType::Date32 => {
            quoted(primitive::<Date32Type>(array, |out, days| formats.format_date(days, out)))
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            quoted(primitive::<TimestampMicrosecondType>(array, move |out, micros| match zone {
                Some(_) => formats.format_timestamp(micros, out),
                None => formats.format_timestamp_ntz(micros, out),
            }))
        }
        DataType::Duration(_) | DataType::Interval(_) => quoted(plain()?),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            sequence(lists.offsets(), ["[", ",", "]"], encoder(lists.values(), options)?)
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let key = quoted(spell::speller(maps.keys(), Style::Cast, formats.zone())?);
            let value = encoder(maps.values(), options)?;
            let entry = move |row, out: &mut String| {
                key(row, out);
                out.push(':');
                value(row, out);
            };
            sequence(maps.offsets(), ["{", ",", "}"], Box::new(entry))
        }
        DataType::Struct(_) => object(array.as_struct(), options)?,
        _ => return plain(),
    };
    Ok(or_null(array, "null", value))
}

fn object<'a>(structs: &'a StructArray, options: &'a WriteOptions) -> Result<Speller<'a>> {
    let mut members = Vec::new();
    for (field, column) in structs.fields().iter().zip(structs.columns()) {
        let mut name = String::new();
        push_quoted(&mut name, field.name());
        let omitted = column.logical_nulls().filter(|_| options.ignore_null_fields);
        let value = match IntervalFields::of_column(field) {
            Some(units) => or_null(column, "null", quoted(spell::interval_speller(column, units))),
            None => encoder(column, options)?,
        };
        members.push((name + ":", omitted, value));
    }
    Ok(Box::new(move |row, out| {
        let present =
            members.iter().filter(|(_, omitted, _)| omitted.as_ref().is_none_or(|n| n.is_valid(row)));
        push_all(out, ["{", ",", "}"], present, |(name, _, value), out| {
            out.push_str(name);
            value(row, out);
        });
    }))
}

/// JSON has no NaN or infinity, so those are strings.
fn float<'a, T: ArrowPrimitiveType<Native: Into<f64>>>(
    array: &'a dyn Array,
    plain: Speller<'a>,
) -> Speller<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row, out| {
        let quote = if values[row].into().is_finite() { "" } else { "\"" };
        out.push_str(quote);
        plain(row, out);
        out.push_str(quote);
    })
}

/// Java's spelling, which turns to an exponent below a millionth.
fn push_decimal(out: &mut String, unscaled: i128, scale: i8) {
    let digits_after_first = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as i8;
    let exponent = digits_after_first - scale;
    if exponent >= -6 {
        return spell::push_decimal(out, unscaled, scale);
    }
    spell::push_decimal(out, unscaled, digits_after_first);
    push(out, format_args!("E{exponent}"));
}

/// Makes a JSON string of whatever `spell` writes.
fn quoted(spell: Speller) -> Speller {
    Box::new(move |row, out| {
        let start = out.len();
        out.push('"');
        spell(row, out);
        let written = &out[start + 1..];
        if plain_length(written.as_bytes(), b'"') == written.len() {
            return out.push('"');
        }
        let written = out.split_off(start);
        push_quoted(out, &written[1..]);
    })
}

pub(super) fn push_quoted(out: &mut String, mut text: &str) {
    out.push('"');
    loop {
        let (plain, rest) = text.split_at(plain_length(text.as_bytes(), b'"'));
        out.push_str(plain);
        match rest.as_bytes().first() {
            None => return out.push('"'),
            Some(b'"') => out.push_str("\\\""),
            Some(b'\\') => out.push_str("\\\\"),
            Some(b'\n') => out.push_str("\\n"),
            Some(b'\r') => out.push_str("\\r"),
            Some(b'\t') => out.push_str("\\t"),
            Some(0x08) => out.push_str("\\b"),
            Some(0x0c) => out.push_str("\\f"),
            Some(control) => push(out, format_args!("\\u{control:04X}")),
        }
        text = &rest[1..];
    }
}
