//! Plans that work on each key's rows apart, as a partitioned window function does. A touched key is worked out anew.

use datafusion::common::NullEquality;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};
use itertools::Itertools;
use tailrace_engine::Result;
use tailrace_engine::datasets::Removal;
use tailrace_sql::Relation;

use super::Refresh;
use super::parts::{self, Parts};
use super::step::Step;

/// Steps, one over the other, that keep the keys apart and still have them in their result.
#[derive(Clone)]
pub(super) struct Region {
    pub(super) input: LogicalPlan,
    /// How many steps lie over that.
    pub(super) depth: usize,
    /// Each as an expression over the input, and as a field of the top step.
    pub(super) keys: Vec<(Expr, String)>,
}

/// A region whose keys are columns of a table.
pub(super) struct Keyed {
    pub(super) input: LogicalPlan,
    depth: usize,
    exprs: Vec<Expr>,
    columns: Vec<String>,
}

impl Region {
    /// The region with one more step on top, if that keeps some key.
    pub(super) fn extended(&self, step: &LogicalPlan) -> Option<Self> {
        let field_above = |field: &String| {
            let is_key =
                |expr: &Expr| expr.clone().unalias().try_as_col().is_some_and(|it| it.name == *field);
            match step {
                LogicalPlan::Filter(_) => Some(field.clone()),
                LogicalPlan::Projection(it) => {
                    Some(step.schema().field(it.expr.iter().position(is_key)?).name().clone())
                }
                LogicalPlan::Window(it) => it
                    .window_expr
                    .iter()
                    .all(|call| partition_of(call).iter().any(is_key))
                    .then(|| field.clone()),
                _ => None,
            }
        };
        let keys = self
            .keys
            .iter()
            .filter_map(|(expr, field)| Some((expr.clone(), field_above(field)?)))
            .collect_vec();
        (!keys.is_empty()).then(|| Self { input: self.input.clone(), depth: self.depth + 1, keys })
    }

    /// For a table that has the first fields of `top` under these names.
    pub(super) fn over(self, top: &LogicalPlan, names: &[String]) -> Option<Keyed> {
        let column =
            |field: &str| names.get(top.schema().fields().iter().position(|it| it.name() == field)?).cloned();
        let keys = self.keys.into_iter().filter_map(|(expr, field)| Some((expr, column(&field)?)));
        let (exprs, columns): (Vec<_>, Vec<_>) = keys.unique_by(|(_, column)| column.clone()).unzip();
        (!exprs.is_empty()).then_some(Keyed { input: self.input, depth: self.depth, exprs, columns })
    }
}

pub(super) fn partition_of(call: &Expr) -> Vec<Expr> {
    if let Expr::WindowFunction(call) = call.clone().unalias() {
        call.params.partition_by
    } else {
        Vec::new()
    }
}

impl Keyed {
    pub(super) fn changes(
        &self,
        refresh: &Refresh<'_>,
        step: &Step,
        parts: &Parts,
    ) -> Result<(Removal, Option<Relation>)> {
        let Some(changed) = parts.changed()? else { return Ok((Removal::Every(Vec::new()), None)) };
        let keys = refresh
            .rows
            .rearranged(changed, self.columns.iter().cloned().zip(self.exprs.clone()).collect())?;
        let keys = refresh.held(keys.distinct()?)?;
        let plan = with_bottom(&step.plan, self.depth, having_keys(&self.input, &self.exprs, &keys)?)?;
        Ok((Removal::Every(refresh.collect(keys)?), Some(refresh.named(plan, &step.names)?)))
    }
}

fn with_bottom(plan: &LogicalPlan, depth: usize, bottom: LogicalPlan) -> Result<LogicalPlan> {
    match (depth.checked_sub(1), plan.inputs().first()) {
        (Some(depth), Some(input)) => parts::with_input(plan, with_bottom(input, depth, bottom)?),
        _ => Ok(bottom),
    }
}

/// The rows for which `exprs` give the first columns of a row of `keys`. Nulls count as equal.
pub(super) fn having_keys(rows: &LogicalPlan, exprs: &[Expr], keys: &Relation) -> Result<LogicalPlan> {
    if exprs.is_empty() {
        return Ok(rows.clone());
    }
    let names = (0..exprs.len()).map(|index| format!("_touched{index}")).collect_vec();
    let keys = keys.select_at(&(0..exprs.len()).collect_vec())?.with_names(&names)?;
    let on = parts::fields(keys.plan()).into_iter().zip(exprs.iter().cloned()).collect();
    parts::sifted(rows, keys.plan(), JoinType::RightSemi, on, None, NullEquality::NullEqualsNull)
}
