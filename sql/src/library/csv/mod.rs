//! A line of CSV as a struct, and a struct as one.

mod read;
mod write;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::{DataType, Fields};
use itertools::Itertools;

use self::read::Reader;
use self::write::Writer;
use super::Parameter::{Any, Map, Optional, Text};
use super::entry::scalar;
use super::options::Options;
use super::{Call, Function};
use crate::datetime::Formats;
use crate::resolve::Typed;
use crate::{Error, Result, types};

/// Options that Spark takes, and that have no bearing on a single line.
const FOR_FILES: &[&str] = &["header", "inferSchema", "multiLine"];
const UNSUPPORTED: &[&str] = &[
    "charToEscapeQuoteEscaping",
    "comment",
    "emptyValue",
    "escapeQuotes",
    "lineSep",
    "locale",
    "nanValue",
    "negativeInf",
    "positiveInf",
    "unescapedQuoteHandling",
];

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("from_csv", &[Text, Text, Optional(&Map)], |call| {
        let schema = call.constant_text(1)?.ok_or_else(|| Error::analysis("from_csv needs a schema"))?;
        let fields = match types::parse_type(&schema) {
            Ok(DataType::Struct(fields)) => fields,
            _ => types::parse_schema(&schema)?.fields,
        };
        let fields: Fields = fields.iter().map(|field| field.as_ref().clone().with_nullable(true)).collect();
        let reader = Reader::new(&options(&call, 2, Reader::OPTIONS)?, call.zone)?;
        reader.read(&StringArray::new_null(0), &fields)?;
        call.kernel(DataType::Struct(fields.clone()), move |it| {
            reader.read(it.array(0)?.as_string(), &fields)
        })
    })
    .spelled(without_options),
    scalar("schema_of_csv", &[Text, Optional(&Map)], |call| {
        let line = call.constant_text(0)?.ok_or_else(|| Error::analysis("schema_of_csv needs a line"))?;
        let reader = Reader::new(&options(&call, 1, Reader::OPTIONS)?, call.zone)?;
        Ok(Typed::literal(types::type_ddl(&reader.infer(&line))))
    })
    .spelled(without_options),
    scalar("to_csv", &[Any, Optional(&Map)], |call| {
        let DataType::Struct(fields) = call.type_of(0) else {
            return Err(Error::analysis("to_csv takes a struct"));
        };
        if let Some(field) =
            fields.iter().find(|it| it.data_type().is_nested() || *it.data_type() == DataType::Binary)
        {
            return Err(
                call.unsupported(&format!("of a field of type {}", types::type_ddl(field.data_type())))
            );
        }
        let writer = Writer::new(&options(&call, 1, Writer::OPTIONS)?, call.zone)?;
        call.kernel(DataType::Utf8, move |arguments| writer.write(arguments))
    })
    .spelled(without_options),
];

fn without_options(name: &str, arguments: &[&str]) -> String {
    format!("{name}({})", arguments[0])
}

fn options(call: &Call, index: usize, own: &[&str]) -> Result<Options> {
    let options = Options::of(
        call,
        index,
        &[own, Syntax::OPTIONS, &Formats::OPTIONS, FOR_FILES, UNSUPPORTED].concat(),
    )?;
    match UNSUPPORTED.iter().find(|name| options.get(name).is_some()) {
        Some(name) => Err(call.unsupported(&format!("with the option `{name}`"))),
        None => Ok(options),
    }
}

fn flag(options: &Options, name: &str, default: bool) -> Result<bool> {
    crate::json::flag(name, options.get(name), default)
}

/// The options that reading and writing share.
struct Syntax {
    separator: String,
    quote: char,
    escape: char,
    trims_start: bool,
    trims_end: bool,
    null: String,
}

impl Syntax {
    const OPTIONS: &[&str] = &[
        "sep",
        "delimiter",
        "quote",
        "escape",
        "ignoreLeadingWhiteSpace",
        "ignoreTrailingWhiteSpace",
        "nullValue",
    ];

    fn new(options: &Options, trims_by_default: bool) -> Result<Self> {
        let character = |name, default| match options.get(name).map(|text| text.chars().at_most_one()) {
            None => Ok(default),
            Some(Ok(given)) => Ok(given.unwrap_or('\0')),
            Some(Err(_)) => Err(Error::analysis(format!("the option `{name}` must be one character"))),
        };
        let separator = options.get("sep").or(options.get("delimiter")).unwrap_or(",");
        if separator.is_empty() {
            return Err(Error::analysis("the option `sep` cannot be empty"));
        }
        Ok(Self {
            separator: separator.split(r"\\").map(|part| part.replace(r"\t", "\t")).join(r"\"),
            quote: character("quote", '"')?,
            escape: character("escape", '\\')?,
            trims_start: flag(options, "ignoreLeadingWhiteSpace", trims_by_default)?,
            trims_end: flag(options, "ignoreTrailingWhiteSpace", trims_by_default)?,
            null: options.get("nullValue").unwrap_or_default().to_owned(),
        })
    }

    fn trim<'a>(&self, text: &'a str) -> &'a str {
        text.trim_start_matches(|it| self.trims_start && it <= ' ')
            .trim_end_matches(|it| self.trims_end && it <= ' ')
    }
}
