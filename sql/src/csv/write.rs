//! Spells values, and joins them into lines, quoted and escaped as Spark does it.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, Date32Type, TimestampMicrosecondType};

use super::{character, separator};
use crate::Result;
use crate::cast::spell::{Speller, Style, java_speller, primitive, speller};
use crate::datetime::{Formats, TimeZone};
use crate::json::flag;

/// Writes lines.
pub struct Writer {
    separator: String,
    line_separator: String,
    quote: char,
    escape: char,
    escape_of_escape: char,
    comment: char,
    quote_all: bool,
    quotes_need_quoting: bool,
    trim_start: bool,
    trim_end: bool,
    null_value: String,
    empty_value: Option<String>,
    formats: Formats,
}

impl Writer {
    /// The options that it looks up, besides those of [`Syntax`](super::Syntax) and [`Formats`].
    pub const OPTIONS: [&str; 5] =
        ["charToEscapeQuoteEscaping", "quoteAll", "escapeQuotes", "nullValue", "emptyValue"];

    /// `option` looks up an option by name; `zone` is the session's. Each line ends with `line_separator`.
    pub fn new<'a>(
        option: impl Fn(&str) -> Option<&'a str>,
        zone: &TimeZone,
        line_separator: String,
    ) -> Result<Self> {
        let character = |name, default| character(&option, name, default);
        let flag = |name, default| flag(name, option(name), default);
        let escape = character("escape", '\\')?;
        Ok(Self {
            separator: separator(&option)?.unwrap_or_else(|| ",".into()),
            quote: character("quote", '"')?,
            escape,
            escape_of_escape: character("charToEscapeQuoteEscaping", escape)?,
            comment: character("comment", '#')?,
            line_separator,
            quote_all: flag("quoteAll", false)?,
            quotes_need_quoting: flag("escapeQuotes", true)?,
            trim_start: flag("ignoreLeadingWhiteSpace", true)?,
            trim_end: flag("ignoreTrailingWhiteSpace", true)?,
            null_value: option("nullValue").unwrap_or_default().to_owned(),
            empty_value: option("emptyValue").map(str::to_owned),
            formats: Formats::for_formatting(&option, zone)?,
        })
    }

    /// What appends the line of one row of these columns.
    pub fn lines_of<'a>(&'a self, columns: &'a [ArrayRef]) -> Result<impl FnMut(usize, &mut String)> {
        let spellers = columns.iter().map(|column| self.speller(column)).collect::<Result<Vec<_>>>()?;
        let mut text = String::new();
        Ok(move |row, out: &mut String| {
            for (position, (column, spell)) in columns.iter().zip(&spellers).enumerate() {
                text.clear();
                let has_value = !column.data_type().is_null() && column.is_valid(row);
                let value = has_value.then(|| spell(row, &mut text)).map(|()| text.as_str());
                self.push_field(value, position, out);
            }
            out.push_str(&self.line_separator);
        })
    }

    fn speller<'a>(&'a self, column: &'a ArrayRef) -> Result<Speller<'a>> {
        let formats = &self.formats;
        Ok(match column.data_type() {
            DataType::Date32 => primitive::<Date32Type>(column, |out, days| formats.format_date(days, out)),
            DataType::Timestamp(_, Some(_)) => {
                primitive::<TimestampMicrosecondType>(column, |out, time| formats.format_timestamp(time, out))
            }
            DataType::Timestamp(_, None) => primitive::<TimestampMicrosecondType>(column, |out, time| {
                formats.format_timestamp_ntz(time, out)
            }),
            DataType::Binary => speller(column, Style::Table, formats.zone())?,
            _ => java_speller(column, formats.zone())?,
        })
    }

    /// Appends a line of texts.
    pub fn push_line<'a>(&self, values: impl Iterator<Item = Option<&'a str>>, out: &mut String) {
        values.enumerate().for_each(|(column, value)| self.push_field(value, column, out));
        out.push_str(&self.line_separator);
    }

    fn push_field(&self, value: Option<&str>, column: usize, out: &mut String) {
        if column > 0 {
            out.push_str(&self.separator);
        }
        match (value.map(|text| self.trim(text)), &self.empty_value) {
            (None, _) => self.push_value(&self.null_value, column, out),
            (Some(""), None) => out.push_str("\"\""),
            (Some(""), Some(empty)) if empty == "\"\"" => out.push_str(empty),
            (Some(""), Some(empty)) => self.push_value(empty, column, out),
            (Some(text), _) => self.push_value(text, column, out),
        }
    }

    fn trim<'a>(&self, text: &'a str) -> &'a str {
        let text = if self.trim_start { text.trim_start_matches(|c| c <= ' ') } else { text };
        if self.trim_end { text.trim_end_matches(|c| c <= ' ') } else { text }
    }

    fn push_value(&self, text: &str, column: usize, out: &mut String) {
        if !self.needs_quotes(text, column) {
            return out.push_str(text);
        }
        out.push(self.quote);
        for character in text.chars() {
            if character == self.quote {
                out.push(self.escape);
            } else if character == self.escape {
                out.push(self.escape_of_escape);
            }
            out.push(character);
        }
        out.push(self.quote);
    }

    fn needs_quotes(&self, text: &str, column: usize) -> bool {
        let (separator, line_separator) = (self.separator.as_bytes(), self.line_separator.as_bytes());
        let bytes = text.as_bytes();
        let ends_field = |(at, &byte): (usize, &u8)| {
            let starts = |mark: &[u8]| mark.first() == Some(&byte) && bytes[at..].starts_with(mark);
            matches!(byte, b'\n' | b'\r') || starts(separator) || starts(line_separator)
        };
        self.quote_all
            || text.starts_with(self.quote)
            || (column == 0 && text.starts_with(self.comment))
            || (self.quotes_need_quoting && text.contains(self.quote))
            || bytes.iter().enumerate().any(ends_field)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Decimal128Array;

    use super::*;

    /// Each expected line is what Spark 4.3 wrote for these values.
    #[test]
    fn values_are_quoted_as_spark_quotes_them() {
        let values = ["#a", "", " p ", "x,y", "q\"r", "\"a", "b\\c", "l\nm", "b\\\"c", "#h"].map(Some);
        let line = |options: &[(&str, &str)]| {
            let option = |name: &str| options.iter().find(|it| it.0 == name).map(|it| it.1);
            let csv = Writer::new(option, &TimeZone::default(), "\n".into()).unwrap();
            let mut line = String::new();
            csv.push_line(values.into_iter().chain([None]), &mut line);
            line.replace('\n', "¶")
        };
        assert_eq!(line(&[]), r##""#a","",p,"x,y","q\"r","\"a",b\c,"l¶m","b\\\"c",#h,¶"##);
        assert_eq!(line(&[("escapeQuotes", "false")]), r##""#a","",p,"x,y",q"r,"\"a",b\c,"l¶m",b\"c,#h,¶"##);
        assert_eq!(line(&[("escape", "\"")]), r##""#a","",p,"x,y","q""r","""a",b\c,"l¶m","b\""c",#h,¶"##);
        assert_eq!(
            line(&[("quoteAll", "true")]),
            r##""#a","","p","x,y","q\"r","\"a","b\\c","l¶m","b\\\"c","#h",""¶"##
        );
        assert_eq!(
            line(&[("nullValue", "N,A"), ("emptyValue", "E"), ("charToEscapeQuoteEscaping", "^")]),
            r##""#a",E,p,"x,y","q\"r","\"a",b\c,"l¶m","b^\\"c",#h,"N,A"¶"##
        );
    }

    #[test]
    fn tiny_decimals_get_an_exponent() {
        let values = Decimal128Array::from(vec![10, -120, 0, 1000]).with_precision_and_scale(20, 9).unwrap();
        let (columns, mut lines) = ([Arc::new(values) as ArrayRef], String::new());
        let csv = Writer::new(|_| None, &TimeZone::default(), " ".into()).unwrap();
        let mut push_row = csv.lines_of(&columns).unwrap();
        (0..4).for_each(|row| push_row(row, &mut lines));
        assert_eq!(lines, "1.0E-8 -1.20E-7 0E-9 0.000001000 ");
    }
}
