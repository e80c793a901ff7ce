//! Cutting a view's plan at its aggregates and window functions, each of which becomes a table that the rest reads.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Sort, cast};
use itertools::Itertools;
use tailrace_engine::connector::{Location, Table};
use tailrace_engine::datasets::table_of;
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::Relation;
use tailrace_sql::catalog::{OnExisting, Structure};
use tailrace_sql::edit::Edit;
use tailrace_sql::types::canonical_type;

use super::groups::Groups;
use super::keys::{Region, partition_of};
use super::netting::Joined;
use super::parts::{self, renamed, untraceable, with_input};
use super::step::{Method, Note, Step};
use super::{Input, Refresh};
use crate::folders::table_at;

/// A stage's old files are deleted after this many refreshes.
const VACUUM_INTERVAL: u64 = 8;
/// Only the next refresh reads a stage's past.
const PROPERTIES: [(&str, &str); 2] = [
    ("delta.deletedFileRetentionDuration", "interval 0 seconds"),
    ("delta.logRetentionDuration", "interval 1 hour"),
];

/// A table has no order.
pub(super) fn without_sort(plan: &LogicalPlan) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Sort(Sort { fetch: None, input, .. }) => without_sort(input),
        LogicalPlan::Projection(projection) => with_input(plan, without_sort(&projection.input)?),
        _ => Ok(plan.clone()),
    }
}

impl Refresh<'_> {
    /// Refreshes the stages in a plan, and gives the plan over them. If a region ends at its top, that is not stored yet.
    pub(super) fn staged(&mut self, plan: &LogicalPlan) -> Result<(LogicalPlan, Option<Region>)> {
        if matches!(plan, LogicalPlan::RecursiveQuery(_)) {
            return Ok((plan.clone(), None));
        }
        let (is_plain, mut inputs) = (is_plain(plan)?, Vec::new());
        for input in plan.inputs() {
            let (input, region) = self.staged(input)?;
            if let Some(region) =
                region.as_ref().filter(|_| is_plain).and_then(|region| region.extended(plan))
            {
                return Ok((with_input(plan, input)?, Some(region)));
            }
            inputs
                .push(region.into_iter().try_fold(input, |input, region| self.store_region(input, region))?);
        }
        let mut inputs = inputs.into_iter();
        let plan = plan.clone().map_children(|own| Ok(Transformed::yes(inputs.next().unwrap_or(own))))?.data;
        match &plan {
            LogicalPlan::Aggregate(it) if is_plain && self.obstacle_in(&it.input)?.is_none() => {
                match Groups::of(it) {
                    Some(groups) => Ok((self.store_groups(&plan, groups)?, None)),
                    None => {
                        let fields = plan.schema().fields().iter().map(|field| field.name().clone());
                        let keys =
                            it.group_expr.iter().map(|key| key.clone().unalias()).zip(fields).collect_vec();
                        let region = (!keys.is_empty()).then(|| Region {
                            input: LogicalPlan::clone(&it.input),
                            depth: 1,
                            keys,
                        });
                        Ok((plan, region))
                    }
                }
            }
            LogicalPlan::Window(it) if is_plain && self.obstacle_in(&it.input)?.is_none() => {
                let partition = it.window_expr.iter().map(partition_of).all_equal_value().unwrap_or_default();
                self.open_region(&plan, LogicalPlan::clone(&it.input), partition)
            }
            _ => Ok((plan, None)),
        }
    }

    fn open_region(
        &mut self,
        window: &LogicalPlan,
        input: LogicalPlan,
        partition: Vec<Expr>,
    ) -> Result<(LogicalPlan, Option<Region>)> {
        let keys = partition
            .iter()
            .filter_map(|key| Some((key.clone(), key.try_as_col()?.name.clone())))
            .collect_vec();
        if !keys.is_empty() || partition.is_empty() {
            return Ok((window.clone(), (!keys.is_empty()).then_some(Region { input, depth: 1, keys })));
        }
        // No key is a column, so the stage gets them as further ones.
        let keys = partition
            .into_iter()
            .enumerate()
            .map(|(index, key)| (key, format!("_partition{index}")))
            .collect_vec();
        let exprs =
            parts::fields(window).into_iter().chain(keys.iter().map(|(key, name)| key.clone().alias(name)));
        let wider = LogicalPlan::Projection(Projection::try_new(exprs.collect(), Arc::new(window.clone()))?);
        Ok((renamed(self.store_region(wider, Region { input, depth: 2, keys })?, window)?, None))
    }

    fn store_region(&mut self, plan: LogicalPlan, region: Region) -> Result<LogicalPlan> {
        // Some window functions give types that Spark lacks, and are cast further up.
        let storable = plan.schema().fields().iter().map(|field| canonical_type(field.data_type()));
        let top = cast_to(plan.clone(), storable.collect::<Result<Vec<_>, _>>()?)?;
        let names = (0..top.schema().fields().len()).map(|index| format!("_column{index}")).collect_vec();
        let Some(keyed) = region.extended(&top).and_then(|region| region.over(&top, &names)) else {
            return Ok(plan);
        };
        let stored = self.store(&self.named(top.clone(), &names)?, top, Method::Keyed(keyed))?;
        let own = plan.schema().fields().iter().map(|field| field.data_type().clone());
        renamed(cast_to(stored.plan().clone(), own.collect())?, &plan)
    }

    fn store_groups(&mut self, plan: &LogicalPlan, groups: Groups) -> Result<LogicalPlan> {
        let partial = groups.partial(self, groups.input.clone())?;
        let stored = self.store(&partial, partial.plan().clone(), Method::Groups(groups.clone()))?;
        renamed(groups.results(&stored)?.plan().clone(), plan)
    }

    /// Refreshes the next stage, which holds `rows`, and gives its rows as they then are.
    fn store(&mut self, rows: &Relation, plan: LogicalPlan, method: Method) -> Result<Relation> {
        let properties = PROPERTIES.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        let structure = Structure { properties, ..Structure::of(&rows.schema()) };
        let name = format!("{}-{}", self.query, self.inputs.iter().filter(|input| input.is_stage).count());
        let folder =
            self.view.table.map(|(_, folders)| Ok::<_, Error>(folders.stages()?.join(&name)?)).transpose()?;
        let table = folder.as_ref().map(table_at);
        self.stages.extend(folder.map(|folder| (folder, false)));
        let caller = self.caller;
        let open = || table.as_ref().map_or(Ok(None), |table| caller.snapshot(table));
        let target = match (open(), &table) {
            (Err(_), _) if self.is_rehearsal => None,
            (Err(_), Some(table)) => caller
                .edit(table, &Edit::Create(structure.clone(), OnExisting::Keep), None)
                .and_then(|()| open())?,
            (found, _) => found?,
        };
        let names = structure.columns.iter().map(|column| column.name.clone()).collect();
        let step = Step { plan, names, method, target, structure, is_last: false };
        let count = self.take(&step, Note::of(step.target.as_deref())?)?.filter(|_| !self.is_rehearsal);
        let snapshot = if count.is_some() { open()? } else { step.target };
        if count.is_some() && Note::of(snapshot.as_deref())?.is_none_or(|note| note.sources != self.sources) {
            return Err(Error::new(
                ErrorKind::ConcurrentRun,
                "another refresh of it is running; run one at a time",
            ));
        }
        if let Some((_, is_due)) = self.stages.last_mut() {
            *is_due = count.is_some_and(|count| count % VACUUM_INTERVAL == VACUUM_INTERVAL - 1);
        }
        let empty =
            || Arc::new(Joined { schema: rows.schema(), base: None, batches: Vec::new() }) as Arc<dyn Table>;
        let table = snapshot.as_ref().map_or_else(empty, |snapshot| snapshot.rows());
        self.inputs.push(Input { table: Arc::clone(&table), snapshot, is_stage: true });
        Ok(caller.session().read().from_table(table)?.into_relation())
    }

    pub(super) fn vacuum(&self, stage: &Location) -> Result<()> {
        self.caller.edit(&table_at(stage), &Edit::Vacuum { hours: None, is_dry_run: false }, None)
    }

    /// Why changes cannot be traced through a plan, whatever they are. The lowest reason is the cause of the others.
    pub(super) fn obstacle_in(&self, plan: &LogicalPlan) -> Result<Option<String>> {
        let mut lowest = None;
        plan.apply(|step| {
            lowest = untraceable(step).or(lowest);
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(self.varies(plan)?.or(lowest.map(|step| format!("its query has {step}"))))
    }

    /// Why the plan's rows may change though no version does.
    pub(super) fn varies(&self, plan: &LogicalPlan) -> Result<Option<String>> {
        let mut reason = None;
        plan.apply_with_subqueries(|step| {
            let is_known =
                |table: Arc<dyn Table>| self.inputs.iter().any(|input| Arc::ptr_eq(&input.table, &table));
            if let (LogicalPlan::TableScan(scan), Some(false)) = (step, table_of(step).map(is_known)) {
                reason = Some(format!(
                    "`{}` is not a Delta table that it reads whole, so its changes cannot be told",
                    scan.table_name.table()
                ));
            } else if step.expressions().iter().any(Expr::is_volatile) {
                reason = Some("its query reads the clock, or is random".to_owned());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(reason)
    }
}

fn cast_to(plan: LogicalPlan, types: Vec<DataType>) -> Result<LogicalPlan> {
    let exprs =
        plan.schema().fields().iter().zip(parts::fields(&plan)).zip(types).map(|((field, own), to)| {
            if *field.data_type() == to {
                own
            } else {
                cast(own, to).alias(format!("{} stored", field.name()))
            }
        });
    Ok(LogicalPlan::Projection(Projection::try_new(exprs.collect(), Arc::new(plan))?))
}

/// Whether this step's own expressions depend on nothing but its input.
fn is_plain(step: &LogicalPlan) -> Result<bool> {
    let has_subquery = step.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop))? == TreeNodeRecursion::Stop;
    Ok(!has_subquery && !step.expressions().iter().any(Expr::is_volatile))
}
