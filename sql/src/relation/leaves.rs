//! Relations with no input: tables, `VALUES` and `range()`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::TableProvider;
use datafusion::common::{DFSchema, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::functions_table::generate_series::{GenSeriesArgs, GenerateSeriesTable};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Values};

use super::{Relation, fields_of, project};
use crate::library::kernel;
use crate::resolve::{Attribute, Clause, Context, IntervalFields, Resolver, Typed, coerce};
use crate::{Column, Dialect, Error, Result, types};

impl Relation {
    /// All the rows of `table`, whose columns can be qualified by `name`.
    pub fn scan(
        name: &str,
        table: Arc<dyn TableProvider>,
        streaming: bool,
        dialect: &Dialect,
    ) -> Result<Self> {
        Self::scan_in(&Context::new(dialect, None), name, table, streaming)
    }

    /// The same rows with the last `count` columns as metadata: each can be named, but is no part of `*`.
    pub fn with_metadata_columns(&self, count: usize) -> Result<Self> {
        let mut attributes = self.0.attributes.clone();
        attributes.iter_mut().rev().take(count).for_each(|it| (it.hidden, it.is_metadata) = (true, true));
        Self::new(&self.context(), self.0.full_plan.clone(), attributes, self.0.streaming)
    }

    /// Named expressions over a plan that was made of parts of this relation's.
    pub fn rearranged(&self, plan: LogicalPlan, columns: Vec<(String, Expr)>) -> Result<Self> {
        let (context, mut exprs, mut attributes) = (self.context(), Vec::new(), Vec::new());
        for (name, expr) in columns {
            let attribute = Attribute::new(&name, context.fresh_field(&name), expr.get_type(plan.schema())?);
            exprs.push(expr.unalias().alias(&attribute.field));
            attributes.push(attribute);
        }
        Self::new(&context, project(plan, exprs)?, attributes, false)
    }

    pub(super) fn scan_in(
        context: &Context,
        name: &str,
        table: Arc<dyn TableProvider>,
        streaming: bool,
    ) -> Result<Self> {
        let scan =
            LogicalPlanBuilder::scan(TableReference::bare(name), provider_as_source(table), None)?.build()?;
        let (mut exprs, mut attributes) = (Vec::new(), Vec::new());
        for (expr, field) in fields_of(&scan).into_iter().zip(scan.schema().fields()) {
            let value = in_canonical_type(Typed::new(expr, field.data_type().clone()))?;
            let attribute = Attribute::new(field.name(), context.fresh_field(field.name()), value.data_type);
            let narrow_interval = IntervalFields::of_column(field);
            exprs.push(value.expr.alias(&attribute.field));
            attributes.push(Attribute { qualifier: Some(name.to_owned()), narrow_interval, ..attribute });
        }
        Self::new(context, project(scan, exprs)?, attributes, streaming)
    }

    /// The input of a `SELECT` with no `FROM`.
    pub(crate) fn one_row(context: &Context) -> Result<Self> {
        Self::new(context, LogicalPlanBuilder::empty(true).build()?, Vec::new(), false)
    }

    pub(crate) fn values(context: &Context, rows: &[Vec<Column>]) -> Result<Self> {
        let width = rows.first().map_or(0, Vec::len);
        if let Some(index) = rows.iter().position(|row| row.len() != width) {
            let (number, values) = (index + 1, rows[index].len());
            return Err(Error::analysis(format!(
                "row {number} of VALUES has {values} values, but the first has {width}"
            )));
        }
        let mut resolver = Resolver::new(context, &[], Clause::Row("VALUES"));
        let mut values: Vec<Vec<Expr>> = vec![Vec::new(); rows.len()];
        let mut attributes = Vec::new();
        for index in 0..width {
            let name = format!("col{}", index + 1);
            let cells =
                rows.iter().map(|row| Ok(resolver.resolve(&row[index])?.value)).collect::<Result<_>>()?;
            let (cells, data_type) =
                coerce::unify(&format!("column {} of VALUES", index + 1), cells, context.zone())?;
            let narrow_interval = coerce::common_units(&cells);
            for (row, cell) in values.iter_mut().zip(cells) {
                row.push(cell.expr);
            }
            attributes.push(Attribute {
                narrow_interval,
                ..Attribute::new(&name, context.fresh_field(&name), data_type)
            });
        }
        let fields: Vec<Field> =
            attributes.iter().map(|it| Field::new(&it.field, it.data_type.clone(), true)).collect();
        let schema = Arc::new(DFSchema::try_from(Schema::new(fields))?);
        Self::new(context, LogicalPlan::Values(Values { schema, values }), attributes, false)
    }

    /// `range(end)` or `range(start, end[, step[, partitions]])`.
    pub(crate) fn range(context: &Context, arguments: &[Column]) -> Result<Self> {
        let mut resolver = Resolver::new(context, &[], Clause::Row("range()"));
        let numbers = arguments.iter().map(|argument| resolver.resolve(argument)?.value.constant_integer());
        let (start, end, step) = match numbers.collect::<Result<Option<Vec<i64>>>>()?.as_deref() {
            Some(&[end]) => (0, end, 1),
            Some(&[start, end]) => (start, end, 1),
            Some(&[start, end, step] | &[start, end, step, _]) if step != 0 => (start, end, step),
            _ => {
                return Err(Error::analysis(
                    "range takes (end) or (start, end[, step]): whole numbers, step not 0",
                ));
            }
        };
        let schema = Arc::new(Schema::new(vec![Field::new("id", DataType::Int64, false)]));
        let series = GenSeriesArgs::Int64Args { start, end, step, include_end: false, name: "range" };
        Self::scan_in(context, "range", Arc::new(GenerateSeriesTable::new(schema, series)), false)
    }
}

fn in_canonical_type(value: Typed) -> Result<Typed> {
    let canonical = types::canonical_type(&value.data_type)?;
    if canonical == value.data_type {
        return Ok(value);
    }
    Ok(kernel::call("conform", vec![value], canonical, |arguments| {
        types::conform(&arguments.array(0)?, arguments.result_type())
    }))
}
