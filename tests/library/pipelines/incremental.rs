//! Materialized views equal their queries, and say how they were refreshed.

use std::sync::Arc;

use itertools::Itertools;
use tailrace::pipeline::{EventKind, Technique, Update};
use tailrace::testing::FaultyStore;
use tailrace_checkpoint::faults::Dice;

use super::Warehouse;

const TABLES: &str = "CREATE TABLE facts (id INT, k INT, v INT, d DECIMAL(8,2), f DOUBLE) TBLPROPERTIES (delta.enableRowTracking = true);
    CREATE TABLE dims (k INT, name STRING) PARTITIONED BY (k)";

const INCREMENTAL: [&str; 16] = [
    "SELECT k, v + 1 AS w FROM facts WHERE v <> 2 ORDER BY w",
    "SELECT k FROM facts UNION ALL SELECT k + 1 FROM dims",
    "SELECT DISTINCT k, v % 2 AS odd FROM facts",
    "SELECT k, count(*) n, count(v) c, sum(v) s, avg(v) a, min(v) lo, max(v) hi, sum(d) sd, avg(d) ad FROM facts GROUP BY k",
    "SELECT count(*) n, max(v) hi, sum(f) f, sum(v) FILTER (WHERE k = 1) s FROM facts",
    "SELECT k, count(DISTINCT v) n, sort_array(collect_list(v)) vs FROM facts GROUP BY k",
    "SELECT id, name FROM facts JOIN dims USING (k)",
    "SELECT id, v, name FROM facts LEFT JOIN dims ON facts.k = dims.k AND v > 0",
    "SELECT a.id, b.id AS other FROM facts a RIGHT JOIN facts b ON a.v = b.k",
    "SELECT id FROM facts ANTI JOIN dims USING (k)",
    "SELECT name, sum(v) s, min(v) lo FROM facts LEFT JOIN dims USING (k) GROUP BY name HAVING count(*) > 1",
    "SELECT k, id, sum(v) OVER (PARTITION BY k ORDER BY id) running FROM facts",
    "SELECT id FROM facts QUALIFY row_number() OVER (PARTITION BY k % 2 ORDER BY v, id) = 1",
    "SELECT n, count(*) groups FROM (SELECT k, count(*) n FROM facts GROUP BY ROLLUP (k)) GROUP BY n",
    "SELECT k, sum(v) s FROM facts GROUP BY k ORDER BY s DESC, k LIMIT 2",
    "SELECT id, explode(array(k, v)) x, name FROM facts JOIN (SELECT k, max(name) name FROM dims GROUP BY k) USING (k)",
];

fn random_change(dice: &mut Dice, next_id: &mut u64) -> String {
    let (kind, k, rows) = (dice.below(9), dice.below(4), 1 + dice.below(4));
    let mut value =
        || Some(dice.below(5)).filter(|it| *it < 4).map_or("NULL".to_owned(), |it| it.to_string());
    match kind {
        0..=2 => {
            let row = |_| {
                *next_id += 1;
                format!("({next_id}, {}, {}, {} / 3, {} / 4)", value(), value(), value(), value())
            };
            format!("INSERT INTO facts VALUES {}", (0..rows).map(row).join(", "))
        }
        3 => format!("UPDATE facts SET v = {}, k = {} WHERE id % 4 = {k}", value(), value()),
        4 => format!("DELETE FROM facts WHERE v = {k} OR k <=> {}", value()),
        5 => format!("INSERT INTO dims VALUES ({}, 'n' || {})", value(), value()),
        6 => format!("UPDATE dims SET name = 'm' || {} WHERE k = {k}", value()),
        7 => format!("DELETE FROM dims WHERE k = {k}"),
        _ => "OPTIMIZE facts".to_owned(),
    }
}

fn follows_random_changes(seed: u64, rounds: usize) {
    let (it, mut dice, mut next_id) = (Warehouse::after(TABLES), Dice::new(seed, "changes"), 0);
    let views = INCREMENTAL
        .iter()
        .enumerate()
        .map(|(number, sql)| format!("CREATE MATERIALIZED VIEW v{number} AS {sql}"));
    let pipeline = it.pipeline(&views.collect_vec().join(";"));
    it.refresh(&pipeline);
    for _ in 0..rounds {
        let changes = (0..3).map(|_| random_change(&mut dice, &mut next_id)).join("; ");
        it.admin.run(&changes);
        let ran = it.refresh(&pipeline);
        for (number, sql) in INCREMENTAL.iter().enumerate() {
            let (technique, reason) = ran.planned(&format!("v{number}"));
            assert_ne!(technique, Technique::Recompute, "seed {seed}, after {changes}: {sql}: {reason}");
            assert_eq!(
                it.admin.shown(&format!("TABLE v{number}")),
                it.admin.shown(sql),
                "seed {seed}, after {changes}: {sql}"
            );
        }
    }
}

#[test]
fn after_random_changes_an_incremental_view_equals_its_query() {
    follows_random_changes(1, 10);
}

#[test]
#[ignore = "part of `make soak`"]
fn soak_incremental_views() {
    (2..30).for_each(|seed| follows_random_changes(seed, 20));
}

#[test]
fn a_view_that_is_recomputed_says_why() {
    let it = Warehouse::after(&format!(
        "{TABLES}; CREATE TABLE plain (k INT) USING csv; INSERT INTO dims VALUES (1, 'a')"
    ));
    let reasons = [
        ("SELECT id FROM facts FULL JOIN dims USING (k)", "full outer join"),
        ("SELECT id FROM facts ORDER BY id LIMIT 1", "LIMIT"),
        ("SELECT id, rank() OVER (ORDER BY id) r FROM facts", "no PARTITION BY"),
        ("SELECT id FROM facts WHERE current_date() > DATE'2000-01-01'", "clock"),
        ("SELECT id FROM facts LEFT JOIN plain USING (k)", "`plain` is not a Delta table"),
        ("SELECT name FROM dims WHERE k IN (SELECT k FROM facts)", "subquery"),
    ];
    for (sql, words) in reasons {
        let pipeline = it.pipeline(&format!("CREATE MATERIALIZED VIEW v AS {sql}"));
        it.refresh(&pipeline);
        it.admin.run("INSERT INTO facts SELECT count(*), 1, 1, 1, 1 FROM facts");
        let ran = it.refresh(&pipeline);
        assert!(
            ran.planned("v").0 == Technique::Recompute && ran.planned("v").1.contains(words),
            "{:?}",
            ran.planned("v")
        );
        assert_eq!(it.admin.shown("TABLE v"), it.admin.shown(sql));
    }
}

#[test]
fn unchanged_sources_cost_no_commit_and_lost_history_costs_a_recompute() {
    let it = Warehouse::after(
        "CREATE TABLE t AS SELECT id, id % 2 AS k FROM range(4); INSERT INTO t VALUES (9, 0)",
    );
    let pipeline = it.pipeline("CREATE MATERIALIZED VIEW v AS SELECT k, sum(id) s FROM t GROUP BY k");
    it.refresh(&pipeline);
    let history = it.admin.shown("DESCRIBE HISTORY v");
    it.admin.run("OPTIMIZE t");
    assert_eq!(it.refresh(&pipeline).planned("v").0, Technique::NoOp);
    assert_eq!(it.admin.shown("DESCRIBE HISTORY v"), history);

    it.admin.run(
        "DELETE FROM t WHERE id = 9; SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM t RETAIN 0 HOURS",
    );
    assert_eq!(
        (it.refresh(&pipeline).planned("v").0, it.admin.shown("TABLE v")),
        (Technique::Recompute, "0 2, 1 4".into())
    );
    it.admin.run("DROP TABLE t; CREATE TABLE t AS SELECT 5L AS id, 1L AS k; INSERT INTO t VALUES (1, 1)");
    assert_eq!(
        (it.refresh(&pipeline).planned("v").0, it.admin.shown("TABLE v")),
        (Technique::Recompute, "1 6".into())
    );
    assert_eq!(
        it.update(&pipeline, Update::default().full_refresh(["v"])).planned("v").0,
        Technique::Recompute
    );
}

#[test]
fn rows_that_an_expectation_dropped_are_not_looked_for_when_they_go() {
    let it = Warehouse::after("CREATE TABLE t AS SELECT id FROM range(4)");
    let pipeline =
        it.pipeline("CREATE MATERIALIZED VIEW v (CONSTRAINT big EXPECT (id > 1) ON VIOLATION DROP ROW) AS SELECT id FROM t");
    it.refresh(&pipeline);
    it.admin.run("UPDATE t SET id = 7 - id * 2 WHERE id IN (0, 3)");
    assert_eq!(
        (it.refresh(&pipeline).planned("v").0, it.admin.shown("TABLE v")),
        (Technique::Incremental, "2, 7".into())
    );
}

#[test]
fn a_view_is_written_anew_from_rewritten_groups_unless_it_also_reads_a_source() {
    let it = Warehouse::after("CREATE TABLE t AS SELECT id AS k FROM range(5); CREATE TABLE u AS TABLE t");
    let groups = "SELECT k, count(*) AS n FROM t GROUP BY k";
    let pipeline = it.pipeline(&format!(
        "CREATE MATERIALIZED VIEW alone AS {groups};
         CREATE MATERIALIZED VIEW joined AS SELECT * FROM ({groups}) JOIN u USING (k)"
    ));
    it.refresh(&pipeline);
    it.admin.run("INSERT INTO t VALUES (0)");
    let ran = it.refresh(&pipeline);
    for (view, expected) in [("alone", 5), ("joined", 1)] {
        let mut own = ran.events.iter().filter(|event| event.dataset.as_deref() == Some(view));
        let written = own.find_map(|event| match &event.kind {
            EventKind::Rows(quality) => Some(quality.rows_written),
            _ => None,
        });
        assert_eq!((ran.planned(view).0, written), (Technique::Incremental, Some(expected)), "{view}");
        assert_eq!(it.admin.shown(&format!("TABLE {view}")), "0 2, 1 1, 2 1, 3 1, 4 1");
    }
}

#[test]
fn groups_take_changes_that_are_smaller_than_they_are_and_changes_that_are_larger() {
    let query = "SELECT k, count(*) AS n, min(v) AS least, sum(v / 2) AS half FROM t GROUP BY k";
    let rows = |from: u32, to: u32| format!("SELECT id % 500 AS k, hash(id) AS v FROM range({from}, {to})");
    let it = Warehouse::after(&format!("CREATE TABLE t AS {}", rows(0, 1000)));
    let pipeline = it.pipeline(&format!("CREATE MATERIALIZED VIEW v AS {query}"));
    it.refresh(&pipeline);
    for change in [
        format!("INSERT INTO t {}", rows(1000, 1003)),
        "DELETE FROM t WHERE k = 1 OR (k < 9 AND v < 0)".into(),
        format!("INSERT INTO t {} WHERE id % 500 > 99", rows(2000, 30000)),
        "DELETE FROM t WHERE k = 200 OR (k > 50 AND v < 0)".into(),
    ] {
        it.admin.run(&change);
        assert_eq!(it.refresh(&pipeline).planned("v").0, Technique::Incremental, "{change}");
        assert_eq!(it.admin.shown("TABLE v"), it.admin.shown(query), "{change}");
    }
}

#[test]
fn a_join_gives_the_same_rows_when_its_large_side_is_swapped() {
    const BIG: &str = "SELECT id, md5(string(id)) AS padding FROM range(60000)";
    let it = Warehouse::after(&format!(
        "CREATE TABLE big AS {BIG}; CREATE TABLE small AS SELECT id FROM range(-2, 3)"
    ));
    for kind in ["INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"] {
        let of = |big: &str| {
            it.admin.shown(&format!(
                "SELECT count(*), sum(b.id) FROM {big} b {kind} JOIN small ON b.id = small.id"
            ))
        };
        assert_eq!(of("big"), of(&format!("({BIG})")), "{kind}");
    }
}

#[test]
fn a_source_that_is_put_back_from_a_copy_is_not_taken_for_the_same() {
    let it = Warehouse::after("CREATE TABLE t LOCATION '$here/t' AS SELECT 1 AS n; INSERT INTO t VALUES (2)");
    let pipeline = it.pipeline("CREATE MATERIALIZED VIEW v AS TABLE t");
    it.refresh(&pipeline);
    std::fs::remove_file(it.scratch.path("t/_delta_log/00000000000000000001.json")).unwrap();
    it.admin.run("INSERT INTO t VALUES (3)");
    assert_eq!(
        (it.refresh(&pipeline).planned("v").0, it.admin.shown("TABLE v")),
        (Technique::Recompute, "1, 3".into())
    );
}

#[test]
fn a_view_refuses_a_partition_value_that_delta_would_change() {
    Warehouse::after("SELECT 1").admin.fails(
        "CREATE MATERIALIZED VIEW v PARTITIONED BY (k) AS SELECT '' AS k, 1 AS n",
        "empty string in partition column",
    );
}

#[test]
fn a_mean_of_integers_takes_a_delete_without_reading_the_other_rows() {
    let it = Warehouse::after("CREATE TABLE t LOCATION '$here/t' AS SELECT 1 AS n");
    let entries = std::fs::read_dir(it.scratch.path("t")).unwrap().map(|entry| entry.unwrap().path());
    let first = entries.filter(|path| path.is_file()).collect_vec();
    it.admin.run("INSERT INTO t VALUES (2), (9); CREATE MATERIALIZED VIEW v AS SELECT avg(n) AS mean FROM t");
    it.admin.run("DELETE FROM t WHERE n = 9");
    first.iter().for_each(|file| std::fs::remove_file(file).unwrap());
    assert_eq!((first.len(), it.admin.shown("REFRESH MATERIALIZED VIEW v; TABLE v")), (1, "1.5".into()));
}

#[test]
fn a_self_join_reads_one_version_of_a_table_that_keeps_changing() {
    let it = Arc::new(Warehouse::after("CREATE TABLE t LOCATION '$here/t' AS SELECT 1 AS n"));
    let (store, writer) = (FaultyStore::new(it.scratch.path(""), 0), Arc::clone(&it));
    store.before_each(move |operation| {
        if operation.to_string().starts_with("list:t/_delta_log") {
            let insert = || writer.admin.run("INSERT INTO t VALUES (1)");
            std::thread::scope(|scope| scope.spawn(insert).join().unwrap());
        }
    });
    let session = it.with_faults(&store);
    let join = "SELECT a.n - b.n AS gap, a.n > 1 AS has_grown
        FROM (SELECT sum(n) AS n FROM t) a CROSS JOIN (SELECT sum(n) AS n FROM t) b";
    for (kind, name) in [("MATERIALIZED VIEW", "v"), ("TABLE", "plain")] {
        session.sql(&format!("CREATE {kind} {name} AS {join}")).unwrap();
        assert_eq!(it.admin.shown(&format!("TABLE {name}")), "0 true", "{kind}");
    }
}

#[test]
fn row_tracking_declares_no_delta_feature() {
    let it = Warehouse::after(
        "CREATE TABLE t (n INT) LOCATION '$here/t' TBLPROPERTIES (delta.enableRowTracking = true)",
    );
    let entry = std::fs::read_to_string(it.scratch.path("t/_delta_log/00000000000000000000.json")).unwrap();
    assert!(!entry.contains("delta.enableRowTracking") && !entry.contains("rowTracking"), "{entry}");
    assert!(it.admin.shown("SHOW TBLPROPERTIES t").contains("delta.enableRowTracking true"));
}
