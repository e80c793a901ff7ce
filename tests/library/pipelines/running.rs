//! The modes of an update, its errors, and the Rust builder.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tailrace::functions::col;
use tailrace::pipeline::{AutoCdc, Dataset, EventKind, Flow, OnViolation, Pipeline, Update};
use tailrace::udf::ScalarFunction;
use tailrace::{Error, ErrorKind, Session};

use super::Warehouse;

const SOURCE: &str = "CREATE TABLE source AS SELECT id FROM range(3)";
const PATIENCE: Duration = Duration::from_secs(120);

#[test]
fn the_builder_declares_the_same_graph_as_sql() {
    let it = Warehouse::after(SOURCE);
    let pipeline = Pipeline::new("built")
        .dataset(
            Dataset::materialized_view("counted")
                .query(|it| it.table("latest")?.group_by([col("k")]).count()),
        )
        .dataset(
            Dataset::temporary_view("keyed").query(|it| it.sql("SELECT id % 2 AS k, id FROM STREAM kept")),
        )
        .dataset(Dataset::streaming_table("latest"))
        .flow(
            Flow::new("apply", "latest", |it| it.read_stream().table("keyed"))
                .auto_cdc(AutoCdc::new(["k"], "id")),
        )
        .dataset(Dataset::streaming_table("kept").private().expect(
            "positive",
            "id > 0",
            OnViolation::DropRow,
        ))
        .flow(Flow::new("load", "kept", |it| {
            it.read_stream().option("skipChangeCommits", true).table("source")
        }))
        .rejects_table(it.scratch.path("rejects"));
    let order =
        Vec::from_iter(pipeline.validate(&it.admin.session).unwrap().into_iter().map(|dataset| dataset.name));
    assert_eq!(order, ["kept", "keyed", "latest", "counted"]);
    it.refresh(&pipeline);
    assert_eq!(it.admin.shown("TABLE latest"), "0 2, 1 1");
    assert_eq!(
        it.admin.shown("SELECT reason, detail FROM delta.`$here/rejects`"),
        "expectation `positive` of `kept`"
    );
    let tables = it
        .admin
        .shown("SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = 'default'");
    assert_eq!(tables, "counted MATERIALIZED_VIEW, latest STREAMING_TABLE, source MANAGED");
    it.admin.fails("TABLE keyed", "no table or view");
}

#[test]
fn the_builder_has_the_clauses_of_auto_cdc() {
    let it = Warehouse::after(
        "CREATE TABLE events AS SELECT * FROM VALUES (1, 'a', 1, 1), (1, NULL, 2, 2), (1, 'b', 3, 3) t(k, v, seen, at)",
    );
    let clauses =
        AutoCdc::new(["k"], "at").except_columns(["at"]).ignore_null_updates().track_history_except(["seen"]);
    let flow = Flow::new("apply", "history", |it| it.read_stream().table("events")).auto_cdc(clauses);
    it.refresh(&Pipeline::new("built").dataset(Dataset::streaming_table("history")).flow(flow));
    assert_eq!(it.admin.shown("TABLE history"), "1 a 2 1 3, 1 b 3 3 null");
}

#[test]
fn only_what_failed_or_was_skipped_is_run_again() {
    let it = Warehouse::after(SOURCE);
    let with_divisor = |divisor: &str| {
        it.pipeline(&format!(
            "CREATE STREAMING TABLE bad AS SELECT 6 DIV {divisor} AS n FROM STREAM source;
             CREATE VIEW between AS TABLE bad; CREATE MATERIALIZED VIEW after AS TABLE between;
             CREATE MATERIALIZED VIEW apart AS SELECT count(*) AS n FROM source"
        ))
    };
    it.update(&with_divisor("id"), Update::default())
        .failed(&["streaming table `bad`", "skipped: `between`, `after`"]);
    it.admin.run("INSERT INTO source VALUES (5)");
    it.update(&with_divisor("(id + 1)"), Update::default().failed()).outcome.unwrap();
    assert_eq!(
        (it.admin.shown("TABLE after"), it.admin.shown("TABLE apart")),
        ("1, 2, 3, 6".into(), "3".into())
    );
    assert_eq!(it.update(&with_divisor("(id + 1)"), Update::default().failed()).said("has completed"), 1);
}

#[test]
fn production_mode_tries_again_and_development_mode_does_not() {
    for (update, succeeds) in [(Update::default(), false), (Update::default().production(), true)] {
        let (it, has_failed) = (Warehouse::after(SOURCE), AtomicBool::new(false));
        let flaky = ScalarFunction::new("flaky", &["BIGINT"], "BIGINT", move |arguments, _| {
            if has_failed.swap(true, SeqCst) {
                Ok(arguments[0].clone())
            } else {
                Err(Error::external("not now").into())
            }
        });
        it.admin.session.register_function(flaky).unwrap();
        let ran = it.update(
            &it.pipeline("CREATE STREAMING TABLE t AS SELECT flaky(id) AS id FROM STREAM source"),
            update,
        );
        assert_eq!((ran.outcome.is_ok(), ran.said("tried again")), (succeeds, usize::from(succeeds)));
        assert_eq!(it.admin.shown("TABLE t"), if succeeds { "0, 1, 2" } else { "" });
    }
}

#[test]
fn a_continuous_update_follows_its_source_and_keeps_others_out() {
    let it = Warehouse::after(SOURCE);
    let pipeline = it.pipeline(
        "SET pipelines.trigger.interval = 100 milliseconds; CREATE STREAMING TABLE t AS SELECT * FROM STREAM source;
         SET pipelines.trigger.interval = 1 hour;
         CREATE MATERIALIZED VIEW v TBLPROPERTIES ('pipelines.trigger.interval' = '100 milliseconds')
         AS SELECT sum(id) AS total FROM t",
    );
    let (refreshed, refreshes) = channel();
    let update = Update::default().continuous().on_event(move |event| {
        if matches!(event.kind, EventKind::Planned { .. }) {
            let _ = refreshed.send(());
        }
    });
    let session: &Session = &it.admin.session;
    std::thread::scope(|scope| {
        let running = scope.spawn(|| pipeline.run(session, &update));
        refreshes.recv().unwrap();
        let second = pipeline.run(session, &Update::default());
        it.admin.run("INSERT INTO source VALUES (10)");
        let followed = refreshes.recv_timeout(PATIENCE);
        update.stopper().stop();
        assert_eq!((second.unwrap_err().kind(), followed), (ErrorKind::ConcurrentRun, Ok(())));
        running.join().unwrap().unwrap();
    });
    assert_eq!(it.admin.shown("TABLE v"), "13");
}

#[test]
fn new_columns_in_files_reach_every_table_in_one_update() {
    let it = Warehouse::after("SELECT 1");
    let pipeline = it.pipeline(
        "CREATE STREAMING TABLE bronze AS SELECT * EXCEPT (_rescued_data) FROM STREAM read_files('${here}/in', format => 'json');
         CREATE STREAMING TABLE silver AS SELECT * FROM STREAM bronze; CREATE MATERIALIZED VIEW gold AS TABLE silver",
    );
    it.scratch.land("in", &[json!({"a": 1})]);
    pipeline.validate(&it.admin.session).unwrap();
    assert!(!it.scratch.path("warehouse").exists());
    it.refresh(&pipeline);
    it.scratch.land("in", &[json!({"a": 2, "b": "x"})]);
    it.refresh(&pipeline);
    assert_eq!(it.admin.shown("TABLE gold"), "1 null, 2 x");
}

#[test]
fn an_aggregate_with_no_watermark_is_held_whole() {
    let it = Warehouse::after(SOURCE);
    let pipeline = it.pipeline(
        "CREATE STREAMING TABLE t (odd, n) AS SELECT id % 2, count(*) FROM STREAM source GROUP BY 1",
    );
    it.refresh(&pipeline);
    it.admin.run("INSERT INTO source VALUES (3)");
    it.refresh(&pipeline);
    assert_eq!(it.admin.shown("SELECT odd, n FROM t"), "0 2, 1 2");
}

#[test]
fn a_flow_can_pass_over_changes_to_its_source() {
    let it = Warehouse::after(SOURCE);
    let pipeline = it
        .pipeline("CREATE STREAMING TABLE t AS SELECT source.id FROM STREAM source WITH (skipChangeCommits)");
    it.refresh(&pipeline);
    it.admin.run("DELETE FROM source WHERE id = 1; INSERT INTO source VALUES (7)");
    it.refresh(&pipeline);
    assert_eq!(it.admin.shown("TABLE t"), "0, 1, 2, 7");
    assert_eq!(it.admin.shown("SELECT count(*) FROM source WITH ('versionAsOf' = 0) s"), "3");
}

#[test]
fn an_empty_selection_refreshes_nothing() {
    let it = Warehouse::after(SOURCE);
    it.update(&it.pipeline("CREATE MATERIALIZED VIEW v AS TABLE source"), Update::default().refresh([]))
        .outcome
        .unwrap();
    it.admin.fails("TABLE v", "no table or view");
}

#[test]
fn a_notebook_in_the_older_spellings_runs() {
    let it = Warehouse::after("SELECT 1");
    it.scratch.land("in", &[json!({"a": 1})]);
    it.refresh(&it.pipeline(
        "-- Databricks notebook source
CREATE STREAMING LIVE TABLE typed AS SELECT a FROM cloud_files('${here}/in', 'json', map('schema', 'a INT'))

-- COMMAND ----------

-- MAGIC %md It's inferred here.

-- COMMAND ----------
CREATE STREAMING LIVE TABLE texts AS SELECT a FROM cloud_files('${here}/in', 'json')
-- COMMAND ----------
CREATE LIVE TABLE joined AS SELECT typeof(x.a) AS x, typeof(y.a) AS y FROM LIVE.typed x, LIVE.texts y",
    ));
    assert_eq!(it.admin.shown("TABLE joined"), "int string");
}

#[test]
fn what_could_not_be_stored_is_refused_before_anything_is() {
    let it = Warehouse::after(SOURCE);
    let refusals = [
        ("CREATE VIEW w AS TABLE LIVE.v", "no schema LIVE"),
        ("CREATE LIVE TABLE w TBLPROPERTIES ('tailrace.generation' = 'x') AS TABLE v", "set by its updates"),
        (
            "CREATE LIVE TABLE w TBLPROPERTIES ('pipelines.reset.alowed' = 'false') AS TABLE v",
            "not supported",
        ),
        ("CREATE OR REPLACE STREAMING TABLE w AS SELECT * FROM STREAM source", "write OR REFRESH"),
    ];
    for (sql, words) in refusals {
        it.update(&it.pipeline(&format!("CREATE LIVE TABLE v AS TABLE source; {sql}")), Update::default())
            .failed(&[words]);
        it.admin.fails("TABLE v", "no table or view");
    }
}

#[test]
fn a_branch_that_is_down_holds_up_no_other_and_joins_them_later() {
    let (it, is_up) = (Warehouse::after(SOURCE), Arc::new(AtomicBool::new(false)));
    let seen = Arc::clone(&is_up);
    let remote = ScalarFunction::new("remote", &["BIGINT"], "BIGINT", move |arguments, _| {
        if seen.load(SeqCst) { Ok(arguments[0].clone()) } else { Err(Error::external("it is down").into()) }
    });
    it.admin.session.register_function(remote).unwrap();
    let pipeline = it.pipeline(
        "SET pipelines.trigger.interval = 100 milliseconds;
         CREATE STREAMING TABLE down AS SELECT remote(id) AS id FROM STREAM source;
         CREATE MATERIALIZED VIEW after AS SELECT count(*) AS n FROM down;
         CREATE STREAMING TABLE apart AS SELECT * FROM STREAM source",
    );
    let (wrote, writes) = channel();
    let update = Update::default().continuous().production().on_event(move |event| {
        if matches!(&event.kind, EventKind::Rows(rows) if rows.rows_written > 0) {
            let _ = wrote.send(event.dataset.clone().unwrap());
        }
    });
    let written = |name: &str| std::iter::from_fn(|| writes.recv_timeout(PATIENCE).ok()).any(|it| it == name);
    let (followed, outcome) = std::thread::scope(|scope| {
        let running = scope.spawn(|| pipeline.run(&it.admin.session, &update));
        let caught_up = written("apart");
        it.admin.run("INSERT INTO source VALUES (3)");
        let went_on = written("apart");
        is_up.store(true, SeqCst);
        let followed = [caught_up, went_on, written("after")];
        update.stopper().stop();
        (followed, running.join().unwrap())
    });
    assert_eq!((followed, it.admin.shown("TABLE after")), ([true; 3], "4".into()), "{outcome:?}");
}

#[test]
fn a_triggered_update_waits_for_no_interval() {
    let it = Warehouse::after(&format!("{SOURCE}; INSERT INTO source VALUES (3)"));
    it.refresh(&it.pipeline(
        "SET pipelines.trigger.interval = 1 day;
         CREATE STREAMING TABLE t AS SELECT * FROM STREAM source WITH (maxFilesPerTrigger = 1)",
    ));
    assert_eq!(it.admin.shown("TABLE t"), "0, 1, 2, 3");
}

#[test]
fn a_flow_has_its_own_number_of_retries() {
    let it = Warehouse::after(SOURCE);
    let down =
        ScalarFunction::new("down", &["BIGINT"], "BIGINT", |_, _| Err(Error::external("it is down").into()));
    it.admin.session.register_function(down).unwrap();
    let pipeline = it.pipeline(
        "CREATE STREAMING TABLE t; SET pipelines.maxFlowRetryAttempts = 1;
         CREATE FLOW f AS INSERT INTO t BY NAME SELECT down(id) AS id FROM STREAM source",
    );
    let ran = it.update(&pipeline, Update::default().production());
    ran.failed(&["it is down"]);
    assert_eq!(ran.said("tried again"), 1);
}

#[test]
fn private_datasets_feed_others_and_are_not_listed() {
    let it = Warehouse::after(SOURCE);
    it.refresh(&it.pipeline(
        "CREATE OR REFRESH PRIVATE STREAMING TABLE a AS SELECT * FROM STREAM source;
         CREATE TEMPORARY STREAMING TABLE b AS SELECT * FROM STREAM(a);
         CREATE PRIVATE MATERIALIZED VIEW c AS TABLE b; CREATE TEMPORARY MATERIALIZED VIEW d AS TABLE c;
         CREATE MATERIALIZED VIEW shown TBLPROPERTIES ('pipelines.autoOptimize.managed' = 'true') AS TABLE d",
    ));
    assert_eq!(it.admin.shown("SHOW TABLES"), "default shown false, default source false");
    assert_eq!(it.admin.shown("TABLE shown"), "0, 1, 2");
}

#[test]
fn independent_flows_run_side_by_side_and_share_the_memory_budget() {
    let it = Warehouse::after("CREATE TABLE source AS SELECT 1L AS id; SET tailrace.threads = 2");
    it.admin.session.set("tailrace.state.memory", 64 << 20).unwrap();
    let ((here, from_here), (there, from_there)) = (channel(), channel());
    let (mut pipeline, sessions) = (Pipeline::new("test"), Arc::new(Mutex::new(Vec::new())));
    for (name, tell, hear) in [("a", here, Mutex::new(from_there)), ("b", there, Mutex::new(from_here))] {
        let meet =
            ScalarFunction::new(&format!("meet_{name}"), &["BIGINT"], "BIGINT", move |arguments, _| {
                let _ = tell.send(());
                hear.lock().unwrap().recv_timeout(PATIENCE)?;
                Ok(arguments[0].clone())
            });
        it.admin.session.register_function(meet).unwrap();
        let seen = Arc::clone(&sessions);
        pipeline = pipeline.dataset(Dataset::streaming_table(name).query(move |session| {
            seen.lock().unwrap().push(session.clone());
            session.sql(&format!("SELECT meet_{name}(id) AS id FROM STREAM source"))
        }));
    }
    it.refresh(&pipeline);
    let budgets = Vec::from_iter(sessions.lock().unwrap().iter().rev().map(|it| it.caller().resources().1));
    assert_eq!(budgets[..2], [32 << 20; 2]);
}
