use serde_json::json;
use tailrace::udf::ScalarFunction;
use tailrace::{ErrorKind, SaveMode, Session};

use super::Warehouse;
use crate::library::support::{files_below, rows};

const ORDERS: &str = "CREATE TABLE orders (
    id BIGINT NOT NULL PRIMARY KEY COMMENT 'the key',
    order_total DECIMAL(10,2),
    tax DECIMAL(10,2) GENERATED ALWAYS AS (order_total * 0.08),
    CONSTRAINT positive CHECK (order_total > 0))";

#[test]
fn a_stream_gets_generated_columns_and_is_held_to_the_constraints() {
    let it = Warehouse::after(ORDERS);
    it.admin
        .run("CREATE TABLE landing (id BIGINT, order_total DECIMAL(10,2)) USING json LOCATION '$here/in'");
    it.scratch.land("in", &[json!({"id": 1, "order_total": 19.99}), json!({"id": 2, "order_total": 100})]);
    it.admin.load("SELECT * FROM STREAM landing", "orders").unwrap();
    assert_eq!(it.admin.shown("TABLE orders"), "1 19.99 1.60, 2 100.00 8.00");

    it.scratch.land("in", &[json!({"id": 3, "order_total": 5}), json!({"id": 4, "order_total": -5})]);
    let error = it.admin.load("SELECT * FROM STREAM landing", "orders").unwrap_err().to_string();
    assert!(error.contains("'positive'") && error.contains(r#""id":4"#), "{error}");
    assert_eq!(it.admin.shown("SELECT count(*) FROM orders"), "2");

    it.admin.run("ALTER TABLE orders DROP CONSTRAINT positive");
    it.admin.load("SELECT * FROM STREAM landing", "orders").unwrap();
    assert_eq!(it.admin.shown("SELECT id, tax FROM orders"), "1 1.60, 2 8.00, 3 0.40, 4 -0.40");
}

#[test]
fn a_batch_write_that_breaks_a_rule_names_it_and_the_row_and_writes_nothing() {
    let Warehouse { admin, scratch: _scratch } = Warehouse::after(ORDERS);
    admin.run(
        "INSERT INTO orders (id, order_total) VALUES (1, 10), (1, 20); CREATE TABLE codes (code VARCHAR(2))",
    );
    let broken = [
        ("INSERT INTO orders (id, order_total) VALUES (2, 1), (NULL, 77)", "77.00"),
        ("INSERT INTO orders (id, order_total) VALUES (NULL, 1)", "NOT NULL"),
        ("INSERT INTO orders VALUES (2, 10, 5)", "generated column 'tax'"),
        ("UPDATE orders SET order_total = 15 - order_total", "'positive'"),
        ("INSERT INTO codes VALUES ('ab'), (NULL), ('abc')", "the length of column 'code'"),
        ("ALTER TABLE orders ADD CONSTRAINT small CHECK (order_total < 15)", "20.00"),
        ("ALTER TABLE orders ADD CONSTRAINT mine CHECK (current_user() = 'admin')", "who asks"),
        (
            "ALTER TABLE orders ADD COLUMN note STRING; ALTER TABLE orders ALTER COLUMN note SET NOT NULL",
            "NOT NULL",
        ),
    ];
    broken.iter().for_each(|(sql, words)| admin.fails(sql, words));
    assert_eq!(admin.shown("TABLE orders"), "1 10.00 0.80 null, 1 20.00 1.60 null");
    assert_eq!(admin.shown("TABLE codes"), "");
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name_and_leaves_nothing() {
    let it = Warehouse::after("CREATE TABLE parent (id INT)");
    let refused = [
        ("(id BIGINT GENERATED ALWAYS AS IDENTITY)", "identity column `id`"),
        ("(id INT DEFAULT 1)", "DEFAULT"),
        ("(code CHAR(2))", "CHAR"),
        ("(s STRUCT<a: INT NOT NULL>)", "NOT NULL"),
        ("(id INT, ID INT)", "two columns"),
        ("(id INT CHECK (idd > 0))", "did you mean `id`"),
        ("(id INT, g DOUBLE GENERATED ALWAYS AS (rand()))", "more than its row"),
        ("(id INT) CLUSTER BY (x)", "no column `x`"),
        ("(id INT) TBLPROPERTIES (delta.enableDeletionVectors = true)", "not supported"),
        ("(id INT CHECK (id > 0)) USING parquet", "needs a Delta table"),
        ("(id INT REFERENCES parent)", "primary key"),
        ("(id INT) LOCATION '$here/warehouse/tables/x'", "managed tables"),
        ("(id INT) USING parquet LOCATION '$here'", "holds the warehouse"),
        ("AS SELECT 1 / (id - 5) AS x FROM range(10)", "zero"),
        ("AS SELECT * FROM STREAM parent", "stream"),
        ("", "needs columns"),
    ];
    refused.iter().for_each(|(rest, words)| it.admin.fails(&format!("CREATE TABLE t {rest}"), words));
    assert_eq!((it.admin.shown("SHOW TABLES").as_str(), it.managed_folders()), ("default parent false", 1));
}

#[test]
fn no_name_leads_outside_the_warehouse() {
    let it = Warehouse::after("CREATE TABLE `é\\'%:` AS SELECT 1 AS id");
    for name in ["`../x`", "`/x`", "`a.b`", "``", "`a\nb`", &"x".repeat(256)] {
        for statement in ["CREATE SCHEMA {}", "CREATE TABLE {} (id INT)", "ALTER TABLE `é\\'%:` RENAME TO {}"]
        {
            it.admin.fails(&statement.replace("{}", name), "cannot be called");
        }
    }
    assert!(
        files_below(&it.scratch.path("")).iter().all(|file| file.starts_with(it.scratch.path("warehouse")))
    );
}

#[test]
fn dropping_removes_a_managed_tables_files_and_never_an_external_ones() {
    let it = Warehouse::after(
        "CREATE SCHEMA s; CREATE TABLE s.managed AS SELECT 1 AS id; CREATE TABLE s.files USING csv AS SELECT 2 AS id;
         CREATE TABLE s.external LOCATION '$here/out' AS SELECT 3 AS id; CREATE TABLE lone AS TABLE s.files",
    );
    assert_eq!((it.admin.shown("TABLE lone").as_str(), it.managed_folders()), ("2", 3));
    it.admin.fails("DROP SCHEMA s", "CASCADE");
    it.admin.fails("DROP VIEW lone", "is not a view");
    it.admin.run("DROP TABLE lone; DROP SCHEMA s CASCADE");
    assert_eq!(it.managed_folders(), 0);
    assert_eq!(it.admin.shown("CREATE TABLE again LOCATION '$here/out'; TABLE again"), "3");
}

#[test]
fn names_are_found_in_the_catalog_and_the_schema_in_use() {
    let it = Warehouse::after("CREATE CATALOG c; CREATE SCHEMA c.s; CREATE TABLE C.S.T AS SELECT 1 AS id");
    let session = it.user("admin");
    assert_eq!(
        session.shown("SELECT current_catalog(), current_schema(), c.s.t.id FROM c.s.t"),
        "main default 1"
    );
    assert_eq!(session.shown("USE CATALOG c; SELECT current_schema(), s.t.id FROM s.t"), "default 1");
    assert_eq!(session.shown("USE SCHEMA s; ALTER TABLE t RENAME TO renamed; TABLE renamed"), "1");
    session.fails("TABLE renamd", "did you mean `renamed`?");
    session.fails("USE nowhere", "no schema");
    assert_eq!(session.shown("CREATE TEMP VIEW renamed AS SELECT 2; TABLE renamed"), "2");
    assert_eq!(session.shown("SHOW TABLES LIKE 'REN*|x'"), " renamed true, s renamed false");
    assert_eq!(session.shown("DROP VIEW renamed; TABLE renamed"), "1");
    assert_eq!(session.shown("USE spark_catalog.default; SHOW SCHEMAS IN c"), "default, s");
}

#[test]
fn replacing_a_table_keeps_its_history_and_a_failed_replacement_changes_nothing() {
    let it = Warehouse::after("CREATE TABLE t (id INT CHECK (id > 0)); INSERT INTO t VALUES (1)");
    it.admin.run("CREATE OR REPLACE TABLE t AS SELECT -id AS id, 'x' AS k FROM t");
    it.admin.fails("CREATE OR REPLACE TABLE t AS SELECT int(k) AS id FROM t", "x");
    it.admin.fails("CREATE TABLE t (id INT)", "already exists");
    assert_eq!(it.admin.shown("CREATE TABLE IF NOT EXISTS t (z INT); TABLE t"), "-1 x");
    assert_eq!(it.admin.shown("SELECT * FROM t VERSION AS OF 1"), "1");
    it.admin.fails("CREATE OR REPLACE TABLE t USING parquet LOCATION '$here/typo'", "drop it first");
    it.admin
        .run("CREATE TABLE j USING json AS TABLE t; CREATE OR REPLACE TABLE j USING json AS SELECT k FROM j");
    it.admin.fails("CREATE OR REPLACE TABLE j (id INT) USING json OPTIONS (typo 1)", "unknown option");
    assert_eq!((it.admin.shown("TABLE j").as_str(), it.managed_folders()), ("x", 2));
}

#[test]
fn an_external_table_may_be_declared_again_only_as_it_stands() {
    let declare =
        "CREATE TABLE f (id INT) USING json LOCATION '$here/in'; CREATE TABLE d (id INT) LOCATION '$here/d'";
    let it = Warehouse::after(declare);
    it.admin.run(&format!("INSERT INTO d VALUES (1); {declare}"));
    it.admin.fails("CREATE TABLE f (id BIGINT) USING json LOCATION '$here/in'", "already exists");
    it.admin.fails("CREATE TABLE d (id BIGINT) LOCATION '$here/d'", "lacks the columns");
    it.admin.fails("CREATE TABLE e (id INT CHECK (id > 5)) LOCATION '$here/d'", "lacks the constraints");
    it.admin.fails("CREATE TABLE e LOCATION '$here/d' AS SELECT 2 AS id", "already a Delta table");
    assert_eq!(it.admin.shown("TABLE d"), "1");
}

#[test]
fn the_library_makes_reads_and_merges_into_tables_by_name() {
    let it = Warehouse::after("CREATE TABLE totals (id BIGINT, n BIGINT)");
    let session = &it.admin.session;
    let write = || session.sql("SELECT id % 2 AS id FROM range(3)").unwrap().write();
    write().save_as_table("main.default.events").unwrap();
    assert_eq!(write().save_as_table("events").unwrap_err().kind(), ErrorKind::AlreadyExists);
    write().mode(SaveMode::Append).save_as_table("events").unwrap();

    let events = session.read_stream().table("events").unwrap();
    it.scratch.drain(&events).to_table("copy").unwrap().await_termination().unwrap();
    let merging = it.admin.stream("SELECT * FROM STREAM copy", "merging").foreach_batch(|batch, _| {
        batch.group_by(["id"]).count()?.create_or_replace_temp_view("counts");
        let merge = "MERGE INTO totals USING counts c ON totals.id = c.id
                     WHEN NOT MATCHED THEN INSERT (id, n) VALUES (id, count)";
        batch.session().sql(merge).map(drop)
    });
    merging.start(None).unwrap().await_termination().unwrap();
    assert_eq!(it.admin.shown("TABLE totals"), "0 4, 1 2");
}

#[test]
fn a_session_with_no_warehouse_refuses_a_managed_table() {
    let error = Session::new().unwrap().sql("CREATE TABLE t (id INT)").unwrap_err();
    assert!(error.to_string().contains("with_warehouse"), "{error}");
}

#[test]
fn optimize_sorts_by_the_clustering_columns() {
    let it = Warehouse::after(
        "CREATE TABLE t (a INT, b INT) CLUSTER BY (A); INSERT INTO t VALUES (3, 1), (1, 3); INSERT INTO t VALUES (2, 2)",
    );
    let order = || {
        Vec::from_iter(rows(&it.admin.frame("SELECT a FROM t").unwrap()).iter().map(|row| row["a"].clone()))
    };
    it.admin.run("OPTIMIZE t");
    assert_eq!(order(), [1, 2, 3]);
    it.admin.run("ALTER TABLE t CLUSTER BY (b); INSERT INTO t VALUES (0, 9); OPTIMIZE t");
    assert_eq!(order(), [3, 2, 1, 0]);
    assert_eq!(rows(&it.admin.frame("DESCRIBE DETAIL t").unwrap())[0]["clusteringColumns"], json!(["b"]));
}

#[test]
fn a_table_is_described_as_it_was_declared() {
    let Warehouse { admin, scratch: _scratch } = Warehouse::after(ORDERS);
    admin.run(
        r"CREATE FUNCTION m(s STRING, n BIGINT) RETURN s; CREATE FUNCTION f() RETURN true;
          CREATE TABLE lines (id BIGINT REFERENCES orders, day DATE, tags MAP<STRING, INT>, note STRING MASK m USING COLUMNS (id))
          PARTITIONED BY (day) COMMENT 'it\'s \\' TBLPROPERTIES (team = 'a') WITH ROW FILTER f ON ();
          COMMENT ON COLUMN lines.day IS 'when'; CREATE VIEW v (n COMMENT 'all') AS SELECT count(*) FROM orders",
    );
    assert_eq!(
        admin.shown("DESCRIBE orders"),
        "id bigint the key, order_total decimal(10,2) null, tax decimal(10,2) null"
    );
    assert_eq!(admin.shown("DESCRIBE QUERY SELECT tags FROM lines"), "tags map<string,int> null");
    assert!(
        admin.shown("SHOW CREATE TABLE orders").contains("AS (CAST(order_total * 0.08 AS DECIMAL(10,2)))")
    );
    assert_eq!(admin.shown("SHOW TBLPROPERTIES lines"), "team a");
    let extended = admin.shown("DESCRIBE EXTENDED lines");
    for line in [
        "Type MANAGED",
        "Owner admin",
        "day date when",
        "REFERENCES main.default.orders (id)",
        "default.m(note, id)",
    ] {
        assert!(extended.contains(line), "no {line} in {extended}");
    }
    let statement =
        |name| rows(&admin.frame(&format!("SHOW CREATE TABLE {name}")).unwrap())[0]["createtab_stmt"].clone();
    for (kind, name) in [("TABLE", "orders"), ("TABLE", "lines"), ("VIEW", "v")] {
        let before = statement(name);
        admin.run(&format!("DROP {kind} {name}; {}", before.as_str().unwrap()));
        assert_eq!(statement(name), before);
    }
    let answers = [
        ("table_name, table_type FROM information_schema.tables", "lines MANAGED, orders MANAGED, v VIEW"),
        (
            "column_name FROM information_schema.columns WHERE is_nullable = 'NO' OR is_generated = 'ALWAYS'",
            "id, tax",
        ),
        (
            "constraint_name, enforced FROM information_schema.table_constraints",
            "lines_id_fk NO, orders_pk NO, positive YES",
        ),
        ("comment FROM system.information_schema.tables WHERE table_name = 'lines'", r"it's \\"),
        ("table_name, column_name, using_columns FROM information_schema.column_masks", "lines note id"),
    ];
    answers.iter().for_each(|(query, answer)| assert_eq!(admin.shown(&format!("SELECT {query}")), *answer));
    for view in rows(&admin.frame("SHOW TABLES IN information_schema").unwrap()) {
        let name = view["tableName"].as_str().unwrap();
        let count = admin.shown(&format!("SELECT count(*) FROM information_schema.{name}"));
        assert_eq!(count == "0", ["routine_privileges", "table_privileges"].contains(&name), "{name}");
    }
}

#[test]
fn a_table_of_files_keeps_the_rows_that_are_inserted() {
    let it = Warehouse::after(
        r"CREATE TABLE parts (p INT, id INT) USING parquet PARTITIONED BY (p) LOCATION '$here/new';
          INSERT INTO parts VALUES (100, 1); INSERT INTO parts VALUES (200, 1);
          CREATE TABLE lines (s STRING) USING csv OPTIONS (multiLine true, maxFilesPerTrigger 1); INSERT INTO lines VALUES ('a\nb');
          CREATE TABLE words AS SELECT 'c' AS s; CREATE TABLE some (id INT) USING parquet LOCATION '$here/new/p=1/*.parquet'",
    );
    it.admin.fails("INSERT INTO some VALUES (1)", "is a pattern");
    assert!(
        it.admin.load("SELECT * FROM STREAM words", "lines").unwrap_err().to_string().contains("would hide")
    );
    assert_eq!(it.admin.shown("SELECT id, p, s FROM parts, lines"), r"100 1 a\nb, 200 1 a\nb");
}

#[test]
fn an_overwrite_from_the_table_itself_loses_no_other_writers_row() {
    let it = Warehouse::after("CREATE TABLE t AS SELECT 1 AS id");
    let other = it.user("admin");
    let meanwhile = ScalarFunction::new("meanwhile", &["INT"], "INT", move |arguments, _| {
        std::thread::scope(|scope| drop(scope.spawn(|| other.run("INSERT INTO t VALUES (2)"))));
        Ok(arguments[0].clone())
    });
    it.admin.session.register_function(meanwhile).unwrap();
    it.admin.fails("INSERT OVERWRITE t SELECT meanwhile(id) FROM t", "run it again");
    assert_eq!(it.admin.shown("TABLE t"), "1, 2");
}

#[test]
fn a_statement_whose_rows_would_not_be_one_for_one_is_refused() {
    let it = Warehouse::after("CREATE TABLE t LOCATION '$here/t' AS SELECT 1 AS id");
    let refused = [
        ("MERGE INTO t USING t AS s ON t.id = s.id WHEN MATCHED AND rand() < 0.5 THEN DELETE", "random"),
        (
            "MERGE INTO t USING t AS s ON false WHEN NOT MATCHED THEN INSERT (id) VALUES (explode(array(1, 2)))",
            "makes rows",
        ),
        ("UPDATE t SET id = row_number() OVER (ORDER BY id)", "an assignment"),
        (
            "CREATE TEMP VIEW old USING delta OPTIONS (path '$here/t', versionAsOf 0); DELETE FROM old",
            "as of",
        ),
    ];
    refused.iter().for_each(|(sql, words)| it.admin.fails(sql, words));
    it.admin.run(
        "CREATE TABLE inner LOCATION '$here/t/x=1' AS TABLE t;
         SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM t RETAIN 0 HOURS",
    );
    assert_eq!(it.admin.shown("TABLE `inner`"), "1");
}
