//! Running one flow.

use std::sync::Arc;
use std::time::Duration;

use tailrace_engine::catalog::Definition;
use tailrace_engine::connector::{Options, WriteMode};
use tailrace_engine::{Error, ErrorKind, OutputMode, QueryEvent, Result, SaveMode, StreamingQuery, Trigger};
use tailrace_sql::pipeline::Purpose;

use super::dataset::Opened;
use super::{Run, setback};
use crate::cdc;
use crate::events::{EventKind, State};
use crate::expectations::Judged;
use crate::graph::{NodeFlow, columns, session_for};

impl Run<'_> {
    /// It shares the memory budget with `at_once` flows. With an `interval`, it goes on until it is stopped.
    pub(super) fn run_flow(
        &self,
        index: usize,
        flow: usize,
        at_once: usize,
        interval: Option<Duration>,
    ) -> Result<()> {
        let (node, flow) = (self.node(index), &self.node(index).flows[flow]);
        let Some(purpose) = node.purpose() else { return Ok(()) };
        let announce = |state| self.announce(index, Some(&flow.name), EventKind::State(state));
        announce(State::Running);
        let outcome = self.with_retries(index, Some(&flow.name), interval.is_some(), || match purpose {
            Purpose::View => self.refresh_view(index, self.choice.resets.contains(&index)),
            _ => self.load(index, flow, at_once, interval).map_err(|error| self.explained(index, error)),
        });
        announce(outcome.clone().map_or_else(setback, |()| State::Completed));
        outcome.map_err(|error| flow.locate(error))
    }

    fn load(&self, index: usize, flow: &NodeFlow, at_once: usize, interval: Option<Duration>) -> Result<()> {
        let mut failed: Option<(String, Error)> = None;
        loop {
            let table = Opened::of(self.node(index))?;
            let done = table.flows()?.done(&flow.name)?;
            if flow.is_once && done.info()?.is_some() {
                return Ok(());
            }
            let (rows, target) = self.rows_and_target(index, flow, &table)?;
            // A stream fails when its source gains columns, and then has another plan, with which it can go on.
            let plan = rows.rows.explain()?;
            if let Some((_, error)) = failed.take().filter(|(earlier, _)| *earlier == plan) {
                return Err(error);
            }
            let outcome = match rows.rows.is_streaming() {
                true => self.stream(index, flow, &rows, (&table, &target), at_once, interval),
                false => self.write_once(index, flow, &rows, (&table, &target)),
            };
            match outcome {
                Err(error) if error.kind() == ErrorKind::Data => failed = Some((plan, error)),
                Ok(()) if flow.is_once => return Ok(done.write("")?),
                outcome => return outcome,
            }
        }
    }

    /// The flow's rows, and the table that takes them.
    fn rows_and_target(&self, index: usize, flow: &NodeFlow, table: &Opened) -> Result<(Judged, Definition)> {
        let (node, folders) = (self.node(index), table.flows()?);
        let session = session_for(&flow.scope, &self.names, Some(&folders.checkpoint(&flow.name)?));
        let rows = columns::named(node, flow, flow.source.rows(&session)?)?;
        Ok(match &flow.changes {
            Some(changes) => (cdc::events(node, changes, &rows)?, folders.changes()?),
            None => {
                let rows = columns::fitted(node, &rows, &table.structure)?;
                (Judged::of(&rows, &node.expectations)?, table.definition.clone())
            }
        })
    }

    fn stream(
        &self,
        index: usize,
        flow: &NodeFlow,
        rows: &Judged,
        (table, target): (&Opened, &Definition),
        at_once: usize,
        interval: Option<Duration>,
    ) -> Result<()> {
        let (node, session) = (self.node(index), rows.rows.session());
        let (gate, mode) =
            (rows.gate(&node.title, &self.stopper)?, columns::output_mode(node, flow, &rows.rows)?);
        if mode == OutputMode::Complete && table.flows()?.successors(&[&flow.name])?.is_some() {
            return Err(Error::invalid(
                "its query gives its whole result, which would replace the rows of its earlier flows; \
                 add a watermark, or run a full refresh of it",
            ));
        }
        let options =
            Options::from_iter([("mergeSchema", flow.changes.is_some() || !columns::is_fixed(node))]);
        let sink = session.caller().sink(target, gate.schema(), WriteMode::Stream(mode), &options)?;
        session.set("tailrace.state.memory", (session.caller().resources().1 / at_once.max(1)).max(1))?;
        let (events, counted, dataset, name) =
            (Arc::clone(&self.events), gate.clone(), node.title.clone(), flow.name.clone());
        let listener = session.add_listener(move |_: &StreamingQuery, event: &QueryEvent<'_>| {
            if let QueryEvent::Progress(_) = event {
                events.add(Some(&dataset), Some(&name), EventKind::Rows(counted.take_quality()));
            }
        });
        let query = (rows.rows.write_stream().output_mode(mode).sink(gate.before(sink)))
            .trigger(interval.map_or(Trigger::AvailableNow, Trigger::ProcessingTime))
            .own_checkpoint(&table.flows()?.checkpoint(&flow.name)?)
            .rejects_table(self.plan.graph.rejects_table.as_deref())
            .start(None);
        let outcome = query.and_then(|query| self.stopper.watch(&query));
        session.remove_listener(listener);
        outcome
    }

    /// The table records the write in the commit itself, so a crash before the flow is marked as done repeats no row.
    fn write_once(
        &self,
        index: usize,
        flow: &NodeFlow,
        rows: &Judged,
        (table, target): (&Opened, &Definition),
    ) -> Result<()> {
        let (node, caller) = (self.node(index), rows.rows.session().caller());
        let (gate, writer) = (rows.gate(&node.title, &self.stopper)?, table.flows()?.writer_id(&flow.name));
        let options = Options::from_iter([("txnAppId", writer.as_str()), ("txnVersion", "0")]);
        let sink = caller.sink(target, gate.schema(), WriteMode::Batch(SaveMode::Append), &options)?;
        caller.write_to(&mut gate.before(sink), &rows.rows)?;
        let quality = gate.take_quality();
        if quality.rows_dropped > 0 && self.plan.graph.rejects_table.is_some() {
            let text =
                "the rows that it dropped are not in the rejects table, which takes only those of streams";
            self.announce(index, Some(&flow.name), EventKind::Warning(text.to_owned()));
        }
        self.announce(index, Some(&flow.name), EventKind::Rows(quality));
        Ok(())
    }

    /// A stream's error in a pipeline's terms: tables by their names, and a full refresh for a new checkpoint.
    fn explained(&self, index: usize, error: Error) -> Error {
        let caller = self.node(index).scope.session.caller();
        let own = self.plan.graph.nodes.iter().map(|node| (&node.table.object.name, node.title.clone()));
        let others = self.plan.resolved.iter().flat_map(|it| &it.sources);
        let (mut message, mut names_source) = (error.to_string(), false);
        for (name, title) in own.chain(others.map(|name| (name, name.to_string()))) {
            let Ok(table) = caller.definition_of(name) else { continue };
            let Some(path) = table.path() else { continue };
            for (before, after) in [
                (format!("table {path} "), format!("table `{title}` ")),
                (format!("[{path}]"), format!("[{title}]")),
            ] {
                names_source |= message.contains(&before);
                message = message.replace(&before, &after);
            }
        }
        let remedy = match error.kind() {
            ErrorKind::Checkpoint => {
                ". In a pipeline, a full refresh does that. To add a source without one, give it an append flow of its own"
            }
            ErrorKind::Data if names_source => {
                ". In a pipeline, run a full refresh of this table, or make it a materialized view"
            }
            _ if names_source => "",
            _ => return error,
        };
        Error::new(error.kind(), message + remedy)
    }
}
