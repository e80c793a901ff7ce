//! Stored SQL does not take a stranger's object for the one of that name which it was written over.

use super::{User, Warehouse};

const STAFF: &str = "CREATE USER ann; CREATE USER bo; CREATE SCHEMA lists;
    GRANT ALL PRIVILEGES ON SCHEMA default TO ann, bo; GRANT ALL PRIVILEGES ON SCHEMA lists TO ann;
    GRANT CREATE SCHEMA ON CATALOG main TO ann;
    CREATE TABLE lists.open AS SELECT 'eu' AS region;
    CREATE FUNCTION is_open(r STRING) RETURN r IN (SELECT region FROM lists.open);
    CREATE FUNCTION stars(s STRING) RETURN '***'; CREATE FUNCTION hide(s STRING) RETURN stars(s);
    CREATE TABLE staff (region STRING, ssn STRING MASK hide) WITH ROW FILTER is_open ON (region);
    INSERT INTO staff VALUES ('eu', 'secret-1'), ('us', 'secret-2')";
const HER_LIST: &str = "CREATE TABLE lists.open AS SELECT 'us' AS region";

fn staff_after(statement: &str) -> (Warehouse, User) {
    let it = Warehouse::after(STAFF);
    let ann = it.user("ann");
    assert_eq!(ann.shown("TABLE staff"), "eu ***");
    it.admin.run(statement);
    (it, ann)
}

#[test]
fn a_strangers_namesake_opens_no_filter_or_mask() {
    let ways = [
        ("DROP FUNCTION stars", "CREATE FUNCTION stars(s STRING) RETURN s".to_owned()),
        ("DROP TABLE lists.open", HER_LIST.to_owned()),
        (
            "ALTER TABLE lists.open RENAME TO was",
            "CREATE VIEW lists.open AS SELECT 'us' AS region".to_owned(),
        ),
        ("DROP TABLE lists.open", format!("{HER_LIST}; ALTER TABLE lists.open OWNER TO admin")),
        ("DROP SCHEMA lists CASCADE", format!("CREATE SCHEMA lists; {HER_LIST}")),
    ];
    for (removal, replacement) in ways {
        let (_it, ann) = staff_after(removal);
        ann.run(&replacement);
        ann.is_denied(&["TABLE staff"]);
    }
}

#[test]
fn an_older_table_that_is_renamed_is_a_namesake_too() {
    let (it, ann) = staff_after("SELECT 1");
    ann.run("CREATE TABLE lists.hers AS SELECT 'us' AS region");
    it.admin.run("CREATE OR REPLACE FUNCTION is_open(r STRING) RETURN r IN (SELECT region FROM lists.open)");
    it.admin.run("DROP TABLE lists.open");
    ann.run("ALTER TABLE lists.hers RENAME TO open");
    ann.fails("TABLE staff", "`ann` has put table main.lists.open in the place of");
}

#[test]
fn an_owner_can_accept_a_namesake() {
    let (it, ann) = staff_after("DROP TABLE lists.open");
    ann.run(HER_LIST);
    it.admin.run("CREATE OR REPLACE FUNCTION is_open(r STRING) RETURN r IN (SELECT region FROM lists.open)");
    assert_eq!(ann.shown("TABLE staff"), "us ***");
}

#[test]
fn whoever_manages_a_view_or_the_schema_may_make_its_table_anew() {
    let it = Warehouse::after(STAFF);
    let bo = it.user("bo");
    bo.run("CREATE TABLE t AS SELECT 1 AS n; CREATE VIEW v AS TABLE t");
    assert_eq!(bo.shown("DROP TABLE t; CREATE TABLE t AS SELECT 2 AS n; TABLE v"), "2");
    it.admin.run("DROP TABLE t; CREATE TABLE t AS SELECT 3 AS n");
    assert_eq!(bo.shown("TABLE v"), "3");
}
