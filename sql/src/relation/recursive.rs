//! `WITH RECURSIVE`. Each row carries the number of its level, by which a recursion with no end is stopped.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};

use super::{Relation, Select};
use crate::column::{Column, Kind};
use crate::functions::{call, col, expr, lit, when};
use crate::limits::MAX_ROWS_PER_LEVEL;
use crate::resolve::Context;
use crate::{Error, Result};

const LEVEL: &str = "level of recursion";

impl Relation {
    /// These rows, and those that `select` makes of each level's until one has none.
    ///
    /// `input` resolves the `FROM` and `WHERE` of `select`, in a context where `name` is the previous level.
    pub(crate) fn recurse(
        &self,
        context: &Context,
        name: &str,
        max_levels: i32,
        input: impl FnOnce(&Context) -> Result<Self>,
        select: &Select,
    ) -> Result<Self> {
        let anchor = self.evaluate(
            context,
            &Select { items: vec![col("*"), lit(1).alias(LEVEL)], ..Select::default() },
            &[],
        )?;
        let table = context.fresh_field(name);
        let mut inner = context.clone();
        inner.views.push((name.to_owned(), anchor.previous_level(context, &table)?));
        let input = input(&inner)?;
        if anchor.0.streaming || input.0.streaming {
            return Err(Error::unsupported("a recursive query that reads a stream is not supported"));
        }
        if input.0.attributes.iter().filter(|it| it.name == LEVEL).count() != 1 || select.distinct {
            return Err(Error::unsupported(format!(
                "recursion is supported only if `{name}` is read once, directly in FROM, with no new column names or DISTINCT"
            )));
        }
        let items = select.items.iter().cloned().chain([next_level(name, max_levels)]).collect();
        let step =
            anchor.conformed(context, &input.evaluate(context, &Select { items, ..select.clone() }, &[])?)?;
        let step =
            step.evaluate(context, &Select { qualify: Some(within_row_limit(name)), ..Select::all() }, &[])?;
        if step.plan().exists(|node| Ok(matches!(node, LogicalPlan::RecursiveQuery(_))))? {
            return Err(Error::unsupported(
                "a recursive query that reads another in its recursive part is not supported",
            ));
        }
        let plan = LogicalPlanBuilder::from(anchor.plan().clone()).to_recursive_query(
            table,
            step.plan().clone(),
            false,
        )?;
        let mut attributes = anchor.0.attributes.clone();
        attributes.pop();
        Self::new(context, plan.build()?, attributes, false)
    }

    /// A table with this relation's columns, the last of them hidden, that DataFusion fills for each level.
    fn previous_level(&self, context: &Context, table: &str) -> Result<Self> {
        let fields: Vec<Field> =
            self.visible().map(|it| Field::new(&it.field, it.data_type.clone(), true)).collect();
        let rows = Arc::new(CteWorkTable::new(table, Arc::new(Schema::new(fields))));
        let names: Vec<String> = self.visible().map(|it| it.name.clone()).collect();
        Self::scan_in(context, table, rows, false)?.renamed(context, &names)?.with_metadata_columns(1)
    }

    /// `step` in this relation's types, which must hold its values.
    fn conformed(&self, context: &Context, step: &Self) -> Result<Self> {
        let types = self.common_types(std::slice::from_ref(step))?;
        if let Some((narrow, _)) = self.visible().zip(&types).find(|(own, common)| own.data_type != **common)
        {
            return Err(Error::analysis(format!(
                "the recursion gives `{}` a wider type than it starts with; cast it in the first SELECT",
                narrow.name
            )));
        }
        step.map_columns(context, |at, value| value.cast(&types[at], context.zone()))
    }
}

/// A level is held in memory, and each may be a multiple of the last.
fn within_row_limit(name: &str) -> Column {
    let message = format!(
        "a level of `{name}` is past the limit of {MAX_ROWS_PER_LEVEL} rows; look for a cycle in its data"
    );
    let so_far = expr("count(1) OVER (ROWS UNBOUNDED PRECEDING)");
    when(so_far.gt(lit(MAX_ROWS_PER_LEVEL)), call("raise_error", [lit(message)])).is_null()
}

fn next_level(name: &str, max_levels: i32) -> Column {
    let level = Column::leaf(Kind::Name(vec![LEVEL.to_owned()]));
    let message = format!(
        "`{name}` has not ended after {max_levels} levels; end it sooner, or raise MAX RECURSION LEVEL"
    );
    when(level.clone().lt(lit(max_levels)), level + lit(1)).otherwise(call("raise_error", [lit(message)]))
}
