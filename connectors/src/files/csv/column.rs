//! Reads the text of fields as typed values.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, BooleanBuilder, PrimitiveBuilder, StringBuilder};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, DurationMicrosecondType, Field, Float32Type,
    Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, IntervalUnit, IntervalYearMonthType,
    TimestampMicrosecondType,
};
use tailrace_engine::connector::OptionReader;
use tailrace_engine::{Error, Result};
use tailrace_sql::cast::{parse_day_time, parse_decimal, parse_float, parse_year_month};
use tailrace_sql::datetime::{Formats, TimeZone};
use tailrace_sql::types::type_ddl;

use crate::files::reader::take_options;

/// The options that say how values are written.
pub(super) struct Spellings {
    pub(super) formats: Formats,
    null: String,
    /// What `""` stands for.
    empty: String,
    /// The file's words for NaN and the infinities, each with the one that [`parse_float`] knows.
    special_floats: [(String, &'static str); 3],
}

impl Spellings {
    pub(super) fn new(options: &mut OptionReader<'_>, zone: &TimeZone) -> Result<Self> {
        let formats = Formats::for_parsing(take_options(options, &Formats::OPTIONS), zone)?;
        let mut text = |name, default| options.text(name).unwrap_or(default).to_owned();
        Ok(Self {
            formats,
            null: text("nullValue", ""),
            empty: text("emptyValue", ""),
            special_floats: [("nanValue", "NaN"), ("positiveInf", "Inf"), ("negativeInf", "-Inf")]
                .map(|(name, usual)| (text(name, usual), usual)),
        })
    }

    /// The text of a field's value, or `None` if that is null.
    #[inline]
    pub(super) fn value<'a>(&'a self, field: Option<&'a str>) -> Option<&'a str> {
        field.map(|text| if text.is_empty() { &self.empty } else { text }).filter(|text| *text != self.null)
    }

    pub(super) fn usual_float<'a>(&self, text: &'a str) -> &'a str {
        self.special_floats.iter().find(|(word, _)| word == text).map_or(text, |(_, usual)| usual)
    }
}

/// The values of one column in the batch that is being filled.
pub(super) trait Column {
    /// Adds a row. Text that is no value of the column's type gives a null, and false.
    fn push(&mut self, text: Option<&str>) -> bool;

    /// Hands over the rows, leaving the column empty.
    fn finish(&mut self) -> ArrayRef;
}

/// If it `is_exact`, a date must be nothing more. Spark passes over a time or any other text after it.
pub(super) fn for_field<'a>(
    field: &Field,
    spellings: &'a Spellings,
    is_exact: bool,
) -> Result<Box<dyn Column + 'a>> {
    let (to, formats) = (field.data_type(), &spellings.formats);
    Ok(match *to {
        DataType::Utf8 => Box::new(StringBuilder::new()),
        DataType::Binary => Box::new(BinaryBuilder::new()),
        DataType::Boolean => Box::new(BooleanBuilder::new()),
        DataType::Int8 => parsed::<Int8Type>(to, |text| text.parse().ok()),
        DataType::Int16 => parsed::<Int16Type>(to, |text| text.parse().ok()),
        DataType::Int32 => parsed::<Int32Type>(to, |text| text.parse().ok()),
        DataType::Int64 => parsed::<Int64Type>(to, |text| text.parse().ok()),
        DataType::Float32 => parsed::<Float32Type>(to, |text| parse_float(spellings.usual_float(text))),
        DataType::Float64 => parsed::<Float64Type>(to, |text| parse_float(spellings.usual_float(text))),
        DataType::Decimal128(precision, scale) => parsed::<Decimal128Type>(to, move |text| {
            parse_decimal(text, precision, scale)
                .or_else(|| parse_decimal(&ungrouped(text)?, precision, scale))
        }),
        DataType::Date32 if is_exact => {
            parsed::<Date32Type>(to, |text| formats.parse_date(text).filter(|_| formats.is_date(text.trim())))
        }
        DataType::Date32 => parsed::<Date32Type>(to, |text| formats.parse_date(text)),
        DataType::Timestamp(_, Some(_)) => {
            parsed::<TimestampMicrosecondType>(to, |text| formats.parse_timestamp(text))
        }
        DataType::Timestamp(_, None) => {
            parsed::<TimestampMicrosecondType>(to, |text| formats.parse_timestamp_ntz(text))
        }
        DataType::Duration(_) => parsed::<DurationMicrosecondType>(to, parse_day_time),
        DataType::Interval(IntervalUnit::YearMonth) => parsed::<IntervalYearMonthType>(to, parse_year_month),
        _ => {
            return Err(Error::invalid(format!(
                "CSV cannot hold `{}`, which is {}; read it as a STRING, and take that apart with from_json or split",
                field.name(),
                type_ddl(to)
            )));
        }
    })
}

pub(super) fn parse_boolean(text: &str) -> Option<bool> {
    text.eq_ignore_ascii_case("true")
        .then_some(true)
        .or_else(|| text.eq_ignore_ascii_case("false").then_some(false))
}

/// A number without the commas between its thousands. `None` for any other use of commas, as in `12,5`.
fn ungrouped(text: &str) -> Option<String> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let last_group = whole.rsplit_once(',')?.1;
    (last_group.len() == 3 && !fraction.contains(',')).then(|| text.replace(',', ""))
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
