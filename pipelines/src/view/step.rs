//! Refreshing one piece of a view: deciding how, and committing.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlan;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tailrace_engine::datasets::{Difference, Removal, Rewrite, Snapshot, tables_of};
use tailrace_engine::{Error, Result};
use tailrace_sql::Relation;
use tailrace_sql::catalog::Structure;

use super::groups::Groups;
use super::keys::Keyed;
use super::netting::{Room, SMALL_BYTES, netted};
use super::parts::{self, Differences, Parts};
use super::{Input, Refresh};

pub(super) struct Step {
    pub(super) plan: LogicalPlan,
    /// Of the plan's columns.
    pub(super) names: Vec<String>,
    pub(super) method: Method,
    /// Its table, unless a rehearsal finds none.
    pub(super) target: Option<Arc<dyn Snapshot>>,
    pub(super) structure: Structure,
    /// Whether that is the view's, so that its rows pass the gate.
    pub(super) is_last: bool,
}

/// How changes reach a table.
pub(super) enum Method {
    /// The rows that the plan has lost are removed, and those that it has gained are added.
    Rows,
    /// The rows of each key that a change touches are worked out again.
    Keyed(Keyed),
    /// The changes are merged into each group's partial result.
    Groups(Groups),
}

/// What a commit says of where its rows came from.
#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    pub(super) query: String,
    /// The ids of the view's sources, and of the tables that this piece reads.
    pub(super) sources: Vec<String>,
    inputs: Vec<String>,
    /// How many refreshes there have been.
    count: u64,
}

/// The variant's name is its format version. A note that cannot be read costs only a recompute.
#[derive(Serialize, Deserialize)]
enum Stored {
    #[serde(rename = "refresh/1")]
    V1(Note),
}

impl Note {
    pub(super) fn of(table: Option<&dyn Snapshot>) -> Result<Option<Self>> {
        let text = table.map(Snapshot::note).transpose()?.flatten();
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()).map(|Stored::V1(note)| note))
    }
}

impl Step {
    /// The part of the plan whose changes are traced row by row.
    fn input(&self) -> &LogicalPlan {
        match &self.method {
            Method::Rows => &self.plan,
            Method::Keyed(keyed) => &keyed.input,
            Method::Groups(groups) => &groups.input,
        }
    }
}

impl Refresh<'_> {
    /// Gives the number of the refresh, unless it had nothing to do. `note` is that of the step's table.
    pub(super) fn take(&mut self, step: &Step, note: Option<Note>) -> Result<Option<u64>> {
        let tables = tables_of(step.input())?;
        let inputs = Vec::from_iter(
            tables.iter().map(|it| self.inputs.iter().find(|input| Arc::ptr_eq(&input.table, it))),
        );
        let reads_source =
            inputs.iter().any(|input| input.is_none_or(|input| !input.is_stage)) || inputs.is_empty();
        let inputs = Vec::from_iter(inputs.into_iter().flatten());
        let ids = Vec::from_iter(inputs.iter().filter_map(|input| Some(input.snapshot.as_ref()?.id())));
        let (count, obstacle) =
            (note.as_ref().map_or(0, |note| note.count + 1), self.obstacle_in(step.input())?);
        let differences = match obstacle.clone() {
            Some(obstacle) => Err(obstacle),
            None => self
                .differences(step, note, &inputs)
                .unwrap_or_else(|error| Err(format!("its changes could not be read: {error}"))),
        };
        let reason = match differences {
            Ok(differences) if self.is_rehearsal || (differences.is_empty() && !step.is_last) => {
                return Ok(None);
            }
            Ok(differences) => match self.apply(step, &differences, ids.clone(), count) {
                Ok(()) => return Ok(Some(count)),
                Err(error) if self.is_final(&error) => return Err(error),
                Err(error) => format!("its changes could not be applied: {error}"),
            },
            Err(reason) => reason,
        };
        if reads_source {
            self.recomputed.get_or_insert(reason);
            self.obstacle = self.obstacle.take().or(obstacle);
        }
        self.recompute(step, ids, count).map(|()| Some(count))
    }

    /// How the inputs have changed, or else the reason to recompute.
    fn differences(
        &self,
        step: &Step,
        note: Option<Note>,
        inputs: &[&Input],
    ) -> Result<Result<Differences, String>> {
        let earlier = match note {
            _ if self.is_full => Err("a full refresh was asked for"),
            Some(note) if note.query == self.query && note.inputs.len() == inputs.len() => Ok(note.inputs),
            Some(_) => Err("its definition has changed"),
            None => Err("it has no earlier result of this definition to build on"),
        };
        let earlier = match earlier {
            Ok(earlier) => earlier,
            Err(reason) => return Ok(Err(reason.to_owned())),
        };
        let since =
            |(input, id): (&&Input, String)| input.snapshot.as_ref().map_or(Ok(None), |it| it.since(&id));
        let Some(by_files) = inputs.iter().zip(earlier).map(since).collect::<Result<Option<Vec<_>>>>()?
        else {
            return Ok(Err(
                "a source was made anew, or its log no longer reaches back to the last refresh".into()
            ));
        };
        if is_cheaper_anew(inputs, &by_files) {
            return Ok(
                Err("so much of a source was rewritten that its changes are larger than it is".into()),
            );
        }
        let mut differences = Differences::new();
        for (input, difference) in inputs.iter().zip(by_files) {
            let difference = netted(difference, Room::of(self.caller))?;
            if difference.added.is_some() || difference.removed.is_some() {
                differences.push((Arc::clone(&input.table), difference));
            }
        }
        Ok(match parts::changes_subquery(step.input(), &differences)? {
            true => Err("a table that it reads in a subquery has changed; use a join".into()),
            false => Ok(differences),
        })
    }

    fn apply(&self, step: &Step, differences: &Differences, ids: Vec<String>, count: u64) -> Result<()> {
        let parts = parts::of(step.input(), differences)?;
        let (removal, rows) = match &step.method {
            _ if differences.is_empty() => (Removal::Every(Vec::new()), None),
            Method::Rows => self.signed_rows(step, parts)?,
            Method::Keyed(keyed) => keyed.changes(self, step, &parts)?,
            Method::Groups(groups) => groups.changes(self, step, &parts, changed_bytes(differences)?)?,
        };
        let rows = rows.map_or_else(|| Ok::<_, Error>(self.whole(step)?.limit(0)?), Ok)?;
        self.commit(step, removal, rows, ids, count)
    }

    fn signed_rows(
        &self,
        step: &Step,
        Parts { added, removed, .. }: Parts,
    ) -> Result<(Removal, Option<Relation>)> {
        let removed = removed.map(|plan| self.collect(self.named(plan, &step.names)?)).transpose()?;
        let stored = removed
            .iter()
            .flatten()
            .map(|rows| self.view.gate.passed_earlier(rows))
            .collect::<Result<_>>()?;
        Ok((Removal::OneOfEach(stored), added.map(|plan| self.named(plan, &step.names)).transpose()?))
    }

    pub(super) fn recompute(&self, step: &Step, ids: Vec<String>, count: u64) -> Result<()> {
        self.commit(step, Removal::All(step.structure.clone()), self.whole(step)?, ids, count)
    }

    fn whole(&self, step: &Step) -> Result<Relation> {
        self.named(step.plan.clone(), &step.names)
    }

    fn commit(
        &self,
        step: &Step,
        removal: Removal,
        rows: Relation,
        inputs: Vec<String>,
        count: u64,
    ) -> Result<()> {
        let Some(target) = step.target.as_ref().filter(|_| !self.is_rehearsal) else { return Ok(()) };
        let (mut schema, mut rows) = (rows.schema(), self.caller.output(&self.caller.frame(rows))?);
        if step.is_last {
            // An attempt that was given up has counted too.
            self.view.gate.take_quality();
            self.view.gate.guard(&mut rows);
            schema = self.view.gate.schema();
        }
        let note = Note { query: self.query.clone(), sources: self.sources.clone(), inputs, count };
        let rewrite = Rewrite { removal, rows, schema, note: json!(Stored::V1(note)).to_string() };
        target.rewrite(self.caller.session(), rewrite)?().inspect_err(|_| self.is_in_doubt.set(true))
    }

    /// The plan's columns under these names.
    pub(super) fn named(&self, plan: LogicalPlan, names: &[String]) -> Result<Relation> {
        let columns = names.iter().cloned().zip(parts::fields(&plan)).collect();
        Ok(self.rows.rearranged(plan, columns)?)
    }

    /// It fails if they find no [`Room`].
    pub(super) fn collect(&self, rows: Relation) -> Result<Vec<RecordBatch>> {
        let (mut batches, mut room) = (Vec::new(), Room::of(self.caller));
        self.caller.frame(rows).for_each_batch(|rows| room.take(&rows).map(|()| batches.push(rows)))?;
        Ok(batches)
    }

    /// Rows that are computed once, and then read from memory.
    pub(super) fn held(&self, rows: Relation) -> Result<Relation> {
        Ok(self.caller.session().create_data_frame(rows.schema(), self.collect(rows)?)?.into_relation())
    }
}

/// A small source is traced even if it was all rewritten, since what it is joined to may be large. A step that reads
/// nothing but rewritten stages has no such thing to spare.
fn is_cheaper_anew(inputs: &[&Input], differences: &[Difference]) -> bool {
    let sizes = || differences.iter().map(|difference| difference.changed_and_all_bytes);
    let is_over_stages = !inputs.is_empty() && inputs.iter().all(|input| input.is_stage);
    sizes().any(|(changed, all)| changed > all.max(SMALL_BYTES))
        || (is_over_stages && sizes().all(|(changed, all)| changed > all))
}

fn changed_bytes(differences: &Differences) -> Result<u64> {
    let tables = differences.iter().flat_map(|(_, it)| it.added.iter().chain(&it.removed));
    tables.map(|table| Ok(table.stored_bytes()?.unwrap_or_default())).sum()
}
