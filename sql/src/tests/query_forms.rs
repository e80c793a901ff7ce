//! Grouping sets, pivots, lateral joins and the like: what they become over a stream, and their limits.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{Optimizer, OptimizerContext};
use itertools::Itertools;

use super::{resolve, run};
use crate::ErrorKind;
use crate::plan::spark_name;

const EVENTS: &str = "STREAM events WATERMARK ts DELAY OF INTERVAL 10 SECONDS AS e";

/// The steps of a plan from the top down, other than projections and scans.
fn steps(plan: &LogicalPlan) -> String {
    let mut steps = Vec::new();
    let visit = |node: &LogicalPlan| {
        match node {
            LogicalPlan::Projection(_) | LogicalPlan::TableScan(_) | LogicalPlan::SubqueryAlias(_) => {}
            LogicalPlan::Join(join) => steps.push(join.join_type.to_string()),
            _ => steps.extend(node.display().to_string().split(':').next().map(str::to_owned)),
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(visit).unwrap();
    steps.join(" ")
}

#[test]
fn over_a_stream_each_form_is_made_of_steps_that_a_stream_runs() {
    for (sql, expected) in [
        (
            "SELECT count(*) FROM $ GROUP BY window(ts, '1 hour'), CUBE(k, ok)",
            "Aggregate TimeWindow Unnest Watermark",
        ),
        ("SELECT * FROM $ PIVOT (sum(v) FOR k IN ('a', 'b'))", "Aggregate Watermark"),
        ("SELECT * FROM $ UNPIVOT (n FOR name IN (v, x))", "Filter Unnest Watermark"),
        ("SELECT * FROM $, LATERAL explode(array(e.v, 1))", "Unnest Watermark"),
        ("SELECT * FROM $, LATERAL (SELECT e.v + 1 AS next)", "Watermark"),
        ("SELECT * FROM $, LATERAL (SELECT v FROM dim WHERE k = e.k)", "Filter Inner Watermark"),
        ("SELECT k FROM $ DISTRIBUTE BY v", "Watermark"),
        (
            "FROM $ |> WHERE ok |> AGGREGATE sum(v) GROUP BY window(ts, '1 hour')",
            "Aggregate TimeWindow Filter Watermark",
        ),
    ] {
        let relation = resolve(&sql.replace('$', EVENTS)).unwrap();
        assert!(relation.is_streaming());
        assert_eq!(steps(relation.plan()), expected, "{sql}");
    }
}

#[test]
fn a_subquery_in_the_condition_on_a_stream_becomes_a_join_with_the_table() {
    for (condition, expected) in [
        ("v NOT IN (SELECT v FROM dim WHERE k = e.k)", "LeftAnti Watermark Filter"),
        ("ok OR v IN (SELECT v FROM dim WHERE k = e.k)", "Filter LeftMark Watermark Filter"),
        ("ok OR v NOT IN (SELECT v FROM dim)", "Filter LeftMark Watermark"),
    ] {
        let plan = resolve(&format!("SELECT k FROM {EVENTS} WHERE {condition}")).unwrap().plan().clone();
        let plan = Optimizer::new().optimize(plan, &OptimizerContext::new(), |_, _| {}).unwrap();
        assert_eq!(steps(&plan), expected, "{condition}");
    }
}

#[test]
fn what_a_stream_cannot_run_is_refused_at_once() {
    for sql in [
        "SELECT count(*) FROM $ GROUP BY ROLLUP(window(ts, '1 hour'), k)",
        "SELECT count(*) FROM $ GROUP BY CUBE(ts)",
        "SELECT count(*) FROM $ GROUP BY session_window(ts, '1 hour'), ROLLUP(k)",
        "SELECT k FROM $ EXCEPT ALL SELECT k FROM dim",
        "SELECT k FROM $ INTERSECT ALL SELECT k FROM dim",
        "SELECT * FROM $, LATERAL (SELECT v FROM dim WHERE k = e.k ORDER BY v LIMIT 1)",
        "SELECT * FROM $ LEFT JOIN LATERAL (SELECT v FROM dim WHERE k = e.k)",
        "SELECT * FROM dim, LATERAL (SELECT x FROM $ WHERE k = dim.k)",
        "SELECT k IN (SELECT k FROM dim) FROM $",
        "WITH RECURSIVE r AS (SELECT v FROM $ UNION ALL SELECT v + 1 FROM r) SELECT * FROM r",
    ] {
        let error = resolve(&sql.replace('$', EVENTS)).unwrap_err().to_string();
        assert!(error.contains("stream") || error.contains("session window"), "{sql}: {error}");
    }
}

#[test]
fn the_state_of_grouping_sets_names_its_keys_in_the_order_of_their_bits() {
    let relation = resolve(&format!("SELECT sum(v) FROM {EVENTS} GROUP BY ROLLUP(k, ok)")).unwrap();
    let fields = relation.plan().inputs()[0].schema().fields();
    let names = fields.iter().map(|field| spark_name(field.name())).collect_vec();
    assert_eq!(names, ["k", "ok", "grouping_id(k, ok)", "sum(v)"]);
}

#[test]
fn huge_forms_are_refused() {
    let keys = |count| (0..count).map(|number| format!("v + {number}")).join(", ");
    for sql in [
        format!("SELECT 1 FROM dim GROUP BY CUBE({})", keys(13)),
        format!("SELECT 1 FROM dim GROUP BY {} WITH CUBE", keys(900)),
        format!("SELECT 1 FROM dim GROUP BY CUBE({0}), CUBE({0})", keys(12)),
        format!("SELECT 1 FROM dim GROUP BY ROLLUP({})", keys(51)),
        format!("SELECT 1 FROM dim GROUP BY ROLLUP({})", keys(5_000)),
        format!("SELECT * FROM dim PIVOT (min(k), max(k) FOR v IN ({}))", (0..501).join(", ")),
    ] {
        let error = resolve(&sql).unwrap_err();
        assert!(error.kind() == ErrorKind::Analysis && error.to_string().contains("limit"), "{error}");
    }
    resolve(&format!("SELECT 1 FROM dim GROUP BY CUBE({})", keys(12))).unwrap();
}

#[test]
fn a_recursion_that_multiplies_its_rows_is_stopped() {
    let sql =
        "WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i FROM r, range(1001)) SELECT count(*) FROM r";
    assert!(run(&resolve(sql).unwrap()).unwrap_err().to_string().contains("1000000 rows"));
}

/// Each is grown until it is refused. Overflowing the stack would end the test run.
#[test]
fn long_chains_run_or_are_refused() {
    let chains: [fn(usize) -> String; 5] = [
        |n| {
            format!(
                "SELECT * FROM dim, LATERAL (SELECT v AS w {} |> LIMIT 1)",
                "|> SELECT w AS u |> SELECT u AS w ".repeat(n)
            )
        },
        |n| format!("SELECT * FROM dim, LATERAL (SELECT v AS w {})", "|> AGGREGATE max(w) AS w ".repeat(n)),
        |n| {
            format!(
                "SELECT 0 AS v0 {}",
                (0..n).map(|at| format!("|> JOIN LATERAL (SELECT v{at} + v{at} AS v{}) ", at + 1)).join("")
            )
        },
        |n| format!("{} SELECT v {}", "SELECT d.v FROM dim d, LATERAL (".repeat(n), ")".repeat(n)),
        |n| format!("SELECT {} FROM dim d", vec!["v IN (SELECT v FROM dim WHERE k = d.k)"; n].join(", ")),
    ];
    for chain in chains {
        let longest = (1..).step_by(3).map_while(|length| resolve(&chain(length)).ok()).last();
        run(&longest.unwrap()).unwrap();
    }
}
