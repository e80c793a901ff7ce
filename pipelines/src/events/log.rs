//! The event log: a Delta table to which an update adds its events, a few seconds' worth at a time.

use std::sync::Arc;

use parking_lot::Mutex;
use tailrace_engine::catalog::{Caller, Definition};
use tailrace_engine::connector::Report;
use tailrace_engine::{DataFrame, Error, Result, SaveMode, Session};
use tailrace_sql::TableCall;
use tailrace_sql::catalog::{Name, NewObject, NewTable, OnExisting, Structure};
use tailrace_sql::pipeline::{Keeper, Purpose, Upkeep};
use tailrace_sql::types::parse_schema;

use super::{Event, EventKind};
use crate::folders::Folders;
use crate::graph::beside;

/// Looking for small files replays the table's log, so only about one store in so many does.
const COMPACTION_ODDS: u128 = 7;

const COLUMNS: &str = "id STRING, sequence BIGINT, \
    origin STRUCT<pipeline_name: STRING, update_id: STRING, dataset_name: STRING, flow_name: STRING>, \
    timestamp TIMESTAMP, message STRING, level STRING, error STRING, details STRING, event_type STRING";

pub(crate) type Listener = dyn Fn(&Event) + Send + Sync;

pub(crate) struct EventLog {
    session: Session,
    pipeline: String,
    update_id: String,
    listener: Option<Arc<Listener>>,
    /// How many there have been, and those that are not stored yet.
    events: Mutex<(u64, Vec<Event>)>,
}

/// A pipeline's log. The pipeline's journal and lock are in its folder.
pub(crate) fn log_table(pipeline: &Name) -> Result<NewTable> {
    let name = beside(pipeline, &format!("__events_{}", pipeline.last()));
    let keeper = Keeper::Pipeline(pipeline.clone());
    Ok(NewTable {
        structure: Structure::of(&parse_schema(COLUMNS)?),
        upkeep: Some(Upkeep { purpose: Purpose::Events, is_private: true, keeper }),
        ..NewTable::named(NewObject::named(name, OnExisting::Keep))
    })
}

impl EventLog {
    pub(crate) fn new(session: &Session, pipeline: &str, listener: Option<Arc<Listener>>) -> Self {
        let update_id = session.caller().new_id().to_string();
        Self {
            session: session.clone(),
            pipeline: pipeline.into(),
            update_id,
            listener,
            events: Mutex::default(),
        }
    }

    /// The listener hears of one at a time, in order.
    pub(crate) fn add(&self, dataset: Option<&str>, flow: Option<&str>, kind: EventKind) {
        let (count, waiting) = &mut *self.events.lock();
        let event = Event {
            time_micros: self.session.caller().now_micros(),
            dataset: dataset.map(Into::into),
            flow: flow.map(Into::into),
            kind,
            pipeline: self.pipeline.clone(),
            update_id: self.update_id.clone(),
            sequence: *count,
        };
        self.listener.iter().for_each(|listener| listener(&event));
        *count += 1;
        waiting.push(event);
    }

    /// A failure costs no row of a dataset, so it is only a warning.
    pub(crate) fn store(&self, table: &Definition) {
        let events = std::mem::take(&mut self.events.lock().1);
        let row = |event: &Event| {
            let mut row = event.row();
            row["details"] = row["details"].to_string().into();
            row
        };
        let store = || {
            let rows = Report::new(COLUMNS, events.iter().map(row)).into_frame(&self.session)?;
            let mut table = table.clone();
            let chance = self.session.caller().new_id().as_u128();
            table.options.set("autoCompact", chance.is_multiple_of(COMPACTION_ODDS));
            self.session.caller().write(table, &rows, SaveMode::Append)
        };
        if !events.is_empty()
            && let Err(error) = store()
        {
            tracing::warn!("the event log may lack {} events: {error}", events.len());
        }
    }
}

/// `event_log('pipeline')` or `event_log(TABLE(dataset))`, for whoever manages it.
pub(crate) fn event_log(caller: Caller<'_>, call: &TableCall) -> Result<DataFrame> {
    let found = |name: &Name, what: &dyn std::fmt::Display| {
        let missing = || Error::invalid(format!("there is no {what}; check the name, and the schema in use"));
        caller.dataset(name)?.ok_or_else(missing)
    };
    let pipeline = match (&call.unnamed[..], &call.named[..], call.streaming) {
        ([pipeline], [], false) => {
            let name = Name::parse(pipeline).unwrap_or_else(|_| Name::new([pipeline]));
            caller.setting().qualify(&name, 3).unwrap_or(name)
        }
        ([], [(key, dataset)], false) if key == "table" => {
            let kept = found(&Name::parse(dataset)?, &format_args!("dataset {dataset}"))?;
            match kept.upkeep.keeper {
                Keeper::Pipeline(pipeline) => pipeline,
                Keeper::Statement { .. } => {
                    return caller.read(&Folders::of(caller, &kept.definition)?.events()?);
                }
            }
        }
        _ => {
            return Err(Error::invalid(
                "write event_log('pipeline') or event_log(TABLE(dataset)), with no STREAM",
            ));
        }
    };
    caller.read(
        &found(&log_table(&pipeline)?.object.name, &format_args!("pipeline {pipeline} that has run"))?
            .definition,
    )
}
