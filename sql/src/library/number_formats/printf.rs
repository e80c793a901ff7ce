//! The templates of `format_string`, which are those of Java's `Formatter`.

use arrow::array::{Array, ArrayRef, AsArray, StringBuilder};
use arrow::datatypes::DataType;

use super::digits::{Digits, Tie};
use super::{eat, take_while};
use crate::cast::push;
use crate::cast::spell::Speller;
use crate::cast::spell::java_speller;
use crate::datetime::TimeZone;
use crate::library::kernel::Arguments;
use crate::library::rows::{Compiled, append_text, check_text_size};
use crate::library::strings;
use crate::types::type_ddl;
use crate::{Error, Result};

/// The largest width or precision.
const MAX_WIDTH: usize = 1_000_000;

pub(super) fn format_rows(arguments: &Arguments) -> Result<ArrayRef> {
    let (templates, zone) = (arguments.array(0)?, TimeZone::default());
    let arrays = arguments.arrays_from(1)?.into_iter().map(as_java_sees).collect::<Result<Vec<_>>>()?;
    let columns = arrays.iter().map(|array| Ok((array, java_speller(array, &zone)?)));
    let mut writer =
        Writer { columns: columns.collect::<Result<_>>()?, value: String::new(), digits: Digits::default() };
    let (mut parsed, mut texts, mut text) = (Compiled::default(), StringBuilder::new(), String::new());
    for (row, template) in templates.as_string::<i32>().iter().enumerate() {
        let Some(template) = template else {
            texts.append_null();
            continue;
        };
        text.clear();
        for piece in parsed.get(template, parse)? {
            writer.write(piece, row, &mut text)?;
        }
        append_text(&mut texts, &text)?;
    }
    Ok(std::sync::Arc::new(texts.finish()))
}

/// Spark hands Java a date as its count of days, and a timestamp as its count of microseconds.
fn as_java_sees(array: ArrayRef) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Date32 => Ok(arrow::compute::cast(&array, &DataType::Int32)?),
        DataType::Timestamp(..) => Ok(arrow::compute::cast(&array, &DataType::Int64)?),
        DataType::Null | DataType::Boolean | DataType::Utf8 => Ok(array),
        number if number.is_numeric() => Ok(array),
        other => Err(Error::unsupported(format!(
            "format_string of {} is not supported; cast it to STRING",
            type_ddl(other)
        ))),
    }
}

enum Piece {
    Plain(String),
    Field(Field),
}

struct Field {
    /// Which of the values, from zero.
    argument: usize,
    flags: String,
    width: usize,
    precision: Option<usize>,
    /// In lower case.
    conversion: char,
    in_capitals: bool,
}

fn parse(template: &str) -> Result<Vec<Piece>> {
    let invalid = || {
        Error::runtime(format!(
            "'{template:.100}' has a `%` that starts no valid field; write %% for the sign"
        ))
    };
    let (mut rest, mut pieces, mut unnumbered, mut previous) = (template, Vec::new(), 0.., None);
    loop {
        pieces.push(Piece::Plain(take_while(&mut rest, |it| it != '%').to_owned()));
        if let Some((_, plain)) = [("%%", "%"), ("%n", "\n")].into_iter().find(|(it, _)| eat(&mut rest, it)) {
            pieces.push(Piece::Plain(plain.to_owned()));
        } else if eat(&mut rest, "%") {
            let mut after = rest;
            let number = take_number(&mut after)?.filter(|_| eat(&mut after, "$")).inspect(|_| rest = after);
            let field = Field::take(&mut rest)?.ok_or_else(invalid)?;
            previous = match number {
                _ if field.has('<') => previous,
                Some(number) => number.checked_sub(1),
                None => unnumbered.next(),
            };
            pieces.push(Piece::Field(Field { argument: previous.ok_or_else(invalid)?, ..field }));
        } else {
            return Ok(pieces);
        }
    }
}

fn take_number(rest: &mut &str) -> Result<Option<usize>> {
    let digits = take_while(rest, |it| it.is_ascii_digit());
    match digits.parse().ok().filter(|number| *number <= MAX_WIDTH) {
        None if !digits.is_empty() => Err(Error::runtime(format!(
            "the limit for a width or a precision in format_string is {MAX_WIDTH}"
        ))),
        number => Ok(number),
    }
}

impl Field {
    /// Reads from the flags to the conversion. `None` if they do not go together.
    fn take(rest: &mut &str) -> Result<Option<Self>> {
        let flags = take_while(rest, |it| "-#+ 0,(<".contains(it)).to_owned();
        let width = take_number(rest)?.unwrap_or(0);
        let has_precision = eat(rest, ".");
        let (precision, letter) = (take_number(rest)?, rest.chars().next().unwrap_or_default());
        let (allowed_flags, takes_precision) = match letter {
            's' | 'S' | 'b' | 'B' => ("-<", true),
            'c' | 'C' => ("-<", false),
            'd' => ("-<+ 0,(", false),
            'o' | 'x' | 'X' => ("-<#0", false),
            'e' | 'E' => ("-<#+ 0(", true),
            'f' => ("-<#+ 0,(", true),
            'g' | 'G' => ("-<+ 0,(", true),
            'a' | 'A' | 'h' | 'H' | 't' | 'T' | '%' => {
                return Err(Error::unsupported(format!(
                    "format_string with this use of %{letter} is not supported"
                )));
            }
            _ => return Ok(None),
        };
        *rest = &rest[1..];
        let (conversion, in_capitals) = (letter.to_ascii_lowercase(), letter.is_ascii_uppercase());
        let field = Self { argument: 0, flags, width, precision, conversion, in_capitals };
        let clashes = |a, b| field.has(a) && field.has(b);
        let is_valid = field.flags.chars().all(|flag| allowed_flags.contains(flag))
            && (!has_precision || (takes_precision && precision.is_some()))
            && (width > 0 || !field.flags.contains(['-', '0']))
            && !(clashes('-', '0') || clashes('+', ' '));
        Ok(is_valid.then_some(field))
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn write_text(&self, text: &str, out: &mut String) {
        out.push_str(self.precision.map_or(text, |most| &text[..strings::offset(text, most as i32)]));
    }

    /// Writes a value that is spelt as by a cast to `STRING`. `None` if the conversion is not for its type.
    fn write(&self, value: &str, data_type: &DataType, digits: &mut Digits, out: &mut String) -> Option<()> {
        match (self.conversion, data_type) {
            ('s', _) | ('b', DataType::Boolean) => self.write_text(value, out),
            ('b', _) => self.write_text("true", out),
            ('c', DataType::Int8 | DataType::Int16 | DataType::Int32) => {
                out.push(char::from_u32(value.parse().ok()?)?)
            }
            ('d', _) if data_type.is_integer() => {
                self.write_signed(value, out, |out| self.write_fixed(digits.read(value), 0, out))
            }
            ('o' | 'x', _) if data_type.is_integer() => {
                let unused_bits = 64 - 8 * data_type.primitive_width()?;
                self.write_bits(
                    value.parse::<i64>().ok()?.cast_unsigned() << unused_bits >> unused_bits,
                    out,
                );
            }
            ('e' | 'f' | 'g', DataType::Float64) => self.write_float(value, digits, out),
            ('e' | 'f' | 'g', DataType::Float32) => {
                let widened = value
                    .parse::<f32>()
                    .ok()
                    .filter(|it| it.is_finite())
                    .map(|it| format!("{:E}", f64::from(it)));
                self.write_float(widened.as_deref().unwrap_or(value), digits, out);
            }
            _ => return None,
        }
        Some(())
    }

    fn write_bits(&self, bits: u64, out: &mut String) {
        let width = if self.has('0') { self.width } else { 0 };
        let (prefix, digits) =
            if self.conversion == 'o' { ("0", format!("{bits:o}")) } else { ("0x", format!("{bits:x}")) };
        let prefix = if self.has('#') { prefix } else { "" };
        out.extend([prefix, &"0".repeat(width.saturating_sub(prefix.len() + digits.len())), &digits]);
    }

    /// Puts the sign, and any zeros that fill the width, around what `write_digits` writes.
    fn write_signed(&self, value: &str, out: &mut String, write_digits: impl FnOnce(&mut String)) {
        let (before, after) = match value.starts_with('-') {
            true if self.has('(') => ("(", ")"),
            true => ("-", ""),
            false => (["+", " "].into_iter().find(|sign| self.flags.contains(sign)).unwrap_or_default(), ""),
        };
        out.push_str(before);
        let start = out.len();
        write_digits(out);
        out.push_str(after);
        if self.has('0') && !value.ends_with("Infinity") {
            out.insert_str(start, &"0".repeat(self.width.saturating_sub(before.len() + out.len() - start)));
        }
    }

    fn write_float(&self, value: &str, digits: &mut Digits, out: &mut String) {
        let precision = self.precision.unwrap_or(6) as isize;
        match value.trim_start_matches('-') {
            "NaN" => out.push_str("NaN"),
            "Infinity" => self.write_signed(value, out, |out| out.push_str("Infinity")),
            _ => self.write_signed(value, out, |out| {
                let digits = digits.read(value);
                if self.conversion == 'f' {
                    return self.write_fixed(digits, precision, out);
                }
                let places = if self.conversion == 'g' { (precision - 1).max(0) } else { precision };
                digits.round(places - digits.exponent(), Tie::Up);
                let exponent = digits.exponent();
                if self.conversion == 'g' && (-4..=places).contains(&exponent) {
                    return self.write_fixed(digits, places - exponent, out);
                }
                digits.shift(-exponent);
                self.write_fixed(digits, places, out);
                push(out, format_args!("e{exponent:+03}"));
            }),
        }
    }

    fn write_fixed(&self, digits: &mut Digits, places: isize, out: &mut String) {
        digits.round(places, Tie::Up);
        digits.push_whole(1, if self.has(',') { 3 } else { 0 }, out);
        out.extend((places > 0 || self.has('#')).then_some('.'));
        digits.push_fraction(places as usize, out);
    }

    /// Applies letter case and width to the field, which begins at `start`.
    fn finish(&self, start: usize, out: &mut String) {
        if self.in_capitals {
            let capitals = out[start..].to_uppercase();
            out.replace_range(start.., &capitals);
        }
        let blanks = " ".repeat(self.width.saturating_sub(out[start..].encode_utf16().count()));
        out.insert_str(if self.has('-') { out.len() } else { start }, &blanks);
    }
}

/// The values of a batch, and room to take one apart.
struct Writer<'a> {
    columns: Vec<(&'a ArrayRef, Speller<'a>)>,
    value: String,
    digits: Digits,
}

impl Writer<'_> {
    fn write(&mut self, piece: &Piece, row: usize, out: &mut String) -> Result<()> {
        match piece {
            Piece::Plain(text) => out.push_str(text),
            Piece::Field(field) => {
                let start = out.len();
                self.write_field(field, row, out)?;
                field.finish(start, out);
            }
        }
        check_text_size(out.len())
    }

    fn write_field(&mut self, field: &Field, row: usize, out: &mut String) -> Result<()> {
        let (array, spell) = self.columns.get(field.argument).ok_or_else(|| {
            Error::runtime(format!("format_string has no value {} for its template", field.argument + 1))
        })?;
        if array.data_type().is_null() || array.is_null(row) {
            field.write_text(if field.conversion == 'b' { "false" } else { "null" }, out);
            return Ok(());
        }
        self.value.clear();
        spell(row, &mut self.value);
        field.write(&self.value, array.data_type(), &mut self.digits, out).ok_or_else(|| {
            let (conversion, data_type) = (field.conversion, type_ddl(array.data_type()));
            Error::runtime(format!("%{conversion} cannot format this {data_type}; add a cast"))
        })
    }
}
