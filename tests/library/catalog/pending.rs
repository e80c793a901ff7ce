//! Statements that commit to a Delta table and then to the catalog: a death in between, and other statements.

use std::fs;
use std::sync::Once;

use tailrace::SaveMode;
use tailrace::udf::ScalarFunction;

use super::Warehouse;
use crate::library::support::files_below;

const TABLE: &str = "CREATE USER ann;
    CREATE FUNCTION nobody(s STRING) RETURN false; CREATE SCHEMA s;
    CREATE FUNCTION anybody(s STRING) RETURN true;
    CREATE TABLE t COMMENT 'old' WITH ROW FILTER anybody ON (s) AS SELECT 'public' AS s";
const REPLACE: &str = "CREATE OR REPLACE TABLE t COMMENT 'new' WITH ROW FILTER nobody ON (s)
    AS SELECT meanwhile('secret') AS s FROM range(1)";
const EXTERNAL: &str = "CREATE TABLE s.e LOCATION '$here/e' AS SELECT meanwhile('row') AS s FROM range(1)";

/// Defines the function `meanwhile`, which runs `act` and gives its argument.
fn meanwhile(it: &Warehouse, act: impl Fn() + Send + Sync + 'static) {
    let function = ScalarFunction::new("meanwhile", &["STRING"], "STRING", move |arguments, _| {
        std::thread::scope(|scope| scope.spawn(&act).join().unwrap());
        Ok(arguments[0].clone())
    });
    it.admin.session.register_function(function.volatile()).unwrap();
}

/// Leaves the catalog as a death in `statement` would, just after its Delta commit or just before.
fn dies_in(statement: &str, has_committed: bool) -> Warehouse {
    let it = Warehouse::after(TABLE);
    let (catalog, copy) = (it.scratch.path("warehouse/catalog.db"), it.scratch.path("copy.db"));
    let (from, to) = (catalog.clone(), copy.clone());
    meanwhile(&it, move || fs::write(&to, fs::read(&from).unwrap()).unwrap());
    let before = files_below(&it.scratch.path(""));
    it.admin.run(statement);
    fs::write(catalog, fs::read(copy).unwrap()).unwrap();
    for file in files_below(&it.scratch.path("")) {
        if !has_committed && !before.contains(&file) && file.extension().is_some_and(|it| it == "json") {
            fs::remove_file(file).unwrap();
        }
    }
    it
}

#[test]
fn a_replacement_that_dies_has_all_of_its_effect_or_none() {
    let state =
        "SELECT comment, (SELECT count(*) FROM t) FROM information_schema.tables WHERE table_name = 't'";
    assert_eq!(dies_in(REPLACE, false).user("admin").shown(state), "old 1");
    let it = dies_in(REPLACE, true);
    let admin = it.user("admin");
    assert_eq!(admin.shown(state), "new 0");
    assert_eq!(admin.shown("ALTER TABLE t DROP ROW FILTER; TABLE t"), "secret");
    assert_eq!(admin.shown("SHOW TBLPROPERTIES t"), "");
}

#[test]
fn a_new_external_table_that_dies_has_its_name_just_if_it_has_its_rows() {
    assert_eq!(dies_in(EXTERNAL, true).user("admin").shown("TABLE s.e"), "row");
    let it = dies_in(EXTERNAL, false);
    it.admin.fails("TABLE s.e", "no table or view");
    assert_eq!(it.admin.shown(&format!("{EXTERNAL}; TABLE s.e")), "row");
    assert!(!it.scratch.path("warehouse/pending.locks").exists());
}

#[test]
fn nothing_that_a_running_statement_needs_can_be_taken_from_it() {
    let conflicts = [
        (
            REPLACE,
            &[
                "DROP TABLE t",
                "COMMENT ON TABLE t IS 'x'",
                "DROP FUNCTION anybody",
                "CREATE OR REPLACE TABLE t (s STRING)",
            ][..],
        ),
        (EXTERNAL, &["DROP SCHEMA s", "CREATE VIEW s.e AS SELECT 1", "ALTER TABLE t RENAME TO s.e"]),
    ];
    for (statement, refused) in conflicts {
        let it = Warehouse::after(TABLE);
        let other = it.user("admin");
        meanwhile(&it, move || {
            refused.iter().for_each(|sql| other.fails(sql, "run it again when that has ended"));
            other.run("GRANT SELECT ON t TO ann; CREATE OR REPLACE TABLE other (i INT)");
        });
        it.admin.run(statement);
        assert_eq!(it.admin.shown("SELECT count(*) FROM other"), "0");
    }
}

#[test]
fn a_first_write_that_loses_the_name_follows_its_mode() {
    for (mode, succeeds, rows) in [
        (SaveMode::Append, true, "first, second"),
        (SaveMode::Overwrite, true, "second"),
        (SaveMode::Ignore, true, "first"),
        (SaveMode::ErrorIfExists, false, "first"),
    ] {
        let it = Warehouse::after("SELECT 1");
        let (other, once) = (it.user("admin"), Once::new());
        meanwhile(&it, move || once.call_once(|| other.run("CREATE TABLE t AS SELECT 'first' AS s")));
        let write = it.admin.frame("SELECT meanwhile('second') AS s FROM range(1)").unwrap().write();
        assert_eq!(write.mode(mode).save_as_table("t").is_ok(), succeeds, "{mode:?}");
        assert_eq!((it.admin.shown("TABLE t"), it.managed_folders()), (rows.into(), 1), "{mode:?}");
    }
}

#[test]
fn a_first_write_that_fails_leaves_no_table() {
    let it = Warehouse::after("SELECT 1");
    for (format, option) in [("delta", "userMetadata"), ("csv", "nullValue")] {
        let write =
            |sql| it.admin.frame(sql).unwrap().write().format(format).option(option, "x").partition_by(["p"]);
        assert!(write("SELECT 1 / id AS n, 1 AS p FROM range(2)").save_as_table(format).is_err());
        it.admin.fails(&format!("TABLE {format}"), "no table or view");
        write("SELECT 7 AS n, 1 AS p").save_as_table(format).unwrap();
        write("SELECT 8 AS n, 2 AS p").mode(SaveMode::Append).save_as_table(format).unwrap();
        assert_eq!(it.admin.shown(&format!("TABLE {format}")), "7 1, 8 2");
    }
    assert_eq!(it.managed_folders(), 2);
}
