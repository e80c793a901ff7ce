//! Joins.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{self as df, Expr, Join, JoinConstraint, LogicalPlan};

use super::{Outputs, Relation, fields_of, project};
use crate::library::conditional::first_not_null;
use crate::resolve::{Attribute, Clause, Context, Resolver, check_placement, coerce, find_column, same_name};
use crate::{Column, Error, Result};

/// Which rows a join keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JoinType {
    /// The pairs that match.
    Inner,
    /// The pairs that match, and the left rows that have no match.
    Left,
    /// The pairs that match, and the right rows that have no match.
    Right,
    /// The pairs that match, and all rows that have no match.
    Full,
    /// The left rows that have a match.
    LeftSemi,
    /// The left rows that have no match.
    LeftAnti,
    /// Every pair.
    Cross,
}

/// When two rows match.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum JoinOn {
    /// When this is true of them.
    Condition(Column),
    /// When they are equal in these columns, which then appear once, and first.
    Using(Vec<String>),
    /// [`Using`](Self::Using) every name that both sides have.
    Natural,
    /// Always.
    None,
}

impl Relation {
    /// Joins with `right`. Give the sides an [`alias`](Self::alias) to tell apart columns of one name.
    pub fn join(&self, right: &Self, join_type: JoinType, on: JoinOn) -> Result<Self> {
        let context = self.context();
        self.join_in(&context, &right.adopted(&context)?, join_type, &on)
    }

    pub(crate) fn join_in(
        &self,
        context: &Context,
        right: &Self,
        join_type: JoinType,
        on: &JoinOn,
    ) -> Result<Self> {
        let both = [self.0.attributes.as_slice(), &right.0.attributes].concat();
        let condition = match on {
            JoinOn::Using(names) => return self.join_using(context, right, join_type, names),
            JoinOn::Natural => {
                let shared =
                    self.visible().filter(|left| right.visible().any(|it| same_name(&it.name, &left.name)));
                let names: Vec<String> = shared.map(|attribute| attribute.name.clone()).collect();
                return self.join_using(context, right, join_type, &names);
            }
            JoinOn::Condition(condition) => Some(
                Resolver::new(context, &both, Clause::Row("a join condition"))
                    .condition(condition)?
                    .value
                    .expr,
            ),
            JoinOn::None => None,
        };
        let attributes = if keeps_only_left(join_type) { self.0.attributes.clone() } else { both };
        let plan = self.join_plan(right, join_type, condition)?;
        Self::new(context, plan, attributes, self.0.streaming || right.0.streaming)
    }

    fn join_using(
        &self,
        context: &Context,
        right: &Self,
        join_type: JoinType,
        names: &[String],
    ) -> Result<Self> {
        let (mut keys, mut equalities) = (Vec::new(), Vec::new());
        let mut rest = self.0.attributes.clone();
        if !keeps_only_left(join_type) {
            rest.extend(right.0.attributes.iter().cloned());
        }
        let mut merged = Outputs::over(context, &[]);
        for name in names {
            let key = |side: &Self, which| {
                find_column(&side.0.attributes, name).cloned().map_err(|error| error.with_note(which))
            };
            let (left, right) = (key(self, "on the left of USING")?, key(right, "on the right of USING")?);
            if !rest.iter().any(|it| it.field == left.field && !it.hidden) {
                return Err(Error::analysis(format!("USING names `{name}` twice")));
            }
            let (pair, _) =
                coerce::unify(&format!("USING ({name})"), vec![left.value(), right.value()], context.zone())?;
            equalities.push(pair[0].clone().comparable()?.expr.eq(pair[1].clone().comparable()?.expr));
            rest.iter_mut()
                .filter(|it| [&left.field, &right.field].contains(&&it.field))
                .for_each(|it| it.hidden = true);
            let shown: Attribute = match join_type {
                JoinType::Full => {
                    merged.push(&left.name, None, first_not_null(pair)?)?;
                    merged.attributes.remove(0)
                }
                JoinType::Right => right,
                _ => left,
            };
            rest.retain(|attribute| attribute.field != shown.field);
            keys.push(shown);
        }
        let joined = self.join_plan(right, join_type, conjunction(equalities))?;
        let exprs = fields_of(&joined).into_iter().chain(merged.exprs).collect();
        keys.extend(rest);
        Self::new(context, project(joined, exprs)?, keys, self.0.streaming || right.0.streaming)
    }

    pub(super) fn join_plan(
        &self,
        right: &Self,
        join_type: JoinType,
        condition: Option<Expr>,
    ) -> Result<LogicalPlan> {
        join_plans(self.0.full_plan.clone(), right.0.full_plan.clone(), join_type, condition)
    }
}

pub(super) fn join_plans(
    left: LogicalPlan,
    right: LogicalPlan,
    join_type: JoinType,
    condition: Option<Expr>,
) -> Result<LogicalPlan> {
    condition.iter().try_for_each(|condition| check_placement(condition, false))?;
    let join_type = match join_type {
        JoinType::Inner | JoinType::Cross => df::JoinType::Inner,
        JoinType::Left => df::JoinType::Left,
        JoinType::Right => df::JoinType::Right,
        JoinType::Full => df::JoinType::Full,
        JoinType::LeftSemi => df::JoinType::LeftSemi,
        JoinType::LeftAnti => df::JoinType::LeftAnti,
    };
    // DataFusion takes a join with no condition for a cross join, whatever its type.
    let condition = condition.or_else(|| (join_type != df::JoinType::Inner).then(|| df::lit(true)));
    let (left, right) = (Arc::new(left), Arc::new(right));
    let (constraint, nulls) = (JoinConstraint::On, NullEquality::NullEqualsNothing);
    Ok(LogicalPlan::Join(Join::try_new(
        left,
        right,
        Vec::new(),
        condition,
        join_type,
        constraint,
        nulls,
        false,
    )?))
}

fn keeps_only_left(join_type: JoinType) -> bool {
    matches!(join_type, JoinType::LeftSemi | JoinType::LeftAnti)
}
