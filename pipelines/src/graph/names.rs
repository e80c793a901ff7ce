//! What the names of a pipeline's datasets mean in its queries.

use std::sync::Arc;

use tailrace_engine::catalog::Caller;
use tailrace_engine::connector::Location;
use tailrace_engine::datasets::{Overlaid, Overlay, Reading};
use tailrace_engine::{DataFrame, Result, Session};
use tailrace_sql::catalog::Name;

use super::{Node, columns};
use crate::definition::Scope;

/// The schema by which older pipelines name their own datasets.
const LIVE: &str = "live";

/// The names while an update runs. A view is resolved anew for each use.
pub(crate) struct Names(pub(crate) Arc<[Node]>);

pub(super) fn without_live(name: &Name) -> Name {
    match name.parts() {
        [schema, own] if schema == LIVE => Name::new([own]),
        _ => name.clone(),
    }
}

/// The dataset that a name means to the caller. Stored SQL sees only those that the catalog shows.
pub(super) fn find(nodes: &[Node], caller: Caller<'_>, name: &Name) -> Option<usize> {
    let is_own = caller.origin().is_none();
    let name = if is_own { without_live(name) } else { name.clone() };
    let (full, visible) = (caller.setting().qualify(&name, 3), |node: &Node| is_own || !node.is_private);
    let is_view = |node: &Node| node.is_temporary_view() && name.bare() == Some(node.name.last());
    (nodes.iter().position(|node| visible(node) && Some(&node.name) == full.as_ref()))
        .or_else(|| nodes.iter().position(|node| visible(node) && is_view(node)))
}

/// A session in which one query is resolved. Streams keep the schemas that they infer in `schemas`.
pub(crate) fn session_for(
    scope: &Scope,
    names: &Arc<impl Overlay + 'static>,
    schemas: Option<&Location>,
) -> Session {
    let (session, names) = (scope.session.caller().fork(), Arc::downgrade(names));
    session.caller().overlay(names);
    session.caller().keep_schemas(schemas.map(Location::to_string));
    session
}

/// The rows of a view, under the settings of its own statement.
pub(super) fn view_rows(view: &Node, session: &Session) -> Result<DataFrame> {
    columns::named(view, &view.flows[0], view.flows[0].source.rows(session)?)
}

impl Overlay for Names {
    fn table(&self, caller: Caller<'_>, name: &Name, _: Reading) -> Result<Overlaid> {
        match find(&self.0, caller, name).map(|found| &self.0[found]) {
            Some(view) if view.is_temporary_view() => {
                view_rows(view, &view.scope.session.caller().fork_within(caller, &view.title))
                    .map(Overlaid::Rows)
            }
            Some(node) => Ok(Overlaid::Name(node.table.object.name.clone())),
            None => Ok(Overlaid::Name(name.clone())),
        }
    }
}
