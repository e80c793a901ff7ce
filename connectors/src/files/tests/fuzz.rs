//! Random text, mostly made of each format's own syntax, gives rows or an error and never a panic.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;
use tailrace_engine::ErrorKind;

use super::Folder;

fn text(words: &'static [&'static str]) -> impl Strategy<Value = Vec<u8>> {
    let word = prop_oneof![30 => prop::sample::select(words).prop_map(Vec::from), 1 => any::<[u8; 2]>().prop_map(Vec::from)];
    prop::collection::vec(word, 0..40).prop_map(|words| words.concat())
}

fn check(bytes: &[u8], format: &str, schema: &str, options: &str) {
    let folder = Folder::with([("a", bytes)]);
    let (rescuing, inferring) =
        (format!("{options} rescuedDataColumn=lost"), format!("{options} format={format}"));
    for outcome in [
        folder.read(format, schema, options),
        folder.read(format, schema, &rescuing),
        folder.read("read_files", "", &inferring),
    ] {
        let rows = outcome.inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{error}"));
        for row in rows.unwrap_or_default() {
            if let Some(lost) = serde_json::from_str::<Value>(&row).unwrap()["lost"].as_str() {
                assert!(serde_json::from_str::<serde::de::IgnoredAny>(lost).is_ok(), "{lost}");
            }
        }
    }
}

const CSV: &[&str] =
    &["a", "b", "1", "é", ",", ",", ";", "\"", "\"", "\\", " ", "\n", "\n", "\r", "\u{feff}", "2024-01-02"];
const JSON: &[&str] = &[
    "{\"a\":",
    "{\"b\":",
    "{\"b\":",
    ",\"c\":",
    ",'a':",
    "}",
    "}",
    "}",
    "[",
    "]",
    ",",
    "1",
    "-0.5e1",
    "01.5",
    "NaN",
    "null",
    "\"é\"",
    "\"\\ud800\"",
    "\"",
    "\n",
    "/*",
    "*/",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn csv(bytes in text(CSV), has_header: bool, is_multi_line: bool) {
        check(&bytes, "csv", "a INT, b DATE", &format!("header={has_header} multiLine={is_multi_line}"));
    }

    #[test]
    fn json(bytes in text(JSON), is_lenient: bool) {
        let options = format!("allowComments={is_lenient} allowNumericLeadingZeros={is_lenient}");
        check(&bytes, "json", "a INT, b STRUCT<b: ARRAY<STRUCT<a: INT>>>", &options);
    }
}
