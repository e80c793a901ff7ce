//! A constant map of options, as the last argument of a function.

use arrow::array::{Array, AsArray};
use datafusion::common::ScalarValue;

use super::Call;
use crate::resolve::unknown_name;
use crate::{Error, Result};

pub(super) struct Options(Vec<(String, String)>);

impl Options {
    pub(super) fn of(call: &Call, index: usize, known: &[&str]) -> Result<Self> {
        let mut options = Vec::new();
        if index < call.arguments.len()
            && let ScalarValue::Map(map) = call.constant(index)?
            // The keys and values of `map()` have no type.
            && !map.entries().is_empty()
        {
            let entries = map.value(0);
            let (Some(keys), Some(values)) =
                (entries.column(0).as_string_opt::<i32>(), entries.column(1).as_string_opt::<i32>())
            else {
                return Err(Error::analysis(format!(
                    "the options of {} must be a map of strings",
                    call.name
                )));
            };
            for (key, value) in keys.iter().flatten().zip(values) {
                if !known.iter().any(|name| name.eq_ignore_ascii_case(key)) {
                    return Err(unknown_name("option", key, known.iter().copied()));
                }
                options.extend(value.map(|value| (key.to_owned(), value.to_owned())));
            }
        }
        Ok(Self(options))
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }
}
