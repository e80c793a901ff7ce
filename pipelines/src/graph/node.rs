//! One dataset with its flows, and the rules that it keeps whatever its queries are.

use std::time::Duration;

use itertools::Itertools;
use tailrace_engine::catalog::{DEFAULT_FORMAT, Setting};
use tailrace_engine::{Error, Result};
use tailrace_sql::catalog::{Name, NewTable, NewView, OnExisting, Structure};
use tailrace_sql::pipeline::{Changes, DatasetKind, Expectation, Keeper, Purpose, Upkeep};

use crate::cdc;
use crate::definition::{Dataset, Flow, Scope, Source, TRIGGER_INTERVAL, interval};
use crate::folders::GENERATION;

const RESET_ALLOWED: &str = "pipelines.reset.allowed";
/// How Databricks' properties begin that only tune its own upkeep, in lower case.
const TUNING: [&str; 3] = ["pipelines.autooptimize.", "pipelines.cdc.tombstone", "pipelines.channel"];

pub(crate) struct Node {
    /// In full.
    pub(crate) name: Name,
    /// What messages and events call it.
    pub(crate) title: String,
    pub(crate) kind: DatasetKind,
    /// Under the name that the catalog has for it, and with only the columns that were declared.
    pub(crate) table: NewTable,
    pub(crate) is_private: bool,
    pub(crate) expectations: Vec<Expectation>,
    pub(crate) published: Option<NewView>,
    /// A view has just one.
    pub(crate) flows: Vec<NodeFlow>,
    pub(crate) scope: Scope,
    pub(crate) may_reset: bool,
    /// Its own time between two looks for new data, in continuous mode.
    pub(crate) interval: Option<Duration>,
}

pub(crate) struct NodeFlow {
    pub(crate) name: String,
    pub(crate) source: Source,
    /// Whether it is the query in its dataset's own statement.
    pub(crate) is_inline: bool,
    pub(crate) is_once: bool,
    pub(crate) changes: Option<Changes>,
    pub(crate) scope: Scope,
}

impl Node {
    pub(super) fn new(dataset: Dataset, scope: Scope, keeper: &Keeper, home: &Setting) -> Result<Self> {
        let Dataset { declared, source, published } = dataset;
        let (mut table, written) =
            (declared.table.clone(), super::names::without_live(&declared.table.object.name));
        let name = (scope.session.caller().setting().qualify(&written, 3)).ok_or_else(|| {
            Error::invalid(format!("{written} has too many parts for the name of a dataset"))
        })?;
        let is_at_home = home.qualify(&Name::new([name.last()]), 3).as_ref() == Some(&name);
        let is_private = std::mem::take(&mut table.object.is_temporary);
        table.object.on_existing = OnExisting::Fail;
        table.object.name = match keeper {
            Keeper::Pipeline(pipeline) if is_private => {
                beside(&name, &format!("__{}__{}", pipeline.last(), name.last()))
            }
            _ => name.clone(),
        };
        let inline = source.map(|source| NodeFlow {
            name: name.last().to_owned(),
            source,
            is_inline: true,
            is_once: false,
            changes: declared.changes,
            scope: scope.clone(),
        });
        Ok(Self {
            title: if is_at_home { name.last().to_owned() } else { name.to_string() },
            name,
            kind: declared.kind,
            table,
            is_private,
            expectations: declared.expectations,
            published,
            flows: Vec::from_iter(inline),
            scope,
            may_reset: true,
            interval: None,
        })
    }

    pub(super) fn add_flow(&mut self, flow: Flow, scope: Scope) -> Result<()> {
        let Flow { name, is_once, source, changes, .. } = flow;
        let name = name.as_ref().unwrap_or(&self.name).last().to_owned();
        let problem = if self.kind != DatasetKind::StreamingTable {
            format!("the flow `{name}` writes it, but only a streaming table takes flows")
        } else if self.flows.iter().any(|other| other.name == name) {
            format!("two of its flows are called `{name}`; give each a name of its own with CREATE FLOW")
        } else {
            self.flows.push(NodeFlow { name, source, is_inline: false, is_once, changes, scope });
            return Ok(());
        };
        Err(self.locate(Error::invalid(problem)))
    }

    /// Once it has all its flows.
    pub(super) fn finish(&mut self, keeper: &Keeper) -> Result<()> {
        if self.flows.is_empty() {
            return Err(Error::invalid("no flow writes it; give it a query with AS, or add a CREATE FLOW"));
        }
        if let Some(twice) = self.expectations.iter().duplicates_by(|it| it.name.to_lowercase()).next() {
            return Err(Error::invalid(format!(
                "two of its expectations are called `{}`; rename one",
                twice.name
            )));
        }
        self.check_clauses()?;
        cdc::check_flows(&self.flows)?;
        let property = |key: &str| {
            let mut properties = self.table.structure.properties.iter();
            properties.find(|(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, value)| value.to_lowercase())
        };
        let wrong = |_| Error::invalid(format!("'{RESET_ALLOWED}' must be true or false"));
        self.may_reset = property(RESET_ALLOWED).map_or(Ok(true), |text| text.parse()).map_err(wrong)?;
        self.interval = property(TRIGGER_INTERVAL).as_deref().map(interval).transpose()?;
        let upkeep = self.purpose().map(|purpose| Upkeep {
            purpose,
            is_private: self.is_private,
            keeper: keeper.clone(),
        });
        self.table.upkeep = upkeep;
        Ok(())
    }

    fn check_clauses(&self) -> Result<()> {
        let NewTable { structure, format, options, keys, policy, .. } = &self.table;
        if format.as_ref().is_some_and(|it| it != DEFAULT_FORMAT)
            || options.iter().any(|(key, _)| key != "path")
        {
            return Err(Error::unsupported(
                "a dataset is a Delta table, and takes no OPTIONS; remove USING and those",
            ));
        }
        structure.properties.keys().try_for_each(|key| check_property(key))?;
        let is_bare = Structure { columns: Vec::new(), ..structure.clone() } == Structure::default();
        let has_rules =
            !(self.expectations.is_empty() && options.is_empty() && keys.is_empty() && policy.is_empty());
        if self.kind == DatasetKind::View && (has_rules || !is_bare) {
            return Err(Error::unsupported(
                "a view stores no rows, so it takes no expectation, rule or property; put those on a table that reads it",
            ));
        }
        Ok(())
    }

    /// `None` for a view.
    pub(crate) fn purpose(&self) -> Option<Purpose> {
        match self.kind {
            DatasetKind::StreamingTable if self.changes().is_some() => Some(Purpose::Changes),
            DatasetKind::StreamingTable => Some(Purpose::Appends),
            DatasetKind::MaterializedView => Some(Purpose::View),
            _ => None,
        }
    }

    /// How its change events are applied, on which all its flows agree.
    pub(crate) fn changes(&self) -> Option<&Changes> {
        self.flows.first()?.changes.as_ref()
    }

    pub(crate) fn is_temporary_view(&self) -> bool {
        self.kind == DatasetKind::View && self.is_private
    }

    /// The error, and which dataset it is about.
    pub(crate) fn locate(&self, error: Error) -> Error {
        let file = self.scope.file.iter().map(|file| format!(" in {file}")).join("");
        error.context(format_args!("{} `{}`{file}", self.kind, self.title))
    }
}

impl NodeFlow {
    pub(crate) fn locate(&self, error: Error) -> Error {
        if self.is_inline { error } else { error.context(format_args!("flow `{}`", self.name)) }
    }
}

/// A misspelled property could leave a table open to a full refresh.
fn check_property(key: &str) -> Result<()> {
    match key.to_lowercase().as_str() {
        GENERATION => Err(Error::invalid(format!("the property '{key}' is set by its updates; remove it"))),
        RESET_ALLOWED | TRIGGER_INTERVAL => Ok(()),
        lower if TUNING.iter().any(|start| lower.starts_with(start)) => {
            tracing::warn!("the property '{key}' has no effect");
            Ok(())
        }
        lower if lower.starts_with("pipelines.") => Err(Error::unsupported(format!(
            "the property '{key}' is not supported; a dataset's own are '{RESET_ALLOWED}' and '{TRIGGER_INTERVAL}'"
        ))),
        _ => Ok(()),
    }
}

/// Another name in the same schema.
pub(crate) fn beside(name: &Name, last: &str) -> Name {
    Name::new(name.parts().iter().take(2).map(String::as_str).chain([last]))
}
