//! Resolves calls of aggregates, with their `WITHIN GROUP` and `FILTER`.

use datafusion::logical_expr::Expr;

use super::calls::Parts;
use super::found::register;
use super::{Clause, Label, Resolved, Resolver, Typed};
use crate::library::aggregate::Aggregation;
use crate::library::{Build, Call};
use crate::{Error, Result};

impl Resolver<'_> {
    pub(super) fn aggregate(&mut self, parts: &Parts) -> Result<Resolved> {
        let allowed = [Clause::Select, Clause::Having, Clause::Qualify, Clause::OrderBy];
        self.require_clause(&allowed, &format!("the aggregate {}", parts.name))?;
        let (Aggregation { function, data_type, .. }, label) =
            self.within(Clause::Aggregate, |resolver| resolver.aggregation(parts))?;
        let fresh = || self.context.fresh_field(&label.meaning);
        let field = register(&mut self.found.aggregates, Expr::AggregateFunction(function), fresh);
        Ok(Resolved::new(Typed::column(&field, data_type), label))
    }

    pub(super) fn aggregation(&mut self, parts: &Parts) -> Result<(Aggregation, Label)> {
        let Build::Aggregate(build) = parts.function.build else {
            return Err(Error::analysis(format!("{} is not an aggregate", parts.name)));
        };
        let (mut call, label) = self.arguments(parts)?;
        let mut label = self.within_group(parts, &mut call, label)?;
        let mut aggregation = build(call)?;
        if let Some(condition) = parts.filter {
            let condition = self.condition(condition)?;
            label = Label::compose([&label, &condition.label], |parts| {
                format!("{} FILTER (WHERE {})", parts[0], parts[1])
            });
            aggregation.function.params.filter = Some(Box::new(condition.value.expr));
        }
        Ok((aggregation, label))
    }

    /// Adds the sort keys, if there are any, to the call and to its label.
    fn within_group(&mut self, parts: &Parts, call: &mut Call, label: Label) -> Result<Label> {
        let Some(spell_order) = parts.function.within_group.filter(|_| !parts.within_group.is_empty()) else {
            return Ok(label);
        };
        let mut labels = vec![label];
        for key in parts.within_group {
            let (key, order) = key.sort_order();
            let Resolved { value, label, .. } = self.resolve(key)?;
            value.require_plain_type()?;
            labels.push(Label::compose([&label], |parts| format!("{}{}", parts[0], spell_order(order))));
            call.within_group.push((value, order));
        }
        Ok(Label::compose(&labels, |parts| {
            format!("{} WITHIN GROUP (ORDER BY {})", parts[0], parts[1..].join(", "))
        }))
    }
}
