//! The Avro functions, over the kernels of [`crate::avro`].

use arrow::array::{AsArray, new_empty_array};
use arrow::datatypes::DataType;

use super::Parameter::{Any, Binary, Map, Optional, Text};
use super::entry::scalar;
use super::options::Options;
use super::{Call, Function};
use crate::avro::{self, Decoder, Schema};
use crate::resolve::Typed;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("from_avro", &[Binary, Text, Optional(&Map)], from_avro)
        .spelled(|name, given| padded(name, given, 3)),
    scalar("to_avro", &[Any, Optional(&Text)], |call| {
        let given = if call.arguments.len() > 1 { call.constant_text(1)? } else { None };
        let schema = match given {
            Some(json) => Schema::parse(&json)?,
            None => Schema::of(&call.arguments[0].expr, &call.type_of(0))?,
        };
        avro::to_avro(&new_empty_array(&call.type_of(0)), &schema)?;
        call.kernel(DataType::Binary, move |arguments| avro::to_avro(&arguments.array(0)?, &schema))
    })
    .spelled(|name, given| padded(name, given, 2)),
];

/// Spark names the call as if the arguments that were left out were null.
fn padded(name: &str, given: &[&str], count: usize) -> String {
    format!("{name}({}{})", given.join(", "), ", NULL".repeat(count.saturating_sub(given.len())))
}

fn from_avro(call: Call) -> Result<Typed> {
    let written = call.constant_text(1)?.ok_or_else(|| Error::analysis("from_avro needs a schema"))?;
    let written = Schema::parse(&written)?;
    let options = Options::of(&call, 2, &["mode", "avroSchema"])?;
    let evolved = options.get("avroSchema").map(Schema::parse).transpose()?;
    let is_permissive = match options.get("mode").map(str::to_uppercase).as_deref() {
        None | Some("FAILFAST") => false,
        Some("PERMISSIVE") => true,
        Some(other) => {
            return Err(Error::analysis(format!(
                "the mode of from_avro is {other}; use FAILFAST or PERMISSIVE"
            )));
        }
    };
    call.kernel(evolved.as_ref().unwrap_or(&written).data_type(), move |arguments| {
        let mut decoder = Decoder::new(&written, evolved.as_ref());
        for value in arguments.array(0)?.as_binary::<i32>() {
            match value.map(|mut bytes| decoder.push(&mut bytes)) {
                None => decoder.push_null(),
                Some(Ok(())) => {}
                Some(Err(_)) if is_permissive => decoder.push_blank(),
                Some(Err(problem)) => return Err(malformed(value.unwrap_or_default(), &problem)),
            }
        }
        decoder.finish()
    })
}

fn malformed(bytes: &[u8], problem: &str) -> Error {
    let remedy = match bytes {
        [0, 0, _, _, _, ..] => "if a schema registry's five bytes come first, pass substring(value, 6)",
        _ => "give the schema that it was written with",
    };
    Error::runtime(format!(
        "from_avro cannot read a value of {} bytes: {problem}; {remedy}, or set 'mode' to PERMISSIVE",
        bytes.len()
    ))
}
