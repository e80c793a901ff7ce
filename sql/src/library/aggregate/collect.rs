//! Aggregates whose state is a list for each group, in order of arrival.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{concat, filter, is_not_null, is_null, nullif};
use arrow::datatypes::DataType;
use datafusion::logical_expr::EmitTo;

use super::Aggregation;
use super::fold::{Definition, Fold, NewFold};
use crate::library::lists::{Lists, offset, pick, sort_keys};
use crate::library::{Call, access, element_type};
use crate::{Result, types};

pub(super) fn values(call: Call, distinct: bool) -> Result<Aggregation> {
    let element = if distinct { call.arguments[0].clone().comparable()?.data_type } else { call.type_of(0) };
    let collector = Collector { distinct, ..Collector::new(element.clone(), Lists::into_array) };
    Definition { depends_on_row_order: true, ..collector.define(types::list_of(element)) }.apply(call)
}

/// The distinct elements of arrays.
pub(super) fn union(call: Call) -> Result<Aggregation> {
    let array = call.arguments[0].clone().comparable()?.data_type;
    let plain = Collector::new(element_type(&array).clone(), Lists::into_array);
    let collector = Collector { distinct: true, intake: Intake::Elements, ..plain };
    Definition { depends_on_row_order: true, ..collector.define(array) }.apply(call)
}

/// What a row adds to its group's list. Nulls are left out.
#[derive(Clone, Copy)]
pub(super) enum Intake {
    Value,
    /// The elements of an array.
    Elements,
    /// A struct of all the arguments, unless the one at this index is null.
    Arguments {
        required: usize,
    },
}

type Step<T> = Arc<dyn Fn(Lists) -> Result<T> + Send + Sync>;

/// What is collected, and what becomes of it.
#[derive(Clone)]
pub(super) struct Collector {
    pub(super) element: DataType,
    pub(super) intake: Intake,
    pub(super) distinct: bool,
    /// Shortens the lists, without changing the results that they lead to.
    pub(super) shrink: Option<Step<Lists>>,
    /// Turns the groups' lists, once shrunk, into their results.
    pub(super) finish: Step<ArrayRef>,
}

impl Collector {
    pub(super) fn new(
        element: DataType,
        finish: impl Fn(Lists) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self { element, intake: Intake::Value, distinct: false, shrink: None, finish: Arc::new(finish) }
    }

    pub(super) fn define(self, result: DataType) -> Definition {
        let state = Collect::state(&self.element);
        let new = move || -> Box<dyn Fold> { Box::new(Collect::new(self.clone())) };
        Definition { result, state, depends_on_row_order: false, new: Arc::new(new) }
    }
}

/// How many values may be added before the lists are first shortened.
const SLACK_VALUES: usize = 1 << 16;

pub(super) struct Collect {
    collector: Collector,
    /// The values of all groups, mixed. There is always one chunk, which gives the type.
    chunks: Vec<ArrayRef>,
    /// The group of each value.
    owners: Vec<usize>,
    groups: usize,
    compact_at: usize,
}

impl Collect {
    fn new(collector: Collector) -> Self {
        let chunks = vec![new_empty_array(&collector.element)];
        Self { collector, chunks, owners: Vec::new(), groups: 0, compact_at: SLACK_VALUES }
    }

    pub(super) fn state(element: &DataType) -> Vec<(&'static str, DataType)> {
        vec![("values", types::list_of(element.clone()))]
    }

    /// Another aggregate, over the distinct values.
    pub(super) fn then_fold(element: DataType, new: NewFold) -> Self {
        let finish = move |lists: Lists| {
            let mut fold = new();
            fold.resize(lists.rows());
            fold.update(std::slice::from_ref(&lists.elements), &lists.parents().collect::<Vec<_>>())?;
            fold.take_results(EmitTo::All)
        };
        Self::new(Collector { distinct: true, ..Collector::new(element, finish) })
    }

    fn add(&mut self, values: &ArrayRef, owners: impl Iterator<Item = usize>) -> Result<()> {
        let present = is_not_null(values)?;
        self.chunks.push(filter(values, &present)?);
        self.owners
            .extend(owners.zip(present.values()).filter(|(_, present)| *present).map(|(owner, _)| owner));
        let can_shorten = self.collector.distinct || self.collector.shrink.is_some();
        if can_shorten && self.owners.len() > self.compact_at {
            self.compact()?;
        }
        Ok(())
    }

    /// Leaves one chunk, ordered by group, with each list as short as it can be.
    fn compact(&mut self) -> Result<()> {
        let values = concat(&self.chunks.iter().map(ArrayRef::as_ref).collect::<Vec<_>>())?;
        let mut order: Vec<usize> = (0..values.len()).collect();
        if self.collector.distinct {
            let (keys, mut seen) = (sort_keys(&values)?, HashSet::new());
            order.retain(|index| seen.insert((self.owners[*index], keys.row(*index))));
        }
        order.sort_by_key(|index| self.owners[*index]);
        self.owners = order.iter().map(|index| self.owners[*index]).collect();
        self.chunks = vec![pick(&values, order.into_iter().map(Some))?];
        if let Some(shrink) = &self.collector.shrink {
            let lists = shrink(self.lists(self.groups)?)?;
            self.owners = lists.parents().collect();
            self.chunks = vec![lists.elements];
        }
        self.compact_at = 2 * self.owners.len() + SLACK_VALUES;
        Ok(())
    }

    /// The lists of the first `count` groups, once compacted.
    fn lists(&self, count: usize) -> Result<Lists> {
        let start_of = |group| self.owners.partition_point(|owner| *owner < group);
        let offsets: Vec<i32> = (0..=count).map(|group| offset(start_of(group))).collect::<Result<_>>()?;
        let elements = self.chunks[0].slice(0, start_of(count));
        Ok(Lists { elements, offsets: OffsetBuffer::new(offsets.into()), nulls: None })
    }

    fn take_lists(&mut self, groups: EmitTo) -> Result<Lists> {
        self.compact()?;
        let taken = match groups {
            EmitTo::All => self.groups,
            EmitTo::First(count) => count,
        };
        let lists = self.lists(taken)?;
        let end = lists.elements.len();
        self.chunks[0] = self.chunks[0].slice(end, self.owners.len() - end);
        self.owners = self.owners[end..].iter().map(|owner| owner - taken).collect();
        self.groups -= taken;
        Ok(lists)
    }
}

impl Fold for Collect {
    fn resize(&mut self, groups: usize) {
        self.groups = groups;
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[usize]) -> Result<()> {
        match self.collector.intake {
            Intake::Value => self.add(&arguments[0], groups.iter().copied()),
            Intake::Elements => self.merge(arguments, groups),
            Intake::Arguments { required } => {
                let rows = access::pack(&self.collector.element, arguments.to_vec())?;
                self.add(&nullif(&rows, &is_null(&arguments[required])?)?, groups.iter().copied())
            }
        }
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        let lists = Lists::of(&states[0])?;
        self.add(&lists.elements, lists.parents().map(|row| groups[row]))
    }

    fn take_states(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.take_lists(groups)?.into_array()?])
    }

    fn take_results(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let lists = self.take_lists(groups)?;
        (self.collector.finish)(lists)
    }

    fn bytes(&self) -> usize {
        let values: usize = self.chunks.iter().map(|chunk| chunk.get_array_memory_size()).sum();
        values + self.owners.capacity() * size_of::<usize>()
    }
}
