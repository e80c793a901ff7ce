//! What delta-spark read from its own tables, as `tests/interop/record_delta.py` recorded it.

use std::collections::BTreeMap;
use std::fs;

use serde::Deserialize;
use serde_json::Value;
use tailrace::ErrorKind;

use super::{Upstream, fixtures};
use crate::library::support::unordered;

#[derive(Debug, Deserialize)]
struct Case {
    table: String,
    options: BTreeMap<String, String>,
    /// `None` if the query failed.
    batches: Option<Vec<Vec<Value>>>,
}

fn cases() -> Vec<Case> {
    serde_json::from_slice(&fs::read(fixtures().join("streams.json")).unwrap()).unwrap()
}

/// As Spark's `toJSON` spells it: with no null fields, and times to the millisecond.
fn as_recorded(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let shown =
                fields.iter().filter(|(name, value)| !value.is_null() && *name != "_commit_timestamp");
            shown.map(|(name, value)| (name.clone(), as_recorded(value))).collect()
        }
        Value::Array(items) => items.iter().map(as_recorded).collect(),
        Value::String(text) => text.replace(".000000Z", "Z").replace(".000Z", "Z").into(),
        other => other.clone(),
    }
}

fn comparable(rows: &[Value]) -> Vec<String> {
    unordered(&Vec::from_iter(rows.iter().map(as_recorded)))
}

#[test]
fn each_stream_has_sparks_batches_or_stops_as_sparks_did() {
    for case in cases() {
        let options =
            Vec::from_iter(case.options.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let spell = |batches: &[Vec<Value>]| Vec::from_iter(batches.iter().map(|rows| comparable(rows)));
        match (Upstream::of_spark(&case.table, u64::MAX).drain(&options), &case.batches) {
            (Ok(found), Some(expected)) => {
                assert_eq!(spell(&found), spell(expected), "{} {options:?}", case.table)
            }
            (Err(error), None) => {
                assert!(matches!(error.kind(), ErrorKind::Data | ErrorKind::Invalid), "{error}")
            }
            (found, _) => panic!("{case:?} gave {found:?}"),
        }
    }
}

#[test]
fn a_batch_read_has_the_rows_of_sparks_first_snapshot() {
    for case in cases().into_iter().filter(|case| case.options.is_empty()) {
        let found = Upstream::of_spark(&case.table, u64::MAX).read();
        assert_eq!(comparable(&found), comparable(&case.batches.unwrap().concat()), "{}", case.table);
    }
}

#[test]
fn a_table_that_maps_by_id_is_read_whatever_its_files_call_their_columns() {
    let table = Upstream::of_spark("mapped_by_id", 2);
    let before = table.read();
    for version in 0..=2 {
        let entry = fs::read_to_string(table.entry(version)).unwrap();
        fs::write(table.entry(version), entry.replace("\"col-", "\"other-")).unwrap();
    }
    assert_eq!(before[0]["who"]["name"], "ann");
    assert_eq!(table.read(), before);
}
