//! Statements that change a table, and queries of its past.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tailrace::testing::FaultyStore;
use tailrace::{Environment, Result, Session};

use super::{Upstream, assert_says, ids_of};
use crate::library::support::{files_below, rows, unordered};

const FEED: &str = "ALTER TABLE t SET TBLPROPERTIES (delta.enableChangeDataFeed = true)";
const UPSERT: &str = "ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *";
const FORGET: &str =
    "SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM t RETAIN 0 HOURS";

/// The table is called `t`.
impl Upstream {
    fn holding(values: &str) -> Self {
        let table = Self::new();
        table.writer(&format!("SELECT * FROM VALUES {values} AS t(id, v)")).save(table.path()).unwrap();
        table
    }

    fn run_in(&self, session: &Session, sql: &str) -> Result<Vec<Value>> {
        let frame = session.sql(&format!(
            "CREATE OR REPLACE TABLE t USING delta LOCATION '{}'; {sql}",
            self.path().display()
        ))?;
        frame.collect().map(|_| rows(&frame))
    }

    fn try_run(&self, sql: &str) -> Result<Vec<Value>> {
        self.run_in(&self.session, sql)
    }

    #[track_caller]
    fn run(&self, sql: &str) -> Vec<Value> {
        self.try_run(sql).unwrap()
    }

    /// The rows' values, sorted, as in `1 a, 2 b`.
    #[track_caller]
    fn shown(&self, sql: &str) -> String {
        let line = |row: &Value| itertools::join(row.as_object().unwrap().values(), " ").replace('"', "");
        itertools::join(itertools::sorted(self.run(sql).iter().map(line)), ", ")
    }

    fn data_files(&self) -> usize {
        files_below(&self.path())
            .iter()
            .filter(|file| file.extension().is_some_and(|it| it == "parquet"))
            .count()
    }
}

#[test]
fn the_statements_of_sparks_tables_give_its_versions_and_its_change_feed() {
    let merge =
        format!("MERGE INTO t USING VALUES (2, 'B', 'x y:%'), (7, 'g', 'z') AS s (id, v, part) {UPSERT}");
    let rewritten = [
        "INSERT INTO t VALUES (5, 'e', 'x y:%')",
        "OPTIMIZE t",
        "DELETE FROM t WHERE part = 'z'",
        "INSERT INTO t VALUES (6, 'f', 'z')",
        "UPDATE t SET v = 'A' WHERE id = 1",
        &merge,
    ];
    // Its file has a deletion vector.
    let vectors = ["DELETE FROM t WHERE id IN (0, 7)", "UPDATE t SET at = NULL WHERE id = 4"];
    for (name, start, statements) in [("rewritten", 1, &rewritten[..]), ("vectors", 2, &vectors)] {
        let (ours, sparks) = (Upstream::of_spark(name, start), Upstream::of_spark(name, u64::MAX));
        for (version, statement) in (start + 1..).zip(statements) {
            ours.run(statement);
            for query in [
                format!("SELECT * FROM t VERSION AS OF {version}"),
                format!("SELECT * EXCEPT (_commit_timestamp) FROM table_changes('t', {start}, {version})"),
            ] {
                assert_eq!(
                    unordered(&ours.run(&query)),
                    unordered(&sparks.run(&query)),
                    "{statement}: {query}"
                );
            }
        }
        ours.run(&format!("RESTORE t TO VERSION AS OF {start}; {FORGET}"));
        assert_eq!(ours.shown("TABLE t"), sparks.shown(&format!("TABLE t VERSION AS OF {start}")));
    }
}

#[test]
fn each_row_of_a_merge_takes_the_first_clause_that_fits() {
    let table = Upstream::holding("(1, 'a'), (2, 'b'), (3, 'c'), (4, 'd'), (5, 'e'), (NULL, 'n')");
    let merge =
        "MERGE INTO t AS x USING VALUES (1, 'del'), (2, NULL), (6, 'f'), (7, 'del'), (NULL, 'm') s(id, v)
        ON x.id = s.id
        WHEN MATCHED AND s.v = 'del' THEN DELETE
        WHEN MATCHED THEN UPDATE SET x.v = upper(x.v)
        WHEN NOT MATCHED AND v = 'f' THEN INSERT (id) VALUES (id * 10)
        WHEN NOT MATCHED AND v <> 'del' THEN INSERT *
        WHEN NOT MATCHED BY SOURCE AND id = 3 THEN DELETE
        WHEN NOT MATCHED BY SOURCE AND id > 4 THEN UPDATE SET id = -id";
    let counts =
        json!({"num_affected_rows": 6, "num_updated_rows": 2, "num_deleted_rows": 2, "num_inserted_rows": 2});
    assert_eq!(table.run(merge), [counts]);
    assert_eq!(table.shown("TABLE t"), "-5 e, 2 B, 4 d, 60 null, null m, null n");
}

#[test]
fn values_are_cast_to_their_columns_and_come_from_the_old_row() {
    let table = Upstream::holding("(1, '2'), (3, '4')");
    for (statement, expected) in [
        ("UPDATE t SET id = v, v = id WHERE id IN (SELECT min(id) FROM t)", "2 1, 3 4"),
        ("INSERT INTO t BY NAME SELECT 6 AS V, 5.9 AS id", "2 1, 3 4, 5 6"),
        ("DELETE FROM t x WHERE EXISTS (SELECT 1 FROM t y WHERE y.id = x.id + 1)", "3 4, 5 6"),
        ("INSERT INTO TABLE t (v) VALUES ('x')", "3 4, 5 6, null x"),
        ("DELETE FROM t WHERE id <> 3", "3 4, null x"),
        ("INSERT OVERWRITE t (SELECT count(*), max(v) FROM t)", "2 x"),
        ("MERGE INTO t USING VALUES (2), (2) s(id) ON t.id = s.id WHEN MATCHED THEN DELETE", ""),
        ("INSERT INTO t VALUES (1, 'a'); TRUNCATE TABLE t", ""),
    ] {
        table.run(statement);
        assert_eq!(table.shown("TABLE t"), expected, "{statement}");
    }
}

#[test]
fn a_statement_that_fails_or_finds_nothing_leaves_no_version_and_no_file() {
    let table = Upstream::holding("(1, 'a'), (2, 'b')");
    table.run("ALTER TABLE t ADD CONSTRAINT small CHECK (id < 10)");
    let before = files_below(&table.path());
    for (statement, words) in [
        (
            "UPDATE t SET id = id * 5",
            r#"'small', id < 10, of the Delta table does not hold for the row {"id":10"#,
        ),
        ("INSERT INTO t VALUES (10, 'a')", "'small'"),
        ("ALTER TABLE t ADD CONSTRAINT odd CHECK (id % 2 = 1)", r#"{"id":2,"v":"b"}"#),
        ("ALTER TABLE t ADD CONSTRAINT SMALL CHECK (true)", "already has"),
        ("ALTER TABLE t DROP CONSTRAINT odd", "IF EXISTS"),
        ("ALTER TABLE t SET TBLPROPERTIES (delta.enableDeletionVectors = true)", "not supported"),
        ("ALTER TABLE t SET TBLPROPERTIES (delta.checkpointInterval = 0)", "'0' is not a value"),
        (
            &format!("MERGE INTO t USING VALUES (1, 'x'), (1, 'y') s(id, v) {UPSERT}"),
            "several rows of the source",
        ),
        (&format!("MERGE INTO t USING VALUES (1) s(id) {UPSERT}"), "one column `v`"),
        (&format!("MERGE INTO t USING STREAM t s {UPSERT}"), "foreach_batch"),
        (&format!("MERGE INTO t USING t s {UPSERT} WHEN MATCHED THEN DELETE"), "an earlier WHEN"),
        ("UPDATE t SET id = v", "CAST_INVALID_INPUT"),
        ("UPDATE t SET idd = 1", "did you mean `id`"),
        ("UPDATE t SET id = 1, ID = 2", "two values"),
        ("INSERT INTO t VALUES (1)", "each of (id, v)"),
        ("DELETE FROM csv.`x`", "needs a Delta table"),
        ("RESTORE t VERSION AS OF 9", "its latest is 1"),
        ("TABLE t TIMESTAMP AS OF '2001-01-01'", "no such version"),
        ("SELECT * FROM table_changes('t', 0)", "delta.enableChangeDataFeed"),
        ("VACUUM t RETAIN 1 HOURS", "168 hours"),
    ] {
        assert_says(table.try_run(statement), &[words]);
    }
    assert_eq!(table.shown("DELETE FROM t WHERE id = 3"), "0");
    assert_eq!(files_below(&table.path()), before);

    table.run(
        "ALTER TABLE t DROP CONSTRAINT small; ALTER TABLE t SET TBLPROPERTIES (delta.appendOnly = true)",
    );
    for statement in ["DELETE FROM t", "UPDATE t SET v = 'x'", "TRUNCATE TABLE t"] {
        assert_says(table.try_run(statement), &["delta.appendOnly"]);
    }
    table.run(&format!("MERGE INTO t USING VALUES (10, 'c') s(id, v) {UPSERT}"));
    table.run("ALTER TABLE t UNSET TBLPROPERTIES (delta.appendOnly); DELETE FROM t WHERE id = 1");
    assert_eq!(table.shown("TABLE t"), "10 c, 2 b");
}

#[test]
fn a_struct_whose_fields_are_in_another_order_is_refused() {
    let table = Upstream::holding("(1, named_struct('a', 1, 'b', 2))");
    assert_says(table.try_run("UPDATE t SET v = named_struct('b', 3, 'a', 4)"), &["the same order"]);
    assert_says(table.try_run("UPDATE t SET v.a = 3"), &["named_struct"]);
    assert_eq!(table.shown("UPDATE t SET v = named_struct('a', v.b, 'b', 3L); SELECT v.* FROM t"), "2 3");
}

#[test]
fn a_generated_column_follows_the_others() {
    let table = Upstream::holding("(1, 2)");
    let plain = r#"\"name\":\"v\",\"type\":\"integer\",\"nullable\":true,\"metadata\":{"#;
    let entry = fs::read_to_string(table.entry(0)).unwrap();
    let generated = entry.replace(plain, &format!(r#"{plain}\"delta.generationExpression\":\"id * 2\""#));
    fs::write(table.entry(0), generated).unwrap();
    table.run(&format!(
        "UPDATE t SET id = 2; INSERT INTO t (id) VALUES (3); MERGE INTO t USING VALUES (4) s(id) {UPSERT}"
    ));
    assert_eq!(table.shown("TABLE t"), "2 4, 3 6, 4 8");
    assert_says(table.try_run("UPDATE t SET v = 0"), &["generated column 'v'"]);
}

#[test]
fn the_past_is_read_by_version_or_time_until_it_is_vacuumed() {
    let table = Upstream::holding("(1, 'a')");
    table.run("INSERT INTO t VALUES (2, 'b'); UPDATE t SET v = 'c' WHERE id = 2; OPTIMIZE t");
    (0..4).for_each(|version| table.set_commit_time(version, 1_700_000_000 + 100 * version));
    assert_eq!(table.shown("TABLE t TIMESTAMP AS OF timestamp_seconds(1700000099)"), "1 a");
    assert_eq!(table.shown("SELECT x.* FROM t TIMESTAMP AS OF '2023-11-14 22:15:00' x"), "1 a, 2 b");
    assert_eq!(table.shown("TABLE t TIMESTAMP AS OF now() - INTERVAL 1 DAY"), "1 a, 2 c");
    let history = table.run("DESCRIBE HISTORY t LIMIT 2");
    let seen = history.iter().map(|row| json!([row["version"], row["operation"], row["operationMetrics"]]));
    assert_eq!(
        Value::from_iter(seen),
        json!([[3, "OPTIMIZE", null], [2, "UPDATE", {"numUpdatedRows": "1"}]])
    );

    assert_eq!(table.shown("RESTORE t VERSION AS OF 1; TABLE t"), "1 a, 2 b");
    fs::create_dir(table.path().join("notes")).unwrap();
    fs::write(table.path().join("notes/mine.parquet"), "").unwrap();
    assert_eq!((table.run("VACUUM t; VACUUM t DRY RUN").len(), table.data_files()), (0, 5));
    assert_eq!((table.run(&format!("{FORGET} DRY RUN")).len(), table.data_files()), (2, 5));
    assert_eq!((table.shown(&format!("{FORGET}; TABLE t")), table.data_files()), ("1 a, 2 b".into(), 3));
    assert_says(table.try_run("RESTORE t VERSION AS OF 3"), &["vacuumed"]);
}

#[test]
fn an_old_file_that_a_recent_version_needs_is_not_vacuumed() {
    let table = Upstream::holding("(1, 'a')");
    table.run("UPDATE t SET v = 'b'; UPDATE t SET v = 'c'");
    for file in files_below(&table.path()).into_iter().filter(|file| *file != table.entry(2)) {
        fs::File::open(file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    assert_eq!((table.shown("VACUUM t; TABLE t VERSION AS OF 1"), table.data_files()), ("1 b".into(), 2));
}

#[test]
fn a_stream_merges_each_batch_and_another_follows_the_changes() {
    let table = Upstream::holding("(1L, 'a')");
    table.run(FEED);
    table.scratch.land("new", &[json!({"id": 1, "v": "b"}), json!({"id": 2, "v": "c"})]);
    let stream = table.scratch.stream(&table.session, "new", "id BIGINT, v STRING");
    let writer = table.scratch.drain(&stream).checkpoint_location(table.scratch.path("merging"));
    let writer = writer.foreach_batch(|batch, _| {
        batch.create_or_replace_temp_view("s");
        batch.session().sql(&format!("MERGE INTO t USING s {UPSERT}")).map(drop)
    });
    writer.start(None).unwrap().await_termination().unwrap();
    let changes = table.drain(&[("readChangeFeed", "true"), ("startingVersion", "2")]).unwrap().concat();
    let changes =
        itertools::sorted(changes.iter().map(|row| format!("{} {}", row["v"], row["_change_type"])));
    assert_eq!(
        itertools::join(changes, ", ").replace('"', ""),
        "a update_preimage, b update_postimage, c insert"
    );
}

#[test]
fn a_statement_that_loses_a_race_runs_again_unless_the_winner_only_appended() {
    for (rival, expected) in [
        ("UPDATE t SET id = id + 10", "22 a"),
        ("MERGE INTO t USING VALUES (5, 'b') s(id, v) ON false WHEN NOT MATCHED THEN INSERT *", "10 b, 2 a"),
        ("INSERT INTO t VALUES (5, 'b')", "2 a, 5 b"),
        ("INSERT INTO t VALUES (5, 'b'); OPTIMIZE t", "10 b, 2 a"),
        ("TRUNCATE TABLE t", ""),
    ] {
        let table = Arc::new(Upstream::holding("(1, 'a')"));
        let (store, once, other) =
            (FaultyStore::new(table.path(), 0), std::sync::Once::new(), Arc::clone(&table));
        store.before_each(move |operation| {
            if operation.to_string().starts_with("write:_delta_log") {
                once.call_once(|| {
                    drop(std::thread::scope(|scope| scope.spawn(|| other.run(rival)).join().unwrap()))
                });
            }
        });
        let session = Session::with_environment(Environment::default().with_faults(&store)).unwrap();
        table.run_in(&session, "UPDATE t SET id = id * 2").unwrap();
        assert_eq!(table.shown("TABLE t"), expected, "{rival}");
    }
}

#[test]
fn a_fault_at_any_operation_leaves_a_merge_whole_or_undone() {
    let merge = "MERGE INTO t USING VALUES (1), (3) s(id) ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET v = v || '!' WHEN NOT MATCHED THEN INSERT (id) VALUES (id)";
    let mut outcomes = BTreeMap::new();
    for fault in ["crash-before", "power-loss", "lost-reply", "failed-sync", "disk-full"] {
        for skipped in 0.. {
            let table = Upstream::holding("(1, 'a'), (2, 'b')");
            let store = FaultyStore::new(table.path(), 0);
            store.inject_after(skipped, fault.parse().unwrap());
            let session = Session::with_environment(Environment::default().with_faults(&store)).unwrap();
            let (is_ok, shown) = (table.run_in(&session, merge).is_ok(), table.shown("TABLE t"));
            assert!(
                shown == "1 a!, 2 b, 3 null" || (!is_ok && shown == "1 a, 2 b"),
                "{}: {shown}",
                store.fired()
            );
            outcomes.insert(shown, fault);
            if store.fired().to_string().is_empty() {
                break;
            }
        }
    }
    assert_eq!(outcomes.len(), 2);
}

proptest! {
    #![proptest_config(Config { cases: 6, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    /// Its files hold several batches of rows each.
    #[test]
    fn a_table_follows_a_model(steps in prop::collection::vec((0..4, 0..20_000_i64, 1..12_000_i64, 1..5_i64), 1..5)) {
        let table = Upstream::new();
        table.writer("SELECT id, 0L AS v, id % 2 AS part FROM range(20000)").partition_by(["part"]).save(table.path()).unwrap();
        let mut model: BTreeMap<i64, i64> = (0..20_000).map(|id| (id, 0)).collect();
        for (kind, first, length, step) in steps {
            let (range, ids) = (format!("range({first}, {}, {step})", first + length), (first..first + length).step_by(step as usize));
            let chosen = format!("WHERE id IN (SELECT id FROM {range})");
            table.run(&match kind {
                0 => format!("DELETE FROM t {chosen}"),
                1 => format!("UPDATE t SET v = v + 1, part = 1 - part {chosen}"),
                2 => format!("MERGE INTO t USING (SELECT id, 9 AS v, 2 AS part FROM {range}) s {UPSERT}"),
                _ => "OPTIMIZE t".into(),
            });
            ids.for_each(|id| match kind {
                0 => drop(model.remove(&id)),
                1 => drop(model.entry(id).and_modify(|v| *v += 1)),
                2 => drop(model.insert(id, 9)),
                _ => {}
            });
        }
        let found = table.run("SELECT id * 100 + v AS id FROM t ORDER BY id");
        prop_assert!(ids_of(&found).into_iter().eq(model.iter().map(|(id, v)| id * 100 + v)));
    }
}

#[test]
fn the_parquet_version_is_one_of_the_two_that_delta_recommends() {
    let table = Upstream::holding("(1, 'a')");
    let set =
        |version| format!("ALTER TABLE t SET TBLPROPERTIES (delta.parquet.format.version = '{version}')");
    for version in ["1.0.0", "2.12.0"] {
        table.run(&set(version));
        assert_eq!(table.shown("SHOW TBLPROPERTIES t"), format!("delta.parquet.format.version {version}"));
    }
    assert_says(table.try_run(&set("v1")), &["'v1' is not a value"]);
}
