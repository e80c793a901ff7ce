mod compaction;
mod definition;
mod encodings;
mod replays;

use std::fs;
use std::time::{Duration, SystemTime};

use itertools::Itertools;
use serde_json::{Value, json};
use tailrace_checkpoint::Access;
use tailrace_engine::{ErrorKind, OutputMode, Result, SaveMode, StreamingQuery, Trigger};

use crate::testing::{Fault, Fixture, assert_fails};

fn entry_path(version: u64) -> String {
    format!("out/_delta_log/{version:020}.json")
}

fn actions(test: &Fixture, version: u64, kind: &str) -> Vec<Value> {
    let entry = fs::read_to_string(test.path(&entry_path(version))).unwrap();
    entry.lines().filter_map(|line| serde_json::from_str::<Value>(line).unwrap().get(kind).cloned()).collect()
}

/// Writes a log entry, as another program would.
fn commit(test: &Fixture, version: u64, actions: &[Value]) {
    fs::create_dir_all(test.path("out/_delta_log")).unwrap();
    fs::write(test.path(&entry_path(version)), actions.iter().join("\n")).unwrap();
}

fn protocol(writer_version: u32) -> Value {
    json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": writer_version}})
}

fn metadata(fields: &[Value], properties: Value) -> Value {
    json!({"metaData": {
        "id": "another-writer",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json!({"type": "struct", "fields": fields}).to_string(),
        "partitionColumns": [],
        "configuration": properties,
    }})
}

fn field(name: &str, data_type: impl Into<Value>, nullable: bool) -> Value {
    json!({"name": name, "type": data_type.into(), "nullable": nullable, "metadata": {}})
}

/// A table of one column, `n INT`, with these properties.
fn with_table(properties: Value) -> Fixture {
    let test = Fixture::new("n INT");
    commit(&test, 0, &[protocol(2), metadata(&[field("n", "integer", true)], properties)]);
    test
}

fn start_copy(test: &Fixture, checkpoint: &str) -> StreamingQuery {
    let query = test.copy("delta").trigger(Trigger::default()).checkpoint_location(test.path(checkpoint));
    query.start(test.path("out")).unwrap()
}

fn feed(test: &Fixture, query: &StreamingQuery, values: &str) -> Result<()> {
    test.add(values);
    query.process_all_available()
}

fn append(test: &Fixture, sql: &str) -> Result<()> {
    test.write(sql, "delta").mode(SaveMode::Append).save(test.path("out"))
}

fn table(test: &Fixture) -> String {
    test.rows("SELECT * FROM delta.OUT").concat()
}

#[test]
fn every_batch_is_one_put_with_a_transaction_even_if_it_is_empty() {
    let test = Fixture::new("n INT");
    let query = start_copy(&test, "checkpoint");
    feed(&test, &query, "(1)").unwrap();
    test.take_operations("");
    feed(&test, &query, "").unwrap();
    assert_eq!(test.take_operations("_delta_log"), [Access::Read, Access::Write, Access::Read]);
    query.stop().unwrap();
    for version in 0..2 {
        let [txn] = &actions(&test, version, "txn")[..] else {
            panic!("version {version} should have one txn")
        };
        assert_eq!((&txn["appId"], &txn["version"]), (&json!(query.id()), &json!(version)));
    }
    assert_eq!(table(&test), "{n:1}");
}

#[test]
fn other_writers_commits_are_passed_without_listing_the_log() {
    let test = with_table(json!({}));
    let query = start_copy(&test, "checkpoint");
    append(&test, "SELECT 1 n").unwrap();
    append(&test, "SELECT 2 n").unwrap();
    test.take_operations("");
    feed(&test, &query, "(3)").unwrap();
    assert!(!test.take_operations("_delta_log").contains(&Access::List));
    query.stop().unwrap();
    assert_eq!(table(&test), "{n:1}{n:2}{n:3}");
}

#[test]
fn a_table_that_is_deleted_under_a_query_stops_it() {
    let test = Fixture::new("n INT");
    let query = start_copy(&test, "checkpoint");
    feed(&test, &query, "(1)").unwrap();
    fs::remove_dir_all(test.path("out")).unwrap();
    assert_fails(feed(&test, &query, "(2)"), ErrorKind::Checkpoint, "deleted or replaced");
    assert!(!test.path("out/_delta_log").exists());
}

#[test]
fn a_batch_write_with_a_transaction_happens_once() {
    let test = Fixture::new("n INT");
    let writer = |n: u64| test.write(&format!("SELECT {n} n"), "delta").mode(SaveMode::Append);
    for (n, app_id, version) in [(1, "a", 5), (2, "a", 5), (3, "a", 4), (4, "b", 0), (5, "a", 7), (6, "b", 0)]
    {
        writer(n).option("txnAppId", app_id).option("txnVersion", version).save(test.path("out")).unwrap();
    }
    assert_eq!((table(&test), test.data_files().len()), ("{n:1}{n:4}{n:5}".into(), 3));
    for _ in 0..2 {
        test.write("SELECT 1 n", "delta")
            .option("txnAppId", "a")
            .option("txnVersion", 0)
            .save(test.path("new"))
            .unwrap();
    }
    assert_fails(writer(7).option("txnAppId", "a").save(test.path("out")), ErrorKind::Invalid, "set both");
    let stream = test.copy("delta").option("txnAppId", "a").option("txnVersion", 9);
    assert_fails(test.run(stream), ErrorKind::Invalid, "for batch writes");
}

#[test]
fn a_tagged_write_in_foreach_batch_is_not_repeated_when_its_batch_runs_again() {
    let test = Fixture::new("n INT");
    let copy = || {
        let path = test.path("out");
        let query = test.stream("SELECT * FROM STREAM input").foreach_batch(move |rows, batch| {
            let writer = rows.write().format("delta").mode(SaveMode::Append);
            writer.option("txnAppId", "copy").option("txnVersion", batch).save(path.clone())
        });
        query.start(None)?.await_termination()
    };
    test.add("(1)");
    test.fail_write("commits/", Fault::Failure);
    assert_eq!(copy().unwrap_err().kind(), ErrorKind::Storage);
    assert_eq!(table(&test), "{n:1}");
    test.add("(2)");
    copy().unwrap();
    assert_eq!(table(&test), "{n:1}{n:2}");
}

#[test]
fn a_batch_staged_for_other_columns_is_checked_again() {
    let test = with_table(json!({}));
    let query = start_copy(&test, "checkpoint");
    commit(&test, 1, &[metadata(&[field("n", "integer", false)], json!({}))]);
    assert_fails(feed(&test, &query, "(NULL)"), ErrorKind::Invalid, "changed while batch 0 was written");
    assert_fails(test.run(test.copy("delta")), ErrorKind::Data, "'n' of the Delta table is NOT NULL");
    commit(&test, 2, &[metadata(&[field("n", "integer", true), field("more", "string", true)], json!({}))]);
    test.run(test.copy("delta")).unwrap();
    assert_eq!(table(&test), "{n:null,more:null}");
}

#[test]
fn complete_mode_replaces_whatever_is_there_when_it_publishes() {
    let test = Fixture::new("k STRING");
    let counts = || {
        let query = test.stream("SELECT k, count(*) AS n FROM STREAM input GROUP BY k");
        query.format("delta").partition_by(["k"]).output_mode(OutputMode::Complete)
    };
    test.add("('a b%'), ('c')");
    test.run(counts()).unwrap();
    test.add("('c')");
    test.fail_write("_delta_log/", Fault::Failure);
    test.run(counts()).unwrap_err();
    append(&test, "SELECT 'stray' k, 9L n").unwrap();
    let query = counts().trigger(Trigger::default()).start(test.path("out")).unwrap();
    assert_eq!(table(&test), "{k:a b%,n:1}{k:c,n:2}");
    feed(&test, &query, "('c')").unwrap();
    append(&test, "SELECT 'stray' k, 9L n").unwrap();
    feed(&test, &query, "('c')").unwrap();
    query.stop().unwrap();
    assert_eq!(table(&test), "{k:a b%,n:1}{k:c,n:4}");
}

#[test]
fn a_file_is_removed_under_the_spelling_that_added_it() {
    let test = with_table(json!({}));
    append(&test, "SELECT 1 n").unwrap();
    let mut add = actions(&test, 1, "add").remove(0);
    add["path"] = add["path"].as_str().unwrap().replace('-', "%2d").into();
    commit(&test, 1, &[json!({"add": add})]);
    test.write("SELECT 2 n", "delta").mode(SaveMode::Overwrite).save(test.path("out")).unwrap();
    assert_eq!(actions(&test, 2, "remove")[0]["path"], add["path"]);
    assert_eq!(table(&test), "{n:2}");
}

#[test]
fn a_file_with_a_deletion_vector_is_read_without_those_rows_and_can_be_replaced() {
    let test = with_table(json!({}));
    append(&test, "SELECT * FROM VALUES (1), (2), (3) AS t(n)").unwrap();
    let mut add = actions(&test, 1, "add").remove(0);
    // A bitmap of rows 0 and 2.
    add["deletionVector"] = json!({"storageType": "i", "pathOrInlineDv": "^Bg9^0rr910000000000iXQKl0rr91000315c8Xg00062", "sizeInBytes": 36, "cardinality": 2});
    let mut features = protocol(7);
    features["protocol"]["minReaderVersion"] = 3.into();
    for side in ["readerFeatures", "writerFeatures"] {
        features["protocol"][side] = json!(["deletionVectors"]);
    }
    commit(&test, 1, &[features, json!({"add": add})]);
    assert_eq!(table(&test), "{n:2}");
    test.write("SELECT 4 n", "delta").mode(SaveMode::Overwrite).save(test.path("out")).unwrap();
    assert_eq!(table(&test), "{n:4}");
}

#[test]
fn log_checkpoints_follow_the_tables_interval_and_keep_the_transaction() {
    let test = with_table(json!({"delta.checkpointInterval": "2"}));
    for values in ["(1)", "(2)"] {
        test.add(values);
        test.run(test.copy("delta")).unwrap();
    }
    assert!(test.path("out/_delta_log/00000000000000000002.checkpoint.parquet").exists());
    (0..2).for_each(|version| fs::remove_file(test.path(&entry_path(version))).unwrap());
    test.add("(3)");
    test.run(test.copy("delta")).unwrap();
    assert_eq!(table(&test), "{n:1}{n:2}{n:3}");
}

#[test]
fn by_default_a_tenth_commit_gets_a_log_checkpoint_unless_it_is_a_streams() {
    let test = with_table(json!({}));
    let query = start_copy(&test, "checkpoint");
    (1..=10).for_each(|_| feed(&test, &query, "(1)").unwrap());
    query.stop().unwrap();
    (11..=20).for_each(|_| append(&test, "SELECT 1 AS n").unwrap());
    let has_checkpoint =
        |version| test.path(&entry_path(version).replace("json", "checkpoint.parquet")).exists();
    assert_eq!([10, 20].map(has_checkpoint), [false, true]);
}

#[test]
fn log_entries_are_cleaned_up_once_they_have_expired_and_only_then() {
    for (days, cleans_up, stays) in [(29, "true", true), (31, "true", false), (31, "false", true)] {
        let test =
            with_table(json!({"delta.checkpointInterval": "2", "delta.enableExpiredLogCleanup": cleans_up}));
        let write = |values| {
            test.add(values);
            test.run(test.copy("delta")).unwrap();
        };
        ["(1)", "(2)", "(3)"].into_iter().for_each(write);
        let then = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
        for entry in fs::read_dir(test.path("out/_delta_log")).unwrap() {
            fs::File::open(entry.unwrap().path()).unwrap().set_modified(then).unwrap();
        }
        write("(4)");
        assert_eq!(test.path(&entry_path(0)).exists(), stays, "{days} days, {cleans_up}");
        assert_eq!(table(&test), "{n:1}{n:2}{n:3}{n:4}");
    }
}

#[test]
fn columns_match_by_name_at_any_depth_and_keep_not_null() {
    let test = Fixture::new("n INT");
    let point =
        json!({"type": "struct", "fields": [field("x", "integer", false), field("y", "string", true)]});
    let points = json!({"type": "array", "elementType": point, "containsNull": true});
    commit(
        &test,
        0,
        &[protocol(2), metadata(&[field("id", "long", false), field("points", points, true)], json!({}))],
    );
    append(&test, "SELECT array(named_struct('Y', 'a', 'X', 1), NULL) AS POINTS, 1L AS id").unwrap();
    append(&test, "SELECT 2L AS id").unwrap();
    for (sql, kind, words) in [
        ("SELECT 3L id, 1 other", ErrorKind::Invalid, "no column 'other'"),
        ("SELECT 3 id", ErrorKind::Invalid, "'id' holds BIGINT, but the query gives INT"),
        ("SELECT NULL points", ErrorKind::Invalid, "'id' is NOT NULL"),
        ("SELECT NULL id", ErrorKind::Data, "'id' of the Delta table is NOT NULL"),
        (
            "SELECT 3L id, array(named_struct('x', CAST(NULL AS INT))) points",
            ErrorKind::Data,
            ".x' of the Delta",
        ),
    ] {
        assert_fails(append(&test, sql), kind, words);
    }
    let partitioned =
        test.write("SELECT 3L id, NULL points", "delta").mode(SaveMode::Append).partition_by(["id"]);
    assert_fails(partitioned.save(test.path("out")), ErrorKind::Invalid, "it is partitioned by []");
    assert_eq!(table(&test), "{id:1,points:[{x:1,y:a},null]}{id:2,points:null}");
}

#[test]
fn rules_that_we_would_not_keep_are_refused_by_name() {
    let refused = |protocol: Value, column: Value, properties: Value, words: &str| {
        let (test, mut n) = (Fixture::new("n INT"), field("n", "integer", true));
        n["metadata"] = column;
        commit(&test, 0, &[protocol, metadata(&[n], properties)]);
        assert_fails(test.run(test.copy("delta")), ErrorKind::Unsupported, words);
    };
    let none = || json!({});
    refused(protocol(6), json!({"delta.identity.start": 1}), none(), "identity column 'n'");
    refused(
        protocol(2),
        none(),
        json!({"delta.setTransactionRetentionDuration": "interval 1 day"}),
        "setTransaction",
    );
    let mut features = protocol(7);
    features["protocol"]["writerFeatures"] = json!(["appendOnly", "allowColumnDefaults"]);
    refused(features, none(), none(), "table feature 'allowColumnDefaults'");

    let test = with_table(json!({"delta.appendOnly": "true"}));
    let overwrite = test.write("SELECT 1 n", "delta").mode(SaveMode::Overwrite);
    assert_fails(overwrite.save(test.path("out")), ErrorKind::Invalid, "delta.appendOnly");
    assert_fails(
        test.write("SELECT count(*)", "delta").save(test.path("new")),
        ErrorKind::Invalid,
        "rename it with AS",
    );
}

const EVERY_TYPE: &str = "SELECT true b, 1Y y, 2S s, 3 i, 4L l, CAST(1.5 AS FLOAT) f, 1e10 d, \
    -12345678901234567890.12345 m, 'é' t, date'1969-12-31' day, timestamp'2024-01-02 03:04:05.678901Z' ts, \
    timestamp_ntz'2024-01-02 03:04:05' ntz, x'ff' bin, array(1) a, map('k', 1) kv, named_struct('x', 7) st";

#[test]
fn every_type_comes_back_from_files_and_from_partition_values() {
    for keys in [&[][..], &["b", "y", "s", "i", "l", "f", "d", "m", "t", "day", "ts", "ntz"]] {
        let test = Fixture::new("n INT");
        test.session.set("spark.sql.session.timeZone", "Asia/Tokyo").unwrap();
        test.write(EVERY_TYPE, "delta").partition_by(keys.iter().copied()).save(test.path("out")).unwrap();
        assert_eq!(test.rows("SELECT * FROM delta.OUT"), test.rows(EVERY_TYPE));
        assert_eq!(test.rows("SELECT count(*) n FROM delta.OUT"), ["{n:1}"]);
    }
}

#[test]
fn statistics_are_exact_and_leave_out_unsafe_bounds() {
    let test = Fixture::new("n INT");
    append(&test, EVERY_TYPE).unwrap();
    let shared = r#""i":3,"l":4,"m":-12345678901234567890.12345,"ntz":"2024-01-02T03:04:05","s":2,"st":{"x":7},"t":"é","ts":"2024-01-02T03:04:05.678901Z","y":1"#;
    let nulls = r#""b":0,"bin":0,"day":0,"i":0,"l":0,"m":0,"ntz":0,"s":0,"st":{"x":0},"t":0,"ts":0,"y":0"#;
    assert_eq!(
        actions(&test, 0, "add")[0]["stats"],
        format!(
            r#"{{"numRecords":1,"minValues":{{"day":"1969-12-31",{shared}}},"maxValues":{{"day":"1969-12-31",{shared}}},"nullCount":{{{nulls}}}}}"#
        )
    );
}

#[test]
fn a_stream_joins_the_latest_version_and_a_batch_may_choose_one() {
    let test = Fixture::new("n INT");
    append(&test, "SELECT 1 n, 'one' name").unwrap();
    let names = format!("delta.`{}`", test.path("out").display());
    let joined = test.stream(&format!("SELECT name FROM STREAM input JOIN {names} USING (n)"));
    let query = joined.format("memory").query_name("joined").trigger(Trigger::default()).start(None).unwrap();
    feed(&test, &query, "(1), (2)").unwrap();
    append(&test, "SELECT 2 n, 'two' name").unwrap();
    feed(&test, &query, "(2)").unwrap();
    query.stop().unwrap();
    assert_eq!(test.rows("SELECT * FROM joined"), ["{name:one}", "{name:two}"]);

    let read = || test.session.read().format("delta");
    assert_eq!(read().option("versionAsOf", 0).load(test.path("out")).unwrap().count().unwrap(), 1);
    assert_fails(read().load(test.path("nowhere")), ErrorKind::Storage, "there is no Delta table");
}
