//! Row filters and masks, and each way around them.

use tailrace::{ErrorKind, OutputMode, SaveMode};

use super::{User, Warehouse};

/// Ann sees the rows of `eu`, with no `ssn`. Hr sees everything.
const STAFF: &str =
    "CREATE USER ann; CREATE USER hr; CREATE GROUP eu WITH USER ann; CREATE GROUP all WITH USER hr;
    CREATE FUNCTION own_region(region STRING) RETURN is_member('all') OR is_member(region);
    CREATE FUNCTION hide(ssn STRING) RETURN IF(is_member('all'), ssn, '***');
    CREATE TABLE staff (id INT CHECK (id < 100), region STRING, ssn STRING MASK hide)
        WITH ROW FILTER own_region ON (region) TBLPROPERTIES (delta.enableChangeDataFeed = true);
    INSERT INTO staff VALUES (1, 'eu', 'secret-1'), (2, 'us', 'secret-2'), (3, NULL, 'secret-3');
    GRANT SELECT, MODIFY ON staff TO ann, hr; GRANT CREATE TABLE, CREATE FUNCTION ON SCHEMA default TO ann";
const EVERYTHING: &str = "1 eu secret-1, 2 us secret-2, 3 null secret-3";

fn staff() -> (Warehouse, User, User) {
    let it = Warehouse::after(STAFF);
    let (ann, hr) = (it.user("ann"), it.user("hr"));
    (it, ann, hr)
}

#[test]
fn every_way_of_reading_is_filtered_and_masked() {
    let (it, ann, hr) = staff();
    it.admin.run("CREATE VIEW admins_view AS TABLE staff; GRANT SELECT ON admins_view TO ann");
    let sources = ["staff", "staff VERSION AS OF 1", "table_changes('staff', 0)", "admins_view"];
    for source in sources {
        assert_eq!(ann.shown(&format!("SELECT id, region, ssn FROM {source}")), "1 eu ***", "{source}");
    }
    assert_eq!(hr.shown("TABLE staff"), EVERYTHING);
    assert_eq!(ann.shown("SELECT count(*) FROM staff"), "1");
    assert_eq!(ann.shown("SELECT count(*) FROM staff WHERE ssn LIKE 'secret%'"), "0");
    assert_eq!(ann.shown("CREATE TABLE copy AS TABLE staff; TABLE copy"), "1 eu ***");
    assert_eq!(ann.shown("CREATE TEMP FUNCTION hide(s STRING) RETURN s; SELECT ssn FROM staff"), "***");

    let query = ann.stream("SELECT * FROM STREAM staff", "streamed").to_table("streamed").unwrap();
    query.await_termination().unwrap();
    assert_eq!(ann.shown("TABLE streamed"), "1 eu ***");
    assert_eq!(query.recent_progress().iter().map(|batch| batch.num_input_rows).sum::<u64>(), 1);

    ann.load("SELECT ssn FROM STREAM copy JOIN (SELECT id FROM staff) USING (id)", "joined").unwrap();
    let feed = ann.session.read_stream().option("readChangeFeed", true).table("staff").unwrap();
    feed.create_or_replace_temp_view("feed");
    ann.load("SELECT ssn, _change_type AS change FROM feed", "fed").unwrap();
    assert_eq!(ann.shown("SELECT joined.ssn AS joined, fed.* FROM joined, fed"), "*** *** insert");
}

#[test]
fn a_users_expression_never_runs_on_a_hidden_row() {
    let (_it, ann, _) = staff();
    let probe = "IF(id > 1, raise_error(region), true)";
    let queries = [
        format!("SELECT id FROM staff WHERE {probe}"),
        format!("SELECT id FROM staff JOIN VALUES (true) AS v(b) ON b = {probe}"),
        format!("SELECT id FROM staff GROUP BY id, region HAVING {probe}"),
        format!("SELECT 1 WHERE EXISTS (SELECT 1 FROM staff WHERE {probe})"),
        format!("UPDATE staff SET id = id WHERE {probe}"),
    ];
    queries.iter().for_each(|query| assert_eq!(ann.shown(query), "1", "{query}"));
    ann.load(&format!("SELECT id FROM STREAM staff WHERE {probe}"), "probed").unwrap();
    ann.fails("SELECT raise_error(region) FROM staff", "eu");
}

#[test]
fn a_statement_changes_only_visible_rows_and_keeps_what_is_masked() {
    let (_it, ann, hr) = staff();
    assert_eq!(ann.shown("DELETE FROM staff WHERE ssn = 'secret-1' OR id = 2"), "0");
    assert_eq!(ann.shown("UPDATE staff SET id = length(to_json(struct(staff.*)))"), "1");
    assert_eq!(hr.shown("TABLE staff"), "2 us secret-2, 3 null secret-3, 34 eu secret-1");
    ann.run(
        "MERGE INTO staff USING VALUES (2), (34) AS s(id) ON staff.id = s.id
         WHEN MATCHED THEN UPDATE SET id = length(ssn) + 10 WHEN NOT MATCHED BY SOURCE THEN DELETE",
    );
    assert_eq!(hr.shown("TABLE staff"), "13 eu secret-1, 2 us secret-2, 3 null secret-3");
    assert_eq!(ann.shown("DELETE FROM staff"), "1");
    assert_eq!(hr.shown("SELECT id FROM staff"), "2, 3");
}

#[test]
fn no_error_shows_a_hidden_value() {
    let (it, ann, _) = staff();
    let broken_check = ann.error("UPDATE staff SET id = 100");
    it.admin.run("CREATE OR REPLACE FUNCTION hide(ssn STRING) RETURN string(int(ssn))");
    let errors =
        [broken_check, ann.error("TABLE staff"), ann.load("SELECT * FROM STREAM staff", "out").unwrap_err()];
    for error in errors {
        assert!(error.kind() == ErrorKind::Data && !format!("{error:?}").contains("secret"), "{error}");
    }
}

#[test]
fn what_would_reach_hidden_rows_or_lift_the_policy_is_refused() {
    let (it, ann, hr) = staff();
    ann.is_denied(&[
        "DESCRIBE HISTORY staff",
        "DESCRIBE DETAIL staff",
        "OPTIMIZE staff",
        "VACUUM staff DRY RUN",
        "TRUNCATE TABLE staff",
        "INSERT OVERWRITE staff VALUES (1, 'eu', '')",
        "RESTORE staff TO VERSION AS OF 0",
        "ALTER TABLE staff ADD CONSTRAINT probe CHECK (false)",
        "ALTER TABLE staff DROP ROW FILTER",
        "ALTER TABLE staff ALTER COLUMN ssn DROP MASK",
        "ALTER TABLE staff RENAME TO mine",
        "ALTER TABLE staff OWNER TO ann",
        "CREATE OR REPLACE FUNCTION hide(ssn STRING) RETURN ssn",
        "DROP FUNCTION hide",
        "CREATE TABLE mine (ssn STRING MASK hide)",
    ]);
    ann.run("CREATE TABLE other (id INT)");
    let counts =
        || ann.stream("SELECT int(count(*)) AS id FROM STREAM other", "counts").table("staff").unwrap();
    let replacements = [
        ann.session.table("staff").unwrap().write().mode(SaveMode::Overwrite).save_as_table("staff"),
        counts().output_mode(OutputMode::Complete).start(None).map(drop),
        counts().output_mode(OutputMode::Update).option("upsert", true).start(None).map(drop),
    ];
    assert_eq!(replacements.map(|outcome| outcome.unwrap_err().kind()), [ErrorKind::PermissionDenied; 3]);
    it.admin.fails("DROP FUNCTION hide", "a row filter or a mask of table main.default.staff");
    assert_eq!(hr.shown("TABLE staff"), EVERYTHING);
}

#[test]
fn a_policy_outlasts_a_replacement_and_a_new_name() {
    let (it, ann, _) = staff();
    it.admin.fails("CREATE OR REPLACE TABLE staff AS SELECT 1 AS id", "no column `region`");
    it.admin
        .run("CREATE OR REPLACE TABLE staff AS SELECT 'eu' AS region; ALTER TABLE staff RENAME TO people");
    assert_eq!(ann.shown("SELECT * FROM people VERSION AS OF 1"), "1 eu ***");
    it.admin.run("ALTER TABLE people DROP ROW FILTER; ALTER TABLE people ALTER COLUMN ssn DROP MASK; DROP FUNCTION hide");
    assert_eq!(ann.shown("SELECT * FROM people VERSION AS OF 1"), EVERYTHING);
}

#[test]
fn a_filter_may_read_a_table_that_its_users_cannot() {
    let (it, ann, _) = staff();
    it.admin.run(
        "CREATE TABLE allowed AS SELECT 'ann' AS who, 'us' AS place;
         CREATE FUNCTION is_allowed(region STRING) RETURN EXISTS (SELECT 1 FROM allowed WHERE who = current_user() AND place = region);
         ALTER TABLE staff SET ROW FILTER is_allowed ON (region)",
    );
    ann.is_denied(&["TABLE allowed"]);
    assert_eq!(ann.shown("TABLE staff"), "2 us ***");
    ann.load("SELECT id FROM STREAM staff", "ids").unwrap();
    it.admin.run(
        "INSERT INTO allowed VALUES ('ann', 'eu'); INSERT INTO staff VALUES (4, 'eu', ''), (5, 'asia', '')",
    );
    ann.load("SELECT id FROM STREAM staff", "ids").unwrap();
    assert_eq!(ann.shown("TABLE ids"), "2, 4");
}
