//! The steps of an update for one dataset: its table before its flows, and its rows if they are a view's.

use tailrace_engine::catalog::{Caller, DEFAULT_FORMAT, Definition};
use tailrace_engine::datasets::Extent;
use tailrace_engine::{DataFrame, Error, Result};
use tailrace_sql::Statement;
use tailrace_sql::catalog::{Command, NewObject, NewTable, OnExisting, Structure};
use tailrace_sql::edit::Edit;
use tailrace_sql::pipeline::{Expectation, Keeper, Purpose};

use super::Run;
use crate::cdc;
use crate::events::{EventKind, Technique};
use crate::expectations::Judged;
use crate::folders::{FlowFolders, Folders, GENERATION, new_generation};
use crate::graph::{Node, columns, session_for};
use crate::view::View;

/// A dataset's table as it is now.
pub(super) struct Opened {
    pub(super) definition: Definition,
    pub(super) structure: Structure,
    pub(super) folders: Folders,
}

impl Opened {
    pub(super) fn of(node: &Node) -> Result<Self> {
        let caller = node.scope.session.caller();
        let dropped = || Error::invalid("its table was dropped during the update; run the update again");
        let definition = caller.dataset(&node.table.object.name)?.ok_or_else(dropped)?.definition;
        Ok(Self {
            structure: caller.structure(&definition)?,
            folders: Folders::of(caller, &definition)?,
            definition,
        })
    }

    pub(super) fn flows(&self) -> Result<FlowFolders> {
        self.folders.flows(&self.structure)
    }
}

impl Run<'_> {
    /// Makes the table, empties it for a full refresh, or alters it to fit its definition.
    pub(super) fn prepare(&self, index: usize) -> Result<()> {
        let (node, resolved) = (self.node(index), &self.plan.resolved[index]);
        let (caller, Some(purpose)) = (node.scope.session.caller(), node.purpose()) else {
            return publish(node);
        };
        let is_reset = self.choice.resets.contains(&index) && purpose != Purpose::View;
        let generation = self.journal.lock().generation(node).filter(|_| is_reset);
        let mut fresh = resolved.structure.clone();
        let is_new = caller.dataset(&node.table.object.name)?.is_none();
        if is_new {
            if purpose != Purpose::View {
                let generation = generation.clone().unwrap_or_else(|| new_generation(caller));
                fresh.properties.insert(GENERATION.to_owned(), generation);
            }
            create(caller, NewTable { structure: fresh.clone(), ..node.table.clone() })?;
        }
        if purpose == Purpose::View {
            // The rest waits for its rows, so that a definition which fails leaves the old one.
            return if is_new { Ok(()) } else { self.redeclare(index, fresh, Extent::Policy) };
        }
        let mut table = Opened::of(node)?;
        if let Some(generation) =
            generation.filter(|it| table.structure.properties.get(GENERATION) != Some(it))
        {
            fresh.properties.insert(GENERATION.to_owned(), generation);
            caller.edit(&table.definition, &Edit::Create(fresh.clone(), OnExisting::Replace), None)?;
            table.structure = fresh.clone();
            self.announce(index, None, EventKind::Reset);
        }
        let flows = table.flows()?;
        table.folders.keep_only(&flows)?;
        self.warn_of_renamed_flows(index, &flows)?;
        // The catalog comes first, so that a new column never lacks its mask.
        let whole =
            if purpose == Purpose::Appends { columns::evolved(&table.structure, &fresh)?.0 } else { fresh };
        if !is_new {
            self.redeclare(index, whole, Extent::Whole)?;
        }
        if purpose == Purpose::Appends {
            return evolve(caller, &table.definition, &table.structure, &resolved.structure);
        }
        let changes = flows.changes()?;
        caller.edit(&changes, &Edit::Create(resolved.changes.clone(), OnExisting::Keep), None).or_else(
            |error| {
                let known = caller.structure(&changes).map_err(|_| error)?;
                evolve(caller, &changes, &known, &resolved.changes)
            },
        )
    }

    fn redeclare(&self, index: usize, structure: Structure, extent: Extent) -> Result<()> {
        let (node, graph) = (self.node(index), &self.plan.graph);
        if graph.is_stored {
            return Ok(());
        }
        let keeps_more =
            node.scope.session.caller().redeclare(&NewTable { structure, ..node.table.clone() }, extent)?;
        if keeps_more && extent == Extent::Whole && matches!(graph.keeper, Keeper::Pipeline(_)) {
            let text = "it keeps a row filter or a mask that its definition lacks; declare that, or drop it with ALTER TABLE";
            self.announce(index, None, EventKind::Warning(text.to_owned()));
        }
        Ok(())
    }

    fn warn_of_renamed_flows(&self, index: usize, folders: &FlowFolders) -> Result<()> {
        let names = Vec::from_iter(self.node(index).flows.iter().map(|flow| flow.name.as_str()));
        for flow in folders.successors(&names)?.unwrap_or_default() {
            let text = "it is new, and another flow has gone. If that was its old name, it reads its source again and \
                        repeats those rows; a full refresh mends that";
            self.announce(index, Some(flow), EventKind::Warning(text.to_owned()));
        }
        Ok(())
    }

    /// After its flows.
    pub(super) fn finish(&self, index: usize) -> Result<()> {
        let node = self.node(index);
        if node.purpose() == Some(Purpose::View) {
            return self.redeclare(index, self.plan.resolved[index].structure.clone(), Extent::Whole);
        }
        let Some(changes) = node.changes() else { return Ok(()) };
        let table = Opened::of(node)?;
        let events = node.scope.session.caller().read(&table.flows()?.changes()?)?;
        self.refresh(index, &table, &cdc::target(changes, &events)?, &[], false)
    }

    pub(super) fn refresh_view(&self, index: usize, is_full: bool) -> Result<()> {
        let node = self.node(index);
        let (flow, session) = (&node.flows[0], session_for(&node.scope, &self.names, None));
        let rows = columns::named(node, flow, flow.source.rows(&session)?)?;
        self.refresh(index, &Opened::of(node)?, &rows, &node.expectations, is_full)
    }

    fn refresh(
        &self,
        index: usize,
        table: &Opened,
        rows: &DataFrame,
        expectations: &[Expectation],
        is_full: bool,
    ) -> Result<()> {
        let node = self.node(index);
        let mut structure = columns::wanted(node, &[rows.schema()])?;
        structure.properties.extend(
            table.structure.properties.get_key_value(GENERATION).map(|(key, it)| (key.clone(), it.clone())),
        );
        let judged = Judged::of(&columns::fitted(node, rows, &structure)?, expectations)?;
        let gate = judged.gate(&node.title, &self.stopper)?;
        let view = View {
            rows: &judged,
            gate: &gate,
            structure: &structure,
            table: Some((&table.definition, &table.folders)),
        };
        let (technique, reason) = view.refresh(is_full)?;
        if technique != Technique::NoOp || !self.is_caught_up() {
            self.announce(index, None, EventKind::Planned { technique, reason });
        }
        if technique != Technique::NoOp && node.changes().is_none() {
            self.announce(index, Some(&node.flows[0].name), EventKind::Rows(gate.take_quality()));
        }
        Ok(())
    }
}

/// `CREATE TABLE` would give a name to a table that is at its `LOCATION`, with rows that no flow wrote.
fn create(caller: Caller<'_>, table: NewTable) -> Result<()> {
    let place = table.options.first().map(|(_, path)| Definition::at(DEFAULT_FORMAT, path));
    if let Some(place) =
        place.filter(|place| caller.require_any_file().is_ok() && caller.structure(place).is_ok())
    {
        let path = place.path().unwrap_or_default();
        return Err(Error::invalid(format!(
            "there is a Delta table at {path}; delete it, or choose another LOCATION"
        )));
    }
    caller.create_dataset(table)
}

fn evolve(caller: Caller<'_>, table: &Definition, known: &Structure, wanted: &Structure) -> Result<()> {
    columns::evolved(known, wanted)?
        .1
        .into_iter()
        .try_for_each(|step| caller.edit(table, &Edit::Alter(step), None))
}

/// Stores a view in the catalog.
fn publish(node: &Node) -> Result<()> {
    let Some(view) = node.published.clone() else { return Ok(()) };
    let object = NewObject { on_existing: OnExisting::Replace, ..node.table.object.clone() };
    node.scope.session.caller().run(Statement::Catalog(Command::CreateView(object, view))).map(drop)
}
