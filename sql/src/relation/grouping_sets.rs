//! The plan of an aggregate over [`GroupingSets`].

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use super::select::{Substitution, aggregate, unnest};
use crate::plan::{is_session_window, spark_name, window_type};
use crate::resolve::{Computed, Context, GroupingSets, Resolved, Typed};
use crate::{Error, Result, types};

/// Repeats each row with the id of each set.
pub(super) fn repeat_for_sets(input: LogicalPlan, sets: &GroupingSets) -> Result<LogicalPlan> {
    let ids: Vec<ScalarValue> = sets.ids.iter().map(|id| (*id).into()).collect();
    unnest(
        input,
        lit(ScalarValue::List(ScalarValue::new_list_nullable(&ids, &DataType::Int64))),
        &sets.field,
        false,
    )
}

/// Like [`aggregate`], over rows that have been [repeated](repeat_for_sets).
pub(super) fn aggregate_sets(
    context: &Context,
    input: LogicalPlan,
    keys: Vec<Resolved>,
    sets: &GroupingSets,
    aggregates: Vec<Computed>,
    streaming: bool,
) -> Result<(LogicalPlan, Substitution)> {
    let mut masked = Vec::new();
    for (index, key) in keys.iter().enumerate() {
        check_key(&key.value, sets.omits(index), &input, streaming)?;
        masked.push((key.label.meaning.clone(), sets.masked(index, key.value.clone())?));
    }
    masked.push((spark_name(&sets.field).to_owned(), sets.id()));
    let (plan, mut above) = aggregate(context, input, masked.into_iter(), aggregates, streaming)?;
    for ((written, _), key) in above.pairs.iter_mut().zip(keys) {
        *written = key.value.expr;
    }
    Ok((plan, above))
}

fn check_key(key: &Typed, is_omitted: bool, input: &LogicalPlan, streaming: bool) -> Result<()> {
    let is_time = [types::timestamp(), window_type(&types::timestamp())].contains(&key.data_type);
    let problem = match &key.expr {
        Expr::Column(column) if is_session_window(&column.name, input) => {
            "a session window is not supported with grouping sets"
        }
        Expr::Literal(..) if is_omitted => {
            "a constant in a grouping set is not supported; select it in a subquery"
        }
        // No watermark could close the groups in which it is null.
        Expr::Column(_) if is_omitted && is_time && streaming => {
            "on a stream, a grouping set that leaves out a window or a timestamp is not supported; \
             put that key in every set, as in GROUP BY window(...), ROLLUP(...)"
        }
        _ => return Ok(()),
    };
    Err(Error::unsupported(problem))
}
