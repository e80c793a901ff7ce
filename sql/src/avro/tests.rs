//! What Spark makes of each type is in `tests/corpus/sql/avro.jsonl`.

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int32Type;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let fields: Vec<_> = fields.iter().map(|(name, kind)| json!({"name": name, "type": kind})).collect();
    json!({"type": "record", "name": name, "fields": fields})
}

fn parse(json: &Value) -> crate::Result<Schema> {
    Schema::parse(&json.to_string())
}

fn schema(number: &str) -> Schema {
    let inner = record("inner", &[("on", json!("boolean")), ("text", json!(["null", "string"]))]);
    let fields = [
        ("n", json!(number)),
        ("list", json!({"type": "array", "items": ["null", inner]})),
        ("map", json!({"type": "map", "values": ["int", "bytes", "null"]})),
        ("suit", json!(["null", {"type": "enum", "name": "suit", "symbols": ["A", "B"]}])),
        ("money", json!(["null", {"type": "bytes", "logicalType": "decimal", "precision": 4}])),
    ];
    parse(&record("outer", &fields)).unwrap()
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Small even bytes are small numbers, so that a good share of the inputs are records.
    #[test]
    fn any_bytes_are_a_value_that_survives_a_round_trip_or_leave_no_trace(
        inputs in prop::collection::vec(
            prop::collection::vec(prop_oneof![6 => Just(0_u8), 6 => Just(2), 1 => Just(4), 1 => any::<u8>()], 0..30),
            1..40,
        ),
        evolves: bool,
    ) {
        let (written, wanted) = (schema("int"), schema(if evolves { "double" } else { "int" }));
        let mut all = Decoder::new(&written, Some(&wanted));
        let good: Vec<_> = inputs.iter().filter(|bytes| all.push(&mut &bytes[..]).is_ok()).collect();
        let all = all.finish().unwrap();
        all.to_data().validate_full().unwrap();

        let mut only_good = Decoder::new(&written, Some(&wanted));
        good.iter().for_each(|bytes| only_good.push(&mut &bytes[..]).unwrap());
        prop_assert_eq!(&only_good.finish().unwrap(), &all);

        let mut again = Decoder::new(&wanted, None);
        for mut bytes in to_avro(&all, &wanted).unwrap().as_binary::<i32>().iter().flatten() {
            again.push(&mut bytes).unwrap();
            prop_assert!(bytes.is_empty());
        }
        prop_assert_eq!(&again.finish().unwrap(), &all);
    }
}

#[test]
fn a_renamed_record_is_found_in_a_union_by_its_alias() {
    let fields = [("x", json!("int"))];
    let mut renamed = record("new", &fields);
    renamed["aliases"] = json!(["space.old"]);
    let [written, wanted] = [record("old", &fields), renamed].map(|it| parse(&json!(["null", it])).unwrap());
    let mut decoder = Decoder::new(&written, Some(&wanted));
    decoder.push(&mut &[2, 14][..]).unwrap();
    assert_eq!(decoder.finish().unwrap().as_struct().column(0).as_primitive::<Int32Type>().value(0), 7);
}

#[test]
fn a_few_bytes_cannot_claim_endless_values() {
    let nulls = parse(&json!({"type": "array", "items": "null"})).unwrap();
    let problem = Decoder::new(&nulls, None).push(&mut &[0xfe, 0xff, 0xff, 0xff, 0x7f, 0][..]).unwrap_err();
    assert_eq!(problem, "it has more than 16777216 values");
}

#[test]
fn the_size_counts_nulls_which_take_memory_and_no_bytes() {
    let wide = record("wide", &["a", "b", "c"].map(|name| (name, json!("long"))));
    let mut decoder = Decoder::new(&parse(&json!({"type": "array", "items": ["null", wide]})).unwrap(), None);
    decoder.push(&mut &[&[100][..], &[0; 51]].concat()[..]).unwrap();
    assert!(decoder.size() >= 50 * 3 * 8);
}

#[test]
fn a_short_schema_cannot_name_endless_types_or_levels() {
    let chain = |uses: &[&'static str], levels: usize| {
        let level = |n: usize| {
            let below = if n == 0 { json!("int") } else { json!(format!("t{}", n - 1)) };
            record(&format!("t{n}"), &Vec::from_iter(uses.iter().map(|name| (*name, below.clone()))))
        };
        parse(&Value::from_iter((0..levels).map(level)))
    };
    assert!(chain(&["a", "b"], 5).is_ok());
    for refused in [chain(&["a", "b"], 60), chain(&["a"], 200)] {
        assert!(refused.unwrap_err().to_string().contains("more than 100000 types, or more than 100 levels"));
    }
}
