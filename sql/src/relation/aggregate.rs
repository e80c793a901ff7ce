//! The plan of an aggregate, by plain keys or by [`GroupingSets`].

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, lit};

use super::select::unnest;
use super::sessions::merge_sessions;
use crate::plan::{is_session_window, spark_name, window_type};
use crate::resolve::{Computed, Context, GroupingSets, Resolved, Typed};
use crate::{Error, Result, types};

/// Groups by `keys`, each with its meaning. Also returns how to restate an expression over the result.
pub(super) fn aggregate(
    context: &Context,
    input: LogicalPlan,
    keys: impl Iterator<Item = (String, Typed)>,
    aggregates: Vec<Computed>,
    streaming: bool,
) -> Result<(LogicalPlan, Substitution)> {
    let mut keys = Vec::from_iter(keys);
    let written = Vec::from_iter(keys.iter().map(|(_, key)| key.expr.clone()));
    let input = if streaming { input } else { merge_sessions(context, input, &mut keys)? };
    let mut above = Substitution::default();
    let mut group_exprs = Vec::new();
    for ((meaning, key), written) in keys.into_iter().zip(written) {
        if above.pairs.iter().any(|(earlier, _)| *earlier == written) {
            continue;
        }
        let key = key.comparable()?;
        if matches!(&key.expr, Expr::Column(column) if spark_name(&column.name) == meaning) {
            above.pairs.push((written, key.expr.clone()));
            group_exprs.push(key.expr);
        } else {
            let field = context.fresh_field(&meaning);
            above.pairs.push((written, Typed::column(&field, key.data_type).expr));
            group_exprs.push(key.expr.alias(field));
        }
    }
    if group_exprs.is_empty() && aggregates.is_empty() {
        return Err(Error::unsupported("an aggregation with neither keys nor aggregates is not supported"));
    }
    above.ungrouped = input.schema().fields().iter().map(|field| field.name().clone()).collect();
    let aggregate_exprs = aggregates.into_iter().map(|it| it.expr.alias(it.field)).collect();
    Ok((grouped(input, group_exprs, aggregate_exprs)?, above))
}

/// Replaces expressions by the columns that already hold their values.
#[derive(Default)]
pub(super) struct Substitution {
    pub(super) pairs: Vec<(Expr, Expr)>,
    /// Fields that must not be left over, because an aggregate has consumed them.
    ungrouped: HashSet<String>,
}

impl Substitution {
    pub(super) fn apply(&self, expr: Expr) -> Result<Expr> {
        let replaced = expr.transform_down(|expr| {
            // Functions rely on their literal arguments staying literals.
            let known = self.pairs.iter().find(|(old, _)| *old == expr && !matches!(old, Expr::Literal(..)));
            match (known, self.ungrouped_in(&expr)) {
                (Some((_, column)), _) => Ok(Transformed::new(column.clone(), true, TreeNodeRecursion::Jump)),
                (None, Some(column)) => {
                    let name = spark_name(&column.name);
                    let hint = format!("add it to GROUP BY, or use an aggregate such as max({name})");
                    Err(Error::analysis(format!("`{name}` is neither grouped by nor aggregated; {hint}"))
                        .into())
                }
                _ => Ok(Transformed::no(expr)),
            }
        });
        Ok(replaced?.data)
    }

    /// The consumed field that this node reads, by itself or from within a subquery.
    fn ungrouped_in<'a>(&self, expr: &'a Expr) -> Option<&'a Column> {
        let is_consumed = |column: &&Column| {
            self.ungrouped.contains(&column.name)
                && !self.pairs.iter().any(|(_, key)| key.try_as_col() == Some(column))
        };
        match expr {
            Expr::Column(column) => Some(column).filter(is_consumed),
            Expr::ScalarSubquery(subquery) => {
                subquery.outer_ref_columns.iter().find_map(|outer| match outer {
                    Expr::OuterReferenceColumn(_, column) => Some(column).filter(is_consumed),
                    _ => None,
                })
            }
            _ => None,
        }
    }
}

/// Repeats each row with the id of each set.
pub(super) fn repeat_for_sets(input: LogicalPlan, sets: &GroupingSets) -> Result<LogicalPlan> {
    let ids: Vec<ScalarValue> = sets.ids.iter().map(|id| (*id).into()).collect();
    unnest(
        input,
        lit(ScalarValue::List(ScalarValue::new_list_nullable(&ids, &DataType::Int64))),
        &sets.field,
        false,
    )
}

/// Like [`aggregate`], over rows that have been [repeated](repeat_for_sets).
pub(super) fn aggregate_sets(
    context: &Context,
    input: LogicalPlan,
    keys: Vec<Resolved>,
    sets: &GroupingSets,
    aggregates: Vec<Computed>,
    streaming: bool,
) -> Result<(LogicalPlan, Substitution)> {
    let mut masked = Vec::new();
    for (index, key) in keys.iter().enumerate() {
        check_key(&key.value, sets.omits(index), &input, streaming)?;
        masked.push((key.label.meaning.clone(), sets.masked(index, key.value.clone())?));
    }
    masked.push((spark_name(&sets.field).to_owned(), sets.id()));
    let (plan, mut above) = aggregate(context, input, masked.into_iter(), aggregates, streaming)?;
    for ((written, _), key) in above.pairs.iter_mut().zip(keys) {
        *written = key.value.expr;
    }
    Ok((plan, above))
}

fn check_key(key: &Typed, is_omitted: bool, input: &LogicalPlan, streaming: bool) -> Result<()> {
    let is_time = [types::timestamp(), window_type(&types::timestamp())].contains(&key.data_type);
    let problem = match &key.expr {
        Expr::Column(column) if is_session_window(&column.name, input) => {
            "a session window is not supported with grouping sets"
        }
        Expr::Literal(..) if is_omitted => {
            "a constant in a grouping set is not supported; select it in a subquery"
        }
        // No watermark could close the groups in which it is null.
        Expr::Column(_) if is_omitted && is_time && streaming => {
            "on a stream, a grouping set that leaves out a window or a timestamp is not supported; \
             put that key in every set, as in GROUP BY window(...), ROLLUP(...)"
        }
        _ => return Ok(()),
    };
    Err(Error::unsupported(problem))
}

pub(super) fn grouped(input: LogicalPlan, keys: Vec<Expr>, calls: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(input), keys, calls)?))
}
