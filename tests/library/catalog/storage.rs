//! The catalog's database: when it is made, its export, and its format.

use std::fs;

use super::Warehouse;

/// What `tests/data/catalog` holds. A change to the format adds a file there, and changes none.
const VERSION_1: &str =
    "CREATE USER ann; CREATE GROUP eu WITH USER ann; CREATE SCHEMA s COMMENT 'kept'; USE s;
    GRANT USE SCHEMA, SELECT ON SCHEMA s TO eu;
    CREATE FUNCTION hide(s STRING, shown INT DEFAULT 1) RETURNS STRING RETURN left(s, shown);
    CREATE FUNCTION own(region STRING) RETURN is_member(region);
    CREATE FUNCTION two() RETURNS TABLE (n INT) RETURN SELECT * FROM range(2);
    CREATE TABLE t (region STRING PRIMARY KEY, name STRING MASK hide) WITH ROW FILTER own ON (region);
    INSERT INTO t VALUES ('eu', 'Ada'), ('us', 'Bo');
    CREATE TABLE f (region STRING REFERENCES t) USING csv OPTIONS (header true); INSERT INTO f VALUES ('eu');
    CREATE VIEW v (who, n) AS SELECT name, n FROM t JOIN f USING (region), two()";

#[test]
fn nothing_is_made_until_something_is_stored() {
    let it =
        Warehouse::after("DROP TABLE IF EXISTS t; USE default; CREATE TEMP VIEW v AS SELECT 1; SHOW TABLES");
    it.admin.fails("CREATE VIEW w AS TABLE missing", "no table or view");
    it.admin.fails("GRANT SELECT ON SCHEMA default TO nobody", "no user or group");
    assert!(!it.scratch.path("warehouse").exists());
    it.user("admin").run("CREATE VIEW w AS SELECT 2");
    assert_eq!(it.admin.shown("TABLE w"), "2");
}

#[test]
fn an_export_and_the_tables_folder_make_the_same_warehouse_elsewhere() {
    let (old, new) = (Warehouse::after(VERSION_1), Warehouse::after("SELECT 1"));
    let file = old.scratch.path("all.json");
    let (export, import) =
        (format!("EXPORT METASTORE TO {file:?}"), format!("IMPORT METASTORE FROM {file:?}"));
    old.admin.run(&export);
    old.admin.fails(&export, "already exists");
    old.admin.fails(&import, "in use");

    let whole = fs::read_to_string(&file).unwrap();
    let damages = [
        ("\"version\": 1", "\"version\": 2"),
        ("\"grants\"", "\"x\""),
        ("\\\"folder\\\":\\\"", "\\\"folder\\\":\\\"../"),
        ("]", ""),
    ];
    for (from, to) in damages {
        fs::write(&file, whole.replace(from, to)).unwrap();
        new.admin.fails(&import, "cannot import");
    }
    assert!(!new.scratch.path("warehouse").exists());
    fs::write(&file, whole).unwrap();
    new.admin.run(&import);
    fs::rename(old.scratch.path("warehouse/tables"), new.scratch.path("warehouse/tables")).unwrap();
    assert_eq!(new.user("ann").shown("TABLE s.v"), "A 0, A 1");
}

#[test]
fn a_warehouse_of_version_1_opens_whole() {
    let it = Warehouse::after("SELECT 1");
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/catalog/version-1");
    for file in crate::library::support::files_below(stored.as_ref()) {
        let copy = it.scratch.path("warehouse").join(file.strip_prefix(stored).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
    assert_eq!(it.user("ann").shown("TABLE s.v"), "A 0, A 1");
    let fresh = Warehouse::after(VERSION_1);
    for statement in
        ["SHOW CREATE TABLE s.t", "SHOW CREATE TABLE s.f", "DESCRIBE SCHEMA s", "SHOW GRANTS ON s.t"]
    {
        assert_eq!(it.admin.shown(statement), fresh.admin.shown(statement));
    }
}

#[test]
fn a_database_that_is_damaged_or_newer_is_refused_and_left_as_it_is() {
    let it = Warehouse::after("CREATE TABLE t (id INT)");
    let file = it.scratch.path("warehouse/catalog.db");
    let mut newer = fs::read(&file).unwrap();
    // The last byte of SQLite's `user_version`.
    newer[63] = 2;
    for (bytes, words) in [(newer, "newer Tailrace"), (vec![7; 4096], "cannot use the catalog")] {
        fs::write(&file, &bytes).unwrap();
        it.user("admin").fails("CREATE TABLE u (id INT)", words);
        assert_eq!((fs::read(&file).unwrap(), it.managed_folders()), (bytes, 1));
    }
}
