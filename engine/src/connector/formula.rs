//! SQL that a sink works out for each row that it writes.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::{Optimizer, OptimizerContext};
use tailrace_sql::functions::expr;

use crate::operators::{Evaluator, Expressions};
use crate::{Error, Result, Session};

/// An expression over one row, such as a table's `CHECK` constraint, ready to run on any thread.
pub struct Formula(Evaluator);

impl Formula {
    /// `sql` over rows of `schema`, cast to `sql_type`. It must give the same value whenever it gets the same row.
    pub fn new(session: &Session, schema: &SchemaRef, sql: &str, sql_type: &str) -> Result<Self> {
        let rows = session.create_data_frame(Arc::clone(schema), Vec::new())?.into_relation();
        let rows = rows.under(session.impersonal_dialect());
        let values = rows.select(vec![expr(sql).cast(sql_type)])?;
        let simplifier = Optimizer::with_rules(vec![Arc::new(SimplifyExpressions::new())]);
        let evaluator =
            match simplifier.optimize(values.plan().clone(), &OptimizerContext::new(), |_, _| {})? {
                LogicalPlan::Projection(it) if it.input.schema() == rows.plan().schema() => {
                    Expressions::new(it.expr, it.input.schema())?.unvarying()
                }
                _ => None,
            };
        evaluator.map(Self).ok_or_else(|| {
            Error::invalid(format!(
                "{sql} depends on more than its row; use no aggregate, clock or random number"
            ))
        })
    }

    /// Its value for each row.
    pub fn evaluate(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        self.0.columns(rows)?.pop().ok_or_else(|| Error::internal("a formula has no expression"))
    }
}
