//! A pipeline's datasets with their flows, checked and put in order.

pub(crate) mod columns;
mod names;
mod node;
mod resolve;

use std::sync::Arc;

use itertools::Itertools;
use tailrace_engine::{Error, Result, Session};
use tailrace_sql::catalog::Name;
use tailrace_sql::pipeline::{DatasetKind, Keeper};

pub(crate) use names::{Names, session_for};
pub(crate) use node::{Node, NodeFlow, beside};
pub(crate) use resolve::Plan;

use crate::definition::Declarations;

/// Its names are known, and its queries not yet resolved.
pub(crate) struct Graph {
    pub(crate) keeper: Keeper,
    pub(crate) session: Session,
    pub(crate) nodes: Arc<[Node]>,
    pub(crate) rejects_table: Option<String>,
    pub(crate) is_stored: bool,
}

/// A dataset, as [`Pipeline::validate`](crate::Pipeline::validate) finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outline {
    /// Its name, with its schema unless that is the pipeline's. Events use the same.
    pub name: String,
    /// What it is.
    pub kind: DatasetKind,
    /// Its name in the catalog, as SQL, unless it stores nothing.
    pub table: Option<String>,
    /// The names of its flows.
    pub flows: Vec<String>,
    /// The datasets that it reads.
    pub reads: Vec<String>,
    /// The other tables that it reads by name.
    pub sources: Vec<String>,
}

impl Graph {
    pub(crate) fn of(declarations: Declarations) -> Result<Self> {
        let Declarations { keeper, session, datasets, flows, rejects_table, is_stored } = declarations;
        let home = session.caller().setting();
        let nodes = datasets.into_iter().map(|(dataset, scope)| Node::new(dataset, scope, &keeper, &home));
        let mut nodes = nodes.collect::<Result<Vec<_>>>()?;
        if nodes.is_empty() {
            return Err(Error::invalid(
                "the pipeline has no dataset; declare a streaming table or a materialized view",
            ));
        }
        if let Some(twice) = nodes.iter().duplicates_by(|node| &node.name).next() {
            return Err(twice.locate(Error::invalid("another dataset has this name; rename one")));
        }
        for (flow, scope) in flows {
            let Some(target) = names::find(&nodes, scope.session.caller(), &flow.target) else {
                let error = Error::invalid(format!(
                    "a flow writes `{0}`, which the pipeline does not declare; add CREATE OR REFRESH STREAMING TABLE {0}",
                    flow.target
                ));
                return Err(scope.file.iter().fold(error, Error::context));
            };
            nodes[target].add_flow(flow, scope)?;
        }
        nodes.iter_mut().try_for_each(|node| node.finish(&keeper).map_err(|error| node.locate(error)))?;
        Ok(Self { keeper, session, nodes: nodes.into(), rejects_table, is_stored })
    }

    /// The dataset that a user names.
    pub(crate) fn named(&self, name: &str) -> Result<usize> {
        names::find(&self.nodes, self.session.caller(), &Name::parse(name)?).ok_or_else(|| {
            let known = self.nodes.iter().map(|node| node.title.as_str());
            let hint = tailrace_sql::nearest(name, known).map(|it| format!("; did you mean `{it}`?"));
            Error::invalid(format!("the pipeline has no dataset `{name}`{}", hint.unwrap_or_default()))
        })
    }
}
