//! What the exact and the approximate percentiles share: they work on doubles, for one fraction or an array of them.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Float64Type, IntervalUnit};

use crate::cast::{CastMode, cast};
use crate::datetime::TimeZone;
use crate::library::lists::{Lists, offset};
use crate::library::rows::Output;
use crate::library::{Call, Parameter, element_type, kernel};
use crate::{Error, Result, types};

#[derive(Debug, Clone)]
pub(super) struct Fractions {
    values: Vec<f64>,
    is_array: bool,
    /// The type of the answer for one fraction.
    answer: DataType,
}

impl Fractions {
    /// Reads the second argument, and makes a double of the first. The answers have the type `answer`.
    pub(super) fn of(call: Call, answer: DataType) -> Result<(Self, Call)> {
        let is_array = matches!(call.type_of(1), DataType::List(_));
        let mut call = if is_array {
            Parameter::Double.accept(element_type(&call.type_of(1))).map_err(|_| call.mismatch())?;
            call.cast(1, &types::list_of(DataType::Float64))?
        } else {
            call.coerce(1, Parameter::Double)?
        };
        let given = call.constant(1)?.to_array()?;
        let numbers = if is_array { Lists::of(&given)?.elements } else { given.clone() };
        let numbers = numbers.as_primitive::<Float64Type>().iter();
        let values: Option<_> = numbers.map(|it| it.filter(|it| (0.0..=1.0).contains(it))).collect();
        let Some(values) = values.filter(|_| given.is_valid(0)) else {
            return Err(Error::analysis(format!("{} takes fractions from 0 to 1", call.name)));
        };
        let value = vec![call.arguments[0].clone()];
        call.arguments[0] = match call.type_of(0) {
            DataType::Date32 | DataType::Interval(IntervalUnit::YearMonth) => {
                kernel::map::<i32, f64>("as_double", value, DataType::Float64, |it| Ok(Some(it.into())))
            }
            DataType::Timestamp(..) | DataType::Duration(_) => {
                kernel::map::<i64, f64>("as_double", value, DataType::Float64, |it| Ok(Some(it as f64)))
            }
            _ => return Ok((Self { values, is_array, answer }, call.coerce(0, Parameter::Double)?)),
        };
        Ok((Self { values, is_array, answer }, call))
    }

    pub(super) fn result_type(&self) -> DataType {
        if self.is_array { types::list_of(self.answer.clone()) } else { self.answer.clone() }
    }

    /// The results of groups, each of which answers for a fraction unless it has no values.
    pub(super) fn results(
        &self,
        groups: impl Iterator<Item = Option<impl Fn(f64) -> f64>>,
    ) -> Result<ArrayRef> {
        let (mut answers, mut offsets, mut valid) = (Vec::new(), vec![0], Vec::new());
        for group in groups {
            valid.push(group.is_some() && !self.values.is_empty());
            match group {
                Some(answer) => answers.extend(self.values.iter().copied().map(answer)),
                None if self.is_array => {}
                None => answers.push(0.0),
            }
            offsets.push(offset(answers.len())?);
        }
        let nulls = Some(valid.into());
        if !self.is_array {
            return self.typed(answers, nulls);
        }
        Lists { elements: self.typed(answers, None)?, offsets: OffsetBuffer::new(offsets.into()), nulls }
            .into_array()
    }

    fn typed(&self, answers: Vec<f64>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let to = &self.answer;
        match to.primitive_width() {
            Some(4) if !to.is_floating() => {
                i32::finish(answers.iter().map(|it| *it as i32).collect(), nulls, to)
            }
            Some(8) if !to.is_floating() => {
                i64::finish(answers.iter().map(|it| *it as i64).collect(), nulls, to)
            }
            _ => cast(
                &f64::finish(answers, nulls, &DataType::Float64)?,
                to,
                CastMode::Try,
                &TimeZone::default(),
            ),
        }
    }
}
