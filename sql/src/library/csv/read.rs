//! Cuts lines into fields, and reads those as typed values.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, PrimitiveArray, StringArray, StringBuilder, StructArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Fields, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, TimestampMicrosecondType,
};

use super::{Syntax, flag};
use crate::cast::{CastMode, cast, parse_decimal, parse_float};
use crate::datetime::{Formats, TimeZone};
use crate::json::ParseMode;
use crate::library::options::Options;
use crate::{Error, Result, types};

pub(super) struct Reader {
    syntax: Syntax,
    formats: Formats,
    fails_fast: bool,
    prefers_date: bool,
    corrupt_column: String,
}

impl Reader {
    pub(super) const OPTIONS: &[&str] = &["mode", "columnNameOfCorruptRecord", "preferDate"];

    pub(super) fn new(options: &Options, zone: &TimeZone) -> Result<Self> {
        let mode = options.get("mode").map(ParseMode::parse).transpose()?;
        if mode == Some(ParseMode::DropMalformed) {
            return Err(Error::analysis(
                "a function cannot drop rows, so its `mode` is PERMISSIVE or FAILFAST",
            ));
        }
        Ok(Self {
            syntax: Syntax::new(options, false)?,
            formats: Formats::for_parsing(|name| options.get(name), zone)?,
            fails_fast: mode == Some(ParseMode::FailFast),
            prefers_date: flag(options, "preferDate", true)?,
            corrupt_column: options.get("columnNameOfCorruptRecord").unwrap_or("_corrupt_record").to_owned(),
        })
    }

    pub(super) fn read(&self, lines: &StringArray, fields: &Fields) -> Result<ArrayRef> {
        let corrupt = fields.find(&self.corrupt_column);
        let data_fields = fields.iter().filter(|field| *field.name() != self.corrupt_column);
        let (texts, mut is_malformed) = self.cut(lines, data_fields.clone().count());
        let mut columns = Vec::new();
        for (texts, field) in texts.iter().zip(data_fields) {
            let values = self.typed(texts, field.data_type())?;
            for (row, is_malformed) in is_malformed.iter_mut().enumerate() {
                *is_malformed |= values.is_null(row) && texts.is_valid(row);
            }
            columns.push(values);
        }
        let malformed: StringArray =
            lines.iter().zip(is_malformed).map(|(line, is_bad)| line.filter(|_| is_bad)).collect();
        if self.fails_fast
            && let Some(line) = malformed.iter().flatten().next()
        {
            return Err(Error::runtime(format!(
                "'{line:.100}' does not fit the schema of from_csv, whose mode is FAILFAST"
            )));
        }
        match corrupt {
            Some((index, field)) if *field.data_type() == DataType::Utf8 => {
                columns.insert(index, Arc::new(malformed))
            }
            Some(_) => return Err(Error::analysis(format!("`{}` must be a STRING", self.corrupt_column))),
            None => {}
        }
        Ok(Arc::new(StructArray::try_new_with_length(
            fields.clone(),
            columns,
            lines.nulls().cloned(),
            lines.len(),
        )?))
    }

    /// The texts of each column, and for each line whether it has too few or too many.
    fn cut(&self, lines: &StringArray, count: usize) -> (Vec<StringArray>, Vec<bool>) {
        let mut columns: Vec<_> = (0..count).map(|_| StringBuilder::with_capacity(lines.len(), 0)).collect();
        let add_line = |line: Option<&str>| {
            let (mut fields, mut is_short) = (self.fields(line), false);
            for column in &mut columns {
                let field = fields.next();
                is_short |= field.is_none();
                column.append_option(field.flatten());
            }
            is_short || fields.next().is_some()
        };
        let is_malformed = lines.iter().map(add_line).collect();
        (columns.iter_mut().map(StringBuilder::finish).collect(), is_malformed)
    }

    /// Each field, or `None` for one that is null.
    fn fields<'a>(&'a self, mut rest: Option<&'a str>) -> impl Iterator<Item = Option<Cow<'a, str>>> {
        std::iter::from_fn(move || {
            let (field, after) = self.first_field(rest?);
            rest = after;
            Some(field.filter(|text| *text != self.syntax.null))
        })
    }

    /// The field, unless it is empty and has no quotes, and what follows its separator.
    fn first_field<'a>(&self, text: &'a str) -> (Option<Cow<'a, str>>, Option<&'a str>) {
        let (plain, rest) = self.until_separator(text);
        let plain = self.syntax.trim(plain);
        if plain.starts_with(self.syntax.quote)
            && let Some((_, inside)) = text.split_once(self.syntax.quote)
        {
            let (value, rest) = self.quoted(inside);
            return (Some(value.into()), rest);
        }
        ((!plain.is_empty()).then_some(plain.into()), rest)
    }

    fn until_separator<'a>(&self, text: &'a str) -> (&'a str, Option<&'a str>) {
        text.split_once(&self.syntax.separator).map_or((text, None), |(field, rest)| (field, Some(rest)))
    }

    /// Reads a field from after its opening quote.
    fn quoted<'a>(&self, text: &'a str) -> (String, Option<&'a str>) {
        let Syntax { quote, escape, .. } = self.syntax;
        let (mut value, mut characters) = (String::new(), text.chars());
        while let Some(character) = characters.next() {
            if character == escape && characters.as_str().starts_with([quote, escape]) {
                value.extend(characters.next());
            } else if character == quote {
                let (stray, rest) = self.until_separator(characters.as_str());
                // Quotes that do not end the field are part of its value.
                let is_closed = stray.chars().all(|it| it <= ' ');
                return (if is_closed { value } else { format!("{quote}{value}{quote}{stray}") }, rest);
            } else {
                value.push(character);
            }
        }
        (value, None)
    }

    /// Null where a text is no value of the type.
    fn typed(&self, texts: &StringArray, to: &DataType) -> Result<ArrayRef> {
        let formats = &self.formats;
        Ok(match *to {
            DataType::Boolean => {
                Arc::new(texts.iter().map(|text| parse_boolean(text?)).collect::<BooleanArray>())
            }
            DataType::Int8 => parsed::<Int8Type>(texts, to, |text| text.parse().ok()),
            DataType::Int16 => parsed::<Int16Type>(texts, to, |text| text.parse().ok()),
            DataType::Int32 => parsed::<Int32Type>(texts, to, |text| text.parse().ok()),
            DataType::Int64 => parsed::<Int64Type>(texts, to, |text| text.parse().ok()),
            DataType::Float32 => parsed::<Float32Type>(texts, to, parse_real),
            DataType::Float64 => parsed::<Float64Type>(texts, to, parse_real),
            DataType::Decimal128(precision, scale) => parsed::<Decimal128Type>(texts, to, |text| {
                parse_decimal(&text.replace(',', ""), precision, scale)
            }),
            DataType::Date32 => parsed::<Date32Type>(texts, to, |text| formats.parse_date(text)),
            DataType::Timestamp(_, Some(_)) => {
                parsed::<TimestampMicrosecondType>(texts, to, |text| formats.parse_timestamp(text))
            }
            DataType::Timestamp(_, None) => {
                parsed::<TimestampMicrosecondType>(texts, to, |text| formats.parse_timestamp_ntz(text))
            }
            _ if to.is_nested() => {
                return Err(Error::analysis(format!("CSV cannot hold {}", types::type_ddl(to))));
            }
            _ => cast(&(Arc::new(texts.clone()) as ArrayRef), to, CastMode::Try, formats.zone())?,
        })
    }

    pub(super) fn infer(&self, line: &str) -> DataType {
        let types = self
            .fields(Some(line))
            .map(|field| field.map_or(DataType::Utf8, |text| self.narrowest_type(&text)));
        types::struct_of(types.enumerate().map(|(index, data_type)| (format!("_c{index}"), data_type)))
    }

    fn narrowest_type(&self, text: &str) -> DataType {
        match types::decimal_type_of(text) {
            _ if text.parse::<i32>().is_ok() => DataType::Int32,
            _ if text.parse::<i64>().is_ok() => DataType::Int64,
            Some(whole @ DataType::Decimal128(_, 0)) => whole,
            _ if parse_real::<f64>(text).is_some() => DataType::Float64,
            _ if self.prefers_date && self.formats.is_date(text) => DataType::Date32,
            _ if self.formats.parse_timestamp(text).is_some() => types::timestamp(),
            _ if parse_boolean(text).is_some() => DataType::Boolean,
            _ => DataType::Utf8,
        }
    }
}

/// Unlike a cast, it minds the letter case of the words for special values.
fn parse_real<Float: FromStr>(text: &str) -> Option<Float> {
    let word = text.trim().trim_start_matches(['+', '-']);
    parse_float(text)
        .filter(|_| !word.starts_with(char::is_alphabetic) || ["NaN", "Inf", "Infinity"].contains(&word))
}

fn parse_boolean(text: &str) -> Option<bool> {
    [("true", true), ("false", false)]
        .into_iter()
        .find(|(word, _)| text.eq_ignore_ascii_case(word))
        .map(|(_, it)| it)
}

fn parsed<T: ArrowPrimitiveType>(
    texts: &StringArray,
    to: &DataType,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> ArrayRef {
    let values: PrimitiveArray<T> = texts.iter().map(|text| text.and_then(&parse)).collect();
    Arc::new(values.with_data_type(to.clone()))
}
