//! Runs a plan that reads columns of an outer row for many such rows at once.
//!
//! The outer rows are joined in where the plan first needs them, and their fields are carried to the top. Each
//! aggregate, window and limit on the way works on the rows of one outer row at a time.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprFunctionExt, ExprSchemable, Filter, Limit, LogicalPlan, LogicalPlanBuilder,
    Operator, SortExpr, Union, Window, binary_expr, ident, lit, when,
};
use itertools::Itertools;

use super::aggregate::grouped;
use super::join::join_plans;
use super::select::extend;
use super::{JoinType, draws_chance, fields_of, project};
use crate::resolve::{Context, Typed};
use crate::{Error, Result};

pub(super) struct OuterRows<'a> {
    context: &'a Context<'a>,
    plan: LogicalPlan,
    /// Each outer field that is read, and the field of `plan` that has its values.
    copies: Vec<(String, String)>,
}

impl<'a> OuterRows<'a> {
    /// The very rows of `outer`, which will do for a plan that [is row by row](is_row_by_row).
    pub(super) fn all(context: &'a Context<'a>, outer: &LogicalPlan) -> Self {
        Self { context, plan: outer.clone(), copies: Vec::new() }
    }

    /// One row for each combination of the values that `inner` reads of `outer`.
    pub(super) fn distinct(
        context: &'a Context<'a>,
        outer: &LogicalPlan,
        inner: &LogicalPlan,
    ) -> Result<Self> {
        check_repeatable(outer)?;
        let (mut copies, mut keys) = (Vec::new(), Vec::new());
        for reference in inner.all_out_ref_exprs() {
            let Expr::OuterReferenceColumn(field, column) = reference else { continue };
            if !outer.schema().has_column(&column) {
                return Err(Error::unsupported(
                    "a subquery that reads a column from below an aggregate is not supported here",
                ));
            }
            let (key, copy) =
                (Typed::column(&column.name, field.data_type().clone()), context.fresh_field("outer"));
            key.clone().comparable()?;
            keys.push(key.expr.alias(&copy));
            copies.push((column.name, copy));
        }
        Ok(Self { context, plan: grouped(outer.clone(), keys, Vec::new())?, copies })
    }

    /// True of an outer row and the rows that were made for it.
    pub(super) fn belongs(&self) -> Option<Expr> {
        conjunction(self.copies.iter().map(|(own, copy)| is_same(ident(own), ident(copy))))
    }

    pub(super) fn fields(&self) -> Vec<Expr> {
        fields_of(&self.plan)
    }

    /// The rows of `plan` for each outer row, beside that row's fields.
    pub(super) fn run(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        if !is_correlated(plan) {
            return match plan {
                LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => Ok(self.plan.clone()),
                _ => join_plans(self.plan.clone(), plan.clone(), JoinType::Cross, None),
            };
        }
        match plan {
            LogicalPlan::Projection(it) => {
                project(self.run(&it.input)?, [self.bind_all(&it.expr)?, self.fields()].concat())
            }
            LogicalPlan::Filter(it) => keep(self.run(&it.input)?, self.bind(&it.predicate)?),
            LogicalPlan::Sort(it) => self.run(&it.input),
            LogicalPlan::Unnest(it) => {
                let input = LogicalPlanBuilder::from(self.run(&it.input)?);
                Ok(input.unnest_columns_with_options(it.exec_columns.clone(), it.options.clone())?.build()?)
            }
            LogicalPlan::Union(it) => {
                let inputs = it.inputs.iter().map(|input| {
                    Ok(Arc::new(project(self.run(input)?, [fields_of(input), self.fields()].concat())?))
                });
                Ok(LogicalPlan::Union(Union::try_new_with_loose_types(inputs.collect::<Result<_>>()?)?))
            }
            LogicalPlan::Aggregate(it) => self.aggregate(it),
            LogicalPlan::Window(it) => self.window(&it.input, &it.window_expr),
            LogicalPlan::Limit(it) => self.limit(it),
            _ => Err(Error::unsupported(
                "an outer column is not supported in VALUES or below a join in this subquery; read it in WHERE or the select list",
            )),
        }
    }

    fn bind(&self, expr: &Expr) -> Result<Expr> {
        let bound = expr.clone().transform(|expr| {
            let Expr::OuterReferenceColumn(_, column) = &expr else { return Ok(Transformed::no(expr)) };
            let copy = self.copies.iter().find(|(own, _)| *own == column.name);
            Ok(Transformed::yes(ident(copy.map_or(&column.name, |(_, copy)| copy))))
        });
        Ok(bound?.data)
    }

    fn bind_all(&self, exprs: &[Expr]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.bind(expr)).collect()
    }

    fn aggregate(&self, aggregate: &Aggregate) -> Result<LogicalPlan> {
        if aggregate.aggr_expr.iter().any(Expr::contains_outer) {
            return Err(Error::analysis(
                "an aggregate in a subquery cannot take an outer column as an argument",
            ));
        }
        let (input, calls) = (self.run(&aggregate.input)?, aggregate.aggr_expr.clone());
        if aggregate.group_expr.is_empty() {
            return self.total(input, calls);
        }
        grouped(input, [self.bind_all(&aggregate.group_expr)?, self.fields()].concat(), calls)
    }

    /// An aggregate with no keys. An outer row that has no rows gets its result over nothing, such as a count of 0.
    fn total(&self, input: LogicalPlan, calls: Vec<Expr>) -> Result<LogicalPlan> {
        let copies = self.fields().iter().map(|_| self.context.fresh_field("outer")).collect_vec();
        let keys = self.fields().into_iter().zip(&copies).map(|(field, copy)| field.alias(copy)).collect();
        let found = self.context.fresh_field("found");
        let groups = extend(grouped(input.clone(), keys, calls.clone())?, lit(true), &found)?;
        let same = self.fields().into_iter().zip(&copies).map(|(field, copy)| is_same(field, ident(copy)));
        let joined = join_plans(self.plan.clone(), groups, JoinType::Left, conjunction(same))?;
        let (mut over_nothing, mut results) = (Vec::new(), self.fields());
        for call in calls {
            let (field, empty) = (call.qualified_name().1, self.context.fresh_field("empty"));
            results.push(when(ident(&found), ident(&field)).otherwise(ident(&empty))?.alias(field));
            over_nothing.push(call.unalias().alias(empty));
        }
        let nothing = grouped(keep(input, lit(false))?, Vec::new(), over_nothing)?;
        project(join_plans(joined, nothing, JoinType::Cross, None)?, results)
    }

    fn window(&self, input: &LogicalPlan, calls: &[Expr]) -> Result<LogicalPlan> {
        let partitioned = |call: &Expr| {
            let call = self.bind(call)?.transform(|mut expr| {
                if let Expr::WindowFunction(function) = &mut expr {
                    function.params.partition_by.extend(self.fields());
                }
                Ok(Transformed::yes(expr))
            });
            Ok(call?.data)
        };
        let calls = calls.iter().map(partitioned).collect::<Result<_>>()?;
        Ok(LogicalPlan::Window(Window::try_new(calls, Arc::new(self.run(input)?))?))
    }

    fn limit(&self, limit: &Limit) -> Result<LogicalPlan> {
        let place = self.context.fresh_field("place");
        let (input, order, above) = sorted_input(&limit.input);
        let number =
            if order.is_empty() { row_number() } else { row_number().order_by(order.to_vec()).build()? };
        let numbered = self.window(input, &[number.alias(&place)])?;
        let skip = limit.skip.as_deref().cloned().unwrap_or(lit(0_i64));
        let place = ident(place).cast_to(&DataType::Int64, numbered.schema())? - skip;
        let within = limit.fetch.as_deref().map(|fetch| place.clone().lt_eq(fetch.clone()));
        let kept = keep(numbered, within.into_iter().fold(place.gt(lit(0_i64)), Expr::and))?;
        let columns = |exprs: &[Expr]| Ok::<_, Error>([self.bind_all(exprs)?, self.fields()].concat());
        let projected =
            above.into_iter().rev().try_fold(kept, |plan, exprs| project(plan, columns(exprs)?))?;
        project(projected, columns(&fields_of(&limit.input))?)
    }
}

/// What is below the projections and the sort at the top of `plan`, the sort's keys, and the projections.
fn sorted_input(mut plan: &LogicalPlan) -> (&LogicalPlan, &[SortExpr], Vec<&[Expr]>) {
    let mut projections = Vec::new();
    while let LogicalPlan::Projection(projection) = plan {
        projections.push(projection.expr.as_slice());
        plan = &projection.input;
    }
    match plan {
        LogicalPlan::Sort(sort) => (&sort.input, &sort.expr, projections),
        _ => (plan, &[], projections),
    }
}

pub(super) fn is_correlated(plan: &LogicalPlan) -> bool {
    !plan.all_out_ref_exprs().is_empty()
}

/// Whether no step of `plan` has to know which of its rows are for the same outer row.
pub(super) fn is_row_by_row(plan: &LogicalPlan) -> bool {
    let is_simple =
        matches!(plan, LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Unnest(_));
    !is_correlated(plan) || (is_simple && plan.inputs().into_iter().all(is_row_by_row))
}

/// The outer rows are read more than once, and must be the same each time.
fn check_repeatable(outer: &LogicalPlan) -> Result<()> {
    if draws_chance(outer)? || outer.exists(|step| Ok(matches!(step, LogicalPlan::Limit(_))))? {
        return Err(Error::unsupported(
            "this correlated subquery is not supported over rows that depend on LIMIT or a random function; use a join",
        ));
    }
    Ok(())
}

fn is_same(left: Expr, right: Expr) -> Expr {
    binary_expr(left, Operator::IsNotDistinctFrom, right)
}

pub(super) fn keep(input: LogicalPlan, condition: Expr) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Filter(Filter::try_new(condition, Arc::new(input))?))
}
