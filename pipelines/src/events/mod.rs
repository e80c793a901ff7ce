//! What happens in an update.

mod log;

use std::fmt;

use itertools::Itertools;
use serde_json::{Value, json};
use tailrace_engine::Error;

pub(crate) use log::{EventLog, Listener, event_log, log_table};

use crate::graph::Outline;

/// One thing that happened in an update. It displays as its message.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// When, in microseconds since the Unix epoch.
    pub time_micros: i64,
    /// The dataset that it is about, unless it is about the whole update.
    pub dataset: Option<String>,
    /// The flow that it is about, unless it is about the whole dataset.
    pub flow: Option<String>,
    /// What happened.
    pub kind: EventKind,
    pipeline: String,
    update_id: String,
    sequence: u64,
}

/// What happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum EventKind {
    /// The update is for these datasets. This comes first.
    Datasets(Vec<Outline>),
    /// The update, the dataset or the flow has come to this.
    State(State),
    /// A flow has committed a batch, or a materialized view a refresh.
    Rows(Quality),
    /// A materialized view was refreshed.
    #[non_exhaustive]
    Planned {
        /// In which way.
        technique: Technique,
        /// Why in that way, as a sentence for people.
        reason: String,
    },
    /// A full refresh has emptied a streaming table.
    Reset,
    /// Something that may not be meant.
    Warning(String),
}

/// How far something has come.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum State {
    /// It has begun.
    Running,
    /// It has failed, and will be tried again.
    Retrying(Error),
    /// It is up to date.
    Completed,
    /// It has failed for good.
    Failed(Error),
    /// It has not run, since it reads this dataset, which is not up to date.
    Skipped(String),
    /// It was told to stop.
    Stopped,
}

/// The rows of one commit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quality {
    /// Those that were written.
    pub rows_written: u64,
    /// Those that an expectation dropped.
    pub rows_dropped: u64,
    /// How both fared under each expectation.
    pub expectations: Vec<Tally>,
}

/// How some rows fared under one expectation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// The expectation's name.
    pub name: String,
    /// The rows for which it holds.
    pub passed: u64,
    /// The others.
    pub failed: u64,
}

/// How a materialized view is refreshed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Technique {
    /// Nothing is done, since its sources are unchanged.
    NoOp,
    /// From the changes of its sources.
    Incremental,
    /// From all their rows.
    Recompute,
}

impl fmt::Display for Technique {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoOp => "NO_OP",
            Self::Incremental => "INCREMENTAL",
            Self::Recompute => "COMPLETE_RECOMPUTE",
        })
    }
}

impl Event {
    /// As one line of JSON, with the columns of the event log.
    pub fn json(&self) -> String {
        self.row().to_string()
    }

    /// The name of the pipeline, or of the dataset that stands alone.
    pub fn pipeline(&self) -> &str {
        &self.pipeline
    }

    fn row(&self) -> Value {
        let (event_type, details) = self.details();
        let (level, error) = match &self.kind {
            EventKind::State(State::Failed(error)) => ("ERROR", Some(error.to_string())),
            EventKind::State(State::Retrying(error)) => ("WARN", Some(error.to_string())),
            EventKind::State(State::Skipped(_)) | EventKind::Warning(_) => ("WARN", None),
            _ => ("INFO", None),
        };
        json!({
            "id": format!("{}-{}", self.update_id, self.sequence),
            "sequence": self.sequence,
            "origin": {
                "pipeline_name": self.pipeline, "update_id": self.update_id,
                "dataset_name": self.dataset, "flow_name": self.flow,
            },
            "timestamp": chrono::DateTime::from_timestamp_micros(self.time_micros),
            "message": self.to_string(),
            "level": level,
            "error": error,
            "details": {event_type: details},
            "event_type": event_type,
        })
    }

    /// Under Databricks' names, where it has them.
    fn details(&self) -> (&'static str, Value) {
        match (&self.kind, &self.dataset, &self.flow) {
            (EventKind::Datasets(datasets), ..) => {
                let dataset = |it: &Outline| json!({"name": it.name, "kind": it.kind.to_string(), "reads": it.reads, "sources": it.sources});
                ("create_update", json!({"datasets": datasets.iter().map(dataset).collect_vec()}))
            }
            (EventKind::State(state), None, _) => ("update_progress", json!({"state": state.name()})),
            (EventKind::State(state), _, None) => ("dataset_progress", json!({"status": state.name()})),
            (EventKind::State(state), ..) => ("flow_progress", json!({"status": state.name()})),
            (EventKind::Rows(quality), dataset, _) => {
                let tally = |it: &Tally| json!({"name": it.name, "dataset": dataset, "passed_records": it.passed, "failed_records": it.failed});
                let expectations = quality.expectations.iter().map(tally).collect_vec();
                let details = json!({
                    "status": "RUNNING",
                    "metrics": {"num_output_rows": quality.rows_written},
                    "data_quality": {"dropped_records": quality.rows_dropped, "expectations": expectations},
                });
                ("flow_progress", details)
            }
            (EventKind::Planned { technique, reason }, ..) => {
                ("planning_information", json!({"technique": technique.to_string(), "reason": reason}))
            }
            (EventKind::Reset, ..) => ("dataset_progress", json!({"status": "RESET"})),
            (EventKind::Warning(_), ..) => ("warning", json!({})),
        }
    }
}

impl State {
    /// As the event log spells it, such as `RUNNING`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Running => "RUNNING",
            Self::Retrying(_) => "RETRYING",
            Self::Completed => "COMPLETED",
            Self::Failed(_) => "FAILED",
            Self::Skipped(_) => "SKIPPED",
            Self::Stopped => "STOPPED",
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.dataset, &self.flow) {
            (None, _) => f.write_str("the update"),
            (Some(dataset), None) => write!(f, "`{dataset}`"),
            (Some(dataset), Some(flow)) => write!(f, "flow `{flow}` of `{dataset}`"),
        }?;
        match &self.kind {
            EventKind::Datasets(datasets) => {
                write!(f, " is for [{}]", datasets.iter().map(|it| &it.name).format(", "))
            }
            EventKind::State(State::Running) => f.write_str(" has begun"),
            EventKind::State(State::Retrying(error)) => write!(f, " will be tried again: {error}"),
            EventKind::State(State::Completed) => f.write_str(" has completed"),
            EventKind::State(State::Failed(error)) => write!(f, " has failed: {error}"),
            EventKind::State(State::Skipped(cause)) => write!(f, " is skipped, since it reads `{cause}`"),
            EventKind::State(State::Stopped) => f.write_str(" has stopped"),
            EventKind::Rows(it) => {
                write!(f, " wrote {} rows, and dropped {}", it.rows_written, it.rows_dropped)
            }
            EventKind::Planned { technique, reason } => write!(f, " is refreshed as {technique}: {reason}"),
            EventKind::Reset => f.write_str(" is emptied for a full refresh"),
            EventKind::Warning(text) => write!(f, ": {text}"),
        }
    }
}
