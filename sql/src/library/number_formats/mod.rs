//! Numbers written and read by a pattern. There are three languages of patterns, with a file for each.

mod decimal_format;
mod digits;
mod picture;
mod printf;

use arrow::datatypes::DataType::{self, Float32, Float64, Int32, Utf8};

use self::decimal_format::DecimalFormat;
use self::digits::Digits;
use self::picture::Picture;
use super::Parameter::{Any, Rest, Text};
use super::entry::{Spelling, scalar};
use super::rows::{self, Compiled, Str};
use super::{Call, Function, encodings, time_formats};
use crate::resolve::{Resolved, Typed, coerce};
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("to_number, try_to_number", &[Text, Text], to_number),
    scalar("to_char, to_varchar", &[Any, Text], |call| match call.type_of(0) {
        DataType::Date32 | DataType::Timestamp(..) => time_formats::format(call),
        DataType::Binary => encodings::to_text(call),
        _ => to_char(call),
    }),
    scalar("format_number", &[Any, Any], format_number),
    scalar("format_string, printf", &[Text, Rest(&Any)], |call| call.kernel(Utf8, printf::format_rows)),
];

/// Spark names `to_char` after the function that does the work for the type of its argument.
pub(super) fn spelling(name: &str, arguments: &[Resolved]) -> Option<Spelling> {
    let ("to_char" | "to_varchar", [value, format]) = (name, arguments) else { return None };
    let is_utf8 = format.label.shown.eq_ignore_ascii_case("utf-8");
    Some(match (&value.value.data_type, name) {
        (DataType::Date32 | DataType::Timestamp(..), _) => |_, it| format!("date_format({})", it.join(", ")),
        (DataType::Binary, "to_char") if is_utf8 => |_, it| format!("decode({})", it.join(", ")),
        (DataType::Binary, "to_char") => |_, it| format!("{}({})", it[1].to_lowercase(), it[0]),
        (DataType::Binary, _) if is_utf8 => return None,
        (DataType::Binary, _) => |name, it| format!("{name}({})", it[0]),
        _ => |_, it| format!("to_char({})", it.join(", ")),
    })
}

fn to_number(call: Call) -> Result<Typed> {
    let Some(format) = call.constant_text(1)? else { return Typed::null(&coerce::decimal(10, 0)) };
    let (picture, is_try) = (Picture::new(&format)?, call.is_try());
    call.map::<Str, i128>(picture.data_type()?, move |text| match picture.read(text) {
        None if !is_try => Err(Error::runtime(format!(
            "'{text:.100}' is not a number of the form '{format}'; try_to_number gives null instead"
        ))),
        number => Ok(number),
    })
}

fn to_char(call: Call) -> Result<Typed> {
    let exact = match call.type_of(0) {
        Float32 => coerce::decimal(14, 7),
        Float64 => coerce::decimal(30, 15),
        Utf8 | DataType::Null => coerce::decimal(38, 18),
        number if number.is_numeric() => number,
        _ => return Err(call.mismatch()),
    };
    let Some(format) = call.constant_text(1)? else { return Typed::null(&Utf8) };
    let picture = Picture::new(&format)?;
    call.cast(0, &exact)?.cast(0, &Utf8)?.kernel(Utf8, move |arguments| {
        let mut digits = Digits::default();
        rows::text::<Str>(arguments, |number, out| {
            picture.write(digits.read(number), out);
            Ok(true)
        })
    })
}

/// The second argument is a number of decimal places, or a pattern.
fn format_number(mut call: Call) -> Result<Typed> {
    let (number, format) = (call.type_of(0), call.type_of(1));
    if !(number.is_numeric() || number.is_null()) || !matches!(format, Int32 | Utf8 | DataType::Null) {
        return Err(call.mismatch());
    }
    let is_float = number.is_floating();
    if is_float {
        // The kernel sees only text, so its name must tell the two ways of rounding apart.
        call.name.push_str("<DOUBLE>");
        call = call.cast(0, &Float64)?;
    }
    let call = call.cast(0, &Utf8)?;
    if format == Int32 {
        return call.kernel(Utf8, move |arguments| {
            let mut digits = Digits::default();
            rows::text::<(Str, i32)>(arguments, |(number, places), out| {
                let Ok(places) = usize::try_from(places) else { return Ok(false) };
                DecimalFormat::with_places(places)?.write(number, is_float, &mut digits, out);
                Ok(true)
            })
        });
    }
    let ahead = Compiled::ahead(&call.arguments[1], DecimalFormat::new)?;
    call.cast(1, &Utf8)?.kernel(Utf8, move |arguments| {
        let (mut formats, mut digits) = (ahead.clone(), Digits::default());
        rows::text::<(Str, Str)>(arguments, |(number, pattern), out| {
            formats.get(pattern, DecimalFormat::new)?.write(number, is_float, &mut digits, out);
            Ok(true)
        })
    })
}

/// Takes `start` off the text, if it is there.
fn eat(rest: &mut &str, start: &str) -> bool {
    rest.strip_prefix(start).map(|after| *rest = after).is_some()
}

fn take_while<'a>(rest: &mut &'a str, is_wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, after) = rest.split_at(rest.find(|it| !is_wanted(it)).unwrap_or(rest.len()));
    *rest = after;
    taken
}
