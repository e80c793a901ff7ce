//! Refreshing a materialized view.
//!
//! Every source is pinned to one version. The plan is cut at each aggregate and window function (`stages`), and each
//! piece is kept in a Delta table of its own, the last in the view's. A piece's commit notes the versions that it was
//! worked out from, so each is refreshed alone (`step`): from how those have changed (`parts`), or else anew.
//!
//! Whatever goes wrong on the incremental way, the recompute is still right, so that is what happens then.

mod ahead;
mod groups;
mod keys;
mod netting;
mod parts;
mod stages;
mod step;

use std::cell::Cell;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use itertools::Itertools;
use tailrace_engine::catalog::{Caller, Definition};
use tailrace_engine::connector::{Location, Table};
use tailrace_engine::datasets::{Snapshot, table_of, with_snapshots};
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::Relation;
use tailrace_sql::catalog::Structure;
use tailrace_sql::types::schema_ddl;

pub(crate) use ahead::with_logs_read_ahead;
use step::{Method, Note, Step};

use crate::events::Technique;
use crate::expectations::{Gate, Judged};
use crate::folders::{Folders, delete_others};

pub(crate) struct View<'a> {
    pub(crate) rows: &'a Judged,
    pub(crate) gate: &'a Gate,
    /// What its table is to be like.
    pub(crate) structure: &'a Structure,
    /// Unless it is only explained, and has none yet.
    pub(crate) table: Option<(&'a Definition, &'a Folders)>,
}

/// One refresh, or the rehearsal of one.
struct Refresh<'a> {
    view: &'a View<'a>,
    caller: Caller<'a>,
    /// The view's rows, of whose plan all others are made.
    rows: Relation,
    /// A hash of all that decides the rows, but for the data.
    query: String,
    is_full: bool,
    is_rehearsal: bool,
    /// The leaves that can tell how they change: the sources, and then the stages.
    inputs: Vec<Input>,
    /// The ids of the sources.
    sources: Vec<String>,
    /// The stages' folders, and whether each is due to lose its old files.
    stages: Vec<(Location, bool)>,
    /// Why a piece that reads a source was recomputed, and why one always is.
    recomputed: Option<String>,
    obstacle: Option<String>,
    /// Whether a commit has failed. It may stand, and a second attempt would then take it for a rival's.
    is_in_doubt: Cell<bool>,
}

struct Input {
    table: Arc<dyn Table>,
    snapshot: Option<Arc<dyn Snapshot>>,
    is_stage: bool,
}

impl View<'_> {
    pub(crate) fn refresh(&self, is_full: bool) -> Result<(Technique, String)> {
        Refresh::new(self, is_full, false)?.run()
    }

    /// What a refresh would do now, and what it can do at best.
    pub(crate) fn explain(&self, is_full: bool) -> Result<String> {
        let mut rehearsal = Refresh::new(self, true, true)?;
        rehearsal.run()?;
        let best = match rehearsal.obstacle {
            Some(obstacle) => format!("It cannot be refreshed incrementally: {obstacle}."),
            None => "It can be refreshed incrementally.".to_owned(),
        };
        let (technique, reason) = Refresh::new(self, is_full, true)?.run()?;
        Ok(format!("{best}\nThe next refresh is {technique}: {reason}."))
    }
}

impl<'a> Refresh<'a> {
    fn new(view: &'a View<'a>, is_full: bool, is_rehearsal: bool) -> Result<Self> {
        let (caller, rows) = (view.rows.rows.session().caller(), view.rows.rows.clone().into_relation());
        let rules = (view.structure, &view.rows.expectations);
        // Another release may have corrected a function.
        let all = format!(
            "{}\n{}\n{rules:?}\n{}",
            env!("CARGO_PKG_VERSION"),
            caller.zones(),
            spelled(rows.plan())?
        );
        let query = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(all.as_bytes()));
        let (inputs, sources, stages, recomputed, obstacle, is_in_doubt) = Default::default();
        Ok(Self {
            view,
            caller,
            rows,
            query,
            is_full,
            is_rehearsal,
            inputs,
            sources,
            stages,
            recomputed,
            obstacle,
            is_in_doubt,
        })
    }

    fn run(&mut self) -> Result<(Technique, String)> {
        let plan = self.pinned()?;
        let target = self.view.table.map(|(table, _)| self.caller.snapshot(table)).transpose()?.flatten();
        let note = Note::of(target.as_deref())?;
        let is_current =
            note.as_ref().is_some_and(|note| (&note.query, &note.sources) == (&self.query, &self.sources));
        if !self.is_full
            && self.varies(&plan)?.is_none()
            && (is_current || self.is_only_moved(note.as_ref())?)
        {
            // It writes nothing, yet vouches for the last refresh.
            target.iter().filter(|_| !self.is_rehearsal).try_for_each(|target| target.settle())?;
            return Ok((Technique::NoOp, "its sources have not changed".to_owned()));
        }
        if let Err(error) = self.in_pieces(&plan, target.clone(), note) {
            if self.is_final(&error) || self.stages.is_empty() {
                return Err(error);
            }
            self.stages.clear();
            self.recomputed = Some(format!("its partial results could not be kept: {error}"));
            self.recompute(&self.last_step(plan, Method::Rows, target)?, Vec::new(), 0)?;
        }
        if !self.is_rehearsal
            && let Err(error) = self.tidy()
        {
            tracing::warn!("a view is refreshed, but still has files that it does not need: {error}");
        }
        Ok(match self.recomputed.take() {
            Some(reason) => (Technique::Recompute, reason),
            None => (
                Technique::Incremental,
                "the changes of its sources can be traced through its query".to_owned(),
            ),
        })
    }

    /// The plan over one version of each source.
    fn pinned(&mut self) -> Result<LogicalPlan> {
        with_snapshots(self.rows.plan(), |snapshot| {
            let (table, snapshot) = (snapshot.rows(), Arc::clone(snapshot));
            self.sources.push(snapshot.id());
            self.inputs.push(Input { table: Arc::clone(&table), snapshot: Some(snapshot), is_stage: false });
            table
        })
    }

    /// Whether the sources' new versions have changed no row, as after `OPTIMIZE`.
    fn is_only_moved(&self, note: Option<&Note>) -> Result<bool> {
        let Some(note) = note.filter(|it| it.query == self.query && it.sources.len() == self.sources.len())
        else {
            return Ok(false);
        };
        for (input, id) in self.inputs.iter().zip(&note.sources) {
            if !input.snapshot.as_ref().map_or(Ok(false), |snapshot| snapshot.has_rows_of(id))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn in_pieces(
        &mut self,
        plan: &LogicalPlan,
        target: Option<Arc<dyn Snapshot>>,
        note: Option<Note>,
    ) -> Result<()> {
        let (plan, region) = self.staged(&stages::without_sort(plan)?)?;
        let names = self.view.gate.schema().fields().iter().map(|field| field.name().clone()).collect_vec();
        let method = region.and_then(|region| region.over(&plan, &names)).map_or(Method::Rows, Method::Keyed);
        self.take(&self.last_step(plan, method, target)?, note).map(drop)
    }

    fn last_step(
        &self,
        plan: LogicalPlan,
        method: Method,
        target: Option<Arc<dyn Snapshot>>,
    ) -> Result<Step> {
        let names = self.rows.schema().fields().iter().map(|field| field.name().clone()).collect();
        Ok(Step { plan, names, method, target, structure: self.view.structure.clone(), is_last: true })
    }

    /// Whether another way would end the same.
    fn is_final(&self, error: &Error) -> bool {
        self.view.gate.has_refused() || self.is_in_doubt.get() || error.kind() == ErrorKind::Stopped
    }

    /// The view has taken in all the changes of its stages, so their old files can go, and those of earlier queries.
    fn tidy(&self) -> Result<()> {
        let Some((_, folders)) = self.view.table else { return Ok(()) };
        self.stages.iter().filter(|(_, is_due)| *is_due).try_for_each(|(stage, _)| self.vacuum(stage))?;
        delete_others(&folders.stages()?, |folder| self.stages.iter().any(|(stage, _)| stage == folder))
    }
}

/// With what its display leaves out: its tables' columns, the bounds of a range, all its values, and its lambdas.
fn spelled(plan: &LogicalPlan) -> Result<String> {
    let mut parts = vec![plan.display_indent_schema().to_string()];
    plan.apply_with_subqueries(|step| {
        parts.push(match (step, table_of(step)) {
            (_, Some(table)) => schema_ddl(&table.schema()),
            (LogicalPlan::TableScan(scan), None) => format!("{:?}", source_as_provider(&scan.source)?),
            _ => format!("{:?}", step.expressions()),
        });
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(parts.join("\n"))
}
