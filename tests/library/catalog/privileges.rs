//! Users, groups, owners and grants.

use tailrace::functions::call;
use tailrace::{Column, ErrorKind, SaveMode};

use super::{User, Warehouse};

const PEOPLE: &str = "CREATE USER ann; CREATE USER `Bob@Example.com`; CREATE USER cy;
    CREATE GROUP auditors WITH USER ann; CREATE GROUP leads WITH USER cy; CREATE GROUP managers WITH GROUP leads;
    CREATE TABLE sales AS SELECT * FROM VALUES (1, 'a@x.org', 50), (2, 'b@x.org', 2000000) AS t(id, email, total)";
const BOB: &str = "bob@example.com";

#[test]
fn a_dynamic_view_shows_each_user_their_part_and_needs_no_right_to_its_table() {
    let it = Warehouse::after(&format!(
        "{PEOPLE};
         CREATE VIEW redacted AS SELECT id,
             CASE WHEN is_account_group_member('auditors') THEN email ELSE 'REDACTED' END AS email FROM sales;
         CREATE VIEW small AS SELECT id, total, session_user() AS asker FROM sales
             WHERE CASE WHEN is_member('Managers') THEN true ELSE total <= 1000000 END;
         GRANT SELECT ON VIEW redacted TO `account users`; GRANT SELECT ON small TO `account users`"
    ));
    let (auditor, other, manager) = (it.user("ann"), it.user(BOB), it.user("cy"));
    assert_eq!(auditor.shown("TABLE redacted"), "1 a@x.org, 2 b@x.org");
    assert_eq!(other.shown("TABLE redacted"), "1 REDACTED, 2 REDACTED");
    assert_eq!(manager.shown("TABLE small"), "1 50 cy, 2 2000000 cy");
    assert_eq!(other.shown("SELECT *, current_user FROM small"), format!("1 50 {BOB} {BOB}"));
    assert_eq!(other.shown("SELECT count(*) FROM small WHERE 1 / (total - 2000000) < 1"), "1");
    other.is_denied(&["TABLE sales", "CREATE TEMP VIEW v AS TABLE sales"]);

    it.admin.run("ALTER GROUP managers DROP GROUP leads");
    assert_eq!(manager.shown("SELECT id FROM small"), "1");
}

#[test]
fn a_view_lends_its_owners_rights_to_its_own_query_alone() {
    let it = Warehouse::after(&format!(
        "{PEOPLE}; CREATE FUNCTION private() RETURN SELECT max(email) FROM sales; CREATE VIEW ids AS SELECT id FROM sales;
         CREATE VIEW failing AS SELECT id FROM sales WHERE int(email) > 0;
         GRANT MANAGE ON ids TO cy; GRANT SELECT ON failing TO cy;
         GRANT CREATE TABLE ON SCHEMA default TO ann, cy; GRANT SELECT ON sales TO ann"
    ));
    let (ann, cy) = (it.user("ann"), it.user("cy"));
    let built_on = cy.session.table("ids").unwrap().select([call("private", Vec::<Column>::new())]);
    assert_eq!(built_on.unwrap_err().kind(), ErrorKind::PermissionDenied);
    cy.is_denied(&[
        "SELECT private() FROM ids",
        "ALTER VIEW ids AS SELECT email FROM sales",
        "CREATE OR REPLACE VIEW ids AS SELECT email FROM sales",
        "CREATE VIEW mine AS SELECT 1; ALTER VIEW mine OWNER TO admin",
    ]);
    assert!(!cy.error("TABLE failing").to_string().contains("x.org"));
    it.admin.fails("TABLE failing", "x.org");

    ann.run("CREATE VIEW lent AS SELECT total FROM sales; GRANT SELECT ON lent TO cy");
    assert_eq!(cy.shown("SELECT min(total) FROM lent"), "50");
    it.admin.run("REVOKE SELECT ON sales FROM ann");
    cy.is_denied(&["TABLE lent"]);
}

#[test]
fn privileges_are_inherited_and_need_the_use_of_what_holds_the_object() {
    let it = Warehouse::after(&format!(
        "{PEOPLE}; CREATE CATALOG c; CREATE SCHEMA c.s; CREATE TABLE c.s.t AS SELECT 1 AS id; GRANT SELECT ON CATALOG c TO managers"
    ));
    let cy = it.user("cy");
    cy.fails("TABLE c.s.t", "GRANT USE CATALOG ON CATALOG c TO cy");
    assert_eq!(cy.shown("SELECT count(*) FROM system.information_schema.tables"), "0");
    it.admin.run("GRANT USE CATALOG ON CATALOG c TO leads");
    cy.is_denied(&["TABLE c.s.t", "SHOW TABLES IN c.s", "TABLE c.s.missing"]);
    it.admin.run("GRANT USAGE ON SCHEMA c.s TO cy; GRANT MODIFY ON c.s.t TO ann");
    assert_eq!(cy.shown("TABLE c.s.t"), "1");
    assert_eq!(cy.shown("SHOW GRANTS ON c.s.t"), "managers SELECT CATALOG c");
    assert_eq!(
        it.admin.shown("SHOW GRANTS ON TABLE c.s.t"),
        "ann MODIFY TABLE c.s.t, managers SELECT CATALOG c"
    );
    assert_eq!(cy.shown("SHOW TABLES"), "");
    cy.fails("TABLE sale", "make it with");
    cy.is_denied(&[
        "INSERT INTO c.s.t VALUES (2)",
        "DELETE FROM c.s.t",
        "OPTIMIZE c.s.t",
        "DROP TABLE c.s.t",
        "ALTER TABLE c.s.t SET TBLPROPERTIES (a = 'b')",
        "GRANT SELECT ON c.s.t TO ann",
        "CREATE TABLE c.s.mine (id INT)",
        "CREATE OR REPLACE TABLE c.s.t (id INT)",
        "CREATE SCHEMA c.mine",
        "CREATE CATALOG mine",
        "CREATE USER friend",
        "ALTER GROUP admins ADD USER cy",
        "DESCRIBE sales",
        "SHOW CREATE TABLE sales",
        "EXPORT METASTORE TO '$here/all.json'",
    ]);
    it.admin.run("ALTER TABLE c.s.t OWNER TO leads");
    assert_eq!(cy.shown("INSERT INTO c.s.t VALUES (2); SELECT count(*) FROM c.s.t"), "2");
    it.admin.fails("DROP GROUP leads", "owns table c.s.t");
    it.admin.fails("GRANT EXECUTE ON c.s.t TO cy", "does not apply");
}

#[test]
fn a_namesake_inherits_nothing_and_groups_form_no_circle() {
    let it = Warehouse::after(&format!("{PEOPLE}; GRANT ALL PRIVILEGES ON sales TO ann, auditors, cy"));
    it.admin.run("DROP USER ann");
    assert!(User::of(&it.scratch, "ann").is_err() && User::of(&it.scratch, "admins").is_err());
    it.admin.run("CREATE USER ann");
    it.user("ann").is_denied(&["TABLE sales"]);
    it.user("cy").is_denied(&["DROP TABLE sales"]);
    it.admin.run("DROP TABLE sales; CREATE TABLE sales (id INT)");
    it.user("cy").is_denied(&["TABLE sales"]);
    it.admin.fails("ALTER GROUP leads ADD GROUP managers", "cannot also be in it");
    it.admin.fails("ALTER GROUP leads ADD GROUP `account users`", "cannot also be in it");
    it.admin.fails("DROP USER admin", "built in");
}

#[test]
fn paths_and_state_need_privileges_of_their_own() {
    let it = Warehouse::after(&format!(
        "{PEOPLE}; CREATE TABLE ext LOCATION '$here/ext' AS TABLE sales; CREATE TABLE raw (id INT) USING json LOCATION '$here/in';
         GRANT ALL PRIVILEGES ON SCHEMA default TO ann"
    ));
    let (ann, state) = (it.user("ann"), "SELECT count(*) FROM read_statestore('$here/limited')");
    it.admin.load("SELECT email FROM STREAM sales LIMIT 5", "limited").unwrap();
    ann.is_denied(&[
        "SELECT * FROM delta.`$here/ext`",
        "SELECT * FROM delta.`$here/ext` VERSION AS OF 0",
        "SELECT * FROM STREAM delta.`$here/ext`",
        "SELECT * FROM table_changes('delta.`$here/ext`', 0)",
        "SELECT * FROM read_files('$here/ext', format => 'parquet')",
        "DESCRIBE HISTORY delta.`$here/ext`",
        "DESCRIBE delta.`$here/ext`",
        "DELETE FROM delta.`$here/ext`",
        "INSERT INTO delta.`$here/ext` TABLE sales",
        "CREATE TABLE alias LOCATION '$here/ext'",
        "CREATE TEMP VIEW alias USING parquet OPTIONS (path '$here/ext'); TABLE alias",
        "CREATE VIEW through AS SELECT * FROM delta.`$here/ext`",
        "SET tailrace.mounts = '$here/in=$here/ext'",
        state,
    ]);
    let (session, ext) = (&ann.session, it.scratch.path("ext"));
    let outcomes = [
        session.read().format("delta").load(&ext).map(drop),
        session.read().option("basePath", "/").table("raw").map(drop),
        session.table("sales").unwrap().write().format("delta").mode(SaveMode::Append).save(&ext),
        ann.stream("SELECT * FROM STREAM sales", "a").table("sales").unwrap().start(&ext).map(drop),
        ann.stream("SELECT * FROM STREAM sales", "b").rejects_table(&ext).to_table("copy").map(drop),
        ann.load("SELECT email FROM STREAM sales LIMIT 5", "limited"),
    ];
    assert_eq!(outcomes.map(|outcome| outcome.unwrap_err().kind()), [ErrorKind::PermissionDenied; 6]);
    assert!(session.read().option("path", ext.display()).table("raw").is_err());

    it.admin.run("GRANT SELECT ON ANY FILE TO auditors");
    assert_eq!(ann.shown("SELECT count(*) FROM delta.`$here/ext`"), "2");
    ann.is_denied(&["DELETE FROM delta.`$here/ext`", state]);
    it.admin.run("GRANT SELECT ON ANY STATE TO ann");
    assert_eq!(ann.shown(state), "1");
}

#[test]
fn a_checkpoint_is_its_users_until_one_who_may_see_more_runs_it() {
    let it = Warehouse::after(&format!("{PEOPLE}; GRANT ALL PRIVILEGES ON SCHEMA default TO ann, cy"));
    let load =
        |user| it.user(user).load("SELECT email FROM STREAM sales LIMIT 5", "emails").map_err(|it| it.kind());
    let denied = Err(ErrorKind::PermissionDenied);
    assert_eq!(["ann", "ann", "cy", "admin", "ann"].map(load), [Ok(()), Ok(()), denied, Ok(()), denied]);
}

#[test]
fn a_checkpoint_is_one_place_by_any_name_and_lies_in_no_table() {
    let it = Warehouse::after(&format!(
        "{PEOPLE}; GRANT SELECT ON sales TO ann; CREATE TABLE raw (id INT) USING json LOCATION '$here/in'"
    ));
    let run = |user, checkpoint| {
        let writer =
            it.user(user).stream("SELECT * FROM STREAM sales", checkpoint).foreach_batch(|_, _| Ok(()));
        writer.start(None).and_then(|query| query.await_termination()).is_ok()
    };
    assert!(run("ann", "own") && !run("ann", "in/own") && !run("ann", "warehouse/catalog.db-journal"));
    std::os::unix::fs::symlink(it.scratch.path("own"), it.scratch.path("link")).unwrap();
    assert!(run("admin", "link") && !run("ann", "own"));
}

#[test]
fn a_table_function_hides_rows_as_a_view_does() {
    let it = Warehouse::after(&format!(
        "{PEOPLE}; CREATE VIEW small AS SELECT * FROM sales WHERE id IN (SELECT id FROM sales WHERE total < 100);
         CREATE FUNCTION from_id(n INT) RETURNS TABLE RETURN SELECT * FROM small WHERE id >= n;
         GRANT EXECUTE ON FUNCTION from_id TO ann; GRANT MODIFY ON sales TO ann"
    ));
    let ann = it.user("ann");
    assert_eq!(ann.shown("SELECT id FROM from_id(0) WHERE IF(id = 2, raise_error(email), true)"), "1");
    ann.fails("SELECT * FROM range(2) AS r, LATERAL from_id(r.id)", "LATERAL");
    ann.is_denied(&["RESTORE sales TO VERSION AS OF 0"]);
}
