//! The functions that only `OVER` gives a meaning to. They are DataFusion's.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::WindowUDF;

use super::Parameter::{Any, AnyOrNull, Int, IntOr};
use super::entry::function;
use super::{Analytic, Build, Call, Function, Parameter};
use crate::resolve::Typed;
use crate::{Error, Result};

const fn analytic(
    names: &'static str,
    parameters: &'static [Parameter],
    build: fn(Call) -> Result<Analytic>,
) -> Function {
    function(names, parameters, Build::Analytic(build))
}

pub(super) const FUNCTIONS: &[Function] = &[
    analytic("row_number", &[], |call| ranking(call, row_number::row_number_udwf())),
    analytic("rank", &[], |call| ranking(call, rank::rank_udwf())).spelled(|_, _| "RANK()".to_owned()),
    analytic("dense_rank", &[], |call| ranking(call, rank::dense_rank_udwf()))
        .spelled(|_, _| "DENSE_RANK()".to_owned()),
    analytic("percent_rank", &[], |call| Ok(apply(call, rank::percent_rank_udwf(), DataType::Float64)))
        .spelled(|_, _| "PERCENT_RANK()".to_owned()),
    analytic("cume_dist", &[], |call| Ok(apply(call, cume_dist::cume_dist_udwf(), DataType::Float64))),
    analytic("ntile", &[Int], |call| ranking(positive(call, 0)?, ntile::ntile_udwf())),
    analytic("nth_value", &[Any, Int], |call| {
        let data_type = call.type_of(0);
        Ok(Analytic { own_frame: None, ..apply(positive(call, 1)?, nth_value::nth_value_udwf(), data_type) })
    })
    .with_ignore_nulls(),
    analytic("lag, lead", &[Any, IntOr(1), AnyOrNull], shift).with_ignore_nulls(),
];

fn shift(call: Call) -> Result<Analytic> {
    let data_type = call.type_of(0);
    let mut call = call.cast(2, &data_type)?;
    let offset = call.arguments[1].constant_integer()?;
    let offset = offset.ok_or_else(|| Error::analysis("the offset must be a constant"))?;
    call.arguments[1] = Typed::literal(offset);
    call.arguments[2] = Typed::literal(call.constant(2)?);
    let (function, ahead) =
        if call.name == "lag" { (lead_lag::lag_udwf(), -offset) } else { (lead_lag::lead_udwf(), offset) };
    let own_frame = Some(format!("ROWS BETWEEN {ahead} FOLLOWING AND {ahead} FOLLOWING"));
    Ok(Analytic { own_frame, ..apply(call, function, data_type) })
}

/// Makes a literal of an argument that must be a positive constant.
fn positive(mut call: Call, index: usize) -> Result<Call> {
    let number = call.arguments[index].constant_integer()?.filter(|number| *number > 0);
    let error = || Error::analysis(format!("{} takes a positive constant", call.name));
    call.arguments[index] = Typed::literal(number.ok_or_else(error)?);
    Ok(call)
}

fn apply(call: Call, function: Arc<WindowUDF>, data_type: DataType) -> Analytic {
    let arguments = call.arguments.into_iter().map(|argument| argument.expr).collect();
    let own_frame = Some("ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW".to_owned());
    Analytic { function: function.into(), arguments, yields: data_type.clone(), data_type, own_frame }
}

fn ranking(call: Call, function: Arc<WindowUDF>) -> Result<Analytic> {
    Ok(Analytic { data_type: DataType::Int32, ..apply(call, function, DataType::UInt64) })
}
