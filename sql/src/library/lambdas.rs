//! Functions that take a lambda. Its body is evaluated once for all the elements of a batch.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::DataType;

use super::Parameter::{Any, Array as AnArray, Lambda, Map, Optional};
use super::closure::Closure;
use super::entry::scalar;
use super::kernel::{self, Arguments};
use super::lists::{Lists, element_type, pick};
use super::{Call, Function, maps};
use crate::plan::short_circuit;
use crate::resolve::Typed;
use crate::{Error, Result, types};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("transform", &[AnArray, Lambda], |call| {
        let result = types::list_of(call.type_of(1));
        each_element(call, result, |lists, results| lists.with_elements(results).into_array())
    })
    .with_lambda(element_and_index),
    scalar("filter", &[AnArray, Lambda], |call| {
        let result = call.type_of(0);
        each_element(predicate(call)?, result, |lists, results| keep(&lists, &results)?.into_array())
    })
    .with_lambda(element_and_index),
    scalar("exists", &[AnArray, Lambda], |call| quantify(call, true)).with_lambda(element),
    scalar("forall", &[AnArray, Lambda], |call| quantify(call, false)).with_lambda(element),
    scalar("aggregate, reduce", &[AnArray, Any, Lambda, Optional(&Lambda)], fold)
        .with_lambda(|earlier| {
            let next = element(earlier)?.into_iter().filter(|_| earlier.len() == 2);
            Some(std::iter::once(earlier[1].clone()).chain(next).collect())
        })
        .spelled(|name, arguments| {
            let identity = ", lambdafunction(namedlambdavariable(), namedlambdavariable())";
            format!("{name}({}{})", arguments.join(", "), if arguments.len() == 3 { identity } else { "" })
        }),
    scalar("map_filter", &[Map, Lambda], |call| {
        let result = call.type_of(0);
        each_element(predicate(call)?, result, |entries, results| {
            let kept = keep(&entries, &results)?;
            maps::assemble(kept.field(0)?, kept.field(1)?, kept)
        })
    })
    .with_lambda(key_and_value),
    scalar("transform_keys", &[Map, Lambda], |call| {
        let result = types::map_of(call.type_of(1), maps::value_type(&call.type_of(0)));
        each_element(call, result, |entries, keys| maps::assemble(keys, entries.field(1)?, entries))
    })
    .with_lambda(key_and_value),
    scalar("transform_values", &[Map, Lambda], |call| {
        let result = types::map_of(maps::key_type(&call.type_of(0)), call.type_of(1));
        each_element(call, result, |entries, values| maps::assemble(entries.field(0)?, values, entries))
    })
    .with_lambda(key_and_value),
];

pub(super) fn element(earlier: &[&DataType]) -> Option<Vec<DataType>> {
    matches!(earlier[0], DataType::List(_)).then(|| vec![element_type(earlier[0]).clone()])
}

fn element_and_index(earlier: &[&DataType]) -> Option<Vec<DataType>> {
    Some([element(earlier)?, vec![DataType::Int32]].concat())
}

fn key_and_value(earlier: &[&DataType]) -> Option<Vec<DataType>> {
    types::map_types(earlier[0]).map(|(key, value)| vec![key.clone(), value.clone()])
}

fn predicate(call: Call) -> Result<Call> {
    call.coerce(1, super::Parameter::Bool)
}

fn keep(lists: &Lists, verdicts: &ArrayRef) -> Result<Lists> {
    let verdicts = verdicts.as_boolean();
    lists.retain(|_, index| verdicts.is_valid(index) && verdicts.value(index))
}

/// A kernel over `arguments`, and then over whatever the lambda `body` reads from its row.
fn with_lambda(
    name: &str,
    arguments: Vec<Typed>,
    (body, variables): (&Typed, Option<&Vec<String>>),
    result: DataType,
    run: impl Fn(&Body, &Arguments) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<Typed> {
    let variables =
        variables.ok_or_else(|| Error::analysis(format!("{name} needs a lambda, such as x -> x + 1")))?;
    let (closure, captured) = Closure::new(short_circuit(body.again()?.expr)?, variables)?;
    let (first_captured, variables) = (arguments.len(), variables.len());
    let arguments = arguments.into_iter().map(|argument| argument.expr).chain(captured).collect();
    Ok(kernel::with_closure(name, closure, arguments, result, move |closure, arguments| {
        run(&Body { closure, variables, captured: arguments.arrays_from(first_captured)? }, arguments)
    }))
}

/// A lambda, ready for one batch.
pub(super) struct Body<'a> {
    closure: &'a Closure,
    variables: usize,
    captured: Vec<ArrayRef>,
}

impl Body<'_> {
    /// Evaluates it once for each of the `offered` values of its variables, which belong to the rows `parents`.
    pub(super) fn apply(
        &self,
        mut offered: Vec<ArrayRef>,
        parents: &[usize],
        selection: Option<&BooleanArray>,
    ) -> Result<ArrayRef> {
        offered.truncate(self.variables);
        for captured in &self.captured {
            offered.push(pick(captured, parents.iter().copied().map(Some))?);
        }
        self.closure.evaluate(offered, parents.len(), selection)
    }

    /// Evaluates it once for each element of `lists`.
    pub(super) fn apply_to_elements(&self, offered: Vec<ArrayRef>, lists: &Lists) -> Result<ArrayRef> {
        self.apply(offered, &lists.parents().collect::<Vec<_>>(), None)
    }
}

/// A kernel for a call whose lambda follows `count` arrays or maps.
pub(super) fn over_collections(
    call: &Call,
    count: usize,
    result: DataType,
    run: impl Fn(&Body, &Arguments) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<Typed> {
    let lambda = (&call.arguments[count], call.variables.first());
    with_lambda(&call.name, call.arguments[..count].to_vec(), lambda, result, run)
}

pub(super) fn require_variables(call: &Call, count: usize) -> Result<()> {
    if call.variables.first().is_some_and(|variables| variables.len() == count) {
        return Ok(());
    }
    Err(Error::analysis(format!("{} needs a lambda of {count} variables", call.name)))
}

/// Evaluates the lambda for each element or entry, and leaves the rest to `finish`.
fn each_element(
    call: Call,
    result: DataType,
    finish: impl Fn(Lists, ArrayRef) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<Typed> {
    let is_map = matches!(call.type_of(0), DataType::Map(..));
    if is_map {
        require_variables(&call, 2)?;
    }
    over_collections(&call, 1, result, move |lambda, arguments| {
        let lists = Lists::of(&arguments.array(0)?)?;
        let offered = if is_map {
            vec![lists.field(0)?, lists.field(1)?]
        } else {
            vec![lists.elements.clone(), lists.positions()]
        };
        let results = lambda.apply_to_elements(offered, &lists)?;
        finish(lists, results)
    })
}

/// `decisive` if the lambda gives it for any element; otherwise null if it gives null for any.
fn quantify(call: Call, decisive: bool) -> Result<Typed> {
    each_element(predicate(call)?, DataType::Boolean, move |lists, verdicts| {
        let verdicts = verdicts.as_boolean();
        let decide = |mut range: std::ops::Range<usize>| {
            if range.clone().any(|index| verdicts.is_valid(index) && verdicts.value(index) == decisive) {
                return Some(decisive);
            }
            range.all(|index| verdicts.is_valid(index)).then_some(!decisive)
        };
        Ok(Arc::new(lists.ranges().map(|range| decide(range?)).collect::<BooleanArray>()))
    })
}

/// Folds all the rows together: the first elements, then the second, and so on.
fn fold(call: Call) -> Result<Typed> {
    require_variables(&call, 2)?;
    let state = call.type_of(1);
    if call.type_of(2) != state {
        let (start, step) = (types::type_ddl(&state), types::type_ddl(&call.type_of(2)));
        return Err(Error::analysis(format!(
            "{} starts with {start}, but its lambda gives {step}; cast the start",
            call.name
        )));
    }
    let step = (&call.arguments[2], call.variables.first());
    let folded = with_lambda(&call.name, call.arguments[..2].to_vec(), step, state, |step, arguments| {
        let (lists, mut states) = (Lists::of(&arguments.array(0)?)?, arguments.array(1)?);
        let rows: Vec<usize> = (0..lists.rows()).collect();
        for position in 0..lists.offsets.lengths().max().unwrap_or(0) {
            let indices: Vec<Option<usize>> = lists.ranges().map(|range| range?.nth(position)).collect();
            let active: BooleanArray = indices.iter().map(|index| Some(index.is_some())).collect();
            let next =
                step.apply(vec![states.clone(), pick(&lists.elements, indices)?], &rows, Some(&active))?;
            states = zip(&active, &next, &states)?;
        }
        pick(&states, rows.into_iter().map(|row| lists.range(row).map(|_| row)))
    })?;
    let Some(finish) = call.arguments.get(3) else { return Ok(folded) };
    let (inputs, result) = (vec![folded, call.arguments[0].again()?], finish.data_type.clone());
    with_lambda("finish", inputs, (finish, call.variables.get(1)), result, |finish, arguments| {
        let present = arrow::compute::is_not_null(&arguments.array(1)?)?;
        let rows: Vec<usize> = (0..arguments.rows()).collect();
        finish.apply(vec![arguments.array(0)?], &rows, Some(&present))
    })
}
