//! The JSON functions, over the kernels of [`crate::json`].

use arrow::array::{AsArray, StringArray, new_empty_array};
use arrow::datatypes::DataType;

use super::Parameter::{Any, Map, Optional, Text};
use super::entry::scalar;
use super::options::Options;
use super::rows::{self, Str};
use super::{Call, Function};
use crate::json::{self, Path, ReadOptions, WriteOptions};
use crate::resolve::Typed;
use crate::{Error, Result, types};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("from_json", &[Text, Text, Optional(&Map)], |call| {
        let schema = call.constant_text(1)?.ok_or_else(|| Error::analysis("from_json needs a schema"))?;
        let result = match types::parse_type(&schema) {
            Ok(data_type) => data_type,
            Err(_) => types::canonical_type(&DataType::Struct(types::parse_schema(&schema)?.fields))?,
        };
        let options = Options::of(&call, 2, ReadOptions::NAMES)?;
        let options = ReadOptions::new(|name| options.get(name), call.zone)?;
        json::from_json(&StringArray::new_null(0), &result, &options)?;
        call.kernel(result, move |it| json::from_json(it.array(0)?.as_string(), it.result_type(), &options))
    })
    .spelled(|name, arguments| format!("{name}({})", arguments[0])),
    scalar("to_json", &[Any, Optional(&Map)], |call| {
        if !call.type_of(0).is_nested() {
            return Err(Error::analysis("to_json takes a struct, an array or a map"));
        }
        let options = Options::of(&call, 1, WriteOptions::NAMES)?;
        let options = WriteOptions::new(|name| options.get(name), call.zone)?;
        json::to_json(&new_empty_array(&call.type_of(0)), &options)?;
        call.kernel(DataType::Utf8, move |arguments| json::to_json(&arguments.array(0)?, &options))
    })
    .spelled(|name, arguments| format!("{name}({})", arguments[0])),
    scalar("schema_of_json", &[Text, Optional(&Map)], |call| {
        let document =
            call.constant_text(0)?.ok_or_else(|| Error::analysis("schema_of_json needs a document"))?;
        let options = Options::of(&call, 1, ReadOptions::NAMES)?;
        let options = ReadOptions::new(|name| options.get(name), call.zone)?;
        Ok(Typed::literal(types::type_ddl(&json::schema_of_json(&document, &options)?)))
    })
    .spelled(|name, arguments| format!("{name}({})", arguments[0])),
    scalar("get_json_object", &[Text, Text], |call| extract(call, Path::parse)),
    scalar("json_array_length", &[Text], |call| {
        call.map::<Str, i32>(DataType::Int32, |text| {
            Ok(json::array_length(text).and_then(|it| it.try_into().ok()))
        })
    }),
    scalar("json_object_keys", &[Text], |call| {
        call.kernel(types::list_of(DataType::Utf8), |arguments| {
            rows::text_list::<Str>(arguments, |text, out| {
                let Some(keys) = json::object_keys(text) else { return Ok(false) };
                keys.iter().try_for_each(|key| rows::append_text(out, key)).map(|()| true)
            })
        })
    }),
];

/// The member of a document that the second argument names.
pub(super) fn member(call: Call) -> Result<Typed> {
    extract(call, |name| Some(Path::member(name)))
}

fn extract(call: Call, compile: fn(&str) -> Option<Path>) -> Result<Typed> {
    call.kernel(DataType::Utf8, move |arguments| {
        let (mut paths, mut buffer) = (rows::Compiled::default(), String::new());
        rows::text::<(Str, Str)>(arguments, |(document, path), out| {
            let path = paths.get(path, |path| Ok(compile(path)))?.as_ref();
            Ok(path
                .and_then(|path| path.extract(document, &mut buffer))
                .map(|text| out.push_str(text))
                .is_some())
        })
    })
}
