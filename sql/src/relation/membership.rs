//! `IN` and `EXISTS` in the places where DataFusion's optimiser does not take them.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Spans};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{
    BinaryExpr, Expr, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, ident, lit,
};

use super::aggregate::grouped;
use super::correlated::{OuterRows, is_correlated, keep};
use super::join::join_plans;
use super::select::extend;
use super::{JoinType, fields_of, project};
use crate::library::access::struct_field;
use crate::resolve::{Context, Typed, check_placement, row_fields};
use crate::{Error, Result, limits};

/// Restates each `IN` over `input` as an `EXISTS`.
///
/// As in Spark, it is then never null. Where it would be, it has the value that does not make the condition true.
pub(super) fn in_as_exists(expr: Expr, input: &DFSchema) -> Result<Expr> {
    restate(expr, input, false)
}

fn restate(expr: Expr, input: &DFSchema, is_negated: bool) -> Result<Expr> {
    let negates_children = match &expr {
        Expr::InSubquery(test) if test.negated => return Ok(!has_match(test, input, !is_negated)?),
        Expr::InSubquery(test) => return has_match(test, input, is_negated),
        Expr::Not(_) => !is_negated,
        Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }) => is_negated,
        _ => false,
    };
    Ok(expr.map_children(|child| Ok(Transformed::yes(restate(child, input, negates_children)?)))?.data)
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
    let (sought, listed) = (sought.data, ident(list.schema().field(0).name()));
    let equalities = match row_fields(test) {
        None => vec![sought.eq(listed)],
        Some(fields) => Vec::from_iter(fields.iter().enumerate().map(|(index, field)| {
            let of = |row: &Expr| {
                struct_field(Typed::new(row.clone(), DataType::Struct(fields.clone())), index, field).expr
            };
            of(&sought).eq(of(&listed))
        })),
    };
    let mut terms =
        equalities.into_iter().map(|equal| if null_matches { equal.is_not_false() } else { equal });
    let matches = terms.try_fold(list.clone(), keep)?;
    let subquery = Subquery {
        outer_ref_columns: matches.all_out_ref_exprs(),
        subquery: Arc::new(matches),
        spans: Spans::new(),
    };
    Ok(Expr::Exists(Exists::new(subquery, false)))
}

/// Restates `items` over columns, added to `plan`, that hold the results of their `IN` and `EXISTS`.
pub(super) fn join_tests<'a>(
    context: &Context,
    plan: &mut LogicalPlan,
    items: impl IntoIterator<Item = &'a mut Expr>,
    streaming: bool,
) -> Result<()> {
    let input = plan.clone();
    let mut join = |expr: Expr| {
        let Expr::Exists(test) = &expr else { return Ok(Transformed::no(expr)) };
        if streaming {
            let message = "on a stream, IN or EXISTS with a subquery is not supported in the select list; use a left join";
            return Err(Error::unsupported(message).into());
        }
        let found = context.fresh_field("found");
        let (matched, condition) = matched_rows(context, &input, &test.subquery.subquery)?;
        let joined =
            join_plans(plan.clone(), extend(matched, lit(true), &found)?, JoinType::Left, condition)?;
        *plan = project(joined, [fields_of(plan), vec![ident(&found)]].concat())?;
        limits::check_plan(plan, context.deepest())?;
        Ok(Transformed::yes(if test.negated { ident(found).is_null() } else { ident(found).is_not_null() }))
    };
    for item in items.into_iter().filter(|item| check_placement(item, false).is_err()) {
        *item = in_as_exists(item.clone(), input.schema())?.transform(&mut join)?.data;
    }
    Ok(())
}

/// A plan and a join condition that give a row of `outer` one match if `inner` has rows for it, and otherwise none.
fn matched_rows(
    context: &Context,
    outer: &LogicalPlan,
    inner: &LogicalPlan,
) -> Result<(LogicalPlan, Option<Expr>)> {
    if !is_correlated(inner) {
        return Ok((LogicalPlanBuilder::from(inner.clone()).limit(0, Some(1))?.build()?, None));
    }
    let rows = OuterRows::distinct(context, outer, inner)?;
    Ok((grouped(rows.run(inner)?, rows.fields(), Vec::new())?, rows.belongs()))
}
