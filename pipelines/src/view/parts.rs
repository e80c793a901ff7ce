//! Tracing the changes of a plan's tables through its filters, projections, unions and joins.
//!
//! Each step's rows are split in three. Its old rows are the kept and the removed ones, and its new rows the kept and the
//! added ones. So no row is invented that neither version has, which `min` and `max` rely on.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, Join, JoinConstraint, JoinType, LogicalPlan, Projection, Union};
use itertools::Itertools;
use tailrace_engine::connector::Table;
use tailrace_engine::datasets::{Difference, table_of, tables_of, with_tables};
use tailrace_engine::{Error, Result};
use tailrace_sql::plan::WindowNode;

/// The tables that have changed.
pub(super) type Differences = Vec<(Arc<dyn Table>, Difference)>;

pub(super) struct Parts {
    pub(super) kept: LogicalPlan,
    pub(super) added: Option<LogicalPlan>,
    pub(super) removed: Option<LogicalPlan>,
}

impl Parts {
    /// The added rows and the removed ones.
    pub(super) fn changed(&self) -> Result<Option<LogicalPlan>> {
        union([self.added.clone(), self.removed.clone()])
    }

    fn old(&self) -> Result<LogicalPlan> {
        Ok(union([Some(self.kept.clone()), self.removed.clone()])?.unwrap_or_else(|| self.kept.clone()))
    }

    fn map(self, change: impl Fn(LogicalPlan) -> Result<LogicalPlan>) -> Result<Self> {
        let (added, removed) = (self.added.map(&change).transpose()?, self.removed.map(&change).transpose()?);
        Ok(Self { kept: change(self.kept)?, added, removed })
    }
}

/// What this step of a plan is, if changes cannot be traced through it.
pub(super) fn untraceable(step: &LogicalPlan) -> Option<&'static str> {
    match step {
        LogicalPlan::Join(join) if join.join_type == JoinType::Full => Some("a full outer join"),
        LogicalPlan::Extension(it) if it.node.as_any().is::<WindowNode>() => None,
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Unnest(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Union(_)
        | LogicalPlan::Join(_)
        | LogicalPlan::TableScan(_)
        | LogicalPlan::Values(_)
        | LogicalPlan::EmptyRelation(_) => None,
        LogicalPlan::Limit(_) => Some("a LIMIT"),
        LogicalPlan::Sort(_) => Some("an ORDER BY that a LIMIT or an aggregate depends on"),
        LogicalPlan::Window(_) => Some("a window function with no PARTITION BY, or with a subquery"),
        LogicalPlan::Aggregate(_) => {
            Some("an aggregate that needs all its rows, and no GROUP BY to narrow them")
        }
        LogicalPlan::RecursiveQuery(_) => Some("a recursive query"),
        _ => Some("a step whose changes cannot be traced"),
    }
}

pub(super) fn changes_subquery(plan: &LogicalPlan, differences: &Differences) -> Result<bool> {
    let mut changes = false;
    plan.apply(|step| {
        step.apply_subqueries(|subquery| {
            changes |= is_changed(subquery, differences)?;
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(changes)
}

fn is_changed(plan: &LogicalPlan, differences: &Differences) -> Result<bool> {
    Ok(tables_of(plan)?
        .iter()
        .any(|table| differences.iter().any(|(changed, _)| Arc::ptr_eq(changed, table))))
}

/// No step of the plan may be [`untraceable`], and no subquery changed.
pub(super) fn of(plan: &LogicalPlan, differences: &Differences) -> Result<Parts> {
    if !is_changed(plan, differences)? {
        return Ok(Parts { kept: plan.clone(), added: None, removed: None });
    }
    if let Some((_, difference)) =
        table_of(plan).and_then(|own| differences.iter().find(|it| Arc::ptr_eq(&it.0, &own)))
    {
        let scan = |table: &Arc<dyn Table>| with_tables(plan, |_| Ok(Arc::clone(table)));
        let (added, removed) = (difference.added.as_ref().map(scan), difference.removed.as_ref().map(scan));
        return Ok(Parts {
            kept: scan(&difference.kept)?,
            added: added.transpose()?,
            removed: removed.transpose()?,
        });
    }
    match (plan, &plan.inputs()[..]) {
        (LogicalPlan::Union(_), inputs) => {
            let (mut kept, mut added, mut removed) = (Vec::new(), Vec::new(), Vec::new());
            for input in inputs {
                let parts = of(input, differences)?.map(|part| renamed(part, plan))?;
                kept.push(Some(parts.kept));
                added.push(parts.added);
                removed.push(parts.removed);
            }
            Ok(Parts {
                kept: union(kept)?.unwrap_or_else(|| plan.clone()),
                added: union(added)?,
                removed: union(removed)?,
            })
        }
        (LogicalPlan::Join(join), _) => of_join(join, differences),
        (_, [input]) => of(input, differences)?.map(|part| with_input(plan, part)),
        _ => Err(Error::unsupported("its changes cannot be traced")),
    }
}

fn of_join(join: &Join, differences: &Differences) -> Result<Parts> {
    // The side that decides which rows there are is called the left.
    let is_mirrored = matches!(
        join.join_type,
        JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark
    );
    let (new_left, new_right) =
        if is_mirrored { (&join.right, &join.left) } else { (&join.left, &join.right) };
    let (left, right) = (of(new_left, differences)?, of(new_right, differences)?);
    let joined = |left: &LogicalPlan, right: &LogicalPlan| {
        let (left, right) = if is_mirrored { (right, left) } else { (left, right) };
        LogicalPlan::Join(Join {
            left: Arc::new(left.clone()),
            right: Arc::new(right.clone()),
            ..join.clone()
        })
    };
    let old_right = right.old()?;
    if join.join_type == JoinType::Inner {
        let side = |own: Option<LogicalPlan>, all: &LogicalPlan, other: Option<LogicalPlan>| {
            union([own.map(|own| joined(&own, all)), other.map(|other| joined(&left.kept, &other))])
        };
        return Ok(Parts {
            added: side(left.added, new_right, right.added)?,
            removed: side(left.removed, &old_right, right.removed)?,
            kept: joined(&left.kept, &right.kept),
        });
    }
    // A left row that meets a changed right one may gain or lose its nulls, so all its results are replaced.
    let changed = right.changed()?;
    let meeting = |join_type| {
        let on = join
            .on
            .iter()
            .cloned()
            .map(|(left, right)| if is_mirrored { (left, right) } else { (right, left) });
        let narrow = |changed: &LogicalPlan| {
            sifted(&left.kept, changed, join_type, on.collect(), join.filter.clone(), join.null_equality)
        };
        changed.as_ref().map(narrow).transpose()
    };
    let (touched, untouched) = (meeting(JoinType::RightSemi)?, meeting(JoinType::RightAnti)?);
    Ok(Parts {
        added: union([left.added, touched.clone()])?.map(|rows| joined(&rows, new_right)),
        removed: union([left.removed, touched])?.map(|rows| joined(&rows, &old_right)),
        kept: joined(untouched.as_ref().unwrap_or(&left.kept), &right.kept),
    })
}

/// A semi or an anti join of `rows`, which holds `few` in memory. Each pair of `on` starts with the side of `few`.
pub(super) fn sifted(
    rows: &LogicalPlan,
    few: &LogicalPlan,
    join_type: JoinType,
    on: Vec<(Expr, Expr)>,
    filter: Option<Expr>,
    nulls: NullEquality,
) -> Result<LogicalPlan> {
    let (few, rows) = (Arc::new(few.clone()), Arc::new(rows.clone()));
    Ok(LogicalPlan::Join(Join::try_new(few, rows, on, filter, join_type, JoinConstraint::On, nulls, false)?))
}

/// Of plans that have the same fields.
fn union(plans: impl IntoIterator<Item = Option<LogicalPlan>>) -> Result<Option<LogicalPlan>> {
    let mut plans = plans.into_iter().flatten().collect_vec();
    if plans.len() < 2 {
        return Ok(plans.pop());
    }
    Ok(Some(LogicalPlan::Union(Union::try_new_with_loose_types(plans.into_iter().map(Arc::new).collect())?)))
}

/// The step over another input, which has the same fields as its own.
pub(super) fn with_input(step: &LogicalPlan, input: LogicalPlan) -> Result<LogicalPlan> {
    Ok(step.clone().map_children(|_| Ok(Transformed::yes(input.clone())))?.data)
}

/// The first fields of `plan`, under the names of those of `model`.
pub(super) fn renamed(plan: LogicalPlan, model: &LogicalPlan) -> Result<LogicalPlan> {
    let exprs =
        fields(&plan).into_iter().zip(model.schema().fields()).map(|(own, field)| own.alias(field.name()));
    Ok(LogicalPlan::Projection(Projection::try_new(exprs.collect(), Arc::new(plan))?))
}

pub(super) fn fields(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}
