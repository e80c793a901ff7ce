//! Bounds on the size of a query.
//!
//! DataFusion walks plans and expressions recursively, so an unbounded query would overflow the
//! stack, which ends the process. These bounds fit a 2 MiB thread in a debug build.

use std::collections::HashMap;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};

use crate::{Error, Result};

/// The length of a script.
pub(crate) const MAX_SQL_BYTES: usize = 4 << 20;
/// Brackets, calls and subqueries inside one another, in SQL text.
pub(crate) const MAX_NESTING: usize = 48;
/// The levels of an expression. Each operator of `a + b + c` is one.
pub(crate) const MAX_DEPTH: usize = 80;
/// The terms of an expression.
pub(crate) const MAX_TERMS: usize = 20_000;
/// The sets of one `GROUP BY`: those of a `CUBE` of 12 keys.
pub(crate) const MAX_GROUPING_SETS: usize = 4_096;
/// The different keys of those sets. Each takes a bit of an id, and repeats of a set take up to 12 more.
pub(crate) const MAX_GROUPING_KEYS: usize = 50;
/// Their keys, counting each as often as it is written.
pub(crate) const MAX_WRITTEN_KEYS: usize = 1_000;
/// The columns that `PIVOT` makes or `UNPIVOT` reads.
pub(crate) const MAX_PIVOT_COLUMNS: usize = 1_000;
/// The levels of a recursive query that sets no limit of its own, as in Spark.
pub(crate) const DEFAULT_RECURSION_LEVELS: i32 = 100;
/// The rows of one such level.
pub(crate) const MAX_ROWS_PER_LEVEL: i64 = 1_000_000;
/// The steps of a plan, counting a view once for each use.
const MAX_STEPS: usize = 5_000;

/// The stack that a plan and its deepest expression may use between them. The unit is about 5 KiB
/// of DataFusion's frames in a debug build.
const STACK_BUDGET: usize = 280;
const STACK_PER_LEVEL: usize = 3;
/// Not for the stack: the optimiser's time doubles with each subquery inside another.
const STACK_PER_SUBQUERY: usize = 25;

fn stack_for(step: &LogicalPlan) -> usize {
    // Stacked conditions end up as one chain, so each of their terms is a level.
    let terms = |condition: &Expr| STACK_PER_LEVEL * split_conjunction(condition).len();
    match step {
        LogicalPlan::Projection(_) => 1,
        LogicalPlan::Filter(filter) => 4 + terms(&filter.predicate),
        LogicalPlan::Join(join) => 4 + join.filter.as_ref().map_or(0, terms),
        LogicalPlan::Aggregate(_) => 10,
        LogicalPlan::Subquery(_) => STACK_PER_SUBQUERY,
        _ => 4,
    }
}

/// How large an expression can become once the optimiser has inlined the columns that it reads.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Extent {
    pub(crate) depth: usize,
    /// Bounded only for a condition, into which even a column that is read twice is inlined.
    pub(crate) terms: usize,
}

impl Extent {
    pub(crate) const LEAF: Self = Self { depth: 1, terms: 1 };

    pub(crate) fn max(self, other: Self) -> Self {
        Self { depth: self.depth.max(other.depth), terms: self.terms.max(other.terms) }
    }
}

/// The extents of a plan's fields.
pub(crate) type Extents<'a> = HashMap<&'a str, Extent>;

pub(crate) fn expression_too_large() -> Error {
    Error::analysis(format!(
        "this expression is too large: the limits are {MAX_DEPTH} levels (each operator of a chain is one) \
         and {MAX_TERMS} terms, counting the expressions that it builds on; simplify it, for example with IN \
         in place of a chain of ORs"
    ))
}

pub(crate) fn check_expression(expr: &Expr, columns: &Extents) -> Result<Extent> {
    let mut pending = vec![(expr, 0, false)];
    let (mut extent, mut own_terms) = (Extent { depth: 0, terms: 0 }, 0);
    while let Some((expr, above, in_conjunction)) = pending.pop() {
        let is_conjunction = matches!(expr, Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }));
        let levels = |depth| Extent { depth, terms: 1 };
        // The optimiser rebuilds conjunctions, and CASEs that yield true or false, as chains.
        let own = match expr {
            Expr::Column(column) | Expr::OuterReferenceColumn(_, column) => {
                columns.get(column.name()).copied().unwrap_or(Extent::LEAF)
            }
            Expr::Case(case) => {
                let is_verdict = |then: &Expr| matches!(then, Expr::Literal(ScalarValue::Boolean(_), _));
                levels(1 + case.when_then_expr.iter().filter(|(_, then)| is_verdict(then)).count())
            }
            _ if is_conjunction && in_conjunction => levels(0),
            _ if is_conjunction => levels(split_conjunction(expr).len() - 1),
            _ => Extent::LEAF,
        };
        let depth = above + own.depth;
        extent = Extent { depth: extent.depth.max(depth), terms: extent.terms.saturating_add(own.terms) };
        own_terms += 1;
        if depth > MAX_DEPTH || own_terms > MAX_TERMS {
            return Err(expression_too_large());
        }
        expr.apply_children(|child| {
            pending.push((child, depth, is_conjunction));
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(extent)
}

/// `deepest` is the depth of the deepest expression in the plan.
pub(crate) fn check_plan(plan: &LogicalPlan, deepest: usize) -> Result<()> {
    fn fits(plan: &LogicalPlan, stack: usize, steps: &mut usize) -> Result<bool> {
        let stack = stack + stack_for(plan);
        *steps += 1;
        let mut fitting = stack <= STACK_BUDGET && *steps <= MAX_STEPS;
        plan.apply_subqueries(|subquery| {
            fitting = fitting && fits(subquery, stack, steps)?;
            Ok(TreeNodeRecursion::Continue)
        })?;
        for input in plan.inputs() {
            fitting = fitting && fits(input, stack, steps)?;
        }
        Ok(fitting)
    }
    if fits(plan, STACK_PER_LEVEL * deepest, &mut 0)? {
        return Ok(());
    }
    Err(Error::analysis(
        "this query is past the limit on steps and levels of expressions that build on one another; \
         merge steps, or store an intermediate result in a table",
    ))
}
