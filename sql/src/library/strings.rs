//! Functions of strings. Lengths and positions count characters, and positions start at one.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, StringBuilder};
use arrow::datatypes::DataType::{self, Boolean, Int32, Utf8};
use arrow::datatypes::Int32Type;
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use datafusion::functions::{string, unicode};
use datafusion_spark::function::url;

use super::Parameter::{Any, Binary, Int, IntOr, Long, Optional, Rest, Text, TextOr};
use super::entry::scalar;
use super::kernel::Arguments;
use super::lists::Lists;
use super::rows::{self, Str, check_text_size};
use super::{Call, Function, arrays};
use crate::plan::Placeholder;
use crate::resolve::Typed;
use crate::{Error, Result, types};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("upper, ucase", &[Text], |call| call.delegate(string::upper(), Utf8)),
    scalar("lower, lcase", &[Text], |call| call.delegate(string::lower(), Utf8)),
    scalar("initcap", &[Text], |call| call.text::<Str>(capitalize)),
    scalar("length, len, char_length, character_length", &[Any], |call| match call.type_of(0) {
        DataType::Binary => octet_length(call),
        _ => call.coerce(0, Text)?.map::<Str, i32>(Int32, |text| Ok(Some(length(text)))),
    }),
    scalar("octet_length", &[Any], octet_length),
    scalar("concat", &[Rest(&Any)], concat),
    scalar("concat_ws", &[Text, Rest(&Any)], |mut call| {
        for index in 1..call.arguments.len() {
            let is_array = matches!(call.type_of(index), DataType::List(_));
            call =
                if is_array { call.cast(index, &types::list_of(Utf8))? } else { call.coerce(index, Text)? };
        }
        call.kernel(Utf8, join_with_separator)
    }),
    scalar("substring, substr", &[Any, Int, IntOr(i32::MAX)], |call| {
        if call.type_of(0) == DataType::Binary {
            return call.kernel(DataType::Binary, part_of_bytes);
        }
        not_binary(call)?
            .text::<(Str, i32, i32)>(|(text, start, count), out| out.push_str(substring(text, start, count)))
    }),
    scalar("left", &[Any, Int], |call| {
        not_binary(call)?.text::<(Str, i32)>(|(text, count), out| out.push_str(substring(text, 1, count)))
    }),
    scalar("right", &[Text, Int], |call| {
        call.text::<(Str, i32)>(|(text, count), out| {
            out.push_str(&text[offset(text, length(text) - count.max(0))..])
        })
    }),
    scalar("trim", &[Text, Optional(&Text)], |call| trim(call, true, true))
        .spelled(|it, all| trim_name(it, "BOTH", all)),
    scalar("ltrim", &[Text, Optional(&Text)], |call| trim(call, true, false))
        .spelled(|it, all| trim_name(it, "LEADING", all)),
    scalar("rtrim", &[Text, Optional(&Text)], |call| trim(call, false, true))
        .spelled(|it, all| trim_name(it, "TRAILING", all)),
    scalar("btrim", &[Text, Optional(&Text)], |mut call| {
        call.arguments.reverse();
        trim(call, true, true)
    }),
    scalar("lpad", &[Any, Int, TextOr(" ")], |call| pad(call, true)),
    scalar("rpad", &[Any, Int, TextOr(" ")], |call| pad(call, false)),
    scalar("replace", &[Text, Text, TextOr("")], |call| {
        call.try_text::<(Str, Str, Str)>(|(text, old, new), out| {
            if old.is_empty() {
                out.push_str(text);
                return Ok(());
            }
            for (index, part) in text.split(old).enumerate() {
                out.extend([if index == 0 { "" } else { new }, part]);
                check_text_size(out.len())?;
            }
            Ok(())
        })
    }),
    scalar("translate", &[Text, Text, Text], |call| call.delegate(unicode::translate(), Utf8)),
    scalar("repeat", &[Text, Int], |call| {
        call.try_text::<(Str, i32)>(|(text, times), out| repeat(text, times, out))
    }),
    scalar("space", &[Int], |call| call.try_text::<i32>(|times, out| repeat(" ", times, out))),
    scalar("reverse", &[Any], |call| match call.type_of(0) {
        DataType::List(_) => arrays::reverse(call),
        _ => not_binary(call)?.text::<Str>(|text, out| out.extend(text.chars().rev())),
    }),
    scalar("contains", &[Text, Text], |call| {
        call.map::<(Str, Str), bool>(Boolean, |(a, b)| Ok(Some(a.contains(b))))
    }),
    scalar("startswith", &[Text, Text], |call| {
        call.map::<(Str, Str), bool>(Boolean, |(a, b)| Ok(Some(a.starts_with(b))))
    }),
    scalar("endswith", &[Text, Text], |call| {
        call.map::<(Str, Str), bool>(Boolean, |(a, b)| Ok(Some(a.ends_with(b))))
    }),
    scalar("instr", &[Text, Text], |call| {
        call.map::<(Str, Str), i32>(Int32, |(text, part)| Ok(Some(locate(part, text, 1))))
    }),
    scalar("locate, position", &[Text, Text, IntOr(1)], |mut call| {
        // A null start finds nothing, rather than giving null.
        let start = call.arguments.remove(2);
        call.arguments.push(super::conditional::first_not_null(vec![start, Typed::literal(0)])?);
        call.map::<(Str, Str, i32), i32>(Int32, |(part, text, start)| Ok(Some(locate(part, text, start))))
    }),
    scalar("split_part", &[Text, Text, Int], |call| {
        call.try_text::<(Str, Str, i32)>(|(text, separator, number), out| {
            split_part(text, separator, number).map(|part| out.push_str(part))
        })
    }),
    scalar("substring_index", &[Text, Text, Int], |call| call.delegate(unicode::substr_index(), Utf8)),
    scalar("ascii", &[Text], |call| {
        call.map::<Str, i32>(Int32, |text| Ok(Some(text.chars().next().map_or(0, |it| it as i32))))
    }),
    scalar("char, chr", &[Long], |call| {
        call.text::<i64>(|code, out| out.extend((code >= 0).then_some(char::from(code as u8))))
    }),
    scalar("base64", &[Binary], |call| call.kernel(Utf8, to_base64)),
    scalar("unbase64", &[Binary], |call| call.kernel(DataType::Binary, from_base64)),
    scalar("url_encode", &[Text], |call| call.delegate(url::url_encode(), Utf8)),
    scalar("url_decode", &[Text], |call| call.delegate(url::url_decode(), Utf8)),
    scalar("uuid", &[], |call| Ok(Placeholder::Uuid(call.site).call())).random(),
];

fn length(text: &str) -> i32 {
    text.chars().count() as i32
}

/// The byte at which the character with this index starts, kept within the text.
pub(super) fn offset(text: &str, index: i32) -> usize {
    text.char_indices().nth(index.max(0) as usize).map_or(text.len(), |(offset, _)| offset)
}

/// Spark's version of the function works on bytes too, and then gives bytes.
fn not_binary(call: Call) -> Result<Call> {
    if call.type_of(0) == DataType::Binary {
        Err(call.unsupported("of BINARY"))
    } else {
        call.coerce(0, Text)
    }
}

fn octet_length(call: Call) -> Result<Typed> {
    let call = if call.type_of(0) == DataType::Binary { call } else { call.coerce(0, Text)? };
    call.kernel(Int32, |arguments| Ok(arrow::compute::kernels::length::length(&arguments.array(0)?)?))
}

fn capitalize(text: &str, out: &mut String) {
    let mut starts_word = true;
    for character in text.chars() {
        if starts_word {
            // Title case differs from upper case where one letter becomes several: ß becomes Ss.
            let mut capitals = character.to_uppercase();
            out.extend(capitals.next());
            out.extend(capitals.flat_map(char::to_lowercase));
        } else {
            out.extend(character.to_lowercase());
        }
        starts_word = character == ' ';
    }
}

fn concat(mut call: Call) -> Result<Typed> {
    if call.arguments.iter().any(|argument| matches!(argument.data_type, DataType::List(_))) {
        return arrays::join_arrays(call);
    }
    if !call.arguments.is_empty()
        && call.arguments.iter().all(|argument| argument.data_type == DataType::Binary)
    {
        return Err(call.unsupported("of BINARY"));
    }
    for index in 0..call.arguments.len() {
        call = call.coerce(index, Text)?;
    }
    call.kernel(Utf8, |arguments| {
        let parts = (0..arguments.values().len()).map(|index| <Str as rows::Input>::reader(arguments, index));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        rows::text::<rows::RowNumber>(arguments, |row, out| {
            out.extend(parts.iter().map(|part| <Str as rows::Input>::get(part, row)));
            Ok(true)
        })
    })
}

/// Passes over nulls, and takes the elements of arrays one by one.
fn join_with_separator(arguments: &Arguments) -> Result<ArrayRef> {
    let (separators, mut columns) = (arguments.array(0)?, Vec::new());
    for column in arguments.arrays_from(1)? {
        let lists = column.data_type().is_nested().then(|| Lists::of(&column)).transpose()?;
        columns.push((lists.as_ref().map_or(column, |lists| lists.elements.clone()), lists));
    }
    let (mut joined, mut text) = (StringBuilder::new(), String::new());
    for (row, separator) in separators.as_string::<i32>().iter().enumerate() {
        let Some(separator) = separator else {
            joined.append_null();
            continue;
        };
        let parts = columns.iter().flat_map(|(texts, lists)| {
            let range = lists.as_ref().map_or(row..row + 1, |lists| lists.range(row).unwrap_or_default());
            range.filter(|index| texts.is_valid(*index)).map(|index| texts.as_string::<i32>().value(index))
        });
        text.clear();
        text.extend(itertools::Itertools::intersperse(parts, separator));
        rows::append_text(&mut joined, &text)?;
    }
    Ok(std::sync::Arc::new(joined.finish()))
}

/// A negative `start` counts from the end.
fn substring(text: &str, start: i32, count: i32) -> &str {
    let first = if start < 0 { length(text) + start } else { (start - 1).max(0) };
    let rest = &text[offset(text, first)..];
    let wanted = count.saturating_add(first.min(0));
    if wanted as usize >= rest.len() && wanted >= 0 { rest } else { &rest[..offset(rest, wanted)] }
}

/// [`substring`], counting bytes.
fn part_of_bytes(arguments: &Arguments) -> Result<ArrayRef> {
    let [values, starts, counts] = [arguments.array(0)?, arguments.array(1)?, arguments.array(2)?];
    let (starts, counts) = (starts.as_primitive::<Int32Type>(), counts.as_primitive::<Int32Type>());
    let parts = values.as_binary::<i32>().iter().zip(starts).zip(counts).map(|((bytes, start), count)| {
        let (bytes, start, count) = (bytes?, i64::from(start?), i64::from(count?));
        let length = bytes.len() as i64;
        let first = if start < 0 { length + start } else { (start - 1).max(0) };
        let [from, to] = [first, first + count].map(|at| at.clamp(0, length) as usize);
        Some(&bytes[from..to.max(from)])
    });
    Ok(std::sync::Arc::new(parts.collect::<BinaryArray>()))
}

/// The arguments are the characters to remove, if they are not just the space, then the text.
fn trim(mut call: Call, start: bool, end: bool) -> Result<Typed> {
    if call.arguments.len() == 1 {
        call.arguments.insert(0, Typed::literal(" "));
    }
    call.text::<(Str, Str)>(move |(unwanted, text), out| {
        let is_unwanted = |character| unwanted.contains(character);
        let text = if start { text.trim_start_matches(is_unwanted) } else { text };
        out.push_str(if end { text.trim_end_matches(is_unwanted) } else { text })
    })
}

fn trim_name(name: &str, side: &str, arguments: &[&str]) -> String {
    match arguments {
        [unwanted, text] => format!("TRIM({side} {unwanted} FROM {text})"),
        _ => format!("{name}({})", arguments.concat()),
    }
}

fn pad(call: Call, on_left: bool) -> Result<Typed> {
    not_binary(call)?.try_text::<(Str, i32, Str)>(move |(text, width, filler), out| {
        let text = &text[..offset(text, width)];
        let missing = (width.max(0) - length(text)) as usize;
        check_text_size(missing.saturating_mul(filler.len().min(4)))?;
        let (before, after) = if on_left { ("", text) } else { (text, "") };
        out.push_str(before);
        out.extend(filler.chars().cycle().take(missing));
        out.push_str(after);
        Ok(())
    })
}

fn repeat(text: &str, times: i32, out: &mut String) -> Result<()> {
    let times = if text.is_empty() { 0 } else { times.max(0) as usize };
    check_text_size(text.len().saturating_mul(times))?;
    out.extend(std::iter::repeat_n(text, times));
    Ok(())
}

/// Zero if `part` is not there.
fn locate(part: &str, text: &str, start: i32) -> i32 {
    if start < 1 || part.is_empty() {
        return i32::from(start >= 1);
    }
    let rest = &text[offset(text, start - 1)..];
    rest.find(part).map_or(0, |found| start + length(&rest[..found]))
}

fn split_part<'a>(text: &'a str, separator: &str, number: i32) -> Result<&'a str> {
    let distance = number.unsigned_abs() as usize;
    let part = match number {
        0 => return Err(Error::runtime("split_part counts from 1, so 0 is no index")),
        _ if separator.is_empty() => (distance == 1).then_some(text),
        1.. => text.split(separator).nth(distance - 1),
        _ => text
            .split(separator)
            .count()
            .checked_sub(distance)
            .and_then(|index| text.split(separator).nth(index)),
    };
    Ok(part.unwrap_or_default())
}

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// In MIME's lines of 76 characters.
fn to_base64(arguments: &Arguments) -> Result<ArrayRef> {
    let values = arguments.array(0)?;
    rows::text::<rows::RowNumber>(arguments, |row, out| {
        for (index, line) in values.as_binary::<i32>().value(row).chunks(57).enumerate() {
            out.push_str(if index == 0 { "" } else { "\r\n" });
            BASE64.encode_string(line, out);
        }
        Ok(true)
    })
}

/// As in MIME, characters outside the alphabet are passed over.
fn from_base64(arguments: &Arguments) -> Result<ArrayRef> {
    let (mut decoded, mut digits, mut bytes) = (BinaryBuilder::new(), Vec::new(), Vec::new());
    for text in arguments.array(0)?.as_binary::<i32>() {
        digits.clear();
        bytes.clear();
        digits.extend(
            text.unwrap_or_default().iter().filter(|it| it.is_ascii_alphanumeric() || b"+/=".contains(it)),
        );
        BASE64
            .decode_vec(&digits, &mut bytes)
            .map_err(|error| Error::runtime(format!("invalid base64: {error}")))?;
        decoded.append_option(text.map(|_| &bytes));
    }
    Ok(std::sync::Arc::new(decoded.finish()))
}
