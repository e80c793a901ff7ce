//! The queries of a `WITH` clause.

use super::{Body, Query, QueryParts};
use crate::relation::{Relation, SetOperator};
use crate::resolve::Context;
use crate::{Error, Result};

/// A query that `WITH` names.
#[derive(Debug)]
pub(crate) struct View {
    pub(crate) name: String,
    pub(crate) columns: Vec<String>,
    pub(crate) query: Query,
    /// Set if it is recursive.
    pub(crate) max_levels: Option<i32>,
}

impl View {
    pub(super) fn relation(&self, context: &Context) -> Result<Relation> {
        match self.max_levels {
            Some(max_levels) => self.recursive(context, max_levels),
            None => self.query.relation(context)?.renamed(context, &self.columns),
        }
    }

    fn recursive(&self, context: &Context, max_levels: i32) -> Result<Relation> {
        let Self { name, columns, query, .. } = self;
        let QueryParts { views, body, order, steps, .. } = &*query.0;
        let is_bare = views.is_empty() && order.is_empty() && steps.is_empty();
        let not_a_union = || Error::analysis(format!("`{name}` reads itself, so it must be a UNION ALL"));
        let Body::Set(first, rest) = body else { return Err(not_a_union()) };
        match rest.as_slice() {
            [(SetOperator::UnionAll, Body::Select { from, filter, select })] if is_bare => {
                let anchor = first.relation(context, &[])?.renamed(context, columns)?;
                anchor.recurse(context, name, max_levels, |it| Body::input(it, from, filter.as_ref()), select)
            }
            [.., (SetOperator::UnionAll, _)] => Err(Error::unsupported(
                "recursion is supported only in the form `query UNION ALL SELECT ...`",
            )),
            _ => Err(not_a_union()),
        }
    }
}
