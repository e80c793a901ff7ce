//! CSV files.

use arrow::datatypes::Schema;
use tailrace_engine::Result;
use tailrace_engine::connector::OptionReader;
use tailrace_sql::csv::{Syntax, Writer};
use tailrace_sql::datetime::{Formats, TimeZone};

use super::lines::{Lines, line_separator};
use crate::data_files::check_types;

pub(super) fn lines(schema: &Schema, options: &mut OptionReader<'_>, zone: &TimeZone) -> Result<Lines> {
    check_types("csv", schema, |data_type| !data_type.is_nested() && !data_type.is_null())?;
    let names = [&Syntax::OPTIONS[..], &Writer::OPTIONS, &Formats::OPTIONS].concat();
    let csv = Writer::new(options.lookup(&names), zone, line_separator(options)?)?;
    let mut header = String::new();
    if options.flag("header")?.unwrap_or(false) {
        csv.push_line(schema.fields().iter().map(|field| Some(field.name().as_str())), &mut header);
    }
    let is_word = |text: &&str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphabetic());
    let extension = options.parsed("extension", "letters, such as tsv", |text| Some(text).filter(is_word))?;
    Lines::new(extension.unwrap_or("csv"), header, options, move |rows, out| {
        let mut push_row = csv.lines_of(rows.columns())?;
        (0..rows.num_rows()).for_each(|row| push_row(row, out));
        Ok(())
    })
}
