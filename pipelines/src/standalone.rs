//! Streaming tables and materialized views that a statement makes, outside any pipeline. Each is a pipeline of one.

use tailrace_engine::catalog::{Caller, Origin};
use tailrace_engine::connector::Report;
use tailrace_engine::datasets::{Datasets, Kept};
use tailrace_engine::{DataFrame, Error, ErrorKind, Result};
use tailrace_sql::catalog::{Command, Kind, Name, OnExisting};
use tailrace_sql::pipeline::{DatasetKind, DatasetStatement, Keeper, NewDataset};
use tailrace_sql::{Statement, TableCall};

use crate::definition::{Dataset, Declarations, Scope, Source};
use crate::expectations::Judged;
use crate::folders::Folders;
use crate::graph::{Graph, columns};
use crate::update::{self, Stopper, Update};
use crate::view::{View, with_logs_read_ahead};
use crate::{events, timetable};

/// Runs a session's statements about datasets.
pub struct Statements;

impl Datasets for Statements {
    fn run(&self, caller: Caller<'_>, statement: DatasetStatement) -> Result<DataFrame> {
        match statement {
            DatasetStatement::Create(dataset, text) => create(caller, *dataset, text),
            DatasetStatement::Refresh { name, is_full } => refresh(caller, &find(caller, &name)?, is_full),
            DatasetStatement::Reschedule(name, given) => given
                .iter()
                .try_for_each(timetable::check)
                .and_then(|()| caller.reschedule(&name, given.as_ref())),
            DatasetStatement::Explain(statement) => {
                let plan = explain(caller, *statement)?;
                return Report::new("plan STRING", [serde_json::json!([plan])]).into_frame(caller.session());
            }
            DatasetStatement::Flow(_) => Err(only_in_pipeline("a flow")),
        }?;
        Report::default().into_frame(caller.session())
    }

    fn event_log(&self, caller: Caller<'_>, call: &TableCall) -> Result<DataFrame> {
        events::event_log(caller, call)
    }
}

fn only_in_pipeline(what: &str) -> Error {
    Error::invalid(format!("{what} belongs in a pipeline; put it in a file, and use `tailrace pipeline run`"))
}

fn create(caller: Caller<'_>, dataset: NewDataset, text: String) -> Result<()> {
    let name = dataset.table.object.name.clone();
    let is_new = caller.dataset(&name)?.is_none();
    match dataset.table.object.on_existing {
        OnExisting::Keep if !is_new => return Ok(()),
        OnExisting::Fail if !is_new => {
            let message = format!("{name} already exists; write CREATE OR REFRESH, or REFRESH it");
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        _ => {}
    }
    update::run(declared(caller, dataset, text)?, &Update::default()).inspect_err(|error| {
        // A view that never had its rows would not equal its query. A streaming table keeps the batches that it got.
        let is_empty = |kept: Kept| {
            caller.read(&kept.definition).and_then(|rows| rows.limit(1)?.count()).is_ok_and(|it| it == 0)
        };
        if is_new
            && error.kind() != ErrorKind::AlreadyExists
            && caller.dataset(&name).ok().flatten().is_some_and(is_empty)
        {
            let _ = caller.run(Statement::Catalog(Command::Drop {
                kind: Kind::Table,
                name,
                if_exists: true,
                cascades: false,
            }));
        }
    })
}

fn refresh(caller: Caller<'_>, kept: &Kept, is_full: bool) -> Result<()> {
    let (graph, update) = (stored(caller, kept)?, Update::default());
    let (own, kind) = (graph.nodes[0].name.to_string(), graph.nodes[0].kind);
    let run = || update::run(graph, &if is_full { update.full_refresh([own.as_str()]) } else { update });
    match kind {
        DatasetKind::MaterializedView => with_logs_read_ahead(caller, &kept.definition, run),
        _ => run(),
    }
}

fn find(caller: Caller<'_>, name: &Name) -> Result<Kept> {
    let missing =
        || Error::invalid(format!("there is no streaming table or materialized view {name}; check the name"));
    caller.dataset(name)?.ok_or_else(missing)
}

fn declared(caller: Caller<'_>, dataset: NewDataset, text: String) -> Result<Graph> {
    if dataset.table.object.is_temporary {
        return Err(only_in_pipeline("a private dataset or a live view"));
    }
    dataset.schedule.iter().try_for_each(timetable::check)?;
    let (setting, name) = (caller.setting(), &dataset.table.object.name);
    let name = setting.qualify(name, 3).unwrap_or_else(|| name.clone());
    let origin = Origin::new(Kind::Table, &name, caller.authority(), setting);
    let keeper = Keeper::Statement { text, schedule: dataset.schedule.clone() };
    graph(Scope::new(&caller.fork_as(caller.authority())), origin, dataset, keeper, false)
}

/// It runs as its owner, whoever refreshes it, so that it holds no row that its owner could not read.
pub(crate) fn stored(caller: Caller<'_>, Kept { origin, upkeep, .. }: &Kept) -> Result<Graph> {
    let text = match &upkeep.keeper {
        Keeper::Statement { text, .. } => text,
        Keeper::Pipeline(pipeline) => {
            return Err(Error::invalid(format!(
                "{} belongs to the pipeline `{}`; run that, with --refresh for this dataset alone",
                origin.name,
                pipeline.last()
            )));
        }
    };
    let Some(Statement::Dataset(DatasetStatement::Create(mut dataset, _))) = tailrace_sql::parse(text)?.pop()
    else {
        return Err(Error::invalid(format!("the statement of {} is damaged; make it anew", origin.name)));
    };
    // A relative LOCATION meant the working folder of that day.
    (dataset.table.object.name, dataset.table.options) = (origin.name.clone(), Vec::new());
    let session = caller.fork_as(&origin.owner);
    session.caller().use_schema(&origin.setting.catalog, &origin.setting.schema);
    session.set("spark.sql.session.timeZone", &origin.setting.time_zone)?;
    graph(Scope::new(&session), origin.clone(), *dataset, upkeep.keeper.clone(), true)
}

fn graph(
    scope: Scope,
    origin: Origin,
    mut declared: NewDataset,
    keeper: Keeper,
    is_stored: bool,
) -> Result<Graph> {
    let source = declared.table.query.take().map(|query| Source::stored(origin, query));
    let (session, datasets) =
        (scope.session.clone(), vec![(Dataset { source, ..Dataset::declared(declared) }, scope)]);
    Graph::of(Declarations { keeper, session, datasets, flows: Vec::new(), rejects_table: None, is_stored })
}

/// How a materialized view would be refreshed now, and whether it can be incrementally. For a streaming table, its plan.
fn explain(caller: Caller<'_>, statement: DatasetStatement) -> Result<String> {
    let (graph, kept, is_full) = match statement {
        DatasetStatement::Create(dataset, text) => (declared(caller, *dataset, text)?, None, false),
        DatasetStatement::Refresh { name, is_full } => {
            let kept = find(caller, &name)?;
            (stored(caller, &kept)?, Some(kept), is_full)
        }
        _ => return Err(Error::unsupported("EXPLAIN takes the CREATE or the REFRESH of a dataset")),
    };
    let plan = graph.resolve(&|_| is_full)?;
    let (node, resolved) = (&plan.graph.nodes[0], &plan.resolved[0]);
    if node.kind != DatasetKind::MaterializedView {
        return resolved.rows[0].explain();
    }
    let rows =
        Judged::of(&columns::fitted(node, &resolved.rows[0], &resolved.structure)?, &node.expectations)?;
    let (gate, folders) = (
        rows.gate(&node.title, &Stopper::default())?,
        kept.as_ref().map(|it| Folders::of(caller, &it.definition)),
    );
    let folders = folders.transpose()?;
    let table = kept.as_ref().map(|kept| &kept.definition).zip(folders.as_ref());
    let view = View { rows: &rows, gate: &gate, structure: &resolved.structure, table };
    Ok(format!("{}\n\n{}", Caller::with_deep_stack(|| view.explain(is_full))?, resolved.rows[0].explain()?))
}
