//! Reads the text of fields as typed values.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, BooleanBuilder, PrimitiveBuilder, StringBuilder};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, DurationMicrosecondType, Field, Float32Type,
    Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, IntervalUnit, IntervalYearMonthType,
    TimestampMicrosecondType,
};

use super::Manner;
use crate::cast::{parse_day_time, parse_decimal, parse_float, parse_year_month};
use crate::datetime::{Formats, TimeZone};
use crate::json::flag;
use crate::types::{decimal_type_of, timestamp, type_ddl};
use crate::{Error, Result};

/// The options that say how values are written.
pub struct Spellings {
    formats: Formats,
    prefers_date: bool,
    manner: Manner,
    null: String,
    /// What `""` stands for.
    empty: String,
    /// The file's words for NaN and the infinities, each with the one that [`parse_float`] knows.
    special_floats: [(String, &'static str); 3],
}

impl Spellings {
    /// The options that it looks up, besides those of [`Formats`].
    pub const OPTIONS: [&str; 6] =
        ["nullValue", "emptyValue", "nanValue", "positiveInf", "negativeInf", "preferDate"];

    /// `option` looks up an option by name; `zone` is the session's.
    pub fn new<'a>(
        option: impl Fn(&str) -> Option<&'a str>,
        zone: &TimeZone,
        manner: Manner,
    ) -> Result<Self> {
        let text = |name, default| option(name).unwrap_or(default).to_owned();
        Ok(Self {
            formats: Formats::for_parsing(&option, zone)?,
            prefers_date: flag("preferDate", option("preferDate"), true)?,
            manner,
            null: text("nullValue", ""),
            empty: text("emptyValue", ""),
            special_floats: [("nanValue", "NaN"), ("positiveInf", "Inf"), ("negativeInf", "-Inf")]
                .map(|(name, usual)| (text(name, usual), usual)),
        })
    }

    /// The text of a field's value, or `None` if that is null.
    #[inline]
    pub fn value<'a>(&'a self, field: Option<&'a str>) -> Option<&'a str> {
        field.map(|text| if text.is_empty() { &self.empty } else { text }).filter(|text| *text != self.null)
    }

    /// An empty column. If it `is_exact`, a date must be nothing more: Spark passes over any text after it.
    pub fn column(&self, field: &Field, is_exact: bool) -> Result<Box<dyn Column + '_>> {
        let (to, formats) = (field.data_type(), &self.formats);
        Ok(match *to {
            DataType::Utf8 => Box::new(StringBuilder::new()),
            DataType::Binary => Box::new(BinaryBuilder::new()),
            DataType::Boolean => Box::new(BooleanBuilder::new()),
            DataType::Int8 => parsed::<Int8Type>(to, |text| text.parse().ok()),
            DataType::Int16 => parsed::<Int16Type>(to, |text| text.parse().ok()),
            DataType::Int32 => parsed::<Int32Type>(to, |text| text.parse().ok()),
            DataType::Int64 => parsed::<Int64Type>(to, |text| text.parse().ok()),
            DataType::Float32 => parsed::<Float32Type>(to, |text| parse_float(self.float_text(text)?)),
            DataType::Float64 => parsed::<Float64Type>(to, |text| parse_float(self.float_text(text)?)),
            DataType::Decimal128(precision, scale) => parsed::<Decimal128Type>(to, move |text| {
                parse_decimal(text, precision, scale)
                    .or_else(|| parse_decimal(&self.ungrouped(text)?, precision, scale))
            }),
            DataType::Date32 if is_exact => parsed::<Date32Type>(to, |text| {
                formats.parse_date(text).filter(|_| formats.is_date(text.trim()))
            }),
            DataType::Date32 => parsed::<Date32Type>(to, |text| formats.parse_date(text)),
            DataType::Timestamp(_, Some(_)) => {
                parsed::<TimestampMicrosecondType>(to, |text| formats.parse_timestamp(text))
            }
            DataType::Timestamp(_, None) => {
                parsed::<TimestampMicrosecondType>(to, |text| formats.parse_timestamp_ntz(text))
            }
            DataType::Duration(_) => parsed::<DurationMicrosecondType>(to, parse_day_time),
            DataType::Interval(IntervalUnit::YearMonth) => {
                parsed::<IntervalYearMonthType>(to, parse_year_month)
            }
            _ => {
                return Err(Error::analysis(format!(
                    "CSV cannot hold `{}`, which is {}; read it as a STRING, and take that apart with from_json or split",
                    field.name(),
                    type_ddl(to)
                )));
            }
        })
    }

    /// The narrowest type of which `text` is a value.
    pub fn type_of(&self, text: &str) -> DataType {
        let found = infer_type(self.float_text(text).unwrap_or(text), &self.formats, self.prefers_date);
        if found.is_floating() && self.float_text(text).is_none() { DataType::Utf8 } else { found }
    }

    /// What [`parse_float`] is to read. Unlike a cast, Spark's CSV minds the letter case of the special values.
    fn float_text<'a>(&self, text: &'a str) -> Option<&'a str> {
        let text = self.special_floats.iter().find(|(word, _)| word == text).map_or(text, |(_, usual)| usual);
        let is_spelled_well = || {
            let word = text.trim().trim_start_matches(['+', '-']);
            !word.starts_with(char::is_alphabetic) || ["NaN", "Inf", "Infinity"].contains(&word)
        };
        (self.manner == Manner::Forgiving || is_spelled_well()).then_some(text)
    }

    /// A number without the commas between its thousands.
    fn ungrouped(&self, text: &str) -> Option<String> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let is_grouped =
            whole.rsplit_once(',').is_some_and(|(_, last)| last.len() == 3) && !fraction.contains(',');
        (is_grouped || self.manner == Manner::Spark).then(|| text.replace(',', ""))
    }
}

/// The values of one column in the batch that is being filled.
pub trait Column {
    /// Adds a row. Text that is no value of the column's type gives a null, and false.
    fn push(&mut self, text: Option<&str>) -> bool;

    /// Hands over the rows, leaving the column empty.
    fn finish(&mut self) -> ArrayRef;
}

fn parse_boolean(text: &str) -> Option<bool> {
    text.eq_ignore_ascii_case("true")
        .then_some(true)
        .or_else(|| text.eq_ignore_ascii_case("false").then_some(false))
}

/// The narrowest type of which `text` is a value.
pub fn infer_type(text: &str, formats: &Formats, prefers_date: bool) -> DataType {
    if let Ok(value) = text.parse::<i64>() {
        return if i32::try_from(value).is_ok() { DataType::Int32 } else { DataType::Int64 };
    }
    match decimal_type_of(text) {
        Some(whole @ DataType::Decimal128(_, 0)) => whole,
        _ if parse_float::<f64>(text).is_some() => DataType::Float64,
        _ if prefers_date && formats.is_date(text) => DataType::Date32,
        _ if formats.parse_timestamp(text).is_some() => timestamp(),
        _ if parse_boolean(text).is_some() => DataType::Boolean,
        _ => DataType::Utf8,
    }
}

fn parsed<'a, T: ArrowPrimitiveType>(
    to: &DataType,
    parse: impl Fn(&str) -> Option<T::Native> + 'a,
) -> Box<dyn Column + 'a> {
    Box::new(Parsed { values: PrimitiveBuilder::<T>::new().with_data_type(to.clone()), parse })
}

struct Parsed<T: ArrowPrimitiveType, Parse> {
    values: PrimitiveBuilder<T>,
    parse: Parse,
}

impl<T: ArrowPrimitiveType, Parse: Fn(&str) -> Option<T::Native>> Column for Parsed<T, Parse> {
    fn push(&mut self, text: Option<&str>) -> bool {
        let value = text.and_then(&self.parse);
        self.values.append_option(value);
        value.is_some() || text.is_none()
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(self.values.finish())
    }
}

impl Column for BooleanBuilder {
    fn push(&mut self, text: Option<&str>) -> bool {
        let value = text.and_then(parse_boolean);
        self.append_option(value);
        value.is_some() || text.is_none()
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(Self::finish(self))
    }
}

impl Column for StringBuilder {
    fn push(&mut self, text: Option<&str>) -> bool {
        self.append_option(text);
        true
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(Self::finish(self))
    }
}

impl Column for BinaryBuilder {
    fn push(&mut self, text: Option<&str>) -> bool {
        self.append_option(text);
        true
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(Self::finish(self))
    }
}
