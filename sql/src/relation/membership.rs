//! `IN` and `EXISTS` in the places where DataFusion's optimiser does not take them.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Spans};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Subquery, ident, lit};

use super::JoinType;
use super::correlated::{OuterRows, grouped, is_correlated, keep};
use super::join::join_plans;
use super::select::extend;
use super::{fields_of, project};
use crate::resolve::Context;
use crate::{Error, Result};

/// Restates each `IN` over `input` as an `EXISTS`. So, as in Spark, neither `IN` nor `NOT IN` is ever null.
pub(super) fn in_as_exists(expr: Expr, input: &DFSchema) -> Result<Expr> {
    let restated = expr.transform_down(|expr| {
        Ok(match &expr {
            Expr::InSubquery(test) => Transformed::yes(has_match(test, input, false)?),
            Expr::Not(inner) if let Expr::InSubquery(test) = inner.as_ref() => {
                Transformed::yes(!has_match(test, input, true)?)
            }
            _ => Transformed::no(expr),
        })
    });
    Ok(restated?.data)
}

fn has_match(test: &InSubquery, input: &DFSchema, null_matches: bool) -> Result<Expr> {
    let sought = test.expr.as_ref().clone().transform(|expr| {
        let Expr::Column(column) = expr else { return Ok(Transformed::no(expr)) };
        Ok(Transformed::yes(Expr::OuterReferenceColumn(
            Arc::clone(input.field(input.index_of_column(&column)?)),
            column,
        )))
    })?;
    let list = match test.subquery.subquery.as_ref() {
        LogicalPlan::SubqueryAlias(alias) => alias.input.as_ref(),
        list => list,
    };
    let equal = sought.data.eq(ident(list.schema().field(0).name()));
    let matches = keep(list.clone(), if null_matches { equal.is_not_false() } else { equal })?;
    let subquery = Subquery {
        outer_ref_columns: matches.all_out_ref_exprs(),
        subquery: Arc::new(matches),
        spans: Spans::new(),
    };
    Ok(Expr::Exists(Exists::new(subquery, false)))
}

/// Restates an item of a select list over columns, added to `plan`, that hold the results of its `IN` and `EXISTS`.
pub(super) fn join_tests(
    context: &Context,
    plan: &mut LogicalPlan,
    item: Expr,
    streaming: bool,
) -> Result<Expr> {
    let restated = in_as_exists(item, plan.schema())?.transform(|expr| {
        let Expr::Exists(test) = &expr else { return Ok(Transformed::no(expr)) };
        if streaming {
            let message = "on a stream, IN or EXISTS with a subquery is not supported in the select list; use a left join";
            return Err(Error::unsupported(message).into());
        }
        let found = context.fresh_field("found");
        *plan = mark(context, plan, &test.subquery.subquery, &found)?;
        crate::limits::check_plan(plan, context.deepest())?;
        Ok(Transformed::yes(ident(found).is_not_null()))
    });
    Ok(restated?.data)
}

/// Adds `field` to `outer`, which is null in the rows for which `inner` has none.
fn mark(context: &Context, outer: &LogicalPlan, inner: &LogicalPlan, field: &str) -> Result<LogicalPlan> {
    let (matched, condition) = if is_correlated(inner) {
        let rows = OuterRows::distinct(context, outer, inner)?;
        (grouped(rows.run(inner)?, rows.fields(), Vec::new())?, rows.belongs())
    } else {
        (LogicalPlanBuilder::from(inner.clone()).limit(0, Some(1))?.build()?, None)
    };
    let joined = join_plans(outer.clone(), extend(matched, lit(true), field)?, JoinType::Left, condition)?;
    project(joined, [fields_of(outer), vec![ident(field)]].concat())
}
