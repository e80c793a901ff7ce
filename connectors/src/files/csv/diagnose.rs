//! Says what is probably wrong with a CSV file that does not fit its schema, and which option mends it.

use arrow::datatypes::Field;
use tailrace_sql::display::shortened;
use tailrace_sql::types::type_ddl;

use crate::files::reader::format_hint;
use tailrace_sql::csv::Record;

/// What is odd about the first record of a file, given the names of the schema's columns.
pub(super) fn first_record(record: &Record, names: &[&str], is_header: bool) -> Option<String> {
    let same = |(found, name): &(&str, &&str)| found.trim().eq_ignore_ascii_case(name.trim());
    let pairs = || record.fields().zip(names);
    let shown = excerpt(record.raw());
    if !is_header {
        let is_names = record.width() == names.len() && pairs().all(|pair| same(&pair));
        return is_names
            .then(|| format!("{shown} is read as a row, but looks like a header; set 'header' to true"));
    }
    if let Some(remedy) = other_separator(record).filter(|_| record.width() == 1) {
        return Some(format!("the header {shown} is read as one name; {remedy}"));
    }
    if record.width() != names.len() {
        return Some(format!(
            "the header {shown} has {} of the schema's {} columns; if it is a title, skip it with 'skipRows', \
             and otherwise list every column of the file in the schema",
            record.width(),
            names.len()
        ));
    }
    // An inferred schema numbers the names that are empty or repeated.
    let is_renamed = |position: usize, (found, name): &(&str, &&str)| {
        name.strip_suffix(&position.to_string()).is_some_and(|stem| stem == "_c" || stem == *found)
    };
    let (position, (found, name)) =
        pairs().enumerate().find(|(i, pair)| !same(pair) && !is_renamed(*i, pair))?;
    Some(format!(
        "column {} is {} in the header and `{name}` in the schema. Columns are matched by position, \
         so list them in the file's order; with 'enforceSchema' false this is an error",
        position + 1,
        excerpt(found)
    ))
}

/// What to do about a first record that should be a header, and cannot be.
pub(super) fn foreign_header(record: &Record) -> String {
    let remedy = other_separator(record).filter(|_| record.width() == 1).unwrap_or_else(|| {
        "if it is a title, skip it with 'skipRows', and if it is a row, set 'header' to false".to_owned()
    });
    format!("the first line, {}, does not name the columns; {remedy}", excerpt(record.raw()))
}

pub(super) fn field_count(record: &Record, expected: usize) -> String {
    let remedy = other_separator(record).filter(|_| record.width() < expected).unwrap_or_else(|| {
        "check 'sep' and 'quote', and skip any lines above the header with 'skipRows'".to_owned()
    });
    let plural = if record.width() == 1 { "" } else { "s" };
    format!(
        "{} has {} field{plural} and the schema has {expected}; {remedy}",
        excerpt(record.raw()),
        record.width()
    )
}

pub(super) fn open_quote(is_multi_line: bool) -> &'static str {
    if is_multi_line {
        "a quote is never closed, so the rest of the file is one value; check 'quote' and 'escape'"
    } else {
        "a quote is not closed on its line; set 'multiLine' to true if values hold line breaks, \
         or 'escape' to \" if they end in a backslash"
    }
}

pub(super) fn bad_value(text: &str, field: &Field) -> String {
    let hint = match format_hint(field.data_type()) {
        _ if text.trim() != text => "; set 'ignoreLeadingWhiteSpace' and 'ignoreTrailingWhiteSpace' to true",
        _ if !text.contains(|c: char| c.is_ascii_digit()) => {
            "; if it stands for no value, set 'nullValue' to it"
        }
        "" => "; read the column as a STRING to convert it yourself",
        hint => hint,
    };
    format!(
        "the value {} of `{}` is not a valid {}{hint}",
        excerpt(text),
        field.name(),
        type_ddl(field.data_type())
    )
}

/// The remedy, if some field holds one of the usual separators.
pub(super) fn other_separator(record: &Record) -> Option<String> {
    let count =
        |separator: char| record.fields().map(|field| field.matches(separator).count()).sum::<usize>();
    let separator = [',', '|', '\t', ';'].into_iter().filter(|c| count(*c) > 0).max_by_key(|c| count(*c))?;
    Some(format!("set 'sep' to '{}' if that separates the fields", separator.escape_debug()))
}

fn excerpt(text: &str) -> String {
    format!("`{}`", shortened(text, 80).replace(char::is_control, " "))
}
