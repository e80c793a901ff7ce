//! Text as bytes, and bytes as text.

use arrow::datatypes::DataType::{self, Boolean, Int64, Utf8};
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use datafusion::logical_expr::Operator;

use super::Parameter::{Any, Binary, Optional, Rest, Text};
use super::charsets::Charset;
use super::entry::scalar;
use super::rows::{self, Bytes, Str};
use super::{Call, Function, conditional, predicates};
use crate::cast::push;
use crate::resolve::Typed;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("base64", &[Binary], |call| call.text::<Bytes>(to_base64)),
    scalar("unbase64", &[Binary], |call| {
        call.kernel(DataType::Binary, |arguments| {
            let mut digits = Vec::new();
            rows::bytes::<Bytes>(arguments, |text, out| from_base64(text, &mut digits, out).map(|()| true))
        })
    }),
    scalar("to_base32", &[Binary], |call| call.text::<Bytes>(to_base32)),
    scalar("from_base32", &[Text], |call| {
        call.kernel(DataType::Binary, |arguments| {
            rows::bytes::<Str>(arguments, |text, out| {
                from_base32(text, out);
                Ok(true)
            })
        })
    }),
    scalar("hex", &[Any], |call| match call.type_of(0).is_numeric() {
        true => call.cast(0, &Int64)?.text::<i64>(|number, out| push(out, format_args!("{number:X}"))),
        false => as_bytes(call)?.text::<Bytes>(to_hex),
    }),
    scalar("unhex", &[Text], |call| {
        call.kernel(DataType::Binary, |it| {
            rows::bytes::<Str>(it, |text, out| Ok(from_hex(text, out).is_some()))
        })
    }),
    scalar("to_binary, try_to_binary", &[Text, Optional(&Text)], to_binary),
    scalar("encode", &[Text, Text], |call| {
        call.kernel(DataType::Binary, |arguments| {
            rows::bytes::<(Str, Str)>(arguments, |(text, charset), out| {
                let failed = || Error::runtime(format!("'{text:.100}' has a character that {charset} lacks"));
                Charset::named(charset)?.encode(text, out).map(|()| true).ok_or_else(failed)
            })
        })
    }),
    scalar("decode", &[Any, Any, Rest(&Any)], |call| match call.arguments.len() {
        2 => decode(call.coerce(0, Binary)?.coerce(1, Text)?),
        _ => look_up(call),
    }),
    scalar("is_valid_utf8", &[Any], |call| {
        as_bytes(call)?.map::<Bytes, bool>(Boolean, |bytes| Ok(Some(str::from_utf8(bytes).is_ok())))
    }),
    scalar("make_valid_utf8", &[Any], |call| {
        as_bytes(call)?.text::<Bytes>(|bytes, out| out.push_str(&String::from_utf8_lossy(bytes)))
    }),
    scalar("validate_utf8, try_validate_utf8", &[Any], |call| {
        let is_try = call.is_try();
        as_bytes(call)?.kernel(Utf8, move |arguments| {
            rows::text::<Bytes>(arguments, |bytes, out| match Charset::Utf8.decode(bytes, out) {
                None if !is_try => {
                    Err(Error::runtime("a value is not UTF-8; try_validate_utf8 gives null instead"))
                }
                decoded => Ok(decoded.is_some()),
            })
        })
    }),
];

/// Makes the first argument `BINARY`, by way of its text if it is not.
fn as_bytes(call: Call) -> Result<Call> {
    if call.type_of(0) == DataType::Binary { Ok(call) } else { call.coerce(0, Text)?.coerce(0, Binary) }
}

fn decode(call: Call) -> Result<Typed> {
    call.try_text::<(Bytes, Str)>(|(bytes, charset), out| {
        let failed = || Error::runtime(format!("a value is not text in {charset}"));
        Charset::named(charset)?.decode(bytes, out).ok_or_else(failed)
    })
}

/// The other `decode`: a value, pairs of what it may equal and a result, then perhaps a default.
fn look_up(mut call: Call) -> Result<Typed> {
    let value = call.arguments.remove(0);
    if call.arguments.len().is_multiple_of(2) {
        // In Spark this null is a STRING, which has a say in the type of the result.
        call.arguments.push(Typed::null(&Utf8)?);
    }
    for index in (0..call.arguments.len() - 1).step_by(2) {
        let pair = call.other("decode", vec![value.again()?, call.arguments[index].clone()]);
        call.arguments[index] = predicates::compare(pair, Operator::IsNotDistinctFrom)?;
    }
    conditional::case(call)
}

/// `to_char` of bytes.
pub(super) fn to_text(call: Call) -> Result<Typed> {
    match call.constant_text(1)?.map(|format| format.to_lowercase()).as_deref() {
        Some("hex") => call.text::<Bytes>(to_hex),
        Some("base64") => call.text::<Bytes>(to_base64),
        Some("utf-8") => decode(call),
        _ => Err(Error::analysis(format!(
            "the format of {} for BINARY is 'hex', 'base64' or 'utf-8'",
            call.name
        ))),
    }
}

fn to_binary(call: Call) -> Result<Typed> {
    let format = if call.arguments.len() == 1 { Some("hex".to_owned()) } else { call.constant_text(1)? };
    let (format, is_try) = (format.map(|format| format.to_lowercase()), call.is_try());
    let read: fn(&str, &mut Vec<u8>) -> Option<()> = match format.as_deref() {
        Some("hex") => from_hex,
        Some("base64") => from_strict_base64,
        Some("utf-8" | "utf8") => |text, out| Charset::Utf8.encode(text, out),
        Some(_) if !is_try => {
            return Err(Error::analysis("the format of to_binary is 'hex', 'base64' or 'utf-8'"));
        }
        _ => return Typed::null(&DataType::Binary),
    };
    let format = format.unwrap_or_default();
    call.kernel(DataType::Binary, move |arguments| {
        rows::bytes::<Str>(arguments, |text, out| match read(text, out) {
            None if !is_try => Err(Error::runtime(format!(
                "'{text:.100}' is not {format}; try_to_binary gives null instead"
            ))),
            read => Ok(read.is_some()),
        })
    })
}

fn to_hex(bytes: &[u8], out: &mut String) {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    out.extend(digits.map(|digit| char::from(b"0123456789ABCDEF"[usize::from(digit)])));
}

/// An odd number of digits is read as if a zero led them.
fn from_hex(text: &str, out: &mut Vec<u8>) -> Option<()> {
    for pair in text.as_bytes().rchunks(2).rev() {
        out.push(
            pair.iter()
                .try_fold(0, |byte, digit| Some(byte * 16 + char::from(*digit).to_digit(16)? as u8))?,
        );
    }
    Some(())
}

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// In MIME's lines of 76 characters.
fn to_base64(bytes: &[u8], out: &mut String) {
    for (index, line) in bytes.chunks(57).enumerate() {
        out.push_str(if index == 0 { "" } else { "\r\n" });
        BASE64.encode_string(line, out);
    }
}

/// As in MIME, characters outside the alphabet are passed over. `digits` saves an allocation for each text.
fn from_base64(text: &[u8], digits: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<()> {
    digits.clear();
    digits.extend(text.iter().filter(|it| it.is_ascii_alphanumeric() || b"+/=".contains(it)));
    BASE64.decode_vec(digits, out).map_err(|error| Error::runtime(format!("invalid base64: {error}")))
}

/// Passes over only white space before the padding, which must be whole if there is any.
fn from_strict_base64(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let (digits, padding) = text.split_at(text.find('=').unwrap_or(text.len()));
    let digits: String = digits.split_whitespace().chain([padding]).collect();
    (padding.is_empty() || digits.len().is_multiple_of(4)).then(|| BASE64.decode_vec(digits, out).ok())?
}

const BASE32_DIGITS: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

fn to_base32(bytes: &[u8], out: &mut String) {
    for group in bytes.chunks(5) {
        let bits = group.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte)) << (8 * (5 - group.len()));
        let digits = (0..8).rev().map(|place| char::from(BASE32_DIGITS[(bits >> (5 * place)) as usize % 32]));
        out.extend(digits.take((8 * group.len()).div_ceil(5)).chain(std::iter::repeat('=')).take(8));
    }
}

/// Stops at the padding, and passes over any other character outside the alphabet.
fn from_base32(text: &str, out: &mut Vec<u8>) {
    let letters = text.bytes().take_while(|it| *it != b'=').map(|it| it.to_ascii_uppercase());
    let (mut bits, mut unwritten) = (0_usize, 0);
    for digit in letters.filter_map(|letter| BASE32_DIGITS.iter().position(|it| *it == letter)) {
        (bits, unwritten) = (bits << 5 | digit, unwritten + 5);
        if unwritten >= 8 {
            unwritten -= 8;
            out.push((bits >> unwritten) as u8);
        }
    }
    // Spark makes a byte even of a last group of one digit.
    out.extend((unwritten == 5).then_some((bits >> 2) as u8));
}
