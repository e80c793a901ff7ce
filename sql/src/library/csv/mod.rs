//! A line of CSV as a struct, and a struct as one.

mod read;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::{DataType, Fields};

use self::read::Reader;
use super::Parameter::{Any, Map, Optional, Text};
use super::entry::scalar;
use super::options::Options;
use super::rows::{self, RowNumber};
use super::{Call, Function};
use crate::csv::{Spellings, Syntax, Writer};
use crate::datetime::Formats;
use crate::resolve::Typed;
use crate::{Error, Result, types};

/// Options that Spark takes, and that have no bearing on a single line.
const FOR_FILES: &[&str] = &["header", "inferSchema", "multiLine"];
const UNSUPPORTED: &[&str] = &["comment", "lineSep", "locale", "unescapedQuoteHandling"];

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("from_csv", &[Text, Text, Optional(&Map)], |call| {
        let schema = call.constant_text(1)?.ok_or_else(|| Error::analysis("from_csv needs a schema"))?;
        let fields = match types::parse_type(&schema) {
            Ok(DataType::Struct(fields)) => fields,
            _ => types::parse_schema(&schema)?.fields,
        };
        let fields: Fields = fields.iter().map(|field| field.as_ref().clone().with_nullable(true)).collect();
        let reader = Reader::new(&options(&call, 2, &Reader::OPTIONS)?, call.zone)?;
        reader.read(&StringArray::new_null(0), &fields)?;
        call.kernel(DataType::Struct(fields.clone()), move |it| {
            reader.read(it.array(0)?.as_string(), &fields)
        })
    })
    .spelled(without_options),
    scalar("schema_of_csv", &[Text, Optional(&Map)], |call| {
        let line = call.constant_text(0)?.ok_or_else(|| Error::analysis("schema_of_csv needs a line"))?;
        let reader = Reader::new(&options(&call, 1, &Reader::OPTIONS)?, call.zone)?;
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
        let options = options(&call, 1, &Writer::OPTIONS)?;
        let writer = Writer::new(|name| options.get(name), call.zone, String::new())?;
        call.kernel(DataType::Utf8, move |arguments| {
            let structs = arguments.array(0)?;
            let mut push_row = writer.lines_of(structs.as_struct().columns())?;
            rows::text::<RowNumber>(arguments, |row, out| {
                push_row(row, out);
                // Spark makes no line of a lone null.
                Ok(!out.is_empty())
            })
        })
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
        &[own, &Syntax::OPTIONS, &Spellings::OPTIONS, &Formats::OPTIONS, FOR_FILES, UNSUPPORTED].concat(),
    )?;
    match UNSUPPORTED.iter().find(|name| options.get(name).is_some()) {
        Some(name) => Err(call.unsupported(&format!("with the option `{name}`"))),
        None => Ok(options),
    }
}
