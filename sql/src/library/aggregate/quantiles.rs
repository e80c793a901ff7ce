//! `percentile_approx`, by the summary of Greenwald and Khanna.
//!
//! Values are taken in and samples dropped at the same points as in Spark, so the answers are equal for rows that come
//! in the same order and the same parts. The state is the list of samples.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::logical_expr::EmitTo;

use super::fold::{Definition, Fold};
use super::fractions::Fractions;
use super::{Aggregation, settle};
use crate::library::lists::{Lists, offset};
use crate::library::{Call, access, floats};
use crate::{Error, Result, types};

/// How many values wait before they become samples.
const MAX_PENDING: usize = 50_000;

pub(super) fn approximate(call: Call) -> Result<Aggregation> {
    let accuracy =
        call.arguments[2].constant_integer()?.filter(|accuracy| (1..=i32::MAX.into()).contains(accuracy));
    let Some(error) = accuracy.map(|accuracy| 1.0 / accuracy as f64) else {
        return Err(Error::analysis(format!(
            "the accuracy of {} must be a positive constant that fits INT",
            call.name
        )));
    };
    let answer = match call.type_of(0) {
        DataType::Utf8 | DataType::Null => DataType::Float64,
        other => other,
    };
    let (fractions, call) = Fractions::of(call, answer)?;
    let (call, result) = (settle(call, 1, (&fractions, error)), fractions.result_type());
    let new = move || -> Box<dyn Fold> {
        Box::new(Quantiles { groups: Vec::new(), held_bytes: 0, error, fractions: fractions.clone() })
    };
    let state = vec![("samples", types::list_of(sample_type()))];
    Definition { result, state, depends_on_row_order: true, new: Arc::new(new) }.apply(call)
}

fn sample_type() -> DataType {
    types::struct_of([("value", DataType::Float64), ("rows", DataType::Int64), ("slack", DataType::Int64)])
}

#[derive(Clone, Copy)]
struct Sample {
    value: f64,
    /// How many values it stands for. Its lowest possible rank is the sum of these so far.
    rows: i64,
    /// How much higher its rank may be.
    slack: i64,
}

fn count(samples: &[Sample]) -> i64 {
    samples.iter().map(|sample| sample.rows).sum()
}

/// How uncertain a rank among `count` values may be.
fn tolerance(error: f64, count: i64) -> f64 {
    2.0 * error * count as f64
}

#[derive(Clone, Default)]
struct Sketch {
    /// In ascending order.
    samples: Vec<Sample>,
    pending: Vec<f64>,
}

impl Sketch {
    /// Makes samples of the pending values.
    fn flush(&mut self, error: f64) {
        if self.pending.is_empty() {
            return;
        }
        let mut pending = std::mem::take(&mut self.pending);
        pending.sort_unstable_by(f64::total_cmp);
        let before = count(&self.samples);
        let mut old = std::mem::take(&mut self.samples).into_iter().peekable();
        for (index, &value) in pending.iter().enumerate() {
            self.samples.extend(std::iter::from_fn(|| old.next_if(|it| it.value.total_cmp(&value).is_le())));
            let is_extreme = self.samples.is_empty() || (old.peek().is_none() && index + 1 == pending.len());
            let slack = if is_extreme { 0 } else { tolerance(error, before + index as i64 + 1) as i64 };
            self.samples.push(Sample { value, rows: 1, slack });
        }
        self.samples.extend(old);
        self.thin_out(error);
    }

    /// From the top down, lets each sample absorb those below it while its rank stays certain enough. The lowest is kept.
    fn thin_out(&mut self, error: f64) {
        let limit = tolerance(error, count(&self.samples));
        let mut kept: Vec<Sample> = Vec::new();
        for (index, sample) in self.samples.iter().enumerate().rev() {
            match kept.last_mut() {
                Some(above) if index > 0 && ((sample.rows + above.rows + above.slack) as f64) < limit => {
                    above.rows += sample.rows;
                }
                _ => kept.push(*sample),
            }
        }
        kept.reverse();
        self.samples = kept;
    }

    fn merge(&mut self, other: Vec<Sample>, error: f64) {
        self.flush(error);
        if self.samples.is_empty() || other.is_empty() {
            return self.samples.extend(other);
        }
        let sides = [std::mem::take(&mut self.samples), other];
        let doubts = sides.each_ref().map(|side| tolerance(error, count(side)) as i64);
        let mut next = [0, 0];
        while let (Some(ours), Some(theirs)) = (sides[0].get(next[0]), sides[1].get(next[1])) {
            let (side, sample) =
                if ours.value.total_cmp(&theirs.value).is_lt() { (0, ours) } else { (1, theirs) };
            // A sample that lies among those of the other side takes on their uncertainty.
            let doubt = if next[1 - side] > 0 { doubts[1 - side] } else { 0 };
            self.samples.push(Sample { slack: sample.slack + doubt, ..*sample });
            next[side] += 1;
        }
        self.samples.extend(sides[0][next[0]..].iter().chain(&sides[1][next[1]..]));
        self.thin_out(error);
    }

    fn bytes(&self) -> usize {
        self.samples.capacity() * size_of::<Sample>() + self.pending.capacity() * size_of::<f64>()
    }
}

/// The first of the samples, of which there are some, whose rank is near enough.
fn quantile(samples: &[Sample], fraction: f64, error: f64) -> f64 {
    let highest = samples[samples.len() - 1].value;
    if fraction <= error {
        return samples[0].value;
    }
    if fraction >= 1.0 - error {
        return highest;
    }
    let margin = samples.iter().map(|sample| sample.rows + sample.slack).fold(0, i64::max) / 2;
    let (rank, mut lowest) = ((fraction * count(samples) as f64).ceil() as i64, 0);
    let near = samples.iter().find(|sample| {
        lowest += sample.rows;
        (lowest + sample.slack - margin..=lowest + margin).contains(&rank)
    });
    near.map_or(highest, |sample| sample.value)
}

struct Quantiles {
    groups: Vec<Sketch>,
    /// What the sketches have allocated, kept up to date since it is asked for after each batch.
    held_bytes: usize,
    /// As a share of the number of values.
    error: f64,
    fractions: Fractions,
}

impl Quantiles {
    fn change(&mut self, group: usize, change: impl FnOnce(&mut Sketch, f64)) {
        let sketch = &mut self.groups[group];
        self.held_bytes -= sketch.bytes();
        change(sketch, self.error);
        self.held_bytes += sketch.bytes();
    }

    fn take_samples(&mut self, groups: EmitTo) -> Vec<Vec<Sample>> {
        let take = |mut sketch: Sketch| {
            self.held_bytes -= sketch.bytes();
            sketch.flush(self.error);
            sketch.samples
        };
        groups.take_needed(&mut self.groups).into_iter().map(take).collect()
    }
}

impl Fold for Quantiles {
    fn resize(&mut self, groups: usize) {
        self.groups.resize(groups, Sketch::default());
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[usize]) -> Result<()> {
        let values = floats::normalize(&arguments[0])?;
        for (value, group) in values.as_primitive::<Float64Type>().iter().zip(groups) {
            self.change(*group, |sketch, error| {
                sketch.pending.extend(value);
                if sketch.pending.len() >= MAX_PENDING {
                    sketch.flush(error);
                }
            });
        }
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        let lists = Lists::of(&states[0])?;
        let (values, rows, slacks) = (lists.field(0)?, lists.field(1)?, lists.field(2)?);
        let values = values.as_primitive::<Float64Type>();
        let (rows, slacks) = (rows.as_primitive::<Int64Type>(), slacks.as_primitive::<Int64Type>());
        let sample = |at| Sample { value: values.value(at), rows: rows.value(at), slack: slacks.value(at) };
        for (range, group) in lists.ranges().zip(groups) {
            self.change(*group, |sketch, error| {
                sketch.merge(range.unwrap_or_default().map(sample).collect(), error)
            });
        }
        Ok(())
    }

    fn take_states(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        let groups = self.take_samples(groups);
        let samples = groups.concat();
        offset(samples.len())?;
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Float64Array::from_iter_values(samples.iter().map(|sample| sample.value))),
            Arc::new(Int64Array::from_iter_values(samples.iter().map(|sample| sample.rows))),
            Arc::new(Int64Array::from_iter_values(samples.iter().map(|sample| sample.slack))),
        ];
        let offsets = OffsetBuffer::from_lengths(groups.iter().map(Vec::len));
        Ok(vec![
            Lists { elements: access::pack(&sample_type(), columns)?, offsets, nulls: None }.into_array()?,
        ])
    }

    fn take_results(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let (groups, error) = (self.take_samples(groups), self.error);
        self.fractions.results(
            groups
                .iter()
                .map(|samples| (!samples.is_empty()).then_some(move |at| quantile(samples, at, error))),
        )
    }

    fn bytes(&self) -> usize {
        self.held_bytes + self.groups.capacity() * size_of::<Sketch>()
    }
}
