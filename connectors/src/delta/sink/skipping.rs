//! Telling from a file's statistics and partition values that it holds none of a batch's keys.
//!
//! Any writer may have made the file, so whatever is missing or cannot be read exactly rules nothing out.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use chrono::{DateTime, NaiveDate, NaiveDateTime};
use deltalake_core::kernel::LogicalFileView;
use serde_json::Value;
use tailrace_engine::Result;

/// The values of each key column, or of each field in it, by its path.
#[derive(Default)]
pub(super) struct KeyValues(BTreeMap<Vec<String>, Leaf>);

struct Leaf {
    data_type: DataType,
    has_null: bool,
    /// Whole numbers, days or microseconds.
    numbers: BTreeSet<i64>,
    texts: BTreeSet<String>,
}

impl KeyValues {
    pub(super) fn add(&mut self, keys: &RecordBatch) -> Result<()> {
        let mut columns = keys.schema_ref().fields().iter().zip(keys.columns());
        columns.try_for_each(|(field, column)| self.add_column(vec![field.name().clone()], column))
    }

    fn add_column(&mut self, path: Vec<String>, column: &ArrayRef) -> Result<()> {
        let data_type = column.data_type();
        if let Some(structs) = column.as_struct_opt() {
            let (fields, columns) = structs.flatten();
            return fields.iter().zip(&columns).try_for_each(|(field, column)| {
                self.add_column([&path[..], std::slice::from_ref(field.name())].concat(), column)
            });
        }
        if !data_type.is_integer()
            && !matches!(data_type, DataType::Utf8 | DataType::Date32 | DataType::Timestamp(..))
        {
            return Ok(());
        }
        let leaf = self.0.entry(path).or_insert_with(|| Leaf {
            data_type: data_type.clone(),
            has_null: false,
            numbers: BTreeSet::new(),
            texts: BTreeSet::new(),
        });
        leaf.has_null |= column.null_count() > 0;
        if let Some(texts) = column.as_string_opt::<i32>() {
            for text in texts.iter().flatten() {
                if !leaf.texts.contains(text) {
                    leaf.texts.insert(text.to_owned());
                }
            }
        } else {
            leaf.numbers.extend(cast(column, &DataType::Int64)?.as_primitive::<Int64Type>().iter().flatten());
        }
        Ok(())
    }

    pub(super) fn may_be_in(&self, file: &LogicalFileView) -> bool {
        let partition = file.partition_values_map();
        let statistics: Value =
            file.stats().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        self.0.iter().all(|(path, leaf)| match partition.get(&path[0]).map(Option::as_deref) {
            Some(None | Some("")) => leaf.has_null,
            Some(Some(value)) => leaf.may_be_between(&value.into(), &value.into()),
            None => {
                let at = |kind: &str| path.iter().fold(&statistics[kind], |tree, name| &tree[name]);
                (leaf.has_null && *at("nullCount") != 0)
                    || leaf.may_be_between(at("minValues"), at("maxValues"))
            }
        })
    }
}

impl Leaf {
    fn may_be_between(&self, min: &Value, max: &Value) -> bool {
        if self.data_type == DataType::Utf8 {
            let from = min.as_str().map_or(Unbounded, Included);
            // Writers cut long strings short.
            let fits = |text: &String| max.as_str().is_none_or(|max| **text <= *max || text.starts_with(max));
            return self.texts.range::<str, _>((from, Unbounded)).next().is_some_and(fits);
        }
        // Writers cut timestamps to milliseconds.
        let slack = if matches!(self.data_type, DataType::Timestamp(..)) { 999 } else { 0 };
        let from = self.number(min).map_or(i64::MIN, |min| min.saturating_sub(slack));
        let to = self.number(max).map_or(i64::MAX, |max| max.saturating_add(slack));
        self.numbers.range(from..).next().is_some_and(|&number| number <= to)
    }

    fn number(&self, bound: &Value) -> Option<i64> {
        let Some(text) = bound.as_str() else {
            return bound.as_i64().filter(|_| self.data_type.is_integer());
        };
        match self.data_type {
            DataType::Date32 => {
                Some((text.parse::<NaiveDate>().ok()? - DateTime::UNIX_EPOCH.date_naive()).num_days())
            }
            DataType::Timestamp(_, Some(_)) => {
                Some(DateTime::parse_from_rfc3339(text).ok()?.timestamp_micros())
            }
            DataType::Timestamp(_, None) => {
                Some(text.replace(' ', "T").parse::<NaiveDateTime>().ok()?.and_utc().timestamp_micros())
            }
            _ => text.parse().ok(),
        }
    }
}
