//! What an update does when a definition is no longer the one of the last.

use tailrace::pipeline::{Technique, Update};

use super::Warehouse;

const SOURCE: &str = "CREATE TABLE source AS SELECT id FROM range(3)";

#[test]
fn any_change_to_the_query_of_a_view_is_noticed() {
    let it = Warehouse::after(SOURCE);
    let queries = [
        "SELECT transform(array(id), x -> x + $n)[0] AS n FROM source",
        "SELECT * FROM VALUES 1, 2, 3, 4, 5, 6, $n AS t (n)",
        "SELECT id AS n FROM range($n)",
        "SELECT id AS n FROM source WHERE id < (SELECT max(aggregate(array(1), 0, (a, b) -> a + $n)) FROM source)",
    ];
    for sql in queries.iter().flat_map(|sql| ["1", "2"].map(|n| sql.replace("$n", n))) {
        let pipeline = it.pipeline(&format!("CREATE MATERIALIZED VIEW v AS {sql}"));
        it.refresh(&pipeline);
        assert_eq!(it.admin.shown("TABLE v"), it.admin.shown(&sql), "{sql}");
        assert_eq!(it.refresh(&pipeline).planned("v").0, Technique::NoOp, "{sql}");
    }
}

#[test]
fn so_is_a_change_to_the_time_zone_of_a_view_that_it_reads() {
    let it = Warehouse::after(SOURCE);
    for (zone, hour) in [("Europe/Paris", "1"), ("Asia/Tokyo", "9")] {
        let view = |kind: &str, name: &str| {
            format!(
                "SET spark.sql.session.timeZone = {zone};
                 CREATE {kind} VIEW {name} AS SELECT DISTINCT hour(timestamp_seconds(id)) AS h FROM source;
                 SET spark.sql.session.timeZone = UTC"
            )
        };
        it.admin.run(&view("OR REPLACE", "stored"));
        it.refresh(&it.pipeline(&format!(
            "{}; CREATE MATERIALIZED VIEW a AS TABLE stored; CREATE MATERIALIZED VIEW b AS TABLE own",
            view("TEMPORARY", "own")
        )));
        assert_eq!([it.admin.shown("TABLE a"), it.admin.shown("TABLE b")], [hour; 2]);
    }
}

#[test]
fn a_change_that_needs_a_full_refresh_says_so() {
    let it = Warehouse::after(&format!("{SOURCE}; CREATE TABLE other AS SELECT 7L AS id"));
    let table = |query: &str| it.pipeline(&format!("CREATE STREAMING TABLE t AS {query}"));
    it.refresh(&table("SELECT id FROM STREAM source"));
    let both = table("SELECT id FROM STREAM source UNION ALL SELECT id FROM STREAM other");
    it.update(&both, Update::default()).failed(&["DeltaSource[other]", "full refresh", "append flow"]);
    it.update(&table("SELECT string(id) AS id FROM STREAM source"), Update::default())
        .failed(&["was BIGINT", "full refresh"]);
    it.update(&both, Update::default().full_refresh(["t"])).outcome.unwrap();
    assert_eq!(it.admin.shown("TABLE t"), "0, 1, 2, 7");

    let renamed = it.pipeline(
        "CREATE STREAMING TABLE t; CREATE FLOW f AS INSERT INTO t BY NAME SELECT id FROM STREAM other",
    );
    assert_eq!(
        (
            it.refresh(&renamed).said("another flow has gone"),
            it.refresh(&renamed).said("another flow has gone")
        ),
        (1, 0)
    );
    it.update(&renamed.name("second"), Update::default())
        .failed(&["belongs to the pipeline main.default.test"]);
}

#[test]
fn a_renamed_backfill_is_warned_of_and_a_whole_result_replaces_no_other_rows() {
    let it = Warehouse::after(SOURCE);
    let backfill = |name: &str| {
        it.pipeline(&format!(
            "CREATE STREAMING TABLE t; CREATE FLOW {name} AS INSERT ONCE INTO t BY NAME SELECT 7L AS n"
        ))
    };
    assert_eq!(["a", "b"].map(|name| it.refresh(&backfill(name)).said("another flow has gone")), [0, 1]);
    let whole = it.pipeline("CREATE STREAMING TABLE t AS SELECT count(*) AS n FROM STREAM source");
    it.update(&whole, Update::default()).failed(&["rows of its earlier flows"]);
    assert_eq!(it.admin.shown("TABLE t"), "7, 7");
}

#[test]
fn a_flow_does_not_change_between_a_batch_and_a_stream() {
    let batch = "INSERT ONCE INTO t BY NAME SELECT * FROM source";
    let (stream, stream_once) = (
        "INSERT INTO t BY NAME SELECT * FROM STREAM source",
        "INSERT ONCE INTO t BY NAME SELECT * FROM STREAM source",
    );
    for (before, after, is_refused) in
        [(batch, stream, true), (stream, batch, true), (stream_once, stream, false)]
    {
        let it = Warehouse::after(SOURCE);
        let with = |flow: &str| it.pipeline(&format!("CREATE STREAMING TABLE t; CREATE FLOW f AS {flow}"));
        it.refresh(&with(before));
        let error = it.update(&with(after), Update::default()).outcome.err();
        assert_eq!(
            error.map(|it| it.to_string().contains("write its rows again")),
            is_refused.then_some(true)
        );
        assert_eq!(it.admin.shown("TABLE t"), "0, 1, 2");
        it.update(&with(after), Update::default().full_refresh_all()).outcome.unwrap();
        assert_eq!(it.admin.shown("TABLE t"), "0, 1, 2");
    }
}

#[test]
fn a_column_that_only_a_finished_backfill_gave_keeps_its_type() {
    for declared in ["(id COMMENT 'key', day)", "PARTITIONED BY (day)", "CLUSTER BY (day)"] {
        let it = Warehouse::after(SOURCE);
        let pipeline = it.pipeline(&format!(
            "CREATE STREAMING TABLE t {declared}; CREATE FLOW old AS INSERT ONCE INTO t BY NAME SELECT 7L AS id, 1 AS day;
             CREATE FLOW new AS INSERT INTO t BY NAME SELECT * FROM STREAM source WHERE id > 1"
        ));
        it.refresh(&pipeline);
        it.refresh(&pipeline);
        assert_eq!(it.admin.shown("SELECT id, day FROM t"), "2 null, 7 1", "{declared}");
    }
}

#[test]
fn a_table_does_not_move() {
    let it = Warehouse::after(SOURCE);
    let at = |folder: &str| {
        it.pipeline(&format!("CREATE MATERIALIZED VIEW v LOCATION '${{here}}/{folder}' AS TABLE source"))
    };
    it.refresh(&at("a"));
    it.refresh(&at("a/"));
    it.update(&at("b"), Update::default()).failed(&["give that LOCATION"]);
}

#[test]
fn a_mask_stays_until_it_is_dropped() {
    let it = Warehouse::after(&format!("{SOURCE}; CREATE FUNCTION hide(n BIGINT) RETURN -1L"));
    for (name, kind, stream) in [("v", "MATERIALIZED VIEW", ""), ("t", "STREAMING TABLE", "STREAM")] {
        let with = |columns: &str| {
            it.pipeline(&format!("CREATE {kind} {name} {columns} AS SELECT id FROM {stream} source"))
        };
        it.refresh(&with("(id MASK hide)"));
        assert_eq!(it.refresh(&with("")).said("keeps a row filter or a mask"), 1);
        assert_eq!(it.admin.shown(&format!("TABLE {name}")), "-1, -1, -1");
        it.admin.run(&format!("ALTER TABLE {name} ALTER COLUMN id DROP MASK"));
        assert_eq!(it.refresh(&with("")).said("keeps a row filter or a mask"), 0);
        assert_eq!(it.admin.shown(&format!("TABLE {name}")), "0, 1, 2");
    }
}

#[test]
fn a_definition_that_fails_leaves_the_old_one() {
    let it =
        Warehouse::after(&format!("{SOURCE}; CREATE MATERIALIZED VIEW v AS SELECT sum(id) AS n FROM source"));
    it.admin.fails(
        "CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT 1 DIV id AS n FROM source",
        "division by zero",
    );
    assert_eq!(it.admin.shown("INSERT INTO source VALUES (5); REFRESH MATERIALIZED VIEW v; TABLE v"), "8");
}
