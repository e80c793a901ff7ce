//! Resolving every query against stand-ins for the datasets that it reads, which gives their order.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use itertools::Itertools;
use parking_lot::Mutex;
use tailrace_engine::catalog::Caller;
use tailrace_engine::connector::{Split, Table};
use tailrace_engine::datasets::{Kept, Overlaid, Overlay, Reading, change_columns};
use tailrace_engine::{DataFrame, Error, ErrorKind, Result};
use tailrace_sql::catalog::{Name, Structure};
use tailrace_sql::pipeline::{DatasetKind, Keeper, Purpose};

use super::names::{find, session_for, view_rows, without_live};
use super::{Graph, Node, NodeFlow, Outline, columns};
use crate::folders::{FlowFolders, Folders};
use crate::{cdc, expectations};

/// A graph whose queries all resolve.
pub(crate) struct Plan {
    pub(crate) graph: Graph,
    /// Each dataset comes after those that it reads.
    pub(crate) order: Vec<usize>,
    pub(crate) resolved: Vec<Resolved>,
}

#[derive(Clone, Default)]
pub(crate) struct Resolved {
    pub(crate) reads: BTreeSet<usize>,
    /// The other tables that it reads by name.
    pub(crate) sources: BTreeSet<Name>,
    /// Its table as its queries would make it now.
    pub(crate) structure: Structure,
    /// The same for the table of its change events.
    pub(crate) changes: Structure,
    /// Its flows' rows, which read stand-ins.
    pub(crate) rows: Vec<DataFrame>,
    /// The columns that its readers find.
    shown: Option<SchemaRef>,
    is_there: bool,
}

struct Resolver {
    nodes: Arc<[Node]>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    resolved: Vec<Option<Resolved>>,
    /// What the query in hand has asked for.
    reads: BTreeSet<usize>,
    sources: BTreeSet<Name>,
    says_live: bool,
}

impl Graph {
    /// A dataset that `is_reset` is taken to be empty.
    pub(crate) fn resolve(self, is_reset: &(dyn Fn(usize) -> bool + Sync)) -> Result<Plan> {
        let progress = Progress { resolved: vec![None; self.nodes.len()], ..Progress::default() };
        let resolver = Arc::new(Resolver { nodes: Arc::clone(&self.nodes), progress: Mutex::new(progress) });
        // A query fails at the first dataset that is not resolved yet, and is tried again after that one.
        let (mut order, mut waiting) = (Vec::new(), Vec::new());
        let next = |waiting: &[usize]| {
            waiting
                .last()
                .copied()
                .or_else(|| resolver.progress.lock().resolved.iter().position(Option::is_none))
        };
        while let Some(index) = next(&waiting) {
            let node = &self.nodes[index];
            let outcome = Caller::with_deep_stack(|| resolver.resolve(node, is_reset(index)));
            let Progress { resolved, reads, sources, says_live } = &mut *resolver.progress.lock();
            let (reads, sources, says_live) = (take(reads), take(sources), take(says_live));
            waiting.pop();
            if let Some(&needed) = reads.iter().find(|read| resolved[**read].is_none()) {
                waiting.push(index);
                if let Some(first) = waiting.iter().position(|it| *it == needed) {
                    return Err(self.cycle(&waiting[first..]));
                }
                waiting.push(needed);
                continue;
            }
            self.check_reads(node, &reads, says_live).map_err(|error| node.locate(error))?;
            resolved[index] =
                Some(Resolved { reads, sources, ..outcome.map_err(|error| node.locate(error))? });
            order.push(index);
        }
        let resolved = take(&mut resolver.progress.lock().resolved).into_iter().flatten().collect();
        Ok(Plan { graph: self, order, resolved })
    }

    fn cycle(&self, members: &[usize]) -> Error {
        let names =
            members.iter().chain(members.first()).map(|index| format!("`{}`", self.nodes[*index].title));
        Error::invalid(format!(
            "these datasets read one another in a cycle: {}; take one of those reads out",
            names.format(" reads ")
        ))
    }

    /// A view that the catalog stores must mean the same there.
    fn check_reads(&self, node: &Node, reads: &BTreeSet<usize>, says_live: bool) -> Result<()> {
        let problem = match reads.iter().map(|read| &self.nodes[*read]).find(|read| read.is_private) {
            _ if node.published.is_none() => return Ok(()),
            Some(private) => {
                format!("cannot see `{}`; make this view temporary, or that dataset public", private.title)
            }
            None if says_live => "has no schema LIVE; remove `LIVE.`, or make this view temporary".to_owned(),
            None => return Ok(()),
        };
        Err(Error::invalid(format!("the catalog would store it, and {problem}")))
    }
}

impl Resolver {
    fn resolve(self: &Arc<Self>, node: &Node, is_reset: bool) -> Result<Resolved> {
        let session = session_for(&node.scope, self, None);
        let Some(purpose) = node.purpose() else {
            return Ok(Resolved { rows: vec![view_rows(node, &session)?], ..Resolved::default() });
        };
        let (caller, kept) = (session.caller(), existing(node, is_reset)?);
        let mut resolved = Resolved { is_there: kept.is_some(), ..Resolved::default() };
        let kept = kept.filter(|_| !is_reset && purpose != Purpose::View);
        let table = kept.as_ref().map(|kept| caller.structure(&kept.definition)).transpose()?;
        let folders =
            kept.zip(table.as_ref()).map(|(kept, table)| Folders::of(caller, &kept.definition)?.flows(table));
        let folders = folders.transpose()?;
        let mut flows = Vec::new();
        for flow in &node.flows {
            let rows = self.flow_rows(node, flow, folders.as_ref()).map_err(|error| flow.locate(error))?;
            flows.extend(rows.map(|rows| (flow, rows)));
        }
        let given = flows.iter().map(|(_, rows)| rows.schema()).collect_vec();
        resolved.structure = match node.changes() {
            Some(changes) => {
                resolved.changes = columns::union(&given)?;
                if let Some(known) = folders.and_then(|it| caller.structure(&it.changes().ok()?).ok()) {
                    resolved.changes = columns::evolved(&known, &resolved.changes)?.0;
                }
                let events = session.create_data_frame(resolved.changes.schema()?.into(), Vec::new())?;
                columns::wanted(node, &[cdc::target(changes, &events)?.schema()])?
            }
            None => {
                let finished = table.as_ref().filter(|_| flows.len() < node.flows.len());
                columns::wanted(node, &columns::with_declared(node, given, finished)?)?
            }
        };
        let table = match table.filter(|_| purpose == Purpose::Appends) {
            Some(table) => columns::evolved(&table, &resolved.structure)?.0,
            None => resolved.structure.clone(),
        };
        for (flow, rows) in flows {
            resolved.rows.push(rows.clone());
            check_flow(node, flow, &rows, &table).map_err(|error| flow.locate(error))?;
        }
        Ok(Resolved { shown: Some(table.schema()?.into()), ..resolved })
    }

    /// `None` for a `ONCE` flow that has run, whose source may have gone since.
    fn flow_rows(
        self: &Arc<Self>,
        node: &Node,
        flow: &NodeFlow,
        folders: Option<&FlowFolders>,
    ) -> Result<Option<DataFrame>> {
        let past = folders.map(|folders| folders.past(&flow.name)).transpose()?.unwrap_or_default();
        if flow.is_once && past.is_done {
            return Ok(None);
        }
        let session = session_for(&flow.scope, self, past.checkpoint.as_ref());
        let rows = columns::named(node, flow, flow.source.rows(&session)?)?;
        let is_new = !past.is_done && past.checkpoint.is_none();
        if !is_new
            && (flow.is_once || rows.is_streaming())
            && rows.is_streaming() != past.checkpoint.is_some()
        {
            return Err(Error::invalid(
                "it has changed between a stream and a batch query, and would write its rows again; \
                 undo that, or run a full refresh, or give it a new name",
            ));
        }
        match (node.kind, rows.is_streaming() || flow.is_once) {
            (DatasetKind::MaterializedView, true) => {
                Err(Error::invalid("its query reads a stream; remove STREAM, or make it a streaming table"))
            }
            (DatasetKind::StreamingTable, false) => Err(Error::invalid(
                "its query reads no stream; write FROM STREAM, or use a materialized view, or a ONCE flow for a backfill",
            )),
            _ => match &flow.changes {
                Some(changes) => cdc::events(node, changes, &rows)?.without_verdicts().map(Some),
                None => Ok(Some(rows)),
            },
        }
    }
}

/// Its table, if that is there and is this dataset's.
fn existing(node: &Node, is_reset: bool) -> Result<Option<Kept>> {
    let Some((kept, own)) =
        node.scope.session.caller().dataset(&node.table.object.name)?.zip(node.table.upkeep.as_ref())
    else {
        return Ok(None);
    };
    let places =
        node.table.options.first().map(|(_, path)| path.as_str()).into_iter().chain(kept.definition.path());
    let places = places.map(|path| node.scope.session.locate(path)).collect::<Result<Vec<_>>>()?;
    let is_streaming = |purpose| matches!(purpose, Purpose::Appends | Purpose::Changes);
    let problem = match (&kept.upkeep.keeper, &own.keeper) {
        (Keeper::Pipeline(other), _) if kept.upkeep.keeper != own.keeper => {
            format!(
                "its table belongs to the pipeline {other}; run that, or choose another name, or drop the table"
            )
        }
        (Keeper::Statement { .. }, Keeper::Pipeline(_)) => {
            "its table stands alone; drop that, or choose another name".into()
        }
        _ if !places.iter().all_equal() => {
            format!("its table is at {}; give that LOCATION, or drop the table first", places[1])
        }
        _ if kept.upkeep.purpose == own.purpose => return Ok(Some(kept)),
        _ if !(is_streaming(kept.upkeep.purpose) && is_streaming(own.purpose)) => {
            format!("its table is {}; drop that first", kept.upkeep.purpose)
        }
        _ if is_reset => return Ok(Some(kept)),
        _ => format!(
            "its table is {}, and would become {}; run a full refresh of it",
            kept.upkeep.purpose, own.purpose
        ),
    };
    Err(Error::new(ErrorKind::AlreadyExists, problem))
}

/// Refuses now what the flow would refuse when it starts.
fn check_flow(node: &Node, flow: &NodeFlow, rows: &DataFrame, table: &Structure) -> Result<()> {
    let rows = match node.changes() {
        Some(_) => rows.clone(),
        None => expectations::Judged::of(&columns::fitted(node, rows, table)?, &node.expectations)?.rows,
    };
    if rows.is_streaming() { columns::output_mode(node, flow, &rows).map(drop) } else { Ok(()) }
}

impl Overlay for Resolver {
    fn table(&self, caller: Caller<'_>, name: &Name, reading: Reading) -> Result<Overlaid> {
        let mut progress = self.progress.lock();
        let Some(index) = find(&self.nodes, caller, name) else {
            // What another's view reads is its own affair.
            let is_own = caller.origin().is_none_or(|origin| origin.name == self.nodes[0].name);
            progress.sources.extend(is_own.then(|| name.clone()));
            return Ok(Overlaid::Name(name.clone()));
        };
        progress.reads.insert(index);
        progress.says_live |= without_live(name) != *name;
        let (node, session) = (&self.nodes[index], caller.session());
        let resolved =
            progress.resolved[index].as_ref().ok_or_else(|| Error::invalid("it is not resolved yet"))?;
        if node.kind == DatasetKind::MaterializedView && reading.is_streaming && !reading.wants_changes {
            return Err(Error::invalid(format!(
                "`{}` is a materialized view, whose rows change, so it cannot be a stream; remove STREAM",
                node.title
            )));
        }
        match resolved.shown.clone() {
            None => Ok(Overlaid::Rows(resolved.rows[0].clone())),
            Some(_) if reading.has_options && !reading.wants_changes && resolved.is_there => {
                Ok(Overlaid::Name(node.table.object.name.clone()))
            }
            Some(schema) => {
                let added = change_columns().into_iter().filter(|_| reading.wants_changes).map(Arc::new);
                let schema =
                    Arc::new(Schema::new(schema.fields().iter().cloned().chain(added).collect_vec()));
                let reader = if reading.is_streaming { session.read_stream() } else { session.read() };
                reader
                    .from_table(Arc::new(StandIn { name: node.title.clone(), schema }))
                    .map(Overlaid::StandIn)
            }
        }
    }
}

/// A table's columns, for queries that are never run.
struct StandIn {
    name: String,
    schema: SchemaRef,
}

impl Table for StandIn {
    fn description(&self) -> String {
        self.name.clone()
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn read(&self, _: &[usize]) -> Result<Vec<Split>> {
        Err(Error::invalid(format!(
            "`{}` has no rows while its pipeline is planned; a dataset's function should only build its DataFrame, \
             so use a join in place of an action such as count() or collect()",
            self.name
        )))
    }
}

impl Plan {
    pub(crate) fn outline(&self) -> Vec<Outline> {
        self.order.iter().map(|index| self.outline_of(*index)).collect()
    }

    pub(crate) fn outline_of(&self, index: usize) -> Outline {
        let (nodes, resolved) = (&self.graph.nodes, &self.resolved[index]);
        Outline {
            name: nodes[index].title.clone(),
            kind: nodes[index].kind,
            table: nodes[index].purpose().map(|_| nodes[index].table.object.name.to_string()),
            flows: nodes[index].flows.iter().map(|flow| flow.name.clone()).collect(),
            reads: resolved.reads.iter().map(|read| nodes[*read].title.clone()).collect(),
            sources: resolved.sources.iter().map(Name::to_string).collect(),
        }
    }
}
