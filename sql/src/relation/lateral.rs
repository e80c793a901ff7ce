//! `LATERAL` joins, whose right side reads the columns of the left.

use datafusion::logical_expr::utils::conjunction;

use super::correlated::{OuterRows, is_correlated, is_row_by_row};
use super::join::join_plans;
use super::{JoinOn, JoinType, Relation, filter};
use crate::resolve::{Clause, Context, Resolver};
use crate::{Error, Result};

impl Relation {
    /// `right` resolves the right side, in a context that has this relation's columns as the outer ones.
    pub(crate) fn join_lateral(
        &self,
        context: &Context,
        right: impl FnOnce(&Context) -> Result<Self>,
        join_type: JoinType,
        on: &JoinOn,
    ) -> Result<Self> {
        let is_inner = matches!(join_type, JoinType::Inner | JoinType::Cross);
        if !(is_inner || join_type == JoinType::Left) || matches!(on, JoinOn::Using(_) | JoinOn::Natural) {
            return Err(Error::analysis(
                "LATERAL takes an inner, cross or left join, without USING or NATURAL",
            ));
        }
        let right = right(&context.correlated_with(&self.0.attributes))?;
        let (outer, inner) = (&self.0.full_plan, &right.0.full_plan);
        if !is_correlated(inner) {
            return self.join_in(context, &right, join_type, on);
        }
        let both = [self.0.attributes.as_slice(), &right.0.attributes].concat();
        let mut resolver = Resolver::new(context, &both, Clause::Row("a join condition"));
        let condition = match on {
            JoinOn::Condition(condition) => Some(resolver.condition(condition)?.value.expr),
            _ => None,
        };
        let plan = if right.0.streaming {
            return Err(Error::unsupported(
                "a LATERAL subquery that reads a stream is not supported; use a join",
            ));
        } else if is_inner && is_row_by_row(inner) {
            condition.into_iter().try_fold(OuterRows::all(context, outer).run(inner)?, filter)?
        } else if self.0.streaming {
            return Err(Error::unsupported(
                "on a stream, LATERAL is not supported in a left join, nor with an aggregate, sort, limit or union; \
                 use a join, or LATERAL VIEW OUTER",
            ));
        } else {
            let rows = OuterRows::distinct(context, outer, inner)?;
            join_plans(
                outer.clone(),
                rows.run(inner)?,
                join_type,
                conjunction(rows.belongs().into_iter().chain(condition)),
            )?
        };
        Self::new(context, plan, both, self.0.streaming)
    }
}
