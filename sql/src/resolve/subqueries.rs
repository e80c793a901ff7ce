//! Subqueries inside expressions. DataFusion's optimiser turns them into joins.

use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};
use datafusion::common::Spans;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, Projection, Subquery, SubqueryAlias};

use super::{Context, Label, Resolved, Resolver, Typed, coerce};
use crate::column::{Column, SubqueryKind};
use crate::functions::{call, col, count, first, lit, when};
use crate::relation::Select;
use crate::{Error, Query, Relation, Result, types};

/// `(a, b) IN (...)` compares structs whose fields have names that start so.
const ROW_FIELD: &str = "in column ";

/// The columns of an `IN` over several. Unlike the fields of other structs, two nulls among them are not equal.
pub(crate) fn row_fields(test: &InSubquery) -> Option<&Fields> {
    match test.subquery.subquery.schema().field(0).data_type() {
        DataType::Struct(fields) if fields.iter().all(|field| field.name().starts_with(ROW_FIELD)) => {
            Some(fields)
        }
        _ => None,
    }
}

/// Refuses `IN` and `EXISTS` subqueries where DataFusion cannot run them, or where it would take
/// a null result of `IN` for false and that would show.
pub(crate) fn check_placement(expr: &Expr, is_filter: bool) -> Result<()> {
    let is_plain_in =
        |expr: &Expr| matches!(expr, Expr::InSubquery(test) if test.subquery.outer_ref_columns.is_empty());
    let is_row_test = |expr: &Expr| matches!(expr, Expr::InSubquery(test) if row_fields(test).is_some());
    let is_filter = is_filter && !expr.exists(|expr| Ok(is_row_test(expr)))?;
    let is_sound_term = |term: &&Expr| match term {
        Expr::Not(test) => is_filter && is_plain_in(test),
        _ => is_filter && matches!(term, Expr::InSubquery(_)),
    };
    let is_misplaced =
        |expr: &Expr| matches!(expr, Expr::InSubquery(_)) || (!is_filter && matches!(expr, Expr::Exists(_)));
    let terms = split_conjunction(expr).into_iter().filter(|term| !is_sound_term(term));
    for alternative in terms.flat_map(|term| split_binary(term, Operator::Or)).flat_map(split_conjunction) {
        if !(is_filter && is_plain_in(alternative)) && alternative.exists(|expr| Ok(is_misplaced(expr)))? {
            return Err(Error::unsupported(
                "IN or EXISTS with a subquery is not supported in this place; use it in WHERE or the select list, or use a join",
            ));
        }
    }
    Ok(())
}

impl Resolver<'_> {
    pub(super) fn subquery(
        &mut self,
        kind: SubqueryKind,
        query: &Query,
        sought: Option<&Column>,
    ) -> Result<Resolved> {
        if !self.variables.is_empty() {
            return Err(Error::analysis("a subquery cannot stand inside a lambda"));
        }
        let sought = sought.map(|sought| self.resolve(sought)).transpose()?;
        let context = self.context.correlated_with(self.attributes);
        let relation = query.relation(&context)?;
        self.subquery_test(&context, kind, relation, sought)
    }

    fn subquery_test(
        &self,
        context: &Context,
        kind: SubqueryKind,
        mut relation: Relation,
        sought: Option<Resolved>,
    ) -> Result<Resolved> {
        if relation.is_streaming() {
            return Err(Error::unsupported("a subquery in an expression cannot read a stream; use a join"));
        }
        let subquery = |relation: &Relation| Subquery {
            subquery: Arc::new(relation.plan().clone()),
            outer_ref_columns: relation.plan().all_out_ref_exprs(),
            spans: Spans::new(),
        };
        if kind == SubqueryKind::Exists {
            let value = Typed::boolean(Expr::Exists(Exists::new(subquery(&relation), false)));
            return Ok(Resolved::new(value, Label::new("exists()")));
        }
        let schema = relation.schema();
        let expected = match sought.as_ref().map(|sought| &sought.value.data_type) {
            Some(DataType::Struct(fields)) if schema.fields().len() > 1 => fields.len(),
            _ => 1,
        };
        if schema.fields().len() != expected {
            let expected = if expected == 1 { "one column".into() } else { format!("{expected} columns") };
            return Err(Error::analysis(format!(
                "this subquery must give {expected}, not {}",
                schema.fields().len()
            )));
        }
        let field = schema.field(0);
        let Some(sought) = sought else {
            if relation.plan().all_out_ref_exprs().is_empty()
                && relation.plan().max_rows().is_none_or(|rows| rows > 1)
            {
                relation = only_row(&relation)?.adopted(context)?;
            }
            let value = Typed::new(Expr::ScalarSubquery(subquery(&relation)), field.data_type().clone());
            let value = value.with_units(super::IntervalFields::of_column(field));
            return Ok(Resolved::new(value, Label::new("scalarsubquery()")));
        };
        let common = match &sought.value.data_type {
            DataType::Struct(own) if expected > 1 => {
                let items = vec![call("struct", [col("*")])];
                relation = relation.evaluate(context, &Select { items, ..Select::default() }, &[])?;
                row_type(own, schema.fields())?
            }
            own => coerce::common_type("IN", [own, field.data_type()])?,
        };
        relation =
            relation.map_columns(context, |_, value| value.cast(&common, context.zone())?.comparable())?;
        let value = sought.value.cast(&common, context.zone())?.comparable()?;
        let mut list = subquery(&relation);
        if list.subquery.head_output_expr()?.is_none() {
            // DataFusion finds the column only in some kinds of step, and VALUES is not one.
            let schema = list.subquery.schema().clone();
            list.subquery =
                Arc::new(LogicalPlan::Projection(Projection::new_from_schema(list.subquery, schema)));
        }
        if list.outer_ref_columns.is_empty() {
            // DataFusion's rewrite of IN under OR needs the column to have a qualifier.
            list.subquery =
                Arc::new(LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(list.subquery, "list")?));
        }
        let test = Expr::InSubquery(InSubquery::new(Box::new(value.expr), list, false));
        let label = Label::compose([&sought.label], |parts| format!("({} IN (listquery()))", parts[0]));
        Ok(Resolved::new(Typed::boolean(test), label))
    }
}

fn row_type(sought: &Fields, listed: &Fields) -> Result<DataType> {
    let fields = sought.iter().zip(listed).enumerate().map(|(index, (sought, listed))| {
        Ok((
            format!("{ROW_FIELD}{index}"),
            coerce::common_type("IN", [sought.data_type(), listed.data_type()])?,
        ))
    });
    Ok(types::struct_of(fields.collect::<Result<Vec<_>>>()?))
}

/// The one value of a subquery, or a failure if it has more. As a join, it would repeat the outer row for each.
fn only_row(subquery: &Relation) -> Result<Relation> {
    let too_many = call(
        "raise_error",
        [lit("a subquery that stands for one value gave more than one row; aggregate it, or add LIMIT 1")],
    );
    let value = first(crate::Column::leaf(crate::column::Kind::Index(0)));
    subquery.select(vec![when(count(lit(1)).gt(lit(1)), too_many).otherwise(value)])
}
