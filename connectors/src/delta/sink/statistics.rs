//! A file's statistics for the log, taken from its Parquet footer.
//!
//! Readers skip files by these, so a bound that cannot be given safely is left out.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Decimal128Type, DecimalType, FieldRef};
use chrono::{DateTime, Datelike};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;
use tailrace_sql::datetime::MICROS_PER_DAY;

/// The columns that get statistics.
#[derive(Clone)]
pub(super) enum Indexed {
    /// So many of the first, counting each field of a struct.
    First(usize),
    /// These, and the fields inside them.
    Named(Vec<Vec<String>>),
}

impl Default for Indexed {
    fn default() -> Self {
        Self::First(32)
    }
}

/// The path and type of each column that gets statistics.
pub(super) struct Columns(Vec<(Vec<String>, DataType)>);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct FileStatistics {
    num_records: i64,
    min_values: Tree,
    max_values: Tree,
    null_count: Tree,
}

type Tree = BTreeMap<String, Node>;

/// Values are kept as JSON text, since a decimal has more digits than a float.
#[derive(Serialize)]
#[serde(untagged)]
enum Node {
    Value(Box<RawValue>),
    Struct(Tree),
}

#[derive(PartialEq, PartialOrd)]
enum Bound<'a> {
    Integer(i128),
    Text(&'a str),
}

impl Columns {
    pub(super) fn new(fields: &[FieldRef], indexed: &Indexed) -> Self {
        let mut columns = Vec::new();
        collect_leaves(fields, &[], &mut columns);
        match indexed {
            Indexed::First(count) => columns.truncate(*count),
            Indexed::Named(names) => {
                columns.retain(|(path, _)| names.iter().any(|name| path.starts_with(name)))
            }
        }
        // The footer has nothing on these.
        columns.retain(|(_, data_type)| !data_type.is_floating());
        Self(columns)
    }

    pub(super) fn describe(&self, footer: &ParquetMetaData) -> Option<String> {
        let mut file =
            FileStatistics { num_records: footer.file_metadata().num_rows(), ..Default::default() };
        let stored = footer.file_metadata().schema_descr().columns();
        for (path, data_type) in &self.0 {
            // A list or map has no Parquet column of its own, and so no statistics.
            let Some(index) = stored.iter().position(|column| column.path().parts() == path) else {
                continue;
            };
            let (mut nulls, mut bounds) = (0, Vec::new());
            for group in footer.row_groups() {
                let statistics = group.column(index).statistics()?;
                let group_nulls = statistics.null_count_opt()?;
                nulls += group_nulls;
                if i64::try_from(group_nulls) != Ok(group.num_rows()) {
                    bounds.push(bounds_of(statistics));
                }
            }
            insert(&mut file.null_count, path, Some(nulls.to_string()));
            let Some(bounds) = bounds.into_iter().collect::<Option<Vec<_>>>() else { continue };
            let min = bounds.iter().map(|(min, _)| min).reduce(|a, b| if b < a { b } else { a });
            let max = bounds.iter().map(|(_, max)| max).reduce(|a, b| if b > a { b } else { a });
            insert(&mut file.min_values, path, min.and_then(|min| spell(min, data_type)));
            insert(&mut file.max_values, path, max.and_then(|max| spell(max, data_type)));
        }
        serde_json::to_string(&file).ok()
    }
}

fn collect_leaves(fields: &[FieldRef], prefix: &[String], leaves: &mut Vec<(Vec<String>, DataType)>) {
    for field in fields {
        let path = [prefix, std::slice::from_ref(field.name())].concat();
        match field.data_type() {
            DataType::Struct(inner) => collect_leaves(inner, &path, leaves),
            other => leaves.push((path, other.clone())),
        }
    }
}

fn bounds_of(statistics: &Statistics) -> Option<(Bound<'_>, Bound<'_>)> {
    fn both<'a, T>(
        values: &'a parquet::file::statistics::ValueStatistics<T>,
        bound: impl Fn(&'a T) -> Option<Bound<'a>>,
    ) -> Option<(Bound<'a>, Bound<'a>)> {
        bound(values.min_opt()?).zip(bound(values.max_opt()?))
    }
    match statistics {
        Statistics::Int32(values) => both(values, |&value| Some(Bound::Integer(value.into()))),
        Statistics::Int64(values) => both(values, |&value| Some(Bound::Integer(value.into()))),
        Statistics::ByteArray(values) => both(values, |value| value.as_utf8().ok().map(Bound::Text)),
        Statistics::FixedLenByteArray(values) => both(values, |value| {
            let sign = if value.data().first()? & 0x80 == 0 { 0 } else { -1 };
            Some(Bound::Integer(
                value.data().iter().fold(sign, |number, &byte| number << 8 | i128::from(byte)),
            ))
        }),
        Statistics::Boolean(_) | Statistics::Int96(_) | Statistics::Float(_) | Statistics::Double(_) => None,
    }
}

/// A bound as JSON text.
fn spell(bound: &Bound<'_>, data_type: &DataType) -> Option<String> {
    let time = |micros: i128, pattern: &str| {
        let time = DateTime::from_timestamp_micros(micros.try_into().ok()?)?;
        (1..=9999).contains(&time.year()).then(|| format!("\"{}\"", time.format(pattern)))
    };
    match (bound, data_type) {
        (Bound::Integer(days), DataType::Date32) => time(days * i128::from(MICROS_PER_DAY), "%F"),
        (Bound::Integer(micros), DataType::Timestamp(_, Some(_))) => time(*micros, "%FT%T%.fZ"),
        (Bound::Integer(micros), DataType::Timestamp(_, None)) => time(*micros, "%FT%T%.f"),
        (Bound::Integer(unscaled), DataType::Decimal128(precision, scale)) => {
            Some(Decimal128Type::format_decimal(*unscaled, *precision, *scale))
        }
        (Bound::Integer(value), _) => Some(value.to_string()),
        (Bound::Text(text), DataType::Utf8) => Some(json!(text).to_string()),
        (Bound::Text(_), _) => None,
    }
}

fn insert(tree: &mut Tree, path: &[String], json: Option<String>) {
    match (path, json) {
        ([name], Some(json)) => {
            tree.extend(RawValue::from_string(json).map(|json| (name.clone(), Node::Value(json))))
        }
        ([name, rest @ ..], json @ Some(_)) => {
            if let Node::Struct(inner) = tree.entry(name.clone()).or_insert_with(|| Node::Struct(Tree::new()))
            {
                insert(inner, rest, json);
            }
        }
        _ => {}
    }
}
