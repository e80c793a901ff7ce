//! What SQL says of streaming tables, materialized views and their flows.

mod script;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use script::Script;

use crate::Query;
use crate::catalog::{Name, NewTable};

/// A statement about a dataset.
#[derive(Debug, Clone)]
pub enum DatasetStatement {
    /// `CREATE STREAMING TABLE`, `MATERIALIZED VIEW` or `LIVE VIEW`, and the statement's text.
    Create(Box<NewDataset>, String),
    /// `CREATE FLOW`, or `APPLY CHANGES`.
    Flow(Box<NewFlow>),
    /// `REFRESH`.
    Refresh {
        /// The dataset.
        name: Name,
        /// Whether it starts afresh.
        is_full: bool,
    },
    /// `ALTER ... ADD`, `ALTER` or `DROP SCHEDULE`.
    Reschedule(Name, Option<Schedule>),
    /// `EXPLAIN`, and a `CREATE` or a `REFRESH`.
    Explain(Box<DatasetStatement>),
}

/// The sorts of dataset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum DatasetKind {
    /// A table to which flows add each row once.
    StreamingTable,
    /// A table that equals its query.
    MaterializedView,
    /// A query with a name, which stores nothing.
    View,
}

impl fmt::Display for DatasetKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::StreamingTable => "streaming table",
            Self::MaterializedView => "materialized view",
            Self::View => "view",
        })
    }
}

/// The declaration of a dataset.
#[derive(Debug, Clone)]
pub struct NewDataset {
    /// What it is.
    pub kind: DatasetKind,
    /// It is temporary if only its pipeline may see it. A column's type is empty if the query is to give it.
    pub table: NewTable,
    /// What its rows should be like.
    pub expectations: Vec<Expectation>,
    /// When it is refreshed, if it stands alone.
    pub schedule: Option<Schedule>,
    /// What follows `FLOW AUTO CDC`, in which case the table's query is the source.
    pub changes: Option<Changes>,
}

/// The declaration of a flow.
#[derive(Debug, Clone)]
pub struct NewFlow {
    /// Without one, it has its target's.
    pub name: Option<Name>,
    /// The streaming table that it writes.
    pub target: Name,
    /// Whether it runs only once.
    pub is_once: bool,
    /// Its rows.
    pub query: Query,
    /// How those are applied, unless they are appended.
    pub changes: Option<Changes>,
}

/// `CONSTRAINT name EXPECT (condition)`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Expectation {
    /// The name under which it is counted.
    pub name: String,
    /// As SQL.
    pub condition: String,
    /// What becomes of a row for which that is false or null.
    pub on_violation: OnViolation,
}

/// What becomes of a row that fails an expectation. It is counted in any case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnViolation {
    /// It is written.
    Warn,
    /// It is left out.
    DropRow,
    /// Its flow fails, and writes nothing of its batch.
    FailUpdate,
}

/// The clauses of `AUTO CDC`. Expressions are SQL.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Changes {
    /// `KEYS`.
    pub keys: Vec<String>,
    /// `SEQUENCE BY`.
    pub sequence: String,
    /// `WHERE`.
    pub filter: Option<String>,
    /// `APPLY AS DELETE WHEN`.
    pub delete_when: Option<String>,
    /// `APPLY AS TRUNCATE WHEN`.
    pub truncate_when: Option<String>,
    /// `COLUMNS`.
    pub columns: Selection,
    /// The columns of `IGNORE NULL UPDATES`.
    pub ignores_nulls: Option<Selection>,
    /// For SCD type 2, the columns of `TRACK HISTORY`.
    pub history: Option<Selection>,
}

/// Some columns.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Selection {
    /// `* EXCEPT (...)`.
    AllBut(Vec<String>),
    /// A list.
    Only(Vec<String>),
}

impl Default for Selection {
    fn default() -> Self {
        Self::AllBut(Vec::new())
    }
}

/// When a dataset that stands alone is refreshed. Catalogs store this.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    /// `SCHEDULE EVERY`.
    Every {
        /// The time from one start to the next.
        micros: i64,
    },
    /// `SCHEDULE CRON`.
    Cron {
        /// In Quartz's syntax.
        expression: String,
        /// What follows `AT TIME ZONE`.
        time_zone: Option<String>,
    },
    /// `TRIGGER ON UPDATE`.
    OnUpdate {
        /// What follows `AT MOST EVERY`.
        pause_micros: i64,
    },
}

/// Who keeps a table up to date, and how. Catalogs store this.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upkeep {
    /// What the table is for.
    pub purpose: Purpose,
    /// Whether only those who manage it may see it.
    pub is_private: bool,
    /// Where its definition is.
    pub keeper: Keeper,
}

/// What a table that is kept up to date is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// A streaming table of append flows, which users may write too.
    Appends,
    /// A streaming table of `AUTO CDC` flows.
    Changes,
    /// A materialized view.
    View,
    /// A pipeline's event log.
    Events,
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Appends => "a streaming table",
            Self::Changes => "the target of AUTO CDC",
            Self::View => "a materialized view",
            Self::Events => "an event log",
        })
    }
}

/// Where the definition of a dataset is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keeper {
    /// In a pipeline: its catalog, its schema and its own name.
    Pipeline(Name),
    /// Here, since it stands alone.
    Statement {
        /// The statement that made it.
        text: String,
        /// When it is refreshed, other than by hand.
        schedule: Option<Schedule>,
    },
}
