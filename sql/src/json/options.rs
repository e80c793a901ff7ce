//! Spark's options for reading and writing JSON.
//!
//! Each constructor takes a function that looks up an option by name. Refusing names outside `NAMES` is left to
//! the caller, who may have options of its own.

use super::scanner::Syntax;
use crate::datetime::{Formats, TimeZone};
use crate::{Error, Result};

/// What becomes of a record that is malformed or holds a value of the wrong type: the option `mode`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum ParseMode {
    /// It is kept, with null for whatever could not be read.
    #[default]
    Permissive,
    /// It is left out.
    DropMalformed,
    /// It is an error.
    FailFast,
}

impl ParseMode {
    /// Reads the value of the option, in any letter case.
    pub fn parse(text: &str) -> Result<Self> {
        match text.to_ascii_uppercase().as_str() {
            "PERMISSIVE" => Ok(Self::Permissive),
            "DROPMALFORMED" => Ok(Self::DropMalformed),
            "FAILFAST" => Ok(Self::FailFast),
            _ => Err(Error::analysis(format!(
                "the option `mode` must be PERMISSIVE, DROPMALFORMED or FAILFAST, not '{text}'"
            ))),
        }
    }
}

/// How JSON is read.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ReadOptions {
    pub(super) syntax: Syntax,
    pub(super) formats: Formats,
    pub(super) mode: ParseMode,
    pub(super) corrupt_column: String,
    pub(super) primitives_as_string: bool,
    pub(super) prefers_decimal: bool,
    pub(super) infer_timestamp: bool,
    pub(super) drop_field_if_all_null: bool,
}

impl ReadOptions {
    /// The names of the options.
    pub const NAMES: &[&str] = &[
        "mode",
        "columnNameOfCorruptRecord",
        "dateFormat",
        "timestampFormat",
        "timestampNTZFormat",
        "timeZone",
        "allowComments",
        "allowUnquotedFieldNames",
        "allowSingleQuotes",
        "allowNumericLeadingZeros",
        "allowNonNumericNumbers",
        "allowBackslashEscapingAnyCharacter",
        "allowUnquotedControlChars",
        "primitivesAsString",
        "prefersDecimal",
        "inferTimestamp",
        "dropFieldIfAllNull",
    ];

    /// Reads the options through `option`. `zone` is the session's.
    pub fn new<'a>(option: impl Fn(&str) -> Option<&'a str>, zone: &TimeZone) -> Result<Self> {
        let flag = |name, default| flag(name, option(name), default);
        Ok(Self {
            syntax: Syntax {
                comments: flag("allowComments", false)?,
                unquoted_names: flag("allowUnquotedFieldNames", false)?,
                single_quotes: flag("allowSingleQuotes", true)?,
                leading_zeros: flag("allowNumericLeadingZeros", false)?,
                non_numeric_numbers: flag("allowNonNumericNumbers", true)?,
                any_escape: flag("allowBackslashEscapingAnyCharacter", false)?,
                control_characters: flag("allowUnquotedControlChars", false)?,
            },
            formats: Formats::for_parsing(&option, zone)?,
            mode: option("mode").map(ParseMode::parse).transpose()?.unwrap_or_default(),
            corrupt_column: option("columnNameOfCorruptRecord").unwrap_or("_corrupt_record").to_owned(),
            primitives_as_string: flag("primitivesAsString", false)?,
            prefers_decimal: flag("prefersDecimal", false)?,
            infer_timestamp: flag("inferTimestamp", false)?,
            drop_field_if_all_null: flag("dropFieldIfAllNull", false)?,
        })
    }

    /// The same options with another [`mode`](Self::mode).
    #[must_use]
    pub fn with_mode(self, mode: ParseMode) -> Self {
        Self { mode, ..self }
    }

    /// What becomes of malformed records.
    pub fn mode(&self) -> ParseMode {
        self.mode
    }

    /// The name of the column that, if the schema has it, receives the text of malformed records.
    pub fn corrupt_column(&self) -> &str {
        &self.corrupt_column
    }
}

/// How JSON is written.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct WriteOptions {
    pub(super) formats: Formats,
    pub(super) ignore_null_fields: bool,
    pub(super) decimals_as_strings: bool,
}

impl WriteOptions {
    /// The names of the options.
    pub const NAMES: &[&str] =
        &["ignoreNullFields", "dateFormat", "timestampFormat", "timestampNTZFormat", "timeZone"];

    /// Reads the options through `option`. `zone` is the session's.
    pub fn new<'a>(option: impl Fn(&str) -> Option<&'a str>, zone: &TimeZone) -> Result<Self> {
        Ok(Self {
            formats: Formats::for_formatting(&option, zone)?,
            ignore_null_fields: flag("ignoreNullFields", option("ignoreNullFields"), true)?,
            decimals_as_strings: false,
        })
    }
}

pub(crate) fn flag(name: &str, value: Option<&str>, default: bool) -> Result<bool> {
    let Some(value) = value else { return Ok(default) };
    let invalid = |_| Error::analysis(format!("the option `{name}` must be true or false, not '{value}'"));
    value.to_ascii_lowercase().parse().map_err(invalid)
}
