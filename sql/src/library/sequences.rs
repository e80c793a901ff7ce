//! Functions that make an array longer than their arguments.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Int32Type};

use super::Parameter::{Any, Array as AnArray, Int, Operand, Optional};
use super::arrays::{agree_on_element, stacked};
use super::entry::scalar;
use super::intervals::{self, CALENDAR, DAY_TIME, YEAR_MONTH};
use super::kernel::Arguments;
use super::lists::{Lists, element_type, offset};
use super::rows::{Input, Output};
use super::{Call, Function};
use crate::datetime::{MICROS_PER_DAY, TimeZone};
use crate::interval::Interval;
use crate::resolve::Typed;
use crate::types::{self, list_of};
use crate::{Error, Result};

/// The most elements that one call may make from a batch of rows.
const MAX_ELEMENTS: usize = 50_000_000;

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("sequence", &[Any, Any, Optional(&Operand)], sequence),
    scalar("array_repeat", &[Any, Int], |call| {
        let result = list_of(call.type_of(0));
        call.kernel(result, repeat)
    }),
    scalar("array_insert", &[AnArray, Int, Any], |mut call| {
        call.arguments.swap(1, 2);
        let call = agree_on_element(call)?;
        let result = call.type_of(0);
        call.kernel(result, insert)
    }),
];

fn check_size(function: &str, sizes: impl IntoIterator<Item = usize>) -> Result<()> {
    if sizes.into_iter().fold(0, usize::saturating_add) <= MAX_ELEMENTS {
        return Ok(());
    }
    Err(Error::runtime(format!(
        "{function} would make more than {} million elements from one batch of rows",
        MAX_ELEMENTS / 1_000_000
    )))
}

/// The elements in some rows, at every depth. Eight bytes of text count as one.
fn weight(values: &dyn Array, rows: Range<usize>) -> usize {
    let inside = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    let nested = match values.data_type() {
        DataType::Utf8 => inside(values.as_string::<i32>().offsets()).len() / 8,
        DataType::Binary => inside(values.as_binary::<i32>().offsets()).len() / 8,
        DataType::List(_) => weight(values.as_list::<i32>().values(), inside(values.as_list().offsets())),
        DataType::Map(..) => weight(values.as_map().entries(), inside(values.as_map().offsets())),
        DataType::Struct(_) => values.as_struct().columns().iter().map(|it| weight(it, rows.clone())).sum(),
        _ => 0,
    };
    rows.len() + nested
}

fn repeat(arguments: &Arguments) -> Result<ArrayRef> {
    let (values, counts) = (arguments.array(0)?, arguments.array(1)?);
    let counts = counts.as_primitive::<Int32Type>();
    let count = |row| counts.is_valid(row).then(|| counts.value(row).max(0) as usize);
    let size = |row| Some(count(row)?.saturating_mul(weight(&values, row..row + 1)));
    check_size("array_repeat", (0..values.len()).filter_map(size))?;
    let fill = |row, picks: &mut Vec<_>| {
        Ok(count(row).map(|count| picks.extend(std::iter::repeat_n(Some(row), count))))
    };
    Lists::gather(&values, values.len(), fill)?.into_array()
}

/// The arguments are the array, the new element, and its place, which counts from the end if it is negative.
fn insert(arguments: &Arguments) -> Result<ArrayRef> {
    let places = arguments.array(2)?;
    let lists = Lists::of(&arguments.array(0)?)?.with_nulls(places.nulls().cloned())?;
    let place = |row| places.as_primitive::<Int32Type>().value(row);
    let distance = |row| place(row).unsigned_abs() as usize;
    check_size("array_insert", (0..lists.rows()).filter(|row| lists.range(*row).is_some()).map(distance))?;
    let source = stacked(&[lists.elements.clone(), arguments.array(1)?])?;
    let inserted = Lists::gather(&source, lists.rows(), |row, picks| {
        let Some(range) = lists.range(row) else { return Ok(None) };
        let passed = distance(row).checked_sub(1);
        let passed = passed.ok_or_else(|| Error::runtime("array_insert counts from 1, or back from -1"))?;
        let new = [Some(lists.elements.len() + row)];
        let padding = std::iter::repeat_n(None, passed.saturating_sub(range.len()));
        let passed = passed.min(range.len());
        let split = if place(row) > 0 { range.start + passed } else { range.end - passed };
        picks.extend((range.start..split).map(Some));
        if place(row) > 0 {
            picks.extend(padding.chain(new));
        } else {
            picks.extend(new.into_iter().chain(padding));
        }
        picks.extend((split..range.end).map(Some));
        Ok(Some(()))
    });
    inserted?.into_array()
}

/// Whole numbers are counted as `BIGINT`, and dates as `TIMESTAMP_NTZ`, so that one kernel serves them all.
fn sequence(mut call: Call) -> Result<Typed> {
    let is_interval = [DAY_TIME, YEAR_MONTH, CALENDAR].contains(&call.type_of(2));
    let interval = if is_interval { call.arguments.pop() } else { None };
    call = call.unified()?;
    let (element, has_plain_step) = (call.type_of(0), call.arguments.len() == 3);
    let counted_as = match &element {
        _ if element.is_integer() && !is_interval => DataType::Int64,
        DataType::Date32 if !has_plain_step => types::timestamp_ntz(),
        DataType::Timestamp(..) if !has_plain_step => element.clone(),
        _ => return Err(call.mismatch()),
    };
    for index in 0..call.arguments.len() {
        call = call.cast(index, &counted_as)?;
    }
    call.arguments.extend(interval);
    call.name = format!("sequence<{}>", types::type_ddl(&element));
    let (session_zone, zone, of_dates) = (call.zone, call.zone_of(0), element == DataType::Date32);
    let counted = call.kernel(list_of(counted_as), move |arguments| {
        let rows = Progression::of_rows(arguments)?;
        if of_dates && rows.iter().flatten().any(|it| it.step.months == 0 && it.step.days == 0) {
            return Err(Error::runtime("a sequence of dates needs a step of at least a day"));
        }
        count_out(&rows, &zone, element_type(arguments.result_type()))
    });
    counted?.cast(&list_of(element), session_zone)
}

/// The arguments of `sequence` in one row. A step between numbers is held as microseconds.
struct Progression {
    start: i64,
    stop: i64,
    step: Interval,
}

impl Progression {
    fn of_rows(arguments: &Arguments) -> Result<Vec<Option<Self>>> {
        let (bounds, nulls) = (<(i64, i64)>::reader(arguments, 0)?, arguments.nulls());
        let steps = arguments.arrays_from(2)?.first().map(intervals::values).transpose()?;
        let of_numbers = element_type(arguments.result_type()).is_integer();
        let of_row = |row| {
            let (start, stop) = <(i64, i64)>::get(&bounds, row);
            let sign = if start <= stop { 1 } else { -1 };
            let step = match &steps {
                Some(steps) => steps[row],
                None if of_numbers => Interval { micros: sign.into(), ..Interval::default() },
                None => Interval { days: sign, ..Interval::default() },
            };
            nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(Self { start, stop, step })
        };
        Ok((0..arguments.rows()).map(of_row).collect())
    }

    /// The size of the step, taking a month at its shortest.
    fn stride(&self) -> i128 {
        let days = i128::from(self.step.months) * 28 + i128::from(self.step.days);
        days * i128::from(MICROS_PER_DAY) + i128::from(self.step.micros)
    }

    /// Exact, unless the step follows the calendar.
    fn estimated_length(&self) -> Result<usize> {
        let span = i128::from(self.stop) - i128::from(self.start);
        if span != 0 && span.signum() != self.stride().signum() {
            return Err(Error::runtime("the step of a sequence must lead from its start towards its end"));
        }
        Ok(usize::try_from(span.checked_div(self.stride()).unwrap_or(0) + 1).unwrap_or(usize::MAX))
    }

    /// Each value is measured from the start, so that a short month does not pull the later ones back.
    fn values(&self, zone: &TimeZone) -> impl Iterator<Item = i64> {
        let (bounds, stride) = (self.start.min(self.stop)..=self.start.max(self.stop), self.stride());
        (0..=if stride == 0 { 0 } else { i64::MAX }).map_while(move |steps| {
            let whole_steps = Interval { micros: 0, ..self.step };
            let moved = i128::from(intervals::shift(self.start, whole_steps, steps, zone)?);
            let value = i64::try_from(moved + i128::from(self.step.micros) * i128::from(steps)).ok()?;
            bounds.contains(&value).then_some(value)
        })
    }
}

fn count_out(rows: &[Option<Progression>], zone: &TimeZone, element: &DataType) -> Result<ArrayRef> {
    let lengths = rows.iter().flatten().map(Progression::estimated_length).collect::<Result<Vec<_>>>()?;
    check_size("sequence", lengths.iter().copied())?;
    let (mut values, mut offsets) = (Vec::with_capacity(lengths.iter().sum()), vec![0]);
    for row in rows {
        values.extend(row.iter().flat_map(|it| it.values(zone)).take(MAX_ELEMENTS + 1));
        check_size("sequence", [values.len()])?;
        offsets.push(offset(values.len())?);
    }
    let lists = Lists {
        elements: i64::finish(values, None, element)?,
        offsets: OffsetBuffer::new(offsets.into()),
        nulls: Some(rows.iter().map(Option::is_some).collect()),
    };
    lists.into_array()
}
