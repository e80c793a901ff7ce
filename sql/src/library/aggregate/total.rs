//! `sum` and `avg`. The state of a sum is the sum, null until it has a value; a mean adds a count.
//! A `try_` form adds whether the sum has overflowed, except for the means that cannot.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, PrimitiveArray};
use arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Decimal128Type, DurationMicrosecondType, Float64Type,
    Int64Type, IntervalUnit, IntervalYearMonthType,
};
use datafusion::logical_expr::EmitTo;

use super::Aggregation;
use super::fold::{Definition, Fold};
use crate::library::arithmetic::Operator;
use crate::library::decimal::{Formula, Rounding, divide};
use crate::library::{Call, Parameter};
use crate::resolve::coerce::{MAX_PRECISION, decimal};
use crate::types::type_ddl;
use crate::{Error, Result};

pub(super) fn total(call: Call, is_mean: bool) -> Result<Aggregation> {
    let can_overflow = !is_mean
        || matches!(
            call.type_of(0),
            DataType::Decimal128(29.., _) | DataType::Duration(_) | DataType::Interval(_)
        );
    let form = Form { is_mean, is_try: call.is_try() && can_overflow };
    match call.type_of(0) {
        DataType::Decimal128(precision, scale) => {
            let (precision, scale) = (i32::from(precision), i32::from(scale));
            let digits = if is_mean { (precision + 4, scale + 4) } else { (precision + 10, scale) };
            let digits = (digits.0.min(MAX_PRECISION), digits.1.min(MAX_PRECISION));
            let quotient = Formula::new(Operator::Divide, scale, 0, digits);
            let finish = move |sum, count| quotient.apply(sum, if is_mean { i128::from(count) } else { 1 });
            define::<Decimal128Type>(decimal(MAX_PRECISION, scale), decimal(digits.0, digits.1), form, finish)
                .apply(call)
        }
        interval @ DataType::Duration(_) => {
            let finish = move |sum, count| divide(sum, if is_mean { count } else { 1 }, Rounding::HalfUp);
            define::<DurationMicrosecondType>(interval.clone(), interval, form, finish).apply(call)
        }
        interval @ DataType::Interval(IntervalUnit::YearMonth) => {
            let finish = move |sum, count| {
                divide(i64::from(sum), if is_mean { count } else { 1 }, Rounding::HalfUp)?.try_into().ok()
            };
            define::<IntervalYearMonthType>(interval.clone(), interval, form, finish).apply(call)
        }
        integer if integer.is_integer() && !is_mean => {
            define::<Int64Type>(DataType::Int64, DataType::Int64, form, |sum, _| Some(sum))
                .apply(call.cast(0, &DataType::Int64)?)
        }
        _ => {
            let finish = move |sum, count| Some(if is_mean { sum / count as f64 } else { sum });
            define::<Float64Type>(DataType::Float64, DataType::Float64, form, finish)
                .apply(call.coerce(0, Parameter::Double)?)
        }
    }
}

#[derive(Clone, Copy)]
struct Form {
    is_mean: bool,
    /// Whether an overflow makes the result null.
    is_try: bool,
}

/// The result, from a sum and a count. `None` if it does not fit.
type Finish<N> = Arc<dyn Fn(N, i64) -> Option<N> + Send + Sync>;

fn define<T: ArrowPrimitiveType>(
    sum_type: DataType,
    result: DataType,
    Form { is_mean, is_try }: Form,
    finish: impl Fn(T::Native, i64) -> Option<T::Native> + Send + Sync + 'static,
) -> Definition {
    let mut state = vec![("sum", sum_type.clone())];
    state.extend(is_mean.then_some(("count", DataType::Int64)));
    state.extend(is_try.then_some(("overflowed", DataType::Boolean)));
    let (finish, result_type): (Finish<T::Native>, _) = (Arc::new(finish), result.clone());
    let new = move || -> Box<dyn Fold> {
        let (sum_type, result_type, finish) = (sum_type.clone(), result_type.clone(), finish.clone());
        Box::new(Total::<T> {
            groups: Vec::new(),
            overflowed: is_try.then(Vec::new),
            is_mean,
            sum_type,
            result_type,
            finish,
        })
    };
    Definition { result, state, depends_on_row_order: false, new: Arc::new(new) }
}

struct Total<T: ArrowPrimitiveType> {
    /// The sum and the count. For a plain sum, all that matters is whether the count is zero.
    groups: Vec<(T::Native, i64)>,
    /// For each group, in a `try_` form.
    overflowed: Option<Vec<bool>>,
    is_mean: bool,
    sum_type: DataType,
    result_type: DataType,
    finish: Finish<T::Native>,
}

impl<T: ArrowPrimitiveType> Total<T> {
    fn add(&mut self, sums: &ArrayRef, groups: &[usize], count_of: impl Fn(usize) -> i64) -> Result<()> {
        let values = sums.as_primitive::<T>().values();
        let mut add_row = |row: usize| {
            let (sum, count) = &mut self.groups[groups[row]];
            match sum.add_checked(values[row]) {
                Ok(total) => *sum = total,
                Err(_) => self.overflowed.as_mut()?[groups[row]] = true,
            }
            *count += count_of(row);
            Some(())
        };
        let added = match sums.nulls() {
            Some(nulls) => nulls.valid_indices().try_for_each(&mut add_row),
            None => (0..values.len()).try_for_each(&mut add_row),
        };
        added.ok_or_else(|| self.overflow())
    }

    fn overflow(&self) -> Error {
        Error::runtime(format!(
            "overflow: a sum does not fit {}; cast its values to DOUBLE",
            type_ddl(&self.result_type)
        ))
    }
}

impl<T: ArrowPrimitiveType> Fold for Total<T> {
    fn resize(&mut self, groups: usize) {
        self.groups.resize(groups, (T::Native::ZERO, 0));
        if let Some(overflowed) = &mut self.overflowed {
            overflowed.resize(groups, false);
        }
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[usize]) -> Result<()> {
        self.add(&arguments[0], groups, |_| 1)
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        if let (Some(overflowed), Some(flags)) = (&mut self.overflowed, states.last()) {
            for (flag, group) in flags.as_boolean().iter().zip(groups) {
                overflowed[*group] |= flag == Some(true);
            }
        }
        match states.get(1).filter(|_| self.is_mean).map(|counts| counts.as_primitive::<Int64Type>().values())
        {
            Some(counts) => self.add(&states[0], groups, |row| counts[row]),
            None => self.update(states, groups),
        }
    }

    fn take_states(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        let overflowed = self.overflowed.as_mut().map(|flags| groups.take_needed(flags));
        let groups = groups.take_needed(&mut self.groups);
        let present = arrow::buffer::BooleanBuffer::collect_bool(groups.len(), |group| groups[group].1 > 0);
        let nulls = Some(arrow::buffer::NullBuffer::new(present)).filter(|nulls| nulls.null_count() > 0);
        let sums = PrimitiveArray::<T>::new(groups.iter().map(|(sum, _)| *sum).collect(), nulls);
        let mut states: Vec<ArrayRef> = vec![Arc::new(sums.with_data_type(self.sum_type.clone()))];
        if self.is_mean {
            states.push(Arc::new(Int64Array::from_iter_values(groups.iter().map(|(_, count)| *count))));
        }
        states.extend(overflowed.map(|flags| Arc::new(BooleanArray::from(flags)) as ArrayRef));
        Ok(states)
    }

    fn take_results(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let overflowed = self.overflowed.as_mut().map(|flags| groups.take_needed(flags));
        let groups = groups.take_needed(&mut self.groups);
        let finish = |(group, (sum, count)): (usize, _)| match &overflowed {
            _ if count == 0 => Ok(None),
            Some(overflowed) => Ok((self.finish)(sum, count).filter(|_| !overflowed[group])),
            None => (self.finish)(sum, count).map(Some).ok_or_else(|| self.overflow()),
        };
        let results: PrimitiveArray<T> = groups.into_iter().enumerate().map(finish).collect::<Result<_>>()?;
        Ok(Arc::new(results.with_data_type(self.result_type.clone())))
    }

    fn bytes(&self) -> usize {
        self.groups.capacity() * size_of::<(T::Native, i64)>()
    }
}
