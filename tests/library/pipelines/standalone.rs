//! Datasets that a statement makes.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use tailrace::pipeline::{Update, refresh_due};
use tailrace::{Environment, Session};

use super::Warehouse;

#[test]
fn a_dataset_loads_when_it_is_made_and_when_it_is_refreshed() {
    let it = Warehouse::after(
        "CREATE TABLE source AS SELECT 1 AS n; CREATE STREAMING TABLE s AS SELECT n FROM STREAM source;
         CREATE MATERIALIZED VIEW v AS SELECT sum(n) AS total FROM s; INSERT INTO source VALUES (2)",
    );
    assert_eq!(it.admin.shown("TABLE v"), "1");
    it.admin.run("REFRESH STREAMING TABLE s");
    assert!(
        it.admin.shown("EXPLAIN REFRESH MATERIALIZED VIEW v").contains("The next refresh is INCREMENTAL")
    );
    assert_eq!(it.admin.shown("REFRESH MATERIALIZED VIEW v; TABLE v"), "3");
    it.admin.run("DELETE FROM source WHERE n = 1");
    it.admin.fails("REFRESH STREAMING TABLE s", "table `source`");
    assert_eq!(it.admin.shown("REFRESH STREAMING TABLE s FULL; REFRESH MATERIALIZED VIEW v; TABLE v"), "2");
    let techniques =
        "SELECT get_json_object(details, '$.planning_information.technique') FROM event_log(TABLE(v))
        WHERE event_type = 'planning_information'";
    assert_eq!(it.admin.shown(techniques), "COMPLETE_RECOMPUTE, INCREMENTAL, INCREMENTAL");
    assert!(
        it.admin
            .shown("EXPLAIN CREATE MATERIALIZED VIEW w AS SELECT rand() r FROM s")
            .contains("cannot be refreshed incr")
    );

    for statement in [
        "INSERT INTO v VALUES (1)",
        "TRUNCATE TABLE v",
        "ALTER TABLE v ADD COLUMN x INT",
        "CREATE OR REPLACE TABLE v (i INT)",
    ] {
        it.admin.fails(statement, "is a materialized view");
    }
    it.admin.fails("CREATE MATERIALIZED VIEW w AS SELECT 1 DIV (n - 2) AS q FROM s", "division by zero");
    assert_eq!(
        it.admin.shown("OPTIMIZE v; DROP MATERIALIZED VIEW v; SHOW TABLES"),
        "default s false, default source false"
    );
}

#[test]
fn a_view_has_its_policy_and_holds_only_what_its_owner_can_read() {
    let it = Warehouse::after(
        "CREATE USER ann; CREATE USER bo; GRANT CREATE TABLE, EXECUTE ON SCHEMA default TO ann;
         CREATE FUNCTION shown(n BIGINT) RETURN n > 0 OR is_member('admins'); CREATE FUNCTION hide(n BIGINT) RETURN -1L;
         CREATE TABLE t WITH ROW FILTER shown ON (id) AS SELECT id FROM range(3); GRANT SELECT ON t TO ann",
    );
    let (ann, bo) = (it.user("ann"), it.user("bo"));
    ann.run(
        "CREATE MATERIALIZED VIEW v (id, secret MASK hide) AS SELECT id, id FROM t; GRANT SELECT ON v TO bo",
    );
    it.admin.run("REFRESH MATERIALIZED VIEW v FULL");
    assert_eq!(bo.shown("TABLE v"), "1 -1, 2 -1");
    bo.is_denied(&["REFRESH MATERIALIZED VIEW v", "SELECT * FROM event_log(TABLE(v))"]);
    ann.is_denied(&["ALTER TABLE v OWNER TO admin"]);
    it.admin.run("REVOKE SELECT ON t FROM ann");
    it.admin.is_denied(&["REFRESH MATERIALIZED VIEW v"]);
}

#[test]
fn a_schedule_refreshes_what_is_due() {
    const MINUTE: i64 = 60_000_000;
    let (it, now) = (Warehouse::after("CREATE TABLE t AS SELECT 1 AS n"), Arc::new(AtomicI64::new(0)));
    let clock = Arc::clone(&now);
    let environment = Environment::default()
        .with_warehouse(it.scratch.path("warehouse"))
        .with_clock(move || clock.load(SeqCst));
    let session = Session::with_environment(environment).unwrap();
    let schedules = [
        ("hourly", "SCHEDULE EVERY 1 HOUR"),
        ("thursdays", "SCHEDULE CRON '0 30 2 ? * 5' AT TIME ZONE 'Europe/Paris'"),
        ("triggered", "TRIGGER ON UPDATE AT MOST EVERY INTERVAL 5 MINUTES"),
    ];
    for (name, schedule) in schedules {
        session.sql(&format!("CREATE MATERIALIZED VIEW {name} {schedule} AS TABLE t")).unwrap();
    }
    let due_at = |minutes: i64| {
        now.store(minutes * MINUTE, SeqCst);
        let refreshed = refresh_due(&session, &Update::default()).unwrap().into_iter();
        itertools::join(
            refreshed.map(|(name, outcome)| outcome.map(|()| name.replace("main.default.", "")).unwrap()),
            " ",
        )
    };
    it.admin.run("INSERT INTO t VALUES (2)");
    assert_eq!([4, 5, 20, 60, 89, 90].map(due_at), ["", "triggered", "", "hourly", "", "thursdays"]);
    assert_eq!(it.admin.shown("TABLE thursdays"), "1, 2");
    it.admin.run("ALTER MATERIALIZED VIEW hourly DROP SCHEDULE; INSERT INTO t VALUES (3)");
    assert_eq!(due_at(200), "triggered");
    assert!(refresh_due(&session, &Update::default().full_refresh_all()).is_err());
    it.admin.fails("ALTER MATERIALIZED VIEW hourly ADD SCHEDULE CRON '* * *'", "not a Quartz cron");
}

#[test]
fn a_temporary_function_does_not_get_the_rights_of_the_owner() {
    let it = Warehouse::after(
        "CREATE TABLE t AS SELECT 1 AS n; CREATE FUNCTION ok(n INT) RETURN true;
         CREATE MATERIALIZED VIEW v (CONSTRAINT c EXPECT (ok(n)) ON VIOLATION DROP ROW) AS TABLE t;
         CREATE TEMPORARY FUNCTION ok(n INT) RETURN false",
    );
    assert_eq!(it.admin.shown("REFRESH MATERIALIZED VIEW v FULL; TABLE v"), "1");
}
