//! CSV as Spark reads and writes it, for files and for `from_csv` and `to_csv` alike.

mod column;
mod record;
mod write;

use itertools::Itertools;

pub use column::{Column, Spellings, infer_type};
pub use record::{Record, Syntax};
pub use write::Writer;

use crate::{Error, Result};

/// How to read what Spark misreads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    /// Just as Spark does.
    Spark,
    /// As the program that saved it meant: `""` inside quotes is a quote, `nan` is a number, and `12,5` is not 125.
    Forgiving,
}

/// The separator, if the user gave one.
fn separator<'a>(option: impl Fn(&str) -> Option<&'a str>) -> Result<Option<String>> {
    match option("sep").or(option("delimiter")) {
        Some("") => Err(Error::analysis("the option `sep` cannot be empty; give one or more characters")),
        given => Ok(given.map(|text| text.split(r"\\").map(|part| part.replace(r"\t", "\t")).join(r"\"))),
    }
}

/// An option that is one character. Spark takes an empty one to mean U+0000.
fn character<'a>(option: impl Fn(&str) -> Option<&'a str>, name: &str, default: char) -> Result<char> {
    let Some(text) = option(name) else { return Ok(default) };
    let wrong = |_| Error::analysis(format!("the option `{name}` must be one character, not '{text}'"));
    Ok(text.chars().at_most_one().map_err(wrong)?.unwrap_or('\0'))
}
