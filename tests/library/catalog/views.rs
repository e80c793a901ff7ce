//! Views and SQL functions.

use tailrace::functions::{call, col};

use super::Warehouse;
use crate::library::support::rows;

const NUMBERS: &str = "CREATE TABLE t AS SELECT * FROM VALUES (1, 'a'), (2, 'b'), (3, NULL) AS t(id, k)";

#[test]
fn a_view_keeps_its_meaning_whatever_its_reader_or_its_tables_do() {
    let it = Warehouse::after(&format!(
        "CREATE SCHEMA s; USE s; {NUMBERS}; SET TIME ZONE 'Asia/Tokyo'; CREATE FUNCTION twice(x INT) RETURN 2 * x;
         CREATE VIEW low AS SELECT * FROM t -- the first layer
             WHERE id < 3;
         CREATE VIEW high (n, hour) AS SELECT twice(id), hour(timestamp_seconds(0)) FROM low;
         ALTER TABLE t ADD COLUMN secret INT; INSERT INTO t VALUES (0, 'z', 7)"
    ));
    let reader = it.user("admin");
    reader.run("CREATE TEMP VIEW t AS SELECT 1 AS id; CREATE TEMP VIEW low AS TABLE t; CREATE TEMP FUNCTION twice(x INT) RETURN 0");
    assert_eq!(reader.shown("TABLE s.low"), "0 z, 1 a, 2 b");
    assert_eq!(reader.shown("TABLE s.high"), "0 9, 2 9, 4 9");
    assert_eq!(reader.shown("ALTER VIEW s.low AS SELECT 5 AS id; SELECT n FROM s.high"), "10");
    reader.fails("DROP VIEW s.low; TABLE s.high", "in view main.s.high: there is no table or view `low`");
}

#[test]
fn views_and_functions_that_would_never_end_are_refused() {
    let it = Warehouse::after(
        "CREATE VIEW v0 AS SELECT 1 AS id; CREATE VIEW v1 AS TABLE v0; CREATE FUNCTION f() RETURN 1",
    );
    it.admin.fails("CREATE OR REPLACE VIEW v0 AS TABLE v1", "defined by itself");
    it.admin.fails("CREATE OR REPLACE FUNCTION f() RETURN f()", "defined by itself");
    it.admin.fails(
        "CREATE TEMP FUNCTION g() RETURN 1; CREATE OR REPLACE TEMP FUNCTION g() RETURN g()",
        "by itself",
    );
    it.admin
        .fails("CREATE TEMP VIEW mine AS SELECT 1; CREATE VIEW v AS TABLE mine", "no table or view `mine`");
    it.admin.fails("USE default;\nCREATE VIEW v AS SELECT typo", "line 2, column 25");
    let layers = itertools::join((2..40).map(|n| format!("CREATE VIEW v{n} AS TABLE v{}", n - 1)), ";");
    it.admin.fails(&layers, "32 deep");
    assert_eq!(it.admin.shown("TABLE v31"), "1");
    let doubling = (1..20).map(|n| format!("CREATE FUNCTION d{n}() RETURN d{0}() + d{0}()", n - 1));
    it.admin
        .fails(&format!("CREATE FUNCTION d0() RETURN 1; {}", itertools::join(doubling, ";")), "1000 others");
}

#[test]
fn a_function_is_its_body_with_its_arguments_put_in() {
    let it = Warehouse::after(&format!(
        "{NUMBERS}; CREATE SCHEMA s;
         CREATE FUNCTION s.area(x DOUBLE, y DOUBLE DEFAULT 2) RETURNS INT RETURN SELECT area.x * y;
         CREATE FUNCTION name_of(wanted INT) RETURNS STRING RETURN SELECT max(k) FROM t WHERE id = wanted;
         CREATE FUNCTION is_known(id INT) RETURN EXISTS (SELECT 1 FROM t WHERE t.id = is_known.id);
         CREATE FUNCTION is_next_known(id INT) RETURN is_known(id + 1);
         CREATE FUNCTION scaled(a ARRAY<INT>, n INT) RETURN transform(a, x -> x * n);
         CREATE FUNCTION square(x DOUBLE) RETURN x * x;
         CREATE FUNCTION above(n INT) RETURNS TABLE (big BIGINT) RETURN SELECT id FROM t WHERE id > n"
    ));
    let answers = [
        ("s.area(id), main.s.area(id, '1.5') FROM t", "2 1, 4 3, 6 4"),
        ("s.area(sum(id)) FROM t", "12"),
        ("id, name_of(id + 1), name_of(1) FROM t", "1 b a, 2 null a, 3 null a"),
        ("id FROM t WHERE is_next_known(id)", "1, 2"),
        ("id, is_known(id * 2) FROM t", "1 true, 2 false, 3 false"),
        ("transform(array(1, 2), y -> scaled(array(10), y))", "[[10],[20]]"),
        ("* FROM above(1)", "2, 3"),
        ("id, big FROM t, LATERAL above(id)", "1 2, 1 3, 2 3"),
    ];
    answers.iter().for_each(|(query, answer)| {
        assert_eq!(it.admin.shown(&format!("SELECT {query}")), *answer, "{query}")
    });
    let mistakes = [
        ("SELECT s.area()", "takes (x, y)"),
        ("SELECT square(rand())", "drawn twice"),
        ("SELECT above(1)", "call it in FROM"),
        ("CREATE FUNCTION bad(x INT) RETURN y", "no column `y`"),
        ("CREATE FUNCTION upper(x INT) RETURN x", "built-in"),
    ];
    mistakes.iter().for_each(|(sql, words)| it.admin.fails(sql, words));
    let called = it.admin.session.table("t").unwrap().select([call("square", [col("id")])]).unwrap();
    assert_eq!(rows(&called)[2]["main.default.square(id)"], 9.0);

    it.admin.load("SELECT s.area(id) AS area FROM STREAM t", "areas").unwrap();
    assert_eq!(it.admin.shown("TABLE areas"), "2, 4, 6");
}

#[test]
fn a_function_that_looks_a_row_up_can_be_aggregated_and_sorted_by() {
    let it = Warehouse::after(
        "CREATE TABLE names AS SELECT * FROM VALUES (0, 'b'), (1, 'a') AS t(k, v);
         CREATE FUNCTION name_of(x BIGINT) RETURN (SELECT max(v) FROM names WHERE k = x)",
    );
    assert_eq!(it.admin.shown("SELECT max(name_of(id)) FROM range(2)"), "b");
    assert_eq!(it.admin.shown("SELECT id FROM range(2) ORDER BY name_of(id) LIMIT 1"), "1");
    it.admin.fails("SELECT count(*) FROM range(2) GROUP BY name_of(id)", "select it in a subquery in FROM");
}
