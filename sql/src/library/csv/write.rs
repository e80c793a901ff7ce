//! Spells the fields of structs, and joins them into lines.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Date32Type, TimestampMicrosecondType};

use super::{Syntax, flag};
use crate::Result;
use crate::cast::spell::{Speller, primitive};
use crate::datetime::{Formats, TimeZone};
use crate::library::kernel::Arguments;
use crate::library::number_formats::java_speller;
use crate::library::options::Options;
use crate::library::rows::{self, RowNumber};

pub(super) struct Writer {
    syntax: Syntax,
    formats: Formats,
    quotes_all: bool,
}

impl Writer {
    pub(super) const OPTIONS: &[&str] = &["quoteAll"];

    pub(super) fn new(options: &Options, zone: &TimeZone) -> Result<Self> {
        Ok(Self {
            syntax: Syntax::new(options, true)?,
            formats: Formats::for_formatting(|name| options.get(name), zone)?,
            quotes_all: flag(options, "quoteAll", false)?,
        })
    }

    pub(super) fn write(&self, arguments: &Arguments) -> Result<ArrayRef> {
        let (structs, mut value) = (arguments.array(0)?, String::new());
        let columns = structs.as_struct().columns();
        let spellers = columns.iter().map(|column| self.speller(column)).collect::<Result<Vec<_>>>()?;
        rows::text::<RowNumber>(arguments, |row, out| {
            for (index, (column, spell)) in columns.iter().zip(&spellers).enumerate() {
                out.push_str(if index == 0 { "" } else { &self.syntax.separator });
                if column.data_type().is_null() || column.is_null(row) {
                    self.push_field(&self.syntax.null, false, out);
                    continue;
                }
                value.clear();
                spell(row, &mut value);
                let text = self.syntax.trim(&value);
                // Unquoted, these would be read back as a null and as a comment.
                self.push_field(text, text.is_empty() || (index == 0 && text.starts_with('#')), out);
            }
            // Spark makes no line of a lone null.
            Ok(!out.is_empty())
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
            _ => java_speller(column, formats.zone())?,
        })
    }

    fn push_field(&self, text: &str, needs_quotes: bool, out: &mut String) {
        let Syntax { quote, escape, ref separator, .. } = self.syntax;
        if !(needs_quotes
            || self.quotes_all
            || text.contains([quote, '\n', '\r'])
            || text.contains(separator))
        {
            return out.push_str(text);
        }
        out.push(quote);
        for character in text.chars() {
            out.extend((character == quote || character == escape).then_some(escape));
            out.push(character);
        }
        out.push(quote);
    }
}
