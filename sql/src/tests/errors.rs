//! What the user is told about a mistake.

use super::{resolve, run};
use crate::resolve::Typed;

#[test]
fn errors_say_what_is_wrong_where_and_what_to_do() {
    let queries = [
        "SELECT k,\n  prise FROM events",
        "SELECT zzz FROM dim",
        "SELECT k FROM events e JOIN dim d ON e.k = d.k",
        "SELECT uper(k) FROM events",
        "SELECT upper(k, k) FROM events",
        "SELECT year(ok) FROM events",
        "SELECT ts + v FROM events",
        "SELECT window.strat FROM events GROUP BY window(ts, '1 hour')",
        "SELECT v FROM events GROUP BY k",
        "SELECT k FROM events WHERE count(*) > 1",
        "SELECT sum(max(v)) FROM events",
        "SELECT k FROM events WHERE v",
        "SELECT 1 FROM events GROUP BY window(ts, '1 month')",
        "SELECT 1 FROM events GROUP BY window(ts, '10 secnds')",
        "SELECT grouping(v) FROM events GROUP BY ROLLUP (k)",
        "SELECT * FROM STREAM events WATERMARK k DELAY OF INTERVAL 1 HOUR",
        "SELECT * FROM STREAM events WATERMARK ts DELAY OF INTERVAL -1 HOUR",
        "SELECT * FROM STREAM events e WATERMARK ts DELAY OF INTERVAL 1 HOUR",
        "SELECT * FROM dim EXCEPT SELECT * FROM STREAM dim",
        "SELECT * FROM STREAM dim INTERSECT SELECT * FROM dim",
        "SELECT * FROM nowhere",
        "SELECT * FROM STREAM Delta.`/data/a.b`",
        "SELECT from_json(k, 'a INT', map('moed', 'FAILFAST')) FROM dim",
        "SELECT 1 FROM dim a JOIN dim b ON a.k IN (SELECT k FROM dim)",
        "SELECT rand() AS r, r + 1",
        "SELEC 1",
        "SELECT (1 + FROM dim",
        "SELECT 'é', 'unclosed",
        "CACHE TABLE dim",
        "SELECT 127Y + 1Y",
        "SELECT 1 % 0",
    ];
    let report = queries.map(|sql| {
        let error = resolve(sql).and_then(|relation| run(&relation)).unwrap_err();
        format!("{sql}\n=> {:?}: {error}\n", error.kind())
    });
    insta::assert_snapshot!(report.join("\n"));
}

/// Cutting a query short, or dropping one of its words, gives all sorts of bad input.
#[test]
fn no_fragment_of_a_query_causes_a_panic() {
    let sql = "WITH w(a) AS (SELECT INTERVAL '1 02' DAY TO HOUR + ts FROM STREAM (events) WATERMARK ts DELAY OF \
               INTERVAL 1 HOUR e) SELECT CAST(a AS ARRAY<STRUCT<é: INT>>)[0].é , transform( array( 1 ) , ( x , i ) -> x ) , \
               max( a ) OVER ( ORDER BY a ROWS 1 PRECEDING ) , X'0' , '\\u00' , CASE WHEN a IN ( 1e1BD ) THEN -1 END \
               FROM w LATERAL VIEW explode( map( 1 , 2 ) ) m AS k , v GROUP BY 1 ORDER BY 2 LIMIT 3";
    let words: Vec<&str> = sql.split(' ').collect();
    let prefixes = sql.char_indices().skip(1).map(|(end, _)| sql[..end].to_owned());
    let gaps = (0..words.len()).map(|gap| [&words[..gap], &words[gap + 1..]].concat().join(" "));
    assert!(prefixes.chain(gaps).filter(|fragment| resolve(fragment).is_err()).count() > 300);
}

#[test]
fn no_function_panics_on_arguments_of_any_type() {
    let samples = [
        "NULL",
        "-1",
        "'a'",
        "1.5",
        "array(NULL)",
        "map('a', 1)",
        "DATE '2024-01-01'",
        "INTERVAL 1 DAY",
        "x -> x",
    ];
    let samples = samples.map(crate::functions::expr);
    let mut lists = vec![Vec::new()];
    for (at, first) in samples.iter().enumerate() {
        lists.push(vec![first.clone()]);
        for (shift, second) in samples.iter().enumerate() {
            lists.push(vec![first.clone(), second.clone()]);
            lists.push(vec![first.clone(), second.clone(), samples[(at + shift) % 4].clone()]);
        }
    }
    let (table, mut evaluated) = (resolve("SELECT 1").unwrap(), 0);
    for name in crate::library::FAMILIES.iter().flat_map(|(_, family)| *family).flat_map(|it| it.names()) {
        for arguments in &lists {
            let Ok(relation) = table.select(vec![crate::functions::call(name, arguments.clone())]) else {
                continue;
            };
            if let Some(expr) =
                relation.plan().expressions().pop().filter(|expr| expr.column_refs().is_empty())
                && let Ok(Some(value)) =
                    Typed::new(expr, relation.schema().field(0).data_type().clone()).constant()
            {
                assert_eq!(&value.data_type(), relation.schema().field(0).data_type(), "{name}{arguments:?}");
                evaluated += 1;
            }
        }
    }
    assert!(evaluated > 1000);
}
